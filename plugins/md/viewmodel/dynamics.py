"""The state of the Dynamics workspace, and every way in which it changes."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from femtolab.errors import InputError
from femtolab.plugins.md.model.file_units import run_units_of
from femtolab.plugins.md.model.units import UNITS, Units
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.start.settings import Start
from femtolab.plugins.md.viewmodel.analyses import Analyses
from femtolab.plugins.md.viewmodel.branching import branch_at
from femtolab.plugins.md.viewmodel.events import Event, Jobs, Requests
from femtolab.plugins.md.viewmodel.forecast import Forecast, can_preview
from femtolab.plugins.md.viewmodel.given import Given
from femtolab.plugins.md.viewmodel.live_run import LiveRun, Update
from femtolab.plugins.md.viewmodel.modes import Live, Mode, Replay
from femtolab.plugins.md.viewmodel.open_file import Extent, OpenFile, watch_frames

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Opening:
    path: Path
    timeline: dict[str, Any] | None
    run: LiveRun | None
    given: Given


class DynamicsModel:
    """The form's settings, what they would lead to, and the mode that is shown. Use it on one thread.

    A mode stays until the next is ready, so a file that does not open or a run that is refused loses nothing.

    Args:
        settings: Those that the form begins with.
        analyses: They are told of each change of mode.
        previews: Builds the particles of the form's run.
        files: Opens trajectories.
        watcher: Follows the open file as it grows.
    """

    def __init__(
        self, settings: RunSettings, analyses: Analyses, previews: Requests, files: Requests, watcher: Jobs
    ) -> None:
        self.settings = settings
        self.analyses = analyses
        #: None at first, and from the closing of a file until the preview is ready.
        self.mode: Mode | None = None
        #: Of the last settings that were looked at. After an edit it is a moment behind.
        self.forecast = Forecast(settings, settings)
        #: The run under way. The mode becomes `Live` with its first update.
        self.run: LiveRun | None = None
        self.mode_changed, self.forecast_changed = Event(), Event()
        #: A run has been begun, or has ended.
        self.run_changed = Event()
        #: Gives the `Replay` whose extent is new, and whether that is its first.
        self.file_grew = Event()
        #: Gives the `Live` whose file has more frames.
        self.recording_grew = Event()
        self._previews, self._files, self._watcher = previews, files, watcher
        self._wants_preview = False
        self._last_opening: _Opening | None = None
        previews.result.connect(self._take_forecast)
        files.result.connect(self._take_file)
        watcher.result.connect(self._take_extent)

    @property
    def is_loading(self) -> bool:
        return self._previews.busy or self._files.busy

    @property
    def units(self) -> Units:
        """Those of the form's numbers: as stated, or else as its file has them."""
        return UNITS[self.settings.run.units] if self.settings.run.units else self.forecast.units

    @property
    def file(self) -> OpenFile | None:
        """The one that is replayed."""
        return self.mode.file if isinstance(self.mode, Replay) else None

    @property
    def path(self) -> Path | None:
        """The file that a session should come back to: the one being written, opened or replayed."""
        holder = self.run or self._opening or self.file
        return holder.path if holder else None

    @property
    def given(self) -> Given:
        """The box and the topology that go with `path`."""
        holder = None if self.run else self._opening or self.file
        return holder.given if holder else Given()

    @property
    def waiting_timeline(self) -> dict[str, Any] | None:
        """A stored state of the timeline that has yet to be applied."""
        if self._opening:
            return self._opening.timeline
        return self.mode.timeline if isinstance(self.mode, Replay) else None

    @property
    def converged(self) -> bool | None:
        """Whether the run that is shown reached its tolerance. None unless it ended with a minimiser."""
        run = self.mode.run if isinstance(self.mode, Live | Replay) and self.run is None else None
        return run.converged if run else None

    def files_in_use(self) -> list[Path]:
        read = [self.given.topology, *(self.file.trajectory.files if self.file and not self.run else ())]
        return list(dict.fromkeys(filter(None, [self.path, *read, *self.settings.input_files()])))

    # The form

    def edit(self, settings: RunSettings) -> None:
        """Take the form's new settings. Only other particles or units push a file or a finished run aside."""
        before, self.settings = self.settings, settings
        if self.run is not None:
            if settings.integrator != before.integrator:
                self.run.temperature = getattr(settings.integrator, "temperature", None)
        elif settings.system != before.system or settings.run.units != before.run.units:
            self.show_start()
        elif settings != before:
            self._look_ahead()

    def show_start(self) -> None:
        """Go to the `Preview` of the form's run, once it is built."""
        self._stop_opening()
        self._wants_preview = True
        if not can_preview(self.settings):
            log.info("This system is too large to preview. It appears when the run starts.")
        self._look_ahead()

    def _look_ahead(self) -> None:
        self._previews.abandon()
        self._previews.submit(partial(Forecast.of, self.settings))

    def _take_forecast(self, forecast: Forecast) -> None:
        self.forecast = forecast
        is_wanted = self._wants_preview or not isinstance(self.mode, Live | Replay)
        if forecast.preview and is_wanted and self.run is None and self._opening is None:
            self._enter(forecast.preview)
        self.forecast_changed.emit()

    # Runs

    def begin_run(self, run: LiveRun) -> None:
        """The caller drives `run.updates()`, hands each to `take_update`, and then calls `end_run`."""
        self._stop_opening()
        self.run, self.settings, self._wants_preview = run, run.settings, False
        self.run_changed.emit()

    def take_update(self, update: Update) -> None:
        assert self.run is not None
        if isinstance(self.mode, Live) and self.mode.system is update.system:
            self.mode.frame = update.frame
            return
        self._enter(Live(self.run, update.system, update.frame))
        if update.system.trajectory is not None:
            self._watcher.start(watch_frames(update.system.trajectory))

    def end_run(self, timeline: dict[str, Any] | None = None) -> None:
        """However the run ended. If it wrote a file, that opens with this state of the timeline."""
        run, self.run = self.run, None
        assert run is not None
        self.run_changed.emit()
        if isinstance(self.mode, Live) and self.mode.run is run:
            self.mode.is_running = False
            self._watcher.abandon()
            self.analyses.run_ended()
            if run.file_at_end is not None:
                self.open_file(run.file_at_end, timeline, run)
            elif run.path is not None:
                log.info("The run finished no block, so %s is as it was.", run.path.name)
        elif self.file is None:
            self.show_start()  # the run never began, and may have called off a preview
            return
        if self.forecast.settings != self.settings:
            self._look_ahead()

    # Files

    def open_file(
        self,
        path: Path,
        timeline: dict[str, Any] | None = None,
        run: LiveRun | None = None,
        given: Given | None = None,
    ) -> None:
        """Go to the `Replay` of a trajectory once it is open. `timeline` and `run` are handed on to that."""
        self._stop_opening()
        self._last_opening, self._wants_preview = _Opening(path, timeline, run, given or Given()), False
        self._files.submit(partial(OpenFile, path, given))

    def close_file(self) -> None:
        self._enter(None)
        self.show_start()

    def settings_from_frame(self, index: int, settings: RunSettings) -> RunSettings:
        """A run from this frame of the open file, with the file's own physics or else those of `settings`."""
        assert self.file is not None
        if self.file.settings:
            settings = branch_at(self.file.settings, self.file.trajectory, index)
        elif not settings.run.units:
            # Left empty, the units would become the file's, and change what the form's numbers mean.
            with suppress(InputError):  # the forecast refuses units that no run has
                if run_units_of(self.file.system.first) not in (None, self.units.name):
                    settings = settings.replace(run=settings.run.replace(units=self.units.name))
        start = Start(
            file=self.file.path, frame=index, seed=settings.system.seed, **self.file.given.to_state()
        )
        names = self.file.system.first.type_names
        if self.file.settings and list(names) != sorted(names):  # its matrices are in that order
            start = start.replace(type_order=names)
        return settings.replace(system=start)

    @property
    def _opening(self) -> _Opening | None:
        return self._last_opening if self._files.busy else None  # it may have failed

    def _stop_opening(self) -> None:
        self._last_opening = None
        self._files.abandon()

    def _take_file(self, file: OpenFile) -> None:
        opening, self._last_opening = self._last_opening, None
        assert opening is not None
        self._enter(Replay(file, opening.run, opening.timeline))
        self._watcher.start(file.watch())

    def _take_extent(self, extent: Extent) -> None:
        replay = self.mode
        if isinstance(replay, Live) and extent is not replay.extent:
            replay.extent = extent
            self.recording_grew.emit(replay)
        elif isinstance(replay, Replay) and extent is not replay.extent:
            is_first, replay.extent = replay.extent is None, extent
            self.analyses.forget_results()
            self.file_grew.emit(replay, is_first)
            replay.timeline = None

    def _enter(self, mode: Mode | None) -> None:
        self._watcher.abandon()
        self.mode, self._wants_preview = mode, False
        self.mode_changed.emit()
        if mode is not None:
            self.analyses.set_mode(mode)
