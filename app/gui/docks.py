"""Where the docks lie: the host's own, those of each workspace's plots, and which the user has closed."""

from collections.abc import Iterable

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabBar, QTabWidget, QWidget

from femtolab.gui.workspace import Workspace

Area = Qt.DockWidgetArea

PANEL_WIDTH = 330
_PLOT_SHARE = 0.27  # of the window's height
_SIDE_SHARE, _SIDE_WIDTH = 0.25, 320
_ACROSS = {
    Area.RightDockWidgetArea: Qt.Orientation.Horizontal,
    Area.BottomDockWidgetArea: Qt.Orientation.Vertical,
}


def _length(thing: QWidget | QSize, area: Area) -> int:
    return thing.width() if area == Area.RightDockWidgetArea else thing.height()


def make_dock(window: QMainWindow, name: str, title: str, widget: QWidget) -> QDockWidget:
    """`name` is the dock's key in a stored layout."""
    dock = QDockWidget(title, window)
    dock.setObjectName(name)
    dock.setWidget(widget)
    widget.windowTitleChanged.connect(dock.setWindowTitle)  # a plot may come to show something else
    return dock


class Docks:
    """Shows the docks of one workspace at a time, beside those that belong to every workspace."""

    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self.panel = make_dock(window, "controls", "Settings", QWidget())
        self.runs = make_dock(window, "runs", "Runs", QWidget())
        self.log = make_dock(window, "log", "Log", QWidget())
        self.console = make_dock(window, "console", "Python console", QWidget())
        self.panel.setTitleBarWidget(QWidget())
        self.panel.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        self.panel.toggleViewAction().setVisible(False)
        self._by_workspace: dict[str, list[QDockWidget]] = {}
        self._unplaced: set[str] = set()
        self._shares: dict[str, dict[Area, float]] = {}  # of the window, that each workspace's plots had
        self._beside: set[QDockWidget] = set()
        self._current = ""
        self._closed: set[str] = set()
        self._unused: set[str] = set()
        window.setDockNestingEnabled(True)
        window.setAnimated(False)
        window.setTabPosition(
            Area.LeftDockWidgetArea | Area.RightDockWidgetArea, QTabWidget.TabPosition.North
        )
        self._place_own()

    def current(self) -> list[QDockWidget]:
        """Those that the user can have on the screen now."""
        own = [dock for dock in self._by_workspace.get(self._current, []) if self._is_used(dock)]
        return [*own, self.runs, self.console, self.log]

    def add(self, name: str, workspace: Workspace) -> None:
        """They stay hidden, and are given no place, until their workspace is shown."""
        window, plots = self._window, workspace.plots | workspace.side_plots
        docks = {title: make_dock(window, f"{name}/{title}", title, plot) for title, plot in plots.items()}
        self._beside |= {docks[title] for title in workspace.side_plots}
        self._by_workspace[name] = list(docks.values())
        self._unplaced.add(name)
        workspace.plots_changed.connect(lambda: self._set_aside(name, workspace.unused_plots))

    def show(self, name: str) -> None:
        """Switch to the docks of this workspace. At first each goes where the stored layout has it."""
        self._note_closed()
        self._shares[self._current] = self._present_shares()
        if name in self._unplaced:
            self._unplaced.remove(name)
            docks = self._by_workspace[name]
            restored = [dock for dock in docks if self._window.restoreDockWidget(dock)]
            self._place([dock for dock in docks if dock not in restored], restored)
        self._current = name
        self._show_current()
        for area, share in self._shares.get(name, {}).items():  # Qt has one size for each area
            if docks := self._shown_in(area):
                size = round(share * _length(self._window, area))
                self._window.resizeDocks(docks[:1], [size], _ACROSS[area])

    def reset(self) -> None:
        """Put every dock back in its default place, also those of workspaces that are yet to be shown."""
        window = self._window
        for dock in window.findChildren(QDockWidget, options=Qt.FindChildOption.FindDirectChildrenOnly):
            dock.setFloating(False)
            window.removeDockWidget(dock)
        window.restoreState(QMainWindow().saveState())  # which drops the places that Qt holds for others
        self._place_own()
        self._closed, self._shares = set(), {}
        for name, docks in self._by_workspace.items():
            if name not in self._unplaced:
                self._place(docks)
        self._show_current()

    def follow_size(self, before: QSize) -> None:
        """Qt gives all that the window gains to the view. The plots get their usual share, or keep more."""
        for area, usual in zip(_ACROSS, (self._width, self._height), strict=True):
            old, new = _length(before, area), _length(self._window, area)
            if new != old and (docks := self._shown_in(area)):
                size = (max if new > old else min)(_length(docks[0], area), usual)
                self._window.resizeDocks(docks[:1], [size], _ACROSS[area])

    @property
    def _width(self) -> int:
        return max(_SIDE_WIDTH, round(_SIDE_SHARE * self._window.width()))

    @property
    def _height(self) -> int:
        return round(_PLOT_SHARE * self._window.height())

    def _present_shares(self) -> dict[Area, float]:
        shown = {area: self._shown_in(area) for area in _ACROSS}
        return {area: _length(d[0], area) / _length(self._window, area) for area, d in shown.items() if d}

    def _shown_in(self, area: Area) -> list[QDockWidget]:
        docks = self._by_workspace.get(self._current, [])
        return [
            d
            for d in docks
            if d.isVisible() and not d.isFloating() and self._window.dockWidgetArea(d) == area
        ]

    def save_state(self) -> tuple[str, list[str]]:
        """Qt's layout in base64, and the names of the docks that are closed."""
        self._note_closed()
        return self._window.saveState().toBase64().toStdString(), sorted(self._closed)

    def restore_state(self, layout: str, closed: Iterable[str]) -> None:
        state = QByteArray.fromBase64(layout.encode())
        if self._window.restoreState(state) and "runs".encode("utf-16-be") not in bytes(state.data()):
            self._place_runs()  # the layout is older than that dock
        self._closed, self._shares = set(closed), {}
        self._show_current()

    def _place_own(self) -> None:
        window = self._window
        window.addDockWidget(Area.LeftDockWidgetArea, self.panel)
        self.panel.show()
        self._place_runs()
        window.resizeDocks([self.panel], [PANEL_WIDTH], Qt.Orientation.Horizontal)
        window.addDockWidget(Area.RightDockWidgetArea, self.log)
        window.addDockWidget(Area.TopDockWidgetArea, self.console)
        window.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.TopLeftCorner, Area.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.TopRightCorner, Area.RightDockWidgetArea)
        self.log.hide()
        self.console.hide()

    def _place_runs(self) -> None:
        self._window.tabifyDockWidget(self.panel, self.runs)
        self.runs.show()
        QTimer.singleShot(0, self.panel, self.panel.raise_)  # the tabs exist once the layout has run

    def _place(self, docks: list[QDockWidget], placed: Iterable[QDockWidget] = ()) -> None:
        """A side plot that is newer than the stored layout joins the tabs of those that are `placed`."""
        window = self._window
        if below := [dock for dock in docks if dock not in self._beside]:
            for dock in below:
                window.addDockWidget(Area.BottomDockWidgetArea, dock)
            window.resizeDocks(below, [self._height] * len(below), Qt.Orientation.Vertical)
            QTimer.singleShot(0, below[0], lambda: self._share_width(below))
        if beside := [dock for dock in docks if dock in self._beside]:
            first = next((dock for dock in placed if dock in self._beside and not dock.isFloating()), None)
            if first is None:
                window.addDockWidget(Area.RightDockWidgetArea, first := beside.pop(0))
            for dock in beside:
                window.tabifyDockWidget(first, dock)
            window.resizeDocks([first], [self._width], Qt.Orientation.Horizontal)
            QTimer.singleShot(0, first, first.raise_)

    def _is_used(self, dock: QDockWidget) -> bool:
        return dock.objectName() not in self._unused

    def _set_aside(self, name: str, titles: Iterable[str]) -> None:
        self._note_closed()
        before = self._shown_in(Area.BottomDockWidgetArea)
        self._unused -= {dock.objectName() for dock in self._by_workspace[name]}
        self._unused |= {f"{name}/{title}" for title in titles}
        self._show_current()
        if len(below := self._shown_in(Area.BottomDockWidgetArea)) > len(before):
            QTimer.singleShot(0, below[0], lambda: self._share_width(below))

    def _show_current(self) -> None:
        layout = self._window.layout()
        assert layout is not None
        layout.setEnabled(False)  # or each dock that appears takes the room of those to come
        for name, docks in self._by_workspace.items():
            for dock in docks:
                is_offered = name == self._current and dock.objectName() not in self._unused
                dock.setVisible(is_offered and dock.objectName() not in self._closed)
                dock.toggleViewAction().setVisible(is_offered)
        # Qt leaves tab bars behind that it no longer uses. It shows again those that it needs.
        for bar in self._window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            bar.hide()
        layout.setEnabled(True)
        layout.invalidate()

    def _note_closed(self) -> None:
        """Qt's stored layout cannot tell a dock that the user closed from one of another workspace."""
        for dock in self._by_workspace.get(self._current, []):
            if dock.objectName() not in self._unused:
                (self._closed.add if dock.isHidden() else self._closed.discard)(dock.objectName())

    def _share_width(self, docks: list[QDockWidget]) -> None:
        """Docks that join a window that is already shown get uneven widths."""
        share = sum(dock.width() for dock in docks) // len(docks)
        self._window.resizeDocks(docks, [share] * len(docks), Qt.Orientation.Horizontal)
