"""Opening line lists, absorbers, measured spectra, fits and settings, and downloading lines."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog

from femtolab.errors import InputError
from femtolab.gui.runners import JobRunner, report
from femtolab.plugins.spectra.gui.fits import Fits
from femtolab.plugins.spectra.gui.panel import SpectraPanel
from femtolab.plugins.spectra.gui.tasks import start_task
from femtolab.plugins.spectra.gui.view import SpectrumView
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.measurement_settings import READING_KEYS, FitSettings
from femtolab.plugins.spectra.opening import covering, with_absorber, with_lines
from femtolab.plugins.spectra.scene import measurement_to_show


class Opening(QObject):
    #: The measurement or the fit has changed.
    needs_scene = Signal()

    def __init__(self, job: JobRunner, panel: SpectraPanel, view: SpectrumView, fits: Fits) -> None:
        super().__init__(job)
        self._job, self._panel, self._view, self._fits = job, panel, view, fits
        self._is_reading = False
        self._waiting: list[Path] = []
        self._framed: tuple[object, ...] = ()  # the reading of the measurement that the window was set for
        panel.fit_form.changed.connect(self._take_fit_settings)
        panel.folder_button.clicked.connect(self._choose_folder)
        panel.download_button.clicked.connect(self._download)

    def open(self, path: Path) -> None:
        from femtolab.plugins.spectra.export import read_calculation
        from femtolab.plugins.spectra.recognition import kind_of

        if self._fits.is_running:
            raise InputError("Stop the fit before you open a file.")
        if self._is_reading:  # a new job would cancel it, and of files dropped together only one would open
            self._waiting.append(path)
            return
        kind, form = kind_of(path), self._panel.form
        if kind == "calculation":
            form.set_value(read_calculation(path))
        elif kind == "fit":
            self.open_fit(path)
        elif kind == "absorber":
            spectrum = self._view.scene.spectrum if self._view.scene else None
            molecules = [lines.molecule for lines in spectrum.lines] if spectrum else []
            self._start(with_absorber(form.last_valid, path, molecules), form.set_value)
        elif kind == "measurement":
            self._open_measured(path)
        else:
            self._open_lines(path)

    def open_fit(self, path: Path, frame: int | None = None) -> None:
        def read() -> Iterator[Any]:
            from femtolab.plugins.spectra.fitting.kept import reopened

            yield from reopened(path)

        def show(kept: Any) -> None:
            self._fits.open(kept, frame)
            self._framed = _reading(self._panel.fit_form.last_valid)
            self.needs_scene.emit()

        self._start(read(), show)

    def restore_measurement(self, settings: FitSettings) -> None:
        """As from a session, which has a spectral window of its own."""
        self._framed = _reading(settings)
        self._panel.fit_form.set_value(settings)
        self._panel.fit_fold.heading.setChecked(settings.file is not None)

    def open_waiting(self) -> None:
        """Call it when the job has ended."""
        self._is_reading = False
        while self._waiting and not self._is_reading:
            try:
                self.open(self._waiting.pop(0))
            except (InputError, OSError) as error:
                report(error)

    def _start(self, results: Iterable[Any], on_result: Callable[[Any], None]) -> None:
        self._is_reading = True
        start_task(self._job, results, on_result)

    def _open_lines(self, path: Path) -> None:
        form, scene = self._panel.form, self._view.scene
        self._start(with_lines(form.last_valid, path, bool(scene and scene.measured)), form.set_value)

    def _open_measured(self, path: Path) -> None:
        self._panel.show_fit_form()
        self._panel.name_axis(None)
        self._framed, unanswered = (), dict.fromkeys((*READING_KEYS, "start", "stop"))
        self._panel.fit_form.set_value(self._panel.fit_form.last_valid.replace(**unanswered, file=path))

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self._panel, "Choose a folder of measured spectra"):
            self._open_measured(Path(name))

    def _take_fit_settings(self, settings: FitSettings) -> None:
        if self._fits.is_filling_forms:
            return
        is_other_data = _reading(settings) != self._framed
        self._fits.forget(data_too=is_other_data)
        if settings.file and is_other_data:
            self._start(_read(settings), self._frame_measurement)
        self._framed = _reading(settings)
        self.needs_scene.emit()

    def _frame_measurement(self, measurement: Measurement) -> None:
        self._panel.form.set_value(covering(self._panel.form.last_valid, measurement))
        self._view.suit(measurement)
        self._panel.name_axis(measurement.unit)

    def _download(self) -> None:
        query = self._panel.query_form.value()

        def download() -> Iterator[Any]:
            from femtolab.plugins.spectra.lines.download import download_lines

            for state in download_lines(query):
                yield state.path or state.progress

        start_task(self._job, download(), self._open_lines)


def _reading(settings: FitSettings) -> tuple[object, ...]:
    return settings.file, *(getattr(settings, key) for key in (*READING_KEYS, "series", "start", "stop"))


def _read(settings: FitSettings) -> Iterator[Measurement]:
    with suppress(InputError, OSError):  # the scene asks what is open, and shows what is wrong
        yield measurement_to_show(settings)
