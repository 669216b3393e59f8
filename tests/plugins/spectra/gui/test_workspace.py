import json
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox, QFileDialog

from femtolab.compute.workloads import Tuning
from femtolab.gui.form import Fold
from femtolab.jobs import Progress
from femtolab.plugins.spectra import FitSettings, read_calculation, read_fit
from femtolab.plugins.spectra.gui.plot import SpectrumPlot, Style
from femtolab.plugins.spectra.scene import Curve
from femtolab.runs import kept_runs
from tests.app.gui.actions import pick_on_plot
from tests.plugins.spectra.reference import calculation_for, exact_coefficient, par_text, random_lines
from tests.plugins.spectra.test_absorbers import cia_text
from tests.plugins.spectra.test_released import FIRST, holds

SMALL = calculation_for(2170, 2180, 0.004, lines="builtin:CO")


class User:
    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window
        self.workspace = window.show_workspace("spectra")
        self.form, self.view, self.panel = (
            self.workspace.panel.form,
            self.workspace.view,
            self.workspace.panel,
        )

    def wait(self):
        self.qtbot.waitUntil(
            lambda: not self.workspace.live.busy and not self.workspace.job.active, timeout=60_000
        )
        return self.workspace.spectrum

    def click(self, widget):
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)
        return self.wait()

    def pick(self, *titles):
        pick_on_plot(self.view.plot, *titles)
        return self.wait()

    def type(self, path, text):
        line = self.form.editor(path).line
        line.selectAll()
        self.qtbot.keyClicks(line, text)
        self.qtbot.keyClick(line, Qt.Key.Key_Return)
        return self.wait()

    def answer(self, text):
        bar = self.view.question
        assert bar.isVisible() and not bar.button.isEnabled()
        if bar.box.isEditable():
            self.qtbot.keyClicks(bar.box, text)
        else:
            bar.box.setCurrentIndex(bar.box.findText(text, Qt.MatchFlag.MatchStartsWith))
        return self.click(bar.button)

    def open(self, path):
        self.window.open_file(path)
        return self.wait()


@pytest.fixture
def user(qtbot, window):
    user = User(qtbot, window)
    user.form.set_value(SMALL)
    user.wait()
    return user


def test_it_starts_on_a_spectrum_and_follows_the_newest_slider_position(qtbot, window):
    user = User(qtbot, window)
    first = user.wait()
    assert (
        "Computed" in user.workspace.details.lists.text() and "spread" in user.workspace.details.stages.text()
    )
    assert (
        user.view.plot.curves["Calculated"].yData.max()
        == first.absorbance.max()
        == user.view.levels.model.levels.high
    )

    scenes = []
    user.workspace.live.ready.connect(scenes.append)
    for _ in range(30):
        qtbot.keyClick(user.form.editor("temperature").slider, Qt.Key.Key_PageUp)
    assert user.wait().calculation.temperature == user.form.value().temperature > 2000
    assert len(scenes) <= 2


def test_problems_are_shown_until_they_are_mended(user):
    assert user.type("temperature", "9500") is None
    assert "1 to 9000 K" in user.view.notice.text() and not user.view.plot.curves
    assert user.type("temperature", "900").calculation.temperature == 900 and user.view.notice.isHidden()
    user.type("window.step", "0.5")
    assert "A step of" in user.view.notice.text()


def test_axes_keep_the_zoom_and_hover_names_the_line(user):
    view, plot = user.view, user.view.plot
    plot.show_range(2172, 2174)
    view.unit_box.setCurrentIndex(1)
    for box in (view.levels.log_box, view.log_x_box):
        user.qtbot.keyClick(box, Qt.Key.Key_Space)
        user.wait()
    assert plot.visible_range() == pytest.approx((2172, 2174)) and plot.getAxis("left").logMode
    assert plot.labels[0] == "Wavelength (nm)"
    box = plot.getViewBox()
    plot.scene().sigMouseMoved.emit(
        box.mapViewToScene(QPointF(np.log10(1e7 / 2172.759), np.mean(box.viewRange()[1])))
    )
    assert "(1) ← (0) R 7" in view.hover.text()
    user.click(view.whole_button)
    assert plot.visible_range() == pytest.approx((2170, 2180))


def test_a_million_points_keep_their_peaks_and_export_whole(qtbot):
    x, y = np.linspace(2000, 2300, 10**6), np.zeros(10**6)
    y[[123_457, 654_321]] = 5, -3
    plot = SpectrumPlot("y")
    qtbot.addWidget(plot)
    plot.show_range(2000, 2300)
    plot.show_curves([(Curve("a", x, y), Style("red", 0))])
    drawn = plot.curves["a"].yData
    assert (drawn.min(), drawn.max()) == (-3, 5) and len(drawn) < 4000
    assert [len(column) for column in plot.table().values()] == [10**6] * 2


def test_check_export_and_script_give_what_is_shown(user, tmp_path, monkeypatch):
    user.click(user.panel.check_button)
    assert float(user.workspace.details.outcome.text().split()[4]) < 1e-3
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "out.h5"), ""))
    shown = user.click(user.view.export_button)
    assert read_calculation(tmp_path / "out.h5") == SMALL
    exec(user.workspace.script(), names := {})
    np.testing.assert_array_equal(names["spectrum"].absorbance, shown.absorbance)

    (tmp_path / "run.toml").write_text(user.workspace.settings_toml())
    for name in ("out.h5", "run.toml"):
        user.type("pressure", "3")
        assert user.open(tmp_path / name).calculation == SMALL


def test_opened_lists_become_gases_and_a_bad_one_changes_nothing(user, par_file, tmp_path):
    assert user.open(par_file) is None  # its strong lines run up to both ends, which the window asks about
    assert user.answer("Use only").calculation.window.start == 2100
    (tmp_path / "water.par").write_text(par_text(random_lines(9, 2101, 2109), molecule=1))
    both = user.open(tmp_path / "water.par")
    assert [lines.molecule for lines in both.lines] == ["CO", "H2O"]
    (tmp_path / "other.txt").write_text(par_file.read_text()[:127])
    assert user.open(tmp_path / "other.txt") is both and "CDSD" in user.window.banner.label.text()


def test_files_dropped_together_all_open_and_keep_a_gas_that_is_not_drawn(user, par_file, tmp_path):
    user.form.set_value(calculation_for(2100, 2110, 0.004, lines=par_file, temperature=9500))
    assert user.wait() is None
    for molecule in (1, 2):
        (tmp_path / f"{molecule}.par").write_text(par_text(random_lines(9, 2101, 2109), molecule))
    (tmp_path / "m.csv").write_text("2102,0\n2103,1\n2104,0\n")
    for name in ("1.par", "m.csv", "2.par"):
        user.window.open_file(tmp_path / name)
    user.wait()
    assert [path.name for path in user.workspace.files()] == ["co.par", "1.par", "2.par", "m.csv"]


def test_download_opens_the_lines(user, hitran):
    user.click(user.panel.download_fold.heading)
    assert len(user.click(user.panel.download_button).lines[0]) == 40


@pytest.mark.thorough
def test_a_measurement_is_compared_fitted_and_stored_with_the_pins(user, tmp_path):
    truth = user.type("temperature", "1400")
    user.pick("Pin the curve")
    rows = np.c_[truth.wavenumber, truth.transmittance][200:-200:2]
    np.savetxt(tmp_path / "m.csv", rows, delimiter=";", header="cm-1;Transmittance", comments="")
    user.type("temperature", "1000")
    user.open(tmp_path / "m.csv")
    assert user.view.quantity == "transmittance" and user.view.residual_plot.isVisible()
    assert np.abs(user.view.scene.residual.values).max() > 0.05

    assert user.click(user.panel.fit_button).calculation.temperature == pytest.approx(1400, abs=2)
    assert "±" in user.workspace.details.outcome.text() and user.form.editor("pressure").isEnabled()
    assert len(user.view.plot.curves) == 4

    user.view.plot.show_range(2172, 2174)
    state = json.loads(json.dumps(user.workspace.save_state()))
    assert user.workspace.files() == [tmp_path / "m.csv", user.workspace.fits.path]
    user.pick("Remove all pinned curves")
    user.view.set_quantity("radiance")
    user.form.set_value(SMALL.replace(window={}))
    user.workspace.restore_state(state)
    user.wait()
    assert user.workspace.save_state() == state
    np.testing.assert_array_equal(user.view.scene.pinned[0].values, truth.transmittance)


def test_a_pinned_spectrum_follows_the_quantity_and_goes_by_the_same_menu(user, tmp_path):
    first, plot = user.pick("Pin the curve"), user.view.plot
    user.pick("Pin the curve")
    user.type("temperature", "1400")
    user.view.set_quantity("radiance")
    user.wait()
    name = "1: 1000 K, 1 bar, 1 cm, 0.1 CO"
    assert list(plot.curves) == ["Calculated", name] and not plot.pins.all
    np.testing.assert_array_equal(plot.curve_points(name)[1], first.radiance)

    state = user.workspace.save_state()
    state["pins"].append(calculation_for(2100, 2101, 0.01, lines=tmp_path / "gone.par").to_dict())
    user.workspace.restore_state(state)
    user.wait()
    user.pick("Remove a pinned curve", "2: 1000 K, which cannot be drawn")
    assert len(user.workspace.pins) == 1
    plot.pin("copy", [2171, 2172], [0, 0])
    user.pick("Remove all pinned curves")
    assert list(plot.curves) == ["Calculated"] and not (user.workspace.pins or plot.pins.all)


def test_the_first_releases_state_is_restored_whole(user):
    state = json.loads((FIRST / "workspace.json").read_text())
    user.workspace.restore_state(state)
    assert user.wait().calculation == read_calculation(FIRST / "calculation.toml")
    assert holds(user.workspace.save_state(), state | {"version": 2}) and len(user.view.scene.pinned) == 1


def test_tune_offers_the_current_spectrum(user, monkeypatch):
    offered = []

    def tune(workload, device):
        offered.append(workload.title)
        yield Tuning(Progress(1, 1), workload.default, 1.0, 1.0)

    monkeypatch.setattr("femtolab.gui.workspace.tune", tune)
    before = user.workspace.spectrum
    assert user.click(user.panel.tune_button) is not before
    assert offered == ["Spectrum of 12,663 lines of CO at 2,501 points"]


def test_the_window_asks_what_a_file_leaves_open(user, tmp_path):
    truth = user.type("temperature", "1400")
    rows = np.c_[1e7 / truth.wavenumber, truth.wavenumber * 0, 100 * truth.absorption_coefficient][::4]
    np.savetxt(tmp_path / "m.csv", rows, delimiter=",", header="Wavelength,Dark,Signal", comments="")
    user.type("temperature", "1000")
    user.open(tmp_path / "m.csv")
    assert "Which holds the values" in user.view.question.label.text() and user.view.scene.measured is None
    for answer in ("Signal", "Absorption", "Wavelength (nm", "m-1"):
        user.answer(answer)
    assert user.view.question.isHidden() and user.view.quantity == "absorption_coefficient"
    assert user.click(user.panel.fit_button).calculation.temperature == pytest.approx(1400, abs=2)
    assert "held fixed: pressure 1 bar" in user.workspace.details.outcome.text()

    (tmp_path / "slit.txt").write_text("-0.2 0\n0 1\n0.2 0\n")
    user.form.set_value(SMALL.replace(slit={"shape": "measured", "file": tmp_path / "slit.txt"}))
    assert user.wait() is None and user.answer("Wavenumber").calculation.slit.unit == "cm-1"


def test_the_window_asks_before_it_goes_beyond_a_list(user, tmp_path):
    (tmp_path / "cut.par").write_text(par_text(random_lines(200, 2050, 2250)))
    user.form.set_value(SMALL.replace(window={"start": 2000, "stop": 2300, "step": 0.02}))
    assert user.open(tmp_path / "cut.par").wavenumber[0] >= 2050 and user.view.question.isHidden()
    assert user.type("window.stop", "2280") is None
    assert user.answer("Use only").wavenumber[-1] == pytest.approx(2280)
    assert not user.open(tmp_path / "cut.par").calculation.partial_lists


def test_a_failed_fit_says_so_and_an_export_spares_the_measurement(user, tmp_path, monkeypatch):
    user.form.set_value(SMALL.replace(slit={"shape": "gaussian", "width": 0.5}))
    truth = user.wait()
    np.savetxt(tmp_path / "m.csv", np.c_[truth.wavenumber, truth.absorbance][::4], header="cm-1 -ln(T)")
    user.form.set_value(SMALL)
    user.open(tmp_path / "m.csv")
    user.click(user.panel.fit_button)
    assert (
        "does not describe" in user.view.notice.text() and "no slit" in user.workspace.details.outcome.text()
    )
    assert user.form.value() == SMALL

    before = (tmp_path / "m.csv").read_bytes()
    (tmp_path / "other.csv").hardlink_to(tmp_path / "m.csv")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "other.csv"), ""))
    user.click(user.view.export_button)
    assert "also the input" in user.window.banner.label.text()
    assert (tmp_path / "other.csv").read_bytes() == before


def test_a_logarithmic_axis_and_an_export_have_true_wings(user, par_file, tmp_path, monkeypatch):
    user.form.set_value(calculation_for(2100, 2102, None, lines=par_file, pressure=1e-6))
    linear = user.wait()
    exact = exact_coefficient(linear.lines[0], linear.calculation, linear.wavenumber)
    assert not linear.has_true_wings and "step 0.002" in user.workspace.details.lists.text()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "out.h5"), ""))
    user.click(user.view.export_button)
    user.pick("Pin the curve")
    user.qtbot.keyClick(user.view.levels.log_box, Qt.Key.Key_Space)
    user.click(user.panel.check_button)
    with h5py.File(tmp_path / "out.h5") as file:
        for values in (file["absorbance"][:], user.view.scene.curve.values, user.view.scene.pinned[0].values):
            np.testing.assert_allclose(values, exact, rtol=5e-3)
    assert "of the value in the absorbance" in user.workspace.details.outcome.text()


def test_a_first_release_session_keeps_the_meaning_of_its_files(user, tmp_path):
    (tmp_path / "m.txt").write_text("2172 0.1\n2173 0.2\n2174 0.1\n")
    state = json.loads((FIRST / "workspace.json").read_text())
    state["settings"]["slit"] = {"shape": "measured", "file": str(tmp_path / "m.txt")}
    state["fit"] |= {"file": str(tmp_path / "m.txt"), "quantity": "radiance"}
    user.workspace.restore_state(state)
    assert user.wait().calculation.slit.unit == "cm-1" and user.view.question.isHidden()
    assert user.view.scene.measured.values.tolist() == [0.1, 0.2, 0.1]
    user.workspace.restore_state(state | {"version": 2})
    assert user.wait() is None and user.view.question.isVisible()


def measure(user, path, temperature, unit="cm-1"):
    truth = user.type("temperature", str(temperature))
    x = truth.wavenumber if unit == "cm-1" else 1e7 / truth.wavenumber
    np.savetxt(path, np.c_[x, truth.transmittance][::4], header=f"{unit} Transmittance")


def test_a_fit_is_kept_exported_on_its_axis_and_reopened_without_its_file(user, tmp_path, monkeypatch):
    measure(user, tmp_path / "m.txt", 1400, "nm")
    user.type("temperature", "1000")
    user.open(tmp_path / "m.txt")
    user.click(user.panel.fit_button)
    fit, figures = user.workspace.fit, user.workspace.details.outcome.text()
    (kept,) = kept_runs()
    assert kept.kind == "spectra.fit" and kept.summary.startswith("Temperature 1")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "out.csv"), ""))
    user.click(user.view.export_button)
    assert (tmp_path / "out.csv").read_text().startswith("Wavelength (nm)")
    assert read_fit(tmp_path / "out.csv").estimates == fit.estimates
    user.click(user.view.spectrum_button)
    assert "\nWavelength (nm),Wavenumber" in (tmp_path / "out.csv").read_text()

    state = json.loads(json.dumps(user.workspace.save_state()))
    (tmp_path / "m.txt").unlink()
    for reopen in (lambda: user.workspace.restore_state(state), lambda: user.window.open_file(kept.path)):
        user.panel.fit_form.set_value(FitSettings())
        assert user.type("temperature", "700") and user.view.scene.measured is None
        reopen()
        assert user.wait().calculation.temperature == fit.calculation.temperature
        assert user.workspace.details.outcome.text() == figures and not user.view.scene.problems
        np.testing.assert_array_equal(user.view.scene.residual.values, fit.residual)
    user.type("temperature", "1200")
    assert user.workspace.fit is None and user.view.scene.measured is not None
    assert user.click(user.panel.fit_button).calculation.temperature == pytest.approx(1400, abs=2)


def test_an_emission_spectrum_in_nm_is_shown_as_its_file_has_it(user, tmp_path):
    user.form.set_value(SMALL.replace(slit={"shape": "gaussian", "width": 0.5}))
    truth = user.wait()
    rows = np.c_[1e7 / truth.wavenumber, truth.radiance * truth.wavenumber**2 / 1e4][:500]
    np.savetxt(tmp_path / "m.csv", rows, delimiter=",", header="Wavelength (nm),Radiance (mW/cm2/sr/nm)")
    shown = user.open(tmp_path / "m.csv").calculation
    assert (shown.window.unit, shown.window.start, shown.slit.unit) == ("nm", 4604.06, "cm-1")
    scene = user.view.scene
    assert user.view.plot.labels == ("Wavelength (nm)", "Radiance (W/(cm² sr nm))")
    np.testing.assert_allclose(scene.measured.values, rows[:, 1] / 1e3)
    assert np.nanmax(np.abs(scene.residual.values)) < 2e-3 * scene.curve.values.max()
    assert not user.panel.fit_form.editor("file").visibleRegion().isEmpty()
    user.panel.fit_form.editor("scale").findChild(QCheckBox).click()
    assert user.panel.fit_form.value().scale and not user.panel.fit_form.value().mole_fraction


def test_a_series_is_plotted_with_its_failure_and_a_click_shows_a_frame(user, tmp_path, monkeypatch):
    (folder := tmp_path / "scans").mkdir()
    for number, temperature in ((1, 900), (3, 1300)):
        measure(user, folder / f"scan{number}.txt", temperature)
    (folder / "scan2.txt").write_text("lost")
    assert user.open(folder) and user.view.scene.measured
    user.panel.fit_form.set_value(FitSettings(interval=0.5))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    user.click(user.panel.folder_button)
    user.click(user.panel.fit_button)
    view = user.workspace.details.series
    assert view.isVisible() and view.plot.labels == ("Time (s)", "Temperature (K)")
    np.testing.assert_allclose(view.plot.curves["Estimate"].yData, [900, np.nan, 1300], rtol=2e-3)
    assert (
        view.plot.curves["Failed"].xData.tolist() == [0.5] and kept_runs()[0].summary == "3 spectra, 1 failed"
    )
    place = view.plot.mapFromScene(view.plot.getViewBox().mapViewToScene(QPointF(0.1, 1100)))
    user.qtbot.mouseClick(view.plot.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert user.wait().calculation.temperature == pytest.approx(900, abs=2) and user.view.scene.fitted
    user.qtbot.keyClick(view.frame_box, Qt.Key.Key_Up)
    user.wait()
    assert "scan2.txt has no row" in user.view.notice.text() and not user.view.scene.measured


def test_each_gas_has_a_curve_and_the_lines_in_view_are_listed(user, tmp_path):
    (tmp_path / "water.par").write_text(par_text(random_lines(9, 2171, 2179), molecule=1))
    user.form.set_value(SMALL.replace(gases=[{}, {"lines": tmp_path / "water.par"}]))
    total = user.wait()
    assert list(user.view.plot.curves) == ["Calculated", "CO", "H2O"]
    np.testing.assert_allclose(sum(part.values for part in user.view.scene.parts), total.absorbance)
    details = user.workspace.details
    user.qtbot.mouseClick(
        details.tabBar(), Qt.MouseButton.LeftButton, pos=details.tabBar().tabRect(1).center()
    )
    user.view.plot.show_range(2172.7, 2172.8)
    user.wait()
    model = details.lines.model
    rows = [[model.text(row, column) for column in range(3)] for row in range(model.rowCount())]
    assert ["2172.7592", "(12C)(16O)", "(1) ← (0) R 7"] in rows and all("2172.7" in row[0] for row in rows)
    assert sum(
        len(curve.xData) for curve in user.view.sticks.curves.values() if curve.xData is not None
    ) == 2 * len(rows)
    for _ in range(2):
        user.qtbot.keyClick(user.view.log_x_box, Qt.Key.Key_Space)
        user.wait()
        assert user.view.sticks.viewRange()[0] == pytest.approx(user.view.plot.viewRange()[0])
    user.qtbot.keyClick(user.view.parts_box, Qt.Key.Key_Space)
    user.wait()
    assert list(user.view.plot.curves) == ["Calculated"]


def test_an_opened_table_joins_the_gases_and_the_window_asks_about_its_temperature(user, tmp_path):
    (tmp_path / "pair.cia").write_text(
        cia_text("CO-N2").replace(" 900.", "2100.").replace(" 930.", "2150.").replace("1000.", "2200.")
    )
    assert user.open(tmp_path / "pair.cia") is None
    assert list(user.answer("Use the nearest").parts) == ["CO", "CO-N2"]
    assert "with 0.1 of CO, with 0.7028 of N2" in user.workspace.details.lists.text()


def test_another_unit_keeps_the_range_and_a_slider_heats_the_vibration(user):
    user.qtbot.keyClick(user.form.editor("window.unit").box, Qt.Key.Key_Down)
    before = user.wait()
    assert before.calculation.window.start == pytest.approx(1e7 / 2180) and user.view.plot.unit == "nm"
    assert user.form.editor("window.start").unit.text() == "nm"
    user.qtbot.keyClick(user.form.editor("vibrational_temperature").slider, Qt.Key.Key_End)
    assert user.wait().radiance.max() > 3 * before.radiance.max()


def test_a_fit_is_saved_as_one_figure_of_the_kind_that_is_chosen(user, tmp_path, monkeypatch):
    measure(user, tmp_path / "m.txt", 1400)
    user.open(tmp_path / "m.txt")
    user.click(user.panel.fit_button)

    def choose_svg(_parent, _title, _name, kinds):
        return str(tmp_path / "report"), next(kind for kind in kinds.split(";;") if "SVG" in kind)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", choose_svg)
    user.click(user.view.export_button)
    words = "".join(ElementTree.parse(tmp_path / "report.svg").getroot().itertext())
    for part in ("m.txt", "Residual", f"temperature: {user.workspace.fit.estimates['temperature']}"):
        assert part in words


def test_a_line_list_that_is_opened_after_a_measurement_leaves_the_range_on_the_data(
    user, par_file, tmp_path
):
    (tmp_path / "m.txt").write_text("cm-1 Transmittance\n2100 0.9\n2100.01 0.8\n2100.02 0.9\n")
    user.open(tmp_path / "m.txt")
    window = user.form.value().window
    user.open(par_file)
    assert user.form.value().gases[0].lines == par_file and user.form.value().window == window


def test_the_form_says_when_a_gas_has_its_own_vibrational_temperature(user):
    hint = user.form.editor("vibrational_temperature").line.placeholderText
    (more,) = (
        fold for fold in user.form.editor("gases.0").findChildren(Fold) if "More" in fold.heading.text()
    )
    before = user.click(more.heading)
    assert hint() == "in equilibrium"
    user.type("gases.0.vibrational_temperature", "3000")
    assert user.click(more.heading).radiance.max() > 3 * before.radiance.max()
    assert not user.form.editor("gases.0.vibrational_temperature").isVisible() and hint() == "set in gas 1"
    user.form.undo()
    assert user.wait().calculation == before.calculation and hint() == "in equilibrium"


def test_a_spectrum_over_frequency_is_asked_about_drawn_and_fitted(user, tmp_path):
    truth = user.type("temperature", "1400")
    rows = np.c_[29.9792458 * truth.wavenumber, truth.transmittance][::4]
    np.savetxt(tmp_path / "m.txt", rows, header="Frequency Transmittance")
    user.form.set_value(SMALL.replace(temperature=1000, window={"start": 2100, "stop": 2110}))
    user.open(tmp_path / "m.txt")
    window = user.answer("Frequency (GHz)").calculation.window
    assert (window.start, window.stop, window.unit) == (65054, 65355, user.view.plot.unit)
    user.click(user.panel.fit_button)
    assert user.workspace.fit.estimates["temperature"].value == pytest.approx(1400, abs=2)


def test_the_ticks_of_a_narrow_range_are_all_written_in_full(qtbot):
    plot = SpectrumPlot("y")
    qtbot.addWidget(plot)
    plot.set_axis("MHz", False)
    axis = plot.getAxis("bottom")
    for low, high in ((2170, 2172), (2170, 2170.00001)):
        plot.show_range(low, high)
        for spacing, values in axis.tickValues(*axis.range, 900):
            texts = axis.tickStrings(values, 1, spacing)
            assert "e" not in "".join(texts) and list(map(float, texts)) == pytest.approx(values, abs=1e-4)
