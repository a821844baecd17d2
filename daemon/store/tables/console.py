"""Console accounts and sessions."""
