"""A spectrum's real error, against the direct sum of its profiles."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from femtolab.jobs import Progress
from femtolab.plugins.spectra.engine.absorber import Absorber
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.direct import BLOCK, SHAPED_COST, launch_profiles
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.engine.section import CrossSection
from femtolab.plugins.spectra.gases import conditions_of
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.quantities import UNITS, Quantity, name_of
from femtolab.plugins.spectra.sampling import Sampling
from femtolab.plugins.spectra.settings import MAX_POINTS
from femtolab.plugins.spectra.spectrum import Spectrum

#: The check compares as many points as this many launches of the direct sum can do: a few seconds.
_LAUNCHES = 20
#: As a share of the peak, the least value that float32 holds to all its digits, and that a slit does.
_FAINTEST, _FAINTEST_THROUGH_SLIT = 1e-30, 1e-10
_SHARES_OF_ONE = ("transmittance", "emissivity")
_NOT_THROUGH_SLIT = ("absorption_coefficient", "cross_section")


@dataclass(frozen=True)
class AccuracyReport:
    """How far a spectrum is from a direct sum over its lines. `print` it for one sentence.

    An error is a plain difference for transmittance and emissivity, and else a share of the peak.

    Args:
        error: The largest error of `quantity`; a share of each value if `logarithmic`.
        wavenumber: Where that is, in cm⁻¹.
        points_checked: The number of points at which the direct sum was made.
        points: The number of points in all.
        quantity: The one that `error` is of.
        logarithmic: Whether errors are shares of each value.
        errors: The largest error of each quantity.
        relative_error: The largest error of the cross-section, as a share of each value.
        is_before_slit: Whether the slit was left out. It needs all points, and a long list leaves time for
            only some.
    """

    error: float
    wavenumber: float
    points_checked: int
    points: int
    quantity: Quantity
    logarithmic: bool
    errors: Mapping[Quantity, float]
    relative_error: float
    is_before_slit: bool

    def __str__(self) -> str:
        where = "all" if self.points_checked == self.points else f"{self.points_checked:,} of"
        scale = (
            " of the value" if self.logarithmic else " of the peak" * (self.quantity not in _SHARES_OF_ONE)
        )
        return (
            f"The largest error is {self.error:.1e}{scale} in the {name_of(self.quantity)}"
            f"{' before the slit' * self.is_before_slit}, at {self.wavenumber:.4f} cm⁻¹ "
            f"(direct sum at {where} {self.points:,} points)."
        )


def check(
    spectrum: Spectrum,
    quantity: Quantity | None,
    logarithmic: bool,
    absorber_for: Callable[[LineList, Conditions, int], Absorber],
    launcher: Launcher,
) -> Generator[Progress, None, AccuracyReport]:
    calculation, sampling, shown = spectrum.calculation, spectrum.sampling, spectrum
    layers = conditions_of(calculation, spectrum.lines)
    lines_in_path = 1 + sum(
        len(lines) * (SHAPED_COST if c.shape else 1) * (2 if c.excitation else 1)
        for layer in layers
        for lines, c in zip(spectrum.lines, layer, strict=True)
    )
    affordable = _LAUNCHES * launch_profiles(launcher.device) // lines_in_path
    # Through a slit the sum is taken on a finer grid, so that a grid too coarse would show.
    exact = replace(sampling, stride=2 * sampling.stride + 1) if sampling.slit else sampling
    places = np.arange(exact.used.start, exact.used.stop) if exact.slit else np.empty(0, int)
    is_before_slit = len(places) > min(affordable, MAX_POINTS)
    if is_before_slit:
        window, grid = sampling.window, sampling.grid
        exact = Sampling(Grid(sampling.points.start, grid.step, window.stop - window.start))
        moved = [[_moved(s, window, exact) for s in layer] for layer in shown.sections]
        shown = replace(spectrum, sampling=exact, sections=moved)
    chosen = np.arange(exact.points.points)
    if not exact.slit:
        chosen = _telling_points(shown, affordable)
        places = exact.window.start + exact.stride * chosen

    wavenumbers = exact.grid.start + exact.grid.step * places

    def summed(
        lines: LineList, state: Conditions, like: CrossSection
    ) -> Generator[Progress, None, CrossSection]:
        absorber, values = absorber_for(lines, state, sampling.points.points), np.zeros(exact.grid.points)
        values[places] = yield from absorber.direct(state)(
            absorber.lines, state, wavenumbers, 0.0, calculation.wing_cut
        )
        emission = like.emission and (
            yield from summed(lines, state._replace(counts_upper=True), like.emission)
        )
        return like._replace(values=values, emission=emission, widened=None)

    sections: list[list[CrossSection]] = []
    for layer, computed in zip(layers, spectrum.sections, strict=True):
        sections.append([])
        for arguments in zip(spectrum.lines, layer, computed, strict=True):
            sections[-1].append((yield from summed(*arguments)))
    launcher.take_stage_ms()
    truth = replace(shown, sampling=replace(exact, is_coarse=False), sections=sections)

    def errors_of(name: Quantity, is_relative: bool) -> np.ndarray:
        values, right = getattr(shown, name)[chosen], getattr(truth, name)[chosen]
        peak = 1.0 if name in _SHARES_OF_ONE else np.abs(right).max() or np.abs(values).max() or 1.0
        faintest = _FAINTEST_THROUGH_SLIT if exact.slit and name not in _NOT_THROUGH_SLIT else _FAINTEST
        return np.abs(values - right) / (np.maximum(np.abs(right), faintest * peak) if is_relative else peak)

    errors = {name: float(errors_of(name, False).max()) for name in UNITS}
    worst: Quantity = "cross_section" if logarithmic else max(errors, key=errors.__getitem__)
    judged = errors_of(quantity or worst, logarithmic)
    return AccuracyReport(
        float(judged.max()),
        float(shown.wavenumber[chosen[judged.argmax()]]),
        len(chosen),
        exact.points.points,
        quantity or worst,
        logarithmic,
        errors,
        float(errors_of("cross_section", True).max()),
        is_before_slit,
    )


def _moved(section: CrossSection, window: slice, sampling: Sampling) -> CrossSection:
    moved = np.zeros(sampling.grid.points, section.values.dtype)
    moved[sampling.window] = section.values[window]
    emission = section.emission and _moved(section.emission, window, sampling)
    return section._replace(values=moved, emission=emission, widened=None)


def _telling_points(spectrum: Spectrum, count: int) -> np.ndarray:
    """All if `count` allows. Else the extremes, the most curved, the half dark ones and an even spread."""
    values, share = spectrum.absorption_coefficient, max(count, 2 * BLOCK) // 4
    if 4 * share >= len(values):
        return np.arange(len(values))
    curved = 1 + np.argpartition(-np.abs(np.diff(values, 2)), share)[:share]
    half_dark = np.argpartition(np.abs(spectrum.absorbance - 1), share)[:share]
    spread = np.linspace(0, len(values) - 1, 2 * share).astype(int)
    return np.unique([values.argmax(), values.argmin(), *curved, *half_dark, *spread])
