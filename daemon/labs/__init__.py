"""Lab results: stored, combined per patient and scored."""
