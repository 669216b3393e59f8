import numpy as np
import pytest

from femtolab.compute.workloads import Tuning
from femtolab.gui import workspace
from femtolab.gui.form.groups import Fold
from femtolab.jobs import Progress
from femtolab.plugins.md import RunSettings, Simulation, open_trajectory
from femtolab.plugins.md.run.presets import presets
from femtolab.plugins.md.viewmodel.recording import Recording
from tests.app.gui.actions import choose, click, drop


def headless(settings, device):
    with Simulation.from_settings(settings, device=device) as simulation:
        blocks = list(simulation.run_timeblocks())
        return simulation.snapshot(), blocks


def test_the_window_opens_on_a_crystal_and_one_click_melts_it(user):
    assert user.window.current is user.md
    assert (user.window.width(), user.window.height()) == (1280, 800)
    assert len(user.visible_particles()) > 300
    choose(user.view.colour_box, "Local order Q6")
    user.settle()
    assert user.shown.values == pytest.approx(0.57452, abs=1e-4)  # fcc
    user.press("Run")
    # At full speed, a GPU would melt it between two pictures.
    assert user.md.controls.slow_start.isChecked()
    user.until(lambda: user.shown.values.mean() < 0.38 or not user.md.job.active)
    assert user.md.job.active and user.shown.frame.step < 8000
    _, temperatures = user.curve("Temperature", "temperature", 50)
    # The crystal starts at rest as a whole, and Langevin counts that motion's three degrees of freedom.
    assert temperatures[0] == pytest.approx(0.1 * (1 - 1 / 2048)) and temperatures.max() < 2
    user.press("Stop")
    user.finish_job()
    assert not user.banner


@pytest.mark.parametrize("slow", [False, True])
def test_a_watched_run_gives_the_bits_of_a_headless_one(user, device, slow):
    user.shrink()
    user.md.controls.slow_start.setChecked(slow)
    choose(user.view.colour_box, "Speed")
    user.press("Run")
    assert not user.md.form.editor("system.cells").isEnabled()
    user.finish_job()
    last, blocks = headless(user.md.form.value(), device)
    np.testing.assert_array_equal(user.shown.frame.positions, last.positions)
    speeds = np.linalg.norm(last.velocities, axis=1)
    assert (user.shown.levels.low, user.shown.levels.high) == pytest.approx((speeds.min(), speeds.max()))
    times, energies = user.curve("Energy", "total", 7)
    expected = np.concatenate([b.scalars["potential_energy"] + b.scalars["kinetic_energy"] for b in blocks])
    np.testing.assert_allclose(energies, expected / 256)
    np.testing.assert_allclose(times, np.arange(7) * 16 * 0.003)
    choose(user.view.colour_box, "Potential energy")
    user.settle()
    assert user.shown.levels.low == last.extras["potential_energy"].min()
    assert user.md.form.editor("system.cells").isEnabled()


def test_step_pause_and_a_change_of_temperature(user):
    user.shrink(blocks=10**5, steps=200)
    user.type(integrator__friction=20)
    for step in (200, 400):
        user.press("Step")
        user.until(lambda step=step: user.md.job.paused and user.shown.frame.step == step)
    user.type(integrator__temperature=0.25)
    user.until(user.window.toolbar.run.isEnabled)
    user.press("Run")
    times, temperatures = user.curve("Temperature", "temperature", 50)
    assert temperatures[(times > 0.6) & (times < 1.2)].mean() == pytest.approx(1.8, rel=0.1)
    assert temperatures[times > 1.8].mean() == pytest.approx(0.25, rel=0.1)
    user.press("Pause")
    user.qtbot.wait(300)
    user.until(lambda: user.shown.frame.step == user.md.job.progress.done)
    user.window.close()  # in mid-run


def test_a_blow_up_and_a_refused_run_are_explained_and_the_next_run_works(user):
    user.shrink()
    user.type(integrator__dt=0.6)
    user.press("Run")
    user.finish_job()
    assert "time step" in user.banner
    assert np.isfinite(user.shown.frame.positions).all()
    user.type(integrator__dt=0.003, system__cells="2 2 2")
    user.press("Run")
    user.finish_job()
    assert "cutoff" in user.banner
    user.shrink()
    user.press("Run")
    user.finish_job()
    assert (user.banner, user.shown.frame.step) == ("", 96)


def test_a_recorded_run_is_stopped_scrubbed_continued_and_extended(user, device, tmp_path, monkeypatch):
    path, card = tmp_path / "run.h5", user.md.card
    user.shrink(blocks=3)
    user.record_to(path, monkeypatch)
    user.press("Step")
    user.until(lambda: user.md.job.paused and user.shown.frame.step == 48)
    user.press("Stop")
    user.wait_for_file(path)
    assert "2 frames, 96 steps to go" in card.details.text()
    assert user.shown.frame.step == 48
    click(user.view.timeline.back_button)
    user.until(lambda: user.shown.frame.step == 0)

    user.type(integrator__temperature=3)  # the file's own settings hold
    click(card.continue_button)
    user.until(lambda: "4 frames" in card.details.text())
    assert card.continue_button.text() == "Extend the run by"
    card.blocks.setValue(2)
    click(card.continue_button)
    user.until(lambda: "6 frames" in card.details.text() and user.shown.index == 5)
    settings = user.md.form.value()
    last, _ = headless(settings.replace(run=settings.run.replace(timeblocks=5)), device)
    np.testing.assert_array_equal(user.shown.frame.positions, last.positions)
    assert len(user.curve("Pressure", "pressure", 16)[0]) == 16

    user.press("Run")
    user.wait_for_file(tmp_path / "run-2.h5")
    with open_trajectory(path) as kept:
        assert len(kept) == 6
    assert not user.banner


def test_the_window_keeps_an_old_file_through_a_blow_up_and_follows_a_rename(user, tmp_path, monkeypatch):
    (path := tmp_path / "run.h5").write_text("precious")
    user.shrink()
    user.type(integrator__dt=1)
    user.record_to(path, monkeypatch)
    user.press("Run")
    user.finish_job()
    assert user.banner and (path.read_text(), user.md.model.file) == ("precious", None)
    user.type(integrator__dt=0.005)
    user.press("Step")
    user.until(lambda: user.md.job.paused and user.shown.frame.step == 48)
    moved = (tmp_path / "run-2.h5").rename(tmp_path / "moved.h5")
    user.press("Stop")
    user.wait_for_file(moved)
    user.wait_for_file(moved.rename(tmp_path / "again.h5"))
    user.until(user.md.card.continue_button.isVisible)
    click(user.md.card.continue_button)
    user.until(lambda: "3 frames" in user.md.card.details.text())


def test_a_run_starts_from_the_frame_that_is_shown(user, tmp_path, monkeypatch):
    user.shrink()
    user.record_to(tmp_path / "run.h5", monkeypatch)
    user.press("Run")
    user.wait_for_file(tmp_path / "run.h5")
    click(user.md.controls.record)
    user.view.timeline.set_frame(1)
    user.settle()
    chosen = user.shown.frame
    click(user.md.card.start_button)
    user.settle()
    assert (user.md.form.value().system.frame, user.md.files()) == (1, [tmp_path / "run.h5"])
    np.testing.assert_allclose(user.shown.frame.positions, chosen.positions, atol=1e-5)
    user.press("Run")
    user.finish_job()
    assert (user.banner, user.shown.frame.step) == ("", 96)


def test_analyses_follow_a_live_run_and_one_that_cannot_leaves_it_running(user, device):
    panel = user.md.analysis
    user.until(lambda: panel.view.result)
    assert panel.view.result.summary["peak_r"] == pytest.approx((4 / 0.9) ** (1 / 3) / 2**0.5, abs=0.015)
    user.shrink(blocks=10**4, steps=20)
    user.analyse("Mean squared displacement")
    assert "Press Run" in panel.view.plot.note.text()
    user.press("Run")
    user.until(lambda: panel.view.result and panel.view.result.samples > 5)
    lags = panel.view.result.columns[0].values
    saved = Recording.suited_to(user.md.form.value(), (256, 3), device.is_gpu).save  # a GPU skips frames
    assert lags[lags > 0][0] == pytest.approx(saved.blocks_per_frame * 20 * 0.003)
    user.analyse("Thermodynamics")
    user.until(lambda: panel.view.result and panel.view.table.isVisible())
    assert panel.view.result.summary["density"] == pytest.approx(0.9)
    user.analyse(panel.kind_box.itemText(panel.kind_box.findData("chains")))
    user.until(lambda: panel.view.plot.note.text())
    assert user.md.job.active and not user.banner


def test_the_profile_of_one_frame_shows_the_flow_of_a_sheared_run(user):
    panel = user.md.analysis
    choose(user.md.panel.preset_box, "Shear flow")
    user.type(run__timeblocks=1, run__steps_per_timeblock=32)
    user.analyse("Density and velocity profiles")
    user.press("Run")
    user.finish_job()

    def slope():
        result = panel.view.result
        return result and np.polyfit(result.column("y").values, result.column("velocity_x").values, 1)[0]

    user.until(lambda: slope() == pytest.approx(0.05, abs=0.005))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_average_begins_again_after_a_change_and_on_restart(user, is_recorded):
    panel = user.md.analysis

    def first_step():
        result = panel.view.result
        return result.taken.get("first_step", 0) if result and result.samples > 2 else -1

    user.shrink(blocks=10**4, steps=20)
    user.md.controls.record.setChecked(is_recorded)
    user.analyse("Mean squared displacement")
    user.press("Run")
    user.until(lambda: first_step() >= 0)
    before = user.shown.frame.step
    user.type(integrator__temperature=0.2)
    user.until(lambda: first_step() >= before > 0)
    changed = first_step()
    user.until(lambda: user.shown.frame.step > changed)
    assert panel.restart.isVisible() != is_recorded
    if not is_recorded:
        click(panel.restart)
        user.until(lambda: first_step() > changed)
    assert user.md.job.active and not user.banner


def test_the_script_and_the_run_file_repeat_the_form(user, tmp_path, capsys):
    user.shrink()
    exec(user.md.script(), {})
    assert "256 particles, 96 steps" in capsys.readouterr().out
    wanted = user.md.form.value()
    (tmp_path / "mine.txt").write_bytes(
        user.md.settings_toml().replace("[system]", "[System]").replace("\n", "\r\n").encode("utf-8-sig")
    )
    choose(user.md.panel.preset_box, "2D liquid")
    user.until(lambda: user.shown.frame.dimensions == 2)
    drop(user.window, tmp_path / "mine.txt")
    user.until(lambda: len(user.shown.frame) == 256)
    assert user.md.form.value() == wanted
    (tmp_path / "typo.toml").write_text("[system]\nlatice = 'fcc'\n")
    drop(user.window, tmp_path / "typo.toml")
    assert "Did you mean 'lattice'?" in user.banner
    assert user.md.form.value() == wanted


def test_tune_offers_the_problem_that_a_run_looks_up(user, device, monkeypatch):
    offered = []

    def tune(workload, device):
        offered.append(workload)
        yield Tuning(Progress(1, 1), workload.default, 1.0, 2.0)

    monkeypatch.setattr(workspace, "tune", tune)
    user.shrink()
    click(user.md.controls.tune)
    user.finish_job()
    assert "Tuned: 2.00 times" in user.window.log_view.toPlainText()
    assert offered[0].key == Simulation.from_settings(user.md.form.value(), device=device).workload().key
    assert offered[0].prepare(device, offered[0].default)() > 0


def test_the_potential_plot_and_the_units_follow_the_form(user):
    plot, form = user.md.potential, user.md.form
    user.tab("Potential")
    user.type(pair__0__epsilon=2)

    def deepest():
        return (
            min(curve.getOriginalDataset()[1].min() for curve in plot.curves.values()) if plot.curves else 0
        )

    user.until(lambda: deepest() < -1.5)
    r, u = plot.curves["A–A"].getOriginalDataset()
    np.testing.assert_allclose(u, np.where(r < 2.5, 8 * (r**-12 - r**-6 - 2.5**-12 + 2.5**-6), 0), atol=1e-9)
    assert plot.viewRange()[1][0] < -1.97 and plot.viewRange()[1][1] < 8
    choose(form.editor("run.units").box, "metal")
    user.until(lambda: plot.labels == ("Distance (Å)", "Pair energy (eV)"))
    user.until(lambda: user.md.plots["Pressure"].labels == ("Time (ps)", "Pressure (bar)"))
    choose(form.editor("integrator").box, "NVT (Nosé-Hoover chain)")
    assert [form.editor(f"integrator.{key}").unit.text() for key in ("dt", "temperature")] == ["ps", "K"]
    typed = {"potential": "formula", "formula": "3 * (r - 1)**2 - 4", "cutoff": 2.0, "shift": "none"}
    form.set_value(RunSettings.from_dict(form.value().to_dict() | {"pair": [typed]}))
    user.until(lambda: deepest() == pytest.approx(-4, abs=1e-3))


def test_every_preset_has_a_preview(user):
    box = user.md.panel.preset_box
    for index in range(1, box.count()):
        before = user.shown.system
        choose(box, box.itemText(index))
        user.settle()
        assert user.shown.system is not before and len(user.visible_particles()) > 20, box.itemText(index)
    assert not user.banner


def test_every_preset_comes_back_from_the_editors_of_all_its_fields(user):
    form = user.md.form
    for preset in presets().values():
        form.set_value(preset)
        while folded := [fold for fold in form.findChildren(Fold) if not fold.heading.isChecked()]:
            for fold in folded:
                fold.heading.setChecked(True)
        assert form.value() == preset


def test_the_plots_catch_up_with_a_run_that_went_on_behind_another_workspace(user):
    user.shrink()
    user.press("Run")
    user.window.show_workspace("arrays")
    user.until(lambda: not user.md.job.active and not user.md.model.is_loading)
    user.qtbot.wait(150)
    plot = user.md.plots["Pressure"]
    assert not plot.curves
    user.window.show_workspace("md")
    user.until(lambda: plot.curves and plot.shown.points["pressure"][0, -1] == 96)
