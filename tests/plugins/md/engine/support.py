"""An independent float64 Lennard-Jones sum, and the plans that the engine's tests go through."""

import itertools

import numpy as np

from femtolab.plugins import md

CPU_SHAPE = md.ComputePlan(shape="cpu", vector_width=16, rebuild="cells", resident=False, work_groups=3)
GPU_SHAPE = md.ComputePlan(work_group_size=32, threads_per_particle=1, rebuild="cells", resident=False)
BRICKS = md.ComputePlan(bricks=True, work_group_size=32, threads_per_particle=1, halo_size=800)
#: Between them these take every path through the kernel.
PLANS = {
    "cpu-cells": CPU_SHAPE,
    "cpu-all-pairs-resident": md.ComputePlan(shape="cpu", vector_width=8, rebuild="all_pairs", work_groups=1),
    "gpu-cells": GPU_SHAPE,
    "gpu-all-pairs": md.ComputePlan(work_group_size=64, threads_per_particle=8, rebuild="all_pairs"),
    "gpu-cells-resident": md.ComputePlan(
        work_group_size=64, threads_per_particle=32, rebuild="cells", resident=True, work_groups=1
    ),
}


def more_plans_for_a_gpu():
    for (size, lanes), rebuild, resident in itertools.product(
        [(1024, 1), (128, 2), (512, 4), (256, 16), (1024, 32)], ["cells", "all_pairs"], [True, False]
    ):
        yield md.ComputePlan(
            work_group_size=size, threads_per_particle=lanes, rebuild=rebuild, resident=resident
        )


def lennard_jones(positions, lengths, types, potential):
    """Each particle's force and energy, the sum of r.f, and how much pairs at the cutoff leave open."""
    sigma, epsilon, cutoff = (
        np.asarray(value)[types[:, None], types] if np.ndim(value) else np.full((len(types),) * 2, value)
        for value in (
            potential.sigma,
            potential.epsilon,
            2.5 if potential.cutoff is None else potential.cutoff,
        )
    )
    apart = positions[:, None] - positions[None]
    apart -= lengths * np.rint(apart / lengths)
    r = np.linalg.norm(apart, axis=-1)
    np.fill_diagonal(r, np.inf)

    def plain(r):
        sixth = (sigma / r) ** 6
        return 4 * epsilon * (sixth**2 - sixth), 24 * epsilon * (2 * sixth**2 - sixth) / r

    (energy, force), (energy_at_cutoff, force_at_cutoff) = plain(r), plain(cutoff)
    inside = r < cutoff
    r = np.where(np.isfinite(r), r, 1)
    if potential.shift != "none":
        energy = energy - energy_at_cutoff
    if potential.shift == "force":
        energy, force = energy + (r - cutoff) * force_at_cutoff, force - force_at_cutoff
    force, energy = force * inside, energy * inside
    doubt = (abs(force_at_cutoff) * (abs(r - cutoff) < 1e-5)).sum(axis=1)
    return ((force / r)[..., None] * apart).sum(axis=1), energy.sum(axis=1) / 2, (force * r).sum() / 2, doubt


def assert_exact_forces(frame, potential, exact=None, tolerance=2e-5):
    """A single missed pair, whose force is at least 0.01, fails this."""
    exact = exact or frame  # a configuration has more digits than a frame
    forces, _, _, doubt = lennard_jones(
        exact.positions.astype(float), exact.box.lengths, frame.types, potential
    )
    error = np.abs(frame.forces - forces).max(axis=1)
    assert (error <= tolerance * (10 + np.abs(forces).max()) + doubt).all(), error.max()


def jittered(rng, lengths, spacing=1.1, types=1, fill=1.0):
    """Particles near the sites of a grid that fills any box, in random order and periodic images."""
    lengths = np.asarray(lengths, float)
    counts = np.maximum(lengths // spacing, 1).astype(int)
    sites = np.indices(counts).reshape(len(counts), -1).T * lengths / counts
    sites = rng.permutation(sites)[: max(1, round(fill * len(sites)))]
    positions = sites + rng.uniform(-0.08, 0.08, sites.shape) + rng.uniform(0, lengths)
    positions += lengths * rng.integers(-2, 3, sites.shape)
    kinds = rng.integers(0, types, len(sites))
    names = "ABCDEFG"[:types]
    return md.Configuration(positions, lengths, types=kinds, type_names=names, masses=1 + kinds / 2)


def symmetric(rng, types, low, high):
    matrix = rng.uniform(low, high, (types, types))
    return ((matrix + matrix.T) / 2).tolist()


def liquid(cells=4, temperature=1.44, seed=1):
    return md.Configuration.from_lattice("fcc", (cells,) * 3, 0.8442, temperature=temperature, seed=seed)


def same_bits(first, second):
    names = ("positions", "velocities", "images")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)
