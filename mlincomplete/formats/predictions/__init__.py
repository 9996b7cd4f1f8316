"""Predicted labels with their scores, as JSON lines, a table or ARFF."""
