"""Every trial in a sortable table, beside the log of the chosen one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QHeaderView, QPlainTextEdit, QSplitter, QTableView

from femtolab.gui import theme
from femtolab.plugins.tuner.results import STATUS_TEXT, UNITS, Results
from femtolab.plugins.tuner.space.values import describe

Index = QModelIndex | QPersistentModelIndex
Order = NDArray[np.intp]

_ROOT = QModelIndex()
_DISPLAY, _FOREGROUND = Qt.ItemDataRole.DisplayRole.value, Qt.ItemDataRole.ForegroundRole.value
_FIXED_COLUMNS = ("Trial", "Outcome")
_OBJECTIVE_COLUMN = len(_FIXED_COLUMNS)


def _quantities(results: Results) -> list[str]:
    return list(dict.fromkeys([results.setup.objective, *results.quantities]))


def _sorted(results: Results, column: int, descending: bool) -> Order:
    """Failures, which have no values, come last either way."""
    quantities, place = _quantities(results), column - len(_FIXED_COLUMNS)
    key: Any = np.arange(len(results))
    if column == 1:
        key = -results.status_codes()
    elif 0 <= place < len(quantities):
        key = results.column(quantities[place])
    elif 0 <= place - len(quantities) < len(results.varying):
        key = results.codes(results.varying[place - len(quantities)])
    return np.argsort(-key if descending else key, kind="stable")


class TrialModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.results: Results | None = None
        self.order: Order = np.empty(0, np.intp)
        self._quantities: list[str] = []
        self._names: list[str] = []

    def show(self, results: Results | None, order: Order) -> None:
        quantities = _quantities(results) if results is not None else []
        names = [*_FIXED_COLUMNS, *quantities, *results.varying] if results is not None else []
        if names != self._names or len(order) < len(self.order):
            self.beginResetModel()
            self.results, self.order, self._quantities, self._names = results, order, quantities, names
            self.endResetModel()
            return
        grows = len(order) > len(self.order)
        if grows:
            self.beginInsertRows(_ROOT, len(self.order), len(order) - 1)
        self.results, self.order = results, order
        if grows:
            self.endInsertRows()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.order)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self._names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role != _DISPLAY or orientation != Qt.Orientation.Horizontal or section >= len(self._names):
            return None
        name = self._names[section]
        return f"{name} ({UNITS[name]})" if name in UNITS else name

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _FOREGROUND) or self.results is None:
            return None
        number, column = int(self.order[index.row()]), index.column()
        trial = self.results[number]
        if role == _FOREGROUND:
            return None if trial.status == "ok" else theme.error_colour()
        if column < len(_FIXED_COLUMNS):
            return STATUS_TEXT[trial.status] if column else str(number + 1)
        name = self._names[column]
        if column - len(_FIXED_COLUMNS) < len(self._quantities):
            return f"{trial.values[name]:.5g}" if name in trial.values else ""
        return str(trial.configuration[name])


class TrialTable(QSplitter):
    sort_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.model = TrialModel()
        self.table = QTableView()
        self.table.setModel(self.model)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setAutoScroll(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.header = self.table.horizontalHeader()
        self.header.setHighlightSections(False)
        self.header.setSortIndicatorShown(True)
        self.header.setSortIndicator(_OBJECTIVE_COLUMN, Qt.SortOrder.AscendingOrder)
        self.header.sortIndicatorChanged.connect(self.sort_changed)
        self.model.modelReset.connect(self._fit_columns)
        self.log = QPlainTextEdit(readOnly=True, placeholderText="Choose a trial to see its runs or its log.")
        self.log.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.addWidget(self.table)
        self.addWidget(self.log)
        self.setSizes([660, 280])
        self._chosen: int | None = None
        self.table.selectionModel().currentRowChanged.connect(self._choose)

    def start_over(self, best_is_highest: bool) -> None:
        self._chosen = None
        self.log.clear()
        self.table.selectionModel().reset()
        order = Qt.SortOrder.DescendingOrder if best_is_highest else Qt.SortOrder.AscendingOrder
        self.header.setSortIndicator(_OBJECTIVE_COLUMN, order)

    def prepare(self, results: Results | None) -> Callable[[], Order]:
        """The work of sorting, for another thread."""
        column = self.header.sortIndicatorSection()
        descending = self.header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        return lambda: np.empty(0, np.intp) if results is None else _sorted(results, column, descending)

    def draw(self, results: Results | None, order: Order) -> None:
        self.model.show(results, order)
        if self._chosen is not None and self._chosen < len(order):  # the selection follows its trial
            self.table.selectRow(int(np.argmax(order == self._chosen)))
        self.table.viewport().update()

    def _fit_columns(self) -> None:
        parameters = self.model.results.setup.parameters if self.model.results is not None else {}
        for column in range(self.model.columnCount()):
            values = parameters.get(self.model.headerData(column, Qt.Orientation.Horizontal), ["000000.0"])
            widest = STATUS_TEXT["launch"] if column == 1 else max(map(str, values[-50:]), key=len)[:24]
            width = self.fontMetrics().horizontalAdvance(widest) + 14
            self.header.resizeSection(column, max(width, self.header.sectionSizeHint(column)))

    def _choose(self, index: QModelIndex) -> None:
        if self.model.results is None or not index.isValid() or self._chosen == self.model.order[index.row()]:
            return
        self._chosen = int(self.model.order[index.row()])
        trial = self.model.results[self._chosen]
        runs = "Runs (ms): " + ", ".join(f"{time:.4g}" for time in trial.times[:50]) if trial.times else ""
        self.log.setPlainText("\n\n".join(filter(None, [trial.log, runs, describe(trial.configuration)])))
