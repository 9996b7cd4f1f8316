"""CSV and TSV files, as spreadsheets save them."""
