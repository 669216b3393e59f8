"""A legend in rows above a plot, where it covers no curve."""

import html
from collections.abc import Mapping

import pyqtgraph as pg
from PySide6.QtCore import Qt

_SAMPLE_WIDTH = 42  # of a legend's line and the gaps around its name
_MOST_COLUMNS = 6
_MOST_SHARE = 0.45  # of the plot's height


class LegendAbove:
    def __init__(self, plot: pg.PlotWidget, legend: pg.LegendItem) -> None:
        self._plot, self._legend = plot, legend
        self._laid_out: object = None
        legend.layout.setContentsMargins(0, 0, 0, 0)
        legend.size = (0, 0)  # pyqtgraph then leaves its size alone, which is slow to set
        legend.setParentItem(plot.plotItem)
        legend.anchor((1, 0), (1, 0), (-8, -1))

    def lay_out(self, entries: Mapping[str, str]) -> None:
        """`entries` has the text for each curve's name. With none, or too many, the legend is hidden."""
        plot, legend, names = self._plot, self._legend, list(entries)
        metrics, room = plot.fontMetrics(), plot.width() - 24
        # One long name would otherwise give each curve a row of its own.
        longest = (room * 2 // 3 if len(names) > 3 else room) - _SAMPLE_WIDTH
        texts = [metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, longest) for text in entries.values()]
        texts = texts if len(set(texts)) == len(texts) else names
        widths = [metrics.horizontalAdvance(text) + _SAMPLE_WIDTH for text in texts]
        counts = range(min(len(names), _MOST_COLUMNS), 1, -1)
        columns = next((n for n in counts if sum(max(widths[first::n]) for first in range(n)) <= room), 1)
        height = -(-len(names) // columns) * (metrics.height() + 1)
        height *= height < _MOST_SHARE * plot.height()
        if (state := (names, texts, columns, height)) == self._laid_out:
            return
        self._laid_out = state
        shortened = dict(zip(map(html.escape, names), map(html.escape, texts), strict=True))
        for sample, label in legend.items:
            if (text := shortened.get(sample.item.name(), label.text)) != label.text:
                label.setText(text)
        legend.setVisible(height > 0)
        legend.setColumnCount(columns)
        legend.layout.invalidate()
        legend.resize(0, 0)  # left to itself it only grows, down over the curves
        legend.anchor((1, 0), (1, 0), (-8, -1))
        plot.plotItem.layout.setContentsMargins(2, legend.geometry().height() + 2 if height else 8, 12, 2)
