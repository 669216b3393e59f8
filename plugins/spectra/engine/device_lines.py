"""A line list packed on the device, and the few numbers that bring it to given conditions."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from femtolab.compute import Device, allocate, read_source, struct_packer
from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import BAR_PER_ATM, REFERENCE_TEMPERATURE, SECOND_RADIATION
from femtolab.plugins.spectra.engine.conditions import Column, Conditions, table_of
from femtolab.plugins.spectra.engine.launcher import TOO_LARGE_ADVICE, Launcher
from femtolab.plugins.spectra.engine.strengths import Strengths, Thermal, doppler_ratio
from femtolab.plugins.spectra.engine.structs import COLLISIONS, GAS_HEAD, MAX_BROADENERS, STRUCTS
from femtolab.plugins.spectra.lines.line_list import Broadening, LineList
from femtolab.plugins.spectra.lines.line_shapes import collisions
from femtolab.plugins.spectra.lines.vibration import vibration_of

#: Weak lines make denormal numbers, which slow a CPU a hundredfold.
LINE_OPTIONS = ("-cl-denorms-are-zero",)
#: A line is widened until its transform at the sampling frequency is under exp(-this). Its samples
#: then add up to its area within 2 exp(-this), wherever it lies between them.
_ALIAS_EXPONENT = 9.0
_BLOCK_LINES = 2**18
_TEMPERATURES_KEPT = 4096
_pack_head = struct_packer(GAS_HEAD).pack


def switches_for(conditions: Conditions, shape_switch: str) -> frozenset[str]:
    """What line.cl must compile in. `shape_switch` is how the kernel in question treats a line shape."""
    return _switches(conditions.excitation is not None, shape_switch if conditions.shape else "")


@cache
def _switches(has_two_temperatures: bool, shape_switch: str) -> frozenset[str]:
    return frozenset(filter(None, ["TWO_TEMPERATURES" * has_two_temperatures, shape_switch]))


def line_source(switches: frozenset[str], *names: str) -> str:
    """The source of a sum over profiles."""
    shapes = ["hartmann_tran.cl"] * ("SHAPED" in switches)
    return STRUCTS + read_source(__file__, "line.cl", *shapes, *names)


def variance_floor(step: float) -> tuple[float, float]:
    """A line with Lorentz half width w needs the Gaussian variance `a - b w` to be sampled at this step."""
    return _ALIAS_EXPONENT * step**2 / (2 * math.pi**2), step / math.pi


@dataclass(frozen=True)
class _Bounds:
    width: float
    least_exponent: float
    exponent: float
    shift: float

    @classmethod
    def of(cls, table: Broadening) -> "_Bounds":
        shift = max(-table.shift.min(), table.shift.max())
        return cls(*map(float, (table.width.max(), table.exponent.min(), table.exponent.max(), shift)))


class DeviceLines:
    """15 bytes a line, 4 for each broadener's width, and 8 for each distinct pair of exponent and shift."""

    def __init__(self, device: Device, lines: LineList, broadeners: Sequence[Column]) -> None:
        if len(broadeners) > MAX_BROADENERS:
            raise InputError(
                f"A gas can have {MAX_BROADENERS} broadeners at once, not {len(broadeners)}. One with widths "
                "of your own counts twice."
            )
        self.lines, self._device, self._count = lines, device, len(lines)
        self._collisions = lru_cache(1)(partial(_collisions, lines))
        self.columns = tuple(broadeners)
        self._tables = [table_of(lines, name) for name in broadeners]
        self._bounds = [_Bounds.of(table) for table in self._tables]
        distinct = {(id(table.exponent), id(table.shift)): table for table in self._tables}
        self._rows = [list(distinct).index((id(table.exponent), id(table.shift))) for table in self._tables]
        self._distinct = list(distinct.values())
        self._broadeners: list[float] = [n for slot, row in enumerate(self._rows) for n in (0, slot, row)]
        self._broadeners += [0] * (
            3 * MAX_BROADENERS - len(self._broadeners)
        )  # of a `Gas`, with no pressures
        self._least_mass = min(species.mass for species in lines.isotopologues.values())
        self._slots = np.zeros(256, np.uint8)
        self._slots[list(lines.isotopologues)] = range(len(lines.isotopologues))

        sizes = [size * len(lines) for size in (4, 2, 1, 8, 4 * len(self._tables), 8 * len(distinct))]
        self.buffers = tuple(allocate(device, size, TOO_LARGE_ADVICE) for size in sizes)
        self.nbytes = sum(sizes)
        queue = device.new_queue()
        blocks = [slice(first, first + _BLOCK_LINES) for first in range(0, len(lines), _BLOCK_LINES)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._strengths = Strengths(lines, blocks, pool.map)
            list(pool.map(lambda block: self._upload(queue, block), blocks))
        self._at_temperature = lru_cache(_TEMPERATURES_KEPT)(self._strengths.at)  # many states share one

    def log_unit(self, conditions: Conditions) -> float:
        return self._thermal(conditions).log_unit

    def strength_unit(self, conditions: Conditions) -> float:
        """cm/molecule for a strength of one in the kernels."""
        return math.exp(self._thermal(conditions).log_unit)

    def _thermal(self, state: Conditions) -> Thermal:
        temperature, _, _, chosen, enrichment, _, _, excitation, counts_upper = state
        return self._at_temperature(temperature, chosen, enrichment, excitation, counts_upper)

    def _upload(self, queue: cl.CommandQueue, block: slice) -> None:
        lines = self.lines
        exact = np.maximum(lines.wavenumber[block], 1e-12)
        centres = exact.astype(np.float32)
        fine = np.rint((exact / centres - 1) * 2.0**39).clip(-32767, 32767).astype(np.int16)
        log_strength = self._strengths.logarithms(block) - self._strengths.log_origin
        columns = (
            [centres],
            [fine],
            [self._slots[lines.isotopologue[block]]],
            [np.stack([log_strength, lines.lower_energy[block]], axis=1, dtype=np.float32)],
            [np.ascontiguousarray(table.width[block], np.float32) for table in self._tables],
            [np.stack([t.exponent[block], t.shift[block]], axis=1, dtype=np.float32) for t in self._distinct],
        )
        for buffer, rows in zip(self.buffers, columns, strict=True):
            for row, values in enumerate(rows):
                offset = (row * len(lines) + block.start) * values.strides[0]
                cl.enqueue_copy(queue, buffer, values, dst_offset=offset)

    def arguments(
        self, launcher: Launcher, states: Sequence[Conditions], step: float, is_shaped: bool = False
    ) -> tuple[cl.Buffer, ...]:
        """The kernels' LINE_PARAMETERS. Lines too narrow for `step` will be widened; 0 widens none."""
        gases = np.frombuffer(b"".join([self.pack(state, step) for state in states]), np.uint8)
        arguments = launcher.write("gas", gases), *self.columns_for(launcher, states)
        if is_shaped:
            state = states[0]
            table = self._collisions(
                state.temperature, state.pressure, state.broadeners, state.own, state.shape
            )
            arguments += (launcher.write("collisions", table),)
        return arguments

    def columns_for(self, launcher: Launcher, states: Sequence[Conditions]) -> tuple[cl.Buffer, ...]:
        """The parameters that follow the `Gas`, for lines with no `Collisions`."""
        if states[0].excitation:
            return *self.buffers, self._ends, launcher.write("departures", self._departures(states))
        return self.buffers

    def pack(self, conditions: Conditions, step: float) -> bytes:
        """The kernels' `Gas`."""
        temperature, atm = conditions.temperature, conditions.pressure / BAR_PER_ATM
        cooling = math.log2(REFERENCE_TEMPERATURE / temperature)
        log_unit, isotopologues = self._thermal(conditions)
        gain, floor = self._strengths.log_origin - log_unit, variance_floor(step)
        head = SECOND_RADIATION / temperature, cooling, gain, *floor, self._count, len(self._rows)
        broadeners = self._broadeners.copy()
        for slot, (_, factor) in enumerate(conditions.terms):
            broadeners[3 * slot] = atm * factor
        return _pack_head(*head, *broadeners) + isotopologues

    @cached_property
    def _ends(self) -> cl.Buffer:
        ends = vibration_of(self.lines).ends
        buffer = allocate(self._device, ends.nbytes, TOO_LARGE_ADVICE)
        cl.enqueue_copy(self._device.new_queue(), buffer, ends)
        self.nbytes += ends.nbytes
        return buffer

    def _departures(self, states: Sequence[Conditions]) -> np.ndarray:
        vibration = vibration_of(self.lines)
        rows = [vibration.departures(s.temperature, s.excitation) for s in states if s.excitation]
        table = np.empty((len(rows), 2 + len(rows[0])), np.float32)
        table[:, 0], table[:, 1], table[:, 2:] = [s.counts_upper for s in states], table.shape[1], rows
        return table

    def extent(self, conditions: Conditions, wavenumber: float) -> float:
        """A bound, in cm⁻¹, on the widths plus the shift of any line up to this wavenumber."""
        ratio, per_atm = REFERENCE_TEMPERATURE / conditions.temperature, 0.0
        for (_, factor), most in zip(conditions.terms, self._bounds, strict=True):
            exponent = most.exponent if ratio > 1 else most.least_exponent
            per_atm += abs(factor) * (most.width * ratio**exponent + most.shift)
        doppler = doppler_ratio(conditions.temperature, self._least_mass)
        return per_atm * conditions.pressure / BAR_PER_ATM + doppler * abs(wavenumber)


def _collisions(lines: LineList, *state: Any) -> np.ndarray:
    """The kernels' `Collisions`. `state` is as for `collisions`."""
    table = np.empty(len(lines), COLLISIONS)
    for name, values in collisions(lines, *state)._asdict().items():
        table[name] = values.view(float).reshape(-1, 2) if np.iscomplexobj(values) else values
    return table
