"""The table of a sweep's points, with the progress of each."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Signal
from PySide6.QtGui import QPainter, Qt
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTableView

from femtolab.gui import theme
from femtolab.plugins.md.sweep.axes import text_of
from femtolab.plugins.md.sweep.results import Point, SweepResults, with_error

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

POINT, _FRACTION = Role.UserRole, Role.UserRole + 1
_WIDTHS = {"Progress": 130, "Mean": 170, "Steps/s": 70, "Device": 150}
_VALUE_WIDTH = 96


class _Points(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.points: tuple[Point, ...] = ()
        self.names: list[str] = []
        self.quantity = self.heading = ""

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.points)

    def columnCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.names) + len(_WIDTHS) + 1

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        headings = [*self.names, *(self.heading if name == "Mean" else name for name in _WIDTHS), "Notes"]
        return (
            headings[section]
            if role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
            else None
        )

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        point = self.points[index.row()]
        if role == POINT:
            return point
        if role == _FRACTION:
            is_bar = index.column() == len(self.names) and point.status == "running"
            return point.fraction if is_bar else None
        if role == Role.ForegroundRole and point.status == "failed":
            return theme.error_colour()
        if role == Role.ToolTipRole:
            hint = ["Double-click to open its trajectory."] * bool(point.trajectory)
            return Qt.convertFromPlainText("\n".join([point.label, point.device, *point.notes, *hint]))
        return self._texts(point)[index.column()] if role == Role.DisplayRole else None

    def _texts(self, point: Point) -> list[str]:
        state = f"{point.fraction:.0%}" if point.status == "running" else point.status
        again = f" (try {point.attempts})" * (point.attempts > 1)
        rate = f"{point.steps_per_second:,.0f}" if point.steps_per_second else ""
        measured = with_error(point, self.quantity), rate, point.device, " ".join(point.notes)
        return [*map(text_of, point.values.values()), state + again, *measured]


class _Bars(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if (fraction := index.data(_FRACTION)) is not None:
            bar, colour = option.rect.adjusted(1, 2, -1, -2), theme.series_colour(4)
            bar.setWidth(round(bar.width() * fraction))
            colour.setAlpha(130)
            painter.fillRect(bar, colour)
        super().paint(painter, option, index)


class PointTable(QTableView):
    #: With the point that was double-clicked.
    opened = Signal(object)

    def __init__(self) -> None:
        super().__init__(wordWrap=False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self._model = _Points()
        self.setModel(self._model)
        self.setItemDelegate(_Bars(self))
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)  # in bold, a name would not fit its column
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.setTabKeyNavigation(False)
        self.doubleClicked.connect(self._open)
        self._followed = -1

    def show_results(self, results: SweepResults) -> None:
        model, names = self._model, results.settings.names
        if (names, len(results.points)) == (model.names, len(model.points)):
            model.points = results.points
            self.viewport().update()
        else:
            model.beginResetModel()
            model.points, model.names = results.points, names
            model.endResetModel()
            widths = [max(_VALUE_WIDTH, self.fontMetrics().horizontalAdvance(name) + 16) for name in names]
            for column, width in enumerate([*widths, *_WIDTHS.values()]):
                self.setColumnWidth(column, width)
        running = next((row for row, point in enumerate(model.points) if point.status == "running"), -1)
        if running != self._followed and running >= 0 and not self.underMouse():
            self.scrollTo(model.index(running, 0))
        self._followed = running

    def chosen(self) -> list[Point]:
        return [self._model.points[index.row()] for index in self.selectionModel().selectedRows()]

    def show_quantity(self, quantity: str, heading: str) -> None:
        self._model.quantity, self._model.heading = quantity, heading
        self._model.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, self._model.columnCount() - 1)
        self.viewport().update()

    def _open(self, index: QModelIndex) -> None:
        self.opened.emit(self._model.points[index.row()])
