"""Reference labels: from files, from people and from radiologists' reports."""
