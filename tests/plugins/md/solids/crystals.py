"""Small Lennard-Jones solids. Runs made here share their built programs with one another."""

import numpy as np

from femtolab.plugins import md
from tests.plugins.md.integrators.liquids import Pairs

CUT = md.LennardJones(cutoff=1.75)
CPU = md.ComputePlan(rebuild="cells")
GPU = md.ComputePlan(shape="gpu", work_group_size=32, threads_per_particle=2, rebuild="cells")


def fcc(temperature=0.0, density=1.05, **keys):
    """256 particles, unless `cells` is given. With `CUT`, each feels its first two shells."""
    keys = {"lattice": "fcc", "cells": (4, 4, 4)} | keys
    return md.Start(density=density, temperature=temperature, **keys).configuration()


def tilted(particles, xy, xz, yz):
    """Sheared as a whole by these strains."""
    strain = np.array([[1, 0, 0], [xy, 1, 0], [xz, yz, 1]])
    particles.positions, particles.box = (
        particles.positions @ strain,
        md.Box.centred(particles.box.matrix @ strain),
    )
    return particles


def simulate(start, integrator, steps=100, blocks=1, precision="single", potential=CUT, **options):
    run = md.Run(timeblocks=blocks, steps_per_timeblock=steps, precision=precision)
    return md.Simulation(start, [potential], integrator, run, **{"plan": CPU} | options)


def pressure_tensor(particles, potential=CUT):
    """Of the forces alone."""
    return Pairs.of(particles, potential).virials / particles.box.volume


def assert_resumes_bit_for_bit(path, *parts, after=1, **options):
    """Stops it in the middle of the block after these. Gives the run that was not stopped."""
    whole = simulate(*parts, output="memory", **options)
    list(whole.run_bursts(1000, across_blocks=True))
    with simulate(*parts, output=path, **options) as stopped:
        for burst in stopped.run_bursts(seconds=0):
            if stopped.finished_blocks == after and not burst.ends_block:
                stopped.snapshot()
                break
    with md.Simulation.resume(path) as resumed:
        assert resumed.finished_blocks == after
        resumed.run()
        assert resumed.configuration.equals(whole.configuration)
    with md.open_trajectory(path) as stored:
        for name, observable in whole.trajectory().observables.items():
            np.testing.assert_array_equal(stored.observables[name].values, observable.values, name)
    return whole
