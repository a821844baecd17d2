"""Looking after stored data: retention, erasure and backups."""
