"""Neighbour lists at their limits. A liquid seldom gets there: its fastest particles do not meet head-on."""

import numpy as np
import pytest

from femtolab.plugins import md
from femtolab.plugins.md.engine import buffers
from femtolab.plugins.md.engine.step_kernel import StepKernel
from tests.plugins.md.engine.support import (
    BRICKS,
    CPU_SHAPE,
    GPU_SHAPE,
    assert_exact_forces,
    jittered,
    same_bits,
)
from tests.plugins.md.integrators import liquids

BOTH_SHAPES = pytest.mark.parametrize("plan", [CPU_SHAPE, GPU_SHAPE], ids=["cpu", "gpu"])
CUTOFF, SKIN = 2.5, 0.4
LJ = md.LennardJones(cutoff=CUTOFF)
WITH_GHOSTS = liquids.LJ.replace(epsilon=[[1, 0], [0, 0]])


def unlisted_pair(direction, middle=0.0, speeds=(0, 0)):
    """Two particles just too far apart to be listed, which approach at these speeds.

    A CPU always lists the four of a cluster for each other, so each of the two has ghosts that fill its own.
    """
    along, types = np.array(direction) / np.linalg.norm(direction), [0, 0] + [1] * 8
    positions = middle + np.outer([-0.5, 0.5], along) * (CUTOFF + SKIN + 1e-4)
    positions = np.vstack([positions + 0.01 * k for k in range(5)])
    velocities = np.outer([speeds[0], -speeds[1]] * 5, along)
    return md.Configuration(positions, [12.0] * 3, types=types, velocities=velocities)


def every_step(simulation):
    simulation.burst_steps = 1
    return (simulation.snapshot() for _ in simulation.run_bursts())


def assert_the_pair_is_felt_at_once(simulation):
    frames = list(every_step(simulation))
    apart = np.array([frame.unwrapped()[1] - frame.unwrapped()[0] for frame in frames])
    distances = np.linalg.norm(apart, axis=1)
    felt = np.array([frame.forces[:2].any(axis=1) for frame in frames])
    assert distances[0] > CUTOFF + 0.9 * SKIN and distances[-1] < CUTOFF - 0.01
    assert np.abs(np.diff(distances)).max() < 0.02 * SKIN  # so a rule that is 2% too lax is caught
    assert felt[distances < CUTOFF - 1e-5].all()
    assert not felt[distances > CUTOFF + 1e-5].any()


@pytest.mark.kernels
@BOTH_SHAPES
@pytest.mark.parametrize(
    ("direction", "middle", "speeds"),
    [((1, 0, 0), 0.0, (1, 1)), ((1, -1, 1), 6.0, (1, 1)), ((0, 0, 1), 4.45, (2, 0))],
    ids=["along x", "across the corner", "one at rest"],
)
def test_a_pair_that_meets_head_on_is_not_missed(device, plan, direction, middle, speeds):
    start, run = unlisted_pair(direction, middle, speeds), md.Run(timeblocks=1, steps_per_timeblock=80)
    assert_the_pair_is_felt_at_once(
        md.Simulation(
            start, [WITH_GHOSTS], md.NVE(dt=0.003), run, plan=plan.replace(skin=SKIN), device=device
        )
    )


def count_rebuilds(monkeypatch):
    """Gives a function for the number that the latest kernel has made."""
    made, make = [], StepKernel.__init__
    monkeypatch.setattr(StepKernel, "__init__", lambda self, *rest: made.append(self) or make(self, *rest))
    return lambda: int(made[-1].control["rebuilds"])


@pytest.mark.parametrize("plan", [CPU_SHAPE, GPU_SHAPE, BRICKS], ids=["cpu", "gpu", "bricks"])
def test_lists_that_lead_particles_last_longer_and_miss_no_pair(device, plan, monkeypatch):
    """Pairs meet head-on at all ages of the lists. The others are too far away to matter."""
    rebuilds, rng = count_rebuilds(monkeypatch), np.random.default_rng(7)
    middles = 9.0 * np.indices((7, 7, 7)).reshape(3, -1).T
    along = rng.normal(size=middles.shape)
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    halves = along * rng.uniform(2.3, 3.1, (len(middles), 1))
    start = md.Configuration(np.vstack([middles - halves, middles + halves]), [63.0] * 3)
    start.velocities = np.vstack([along, -along])
    faint, run = LJ.replace(epsilon=1e-6), md.Run(timeblocks=1, steps_per_timeblock=130)
    simulation = md.Simulation(
        start, [faint], md.NVE(dt=0.014), run, plan=plan.replace(skin=SKIN), device=device
    )
    for frame in every_step(simulation):
        distances = np.linalg.norm(np.subtract(*frame.unwrapped().reshape(2, -1, 3)), axis=1)
        assert frame.forces.any(axis=1).reshape(2, -1)[:, distances < CUTOFF - 1e-4].all()
    assert np.mean(distances < CUTOFF - 0.5) > 0.3
    assert rebuilds() <= 7  # all but the first last 26 steps, and would last 15 without leads


@pytest.mark.thorough
def test_brownian_motion_gets_no_lead_to_speak_of(device, monkeypatch):
    """A hop says nothing of the next, so a lead would only use up the skin."""
    rebuilds, start = count_rebuilds(monkeypatch), jittered(np.random.default_rng(8), (9, 9, 9))
    options = {"plan": GPU_SHAPE.replace(skin=SKIN), "device": device}
    walk, run = md.Brownian(temperature=1, dt=1e-4, mobility=1), md.Run(timeblocks=1, steps_per_timeblock=300)
    md.Simulation(start, [LJ.replace(epsilon=1e-6)], walk, run, **options).run()
    assert rebuilds() < 35  # the farthest of these walks goes half the skin in 11 steps


def test_a_pair_that_a_shrinking_box_brings_together_is_not_missed():
    start, plan = unlisted_pair((1, 0, 0)), liquids.USUAL.plan.replace(skin=SKIN)
    squeeze = [md.Stage(density=1.7 * start.density)]
    thermostat = md.Bussi(temperature=1e-9, dt=1e-3)
    assert_the_pair_is_felt_at_once(
        liquids.simulate(start, thermostat, 90, 1, WITH_GHOSTS, stages=squeeze, plan=plan)
    )


def test_a_pair_that_shear_brings_together_is_not_missed():
    """Shear shortens this diagonal most."""
    start, plan = unlisted_pair((1, -1, 0)), liquids.USUAL.plan.replace(skin=SKIN)
    shear = md.SLLOD(temperature=1.0, shear_rate=1.0, tau=1e9, dt=0.004)
    assert_the_pair_is_felt_at_once(liquids.simulate(start, shear, 100, 1, WITH_GHOSTS, plan=plan))


def falling_cloud():
    """It has no neighbours at all, and falls together to the density of a liquid in 36 steps of 0.003."""
    places = (np.indices((6, 6, 6)).reshape(3, -1).T - 2.5) * 3.1
    places += np.random.default_rng(4).uniform(-0.05, 0.05, places.shape)
    return md.Configuration(places, [60.0] * 3, velocities=-6 * places)


@pytest.mark.kernels
@BOTH_SHAPES
def test_lists_that_overflow_in_mid_block_grow_and_lose_no_pair(device, plan):
    run = md.Run(timeblocks=1, steps_per_timeblock=36)
    simulation = md.Simulation(falling_cloud(), [LJ], md.NVE(dt=0.003), run, plan=plan, device=device)
    before = simulation.device_bytes
    for frame in every_step(simulation):
        assert_exact_forces(frame, LJ)
    assert simulation.device_bytes > before


def test_no_bit_depends_on_when_the_lists_outgrow_their_room(device, monkeypatch):
    def end_of_fall():
        run = md.Run(timeblocks=1, steps_per_timeblock=72)
        simulation = md.Simulation(
            falling_cloud(), [LJ], md.NVE(dt=0.0015), run, plan=GPU_SHAPE, device=device
        )
        before = simulation.device_bytes
        simulation.run()
        return simulation.configuration, simulation.device_bytes - before

    cramped, much = end_of_fall()
    monkeypatch.setattr(buffers, "expected_neighbours", lambda *_: 216)
    roomy, little = end_of_fall()
    assert much > little and same_bits(cramped, roomy)


class Chase(md.Interaction):
    """Type 0 is pushed by its neighbours, and type 1 is pulled."""

    def piece(self, system):
        source = """INLINE void pair_term(const World *w, const Pair *pair, PairTerm *term)
        { term->slope += within(pair, 4) ? 1 - 2 * convert_vreal(pair->own_type) : 0; }"""
        return md.Piece("chase", source, cutoff=2, conserves_momentum=False)


def test_a_pair_function_that_is_not_symmetric_is_computed_from_both_ends(device):
    start = jittered(np.random.default_rng(1), (7, 7, 7), types=2)
    apart = start.positions[:, None] - start.positions
    apart -= 7 * np.rint(apart / 7)
    expected = (1 - 2 * start.types[:, None]) * (apart * ((apart**2).sum(-1, keepdims=True) < 4)).sum(axis=1)
    simulation = md.Simulation(start, [Chase()], md.NVE(dt=0.001), plan=CPU_SHAPE, device=device)
    np.testing.assert_allclose(simulation.snapshot().forces, expected, atol=1e-4)


class Count(md.Interaction):
    """A particle's energy is the number of its neighbours, or twice that if a loop of its own counts too."""

    with_own_loop: bool = False

    def piece(self, system):
        source = """INLINE void pair_term(const World *w, const Pair *pair, PairTerm *term)
        { term->energy += within(pair, 9) ? (vreal)2 : 0; }"""
        if self.with_own_loop:
            source += """INLINE void particle_force(const World *w, Particle *p)
            { for (Partners near = partners_of(p); next_partner(w, &near);) p->energy += 1; }"""
        return md.Piece("count", source, cutoff=3, is_symmetric=True)


@pytest.mark.kernels
@pytest.mark.parametrize("with_own_loop", [False, True])
@pytest.mark.parametrize(("groups", "rows"), [(1, 3), (2, 1), (7, 2), (300, 3)])
def test_a_cpu_lists_a_dense_drop_and_its_far_flung_vapour_whole(device, groups, rows, with_own_loop):
    """The drop's clusters have more candidates than are tested at once, and the vapour's more rows."""
    rng, lengths = np.random.default_rng(groups), np.array([23.0, 41.0, 37.0])
    drop = (np.indices((11, 11, 11)).reshape(3, -1).T - 5 + rng.uniform(-0.03, 0.03, (1331, 3))) * 0.5
    sites = np.indices((3, 5, 5)).reshape(3, -1).T + 0.5
    vapour = (sites + rng.uniform(-0.1, 0.1, sites.shape)) * lengths / (3, 5, 5)
    start = md.Configuration(np.concatenate((drop, vapour)), lengths)
    plan = CPU_SHAPE.replace(work_groups=groups, rows_per_range=rows)
    frame = md.Simulation(
        start, [Count(with_own_loop=with_own_loop)], md.NVE(), plan=plan, device=device
    ).snapshot()
    apart = start.positions[:, None] - start.positions
    distances = np.linalg.norm(apart - lengths * np.rint(apart / lengths), axis=-1)
    found = frame.extras["potential_energy"] / (1 + with_own_loop) + 1
    assert ((distances < 3 - 1e-5).sum(axis=1) <= found).all()
    assert (found <= (distances < 3 + 1e-5).sum(axis=1)).all()
