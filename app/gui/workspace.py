"""The base class of what a plugin puts in the window."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from femtolab.compute import Device
from femtolab.compute.workloads import Tuning, Workload, tune
from femtolab.errors import InputError
from femtolab.gui.field_view import FieldView
from femtolab.gui.form import SettingsPanel
from femtolab.gui.live_plot import LivePlot
from femtolab.gui.runners import JobRunner
from femtolab.gui.runs.library import RunLibrary
from femtolab.plugin_registry import PluginRegistry

__all__ = ["Workbench", "Workspace"]

log = logging.getLogger(__name__)


class Workbench(Protocol):
    """What a workspace may ask of the window."""

    device: Device
    registry: PluginRegistry
    runs: RunLibrary

    def open_file(self, path: Path) -> None:
        """Open a file in whichever workspace recognises it.

        Args:
            path: The file.
        """

    def show_panel(self) -> None:
        """Bring the control panel to the front, if the Runs dock covers it."""

    def hide_banner(self) -> None:
        """Take the newest warning or error off the screen, as when the file that it was about is closed."""

    def open_workspaces(self) -> dict[str, "Workspace"]:
        """The workspaces created so far, by name."""

    def show_workspace(self, name: str) -> "Workspace | None":
        """Switch to a workspace, creating it if need be; None if that failed.

        Args:
            name: That of its `WorkspaceOffer`.
        """


class Workspace(QObject):
    """A control panel, a main view and live plots. Every method is called on the GUI thread.

    A subclass sets `panel` and `view`, and `plots` if it has any, in its constructor or in
    `build_in_stages`, and overrides what it supports. To tell the user something, log it: warnings and
    errors appear in the banner, info messages in the status bar. Exceptions are caught and shown.

    Args:
        workbench: The window's side of the contract, which is kept as `workbench`.
    """

    panel: QWidget
    view: QWidget
    #: `set_aside` has changed `unused_plots`.
    plots_changed = Signal()

    def __init__(self, workbench: Workbench) -> None:
        super().__init__()
        self.workbench = workbench
        #: Docks below the view, by title.
        self.plots: dict[str, QWidget] = {}
        #: Docks to the right of the view, as tabs; the first is in front.
        self.side_plots: dict[str, QWidget] = {}
        #: The titles of the docks that have nothing to show for now.
        self.unused_plots: frozenset[str] = frozenset()
        #: The job that the toolbar and the status bar follow.
        self.job = JobRunner(self)
        self.job.result.connect(self._take_result)
        self.job.ended.connect(self._announce_tuning)
        self._tuning: Tuning | None = None
        self._is_tuning = False

    def build_in_stages(self) -> Iterator[None]:
        """Make the widgets here if they are many, and yield after each plot or form, which takes some 15 ms.

        The window answers input at each yield, and calls no other method before the end. Start workers
        only after the last yield.
        """
        yield from ()

    def make_job(self) -> Iterable[Any] | None:
        """The generator that Run starts. Its body runs on a worker thread and must not touch widgets."""
        return None

    def show_result(self, result: Any) -> None:
        """Draw the newest result of the job.

        Args:
            result: What the job yielded.
        """

    def ends_step(self, result: Any) -> bool:
        """Whether Step pauses after this result. Called on the worker thread.

        Args:
            result: What the job yielded.
        """
        return True

    def can_run(self) -> bool:
        """Whether Run and Step are enabled. Emit `job.changed` when the answer changes."""
        return type(self).make_job is not Workspace.make_job

    def open(self, path: Path) -> None:
        """Open a file that this workspace's `FileOpener` recognised, or that holds its `settings_toml`.

        Args:
            path: The file.
        """
        if not isinstance(self.panel, SettingsPanel):
            raise InputError(f"This workspace cannot open {path.name}.")
        self.panel.form.set_value(self.panel.form.model.from_toml(path))

    def files(self) -> list[Path]:
        """The paths that `save_state` holds as text. A session replaces those that have moved."""
        return []

    def keep_run(
        self,
        kind: str,
        path: Path,
        name: str,
        *,
        summary: str = "",
        settings: Mapping[str, Any] | None = None,
        picture: QImage | None = None,
    ) -> None:
        """List a result in the Runs dock. Call it once its file exists, and again when the job has ended.

        Args:
            kind: The name of its `RunKind`.
            path: The file that `open` reopens it from. `femtolab.runs.new_run_path` gives a place for one.
            name: What it is called. A path that is listed already keeps its name.
            summary: One short line, such as the main result.
            settings: What is compared with those of other runs, as values that JSON can hold.
            picture: For its thumbnail. None takes `view` as it is now.
        """
        if picture is None:
            picture = self.view.grab().toImage()
        self.workbench.runs.keep(kind, path, name, summary, settings or {}, picture)

    def name_of_run(self, path: Path) -> str:
        """What the Runs dock calls a file, or else the file's name.

        Args:
            path: The file.
        """
        return self.workbench.runs.name_of(path) or path.name

    def let_go(self, path: Path) -> None:
        """Close and forget a file that the user is deleting in the Runs dock. No job is active.

        Args:
            path: One of `files()`.
        """

    def live_plots(self) -> dict[str, LivePlot]:
        """Its plots, each by the name under which a session holds its pinned curves."""
        found: dict[str, LivePlot] = {}
        for title, widget in {"View": self.view, **self.plots, **self.side_plots}.items():
            plots = [widget] if isinstance(widget, LivePlot) else widget.findChildren(LivePlot)
            found |= {plot.objectName() or f"{title}/{number}": plot for number, plot in enumerate(plots)}
        return found

    def set_aside(self, titles: Iterable[str]) -> None:
        """Take docks off the screen while they have nothing to show, and bring the others back.

        Args:
            titles: Keys of `plots` and `side_plots`.
        """
        if (unused := frozenset(titles)) != self.unused_plots:
            self.unused_plots = unused
            self.plots_changed.emit()

    def title(self) -> str:
        """What the window's title calls the open file; by default the first of `files()`. Keep it quick."""
        return next(map(self.name_of_run, self.files()), "")

    def stop(self) -> None:
        """The user has pressed Stop. Override it to let the job first reach a point where it can be kept."""
        self.job.cancel()

    def seconds_to_checkpoint(self) -> float | None:
        """How soon the active job reaches a point at which all its work is kept. None if there is none."""
        return None

    def stop_at_checkpoint(self) -> None:
        """Let the job go on to that point, and end there by itself. Quitting calls it, and waits."""
        self.job.cancel()

    def cost_of_quitting(self) -> str:
        """A sentence on what is kept and what is lost if the job is stopped now, for the question."""
        return "Quitting stops it."

    def console_names(self) -> dict[str, Any]:
        """The open objects, by the names that they have in the Python console."""
        return {"settings": self.panel.form.last_valid} if isinstance(self.panel, SettingsPanel) else {}

    def device_changed(self) -> None:
        """The user chose another `workbench.device`. A job that is running keeps the one that it has."""

    def workload(self) -> Workload | None:
        """The current problem, for the tuner."""
        return None

    def plan_changed(self) -> None:
        """A new winner has been remembered for `workload()`."""

    def script(self) -> str | None:
        """A Python script that reproduces the current result."""
        return None

    def settings_toml(self) -> str | None:
        """The current settings as a TOML file."""
        return self.panel.form.value().to_toml() if isinstance(self.panel, SettingsPanel) else None

    def save_state(self) -> dict[str, Any]:
        """What survives a restart or goes into a session, as values that JSON can hold."""
        state = {"levels": self.view.levels.save_state()} if isinstance(self.view, FieldView) else {}
        if isinstance(self.panel, SettingsPanel):
            state["settings"] = self.panel.form.last_valid.to_dict()
        return state

    def restore_state(self, state: dict[str, Any]) -> None:
        """Take what `save_state` gave, in this or any earlier release.

        Args:
            state: The stored dictionary.
        """
        if isinstance(self.panel, SettingsPanel) and "settings" in state:
            self.panel.form.set_value(self.panel.form.model.from_stored(state["settings"]))
        if isinstance(self.view, FieldView) and "levels" in state:
            self.view.levels.restore_state(state["levels"])

    def close(self) -> None:
        """Stop threads and close files. An override calls this too."""
        self.job.close()

    def tune(self) -> None:
        """Tune `workload()` as this workspace's job, remember the winner and call `plan_changed`."""
        if self.job.active:
            raise InputError("Stop the job that is running before you tune.")
        workload = self.workload()
        if workload is None:
            raise InputError("There is nothing to tune yet.")
        self._is_tuning, self._tuning = True, None
        self.job.start(tune(workload, self.workbench.device))

    def _take_result(self, result: Any) -> None:
        if self._is_tuning and isinstance(result, Tuning):
            self._tuning = result
        else:
            self.show_result(result)

    def _announce_tuning(self, completed: bool) -> None:
        was_tuning, self._is_tuning = self._is_tuning, False
        if was_tuning and completed and self._tuning and self._tuning.best is not None:
            plan = ", ".join(f"{name} {value}" for name, value in self._tuning.best.items())
            log.info("Tuned: %.2f times the default plan's speed, with %s", self._tuning.speed_up or 1, plan)
            self.plan_changed()
