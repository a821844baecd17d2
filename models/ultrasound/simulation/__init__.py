"""Simulated B-mode screens, for the demo and for tests. Nothing measured on them is clinical accuracy."""
