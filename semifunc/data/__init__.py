"""From tables to arrays: rows, numbers and curves in every layout."""
