"""Push buttons that explain themselves."""

from PySide6.QtWidgets import QPushButton


def button(text: str, tip: str) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    return made
