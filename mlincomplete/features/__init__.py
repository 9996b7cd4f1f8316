"""Encoding of data set columns as model inputs."""
