"""Production logs, read as one row for each conversation."""
