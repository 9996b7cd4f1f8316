"""Rows, features and three-valued labels in memory."""
