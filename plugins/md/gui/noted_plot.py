"""A plot that can say why it is empty, with its legend above the curves."""

from collections.abc import Mapping
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, qGray
from PySide6.QtWidgets import QGridLayout, QWidget

from femtolab.gui import theme
from femtolab.gui.live_plot import LivePlot
from femtolab.plugins.md.rendering.colouring import Colour, curve_colours

_PIN_COLOURS = "#9467e0", "#d53e2e", "#888888"  # unlike those of a run's own curves
_PALEST_LINE = 190


class NotedPlot(LivePlot):
    legend: pg.LegendItem

    def __init__(self, x_label: str, y_label: str, **options: Any) -> None:
        super().__init__(x_label, y_label, legend_above=True, **options)
        self.pins.first_colours = _PIN_COLOURS
        self.lone_name = "shown"  # "all" or "pressure" would not tell it from the pins
        for side in ("bottom", "left"):  # these plots are small
            self.getAxis(side).setStyle(maxTickLevel=1)
        self.getAxis("bottom").setTickDensity(0.5)
        # An axis that changes its width leaves its old labels behind otherwise.
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.note = theme.plain_label()
        self.note.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.note.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.note.setStyleSheet("color: #868b93")
        self.note.setContentsMargins(56, 8, 16, 44)
        self._type_colours: Mapping[str, Colour] = {}
        self._dressed: object = None
        self._text = ""
        self._above = QGridLayout(self)
        self._above.setContentsMargins(0, 0, 0, 0)
        self._above.setSizeConstraint(QGridLayout.SizeConstraint.SetNoConstraint)
        self._above.addWidget(self.note, 0, 0)

    def set_type_colours(self, colours: Mapping[str, Colour]) -> None:
        """Curves that are named after a type, a pair of types or a structure get the view's colours."""
        self._type_colours = colours
        for name, colour in curve_colours(list(self.curves), colours).items():
            pen = pg.mkPen(self.curves[name].opts["pen"])
            pen.setColor(_for_a_line(QColor(*colour)))
            self.curves[name].setPen(pen)
            self.pins.avoid(pen.color())

    def set_note(self, text: str) -> None:
        """It is shown while there is no curve, not even a pinned one."""
        self._text = text
        self._dress()

    def curves_changed(self) -> None:
        super().curves_changed()
        self._dress()

    def _dress(self) -> None:
        if "_above" not in self.__dict__ or self.plotItem is None:
            return  # it is being made, or closed
        names = [*self.curves, *(pin.name for pin in self.pins.shown)]
        if (state := (self._text, names)) == self._dressed:
            return
        self._dressed = state
        self.note.setText(self._text)
        self.note.setVisible(bool(self._text) and not names)
        for side in ("bottom", "left"):
            self.getAxis(side).setTicks(None if names else [])
        self.set_type_colours(self._type_colours)

    def add_corner_button(self, button: QWidget) -> None:
        self._above.addWidget(button, 0, 0, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom)


def _for_a_line(colour: QColor) -> QColor:
    """Hydrogen's white shows on a shaded sphere, and not as a thin line on white."""
    grey = qGray(colour.rgb())
    is_lost = grey > _PALEST_LINE and theme.background().lightness() > 128
    return colour.darker(100 * grey // (_PALEST_LINE - 20)) if is_lost else colour
