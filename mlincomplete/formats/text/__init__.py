"""Bulk parsing and formatting of delimited text, shared by ARFF and CSV."""
