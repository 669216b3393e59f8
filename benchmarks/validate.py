"""Compares simulated liquids with published values, and prints a Markdown table."""

import argparse
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.compute import Device, find_device
from femtolab.plugins import md
from femtolab.plugins.md.analysis import GreenKubo, ShearViscosity, analyze

BLOCKS = 20
STANDARD_ERRORS = 3

#: NIST's NVT Monte Carlo of 500 particles: (temperature, density) -> (U/N, pressure).
NIST = {
    (0.85, 0.776): (-5.5121, 0.0067714),
    (0.85, 0.780): (-5.5386, 0.047924),
    (0.85, 0.820): (-5.7947, 0.55355),
    (0.85, 0.860): (-6.0305, 1.2660),
    (0.85, 0.900): (-6.2391, 2.2314),
    (0.90, 0.776): (-5.4689, 0.24056),
    (0.90, 0.780): (-5.4956, 0.27851),
    (0.90, 0.820): (-5.7456, 0.82386),
    (0.90, 0.860): (-5.9753, 1.5781),
    (0.90, 0.900): (-6.1773, 2.5848),
}
#: NIST's errors, for the states where they are at hand. The first, the smallest, stand for the rest.
NIST_ERRORS = {
    (0.85, 0.776): (4.55e-4, 1.77e-3),
    (0.85, 0.780): (7.26e-4, 3.18e-3),
    (0.85, 0.900): (5.27e-3, 2.72e-2),
}
NIST_POTENTIAL = md.LennardJones(cutoff=3.0, shift="none", tail_correction=True)

#: RUMD's results for the 80:20 mixture at density 1.2.
KOB_ANDERSEN = md.LennardJones(
    sigma=((1.0, 0.8), (0.8, 0.88)), epsilon=((1.0, 1.5), (1.5, 0.5)), cutoff=((2.5, 2.0), (2.0, 2.2))
)
HOT_MIXTURE = {
    "U/N": ("potential_energy", -4.653947),
    "W/N": ("virial", 14.09823),
    "P": ("pressure", 19.31773),
}
HOT_MSD = {10.9021: (3.02029, 4.5702)}
COLD_MSD = {1.024: (0.0777052, 0.122493), 16.384: (0.58335, 0.998562), 131.072: (4.27946, 7.18651)}

#: Ferrario et al., Phys. Rev. A 44, 6936: shear rate -> (viscosity, error).
VISCOSITIES = {
    0.0: (3.24, 0.04),
    0.1: (3.13, 0.05),
    0.2: (2.88, 0.04),
    0.6: (2.37, 0.02),
    1.0: (2.12, 0.01),
    2.0: (1.76, 0.01),
}


@dataclass(frozen=True)
class Check:
    quantity: str
    value: float
    error: float
    reference: float
    reference_error: float = 0.0
    #: The allowed relative difference, where that and not the errors decides.
    tolerance: float | None = None

    @property
    def standard_errors(self) -> float:
        return (self.value - self.reference) / math.hypot(self.error, self.reference_error)

    @property
    def agrees(self) -> bool:
        if self.tolerance is None:
            return abs(self.standard_errors) <= STANDARD_ERRORS
        return abs(self.value / self.reference - 1) <= self.tolerance

    def __str__(self) -> str:
        digits = max(0, 1 - math.floor(math.log10(self.error))) if self.error > 0 else 4
        reference = f"{self.reference:.7g}" + (
            f" ± {self.reference_error:.2g}" if self.reference_error else ""
        )
        off = (
            f"{self.value / self.reference - 1:+.1%}" if self.tolerance else f"{self.standard_errors:+.1f} σ"
        )
        verdict = "agrees" if self.agrees else "**differs**"
        cells = self.quantity, f"{self.value:.{digits}f}", f"{self.error:.{digits}f}", reference, off, verdict
        return f"| {' | '.join(cells)} |"


def mean_and_error(blocks: NDArray[np.float64]) -> tuple[float, float]:
    return float(blocks.mean()), float(blocks.std(ddof=1) / math.sqrt(len(blocks)))


@dataclass(frozen=True)
class Laboratory:
    device: Device
    scale: float
    seed: int

    def steps(self, full: int) -> int:
        return max(32, round(full * self.scale / 32) * 32)

    def simulation(
        self,
        start: md.Configuration,
        potential: Any,
        integrator: Any,
        blocks: int,
        steps: int,
        **options: Any,
    ) -> md.Simulation:
        run = md.Run(timeblocks=blocks, steps_per_timeblock=steps)
        return md.Simulation(
            start, [potential], integrator, run, device=self.device, seed=self.seed, **options
        )

    def settled(
        self, start: md.Configuration, potential: Any, integrator: Any, steps: int
    ) -> md.Configuration:
        simulation = self.simulation(start, potential, integrator, 1, max(3000, self.steps(steps)))
        simulation.run()
        return simulation.configuration

    def liquid(
        self, cells: int, density: float, potential: Any, integrator: Any, steps: int, **options: Any
    ) -> md.Configuration:
        """Melted hot, since a dense crystal would outlast the run, and then settled."""
        crystal = md.Configuration.from_lattice(
            "fcc", [cells] * 3, density, temperature=3.0, seed=self.seed, **options
        )
        melt = self.settled(crystal, potential, integrator.replace(temperature=3.0, dt=0.003), 4000)
        return self.settled(melt, potential, integrator, steps)

    def block_means(self, simulation: md.Simulation) -> dict[str, NDArray[np.float64]]:
        blocks = [block.scalars.values for block in simulation.run_timeblocks()]
        return {name: np.array([block[name].mean() for block in blocks]) for name in blocks[0]}

    def nist(self) -> Iterator[Check]:
        for (temperature, density), (energy, pressure) in NIST.items():
            thermostat = md.NVT(temperature=temperature, dt=0.0025)
            liquid = self.liquid(5, density, NIST_POTENTIAL, thermostat, 8000)
            means = self.block_means(
                self.simulation(liquid, NIST_POTENTIAL, thermostat, BLOCKS, self.steps(11_000))
            )
            errors = NIST_ERRORS.get((temperature, density), NIST_ERRORS[0.85, 0.776])
            state = f"NVT, T {temperature}, ρ {density}"
            yield Check(f"{state}: U/N", *mean_and_error(means["potential_energy"] / 500), energy, errors[0])
            yield Check(f"{state}: P", *mean_and_error(means["pressure"]), pressure, errors[1])

    def npt(self) -> Iterator[Check]:
        """Every run starts from one liquid, at a density that none of them should end at."""
        liquid = self.liquid(5, 0.8, NIST_POTENTIAL, md.NVT(temperature=0.9), 4000)
        for barostat in (md.NPT, md.LangevinNPT):
            for temperature, density in ((0.85, 0.776), (0.85, 0.86), (0.9, 0.82), (0.9, 0.9)):
                pressure = NIST[temperature, density][1]
                integrator = barostat(temperature=temperature, pressure=pressure, dt=0.004)
                start = self.settled(liquid, NIST_POTENTIAL, integrator, 8000)
                means = self.block_means(
                    self.simulation(start, NIST_POTENTIAL, integrator, BLOCKS, self.steps(4000))
                )
                name = f"`{integrator.kind}`, T {temperature}, P {pressure}: ρ"
                yield Check(name, *mean_and_error(500 / means["volume"]), density)

    def kob_andersen(self) -> Iterator[Check]:
        mixture = {"composition": {"A": 0.8, "B": 0.2}}
        hot = md.NVT(temperature=2.0, dt=0.000665413)  # the reference's own time step
        liquid = self.liquid(10, 1.2, KOB_ANDERSEN, hot, 16_000, **mixture)
        blocks = max(2, round(BLOCKS * self.scale))
        simulation = self.simulation(liquid, KOB_ANDERSEN, hot, blocks, 16_384, output="memory")
        means = self.block_means(simulation)
        for name, (observable, reference) in HOT_MIXTURE.items():
            value, error = mean_and_error(means[observable] / (len(liquid) if name.endswith("/N") else 1))
            # The reference gives no errors. They would be ours, scaled to its 256 blocks.
            yield Check(
                f"Kob-Andersen, T 2.0: {name}", value, error, reference, error * math.sqrt(blocks / 256)
            )
        yield from _displacements(simulation, "T 2.0", HOT_MSD)

        cold = md.NVT(temperature=0.8, dt=0.004)
        liquid = self.settled(simulation.configuration, KOB_ANDERSEN, cold, 40_000)
        options = {"output": "memory", "save": md.Save(schedule="logarithmic", scalars_every=1024)}
        simulation = self.simulation(
            liquid, KOB_ANDERSEN, cold, max(2, round(12 * self.scale)), 32_768, **options
        )
        simulation.run()
        yield from _displacements(simulation, "T 0.8", COLD_MSD)

    def viscosity(self) -> Iterator[Check]:
        potential, at_rest = md.LennardJones(), md.SLLOD(temperature=0.725, shear_rate=0.0)
        liquid = self.liquid(8, 0.8442, potential, at_rest, 8000)
        for rate, reference in VISCOSITIES.items():
            integrator = at_rest.replace(shear_rate=rate, dt=0.004 if rate else 0.005)
            start = self.settled(liquid, potential, integrator, 6000)
            steps = self.steps(round(2000 / min(rate, 0.6) ** 0.5) if rate else 35_000)
            options = {"output": "memory", "save": md.Save(scalars_every=16 if rate else 8)}
            simulation = self.simulation(start, potential, integrator, BLOCKS, steps, **options)
            simulation.run()
            analysis = ShearViscosity() if rate else GreenKubo(lags=80)
            *_, result = analyze(simulation.trajectory(), analysis, self.device)
            error = result["error"][0] if rate else result.summary["viscosity_error"]
            name = f"Viscosity, shear rate {rate}" if rate else "Viscosity at rest (Green-Kubo)"
            yield Check(name, result.summary["viscosity"], error, *reference)


def _displacements(
    simulation: md.Simulation, state: str, references: dict[float, Sequence[float]]
) -> Iterator[Check]:
    """Mean squared displacements from the start of each block."""
    trajectory, types = simulation.trajectory(), simulation.configuration.types
    places = {int(step): index for index, step in enumerate(trajectory.steps)}

    def unwrapped(step: int) -> NDArray[np.float64]:
        return trajectory[places[step]].unwrapped()

    starts = range(0, simulation.step, simulation.step // simulation.timeblocks)
    for lag, expected in references.items():
        steps = round(lag / simulation.integrator.dt)
        squares = np.array(
            [((unwrapped(start + steps) - unwrapped(start)) ** 2).sum(axis=1) for start in starts]
        )
        for index, name in enumerate("AB"):
            measured = mean_and_error(squares[:, types == index].mean(axis=1))
            yield Check(
                f"Kob-Andersen, {state}: MSD of {name}, t {lag}", *measured, expected[index], tolerance=0.05
            )


def main() -> int:
    parts = "nist", "npt", "kob_andersen", "viscosity"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="an index or part of a name")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the length of every run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()

    laboratory = Laboratory(find_device(arguments.device), arguments.scale, arguments.seed)
    started, checks = time.perf_counter(), []
    print("| Quantity | Measured | Error | Reference | Difference | Verdict |\n|---|---|---|---|---|---|")
    for part in arguments.only:
        for check in getattr(laboratory, part)():
            checks.append(check)
            print(check, flush=True)
        print(f"{part}: done after {time.perf_counter() - started:.0f} s", file=sys.stderr)
    agreeing = sum(check.agrees for check in checks)
    seconds = time.perf_counter() - started
    print(f"\n{agreeing} of {len(checks)} agree. {seconds:.0f} s on {laboratory.device.name}.")
    return int(agreeing < len(checks))


if __name__ == "__main__":
    sys.exit(main())
