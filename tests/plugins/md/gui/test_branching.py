"""Ramps, sines and formulas in runs that are branched or continued by mouse."""

import numpy as np
import pytest

from tests.app.gui.actions import click, drop


def targets(user):
    """The times and temperatures of the open run. Its thermostat is so quick that they are its targets."""
    rows = user.md.model.file.trajectory.observables["temperature"]
    return rows.times[1:], rows.values[1:]


@pytest.mark.parametrize(
    ("text", "wanted", "blocks"),
    [
        ("{start = 8, end = 1}", lambda t: np.maximum(8 - 7 * t / 0.128, 1), 3),
        pytest.param(
            "{mean = 5, amplitude = 4, period = 0.2}",
            lambda t: 5 + 4 * np.sin(2 * np.pi * t / 0.2),
            4,
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            "1 + 8 * exp(-20 * t)", lambda t: 1 + 8 * np.exp(-20 * t), 3, marks=pytest.mark.thorough
        ),
    ],
    ids=["ramp", "sine", "formula"],
)
def test_a_target_goes_on_in_a_continued_run_and_in_a_branch(user, tmp_path, text, wanted, blocks):
    typed = text if text.startswith("{") else f'"{text}"'
    (tmp_path / "cool.toml").write_text(
        '[system]\nlattice = "fcc"\ncells = [6, 6, 6]\ndensity = 0.8\n[[pair]]\npotential = "lj"\n'
        f'[integrator]\nkind = "bussi"\ndt = 0.001\ntau = 0.001\ntemperature = {typed}\n'
        "[run]\ntimeblocks = 4\nsteps_per_timeblock = 32\n[save]\nevery = 16\n"
    )
    md, timeline = user.md, user.view.timeline
    drop(user.window, tmp_path / "cool.toml")
    user.settle()
    user.press("Step")
    user.until(lambda: md.job.paused and md.job.progress and md.job.progress.done == 32)
    path = md.model.path
    user.press("Stop")
    user.wait_for_file(path)
    click(md.card.continue_button)
    user.finish_job()
    times, values = targets(user)
    assert times[-1] == pytest.approx(0.128)
    np.testing.assert_allclose(values, wanted(times), rtol=0.15)

    while timeline.frame > 3:
        click(timeline.back_button)
    click(md.card.start_button)
    user.settle()
    user.press("Run")
    user.finish_job()
    times, values = targets(user)
    assert md.model.file.path != path and times[-1] == pytest.approx(0.032 * blocks)
    np.testing.assert_allclose(values, wanted(0.048 + times), rtol=0.15)
    assert not user.banner
