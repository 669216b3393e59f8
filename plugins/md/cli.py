"""`femtolab md ...`. Each package of the plugin defines its own commands."""

import typer

commands = typer.Typer(name="md", help="Molecular dynamics: run, resume, convert and analyse.")
