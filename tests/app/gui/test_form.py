from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field, model_validator
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QDialogButtonBox, QLineEdit, QToolButton

from femtolab.errors import InputError
from femtolab.gui.form import SettingsForm, SettingsPanel
from femtolab.gui.form.grids import Grid
from femtolab.settings import Settings, setting
from tests.app.gui.actions import choose, click, open_dialog, type_into


class Oven(Settings):
    kind: Literal["oven"] = "oven"
    heat: float = setting(1.0, gt=0, unit="K", slider=(0.1, 10), logarithmic=True, help="How hot.")


class Fridge(Settings):
    kind: Literal["fridge"] = "fridge"
    heat: float = setting(0.5, gt=0, help="How warm.")
    shelves: int = setting(2, help="How many.")


Machine = Annotated[Oven | Fridge, Field(discriminator="kind")]


class Timer(Settings):
    start: float = setting(0.0, help="When.")
    end: float | None = setting(None, help="Until when, if ever.")


class Kitchen(Settings):
    alarm: float | Timer = setting(0.0, help="A number, or a table with a key left out.")
    name: str = setting("", help="Any text.")
    size: tuple[int, ...] = setting((1, 2), help="A list.")
    mix: float | tuple[tuple[float, ...], ...] = setting(1.0, help="A number or a matrix.")
    share: dict[str, float] = setting({}, help="A table.")
    guests: tuple[str, ...] = setting((), help="Names.")
    style: Literal["old", "brand_new"] = setting("old", help="A choice.")
    lit: bool = setting(False, help="A flag.")
    plan: Path | None = setting(None, help="A file.")
    seed: int = setting(1, ge=0, advanced=True, help="Folded away.")
    main: Machine = setting(Oven(), help="One of two.")
    spare: Oven | None = setting(None, help="One or none.")
    others: tuple[Machine, ...] = setting((), help="Any number.")

    @model_validator(mode="after")
    def _needs_light(self):
        if self.name == "cellar" and not self.lit:
            raise ValueError("a cellar needs light")
        return self


@pytest.fixture
def panel(qtbot):
    panel = SettingsPanel({"Plain": Kitchen(), "Cold": Kitchen(main=Fridge(), others=[Oven()])})
    qtbot.addWidget(panel)
    panel.show()
    return panel


@pytest.fixture
def form(panel):
    return panel.form


numbers = st.floats(1e-300, 1e300)
words = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5)
machines = st.builds(Oven, heat=numbers) | st.builds(Fridge, heat=numbers, shelves=st.integers())


@given(
    st.builds(
        Kitchen,
        alarm=numbers | st.builds(Timer, start=numbers, end=st.none() | numbers),
        name=words,
        size=st.lists(st.integers(), max_size=3),
        mix=numbers | st.lists(st.lists(numbers, max_size=2), max_size=2),
        share=st.dictionaries(words, numbers, max_size=2),
        guests=st.lists(words, max_size=2),
        style=st.sampled_from(["old", "brand_new"]),
        lit=st.booleans(),
        plan=st.none() | st.just(Path("a b/c.txt")),
        main=machines,
        spare=st.none() | st.builds(Oven, heat=numbers),
        others=st.lists(machines, max_size=2),
    )
)
def test_any_settings_come_back_unchanged(form, settings):
    form.set_value(settings)
    assert form.value() == settings


@pytest.mark.parametrize(
    ("key", "spellings", "expected"),
    [
        ("size", ["3, 4, 5", "3 4 5", "[3,4,5]", " 3,4,5, "], (3, 4, 5)),
        ("mix", ["0.5", ".5", "5e-1", "+0.5", "5E-1"], 0.5),
        ("mix", ["[[1, 2], [2, 3]]"], ((1, 2), (2, 3))),
        ("guests", ["A, B", '"A", "B"', "A,B,", "A B"], ("A", "B")),
        ("seed", ["1000", "1_000", "1e3", "01000"], 1000),
    ],
)
def test_values_are_read_as_people_type_them(form, key, spellings, expected):
    for spelling in spellings:
        type_into(form.editor(key).line, spelling)
        assert getattr(form.value(), key) == expected, spelling


@pytest.mark.parametrize(
    ("path", "text", "problem"),
    [
        ("main.heat", "-1", "should be greater than 0"),
        ("main.heat", "0,5", "should be a valid number"),
        ("main.heat", "nan", "finite"),
        ("main.heat", "", "needs a value"),
        ("size", "1, two", "should be a valid integer"),
        ("seed", "-3", "greater than or equal to 0"),
        ("mix", "[" * 2000, "should be a valid number"),
    ],
    ids=lambda value: value[:9],
)
def test_an_invalid_value_is_marked_in_place_until_it_is_mended(qtbot, form, path, text, problem):
    editor = form.editor(path)
    before = editor.line.text()
    with qtbot.assertNotEmitted(form.changed):
        editor.line.setText(text[:-1])
        qtbot.keyClicks(editor.line, text[-1:] or " ")
        qtbot.keyClick(editor.line, Qt.Key.Key_Return)
    assert problem in editor.problem.text() and editor.problem.isVisible()
    assert form.last_valid == Kitchen()
    with pytest.raises(InputError, match=path.split(".")[-1]):
        form.value()
    with qtbot.waitSignal(form.changed):
        type_into(editor.line, before)
    assert not editor.problem.isVisible()


def test_a_problem_between_fields_is_shown_too(form):
    type_into(form.editor("name").line, "cellar")
    assert form.editor("").problem.text() == "a cellar needs light"
    click(form.editor("lit").box)
    assert form.last_valid.name == "cellar"


def test_changing_a_kind_keeps_the_values_that_both_kinds_have(form):
    type_into(form.editor("main.heat").line, "7")
    choose(form.editor("main").box, "fridge")
    assert form.value().main == Fridge(heat=7)
    choose(form.editor("spare").box, "oven")
    assert form.value().spare == Oven()


def test_items_are_added_and_removed(form):
    others = form.editor("others")
    for heat in "23":
        click(others.add_button)
        type_into(form.editor(f"others.{len(others.items) - 1}.heat").line, heat)
    click(others.remove_buttons[0])
    assert form.last_valid.others == (Oven(heat=3),)


def test_the_slider_and_the_number_follow_each_other(qtbot, form):
    heat = form.editor("main.heat")
    assert (heat.slider.value(), heat.unit.text(), heat.toolTip()) == (500, "K", "How hot.")
    qtbot.keyClick(heat.slider, Qt.Key.Key_End)
    assert form.last_valid.main.heat == 10
    type_into(heat.line, "0.001")
    assert (heat.slider.value(), form.last_valid.main.heat) == (0, 0.001)


def test_scrolling_past_a_control_leaves_it_alone(form):
    for control in (form.editor("style").box, form.editor("main.heat").slider):
        turn = QPoint(0, -120)
        buttons, keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
        event = QWheelEvent(
            QPointF(5, 5), QPointF(), turn, turn, buttons, keys, Qt.ScrollPhase.NoScrollPhase, False
        )
        QApplication.sendEvent(control, event)
    assert form.value() == Kitchen()


def test_presets_fill_the_form_and_are_named_only_while_they_hold(panel, form):
    choose(panel.preset_box, "Cold")
    assert form.value().main == Fridge()
    type_into(form.editor("name").line, "mine")
    assert panel.preset_box.currentIndex() == -1
    type_into(form.editor("name").line, "")
    assert panel.preset_box.currentText() == "Cold"


def test_choosing_the_same_preset_again_clears_an_invalid_edit(panel, form):
    type_into(form.editor("seed").line, "x")
    choose(panel.preset_box, "Plain")
    assert form.value() == Kitchen()


def test_a_folded_field_keeps_its_value_and_joins_a_lock_when_it_is_unfolded(qtbot, form):
    form.set_value(Kitchen(seed=7))
    type_into(form.editor("name").line, "galley")
    assert form.value() == Kitchen(seed=7, name="galley")
    form.lock(True)
    click(next(button for button in form.findChildren(QToolButton) if button.text() == "More"))
    (seed,) = [line for line in form.findChildren(QLineEdit) if line.text() == "7"]
    qtbot.waitUntil(seed.isVisible)
    assert not seed.isEnabled()


def test_a_locked_form_stays_locked_when_it_is_refilled(form):
    form.lock(True, except_for=("main.heat",))
    form.set_value(Kitchen(main=Fridge(), others=[Oven()]))
    paths = ("name", "main.heat", "main.shelves", "others.0.heat")
    assert [path for path in paths if form.editor(path).isEnabled()] == ["main.heat"]
    form.lock(False)
    assert all(form.editor(path).isEnabled() for path in paths)


@pytest.mark.parametrize(
    "text",
    ["80:20", "80 : 20", "A = 80, B = 20", "{A=80,B=20}", "A: 80, B: 20", "A=80 B=20", '{"A": 80; "B": 20}'],
)
def test_a_table_is_read_as_people_type_it(form, text):
    type_into(form.editor("share").line, text)
    assert form.value().share == {"A": 80, "B": 20}


@pytest.mark.parametrize("text", ["A = 0,8, B = 0,2", "A: 1, A: 2", "0.8"])
def test_a_doubtful_table_is_refused_with_the_form_of_one(form, text):
    type_into(form.editor("share").line, text)
    assert "such as {A = 0.8, B = 0.2}" in form.editor("share").problem.text()


def fill_grid(editor, cells):
    """Type into cells, and press OK with the last one still open. Gives the texts that were there."""
    click(editor.grid_button)
    table = (grid := open_dialog(Grid)).table
    texts = [
        [grid._text(row, column) for column in range(table.columnCount())] for row in range(table.rowCount())
    ]
    for place, text in cells.items():
        table.setCurrentCell(*place)
        type_into(table.indexWidget(table.currentIndex()), text, enter=False)
    click(grid.buttons.button(QDialogButtonBox.StandardButton.Ok))
    return texts


def test_types_are_edited_in_a_table_and_pairs_in_a_matrix(qtbot):
    class Mixture(Settings):
        share: dict[str, float] | None = setting(None, help="By type.")
        size: float | tuple[tuple[float, ...], ...] | dict[str, float] = setting(1.0, help="By pair.")

    qtbot.addWidget(form := SettingsForm(Mixture(share={"Na+": 1}, size=((1, 2), (2, 3)))))
    form.show()
    form.name_types(["Cl-", "Na+"], ["share"])
    before = fill_grid(form.editor("share"), {(1, 1): "2", (2, 0): "K", (2, 1): ".5"})
    assert before == [["Na+", "1.0"], ["Cl-", ""], ["", ""]]
    assert form.value().share == {"Na+": 1, "Cl-": 2, "K": 0.5}
    assert fill_grid(form.editor("size"), {(1, 0): "7"}) == [["1.0", "2.0"], ["2.0", "3.0"]]
    assert form.value().size == {"Cl--Cl-": 1, "Cl--Na+": 7, "Na+-Na+": 3}
    form.name_types(["Na+", "Cl-"])
    assert fill_grid(form.editor("size"), {(0, 1): ""}) == [["3.0", "7"], ["7", "1.0"]]
    assert form.value().size == {"Cl--Cl-": 1, "Na+-Na+": 3}
    type_into(form.editor("size").line, "1 0.8; 0.8 0.88")
    assert form.value().size == ((1, 0.8), (0.8, 0.88))


def test_all_values_of_the_types_share_one_table(qtbot):
    class Mixture(Settings):
        share: dict[str, float] | None = setting(None, help="By type.")
        mass: dict[str, float] | None = setting(None, help="By type.", advanced=True)

    qtbot.addWidget(form := SettingsForm(first := Mixture(share={"A": 4, "B": 1}, mass={"b": 2})))
    form.show()
    form.name_types(["A", "B"], ["share", "mass"])
    before = fill_grid(form.editor("share"), {(2, 0): "C", (2, 1): "1", (2, 2): "3"})
    assert before == [["A", "4.0", ""], ["B", "1.0", "2.0"], ["", "", ""]]
    assert form.value() == Mixture(share={"A": 4, "B": 1, "C": 1}, mass={"B": 2, "C": 3})
    form.undo()
    assert form.value() == first


def test_a_drag_of_a_slider_is_undone_in_one_step(form):
    slider = form.editor("main.heat").slider
    slider.setSliderDown(True)
    for position in (600, 700, 1000):
        slider.setValue(position)
    slider.setSliderDown(False)
    assert form.last_valid.main.heat == 10
    form.undo()
    assert form.last_valid == Kitchen() and not form.can_undo


def test_a_number_typed_with_a_unit_becomes_one_in_the_unit_shown(form):
    heat = form.editor("main.heat")
    type_into(heat.line, "25 C")
    assert (heat.line.text(), form.last_valid.main.heat) == ("298.15", 298.15)
    type_into(heat.line, "3 atm")
    assert heat.line.text() == "3 atm" and "not a known unit of temperature" in heat.problem.text()
    form.name_units({"K": "eV"}.get)
    type_into(heat.line, "1 kJ/mol")
    assert form.last_valid.main.heat == pytest.approx(0.01036427)


def test_a_heading_says_what_is_in_its_section(panel):
    def headings():
        return {button.text() for button in panel.findChildren(QToolButton)}

    assert {"Others", "Spare", "Main"} <= headings()
    choose(panel.preset_box, "Cold")
    assert "Others (1)" in headings()
    click(panel.form.editor("others").add_button)
    choose(panel.form.editor("spare").box, "oven")
    assert {"Others (2)", "Spare (on)", "Main"} <= headings()


def test_a_path_shows_its_name_alone_until_it_is_edited(form):
    line = form.editor("plan").line

    def picture(path):
        form.set_value(Kitchen(plan=path))
        return line.grab().toImage()

    assert picture("/one/plan.txt") == picture("/another/plan.txt") != picture("/one/other.txt")
    assert form.value().plan == Path("/one/other.txt")
