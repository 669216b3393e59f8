"""The life of a run's file: making it, logging changes, storing restart states, closing and reopening it."""

import copy
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from femtolab.errors import InputError
from femtolab.folders import Output
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.run.frame_batch import FrameBatch
from femtolab.plugins.md.run.live_system import Event, LiveSystem
from femtolab.plugins.md.run.reports import RunningMoments, Scalars
from femtolab.plugins.md.run.room import Room
from femtolab.plugins.md.run.stored_run import custom_parts, describe, updated_settings
from femtolab.plugins.md.run.stretch import Stretch
from femtolab.plugins.md.run.writer_thread import BlockEnd, FileQueue, Share, WriterThread
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.plugins.md.trajectory.h5md.restart import Restart
from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter


def claim_output(path: Path, force: bool, inputs: Sequence[Path]) -> Output:
    """Take the name of a run's file, before any work."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. A run needs an ordinary file, to resume from.")
    advice = "Pass force=True to replace it, or use Simulation.resume."
    return Output(path, force=force, inputs=inputs, advice=advice)


class RunFile:
    """The trajectory of one live system, on a disk or in memory."""

    def __init__(self, live: LiveSystem, writer: TrajectoryWriter, shared: WriterThread | None) -> None:
        self._live, self._thread = live, shared or WriterThread()
        # These go to the file with the next restart, so that a dropped block does not take them with it.
        self._events: list[dict[str, Any]] = []
        self._new_metadata: dict[str, Any] = {}
        self._attach(writer)

    @classmethod
    def create(
        cls,
        live: LiveSystem,
        target: Output | None,
        settings: Mapping[str, Any],
        systems: Sequence[System],
        first: tuple[Scalars, FrameBatch],
        shared: WriterThread | None,
    ) -> Self:
        """With the first frame in it, or for a replica on its way. Only a run file has the `settings`."""
        metadata = {"settings": settings, "plan": live.plan.to_dict(), "device": live.device.describe()}
        file = cls(live, _new_writer(live, target, metadata, systems), shared)
        file._record_start(first)
        if shared is None:
            file.drain()
        return file

    def _attach(self, writer: TrajectoryWriter) -> None:
        self.room = Room(**writer.metadata["room"])
        self._first = self._live.setup.particles
        elements = self.room.elements(self._live.protocol)
        self._queue = FileQueue(self._thread, writer, elements, self.room.observables)
        self._close = weakref.finalize(self, self._queue.close)

    def _record_start(self, first: tuple[Scalars, FrameBatch]) -> None:
        self.record(*first)
        self.save_restart(0, RunningMoments())

    def start_again(self) -> None:
        """Displacements are measured from the first frame, so it must be what the run started from."""
        writer = self._queue.writer
        self._queue.drain()
        target = writer.hand_back()
        self._close()
        self._events = [*writer.events, *self._events]
        systems = self._live.protocol.systems_of_all_stages(self._live.setup.particles)
        self._attach(_new_writer(self._live, target, writer.metadata, systems))
        self._record_start(self._live.peek(with_frame=True))
        self.drain()

    def reopen(self) -> None:
        """A finished run's file is closed, and is opened again if the run is extended."""
        if not self._close.alive and self.is_on_disk:
            self._attach(self._queue.writer.reopened())

    @property
    def is_on_disk(self) -> bool:
        return self._queue.writer.is_on_disk

    @property
    def path(self) -> Path | None:
        """Where the file is now. None in memory, and while it has not yet replaced an older one."""
        self._queue.drain()
        return self._queue.writer.path if self._queue.writer.is_published else None

    def trajectory(self) -> Trajectory:
        self._queue.drain()
        return self._queue.writer.trajectory()

    def check_room(self, system: System) -> None:
        self.room.check(system, self._first)

    def record(self, scalars: Scalars, *frames: FrameBatch) -> None:
        for batch in frames:
            # Only a burst's last frame can be one that the file skips.
            kept = batch if self._keeps_frames() else batch.part(0, len(batch.steps) - 1)
            if kept.on_device:
                self._queue.put(kept)
        self._queue.put(scalars)

    def record_share(self, stretch: Stretch, index: int) -> None:
        """The same for a replica, whose rows and frames the writer's thread works out."""
        self._queue.put(Share(stretch if self._keeps_frames() else stretch.without_frames, index))

    def _keeps_frames(self) -> bool:
        """That of the present step, if it has one."""
        live, spacing = self._live, self._live.protocol.save.blocks_per_frame
        if spacing == 1:
            return True
        return live.step >= live.protocol.last_step or live.setup.stage.block_at(live.step) % spacing == 0

    def log(self, events: Sequence[Event], finished_blocks: int) -> None:
        where = {"step": self._live.step, "block": finished_blocks}
        self._events += [where | {"change": what, "value": value} for what, value in events]

    def note_settings(self) -> None:
        self._new_metadata["taken"] = self._live.protocol.taken
        self._new_metadata["settings"] = updated_settings(self._queue.writer, self._live.protocol)

    def note_length(self) -> None:
        self._new_metadata["timeblocks"] = self._live.protocol.timeblocks

    def save_restart(self, finished_blocks: int, moments: RunningMoments) -> None:
        self.reopen()
        live, room, fingerprint = self._live, self.room, self._live.device.fingerprint
        setup, checkpoint, resolved = live.setup, live.checkpoint, live.resolved_plan
        protocol, kept = copy.copy(live.protocol), dict(live.protocol.kept)

        def restart() -> Restart:
            """On the writer's thread, and only for the last of the blocks that it finds waiting."""
            state = checkpoint.download()
            record = {
                "stage": setup.stage.index,
                "integrator": setup.integrator.to_dict(),
                "plan": resolved.as_plan().to_dict(),
                "device": fingerprint,
                "clock": list(vars(setup.clock).values()),
                **custom_parts(protocol, setup.integrator),
                "step": state.step,
                "values": dict(state.values),
                "has_memory": state.memory is not None,
            }
            arrays = kept | {"moments": moments.as_table(room.observables)}
            return Restart(arrays | room.arrays_of(state, setup.particles), record)

        news = self._events, self._new_metadata, dict(live.protocol.files.contents)
        self._queue.put(BlockEnd(finished_blocks, restart, *news, self._keeps_frames()))
        self._events, self._new_metadata = [], {}

    def drain(self) -> None:
        """Wait until every finished block is in the file."""
        self._queue.drain()

    def forget_unfinished_block(self) -> None:
        self._queue.forget_unfinished_block()

    def begin_closing(self) -> None:
        self._queue.begin_closing()

    def close(self) -> None:
        self._close()


def _new_writer(
    live: LiveSystem, target: Output | Path | None, metadata: Mapping[str, Any], systems: Sequence[System]
) -> TrajectoryWriter:
    protocol, particles = live.protocol, live.setup.particles
    room = Room.for_stages(protocol, systems)
    own = {"room": room.to_dict(), "taken": protocol.taken, **describe(protocol)}
    own["settings"] |= metadata["settings"]
    return TrajectoryWriter.create(target, particles.to_frame(), room.layout(protocol), {**metadata, **own})
