"""What the host must know of bricks, which `kernels/bricks.cl` explains."""

import math
import re

import numpy as np

from femtolab.compute import Device
from femtolab.plugins.md.engine.layout import Layout
from femtolab.plugins.md.engine.local_memory import free_bytes, has_large_groups
from femtolab.plugins.md.engine.piece import Piece, System

OCTET = 8
LARGEST_PAGE = 4096  #: particles, since a list's entries have 16 bits and count in sixteens
_WIDEST_HALO = 1.55  # over that of a cube, for a brick at the end of a column
SMALL_BRICKS_PER_UNIT = 330  #: particles, up to which bricks have 128, with two lanes each
# The particles for each compute unit with which bricks win. In between, many threads would be idle.
_WINNING = ((145, SMALL_BRICKS_PER_UNIT), (590, math.inf))
_SPARE_ROWS = 8  # since a group asks for octets before it knows where its halo ends
_MOST_NOTED = 96
_NEAR_BYTES = 4 * (LARGEST_PAGE // OCTET // 32 + 1)
_FEWEST_NEIGHBOURS = 60
_LARGEST_CUBE = 2950  # the halo of a cubic brick, up to which the widest still fit


def page_bytes(size: int, real: np.dtype, shape: tuple[int, int]) -> int:
    """As `Page` in `kernels/pages.cl`, for a group of `shape`: its size and its lanes."""
    group_size, lanes = shape
    teams = max(group_size // (OCTET * lanes), 1)
    return size // OCTET * (OCTET * 4 * real.itemsize + 4) + teams * (_NEAR_BYTES + 2 * _MOST_NOTED * lanes)


def _halo_of_cube(system: System, particles: int, reach: float) -> float:
    dimensions, density = system.dimensions, system.configuration.density
    return density * ((particles / density) ** (1 / dimensions) + 2 * reach) ** dimensions


def page_size(
    device: Device, system: System, real: np.dtype, shape: tuple[int, int], reach: float, limit: int | None
) -> int:
    """The particles that a group of `shape`, its size and its lanes, holds in local memory."""
    fixed = page_bytes(0, real, shape)
    each = page_bytes(OCTET, real, shape) - fixed
    usual, most = (
        min(OCTET * max((free_bytes(device, system, real, shape[0], large) - fixed) // each, 2), LARGEST_PAGE)
        for large in (False, True)
    )
    # Beyond the usual, no more than is needed, since the rest is the L1 cache.
    needed = 256 * math.ceil(_WIDEST_HALO * _halo_of_cube(system, shape[0] // shape[1], reach) / 256)
    return min(limit or max(usual, needed), most) // OCTET * OCTET


def bricks_win(device: Device, system: System, real: np.dtype, reach: float, neighbours: float) -> bool:
    """Where they have been measured to: large, dense systems of few types, whose halos fit on one page."""
    pieces, types = system.pieces, len(system.configuration.type_names)
    per_unit = len(system.configuration) / device.cl.max_compute_units
    has_other_work = system.walks_lists or any(
        p.local_bytes or p.trial_phases or p.finds_particles or p.constraints is not None for p in pieces
    )
    return (
        has_large_groups(device)
        and real.itemsize == 4
        and any(least <= per_unit <= most for least, most in _WINNING)
        and types <= 2
        and neighbours >= _FEWEST_NEIGHBOURS
        and _halo_of_cube(system, 512, reach) <= _LARGEST_CUBE
        and sum(len(_read_at_neighbours(piece)) for piece in pieces) <= (types == 1)
        and not has_other_work
    )


def list_rows(count: int, share: int, groups: int, group_size: int, lanes: int) -> int:
    """Each holds the lists of a warp, or the halo of a brick."""
    return _SPARE_ROWS + count // (32 // lanes) + 1 + groups * math.ceil(share / (group_size // lanes))


def _read_at_neighbours(piece: Piece) -> list[str]:
    names = map(str.lower, re.findall(r"\bat_neighbour\(\s*\w+\s*,\s*(\w+)\s*\)", piece.code))
    return [
        name for name in dict.fromkeys(names) if name in (*piece.arrays, *piece.properties, *piece.changes)
    ]


def carried_values(layout: Layout) -> str | None:
    """The first array that a pair function reads at neighbours, in OpenCL. It can take the type's place."""
    if len(layout.system.configuration.type_names) > 1:
        return None
    for index, piece in enumerate(layout.pieces):
        for name in _read_at_neighbours(piece):
            if name in piece.arrays:
                return f"w->piece{index}_{name}"
            return f"property(w, {layout.properties.index(name)})"
    return None
