"""Buttons with their text and tooltip."""

from typing import TypeVar

from PySide6.QtWidgets import QAbstractButton, QMenu, QToolButton

B = TypeVar("B", bound=QAbstractButton)


def button(kind: type[B], text: str, tip: str) -> B:
    made = kind()
    made.setText(text)
    made.setToolTip(tip)
    return made


def menu_button(text: str, tip: str, menu: QMenu) -> QToolButton:
    made = button(QToolButton, text, tip)
    made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setMenu(menu)
    return made
