"""Grading stored studies."""

import typer

app = typer.Typer()
