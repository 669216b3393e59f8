"""The control panel: the calculation, then the measurement, downloads and speed."""

from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from femtolab.gui import theme
from femtolab.gui.buttons import button
from femtolab.gui.form import Fold, SettingsForm, SettingsPanel
from femtolab.gui.runners import reporting
from femtolab.plugins.spectra.gui.lines import LineTable
from femtolab.plugins.spectra.gui.series import SeriesView
from femtolab.plugins.spectra.instrument_settings import SLIT_UNIT
from femtolab.plugins.spectra.measurement_settings import AXIS_UNIT, FitSettings
from femtolab.plugins.spectra.presets import PRESETS
from femtolab.plugins.spectra.quantities import AxisUnit, from_wavenumber, unit_symbol
from femtolab.plugins.spectra.scene import Scene
from femtolab.plugins.spectra.settings import WINDOW_UNIT, Calculation, HitranQuery
from femtolab.plugins.spectra.taken import listed


def _stacked(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    column = QVBoxLayout(holder)
    column.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        column.addWidget(widget)
    return holder


class SpectraPanel(SettingsPanel[Calculation]):
    def __init__(self) -> None:
        super().__init__(PRESETS)

    def build_in_stages(self) -> Iterator[None]:
        yield
        self.fit_form, self.query_form = SettingsForm(FitSettings()), SettingsForm(HitranQuery())
        self.form.changed.connect(self._say_what_empty_means)
        self._say_what_empty_means(self.form.last_valid)
        self.fit_form.set_placeholders(
            dict.fromkeys(("column", "axis_column", "value_unit"), "automatic")
            | {"start": "its start", "stop": "its end"}
        )
        self._windows = [self.form.last_valid.window] * 2  # the one before, and the newest
        self._unit_editor: Any = self.form.editor("window.unit")
        self._unit_editor.edited.connect(self._convert_window)
        self.form.changed.connect(self._follow_units)
        self._scale_editor: Any = self.fit_form.editor("scale")
        self._scale_editor.edited.connect(self._give_way_to_scale)
        self._follow_units(self.form.last_valid)
        self.name_axis(None)
        self.download_button = QPushButton("Download and open")
        self.folder_button = button(
            QPushButton, "Open a folder as a series…", "Each file in it is one spectrum of the series"
        )
        self.fit_fold = Fold("Measurement and fit", _stacked(self.fit_form, self.folder_button))
        self.add_below(self.fit_fold)
        self.download_fold = Fold("Download from HITRAN", _stacked(self.query_form, self.download_button))
        self.add_below(self.download_fold)

        self.fit_button = button(QPushButton, "Fit", "Fit the conditions to the measured spectrum")
        self.check_button = button(QPushButton, "Check accuracy", "Compare with a direct sum over every line")
        self.tune_button = button(
            QPushButton, "Tune", "Find the fastest kernels for this spectrum and device"
        )
        buttons = QWidget()
        row = QHBoxLayout(buttons)
        row.setContentsMargins(0, 0, 6, 0)
        for control in (self.fit_button, self.check_button, self.tune_button):
            row.addWidget(control)
        self.add_footer(buttons)

    def show_fit_form(self) -> None:
        """It lies below the calculation, out of sight on most screens."""
        self.fit_fold.heading.setChecked(True)
        QTimer.singleShot(0, self, self._scroll_to_fit_form)

    def _scroll_to_fit_form(self) -> None:
        if area := self.findChild(QScrollArea):
            for _ in range(3):  # each round tells the next enclosing layout of the fold's new height
                QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
            area.verticalScrollBar().setValue(self.fit_fold.y())

    def name_axis(self, unit: AxisUnit | None) -> None:
        """That of the measured file, in which the fit's range is given."""
        self.fit_form.name_units(
            lambda stated: (_symbol(unit) if unit else "") if stated == AXIS_UNIT else stated
        )

    def _give_way_to_scale(self) -> None:
        """A thin gas cannot tell the scale from the mole fraction. The user may tick that again."""
        if self._scale_editor.value():
            self.fit_form.set_value(self.fit_form.last_valid.replace(scale=True, mole_fraction=False))

    def _say_what_empty_means(self, calculation: Calculation) -> None:
        """A gas's own vibrational temperatures are folded away, and count all the same."""
        gases = calculation.gases
        own = [
            n for n, gas in enumerate(gases, 1) if gas.vibrational_temperature or gas.asymmetric_temperature
        ]
        vibration = "set per gas" if own[1:] else f"set in gas {own[0]}" if own else "in equilibrium"
        self.form.set_placeholders(
            {"window.step": "automatic", "vibrational_temperature": vibration}
            | {f"gases.{index}.molecule": "the list's" for index in range(len(gases) + 1)}
        )

    def _follow_units(self, calculation: Calculation) -> None:
        self._windows = [self._windows[1], calculation.window]
        window = calculation.window.unit
        slit = getattr(calculation.slit, "unit", None) or (window if window == "cm-1" else None)  # else asked
        names = {WINDOW_UNIT: _symbol(window), SLIT_UNIT: _symbol(slit) if slit else ""}
        if names != getattr(self, "_unit_names", None):
            self._unit_names = names
            self.form.name_units(lambda stated: names.get(stated, stated))

    def _convert_window(self) -> None:
        """Choosing another unit keeps the range, and changes its numbers."""
        unit = self._unit_editor.value()
        if old := next((window for window in reversed(self._windows) if window.unit != unit), None):
            low, high = old.wavenumbers
            ends = sorted(float(f"{end:.7g}") for end in from_wavenumber((max(low, 1e-3 * high), high), unit))
            with reporting():
                self.form.set_value(
                    self.form.last_valid.replace(window={"start": ends[0], "stop": ends[1], "unit": unit})
                )


def _symbol(unit: AxisUnit) -> str:
    return unit_symbol(unit).removesuffix(" in air")


class Details(QTabWidget):
    """Under the spectrum: its sources and the newest check or fit, the lines in view, and a series."""

    #: It has more to show than its first few lines have room for.
    wants_room = Signal()

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self.setMinimumHeight(4 * self.fontMetrics().height() + 8)
        self.lists, self.stages, self.outcome = (theme.plain_label() for _ in range(3))
        self.lines, self.series = LineTable(), SeriesView()
        self.sources = Fold("Sources and timings", _stacked(self.lists, self.stages), bold=False)
        self.sources.heading.toggled.connect(self.wants_room)
        self.tabBarClicked.connect(self.wants_room)
        sources, texts = _stacked(self.sources), QWidget()
        sources.layout().addStretch(1)  # type: ignore[union-attr]
        row = QHBoxLayout(texts)
        row.setContentsMargins(4, 4, 4, 4)
        row.setSpacing(16)
        self.outcome.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.outcome.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.outcome.hide()
        for widget, stretch in ((self.outcome, 3), (sources, 2)):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            row.addWidget(widget, stretch)
        self._summary = QScrollArea(widgetResizable=True)
        self._summary.setFrameShape(QFrame.Shape.NoFrame)
        self._summary.setWidget(texts)
        for widget, title in (
            (self._summary, "Summary"),
            (self.lines, "Lines in view"),
            (self.series, "Series"),
        ):
            self.addTab(widget, title)
        self.show_series_tab(False)

    def show_sources(self, scene: Scene) -> None:
        if (spectrum := scene.spectrum) is None:
            self.lists.clear()
            self.stages.clear()
            return
        lists = [f"{name}: {note}" for name, note in spectrum.notes.items()]
        self.lists.setText("\n".join(lists + [f"Taken: {listed(scene.taken)}."] * bool(scene.taken)))
        stages = ", ".join(f"{stage}\xa0{ms:.2f}" for stage, ms in spectrum.stage_ms.items())
        self.stages.setText(
            f"{sum(spectrum.stage_ms.values()):.2f} ms on the device: {stages}"
            if stages
            else "The lines' strengths and widths are as before, so the device had nothing to do."
            * bool(spectrum.lines)
        )

    def show_outcome(self, text: str) -> None:
        """Empty text takes it away."""
        self.outcome.setText(text)
        self.outcome.setVisible(bool(text))
        if text:
            self.wants_room.emit()
        if text and self.currentWidget() is self.lines:
            self.setCurrentWidget(self._summary)

    def show_series_tab(self, shown: bool) -> None:
        if shown or self.currentWidget() is self.series:
            self.setCurrentWidget(self.series if shown else self._summary)
        self.setTabVisible(self.indexOf(self.series), shown)
        if shown:
            self.wants_room.emit()
