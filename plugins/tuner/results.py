"""What a sweep found."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from femtolab.jobs import Progress
from femtolab.plugins.tuner.space.space import Parameters, in_order
from femtolab.plugins.tuner.space.values import Configuration, Value

Status = Literal["ok", "compile", "launch", "crash", "timeout", "wrong", "invalid"]
STATUS_TEXT: dict[Status, str] = {
    "ok": "ok",
    "compile": "compile error",
    "launch": "launch failure",
    "crash": "crash",
    "timeout": "timed out",
    "wrong": "wrong answer",
    "invalid": "invalid",
}
UNITS = {"time": "ms", "energy": "J", "power": "W"}

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Trial:
    """One configuration's outcome."""

    configuration: Configuration
    status: Status = "ok"
    #: Medians of what was measured (time in ms, energy in J, power in W), then the metrics.
    values: Mapping[str, float] = field(default_factory=dict)
    #: Each timed run, in ms.
    times: tuple[float, ...] = ()
    log: str = ""
    #: Building and checking, in ms.
    compile_ms: float = 0.0
    timestamp: str = ""

    def failed(self, status: Status, log: str) -> "Trial":
        return replace(self, status=status, log=log, values={}, times=())

    @property
    def scatter(self) -> float:
        """Half the interquartile range of the timed runs, over their median."""
        runs, last = sorted(self.times), len(self.times) - 1
        if last < 1 or runs[last // 2] <= 0:
            return 0.0
        return (runs[last - last // 4] - runs[last // 4]) / 2 / runs[last // 2]


@dataclass(frozen=True)
class Finalist:
    """A configuration measured again, with the 95% confidence interval of its objective."""

    configuration: Configuration
    value: float
    low: float
    high: float
    #: Whether the measurements cannot tell it from the winner.
    ties: bool = False


@dataclass(frozen=True)
class Setup:
    """What a sweep measured, and where."""

    parameters: Parameters
    title: str = ""
    device: str = ""
    strategy: str = ""
    objective: str = "time"
    maximise: bool = False
    default: Configuration | None = None
    kernel: str = ""
    problem_size: Sequence[int | str] = ()
    #: The parameters whose product is the work-group size.
    work_group: Sequence[str] = ()
    #: A digest of everything that the results depend on.
    identity: str = ""

    def cost(self, value: float) -> float:
        """Lower is better."""
        return -value if self.maximise else value

    def cost_of(self, trial: Trial) -> float:
        """Infinite for a failure, whichever way the objective runs."""
        value = trial.values.get(self.objective, math.nan) if trial.status == "ok" else math.nan
        return self.cost(value) if math.isfinite(value) else math.inf

    @property
    def objective_label(self) -> str:
        unit = UNITS.get(self.objective)
        return f"{self.objective.capitalize()} ({unit})" if unit else self.objective


class Ledger:
    """Collects trials, also as columns. It only appends, so a snapshot costs nothing and never changes."""

    def __init__(self, setup: Setup, trials: Iterable[Trial] = ()) -> None:
        self.setup = replace(setup, parameters={n: in_order(v) for n, v in setup.parameters.items()})
        self.trials: list[Trial] = []
        self.best: Trial | None = None
        self.default: Trial | None = None
        self.failures = 0
        varying = {name: values for name, values in self.setup.parameters.items() if len(values) > 1}
        self._code_of = {name: {v: code for code, v in enumerate(values)} for name, values in varying.items()}
        self.codes = np.empty((64, len(varying)), np.int32)
        self.statuses = np.empty(64, np.int8)
        self.scatter = np.empty(64)
        self.columns: dict[str, Floats] = {}
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        row = len(self.trials)
        if row == len(self.codes):
            self.codes = np.concatenate([self.codes, self.codes])
            self.statuses = np.concatenate([self.statuses, self.statuses])
            self.scatter = np.concatenate([self.scatter, self.scatter])
            self.columns = {n: np.concatenate([c, np.full(row, np.nan)]) for n, c in self.columns.items()}
        self.codes[row] = [code_of[trial.configuration[name]] for name, code_of in self._code_of.items()]
        self.statuses[row] = list(STATUS_TEXT).index(trial.status)
        self.scatter[row] = trial.scatter
        for name, value in trial.values.items():
            if name not in self.columns:
                self.columns = self.columns | {name: np.full(len(self.codes), np.nan)}
            self.columns[name][row] = value
        self.trials.append(trial)
        self.failures += trial.status != "ok"
        if self.setup.cost_of(trial) < (self.setup.cost_of(self.best) if self.best else math.inf):
            self.best = trial
        if trial.configuration == self.setup.default:
            self.default = trial


class Results:
    """The trials so far, in order. It never changes, so any thread may read it."""

    def __init__(
        self, ledger: Ledger, finalists: Sequence[Finalist] = (), progress: Progress | None = None
    ) -> None:
        self.setup = ledger.setup
        #: Best first; empty until the sweep has ended, and for a replay.
        self.finalists = tuple(finalists)
        self.progress = progress or Progress(len(ledger.trials), len(ledger.trials), "trials")
        self.failures = ledger.failures
        self._count = len(ledger.trials)
        self._trials, self._best, self._default = ledger.trials, ledger.best, ledger.default
        self._codes, self._statuses, self._scatter = ledger.codes, ledger.statuses, ledger.scatter
        self._columns = ledger.columns

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Trial:
        return self._trials[range(self._count)[index]]

    @property
    def trials(self) -> list[Trial]:
        return self._trials[: self._count]

    @property
    def best(self) -> dict[str, Value] | None:
        """The winning configuration; None if no trial worked."""
        winner = self.finalists[0] if self.finalists else self._best
        return dict(winner.configuration) if winner else None

    @property
    def best_value(self) -> float | None:
        if self.finalists:
            return self.finalists[0].value
        return self._best.values[self.setup.objective] if self._best else None

    @property
    def default_value(self) -> float | None:
        for finalist in self.finalists:
            if finalist.configuration == self.setup.default:
                return finalist.value
        return self._default.values.get(self.setup.objective) if self._default else None

    @property
    def speed_up(self) -> float | None:
        """How many times better than the default the winner is."""
        best, default = self.best_value, self.default_value
        if best is None or default is None or min(best, default) <= 0:
            return None
        return best / default if self.setup.maximise else default / best

    @property
    def varying(self) -> list[str]:
        return [name for name, values in self.setup.parameters.items() if len(values) > 1]

    @property
    def quantities(self) -> list[str]:
        """The names of the measurements and metrics."""
        return list(self._columns)

    def column(self, quantity: str) -> Floats:
        """A measurement or metric of each trial; NaN for a failure."""
        known = self._columns.get(quantity)
        return np.full(self._count, np.nan) if known is None else known[: self._count]

    def codes(self, parameter: str) -> NDArray[np.int32]:
        """Each trial's index into `setup.parameters[parameter]`, for a parameter that varies."""
        return self._codes[: self._count, self.varying.index(parameter)]

    def status_codes(self) -> NDArray[np.int8]:
        """0 for a trial that worked, and one number for each kind of failure."""
        return self._statuses[: self._count]

    def scatter(self) -> Floats:
        return self._scatter[: self._count]

    def flags(self) -> str:
        """The winner as compiler options."""
        values = {name: int(v) if isinstance(v, bool) else v for name, v in (self.best or {}).items()}
        return shlex.join(f"-D{name}={value}" for name, value in values.items())

    def summary(self) -> str:
        """The outcome in a few lines."""
        lines = [f"{len(self):,} trials, {self.failures:,} failed."]
        if self.best is None:
            return f"{lines[0]} No configuration has worked." if len(self) else "No trials yet."
        unit = UNITS.get(self.setup.objective, "")
        value = f"Best {self.setup.objective}: {self.best_value:.4g} {unit}".rstrip()
        if self.finalists:
            value += f" (95% interval {self.finalists[0].low:.4g} to {self.finalists[0].high:.4g})"
        if self.speed_up:
            value += f", {self.speed_up:.2f} times as good as the default"
        lines += [f"{value}.", self._describe(self.best)]
        ties = [finalist.configuration for finalist in self.finalists[1:] if finalist.ties]
        lines += [f"Ties with {'the default: ' * (c == self.setup.default)}{self._describe(c)}" for c in ties]
        return "\n".join(lines)

    def _describe(self, configuration: Configuration) -> str:
        return ", ".join(f"{name}={configuration[name]}" for name in self.varying or configuration)
