"""Registers molecular dynamics with the host."""

from __future__ import annotations

from typing import TYPE_CHECKING

from femtolab.hooks import WorkloadOffer, hookimpl

if TYPE_CHECKING:
    import typer

    from femtolab.compute import Device
    from femtolab.compute.workloads import Workload


@hookimpl
def femtolab_commands() -> list[typer.Typer]:
    from femtolab.plugins.md.cli import commands

    return [commands]


@hookimpl
def femtolab_workloads() -> list[WorkloadOffer]:
    return [WorkloadOffer("md", "Lennard-Jones liquid, 32,000 particles", _typical_workload)]


def _typical_workload(device: Device) -> Workload:
    from femtolab.plugins import md

    crystal = md.Configuration.from_lattice("fcc", (20, 20, 20), 0.8442, temperature=1.44)
    return md.Simulation(crystal, [md.LennardJones()], md.NVE(), device=device).workload()
