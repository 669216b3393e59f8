import gc
import json
import weakref

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from femtolab.gui.main_window import MainWindow
from femtolab.plugin_registry import PluginRegistry
from femtolab.plugins.md import open_trajectory
from femtolab.plugins.md.gui import pictures
from femtolab.plugins.md.rendering import Camera
from femtolab.session import Session
from tests.app.gui.actions import LEFT, PLAIN, answer_save_dialog, choose, click
from tests.plugins.md.gui.driver import SPEEDS, Driver, append_drift, drift_frame, drift_writer


def trigger(menu, text):
    next(action for action in menu.actions() if text in action.text()).trigger()


def test_the_pointer_turns_moves_zooms_and_picks(replay):
    canvas = replay.view.canvas
    replay.drag((50, 25))
    assert (canvas.camera.azimuth, canvas.camera.elevation) == (
        Camera().azimuth - 20,
        Camera().elevation + 10,
    )
    before = replay.shown.picture.particles
    replay.drag((30, -8), Qt.MouseButton.RightButton)
    assert (np.roll(before, (-8, 30), (0, 1)) != replay.shown.picture.particles).mean() < 1e-3
    wheel = QPointF(canvas.rect().center()), QPointF(), QPoint(), QPoint(0, 240), Qt.MouseButton.NoButton
    QApplication.sendEvent(canvas, QWheelEvent(*wheel, PLAIN, Qt.ScrollPhase.NoScrollPhase, False))
    replay.settle()
    assert replay.shown.shot.camera.zoom == pytest.approx(1.15**2)
    assert not canvas.card.isVisible()

    particles = replay.shown.picture.particles
    particle = int(np.bincount(particles[particles >= 0]).argmax())
    row, column = np.argwhere(particles == particle).mean(axis=0).astype(int).tolist()
    QTest.mouseClick(canvas, LEFT, pos=QPoint(column, row))
    replay.view.timeline.set_frame(1)
    replay.settle()
    assert f"Particle {particle}, type {'AB'[particle % 2]}" in canvas.card.text()
    assert f"Velocity: {2 * SPEEDS[particle]:.5g}, 0, 0" in canvas.card.text()
    QTest.mouseDClick(canvas, LEFT)
    replay.settle()
    assert canvas.camera == Camera() and not canvas.card.isVisible()


def test_a_dense_screen_gets_all_its_pixels_and_picks_the_same_particle(replay, monkeypatch):
    canvas, picked = replay.view.canvas, []
    canvas.picked.connect(lambda particle, _: picked.append(particle))
    particles = replay.shown.picture.particles
    row, column = np.argwhere(particles == np.bincount(particles[particles >= 0]).argmax()).mean(axis=0)
    monkeypatch.setattr(canvas, "devicePixelRatioF", lambda: 2.0)
    canvas.reset_camera()
    replay.settle()
    assert replay.shown.picture.particles.shape == (2 * canvas.height(), 2 * canvas.width())
    QTest.mouseClick(canvas, LEFT, pos=QPoint(int(column), int(row)))
    assert picked == [particles[int(row), int(column)]]


def test_scrubbing_draws_the_newest_request_and_playing_draws_every_frame(replay):
    timeline, drawn = replay.view.timeline, []
    replay.view.drawn.connect(lambda shown: drawn.append(shown.index))
    for frame in [*range(1, 12)] * 20 + [7]:
        timeline.slider.setValue(frame)
    replay.settle()
    assert drawn == [1, 7]
    np.testing.assert_allclose(replay.shown.frame.positions, drift_frame(7).positions, atol=1e-6)
    click(timeline.loop_button)
    click(timeline.play_button)
    replay.until(lambda: not timeline.playing)
    assert drawn[2:] == [8, 9, 10, 11]
    replay.window.activateWindow()
    replay.view.canvas.setFocus()
    replay.until(replay.view.canvas.hasFocus)
    QTest.keyClick(replay.view.canvas, Qt.Key.Key_Left)
    replay.until(lambda: replay.shown.index == 10)


def test_the_cursor_links_plots_and_frames_both_ways(replay):
    plot = replay.md.plots["Temperature"]
    np.testing.assert_array_equal(replay.curve("Temperature", "temperature", 12)[1], 1.0 + np.arange(12))
    replay.view.timeline.set_frame(3)
    replay.until(lambda: plot.marker.isVisible() and plot.marker.value() == 1.5)
    plot.grab()
    QTest.mouseClick(
        plot.viewport(), LEFT, pos=plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(4.1, 5)))
    )
    replay.until(lambda: (replay.shown.index, plot.marker.value()) == (8, 4.0))
    replay.until(lambda: replay.md.plots["Pressure"].note.text() == "Not in this file")
    replay.md.scalars.others.aboutToShow.emit()
    trigger(replay.md.scalars.others, "volume")
    assert set(replay.curve("Pressure", "volume", 12)[1]) == {512}


def test_the_colour_range_is_per_frame_over_all_frames_or_locked(replay):
    levels = replay.view.levels

    def limits():
        replay.settle()
        return pytest.approx((replay.shown.levels.low, replay.shown.levels.high), rel=1e-5, abs=1e-6)

    assert not levels.isVisible()
    choose(replay.view.colour_box, "Speed")
    replay.view.timeline.set_frame(2)
    assert limits() == (0.3, 6) and levels.isVisible()
    trigger(levels.options.menu(), "all frames")
    replay.until(lambda: limits() == (0.1, 24))
    trigger(levels.options.menu(), "each frame")
    assert limits() == (0.3, 6)
    choose(levels.mode_box, "Locked")
    replay.view.timeline.set_frame(10)
    assert limits() == (0.3, 6)
    choose(replay.view.colour_box, "Displacement")
    assert limits() == (0.5, 10)  # further than the box is wide


def test_types_slabs_and_bonds_are_set_in_the_display_tab(replay):
    display = replay.md.display
    replay.tab("Display")
    display.size_slider.setFocus()
    QTest.keyClick(display.size_slider, Qt.Key.Key_Home)
    assert replay.visible_particles() == set(range(64))
    place = display.types.visualItemRect(display.types.item(0, 0))
    QTest.mouseClick(display.types.viewport(), LEFT, pos=QPoint(place.left() + 9, place.center().y()))
    assert replay.visible_particles() == set(range(1, 64, 2))
    choose(display.slab_box, "Across x")
    assert replay.visible_particles() == set(range(1, 32, 2))
    covered = (replay.shown.picture.particles >= 0).sum()
    display.numbers["bond_length"].setValue(2.1)
    replay.settle()
    assert (replay.shown.picture.particles >= 0).sum() > 1.5 * covered
    display.numbers["bond_length"].setValue(99)
    replay.settle()
    assert "Lower it" in replay.view.canvas.problem.text()
    click(replay.md.card.close_button)
    assert len(replay.visible_particles()) > 300  # another system's type A is not hidden


def test_a_file_that_grows_is_followed_unless_the_user_looks_elsewhere(user, tmp_path):
    writer = drift_writer(tmp_path / "growing.h5")
    append_drift(writer, range(3))
    user.open(tmp_path / "growing.h5")
    assert "still being written" in user.md.card.details.text()
    append_drift(writer, range(3, 6))
    user.until(lambda: user.shown.index == 5)
    user.view.timeline.set_frame(1)
    append_drift(writer, range(6, 8))
    writer.close()
    user.until(lambda: user.md.card.details.text() == "H5MD, 8 frames")
    user.settle()
    assert user.shown.index == 1
    assert len(user.curve("Temperature", "temperature", 8)[0]) == 8


def test_an_analysis_of_the_whole_file_is_drawn_and_saved(replay, tmp_path, monkeypatch):
    panel = replay.md.analysis
    replay.analyse("Mean squared displacement")
    replay.until(lambda: panel.view.result and not panel.whole.active)
    lags, msd = panel.view.plot.curves["A"].getOriginalDataset()
    np.testing.assert_allclose(
        msd[1:], np.mean((SPEEDS[::2] - SPEEDS.mean()) ** 2) * lags[1:] ** 2, rtol=1e-4
    )
    assert "remove drift = true" in " ".join(panel.view.taken.text().split())
    before = replay.md.model.file.path.read_bytes()
    answer_save_dialog(monkeypatch, replay.md.model.file.path)
    click(panel.save)
    assert "also the input" in replay.banner and replay.md.model.file.path.read_bytes() == before
    answer_save_dialog(monkeypatch, tmp_path / "msd")
    click(panel.save)
    saved = (tmp_path / "msd.csv").read_text(encoding="utf-8")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    exec(replay.md.script(), {})
    assert (tmp_path / "elsewhere" / "msd.csv").read_text(encoding="utf-8") == saved
    np.testing.assert_array_equal(Image.open("frame.png"), replay.shown.picture.pixels[..., :3])


def test_images_movies_and_exports(replay, tmp_path, monkeypatch):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    monkeypatch.setattr(pictures, "MOVIE_SIDE", 121)
    choose(replay.view.colour_box, "Speed")
    replay.view.timeline.set_frame(4)
    replay.settle()
    shown = replay.shown  # a warning's banner will resize the view
    for menu, text, name in [
        (replay.view.save_menu, "Image", "still"),
        (replay.view.save_menu, "Movie", "film"),
        (replay.md.saving.export_menu, "XYZ", "all"),
        (replay.md.saving.export_menu, "LAMMPS data", "one"),
    ]:
        answer_save_dialog(monkeypatch, tmp_path / name)
        trigger(menu, text)
        if dialog := QApplication.activeModalWidget():
            QTest.keyClick(dialog, Qt.Key.Key_Return)
        replay.until(lambda: not replay.md.job.active and not replay.md.saving.images.busy)
    saved = Image.open(tmp_path / "still.png")
    assert min(saved.size) == 1600
    on_screen = shown.picture.pixels[..., :3].astype(int)
    assert np.abs(np.array(saved.resize(shown.shot.size)) - on_screen).mean() < 6
    assert ffmpeg.count_frames_and_secs(tmp_path / "film.mp4")[0] == 12
    with open_trajectory(tmp_path / "all.xyz") as whole, open_trajectory(tmp_path / "one.data") as one:
        assert len(whole) == 12
        np.testing.assert_allclose(one[0].velocities, drift_frame(4).velocities, rtol=1e-5)


def test_an_export_replaces_the_file_that_was_chosen_but_no_input(replay, drift, tmp_path, monkeypatch):
    (old := tmp_path / "old.xyz").write_text("old")
    (picture := tmp_path / "link.png").symlink_to(drift)
    answer_save_dialog(monkeypatch, old)
    trigger(replay.md.saving.export_menu, "XYZ")
    replay.finish_job()
    assert old.read_text().startswith("64\n")
    answer_save_dialog(monkeypatch, picture)
    with replay.qtbot.capture_exceptions() as errors:
        trigger(replay.view.save_menu, "Image")
        replay.md.saving.image_dialog.accept()
    assert "also the input" in str(errors[0][1])


def test_awkward_files_are_shown_or_explained(replay, drift, tmp_path):
    changing = tmp_path / "changing.xyz"
    changing.write_text("2\n\nC 0 0 0\nC 1.5 0 0\n3\n\nC 0 0 0\n<b>O 1 1 0\nH nan 0 0\n4\n\nC 0 0")
    choose(replay.view.colour_box, "Speed")
    replay.open(changing)
    assert replay.view.colour_box.currentText() == "Type"
    replay.until(lambda: replay.banner)
    choose(replay.view.colour_box, "Displacement")
    replay.view.timeline.set_frame(1)
    assert replay.visible_particles() == {0, 1}
    (tmp_path / "cut.h5").write_bytes(drift.read_bytes()[:300])
    replay.window.banner.hide()
    replay.md.open(tmp_path / "cut.h5")
    replay.until(lambda: "cut.h5" in replay.banner)
    assert replay.md.files() == [changing]


def test_a_closed_file_is_let_go(replay):
    choose(replay.view.colour_box, "Speed")
    replay.until(lambda: replay.md.analysis.view.result)
    trajectory = weakref.ref(replay.md.model.file.trajectory)
    click(replay.md.card.close_button)
    replay.until(lambda: len(replay.shown.frame) > 64)
    assert not replay.view.timeline.isVisible() and replay.md.files() == []
    replay.qtbot.waitUntil(lambda: (gc.collect(), trajectory())[1] is None)


def test_a_closed_file_takes_its_warning_with_it(user, tmp_path):
    (path := tmp_path / "cut.xyz").write_text("1\n\nAr 0 0 0\n" * 2 + "1\n\nAr 0")
    user.open(path)
    user.until(lambda: "cut short" in user.banner)
    click(user.md.card.close_button)
    assert not user.banner


def test_a_restart_brings_back_the_file_frame_camera_and_colours(qtbot, replay, drift, device):
    replay.type(system__density=0.7)
    replay.open(drift)
    choose(replay.view.colour_box, "Speed")
    replay.view.timeline.set_frame(5)
    replay.settle()
    choose(replay.view.levels.mode_box, "Locked")
    replay.analyse("Mean squared displacement")
    replay.drag((40, 10))
    state = replay.md.save_state()
    session = Session.model_validate_json(replay.window.sessions.capture().model_dump_json())
    replay.window.close()

    window = MainWindow(PluginRegistry(), device, session)
    qtbot.addWidget(window)
    assert window.current.save_state() == json.loads(json.dumps(state))  # before anything has loaded
    window.show()
    again = Driver(qtbot, window)
    again.wait_for_file(drift)
    assert again.md.save_state() == state
    assert (again.shown.index, again.shown.levels) == (5, replay.shown.levels)

    window.sessions.restore(Session(workspaces={"md": state | {"file": str(drift) + ".gone"}}))
    assert "no longer there" in again.banner
    window.sessions.restore(Session(workspaces={"md": state | {"version": 3}}))
    assert "newer femtolab" in again.banner


def test_one_file_of_each_format_is_drawn(user, reference_data):
    names = ["gamdpy/v083_sllod32.h5", "gsd/example_bonds.gsd", "h5md/halmd_binary_mixture.h5"]
    for name in [*names, "lammps/albite_triclinic.dump", "rumd/restart0000.xyz.gz", "xyz/extended.xyz"]:
        user.open((reference_data / "md" / name).resolve())
        user.view.timeline.set_frame(10**6)
        assert len(user.visible_particles()) >= min(len(user.shown.frame) / 3, 100), name
    assert " ERROR " not in user.window.log_view.toPlainText()
