"""What the panel holds besides the form: the open file's card, and the choices of how to run."""

import itertools
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QFrame,
    QGridLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QSpinBox,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from femtolab.gui import theme
from femtolab.gui.buttons import button
from femtolab.gui.form import folded
from femtolab.gui.live_plot import ask_save_path
from femtolab.plugins.md.run.reports import as_lines
from femtolab.plugins.md.viewmodel.forecast import Forecast
from femtolab.plugins.md.viewmodel.open_file import Extent, OpenFile
from femtolab.plugins.md.viewmodel.recording import UNASKED_BYTES, Recording

_MOST_LETTERS = 500  # of a refusal, so that the form keeps its room
_GOOD, _DOUBTFUL, _BAD = "0, 158, 115", "230, 159, 0", "213, 60, 40"
_CONVERGENCE = {
    None: "",
    True: "The minimiser converged: the RMS force is under its tolerance.",
    False: "The minimiser did not converge: the RMS force is over its tolerance. Run more blocks.",
}


class RunControls(QWidget):
    #: The user has changed whether or where the run is recorded.
    recording_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        #: The file that the user chose. Without one, a recording goes to the folder of runs.
        self.path: Path | None = None
        self._may_replace = False
        self.record = button(QCheckBox, "", "Keep the run, to scrub back, analyse, compare and continue it")
        self.record.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.record.toggled.connect(self.recording_changed)
        self.places = QMenu(self)
        self.places.addAction("The folder of runs", lambda: self.record_to(None))
        self.places.addAction("A file of my own…", self._ask_file)
        self.place = button(QPushButton, "To", "Choose where the recording goes")
        self.place.setMenu(self.places)
        self.extent = theme.plain_label(wrap=False)
        self.extent.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.extent.setIndent(20)
        self.slow_start = button(
            QCheckBox, "Begin in slow motion", "Gather speed over 12 seconds. The results are the same."
        )
        self.tune = button(QPushButton, "Tune", "Find and remember the fastest compute plan for this run")
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 4, 6, 0)
        grid.setVerticalSpacing(0)
        grid.addWidget(self.record, 0, 0)
        grid.addWidget(self.extent, 1, 0)
        grid.addWidget(self.place, 0, 1, 2, 1)
        grid.addWidget(self.slow_start, 2, 0)
        grid.addWidget(self.tune, 2, 1)
        grid.setColumnStretch(0, 1)
        self.record_to(None)

    def record_to(self, path: Path | None, may_replace: bool = False) -> None:
        self.path, self._may_replace = path, may_replace
        self.record.setChecked(True)
        self.record.setText(f"Record to {path.name.replace('&', '&&')}" if path else "Record the run")
        self.recording_changed.emit()

    def show_recording(self, recording: Recording | None) -> None:
        """What the next run would write, if that is known."""
        if not self.record.isChecked():
            text, tip, is_grave = "This run will not be kept", "", True
        elif recording is None:
            text, tip, is_grave = "", "", False
        else:
            text, is_grave, save = recording.describe(), recording.size > UNASKED_BYTES, recording.save
            inside = f"every {save.every:,} steps" if save.every else "once a block"
            inside = f"every {save.blocks_per_frame:,} blocks" if save.blocks_per_frame > 1 else inside
            held = ", ".join(name.replace("_", " ") for name in save.elements() if name != "image")
            when = inside if save.schedule == "linear" else "at growing intervals in each block"
            tip = f"Saves {held} {when}."
            tip += " Saving, in the form, changes that."
        self.extent.setText(text)
        self.extent.setToolTip(tip)
        self.extent.setStyleSheet(f"color: {theme.error_colour().name()}" if is_grave else "")

    def output(self) -> tuple[Path | None, bool]:
        """The user's file for the next run, and whether it may be replaced. Later runs get numbered ones."""
        if not self.record.isChecked():
            return None, False
        if self.path is not None and self.path.exists() and not self._may_replace:
            stem, _, number = self.path.stem.rpartition("-")
            stem = stem if stem and number.isdecimal() and len(number) < 4 else self.path.stem
            names = (self.path.with_stem(f"{stem}-{count}") for count in itertools.count(2))
            self.record_to(next(name for name in names if not name.exists()))
        return self.path, self._may_replace

    def _ask_file(self) -> None:
        if path := ask_save_path(self, "Record the run", "run.h5", "H5MD (*.h5 *.h5md)"):
            self.record_to(path.absolute(), may_replace=path.exists())


class StartNote(QWidget):
    """Why the run in the form would be refused, and how the last minimiser ended.

    `taken`, which goes elsewhere in the panel, lists what the run takes for the fields that are empty.
    """

    def __init__(self) -> None:
        super().__init__()
        self.refusal, self.convergence, self.remark, self.values = (theme.plain_label() for _ in range(4))
        self.taken = folded("Taken for empty fields", self.values)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 6, 0)
        column.setSpacing(4)
        for label in (self.convergence, self.remark, self.refusal):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            column.addWidget(label)
            label.hide()

    def show_forecast(self, forecast: Forecast) -> None:
        reason = forecast.refusal[:_MOST_LETTERS] + " …" * (len(forecast.refusal) > _MOST_LETTERS)
        self._say(self.refusal, forecast.refusal and f"This run cannot start. {reason}", _BAD)
        self._say(self.remark, forecast.remark, _DOUBTFUL)
        self.values.setText("\n".join(as_lines(forecast.taken)))
        self.taken.setVisible(bool(forecast.taken))

    def show_convergence(self, converged: bool | None) -> None:
        self._say(self.convergence, _CONVERGENCE[converged], _GOOD if converged else _DOUBTFUL)

    def _say(self, label: QLabel, text: str, tint: str) -> None:
        label.setText(text)
        label.setStyleSheet(
            f"QLabel {{ background: rgba({tint}, 45); border-left: 3px solid rgb({tint}); padding: 3px; }}"
        )
        label.setVisible(bool(text))


class FileCard(QFrame):
    #: With the number of blocks to add; 0 to finish those that were planned.
    continue_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self.name, self.details = theme.plain_label(), theme.plain_label()
        bold = self.name.font()
        bold.setBold(True)
        self.name.setFont(bold)
        self.name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.close_button = button(
            QToolButton, "Close", "Close the file, and show the start of the run in the form"
        )
        self.start_button = button(
            QPushButton, "Branch from frame", "Make the frame that is shown the start of the run in the form"
        )
        self.export_button = button(QPushButton, "Export…", "Write the trajectory in another format")
        self.continue_button = button(
            QPushButton, "", "Go on exactly where the file ends, with its own settings"
        )
        self.blocks = QSpinBox(minimum=1, maximum=10**9, value=10, suffix=" blocks")
        self.blocks.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.continue_button.clicked.connect(
            lambda: self.continue_clicked.emit(0 if self.blocks.isHidden() else self.blocks.value())
        )
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(6, 4, 6, 6)
        grid.setSpacing(4)
        grid.addWidget(self.name, 0, 0, 1, 3)
        grid.addWidget(self.close_button, 0, 3, Qt.AlignmentFlag.AlignRight)
        grid.addWidget(self.details, 1, 0, 1, 4)
        for index, widget in enumerate(
            (self.continue_button, self.blocks, self.start_button, self.export_button)
        ):
            grid.addWidget(widget, 2 + index // 2, 2 * (index % 2), 1, 2)
        self.hide()

    def add_row(self, widget: QWidget) -> None:
        self._grid.addWidget(widget, self._grid.rowCount(), 0, 1, 4)

    def show_file(self, name: str, file: OpenFile, extent: Extent | None = None) -> None:
        self.name.setText(name)
        self.name.setToolTip(Qt.convertFromPlainText(str(file.path)))
        count = None if extent is None else len(extent.steps)
        parts = [
            file.trajectory.format,
            "counting frames…" if count is None else f"{count:,} frame{'s' * (count != 1)}",
        ]
        left = None if extent is None or extent.is_being_written else extent.steps_left
        if extent is not None and extent.is_being_written:
            parts.append("still being written")
        elif left:
            parts.append(f"{left:,} steps to go")
        self.details.setText(", ".join(parts))
        self.continue_button.setText("Continue the run" if left else "Extend the run by")
        self.continue_button.setVisible(left is not None)
        self.blocks.setVisible(left == 0)
        self.show()
