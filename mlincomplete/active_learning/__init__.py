"""Active learning: select unknown label cells to annotate, and merge the annotations."""
