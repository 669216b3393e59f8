"""Beginning a run or going on with one, asking about a large recording, and tidying up after it."""

import logging
from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QObject

from femtolab.folders import check_output
from femtolab.gui.form import SettingsForm
from femtolab.gui.questions import ask
from femtolab.gui.timeline import MAX_FRAMES
from femtolab.gui.workspace import Workspace
from femtolab.plugins.md.gui.kept_runs import KeptRuns
from femtolab.plugins.md.gui.run_controls import RunControls
from femtolab.plugins.md.gui.scalar_plots import ScalarPlots
from femtolab.plugins.md.gui.viewer import Viewer
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.dynamics import DynamicsModel
from femtolab.plugins.md.viewmodel.live_run import LiveRun, Update, new_run, resumed_run
from femtolab.plugins.md.viewmodel.modes import Live
from femtolab.plugins.md.viewmodel.recording import Recording, doubt_about
from femtolab.runs import new_run_path

log = logging.getLogger(__name__)

NOT_IN_FILE = "Not in this file"
#: The one field that stays open during a run.
TEMPERATURE = "integrator.temperature"


class Running(QObject):
    def __init__(
        self,
        workspace: Workspace,
        model: DynamicsModel,
        form: SettingsForm[RunSettings],
        controls: RunControls,
        viewer: Viewer,
        scalars: ScalarPlots,
        kept: KeptRuns,
    ) -> None:
        super().__init__(workspace)
        self._workbench, self._job, self._model = workspace.workbench, workspace.job, model
        self._form, self._controls, self._viewer = form, controls, viewer
        self._scalars, self._kept = scalars, kept
        self._job.ended.connect(self._end)
        controls.slow_start.clicked.connect(self._pace)

    def new_job(self, is_recorded: bool = True, has_consent: bool = False) -> Iterable[Update]:
        """The run in the form. It ends at once, and asks, if its recording needs consent."""
        settings, controls = self._form.value(), self._controls
        name, is_automatic = self._kept.name_for(settings), controls.path is None
        output, may_replace = controls.output() if is_recorded else (None, False)
        if output is not None:
            check_output(output, may_replace, *settings.input_files())
        elif is_recorded and controls.record.isChecked():
            output = new_run_path(name, ".h5")
        run = new_run(
            settings,
            self._workbench.device,
            output,
            may_replace,
            is_automatic=is_automatic,
            has_consent=has_consent,
            shape=self._model.forecast.shape_for(settings),
        )
        run.name = name if is_automatic or output is None else output.stem
        run.slow_start = controls.slow_start.isChecked()
        return self._begin(run)

    def go_on(self, more_blocks: int, has_consent: bool = False) -> None:
        """With the run in the file that is open."""
        file, extent = self._model.file, getattr(self._model.mode, "extent", None)
        if file is None or file.settings is None or extent is None or self._job.active:
            return
        settings, shape = file.present_settings(), file.system.first.positions.shape
        growth = Recording.growth(settings, shape, extent.steps_left or 0, more_blocks)
        if not has_consent and (doubt := doubt_about(growth, file.path)):
            ask(self._viewer, "A large recording", doubt, {"Go on": partial(self.go_on, more_blocks, True)})
            return
        run = resumed_run(file.path, settings, self._workbench.device, more_blocks)
        run.name = self._kept.name_shown()
        updates = self._begin(run)
        self._form.set_value(settings)
        self._job.start(updates)

    def _begin(self, run: LiveRun) -> Iterable[Update]:
        self._model.begin_run(run)
        run.is_watched = lambda: self._viewer.is_on_screen
        run.is_pausing = lambda: self._job.paused
        run.is_stepping = lambda: self._job.is_stepping
        has_thermostat = (
            hasattr(run.settings.integrator, "temperature") and not run.settings.isoconfigurational.runs
        )
        self._form.lock(True, except_for=(TEMPERATURE,) * has_thermostat)
        self._scalars.say("Building the kernels…")
        self._scalars.set_sparing(not self._workbench.device.is_gpu)
        return run.updates()

    def _pace(self, slow: bool) -> None:
        if self._model.run is not None:
            self._model.run.slow_start = slow

    def _end(self) -> None:
        if (run := self._model.run) is None:
            return
        timeline, mode = self._viewer.timeline, self._model.mode
        self._model.end_run(timeline.save_state() | ({"frame": MAX_FRAMES} if timeline.is_at_end else {}))
        if isinstance(mode, Live) and mode.run is run:
            self._kept.keep(mode)
        if run.path and run.open_block:
            log.info("The %s steps of the unfinished block are not kept.", f"{run.open_block.steps_done:,}")
        elif run.file_at_end and run.finished_steps:
            log.info("The run is kept in the Runs list, with %s steps.", f"{run.finished_steps:,}")
        if run.doubt:
            self._ask_to_record(run.doubt)
        self._form.lock(False)
        self._scalars.set_sparing(False)
        self._scalars.say("Press Run" if self._model.file is None else NOT_IN_FILE)

    def _ask_to_record(self, doubt: str) -> None:
        answers = {
            "Record it": lambda: self._job.start(self.new_job(has_consent=True)),
            "Run without recording": lambda: self._job.start(self.new_job(is_recorded=False)),
        }
        advice = "For a smaller file, ask for fewer frames or rows under Saving in the form."
        ask(self._viewer, "A large recording", f"{doubt}\n\n{advice}", answers)
