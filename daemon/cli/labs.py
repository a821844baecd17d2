"""Lab scores and HL7 history."""

import typer

app = typer.Typer()
