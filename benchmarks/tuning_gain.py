"""Tunes every offered workload, and prints the gain over its default plan and the time that took.

    python -m benchmarks.tuning_gain [NAME ...] [--seconds 25] [--device D]

The gain is measured afresh here, with both plans checked and timed in turns. The user's remembered plans
are neither read nor changed.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from femtolab.compute import Device, find_device
from femtolab.compute.workloads import Plan, Workload, autotune
from femtolab.folders import cache_folder
from femtolab.plugin_registry import PluginRegistry

ROUNDS, RUNS = 3, 5


def median_times(workload: Workload, device: Device, plans: list[Plan]) -> list[float]:
    times: list[list[float]] = [[] for _ in plans]
    for _ in range(ROUNDS):
        for plan, found in zip(plans, times, strict=True):
            with device.lease.exclusive():
                run = workload.prepare(device, plan)  # raises if the answer is wrong
                run()
                found += [run() for _ in range(RUNS)]
    return [statistics.median(found) for found in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="By default, all")
    parser.add_argument("--seconds", type=float, default=25.0)
    parser.add_argument("--device")
    options = parser.parse_args()
    offers = {offer.name: offer for offer in PluginRegistry().collect("femtolab_workloads")}
    if unknown := set(options.names) - offers.keys():
        parser.error(f"no workload is named {unknown.pop()}; there are: {', '.join(offers)}")
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / "cache").mkdir()
        (Path(home) / "cache" / "leases").symlink_to(cache_folder("leases"))
        os.environ["FEMTOLAB_HOME"] = home
        device = find_device(options.device)
        print(f"{device.name} ({device.platform})")
        print(
            "| Workload | Default (ms) | Tuned (ms) | Gain | Tuning took (s) | Changed |\n" + "|---" * 6 + "|"
        )
        for name in options.names or offers:
            workload = offers[name].create(device)
            start = time.perf_counter()
            best = autotune(workload, device, options.seconds).best or workload.default
            took = time.perf_counter() - start
            changed = ", ".join(
                f"{key} {value}" for key, value in best.items() if value != workload.default[key]
            )
            times = median_times(workload, device, [workload.default, best] if changed else [best])
            cells = [workload.title, f"{times[0]:.4g}", f"{times[-1]:.4g}", f"{times[0] / times[-1]:.2f}"]
            print(f"| {' | '.join(cells)} | {took:.1f} | {changed or 'nothing'} |", flush=True)


if __name__ == "__main__":
    main()
