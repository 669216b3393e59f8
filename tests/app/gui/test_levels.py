import json

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from femtolab.compute.levels import Levels, LevelSettings
from femtolab.errors import InputError
from femtolab.gui.levels import LevelsControl, apply_to_y_axis
from femtolab.gui.live_plot import LivePlot

VALUES = np.linspace(0, 100, 1001)
LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def control(qtbot):
    control = LevelsControl(title="<b>Speed</b>")
    qtbot.addWidget(control)
    control.changed.connect(lambda: control.show_values(VALUES))
    control.resize(130, 420)
    control.show()
    control.show_values(VALUES)
    return control


def limits(control):
    return control.model.levels.low, control.model.levels.high


def type_into(qtbot, field, text):
    field.selectAll()
    qtbot.keyClicks(field, text)
    qtbot.keyClick(field, Qt.Key.Key_Return)


def test_the_mode_box_goes_through_every_mode(qtbot, control):
    sigma = 3 * VALUES.std()
    for expected in ((1, 99), (50 - sigma, 50 + sigma), (-100, 100), (-100, 100)):
        qtbot.keyClick(control.mode_box, Qt.Key.Key_Down)
        assert limits(control) == pytest.approx(expected)
    assert control.show_values([3, 4]) == Levels(-100, 100)


def test_dragging_a_limit_locks_it_and_a_double_click_frees_it(qtbot, control):
    bar = control.bar
    qtbot.mousePress(bar, LEFT, pos=QPoint(20, round(bar.y_of(100))))
    qtbot.mouseMove(bar, QPoint(20, round(bar.y_of(60))))
    assert limits(control) == pytest.approx((0, 60), abs=0.5)
    qtbot.mouseMove(bar, QPoint(20, bar.height() + 50))
    qtbot.mouseRelease(bar, LEFT)
    assert 0 == limits(control)[0] < limits(control)[1] < 2
    assert control.mode_box.currentText() == "Locked"
    qtbot.mouseDClick(bar, LEFT)
    assert limits(control) == (0, 100)


def test_typed_limits(qtbot, control):
    type_into(qtbot, control.high_field, "90%")
    assert limits(control) == pytest.approx((1, 90))
    type_into(qtbot, control.low_field, " -2e1")
    assert limits(control) == pytest.approx((-20, 90))


@pytest.mark.parametrize(
    ("text", "message"),
    [("abc", "not a number"), ("1,5", "decimal point"), ("200", "below"), ("nan", "finite")],
)
def test_a_bad_limit_is_explained_and_changes_nothing(qtbot, control, text, message):
    type_into(qtbot, control.low_field, text)
    assert message in control.problem.text()
    assert (limits(control), control.low_field.text()) == ((0, 100), "0")


def test_a_live_view_does_not_overwrite_what_is_being_typed(qtbot, control):
    control.high_field.selectAll()
    qtbot.keyClicks(control.high_field, "4")
    control.show_values([7, 8])
    assert (control.low_field.text(), control.high_field.text()) == ("7", "4")


def test_scale_scope_and_colour_map_survive_as_json(qtbot, control):
    qtbot.mouseClick(control.log_box, LEFT, pos=QPoint(8, control.log_box.height() // 2))
    for action in control.options.menu().actions():
        if action.data() in ("smoothed", "inferno"):
            action.trigger()
    assert control.model.levels.low == pytest.approx(0.1)
    other = LevelsControl()
    qtbot.addWidget(other)
    other.restore_state(json.loads(json.dumps(control.save_state())))
    assert other.model.settings == LevelSettings(scale="log", scope="smoothed", colour_map="inferno")
    assert other.log_box.isChecked()
    with pytest.raises(InputError, match="newer"):
        other.restore_state({"version": 2})


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_awkward_frames_are_drawn_and_counted(control, scale):
    control.set_settings(LevelSettings(scale=scale))
    for values in ([], [0, 0], [-1.7e308, 1.7e308], [5e-324], [1, 1 + 2e-16], [-3, -2], [np.nan, np.inf]):
        control.show_values(np.array(values))
        assert not control.grab().isNull()
    assert control.nonfinite_label.isVisible()
    assert control.nonfinite_label.text() == "2 NaN/inf"


def test_a_plots_y_axis(qtbot):
    control, plot = LevelsControl(LevelSettings(scale="log"), colours=False), LivePlot("x", "y")
    qtbot.addWidget(control)
    qtbot.addWidget(plot)
    apply_to_y_axis(plot, control.show_values([0, 0.01, 100]))
    assert plot.getAxis("left").logMode
    assert plot.viewRange()[1] == pytest.approx([-2.12, 2.12])
    assert "viridis" not in [action.data() for action in control.options.menu().actions()]
