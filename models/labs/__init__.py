"""Scores from blood tests and body measures."""
