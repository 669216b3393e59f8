"""gamdpy and OpenMM, each in a process of its own: `python -m benchmarks.md.gpu_peers PEER CASE START.npz`.

A peer sets up, prints "ready", and is timed when a line arrives, so that all can compile at once.
"""

import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

from benchmarks.md.workloads import DT, KOB_ANDERSEN, WCA_CUTOFF, Case

#: Runs some steps; and gives the potential energy per particle.
Runner = tuple[Callable[[], int], Callable[[], float]]


def _steps(case: Case) -> int:
    if case.kind == "ka":
        return 4096  # the same blocks as femtolab's, since the frames saved depend on them
    return int(min(4000, max(100, 2.5e7 / case.particles)))


def gamdpy_runner(case: Case, start: dict, variant: str) -> Runner:
    np.row_stack = np.vstack  # noqa: NPY201  (gamdpy 0.8.3 calls it, and NumPy 2.5 has dropped it)
    import gamdpy as gp

    configuration = gp.Configuration(D=3, N=case.particles)
    configuration["r"], configuration["v"], configuration["m"] = start["positions"], start["velocities"], 1.0
    configuration.ptype[:] = start["types"]
    configuration.simbox = gp.Orthorhombic(3, start["lengths"].astype(np.float32))
    # Its third-law variant faults with linked lists, and is left off.
    plan = gp.get_default_compute_plan(configuration) | {"UtilizeNIII": False}
    if variant == "b":  # the best rival to its default that was found
        small = case.particles < 8000
        plan |= {"tp": 4 if case.particles < 100_000 else 2, "pb": 64}
        if small:
            plan |= {"tp": 32 if case.particles < 2000 else 16, "pb": 8 if case.particles < 2000 else 16}
        plan |= {"skin": 0.9 if small else 0.6, "gridsync": small}

    law, actions, storage = gp.apply_shifted_potential_cutoff(gp.LJ_12_6_sigma_epsilon), [], "memory"
    if case.kind == "lj":
        interactions = [gp.PairPotential(gp.LJ_12_6_sigma_epsilon, [1.0, 1.0, 2.5], max_num_nbs=256)]
        integrator = gp.integrators.NVE(dt=DT)
    elif case.kind == "ka":
        interactions = [gp.PairPotential(law, list(KOB_ANDERSEN.values()), max_num_nbs=384)]
        integrator = gp.integrators.NVT(temperature=0.8, tau=0.2, dt=DT)
        actions = [gp.TrajectorySaver(), gp.ScalarSaver(16), gp.RestartSaver(), gp.MomentumReset(128)]
        storage = f"{tempfile.mkdtemp(dir=start['folder'].item())}/gamdpy.h5"
    else:
        bonds = gp.Bonds(_fene, start["bonds"].tolist(), [[30.0, 1.5]])
        excluded = bonds.get_exclusions(configuration)
        interactions = [gp.PairPotential(law, [1.0, 1.0, WCA_CUTOFF], 128, exclusions=excluded), bonds]
        integrator = gp.integrators.NVT_Langevin(temperature=1.0, alpha=0.5, dt=DT, seed=1)
    steps = _steps(case)
    simulation = gp.Simulation(configuration, interactions, integrator, actions, 8, steps, storage, plan)
    blocks = simulation.run_timeblocks()

    def run() -> int:
        next(blocks)
        return steps

    return run, lambda: float(np.mean(configuration["U"]))


def _fene(distance, parameters):
    """gamdpy has no FENE bond of its own. This gives u, -u'/r and u''."""
    one, stiffness, longest = np.float32(1), parameters[0], parameters[1]
    slack = one - (distance / longest) ** 2
    inverse2 = one / (distance * distance)
    sixth = inverse2 * inverse2 * inverse2
    energy = np.float32(-0.5) * stiffness * longest * longest * math.log(slack)
    slope = -stiffness / slack
    if distance < np.float32(WCA_CUTOFF):
        energy += np.float32(4) * sixth * (sixth - one) + one
        slope += np.float32(24) * sixth * (sixth + sixth - one) * inverse2
    return energy, slope, np.float32(0)


def openmm_runner(case: Case, start: dict, platform: str) -> Runner:
    import openmm

    system, force = openmm.System(), openmm.NonbondedForce()
    force.setNonbondedMethod(openmm.NonbondedForce.CutoffPeriodic)
    force.setCutoffDistance(2.5)
    force.setUseDispersionCorrection(False)
    for _ in range(case.particles):
        system.addParticle(1.0)
        force.addParticle(0.0, 1.0, 1.0)
    system.addForce(force)
    system.setDefaultPeriodicBoxVectors(*np.diag(start["lengths"]))
    integrator = openmm.VerletIntegrator(DT)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(start["positions"])
    context.setVelocities(start["velocities"])

    def energy() -> float:
        return context.getState(getEnergy=True).getPotentialEnergy()._value / case.particles

    steps = 250 * math.ceil(_steps(case) / 250)  # it sorts its particles every 250 steps

    def run() -> int:
        integrator.step(steps)
        energy()  # waits for the device
        return steps

    return run, energy


def main() -> None:
    (peer, variant), case, start = sys.argv[1].split("-"), Case.parse(sys.argv[2]), dict(np.load(sys.argv[3]))
    run, energy = {"gamdpy": gamdpy_runner, "openmm": openmm_runner}[peer](case, start, variant)
    run()
    print("ready", flush=True)
    if not sys.stdin.readline():
        return
    rates = []
    for _ in range(3):
        started = time.perf_counter()
        rates.append(run() / (time.perf_counter() - started))
    case.check(energy(), sys.argv[1])
    print("result", json.dumps(statistics.median(rates)), flush=True)


if __name__ == "__main__":
    main()
