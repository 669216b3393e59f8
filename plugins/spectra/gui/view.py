"""The spectrum with its choices of quantity and axis, its residual and its messages."""

from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from femtolab.gui import theme
from femtolab.gui.buttons import button
from femtolab.gui.levels import LevelsControl
from femtolab.plugins.spectra.gui.lines import StickPlot
from femtolab.plugins.spectra.gui.plot import SpectrumPlot, Style, gas_colour
from femtolab.plugins.spectra.gui.question import QuestionBar
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    PER_NM_LABEL,
    UNITS,
    Quantity,
    is_wavelength,
    label_of,
)
from femtolab.plugins.spectra.scene import Scene, name_line

_HOVER_PIXELS = 4
_BELOW_HEIGHT = 200
_PER_NM = "radiance_per_nm"
_EXPORT_TIP = "Save every quantity of the calculated spectrum, with all its conditions"
_HOVER_HINT = "Point at a line to name it. Scroll to zoom, drag to pan."


class SpectrumView(QWidget):
    #: The quantity, the visible range or the levels have changed.
    needs_scene = Signal()

    def build_in_stages(self) -> Iterator[None]:
        self.scene: Scene | None = None
        self._window: tuple[float, float] | None = None
        self.quantity_box, self.unit_box = QComboBox(), QComboBox()
        for quantity in UNITS:
            self.quantity_box.addItem(label_of(quantity).partition(" (")[0], quantity)
        self.quantity_box.addItem("Radiance per nm", _PER_NM)
        for unit, label in AXIS_LABELS.items():
            self.unit_box.addItem(label, unit)
        self.log_x_box = QCheckBox("Log x")
        self.whole_button = button(QPushButton, "Zoom out", "Show the whole spectral range")
        self.parts_box = QCheckBox("Each gas")
        self.parts_box.setToolTip("Also draw each gas and further absorber alone")
        self.parts_box.setChecked(True)
        self.parts_box.hide()
        self.export_button = button(QPushButton, "Export…", "")
        self.spectrum_button = button(QPushButton, "Export spectrum…", _EXPORT_TIP)
        self.offer_fit(False)
        yield
        self.plot = SpectrumPlot(label_of(self.quantity))
        yield
        self.residual_plot = SpectrumPlot("Residual", legend=False)
        self.residual_plot.hide()
        yield
        self.sticks = StickPlot()
        self.sticks.hide()
        yield
        self.levels = LevelsControl(colours=False)
        self.notice, self.hover = theme.plain_label(), theme.plain_label(_HOVER_HINT, wrap=False)
        self.notice.hide()
        self.question = QuestionBar()
        self.progress, self.cancel_button = QProgressBar(), QPushButton("Cancel")
        self._lay_out()
        self.show_progress(False)

        self.quantity_box.currentIndexChanged.connect(self._choose_quantity)
        self.unit_box.currentIndexChanged.connect(self._choose_axis)
        self.log_x_box.toggled.connect(self._choose_axis)
        self.parts_box.toggled.connect(self.needs_scene)
        self.whole_button.clicked.connect(self._show_whole)
        self.levels.changed.connect(self.needs_scene)
        self.plot.getViewBox().sigXRangeChanged.connect(self._follow_range)
        self.plot.wants_everything.connect(self._show_whole)
        self.residual_plot.wants_everything.connect(self._show_whole)
        self.plot.scene().sigMouseMoved.connect(self._name_line)
        self.residual_plot.setMouseEnabled(x=False, y=False)
        yield

    @property
    def quantity(self) -> Quantity:
        return "radiance" if self.is_per_nm else self.quantity_box.currentData()

    @property
    def is_per_nm(self) -> bool:
        return self.quantity_box.currentData() == _PER_NM

    @property
    def is_logarithmic(self) -> bool:
        return self.levels.model.settings.scale == "log"

    def set_quantity(self, quantity: str) -> None:
        self.quantity_box.setCurrentIndex(max(self.quantity_box.findData(quantity), 0))

    def suit(self, measurement: Measurement) -> None:
        """Show values as the measured file has them."""
        is_per_nm = measurement.quantity == "radiance" and is_wavelength(measurement.unit)
        self.set_quantity(_PER_NM if is_per_nm else measurement.quantity)
        self.set_unit(measurement.unit)

    def add_below(self, widget: QWidget) -> None:
        self._splitter.addWidget(widget)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setSizes([700, 1])

    def make_room_below(self) -> None:
        above, below = self._splitter.sizes()
        if below < _BELOW_HEIGHT:
            self._splitter.setSizes([max(above + below - _BELOW_HEIGHT, _BELOW_HEIGHT), _BELOW_HEIGHT])

    def set_unit(self, unit: str) -> None:
        self.unit_box.setCurrentIndex(max(self.unit_box.findData(unit), 0))

    def offer_fit(self, has_fit: bool) -> None:
        """Export saves what is on view. With a fit, the calculated spectrum gets a button of its own."""
        self.export_button.setText("Export fit…" if has_fit else "Export…")
        whole = "Save the data, the model, the residual, the estimates and all settings, or a figure"
        self.export_button.setToolTip(whole if has_fit else _EXPORT_TIP)
        self.spectrum_button.setVisible(has_fit)

    def zoom_to_line(self, wavenumber: float, width: float) -> None:
        reach = max(20 * width, 2e-5 * wavenumber)  # at low pressure, some Doppler widths
        self.plot.show_range(wavenumber - reach, wavenumber + reach)

    def set_window(self, low: float, high: float) -> None:
        """A new window undoes the zoom."""
        if self._window != (low, high):
            self._window = low, high
            self._show_whole()

    def show_scene(self, scene: Scene, failure: str = "") -> None:
        self.scene = scene
        self.plot.set_labels(
            self.plot.labels[0], PER_NM_LABEL if scene.wish.is_per_nm else label_of(scene.wish.quantity)
        )
        curves = [(scene.curve, _style(0, height=1))] if scene.curve else []
        for index, curve in enumerate([*scene.parts, *scene.pinned]):
            curves.append((curve, Style(gas_colour(index), 2 if index < len(scene.parts) else 0)))
        curves += (
            [(scene.measured, Style(theme.series_colour(-1), 0, has_dots=True))] if scene.measured else []
        )
        curves += [(scene.fitted, _style(1, height=3))] if scene.fitted else []
        calculation, residual = scene.wish.calculation, scene.residual
        self.parts_box.setVisible(len(calculation.gases) + len(calculation.absorbers) > 1)
        self.sticks.setVisible(scene.wish.lists_lines)
        if scene.wish.lists_lines:
            self.sticks.show_scene(scene, self.plot)
        self.plot.show_curves(curves)
        self.levels.refresh()
        self.plot.set_levels(self.levels.model.levels)
        self.residual_plot.setVisible(residual is not None)
        self.residual_plot.show_curves([(residual, _style(5))] if residual else [])
        self.residual_plot.getViewBox().enableAutoRange(axis="y")
        self.question.ask(scene.question)
        problems = [*scene.problems, *filter(None, [failure])]
        self.say([*problems, *(scene.spectrum.warnings if scene.spectrum else ())], bool(problems))
        self.spectrum_button.setEnabled(scene.spectrum is not None)

    def say(self, messages: list[str], is_error: bool = False) -> None:
        tint = "213, 60, 40" if is_error else "230, 159, 0"
        if messages:
            self.notice.setStyleSheet(f"background: rgba({tint}, 45); padding: 4px")
        self.notice.setText("\n".join(messages))
        self.notice.setVisible(bool(messages))

    def show_progress(self, shown: bool, fraction: float | None = None) -> None:
        self.progress.setRange(0, 0 if fraction is None else 100)
        self.progress.setValue(round(100 * (fraction or 0)))
        self.progress.setVisible(shown)
        self.cancel_button.setVisible(shown)

    def save_state(self) -> dict[str, Any]:
        return {
            "quantity": self.quantity_box.currentData(),
            "unit": self.plot.unit,
            "log_x": self.log_x_box.isChecked(),
            "range": list(self.plot.visible_range()),
            "levels": self.levels.save_state(),
        } | ({} if self.parts_box.isChecked() else {"each_gas": False})

    def restore_state(self, state: dict[str, Any]) -> None:
        self.set_quantity(state["quantity"])
        self.set_unit(state["unit"])
        self.parts_box.setChecked(state.get("each_gas", True))
        self.log_x_box.setChecked(state["log_x"])
        self.plot.show_range(*state["range"])
        self.levels.restore_state(state["levels"])

    def _lay_out(self) -> None:
        choices = QHBoxLayout()
        for widget in (self.quantity_box, self.unit_box, self.log_x_box, self.parts_box, self.whole_button):
            choices.addWidget(widget)
        choices.addStretch(1)
        for widget in (self.export_button, self.spectrum_button):
            choices.addWidget(widget)
        plots = QGridLayout()
        plots.addWidget(self.plot, 0, 0)
        plots.addWidget(self.levels, 0, 1, 3, 1)
        plots.addWidget(self.residual_plot, 1, 0)
        plots.addWidget(self.sticks, 2, 0)
        plots.setVerticalSpacing(0)
        for row, plot in enumerate((self.residual_plot, self.sticks), start=1):
            plot.setMinimumHeight(70)
            plot.setMaximumHeight(85)
            plots.setRowStretch(row, 0)
        plots.setRowStretch(0, 1)
        self.residual_plot.hideAxis("bottom")
        foot = QHBoxLayout()
        self.hover.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.hover.setMinimumHeight(self.cancel_button.sizeHint().height())
        foot.addWidget(self.hover, 3)
        foot.addWidget(self.progress, 1, Qt.AlignmentFlag.AlignVCenter)
        foot.addWidget(self.cancel_button)
        self._splitter, upper = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False), QWidget()
        self._splitter.addWidget(upper)
        QVBoxLayout(self).addWidget(self._splitter)
        self.layout().setContentsMargins(0, 0, 0, 0)  # type: ignore[union-attr]
        column = QVBoxLayout(upper)
        column.setContentsMargins(4, 8, 4, 0)
        column.addLayout(choices)
        column.addWidget(self.question)
        column.addLayout(plots, 1)
        column.addWidget(self.notice)
        column.addLayout(foot)

    def _choose_quantity(self) -> None:
        self.levels.model.reset()
        settings = self.levels.model.settings
        # Limits that were locked for one quantity mean nothing for another.
        self.levels.set_settings(settings.replace(mode="minmax") if settings.mode == "locked" else settings)

    def _choose_axis(self) -> None:
        visible = self.plot.visible_range()
        for plot in (self.residual_plot, self.plot):
            plot.set_axis(self.unit_box.currentData(), self.log_x_box.isChecked())
        self.residual_plot.hideAxis("bottom")  # a new label shows it
        self.plot.show_range(*visible)
        self.needs_scene.emit()

    def _show_whole(self) -> None:
        if self._window:
            self.plot.show_range(*self._window)

    def _follow_range(self) -> None:
        for plot in (self.residual_plot, self.sticks):
            plot.setXRange(*self.plot.getViewBox().viewRange()[0], padding=0)
        self.hover.setText(_HOVER_HINT)
        self.needs_scene.emit()

    def _name_line(self, position: QPointF) -> None:
        box, name = self.plot.getViewBox(), ""
        if self.scene and self.scene.spectrum and box.sceneBoundingRect().contains(position):
            ends = [box.mapSceneToView(position + QPointF(side * _HOVER_PIXELS, 0)).x() for side in (-1, 1)]
            name = name_line(self.scene.spectrum, *sorted(self.plot.wavenumbers_at(ends).tolist()))
        self.hover.setText(name or _HOVER_HINT)


def _style(colour: int, height: int = 0) -> Style:
    return Style(theme.series_colour(colour), height)
