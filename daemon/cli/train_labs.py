"""Training the lab models."""

import typer

app = typer.Typer()
