"""Reading the particles that a run starts from out of a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.file_units import run_units_of
from femtolab.plugins.md.model.frame import Box, Frame

if TYPE_CHECKING:
    from femtolab.plugins.md.trajectory import Trajectory

#: The integrators whose stored velocities are a working state, and no thermal motion.
_WITHOUT_INERTIA = ("fire", "gradient_descent", "nvu", "active_ou")


def read_frame(
    path: Path,
    index: int,
    thermal_velocities: bool = False,
    box: Sequence[float] | None = None,
    topology: Path | None = None,
    numbered_types: bool = False,
) -> Frame:
    """With `thermal_velocities`, a femtolab run gives those of its restart state, and a minimiser none."""
    from femtolab.plugins.md.trajectory import open_trajectory

    with open_trajectory(path, box=box, topology=topology) as trajectory:
        if not -len(trajectory) <= index < len(trajectory):
            raise InputError(f"{path} has {len(trajectory)} frames, so there is no frame {index}.")
        frame = trajectory[index]
        if numbered_types and getattr(trajectory, "names_numbered_types", False):
            frame = replace(frame, type_names=tuple(str(n + 1) for n in range(len(frame.type_names))))
        if not thermal_velocities:
            return frame
        if index in (-1, len(trajectory) - 1) and (restart := trajectory.restart_frame()) is not None:
            exact = {name: getattr(restart, name) for name in ("positions", "images", "velocities", "box")}
            frame = replace(frame, **exact) if restart.step == frame.step else frame
        is_thermal = _integrator_at(trajectory, frame.step) not in _WITHOUT_INERTIA
        return frame if is_thermal else replace(frame, velocities=None)


def read_topology(path: Path) -> Frame:
    from femtolab.plugins.md.trajectory import formats

    return formats.read_topology(path)


def has_types(path: Path) -> bool:
    """Whether the file states its own, so that a topology has none to add."""
    from femtolab.plugins.md.trajectory import open_trajectory

    with open_trajectory(path) as trajectory:
        return trajectory.has_types and trajectory.has_lasting_ids


def files_behind(path: Path) -> list[Path]:
    """Those of a series, or else the path itself."""
    if path.is_file():
        return [path]
    from femtolab.plugins.md.trajectory import formats

    return formats.files_behind(path)


def particles_in(
    path: Path, frame: Frame, units: str | None, properties: Sequence[str] = (), needs_box: bool = True
) -> Configuration:
    """`units`, if given, are those of the frame's numbers, whatever its file says."""
    if frame.box is None and not needs_box:
        frame = replace(frame, box=Box.centred(4 * np.ptp(frame.positions, axis=0) + 1))
    if units is not None:
        frame = replace(frame, unit_system=units, units={})
    try:
        particles = Configuration.from_frame(frame, properties=properties)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    particles.note(why_at_rest=f"This frame of {path} has no thermal velocities")
    return particles


class Stated(NamedTuple):
    units: str | None = None
    dimensions: int = 3


def stated_in(path: Path) -> Stated:
    """The defaults if the file cannot be used. The run says why."""
    try:
        return _stated_in(path, files_behind(path)[0].stat().st_mtime_ns)
    except (InputError, OSError):
        return Stated()


@lru_cache(maxsize=16)
def _stated_in(path: Path, _modified: int) -> Stated:
    frame = read_frame(path, 0)
    return Stated(run_units_of(frame), frame.dimensions)


def _integrator_at(trajectory: Trajectory, step: int) -> str | None:
    """The kind that made this step of a femtolab run."""
    if not trajectory.settings or step == 0:
        return None
    settings = trajectory.settings
    first = (settings.get("stage") or [{}])[0]
    used = [first.get("integrator") or settings.get("integrator", {})]
    used += [e["value"] for e in trajectory.events if e.get("change") == "integrator" and e["step"] < step]
    return used[-1].get("kind")
