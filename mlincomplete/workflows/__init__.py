"""File-to-file operations behind the commands."""
