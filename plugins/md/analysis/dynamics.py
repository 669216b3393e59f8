"""Single-particle dynamics, all from the displacements between pairs of frames."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, cast

import numpy as np
import pyopencl as cl

from femtolab.plugins.md.analysis.accumulator import Accumulator, DeviceChoice, PerType, Source, for_each_type
from femtolab.plugins.md.analysis.correlation import FLOWING, Correlation, Motion, Origin
from femtolab.plugins.md.analysis.drift import Flows, Unchanged
from femtolab.plugins.md.analysis.geometry import local_spacing
from femtolab.plugins.md.analysis.kernels import as_float16, padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.analysis.structure_factor import first_peak_of
from femtolab.plugins.md.analysis.unwrapping import Unwrapper
from femtolab.plugins.md.model.frame import Frame, Reals
from femtolab.settings import setting

_OVERLAP_SPACINGS = 0.3
_LAGS_PER_DOUBLING = 4
_LINEAR_LAGS = 2 * _LAGS_PER_DOUBLING
_NOT_LINEAR = "The MSD does not yet grow in proportion to the time, so there is no diffusion coefficient."


@dataclass(frozen=True)
class Moments:
    """Means over particles and origins, each as (lags, 1 + types)."""

    x: Column
    r2: Reals
    term: Reals  #: r⁴, the cosines summed over the axes, or the overlap
    variance: Reals  #: of the term over origins, times the number of particles
    origins: Reals
    dimensions: int
    curves: Callable[..., list[Column]]
    length_squared: str


Tables = tuple[dict[str, list[Column]], dict[str, float]]


class Dynamics(Motion):
    #: The number of its term in correlation.cl, and the setting that gives that term's scale.
    term: ClassVar[tuple[int, str | None]] = 0, None
    looks_at = ("images",)

    origins: Literal["all", "first"] = setting(
        "all", help="Average over time origins, or measure from the first frame."
    )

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
    term = 1, "q"

    q: PerType | None = setting(
        None,
        help="The wavenumber in 1/length of the file, or one for each type. By default S(q)'s first peak.",
    )

    def _tables(self, moments: Moments) -> Tables:
        curves = moments.curves("fs", moments.term / moments.dimensions)
        return {"Fs(q, t)": curves}, relaxation_times(moments.x, curves)


class NonGaussian(Dynamics):
    """α₂ = d <r⁴> / ((d + 2) <r²>²) − 1, in d dimensions."""

    name = "ngp"
    title = "Non-Gaussian parameter"

    def _tables(self, moments: Moments) -> Tables:
        d = moments.dimensions
        return {"α₂": moments.curves("alpha2", ratio(d * moments.term, (d + 2) * moments.r2**2) - 1)}, {}


class Overlap(Dynamics):
    """The share Q of particles that have moved less than a distance, and χ₄ = N var(Q) over time origins."""

    name = "overlap"
    title = "Overlap and χ₄"
    term = 2, "distance"

    distance: PerType | None = setting(
        None, help="The distance in the file's unit, or one for each type. By default 0.3 mean spacings."
    )

    def _tables(self, moments: Moments) -> Tables:
        curves = moments.curves("overlap", moments.term)
        tables = {"Q(t)": curves, "χ₄": moments.curves("chi4", moments.variance)}
        return tables, relaxation_times(moments.x, curves)


def relaxation_times(x: Column, curves: list[Column]) -> dict[str, float]:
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


def _inverse_square_size(frame: Frame) -> float:
    """A power of two, so that scaling by it rounds nothing."""
    return 4.0 ** -math.frexp(float(np.ptp(frame.positions[:1000], axis=0).max()))[1]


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
    _scale: PerType | None = None

    def _prepare(self, frame: Frame) -> None:
        if self._scale is not None or not len(frame):
            return
        key = self._settings.term[1]
        # In metres, r⁴ would be too small for a float32, so it is summed in units of the system's size.
        self._scale = getattr(self._settings, key) if key else _inverse_square_size(frame)
        if self._scale is None and key == "q":
            frames = self._later_frames(int(np.clip(2**16 // max(len(frame), 1), 1, 8))) or [frame]
            self._scale = first_peak_of(frames, self._kernels.device)
            self._take("q", self._scale, "σ⁻¹")
        elif self._scale is None:
            self._scale = _OVERLAP_SPACINGS * local_spacing((self._later_frames(1) or [frame])[0])
            self._take("distance", self._scale, "σ")

    def _begin(self, frame: Frame) -> None:
        super()._begin(frame)
        self._unwrapper = Unwrapper(self._kernels, frame, self._first_lineup, self._weights, self._note)
        self._flows: Flows | None = None
        self._unmoved = Unchanged(frame.positions.copy())
        scales = for_each_type(self._settings.term[1] or "", self._scale or 1.0, self._species)
        # A drift that changes no cosine by more than rounding does, as when momentum is conserved.
        self._unnoticed = 1e-4 / scales.max() if self._settings.term[1] == "q" else 0.0
        self._scales = self._kernels.upload("scales", scales[self._first_lineup.run_types], np.float32)

    def _values(self, frame: Frame, begins_block: bool) -> tuple[cl.Buffer, Reals]:
        values = self._room_for_values(24 * len(frame))
        centre = self._unwrapper.follow(frame, self._deformation.stretch, self._axes, values)
        if self._frames:
            self._unmoved.compare(frame, "positions")
        if self._settings.axes == "auto" and begins_block:
            if self._flows is None:
                self._flows = Flows(frame, self._types, self._unwrapper.sample)
            else:
                self._leave_out(self._flows.add_frame(), FLOWING)
        return values, centre[None] / self._total_weight

    def _sum(self, partners: list[Origin], now: Origin) -> tuple[Reals, Reals]:
        stretch, axes = as_float16(self._deformation.stretch), padded(self._axes, np.float32)
        moves = now.centre - np.vstack([origin.centre for origin in partners])
        drifts = moves @ stretch.reshape(4, 4) * padded(self._axes & self._drifting, bool)
        squares = np.square(drifts).sum(axis=1)
        drifts[:, 3] = (squares > self._unnoticed**2) & (self._settings.remove_drift is not False)
        shared = self._scales, self._settings.term[0], stretch, axes
        return self._launch(partners, now, ((drift, *shared) for drift in drifts.astype(np.float32))), squares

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
        means, centre = self._means(lags), np.array([lag.centre for lag in lags])
        if self._settings.term[1] is None:
            means[2:] /= np.square(cast(float, self._scale))
        # Frozen particles mark a frame at rest.
        is_frozen = self._unmoved.are_any
        which = int(
            self._removes_drift(centre * (not is_frozen), means[0], np.array(sorted(self._lags)), origins)
        )
        deviations = np.array([lag.squared_deviations[:, 2 + which] for lag in lags])
        variance = self._sizes * ratio(deviations.reshape(-1, len(self._sizes)), origins[:, None] - 1)
        dimensions, unit = int(self._axes.sum()), self._unit("σ²")
        moments = Moments(
            x, means[which], means[2 + which], variance, origins, dimensions, self._curves, unit
        )
        tables, summary = self._settings._tables(moments)
        plots = [
            Plot(label, x.name, tuple(curve.name for curve in curves), log_x=True, log_y=label == "MSD")
            for label, curves in tables.items()
        ]
        curves = [curve for curves in tables.values() for curve in curves]
        units = {name: x.unit if name.startswith("tau") else self._unit("σ²/τ") for name in summary}
        notes = (_NOT_LINEAR,) * (isinstance(self._settings, Msd) and x.name == "time" and not summary)
        columns = x, *curves, *last_columns
        return Result(self._settings.title, columns, tuple(plots), summary, notes, units=units)
