"""Where a panel's job runs: on this machine, or on a Dask cluster."""

from PySide6.QtWidgets import QHBoxLayout, QLabel, QLineEdit, QWidget

_LABEL_WIDTH = 56


class SchedulerField(QWidget):
    """The address is no part of any settings file, since a scheduler is trusted to run code."""

    def __init__(self) -> None:
        super().__init__(toolTip="A Dask scheduler, as tcp://HOST:8786 or its scheduler file")
        self.line = QLineEdit(placeholderText="None: run on this machine", clearButtonEnabled=True)
        self.label = QLabel("Cluster")
        self.label.setMinimumWidth(_LABEL_WIDTH)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.label)
        row.addWidget(self.line, 1)

    @property
    def address(self) -> str | None:
        return self.line.text().strip() or None
