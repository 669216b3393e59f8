"""The main window: it lays out its parts and joins them, and is the `Workbench` that workspaces see."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import (
    QAction,
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QKeySequence,
    QResizeEvent,
    QShortcut,
    QStatusTipEvent,
)
from PySide6.QtWidgets import QApplication, QDockWidget, QMainWindow, QTabBar, QVBoxLayout, QWidget

from femtolab.compute import Device, list_devices
from femtolab.gui import theme
from femtolab.gui.docks import PANEL_WIDTH, Docks
from femtolab.gui.documents import Documents
from femtolab.gui.job_controls import JobControls
from femtolab.gui.keyboard import controls_in, move_focus
from femtolab.gui.menus import Menus
from femtolab.gui.messages import Banner, WindowLogHandler, make_log_view
from femtolab.gui.preloading import Preloader, paint_in_turn
from femtolab.gui.python_console import PythonConsole
from femtolab.gui.quitting import Quitting
from femtolab.gui.runners import reporting
from femtolab.gui.runs.commands import RunCommands
from femtolab.gui.runs.library import RunLibrary
from femtolab.gui.runs.panel import RunsPanel
from femtolab.gui.sessions import Sessions
from femtolab.gui.status_bar import StatusBar
from femtolab.gui.toolbar import Toolbar
from femtolab.gui.workspace import Workspace
from femtolab.gui.workspaces import Workspaces
from femtolab.plugin_registry import PluginRegistry
from femtolab.session import Session, last_session_path

log = logging.getLogger(__name__)

_SIZE = QSize(1280, 800)
_FRAME = QSize(16, 48)  # that a window manager may add
_TITLE_MS = 500  # files open on workers, at times that only their workspace knows


class MainWindow(QMainWindow):
    """Hosts one workspace at a time. It begins as `session` says, and stores itself when it is closed."""

    def __init__(self, registry: PluginRegistry, device: Device, session: Session | None = None) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setWindowIcon(theme.icon("femtolab"))
        self.resize(_SIZE)
        self.registry = registry
        self.device = device
        self._devices = [device if d.index == device.index else d for d in list_devices()]
        self.banner, self.status, self.log_view = Banner(), StatusBar(), make_log_view()
        self.runs = RunLibrary(self, registry)
        self.docks = Docks(self)
        self.workspaces = Workspaces(self, self, self.docks)
        self.preloader = Preloader(self, self.workspaces)
        self.toolbar = Toolbar(list(self.workspaces.offers.values()), self._devices)
        self.sessions = Sessions(self, self, self.workspaces, self.docks)
        self.documents = Documents(registry, self.workspaces, self.preloader, self.sessions, self.banner)
        self.run_commands = RunCommands(self, self.runs, self.workspaces, self.documents)
        self._quitting = Quitting(self, self.workspaces, self.run_commands.mover)
        self._wanted = ""  # the workspace that the user chose last
        self.runs_panel = RunsPanel(self.runs, self.run_commands)
        self.console = PythonConsole(self._console_names)
        self.menus = Menus(self, registry, self.toolbar, self.workspaces, self.docks, self.documents)
        JobControls(self.workspaces, self.toolbar, self.status, self.banner)
        self._lay_out()
        self._connect()
        for record in registry.records:
            if record.error:
                log.warning("The plugin '%s' failed to load: %s", record.name, record.error)
        self.documents.recent = list(session.recent_files) if session else []
        self.sessions.restore(session or Session())
        self.runs.refresh()
        self._focus_view()
        self._show_title()

    @property
    def current(self) -> Workspace | None:
        return self.workspaces.current

    def open_workspaces(self) -> dict[str, Workspace]:
        return dict(self.workspaces.by_name)

    def show_workspace(self, name: str) -> Workspace | None:
        return self.workspaces.show(name)

    def open_file(self, path: Path) -> None:
        self.documents.open(path)

    def show_panel(self) -> None:
        self.docks.panel.raise_()

    def hide_banner(self) -> None:
        self.banner.hide()

    def files_in_use(self) -> list[Path]:
        """What the workspaces have open or read from, which no export may replace."""
        return self.workspaces.files_in_use()

    def show_on_screen(self) -> None:
        """On a screen that is too small for it, the window manager knows best how much room there is."""
        room = self.screen().availableSize() - _FRAME
        if self.size().boundedTo(room) != self.size() and not self.isFullScreen():
            self.resize(self.size().boundedTo(room))
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.show()

    def focusNextPrevChild(self, forwards: bool) -> bool:
        tabs = self.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly)
        parts = [self.toolbar, *tabs, self.banner, *self._parts(), self.status]
        return move_focus(parts, forwards) or super().focusNextPrevChild(forwards)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QStatusTipEvent):
            self.status.show_hint(event.tip())
            return True
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if (before := QSize(event.oldSize())).isValid():
            QTimer.singleShot(0, self, partial(self.docks.follow_size, before))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.documents.open_soon(Path(url.toLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        """The user's own wish comes from the window manager. A signal or a script is not asked back."""
        if event.spontaneous() and self._quitting.asks():
            event.ignore()
            return
        with reporting():
            session = self.sessions.capture().model_copy(update={"recent_files": self.documents.recent})
            session.save(last_session_path())
        self._title_timer.stop()
        self.hide()  # a job may take seconds to stop
        self.workspaces.close()
        self.console.release()
        for worker in (self.run_commands.mover, self.documents, self.preloader, self.runs, self.menus):
            worker.close()
        logging.getLogger().removeHandler(self._log_handler)
        super().closeEvent(event)

    def _lay_out(self) -> None:
        self.addToolBar(self.toolbar)
        self.setStatusBar(self.status)
        centre = QWidget()
        column = QVBoxLayout(centre)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.banner)
        column.addWidget(self.workspaces.views, 1)
        self.setCentralWidget(centre)
        self.workspaces.panels.setMinimumWidth(PANEL_WIDTH)
        self.docks.panel.setWidget(self.workspaces.panels)
        self.docks.runs.setWidget(self.runs_panel)
        self.docks.log.setWidget(self.log_view)
        self.docks.console.setWidget(self.console)

    def _connect(self) -> None:
        self.runs.kept.connect(self.documents.note_recent)
        self.run_commands.moved.connect(self.documents.follow_moves)
        self.run_commands.moved.connect(self.sessions.follow_moves)
        self.preloader.waiting.connect(partial(self.status.show_wait, "preloader"))
        self.banner.details.clicked.connect(self.docks.log.show)
        self.menus.quit.triggered.connect(self._quitting.request)
        self.menus.next_part.triggered.connect(self._focus_next_part)
        for keys, forwards in (("Ctrl+Tab", True), ("Ctrl+Shift+Tab", False)):  # out of a text editor too
            QShortcut(QKeySequence(keys), self, partial(self.focusNextPrevChild, forwards))
        self.toolbar.switcher.triggered.connect(self._switch)
        self.toolbar.device_box.setCurrentIndex(self.device.index)
        self.toolbar.device_box.currentIndexChanged.connect(self._choose_device)
        self.toolbar.device_box.activated.connect(self._focus_view)
        self.status.device.setText(self.device.name)
        self._title_timer = QTimer(self, interval=_TITLE_MS)
        self._title_timer.timeout.connect(self._show_title)
        self._title_timer.start()
        self._log_handler = WindowLogHandler()
        self._log_handler.relay.record.connect(self._show_record)
        self._log_handler.relay.wait.connect(self.status.show_wait)
        logging.getLogger().addHandler(self._log_handler)
        logging.getLogger("femtolab").setLevel(logging.INFO)

    def _parts(self) -> list[QWidget]:
        return [self.docks.panel, self.workspaces.views, *self.docks.current()]

    def _focus_view(self) -> None:
        """Keys such as Space then act on what is shown, and not on whichever box came first."""
        if current := self.current:
            wanted = (w for w in current.view.findChildren(QWidget) if w.property("takes_keys"))
            next(wanted, self.workspaces.views).setFocus()

    def _focus_next_part(self) -> None:
        parts, focus = [part for part in self._parts() if not part.isHidden()], QApplication.focusWidget()
        here = next((place for place, part in enumerate(parts) if focus and part.isAncestorOf(focus)), -1)
        for part in [*parts[here + 1 :], *parts[: here + 1]]:
            if control := next(controls_in(part), None):
                if isinstance(part, QDockWidget):
                    part.raise_()
                control.activateWindow()  # a dock may be floating
                control.setFocus(Qt.FocusReason.TabFocusReason)
                return

    def _show_title(self) -> None:
        names = []
        if current := self.current:
            names = [current.title(), self.workspaces.offers[self.workspaces.current_name].title]
        self.setWindowTitle(" – ".join(filter(None, [*names, "femtolab"])).replace("[*]", "[*][*]"))

    def _console_names(self) -> dict[str, Any]:
        names = {"np": np, "window": self, "workspace": self.current, "device": self.device}
        for workspace in sorted(self.workspaces.by_name.values(), key=lambda one: one is self.current):
            names |= workspace.console_names()
        return names

    def _show_record(self, level: int, message: str, full_text: str) -> None:
        self.log_view.appendPlainText(full_text)
        if level >= logging.WARNING:
            self.banner.show_message(level, message)
        else:
            self.status.show_news(message)

    def _switch(self, action: QAction) -> None:
        self._wanted = name = action.data()
        if name != self.workspaces.current_name:
            self.banner.hide()  # before the workspace is made, which may have something to say
        is_staged = self.preloader.is_started and name not in self.workspaces.by_name
        self.preloader.when_ready(name, partial(self._show, name, is_staged))

    def _show(self, name: str, is_staged: bool, is_ready: bool) -> None:
        if name != self._wanted or not is_ready:
            self.workspaces.changed.emit()  # the toolbar goes back to the one in front
            return
        if name != self.workspaces.current_name:
            self.status.clearMessage()
            self.workspaces.views.setFocus()  # or hiding the page would search every control for the next
        if is_staged:
            paint_in_turn([self.workspaces.views, self.workspaces.panels])
        self.workspaces.show(name)
        self._focus_view()
        self._show_title()

    def _choose_device(self, index: int) -> None:
        self.device = self._devices[index]
        self.status.device.setText(self.device.name)
        for workspace in self.workspaces.by_name.values():
            with reporting():
                workspace.device_changed()
