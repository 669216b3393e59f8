"""A tile for each point of a sweep, which follows its energy, above the particles of the one clicked."""

import math
from functools import partial

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPalette, QPen
from PySide6.QtWidgets import QListView, QSplitter, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from femtolab.compute import Device
from femtolab.gui import theme
from femtolab.plugins.md.gui.sweep.particles import PointParticles
from femtolab.plugins.md.gui.sweep.points import POINT, Index, PointTable
from femtolab.plugins.md.sweep.axes import text_of
from femtolab.plugins.md.sweep.results import Point, SweepResults

_HINT = "Each tile is a point, with its potential energy against time. Click one to see its particles"
_TILE_CHARACTERS = 10


class _Tiles(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        metrics = option.fontMetrics
        return QSize(metrics.horizontalAdvance("0" * _TILE_CHARACTERS), 2 * metrics.height() + 8)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        point: Point = index.data(POINT)
        palette, tile = option.palette, QRectF(option.rect).adjusted(1.5, 1.5, -1.5, -1.5)
        is_chosen = bool(option.state & QStyle.StateFlag.State_Selected)
        group = QPalette.ColorGroup.Disabled if point.status == "waiting" else QPalette.ColorGroup.Active
        ink = (
            theme.error_colour()
            if point.status == "failed"
            else palette.color(group, QPalette.ColorRole.Text)
        )
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(palette.highlight(), 2) if is_chosen else QPen(palette.mid(), 1))
        painter.drawRoundedRect(tile, 3, 3)
        inside = tile.adjusted(3, 0, -3, -3)
        values = ", ".join(f"{v:.4g}" if isinstance(v, float) else text_of(v) for v in point.values.values())
        painter.setPen(ink)
        shortened = option.fontMetrics.elidedText(values, Qt.TextElideMode.ElideMiddle, int(inside.width()))
        painter.drawText(inside, Qt.AlignmentFlag.AlignTop, shortened)
        below = inside.adjusted(0, option.fontMetrics.height(), 0, 0)
        if point.status != "failed" and (line := _line_of(point.trace, below)):
            painter.setPen(theme.series_colour(0 if point.status == "running" else 2))
            painter.drawPolyline(line)
        else:
            painter.drawText(below, Qt.AlignmentFlag.AlignVCenter, point.status)
        painter.restore()


def _line_of(trace: tuple[float, ...], area: QRectF) -> list[QPointF]:
    """On a scale of its own, which fills the area."""
    known = {place: energy for place, energy in enumerate(trace) if math.isfinite(energy)}
    if len(known) < 2:
        return []
    low, high = min(known.values()), max(known.values())
    across, up = area.width() / (len(trace) - 1), area.height() / (high - low or 1)
    return [QPointF(area.left() + k * across, area.bottom() - (y - low) * up) for k, y in known.items()]


class ReplicasView(QSplitter):
    """It shares the table's rows and its selection."""

    def __init__(self, table: PointTable, device: Device) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self.tiles, self.particles = QListView(), PointParticles(device)
        tiles = self.tiles
        tiles.setModel(table.model())
        tiles.setSelectionModel(table.selectionModel())
        tiles.setSelectionBehavior(table.selectionBehavior())
        tiles.setSelectionMode(table.selectionMode())
        tiles.setItemDelegate(_Tiles(tiles))
        tiles.setFlow(QListView.Flow.LeftToRight)
        tiles.setWrapping(True)
        tiles.setResizeMode(QListView.ResizeMode.Adjust)
        tiles.setUniformItemSizes(True)
        tiles.setStatusTip(_HINT)
        tiles.setAccessibleName("Replicas")
        tiles.doubleClicked.connect(table.doubleClicked)
        self.addWidget(tiles)
        self.addWidget(self.particles)
        self.setSizes([2000, 3000])
        self._results: SweepResults | None = None
        self._chosen = -1
        table.selectionModel().currentRowChanged.connect(lambda index: self._choose(index.row()))
        table.model().modelReset.connect(partial(self._choose, -1))

    def watched(self) -> int | None:
        """The point whose particles are wanted. Any thread may ask."""
        return self._chosen if self._chosen >= 0 and self.particles.is_on_screen else None

    def show_results(self, results: SweepResults) -> None:
        self._results = results
        self.tiles.viewport().update()
        self._choose(self._chosen)

    def _choose(self, row: int) -> None:
        self._chosen = row
        if results := self._results:
            self.particles.show_point(results.points[row] if row >= 0 else None, results.settings)
