"""Correlations in time. Origin frames stay on the device, and new frames are compared with them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

from femtolab.compute.buffers import allocate
from femtolab.errors import DeviceError, InputError
from femtolab.plugins.md.analysis.accumulator import DeviceChoice, FrameAccumulator, Source, TimedAnalysis
from femtolab.plugins.md.analysis.geometry import Runs, Species
from femtolab.plugins.md.analysis.result import Column
from femtolab.plugins.md.frame import Frame, Integers, Reals
from femtolab.plugins.md.trajectory.schedule import Rhythm, rhythm_of

_RUN = 1024
T = TypeVar("T", bound=TimedAnalysis)


@dataclass(frozen=True)
class Origin:
    block: int  #: counted from the first origin
    begins_block: bool
    step: int
    time: float | None
    values: cl.Buffer


@dataclass
class Lag:
    """Running means over origins, as (1 + types, 4): all particles first, then each type."""

    time: float | None
    mean: Reals
    squared_deviations: Reals
    origins: int = 0

    def add(self, values: Reals) -> None:
        self.origins += 1
        change = values - self.mean
        self.mean += change / self.origins
        self.squared_deviations += change * (values - self.mean)


class Correlation(FrameAccumulator[T]):
    """Sums a kernel's terms over pairs of frames, by their lag in steps."""

    _kernel: str

    def __init__(self, settings: T, device: DeviceChoice, source: Source) -> None:
        super().__init__(settings, device, source)
        self._steps = None if source.steps is None else source.steps[settings._covers(source.steps)]
        self._rhythm = _expected_rhythm(self._steps, source.settings or {})
        self._origins: list[Origin] = []
        self._spare: list[cl.Buffer] = []
        self._lags: dict[int, Lag] = {}
        self._first_step = 0

    @abstractmethod
    def _values(self, frame: Frame) -> Reals | None:
        """What the kernel compares, in the order of `_runs`; None if the frame lacks it."""

    @abstractmethod
    def _pair(self, now: Origin) -> tuple[list[Origin], list[Origin]]:
        """The origins to compare this frame with, and those to keep for later. Either may include it."""

    def _arguments(self) -> tuple[Any, ...]:
        return ()

    def _begin(self, frame: Frame) -> None:
        self._species = Species(frame)
        self._types = self._species.of(frame)
        self._runs = Runs(self._types, len(self._species), _RUN)
        self._bounds = self._kernels.upload("runs", self._runs.bounds, np.int32)
        self._sizes = np.append(len(frame), self._runs.counts)
        self._first_step, self._dimensions = frame.step, frame.dimensions

    def _add(self, frame: Frame) -> bool:
        if not self._frames:
            if self._rhythm and not self._rhythm.begins_block(frame.step):
                return False
            self._begin(frame)
        else:
            self._check_continuity(frame)
            if self._source.steps is None and self._rhythm is None:
                self._rhythm = Rhythm(frame.step - self._first_step, self._first_step)
        if (values := self._values(frame)) is None:
            return False
        elapsed = frame.step - self._first_step
        block, within = divmod(elapsed, self._rhythm.period) if self._rhythm else (0, elapsed)
        now = Origin(block, not within, frame.step, self._settings._time_of(frame), self._upload(values))
        partners, kept = self._pair(now)

        self._compare(partners, now)
        self._spare += [origin.values for origin in {*self._origins, now} - set(kept)]
        self._origins = kept
        return True

    def _check_continuity(self, frame: Frame) -> None:
        if self._last_step is not None and frame.step < self._last_step:
            raise InputError(
                f"The steps go back from {self._last_step} to {frame.step}. Convert and analyse one part."
            )
        if not np.array_equal(self._species.of(frame), self._types):
            raise InputError(
                f"The particles or their types change at step {frame.step}, so they cannot be followed."
            )

    def _upload(self, values: Reals) -> cl.Buffer:
        size, device = 4 * values.size, self._kernels.device
        if not self._spare and (len(self._origins) + 1) * size > device.cl.global_mem_size // 2:
            raise DeviceError(
                f"{device.name} has too little memory for {len(self._origins) + 1} time origins."
            )
        buffer = self._spare.pop() if self._spare else allocate(self._kernels.device, size)
        return self._kernels.upload(buffer, values, np.float32)

    def _compare(self, partners: list[Origin], now: Origin) -> None:
        if not partners:
            return
        kernels, runs = self._kernels, len(self._runs)
        buffer, extra = kernels.buffer("sums", 16 * runs * len(partners)), self._arguments()
        for row, origin in enumerate(partners):
            arguments = (origin.values, now.values, len(self._types), self._bounds, row, buffer, *extra)
            kernels.launch(self._kernel, runs * kernels.group, *arguments)
        by_type = self._runs.gather @ kernels.download(buffer, (len(partners), runs, 4), np.float32)
        means = np.concatenate([by_type.sum(axis=1, keepdims=True), by_type], axis=1) / self._sizes[:, None]
        for origin, mean in zip(partners, means, strict=True):
            time = None if now.time is None or origin.time is None else now.time - origin.time
            lag = self._lags.setdefault(now.step - origin.step, Lag(time, mean * 0, mean * 0))
            lag.add(mean)
            if time and lag.time and abs(time / lag.time - 1) > 0.02:
                self._note(
                    "The time step changes, so equal lags in steps are unequal in time. Set first_step."
                )

    def _table(self, spacing: int | None = None) -> tuple[list[Lag], Column, tuple[Column, ...]]:
        """The lags in order, the column to plot against, and the columns that end the table.

        With `spacing`, it stops before the first multiple of that which was never sampled.
        """
        steps = sorted(self._lags)
        steps = [step for place, step in enumerate(steps) if not spacing or step == place * spacing]
        lags = [self._lags[step] for step in steps]
        in_steps = Column("steps", "Steps", np.array(steps, np.int64))
        origins = Column("origins", "Origins", np.array([lag.origins for lag in lags], np.int64))
        if any(lag.time is None or (step and lag.time <= 0) for step, lag in zip(steps, lags, strict=True)):
            self._note("The file has no usable times, so lags are in steps. Set dt to get times.")
            return lags, in_steps, (origins,)
        times = Column("time", "Time", np.array([lag.time for lag in lags]), self._unit("τ"))
        return lags, times, (in_steps, origins)

    def _means(self, lags: list[Lag]) -> Reals:
        """(4, lags, 1 + types)"""
        return np.array([lag.mean for lag in lags]).reshape(-1, len(self._sizes), 4).transpose(2, 0, 1)

    def _curves(self, name: str, values: Reals, unit: str = "") -> list[Column]:
        """A column for all particles and, in a mixture, one for each type."""
        types = self._species.names if len(self._species) > 1 else ()
        by_type = [
            Column(f"{name}_{kind}", kind, values[:, place], unit) for place, kind in enumerate(types, 1)
        ]
        return [Column(name, "all", values[:, 0], unit), *by_type]


def _expected_rhythm(steps: Integers | None, run_settings: Mapping[str, Any]) -> Rhythm | None:
    if steps is None:
        return None
    rhythm = rhythm_of(steps)
    block = run_settings.get("run", {}).get("steps_per_timeblock")
    if rhythm is None and isinstance(block, int) and block > 0:  # a run too young to have repeated itself
        return Rhythm(block, 0) if not len(steps) or (steps % block == 0).any() else None
    return rhythm
