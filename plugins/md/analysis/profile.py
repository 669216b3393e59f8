"""Density, flow and temperature in slabs across the box."""

from typing import Literal

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import (
    Accumulator,
    Analysis,
    DeviceChoice,
    FrameAccumulator,
    Source,
)
from femtolab.plugins.md.analysis.geometry import Species, box_of, check_finite, fractions_of
from femtolab.plugins.md.analysis.kernels import padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.frame import Box, Frame, Reals
from femtolab.settings import setting

_FIXED_POINT = 2.0**19  # as in profile.cl
_PARTICLES_PER_ITEM = 8


class Profile(Analysis):
    """Number density by type and, with velocities, the mass-weighted flow and the temperature about it."""

    name = "profile"
    title = "Density and velocity profiles"

    axis: Literal["auto", "x", "y", "z"] = setting(
        "auto", help="By default the longest edge, or y if none is."
    )
    bins: int = setting(50, ge=1, le=100_000, help="The number of slabs.")

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Slabs(self, device, source)


class _Slabs(FrameAccumulator[Profile]):
    def _begin(self, frame: Frame, box: Box) -> None:
        choice, bins, lengths = self._settings.axis, self._settings.bins, np.linalg.norm(box.matrix, axis=1)
        longest = int(np.argmax(lengths)) if lengths.max() > 1.2 * lengths[1] else 1
        self._axis = longest if choice == "auto" else "xyz".index(choice)
        if self._axis >= frame.dimensions:
            raise InputError("The system has two dimensions, so it has no z axis.")
        self._species, self._dimensions = Species(frame), frame.dimensions
        self._densities = np.zeros((bins, len(self._species)))
        self._motion = np.zeros((bins, 6))  # count, mass, momentum, twice the kinetic energy
        self._ends = np.zeros(2)

    def _add(self, frame: Frame) -> bool:
        box, kernels, bins = box_of(frame, "A profile"), self._kernels, self._settings.bins
        if not self._frames:
            self._begin(frame, box)
        axis, kinds, count = self._axis, len(self._species), len(frame)
        if np.abs(np.delete(box.matrix[:, axis], axis)).max() > 1e-7 * np.abs(box.matrix).max():
            raise InputError(
                f"The box is tilted along {'xyz'[axis]}, so it has no slabs across that axis. Choose another."
            )
        motion, mass, speed = _scaled_motion(frame)
        arguments = (
            kernels.upload("fractions", fractions_of(frame.positions, box)[:, axis], np.float32),
            kernels.upload("types", self._species.of(frame), np.int32),
            kernels.upload("motion", motion, np.float32),
        )
        slots = bins * (kinds + 5)
        items = -(-count // _PARTICLES_PER_ITEM)
        kernels.launch(
            "sum_slabs",
            items,
            count,
            *arguments,
            len(motion) > 0,
            bins,
            kinds,
            *kernels.tally_arguments(slots),
        )
        counts, sums = np.hsplit(kernels.totals(slots).reshape(bins, -1), [kinds])
        self._densities += counts * bins / box.volume
        self._ends += box.origin[axis] + np.array([0, box.lengths[axis]])
        if len(motion):
            present = counts.sum(axis=1, keepdims=True)
            sums = (
                (sums / _FIXED_POINT - present * [0, 1, 1, 1, 0]) * mass * speed ** np.array([0, 1, 1, 1, 2])
            )
            self._motion += np.hstack([present, sums])
        return True

    def _result(self) -> Result:
        low, high = self._ends / self._frames
        edges = np.linspace(low, high, self._settings.bins + 1)
        x = Column("xyz"[self._axis], "xyz"[self._axis], (edges[1:] + edges[:-1]) / 2, self._unit("{length}"))
        densities, names = self._densities / self._frames, self._species.names
        unit = self._unit(f"{{length}}-{self._dimensions}")
        tables = {"Density": [Column("density", "all", densities.sum(axis=1), unit)]}
        if len(names) > 1:
            tables["Density"] += [
                Column(f"density_{n}", n, densities[:, k], unit) for k, n in enumerate(names)
            ]
        if self._motion.any():
            count, mass, *momenta, energy = self._motion.T
            tables["Velocity"] = [
                Column(f"velocity_{axis}", axis, ratio(momentum, mass), self._unit("{velocity}"))
                for axis, momentum in zip("xyz"[: self._dimensions], momenta, strict=False)
            ]
            thermal = energy - ratio(np.square(momenta).sum(axis=0), mass)
            temperature = ratio(thermal, self._dimensions * (count - 1))
            tables["kT"] = [Column("temperature", "kT", temperature, self._unit("{mass} ({velocity})2"))]
        plots = [
            Plot(label, x.name, tuple(curve.name for curve in curves)) for label, curves in tables.items()
        ]
        return Result(
            Profile.title, (x, *(curve for curves in tables.values() for curve in curves)), tuple(plots)
        )


def _scaled_motion(frame: Frame) -> tuple[Reals, float, float]:
    """Rows of velocity and mass, each over its largest value; and those two values."""
    if frame.velocities is None:
        return np.empty((0, 4)), 1, 1
    check_finite(frame.velocities, "velocities", frame)
    masses = np.ones(1) if frame.masses is None else frame.masses
    mass, speed = float(masses.max()) or 1, float(np.abs(frame.velocities).max()) or 1
    motion = padded(frame.velocities / speed, np.float32)
    motion[:, 3] = masses / mass
    return motion, mass, speed
