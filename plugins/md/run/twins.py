"""Refusing replicas that differ only in a seed which changes nothing. They would pass for independent."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from femtolab.errors import InputError
from femtolab.plugins.md.model.provenance import checksum
from femtolab.plugins.md.run.live_system import LiveSystem
from femtolab.plugins.md.run.replica import Member


def refuse_twins(members: Iterable[Member]) -> None:
    """Among those that have begun their first block, so a script can tell them apart after adding them."""
    by_start = defaultdict(list)
    for member in members:
        by_start[_start_of(member.live)].append(member)
    for alike in (group for group in by_start.values() if len(group) > 1):
        by_run = defaultdict(list)
        for member in alike:
            by_run[_run_of(member.live)].append(member)
        for first, *others in by_run.values():
            twin = next((m for m in others if m.live.protocol.seed != first.live.protocol.seed), None)
            if twin and not first.replica._scripts() and not _uses_seed(first.live):
                raise InputError(
                    f"Replicas {first.index} and {twin.index} would be one and the same run, though their "
                    "seeds differ: they start with the same velocities, and draw no random number. Give each "
                    "its own, with configuration.draw_velocities(temperature, seed). If copies are meant, "
                    "give them one seed."
                )


def _start_of(live: LiveSystem) -> tuple[object, ...]:
    particles = live.setup.particles
    arrays: list[Any] = [particles.positions, particles.velocities, particles.types, particles.masses]
    arrays += [particles.box.matrix, *particles.properties.values(), *vars(particles.topology).values()]
    return tuple(checksum(array) for array in arrays if array is not None)


def _run_of(live: LiveSystem) -> str:
    protocol = live.protocol
    return repr(
        (protocol.interactions, live.setup.integrator, protocol.run, protocol.stages, protocol.actions)
    )


def _uses_seed(live: LiveSystem) -> bool:
    protocol = live.protocol
    systems = live.setup.system, *protocol.systems_of_all_stages(live.setup.particles)
    draws = any(stage.initial_temperature not in (None, "keep", 0) for stage in protocol.resolved_stages[1:])
    return draws or any(piece.uses_random for system in systems for piece in system.pieces)
