"""`femtolab md ...`. Each package of the plugin defines its own commands."""

import typer

from femtolab.plugins.md import run_cli

commands = typer.Typer(name="md", help="Molecular dynamics: run, resume, convert and analyse.")
commands.command("run")(run_cli.run)
commands.command("resume")(run_cli.resume)
