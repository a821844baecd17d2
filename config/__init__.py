"""The settings schema and the example file."""
