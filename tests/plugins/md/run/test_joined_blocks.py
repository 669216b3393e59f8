"""Several blocks in one launch give what they give one by one."""

import numpy as np
import pytest

from femtolab.plugins import md
from femtolab.plugins.md.run.reports import Scalars
from tests.plugins.md.engine.support import liquid, same_bits
from tests.plugins.md.run.test_recording import assert_same_contents

LONG = 1000.0  # seconds, so that a burst takes all the blocks that it may
NVT = md.NVT(temperature=1.0)


def simulate(device, integrator=NVT, blocks=9, steps=14, **options):
    run = md.Run(timeblocks=blocks, steps_per_timeblock=steps)
    return md.Simulation(liquid(), [md.LennardJones()], integrator, run, device=device, **options)


def assert_same_rows(first, second):
    first, second = (Scalars.join([burst.scalars for burst in bursts]) for bursts in (first, second))
    np.testing.assert_array_equal(first.steps, second.steps)
    np.testing.assert_equal(dict(first.values), dict(second.values))


CASES = {
    "frames inside blocks": {"save": md.Save(every=4, scalars_every=7, velocities=True)},
    "logarithmic frames": {"save": md.Save(schedule="logarithmic", scalars_every=1)},
    "frames blocks apart": {"save": md.Save(blocks_per_frame=4)},
    "an action at a block's start": {"actions": [md.MomentumReset(every=21)]},
    "a ramp": {"integrator": md.NVT(temperature=md.Ramp(start=0.5, end=3.0))},
    "ordinary launches": {"plan": md.ComputePlan(resident=False)},
}


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_joined_blocks_give_the_same_rows_file_and_bits(device, tmp_path, options):
    apart, joined = (simulate(device, output=tmp_path / f"{k}.h5", **options) for k in range(2))
    one_by_one = list(apart.run_bursts(LONG))
    joined.burst_steps = 3 * 14
    in_threes = list(joined.run_bursts(LONG, across_blocks=True))
    assert [burst.progress.done for burst in one_by_one] == list(range(14, 127, 14))
    assert [burst.progress.done for burst in in_threes if burst.ends_block] == [42, 84, 126]
    assert_same_rows(one_by_one, in_threes)
    assert same_bits(apart.configuration, joined.configuration)
    assert_same_contents(tmp_path / "0.h5", tmp_path / "1.h5")


@pytest.mark.parametrize("steps", [20, 20_000])
def test_a_launch_holds_many_steps_that_each_have_a_row(device, steps):
    def bursts(burst_steps):
        pair = md.Configuration([[0, 0, 0], [1.3, 0, 0]], [9, 9, 9], velocities=[[0, 0.1, 0], [0, -0.1, 0]])
        run = md.Run(timeblocks=20_000 // steps, steps_per_timeblock=steps)
        options = {"save": md.Save(scalars_every=1), "plan": md.ComputePlan(work_groups=1), "device": device}
        simulation = md.Simulation(pair, [md.LennardJones()], md.NVE(), run, **options)
        simulation.burst_steps = burst_steps
        return list(simulation.run_bursts(LONG, across_blocks=True))

    long = bursts(None)
    assert len(long) == 2 and long[0].progress.done == pytest.approx(2**14, abs=20)
    assert_same_rows(long, bursts(1000))


def test_an_earlier_kernels_frames_stay_whole_and_its_memory_is_freed_between_launches(device):
    simulation = simulate(device)
    bursts = simulation.run_bursts(LONG)
    next(bursts)
    frame, wanted = simulation.snapshot(), simulation.snapshot().positions
    pool = simulation._live.stepper.kernel.buffers.lender.pool
    simulation.integrator = md.NVE()
    next(bursts), next(bursts)
    np.testing.assert_array_equal(frame.positions, wanted)
    del frame
    assert pool.held_blocks and not pool.active_blocks
    next(bursts)
    assert not pool.managed_bytes and len(simulation._live._lenders) == 1


def test_a_snapshot_after_joined_blocks_is_of_the_last_and_follows_a_change(device):
    simulation = simulate(device)
    simulation.burst_steps = 3 * 14
    next(simulation.run_bursts(LONG, across_blocks=True))
    frame, particles = simulation.snapshot(), simulation.configuration
    assert frame.step == 42
    np.testing.assert_allclose(frame.positions, particles.positions, atol=1e-6)
    np.testing.assert_array_equal(frame.velocities, particles.velocities)
    particles.velocities *= 2
    np.testing.assert_array_equal(simulation.snapshot().velocities, 2 * frame.velocities)


def test_a_run_that_is_left_after_joined_blocks_resumes_to_the_bit(device, tmp_path):
    whole = simulate(device, output=tmp_path / "whole.h5")
    list(whole.run_timeblocks())
    with simulate(device, output=tmp_path / "left.h5") as left:
        left.burst_steps = 5 * 14
        next(left.run_bursts(LONG, across_blocks=True))
    resumed = md.Simulation.resume(tmp_path / "left.h5", device=device)
    assert resumed.finished_blocks == 5
    assert resumed.run().means == pytest.approx(whole.summary().means, rel=1e-12)
    assert_same_contents(tmp_path / "whole.h5", tmp_path / "left.h5")


def test_blocks_are_not_joined_across_a_stage_or_a_script(device):
    class Counting(md.RuntimeAction):
        def after_block(self, simulation):
            seen.append(simulation.step)

    stages, seen = [md.Stage(timeblocks=3), md.Stage(timeblocks=4, temperature=2.0)], []
    bursts = simulate(device, stages=stages).run_bursts(LONG, across_blocks=True)
    assert [burst.progress.done for burst in bursts] == [42, 98]
    list(simulate(device, blocks=3, actions=[Counting()]).run_bursts(LONG, across_blocks=True))
    assert seen == [14, 28, 42]


def test_a_blow_up_among_joined_blocks_keeps_those_before_it(device, tmp_path):
    heating, errors = md.Langevin(temperature=md.Ramp(start=1.0, end=3000.0), dt=0.005), []
    runs = [simulate(device, heating, blocks=60, output=tmp_path / f"{k}.h5") for k in range(2)]
    for across_blocks, simulation in zip((False, True), runs, strict=True):
        with simulation, pytest.raises(md.SimulationError, match="blew up") as error:
            list(simulation.run_bursts(LONG, across_blocks))
        errors.append(str(error.value))
    assert errors[0] == errors[1] and runs[0].finished_blocks == runs[1].finished_blocks > 1
    assert same_bits(runs[0].configuration, runs[1].configuration)
    assert_same_contents(tmp_path / "0.h5", tmp_path / "1.h5")


def test_work_in_place_on_a_blocks_rows_changes_no_file_and_no_result(device, tmp_path):
    plain, scaled = (simulate(device, output=tmp_path / f"{k}.h5") for k in range(2))
    plain.run()
    for block in scaled.run_timeblocks():
        for column in (block.scalars.steps, block.scalars.times, *block.scalars.values.values()):
            column *= 2
    assert_same_contents(tmp_path / "0.h5", tmp_path / "1.h5")
    assert scaled.status().observables == plain.status().observables
    assert scaled.summary().means == pytest.approx(plain.summary().means, rel=1e-12)
