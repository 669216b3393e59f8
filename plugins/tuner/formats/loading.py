"""Opening any problem or results file."""

from dataclasses import replace
from pathlib import Path

from femtolab.errors import InputError
from femtolab.plugins.tuner.formats import kernel_tuner, recorded, t4
from femtolab.plugins.tuner.formats.detection import kind_of, read_text
from femtolab.plugins.tuner.formats.json_files import read_json, understanding
from femtolab.plugins.tuner.formats.kernel_source import draft_problem
from femtolab.plugins.tuner.formats.t1 import read_t1
from femtolab.plugins.tuner.problem import MAX_PARAMETERS, Problem, Search
from femtolab.plugins.tuner.results import Finalist, Ledger, Results, Setup, Trial
from femtolab.plugins.tuner.targets import Replay

_SENTINEL_TIME = 1e15
_GROUP_WORDS = ("block_size", "local_size", "work_group", "workgroup", "group_size")


def load_problem(path: str | Path) -> Problem:
    """Our TOML, a T1 file, a kernel's source (as a draft), or results to replay. Nothing in it is run."""
    path = Path(path)
    kind = "problem" if path.suffix.lower() == ".toml" else kind_of(path)
    if kind == "problem":
        return Problem.from_toml(path)
    if kind == "source":
        return draft_problem(path)
    if kind == "t1":
        return read_t1(path)
    if kind is None:
        if path.suffix.lower() == ".json" and "ConfigurationSpace" in read_json(path):
            return read_t1(path)
        raise InputError(
            f"{path} is no tuning problem: it has no [target] (TOML), ConfigurationSpace (T1), "
            "results (T4), cache (Kernel Tuner) or column time_ms (a recorded space)."
        )
    return Problem(target=Replay(file=path.resolve()), search=Search(), title=_title(path))


def load_results(path: str | Path) -> Results:
    """T4, a Kernel Tuner cache, KTT's results or a recorded space, gzipped or not."""
    path = Path(path)
    finalists: list[Finalist] = []
    document = read_json(path, True) if kind_of(path) in ("results", "t1") or path.suffix == ".json" else None
    text = read_text(path) if document is None else ""
    with understanding(path, "a results file"):
        if document is None:
            setup, trials = Setup({}), recorded.read_trials(text)
        elif "tune_params" in document:
            setup, trials = kernel_tuner.read_cache(document)
        elif "Results" in document:
            setup, trials = kernel_tuner.read_ktt(document)
        else:
            setup, trials, finalists = t4.read(document)
        setup = _completed(replace(setup, title=setup.title or _title(path)), trials)
        return Results(Ledger(setup, map(_believable, trials)), finalists)


def work_group_parameters(names: list[str]) -> list[str]:
    return [name for name in names if any(word in name.lower() for word in _GROUP_WORDS)]


def _title(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _completed(setup: Setup, trials: list[Trial]) -> Setup:
    names = list(setup.parameters or (trials[0].configuration if trials else ()))
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"it has {len(names):,} parameters; the limit is {MAX_PARAMETERS}.")
    for number, trial in enumerate(trials, start=1):
        if trial.configuration.keys() != set(names):
            raise InputError(f"result {number} does not have the parameters {', '.join(names)}.")
    parameters = {
        name: list(dict.fromkeys([*setup.parameters.get(name, ()), *(t.configuration[name] for t in trials)]))
        for name in names
    }
    if setup.identity:
        return replace(setup, parameters=parameters)
    # Other tuners' files do not say which way an objective runs. Rates are the ones that are maximised.
    maximise = setup.maximise or any(word in setup.objective.lower() for word in ("/s", "/w", "/j", "flop"))
    return replace(setup, parameters=parameters, maximise=maximise, work_group=work_group_parameters(names))


def _believable(trial: Trial) -> Trial:
    time = trial.values.get("time", 1)
    if 0 < time < _SENTINEL_TIME:
        return trial
    return trial.failed("launch" if time > 0 else "wrong", f"Recorded with a time of {time:g} ms.")
