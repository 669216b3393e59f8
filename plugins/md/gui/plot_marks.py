"""The dashed lines on a plot that name a run's stages and changes."""

import itertools
from collections.abc import Mapping

import pyqtgraph as pg
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, Qt
from PySide6.QtWidgets import QGraphicsLineItem, QGraphicsRectItem, QGraphicsSimpleTextItem

MARK_COLOUR = "#868b93"
_GAP = 4  # in pixels: beside a line, for its tooltip and to its name


class _Mark:
    """Of Qt's own items, in pixels. pyqtgraph's would run Python at every paint and change of range."""

    def __init__(self, box: pg.ViewBox, text: str) -> None:
        self.text = text
        self.strip = QGraphicsRectItem(box)
        self.strip.setPen(Qt.PenStyle.NoPen)
        self.strip.setToolTip(Qt.convertFromPlainText(text))
        self.line = QGraphicsLineItem(self.strip)
        self.line.setPen(pg.mkPen(MARK_COLOUR, style=Qt.PenStyle.DashLine))
        self.label = QGraphicsSimpleTextItem(text, self.strip)
        self.label.setBrush(QColor(MARK_COLOUR))
        self.label.setRotation(-90)
        self.label.setPos(_GAP / 2, self.label.boundingRect().width() + _GAP)


class PlotMarks:
    def __init__(self, box: pg.ViewBox) -> None:
        self._box = box
        #: By their places on the horizontal axis, in order.
        self.shown: dict[float, _Mark] = {}
        box.sigTransformChanged.connect(self._place)
        box.sigResized.connect(self._place)

    def show(self, texts: Mapping[float, str]) -> None:
        if texts == {place: mark.text for place, mark in self.shown.items()}:
            return
        kept = {place: mark for place, mark in self.shown.items() if texts.get(place) == mark.text}
        for place in self.shown.keys() - kept.keys():
            self._box.scene().removeItem(self.shown[place].strip)
        self.shown = {place: kept.get(place) or _Mark(self._box, texts[place]) for place in sorted(texts)}
        self._place()

    def _place(self) -> None:
        """A mark that the next one crowds has its name only as a tooltip."""
        if not self.shown:
            return
        height, to_pixels = self._box.height(), self._box.childGroup.transform()
        lefts = [to_pixels.map(QPointF(place, 0)).x() for place in self.shown]
        for mark, left, following in itertools.zip_longest(self.shown.values(), lefts, lefts[1:]):
            mark.strip.setRect(-_GAP, 0, 2 * _GAP, height)
            mark.strip.setX(left)
            mark.line.setLine(0, 0, 0, height)
            mark.label.setVisible(following is None or following - left >= mark.label.boundingRect().height())
