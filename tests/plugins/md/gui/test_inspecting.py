import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QColorDialog, QDockWidget

from femtolab.plugins.md import open_trajectory
from femtolab.plugins.md.gui.type_list import COLOUR, RADIUS
from tests.app.gui.actions import LEFT, PLAIN, answer_save_dialog, choose, click, pick, type_into
from tests.plugins.md.analysis.feeding import write_dump
from tests.plugins.md.analysis.surroundings import crystal

CTRL = Qt.KeyboardModifier.ControlModifier
WATER = """water

6 atoms
4 bonds
2 atom types
1 bond types
0 10 xlo xhi
0 10 ylo yhi
0 10 zlo zhi

Masses

1 15.999
2 1.008

Atoms # full

11 7 1 0 2 2 2
12 7 2 0 3 2 2
13 7 2 0 2 2 3
21 9 1 0 9.5 7 7
22 9 2 0 0.5 7 7
23 9 2 0 9.5 7 8

Bonds

1 1 11 12
2 1 11 13
3 1 21 22
4 1 21 23
"""


def from_menu(user, menu, *titles):
    for title in titles:
        menu.popup(QPoint(100, 100))
        inner = next(action.menu() for action in menu.actions() if action.text() == title)
        pick(menu, title)
        menu = inner
    user.settle()


def click_particle(user, row, keys=PLAIN):
    places = np.argwhere(user.shown.picture.particles == row)
    y, x = places[len(places) // 2].tolist()
    QTest.mouseClick(user.view.canvas, LEFT, keys, QPoint(x, y))
    user.settle()
    return user.view.canvas.card.text()


def docks(user):
    return {
        d.windowTitle()
        for d in user.window.findChildren(QDockWidget)
        if "md/" in d.objectName() and not d.isHidden()
    }


def test_a_molecule_is_picked_measured_dressed_and_exported(user, tmp_path, monkeypatch):
    (path := tmp_path / "water.data").write_text(WATER)
    before = docks(user)
    user.open(path)
    assert docks(user) == {"Analysis"} and not user.md.form.isVisible() and not user.md.can_run()
    bar, display = user.view.selection_bar, user.md.viewing.display
    assert click_particle(user, 3).startswith("Particle 21, type 1 (O)\nMolecule: 9\n")
    click_particle(user, 2)
    click_particle(user, 0, CTRL)
    assert click_particle(user, 1, CTRL) == "Distance 13–11: 1\nDistance 11–12: 1\nAngle 13–11–12: 90.00°"
    assert click_particle(user, 0, CTRL) == "Distance 13–12: 1.4142"
    type_into(bar.line, "id == 14")
    user.settle()
    assert user.view.canvas.card.text() == "No particle matches"
    type_into(bar.line, "id == 22")
    user.settle()
    from_menu(user, bar.menu, "Extend to whole molecules")
    assert "Distance 21–22: 1\n" in user.view.canvas.card.text()
    answer_save_dialog(monkeypatch, tmp_path / "one.data")
    from_menu(user, bar.menu, "Export…")
    QTest.keyClick(QApplication.activeModalWidget(), Qt.Key.Key_Return)
    user.finish_job()
    with open_trajectory(tmp_path / "one.data") as written:
        assert (written[0].ids.tolist(), len(written[0].topology.bonds)) == ([21, 22, 23], 2)

    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor(10, 200, 30))
    types, plot = display.types, user.md.analysis.view.plot
    user.until(lambda: "1–1" in plot.curves)
    for column in (COLOUR, RADIUS):
        QTest.mouseClick(types.viewport(), LEFT, pos=types.visualItemRect(types.item(0, column)).center())
        user.settle()
    type_into(types.indexWidget(types.model().index(0, RADIUS)), "1,5")
    user.until(lambda: user.shown.stage.scale.diameters[0] == 3)
    assert user.shown.stage.scene.colours[0, :3].tolist() == [10, 200, 30]
    assert plot.curves["1–1"].opts["pen"].color() == QColor(10, 200, 30)
    click(user.md.card.close_button)
    user.until(lambda: len(user.shown.frame) > 6)
    assert docks(user) == before and user.md.form.isVisible() and user.md.can_run() and not bar.text


def test_a_vacancy_is_found_analysed_and_pictured(user, tmp_path, monkeypatch):
    frame = crystal("fcc", 6, 0.01, vacancies=1)
    table = np.column_stack([np.arange(215) + 1, frame.positions])
    user.open(write_dump(tmp_path / "a.dump", "id x y z", [table], [frame.box.matrix]))
    bar, canvas, results = user.view.selection_bar, user.view.canvas, user.md.analysis.view
    choose(user.view.colour_box, "Crystal structure")
    type_into(bar.line, "structur == fcc")
    user.settle()
    assert "Did you mean 'structure'" in canvas.problem.text()
    assert [label for label, _ in user.shown.stage.legend.entries] == ["fcc  203 (94.4%)", "other  12 (5.6%)"]
    from_menu(user, bar.menu, "Select a structure", "Defects in fcc")
    around = set(user.shown.selected.tolist())
    from_menu(user, bar.menu, "Hide all others")
    assert len(around) == 12 and user.visible_particles() <= around and not canvas.problem.isVisible()

    click(bar.pick)
    QTest.mousePress(canvas, LEFT, pos=QPoint(1, 1))
    QTest.mouseMove(canvas, canvas.rect().bottomRight())
    QTest.mouseRelease(canvas, LEFT, pos=canvas.rect().bottomRight())
    user.until(lambda: set(user.shown.selected.tolist()) == around)
    user.analyse("Coordination")
    from_menu(user, bar.menu, "Analyse only the selection")
    user.until(lambda: results.result and results.result.summary == {"mean": 11})
    state = user.md.save_state()
    QTest.keyClick(canvas, Qt.Key.Key_Escape)
    user.until(lambda: results.result and results.result.summary["mean"] > 11.9)
    user.md.restore_state(state)
    user.until(lambda: results.result and results.result.summary == {"mean": 11})
    user.settle()

    answer_save_dialog(monkeypatch, tmp_path / "vacancy.png")
    from_menu(user, user.view.save_menu, "Image…")
    dialog = QApplication.activeModalWidget()
    for box, pixels in zip(dialog.sides, ("300", "200"), strict=True):
        type_into(box, pixels, enter=False)
    choose(dialog.background, "Black")
    click(dialog.legend)
    type_into(dialog.caption, "A vacancy")
    user.until(lambda: not user.md.saving.images.busy)
    saved = np.array(Image.open(tmp_path / "vacancy.png"))
    assert saved.shape == (200, 300, 3) and not saved[-40:, :40].any() and saved[5:20, 10:60].max() > 150


def test_motion_is_shown_from_any_frame(replay):
    display = replay.md.viewing.display
    assert {"Temperature", "Pressure"} <= docks(replay) and "Energy" not in docks(replay)
    choose(replay.view.colour_box, "Displacement")
    replay.view.timeline.set_frame(8)
    replay.settle()
    type_into(display.reference, "6")
    type_into(display.numbers["trail"], "3")
    choose(display.wrap_box, "Unwrapped")
    replay.settle()
    assert replay.shown.levels.high == pytest.approx(2, rel=1e-5)
    assert replay.shown.stage.legend.notes == ("Since step 600",)
    assert len(replay.shown.stage.scene.rods.owners) == 3 * 64
    assert replay.shown.stage.scene.drawn()[0][:, 0].max() == pytest.approx(11, rel=1e-5)


def test_the_ids_of_a_real_file(user, reference_data):
    user.open((reference_data / "md/lammps/solvated.lmp").resolve())
    type_into(user.view.selection_bar.line, "id == 1")
    user.settle()
    assert user.view.canvas.card.text().startswith(
        "Particle 1, type 11 (Zn)\nMolecule: 1\nPosition: 4.253, 12.759"
    )
    assert len(set(user.view.type_colours.values())) == 11
    plot = user.md.analysis.view.plot
    user.until(lambda: user.md.analysis.view.result)
    choose(user.md.analysis.view.plot_box, "g(r) around 10")
    user.until(
        lambda: plot.legend.sceneBoundingRect().bottom() <= plot.getViewBox().sceneBoundingRect().top()
    )
