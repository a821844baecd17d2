"""Seeing what cleaning does to an image."""

import typer

app = typer.Typer()
