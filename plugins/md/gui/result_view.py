"""An analysis's result, as a plot or a table with its summary and notes."""

import re

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QResizeEvent, Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from femtolab.gui import theme
from femtolab.gui.form import ComboBox, Fold
from femtolab.plugins.md.analysis.result import Column, Result
from femtolab.plugins.md.gui.noted_plot import NotedPlot
from femtolab.plugins.md.viewmodel.analyses import CATCHING_UP
from femtolab.plugins.md.viewmodel.overlays import labels_of, numbers_of, typeset
from femtolab.plugins.md.viewmodel.scalar_curves import labelled

_MOST_ROWS = 200
_MOST_CURVES = 12
_PATIENCE_MS = 1500
#: Notes are worded for scripts. These patterns turn them to the window's words.
_IN_THE_WINDOW = {
    r"^'[\w-]+' needs (\w+), which .+ does not have": r"This needs \1, which was not recorded",
    r'an \[\[action\]\] of kind = "(\w+)"': r"the \1 action, under Actions in the form",
    r"_(?=\w* drifts)": " ",
    r" in the window, with --\w+ \S+, or with \w+= in Python": "",
    r"Set first_step( or last_step)?": "Drag a range on a plot, or set First step under Options ▸ More",
    r"with first_step or last_step": "by a range on a plot, or under Options ▸ More",
    r"(?<=[Ss]et )dt\b": "Time step under Options ▸ More",
    r"(?<=[Ss]et )last_step": "Last step, under Options ▸ More,",
    r"(?<=[Ss]et )same_order": "Same order under Options ▸ More",
    r"(?<=[Ss]et )shear_rate": "Shear rate under Options",
}


def _for_the_window(text: str) -> str:
    for pattern, words in _IN_THE_WINDOW.items():
        text = re.sub(pattern, words, text)
    return text


class ResultView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.result: Result | None = None
        #: For how long an earlier run's curves wait for the next result, which may never come.
        self.patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self.patience.timeout.connect(self._give_up_waiting)
        self.plot_box = ComboBox()
        self.plot_box.activated.connect(self._draw)
        self.plot = NotedPlot("", "")
        self.table = QTableWidget()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.summary = theme.plain_label()
        self.summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._summary_area = QScrollArea(widgetResizable=True)
        self._summary_area.setFrameShape(QFrame.Shape.NoFrame)
        self._summary_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.taken = theme.plain_label()
        self.taken_fold = Fold("Values that were taken", self.taken, bold=False)
        self.taken_fold.heading.toggled.connect(self._fit_summary)
        words = QVBoxLayout(holder := QWidget())
        words.setContentsMargins(0, 0, 0, 0)
        words.setSpacing(2)
        words.addWidget(self.summary)
        words.addWidget(self.taken_fold)
        self._summary_area.setWidget(holder)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        for widget in (self.plot_box, self.plot, self.table, self._summary_area):
            column.addWidget(widget, int(widget in (self.plot, self.table)))
        self.show_outcome("")

    def show_outcome(self, outcome: Result | str) -> None:
        """A result, or the reason why there is none."""
        self.setEnabled(outcome is not CATCHING_UP)  # old curves must not be pinned under the new name
        if outcome is CATCHING_UP:  # making the curves again would hold the window as the run begins
            self.result = None
            self.patience.start()
            return
        self.patience.stop()
        if isinstance(outcome, Result) and not (outcome.samples and len(outcome.columns[0].values)):
            outcome = "Waiting for more data"
        self.result = outcome if isinstance(outcome, Result) else None
        labels = [plot.label for plot in self.result.plots] if self.result else []
        if labels != [self.plot_box.itemText(row) for row in range(self.plot_box.count())]:
            self.plot_box.clear()
            self.plot_box.addItems(labels)
        self.plot_box.setVisible(len(labels) > 1)
        is_table = self.result is not None and not labels
        self.table.setVisible(is_table)
        self.plot.setVisible(not is_table)
        self._reason = _for_the_window(outcome) if isinstance(outcome, str) else ""
        self._summarise()
        self._draw()

    def _give_up_waiting(self) -> None:
        self.show_outcome("")

    def _summarise(self) -> None:
        lines, taken = [], ""
        if result := self.result:
            numbers = numbers_of(result, result.summary) if result.plots else []  # a table has them
            lines = [_listed(numbers)] * bool(numbers)
            lines += map(_for_the_window, result.notes)
            taken = _listed(numbers_of(result, result.taken))
        if (text := "\n".join(lines)) != self.summary.text():
            self.summary.setText(text)
        self.taken.setText(taken)
        self.summary.setVisible(bool(lines))
        self.taken_fold.setVisible(bool(taken))
        self._summary_area.setVisible(bool(lines or taken))
        self._fit_summary()

    def _fit_summary(self) -> None:
        """Docks ignore wrapping. What does not fit in a third of the view is scrolled to."""
        width = self.width() - self._summary_area.verticalScrollBar().sizeHint().width()
        labels = [label for label in (self.summary, self.taken) if label.isVisibleTo(self._summary_area)]
        height = sum(label.heightForWidth(width) + 3 for label in labels)
        height += 0 if self.taken_fold.isHidden() else self.taken_fold.heading.sizeHint().height()
        self._summary_area.setFixedHeight(min(height, self.height() // 3))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_summary()

    def _draw(self) -> None:
        if self.result is None:
            self.plot.clear_curves()
            self.plot.set_labels("", "")
        elif self.result.plots:
            self._draw_plot(self.result)
        else:
            self._fill_table(self.result)
        self.plot.set_note(self._reason)

    def _draw_plot(self, result: Result) -> None:
        wanted = result.plots[self.plot_box.currentIndex()]
        x, curves = result.column(wanted.x), [result.column(name) for name in wanted.curves[:_MOST_CURVES]]
        labels = labels_of(result, wanted)
        if labels != self.plot.labels or list(self.plot.curves) != [curve.label for curve in curves]:
            self.plot.clear_curves()
            self.plot.set_labels(*labels)
            self.plot.setLogMode(wanted.log_x, wanted.log_y)
            self.plot.enableAutoRange()
        for curve in curves:
            self.plot.set_curve(curve.label, x.values, curve.values)

    def _fill_table(self, result: Result) -> None:
        """Each mean has its unit beside it, where a narrow table still shows it."""
        columns = [column for column in result.columns if column.name != "unit"]
        if (
            columns[0].values.dtype.kind in "iuf" and len(columns[0].values) == 1
        ):  # one row reads better upright
            pairs = {c.name: c.values[0].item() for c in columns if c.name not in ("step", "time")}
            pairs |= result.summary
            columns = [
                Column("", "Quantity", np.array([*pairs])),
                Column("", "Value", np.array([*pairs.values()], float)),
            ]
        names = columns[0].values[:_MOST_ROWS].tolist()
        self.table.setColumnCount(len(columns))
        self.table.setRowCount(len(names))
        self.table.setHorizontalHeaderLabels([labelled(column.label, column.unit) for column in columns])
        for place, column in enumerate(columns):
            for row, (name, value) in enumerate(zip(names, column.values.tolist(), strict=False)):
                if not isinstance(value, float):
                    text = str(value).replace("_per_particle", " / N").replace("_", " ")
                elif column.name == "error":
                    text = f"{value:.2g}"
                else:
                    text = f"{value:.6g} {typeset(result.units.get(name, ''))}".rstrip()
                self.table.setItem(row, place, QTableWidgetItem("" if text.split()[:1] == ["nan"] else text))
        self.table.resizeColumnsToContents()


def _listed(entries: list[str]) -> str:
    """Lines break only between the entries."""
    return ", ".join(entry.replace(" ", "\N{NO-BREAK SPACE}") for entry in entries)
