"""Editors of single values. They hand over what was typed; the model alone decides whether it is valid."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QSlider,
    QStyle,
    QStyleOptionFrame,
    QStylePainter,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from femtolab.documents import parse_toml
from femtolab.errors import InputError
from femtolab.gui import theme
from femtolab.gui.form.spelling import as_text, as_toml
from femtolab.quantities import in_unit
from femtolab.settings import Presentation

Location = Sequence[str | int]
# As in `N / 4`, which is one entry of a list, while `-O3 -g` is two.
_FORMULA = re.compile(r"\s[-+*/%]+\s")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_SLIDER_STEPS = 1000
_UNDO_KEYS = QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo


class Editor(QWidget):
    edited = Signal()
    #: While the user drags a slider, an object that stands for that drag.
    gesture: object = None

    def __init__(self) -> None:
        super().__init__()
        self.problem = theme.plain_label()
        self.problem.hide()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(3)
        self.column.addWidget(self.problem)

    def value(self) -> Any:
        """The plain value that is typed or chosen, not yet validated."""
        raise NotImplementedError

    def set_value(self, value: Any) -> None:
        """Show a plain value, without emitting `edited`.

        Args:
            value: A number, text, list or dictionary as in a TOML file, or None.
        """
        raise NotImplementedError

    def locate(self, location: Location) -> "Editor":
        """The innermost editor on a path below this one.

        Args:
            location: The keys and indices of the path.
        """
        return self

    def controls(self) -> Iterator[QWidget]:
        """The widgets that change the value."""
        yield self

    def set_placeholders(self, texts: Mapping[str, str], path: str) -> None:
        """Show a text in grey while there is no value.

        Args:
            texts: By dotted path.
            path: This editor's own dotted path.
        """

    def mark(self, problem: str) -> None:
        """Show under the editor why its value is refused.

        Args:
            problem: The reason. Empty text clears it.
        """
        self.problem.setText(problem)
        self.problem.setStyleSheet(f"color: {theme.error_colour().name()}")
        self.problem.setVisible(bool(problem))

    def add_above_problem(self, widget: QWidget) -> None:
        """Add a widget to the editor, above the place where `mark` writes.

        Args:
            widget: The editor becomes its parent.
        """
        self.column.insertWidget(self.column.count() - 1, widget)


class ComboBox(QComboBox):
    """Lets the wheel scroll the panel, where Qt's would silently change the choice."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class _Line(QLineEdit):
    def event(self, event: QEvent) -> bool:
        """Undo and redo are the form's, except while the user is typing."""
        is_override = event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent)
        if is_override and not self.isModified() and any(map(event.matches, _UNDO_KEYS)):  # type: ignore[attr-defined]
            return False
        return super().event(event)


class _PathLine(_Line):
    """A whole path does not fit, so only its name is painted, until it is edited or pointed at."""

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.hasFocus() or self.underMouse() or not (name := Path(self.text()).name):
            super().paintEvent(event)
            return
        painter, frame = QStylePainter(self), QStyleOptionFrame()
        self.initStyleOption(frame)
        painter.drawPrimitive(QStyle.PrimitiveElement.PE_PanelLineEdit, frame)
        room = self.style().subElementRect(QStyle.SubElement.SE_LineEditContents, frame, self)
        name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, room.width() - 4)
        painter.setPen(self.palette().text().color())
        painter.drawText(room.adjusted(2, 0, -2, 0), Qt.AlignmentFlag.AlignVCenter, name)


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class FlagEditor(Editor):
    def __init__(self) -> None:
        super().__init__()
        self.box = QCheckBox()
        self.box.clicked.connect(self.edited)
        self.add_above_problem(self.box)

    def value(self) -> bool:
        return self.box.isChecked()

    def set_value(self, value: Any) -> None:
        self.box.setChecked(bool(value))


class ChoiceEditor(Editor):
    def __init__(self, choices: Sequence[Any]) -> None:
        super().__init__()
        self._choices = list(choices)
        self.box = ComboBox()
        self.box.addItems(["automatic" if c is None else str(c).replace("_", " ") for c in choices])
        self.box.currentIndexChanged.connect(self.edited)
        self.add_above_problem(self.box)

    def value(self) -> Any:
        return self._choices[self.box.currentIndex()]

    def set_value(self, value: Any) -> None:
        with QSignalBlocker(self.box):
            self.box.setCurrentIndex(self._choices.index(value) if value in self._choices else 0)

    def set_placeholders(self, texts: Mapping[str, str], path: str) -> None:
        if None in self._choices:
            self.box.setItemText(self._choices.index(None), texts.get(path, "automatic"))


class TextEditor(Editor):
    """Text, taken when the user presses Enter or leaves the field. An empty field is no value.

    Args:
        presentation: The unit to show beside it, as `presentation_of` gives it.
    """

    _LINE = _Line

    def __init__(self, presentation: Presentation) -> None:
        super().__init__()
        self.line = self._LINE()
        self.line.setMinimumWidth(56)
        self.line.editingFinished.connect(self._finish)
        row = QWidget()
        self.row = QHBoxLayout(row)
        self.row.setContentsMargins(0, 0, 0, 0)
        self.row.addWidget(self.line, 1)
        self.stated_unit = presentation.unit
        self.unit = theme.plain_label(presentation.unit, wrap=False)
        self.unit.setMinimumWidth(34)
        self.row.addWidget(self.unit)
        self.add_above_problem(row)
        self.unit.setVisible(bool(presentation.unit))

    def value(self) -> Any:
        return self.line.text().strip() or None

    def set_value(self, value: Any) -> None:
        self.line.setText("" if value is None else self.format(value))
        self.line.setCursorPosition(0)

    def set_placeholders(self, texts: Mapping[str, str], path: str) -> None:
        self.line.setPlaceholderText(texts.get(path, ""))

    def format(self, value: Any) -> str:
        """The text that stands for a value in the field.

        Args:
            value: A plain value that is not None.
        """
        return str(value)

    def _finish(self) -> None:
        if self.line.isModified():
            self.line.setModified(False)
            self.edited.emit()


class PathEditor(TextEditor):
    _LINE = _PathLine

    def __init__(self, presentation: Presentation) -> None:
        super().__init__(presentation)
        self.browse = QToolButton()
        self.browse.setText("…")
        self.browse.clicked.connect(self._browse)
        self.row.addWidget(self.browse)

    def set_value(self, value: Any) -> None:
        super().set_value(value)
        self.line.end(False)  # the name says more than the folders before it

    def _browse(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Choose a file", self.line.text())[0]:
            self.set_value(name)
            self.edited.emit()


class ValueEditor(TextEditor):
    """A number, list or table, typed as in a TOML file. A list needs no outer brackets."""

    def __init__(self, presentation: Presentation, is_list: bool = False) -> None:
        super().__init__(presentation)
        self._is_list = is_list

    def value(self) -> Any:
        text = super().value()
        if text is None:
            return [] if self._is_list else None
        return self._parse(text)

    def _finish(self) -> None:
        """A number in another unit becomes one in the unit shown, which may not be the model's."""
        with suppress(ValueError):  # it may be a formula, and otherwise the model refuses it
            if self.line.isModified() and (number := in_unit(self.line.text(), self.unit.text())) is not None:
                self.line.setText(repr(number))
                self.line.setModified(True)
        super()._finish()

    def _parse(self, text: str) -> Any:
        spellings = [text, f"[{text}]", f"[{', '.join(text.split())}]"] if self._is_list else [text]
        for spelling in spellings:
            try:
                value = parse_toml(f"value = {spelling}", "The value")["value"]
            except InputError:
                continue
            if isinstance(value, list) or not self._is_list:
                return value
        if not self._is_list:
            return text
        if "," in text or _FORMULA.search(text):
            return [word.strip() for word in _COMMA_OUTSIDE_BRACKETS.split(text.rstrip(","))]
        return text.split()

    def format(self, value: Any) -> str:
        flat = self._is_list and isinstance(value, list) and not any(isinstance(v, list) for v in value)
        if flat and value and self._parse(plain := ", ".join(map(str, value))) == value:
            return plain
        return as_toml(value)[1:-1] if flat else as_text(value)


class SliderEditor(ValueEditor):
    """A number field over a slider. The field may go beyond the slider's range.

    Args:
        presentation: The unit, and whether the slider is logarithmic, as `presentation_of` gives them.
        limits: The values at the slider's two ends.
        whole: Whether the slider gives whole numbers.
    """

    def __init__(self, presentation: Presentation, limits: tuple[float, float], whole: bool) -> None:
        super().__init__(presentation)
        self._logarithmic, self._whole = presentation.logarithmic, whole
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, _SLIDER_STEPS)
        self.slider.valueChanged.connect(self._slide)
        self.slider.sliderPressed.connect(lambda: setattr(self, "gesture", object()))
        self.slider.sliderReleased.connect(lambda: setattr(self, "gesture", None))
        self.add_above_problem(self.slider)
        self.edited.connect(self._place_handle)
        self.set_limits(*limits)

    def set_limits(self, low: float, high: float) -> None:
        """Change the slider's range. The value stays.

        Args:
            low: The value at its left end.
            high: The value at its right end.
        """
        self._limits = low, high
        self._place_handle()

    def set_value(self, value: Any) -> None:
        super().set_value(value)
        self._place_handle()

    def _scaled(self, number: float) -> float:
        return math.log(number) if self._logarithmic else number

    def _place_handle(self) -> None:
        value = self.value()
        if self.slider.isSliderDown() or not isinstance(value, int | float) or not math.isfinite(value):
            return
        low, high = self._limits
        span = self._scaled(high) - self._scaled(low)
        fraction = (self._scaled(min(max(value, low), high)) - self._scaled(low)) / span
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(fraction * _SLIDER_STEPS))

    def _slide(self, position: int) -> None:
        low, high = map(self._scaled, self._limits)
        scaled = low + (high - low) * position / _SLIDER_STEPS
        number = math.exp(scaled) if self._logarithmic else scaled
        self.line.setText(str(round(number)) if self._whole else repr(float(f"{number:.4g}")))
        self.edited.emit()


class OptionalListEditor(ValueEditor):
    def value(self) -> Any:
        return super().value() or None


class RequiredTextEditor(TextEditor):
    def value(self) -> Any:
        return super().value() or ""
