import numpy as np

from femtolab.plugins.md.gui.scalar_plots import ScalarPlots
from femtolab.plugins.md.viewmodel.history import History


def test_new_curves_are_made_one_to_a_turn_without_waiting_for_the_next_tick(qtbot):
    plots, history, steps = ScalarPlots(), History(None, {}), np.arange(5)
    list(plots.build_in_stages())
    for plot in plots.by_title.values():
        qtbot.addWidget(plot)
    for name in ("potential_energy", "kinetic_energy"):
        history.add(name, steps, 0.5 * steps, 2.0 * steps)
    plots.history, energy = history, plots.by_title["Energy"]  # `set_history` would start the ticks
    plots._draw_one()
    assert list(energy.curves) == ["potential"]
    qtbot.waitUntil(lambda: list(energy.curves) == ["potential", "kinetic", "total"])
    assert energy.curves["total"].getOriginalDataset()[1].tolist() == [0, 4, 8, 12, 16]
    assert not energy.show_history(history, True, "")
    plots.close()
