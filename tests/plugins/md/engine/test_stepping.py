import numpy as np
import pytest

from femtolab.errors import DeviceError, InputError
from femtolab.plugins import md
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.engine.stepper import BlockSpec, Stepper
from femtolab.plugins.md.run.protocol import Protocol
from tests.plugins.md.engine.support import CPU_SHAPE, GPU_SHAPE, PLANS, lennard_jones, liquid, same_bits

LJ = md.LennardJones()


def simulate(device, integrator=None, steps=100, blocks=1, start=None, potential=LJ, **options):
    run = md.Run(timeblocks=blocks, steps_per_timeblock=steps)
    return md.Simulation(
        start or liquid(), [potential], integrator or md.NVE(), run, device=device, **options
    )


def finished(simulation):
    simulation.run()
    return simulation.configuration


@pytest.mark.parametrize("plan", [CPU_SHAPE, GPU_SHAPE], ids=["cpu", "gpu"])
def test_a_run_follows_velocity_verlet_in_float64(device, plan):
    start = liquid()
    start.masses[::3] = 2.5
    start.draw_velocities(1.44, seed=1)
    x, v, inverse_mass = start.positions.copy(), start.velocities.copy(), 1 / start.masses[:, None]
    force = lennard_jones(x, start.box.lengths, start.types, LJ)[0]
    for _ in range(40):
        v += 0.0025 * force * inverse_mass
        x += 0.005 * v
        force = lennard_jones(x, start.box.lengths, start.types, LJ)[0]
        v += 0.0025 * force * inverse_mass
    end = finished(simulate(device, steps=20, blocks=2, start=start, plan=plan))
    np.testing.assert_allclose(end.to_frame().unwrapped(), x, atol=3e-5)
    np.testing.assert_allclose(end.velocities, v, atol=5e-4)


def test_energy_drifts_less_than_1e_4_per_particle_in_10000_steps(device):
    simulation = simulate(
        device, steps=1000, blocks=11, start=liquid(5), potential=md.LennardJones(shift="force")
    )
    energies = [
        np.mean(block.scalars["potential_energy"] + block.scalars["kinetic_energy"]) / 500
        for block in simulation.run_timeblocks()
    ]
    assert abs(np.polyfit(np.arange(10), energies[1:], 1)[0] * 10) < 1e-4


@pytest.mark.parametrize("integrator", [md.NVT(temperature=1.0), md.Langevin(temperature=1.0)], ids=repr)
def test_bursts_snapshots_and_saving_to_memory_change_no_bit(device, integrator):
    whole = finished(simulate(device, integrator, steps=150, blocks=2))
    cut, rng = simulate(device, integrator, steps=150, blocks=2, output="memory"), np.random.default_rng(0)
    cut.burst_steps = 1
    for _ in cut.run_bursts():
        cut.burst_steps = int(rng.integers(1, 20))
        cut.snapshot()
    assert same_bits(whole, cut.configuration)


@pytest.mark.kernels
def test_steps_that_record_give_the_bits_of_those_that_do_not(device):
    often, seldom = (
        finished(simulate(device, steps=40, plan=CPU_SHAPE, save=md.Save(scalars_every=every)))
        for every in (1, 40)
    )
    assert same_bits(often, seldom)


def test_the_seed_decides_the_noise(device):
    ends = [
        finished(simulate(device, md.Langevin(temperature=1.0), steps=5, seed=seed))
        for seed in (1, 1, 2**40 + 1)
    ]
    assert same_bits(ends[0], ends[1])
    assert not same_bits(ends[0], ends[2])


def test_steps_are_counted_in_64_bits(device):
    protocol = Protocol(
        [LJ], md.Langevin(temperature=1.0, dt=0.005, friction=1), md.Run(), (), [], md.Save(), seed=1
    )
    system = protocol.system(liquid(), protocol.resolved_stages[0], protocol.integrator)
    velocities = []
    for first in (2**32 - 20, 2**33 - 20):
        state = State.of(system.configuration, protocol.units, protocol.real, first)
        engine = Stepper(device, system, md.ComputePlan(), state)
        engine.begin_block(BlockSpec(first, first + 40, 0.005, 0, 2**34, rows_every=16))
        steps = []
        while not engine.at_block_end:
            harvest = engine.advance(1.0)
            steps += (harvest.first + harvest.agenda.offsets[harvest.agenda.rows]).tolist()
        assert steps == [first + 4, first + 20, first + 36, first + 40]
        assert engine.step == first + 40
        velocities.append(np.sort(engine.checkpoint.download().velocities, axis=0))
    assert not np.array_equal(*velocities)  # the noise does not repeat after 2^32 steps


def test_being_far_from_the_origin_changes_nothing(device):
    far = liquid()
    far.images += 10**9
    near_end, far_end = finished(simulate(device)), finished(simulate(device, start=far))
    np.testing.assert_array_equal(near_end.positions, far_end.positions)
    np.testing.assert_array_equal(near_end.images + 10**9, far_end.images)


def test_momentum_reset_removes_a_drift_and_nve_keeps_it(device):
    start = liquid()
    start.velocities += [0.5, 0, -0.25]
    kept = finished(simulate(device, steps=20, start=start))
    removed = finished(simulate(device, steps=20, start=start, actions=[md.MomentumReset(every=10)]))
    np.testing.assert_allclose(kept.velocities.mean(axis=0), [0.5, 0, -0.25], atol=1e-6)
    np.testing.assert_allclose(removed.velocities.mean(axis=0), 0, atol=1e-6)


def test_particles_without_interactions_fly_straight(device):
    gas = md.Configuration([[0.0, 0.0], [1.0, 1.0]], [3.0, 4.0], velocities=[[7.0, -9.0], [0.0, 0.5]])
    end = finished(md.Simulation(gas, [], md.NVE(dt=0.01), md.Run(timeblocks=1), device=device))
    np.testing.assert_allclose(end.to_frame().unwrapped(), gas.positions + 10 * gas.velocities, atol=1e-4)


def test_a_blow_up_names_the_step_and_keeps_the_last_good_state(device, tmp_path):
    simulation = simulate(device, steps=50, blocks=3, output=tmp_path / "run.h5", save=md.Save(every=1))
    blocks = simulation.run_timeblocks()
    next(blocks)
    good = simulation.configuration.copy()
    simulation.integrator = md.NVE(dt=0.06)
    with pytest.raises(md.SimulationError, match=r"blew up at step \d+.*time step.*state at step 50 is kept"):
        next(blocks)
    assert simulation.step == 50
    assert same_bits(simulation.configuration, good)
    simulation.integrator = md.NVE()
    simulation.run()
    with md.open_trajectory(tmp_path / "run.h5") as trajectory:
        assert trajectory.steps.tolist() == list(range(151))


def test_coinciding_particles_are_refused_at_once(device):
    start = liquid()
    start.positions[7] = start.positions[200]
    with pytest.raises(md.SimulationError, match=r"particle 7 .* overlap"):
        simulate(device, start=start)


def test_a_cutoff_over_half_the_box_is_refused(device):
    with pytest.raises(InputError, match="over half the box"):
        simulate(device, potential=md.LennardJones(cutoff=3.4))


def test_a_system_too_large_for_the_device_is_refused(device):
    crystal = md.Configuration.from_lattice("sc", (100, 100, 100), 1.0)
    with pytest.raises(DeviceError, match=r"1,000,000 particles .* need .* GiB"):
        simulate(device, start=crystal, potential=md.LennardJones(cutoff=49))


def test_a_plan_that_cannot_run_falls_back_with_a_notice(device, caplog):
    simulation = simulate(device, plan=md.ComputePlan(resident=True, work_groups=1000))
    assert "resident = true is not used" in caplog.text
    assert not simulation.plan.resident
    assert simulation.status()["potential_energy"] == pytest.approx(
        simulate(device).status()["potential_energy"]
    )


def test_resident_kernel_and_launches_give_the_same_bits(device):
    resident = simulate(device, md.NVT(temperature=1.0), steps=200, start=liquid(8 if device.is_gpu else 4))
    assert resident.plan.resident or not device.is_nvidia
    plan = resident.plan.replace(resident=False)
    launched = simulate(device, md.NVT(temperature=1.0), steps=200, start=resident.configuration, plan=plan)
    assert same_bits(finished(resident), finished(launched))


def test_every_plan_gives_the_same_physics(device):
    plans = [PLANS[name] for name in ("cpu-cells", "gpu-cells")]
    plans += [
        plan.replace(skin=skin, rows_per_range=rows) for plan in plans for skin, rows in ((0, 1), (1, 3))
    ]
    ends = [finished(simulate(device, steps=40, plan=plan)).to_frame().unwrapped() for plan in plans]
    assert np.ptp(ends, axis=0).max() < 3e-5
