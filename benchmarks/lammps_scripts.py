"""LAMMPS's four benchmarks, imported unchanged: step 0, the means of longer runs, and the speeds.

`python -m benchmarks.lammps_scripts [lj eam chain rhodo] [--device D]` needs the `lammps` and `mpich` wheels.
LAMMPS runs on one core, which takes about an hour. With `--keep FOLDER` its results are stored there, and are
read from there the next time, on this machine or another.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.checks import mean_and_error
from benchmarks.lammps_oracle import published_potential, start_lammps
from femtolab.plugins import md

#: The steps of the longer runs. The first half is left out of the means. The chain's thermostat takes about
#: 800 steps to act, and shorter blocks would understate its errors.
STEPS = {"lj": 8_000, "eam": 6_000, "chain": 64_000, "rhodo": 4_000}
ROW_STEPS, BLOCKS = 20, 10
#: LAMMPS's names for femtolab's observables.
NAMES = {"potential_energy": "pe", "temperature": "temp", "pressure": "press", "volume": "vol"}
#: Of the energy at step 0. LAMMPS's mesh for rhodopsin is good to about 1e-4.
TOLERANCES = {"lj": 1e-6, "eam": 1e-6, "chain": 1e-6, "rhodo": 3e-4}
_FIRST_RUN = re.compile(r"^\s*(run|minimize)\s", re.MULTILINE)
_THERMO = "thermo_style custom step pe temp press vol\nthermo_modify norm no\n"


def benchmark_script(name):
    return published_potential("").parent / "bench" / f"in.{name}"


def _observed(lammps):
    return {own: lammps.get_thermo(name) for own, name in NAMES.items()}


def _up_to_first_run(lammps, script):
    os.chdir(script.parent)
    text = script.read_text()
    cut = _FIRST_RUN.search(text).start()
    lammps.commands_string(f"{text[:cut]}\n{_THERMO}run 0 post no\n")


def _state(lammps):
    count, order = lammps.get_natoms(), np.argsort(lammps.numpy.extract_atom("id")[: lammps.get_natoms()])
    arrays = {own: lammps.numpy.extract_atom(name) for own, name in (("forces", "f"), ("positions", "x"))}
    return _observed(lammps) | {own: values[:count][order] for own, values in arrays.items()}


def _ends(script, to_the_end):
    with start_lammps() as lammps:
        _up_to_first_run(lammps, script)
        first = _state(lammps)
        if to_the_end:
            lammps.command("clear")
            lammps.file(script.name)
            lammps.commands_string(f"{_THERMO}run 0 post no")
        return first, _state(lammps)


def _series(script, steps):
    with start_lammps() as lammps:
        _up_to_first_run(lammps, script)
        rows, start = [], time.perf_counter()
        for _ in range(steps // ROW_STEPS):
            lammps.command(f"run {ROW_STEPS} pre no post no")
            rows.append(_observed(lammps))
        speed = steps / (time.perf_counter() - start)
        return {name: np.array([row[name] for row in rows]) for name in NAMES}, speed


def lammps_process():
    """MPI stays in a process once it has started there, so LAMMPS gets one of its own."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def lammps_ends(process, script, to_the_end=False):
    """The observables, forces and positions at step 0, and at the script's end if it is run to there."""
    return process.submit(_ends, script, to_the_end).result()


def lammps_results(name, steps, process, kept):
    """The energy at step 0, the steps per second, and each observable's series."""
    file = kept / f"{name}-{steps}.npz"
    if not file.exists():
        script = benchmark_script(name)
        first = lammps_ends(process, script)[0]["potential_energy"]
        series, speed = process.submit(_series, script, steps).result()
        kept.mkdir(parents=True, exist_ok=True)
        np.savez(file, first=first, speed=speed, **series)
    with np.load(file) as stored:
        return float(stored["first"]), float(stored["speed"]), {key: stored[key] for key in NAMES}


def _second_half(values):
    blocks = np.array_split(values[len(values) // 2 :], BLOCKS)
    return mean_and_error(np.array([block.mean() for block in blocks]))


def compare(name, steps, device, reference, folder):
    """Prints the rows of a table, and returns whether all agree."""
    script = benchmark_script(name)
    settings = md.RunSettings.from_toml(md.import_lammps(script, folder / f"{name}.toml").run_file)
    run = settings.run.replace(timeblocks=BLOCKS, steps_per_timeblock=steps // BLOCKS)
    settings = settings.replace(run=run, save=md.Save(scalars_every=ROW_STEPS))
    with md.Simulation.from_settings(settings, device=device) as simulation:
        first = simulation.status()["potential_energy"]
        blocks = [block.scalars for block in simulation.run_timeblocks()]
        summary = simulation.summary()
    expected, speed, series = reference
    agrees = [abs(first / expected - 1) < TOLERANCES[name]]
    print(f"| in.{name} | energy at step 0 | {first:.8g} | {expected:.8g} | {agrees[-1]} |")
    for key in NAMES:
        own, own_error = _second_half(np.concatenate([block[key] for block in blocks]))
        other, error = _second_half(series[key])
        rounding = (TOLERANCES[name] if key == "potential_energy" else 1e-6) * abs(other)
        agrees.append(abs(own - other) < 4 * np.hypot(own_error, error) + rounding)
        print(f"| | mean {key} | {own:.7g} ± {own_error:.2g} | {other:.7g} ± {error:.2g} | {agrees[-1]} |")
    print(f"| | steps/s | {summary.steps_per_second:,.0f} on {summary.device} | {speed:,.1f} on one core | |")
    return all(agrees)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STEPS), help="Some of: " + ", ".join(STEPS))
    parser.add_argument("--device")
    parser.add_argument("--steps", type=int, help="In place of each one's own length; a multiple of 400")
    parser.add_argument("--keep", type=Path, help="A folder for LAMMPS's results")
    options = parser.parse_args()
    print("| Script | | femtolab | LAMMPS | Agree |\n|---|---|---|---|---|")
    agreed = []
    with tempfile.TemporaryDirectory() as folder, lammps_process() as process:
        for name in options.names:
            steps = options.steps or STEPS[name]
            reference = lammps_results(name, steps, process, options.keep or Path(folder))
            agreed.append(compare(name, steps, options.device, reference, Path(folder)))
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
