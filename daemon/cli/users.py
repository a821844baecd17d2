"""Console accounts."""

import typer

app = typer.Typer()
