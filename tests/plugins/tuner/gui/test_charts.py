import numpy as np

from femtolab.plugins.tuner.gui.charts import ProfilePlot
from femtolab.plugins.tuner.summaries import Profile


def test_the_axis_is_logarithmic_only_while_the_values_span_a_wide_range(qtbot):
    qtbot.addWidget(plot := ProfilePlot())
    for values, is_log in (([1, 64], True), ([1, 2], False), ([1, 64], True), ([0, 64], False)):
        x = np.array(values, float)
        plot.show_profiles({"sweep": Profile(x, x + 1, 0 * x, (x, x + 2), None)}, "x", "Time")
        assert plot.getAxis("bottom").logMode == is_log
