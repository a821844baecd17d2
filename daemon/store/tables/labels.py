"""Reference labels and their review queue."""
