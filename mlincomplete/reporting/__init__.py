"""Comparisons, tables and plots of stored study results."""

IMAGE_FORMATS = ("png", "svg", "pdf")
FORMATS = {"txt": "text", "csv": "csv", "md": "markdown", "tex": "latex", "html": "html", "htm": "html"}
FORMATS |= {output_format: output_format for output_format in IMAGE_FORMATS}  # by file extension
