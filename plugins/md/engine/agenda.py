"""The steps of one burst of launches that do more than move."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.engine.control import Duty

Steps = NDArray[np.int64]
#: The offsets into a block at which frames are saved, within [low, high).
FrameOffsets = Callable[[int, int], Steps]

#: In one burst: half for frames, a quarter for the ends of blocks, and a quarter for periodic duties.
MAX_DUTIES = 4096
MAX_PERIODIC = MAX_DUTIES // 4
_STEPS_OF_A_BURST = 2**14  # about 50 ms of a small system on a GPU
_ROW_BYTES_OF_A_BURST = 2**21

#: Each duty's bit, the steps until it is next due, and its period.
Periodic = tuple[tuple[int, int, int], ...]

# NumPy is slow with enums.
_ROW, _FRAME, _STOP, _NEXT_BLOCK = map(int, (Duty.ROW, Duty.FRAME, Duty.STOP, Duty.NEXT_BLOCK))


@dataclass(frozen=True, eq=False)
class Agenda:
    """It counts from the burst's first step, so that blocks that are alike share one. Never change it."""

    steps: int  #: to its last entry, which holds `Duty.STOP`
    entries: NDArray[np.uint32]  #: as the kernel reads them: the steps since the one before, and the duties
    #: Of the entries that write a row of totals, which all but a bare stop do.
    offsets: Steps
    rows: NDArray[np.intp]  #: which of those are on the schedule of saved scalars
    frames: NDArray[np.intp]  #: and which save a frame

    @classmethod
    def of(cls, offsets: Steps, duties: NDArray[np.uint32]) -> "Agenda":
        entries = np.column_stack([np.diff(offsets, prepend=0), duties]).astype(np.uint32)
        detailed = offsets[:-1] if duties[-1] == _STOP else offsets
        return cls(int(offsets[-1]), entries, detailed, *(np.flatnonzero(duties & b) for b in (_ROW, _FRAME)))

    @cached_property
    def row_offsets(self) -> Steps:
        return self.offsets[self.rows]

    @cached_property
    def first_entry(self) -> list[int]:
        return self.entries[0].tolist()

    @cached_property
    def as_bytes(self) -> NDArray[np.uint8]:
        return self.entries.ravel().view(np.uint8)

    @cached_property
    def ends_on_step(self) -> bool:
        """As a block does."""
        return int(self.entries[-1, 1]) & (_ROW | Duty.PEEK) == _ROW

    @cached_property
    def later_blocks(self) -> Steps:
        """The offsets at which the kernel begins a block by itself."""
        return self.offsets[np.flatnonzero(self.entries[:, 1] & _NEXT_BLOCK)]

    @cached_property
    def on_step(self) -> "Agenda":
        """With a last row, whether or not that is saved, and the velocities brought on step."""
        if self.entries[-1, 1] & _ROW:
            return self
        entries = self.entries.copy()
        entries[-1, 1] |= _ROW
        return Agenda(self.steps, entries, np.append(self.offsets, self.steps), self.rows, self.frames)

    def up_to(self, count: int) -> "Agenda":
        """What was done of it, if the kernel came to rest after this many rows."""
        rows, frames = self.rows[self.rows < count], self.frames[self.frames < count]
        return Agenda(self.steps, self.entries, self.offsets[:count], rows, frames)


def periodic_room(shortest_period: int, row_bytes: int) -> int:
    """The periodic duties in a lone system's burst. It gets more if they would cut its bursts short."""
    return max(MAX_PERIODIC, min(_STEPS_OF_A_BURST // shortest_period, _ROW_BYTES_OF_A_BURST // row_bytes))


@lru_cache
def standing_agenda(with_frame: bool, is_peek: bool) -> Agenda:
    """The present step's row, with no move."""
    duty = _STOP | _ROW | _FRAME * with_frame | Duty.PEEK * is_peek
    return Agenda.of(np.zeros(1, np.int64), np.array([duty], np.uint32))


@lru_cache(64)
def burst_agenda(
    done: int,
    steps: int,
    ends_block: bool,
    periodic: Periodic,
    frame_offsets: FrameOffsets | None,
    max_frames: int,
) -> Agenda:
    """For `steps` that follow `done` steps of a block, or for fewer if their frames would be too many."""
    due = {bit: np.arange(first, steps, period, dtype=np.int64) for bit, first, period in periodic}
    if frame_offsets:
        due[_FRAME] = frame_offsets(max(done, 1), done + steps) - done
        if len(due[_FRAME]) >= max_frames:  # the block's last step may add one
            steps, ends_block = int(due[_FRAME][max_frames - 1]), False
    due = {bit: offsets[offsets < steps] for bit, offsets in due.items()}
    if done == 0:  # the block before has saved this step
        due[_ROW] = due[_ROW][due[_ROW] > 0]

    due[_STOP] = np.array([steps])
    offsets, duties = _merged(due)
    duties[-1] |= (_ROW | (_FRAME if frame_offsets else 0)) if ends_block else 0
    return Agenda.of(offsets, duties)


@lru_cache(16)
def agenda_of_blocks(
    count: int, length: int, periodic: Periodic, frame_offsets: FrameOffsets | None, framed: range
) -> Agenda:
    """For whole blocks, each with its usual duties. Only the last and the `framed` end with a frame."""
    starts = length * np.arange(count, dtype=np.int64)
    due = {bit: np.arange(first, count * length, period, dtype=np.int64) for bit, first, period in periodic}
    due[_ROW] = due[_ROW][due[_ROW] % length > 0]
    ends = {_STOP | _ROW: starts + length, _NEXT_BLOCK: starts[1:]}
    if frame_offsets:
        due[_FRAME] = np.add.outer(starts, frame_offsets(1, length)).ravel()
        ends[_FRAME] = starts[[*framed, -1]] + length
    # A block's end comes before the duties that the next block has at the same step.
    places, duties = _merged({bit: 2 * offsets + 1 for bit, offsets in due.items()}, 2 * starts + 2 * length)
    for bits, offsets in ends.items():
        duties[np.searchsorted(places, 2 * offsets)] |= bits
    return Agenda.of(places // 2, duties)


def _merged(due: Mapping[int, Steps], *others: Steps) -> tuple[Steps, NDArray[np.uint32]]:
    """All these offsets in order, and the duties at each."""
    offsets = np.sort(np.concatenate([*due.values(), *others]))
    offsets = offsets[np.append(True, offsets[1:] > offsets[:-1])]  # np.unique takes ten times as long
    duties = np.zeros(len(offsets), np.uint32)
    for bit, own in due.items():
        duties[np.searchsorted(offsets, own)] |= bit
    return offsets, duties
