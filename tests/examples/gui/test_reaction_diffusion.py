"""The example plugin, installed as its user would and driven in the window."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QGuiApplication

from femtolab.compute.workloads import WrongResult, tune, tuned_plan
from tests.app.gui.actions import answer_save_dialog, banner, choose, click, drop, press, type_into

EXAMPLE = Path(__file__).parents[3] / "examples" / "reaction_diffusion"
LEFTOVERS = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source", ignore=LEFTOVERS)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", folder / "site", source], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        yield folder / "site"


@pytest.fixture
def lab(window):
    press(window, "Reaction")
    choose(window.current.panel.form.editor("size").box, "64")
    type_into(window.current.panel.form.editor("steps").line, "130")
    return window.current


def reference(size, feed, kill, steps):
    seeds = np.kron(np.random.default_rng(1).random((size // 8, size // 8)) < 0.04, np.ones((8, 8)))
    u, v = 1 - seeds / 2, seeds / 4

    def laplacian(field):
        return sum(np.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * field

    for _ in range(steps):
        rate = u * v * v
        u, v = (
            u + 0.16 * laplacian(u) - rate + feed * (1 - u),
            v + 0.08 * laplacian(v) + rate - (feed + kill) * v,
        )
    return v


def test_it_is_under_150_lines(tmp_path):
    files = [
        p for p in shutil.copytree(EXAMPLE, tmp_path / "copy", ignore=LEFTOVERS).rglob("*") if p.is_file()
    ]
    assert sum(len(path.read_text().splitlines()) for path in files) < 150


def test_a_run_is_shown_scaled_and_its_script_gives_the_same(qtbot, window, lab):
    press(window, "Step")
    qtbot.waitUntil(lambda: lab.job.paused and lab.view.plot.values is not None, timeout=60_000)
    np.testing.assert_allclose(lab.view.plot.values, reference(64, 0.055, 0.062, 50), atol=1e-5)
    with qtbot.waitSignal(lab.job.ended, timeout=60_000):
        press(window, "Run")
    shown = lab.view.plot.values
    np.testing.assert_allclose(shown, reference(64, 0.055, 0.062, 130), atol=1e-5)
    assert lab.view.levels.model.levels.high == shown.max() > 0.2
    linear = lab.view.image.image
    click(lab.view.levels.log_box)
    assert linear.shape == (64, 64, 4) and not np.array_equal(lab.view.image.image, linear)

    window.menus.copy_script.trigger()
    exec(QGuiApplication.clipboard().text(), names := {})
    np.testing.assert_array_equal(names["v"], shown)
    assert not banner(window)


def test_its_settings_and_levels_reopen(window, lab, tmp_path, monkeypatch):
    click(lab.view.levels.log_box)
    saved = lab.save_state()
    for action, name in ((window.menus.save_settings, "a.toml"), (window.menus.save_session, "a.femtolab")):
        answer_save_dialog(monkeypatch, tmp_path / name)
        action.trigger()
    choose(lab.panel.preset_box, "Spots")
    click(lab.view.levels.log_box)
    press(window, "Dynamics")
    drop(window, tmp_path / "a.toml")
    assert window.current is lab and lab.save_state()["settings"] == saved["settings"]
    assert lab.save_state() != saved
    drop(window, tmp_path / "a.femtolab")
    assert lab.save_state() == saved


def test_the_tuner_tunes_it_and_a_wrong_plan_is_caught(qtbot, window, lab, device, monkeypatch):
    monkeypatch.setattr("femtolab.gui.workspace.tune", partial(tune, seconds=2))
    with qtbot.waitSignal(lab.job.ended, timeout=120_000):
        window.menus.tune.trigger()
    assert not banner(window)
    assert tuned_plan(device, lab.workload().key).keys() == {"ROWS", "width"}
    with pytest.raises(WrongResult):
        lab.workload().prepare(device, {"ROWS": 40, "width": 16})  # leaves the last rows out
