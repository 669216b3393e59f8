import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from femtolab.plugins import md
from tests.plugins.md.engine.support import (
    CPU_SHAPE,
    GPU_SHAPE,
    PLANS,
    assert_exact_forces,
    jittered,
    lennard_jones,
    liquid,
    more_plans_for_a_gpu,
    symmetric,
)

BOTH_SHAPES = pytest.mark.parametrize("plan", [CPU_SHAPE, GPU_SHAPE], ids=["cpu", "gpu"])

# NIST's Lennard-Jones reference calculations: configuration, cutoff, shift, energy, sum of r.f
NIST = [
    (1, 3, "none", -4351.5, -568.67),
    (1, 4, "none", -4467.5, -1263.9),
    (1, 3, "force", -3870.9, 317.54),
    (2, 3, "none", -690.00, -568.46),
    (2, 4, "none", -704.60, -655.99),
    (2, 3, "force", -620.12, -445.33),
    (3, 3, "none", -1146.7, -1164.9),
    (3, 4, "none", -1175.4, -1337.1),
    (3, 3, "force", -1021.0, -935.78),
    (4, 3, "none", -16.790, -46.249),
    (4, 4, "none", -17.060, -47.869),
    (4, 3, "force", -15.001, -43.096),
]


def nist_configuration(reference_data, number):
    lines = (reference_data / f"md/nist/lj_sample_config_periodic{number}.txt").read_text().splitlines()
    return md.Configuration(np.loadtxt(lines[2:])[:, 1:], [float(word) for word in lines[0].split()])


@pytest.mark.parametrize(("number", "cutoff", "shift", "energy", "virial"), NIST)
def test_nist_energies_and_virials(device, reference_data, number, cutoff, shift, energy, virial):
    potential = md.LennardJones(cutoff=cutoff, shift=shift)
    status = md.Simulation(
        nist_configuration(reference_data, number), [potential], md.NVE(), device=device
    ).status()
    assert status["potential_energy"] == pytest.approx(energy, rel=1e-4)
    assert 3 * status["virial"] == pytest.approx(virial, rel=1e-4)


@pytest.mark.parametrize(("cutoff", "shift"), [(2.5, "potential"), (3.0, "none")])
def test_tail_corrections_match_the_closed_forms(device, caplog, cutoff, shift):
    start = liquid()
    plain, completed = (
        md.Simulation(
            start,
            [md.LennardJones(cutoff=cutoff, shift=shift, tail_correction=tail)],
            md.NVE(),
            device=device,
        ).status()
        for tail in (False, True)
    )
    energy = 8 / 3 * np.pi * start.density * (cutoff**-9 / 3 - cutoff**-3) * len(start)
    pressure = 16 / 3 * np.pi * start.density**2 * (2 * cutoff**-9 / 3 - cutoff**-3)
    assert completed["potential_energy"] - plain["potential_energy"] == pytest.approx(energy, rel=1e-6)
    assert completed["pressure"] - plain["pressure"] == pytest.approx(pressure, rel=1e-6)
    assert ("shifted energy" in caplog.text) == (shift == "potential")


def test_step_zero_of_the_lammps_benchmark(device):
    status = md.Simulation(liquid(20), [md.LennardJones(shift="none")], md.NVE(), device=device).status()
    assert status["potential_energy"] / 32000 == pytest.approx(-6.7733681, rel=2e-6)
    assert status["temperature"] == pytest.approx(1.44, rel=1e-6)
    assert status["pressure"] == pytest.approx(-5.0197073, rel=5e-6)


def test_a_lattice_of_over_two_million_particles_has_the_lattice_energy(device):
    # 2^21 is where some engines' indices overflow. A short cutoff keeps it small.
    crystal = md.Configuration.from_lattice("sc", (130, 129, 128), 1 / 1.1**3)
    simulation = md.Simulation(crystal, [md.LennardJones(cutoff=1.2, shift="none")], md.NVE(), device=device)
    energies = simulation.snapshot().extras["potential_energy"]
    np.testing.assert_allclose(energies, 3 * 4 * (1.1**-12 - 1.1**-6), rtol=1e-5)


def check_random_system(device, plan, types, dimensions, shift, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.uniform(5.2, 11 if dimensions == 3 else 30, dimensions)
    start = jittered(rng, lengths, types=types, fill=rng.choice([1.0, 1.0, 0.4, 0.02]))
    potential = md.LennardJones(
        sigma=symmetric(rng, types, 0.85, 1.0),
        epsilon=symmetric(rng, types, 0.5, 1.5),
        cutoff=symmetric(rng, types, 1.3, 2.6),
        shift=shift,
    )
    plan = plan.replace(skin=rng.choice([0, 0.1, 0.5, 1.5]), rows_per_range=int(rng.integers(1, 4)))
    simulation = md.Simulation(start, [potential], md.NVE(), plan=plan, device=device)
    frame, status = simulation.snapshot(), simulation.status()
    assert_exact_forces(frame, potential, start)
    _, energies, virial, doubt = lennard_jones(start.positions, lengths, start.types, potential)
    if not doubt.any():
        np.testing.assert_allclose(frame.extras["potential_energy"], energies, rtol=2e-5, atol=2e-5)
        assert dimensions * status["virial"] == pytest.approx(virial, rel=1e-5, abs=1e-4 * len(start))
    np.testing.assert_allclose(frame.unwrapped(), start.positions, atol=1e-5)


SYSTEMS = [(1, 3, "potential"), (2, 3, "force"), (4, 2, "none"), (3, 3, "none"), (2, 2, "potential")]


@pytest.mark.parametrize(
    ("name", "system"),
    [(name, SYSTEMS[(k + turn) % 5]) for k, name in enumerate(PLANS) for turn in (0, 3)],
    ids=str,
)
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_forces_match_an_all_pairs_sum(device, name, system, seed):
    check_random_system(device, PLANS[name], *system, seed)


@pytest.mark.parametrize(("index", "plan"), list(enumerate(more_plans_for_a_gpu())))
def test_forces_with_the_plans_of_a_real_gpu(device, index, plan):
    if not device.is_gpu or plan.work_group_size > device.cl.max_work_group_size:
        pytest.skip("needs a GPU with large work-groups")
    for seed in range(4):
        check_random_system(device, plan, *SYSTEMS[index % 5], seed)
    assert_no_pair_is_missed(device, plan)


@BOTH_SHAPES
@pytest.mark.parametrize(
    "lengths",
    [(5.0, 5.0, 5.0), (5.0, 17.9999, 5.9999), (8.9999, 6.0001, 9.0), (40.0, 5.1, 5.1), (5.1, 5.1, 40.0)],
    ids=["cutoff is half", "just under cells", "three cells", "long in x", "long in z"],
)
def test_awkward_boxes(device, plan, lengths):
    start, potential = jittered(np.random.default_rng(1), lengths), md.LennardJones()
    simulation = md.Simulation(start, [potential], md.NVE(), plan=plan.replace(skin=0.5), device=device)
    assert_exact_forces(simulation.snapshot(), potential, start)


@BOTH_SHAPES
def test_lists_grow_for_a_droplet_in_a_vast_box(device, plan):
    droplet = md.Configuration(liquid().positions, [900.0] * 3, velocities=liquid().velocities)
    potential = md.LennardJones()
    simulation = md.Simulation(
        droplet, [potential], md.NVE(), md.Run(timeblocks=1, steps_per_timeblock=30), plan=plan, device=device
    )
    simulation.run()
    assert_exact_forces(simulation.snapshot(), potential, simulation.configuration)


def test_the_longest_cutoff_of_several_potentials_counts(device):
    start = jittered(np.random.default_rng(2), (8, 8, 8))
    potentials = [md.LennardJones(cutoff=1.2), md.LennardJones(cutoff=3.9, epsilon=0.5)]
    forces = md.Simulation(start, potentials, md.NVE(), device=device).snapshot().forces
    expected = sum(lennard_jones(start.positions, start.box.lengths, start.types, p)[0] for p in potentials)
    np.testing.assert_allclose(forces, expected, atol=2e-3)


def assert_no_pair_is_missed(device, plan, steps=60):
    potential, run = md.LennardJones(), md.Run(timeblocks=1, steps_per_timeblock=steps)
    hot = liquid(temperature=12)
    hot.velocities += [5, -4, 3]  # so that many wrap around between rebuilds
    simulation = md.Simulation(
        hot, [potential], md.NVE(dt=0.002), run, plan=plan.replace(skin=0.2), device=device
    )
    simulation.burst_steps = 1
    for _ in simulation.run_bursts():
        assert_exact_forces(simulation.snapshot(), potential)
    assert simulation.step == steps


@pytest.mark.kernels
def test_no_pair_is_missed_at_any_step_in_the_cpu_shape(device):
    assert_no_pair_is_missed(device, CPU_SHAPE)


@pytest.mark.kernels
def test_no_pair_is_missed_at_any_step_in_the_gpu_shape(device):
    assert_no_pair_is_missed(device, GPU_SHAPE)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "plan",
    [CPU_SHAPE, GPU_SHAPE.replace(threads_per_particle=2, work_groups=2)],
    ids=["cpu", "gpu"],
)
def test_a_tiny_run_with_sums_frames_and_rebuilds(device, plan):
    start, potential = (
        jittered(np.random.default_rng(3), (3.4, 3.4, 3.4), types=2),
        md.LennardJones(cutoff=1.6),
    )
    start.draw_velocities(2.0)
    run, save = md.Run(timeblocks=1, steps_per_timeblock=3), md.Save(every=2)
    plan = plan.replace(skin=0.06)
    simulation = md.Simulation(
        start, [potential], md.NVT(temperature=2), run, save=save, plan=plan, device=device
    )
    simulation.run()
    assert_exact_forces(simulation.snapshot(), potential)
