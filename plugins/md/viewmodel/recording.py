"""What a run's file will hold, how large it will be, and whether the disk has room for it."""

import math
import random
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from femtolab.errors import InputError
from femtolab.plugins.md.actions.swap import Swap
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.run.propensity import ELEMENTS
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.settings import RunSettings, Save
from femtolab.plugins.md.sweep.settings import SweepSettings, Values, label_of
from femtolab.runs import free_bytes, size_text

#: A recording that is made by itself gets more than the form asks for only while it stays under this.
BUDGET_BYTES = 200 * 10**6
#: Its frames are spaced further apart than its blocks if they would take more than this.
MOST_FRAME_BYTES = 500 * 10**6
#: On a GPU it is held to this, as far as its speed can be foreseen. That is ten syncs a second.
GPU_BYTES_PER_SECOND = 40 * 10**6
#: A file of this size is written in a moment, however fast its run is.
SMALL_BYTES = 50 * 10**6
#: No more than this is recorded without asking.
UNASKED_BYTES = 2 * 10**9
#: What is left free on the disk.
RESERVE_BYTES = 10**9
_WANTED_FRAMES, _FEWEST_FRAMES = 500, 20
# The Lennard-Jones liquid on an H100, which is the fastest that has been measured.
_STEP_SECONDS, _PARTICLE_STEP_SECONDS, _BLOCK_SECONDS = 3.7e-6, 2.6e-10, 2.5e-5
_COMMITS_PER_SECOND = 10
_FEWEST_STEPS = 10  # between frames; closer ones are nearly the same
_ROW_BYTES, _BLOCK_BYTES, _EMPTY_BYTES = 72, 250, 150_000
_SPARE_STATES, _STATE_BYTES, _DATA_PER_STATE = 3, 2**14, 8  # of the restart states
_POINT_BYTES, _SAMPLED_POINTS = 4000, 64
_SECONDS_BETWEEN_LOOKS = 0.5


class NeedsConsent(Exception):
    """A recording is too large to be made unasked. Its text says why."""


@dataclass(frozen=True)
class Recording:
    save: Save
    frames: int
    size: int  #: about, in bytes
    frame_bytes: int  #: of those, what the frames take
    gpu_rate: float  #: the bytes that a fast GPU would write in a second

    @classmethod
    def of(cls, settings: RunSettings, shape: tuple[int, ...]) -> "Recording":
        """Just what the settings ask for. `shape` is that of the positions."""
        save, (particles, dimensions) = settings.save, shape
        protocol, is_repeated = Protocol.from_settings(settings), bool(settings.isoconfigurational.runs)
        stages = protocol.resolved_stages[-1:] if is_repeated else protocol.resolved_stages
        blocks, steps = sum(s.timeblocks for s in stages), sum(s.steps for s in stages)
        in_blocks = sum(s.timeblocks * _frames_in_block(save, s.steps_per_timeblock) for s in stages)
        frames = in_blocks if is_repeated else 1 + -(-in_blocks // save.blocks_per_frame)
        rows = sum(s.timeblocks * -(-s.steps_per_timeblock // save.scalars_every) for s in stages)
        real = 8 if settings.run.precision == "double" else 4
        numbers = dimensions * (1 + save.velocities + save.forces + dimensions * save.stresses)
        numbers += (
            save.energies + len(save.properties) + any(isinstance(a, Swap) for a in protocol.all_actions)
        )
        frame_bytes = particles * (
            real * (dimensions + len(ELEMENTS) if is_repeated else numbers) + 4 * dimensions
        )
        data, state = frames * frame_bytes + rows * _ROW_BYTES + blocks * _BLOCK_BYTES, particles * 9 * real
        size = _EMPTY_BYTES + data + data // _DATA_PER_STATE + _SPARE_STATES * (_STATE_BYTES + state)
        seconds = steps * (_STEP_SECONDS + particles * _PARTICLE_STEP_SECONDS) + blocks * _BLOCK_SECONDS
        commits = min(blocks / save.blocks_per_frame, _COMMITS_PER_SECOND * seconds)
        return cls(save, frames, size, frames * frame_bytes, (data + commits * state) / seconds)

    @classmethod
    def suited_to(cls, settings: RunSettings, shape: tuple[int, ...], on_gpu: bool = False) -> "Recording":
        """With fewer frames if the budgets need that, and with more in them and between them if they fit."""

        def changed(recording: Recording, **changes: object) -> Recording:
            return cls.of(settings.replace(save=recording.save.replace(**changes)), shape)

        def is_cheap(recording: Recording) -> bool:
            is_slow = not on_gpu or recording.gpu_rate <= GPU_BYTES_PER_SECOND
            return (is_slow or recording.size <= SMALL_BYTES) and recording.frame_bytes <= MOST_FRAME_BYTES

        def with_more(recording: Recording, **more: object) -> Recording:
            richer = changed(recording, **more)
            return richer if richer.size <= BUDGET_BYTES and is_cheap(richer) else recording

        save, best = settings.save, cls.of(settings, shape)
        stages = Protocol.from_settings(settings).resolved_stages
        is_free = save.every is None and save.schedule == "linear" and save.blocks_per_frame == 1
        # With a minimiser, each block's end may be a result of its own.
        if is_free and not any(isinstance(stage.integrator, Minimiser) for stage in stages):
            for spacing in _spacings(sum(stage.timeblocks for stage in stages)):
                if not is_cheap(best):
                    best = changed(best, blocks_per_frame=spacing)
        best = with_more(best, velocities=True, energies=True)
        is_quasistatic = any(s.deformation and isinstance(s.integrator, Minimiser) for s in stages)
        if not is_free or best.save.blocks_per_frame > 1 or is_quasistatic:  # that saves only its minima
            return best
        # Correlations in time need evenly spaced frames, so the interval divides every block.
        common = math.gcd(*(stage.steps_per_timeblock for stage in stages))
        most_parts = min(_WANTED_FRAMES * common // sum(s.steps for s in stages), common // _FEWEST_STEPS)
        divisors = [common // parts for parts in range(most_parts, 1, -1) if common % parts == 0]
        return next((denser for n in divisors if (denser := with_more(best, every=n)) is not best), best)

    @classmethod
    def growth(cls, settings: RunSettings, shape: tuple[int, ...], steps: int, more_blocks: int) -> int:
        """The bytes that a file gains if its run goes on for these steps, and then for more blocks."""
        protocol = Protocol.from_settings(settings)
        steps += more_blocks * protocol.resolved_stages[-1].steps_per_timeblock
        return cls.of(settings, shape).size * steps // protocol.last_step

    def describe(self) -> str:
        return f"{self.frames:,} frames, about {size_text(self.size)}"


def size_of_sweep(settings: SweepSettings, done: Collection[Values] = ()) -> int:
    """About how many bytes the points write that are not done. It builds particles, so use a worker."""
    labels = set(map(label_of, done))
    points = [values for values in settings.points() if label_of(values) not in labels]
    if not settings.trajectories or not points:
        return len(points) * _POINT_BYTES
    # At random, since evenly spaced ones may all have the same value of the last axis.
    sample = random.Random(0).sample(points, min(len(points), _SAMPLED_POINTS))
    shapes: dict[str, tuple[int, ...]] = {}
    size = 0
    for run in map(settings.run_at, sample):
        key = run.system.model_dump_json(exclude={"density", "temperature", "seed", "composition"})
        if key not in shapes:
            shapes[key] = run.system.configuration(run.run.units).positions.shape
        size += Recording.of(run, shapes[key]).size + _POINT_BYTES
    return size * len(points) // len(sample)


def doubt_about(size: int, path: Path) -> str:
    """Why writing this many bytes there needs the user's consent, if it does."""
    free = free_bytes(path)
    if size <= min(UNASKED_BYTES, free - RESERVE_BYTES):
        return ""
    return f"This will write about {size_text(size)} to {path.parent}, where {size_text(free)} is free."


class DiskWatch:
    """Ends a job before its disk is full, whoever is filling it."""

    def __init__(self, path: Path) -> None:
        self._path, self._due = path, 0.0
        self._least = min(RESERVE_BYTES, free_bytes(path) // 2)

    def check(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            if (free := free_bytes(self._path)) < self._least:
                raise InputError(
                    f"Stopped, since only {size_text(free)} is left on the disk of {self._path.parent}. "
                    "What is finished is kept. Make room, and then continue it from the Runs list."
                )


def _frames_in_block(save: Save, steps: int) -> int:
    if save.schedule == "linear":
        return -(-steps // (save.every or steps))
    return len(save.offsets(1, steps)) + 1


def _spacings(blocks: int) -> list[int]:
    """Round numbers of blocks from frame to frame, which leave enough frames to look through."""
    rounds = (digit * 10**power for power in range(9) for digit in (2, 4, 5, 10))
    return [spacing for spacing in rounds if blocks // spacing >= _FEWEST_FRAMES]
