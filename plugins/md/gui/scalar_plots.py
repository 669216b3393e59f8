"""The energy, temperature and pressure plots, with the frame that is shown, the run's changes and a range."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QShowEvent, Qt
from PySide6.QtWidgets import QMenu

from femtolab.gui import theme
from femtolab.gui.buttons import menu_button
from femtolab.plugins.md.gui.noted_plot import NotedPlot
from femtolab.plugins.md.gui.plot_marks import MARK_COLOUR, PlotMarks
from femtolab.plugins.md.model.frame import Reals
from femtolab.plugins.md.viewmodel.history import History
from femtolab.plugins.md.viewmodel.scalar_curves import ScalarCurves, title_of

_TICK_MS = 120  # one plot's curves are redrawn at each, so that input never waits for all three
_SPARING_TICK_MS = 250
_NEXT_CURVE_MS = 1
_MOST_MARKS = 40
_HINT = "Click to go to a frame, drag to analyse a range, Shift-drag to move, scroll to zoom"


class _RangeBox(pg.ViewBox):
    """A plain drag marks a range, where pyqtgraph's would move the view."""

    #: With its two ends, and whether the button has been let go.
    dragged = Signal(float, float, bool)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if axis is not None or event.button() != Qt.MouseButton.LeftButton or event.modifiers():
            super().mouseDragEvent(event, axis)
            return
        event.accept()
        ends = sorted(self.mapToView(point).x() for point in (event.buttonDownPos(), event.pos()))
        self.dragged.emit(*ends, event.isFinish())


class ScalarPlot(NotedPlot):
    #: The user has put the cursor at this time, or step.
    sought = Signal(float)
    #: With its first and last step.
    span_dragged = Signal(object)
    appeared = Signal()

    def __init__(self, observable: str, colour: int) -> None:
        super().__init__("Time", "", viewBox=(box := _RangeBox(enableMenu=False)))
        self.observable = observable
        self.shown = ScalarCurves(("", ""), {})
        self.marks = PlotMarks(box)
        self._colour = colour
        self._drawn: object = None
        self._is_dragging = False
        pen = pg.mkPen(MARK_COLOUR, width=2)
        self.marker = pg.InfiniteLine(movable=True, pen=pen, hoverPen=pg.mkPen(pen.color(), width=3))
        self.marker.setZValue(10)
        self.marker.sigDragged.connect(lambda line: self.sought.emit(line.value()))
        tint = theme.series_colour(4)
        tint.setAlpha(55)
        self.region = pg.LinearRegionItem(brush=tint, pen=pg.mkPen(theme.series_colour(4)), movable=False)
        self.region.setZValue(-10)
        for item in (self.marker, self.region):
            item.hide()
            self.addItem(item, ignoreBounds=True)
        self.scene().sigMouseClicked.connect(self._seek_click)
        box.dragged.connect(self._drag_range)
        self.setStatusTip(_HINT)

    def show_history(self, history: History, has_times: bool, absent: str) -> bool:
        """Returns whether there was anything new to draw. `absent` is said if there is no curve.

        Making a curve is slow, so a call makes one at most. Call it again while the plot `lacks_curves`.
        """
        shown = ScalarCurves.of(history, self.observable, has_times)
        ends = [points[:, -1:].tobytes() for points in shown.points.values()]
        state = history, shown.labels, absent, ends, history.marks
        if state == self._drawn and not self.lacks_curves:
            return False
        self._drawn, self.shown = state, shown
        self.set_labels(*shown.labels)
        self.setWindowTitle(title_of(shown.observable))
        falls_by_decades = history.only_minimises and shown.observable == "rms_force"
        if falls_by_decades != self.getAxis("left").logMode:
            self.setLogMode(y=falls_by_decades)
        if list(self.curves) != list(shown.points)[: len(self.curves)]:
            self.clear_curves()
        for index, name in enumerate(list(shown.points)[: len(self.curves) + 1]):
            self.set_curve(name, *shown.xy(name), pen=pg.mkPen(theme.series_colour(self._colour + index)))
        self.set_note("" if shown.points else absent)
        self._show_marks(history)
        return True

    @property
    def lacks_curves(self) -> bool:
        return len(self.curves) < len(self.shown.points)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.appeared.emit()

    def show_span(self, span: tuple[int, int] | None) -> None:
        if not self._is_dragging:
            places = [self.shown.place_of(step) for step in span or ()]
            self.region.setVisible(bool(places) and None not in places)
            if self.region.isVisible():
                self.region.setRegion(places)

    def _show_marks(self, history: History) -> None:
        places = [(self.shown.place_of(step), text) for step, text in sorted(history.marks.items())]
        self.marks.show(dict([(place, text) for place, text in places if place is not None][-_MOST_MARKS:]))

    def _drag_range(self, low: float, high: float, is_done: bool) -> None:
        if not any(points.size for points in self.shown.points.values()):
            return
        self._is_dragging = not is_done
        self.region.setRegion((low, high))
        self.region.show()
        if is_done:
            self.span_dragged.emit(tuple(sorted(map(self.shown.step_at, (low, high)))))

    def _seek_click(self, event: Any) -> None:
        box = self.getViewBox()
        inside = box.sceneBoundingRect().contains(event.scenePos())
        if self.curves and inside and event.button() == Qt.MouseButton.LeftButton and not event.isAccepted():
            self.sought.emit(box.mapSceneToView(event.scenePos()).x())


class ScalarPlots(QObject):
    #: The user has chosen this frame on a plot.
    frame_sought = Signal(int)
    #: With its first and last step.
    span_dragged = Signal(object)

    def build_in_stages(self) -> Iterator[None]:
        self.by_title: dict[str, ScalarPlot] = {}
        for title, colour in (("Energy", 0), ("Temperature", 1), ("Pressure", 3)):
            self.by_title[title] = ScalarPlot(title.lower(), colour)
            yield
        self.history = History(None, {})
        self.is_watched: Callable[[], bool] = lambda: True
        self._absent = ""
        self._frames: tuple[Reals, Reals | None] | None = None
        self._frame: int | None = None
        self._span: tuple[int, int] | None = None
        self._turn = list(self.by_title.values())
        for plot in self._turn:
            plot.sought.connect(partial(self._seek, plot))
            plot.span_dragged.connect(self.span_dragged)
        self.others = QMenu(self.by_title["Pressure"])
        self.others.aboutToShow.connect(self._list_others)
        chooser = menu_button("…", "Plot another observable here", self.others)
        chooser.setAutoRaise(True)
        chooser.setStyleSheet("QToolButton::menu-indicator { image: none; }")
        self.by_title["Pressure"].add_corner_button(chooser)
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._draw_one)
        self._next_curve = QTimer(self, interval=_NEXT_CURVE_MS, singleShot=True)
        self._next_curve.timeout.connect(self._draw_one)
        for plot in self._turn:
            plot.appeared.connect(self.refresh)

    def set_history(self, history: History, absent: str = "") -> None:
        self.history, self._absent, self._frames, self._frame = history, absent, None, None
        for plot in self._turn:
            plot.marker.hide()
            plot.enableAutoRange()
        self.refresh()

    def set_frames(self, steps: Any, times: Reals | None, absent: str) -> None:
        """Where the frames of a trajectory lie."""
        self._frames = steps, times
        self.say(absent)

    def say(self, absent: str) -> None:
        """On the plots that have no curve."""
        self._absent = absent
        self.refresh()

    def refresh(self) -> None:
        """The history has grown."""
        if not self._timer.isActive():
            self._timer.start()

    def set_sparing(self, is_sparing: bool) -> None:
        """Redraw less often, while a run needs the same cores."""
        self._timer.setInterval(_SPARING_TICK_MS if is_sparing else _TICK_MS)

    def mark(self, frame: int | None) -> None:
        self._frame = frame
        self.refresh()

    def show_span(self, span: tuple[int, int] | None) -> None:
        """The steps that are analysed."""
        self._span = span
        self.refresh()

    def close(self) -> None:
        self._timer.stop()
        self._next_curve.stop()

    def _places(self, plot: ScalarPlot) -> Reals:
        return plot.shown.places_of_frames(*self._frames or (np.empty(0), None))

    def _seek(self, plot: ScalarPlot, place: float) -> None:
        if len(places := self._places(plot)):
            self.frame_sought.emit(int(np.nan_to_num(np.abs(places - place), nan=np.inf).argmin()))

    def _draw_one(self) -> None:
        if not self.is_watched():  # they catch up when they appear
            self._timer.stop()
            return
        has_times = self._frames is None or self._frames[1] is not None
        for plot in self._turn:
            if plot.show_history(self.history, has_times, self._absent):
                others = [other for other in self._turn if other is not plot]
                self._turn = [plot, *others] if plot.lacks_curves else [*others, plot]
                if plot.lacks_curves:
                    self._next_curve.start()
                break
        else:
            self._timer.stop()
        for plot in self._turn:
            places, frame = self._places(plot), self._frame
            known = frame is not None and frame < len(places) > 1 and bool(plot.curves)
            plot.marker.setVisible(known)
            if known and not plot.marker.moving:
                plot.marker.setValue(float(places[frame]))
            plot.show_span(self._span)

    def _list_others(self) -> None:
        self.others.clear()
        for name in dict.fromkeys(["pressure", *self.history.series]):
            action = self.others.addAction(
                name.replace("_", " ").replace("&", "&&"), partial(self.show_other, name)
            )
            action.setCheckable(True)
            action.setChecked(name == self.by_title["Pressure"].observable)

    def show_other(self, name: str) -> None:
        self.by_title["Pressure"].observable = name
        self.by_title["Pressure"].enableAutoRange()
        self.refresh()
