"""Training and comparing ultrasound models."""

import typer

app = typer.Typer()
