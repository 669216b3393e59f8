"""Opening trajectories, run files and LAMMPS scripts, and filling the form from a frame."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from femtolab.errors import InputError
from femtolab.gui.form import SettingsForm
from femtolab.gui.runners import NewestRequest
from femtolab.gui.timeline import MAX_FRAMES, Timeline
from femtolab.gui.workspace import Workspace
from femtolab.plugins.md.gui.kept_runs import KeptRuns
from femtolab.plugins.md.importing.recognition import is_lammps_script, name_of_run
from femtolab.plugins.md.run.recognition import is_run_file
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.dynamics import DynamicsModel
from femtolab.plugins.md.viewmodel.modes import Replay
from femtolab.runs import new_run_path

if TYPE_CHECKING:
    from femtolab.plugins.md.importing.conversion import LammpsImport

log = logging.getLogger(__name__)

_MOST_DIFFERENCES_SHOWN = 3


class Opening(QObject):
    def __init__(
        self,
        workspace: Workspace,
        model: DynamicsModel,
        form: SettingsForm[RunSettings],
        timeline: Timeline,
        kept: KeptRuns,
    ) -> None:
        super().__init__(workspace)
        self._workspace, self._model, self._form = workspace, model, form
        self._timeline, self._kept = timeline, kept
        self._when_shown: tuple[Path, Callable[[], None]] | None = None
        self.reading = NewestRequest(self)
        self.reading.result.connect(self._take_import)

    def open(self, path: Path) -> None:
        if self._model.run is not None:
            raise InputError(f"Stop the run before you open {path.name}.")
        self._when_shown = None  # a Continue whose file failed to open must not happen now
        self.reading.abandon()
        if path.is_file() and is_run_file(path):
            self._fill_form(RunSettings.from_toml(path), path.stem)
        elif path.is_file() and is_lammps_script(path):
            log.info("Importing %s…", path.name)
            self.reading.submit(partial(_imported, path, new_run_path(name_of_run(path), ".toml")))
        elif self._workspace.name_of_run(path) != path.name:  # a kept run opens as its thumbnail shows it
            self._open_at_end(path)
        else:
            self._model.open_file(path)

    def with_open(self, path: Path, then: Callable[[], None]) -> None:
        """Call `then` once this trajectory is shown, which it may be already."""
        if self._workspace.job.active:
            raise InputError("Stop the job that is running first.")
        self._workspace.workbench.show_panel()
        if isinstance(mode := self._model.mode, Replay) and mode.file.path == path and mode.extent:
            then()
        else:
            self._when_shown = path, then
            self._open_at_end(path)

    def file_is_shown(self, path: Path) -> None:
        waiting, self._when_shown = self._when_shown, None
        if waiting and waiting[0] == path:
            waiting[1]()

    def start_from_frame(self) -> None:
        if (file := self._model.file) is None:
            return
        index, name = self._timeline.frame, self._kept.name_shown()
        settings = self._form.last_valid if file.settings else self._form.value()
        settings, origin = self._model.settings_from_frame(index, settings), f"from frame {index} of {name}"
        self._fill_form(settings, origin)
        stage = next((f", in the stage '{s.name}'" for s in settings.stage[:1] if s.name), "")
        log.info("The run starts %s%s. Check its settings, then press Run.", origin, stage)

    def _fill_form(self, settings: RunSettings, origin: str) -> None:
        self._form.set_value(settings)
        self._kept.origin = origin
        self._model.show_start()

    def _open_at_end(self, path: Path) -> None:
        self._model.open_file(path, self._timeline.save_state() | {"frame": MAX_FRAMES})

    def _take_import(self, imported: tuple["LammpsImport", RunSettings]) -> None:
        done, settings = imported
        if self._model.run is not None:
            log.warning("The script became %s. Open that when this run has stopped.", done.run_file)
            return
        self._fill_form(settings, done.run_file.stem.rsplit("-", 2)[0])
        for remark in done.remarks:
            log.info("%s", remark)
        log.info("Imported as %s, which lists what was left out.", done.run_file)
        if done.differences:
            log.warning(
                "The run differs from LAMMPS's. %s", " ".join(done.differences[:_MOST_DIFFERENCES_SHOWN])
            )


def _imported(script: Path, run_file: Path) -> tuple["LammpsImport", RunSettings]:
    from femtolab.plugins.md.importing.conversion import import_lammps  # the window starts sooner without

    done = import_lammps(script, run_file)
    return done, RunSettings.from_toml(done.run_file)
