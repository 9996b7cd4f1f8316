"""The public functions of the package. The commands run the same code."""
