"""What the panel says about the run in the form: values taken, units, refusals and convergence."""

import itertools

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from tests.app.gui.actions import choose, click, drop

ARGON = """
[system]
lattice = "fcc"
cells = [4, 4, 4]
lattice_constant = 5.78
composition = {Ar = 1}
[[pair]]
potential = "lj"
sigma = 3.405
epsilon = 0.0103
[integrator]
kind = "nvt"
temperature = 90
[run]
units = "metal"
"""


def said(label: QLabel):
    """Its text, if all of it is on the screen."""
    if not label.isVisible():
        return ""
    assert label.visibleRegion().boundingRect() == label.rect()
    assert label.height() >= label.heightForWidth(label.width())
    return label.text()


def open_run(user, path, text):
    path.write_text(text)
    drop(user.window, path)
    user.settle()


def write_salt(path):
    """Rock salt with charges, as a LAMMPS data file in real units."""
    sites = list(itertools.product(range(6), repeat=3))
    atoms = [
        f"{n} {1 + sum(site) % 2} {(-1) ** sum(site)} " + " ".join(str(3 * x + 1) for x in site)
        for n, site in enumerate(sites, 1)
    ]
    box = [f"0 18 {axis}lo {axis}hi" for axis in "xyz"]
    heading = ["salt, units = real", "", "216 atoms", "2 atom types", *box]
    masses = ["", "Masses", "", "1 22.99", "2 35.45"]
    path.write_text("\n".join([*heading, *masses, "", "Atoms # charge", "", *atoms, ""]))
    return path


def choose_integrator(user, word):
    box = user.md.form.editor("integrator").box
    choose(box, next(text for text in map(box.itemText, range(box.count())) if text.startswith(word)))
    user.settle()


def test_empty_fields_show_what_is_taken_and_follow_an_edit(user, tmp_path):
    def shown(path):
        line = user.md.form.editor(path).line
        assert not line.text()
        return line.placeholderText()

    open_run(user, tmp_path / "argon.toml", ARGON)
    assert shown("system.temperature") == "90" and shown("system.masses") == "{Ar = 39.95}"
    assert float(shown("system.density")) == pytest.approx(4 / 5.78**3, rel=1e-3)
    assert float(shown("pair.0.cutoff")) == pytest.approx(2.5 * 3.405)  # its editor is made only now
    step = float(shown("integrator.dt"))
    user.type(system__masses="{Ar = 159.8}")
    user.settle()
    assert float(shown("integrator.dt")) == pytest.approx(2 * step, rel=1e-4)
    assert f"integrator.dt = {shown('integrator.dt')} ps" in user.md.note.values.text()


def test_a_files_units_label_the_form_and_its_charges_must_be_used_or_ignored(user, tmp_path):
    form, refusal = user.md.form, user.md.note.refusal
    write_salt(tmp_path / "salt.data")
    rest = ARGON[ARGON.index("[[pair]]") : ARGON.index("[run]")]
    open_run(user, tmp_path / "salt.toml", f'[system]\nfile = "salt.data"\n{rest}')
    assert form.editor("run.units").box.currentText() == "automatic (real)"
    assert [form.editor(key).unit.text() for key in ("integrator.dt", "pair.0.epsilon")] == ["fs", "kcal/mol"]
    user.until(lambda: said(refusal))
    assert (
        "has charges" in said(refusal) and "under System" in said(refusal) and "Python" not in said(refusal)
    )
    user.type(system__ignore="charges")
    user.settle()
    assert not said(refusal)
    user.type(system__file=tmp_path / "gone.data")
    user.settle()
    assert "gone.data" in refusal.text() and refusal.isVisible()


def test_starting_from_a_physical_file_does_not_turn_reduced_numbers_into_kelvins(user, tmp_path):
    user.open(write_salt(tmp_path / "salt.data"))
    assert user.md.form.editor("integrator.temperature").unit.text() == "ε/k"
    click(user.md.card.start_button)
    user.settle()
    assert user.md.form.editor("integrator.temperature").unit.text() == "ε/k"
    assert "real units" in user.md.note.refusal.text()


@pytest.mark.parametrize("is_recorded", [False, True])
def test_an_edit_is_refused_in_sight_while_a_finished_run_stays(user, is_recorded):
    user.shrink()
    user.type(system__temperature="")
    user.md.controls.record.setChecked(is_recorded)
    user.press("Run")
    user.finish_job()
    user.until(lambda: user.shown.frame.step == 96 and user.view.timeline.isVisible() == is_recorded)
    choose_integrator(user, "NVE")
    assert "start from rest" in said(user.md.note.refusal)
    assert not user.md.form.editor("system.temperature").line.placeholderText()
    choose_integrator(user, "FIRE")
    assert not said(user.md.note.refusal)
    assert (user.shown.frame.step, user.md.card.isVisible()) == (96, is_recorded)


def test_a_minimiser_says_whether_it_converged(user, tmp_path, monkeypatch):
    note = user.md.note.convergence
    user.shrink(steps=8)
    choose_integrator(user, "FIRE")
    user.press("Run")
    user.finish_job()
    assert "minimiser converged" in said(note)  # a perfect crystal has no forces
    user.type(system__composition="{A = 0.5, B = 0.5}", pair__0__epsilon="[[1, 2], [2, 3]]")
    user.settle()
    assert not said(note)
    user.record_to(tmp_path / "run.h5", monkeypatch)
    user.press("Run")
    user.finish_job()
    user.wait_for_file(tmp_path / "run.h5")
    assert "did not converge" in said(note)


def test_a_flat_system_has_its_density_and_pressure_per_area(user):
    choose(user.md.panel.preset_box, "2D liquid")
    user.settle()
    assert user.md.form.editor("system.density").unit.text() == "σ⁻²"
    user.until(lambda: user.md.plots["Pressure"].labels[1] == "Pressure (ε/σ²)")


def test_a_minimisation_is_plotted_against_its_iterations_with_its_force(user):
    user.shrink(blocks=1, steps=2000)
    choose_integrator(user, "FIRE")
    user.type(system__composition="{A = 0.5, B = 0.5}", pair__0__epsilon="[[1, 1.1], [1.1, 1.2]]")
    user.press("Run")
    user.finish_job()
    user.until(lambda: user.shown.frame.step == 2000)
    iterations = user.md.model.file.trajectory.observable_from("iterations", 0).values
    x, force = user.curve("Temperature", "rms_force", len(iterations))
    assert x.tolist() == iterations.tolist() and x[-1] < 1000 and force[-1] < force[0] / 100
    plot = user.md.plots["Temperature"]
    assert (plot.labels[0], plot.parent().windowTitle()) == ("Iteration", "RMS force")
    user.until(lambda: plot.marker.value() == x[-1])
    user.curve("Energy", "potential", 2)
    assert (
        list(user.md.plots["Energy"].curves) == ["potential"] and "t =" not in user.shown.annotation.caption
    )
    choose(user.md.panel.preset_box, "2D liquid")
    user.until(lambda: (plot.labels[0], plot.parent().windowTitle()) == ("Time (τ)", "Temperature"))


def test_timeblocks_that_the_stages_overrule_are_pointed_out(user):
    choose(user.md.panel.preset_box, "Crystal pulled until it slips")
    user.settle()
    assert not said(user.md.note.remark)
    user.type(run__timeblocks=40)
    user.until(lambda: "is not used" in user.md.note.remark.text() and user.md.note.remark.isVisible())


def test_a_presets_colouring_does_not_follow_into_a_file(user, drift):
    choose(user.md.panel.preset_box, "Crystal pulled until it slips")
    user.settle()
    assert user.view.colour_box.currentText() == "Crystal structure"
    user.open(drift)
    assert user.view.colour_box.currentText() == "Type"


def test_waters_hydrogen_is_small_and_each_pair_has_a_plot_that_shows(user):
    choose(user.md.panel.preset_box, "Water (SPC/E)")
    user.settle()
    assert user.shown.stage.scale.diameters.tolist() == pytest.approx([0.6 * 3.166, 3.166])
    view = user.md.analysis.view
    user.until(lambda: "H–H" in view.plot.curves)
    assert view.plot.curves["H–H"].opts["pen"].color().lightness() < 180
    choose(view.plot_box, "g(r) of O–O")
    assert list(view.plot.curves) == ["O–O"]


def test_an_analysis_that_the_first_stage_cannot_feed_begins_with_the_next(user, tmp_path):
    stages = "[[stage]]\ntimeblocks = 1\n[[stage]]\ntimeblocks = 9000\nstrain_rate = {xx = 1e-4}\n"
    text = f"{ARGON}steps_per_timeblock = 32\n{stages}[[action]]\nkind = 'stress'"
    open_run(user, tmp_path / "pull.toml", text)
    user.analyse("Stress against strain")
    view = user.md.analysis.view
    user.press("Step")
    user.until(lambda: user.window.toolbar.run.isEnabled() and "no strain" in view.plot.note.text())
    user.press("Run")
    user.until(lambda: view.result)
    assert user.md.job.active
    user.press("Stop")
    user.finish_job()


def test_a_branch_leaves_out_the_stages_that_are_over(user, tmp_path):
    stages = "[[stage]]\nname = 'melt'\ntemperature = 200\n[[stage]]\nname = 'age'\ninitial_temperature = 90"
    open_run(user, tmp_path / "glass.toml", f"{ARGON}timeblocks = 1\nsteps_per_timeblock = 32\n{stages}")
    user.press("Run")
    user.finish_job()
    path, steps = user.md.model.file.path, user.md.model.file.trajectory.steps.tolist()
    for step, left in {0: [("melt", None), ("age", 90)], 32: [("age", 90)], 64: [("age", None)]}.items():
        user.open(path)
        user.view.timeline.set_frame(steps.index(step))
        click(user.md.card.start_button)
        assert [(stage.name, stage.initial_temperature) for stage in user.md.form.value().stage] == left


def test_a_branch_keeps_the_order_of_types_that_its_matrices_have(user):
    user.shrink()
    user.type(
        system__composition="Z = 0.8, B = 0.2", system__type_order="Z, B", pair__0__sigma="1 0.8; 0.8 0.88"
    )
    user.press("Run")
    user.finish_job()
    click(user.md.card.start_button)
    user.settle()
    scale = user.shown.stage.scale
    assert (
        not said(user.md.note.refusal)
        and dict(zip(scale.type_names, scale.diameters, strict=True))["B"] == 0.88
    )


def test_a_run_is_not_named_after_a_preset_that_was_undone(user):
    user.shrink()
    choose(user.md.panel.preset_box, "Water (SPC/E)")
    QTest.keyClick(
        user.md.form.editor("system.density").line, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier
    )
    user.settle()
    user.press("Run")
    user.finish_job()
    assert user.md.card.name.text() == "T = 1.8, Melting crystal"
