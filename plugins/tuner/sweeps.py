"""The sweep: a strategy proposes, a runner measures, and every result is stored as it arrives."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from femtolab.compute import Device
from femtolab.compute.workloads import Workload
from femtolab.errors import InputError
from femtolab.jobs import Progress, finish
from femtolab.plugins.tuner.assembly import Assembly, assembled
from femtolab.plugins.tuner.finalists import rank
from femtolab.plugins.tuner.formats.loading import load_results
from femtolab.plugins.tuner.formats.t4 import Store
from femtolab.plugins.tuner.problem import Problem
from femtolab.plugins.tuner.results import Finalist, Ledger, Results, Trial
from femtolab.plugins.tuner.scoring import Scoring
from femtolab.plugins.tuner.space.values import Configuration
from femtolab.plugins.tuner.strategies import propose
from femtolab.plugins.tuner.strategies.history import History
from femtolab.plugins.tuner.targets import Replay
from femtolab.plugins.tuner.trials.runner import Request, Runner, Subject

_HEARTBEAT_SECONDS = 0.1
_FINALS_SHARE = 0.25
_FINALS_SECONDS = 3.0
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 8
_RUNS_IN_A_ROUND = 3
_OUT_OF_THE_RUNNING = 1.5
# The default is what all else is measured against, so it gets longer than a plan that may have hung.
_WORKLOAD_DEFAULT_PATIENCE = 10


def sweep(
    problem: Problem,
    device: Device | str | int | None = None,
    *,
    output: str | Path | None = None,
    resume: bool = False,
    function: Callable[..., Any] | None = None,
    reference: Callable[..., Any] | None = None,
    arrays: Mapping[str, Any] | None = None,
    workload: Workload | None = None,
    scheduler: str | None = None,
) -> Generator[Results, None, None]:
    """Yield the results so far after each trial, and ten times a second while one is running.

    `output` is a T4 file that is whole after every trial. It is replaced, or with `resume` continued.
    `function` is the one to tune for a "python" target, and `workload` the one for a "workload" target.
    `reference` gives a kernel's right outputs, and `arrays` the data of its arguments, by name.
    With `scheduler`, the address of a Dask cluster, the trials run on those of its devices that are alike.
    """
    subject = Subject(problem, function=function, reference=reference, arrays=arrays or {}, workload=workload)
    started = time.monotonic()
    with assembled(subject, device, scheduler) as parts:
        yield from Sweep(parts, started).run(None if output is None else Path(output), resume)


def tune(problem: Problem, device: Device | str | int | None = None, **options: Any) -> Results:
    """Run `sweep`, which takes the same options, to its end."""
    return finish(sweep(problem, device, **options))


class Sweep:
    def __init__(self, parts: Assembly, started: float | None = None) -> None:
        self._parts, self._space = parts, parts.space
        problem = parts.subject.problem
        self._search, self._measurement = problem.search, problem.measurement
        self._budget = min(
            self._search.budget or len(self._space),
            math.ceil((self._search.fraction or 1) * len(self._space)),
        )
        self._seconds = self._search.seconds or math.inf
        strategy: str = self._search.strategy
        if strategy == "auto":
            is_covered = self._budget == len(self._space) and (
                self._search.budget or not self._search.seconds
            )
            strategy = "brute_force" if is_covered else "model"
        self._setup = replace(parts.setup, strategy=strategy)
        self._score = Scoring(self._setup, problem.metrics, parts.quantities)
        self._has_finals = self._measurement.finalists > 0 and not isinstance(problem.target, Replay)
        self._history = History(self._space, self._search.seed)
        self._ledger = Ledger(self._setup)
        self._store: Store | None = None
        self._started = time.monotonic() if started is None else started
        self._resumed = 0

    def run(self, output: Path | None = None, resume: bool = False) -> Generator[Results, None, None]:
        if output and resume and output.exists() and output.stat().st_size:
            self._recall(output)
        with ExitStack() as stack:
            runner = stack.enter_context(closing(self._parts.make_runner()))
            for results in stack.enter_context(closing(self._run(runner, output, stack))):
                paused = time.monotonic()
                yield results
                if (pause := time.monotonic() - paused) > _HEARTBEAT_SECONDS:
                    self._started += pause

    def _run(self, runner: Runner, output: Path | None, stack: ExitStack) -> Generator[Results, None, None]:
        for trial in self._explore(runner):
            if trial and output:
                self._store = self._store or self._open_store(output, stack)
                self._store.add(trial)
            if trial:
                self._ledger.add(trial)
            yield self._snapshot()
        if output:
            self._store = self._store or self._open_store(output, stack)
        finalists = (yield from self._finals(runner)) if self._has_finals else []
        if self._store:
            self._store.end(finalists)
        yield Results(self._ledger, finalists)

    def _open_store(self, output: Path, stack: ExitStack) -> Store:
        """Not before the first result, so that a problem that cannot start replaces no file."""
        return stack.enter_context(closing(Store(output, self._ledger.setup, self._ledger.columns())))

    def _recall(self, path: Path) -> None:
        earlier = load_results(path)
        if earlier.setup.identity != self._setup.identity:
            raise InputError(
                f"{path} cannot be resumed: its code, data, parameters, objective or device has changed. "
                "Replace it, or give another name."
            )
        for trial in earlier:
            if (row := self._space.row_of(trial.configuration)) is not None:
                self._history.record(row, self._setup.cost_of(trial))
                self._ledger.add(trial)
        self._resumed = len(self._ledger)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _snapshot(self) -> Results:
        count, elapsed = len(self._ledger), self._elapsed
        done = min(self._budget, max(count, self._budget * elapsed / self._seconds))
        return Results(
            self._ledger, (), Progress(done, self._budget, "trials", (count - self._resumed) / elapsed)
        )

    def _request(self, configuration: Configuration, repeats: int, may_give_up: bool) -> Request:
        best, setup, timeout = self._ledger.best, self._setup, self._measurement.timeout
        if configuration == setup.default:
            may_give_up = False
            timeout *= _WORKLOAD_DEFAULT_PATIENCE if self._parts.subject.workload else 1
        may_give_up = may_give_up and setup.objective == "time" and not setup.maximise
        return Request(configuration, repeats, timeout, best.values["time"] if best and may_give_up else None)

    def _explore(self, runner: Runner) -> Iterator[Trial | None]:
        """Yields each new trial, or None as a heartbeat."""
        history, running = self._history, dict[Future[Trial], tuple[int, float]]()
        default = self._space.row_of(self._setup.default) if self._setup.default else None
        last_start = self._seconds * (1 - _FINALS_SHARE * self._has_finals)
        last_end = self._seconds * (1 - _FINALS_SHARE / 2 * self._has_finals)
        latest_duration = 0.0
        with closing(propose(self._setup.strategy, history)) as proposals:
            while True:
                while len(running) < runner.width and history.started < self._budget:
                    # The first trial includes starting up, so it says little about the next.
                    expected = latest_duration if len(history.costs) - self._resumed > runner.width else 0
                    if history.started and self._elapsed + min(expected, last_start / 4) > last_start:
                        break
                    row = default if default is not None and not history.tried[default] else next(proposals)
                    if row is None:
                        break
                    history.start(row)
                    request = self._request(self._space.configuration(row), self._measurement.repeats, True)
                    running[runner.submit(request)] = row, self._elapsed
                if not running:
                    return
                done = wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done
                for future in done:
                    (row, start), trial = running.pop(future), self._score(future.result())
                    latest_duration = self._elapsed - start
                    history.record(row, self._setup.cost_of(trial))
                    yield trial
                if not done:
                    yield None
                if self._elapsed > last_end and history.costs and default not in history.pending:
                    runner.abandon()
                    return

    def _finals(self, runner: Runner) -> Generator[Results, None, list[Finalist]]:
        """Measure the best few and the default again, in turns, so that luck and drift pick no winner."""
        field = self._field()
        rounds: list[dict[int, float]] = []
        enough = self._elapsed + max(_FINALS_SECONDS, _FINALS_SHARE * self._elapsed)
        while field and len(rounds) < (_MOST_ROUNDS if self._elapsed < enough else _FEWEST_ROUNDS):
            values = {}
            for index in self._history.random.permutation(field).tolist():
                trial = yield from self._measure_again(runner, self._ledger.columns()[index].configuration)
                if trial is None:
                    return self._rank(field, rounds)
                if trial.status != "ok":
                    self._disqualify(index, trial)
                    field = self._field()
                    rounds = [earlier for earlier in rounds if earlier.keys() >= set(field)]
                    break
                values[index] = trial.values[self._setup.objective]
            else:
                rounds.append(values)
        return self._rank(field, rounds)

    def _field(self) -> list[int]:
        """The indices of the finalists among the trials."""
        trials = self._ledger.columns()
        costs = trials.costs()
        field = np.argsort(costs, kind="stable")[: self._measurement.finalists].tolist()
        if self._setup.objective == "time" and not self._setup.maximise:
            field = [index for index in field if costs[index] < _OUT_OF_THE_RUNNING * costs[field[0]]]
        if default := self._ledger.default:  # found at once, since it is tried first
            field.append(next(i for i, t in enumerate(trials) if t.configuration == default.configuration))
        return [index for index in dict.fromkeys(field) if math.isfinite(costs[index])]

    def _measure_again(
        self, runner: Runner, configuration: Configuration
    ) -> Generator[Results, None, Trial | None]:
        """None if the time is up."""
        repeats = min(_RUNS_IN_A_ROUND, self._measurement.repeats)
        future = runner.submit(self._request(configuration, repeats, may_give_up=False))
        while self._elapsed < self._seconds:
            is_done = wait([future], _HEARTBEAT_SECONDS).done
            yield self._snapshot()
            if is_done:
                return self._score(future.result())
        runner.abandon()
        return None

    def _disqualify(self, index: int, failure: Trial) -> None:
        trials = list(self._ledger.columns())
        trials[index] = replace(failure, log=f"It worked at first, and failed when run again.\n{failure.log}")
        self._ledger = Ledger(self._setup, trials)
        if self._store:
            self._store.rewrite(trials)

    def _rank(self, field: list[int], rounds: list[dict[int, float]]) -> list[Finalist]:
        if len(rounds) < 2 or not field:
            return []
        configurations = [self._ledger.columns()[index].configuration for index in field]
        return rank(self._setup, configurations, np.array([[values[i] for i in field] for values in rounds]))
