"""A plot of curves over wavenumber that draws no more points than the screen can show."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from femtolab.gui.live_plot import LivePlot
from femtolab.plugins.spectra.quantities import AXIS_LABELS, convert_axis
from femtolab.plugins.spectra.scene import Curve, envelope
from femtolab.plugins.spectra.settings import AxisUnit

_COLUMNS = 1600
_AXIS_WIDTH = 74


class SpectrumPlot(LivePlot):
    def __init__(self, y_label: str, legend: bool = True) -> None:
        super().__init__(AXIS_LABELS["cm-1"], y_label, legend)
        self.unit: AxisUnit = "cm-1"
        self._whole: dict[str, Curve] = {}
        self._styles: dict[str, dict[str, Any]] = {}
        self.getAxis("left").setWidth(_AXIS_WIDTH)  # so that stacked plots line up
        self.setMouseEnabled(x=True, y=False)
        self.hideButtons()
        self.getViewBox().sigXRangeChanged.connect(self._redraw)

    @property
    def is_x_logarithmic(self) -> bool:
        return self.getAxis("bottom").logMode

    def set_axis(self, unit: AxisUnit, logarithmic: bool) -> None:
        self.unit = unit
        self.set_labels(AXIS_LABELS[unit], self.labels[1])
        self.plotItem.setLogMode(x=logarithmic)
        self._redraw()

    def wavenumbers_at(self, positions: ArrayLike) -> np.ndarray:
        """From the view's own coordinates."""
        x = np.asarray(positions, float)
        return convert_axis(10 ** x.clip(-30, 30) if self.is_x_logarithmic else x, self.unit)

    def visible_range(self) -> tuple[float, float]:
        """In cm⁻¹."""
        low, high = sorted(self.wavenumbers_at(self.getViewBox().viewRange()[0]).tolist())
        return low, high

    def show_range(self, low: float, high: float) -> None:
        if self.unit != "cm-1" or self.is_x_logarithmic:
            low = low if low > 0 else 1e-3 * high
        ends = np.sort(convert_axis((low, high), self.unit))
        self.setXRange(*(np.log10(ends) if self.is_x_logarithmic else ends).tolist(), padding=0)

    def show_curves(self, curves: list[tuple[Curve, dict[str, Any]]]) -> None:
        """Replace everything. Each curve comes with its pyqtgraph style."""
        self._whole = {curve.name: curve for curve, _ in curves}
        self._styles = {curve.name: style for curve, style in curves}
        for name in self.curves.keys() - self._whole.keys():
            self.remove_curve(name)
        self._redraw()

    def table(self) -> dict[str, ArrayLike]:
        columns: dict[str, ArrayLike] = {}
        previous = None
        for name, curve in self._whole.items():
            if previous is None or not np.array_equal(curve.wavenumber, previous):
                title = self.labels[0] if previous is None else f"{self.labels[0]} of {name}"
                columns[title] = convert_axis(curve.wavenumber, self.unit)
            columns[f"{self.labels[1]}: {name}"], previous = curve.values, curve.wavenumber
        return columns

    def _redraw(self) -> None:
        edges = np.sort(self.wavenumbers_at(np.linspace(*self.getViewBox().viewRange()[0], _COLUMNS)))
        for name, curve in self._whole.items():
            part = curve.within(edges[0], edges[-1])
            x, y = curve.wavenumber[part], curve.values[part]
            if len(x) > 2 * _COLUMNS:
                x, y = envelope(x, y, edges)
            self.set_curve(name, convert_axis(x, self.unit), y, **self._styles[name])
