"""Reference labels."""

import typer

app = typer.Typer()
