import csv
import gc
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor, QImage, QPainter, QPalette
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QMenu

from femtolab.errors import InputError
from femtolab.gui import theme
from femtolab.gui.live_plot import LivePlot, ask_save_path
from tests.app.gui.actions import answer_save_dialog


@pytest.fixture
def plot(qtbot):
    plot = LivePlot("Time (τ)", "<b>Energy</b>")
    qtbot.addWidget(plot)
    plot.resize(320, 200)
    plot.show()
    return plot


def export_from_menu(plot, kind, path, monkeypatch):
    answer_save_dialog(monkeypatch, path)
    plot.customContextMenuRequested.emit(QPoint(50, 50))
    menu = next(menu for menu in plot.findChildren(QMenu) if menu.isVisible())
    next(action for action in menu.actions() if f"Export {kind}" in action.text()).trigger()
    menu.close()


def test_csv_holds_every_point_and_no_formula(plot, tmp_path, monkeypatch):
    x = np.arange(20_000) / 7
    plot.set_curve("long", x, np.sin(x))
    plot.set_curve("=short", [1, 2], [np.nan, -4])
    plot.setLogMode(y=True)
    export_from_menu(plot, "CSV", tmp_path / "plot", monkeypatch)
    header, *rows = csv.reader((tmp_path / "plot.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["Time (τ)", "long", "Time (τ) of =short", "'=short"]
    np.testing.assert_array_equal(np.array([row[:2] for row in rows], float).T, [x, np.sin(x)])
    assert [row[3] for row in rows[:3]] == ["nan", "-4.0", ""]


def test_pictures_show_the_curve_and_the_labels_as_typed(plot, tmp_path, monkeypatch):
    plot.set_curve("line", np.arange(600), np.arange(600) % 50)
    export_from_menu(plot, "PNG", tmp_path / "plot.png", monkeypatch)
    image = QImage(str(tmp_path / "plot.png"))
    row = [image.pixelColor(x, 90) for x in range(image.width())]
    assert sum(colour.blue() - colour.red() > 150 for colour in row) >= 12  # one for each tooth
    export_from_menu(plot, "SVG", tmp_path / "plot.svg", monkeypatch)
    drawing = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert "<b>Energy</b>" in "".join(drawing.itertext())
    assert any(element.get("stroke") == theme.SERIES_COLOURS[0] for element in drawing.iter())


def test_a_bad_place_to_export_is_named(plot, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"not as '\.bmp'"):
        plot.export(tmp_path / "plot.bmp")
    for kind in ("png", "svg", "csv"):
        with pytest.raises(OSError, match="missing does not exist"):
            plot.export(tmp_path / "missing" / f"plot.{kind}")
    (tmp_path / "kept.csv").write_text("mine")
    answer_save_dialog(monkeypatch, tmp_path / "kept")
    with pytest.raises(InputError, match="exists"):
        ask_save_path(plot, "Export", "plot.csv")


@pytest.mark.parametrize("values", [[], [3.0], [3.0] * 9, [np.nan] * 9, [1, np.inf, 2, -np.inf, np.nan, 3]])
def test_awkward_values_leave_a_usable_plot(plot, values):
    plot.set_curve("awkward", np.arange(len(values)), values)
    plot.grab()
    low, high = plot.viewRange()[1]
    assert np.isfinite([low, high]).all() and low < high
    assert all(low <= value <= high for value in values if np.isfinite(value))


def test_the_plot_follows_a_dark_palette(qtbot, plot):
    light = QApplication.palette()
    QApplication.setPalette(QPalette(QColor("#303030")))
    try:
        qtbot.waitUntil(lambda: plot.grab().toImage().pixelColor(1, 1).lightness() < 80)
    finally:
        QApplication.setPalette(light)


def test_hundreds_of_updates_neither_crash_nor_leak(plot):
    """PySide6 6.12.0 crashes within 100."""
    random, objects = np.random.default_rng(0), []
    for update in range(250):
        if update % 50 == 0:
            plot.clear_curves()
            gc.collect()
            objects.append(len(plot.scene().items()))
        for name in ("a", "b"):
            plot.set_curve(name, np.arange(update + 1), random.normal(size=update + 1).cumsum())
        plot.repaint()
        QApplication.processEvents()
    assert len(set(objects[1:])) == 1
    assert len(plot.legend.items) == 2


@pytest.mark.parametrize(
    ("low", "high"), [(0.004, 0.26), (0.5, 9), (1024, 9500), (2000, 2300), (2010.6, 2011.6), (1e-3, 1e4)]
)
def test_a_logarithmic_axis_has_labels_that_do_not_overlap(plot, low, high):
    plot.set_curve("a", [low, high], [1, 2])
    plot.setLogMode(x=True)
    axis = plot.getAxis("bottom")
    axis.setTickDensity(0.5)
    picture = plot.grab()
    with QPainter(picture) as painter:
        labels = sorted(axis.generateDrawSpecs(painter)[2], key=lambda label: label[0].left())
    assert len({text for _, _, text in labels}) == len(labels) >= 2
    assert all(left[0].right() <= right[0].left() for left, right in pairwise(labels))


def test_the_legend_shrinks_when_a_long_name_goes(plot):
    plot.set_curve("a", [0, 1], [0, 1])
    QApplication.processEvents()
    narrow = plot.legend.width()
    plot.set_curve("a name that is much longer than the other", [0, 1], [1, 0])
    QApplication.processEvents()
    assert plot.legend.width() > 2 * narrow
    plot.remove_curve("a name that is much longer than the other")
    QApplication.processEvents()
    assert plot.legend.width() == pytest.approx(narrow)


@pytest.mark.parametrize("height", [160, 400])
def test_a_long_upright_name_lies_between_the_pin_and_the_foot(plot, height):
    plot.resize(400, height)
    plot.grab()
    plot.set_labels("Time (fs)", "Absorption coefficient (cm⁻¹)")
    name = plot.mapFromScene(plot.getAxis("left").label.sceneBoundingRect()).boundingRect()
    assert plot.pin_button.height() - 1 <= name.top() and name.bottom() <= plot.height() + 1


def blue_pixels(image):
    pixels = np.asarray(image.constBits()).reshape(image.height(), -1, 4).astype(int)
    return np.argwhere(pixels[..., 0] - pixels[..., 2] > 60)


def test_a_narrow_range_far_from_zero_is_drawn_alike_in_svg_and_png(plot, tmp_path):
    x = 6360 + np.linspace(0, 0.02, 41)
    plot.set_curve("peak", x, 1e-20 / (1 + ((x - 6360.007) / 0.002) ** 2))
    plot.grab()
    for kind in ("svg", "png"):
        plot.export(tmp_path / f"plot.{kind}")
    drawn = QImage(str(tmp_path / "plot.png"))
    vector = drawn.copy()
    with QPainter(vector) as painter:
        QSvgRenderer(str(tmp_path / "plot.svg")).render(painter)
    apart = np.linalg.norm(blue_pixels(drawn)[:, None] - blue_pixels(vector), axis=2)
    assert len(apart) > 200 and max(apart.min(0).max(), apart.min(1).max()) < 3


@pytest.mark.parametrize("count", [4000, 20_000])
def test_a_nearly_level_curve_has_no_gaps(plot, count):
    plot.set_curve("total", np.arange(count), np.random.default_rng(0).normal(0, 0.002, count))
    plot.setYRange(-3, 3)
    plot.legend.hide()
    plot.grab()
    columns = np.unique(blue_pixels(plot.viewport().grab().toImage())[:, 1])
    assert len(columns) > 100 and (np.diff(columns) == 1).all()
