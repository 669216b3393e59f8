"""Frames that a burst has left on the device, until someone asks for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.engine.buffers import DeviceFrames
from femtolab.plugins.md.engine.control import BOX_SIZE
from femtolab.plugins.md.engine.state import masses_as
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.device_frame import DeviceFrame, HeldBatch, Place
from femtolab.plugins.md.model.frame import Box, Frame, box_matrices
from femtolab.plugins.md.trajectory.h5md.layout import FIELDS

_STRESS_ORDER = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
_ELEMENTS = {field: name for name, field in FIELDS.items()}


@dataclass(frozen=True, eq=False)
class FrameBatch:
    steps: NDArray[np.int64]
    times: NDArray[np.float64]
    totals: NDArray[np.float64]  #: each frame's row, which begins with its box
    particles: Configuration  #: for what the kernel does not change
    on_device: DeviceFrames | None

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        return box_matrices(self.totals[:, :BOX_SIZE], self.particles.dimensions)

    def part(self, first: int, end: int) -> "FrameBatch":
        held, own = self.on_device if first < end else None, slice(first, end)
        held = held and replace(held, start=held.start + first * held.frame_bytes, count=end - first)
        return FrameBatch(self.steps[own], self.times[own], self.totals[own], self.particles, held)

    def download(self, names: Sequence[str]) -> dict[str, NDArray]:
        """These elements of each frame, by H5MD's names, and the box's lowest corners as "box/offset"."""
        return self._completed(self._fetched(names), names)

    def _fetched(self, names: Sequence[str]) -> dict[str, NDArray]:
        held = self.on_device
        return held.download([name for name in names if name in held.sections]) if held else {}

    def _completed(self, elements: dict[str, NDArray], names: Sequence[str]) -> dict[str, NDArray]:
        for name in self.particles.properties.keys() & set(names) - elements.keys():
            elements[name] = np.broadcast_to(
                self.particles.properties[name], (len(self.steps), len(self.particles))
            )
        if "species" in names:
            unchanged = np.broadcast_to(self.particles.types, (len(self.steps), len(self.particles)))
            masses = masses_as(self.particles, elements.setdefault("species", unchanged))
            elements["mass"] = np.broadcast_to(masses, unchanged.shape)
        if "stress" in elements:  # stress is minus the sum of r f
            size = self.particles.dimensions
            elements["stress"] = -elements["stress"][..., np.array(_STRESS_ORDER)[:size, :size]]
        centre = self.particles.box.centre  # the engine's positions count from it
        if centre.any() and "position" in elements:
            elements["position"] += centre
        return elements | {"box/offset": centre - self.edges.sum(axis=1) / 2}

    def as_frames(self) -> list[Frame]:
        """Their arrays are fetched when they are first used."""
        if self.on_device is None:
            return []
        particles, held, centre = self.particles, self.on_device, self.particles.box.centre
        places = {
            FIELDS[name]: Place(held.buffer, held.start + start, dtype, centre if name == "position" else 0.0)
            for name, (start, _, dtype) in held.sections.items()
            if name in FIELDS
        }
        extras = [name for name in held.sections if name not in FIELDS and name != "species"]
        retyped = self.download(["species"]) if "species" in held.sections else {}
        batch = HeldBatch(self._download_fields, places, held.frame_bytes, extras)
        return [
            DeviceFrame.of(
                batch,
                k,
                dict(particles.properties),
                box=Box(self.edges[k], centre - self.edges[k].sum(axis=0) / 2, particles.box.periodic),
                types=retyped["species"][k] if retyped else particles.types,
                type_names=particles.type_names,
                step=int(step),
                time=float(self.times[k]),
                masses=retyped["mass"][k] if retyped else particles.masses,
                topology=particles.topology,
                ids=particles.ids,
                unit_system=particles.units,
                first_molecule=particles.provenance.first_molecule,
            )
            for k, step in enumerate(self.steps)
        ]

    def _download_fields(self, fields: Sequence[str]) -> dict[str, NDArray]:
        elements = self.download([_ELEMENTS.get(field, field) for field in fields])
        return {field: elements[_ELEMENTS.get(field, field)] for field in fields}


def downloaded(batches: Sequence[FrameBatch], names: Sequence[str]) -> dict[str, NDArray]:
    """The `download` of all these, with their "step", "time" and "box/edges". Like ones are done as one."""

    def kind(batch: FrameBatch) -> object:
        return id(batch.particles), batch.totals.shape[1], batch.on_device and tuple(batch.on_device.sections)

    parts = []
    for _, group in groupby(batches, kind):
        alike = list(group)
        rows = _joined([{"step": b.steps, "time": b.times, "totals": b.totals} for b in alike])
        whole = FrameBatch(rows["step"], rows["time"], rows["totals"], alike[0].particles, None)
        elements = whole._completed(_joined([batch._fetched(names) for batch in alike]), names)
        parts.append({"step": whole.steps, "time": whole.times, "box/edges": whole.edges} | elements)
    return _joined(parts)


def _joined(parts: Sequence[dict[str, NDArray]]) -> dict[str, NDArray]:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
