"""A Python console that holds what the window has open."""

import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from femtolab.gui import theme
from femtolab.gui.runners import NewestRequest

_MISSING = 'The console needs qtconsole: pip install "femtolab[console]"'


class PythonConsole(QWidget):
    """It starts when it is first shown. Commands run on the window's thread, so they may use its widgets."""

    def __init__(self, names: Callable[[], Mapping[str, Any]]) -> None:
        super().__init__()
        self._names = names
        self._given: Mapping[str, Any] = {}
        self.terminal: Any = None
        self.note = theme.plain_label("Starting Python…")
        self.note.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.addWidget(self.note)
        self._importer = NewestRequest(self)
        self._importer.result.connect(self._start)

    def sizeHint(self) -> QSize:
        return QSize(480, 170)

    def showEvent(self, event: QShowEvent) -> None:
        if self.terminal is None and not self._importer.busy:
            self._importer.submit(_is_installed)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self.__dict__.get("terminal"):
            self._follow_palette()

    def release(self) -> None:
        self._importer.close()
        if self.terminal is not None:
            self.terminal.kernel_client.stop_channels()
            self.terminal.kernel_manager.shutdown_kernel()
            self.terminal = None

    def _start(self, is_installed: bool) -> None:
        if not is_installed:
            self.note.setText(_MISSING)
            return
        from qtconsole.inprocess import QtInProcessKernelManager, QtInProcessRichJupyterWidget
        from traitlets.config import Config

        manager = QtInProcessKernelManager()
        manager.start_kernel(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
        self._shell = manager.kernel.shell
        self._renew_names()
        self._shell.banner1 = self._shell.banner2 = ""
        self._shell.enable_tip = False
        self._shell.events.register("pre_execute", self._renew_names)
        client = manager.client()
        client.start_channels()
        banner = f"These follow the window: {', '.join(self._given)}. %whos lists them as they are now.\n"
        self.terminal = QtInProcessRichJupyterWidget(banner=banner)
        self.terminal.kernel_manager, self.terminal.kernel_client = manager, client
        self._follow_palette()
        self.note.hide()
        self._column.addWidget(self.terminal)
        self.terminal._control.setFocus()

    def _renew_names(self) -> None:
        """A name that the user has bound to something else stays theirs."""
        space, before, names = self._shell.user_ns, self._given, self._names()
        for name, value in before.items():
            if space.get(name) is value:
                space.pop(name, None)
        self._given = {name: value for name, value in names.items() if name not in space}
        space.update(self._given)

    def _follow_palette(self) -> None:
        style = "linux" if theme.background().lightness() < 128 else "lightbg"
        self.terminal.set_default_style(style)
        self._shell.run_line_magic("colors", style)  # of tracebacks


def _is_installed() -> bool:
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # or its unused debugger prints a warning
    try:
        for module in ("ipykernel.inprocess.ipkernel", "qtconsole.inprocess"):
            importlib.import_module(module)
    except ImportError:
        return False
    return True
