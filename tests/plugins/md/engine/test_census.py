"""Moving particles count their neighbours, in random boxes and at all ages of the lists."""

import itertools

import numpy as np
import pytest
from scipy.spatial import KDTree

from femtolab.plugins import md
from femtolab.plugins.md.engine import buffers
from tests.plugins.md.engine.support import BRICKS, CPU_SHAPE, GPU_SHAPE, same_bits

CUTOFF, STIFFNESS, STEPS = 2.0, 0.05, 60
DOUBT = 1e-4  # a frame's positions are rounded

PAIR_TERM = """INLINE void pair_term(const World *w, const Pair *pair, PairTerm *term)
{
    term->energy += within(pair, CUTOFF2) ? (vreal)2 : 0;
    term->slope += within(pair, CUTOFF2) ? STIFFNESS * (CUTOFF2 - pair->r2) : 0;
}"""
OWN_LOOPS = """INLINE void particle_force(const World *w, Particle *p)
{
    if (!is_detailed(w)) return;
    for (Partners near = partners_of(p); next_partner(w, &near);) p->energy += 1;
    for (Neighbours near = neighbours_of(w, p->at); next_neighbour(w, &near);)
        p->energy += near.slot != p->slot;
}"""


class Census(md.Interaction):
    """A particle's energy is the number of its neighbours, by each way to find them. They repel softly."""

    with_own_loops: bool = False
    excludes: bool = False  # the next three ids

    def piece(self, system):
        count = len(system.configuration)
        pairs = [(k, k + step) for step in (1, 2, 3) for k in range(count - step)] * self.excludes
        return md.Piece(
            "census",
            PAIR_TERM + OWN_LOOPS * self.with_own_loops,
            values={"cutoff2": CUTOFF**2, "stiffness": STIFFNESS},
            cutoff=CUTOFF,
            exclusions=np.array(pairs) if pairs else None,
            is_symmetric=True,
        )


def close_pairs(frame):
    """Both ends of each, and the vector between them."""
    edges = frame.box.matrix
    fractions = frame.positions.astype(float) @ np.linalg.inv(edges) % 1
    shifts = np.array(list(itertools.product((-1, 0, 1), repeat=len(edges))))
    copies = (fractions + shifts[:, None]).reshape(-1, len(edges))
    kept = np.flatnonzero((abs(copies - 0.5) < 0.501 + CUTOFF / frame.box.widths).all(axis=1))
    places, others = fractions @ edges, copies[kept] @ edges
    found = KDTree(places).sparse_distance_matrix(KDTree(others), CUTOFF + DOUBT, output_type="ndarray")
    found = found[found["i"] != kept[found["j"]] % len(places)]
    return found["i"], kept[found["j"]] % len(places), places[found["i"]] - others[found["j"]]


def assert_counted(frame, census):
    own, other, apart = close_pairs(frame)
    count, r2 = len(frame.positions), (apart**2).sum(axis=1)
    is_listed = abs(own - other) > 3 * census.excludes
    weights = is_listed + census.with_own_loops * (1 + is_listed)
    least, most = (np.bincount(own, weights * (r2 < (CUTOFF + d) ** 2), count) for d in (-DOUBT, DOUBT))
    counted = frame.extras["potential_energy"]
    assert ((least <= counted) & (counted <= most)).all(), f"at step {frame.step}"
    pushes = apart.T * STIFFNESS * np.maximum(CUTOFF**2 - r2, 0) * is_listed
    forces = np.transpose([np.bincount(own, push, count) for push in pushes])
    np.testing.assert_allclose(frame.forces, forces, atol=2e-4, err_msg=f"at step {frame.step}")


def scattered(rng, dimensions, narrowest, most):
    """A gas, or a drop that moves and falls together. Some edges are as short as they may be."""
    count = int(np.exp(rng.uniform(np.log(most / 50), np.log(most)))) + 4
    lengths = (count / rng.uniform(0.1, 1.5)) ** (1 / dimensions) * rng.uniform(0.6, 1.6, dimensions)
    lengths = np.maximum(np.where(rng.random(dimensions) < 0.25, 0, lengths), narrowest)
    lengths[lengths.argmax()] *= max(1, count / 2 / lengths.prod())
    lengths = np.minimum(lengths, 300)
    places = rng.uniform(-0.5, 0.5, (count, dimensions)) * lengths
    velocities = rng.normal(size=places.shape) + 2 * rng.normal(size=dimensions)
    if rng.random() < 0.4:
        velocities -= 3 * places / lengths
        lengths = np.minimum(lengths * rng.uniform(1, 4, dimensions), 300)
    velocities[rng.random(count) < 0.1] = 0
    return md.Configuration(places + rng.uniform(0, lengths), lengths, velocities=velocities)


def moving_in(world, start):
    """The integrator and the stages. Tilts go past a half, where the box flips."""
    free, lengths = md.NVE(dt=0.01), start.box.lengths
    if world == "shrinking":
        return free, [md.Stage(density=1.5 * start.density)]
    if world == "sheared":
        rate = min(1.3 * lengths[0] / lengths[1], 2)
        return md.SLLOD(temperature=1.0, shear_rate=rate, tau=1e9, dt=0.01), []
    if world == "triclinic":
        tilts = {"xy": lengths[0] / lengths[1], "xz": -lengths[0] / lengths[2], "yz": lengths[1] / lengths[2]}
        return free, [md.Stage(strain={name: np.clip(0.7 * t, -1, 1) for name, t in tilts.items()})]
    return md.Brownian(temperature=1.0, dt=0.002, mobility=1) if world == "brownian" else free, []


def take_census(seed, plan, world, dimensions, precision, census, device, most=1200):
    rng = np.random.default_rng(seed)
    narrowest = {"shrinking": 5.0, "sheared": 6.0, "triclinic": 9.0}.get(world, 2 * CUTOFF + 0.01)
    start = scattered(rng, dimensions, narrowest, most)
    plan = plan.replace(skin=rng.choice([0, 0.1, 0.3, 0.3, 0.6, 2]), rows_per_range=int(rng.integers(1, 4)))
    if plan.work_groups and not plan.resident:
        plan = plan.replace(work_groups=int(rng.choice([1, 2, 3, 5, 40])))
    integrator, stages = moving_in(world, start)
    run = md.Run(timeblocks=2, steps_per_timeblock=STEPS // 2, precision=precision)

    def simulate(**saved):
        options = {"stages": stages, "plan": plan, "device": device, "save": md.Save(**saved)}
        return md.Simulation(start, [census], integrator, run, output="memory", **options)

    watched = simulate(every=7, forces=True, energies=True)
    watched.burst_steps = 11
    frames = [frame for burst in watched.run_bursts(1000) for frame in burst.frames()]
    assert len(frames) >= STEPS // 7
    for frame in frames:
        assert_counted(frame, census)
    plain = simulate(scalars_every=1000)
    list(plain.run_bursts(1000, across_blocks=True))
    assert same_bits(watched.configuration, plain.configuration)


PLAIN, LOOPS = Census(), Census(with_own_loops=True)
EXCLUDING, BOTH = Census(excludes=True), Census(with_own_loops=True, excludes=True)
NARROW, LANES = CPU_SHAPE.replace(vector_width=8), {"threads_per_particle": 4, "work_groups": 3}
CPU_REPLICA, GPU_REPLICA = CPU_SHAPE.replace(batched=True), md.ComputePlan(shape="gpu", batched=True)
CASES = {
    "cpu-sheared": (CPU_SHAPE, "sheared", 3, "single", BOTH),
    "cpu-rigid": (CPU_SHAPE, "rigid", 3, "single", PLAIN),
    "cpu-shrinking-2d": (NARROW, "shrinking", 2, "single", EXCLUDING),
    "cpu-triclinic-double": (NARROW, "triclinic", 3, "double", LOOPS),
    "cpu-brownian-all-pairs": (CPU_SHAPE.replace(rebuild="all_pairs"), "brownian", 3, "single", BOTH),
    "cpu-replica": (CPU_REPLICA, "shrinking", 3, "single", BOTH),
    "gpu-triclinic": (GPU_SHAPE, "triclinic", 3, "single", BOTH),
    "gpu-lanes-2d-double": (GPU_SHAPE.replace(**LANES), "sheared", 2, "double", LOOPS),
    "gpu-replica": (GPU_REPLICA.replace(rebuild="cells"), "shrinking", 3, "single", LOOPS),
    "mirror": (GPU_REPLICA.replace(rebuild="all_pairs"), "rigid", 3, "single", BOTH),
    "bricks-rigid": (BRICKS, "rigid", 3, "single", PLAIN),
    "bricks-triclinic": (BRICKS.replace(halo_size=256), "triclinic", 3, "single", BOTH),
    "bricks-resident": (BRICKS.replace(resident=True, work_groups=1), "shrinking", 3, "single", PLAIN),
    "bricks-lanes-2d": (BRICKS.replace(**LANES), "shrinking", 2, "single", EXCLUDING),
    "bricks-sheared-double": (BRICKS, "sheared", 3, "double", LOOPS),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * (name != "cpu-sheared")) for name in CASES]
)
def test_no_neighbour_is_missed_and_no_bit_depends_on_watching(device, name):
    for seed in range(6):
        take_census(seed, *CASES[name], device)


def test_lists_that_overflow_keep_their_leads_and_so_their_bits(device, monkeypatch):
    places = np.random.default_rng(0).uniform(-4, 4, (500, 3))
    start = md.Configuration(places, [20.0] * 3, velocities=-1.5 * places)
    shear, run = moving_in("sheared", start)[0], md.Run(timeblocks=1, steps_per_timeblock=40)
    ends, growths = [], []
    for neighbours in (0, 500):
        monkeypatch.setattr(buffers, "expected_neighbours", lambda *_, expected=neighbours: expected)
        simulation = md.Simulation(start, [BOTH], shear, run, plan=CPU_SHAPE.replace(skin=0.4), device=device)
        simulation.snapshot()
        before = simulation.device_bytes
        simulation.run()
        ends.append(simulation.configuration)
        growths.append(simulation.device_bytes - before)
    assert growths[0] > growths[1] and same_bits(*ends)
