"""The scintiscan network."""

import typer

app = typer.Typer()
train_app = typer.Typer()
