"""The record that host and kernel pass back and forth, and the constants that both use."""

from collections.abc import Mapping
from enum import IntEnum, IntFlag, auto

import numpy as np

from femtolab.compute import declare_structs

MAX_GROUPS = 1023  # the barrier counts groups in ten bits
MAX_PERIODIC_PIECES = 16
MAX_DECLARED_PHASES = 16
BOX_SIZE = 6  #: x, y, z, xy, xz, yz


class Phase(IntEnum):
    """Those before START do work, and come in this order unless `sequence.cl` says otherwise."""

    BIN = 1
    SCAN = 2
    SORT = 3
    LAY = 4  # only with bricks
    LIST = 5
    FORCE = LIST + MAX_DECLARED_PHASES + 1  # the pieces' own phases come just before it
    MOVE = auto()
    MOVED = auto()
    START = auto()
    DONE = auto()
    LISTS_FULL = auto()
    BLEW_UP = auto()
    BOX_BLEW_UP = auto()
    BOX_TOO_SMALL = auto()
    STALLED = auto()
    AT_REST = auto()


class Duty(IntFlag):
    """What a step does besides moving. Any of them but a bare STOP makes it detailed, and writes a row."""

    ROW = 1
    FRAME = 2
    STOP = 4  #: do not move on; with ROW, bring the velocities on step
    PEEK = 8  #: with STOP, change nothing
    FIRST_ACTION = 16
    ACTIONS = 16 * (2**MAX_PERIODIC_PIECES - 1)
    NEXT_BLOCK = 16 * 2**MAX_PERIODIC_PIECES  #: with STOP and ROW, begin another block at this step


class Stale(IntEnum):
    """Why the lists must be rebuilt before the next forces."""

    NOT = 0
    AFRESH = 1  #: nothing is known of how the particles came to their places
    OUTRUN = 2  #: by the last move
    SORTED = 3  #: the places to list are chosen, and the lists are still to be made


class Signal(IntEnum):
    """Places in the buffer of atomic words, each on a cache line of its own."""

    EVEN_ARRIVALS = 0
    ODD_ARRIVALS = 32
    NEEDED_CAPACITY = 64
    BLOWN_UP_ID = 96
    GROUPS_STARTED = 112


def control_dtype(
    real: np.dtype, sum_type: np.dtype, sum_count: int, value_count: int, defines: Mapping[str, int]
) -> np.dtype:
    fields = [
        ("step", "u8"),
        ("block_start", "u8"),
        ("seed", "u8"),
        ("totals", sum_type, (sum_count,)),
        ("values", real, (max(value_count, 1),)),  # the pieces' constants and state
        ("box", real, (BOX_SIZE,)),
        ("next_box", real, (BOX_SIZE,)),  # after the coming move
        ("list_box", real, (BOX_SIZE,)),  # when the lists were built
        ("fixed_per_length", real, (BOX_SIZE,)),  # the inverse of the next box
        *((name, real) for name in ("cutoff", "skin", "list_range", "safe_drift2", "longest_move2")),
        ("phase", "u4"),
        ("phases_done", "u4"),
        ("arrivals_seen", "u4", (2,)),
        ("on_step", "u4"),  # the velocities belong to the positions' time, not to half a step before
        ("lists_stale", "u4"),
        ("position_side", "u4"),
        ("side", "u4"),
        *((name, "u4") for name in ("duties", "next_duties", "steps_to_duty", "duties_done", "frames_done")),
        ("cells", "u4", (3,)),
        ("rows_per_range", "u4"),
        ("rebuilds", "u4"),
        ("flip", "i4"),  # whole x edges just taken off the tilt
        *[("z_flips", "i4", (2,))] * defines["HAS_Z_TILTS"],  # and x and y edges, off the third edge
        *[("launches", "u4"), ("launches_cut_short", "u4")] * defines["LINGERS"],
        *[("at_rest", "u4")] * defines["CAN_REST"],
        *[("schedules_at", "u4")] * bool(defines["FOLLOWED_COUNT"]),  # the next block's, in the agenda
    ]
    return np.dtype(fields, align=True)


def declarations(control: np.dtype) -> str:
    """The record and the constants, as OpenCL."""
    lines = [f"#define MAX_GROUPS {MAX_GROUPS}", f"#define BOX_SIZE {BOX_SIZE}"]
    for kind in (Phase, Duty, Signal, Stale):
        members = kind.__members__.items()
        lines += [f"#define {kind.__name__.upper()}_{name} {int(value)}u" for name, value in members]
    return "\n".join([*lines, declare_structs(Control=control)])
