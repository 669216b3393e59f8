"""Bricks against float64 sums. Their pages are small here, so that small systems need several."""

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from benchmarks import interaction_cases as cases
from femtolab.plugins import md
from femtolab.plugins.md.engine.buffers import Buffers
from femtolab.plugins.md.engine.local_memory import has_large_groups
from tests.plugins.md.engine.support import (
    BRICKS,
    assert_exact_forces,
    jittered,
    lennard_jones,
    liquid,
    same_bits,
)
from tests.plugins.md.integrators.liquids import assert_no_pair_is_missed
from tests.plugins.md.interactions import running
from tests.plugins.md.solids import crystals

SHARED = BRICKS.replace(threads_per_particle=4, halo_size=48)
LJ = md.LennardJones()


def simulate(device, start, steps=1, blocks=1, plan=BRICKS, potential=LJ, **options):
    run = md.Run(timeblocks=blocks, steps_per_timeblock=steps)
    return md.Simulation(start, [potential], md.NVE(dt=0.002), run, plan=plan, device=device, **options)


def assert_forces_of_near_pairs(simulation, cutoff=2.5, tolerance=2e-5):
    """For systems too large for a sum over all pairs."""
    particles, forces = simulation.configuration, simulation.snapshot().forces
    lengths = particles.box.lengths
    places = particles.positions % lengths % lengths
    pairs = cKDTree(places, boxsize=lengths).query_pairs(cutoff + 1e-5, output_type="ndarray")
    apart = places[pairs[:, 0]] - places[pairs[:, 1]]
    apart -= lengths * np.rint(apart / lengths)
    r2 = (apart**2).sum(axis=1, keepdims=True)
    expected, each = np.zeros_like(places), (48 * r2**-7 - 24 * r2**-4) * apart
    np.add.at(expected, pairs.ravel(), np.hstack([each, -each]).reshape(-1, len(lengths)))
    errors = np.abs(forces - expected)
    errors[pairs[r2[:, 0] > (cutoff - 1e-5) ** 2]] = 0
    assert errors.max() < tolerance * (10 + np.abs(expected).max())


@pytest.mark.kernels
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_forces_in_boxes_of_any_shape_and_filling(device, seed):
    rng = np.random.default_rng(seed)
    start = jittered(rng, rng.uniform(5.2, rng.choice([8, 24], 3)), fill=rng.choice([1.0, 1.0, 0.4, 0.02]))
    choices = {"skin": [0, 0.1, 0.5, 2.0], "rows_per_range": [1, 2, 3], "work_groups": [1, 3, 20]}
    plan = BRICKS.replace(
        resident=False, **{key: rng.choice(values).item() for key, values in choices.items()}
    )
    assert_forces_of_near_pairs(simulate(device, start, plan=plan))


def test_neighbours_at_the_very_edge_of_the_range_are_listed(device):
    """With no skin, 24 of each particle's 56 hang on the last digits of the test that fills the lists."""
    spacing, cells = 2.5 * (1 - 2e-5) / np.sqrt(5), np.array([21, 22, 23])
    start = md.Configuration(spacing * np.indices(cells).reshape(3, -1).T, spacing * cells)
    plan = (md.ComputePlan(bricks=True) if device.is_gpu else BRICKS).replace(skin=0)
    frame = simulate(device, start, plan=plan, potential=md.LennardJones(shift="none")).snapshot()
    sixth = (spacing**2 * np.arange(1, 6)) ** -3
    expected = 2 * (sixth**2 - sixth) @ [6, 12, 8, 6, 24]
    assert np.abs(frame.extras["potential_energy"] - expected).max() < 1e-3  # a missed pair gives 0.008


def test_a_droplet_in_its_vapour_is_exact_and_resumes_bit_for_bit(device, tmp_path):
    """The droplet's lists outgrow their room, and the vapour's bricks are too wide for floats."""
    rng, drop = np.random.default_rng(1), liquid(7).positions
    vapour = jittered(rng, [60, 61, 62], spacing=5).to_frame().positions
    start = md.Configuration(np.vstack([drop, vapour[np.abs(vapour).max(axis=1) > 7.5]]), [60, 61, 62])
    start.draw_velocities(4.0)
    options = {"steps": 20, "blocks": 2, "plan": BRICKS.replace(skin=0.15)}
    whole = simulate(device, start, **options)
    whole.run()
    assert_forces_of_near_pairs(whole)
    with simulate(device, start, output=tmp_path / "run.h5", **options) as cut:
        next(cut.run_timeblocks())
    with md.Simulation.resume(tmp_path / "run.h5", device=device) as resumed:
        resumed.run()
        assert resumed.plan.bricks and same_bits(resumed.configuration, whole.configuration)


def test_two_bricks_give_a_pair_exactly_opposite_forces(device):
    """Otherwise a long run would gain momentum. Each pair is alone, and many lie across two bricks."""
    rng = np.random.default_rng(2)
    middles = jittered(rng, [40, 41, 42], spacing=4.3).positions
    halves = rng.normal(size=middles.shape)
    halves *= 0.55 / np.linalg.norm(halves, axis=1, keepdims=True)
    start = md.Configuration(np.vstack([middles + halves, middles - halves]), [40, 41, 42])
    first, second = simulate(device, start).snapshot().forces.reshape(2, -1, 3)
    assert first.any(axis=1).all()
    np.testing.assert_array_equal(first, -second)


def test_no_pair_is_missed_as_every_tilt_flips():
    rates = {"xx": 0.3, "yy": -0.2, "zz": 0.1, "xy": 2.5, "xz": -3.0, "yz": 3.5}
    start = crystals.fcc(2.0, 0.6, cells=(5, 5, 5), composition={"A": 1, "B": 1})
    potential, thermostat = md.LennardJones(cutoff=1.3), md.Bussi(temperature=2, dt=0.002, tau=0.01)
    options = {"stages": [md.Stage(strain_rate=rates)], "plan": SHARED.replace(skin=0.2)}
    simulation = crystals.simulate(start, thermostat, 120, potential=potential, **options)
    simulation.burst_steps = 6
    for _ in simulation.run_bursts():
        particles, frame = simulation.configuration, simulation.snapshot()
        assert_no_pair_is_missed(frame, potential)
    assert len(particles) == 500


def test_molecules_of_many_sizes_in_a_tilted_plane():
    start = cases.melt(2, types=3, tilt=2)
    start.topology = md.Topology(start.topology.bonds)
    interactions = [md.InversePower(cutoff=1.6, diameters=True), md.FENE(stiffness=3, max_length=1.7)]
    with running.simulate(start, interactions, SHARED, "double") as simulation:
        simulation.run()
        running.assert_matches_reference(simulation, interactions, start, "double")


def test_one_metal_whose_embedding_comes_with_its_places_and_its_heat_flux(tmp_path):
    running.assert_a_metal_runs_as_on_the_cpu(SHARED.replace(halo_size=136), tmp_path)


@pytest.mark.oclgrind
def test_a_tiny_run_of_chains_with_rebuilds():
    start = md.Start(lattice="sc", cells=(3, 3, 4), lattice_constant=1.1, chain_length=4, temperature=2)
    start, chains = start.configuration(), [md.LennardJones(cutoff=1.4), md.FENE()]
    start.positions += np.random.default_rng(0).uniform(-0.1, 0.1, start.positions.shape)
    plan = SHARED.replace(skin=0.02, halo_size=32, work_groups=2, resident=False)
    with running.simulate(start, chains, plan, steps=1, dt=0.003) as simulation:
        simulation.run()
        running.assert_matches_reference(simulation, chains, start, "single")


@pytest.mark.thorough
def test_more_octets_than_local_memory_has_bits_for(device):
    start = jittered(np.random.default_rng(3), (25, 25, 30))
    assert len(start) > 8 * 64 * 24
    assert_forces_of_near_pairs(simulate(device, start, plan=BRICKS.replace(halo_size=24)))


@pytest.mark.parametrize(("size", "lanes"), [(512, 1), (256, 2), (1024, 4), (128, 32)])
def test_the_groups_of_a_real_gpu(device, size, lanes):
    if not device.is_gpu or size > device.cl.max_work_group_size:
        pytest.skip("needs a GPU with large work-groups")
    plan = md.ComputePlan(bricks=True, work_group_size=size, threads_per_particle=lanes)
    simulation = simulate(device, liquid(26, temperature=5), steps=200, plan=plan)
    simulation.run()
    assert simulation.plan.bricks
    assert_forces_of_near_pairs(simulation)
    launched = simulate(device, liquid(26, temperature=5), 200, plan=simulation.plan.replace(resident=False))
    launched.run()
    assert same_bits(launched.configuration, simulation.configuration)


def test_a_large_mixture_with_a_cavity_in_a_tilting_box(device, tmp_path):
    """The thinner a liquid is on average, the more its halos outgrow their pages."""
    if not has_large_groups(device):
        pytest.skip("needs a GPU whose groups hold the largest pages")
    start = md.Configuration.from_lattice("fcc", (40, 40, 40), 1.2, composition={"A": 0.8, "B": 0.2})
    kept = np.linalg.norm(start.positions, axis=1) > 22
    start = md.Configuration(start.positions[kept], start.box, types=start.types[kept], type_names="AB")
    start.draw_velocities(2.0)
    potential = md.LennardJones(sigma=[[1, 0.8], [0.8, 0.88]], epsilon=[[1, 1.5], [1.5, 0.5]], cutoff=2.5)
    options = {
        "potential": potential,
        "stages": [md.Stage(strain_rate={"xy": 0.8, "zz": -0.02})],
        "plan": md.ComputePlan(bricks=True),
    }
    thermostat = md.Bussi(temperature=2, dt=0.002, tau=0.01)
    whole = crystals.assert_resumes_bit_for_bit(tmp_path / "run.h5", start, thermostat, 200, 2, **options)
    assert whole.plan.bricks and whole.plan.resident

    particles, forces = whole.configuration, whole.snapshot().forces
    matrix, sampled = particles.box.matrix, np.random.default_rng(0).choice(len(start), 100)
    fractions = particles.positions @ np.linalg.inv(matrix)
    for index in sampled:
        apart = fractions - fractions[index]
        apart = (apart - np.rint(apart)) @ matrix
        near = np.append(index, np.setdiff1d(np.flatnonzero((apart**2).sum(axis=1) < 2.6**2), index))
        expected, _, _, doubt = lennard_jones(apart[near], np.full(3, 99), particles.types[near], potential)
        assert abs(forces[index] - expected[0]).max() < 8e-3 + doubt[0]  # a missed pair of A gives 0.04


def test_the_default_for_a_large_liquid_with_a_gap(device):
    if not has_large_groups(device):
        pytest.skip("needs a GPU on which bricks are the default")
    crystal = liquid(32)
    start = md.Configuration(crystal.positions, crystal.box.lengths * [1.2, 1, 1.05])
    start.draw_velocities(1.5)
    simulation = simulate(device, start, steps=200, plan=None)
    simulation.run()
    assert simulation.plan.bricks
    # Places are rounded to 1.6e-6 here, and a force's slope is 14 times the force. A missed pair gives 0.04.
    assert_forces_of_near_pairs(simulation, tolerance=4e-5)


def test_each_brick_lies_in_one_lump(device, monkeypatch):
    """One that is torn apart has two halos, and holds all others up at every step."""
    made, make = [], Buffers.__init__
    monkeypatch.setattr(Buffers, "__init__", lambda self, *rest: made.append(self) or make(self, *rest))
    lengths = np.array([24, 25, 26])
    start = md.Configuration(np.random.default_rng(5).uniform(0, lengths, (12000, 3)), lengths)
    simulate(device, start, potential=md.LennardJones(sigma=1e-3, cutoff=2.5))
    buffers, order, places = made[-1], np.empty(1500, np.uint32), np.empty((12000, 4), np.uint32)
    cl.enqueue_copy(buffers.queue, order, buffers.buffers["links"])
    cl.enqueue_copy(
        buffers.queue, places, buffers.buffers["positions"], src_offset=16 * buffers.numbers["stride"]
    )
    hops = np.diff(places[8 * order, :3] / 2**32 * lengths, axis=0)
    assert np.array_equal(np.sort(order), np.arange(1500)) and abs(hops).max() < 7


def test_a_plan_that_cannot_have_bricks_says_so(device, caplog):
    start = jittered(np.random.default_rng(4), (6, 6, 7))
    simulation = simulate(device, start, plan=md.ComputePlan(bricks=True, shape="cpu"))
    assert "bricks = true is not used" in caplog.text and not simulation.plan.bricks
    assert_exact_forces(simulation.snapshot(), LJ, start)
