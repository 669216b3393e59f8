"""Finding the files of a session that are no longer where they were."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from femtolab.session import Session, follow_move

log = logging.getLogger(__name__)


class MovedFiles(QObject):
    """Looks beside the session file, asks about the rest one by one, and then calls `then`."""

    def __init__(
        self,
        window: QWidget,
        session: Session,
        path: Path,
        workspaces: Iterable[str],
        then: Callable[[Session], None],
    ) -> None:
        super().__init__(window)
        self._window, self._session, self._then = window, session, then
        self._folder = path.parent
        self._missing = session.missing_files(workspaces)
        self._moves: dict[str, str] = {}
        self._follow(session.folder, self._folder)

    def ask(self) -> None:
        if not self._missing:
            self.deleteLater()
            self._then(self._session.with_files_moved(self._moves))
            return
        file = self._missing[0]
        box = QMessageBox(self._window, textFormat=Qt.TextFormat.PlainText)
        box.setWindowTitle("A file has moved")
        box.setIcon(QMessageBox.Icon.Question)
        box.setText(f"The session uses {PureWindowsPath(file).name}, which is no longer at\n{file}")
        box.setDefaultButton(box.addButton("Find it…", QMessageBox.ButtonRole.AcceptRole))
        box.addButton("Skip", QMessageBox.ButtonRole.RejectRole)
        if len(self._missing) > 1:
            box.addButton(f"Skip all {len(self._missing)}", QMessageBox.ButtonRole.DestructiveRole)
        box.finished.connect(lambda: self._take_answer(box))
        box.open()

    def _take_answer(self, box: QMessageBox) -> None:
        role = box.buttonRole(box.clickedButton())
        box.deleteLater()
        if role == QMessageBox.ButtonRole.AcceptRole:
            self._browse(PureWindowsPath(self._missing[0]))
        elif role == QMessageBox.ButtonRole.DestructiveRole:
            self._missing = []
        else:
            self._missing.pop(0)
        self.ask()

    def _browse(self, old: PureWindowsPath) -> None:
        if name := QFileDialog.getOpenFileName(self._window, f"Find {old.name}", str(self._folder))[0]:
            self._moves[self._missing.pop(0)] = str(Path(name))
            self._folder = Path(name).parent
            self._follow(str(old.parent), self._folder)  # its neighbours have probably come along

    def _follow(self, old_folder: str, new_folder: Path) -> None:
        for file in self._missing:
            if found := follow_move(file, old_folder, new_folder):
                self._moves[file] = str(found)
                log.info("Using %s for %s", found, file)
        self._missing = [file for file in self._missing if file not in self._moves]
