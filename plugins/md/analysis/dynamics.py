"""Single-particle dynamics, all from the displacements between pairs of frames."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import Accumulator, DeviceChoice, Source, TimedAnalysis
from femtolab.plugins.md.analysis.correlation import Correlation, Origin
from femtolab.plugins.md.analysis.kernels import as_float16, padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.analysis.unwrapping import Unwrapper
from femtolab.plugins.md.frame import Frame, Reals
from femtolab.settings import setting

_LAGS_PER_DOUBLING = 4
_LINEAR_LAGS = 2 * _LAGS_PER_DOUBLING


@dataclass(frozen=True)
class Moments:
    """Means over particles and origins, each as (lags, 1 + types)."""

    x: Column
    r2: Reals
    r4: Reals
    cosines: Reals
    overlap: Reals
    chi4: Reals
    origins: Reals
    dimensions: int
    curves: Callable[..., list[Column]]
    length_squared: str


Tables = tuple[dict[str, list[Column]], dict[str, float]]


class Dynamics(TimedAnalysis):
    origins: Literal["all", "first"] = setting(
        "all", help="Average over time origins, or measure from the first frame."
    )
    axes: Literal["auto", "xyz", "xy", "xz", "yz", "x", "y", "z"] = setting(
        "auto",
        help="The directions that count. By default all, but without x in a sheared box.",
        advanced=True,
    )
    remove_drift: bool = setting(False, help="Take out the motion of the centre of mass.", advanced=True)

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Displacements(self, device, source)

    @abstractmethod
    def _tables(self, moments: Moments) -> Tables:
        """The curves under the label of each plot, and the summary."""


class Msd(Dynamics):
    """The mean squared displacement <|r(t) − r(0)|²>, and the diffusion coefficient where it is linear."""

    name = "msd"
    title = "Mean squared displacement"

    def _tables(self, moments: Moments) -> Tables:
        curves = moments.curves("msd", moments.r2, moments.length_squared)
        times, summary = moments.x.values, {}
        # The longest lag that is still an average, against one about four times shorter.
        averaged = np.flatnonzero(moments.origins >= min(4, moments.origins.max(initial=1)))
        late = averaged[-1] if len(averaged) else 0
        early = np.searchsorted(times, times[late] / 4) if late else 0
        for curve in curves if early < late and moments.x.name == "time" else ():
            first, last = curve.values[[early, late]]
            if first > 0 and abs(np.log(last / first) / np.log(times[late] / times[early]) - 1) < 0.15:
                slope = (last - first) / (times[late] - times[early])
                summary[curve.name.replace("msd", "diffusion", 1)] = float(slope / (2 * moments.dimensions))
        return {"MSD": curves}, summary


class SelfScattering(Dynamics):
    """Fs(q, t) = <cos(q Δx)>, averaged over the axes, and the time at which it falls to 1/e."""

    name = "fs"
    title = "Self-intermediate scattering"

    q: PositiveFloat | list[PositiveFloat] = setting(7.25, help="The wavenumber, or one for each type.")

    def _tables(self, moments: Moments) -> Tables:
        curves = moments.curves("fs", moments.cosines / moments.dimensions)
        return {"Fs(q, t)": curves}, _relaxation_times(moments.x, curves)


class NonGaussian(Dynamics):
    """α₂ = d <r⁴> / ((d + 2) <r²>²) − 1, in d dimensions."""

    name = "ngp"
    title = "Non-Gaussian parameter"

    def _tables(self, moments: Moments) -> Tables:
        d = moments.dimensions
        return {"α₂": moments.curves("alpha2", ratio(d * moments.r4, (d + 2) * moments.r2**2) - 1)}, {}


class Overlap(Dynamics):
    """The share Q of particles that have moved less than a distance, and χ₄ = N var(Q) over time origins."""

    name = "overlap"
    title = "Overlap and χ₄"

    distance: PositiveFloat | list[PositiveFloat] = setting(0.3, help="The distance, or one for each type.")

    def _tables(self, moments: Moments) -> Tables:
        curves = moments.curves("overlap", moments.overlap)
        tables = {"Q(t)": curves, "χ₄": moments.curves("chi4", moments.chi4)}
        return tables, _relaxation_times(moments.x, curves)


def _relaxation_times(x: Column, curves: list[Column]) -> dict[str, float]:
    """Where each curve first falls to 1/e, interpolated in the logarithm of time."""
    times = {}
    for curve in curves:
        after = int(np.argmax(curve.values < 1 / math.e)) if len(curve.values) else 0
        if after and x.values[after - 1] > 0:
            place = np.interp(
                1 / math.e, curve.values[[after, after - 1]], np.log(x.values[[after, after - 1]])
            )
            times[f"tau_{curve.name}" + "_steps" * (x.name == "steps")] = float(np.exp(place))
    return times


def _are_compared(origin: int, block: int) -> bool:
    spacing = 1 << ((block - origin - 1) // _LINEAR_LAGS).bit_length()
    return origin % spacing == block % spacing == 0


def _is_needed(origin: int, block: int) -> bool:
    """Whether this origin will be compared with any block after `block`."""
    return origin == 0 or block - origin < _LINEAR_LAGS * (origin & -origin)


class _Displacements(Correlation[Dynamics]):
    """The first frame of each block is an origin, and frames inside the block are compared with it alone.

    Between blocks, lags run from 1 to 8 and then four to each doubling, so few origins need be kept.
    """

    _kernel = "sum_displacements"

    def _begin(self, frame: Frame) -> None:
        super()._begin(frame)
        self._unwrapper = Unwrapper(frame, self._note)
        wanted = "xyz"[: frame.dimensions] if self._settings.axes == "auto" else self._settings.axes
        if "z" in wanted and frame.dimensions == 2:
            raise InputError("The system has two dimensions, so it has no z axis.")
        self._axes = np.array([axis in wanted for axis in "xyz"])
        scales = np.column_stack([self._for_each_type("q"), self._for_each_type("distance")])
        self._scales = self._kernels.upload("scales", scales[self._runs.types], np.float32)

    def _for_each_type(self, key: str) -> Reals:
        values, names = np.ravel(getattr(self._settings, key, 0.0)), self._species.names
        if len(values) not in (1, len(names)):
            raise InputError(f"{key} has {len(values)} values for the {len(names)} types {', '.join(names)}.")
        return np.broadcast_to(values, len(names))

    def _values(self, frame: Frame) -> Reals:
        positions = self._unwrapper.follow(frame)
        if self._unwrapper.is_sheared and self._axes[0] and self._settings.axes == "auto":
            if self._lags:
                raise InputError(
                    f"The box begins to shear at step {frame.step}. Set first_step, or axes without x."
                )
            self._axes[0] = False
            self._note("The box is sheared, so motion along x is left out.")
        if self._unwrapper.is_sheared and self._axes[0]:
            self._note("The box is sheared, so displacements along x include the flow and have no meaning.")
        if self._settings.remove_drift:
            positions = positions - np.average(positions, axis=0, weights=frame.masses)
        exact = padded(np.take(positions, self._runs.order, axis=0), np.float64, width=3)
        parts = np.empty((2, *exact.shape), np.float32)
        parts[0] = exact
        parts[1] = exact - parts[0]
        return parts

    def _arguments(self) -> tuple[Any, ...]:
        return self._scales, as_float16(self._unwrapper.stretch), padded(self._axes, np.float32)

    def _pair(self, now: Origin) -> tuple[list[Origin], list[Origin]]:
        origins = self._origins
        if self._settings.origins == "first":
            return origins, origins or [now]
        if not now.begins_block:
            if origins[-1].block != now.block:
                self._note("The spacing of the frames changes, so some are not used. Set first_step.")
                return [], origins
            return origins[-1:], origins
        partners = [origin for origin in origins if _are_compared(origin.block, now.block)]
        return partners, [origin for origin in (*origins, now) if _is_needed(origin.block, now.block)]

    def _result(self) -> Result:
        lags, x, last_columns = self._table()
        origins = np.array([lag.origins for lag in lags], np.float64)
        deviations = np.array([lag.squared_deviations[:, 3] for lag in lags]).reshape(-1, len(self._sizes))
        r2, r4, cosines, overlap = self._means(lags)
        chi4 = self._sizes * ratio(deviations, origins[:, None] - 1)
        dimensions, unit = int(self._axes.sum()), self._unit("σ²")
        moments = Moments(x, r2, r4, cosines, overlap, chi4, origins, dimensions, self._curves, unit)
        tables, summary = self._settings._tables(moments)
        plots = [
            Plot(label, x.name, tuple(curve.name for curve in curves), log_x=True, log_y=label == "MSD")
            for label, curves in tables.items()
        ]
        curves = [curve for curves in tables.values() for curve in curves]
        return Result(self._settings.title, (x, *curves, *last_columns), tuple(plots), summary)
