"""A plot of curves over wavenumber that draws no more points than the screen can show."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import Signal
from PySide6.QtGui import QColor

from femtolab.compute.levels import Levels
from femtolab.gui import theme
from femtolab.gui.levels import apply_to_y_axis
from femtolab.gui.live_plot import LivePlot
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    AxisUnit,
    from_wavenumber,
    is_wavelength,
    to_wavenumber,
)
from femtolab.plugins.spectra.scene import CALCULATED, Curve, envelope

_COLUMNS = 1600
_MOST_DOTS = 300
AXIS_WIDTH = 74


def gas_colour(index: int) -> QColor:
    return theme.series_colour(2 + index % 5)


class Style(NamedTuple):
    colour: QColor
    height: int  #: higher curves cover lower ones
    has_dots: bool = False  #: at its points, once they can be told apart


class SpectrumPlot(LivePlot):
    #: It holds only the visible points, so its owner has to say what "Show everything" means.
    wants_everything = Signal()

    def __init__(self, y_label: str, legend: bool = True) -> None:
        super().__init__(AXIS_LABELS["cm-1"], y_label, legend, legend_above=True)
        self.unit: AxisUnit = "cm-1"
        #: Keeps the calculated curve as a spectrum, so that it follows the quantity and the unit.
        self.pin_spectrum: Callable[[], None] = lambda: None
        self._whole: dict[str, Curve] = {}
        self._styles: dict[str, Style] = {}
        self.getAxis("left").setWidth(AXIS_WIDTH)  # so that stacked plots line up
        self.setMouseEnabled(x=True, y=False)
        self.hideButtons()
        self.enableAutoRange = self.wants_everything.emit  # PlotWidget binds it on the instance
        self.getViewBox().sigXRangeChanged.connect(self._redraw)

    @property
    def is_x_logarithmic(self) -> bool:
        return self.getAxis("bottom").logMode

    def set_axis(self, unit: AxisUnit, logarithmic: bool) -> None:
        self.unit = unit
        self.set_labels(AXIS_LABELS[unit], self.labels[1])
        self.plotItem.setLogMode(x=logarithmic)
        self._redraw()

    def set_levels(self, levels: Levels) -> None:
        box = self.getViewBox()
        zoom = box.viewRange()[0]
        apply_to_y_axis(self, levels)
        if box.autoRangeEnabled()[0]:  # pyqtgraph turns it on with every change of scale
            box.setXRange(*zoom, padding=0)

    def wavenumbers_at(self, positions: ArrayLike) -> np.ndarray:
        """From the view's own coordinates."""
        x = np.asarray(positions, float)
        return to_wavenumber(10 ** x.clip(-30, 30) if self.is_x_logarithmic else x, self.unit)

    def visible_range(self) -> tuple[float, float]:
        """In cm⁻¹."""
        low, high = sorted(self.wavenumbers_at(self.getViewBox().viewRange()[0]).tolist())
        return low, high

    def show_range(self, low: float, high: float) -> None:
        if is_wavelength(self.unit) or self.is_x_logarithmic:
            low = low if low > 0 else 1e-3 * high
        ends = np.sort(from_wavenumber((low, high), self.unit))
        self.setXRange(*(np.log10(ends) if self.is_x_logarithmic else ends).tolist(), padding=0)

    def show_curves(self, curves: list[tuple[Curve, Style]]) -> None:
        """Replace everything."""
        self._whole = {curve.name: curve for curve, _ in curves}
        self._styles = {curve.name: style for curve, style in curves}
        for name in self.curves.keys() - self._whole.keys():
            self.remove_curve(name)
        self._redraw()

    def pin_curves(self, *names: str) -> None:
        if CALCULATED in names:
            self.pin_spectrum()
        super().pin_curves(*(name for name in names if name != CALCULATED))

    def curve_points(self, name: str) -> tuple[ArrayLike, ArrayLike]:
        return from_wavenumber(self._whole[name].wavenumber, self.unit), self._whole[name].values

    def table(self) -> dict[str, ArrayLike]:
        columns: dict[str, ArrayLike] = {}
        previous = None
        for name, curve in self._whole.items():
            if previous is None or not np.array_equal(curve.wavenumber, previous):
                title = self.labels[0] if previous is None else f"{self.labels[0]} of {name}"
                columns[title] = from_wavenumber(curve.wavenumber, self.unit)
            columns[f"{self.labels[1]}: {name}"], previous = curve.values, curve.wavenumber
        return columns

    def _redraw(self) -> None:
        left, right = self.getViewBox().viewRange()[0]
        edges = np.sort(self.wavenumbers_at(np.linspace(left, right, _COLUMNS)))
        for name, curve in self._whole.items():
            part = curve.within(edges[0], edges[-1])
            x, y = curve.wavenumber[part], curve.values[part]
            if len(x) > 2 * _COLUMNS:
                x, y = envelope(x, y, edges)
            colour, height, has_dots = self._styles[name]
            looks = {"pen": pg.mkPen(colour), "symbolBrush": colour, "symbolPen": None, "symbolSize": 5}
            symbol = "o" if has_dots and len(x) <= _MOST_DOTS else None
            if name in self.curves:
                self.curves[name].opts["symbol"] = symbol  # `setSymbol` would draw the old points again
            item = self.set_curve(name, from_wavenumber(x, self.unit), y, symbol=symbol, **looks)
            item.setZValue(height)
