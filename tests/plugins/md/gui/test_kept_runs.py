"""Runs that nobody asked to record: scrubbed, analysed, found again, continued, branched and compared."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest

from femtolab.gui import workspaces
from femtolab.jobs import finish
from femtolab.plugins.md import open_trajectory
from femtolab.plugins.md.analysis import Rdf, analyze
from femtolab.plugins.md.gui import stopping
from femtolab.plugins.md.viewmodel import recording
from femtolab.runs import kept_run, runs_folder
from tests.app.gui.actions import LEFT, PLAIN, answer, choose, click, do_to_runs, open_dialog, pick_on_plot


def drag_across(plot, low, high):
    box = plot.getViewBox()
    start, end = (
        plot.mapFromScene(box.mapViewToScene(QPointF(x, box.viewRect().center().y()))) for x in (low, high)
    )
    QTest.mousePress(plot.viewport(), LEFT, PLAIN, start)
    for place in ((start + end) / 2, end):
        QTest.qWait(15)  # pyqtgraph ignores moves that come faster
        QTest.mouseMove(plot.viewport(), place)
    QTest.mouseRelease(plot.viewport(), LEFT, PLAIN, end)


def step_to(user, step):
    user.until(user.window.toolbar.step.isEnabled)
    user.press("Step")
    user.until(lambda: user.md.job.paused and user.md.job.progress and user.md.job.progress.done == step)


def marks(user):
    return {round(place, 9): mark.text for place, mark in user.md.plots["Temperature"].marks.shown.items()}


def test_a_live_run_is_scrubbed_marked_analysed_and_continued_after_a_stop(user, device):
    md, timeline, panel = user.md, user.view.timeline, user.md.analysis
    user.shrink(blocks=4, steps=160)
    assert md.controls.extent.text().startswith("65 frames, about ")
    expected = md.model.forecast.recording(is_automatic=True).size
    step_to(user, 160)
    user.type(integrator__temperature=0.5)
    step_to(user, 320)
    user.until(lambda: timeline.count == 33 and marks(user) == {0.48: "T = 0.5"})

    click(timeline.back_button)
    user.until(lambda: user.shown.frame.step == 310)
    step_to(user, 480)
    user.until(lambda: timeline.count == 49)
    assert user.shown.frame.step == 310 and user.shown.frame.velocities is not None
    click(timeline.live_button)
    user.until(lambda: user.shown.frame.step == 480)

    user.analyse("Mean squared displacement")  # long after the start, and while paused
    assert panel.view.plot.labels == ("", "")
    user.until(lambda: panel.view.result and panel.view.result.samples == 33)
    choose(panel.scope_box, "the whole run")
    user.until(lambda: panel.view.result and panel.view.result.samples == 49)
    user.analyse(Rdf.title)
    drag_across(md.plots["Pressure"], 96 * 0.003, 240 * 0.003)
    assert panel.scope_box.currentText() == "steps 96 to 240"
    path = md.model.path
    user.press("Stop")
    user.wait_for_file(path)
    user.until(lambda: panel.view.result and not panel.whole.active)
    wanted = finish(analyze(path, Rdf(first_step=96, last_step=240), device))
    assert panel.view.result.samples == 15
    np.testing.assert_array_equal(panel.view.result["g"], wanted["g"])
    user.until(lambda: md.plots["Energy"].region.getRegion() == pytest.approx((0.288, 0.72)))
    user.until(lambda: marks(user) == {0.48: "T = 0.5"})  # once the file's scalars are read

    click(md.card.close_button)
    do_to_runs(user.qtbot, user.window, "Continue", "T = 1.8, Melting crystal")
    user.until(lambda: md.model.file and timeline.count == 65)
    assert path.parent == runs_folder() and str(path) in user.window.documents.recent
    assert 0.8 < expected / path.stat().st_size < 1.3
    assert not user.banner


def test_two_runs_are_laid_over_each_other_and_one_is_branched(user):
    md, plot = user.md, user.md.analysis.view.plot
    user.shrink()
    user.analyse(Rdf.title)
    found = {}
    for temperature in (1.8, 4):
        user.type(integrator__temperature=temperature)
        user.press("Run")
        user.finish_job()
        user.until(lambda: md.model.analyses._analysed is user.shown.frame and not md.analysis.single.busy)
        found[temperature] = md.model.path, md.analysis.view.result["g"]
    pick_on_plot(plot, "Pin the curve")
    do_to_runs(user.qtbot, user.window, "Lay over the plots", "T = 1.8, Melting crystal")
    user.until(lambda: len(plot.pins.shown) == 2)
    hot, cold = plot.pins.shown
    assert f"peak g = {cold.y.max():.5g}" in user.window.log_view.toPlainText()
    assert (hot.name, cold.name) == ("T = 4, Melting crystal, step 96", "T = 1.8, Melting crystal")
    np.testing.assert_array_equal([cold.y, hot.y], [found[1.8][1], found[4][1]])
    laid_over = (md.plots[title].listDataItems() for title in ("Energy", "Temperature", "Pressure"))
    assert len({i.opts["pen"].color().name() for items in laid_over for i in items if i.zValue() < 0}) == 1
    with open_trajectory(found[1.8][0]) as trajectory:
        (pin,) = md.plots["Pressure"].pins.shown
        np.testing.assert_array_equal(pin.y, trajectory.observable_from("pressure", 0).values)
        last = trajectory[-1]

    do_to_runs(user.qtbot, user.window, "Branch from a frame", "T = 1.8, Melting crystal")
    user.until(lambda: md.form.value().system.file == found[1.8][0] and md.model.file is None)
    user.settle()
    np.testing.assert_allclose(user.shown.frame.positions, last.positions, atol=1e-5)
    assert not user.banner


def test_a_large_recording_is_asked_about_and_a_filling_disk_stops_the_run(user, monkeypatch):
    user.shrink(blocks=10**6, steps=20)
    assert user.md.controls.extent.text().startswith("50,001 frames, about ")
    user.type(save__every=20)  # what the user asks for is not thinned out
    user.settle()
    assert user.md.controls.extent.text() == "1,000,001 frames, about 7.4 GB"
    user.press("Run")
    user.until(open_dialog)
    assert "about 7.4 GB" in answer("Cancel")
    assert not user.md.job.active and not list(runs_folder().iterdir())

    user.press("Run")
    user.until(open_dialog)
    answer("Record it")
    user.until(lambda: user.shown.frame.step > 40)
    monkeypatch.setattr(recording, "free_bytes", lambda _: 10**6)
    user.finish_job()
    assert "only 1.0 MB is left" in user.banner
    user.until(lambda: "steps to go" in user.md.card.details.text())


def pause_in_mid_block(user):
    user.md.controls.slow_start.setChecked(True)
    user.until(user.window.toolbar.run.isEnabled)
    user.press("Run")
    user.until(lambda: user.md.model.run.open_block and user.md.model.mode.system.trajectory is not None)
    user.press("Pause")
    user.until(lambda: user.md.job.paused)


def test_stop_finishes_a_short_block_and_asks_about_a_long_one(user, monkeypatch):
    user.shrink(blocks=5, steps=400)
    monkeypatch.setattr(stopping, "UNASKED_WAIT_SECONDS", 10**6)
    pause_in_mid_block(user)
    user.press("Stop")
    user.finish_job()
    assert user.md.model.file.trajectory.steps[-1] == 400

    monkeypatch.setattr(stopping, "UNASKED_WAIT_SECONDS", 0)
    monkeypatch.setattr(stopping, "UNASKED_LOSS_SECONDS", 0)
    for choice, kept in (("Drop it", 0), ("Finish the block", 400)):
        pause_in_mid_block(user)
        user.press("Stop")
        assert "Only whole blocks are kept" in answer(choice)
        user.finish_job()
        assert user.md.model.file.trajectory.steps[-1] == kept
    assert not user.banner


def test_a_run_with_too_many_blocks_keeps_fewer_frames_and_reopens_at_its_end(user, monkeypatch):
    monkeypatch.setattr(recording, "MOST_FRAME_BYTES", 200_000)
    user.shrink(blocks=41, steps=4)
    assert user.md.controls.extent.text().startswith("22 frames")
    user.press("Run")
    user.finish_job()
    assert user.md.model.file.trajectory.steps.tolist() == [*range(0, 161, 8), 164]
    click(user.md.card.close_button)
    user.settle()
    assert user.window.status.rate.text() == ""
    do_to_runs(user.qtbot, user.window, "Open", "T = 1.8, Melting crystal")
    user.until(lambda: user.shown.frame.step == 164)


@pytest.mark.parametrize(
    ("wait", "reply", "kept"),
    [(10**6, "Stop and quit", 400), (0, "Wait, then quit", 400), (0, "Stop and quit", 0)],
)
def test_quitting_finishes_a_short_block_and_asks_about_a_long_one(user, monkeypatch, wait, reply, kept):
    monkeypatch.setattr(workspaces, "UNASKED_WAIT_SECONDS", wait)
    user.shrink(blocks=5, steps=400)
    pause_in_mid_block(user)
    path = user.md.model.run.path
    user.window.menus.quit.trigger()
    assert ("unless you wait" in answer(reply)) == (wait == 0)
    user.until(user.window.isHidden)
    with open_trajectory(path) as trajectory:
        assert trajectory.steps[-1] == kept
    assert ("400 steps" in kept_run(path).summary) == bool(kept)


def test_the_analysis_keeps_its_curves_through_a_run_and_the_marks_follow_the_axis(user):
    view, plot = user.md.analysis.view, user.md.plots["Temperature"]
    view.patience.setInterval(10**8)
    user.shrink(blocks=3, steps=32)
    user.until(lambda: view.result and not user.md.analysis.single.busy)
    [curve], lattice = view.plot.curves.values(), view.result
    step_to(user, 32)
    user.type(integrator__temperature=0.5)
    user.press("Run")
    user.finish_job()
    user.until(lambda: marks(user) == {0.096: "T = 0.5"})
    user.until(lambda: view.result and view.result["g"].tolist() != lattice["g"].tolist())
    assert list(view.plot.curves.values()) == [curve]
    assert curve.getOriginalDataset()[1].tolist() == view.result["g"].tolist()

    box, [mark] = plot.getViewBox(), plot.marks.shown.values()
    box.setXRange(0.076, 0.176, padding=0)
    user.until(lambda: mark.strip.x() == pytest.approx(box.width() / 5, abs=1))
    assert mark.line.line().length() == box.height() and "0.5" in mark.strip.toolTip()


def test_an_earlier_plot_cannot_be_pinned_or_stay_as_a_new_runs(user, monkeypatch):
    view = user.md.analysis.view
    user.shrink()
    user.until(lambda: view.result)
    with monkeypatch.context() as patch:
        patch.setattr(user.md.model.analyses, "analyse_frame", lambda _: None)  # as with no picture
        view.patience.setInterval(10**8)
        user.press("Run")
        user.finish_job()
        assert view.plot.curves and not view.plot.isEnabled()  # so it has no menu and no pin
        view.patience.start(0)
        user.until(lambda: not view.plot.curves)
    user.until(lambda: view.result)
    assert view.plot.curves and view.plot.isEnabled()
