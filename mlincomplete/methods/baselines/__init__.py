"""Baselines that are not neural networks."""
