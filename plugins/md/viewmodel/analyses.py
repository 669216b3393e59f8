"""The analysis that is chosen, kept up to date: on the frame shown, over a file, or during a run."""

import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from femtolab.compute import Device
from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import Accumulator, Analysis, FrameAccumulator, ParticleAnalysis
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.analysis.source import Source
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.viewmodel.events import Event, Jobs, Requests
from femtolab.plugins.md.viewmodel.history import History
from femtolab.plugins.md.viewmodel.live_run import LiveRun
from femtolab.plugins.md.viewmodel.modes import Live, Mode, Replay
from femtolab.plugins.md.viewmodel.probe import Probe, is_of_one_frame
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem

if TYPE_CHECKING:
    from femtolab.plugins.md.trajectory import Trajectory

# The part of the time that may go to analysing the frames of a run or a replay as they pass.
_GPU_SHARE, _CPU_SHARE = 0.02, 0.03
_SMALL_FRAME = 20_000  # particles
_KEPT_RESULTS = 32
_NOT_RECORDED = "This run is not recorded, so it can be analysed only from now on, as it goes"
#: The outcome from a run's start or end until its frame is analysed. Like the picture, a plot may lag.
CATCHING_UP = "Catching up…"

#: What is analysed: the frame shown, the run since its last change, all of it, or a range of steps.
Scope = Literal["frame", "latest", "whole", "range"]


def within(analysis: Analysis, scope: Scope, span: tuple[int, int] | None) -> Analysis:
    """With the steps of the scope. Those that its own settings give hold, except against a range."""
    if scope == "range" and span is not None:
        return analysis.replace(first_step=span[0], last_step=span[1])
    return analysis.replace(first_step=0) if scope == "whole" and analysis.first_step is None else analysis


class Analyses:
    """The analyses of one mode. Nothing is analysed before `set_kinds` and `set_mode`. Use it on one thread.

    Args:
        device: Where they run. It may be replaced, for those that start afterwards.
        single: Analyses one frame.
        whole: Goes through a file.
    """

    def __init__(self, device: Device, single: Requests, whole: Jobs) -> None:
        self.device = device
        self.kinds: Mapping[str, type[Analysis]] = {}
        #: The newest result, or the words that stand in its place.
        self.outcome: Result | str = ""
        #: Another kind of analysis was chosen; the chosen one began again; there is a new `outcome`.
        self.chosen, self.restarted, self.outcome_changed = Event(), Event(), Event()
        self._single, self._whole = single, whole
        self._name = ""
        self._settings: dict[str, Analysis] = {}
        self._selection = ""
        self._wanted_scope: Scope = "frame"
        #: The first and last step of the range that was dragged.
        self.span: tuple[int, int] | None = None
        self._kept: dict[str, Result] = {}  # what was found in this mode, for coming back to an analysis
        self._key = ""  # of the outcome, in `_kept`
        self._stored: dict[str, Any] = {}  # a session's state, until the kinds are known
        self._scope_before_span: Scope = "frame"
        self._is_span_restored = False
        self._mode: Mode | None = None
        self._frame: Frame | None = None  # on the screen
        self._analysed: Frame | None = None
        self._due = 0.0
        self._of_frames = OfFrames()
        self._probe: Probe | None = None
        self._stages = 0
        self._temperature: object = None  # that the user had set when the probe began
        single.result.connect(self._take_single)
        whole.result.connect(self._take_whole)

    @property
    def typed(self) -> Analysis:
        """The chosen one, with its settings."""
        return self._settings.get(self._name) or self.kinds[self._name]()

    @property
    def analysis(self) -> Analysis:
        """As it runs: confined to the view's selection, if the user asked for that."""
        typed = self.typed
        if self._selection and isinstance(typed, ParticleAnalysis):
            both = f"({typed.select}) and ({self._selection})" if typed.select else self._selection
            return typed.model_copy(update={"select": both})
        return typed

    @property
    def scope(self) -> Scope:
        """As the user asked, unless the analysis needs more than a frame."""
        needs_more = self._wanted_scope == "frame" and self.kinds and not is_of_one_frame(self.analysis)
        return "latest" if needs_more else self._wanted_scope

    @property
    def averages(self) -> bool:
        """Whether the outcome is over time."""
        return bool(self.kinds) and self.scope != "frame"

    @property
    def scoped(self) -> Analysis:
        """The chosen one, with the steps of the scope."""
        return within(self.analysis, self.scope, self.span)

    @property
    def is_fed_live(self) -> bool:
        """Whether it takes a run's data as they come, for want of a file."""
        return self._probe is not None

    def set_kinds(self, kinds: Mapping[str, type[Analysis]]) -> None:
        """Take the catalogue, by name. It comes late because it is slow to import."""
        self.kinds = kinds
        self._take_stored()

    def set_mode(self, mode: Mode) -> None:
        """A range stays only with its own run, or for the file that a session is opening."""
        before, self._mode, self._frame, self._kept = self._mode, mode, None, {}
        run = getattr(mode, "run", None)
        goes_on = run is not None and run is getattr(before, "run", None)
        if not (goes_on or (self._is_span_restored and isinstance(mode, Replay))):
            self._forget_span()
        self._is_span_restored = False
        is_alike = run is not None and before is not None and before.system.is_like(mode.system)
        of_frames = self._of_frames
        self.restart(meanwhile=CATCHING_UP if is_alike and not self.averages else "")
        # Freeing device memory during a launch can hold every thread until it ends. So a run that begins
        # takes over the buffers, unless they would keep an earlier run's last frame until such a time.
        if is_alike and not isinstance(before, Live):
            self._of_frames = of_frames

    def set_frame(self, system: ViewedSystem, frame: Frame) -> None:
        """Take what is on the screen now. A late picture of another system is ignored."""
        if self._mode is not None and system is self._mode.system:
            self._frame = frame

    def choose(self, name: str) -> None:
        self._name = name
        self.chosen.emit()
        self.restart()

    def configure(self, analysis: Analysis) -> None:
        """Take new settings, which are remembered for their kind."""
        self._settings[analysis.name] = analysis
        self.restart()

    def confine(self, selection: str) -> None:
        """Keep the analyses of particles to these. Empty text means all."""
        self._selection = selection
        self.restart()

    def set_scope(self, scope: Scope) -> None:
        self._wanted_scope = scope
        self.restart()

    def set_span(self, span: tuple[int, int]) -> None:
        """Analyse the steps from the first to the last."""
        self.span = span
        if self._wanted_scope != "range":
            self._scope_before_span = self._wanted_scope
        self.set_scope("range")

    def restart(self, blocks_ahead: int = 0, meanwhile: str = "") -> None:
        """Forget the outcome. An average of a run begins this many blocks after the frame on the screen."""
        if not self.kinds:
            return
        self._single.abandon()
        self._whole.abandon()
        self._probe = self._analysed = None
        self._of_frames = OfFrames()
        self._due, self._key = 0.0, ""
        self._show(meanwhile)
        if self._mode is not None and self.averages:
            self._start_average(self._mode.system, blocks_ahead)
        if self._run is not None:
            self._run.probe = self._probe
        self.restarted.emit()

    def poll_run(self) -> None:
        """Fetch what a run's thread has found. An average begins again if the temperature was changed."""
        if self._probe and self._run and self._run.temperature != self._temperature:
            self.restart(blocks_ahead=1)  # the new temperature holds from the next block on
        stages_before, self._stages = self._stages, self._stages_reached()
        if self._stages > stages_before and self.averages and not isinstance(self.outcome, Result):
            self.restart()  # this stage may have what the last one lacked, such as a strain
        if self._probe is not None and self._probe.outcome is not None:
            self._show(self._probe.outcome)
            self._remember()

    def run_ended(self) -> None:
        """Its result stays."""
        self.poll_run()
        self._probe = None

    def analyse_frame(self, is_playing: bool) -> None:
        """Start on the frame on the screen if it is new. Passing frames get only a share of the time."""
        mode, frame = self._mode, self._frame
        if not self.kinds or mode is None or frame is None or self.averages or self._single.busy:
            return
        must_wait = (is_playing or self._run is not None) and time.monotonic() < self._due
        if frame is not self._analysed and not must_wait:
            self._analysed = frame
            self._single.submit(
                partial(self._of_frames.analyse, frame, self.analysis, mode.system, mode.history, self.device)
            )

    def result_to_save(self) -> Result | None:
        """The outcome, with the run's file among the inputs that saving must not replace."""
        if not isinstance(self.outcome, Result):
            return None
        files = (self._mode.run.path, self._mode.run.file_at_end) if isinstance(self._mode, Live) else ()
        return replace(self.outcome, inputs=(*self.outcome.inputs, *filter(None, files)))

    def save_state(self) -> dict[str, Any]:
        averages = self._wanted_scope != "frame"
        over = {"over": self._wanted_scope, "span": self.span and list(self.span)} if averages else {}
        scope = {"average": averages, **over}
        if not self.kinds:
            return self._stored | scope
        settings = {name: analysis.to_dict() for name, analysis in self._settings.items()}
        return {"name": self._name, "settings": settings} | scope

    def restore_state(self, state: dict[str, Any]) -> None:
        """Take what `save_state` gave. Invalid settings raise `InputError`, once the rest is restored."""
        scope, span = state.get("over", "latest") if state.get("average") else "frame", state.get("span")
        self._wanted_scope = next((known for known in get_args(Scope) if known == scope), "frame")
        self._is_span_restored = True
        if isinstance(span, list) and [type(step) for step in span] == [int, int]:
            self.span = min(span), max(span)
        else:
            self._forget_span()
        self._stored = {key: state[key] for key in ("name", "settings") if key in state}
        if self.kinds:
            self._take_stored()

    def _take_stored(self) -> None:
        state, stored = self._stored, self._stored.get("settings", {})
        try:
            self._settings = {
                n: kind.from_dict(stored[n], n) for n, kind in self.kinds.items() if n in stored
            }
        finally:
            self.choose(next((n for n in self.kinds if n == state.get("name")), next(iter(self.kinds))))

    @property
    def _run(self) -> LiveRun | None:
        return self._mode.run if isinstance(self._mode, Live) and self._mode.is_running else None

    def _stages_reached(self) -> int:
        """Those of a live run that have something to analyse. Its file lags behind it."""
        if self._run is None or not isinstance(live := self._mode, Live):
            return 0
        step = live.extent.steps[-1] if live.extent else self._run.finished_steps
        return sum(bool(mark < step) for mark in live.history.marks)

    def _forget_span(self) -> None:
        self.span = None
        self._wanted_scope = self._scope_before_span if self._wanted_scope == "range" else self._wanted_scope

    def _start_average(self, system: ViewedSystem, blocks_ahead: int) -> None:
        analysis, run, file = self.scoped, self._run, system.trajectory
        extent = getattr(self._mode, "extent", None)
        self._key = f"{analysis.name} {analysis.to_dict()}"
        if run is None and self._key in self._kept and not (extent and extent.is_being_written):
            self._show(self._kept[self._key])
        elif file is not None:
            self._show("Working…")
            # A run's reader is refreshed by another thread, so this job would miss the news on it.
            self._whole.start(_over_file(file.path if run and file.path else file, analysis, self.device))
        elif run is None:
            is_over = isinstance(self._mode, Live)
            self._show("This run was not recorded" if is_over else "Press Run, or open a trajectory")
        else:
            now = 0 if self._frame is None else self._frame.step
            earliest = now + blocks_ahead * run.settings.run.steps_per_timeblock
            self._probe = Probe(self.analysis, self.device, replace(_source_of(system), earliest=earliest))
            self._temperature = run.temperature
            self._show(_NOT_RECORDED)

    def _take_whole(self, answer: tuple[Result | str, bool]) -> None:
        self._show(answer[0])
        if answer[1]:
            self._remember()

    def _remember(self) -> None:
        if isinstance(self.outcome, Result):
            self._kept = dict([*self._kept.items(), (self._key, self.outcome)][-_KEPT_RESULTS:])

    def forget_results(self) -> None:
        """The file has grown."""
        self._kept = {}

    def _take_single(self, answer: tuple[Result | str, float]) -> None:
        outcome, seconds = answer
        if isinstance(self.outcome, Result):  # the first one's time went into building
            self._due = time.monotonic() + seconds / (_GPU_SHARE if self.device.is_gpu else _CPU_SHARE)
        self._show(outcome)

    def _show(self, outcome: Result | str) -> None:
        if outcome is not self.outcome:
            self.outcome = outcome
            self.outcome_changed.emit()


def _source_of(system: ViewedSystem) -> Source:
    settings = system.settings.to_dict() if system.settings else None
    source = Source(None, system.units, settings, len(system.first))
    if (file := system.trajectory) is None:
        return source
    return replace(
        source,
        unit_system=file.unit_system,
        format=file.format,
        inputs=file.files,
        other_physics=file.other_physics,
    )


class OfFrames:
    """Analyses one frame after another, each on its own but with the same kernels and buffers."""

    def __init__(self) -> None:
        self._last: Accumulator | None = None

    def analyse(
        self, frame: Frame, analysis: Analysis, system: ViewedSystem, history: History, device: Device
    ) -> tuple[Result | str, float]:
        """The result or why there is none, and the seconds that it took, less those that it waited."""
        started, last, self._last = time.perf_counter(), self._last, None
        try:
            accumulator = analysis.start(device, replace(_source_of(system), end=0))  # of whichever stage
            if isinstance(accumulator, FrameAccumulator) and isinstance(last, FrameAccumulator):
                accumulator.take_over(last)
            # A small frame's time goes into Python, for which a run should not wait.
            with device.lease.as_view() if len(frame) <= _SMALL_FRAME else nullcontext():
                accumulator.add(frame)
            accumulator.add_scalars(np.array([frame.step]), None, history.near(frame.step, analysis.uses))
            result, self._last = accumulator.result(), accumulator
        except InputError as error:
            return str(error), 0.0
        waited = accumulator.seconds_waited if isinstance(accumulator, FrameAccumulator) else 0.0
        return result, time.perf_counter() - started - waited


def _over_file(
    file: "Path | Trajectory", analysis: Analysis, device: Device
) -> Iterator[tuple[Result | str, bool]]:
    """Each outcome, with whether it is the last."""
    from femtolab.plugins.md.analysis.job import analyze

    try:
        for result in analyze(file, analysis, device, follow=True):
            yield result, False
        yield result, True
    except InputError as error:
        yield str(error), True
