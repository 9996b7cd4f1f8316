"""Tables with one row of column names: the logic that CSV files, workbooks and Parquet files share."""
