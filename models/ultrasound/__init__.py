"""Grading fatty liver from B-mode frames."""
