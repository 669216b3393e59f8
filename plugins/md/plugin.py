"""Registers molecular dynamics with the host."""

from __future__ import annotations

from typing import TYPE_CHECKING

from femtolab.hooks import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl
def femtolab_commands() -> list[typer.Typer]:
    from femtolab.plugins.md.cli import commands

    return [commands]
