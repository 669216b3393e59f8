"""The Dynamics workspace. It shows a `DynamicsModel`, and hands it what the user does."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from femtolab.compute.workloads import Workload
from femtolab.errors import InputError
from femtolab.folders import files_matching
from femtolab.gui.form import SettingsPanel, SliderEditor
from femtolab.gui.runners import JobRunner, NewestRequest, reporting
from femtolab.gui.workspace import Workspace
from femtolab.plugins.md.gui.analysis_panel import AnalysisPanel
from femtolab.plugins.md.gui.display_panel import DisplayPanel
from femtolab.plugins.md.gui.given_panel import GivenPanel
from femtolab.plugins.md.gui.kept_runs import KeptRuns
from femtolab.plugins.md.gui.opening import Opening
from femtolab.plugins.md.gui.potential_plot import PotentialPlot
from femtolab.plugins.md.gui.run_controls import FileCard, RunControls, StartNote
from femtolab.plugins.md.gui.running import NOT_IN_FILE, TEMPERATURE, Running
from femtolab.plugins.md.gui.saving import Saving
from femtolab.plugins.md.gui.scalar_plots import ScalarPlots
from femtolab.plugins.md.gui.stopping import finish_block, stop_run
from femtolab.plugins.md.gui.viewer import Viewer
from femtolab.plugins.md.gui.viewing_layout import ViewingLayout
from femtolab.plugins.md.run.presets import colouring_of, presets
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.dynamics import DynamicsModel
from femtolab.plugins.md.viewmodel.easel import Shown
from femtolab.plugins.md.viewmodel.forecast import BY_TYPE
from femtolab.plugins.md.viewmodel.given import Given
from femtolab.plugins.md.viewmodel.live_run import Update
from femtolab.plugins.md.viewmodel.modes import Live, Mode, Replay
from femtolab.plugins.md.viewmodel.preview import Preview, replay_script, run_script
from femtolab.session import refuse_newer_state
from femtolab.settings import with_paths_from

log = logging.getLogger(__name__)

STATE_VERSION = 2
_TEMPERATURE_SLIDER = {False: (0.05, 5.0), True: (10.0, 5000.0)}  # by whether the units are physical


class Dynamics(Workspace):
    panel: SettingsPanel[RunSettings]
    view: Viewer

    def build_in_stages(self) -> Iterator[None]:
        self.panel = SettingsPanel(presets())
        yield
        self.form = self.panel.form
        self.card, self.controls = FileCard(), RunControls()
        self.panel.add_above(self.card)
        self.note = StartNote()
        self.panel.add_below(self.note.taken)
        self.panel.add_footer(self.note)
        self.panel.add_footer(self.controls)
        self.view = Viewer(self.workbench.device)
        yield
        self.scalars = ScalarPlots(self)
        yield from self.scalars.build_in_stages()
        self.scalars.is_watched = lambda: self.view.is_on_screen
        self.analysis = AnalysisPanel(self.view)
        yield
        self.potential = PotentialPlot()
        yield
        self.display = DisplayPanel(self.view)
        yield
        self.plots = dict(self.scalars.by_title)
        self.side_plots = {"Analysis": self.analysis, "Display": self.display, "Potential": self.potential}
        self.viewing = ViewingLayout(self.panel, self.card, self.view, self.set_aside)
        self.saving = Saving(self.view, self.job, self.files)
        self.card.export_button.setMenu(self.saving.export_menu)

        self._watcher = JobRunner(self, poll_ms=50)
        self._workers = NewestRequest(self), NewestRequest(self), self._watcher
        self.model = DynamicsModel(self.form.last_valid, self.analysis.model, *self._workers)
        self.given = GivenPanel(self.model)
        self.card.add_row(self.given)
        self._preset_colouring: str | None = None
        self.kept = KeptRuns(self, self.model, self.view, self.scalars, self.analysis)
        self.kept.origin = self.panel.preset_box.currentText()
        self.opening = Opening(self, self.model, self.form, self.view.timeline, self.kept)
        self.running = Running(self, self.model, self.form, self.controls, self.view, self.scalars, self.kept)
        self._showpiece = self.model.settings.system
        self._connect()
        self.controls.slow_start.setChecked(True)
        self._show_forecast()
        self.model.show_start()

    def _connect(self) -> None:
        self.form.changed.connect(self._take_settings)
        self.panel.preset_box.currentTextChanged.connect(self._colour_as_preset)
        self.model.forecast_changed.connect(self._show_forecast)
        self.model.mode_changed.connect(self._show_mode)
        self.model.file_grew.connect(self._show_extent)
        self.model.recording_grew.connect(self._show_recorded)
        self.model.analyses.restarted.connect(self._show_span)
        self.scalars.span_dragged.connect(self.model.analyses.set_span)
        self.view.timeline.frame_changed.connect(self._show_newest)
        self.controls.recording_changed.connect(self._show_recording)
        self.model.run_changed.connect(lambda: self.note.show_convergence(self.model.converged))
        self.job.changed.connect(self._enable_controls)
        self.view.drawn.connect(self._mark_frame)
        self.view.colours_changed.connect(self.potential.set_type_colours)
        self.scalars.frame_sought.connect(self._seek)
        self.controls.tune.clicked.connect(self.tune)
        self.card.close_button.clicked.connect(self._close_file)
        self.card.start_button.clicked.connect(self.opening.start_from_frame)
        self.card.continue_clicked.connect(self.running.go_on)

    def _show_mode(self) -> None:
        mode = self.model.mode
        self.viewing.follow(mode)
        if not self.job.active and getattr(mode, "run", None) is None:
            self.job.progress = None  # its speed is that of a run that is no longer shown
        self.job.changed.emit()  # for `can_run`
        if isinstance(mode, Replay):
            self.card.show_file(self.kept.name_shown(), mode.file)
        else:
            self.card.hide()
        self.note.show_convergence(self.model.converged)
        if mode is None:
            return
        self._colour_by_propensity(mode)
        self.view.set_system(mode.system, mode.frame if isinstance(mode, Live) else None)
        self.scalars.set_history(mode.history, "Press Run" if isinstance(mode, Preview) else "")
        if isinstance(mode, Live):
            self.potential.show_run(mode.system.settings or mode.run.settings, mode.frame.type_names)
            if mode.run.path and mode.run.path == self.controls.path:
                self.controls.record_to(mode.run.path)  # now it is no longer to be replaced
            self.kept.keep(mode)

    # The form

    def _take_settings(self, settings: RunSettings) -> None:
        if self.model.run is None and settings.system != self.model.settings.system:
            self.controls.slow_start.setChecked(settings.system == self._showpiece)
        self.kept.follow_form(self.model.settings, settings, self.panel.preset_box.currentText())
        self.model.edit(settings)
        self._show_units()

    def _colour_as_preset(self, title: str) -> None:
        """A colouring that the user chose stays, unless the preset needs another."""
        appearance, wanted = self.view.appearance, colouring_of(title)
        if wanted or appearance.colour_by == self._preset_colouring:
            self.view.set_appearance(appearance.replace(colour_by=wanted or "type"))
        self._preset_colouring = wanted

    def _colour_by_propensity(self, mode: Mode) -> None:
        """It is all that isoconfigurational runs have to show. A colouring that the user chose stays."""
        is_coming = isinstance(mode, Live) and mode.run.settings.isoconfigurational.runs
        is_default = self.view.appearance.colour_by in ("type", self._preset_colouring)
        if is_default and (is_coming or "propensity" in mode.system.first.extras):
            self.view.edit_appearance(colour_by="propensity")
            self._preset_colouring = "propensity"

    def _show_units(self) -> None:
        units, preview = self.model.units, self.model.forecast.preview
        self.form.name_units(units.in_dimensions(preview.configuration.dimensions if preview else 3).label)
        if isinstance(editor := self.form.editor(TEMPERATURE), SliderEditor):
            editor.set_limits(*_TEMPERATURE_SLIDER[units.is_physical])

    def _show_forecast(self) -> None:
        forecast = self.model.forecast
        self._show_units()
        self.form.set_placeholders(forecast.placeholders())
        self.note.show_forecast(forecast)
        self._show_recording()
        if typed := forecast.preview or self.model.mode:
            self.potential.show_run(forecast.whole, typed.system.first.type_names)
            self.form.name_types(typed.system.first.type_names, BY_TYPE)

    def _show_recording(self) -> None:
        is_automatic, on_gpu = self.controls.path is None, self.workbench.device.is_gpu
        self.controls.show_recording(self.model.forecast.recording(is_automatic, on_gpu))

    # Live runs

    def can_run(self) -> bool:
        return not self.viewing.is_on or self.job.active

    def make_job(self) -> Iterable[Update]:
        return self.running.new_job()

    def stop(self) -> None:
        stop_run(self.view, self.job, self.model.run)

    def seconds_to_checkpoint(self) -> float | None:
        run = self.model.run
        block = run.open_block if run and run.path else None
        return block.seconds_left if block else None

    def stop_at_checkpoint(self) -> None:
        finish_block(self.job, self.model.run)

    def cost_of_quitting(self) -> str:
        if (run := self.model.run) is None:
            return super().cost_of_quitting()
        if run.path is None:
            return "The run is not recorded, so quitting loses it."
        return "Its finished blocks are kept, and it can be continued from the Runs list."

    def ends_step(self, result: Any) -> bool:
        run = self.model.run
        return run.ends_step(result) if run and isinstance(result, Update) else True

    def show_result(self, result: Any) -> None:
        if isinstance(result, Update) and self.model.run is not None:
            self.model.take_update(result)
            self._show_newest()
            self.scalars.refresh()

    def _show_newest(self) -> None:
        """Unless the user has gone back in the run."""
        if isinstance(live := self.model.mode, Live) and self.view.timeline.is_at_end:
            self.view.show_frame(live.frame)

    def _show_recorded(self, live: Live) -> None:
        assert live.extent is not None
        self.scalars.set_frames(live.extent.steps, live.extent.times, "")
        self.view.timeline.grow_live(len(live.extent.steps))
        self.view.timeline.show()

    def _enable_controls(self) -> None:
        controls = self.controls
        for control in (self.panel.preset_box, controls.record, controls.place, controls.tune, self.card):
            control.setEnabled(not self.job.active)

    # Files

    def open(self, path: Path) -> None:
        self.opening.open(path)
        if self.name_of_run(path) == path.name:  # a kept run may well be the preset's
            self._colour_as_preset("")

    def _show_extent(self, replay: Replay, is_first: bool) -> None:
        timeline, extent = self.view.timeline, replay.extent
        assert extent is not None
        timeline.follow_end = not is_first or extent.is_being_written
        self.card.show_file(self.kept.name_shown(), replay.file, extent)
        self.viewing.follow(replay)
        self.scalars.set_frames(extent.steps, extent.times, NOT_IN_FILE)
        self.view.frames_arrived(len(extent.steps))
        if is_first:
            if replay.timeline is not None:
                timeline.restore_state(replay.timeline)
            self.view.show_frame(timeline.frame)
            self.opening.file_is_shown(replay.file.path)

    def _show_span(self) -> None:
        analyses = self.model.analyses
        self.scalars.show_span(analyses.span if analyses.scope == "range" else None)

    def _mark_frame(self, shown: Shown) -> None:
        if shown.system.trajectory is not None:
            self.scalars.mark(shown.index)

    def _seek(self, frame: int) -> None:
        self.view.timeline.pause()
        self.view.timeline.set_frame(frame)

    # The Runs dock

    def continue_run(self, path: Path) -> None:
        self.opening.with_open(path, self._continue_or_offer)

    def branch_run(self, path: Path) -> None:
        """From the frame that is shown if the run is open, and else from its last."""
        self.opening.with_open(path, self.opening.start_from_frame)

    def lay_over(self, path: Path) -> None:
        self.kept.lay_over(path)

    def let_go(self, path: Path) -> None:
        if self.model.path == path:
            self._close_file()

    def _close_file(self) -> None:
        self.workbench.hide_banner()
        self.model.close_file()

    def _continue_or_offer(self) -> None:
        if self.card.continue_button.isHidden():
            log.warning("This run is still being written, or has parts that only its script can make.")
        elif self.card.blocks.isHidden():
            self.running.go_on(0)
        else:
            self.card.blocks.setFocus()
            log.info("This run has done all its blocks. Choose how many to add, and press Extend the run by.")

    # The host's other calls

    def title(self) -> str:
        if isinstance(self.model.mode, Live | Replay):
            return self.kept.name_shown()
        return self.kept.origin * (self.panel.preset_box.findText(self.kept.origin) < 0)

    def console_names(self) -> dict[str, Any]:
        from femtolab.plugins import md

        shown, outcome = self.view.shown, self.model.analyses.outcome
        return super().console_names() | {
            "md": md,
            "frame": shown.frame if shown else None,
            "trajectory": shown.system.trajectory if shown else None,
            "result": None if isinstance(outcome, str) else outcome,
        }

    def device_changed(self) -> None:
        self.view.device = self.model.analyses.device = self.workbench.device
        self.view.redraw()
        self._show_recording()

    def workload(self) -> Workload:
        from femtolab.plugins.md.run.opening import workload_of

        settings = self.form.value()
        preview = self.model.forecast.preview if self.model.forecast.settings == settings else None
        configuration = preview.configuration if preview else settings.configuration()
        return workload_of(settings, configuration, self.workbench.device)

    def script(self) -> str:
        shown, file, analyses = self.view.shown, self.model.file, self.model.analyses
        if file is None or shown is None:
            return run_script(self._anchored(), self.controls.output()[0])
        analysis = analyses.scoped if analyses.averages else None
        levels = self.view.levels.model.settings.to_dict()
        return replay_script(
            file.path,
            shown.index or 0,
            shown.shot,
            levels,
            analysis,
            self.view.reference,
            **file.given.to_state(),
        )

    def settings_toml(self) -> str:
        return self._anchored().to_toml()

    def _anchored(self) -> RunSettings:
        """A typed path is relative to the working folder, and one in a run file to that file."""
        return with_paths_from(self.form.value(), Path.cwd())

    def files(self) -> list[Path]:
        return self.model.files_in_use()

    def save_state(self) -> dict[str, Any]:
        file, record = self.model.path, self.controls.path
        return super().save_state() | {
            "version": STATE_VERSION,
            "file": file and str(file),
            **self.model.given.to_state(),
            "timeline": self.model.waiting_timeline or self.view.timeline.save_state(),
            "record": record and str(record),
            "records": self.controls.record.isChecked(),
            "origin": self.kept.origin,
            "slow_start": self.controls.slow_start.isChecked(),
            "view": self.view.save_state(),
            "viewing": self.viewing.is_on or (self.model.is_loading and self.viewing.described is None),
            "analysis": self.model.analyses.save_state(),
            "observable": self.scalars.by_title["Pressure"].observable,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        refuse_newer_state(state, STATE_VERSION, "the Dynamics workspace")
        if self.model.run is not None:
            raise InputError("Stop the run before you restore a session.")
        super().restore_state(state)
        self.controls.slow_start.setChecked(bool(state.get("slow_start")))
        self.controls.record_to(Path(state["record"]) if state.get("record") else None)
        self.controls.record.setChecked(bool(state.get("records", True)))
        self.kept.origin = str(state.get("origin", self.panel.preset_box.currentText()))
        self.view.restore_state(state.get("view", {}))
        with reporting():
            self.model.analyses.restore_state(state.get("analysis", {}))
        self.scalars.show_other(str(state.get("observable", "pressure")))
        file = Path(state["file"]) if state.get("file") else None
        if file is not None and (file.exists() or files_matching(file)):
            self.viewing.described = None if state.get("viewing", True) else file
            self.model.open_file(file, state.get("timeline"), given=Given.from_state(state))
            return
        if file is not None:
            log.warning("%s, which was open last time, is no longer there.", file)
        self.model.show_start()

    def close(self) -> None:
        for worker in (*self._workers, self.opening.reading):
            worker.abandon()
        super().close()
        self.opening.reading.close()
        self.scalars.close()
        self.analysis.release()
        self.view.release()
        for worker in (*self._workers, self.potential.requests, self.saving.images, self.kept.overlays):
            worker.close()
        if self.model.file is not None:
            self.model.file.trajectory.close()
