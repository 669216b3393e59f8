"""A plot that can say why it is empty."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from femtolab.gui import theme
from femtolab.gui.live_plot import LivePlot


def labelled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


class NotedPlot(LivePlot):
    def __init__(self, x_label: str, y_label: str, legend: bool = True) -> None:
        super().__init__(x_label, y_label, legend)
        self.note = theme.plain_label()
        self.note.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.note.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.note.setEnabled(False)
        self.note.setContentsMargins(56, 8, 16, 44)
        self._above = QGridLayout(self)
        self._above.setContentsMargins(0, 0, 0, 0)
        self._above.setSizeConstraint(QGridLayout.SizeConstraint.SetNoConstraint)
        self._above.addWidget(self.note, 0, 0)

    def set_note(self, text: str) -> None:
        self.note.setText(text)
        self.note.setVisible(bool(text))

    def relabel(self, x_label: str, y_label: str) -> None:
        """Cheap when nothing has changed."""
        if (x_label, y_label) != self.labels:
            self.set_labels(x_label, y_label)

    def add_corner_button(self, button: QWidget) -> None:
        self._above.addWidget(button, 0, 0, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom)
