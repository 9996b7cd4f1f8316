"""Metrics, cross-validation and significance."""
