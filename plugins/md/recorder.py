"""Saving a run on a thread of its own, so that writing overlaps computing."""

import queue
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.configuration import Configuration
from femtolab.plugins.md.engine.buffers import Checkpoint, DeviceFrames
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.frame import Box, Frame
from femtolab.plugins.md.reports import Scalars
from femtolab.plugins.md.trajectory.layout import FIELDS
from femtolab.plugins.md.trajectory.writer import Restart, TrajectoryWriter

_COMMIT_SECONDS = 0.1  # a GPU can finish a block in less time than a commit takes
_HELD_BYTES = 8 * 2**20
_STRESS_ORDER = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
_STATE_ARRAYS = ("positions", "velocities", "tags", "box")


@dataclass(eq=False)
class FrameBatch:
    steps: NDArray[np.int64]
    times: NDArray[np.float64]
    edges: NDArray[np.float64]
    on_device: DeviceFrames | None
    elements: dict[str, NDArray] | None = None

    def download(self, names: Sequence[str]) -> dict[str, NDArray]:
        if self.on_device is not None:
            self.elements, self.on_device = self.on_device.download(names), None
            if "stress" in self.elements:  # stress is minus the sum of r f
                order = np.array(_STRESS_ORDER)[: self.edges.shape[-1], : self.edges.shape[-1]]
                self.elements["stress"] = -self.elements["stress"][..., order]
        return self.elements or {}

    def as_frames(self, particles: Configuration) -> list[Frame]:
        elements = self.download(list(self.on_device.sections) if self.on_device else ())
        constants = {} if particles.diameters is None else {"diameter": particles.diameters}
        return [
            Frame(
                box=Box.centred(self.edges[k]),
                types=particles.types,
                type_names=particles.type_names,
                step=int(step),
                time=float(self.times[k]),
                masses=particles.masses,
                extras={name: rows[k] for name, rows in elements.items() if name not in FIELDS} | constants,
                topology=particles.topology,
                **{field: elements[name][k] for name, field in FIELDS.items()},
            )
            for k, step in enumerate(self.steps)
        ]


@dataclass(eq=False)
class BlockEnd:
    finished_blocks: int
    checkpoint: Checkpoint | None
    record: Mapping[str, Any]  #: what else a resumed run needs, as JSON
    arrays: Mapping[str, NDArray]  #: and as arrays; "memory" stands in while the state has none
    events: Sequence[Mapping[str, Any]]  #: for the file's log
    new_metadata: Mapping[str, Any]

    def restart(self) -> Restart:
        assert self.checkpoint is not None
        state = self.checkpoint.download()
        arrays = {**self.arrays, **{name: getattr(state, name) for name in _STATE_ARRAYS}}
        if state.memory is not None:
            arrays["memory"] = state.memory
        own = {"step": state.step, "values": dict(state.values), "has_memory": state.memory is not None}
        return Restart(arrays, {**self.record, **own})


def state_in(restart: Restart) -> State:
    memory = restart.arrays["memory"] if restart.state["has_memory"] else None
    arrays = {name: restart.arrays[name] for name in _STATE_ARRAYS}
    return State(restart.state["step"], memory=memory, values=restart.state["values"], **arrays)


Item = FrameBatch | Scalars | BlockEnd


class Recorder:
    """`put` items in the order of the run. Only whole blocks are committed."""

    def __init__(self, writer: TrajectoryWriter, elements: Sequence[str], observables: Sequence[str]) -> None:
        self.writer = writer
        self._elements, self.observables = elements, observables
        self._queue: queue.Queue[Item | None] = queue.Queue(maxsize=6)  # a slow disk holds the run back
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._held: list[Item] = []
        self._held_bytes = 0

    def put(self, item: Item) -> None:
        if self._error is not None:
            raise self._error
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="femtolab-recorder", daemon=True)
            self._thread.start()
        self._queue.put(item)

    def drain(self) -> None:
        """Wait until every finished block is committed, and let the thread end."""
        if self._thread is not None:
            self._queue.put(None)
            self._thread.join()
            self._thread = None
            if self._error is not None:
                raise self._error

    def forget_unfinished_block(self) -> None:
        self.drain()
        self._held, self._held_bytes = [], 0
        if self._error is None:  # a writer that failed has done so, and closed
            self.writer.drop_uncommitted()

    def _work(self) -> None:
        last_commit, ended = 0.0, False
        while not ended:
            waiting = any(isinstance(item, BlockEnd) for item in self._held)
            patience = max(0.0, last_commit + _COMMIT_SECONDS - time.monotonic()) if waiting else None
            try:
                item = self._queue.get(timeout=patience)
                ended = item is None
            except queue.Empty:
                item = None
            if self._error is not None:
                continue  # keep taking items, so that `put` never blocks
            try:
                if item is not None:
                    self._hold(item)
                is_full = self._held_bytes > _HELD_BYTES
                if (item is None or is_full or patience == 0) and self._commit():
                    last_commit = time.monotonic()
                if is_full:
                    self._append(len(self._held))
            except BaseException as error:
                self._error, self._held = error, []

    def _hold(self, item: Item) -> None:
        if isinstance(item, FrameBatch):
            self._held_bytes += sum(array.nbytes for array in item.download(self._elements).values())
        elif isinstance(item, Scalars):
            self._held_bytes += 8 * len(item) * len(self.observables) + 1000
        elif isinstance(item, BlockEnd):
            for earlier in self._held:
                if isinstance(earlier, BlockEnd):
                    earlier.checkpoint = None  # only the newest is written, so free the device's copy
        self._held.append(item)

    def _commit(self) -> bool:
        ends = [(index, item) for index, item in enumerate(self._held) if isinstance(item, BlockEnd)]
        if ends:
            index, end = ends[-1]
            self._append(index + 1)
            self.writer.commit(end.finished_blocks, end.restart())
        return bool(ends)

    def _append(self, count: int) -> None:
        items, self._held, self._held_bytes = self._held[:count], self._held[count:], 0
        for item in items:
            if isinstance(item, FrameBatch):
                self.writer.append_frames(item.steps, item.times, item.edges, item.download(self._elements))
            elif isinstance(item, BlockEnd):
                for event in item.events:
                    self.writer.log(event)
                if item.new_metadata:
                    self.writer.update_metadata(item.new_metadata)
        if parts := [item for item in items if isinstance(item, Scalars)]:
            rows = Scalars.join(parts)
            self.writer.append_scalars(
                rows.steps, rows.times, {name: rows.column(name) for name in self.observables}
            )
