"""Kills tuning sweeps and damages the tails of their results, then checks what opens and resumes.

Every configuration's time is a known function of its parameters, so any wrong value shows.
"""

import json
import logging
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from femtolab.errors import FemtolabError
from femtolab.plugins.tuner import Problem, Results, load_problem, load_results, sweep, tune

SIDE = 12
# Prints the number of trials each time that the sweep has stored one.
_SWEEP = """
import sys, time
from femtolab.plugins.tuner import load_problem, sweep
for results in sweep(load_problem(sys.argv[1]), output=sys.argv[2], **{sys.argv[3]: True}):
    print(len(results), flush=True)
    time.sleep(0.0005)
"""


def kills(count: int, seed: int, folder: Path) -> list[str]:
    """Kill `count` sweeps, which are new, resumed or replace a whole one. Returns each fault found."""
    chance, faults = random.Random(seed), []
    problem_file = _write_problem(folder)
    problem = load_problem(problem_file)
    for number in range(count):
        output, kind = folder / f"killed-{number}.json", ("new", "resume", "force")[number % 3]
        stored = 0
        if kind != "new":
            stored = len(tune(problem.replace(search={"budget": chance.randint(1, 60)}), output=output))
        command = [
            sys.executable,
            "-c",
            _SWEEP,
            problem_file,
            output,
            "force" if kind == "force" else "resume",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            reported = [process.stdout.readline() for _ in range(chance.randint(1, SIDE**2 - stored))]
            time.sleep(chance.uniform(0, 0.003))
            process.kill()
            reported += process.stdout.readlines()
        counts = [int(line) for line in reported if line.endswith("\n")]
        found = _faults(problem, output, counts[-1]) if counts else ["the sweep did not start"]
        faults += [f"tuning, kill {number} ({kind}): {fault}" for fault in found]
    return faults


def tail_losses(count: int, seed: int, folder: Path) -> list[str]:
    """Cut off or zero a random tail of `count` results files, ended or not. Returns each fault found."""
    chance, faults = random.Random(seed), []
    problem, whole = load_problem(_write_problem(folder)), folder / "whole.json"
    with closing(sweep(problem, output=whole, force=True)) as states:
        contents = [whole.read_bytes() for _ in states]
    for number in range(count):
        content = contents[-1] if chance.random() < 0.3 else chance.choice(contents)
        kept = len(content) - int(len(content) ** chance.random())
        is_zeroed, output = chance.random() < 0.5, folder / f"damaged-{number}.json"
        output.write_bytes(content[:kept] + bytes(len(content) - kept) * is_zeroed)
        intact = sum(
            b'"configuration"' in line and b'"crc32"' in line and line.endswith((b'"}', b'"},'))
            for line in content[:kept].split(b"\n")
        )
        damage = f"{len(content) - kept} of {len(content)} bytes {'zeroed' if is_zeroed else 'cut'}"
        faults += [
            f"tuning, tail loss {number} ({damage}): {fault}" for fault in _faults(problem, output, intact)
        ]
    return faults


def _time_of(x: int, y: int) -> float:
    return 1 + (x - 5) ** 2 / 7 + (y - 3) ** 2 / 3


def _write_problem(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"{x},{y},{_time_of(x, y)!r}" for x in range(SIDE) for y in range(SIDE)]
    (folder / "space.csv").write_text("\n".join(["x,y,time_ms", *rows]))
    return folder / "space.csv"


def _faults(problem: Problem, output: Path, stored: int) -> list[str]:
    """`stored` trials must have survived."""
    with _quietly():
        try:
            before = load_results(output)
        except FemtolabError as error:
            if stored:
                return [f"{stored} synced trials lost: {error}"]
            before = None
        faults = [] if before is None else _wrong_values(before)
        if before is not None and len(before) < stored:
            faults.append(f"synced trials lost: {len(before)} of {stored} are left")
        try:
            tune(problem, output=output, resume=True)
            json.loads(output.read_bytes())
            after = load_results(output)
        except (FemtolabError, ValueError) as error:
            return [*faults, f"resume failed: {error}"]
    earlier = [] if before is None else before.trials
    is_complete = len({tuple(trial.configuration.values()) for trial in after}) == len(after) == SIDE**2
    if after.trials[: len(earlier)] != earlier or not is_complete:
        faults.append("resume failed: trials are missing, repeated or changed")
    output.unlink()
    return faults + _wrong_values(after)


def _wrong_values(results: Results) -> list[str]:
    return [
        f"wrong value returned: {trial}"
        for trial in results
        if trial.values != {"time": _time_of(**trial.configuration)}
    ]


@contextmanager
def _quietly() -> Iterator[None]:
    """Each damaged file would be reported."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
