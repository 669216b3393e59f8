"""T4 results, which are also the sweep's own store."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import portalocker

from femtolab.errors import InputError, refuse_newer
from femtolab.folders import replacing
from femtolab.plugins.tuner.formats.json_files import (
    is_number,
    is_rate,
    milliseconds_in,
    plain_values,
    run_times,
)
from femtolab.plugins.tuner.results import STATUS_TEXT, UNITS, Finalist, Setup, Status, Trial

RESULTS_VERSION = 1

_INVALIDITY: dict[Status, str] = {
    "ok": "correct",
    "compile": "compile",
    "crash": "runtime",
    "launch": "runtime",
    "timeout": "timeout",
    "wrong": "correctness",
    "invalid": "constraints",
}
_STATUS = {invalidity: status for status, invalidity in _INVALIDITY.items()}
_END = b"\n]}\n"


def read(document: dict[str, Any]) -> tuple[Setup, Iterator[Trial], list[Finalist]]:
    metadata = document.get("metadata") or {}
    ours = dict(metadata.get("femtolab") or {})
    refuse_newer(ours.pop("version", RESULTS_VERSION), RESULTS_VERSION, "these results")
    scale = milliseconds_in(metadata.get("timeunit") or "ms")
    results = iter(document["results"])
    first = list(itertools.islice(results, 1))
    objectives = first[0].get("objectives") if first else None
    objective = str((objectives or ["time"])[0])
    setup = Setup(**ours) if ours else Setup({}, objective=objective, maximise=is_rate(objective))
    finalists = [Finalist(**finalist) for finalist in document.get("femtolab_finalists", ())]
    return setup, (_trial(result, scale) for result in itertools.chain(first, results)), finalists


def _trial(result: dict[str, Any], scale: float) -> Trial:
    if result["invalidity"] not in _STATUS:
        raise InputError(f"the invalidity '{result['invalidity']}' is unknown.")
    status = result["status"] if result.get("status") in STATUS_TEXT else _STATUS[result["invalidity"]]
    times = result.get("times") or {}
    runs, values = run_times(times.get("runtimes"), scale), {}
    for measurement in result.get("measurements") or ():
        name, value = str(measurement["name"]), measurement["value"]
        if is_number(value):
            unit = measurement.get("unit")
            values[name] = float(value) * (1 if name != "time" else milliseconds_in(unit) if unit else scale)
    if runs:
        values.setdefault("time", sum(runs) / len(runs))
    built = times.get("compilation_time", times.get("compilation")) or 0
    log, timestamp = str(result.get("log", "")), str(result.get("timestamp", ""))
    values, runs = (values, runs) if status == "ok" else ({}, ())
    built = scale * built if is_number(built) else 0.0
    return Trial(plain_values(result["configuration"]), status, values, runs, log, built, timestamp)


def _line(trial: Trial, setup: Setup) -> bytes:
    result = {
        "timestamp": trial.timestamp,
        "configuration": trial.configuration,
        "times": {"compilation_time": trial.compile_ms, "runtimes": trial.times},
        "invalidity": _INVALIDITY[trial.status],
        "correctness": int(trial.status == "ok"),
        "objectives": [setup.objective],
        "measurements": [{"name": n, "value": v, "unit": UNITS.get(n, "")} for n, v in trial.values.items()],
        "status": trial.status,
    }
    return b"\n" + json.dumps(result | ({"log": trial.log} if trial.log else {})).encode()


def write(path: Path, setup: Setup, trials: Iterable[Trial], finalists: Sequence[Finalist] | None) -> int:
    """Returns the number of trials. `finalists` is None for a sweep that has not ended."""
    metadata = {"timeunit": "milliseconds", "femtolab": {"version": RESULTS_VERSION} | asdict(setup)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(f'{{"schema_version": "1.0.0", "metadata": {json.dumps(metadata)}, "results": ['.encode())
        count = 0
        for count, trial in enumerate(trials, start=1):
            file.write(b"," * (count > 1) + _line(trial, setup))
        file.write(_END if finalists is None else _last_line(finalists))
    return count


def _last_line(finalists: Sequence[Finalist]) -> bytes:
    return f'\n], "femtolab_finalists": {json.dumps([asdict(f) for f in finalists])}}}\n'.encode()


def has_ended(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return b'\n], "femtolab_finalists"' in file.read()


class Store:
    """A T4 file that is whole after every trial: one write adds the result and closes the file again."""

    def __init__(self, path: Path, setup: Setup, trials: Iterable[Trial]) -> None:
        self._path, self._setup = path, setup
        self._file = path.open("ab", buffering=0)
        self.rewrite(trials)

    def rewrite(self, trials: Iterable[Trial]) -> None:
        self._lock()
        self._file.close()
        self._is_empty = not write(self._path, self._setup, trials, None)
        self._file = self._path.open("r+b", buffering=0)
        self._lock()

    def _lock(self) -> None:
        try:
            portalocker.lock(self._file, portalocker.LockFlags.EXCLUSIVE | portalocker.LockFlags.NON_BLOCKING)
        except portalocker.LockException:
            self._file.close()
            raise InputError(f"Another sweep is writing {self._path}.") from None

    def add(self, trial: Trial) -> None:
        self._replace_end(b"," * (not self._is_empty) + _line(trial, self._setup) + _END)
        self._is_empty = False

    def end(self, finalists: Sequence[Finalist]) -> None:
        self._replace_end(_last_line(finalists))

    def _replace_end(self, text: bytes) -> None:
        self._file.seek(-len(_END), 2)
        while text:  # a full disk takes a part, and raises on the rest
            text = text[self._file.write(text) :]

    def close(self) -> None:
        self._file.close()
