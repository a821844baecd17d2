"""Fetching studies from an archive."""

import typer

app = typer.Typer()
