"""Kernel Tuner's cache files, and the results of KTT."""

import json
from pathlib import Path
from typing import Any

from femtolab.folders import replacing
from femtolab.plugins.tuner.formats.json_files import is_number, milliseconds_in, plain, run_times
from femtolab.plugins.tuner.results import Results, Setup, Status, Trial

_STATUS: dict[str, Status] = {"InvalidConfig": "invalid", "CompilationFailedConfig": "compile"}
_KTT_STATUS: dict[str, Status] = {"Ok": "ok", "CompilationFailed": "compile", "ValidationFailed": "wrong"}
_BOOKKEEPING = ("compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time")


def read_cache(document: dict[str, Any]) -> tuple[Setup, list[Trial]]:
    names = document.get("tune_params_keys") or list(document["tune_params"])
    objective = document.get("objective") or "time"
    objective = str(objective[0] if isinstance(objective, list) else objective)
    size = document.get("problem_size", [])
    setup = Setup(
        {name: [plain(value) for value in document["tune_params"][name]] for name in names},
        title=str(document.get("kernel_name", "")),
        device=str(document.get("device_name", "")),
        objective=objective,
        kernel=str(document.get("kernel_name", "")),
        problem_size=size if isinstance(size, list) else [size],
    )
    return setup, [_cached(entry, names, objective) for entry in document["cache"].values()]


def _cached(entry: dict[str, Any], names: list[str], objective: str) -> Trial:
    ignored = {*names, *_BOOKKEEPING}
    trial = Trial(
        {name: plain(entry[name]) for name in names},
        values={name: float(v) for name, v in entry.items() if name not in ignored and is_number(v)},
        times=run_times(entry.get("times")),
        compile_ms=entry["compile_time"] if is_number(entry.get("compile_time")) else 0.0,
        timestamp=str(entry.get("timestamp", "")),
    )
    kind = next((k for key in ("__error__", "time", objective) if isinstance(k := entry.get(key), str)), None)
    return trial.failed(_STATUS.get(kind, "launch"), kind) if kind else trial


def write_cache(path: Path, results: Results) -> None:
    setup, kinds = results.setup, {status: kind for kind, status in _STATUS.items()}
    header = {
        "device_name": setup.device,
        "kernel_name": setup.kernel or setup.title,
        "problem_size": setup.problem_size[0] if len(setup.problem_size) == 1 else list(setup.problem_size),
        "tune_params_keys": list(setup.parameters),
        "tune_params": setup.parameters,
        "objective": [setup.objective],
    }
    lines = []
    for trial in results.trials:
        entry: dict[str, Any] = {**trial.configuration, **dict.fromkeys(_BOOKKEEPING, 0)}
        entry |= {"compile_time": trial.compile_ms, "timestamp": trial.timestamp}
        if trial.status == "ok":
            entry |= {**trial.values, "times": trial.times}
        else:  # in both the present spelling and the earlier one
            entry |= dict.fromkeys(("__error__", "time"), kinds.get(trial.status, "RuntimeFailedConfig"))
        key = ",".join(str(trial.configuration[name]) for name in setup.parameters)
        lines.append(f"{json.dumps(key)}: {json.dumps(entry)}")
    # Kernel Tuner takes a file as closed only if `cache` comes last and it ends in this way.
    text = json.dumps(header).removesuffix("}") + ',\n"cache": {\n' + ",\n".join(lines) + "}\n}"
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def read_ktt(document: dict[str, Any]) -> tuple[Setup, list[Trial]]:
    metadata = document.get("Metadata") or {}
    scale = milliseconds_in(metadata.get("TimeUnit", "ms"))
    trials = []
    for result in document["Results"]:
        trial = Trial({str(item["Name"]): plain(item["Value"]) for item in result["Configuration"]})
        status = _KTT_STATUS.get(result["Status"], "launch")
        if status == "ok":
            time = scale * result["TotalDuration"]
            trials.append(Trial(trial.configuration, "ok", {"time": time}, (time,)))
        else:
            trials.append(trial.failed(status, str(result["Status"])))
    return Setup({}, device=str(metadata.get("Device", ""))), trials
