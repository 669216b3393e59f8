"""Seeded random use of the real window. It exits with 1 after a crash, hang, unforeseen error or growth.

    python -m benchmarks.endurance --minutes 30 --seed 1

The application is started several times, each with what the last has left, and quit in mid-job. The last
visit takes three quarters of the time and is the one in which growth is measured. The seed fixes the
user's dice; what the window offers at each moment also depends on timing. Nothing leaves the machine.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.endurance.samples import write_samples
from femtolab.folders import cache_folder

Event = dict[str, Any]

_SHORT_VISIT_SECONDS = 60
_LONG_VISIT_SHARE = 0.75
_SAMPLES_FOR_A_TREND = 200
_GRACE_SECONDS = 400
#: What the last third of the long visit may have above the middle third. The first third fills the caches.
_ALLOWED_GROWTH = {"memory_mib": 150, "widgets": 500, "threads": 5, "files": 20, "processes": 4}


def visit(folder: Path, name: str, seconds: float) -> tuple[list[Event], list[str]]:
    """What happened, and what went wrong."""
    journal, output = folder / f"{name}.jsonl", folder / f"{name}.txt"
    journal.write_text("")
    private = {"FEMTOLAB_HOME": str(folder / "home"), "FEMTOLAB_HITRAN_URL": "none"}
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ, **private}
    arguments = map(str, (folder / "files", journal, name, seconds))
    with output.open("w") as file:
        try:
            status: object = subprocess.run(
                [sys.executable, "-m", "benchmarks.endurance.visit", *arguments],
                cwd=Path(__file__).parents[2],
                env=environment,
                stdout=file,
                stderr=file,
                timeout=seconds + _GRACE_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            status = "none: it never ended"
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    problems = [_after(events[:i], e["text"]) for i, e in enumerate(events) if e["kind"] == "fault"]
    printed = output.read_text(errors="replace")
    if status != 0 or "Traceback" in printed or not any(event["kind"] == "quit" for event in events):
        kind = "Hang" if "Timeout (" in printed else "Crash"
        problems.append(_after(events, f"{kind} in visit {name}, exit status {status}\n{printed[-6000:]}"))
    return events, problems


def _after(events: list[Event], problem: str) -> str:
    actions = [event["text"] for event in events if event["kind"] == "action"]
    return f"{problem}\n  The actions before: " + "; ".join(actions[-8:])


def growth(samples: list[Event]) -> list[str]:
    """Print the median of each third, and return what has grown."""
    count, grown = len(samples), []
    thirds = [samples[count * part // 3 : count * (part + 1) // 3] for part in range(3)]
    for name, allowed in _ALLOWED_GROWTH.items():
        first, middle, last = (statistics.median(sample[name] for sample in third) for third in thirds)
        print(f"{name:12}{first:8.0f}{middle:8.0f}{last:8.0f}")
        if count >= _SAMPLES_FOR_A_TREND and last > middle + allowed:
            grown.append(f"{name} grew from {middle:.0f} to {last:.0f}")
    if count < _SAMPLES_FOR_A_TREND:
        print("The run is too short to judge growth.")
    return grown


def endure(folder: Path, seconds: float, seed: int) -> list[str]:
    (folder / "files").mkdir(parents=True)
    write_samples(folder / "files")
    (folder / "home" / "cache").mkdir(parents=True)
    for name in ("programs", "leases"):  # all else stays apart from the user's own
        (folder / "home" / "cache" / name).symlink_to(cache_folder(name))
    short = (1 - _LONG_VISIT_SHARE) * seconds
    count = math.ceil(short / _SHORT_VISIT_SECONDS)
    everything: list[Event] = []
    problems: list[str] = []
    for number, length in enumerate([*[short / count] * count, seconds - short], start=1):
        events, found = visit(folder, f"{seed}-{number}", length)
        everything += events
        problems += found
    actions = Counter(event["action"] for event in everything if event["kind"] == "action")
    quits = sum(event["in_job"] for event in everything if event["kind"] == "quit")
    print(f"{actions.total():,} actions in {count + 1} visits, {quits} of them ended in mid-job")
    print(", ".join(f"{name.replace('_', ' ')} {times}" for name, times in actions.most_common()))
    if len(samples := [event for event in events if event["kind"] == "sample"]) >= 3:
        print("Medians of each third of the last visit:")
        problems += growth(samples)
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the files and journals")
    options = parser.parse_args()
    if options.minutes <= 0 or (options.keep and options.keep.exists()):
        parser.error("--minutes must be above zero, and the folder of --keep must not exist yet")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        problems = endure(folder, 60 * options.minutes, options.seed)
    # The same fault comes again after other actions.
    for problem in {problem.partition("  The actions before")[0]: problem for problem in problems}.values():
        print(f"\n{problem}")
    print(f"\n{len(problems)} problems")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
