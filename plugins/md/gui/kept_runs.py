"""The Dynamics workspace's side of the Runs dock: naming and listing its runs, and laying them over."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QObject

from femtolab.errors import InputError
from femtolab.gui.runners import JobRunner, reporting
from femtolab.gui.workspace import Workspace
from femtolab.jobs import Progress
from femtolab.plugins.md.gui.analysis_panel import AnalysisPanel
from femtolab.plugins.md.gui.overlay import as_image
from femtolab.plugins.md.gui.scalar_plots import ScalarPlots
from femtolab.plugins.md.gui.viewer import Viewer
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.dynamics import DynamicsModel
from femtolab.plugins.md.viewmodel.modes import Live
from femtolab.plugins.md.viewmodel.overlays import Overlay, overlays_of

log = logging.getLogger(__name__)


class KeptRuns(QObject):
    def __init__(
        self,
        workspace: Workspace,
        model: DynamicsModel,
        viewer: Viewer,
        scalars: ScalarPlots,
        analysis: AnalysisPanel,
    ) -> None:
        super().__init__(workspace)
        self._workspace, self._model, self._viewer = workspace, model, viewer
        self._scalars, self._analysis = scalars, analysis
        #: What the form's settings were made from: a preset, a run file or a frame.
        self.origin = ""
        self._last_of: dict[str, RunSettings] = {}  # by origin
        self.overlays = JobRunner(self, poll_ms=50)
        self.overlays.ended.connect(self._pin_found)
        self._waiting: deque[tuple[str, Iterator[Overlay | Progress]]] = deque()
        self._found: list[tuple[str, Overlay]] = []
        for plot in scalars.by_title.values():
            plot.source_name = self.name_shown
        analysis.view.plot.source_name = self._name_analysis

    def follow_form(self, before: RunSettings, after: RunSettings, preset: str) -> None:
        """An edit keeps the origin, and undoing the choice of another brings it back."""
        self._last_of[self.origin] = before
        undone = (origin for origin, last in self._last_of.items() if last == after)
        self.origin = preset or next(undone, self.origin)

    def name_for(self, settings: RunSettings) -> str:
        """The temperature comes first, since it is what most often tells two runs apart."""
        temperature = getattr(settings.integrator, "temperature", None)
        is_fixed = isinstance(temperature, float) and not any(s.temperature for s in settings.stage)
        unit = " K" * self._model.units.is_physical
        return (
            ", ".join(filter(None, [f"T = {temperature:g}{unit}" if is_fixed else "", self.origin])) or "Run"
        )

    def name_shown(self) -> str:
        run, file = getattr(self._model.mode, "run", None), self._model.file
        path = file.path if file else run and run.path
        name = self._workspace.name_of_run(path) if path else ""
        is_listed = path is not None and name != path.name
        return run.name if run and not is_listed else name or "start"

    def keep(self, live: Live) -> None:
        """List the run, or renew its entry."""
        run, shown, settings = live.run, self._viewer.shown, live.system.settings
        if run.file_at_end is None or live.system.trajectory is None or settings is None:
            return
        summary = f"{len(live.frame):,} particles" + f", {run.finished_steps:,} steps" * (not live.is_running)
        self._workspace.keep_run(
            "md.run",
            run.file_at_end,
            run.name,
            summary=summary,
            settings=settings.to_dict(),
            picture=as_image(shown.picture.pixels).copy() if shown else None,
        )

    def lay_over(self, path: Path) -> None:
        analyses, name = self._model.analyses, self._workspace.name_of_run(path)
        analysis = analyses.analysis if analyses.kinds else None
        observables = [plot.observable for plot in self._scalars.by_title.values()]
        job = overlays_of(path, observables, analysis, analyses.scope, analyses.span, analyses.device)
        self._waiting.append((name, job))
        if not self.overlays.active:
            self.overlays.start(self._work())

    def _name_analysis(self) -> str:
        analyses, shown = self._model.analyses, self._viewer.shown
        if analyses.scope == "range" and analyses.span:
            return f"{self.name_shown()}, steps {analyses.span[0]:,} to {analyses.span[1]:,}"
        step = f", step {shown.frame.step:,}" if shown and not analyses.averages else ""
        return self.name_shown() + step

    def _work(self) -> Iterator[Progress]:
        while self._waiting:
            name, job = self._waiting.popleft()
            log.info("Reading %s…", name)
            try:
                for item in job:
                    if isinstance(item, Overlay):
                        self._found.append((name, item))
                    else:
                        yield item
            except (InputError, OSError) as error:
                log.warning("%s cannot be laid over every plot. %s", name, error)

    def _pin_found(self) -> None:
        found, self._found = self._found, []
        plots = {plot.observable: plot for plot in self._scalars.by_title.values()}
        for name, overlay in found:
            plot = self._analysis.view.plot if overlay.observable is None else plots.get(overlay.observable)
            if plot is None:
                continue
            title = ": ".join(filter(None, [name, overlay.name]))
            with reporting():
                plot.pin(title, overlay.x, overlay.y, overlay.labels)
            if overlay.observable and plot.labels != overlay.labels:
                log.warning("%s has other units, so it appears only beside a run that has them.", name)
        summaries = {name: overlay.summary for name, overlay in found}  # a run's analysis comes last
        if names := "; ".join(f"{name} ({text})" if text else name for name, text in summaries.items()):
            log.info("Laid over the plots: %s", names)
        if self._waiting:
            self.overlays.start(self._work())
