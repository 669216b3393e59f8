"""A colour bar and a histogram on one vertical axis, with limits that can be dragged."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from femtolab.compute.levels import Levels, Reading
from femtolab.gui import theme

_MARGIN = 8
_BAR_WIDTH = 14
_LABEL_WIDTH = 56
_TICK_SPACING = 44
_SMALLEST_GAP = 2


def ticks(axis: Levels, most: int) -> list[float]:
    """Up to about `most` round values between the axis's limits."""
    if axis.logarithmic and axis.high / axis.low >= 20:
        first, last = math.ceil(math.log10(axis.low)), math.floor(math.log10(axis.high))
        if 2 * (last - first + 2) <= most:
            halves = [digit * 10.0**power for power in range(first - 1, last + 1) for digit in (1, 3)]
            return [value for value in halves if axis.low <= value <= axis.high]
        return [10.0**power for power in range(first, last + 1, math.ceil((last - first + 1) / most))]
    rough = axis.high / most - axis.low / most
    if not 1e-300 < rough < 1e307:
        return []
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(decade * digit for digit in (1, 2, 5, 10, 20) if decade * digit >= rough)
    return [step * count for count in range(math.ceil(axis.low / step), math.floor(axis.high / step) + 1)]


def digits_to_tell_apart(low: float, high: float, least: int = 4) -> int:
    return next((n for n in range(least, 17) if f"{low:.{n - 2}g}" != f"{high:.{n - 2}g}"), 17)


class LevelsBar(QWidget):
    #: The lower and upper limit, while one is dragged.
    dragged = Signal(float, float)
    double_clicked = Signal()

    def __init__(self, colours: bool) -> None:
        super().__init__()
        self._bar_width = _BAR_WIDTH if colours else 0
        self._reading = Reading(Levels())
        self._axis = Levels()
        self._held: str | None = None
        self.setMinimumHeight(60)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.SizeVerCursor)
        self.setToolTip(
            "Drag a limit to lock it; double-click for the full range.\nCounts are on a log scale."
        )

    def sizeHint(self) -> QSize:
        return QSize(120, 200)

    def show_reading(self, reading: Reading) -> None:
        self._reading = reading
        if self._held is None:  # the axis must not move under the pointer
            levels = reading.levels
            low, high = levels.low, levels.high
            if reading.histogram is not None and (reading.histogram.edges[0] > 0 or not levels.logarithmic):
                low, high = min(low, reading.histogram.edges[0]), max(high, reading.histogram.edges[-1])
            self._axis = Levels(float(low), float(high), levels.logarithmic)
        self.update()

    def y_of(self, value: float) -> float:
        fraction = min(max(self._axis.fraction_of(value), 0), 1)
        return _MARGIN + (1 - fraction) * (self.height() - 2 * _MARGIN)

    def _value_at(self, y: float) -> float:
        return self._axis.value_at(1 - (y - _MARGIN) / (self.height() - 2 * _MARGIN))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            levels = self._reading.levels
            middle = (self.y_of(levels.low) + self.y_of(levels.high)) / 2
            self._held = "high" if event.position().y() < middle else "low"

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held is None:
            return
        low, high, y = self._reading.levels.low, self._reading.levels.high, event.position().y()
        if self._held == "high":
            high = self._value_at(min(y, self.y_of(low) - _SMALLEST_GAP))
        else:
            low = self._value_at(max(y, self.y_of(high) + _SMALLEST_GAP))
        if low < high:
            self.dragged.emit(low, high)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._held = None
        self.show_reading(self._reading)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            right = self.width() - _LABEL_WIDTH
            frame = QRectF(0, _MARGIN, right, self.height() - 2 * _MARGIN)
            painter.fillRect(frame, theme.background())
            self._paint_histogram(painter, right - self._bar_width)
            if self._bar_width:
                self._paint_colours(painter, QRectF(right - _BAR_WIDTH, _MARGIN, _BAR_WIDTH, frame.height()))
            self._paint_ticks(painter, right)
            self._paint_limits(painter, right)

    def _paint_histogram(self, painter: QPainter, right: float) -> None:
        histogram = self._reading.histogram
        if histogram is None or not histogram.counts.any():
            return
        lengths = np.log1p(histogram.counts) / math.log1p(histogram.counts.max()) * (right - 2)
        ys = [self.y_of(edge) for edge in histogram.edges.tolist()]
        outline = [QPointF(right - n, ys[i + end]) for i, n in enumerate(lengths.tolist()) for end in (0, 1)]
        fill = theme.foreground()
        fill.setAlpha(90)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(fill)
        painter.drawPolygon(QPolygonF([QPointF(right, ys[0]), *outline, QPointF(right, ys[-1])]))

    def _paint_colours(self, painter: QPainter, place: QRectF) -> None:
        values = [self._axis.value_at(fraction) for fraction in np.linspace(1, 0, 256).tolist()]
        pixels = self._reading.levels.colours(values)
        painter.drawImage(place, QImage(pixels.data, 1, len(values), QImage.Format.Format_RGBA8888))

    def _paint_ticks(self, painter: QPainter, left: float) -> None:
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        painter.setFont(font)
        painter.setPen(theme.foreground())
        digits = digits_to_tell_apart(self._axis.low, self._axis.high)
        for value in ticks(self._axis, max(3, self.height() // _TICK_SPACING)):
            y, text = self.y_of(value), f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e")
            painter.drawLine(QPointF(left, y), QPointF(left + 3, y))
            label = QRectF(left + 5, y - _MARGIN, _LABEL_WIDTH - 5, 2 * _MARGIN)
            text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, int(label.width()))
            painter.drawText(label, Qt.AlignmentFlag.AlignVCenter, text)

    def _paint_limits(self, painter: QPainter, right: float) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(theme.series_colour(1), 1.5))
        painter.setBrush(theme.series_colour(1))
        for limit in (self._reading.levels.low, self._reading.levels.high):
            y = self.y_of(limit)
            painter.drawLine(QPointF(0, y), QPointF(right, y))
            painter.drawPolygon(QPolygonF([QPointF(1, y - 5), QPointF(9, y), QPointF(1, y + 5)]))
