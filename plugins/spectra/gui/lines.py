"""The lines in view, as a table and as sticks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeySequence, QShortcut
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView, QVBoxLayout, QWidget

from femtolab.gui import theme
from femtolab.gui.live_plot import LivePlot
from femtolab.plugins.spectra.gui.plot import AXIS_WIDTH, SpectrumPlot, gas_colour
from femtolab.plugins.spectra.quantities import AXIS_LABELS, AxisUnit, from_wavenumber
from femtolab.plugins.spectra.scene import Scene

Index = QModelIndex | QPersistentModelIndex
_HEADINGS = "Isotopologue", "Upper ← lower", "Intensity (cm/molecule)", "E″ (cm⁻¹)", "Half width (cm⁻¹)"
_QUANTA_COLUMN = 2
_FORMATS = "{:#.8g}", "{}", "{}", "{:.3e}", "{:.1f}", "{:.4g}"


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        #: The cells, and then the wavenumber.
        self.rows: list[tuple] = []
        self.headings = (AXIS_LABELS["cm-1"], *_HEADINGS)
        self._order = 0, Qt.SortOrder.AscendingOrder

    def show(self, rows: list[tuple], unit: AxisUnit) -> None:
        self.beginResetModel()
        column, order = self._order
        self.rows = sorted(rows, key=lambda row: row[column], reverse=order == Qt.SortOrder.DescendingOrder)
        self.headings, self._unit = (AXIS_LABELS[unit], *_HEADINGS), unit
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = max(column, 0), order
        if self.rows:
            self.show(self.rows, self._unit)

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.headings)

    def text(self, row: int, column: int) -> str:
        return _FORMATS[column].format(self.rows[row][column])

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        return self.text(index.row(), index.column()) if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(self, section: int, side: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_heading = role == Qt.ItemDataRole.DisplayRole and side == Qt.Orientation.Horizontal
        return self.headings[section] if is_heading else None


class LineTable(QWidget):
    #: The user wants a close look at the line of this wavenumber and half width.
    line_chosen = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.model, self.table, self.caption = _Rows(), QTableView(), theme.plain_label()
        self.table.setModel(self.model)
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.table.setWordWrap(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        header = self.table.horizontalHeader()
        header.setResizeContentsPrecision(20)  # rows that are measured; all would slow a drag
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_QUANTA_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.table.activated.connect(self._choose)
        copy = QShortcut(QKeySequence.StandardKey.Copy, self.table, self._copy)
        copy.setContext(Qt.ShortcutContext.WidgetShortcut)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 4, 4, 4)
        column.addWidget(self.caption)
        column.addWidget(self.table, 1)

    def show_scene(self, scene: Scene, unit: AxisUnit) -> None:
        lines, total = scene.lines, scene.lines_in_view
        positions = from_wavenumber([line.wavenumber for line in lines], unit).tolist()
        rows = [
            (x, n.isotopologue, n.quanta, n.intensity, n.lower_energy, n.width, n.wavenumber)
            for x, n in zip(positions, lines, strict=True)
        ]
        self.model.show(rows, unit)
        which = f"The {len(lines)} strongest of {total:,}" if len(lines) < total else f"All {total}"
        none = f"{total:,} lines are in view." if scene.spectrum else "There is no calculated spectrum."
        self.caption.setText(
            f"{which} lines in view, at the first layer's conditions. Double-click one to zoom to it."
            if lines
            else none + " Zoom in to list them." * (total > 0)
        )

    def _choose(self, index: QModelIndex) -> None:
        *_, width, wavenumber = self.model.rows[index.row()]
        self.line_chosen.emit(wavenumber, width)

    def _copy(self) -> None:
        model, chosen = (
            self.model,
            sorted(index.row() for index in self.table.selectionModel().selectedRows()),
        )
        rows: list[Sequence[str]] = [[model.text(row, c) for c in range(len(_FORMATS))] for row in chosen]
        QGuiApplication.clipboard().setText("\n".join("\t".join(row) for row in [model.headings, *rows]))


class StickPlot(LivePlot):
    """Its owner keeps its range that of the spectrum."""

    def __init__(self) -> None:
        super().__init__(AXIS_LABELS["cm-1"], "S × fraction", legend=False)
        self.setToolTip("Each line's intensity in cm/molecule, times its gas's mole fraction")
        self.getAxis("left").setWidth(AXIS_WIDTH)
        self.getAxis("bottom").hide()
        self.setMouseEnabled(x=False, y=False)
        self.hideButtons()

    def show_scene(self, scene: Scene, above: SpectrumPlot) -> None:
        unit = above.unit
        self.clear_curves()
        self.set_labels(AXIS_LABELS[unit], self.labels[1])
        self.hideAxis("bottom")  # a new label shows it
        self.plotItem.setLogMode(x=above.is_x_logarithmic, y=True)
        self.setXRange(*above.getViewBox().viewRange()[0], padding=0)
        gases = scene.wish.calculation.gases
        heights = np.array([abs(line.intensity) * gases[line.gas].mole_fraction for line in scene.lines])
        if not (scene.spectrum and heights.any()):
            return
        floor = heights[heights > 0].min() / 3
        x = from_wavenumber([line.wavenumber for line in scene.lines], unit)
        for index, name in enumerate(list(scene.spectrum.parts)[: len(gases)]):
            mine = np.array([line.gas == index for line in scene.lines]) & (heights > 0)
            ends = np.column_stack([np.full(mine.sum(), floor), heights[mine]]).ravel()
            pen = pg.mkPen(gas_colour(index) if len(scene.spectrum.parts) > 1 else theme.series_colour(0))
            self.set_curve(name, np.repeat(x[mine], 2), ends, pen=pen, connect="pairs")
        self.setYRange(np.log10(floor), np.log10(heights.max()), padding=0.03)
