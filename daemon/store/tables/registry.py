"""Registered models and their promotions."""
