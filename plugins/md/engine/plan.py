"""How the work is laid on a device. Every plan gives the same physics."""

import math
import platform
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from femtolab.compute import Device
from femtolab.plugins.md.engine.bricks import (
    LARGEST_PAGE,
    SMALL_BRICKS_PER_UNIT,
    bricks_win,
    page_bytes,
    page_size,
)
from femtolab.plugins.md.engine.control import MAX_GROUPS
from femtolab.plugins.md.engine.layout import Layout
from femtolab.plugins.md.engine.local_memory import THREADS_PER_UNIT, groups_per_unit, has_room_for_table
from femtolab.plugins.md.engine.piece import System
from femtolab.settings import Settings, setting

_PARTICLES_PER_CPU_GROUP = 250
_FEW_NEIGHBOURS = 30
_SPREAD = 1.25  # how far nearly all of a liquid's lists stay above their mean length, over its root


class ComputePlan(Settings):
    """What is left empty is chosen for the device and the system, or taken from the tuner's winner."""

    shape: Literal["gpu", "cpu"] | None = setting(
        None, help="Spread a particle's neighbours over threads (gpu) or over a vector's lanes (cpu)"
    )
    work_group_size: Literal[32, 64, 128, 256, 512, 1024] | None = setting(
        None, help="Threads in a work-group, for the gpu shape"
    )
    threads_per_particle: Literal[1, 2, 4, 8, 16, 32] | None = setting(
        None, help="Threads that share a particle, for the gpu shape"
    )
    vector_width: Literal[8, 16] | None = setting(None, help="Pairs at a time, for the cpu shape")
    skin: float | None = setting(None, help="How far beyond the cutoff neighbours are listed", unit="σ", ge=0)
    rebuild: Literal["cells", "all_pairs"] | None = setting(None, help="How neighbours are searched for")
    rows_per_range: Literal[1, 2, 3] | None = setting(
        None, help="Rows of cells across the cutoff plus the skin"
    )
    resident: bool | None = setting(
        None, help="Run many steps in one kernel, with barriers across the device"
    )
    work_groups: int | None = setting(None, help="The number of work-groups", ge=1, le=MAX_GROUPS)
    bricks: bool | None = setting(
        None, help="Read neighbours from a work-group's local memory, for the gpu shape"
    )
    halo_size: int | None = setting(
        None, help="With bricks, the most particles in local memory at once", ge=16, le=LARGEST_PAGE
    )
    batched: bool | None = setting(None, help="Lay it out as a replica, which can share a launch with others")


@dataclass(frozen=True)
class ResolvedPlan:
    """A plan with nothing left open. It and the device decide every bit of a run."""

    shape: str
    work_group_size: int
    threads_per_particle: int
    vector_width: int
    skin: float
    rebuild: str
    rows_per_range: int
    resident: bool
    work_groups: int  #: of a replica, 0 for as many as each launch has room for
    batched: bool = False
    mirror_size: int = 0  #: the positions that a replica keeps in local memory, which follows from the rest
    bricks: bool = False
    halo_size: int = 0

    @lru_cache(64)  # noqa: B019  (the replicas of an ensemble have equal plans)
    def as_plan(self) -> ComputePlan:
        unused = ("vector_width",) if self.shape == "gpu" else ("work_group_size", "threads_per_particle")
        unset = (
            name for name in ("batched", "work_groups", "bricks", "halo_size") if not getattr(self, name)
        )
        left_out = {*unused, "mirror_size", *unset}
        return ComputePlan.from_dict(
            {name: value for name, value in vars(self).items() if name not in left_out}
        )


def has_inline_ptx(device: Device) -> bool:
    return device.is_nvidia and device.cl.compute_capability_major_nv >= 7  # for ordered memory accesses


def lingers(plan: ResolvedPlan, device: Device) -> bool:
    """Whether a launch goes on while its groups run together. It relies on x86's order of memory accesses."""
    is_ordinary = not plan.resident or plan.work_groups == 1  # one kernel then serves systems of all sizes
    has_cores = device.kind == "cpu" and device.cl.max_compute_units > 1
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return plan.shape == "cpu" and is_ordinary and not plan.batched and has_cores and is_x86


def register_limit(plan: ResolvedPlan, device: Device, real: np.dtype) -> tuple[str, ...]:
    """The build options that share out all of a multiprocessor's registers among the groups that it runs."""
    sharing = math.ceil(plan.work_groups / device.cl.max_compute_units)
    if not (plan.shape == "gpu" and has_inline_ptx(device)) or (sharing > 1 and not plan.bricks):
        return ()
    threads = plan.work_group_size * min(sharing, groups_per_unit(device, real, plan.work_group_size))
    if plan.work_group_size == THREADS_PER_UNIT:
        return ()
    return (
        "-DLIMITS_REGISTERS",
        f"-cl-nv-maxrregcount={min(2**16 // threads // 8 * 8, 32 * real.itemsize, 255)}",
    )


def table_size(plan: ResolvedPlan, device: Device, layout: Layout, real: np.dtype) -> int:
    """The numbers of the pieces' local array, if it is kept in local memory, and else 0."""
    if not (layout.local_array and plan.shape == "gpu" and plan.resident) or plan.batched:
        return 0
    size, shape = layout.arrays[layout.local_array].size, (plan.work_group_size, plan.threads_per_particle)
    page = page_bytes(plan.halo_size, real, shape) if plan.bricks else 0
    return size * has_room_for_table(device, layout.system, real, plan.work_group_size, page, size)


def interaction_length(system: System) -> float:
    """The scale that a good skin is a fraction of."""
    return min(system.configuration.density ** (-1 / system.dimensions), system.cutoff)


def expected_neighbours(system: System, reach: float) -> float:
    ball = 4 / 3 * math.pi * reach**3 if system.dimensions == 3 else math.pi * reach**2
    return min(ball * system.configuration.density, len(system.configuration) - 1)


def resolve(
    plan: ComputePlan, device: Device, system: System, real: np.dtype
) -> tuple[ResolvedPlan, list[str]]:
    """Fill in the plan. What the device or the system rules out is replaced, with a notice."""
    asked: dict[str, Any] = plan.model_dump(exclude_none=True)
    notices = []

    def refuse(name: str, why: str) -> None:
        notices.append(f"The plan's {name} = {str(asked.pop(name)).lower()} is not used: {why}.")

    count, units = len(system.configuration), device.cl.max_compute_units
    for_threads = asked.keys() & {"work_group_size", "threads_per_particle"} or asked.get("bricks")
    shape = asked.get("shape", "cpu" if device.kind == "cpu" and not for_threads else "gpu")
    if asked.get("work_group_size", 0) > device.cl.max_work_group_size:
        refuse("work_group_size", f"{device.name} allows at most {device.cl.max_work_group_size}")
    if asked.get("rebuild") == "all_pairs" and system.tilted:
        refuse("rebuild", "a tilted box needs cells")
    can_reside = has_inline_ptx(device) or device.kind == "cpu"
    if asked.get("resident") and not can_reside and asked.get("work_groups") != 1:
        refuse("resident", f"{device.name} has no known barrier across work-groups")
    if asked.get("bricks") and (shape != "gpu" or asked.get("rebuild") == "all_pairs" or not system.cutoff):
        refuse("bricks", "they need the gpu shape, cells and a cutoff")

    reach = system.cutoff + 0.5 * interaction_length(system)
    neighbours = expected_neighbours(system, reach)
    # A stored plan names its groups, and bricks only if it has them.
    is_open = not asked.keys() & {"bricks", "work_group_size", "threads_per_particle", "work_groups"}
    if is_open and shape == "gpu" and asked.get("rebuild") != "all_pairs":
        asked["bricks"] = bricks_win(device, system, real, reach, neighbours)
    choose = _choose_for_gpu if shape == "gpu" else _choose_for_cpu
    choose = _choose_for_mesh if shape == "gpu" and system.has_group_phases else choose
    choose = _choose_for_bricks if asked.get("bricks") else choose
    chosen = choose(asked, device, count, neighbours, real)
    size = chosen["work_group_size"]
    together = _bricks_together(device, real, size) if chosen.get("bricks") else units
    if asked.get("resident") and asked.get("work_groups", 1) > together:
        refuse("resident", f"{asked['work_groups']} work-groups cannot run together on {units} compute units")
        chosen = choose(asked, device, count, neighbours, real)
    relative_skin = chosen.pop("relative_skin")
    if any(phase.over_pairs for piece in system.pieces for phase in piece.all_phases):
        relative_skin *= 0.8  # a listed pair is visited more than once in a step
    skin = relative_skin * interaction_length(system)
    has_few_words = chosen["threads_per_particle"] >= 8 and neighbours >= _FEW_NEIGHBOURS
    if has_few_words and not (system.has_group_phases or chosen.get("bricks")):
        skin = _filling_words(system, skin, 4 * chosen["threads_per_particle"])
    skin = asked.get("skin", round(skin, 6))
    if chosen.get("bricks"):
        group = size, chosen["threads_per_particle"]
        chosen["halo_size"] = page_size(
            device, system, real, group, system.cutoff + skin, asked.get("halo_size")
        )
    geometry = ResolvedPlan(
        shape=shape,
        skin=skin,
        rebuild=asked.get(
            "rebuild", "all_pairs" if chosen.pop("all_pairs") and not system.tilted else "cells"
        ),
        **chosen,
    )
    return geometry, notices


def _filling_words(system: System, skin: float, word: int) -> float:
    """The skin near this one at which lists just fill their last words, which hold `word` pairs in all."""
    neighbours = expected_neighbours(system, system.cutoff + skin)
    for words in (math.ceil(neighbours / word), math.floor(neighbours / word)):
        fitting = max(word * words - _SPREAD * math.sqrt(word * words), 0)
        found = (system.cutoff + skin) * (fitting / neighbours) ** (1 / system.dimensions) - system.cutoff
        if 0.75 * skin < found < 1.2 * skin:
            return found
    return skin


def _power_of_two(number: float, low: int, high: int) -> int:
    """The largest power of two up to `number`, within the limits."""
    return 2 ** int(math.log2(min(max(number, low), high)))


def _choose_for_gpu(
    asked: dict[str, Any], device: Device, count: int, neighbours: float, real: np.dtype
) -> dict[str, Any]:
    units = device.cl.max_compute_units
    # Double precision needs twice the registers.
    largest = min(device.cl.max_work_group_size, 4096 // real.itemsize if has_inline_ptx(device) else 256)
    # With few neighbours most of a step goes to the particle itself, and a wider skin costs little.
    is_sparse = neighbours < _FEW_NEIGHBOURS
    threads_per_unit, least_pairs = (512, 1.5) if is_sparse else (1024, 3)
    lanes = _power_of_two(min(units * threads_per_unit / count, neighbours / least_pairs), 1, 32)
    lanes = asked.get("threads_per_particle", 16 if lanes == 32 and count * lanes > units * 512 else lanes)
    one_turn = _power_of_two(2 * count * lanes / units - 1, min(128, largest), largest)
    size = asked.get("work_group_size", one_turn)
    resident = asked.get("resident", has_inline_ptx(device) and asked.get("work_groups", 1) <= units)
    most_groups = units if resident else min(MAX_GROUPS, units * max(1, 2048 // size))
    least_share = min(size, 128) if resident else size  # a part-filled group on every unit beats idle units
    # The fewer pairs a thread has, the less a wide skin costs. Unless resident, a rebuild is four launches.
    relative_skin = {1: 0.36, 2: 0.38, 4: 0.38, 8: 0.6}.get(lanes, 0.7 if resident else 1.1)
    return {
        "work_group_size": size,
        "threads_per_particle": lanes,
        "vector_width": 1,
        "rows_per_range": asked.get("rows_per_range", 2 if neighbours / lanes > 200 else 1),
        "resident": resident,
        "work_groups": asked.get("work_groups", min(most_groups, math.ceil(count * lanes / least_share))),
        "relative_skin": relative_skin + 0.22 * is_sparse,
        "all_pairs": count <= 600,
    }


def _choose_for_mesh(
    asked: dict[str, Any], device: Device, count: int, neighbours: float, real: np.dtype
) -> dict[str, Any]:
    """Lists are long, and lanes that share one read neighbouring slots. Groups of 512 spill no registers."""
    least = _power_of_two(neighbours / 100, 1, 4)
    lanes = _power_of_two(min(512 * device.cl.max_compute_units / count, neighbours / 3), least, 32)
    lanes = asked.get("threads_per_particle", lanes)
    own = {"threads_per_particle": lanes, "rows_per_range": 2 if neighbours / lanes > 50 else 1}
    return _choose_for_gpu(own | asked, device, count, neighbours, real) | {"relative_skin": 0.7}


def _bricks_together(device: Device, real: np.dtype, size: int) -> int:
    """The work-groups that are known to run at the same time."""
    return device.cl.max_compute_units * (
        groups_per_unit(device, real, size) if has_inline_ptx(device) else 1
    )


def _choose_for_bricks(
    asked: dict[str, Any], device: Device, count: int, neighbours: float, real: np.dtype
) -> dict[str, Any]:
    units, has_ptx = device.cl.max_compute_units, has_inline_ptx(device)
    is_small = has_ptx and count <= SMALL_BRICKS_PER_UNIT * units
    lanes = asked.get("threads_per_particle", 2 if is_small else 1)
    largest = 512 if has_ptx and not is_small else 256
    size = asked.get("work_group_size", min(device.cl.max_work_group_size, largest))
    together = _bricks_together(device, real, size)
    resident = asked.get("resident", has_ptx and asked.get("work_groups", 1) <= together)
    most_groups = together if resident or has_ptx else min(MAX_GROUPS, 8 * units)
    bricks = math.ceil(count * lanes / size)
    groups = bricks if bricks < units else units * math.ceil(bricks / units)  # equally many on each unit
    return {
        "work_group_size": size,
        "threads_per_particle": lanes,
        "vector_width": 1,
        "rows_per_range": asked.get("rows_per_range", 1),
        "resident": resident,
        "work_groups": asked.get("work_groups", min(most_groups, groups)),
        "relative_skin": 0.36 if lanes == 1 else 0.45,
        "all_pairs": False,
        "bricks": True,
    }


def _choose_for_cpu(
    asked: dict[str, Any], device: Device, count: int, neighbours: float, real: np.dtype
) -> dict[str, Any]:
    units = device.cl.max_compute_units
    wide = device.cl.native_vector_width_float * 4 >= 16 * real.itemsize
    # Each group is a slab, and a pair is computed twice if it joins two slabs, so they must not be thin. With
    # one for each core, a launch takes many steps. A large system gains more from even loads.
    each = min(max(1, int(count ** (1 / 3) / (8 * units))), 8)
    groups = max(1, min(count // _PARTICLES_PER_CPU_GROUP, each * units, MAX_GROUPS))
    groups -= groups % units * (groups > units)
    groups = asked.get("work_groups", min(groups, units) if asked.get("resident") else groups)
    return {
        "work_group_size": 1,
        "threads_per_particle": 1,
        "vector_width": asked.get("vector_width", 16 if wide else 8),
        "rows_per_range": asked.get("rows_per_range", 2 if neighbours > 45 else 1),  # for compact clusters
        "resident": asked.get("resident", groups == 1),
        "work_groups": groups,
        "relative_skin": 0.45 if neighbours < _FEW_NEIGHBOURS else 0.32,
        "all_pairs": count <= 64,
    }
