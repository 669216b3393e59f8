"""The velocity autocorrelation function and its spectrum."""

import numpy as np
from scipy.fft import dct

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import Accumulator, DeviceChoice, Source, TimedAnalysis
from femtolab.plugins.md.analysis.correlation import Correlation, Origin
from femtolab.plugins.md.analysis.geometry import check_finite
from femtolab.plugins.md.analysis.kernels import padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.frame import Frame, Reals
from femtolab.plugins.md.trajectory.schedule import even_gap
from femtolab.settings import setting

_ORIGINS_AT_ONCE = 32


class Vacf(TimedAnalysis):
    """<v(0)·v(t)>, and its cosine transform under a Hann window, scaled to have an area of 1."""

    name = "vacf"
    title = "Velocity autocorrelation"

    lags: int = setting(256, ge=1, le=100_000, help="The longest lag, in frames.")

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Products(self, device, source)


class _Products(Correlation[Vacf]):
    _kernel = "sum_products"

    def _begin(self, frame: Frame) -> None:
        super()._begin(frame)
        self._gap = None if self._steps is None else even_gap(self._steps)

    def _values(self, frame: Frame) -> Reals | None:
        if frame.velocities is None:
            if not self._frames:
                raise InputError("The velocity autocorrelation needs velocities, and the frames have none.")
            return None
        check_finite(frame.velocities, "velocities", frame)
        return padded(np.take(frame.velocities, self._runs.order, axis=0), np.float32, width=3)

    def _pair(self, now: Origin) -> tuple[list[Origin], list[Origin]]:
        lags = self._settings.lags
        gap = self._rhythm and self._rhythm.period if self._steps is None else self._gap
        if gap is None and self._steps is not None:  # a logarithmic schedule
            origins = [now] if now.begins_block else self._origins
            earlier = [
                origin for origin in self._origins if origin.block == now.block - 1 and now.begins_block
            ]
            return earlier + origins, origins
        # Origins are spaced so that few are alive, but the first frames all are, to use a short run in full.
        is_origin = self._frames % -(-lags // _ORIGINS_AT_ONCE) == 0 or self._frames < _ORIGINS_AT_ONCE
        gap = gap or 1
        origins = [origin for origin in self._origins if now.step - origin.step <= lags * gap]
        origins += [now] * is_origin
        return [origin for origin in origins if (now.step - origin.step) % gap == 0], origins

    def _result(self) -> Result:
        steps = sorted(self._lags)
        is_even = len(steps) > 1 and (self._steps is None or self._gap is not None)
        lags, x, last_columns = self._table(steps[1] if is_even else None)
        values = self._means(lags)[0]
        curves = self._curves("vacf", values, self._unit("σ²/τ²"))
        columns, plots = [x, *curves], [Plot("<v(0)·v(t)>", x.name, tuple(curve.name for curve in curves))]
        summary = {}
        if len(lags) > 2 and is_even:
            interval = x.values[-1] / (len(lags) - 1)
            window = np.cos(np.linspace(0, np.pi / 2, len(lags)))[:, None] ** 2
            spectra = self._curves(
                "spectrum", 2 * interval * dct(ratio(values, values[0]) * window, 1, axis=0), x.unit
            )
            frequencies = np.linspace(0, 1 / (2 * interval), len(lags))
            columns += [Column("frequency", "Frequency", frequencies, x.unit and self._unit("τ⁻¹")), *spectra]
            plots.append(Plot("Spectrum", "frequency", tuple(curve.name for curve in spectra)))
            if abs(values[1, 0]) < 0.5 * values[0, 0]:
                self._note("The frames are too far apart to resolve the decay. Save velocities more often.")
            elif x.name == "time":
                summary = {
                    curve.name.replace("vacf", "diffusion", 1): float(np.trapezoid(curve.values, x.values))
                    / self._dimensions
                    for curve in curves
                }
        elif len(lags) > 2:
            self._note(
                "The frames are unevenly spaced, so there is no spectrum. Save them on a linear schedule."
            )
        return Result(Vacf.title, (*columns, *last_columns), tuple(plots), summary)
