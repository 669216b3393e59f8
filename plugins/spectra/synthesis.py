"""From a calculation to its spectrum, recomputing only what has changed."""

import logging
import math
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from femtolab.compute import Device, find_device
from femtolab.compute.workloads import Tuning, Workload, autotune
from femtolab.jobs import Progress
from femtolab.plugins.spectra.engine.absorber import Absorber, CrossSection, Request
from femtolab.plugins.spectra.engine.device_lines import Conditions, DeviceLines
from femtolab.plugins.spectra.engine.direct import BLOCK
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import padded_grid
from femtolab.plugins.spectra.engine.plan import KernelPlan, best_plan, plan_key
from femtolab.plugins.spectra.gases import Shelf, conditions_of
from femtolab.plugins.spectra.job_steps import returned, with_result
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.settings import Calculation, Window, slabs_of
from femtolab.plugins.spectra.slit import slit_weights
from femtolab.plugins.spectra.spectrum import Spectrum, number_density

log = logging.getLogger(__name__)
T = TypeVar("T")

#: The check compares as many points as this many launches of the direct sum can do: a few seconds.
_CHECK_LAUNCHES = 20


@dataclass(frozen=True)
class AccuracyReport:
    """A spectrum's absorption coefficient against the direct sum of Voigt profiles."""

    error: float  #: the largest difference, as a share of the peak
    wavenumber: float  #: where it is
    points_checked: int
    points: int

    def __str__(self) -> str:
        where = "all" if self.points_checked == self.points else f"{self.points_checked:,} of"
        return (
            f"The largest error is {self.error:.1e} of the peak, at {self.wavenumber:.4f} cm⁻¹ "
            f"(direct sum at {where} {self.points:,} points)."
        )


def good_step(half_width: float) -> float:
    """A round step that puts at least four points across a line's full width."""
    decade = 10.0 ** math.floor(math.log10(half_width / 2))
    return float(f"{max(n for n in (1, 2, 5) if n == 1 or n * decade <= half_width / 2) * decade:.0e}")


class Synthesizer:
    """Keeps line lists on a device, so that each further spectrum costs only its kernels.

    `lines` gives names to lists in memory, for use as a gas's `lines`. Any thread may call any method.
    """

    def __init__(
        self, device: Device | str | int | None = None, lines: Mapping[str, LineList] | None = None
    ) -> None:
        self.device = find_device(device)
        #: Whether spectra get `stage_ms`. It costs a GPU some tenths of a millisecond.
        self.times_stages = False
        self._shelf = Shelf(lines or {})
        self._launcher = Launcher(self.device)
        self._lock = threading.RLock()
        self._absorbers: dict[tuple[LineList, tuple[str, ...]], Absorber] = {}
        self._plans: dict[tuple[int, int], KernelPlan] = {}
        self._sections: dict[tuple[LineList, Request], CrossSection] = {}

    @property
    def device_bytes(self) -> int:
        """The device memory in use, for lines and for working space."""
        return self._launcher.buffer_bytes + sum(a.lines.nbytes for a in self._absorbers.values())

    def compute(self, calculation: Calculation) -> Spectrum:
        """The spectrum. Its warnings are also logged."""
        with self._lock:
            spectrum = returned(self._compute(calculation, returned(self._shelf.load(calculation.gases))))
        for warning in spectrum.warnings:
            log.warning("%s", warning)
        return spectrum

    def steps(self, calculation: Calculation) -> Generator[Progress, None, Spectrum]:
        """`compute` as part of a job: yields progress, takes the device's lease, and returns the spectrum."""
        lists = yield from self._shelf.load(calculation.gases)
        return (yield from self._in_turns(self._compute(calculation, lists)))

    def check_accuracy(self, spectrum: Spectrum) -> Iterator[Progress | AccuracyReport]:
        """A job that ends with the spectrum's real error, from a direct sum of every line."""
        return with_result(self._in_turns(self._check(spectrum)))

    def workload(self, calculation: Calculation) -> Workload:
        """The kernels of this calculation's longest list, for a tuner."""
        from femtolab.plugins.spectra.workload import SpectrumWorkload

        lists = returned(self._shelf.load(calculation.gases))
        return SpectrumWorkload(self.device, calculation, lists, self._shelf.in_memory)

    def autotune(self, calculation: Calculation, seconds: float = 25.0) -> Tuning:
        """Find the fastest plan for calculations of this size. It is remembered, and used from now on."""
        tuning = autotune(self.workload(calculation), self.device, seconds)
        self.reload_plans()
        return tuning

    def reload_plans(self) -> None:
        """Look for tuned plans again at the next spectrum."""
        self._plans, self._sections = {}, {}

    def _in_turns(self, steps: Generator[Progress, None, T]) -> Generator[Progress, None, T]:
        with closing(steps):
            while True:
                with self._lock, self.device.lease.shared():
                    try:
                        progress = next(steps)
                    except StopIteration as end:
                        return end.value
                yield progress

    def _absorber(self, lines: LineList, conditions: Conditions, points: int) -> Absorber:
        size, key = (len(lines), points), (lines, conditions.names)
        plan = self._plans.get(size)
        if plan is None:
            plan = self._plans[size] = best_plan(self.device, plan_key(*size))
        absorber = self._absorbers.get(key)
        if absorber is None or absorber.plan != plan:
            packed = absorber.lines if absorber else DeviceLines(self.device, *key)
            absorber = self._absorbers[key] = Absorber(self._launcher, packed, plan)
        return absorber

    def _compute(
        self, calculation: Calculation, lists: tuple[LineList, ...]
    ) -> Generator[Progress, None, Spectrum]:
        self._launcher.set_timed(self.times_stages)
        window = calculation.window
        slit = slit_weights(calculation.slit, window.step) if calculation.slit else None
        grid = padded_grid(window, 0 if slit is None else len(slit) // 2)
        padding = (grid.points - window.points) // 2
        layers = conditions_of(calculation, lists)
        needed = {(lines, c.names) for lines, c in zip(lists, layers[0], strict=True)}
        self._absorbers = {key: absorber for key, absorber in self._absorbers.items() if key in needed}

        done: dict[tuple[LineList, Request], CrossSection] = {}
        sections: list[list[CrossSection]] = []
        stage_ms: dict[str, float] = {}
        for layer in layers:
            sections.append([])
            for lines, conditions in zip(lists, layer, strict=True):
                request = Request(conditions, grid, calculation.accuracy, calculation.wing_cut, padding)
                section = done.get((lines, request)) or self._sections.get((lines, request))
                if section is None:
                    if stage_ms:
                        yield Progress(len(done), len(layers) * len(lists))
                    section = yield from self._absorber(lines, conditions, window.points).cross_section(
                        request
                    )
                    for stage, spent in section.stage_ms.items():
                        stage_ms[stage] = stage_ms.get(stage, 0.0) + spent
                done[lines, request] = section
                sections[-1].append(section)
        self._sections = done
        warnings = _warnings(window, lists, sections)
        return Spectrum(calculation, lists, self.device.name, stage_ms, warnings, grid, sections, slit)

    def _check(self, spectrum: Spectrum) -> Generator[Progress, None, AccuracyReport]:
        calculation, computed = spectrum.calculation, spectrum.absorption_coefficient
        slabs = slabs_of(calculation)
        length = sum(slab.path_length for slab in slabs)
        terms = [
            (
                self._absorber(lines, conditions, len(computed)),
                conditions,
                x * number_density(t, p) * path / length,
            )
            for (t, p, path, fractions), layer in zip(
                slabs, conditions_of(calculation, spectrum.lines), strict=True
            )
            for lines, conditions, x in zip(spectrum.lines, layer, fractions, strict=True)
        ]
        profiles = _CHECK_LAUNCHES * terms[0][0].direct.launch_profiles
        chosen = _telling_points(computed, profiles // (len(slabs) * sum(map(len, spectrum.lines))))
        wavenumbers, exact = spectrum.wavenumber[chosen], np.zeros(len(chosen))
        for absorber, conditions, density in terms:
            summed = yield from absorber.direct(
                absorber.lines, conditions, wavenumbers, 0.0, calculation.wing_cut
            )
            exact += summed * absorber.lines.strength_unit(conditions.temperature) * density
        self._launcher.take_stage_ms()
        errors = np.abs(computed[chosen] - exact) / (exact.max() or computed.max() or 1.0)
        return AccuracyReport(
            float(errors.max()), float(wavenumbers[errors.argmax()]), len(chosen), len(computed)
        )


def _telling_points(values: np.ndarray, count: int) -> np.ndarray:
    """All points if `count` allows. Otherwise the peak, the most curved points and an even spread."""
    half = max(count, 2 * BLOCK) // 2
    if 2 * half >= len(values):
        return np.arange(len(values))
    curved = 1 + np.argpartition(-np.abs(np.diff(values, 2)), half - 1)[: half - 1]
    return np.unique([values.argmax(), *curved, *np.linspace(0, len(values) - 1, half).astype(int)])


def _warnings(
    window: Window, lists: tuple[LineList, ...], sections: list[list[CrossSection]]
) -> tuple[str, ...]:
    warnings = []
    if widened := [section.narrowest for layer in sections for section in layer if section.is_widened]:
        warnings.append(
            f"The step of {window.step:g} cm⁻¹ is too coarse for the narrowest lines, which are widened "
            f"to keep their area. A step of {good_step(max(min(widened), 2e-9)):g} cm⁻¹ resolves them."
        )
    for index, lines in enumerate(lists):
        if any(layer[index].is_swamped for layer in sections):
            warnings.append(
                f"Lines of {lines.molecule} just outside the window are far stronger than anything in it, so "
                "the error may exceed the chosen accuracy. Check the accuracy, or choose exact."
            )
        low, high = lines.wavenumber[0], lines.wavenumber[-1]
        if high < window.start or low > window.stop:
            warnings.append(
                f"The lines of {lines.molecule} lie from {low:g} to {high:g} cm⁻¹, outside the window."
            )
    return tuple(warnings)


def compute_spectrum(calculation: Calculation, device: Device | str | int | None = None) -> Spectrum:
    """One spectrum. For several, keep a `Synthesizer`."""
    return Synthesizer(device).compute(calculation)
