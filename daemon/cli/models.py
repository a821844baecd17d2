"""Listing, comparing and promoting models."""

import typer

app = typer.Typer()
