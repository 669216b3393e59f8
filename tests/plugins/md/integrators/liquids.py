"""Small mixtures and a float64 sum over all their pairs. Runs made here share their built programs."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from femtolab.plugins import md

SIGMA = np.array([[1.0, 0.95], [0.95, 0.9]])
MEASUREMENTS = (md.StressTensor(), md.ConfigurationalTemperature())
LJ = md.LennardJones(sigma=SIGMA.tolist(), cutoff=2.5)
#: Its force has no jump at the cutoff.
WCA = LJ.replace(cutoff=(2 ** (1 / 6) * SIGMA).tolist())


@dataclass(frozen=True)
class Variant:
    dimensions: int
    precision: str
    plan: md.ComputePlan


USUAL = Variant(3, "single", md.ComputePlan(rebuild="cells"))
UNUSUAL = Variant(
    2, "double", md.ComputePlan(shape="gpu", work_group_size=32, threads_per_particle=2, rebuild="cells")
)


def crystal(dimensions=3, density=0.85, temperature=1.0):
    """256 or 120 particles, of two types and masses."""
    lattice, cells = ("fcc", (4, 4, 4)) if dimensions == 3 else ("hexagonal", (10, 6))
    mixture = {"composition": {"A": 0.75, "B": 0.25}, "masses": {"B": 2.0}}
    return md.Configuration.from_lattice(lattice, cells, density, temperature=temperature, **mixture)


@cache
def _liquid(variant):
    stages = [md.Stage(temperature=3.0), md.Stage(temperature=1.0)]
    start, thermostat = crystal(variant.dimensions), md.NVT(temperature=1.0, dt=0.004)
    if variant is UNUSUAL:
        thermostat = thermostat.replace(types="A", axes="y")
    run = simulate(start, thermostat, 800, variant=variant, stages=stages)
    run.run()
    run.configuration.draw_velocities(1.0)
    return run.configuration


def liquid(variant=USUAL):
    """Near the temperature 1."""
    return _liquid(variant).copy()


def simulate(start, integrator, steps, blocks=1, potential=LJ, variant=USUAL, units="reduced", **options):
    run = md.Run(timeblocks=blocks, steps_per_timeblock=steps, precision=variant.precision, units=units)
    options = {"actions": MEASUREMENTS, "plan": variant.plan} | options
    return md.Simulation(start, [potential], integrator, run, **options)


def series(simulation, skip=0):
    """Each observable over the whole run, less the first `skip` blocks."""
    blocks = [block.scalars for block in simulation.run_timeblocks()]
    return type(blocks[0]).join(blocks[skip:])


def unwrapped(particles):
    return particles.positions + particles.images @ particles.box.matrix


class Pairs:
    """Every pair of a shifted Lennard-Jones mixture, in a box with the rows of `edges` as its edges."""

    def __init__(self, positions, edges, types, potential=LJ):
        def of_pairs(parameter):
            return np.broadcast_to(parameter, (2, 2))[types[:, None], types]

        positions = np.asarray(positions, np.float64)
        self.vectors = positions[:, None] - positions
        for axis in reversed(range(len(edges))):
            self.vectors -= np.rint(self.vectors[..., axis, None] / edges[axis, axis]) * edges[axis]
        r = np.linalg.norm(self.vectors, axis=-1) + np.diag(np.full(len(types), 1e9))
        sigma, cutoff = of_pairs(potential.sigma), of_pairs(potential.cutoff)
        strength = 4 * of_pairs(potential.epsilon) * (r < cutoff)
        sixth, at_cutoff = (sigma / r) ** 6, (sigma / cutoff) ** 6
        slope = strength * (12 * sixth**2 - 6 * sixth) / r**2
        self.energy = (strength * (sixth**2 - sixth - at_cutoff**2 + at_cutoff)).sum() / 2
        self.forces = np.einsum("ij,ija->ia", slope, self.vectors)
        self.virials = np.einsum("ij,ija,ijb->ab", slope, self.vectors, self.vectors, optimize=True) / 2
        self.force_scales = (strength * (12 * sixth**2 + 6 * sixth) / r).sum(axis=1)
        self.at_cutoff = (np.abs(r - cutoff) < 1e-5).any(axis=1)

    @classmethod
    def of(cls, particles, potential=LJ):
        return cls(particles.positions, particles.box.matrix, particles.types, potential)


def assert_no_pair_is_missed(frame, potential=LJ):
    """One pair at the cutoff is many times the tolerance."""
    pairs = Pairs.of(frame, potential)
    misfit = np.linalg.norm(frame.forces - pairs.forces, axis=1) - 1e-5 * pairs.force_scales
    assert misfit[~pairs.at_cutoff].max() <= 0, f"at step {frame.step}"
