"""Editors of whole models, choices between models and lists of them, and the choice of editor for a type."""

import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from PySide6.QtCore import QEvent, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QFormLayout,
    QFrame,
    QLabel,
    QLineEdit,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from femtolab.gui.form.fields import (
    ChoiceEditor,
    ComboBox,
    Editor,
    FlagEditor,
    Location,
    OptionalListEditor,
    PathEditor,
    RequiredTextEditor,
    SliderEditor,
    TextEditor,
    ValueEditor,
)
from femtolab.gui.form.keyed import KeyedEditor
from femtolab.settings import Presentation, Settings, presentation_of

_LABEL_WIDTH = 112


class Fold(QWidget):
    """A heading that shows or hides a widget.

    Args:
        title: The heading.
        content: What is folded.
        is_open: Whether it starts unfolded.
        bold: Whether the heading is bold.
    """

    def __init__(self, title: str, content: QWidget, is_open: bool = False, bold: bool = True) -> None:
        super().__init__()
        self.content = content
        self.heading = QToolButton(autoRaise=True)
        self._title = title.replace("&", "&&")
        self.heading.setText(self._title)
        self.heading.setCheckable(True)
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._style = f"QToolButton {{ border: none; font-weight: {600 if bold else 400}; }}"
        self.heading.setStyleSheet(self._style)
        self.heading.toggled.connect(self._show_content)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 4 if bold else 0, 0, 0)
        column.setSpacing(3)
        column.addWidget(self.heading)
        column.addWidget(content)
        self.heading.setChecked(is_open)
        self._show_content(is_open)

    def remark(self, text: str) -> None:
        """Say in the heading what is folded away.

        Args:
            text: Such as a count. It goes in brackets after the title, unless it is empty.
        """
        self.heading.setText(f"{self._title} ({text})" if text else self._title)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:  # a style sheet keeps the palette that it met
            self.heading.setStyleSheet(self._style)

    def _show_content(self, shown: bool) -> None:
        self.heading.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)
        self.content.setVisible(shown)


class _Rows(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setVerticalSpacing(4)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, title: str, editor: QWidget, help_text: str) -> None:
        label = QLabel(title, wordWrap=True)
        label.setToolTip(help_text)
        label.setFixedWidth(_LABEL_WIDTH)
        editor.setToolTip(help_text)
        for named in (editor, *editor.findChildren(QLineEdit), *editor.findChildren(ComboBox)):
            named.setAccessibleName(title)
        self.form.addRow(label, editor)


class _Group(Editor):
    #: It has made more editors.
    grown = Signal()

    def parts(self) -> Mapping[str, Editor]:
        """The editors made so far, by their key in a dotted path; an empty key adds nothing to the path."""
        raise NotImplementedError

    def adopt(self, part: Editor) -> None:
        part.edited.connect(self.edited)
        if isinstance(part, _Group):
            part.grown.connect(self.grown)

    def controls(self) -> Iterator[QWidget]:
        for part in self.parts().values():
            yield from part.controls()

    def set_placeholders(self, texts: Mapping[str, str], path: str) -> None:
        for key, part in self.parts().items():
            part.set_placeholders(texts, f"{path}.{key}".strip("."))


class ModelEditor(_Group):
    """Most fields are folded away, and get their editors only when they are shown or asked for."""

    def __init__(self, model: type[Settings], is_outermost: bool = False) -> None:
        super().__init__()
        self._fields = model.model_fields
        self.field_names = list(self._fields)
        self.editors: dict[str, Editor] = {}
        self._fixed = {n: only for n, f in self._fields.items() if (only := _only_choice(f)) is not None}
        self._waiting: dict[str, _Rows] = {}  # where each editor that is yet to be made will go
        self._shown: dict[str, Any] = {}  # what `set_value` last gave
        self._folds: dict[str, Fold] = {}
        common, more = _Rows(), _Rows()
        for name, field in self._fields.items():
            if name in self._fixed:
                continue
            is_folded = presentation_of(field).advanced
            rows = self._waiting[name] = _Rows() if _is_group(field) else more if is_folded else common
            if _is_group(field):
                fold = self._fold(_title(name, field), rows, is_open=not is_folded, bold=is_outermost)
                self._folds[name] = fold
                fold.heading.setToolTip(field.description or "")
                common.form.addRow(fold)
            if not is_folded:
                self._fill(rows)
        if more in self._waiting.values():
            common.form.addRow(self._fold("More", more, bold=False))
        self.add_above_problem(common)
        self.edited.connect(self._say_what_is_folded)

    def parts(self) -> Mapping[str, Editor]:
        return self.editors

    def value(self) -> dict[str, Any]:
        return self._fixed | self._shown | {name: editor.value() for name, editor in self.editors.items()}

    def set_value(self, value: Any) -> None:
        for name in [*self.editors, *self._waiting]:
            field = self._fields[name]
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            self._shown[name] = (value or {}).get(name, to_jsonable_python(default))
            if name in self.editors:
                self.editors[name].set_value(self._shown[name])
        self._say_what_is_folded()

    def locate(self, location: Location) -> Editor:
        name = str(location[0]) if location else ""
        if name in self._waiting:
            self._fill(self._waiting[name])
        return self.editors[name].locate(location[1:]) if name in self.editors else self

    def make_editors(self, folded_too: bool) -> None:
        for rows in dict.fromkeys(self._waiting.values()):
            if folded_too or not rows.isHidden():
                self._fill(rows)

    def _say_what_is_folded(self) -> None:
        """Most sections are empty, and the few in use would look the same."""
        for name, fold in self._folds.items():
            value = self.editors[name].value() if name in self.editors else self._shown.get(name)
            is_on = value is not None and self._fields[name].default is None
            fold.remark(f"{len(value) or ''}" if isinstance(value, list) else "on" * is_on)

    def _fold(self, title: str, rows: _Rows, **looks: bool) -> Fold:
        fold = Fold(title, rows, **looks)
        fold.heading.toggled.connect(self._fill_unfolded)
        return fold

    def _fill_unfolded(self) -> None:
        self.make_editors(folded_too=False)

    def _fill(self, rows: _Rows) -> None:
        for name in [name for name, place in self._waiting.items() if place is rows]:
            del self._waiting[name]
            field = self._fields[name]
            editor = self.editors[name] = make_editor(field.annotation, presentation_of(field))
            if isinstance(editor, KeyedEditor):
                editor.key = name
            if name in self._shown:
                editor.set_value(self._shown[name])
            self.adopt(editor)
            if _is_group(field):
                rows.form.addRow(editor)
            else:
                rows.add(_title(name, field), editor, field.description or "")
        self.grown.emit()


class KindEditor(_Group):
    """One of several models, told apart by a field with a single allowed value, or none at all."""

    def __init__(self, models: Sequence[type[Settings]], optional: bool) -> None:
        super().__init__()
        self._tag = next((n for n, f in models[0].model_fields.items() if _only_choice(f) is not None), None)
        self._models: dict[Any, type[Settings] | None] = {None: None} if optional else {}
        self._models |= {_only_choice(m.model_fields[self._tag]) if self._tag else "on": m for m in models}
        self.box = ComboBox()
        for index, (kind, model) in enumerate(self._models.items()):
            self.box.addItem((model.model_config.get("title") or kind) if model else "none")
            summary = (model.__doc__ or "").strip().partition("\n")[0] if model else ""
            self.box.setItemData(index, summary, Qt.ItemDataRole.ToolTipRole)
        self.box.currentIndexChanged.connect(self._switch)
        rows = _Rows()
        rows.add((self._tag or "use").capitalize(), self.box, "")
        self.add_above_problem(rows)
        self.inner: ModelEditor | None = None

    def parts(self) -> Mapping[str, Editor]:
        return {"": self.inner} if self.inner else {}

    def controls(self) -> Iterator[QWidget]:
        yield self.box
        yield from super().controls()

    def value(self) -> Any:
        return self.inner.value() if self.inner else None

    def set_value(self, value: Any) -> None:
        kind = value.get(self._tag, "on") if value is not None else None
        with QSignalBlocker(self.box):
            self.box.setCurrentIndex(list(self._models).index(kind) if kind in self._models else 0)
        self._rebuild(value)

    def locate(self, location: Location) -> Editor:
        # pydantic puts the kind into the paths of its errors.
        rest = location[1:] if location and location[0] in self._models else location
        return self.inner.locate(rest) if self.inner and location else self

    def _switch(self) -> None:
        self._rebuild({key: item for key, item in (self.value() or {}).items() if item is not None})
        if self.inner:
            self.inner.make_editors(folded_too=True)  # they drop choices that only the other kind had
        self.edited.emit()

    def _rebuild(self, value: Any) -> None:
        if self.inner:
            _discard(self.inner)
        model = list(self._models.values())[self.box.currentIndex()]
        self.inner = ModelEditor(model) if model else None
        if self.inner:
            self.inner.set_value(value)
            self.adopt(self.inner)
            self.add_above_problem(self.inner)


class ListEditor(_Group):
    def __init__(self, make_item: Callable[[], Editor], optional: bool = False) -> None:
        super().__init__()
        self._make_item, self._optional = make_item, optional
        self.items: list[Editor] = []
        self.remove_buttons: list[QPushButton] = []
        self.add_button = QPushButton("Add")
        self.add_button.clicked.connect(self._add)
        self.column.insertWidget(0, self.add_button, alignment=Qt.AlignmentFlag.AlignLeft)

    def parts(self) -> Mapping[str, Editor]:
        return {str(index): item for index, item in enumerate(self.items)}

    def controls(self) -> Iterator[QWidget]:
        yield from (self.add_button, *self.remove_buttons)
        yield from super().controls()

    def value(self) -> list[Any] | None:
        return None if self._optional and not self.items else [item.value() for item in self.items]

    def set_value(self, value: Any) -> None:
        while self.items:
            self._drop(0)
        for item in value or ():
            self._append(item)

    def locate(self, location: Location) -> Editor:
        if location and isinstance(location[0], int) and location[0] < len(self.items):
            return self.items[location[0]].locate(location[1:])
        return self

    def _append(self, value: Any) -> None:
        item, remove = self._make_item(), QPushButton("Remove", flat=True)
        item.set_value(value)
        self.adopt(item)
        remove.clicked.connect(self._remove)
        card = QFrame(frameShape=QFrame.Shape.StyledPanel)
        column = QVBoxLayout(card)
        column.setContentsMargins(4, 4, 4, 0)
        column.setSpacing(0)
        column.addWidget(item)
        column.addWidget(remove, alignment=Qt.AlignmentFlag.AlignRight)
        self.column.insertWidget(len(self.items), card)
        self.items.append(item)
        self.remove_buttons.append(remove)

    def _drop(self, index: int) -> None:
        del self.remove_buttons[index]
        _discard(self.items.pop(index).parentWidget())

    def _add(self) -> None:
        self._append(None)
        self.edited.emit()

    def _remove(self) -> None:
        self._drop(next(i for i, button in enumerate(self.remove_buttons) if button is self.sender()))
        self.edited.emit()


def _discard(widget: QWidget | None) -> None:
    if widget is not None:
        widget.hide()
        if (parent := widget.parentWidget()) and (layout := parent.layout()):
            layout.removeWidget(widget)
        widget.deleteLater()


def _only_choice(field: FieldInfo) -> Any:
    choices = get_args(field.annotation)
    return choices[0] if get_origin(field.annotation) is Literal and len(choices) == 1 else None


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [leaf for member in get_args(annotation) for leaf in _alternatives(member)]
    return [annotation]


def _are_models(kinds: Sequence[Any]) -> bool:
    return all(isinstance(kind, type) and issubclass(kind, Settings) for kind in kinds)


def _kinds(annotation: Any) -> list[Any]:
    return [kind for kind in _alternatives(annotation) if kind is not types.NoneType]


def _is_list_of_models(kinds: Sequence[Any]) -> bool:
    is_list = len(kinds) == 1 and get_origin(kinds[0]) in (list, tuple)
    return is_list and _are_models(_alternatives(get_args(kinds[0])[0]))


def _is_group(field: FieldInfo) -> bool:
    kinds = _kinds(field.annotation)
    return _are_models(kinds) or _is_list_of_models(kinds)


def _title(name: str, field: FieldInfo) -> str:
    return field.title or name.replace("_", " ").capitalize()


def make_editor(annotation: Any, presentation: Presentation) -> Editor:
    kinds = _kinds(annotation)
    optional = types.NoneType in _alternatives(annotation)
    only = kinds[0] if len(kinds) == 1 else None
    if _are_models(kinds):
        return ModelEditor(only) if only and not optional else KindEditor(kinds, optional)
    if _is_list_of_models(kinds):
        return ListEditor(lambda: make_editor(get_args(only)[0], Presentation()), optional)
    if get_origin(only) in (list, tuple):
        return (OptionalListEditor if optional else ValueEditor)(presentation, is_list=True)
    if get_origin(only) is Literal:
        return ChoiceEditor([None] * optional + list(get_args(only)))
    if only is bool:
        return ChoiceEditor([None, True, False]) if optional else FlagEditor()
    if only is Path:
        return PathEditor(presentation)
    if only is str:
        return TextEditor(presentation) if optional else RequiredTextEditor(presentation)
    if any(get_origin(kind) is dict for kind in kinds):
        has_rows = any(get_origin(kind) is tuple and get_origin(get_args(kind)[0]) is tuple for kind in kinds)
        return KeyedEditor(presentation, is_pairwise=has_rows)
    if presentation.slider:
        return SliderEditor(presentation, presentation.slider, whole=only is int)
    return ValueEditor(presentation)
