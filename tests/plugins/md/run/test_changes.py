"""Changes, errors and interruptions between and inside blocks."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from femtolab.compute.workloads import remember_plan
from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.engine import stepper
from femtolab.plugins.md.run.live_system import LiveSystem
from tests.plugins.md.engine.support import liquid, same_bits
from tests.plugins.md.run.test_recording import assert_same_contents
from tests.plugins.md.run.test_simulation import SpeedAlongX, Stopper, simulate


def into_a_block(simulation):
    simulation.burst_steps = 8
    next(simulation.run_bursts())
    simulation.burst_steps = None


def one_block(simulation):
    return next(simulation.run_timeblocks())


class Kick(md.RuntimeAction):
    """Raises the error the first time that the second block ends."""

    def __init__(self, error=None):
        self.error = error

    def after_block(self, simulation):
        if self.error and simulation.finished_blocks == 2:
            error, self.error = self.error, None
            raise error
        simulation.configuration.velocities *= 1.1


def test_an_edit_in_mid_block_is_refused_and_not_silently_lost(device):
    simulation, alone = simulate(device), simulate(device)
    into_a_block(simulation)
    simulation.configuration.masses[:] = 2
    with pytest.raises(InputError, match="in mid-block"):
        simulation.run()
    assert (simulation.configuration.masses == 1).all()
    simulation.run()
    alone.run()
    assert same_bits(simulation.configuration, alone.configuration)


def test_an_array_replaced_by_integers_does_not_round_later_values(device):
    simulation = simulate(device)
    one_block(simulation)
    simulation.configuration.velocities = np.zeros((256, 3), int)
    one_block(simulation)
    kinetic = (simulation.configuration.velocities**2).sum() / 2
    assert simulation.status()["kinetic_energy"] == pytest.approx(kinetic, rel=1e-6)


def test_an_edit_before_the_first_block_is_in_the_first_frame(device, tmp_path):
    edited = simulate(device, output=tmp_path / "edited.h5")
    edited.configuration = liquid(temperature=2)
    edited.run()
    run = md.Run(timeblocks=3, steps_per_timeblock=32)
    parts = liquid(temperature=2), [md.LennardJones()], md.NVE(), run
    md.Simulation(*parts, device=device, output=tmp_path / "plain.h5").run()
    assert_same_contents(tmp_path / "edited.h5", tmp_path / "plain.h5")


def test_a_refused_edit_does_not_take_other_changes_with_it(device):
    simulation = simulate(device)
    simulation.add_action(SpeedAlongX())
    simulation.integrator = md.NVE(dt=0.001)
    simulation.configuration.masses[0] = -1
    with pytest.raises(InputError, match="masses"):
        simulation.run()
    simulation.configuration.masses[0] = 1
    scalars = one_block(simulation).scalars
    assert (scalars.times[-1], "speed" in scalars.values) == (pytest.approx(0.032), True)


def test_a_temperature_set_in_the_last_block_of_a_stage_keeps_the_next_integrator(device, caplog):
    stages = [
        md.Stage(),
        md.Stage(integrator=md.NVE()),
        md.Stage(),
        md.Stage(integrator=md.NVT(temperature=1, dt=0.002)),
    ]
    simulation = simulate(device, md.NVT(temperature=1), blocks=1, stages=stages)
    for expected in (md.NVE(dt=0.005), md.NVT(temperature=2, dt=0.002, tau=0.2, chain=3)):
        into_a_block(simulation)
        simulation.temperature = 2
        one_block(simulation)
        assert simulation.integrator == expected
        one_block(simulation)
    assert "no thermostat" in caplog.text


def test_a_new_time_step_does_not_make_a_schedule_jump(device):
    class Clocks(md.RuntimeAction):
        def piece(self, system):
            values = {"timed": md.Ramp(start=0, end=1, duration=1), "whole": md.Ramp(start=0, end=1)}
            return md.Piece("clocks", "", values=values, observe=lambda own: {k: own[k] for k in values})

    simulation = simulate(device, actions=[Clocks()])
    one_block(simulation)
    simulation.integrator = md.NVE(dt=0.001)
    scalars = one_block(simulation).scalars
    np.testing.assert_allclose(scalars["timed"], scalars.times, rtol=1e-6)
    np.testing.assert_allclose(scalars["whole"], scalars.steps / 96, rtol=1e-6)


@pytest.mark.parametrize("stop_after", [0, 1, 2, 3, 4])
def test_stages_resume_exactly_with_their_means(device, tmp_path, stop_after):
    ramp = md.NVT(temperature=md.Ramp(start=2, end=1, duration=0.1), dt=0.002)
    stages = [md.Stage(), md.Stage(integrator=ramp)]
    whole = simulate(device, blocks=2, stages=stages, output=tmp_path / "whole.h5").run()
    with simulate(device, blocks=2, stages=stages, output=tmp_path / "parts.h5") as first:
        for _ in range(stop_after):
            one_block(first)
    resumed = md.Simulation.resume(tmp_path / "parts.h5", device=device).run()
    assert_same_contents(tmp_path / "whole.h5", tmp_path / "parts.h5")
    assert resumed.means == pytest.approx(whole.means, rel=1e-12)
    assert resumed.deviations == pytest.approx(whole.deviations, rel=1e-9)


def test_a_block_that_is_done_again_counts_once(device, tmp_path):
    simulation, alone = simulate(device, blocks=2, output=tmp_path / "run.h5"), simulate(device)
    one_block(simulation)
    simulation.plan = simulation.plan
    simulation.burst_steps = 20
    next(simulation.run_bursts())
    simulation.extend(1)
    simulation.close()
    assert simulation.run().means == pytest.approx(alone.run().means, rel=1e-12)
    assert [event["change"] for event in simulation.trajectory().events] == ["plan"]
    with md.Simulation.resume(tmp_path / "run.h5", device=device) as resumed:
        assert resumed.timeblocks == 3


def test_an_interrupt_at_the_very_end_of_a_block_goes_back_to_its_start(device, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    simulation, alone = simulate(device), simulate(device)
    one_block(simulation)
    while simulation.step < 63:
        simulation.burst_steps = 63 - simulation.step
        next(simulation.run_bursts())
    monkeypatch.setattr(LiveSystem, "_scalars_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulation.run()
    simulation.burst_steps = None
    assert (simulation.step, simulation.run().steps) == (32, alone.run().steps)
    assert same_bits(simulation.configuration, alone.configuration)


def test_an_error_in_an_action_loses_no_block(device, tmp_path):
    simulation = simulate(device, blocks=2, actions=[Kick(ValueError("stop"))], output=tmp_path / "run.h5")
    with pytest.raises(ValueError, match="stop"):
        simulation.run()
    simulation.extend(1)
    simulation.run()
    assert simulation.trajectory().steps.tolist() == [0, 32, 64, 96]


@pytest.mark.parametrize("from_file", [False, True])
def test_an_interrupted_action_is_run_again(device, tmp_path, from_file):
    simulate(device, actions=[Kick()], output=tmp_path / "whole.h5").run()
    simulation = simulate(device, actions=[Kick(KeyboardInterrupt())], output=tmp_path / "parts.h5")
    with pytest.raises(KeyboardInterrupt):
        simulation.run()
    if from_file:
        simulation.close()
        simulation = md.Simulation.resume(tmp_path / "parts.h5", device=device, custom=[Kick()])
    simulation.run()
    assert_same_contents(tmp_path / "whole.h5", tmp_path / "parts.h5")


def test_a_stage_that_is_refused_when_it_begins_is_never_skipped(device):
    class Fussy(md.RuntimeAction):
        def piece(self, system):
            if system.configuration.density < 0.8 and len(system.pieces[-1].state):
                raise InputError("too thin")

    stages = [md.Stage(), md.Stage(integrator=md.NVT(temperature=1))]
    simulation = simulate(device, blocks=2, stages=stages, actions=[Fussy()], output="memory")
    one_block(simulation)
    simulation.configuration.scale_to_density(0.7)
    for _ in range(2):
        with pytest.raises(InputError, match="too thin"):
            simulation.run()
    assert simulation.trajectory().steps.tolist() == [0, 32, 64]


@pytest.mark.parametrize("looks", [False, True])
def test_changes_made_before_leaving_the_loop_are_resumed(device, tmp_path, looks):
    def changed(path):
        simulation = simulate(device, md.NVT(temperature=1), output=path)
        for _ in simulation.run_timeblocks():
            simulation.temperature = 2
            simulation.configuration.velocities *= 2
            if looks:
                simulation.status()
            break
        return simulation

    changed(tmp_path / "whole.h5").run()
    changed(tmp_path / "parts.h5").close()
    md.Simulation.resume(tmp_path / "parts.h5", device=device).run()
    assert_same_contents(tmp_path / "whole.h5", tmp_path / "parts.h5")


def test_tethers_are_anchored_where_the_run_begins(device, tmp_path):
    parts = liquid(), [md.Tether(stiffness=100)], md.NVE()
    with md.Simulation(*parts, device=device, output=tmp_path / "a.h5") as simulation:
        simulation.configuration.positions += 0.2
        assert simulation.status()["potential_energy"] == pytest.approx(0, abs=1e-4)
    resumed = md.Simulation.resume(tmp_path / "a.h5", device=device)
    assert resumed.status()["potential_energy"] == pytest.approx(0, abs=1e-4)
    assert resumed.trajectory()[0].unwrapped() == pytest.approx(liquid().positions + 0.2, abs=1e-5)


def test_an_interaction_of_ones_own_is_resumed_only_with_its_parameters(device, tmp_path):
    class Own(md.LennardJones):
        pass

    md.Simulation(liquid(), [Own(epsilon=2)], md.NVE(), device=device, output=tmp_path / "a.h5").close()
    with pytest.raises(InputError, match="epsilon = 2"):
        md.Simulation.resume(tmp_path / "a.h5", device=device, custom=[Own()])
    md.Simulation.resume(tmp_path / "a.h5", device=device, custom=[Own(epsilon=2, cutoff=2.5)]).close()


def test_an_added_action_is_resumed(device, tmp_path):
    def begin(path):
        simulation = simulate(device, md.NVT(temperature=1), output=path)
        simulation.add_action(md.MomentumReset(every=5))
        one_block(simulation)
        return simulation

    begin(tmp_path / "whole.h5").run()
    begin(tmp_path / "parts.h5").close()
    md.Simulation.resume(tmp_path / "parts.h5", device=device).run()
    assert_same_contents(tmp_path / "whole.h5", tmp_path / "parts.h5")


def test_a_script_integrator_resumes_as_it_was_last_set(device, tmp_path):
    class Own(md.NVT):
        pass

    stages = [md.Stage(temperature=2), md.Stage()]
    with simulate(device, Own(temperature=1), 2, stages=stages, output=tmp_path / "run.h5") as first:
        one_block(first)
    resumed = md.Simulation.resume(tmp_path / "run.h5", device=device, custom=[Own(temperature=1)])
    assert resumed.integrator == Own(temperature=2, dt=0.005, tau=0.2, chain=3)
    resumed.run()
    assert resumed.integrator == Own(temperature=1, dt=0.005, tau=0.2, chain=3)


def test_a_finished_run_lets_go_of_its_file_and_never_writes_over_later_blocks(device, tmp_path):
    first = simulate(device, blocks=1, output=tmp_path / "run.h5")
    first.run()
    Stopper().after_block(first)
    first.status()
    second = md.Simulation.resume(tmp_path / "run.h5", device=device)
    second.extend(1)
    second.run()
    with pytest.raises(InputError, match=r"Simulation\.resume"):
        first.extend(1)
    assert (first.timeblocks, second.trajectory().steps.tolist()) == (1, [0, 32, 64])


def test_a_plan_tuned_in_the_first_stage_is_found_again(device):
    stages = [md.Stage(), md.Stage(integrator=md.NVT(temperature=1))]
    workload = simulate(device, stages=stages).workload()
    remember_plan(device, workload.key, dict(workload.default, skin=0.123))
    assert simulate(device, stages=stages).plan.skin == 0.123


@pytest.mark.parametrize("blocks_before", [0, 1])
def test_a_compression_sets_out_from_a_density_edited_at_its_start(device, blocks_before):
    simulation = simulate(device, blocks=1, stages=[*[md.Stage()] * blocks_before, md.Stage(density=0.8)])
    for _ in range(blocks_before):
        one_block(simulation)
    simulation.configuration.scale_to_density(0.7)
    np.testing.assert_allclose(256 / one_block(simulation).scalars["volume"][-2:], [0.75, 0.8], rtol=1e-5)


def test_a_new_kernel_begins_at_a_sixteenth_of_the_last_one_s_pace(device):
    simulation = simulate(device)
    one_block(simulation)
    simulation._live.stepper._steps_per_second, first = 16e9, simulation.step
    simulation.integrator = md.NVE() if simulation.integrator.kind != "nve" else md.Langevin(temperature=1)
    next(simulation.run_bursts(seconds=3.5e-9))
    assert simulation.step == first + 3


def test_a_stage_with_other_forces_does_not_trust_the_last_one_s_pace(device, monkeypatch):
    simulation = simulate(device, blocks=1, steps=4, stages=[md.Stage(without=("pair",)), md.Stage()])
    simulation._live.stepper._steps_per_second = 1e30
    monkeypatch.setattr(stepper, "time", SimpleNamespace(perf_counter=itertools.count(0, 1e-9).__next__))
    one_block(simulation)
    next(simulation.run_bursts(seconds=1e-4))
    assert simulation.step == 5


class InPlace(SpeedAlongX):
    def piece(self, system):
        def observe(sums):
            sums["speed"] /= 256
            return {"speed": sums["speed"]}

        return replace(super().piece(system), observe=observe)


def test_an_observer_that_works_in_place_gives_the_same_status_twice(device):
    simulation = simulate(device, actions=[InPlace()])
    speed = one_block(simulation).scalars["speed"][-1]
    assert [simulation.status()["speed"] for _ in range(2)] == [speed, speed]
