"""Diagnosis from five liver scintiscan readings."""
