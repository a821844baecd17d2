"""Setting up, running and checking the daemon."""

import typer

app = typer.Typer()
