"""The `mlinc` command."""
