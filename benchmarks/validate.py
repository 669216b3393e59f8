"""Compares simulated liquids with published values, and prints a Markdown table."""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import BLOCKS, Check, mean_and_error, report
from femtolab.compute import Device, find_device
from femtolab.plugins import md
from femtolab.plugins.md.analysis import GreenKubo, ShearViscosity, analyze

#: A row for each block, and a column for each sample.
Samples = NDArray[np.float64]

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
#: NIST's errors of U/N and P, for the states where they are at hand.
NIST_ERRORS = {
    (0.85, 0.776): (4.55e-4, 1.77e-3),
    (0.85, 0.780): (7.26e-4, 3.18e-3),
    (0.85, 0.900): (5.27e-3, 2.72e-2),
}
#: The other states take the rms of the first two. The third is supercooled, and far noisier.
NIST_TYPICAL_ERRORS = tuple(np.hypot(NIST_ERRORS[0.85, 0.776], NIST_ERRORS[0.85, 0.780]) / math.sqrt(2))
NIST_POTENTIAL = md.LennardJones(cutoff=3.0, shift="none", tail_correction=True)
#: The energy whose forces molecular dynamics follows: it has no step at the cutoff.
NIST_SHIFTED = md.OtherPotential(name="shifted", pair=md.LennardJones(cutoff=3.0))
NIST_PARTICLES = 500
#: The bias of a time step goes as its square, so this has a sixth of the usual one's.
NIST_DT = 0.002

#: RUMD's results for the 80:20 mixture at density 1.2.
KOB_ANDERSEN = md.LennardJones(
    sigma=((1.0, 0.8), (0.8, 0.88)), epsilon=((1.0, 1.5), (1.5, 0.5)), cutoff=((2.5, 2.0), (2.0, 2.2))
)
HOT_MIXTURE = {
    "U/N": ("potential_energy", -4.653947),
    "W/N": ("virial", 14.09823),
    "P": ("pressure", 19.31773),
}
#: This one is from a single time origin, so it is as noisy as one of our blocks.
HOT_MSD = {10.9021: (3.02029, 4.5702)}
#: From a run far longer than ours. Diffusion grows with the box, and these are the values of 8,000 particles:
#: the reference does not state its size, and 4,000 fall 1% short of it.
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


def as_in_monte_carlo(values: Samples, samples: dict[str, Samples], temperature: float) -> Samples:
    """Values whose mean is what Monte Carlo would find at the same density.

    A potential that is cut and not shifted has a step at the cutoff. Monte Carlo feels it, and forces do
    not. So each sample is weighted by the Boltzmann factor of all the steps, to first order.
    """
    steps = samples["potential_energy"] - samples["shifted_potential_energy"]
    density = NIST_PARTICLES / samples["volume"]
    return values - _beyond(density, values) * _beyond(density, steps) / temperature


def _beyond(density: Samples, values: Samples) -> Samples:
    """The fluctuations that those of the density do not explain."""
    values, density = values - values.mean(), density - density.mean()
    return values - density * (density * values).sum() / (density**2).sum() if np.ptp(density) else values


def nist_errors(temperature: float, density: float) -> tuple[float, ...]:
    return NIST_ERRORS.get((temperature, density), NIST_TYPICAL_ERRORS)


def nist_isotherm(temperature: float) -> np.polynomial.Polynomial:
    """The pressure as a parabola in the density."""
    states = [state for state in NIST if state[0] == temperature]
    weights = [1 / nist_errors(*state)[1] for state in states]
    return np.polynomial.Polynomial.fit([d for _, d in states], [NIST[s][1] for s in states], 2, w=weights)


class Laboratory:
    def __init__(self, device: Device, scale: float, seed: int) -> None:
        self.device, self.scale, self.seed = device, scale, seed
        # Runs with one seed would share their random forces, and so their errors.
        self._seeds = itertools.count(1000 * seed)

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
            start, [potential], integrator, run, device=self.device, seed=next(self._seeds), **options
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
            options.pop("lattice", "fcc"), [cells] * 3, density, temperature=3.0, seed=self.seed, **options
        )
        melt = self.settled(crystal, potential, integrator.replace(temperature=3.0, dt=0.003), 4000)
        return self.settled(melt, potential, integrator, steps)

    def block_means(self, simulation: md.Simulation) -> dict[str, NDArray[np.float64]]:
        blocks = [block.scalars.values for block in simulation.run_timeblocks()]
        return {name: np.array([block[name].mean() for block in blocks]) for name in blocks[0]}

    def nist_samples(self, start: md.Configuration, integrator: Any, steps: int) -> dict[str, Samples]:
        steps, save = self.steps(steps), md.Save(scalars_every=32)
        simulation = self.simulation(
            start, NIST_POTENTIAL, integrator, BLOCKS, steps, actions=[NIST_SHIFTED], save=save
        )
        blocks = [block.scalars.values for block in simulation.run_timeblocks()]
        return {name: np.array([b[name][-steps // 32 :] for b in blocks], np.float64) for name in blocks[0]}

    def nist(self) -> Iterator[Check]:
        for (temperature, density), references in NIST.items():
            thermostat = md.NVT(temperature=temperature, dt=NIST_DT)
            liquid = self.liquid(5, density, NIST_POTENTIAL, thermostat, 10_000)
            samples = self.nist_samples(liquid, thermostat, 14_000)
            # Monte Carlo's ideal pressure is that of N particles; with no total momentum, ours is of N - 1.
            found = {
                "U/N": samples["potential_energy"] / NIST_PARTICLES,
                "P": samples["pressure"] + temperature / samples["volume"],
            }
            state = f"NVT, T {temperature}, ρ {density}"
            for (name, values), *reference in zip(
                found.items(), references, nist_errors(temperature, density), strict=True
            ):
                means = as_in_monte_carlo(values, samples, temperature).mean(axis=1)
                yield Check(
                    f"{state}: {name}", *mean_and_error(means), *reference, run=state, kind=f"NIST's {name}"
                )

    def npt(self) -> Iterator[Check]:
        """Every run starts from one liquid, at a density that none of them should end at."""
        liquid = self.liquid(5, 0.8, NIST_POTENTIAL, md.NVT(temperature=0.9), 4000)
        # A state is used once, so that no two rows share the error of their reference.
        states = {
            md.NPT: ((0.85, 0.776), (0.85, 0.86), (0.9, 0.82), (0.9, 0.9)),
            md.LangevinNPT: ((0.85, 0.78), (0.85, 0.82), (0.9, 0.776), (0.9, 0.86)),
        }
        for barostat, temperature, density in ((b, *state) for b in states for state in states[b]):
            pressure = NIST[temperature, density][1]
            integrator = barostat(temperature=temperature, pressure=pressure, dt=NIST_DT)
            start = self.settled(liquid, NIST_POTENTIAL, integrator, 16_000)
            # The volume swings for long, and shorter blocks would understate its error.
            samples = self.nist_samples(start, integrator, 32_000)
            densities, isotherm = NIST_PARTICLES / samples["volume"], nist_isotherm(temperature)
            # What Monte Carlo at the mean density would find above the barostat's pressure.
            still = NIST_PARTICLES - 2 / 3 * samples["kinetic_energy"] / samples["temperature"]
            excess = (
                as_in_monte_carlo(samples["pressure"], samples, temperature)
                - samples["pressure"]
                + still * temperature / samples["volume"]
                - isotherm.deriv(2)(density) * (densities - densities.mean()) ** 2 / 2
            )
            slope = isotherm.deriv()(density)
            yield Check(
                f"`{integrator.kind}`, T {temperature}, P {pressure}: ρ",
                *mean_and_error((densities - excess / slope).mean(axis=1)),
                density,
                nist_errors(temperature, density)[1] / slope,
                run=f"NVT, T {temperature}, ρ {density}",
                kind=f"ρ under {integrator.kind}",
            )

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
            known = reference, error * math.sqrt(blocks / 256)
            yield Check(f"Kob-Andersen, T 2.0: {name}", value, error, *known, run="T 2.0", blocks=blocks)
        yield from _displacements(simulation, "T 2.0", HOT_MSD, origins=1)

        cold = md.NVT(temperature=0.8, dt=0.004)
        liquid = self.liquid(20, 1.2, KOB_ANDERSEN, cold, 40_000, lattice="sc", **mixture)
        options = {"output": "memory", "save": md.Save(schedule="logarithmic", scalars_every=1024)}
        simulation = self.simulation(
            liquid, KOB_ANDERSEN, cold, max(2, round(BLOCKS * self.scale)), 32_768, **options
        )
        simulation.run()
        yield from _displacements(simulation, "T 0.8", COLD_MSD, origins=math.inf)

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
            yield Check(name, result.summary["viscosity"], error, *reference, kind="viscosity")


def _displacements(
    simulation: md.Simulation, state: str, references: dict[float, Sequence[float]], origins: float
) -> Iterator[Check]:
    """Mean squared displacements from the start of each block. The reference averages over `origins`."""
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
            value, error = mean_and_error(squares[:, types == index].mean(axis=1))
            known = expected[index], error * math.sqrt(len(starts) / origins)
            label = f"Kob-Andersen, {state}: MSD of {name}, t {lag}"
            yield Check(label, value, error, *known, run=state, blocks=len(starts))


def main() -> int:
    parts = "nist", "npt", "kob_andersen", "viscosity"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="an index or part of a name")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the length of every run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()

    device, started = find_device(arguments.device), time.perf_counter()
    # Each part starts its seeds afresh, so that it gives the same rows when it runs alone.
    rows = (getattr(Laboratory(device, arguments.scale, arguments.seed), part)() for part in arguments.only)
    status = report(itertools.chain.from_iterable(rows))
    print(f"{time.perf_counter() - started:.0f} s on {device.name}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
