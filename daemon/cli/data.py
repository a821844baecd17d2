"""Looking after stored data."""

import typer

app = typer.Typer()
