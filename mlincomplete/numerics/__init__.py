"""Numerical routines for dense and sparse matrices."""
