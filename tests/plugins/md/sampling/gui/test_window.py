import numpy as np

from femtolab.plugins import md
from tests.app.gui.actions import banner, choose, drop, press, type_into
from tests.plugins.md.gui.driver import PATIENCE_MS, Driver
from tests.plugins.md.sampling.test_tempering import springs


def test_exchanges_typed_in_the_form_give_the_ladders_rates(qtbot, window, device, tmp_path):
    springs().replace(exchange_every=None).write_toml(tmp_path / "sweep.toml")
    drop(window, tmp_path / "sweep.toml")
    sweep = window.current
    type_into(sweep.form.editor("exchange_every").line, "10")
    with qtbot.waitSignal(sweep.job.ended, timeout=PATIENCE_MS):
        press(window, "Run")
    (ladder,) = md.run_sweep(springs(), device=device).ladders
    qtbot.waitUntil(lambda: not sweep.view.requests.busy)
    assert sweep.view.ladders.isVisible() and sweep.view.ladders.text() == str(ladder) and not banner(window)
    choose(sweep.view.quantity_box, "Exchange acceptance")
    qtbot.waitUntil(lambda: not sweep.view.requests.busy)
    assert tuple(sweep.view.plot.curves["mean"].getData()[1]) == ladder.acceptance


def test_runs_typed_in_the_form_colour_the_start_by_propensity(qtbot, window, device):
    user = Driver(qtbot, window)
    user.settle()
    user.shrink(blocks=2, steps=20)
    user.type(isoconfigurational__runs=3)
    user.md.controls.slow_start.setChecked(True)
    start = user.shown.frame.positions
    user.press("Run")
    user.finish_job()
    found = md.Isoconfigurational.from_settings(user.md.form.value(), device=device).run()
    assert user.view.colour_box.currentText() == "Propensity" and not user.banner
    assert user.shown.frame.step == 40 and user.md.model.file is not None
    np.testing.assert_allclose(user.shown.frame.positions, start, atol=1e-5)
    np.testing.assert_allclose(user.shown.values, found.frame.extras["propensity"], rtol=1e-6)
