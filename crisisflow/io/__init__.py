"""Read and write tables (CSV, TSV, JSON, JSON Lines, Parquet, xlsx), images, archives and HTML."""
