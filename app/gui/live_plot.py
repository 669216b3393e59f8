"""The plot that every workspace uses: themed, labelled, fast for long curves, and exportable."""

import html
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt, Signal
from PySide6.QtGui import QPen, QResizeEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QToolButton, QWidget

from femtolab.compute.levels import Levels
from femtolab.errors import InputError
from femtolab.folders import check_output
from femtolab.gui import theme
from femtolab.gui.csv_overlay import lay_csv_over
from femtolab.gui.curves import SHORT_CURVE, set_points
from femtolab.gui.figures import save_figure
from femtolab.gui.legends import LegendAbove
from femtolab.gui.levels_bar import ticks
from femtolab.gui.pins import Pins
from femtolab.gui.runners import reporting
from femtolab.tables import write_csv

__all__ = ["LivePlot", "ask_save_path"]

# Symbols with no finite place draw nothing, which is right and needs no warning.
warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning, "pyqtgraph")

_LABEL_PIXELS = 50
_PIN_SIDE, _SMALLEST_LABEL = 20, 0.7
_MOST_IN_A_MENU = 24
_ROUND_VALUES = 0.0  # in place of a tick level's spacing


def ask_save_path(parent: QWidget, title: str, suggestion: str, kinds: str = "") -> Path | None:
    """Ask the user where to save, and give the path; None if they cancel.

    Args:
        parent: The widget that the dialog belongs to.
        title: The dialog's title.
        suggestion: The name to start with. A name that is typed without a suffix gets that of the
            chosen kind, or else this one's.
        kinds: Qt's filter, such as "PNG (*.png);;SVG (*.svg)".
    """
    name, kind = QFileDialog.getSaveFileName(parent, title, suggestion, kinds)
    if not name:
        return None
    path = Path(name)
    was_asked = bool(path.suffix)  # whether to replace it; otherwise the dialog asked about another name
    suffixes = [*re.findall(r"\*(\.\w+)", kind), Path(suggestion).suffix]
    path = path if was_asked else path.with_suffix(suffixes[0])
    check_output(path, was_asked, advice="To replace it, choose it by its full name.")
    return path


def _files_in_use(widget: QObject | None) -> list[Path]:
    """Those of the main window that holds `widget`, even in a floating dock."""
    while widget is not None and not hasattr(widget, "files_in_use"):
        widget = widget.parent()
    return getattr(widget, "files_in_use", list)()


class _Axis(pg.AxisItem):
    def resizeEvent(self, event: object = None) -> None:
        """An upright name keeps clear of the pin, and shrinks if the plot is too low for it."""
        super().resizeEvent(event)
        if scene := self.scene():  # its old labels would stay behind
            scene.update()
        if self.orientation != "left" or self.label is None or (plot := self.parentItem()) is None:
            return
        top, length = _PIN_SIDE - self.y(), self.label.boundingRect().width()
        scale = min(max((plot.size().height() - _PIN_SIDE) / length, _SMALLEST_LABEL), 1)
        self.label.setScale(scale)
        self.label.setY(round(max((self.size().height() + scale * length) / 2, top + scale * length)))

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        """pyqtgraph gives large values six digits, so those of a narrow range would read alike."""
        low, high = self.range  # and not `spacing`, or the levels of one axis would be written differently
        if self.logMode or max(abs(low), abs(high)) < max(1e4, 100 * abs(high - low)):
            return super().tickStrings(values, scale, spacing)
        return [f"{value * scale:.12g}" for value in values]

    def logTickValues(self, low: float, high: float, size: float, linear_ticks: list[Any]) -> list[Any]:
        """On a short logarithmic axis, pyqtgraph labels every digit of a decade, however they overlap."""
        levels = super().logTickValues(low, high, size, linear_ticks)
        has_decades = levels[0][0] is not None and high - low > 2
        if has_decades or not -300 < low < high < 300:
            return levels
        if np.log10(5) < high - low < np.log10(20):  # evenly spaced values would crowd at the high end
            places = np.add.outer(np.floor(low) + np.arange(3), np.log10([1, 2, 5])).ravel()
            return [(_ROUND_VALUES, places[(low <= places) & (places <= high)].tolist())]
        limits, most = Levels(10**low, 10**high, logarithmic=True), max(3, int(size / _LABEL_PIXELS))
        values = ticks(limits, most)
        if len(values) < 3:
            values = ticks(limits, most + 2)
        return [(_ROUND_VALUES, np.log10(values).tolist())]

    def logTickStrings(self, values: list[float], scale: float, spacing: float | None) -> list[str]:
        if spacing == _ROUND_VALUES or all(abs(value) <= 3 for value in values):  # not 0.1, 1, 10¹
            return [f"{10**value * scale:.9g}" for value in values]
        return super().logTickStrings(values, scale, spacing)


class LivePlot(pg.PlotWidget):
    """Named curves on labelled axes. Its menu pins curves, lays a CSV over them and exports the plot.

    Args:
        x_label: The name of the horizontal axis with its unit, as in "Wavenumber (cm⁻¹)".
        y_label: The same for the vertical axis.
        legend: Show the names of the curves.
        legend_above: Put them in rows above the plot, where they cover nothing. A lone curve has none then.
        **options: Passed to pyqtgraph's `PlotWidget`.
    """

    _data_changed = Signal()

    def __init__(
        self, x_label: str, y_label: str, legend: bool = True, legend_above: bool = False, **options: Any
    ) -> None:
        axes = {side: _Axis(side) for side in ("bottom", "left")}
        super().__init__(enableMenu=False, axisItems=axes, **options)
        self.curves: dict[str, pg.PlotDataItem] = {}
        self.legend = self.addLegend(offset=(-6, 4), verSpacing=-6) if legend else None
        #: What the legend above the plot calls a lone curve among pinned ones. Empty keeps its name.
        self.lone_name = ""
        #: Gives what pinned copies of the curves are called, such as the name of their run.
        self.source_name: Callable[[], str] = lambda: "pinned"
        #: Pins that the plot's owner keeps and draws itself, by name, each with the function that removes it.
        self.own_pins: dict[str, Callable[[], None]] = {}
        self.pins = Pins(self)
        self.pins.changed.connect(self.curves_changed)
        self._legend_above = LegendAbove(self, self.legend) if legend and legend_above else None
        self.pin_button = QToolButton(self, autoRaise=True)
        self.pin_button.setAccessibleName("Pin")
        self.pin_button.hide()
        self.pin_button.setToolTip("Pin these curves to compare them, lay a CSV over them, or export")
        self.pin_button.setIconSize(QSize(14, 14))
        self.pin_button.setFixedSize(_PIN_SIDE, _PIN_SIDE)
        self.pin_button.clicked.connect(lambda: self._show_menu(self.pin_button.geometry().bottomLeft()))
        self.showGrid(x=True, y=True, alpha=0.12)
        self.setMinimumSize(160, 120)
        self.plotItem.layout.setContentsMargins(2, 8, 12, 2)
        for side in ("bottom", "left"):
            self.getAxis(side).enableAutoSIPrefix(False)
        self.set_labels(x_label, y_label)
        self._follow_palette()
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._show_menu)
        # Left to itself, pyqtgraph finds the new ranges while it paints, and then paints again.
        self._data_changed.connect(self.scene().prepareForPaint, Qt.ConnectionType.QueuedConnection)

    def sizeHint(self) -> QSize:
        return QSize(320, 200)

    def set_labels(self, x_label: str, y_label: str) -> None:
        """Name the axes.

        Args:
            x_label: The name of the horizontal axis with its unit, as in "Wavenumber (cm⁻¹)".
            y_label: The same for the vertical axis.
        """
        if (x_label, y_label) == self.__dict__.get("labels"):
            return  # a new label lays the plot out again
        self.labels = x_label, y_label
        self.setLabel("bottom", html.escape(x_label))
        self.setLabel("left", html.escape(y_label))
        for side in ("bottom", "left"):
            self.getAxis(side).resizeEvent()  # a new name would start where the old one did
        self.pins.show_for(self.labels)

    def set_curve(self, name: str, x: ArrayLike, y: ArrayLike, **style: Any) -> pg.PlotDataItem:
        """Add or update a curve, and give its pyqtgraph item.

        Args:
            name: Its key in `curves`, and its entry in the legend.
            x: The points' places, in the unit of the label.
            y: Their values. One that is not finite leaves a gap.
            **style: Passed to pyqtgraph when the curve is new.
        """
        self._data_changed.emit()  # first, to come before the scene's own queued call
        curve = self.curves.get(name)
        if curve is None:
            # A pen wider than one pixel makes long curves ten times slower.
            style = {"pen": pg.mkPen(theme.series_colour(len(self.curves))), "connect": "finite"} | style
            curve = self.curves[name] = self.plot(name=html.escape(name), **style)
            self.pins.avoid(pg.mkPen(style["pen"]).color())
            self.curves_changed()
        x, y = np.asarray(x), np.asarray(y)
        # A pen's width is in the screen's own pixels, so on a dense screen 1 is a hairline.
        pen, density = curve.opts["pen"], self.devicePixelRatioF()
        if isinstance(pen, QPen) and pen.widthF() in (1, density):
            pen.setWidthF(density if len(x) <= SHORT_CURVE else 1)
        set_points(curve, x, y)
        return curve

    def remove_curve(self, name: str) -> None:
        """Take a curve off the plot.

        Args:
            name: Its key in `curves`.
        """
        self.removeItem(self.curves.pop(name))
        self.curves_changed()

    def curves_changed(self) -> None:
        """A curve or a pin has come or gone. An override calls this too."""
        self.pin_button.setVisible(bool(self.curves or self.pins.shown or self.own_pins))
        if self.legend is not None and self._legend_above is None:
            self.legend.adjustSize()  # pyqtgraph would keep the width of a long name that has gone
        self._lay_out_legend()

    def curve_points(self, name: str) -> tuple[ArrayLike, ArrayLike]:
        """The x and y that are pinned. Override it if `set_curve` is given only the points in view.

        Args:
            name: The curve's key in `curves`.
        """
        x, y = self.curves[name].getOriginalDataset()
        return ((), ()) if x is None else (x, y)

    def pin(self, name: str, x: ArrayLike, y: ArrayLike, labels: tuple[str, str] | None = None) -> None:
        """Add a curve that stays until the user removes it, and that a session holds.

        It is shown whenever the axes have its labels, so it never appears under another quantity or unit.

        Args:
            name: Its entry in the legend.
            x: The points' places, in the unit of the label.
            y: Their values.
            labels: Those of its horizontal and vertical axis. None takes the plot's present ones.
        """
        self.pins.add(name, x, y, labels or self.labels)

    def pin_curves(self, *names: str) -> None:
        """Pin copies of curves as they are now.

        Args:
            *names: Their keys in `curves`.
        """
        source = self.source_name()
        for name in [name for name in names if name in self.curves]:
            self.pin(f"{source}: {name}" if len(self.curves) > 1 else source, *self.curve_points(name))

    def clear_curves(self) -> None:
        """Take all curves off the plot."""
        if self.curves:
            while self.curves:
                self.removeItem(self.curves.popitem()[1])
            self.curves_changed()

    def table(self) -> dict[str, ArrayLike]:
        """The columns of the CSV export: every point, not only those drawn."""
        columns: dict[str, Any] = {}
        previous_x = None
        for name, curve in self.curves.items():
            x, y = curve.getOriginalDataset()
            if x is None:
                continue
            if previous_x is None or not np.array_equal(x, previous_x):
                columns[self.labels[0] if previous_x is None else f"{self.labels[0]} of {name}"] = x
            columns[name], previous_x = y, x
        return columns

    def export(self, path: Path, below: Sequence["LivePlot"] = (), caption: str = "") -> None:
        """Write PNG, SVG or CSV, by the suffix.

        Args:
            path: The file to write. One of that name is replaced, unless the window has it in use.
            below: Other plots, which a picture shows under this one.
            caption: Text for the foot of a picture.
        """
        suffix, inputs = path.suffix.lower(), _files_in_use(self)
        if suffix == ".csv":
            table = dict(self.table())
            for pin in self.pins.shown:
                table |= {f"{self.labels[0]} of {pin.name}": pin.x, f"{self.labels[1]}: {pin.name}": pin.y}
            columns = [np.asarray(column).tolist() for column in table.values()]
            write_csv(path, list(table), itertools.zip_longest(*columns, fillvalue=""), inputs=inputs)
            return
        if suffix not in (".png", ".svg"):
            raise InputError(f"A plot is saved as .png, .svg or .csv, not as '{path.suffix}'.")
        save_figure(path, [self, *below], caption, inputs)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and "labels" in self.__dict__ and self.plotItem:
            self._follow_palette()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._lay_out_legend()

    def _lay_out_legend(self) -> None:
        if (above := self.__dict__.get("_legend_above")) is None or self.plotItem is None:
            return  # it may be being made, or closed
        lone = self.lone_name if len(self.curves) == 1 else ""
        entries = {name: lone or name for name in self.curves} | {
            pin.name: pin.name for pin in self.pins.shown
        }
        above.lay_out(entries if len(self.curves) > 1 or self.pins.shown else {})

    def _follow_palette(self) -> None:
        self.setBackground(theme.background())
        self.pin_button.setIcon(theme.icon("pin"))
        for side in ("bottom", "left"):
            self.getAxis(side).setPen(theme.foreground())
            self.getAxis(side).setTextPen(theme.foreground())
        if self.legend is not None:
            veil = theme.background()
            veil.setAlpha(190)
            self.legend.setBrush(veil)
            self.legend.setLabelTextColor(theme.foreground())
            for _, label in self.legend.items:
                label.setText(label.text)

    def _show_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Show everything", self.enableAutoRange)
        menu.addSeparator()
        self._add_pinning(menu)
        for kind in ("png", "svg", "csv"):
            menu.addAction(f"Export {kind.upper()}…", partial(self._ask_export, kind))
        menu.popup(self.mapToGlobal(position))

    def _add_pinning(self, menu: QMenu) -> None:
        names = [name for name in self.curves if name not in self.own_pins]
        pins: list[tuple[str, Callable[[], None]]] = [
            *self.own_pins.items(),
            *((pin.name, partial(self.pins.remove, pin)) for pin in self.pins.shown),
        ]
        if not (names or pins):
            return
        if names:
            menu.addAction(f"Pin the curve{'s' * (len(names) > 1)}", partial(self._pin, *names))
        if len(names) > 1:
            one = menu.addMenu("Pin one")
            for name in names[:_MOST_IN_A_MENU]:
                one.addAction(name.replace("&", "&&"), partial(self._pin, name))
        menu.addAction("Lay a CSV over it…", self._ask_csv)
        if pins:
            remove = menu.addMenu("Remove a pinned curve")
            for name, unpin in pins:
                remove.addAction(name.replace("&", "&&"), unpin)
            menu.addAction("Remove all pinned curves", lambda: [unpin() for _, unpin in pins])
        menu.addSeparator()

    def _pin(self, *names: str) -> None:
        with reporting():
            self.pin_curves(*names)

    def _ask_csv(self) -> None:
        kinds = "Tables (*.csv *.tsv *.txt *.dat);;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Lay a table over the plot", "", kinds)[0]:
            lay_csv_over(self, Path(name), [self])

    def _ask_export(self, kind: str) -> None:
        if path := ask_save_path(self, "Export the plot", f"plot.{kind}", f"{kind.upper()} (*.{kind})"):
            self.export(path)
