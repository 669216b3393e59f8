"""The milliseconds that a block costs besides its steps: a short block's time, less that of its steps."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.md import own
from benchmarks.md.workloads import Case
from femtolab.compute import Device, find_device
from femtolab.plugins import md

_STEPS = 4  # so few that the block's own rebuild of the lists is its only one


def block_seconds(
    case: Case, start: md.Configuration, device: Device, output: Path | None, reads_particles: bool
) -> float:
    run = md.Run(timeblocks=500 if device.is_gpu else 100, steps_per_timeblock=_STEPS)
    with own.simulation_of(case, start, device, run, output=output) as simulation:
        ends = []
        for block in simulation.run_timeblocks():
            energy = block.scalars["potential_energy"][-1]
            if reads_particles:
                simulation.configuration.positions.mean()
            ends.append(time.perf_counter())
        case.check(energy / case.particles, "femtolab")
    return float(statistics.median(np.diff(ends)))


def joined_block_seconds(case: Case, start: md.Configuration, device: Device) -> float:
    """With nothing to do after each block, so that a launch holds many."""
    blocks = 4000 if device.is_gpu else 200
    with own.simulation_of(
        case, start, device, md.Run(timeblocks=blocks, steps_per_timeblock=_STEPS)
    ) as simulation:
        started = time.perf_counter()
        simulation.run()
        seconds = time.perf_counter() - started
        case.check(simulation.status()["potential_energy"] / case.particles, "femtolab")
    return seconds / blocks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", type=Case.parse, default="lj:2048")
    parser.add_argument("--device")
    options = parser.parse_args()
    case, device = options.case, find_device(options.device)
    start = own.melted(case, device)
    step = 1 / own.time_blocks(case, start, device, None).steps_per_second
    print(f"{case} on {device.name}, where a step takes {1e6 * step:.1f} µs\n")
    print("| After each block, the script | Fixed cost, ms |\n|---|--:|")
    seconds = joined_block_seconds(case, start, device) - _STEPS * step
    print(f"| does nothing, as in `run()` | {1e3 * seconds:.3f} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, output, reads_particles in (
            ("reads its scalars", None, False),
            ("also reads the particles", None, True),
            ("reads its scalars, and the run has a file", Path(folder, "run.h5"), False),
        ):
            seconds = block_seconds(case, start, device, output, reads_particles) - _STEPS * step
            print(f"| {name} | {1e3 * seconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
