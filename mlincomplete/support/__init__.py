"""Shared utilities: errors, logging, parameter names, progress and parallelism."""
