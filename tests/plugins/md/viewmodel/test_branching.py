"""A branch goes on as its run did. The reference is what that run recorded, or its schedule by hand."""

import numpy as np
import pytest

from femtolab.plugins.md import Ramp, RunSettings, Simulation, Start
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.viewmodel.branching import branch_at

DT = 0.004
SCHEDULES = {
    "ramp": ({"start": 2.0, "end": 1.0}, lambda t: 2 - np.minimum(t / 0.16, 1)),
    "short ramp": ({"start": 2.0, "end": 1.0, "duration": 0.1}, lambda t: 2 - np.minimum(t / 0.1, 1)),
    "long ramp": ({"start": 2.0, "end": 1.0, "duration": 0.5}, lambda t: 2 - np.minimum(t / 0.5, 1)),
    "sine": (
        {"mean": 2.0, "amplitude": 0.5, "period": 0.07, "phase": 1.0},
        lambda t: 2 + 0.5 * np.sin(2 * np.pi * t / 0.07 + 1),
    ),
    "formula": (
        "1 + exp(-t^2) + tanh(progress)",
        lambda t: 1 + np.exp(-t * t) + np.tanh(np.minimum(t / 0.16, 1)),
    ),
}


def liquid(temperature=1.0, **tables):
    return RunSettings.from_dict(
        {
            "system": {"lattice": "fcc", "cells": [4, 4, 4], "density": 0.8},
            "pair": [{"potential": "lj", "cutoff": 2.5}],
            "integrator": {"kind": "bussi", "dt": DT, "tau": 0.1, "temperature": temperature},
            "run": {"timeblocks": 4, "steps_per_timeblock": 10},
            "save": {"every": 5, "scalars_every": 5},
        }
        | tables
    )


class Recorded:
    """A run's file, as far as a branch looks at it without strains."""

    velocities = None
    steps = np.arange(200)

    def __init__(self, events=()):
        self.events = [{"change": "integrator", "step": step, "value": v.to_dict()} for step, v in events]

    def __getitem__(self, index):
        return self


def as_typed(settings):
    return RunSettings.from_dict(settings.to_dict())


def values_in(stage, schedule):
    """At each step, as the kernel works them out."""
    times, whole = DT * np.arange(stage.steps + 1), DT * stage.steps
    if isinstance(schedule, float):
        return np.full(len(times), schedule)
    if schedule.is_tabulated():
        return schedule.table(times, DT, whole)
    level, _, _, amplitude, turns, _ = np.transpose([schedule.coefficients(t, DT, whole) for t in times])
    return level + amplitude * np.sin(2 * np.pi * turns)


@pytest.mark.parametrize("kind", SCHEDULES)
@pytest.mark.parametrize("where", ["run", "stage", "run with stages", "action"])
def test_a_schedule_goes_on_from_the_frame_and_later_stages_keep_theirs(kind, where):
    given, wanted = SCHEDULES[kind]
    settings = {
        "run": lambda: liquid(given),
        "stage": lambda: liquid(stage=[{}, {"temperature": given}, {"temperature": given}]),
        "run with stages": lambda: liquid(given, stage=[{}, {}, {}]),
        "action": lambda: liquid(
            stage=[{}, {}, {}], action=[{"kind": "thermostat", "group": "all", "temperature": given}]
        ),
    }[where]()
    for done in (0, 5, 20, 35, *(40, 55) * (where == "run")):
        branch = as_typed(branch_at(settings, Recorded(), done + 40 * (where != "run")))
        protocol = Protocol.from_settings(branch)
        goes_on = done < 40 and kind != "sine" and (kind != "short ramp" or done < 25)
        blocks = [4 - done // 10 * goes_on, *[4] * (where != "run")]
        assert [stage.timeblocks for stage in protocol.resolved_stages] == blocks
        for stage, before in zip(protocol.resolved_stages, (done, 0), strict=False):
            [holder] = protocol.actions_of(stage) if where == "action" else [stage.integrator]
            times = DT * (before + np.arange(stage.steps + 1))
            np.testing.assert_allclose(values_in(stage, holder.temperature), wanted(times), rtol=1e-10)


@pytest.mark.parametrize("stages", [[], [{"temperature": {"start": 2.0, "end": 1.0}}, {"name": "later"}]])
def test_a_branch_has_the_temperature_that_held_at_its_frame(stages):
    settings = liquid({"start": 2.0, "end": 1.0}, stage=stages)
    file = Recorded([(s, settings.integrator.replace(temperature=t)) for s, t in ((20, 0.5), (30, 0.7))])
    branches = (Protocol.from_settings(branch_at(settings, file, step)) for step in (10, 20, 25, 35))
    found = [branch.resolved_stages[0].integrator.temperature for branch in branches]
    assert found == [Ramp(start=1.75, end=1.0), 0.5, 0.5, 0.7]


def test_a_change_of_the_time_step_counts_in_the_time_that_has_passed():
    settings = liquid({"start": 2.0, "end": 1.0, "duration": 1.0})
    branch = branch_at(settings, Recorded([(10, settings.integrator.replace(dt=0.01))]), 20)
    assert branch.integrator.temperature == Ramp(start=1.86, end=1.0, duration=0.86)


@pytest.mark.parametrize(
    "stages",
    [
        [{"density": 0.9}],
        [{"strain": {"xx": 0.2, "xy": 0.1}}, {"strain_rate": {"xx": -0.5}}, {"strain": {"xx": 0.05}}],
    ],
)
def test_a_branch_takes_the_box_the_same_way(stages, device, tmp_path):
    settings, path = liquid(stage=stages), tmp_path / "run.h5"
    simulation = Simulation.from_settings(settings, device=device, output=path)
    simulation.run()
    with simulation.trajectory() as run:
        for index in range(4, len(run) - 1, 4):
            branch = as_typed(branch_at(settings, run, index)).replace(system=Start(file=path, frame=index))
            again = Simulation.from_settings(branch, device=device, output="memory")
            again.run()
            boxes = [frame.box.matrix for frame in again.trajectory()]
            wanted = [run[k].box.matrix for k in range(index, len(run))]
            np.testing.assert_allclose(boxes, wanted, atol=2e-5)


def test_the_strain_so_far_is_exact_at_a_frame_that_has_no_row(device):
    stages = [{"strain": {"xx": 0.2}}, {"strain_rate": {"xx": {"start": 0.0, "end": 2.0}}}]
    settings = liquid(stage=stages, save={"every": 2, "scalars_every": 10})
    simulation = Simulation.from_settings(settings, device=device, output="memory")
    simulation.run()
    with simulation.trajectory() as run:
        early, late = (branch_at(settings, run, index).stage[0] for index in (1, 27))
    assert early.strain["xx"] == pytest.approx(1.2 / 1.01 - 1, rel=1e-5)
    assert late.strain_rate["xx"].end == pytest.approx(2 / (1.2 + (14 * DT) ** 2 / 0.16), rel=1e-5)


def test_a_quasistatic_strain_that_is_over_does_not_come_again():
    shear = {"integrator": {"kind": "fire", "dt": DT}, "strain": {"xy": 0.04}, "steps_per_timeblock": 10}
    settings, file = liquid(stage=[shear, {"name": "warm", "initial_temperature": 1.0}]), Recorded()
    file.observables = {}
    assert branch_at(settings, file, 30).stage[0].strain == {"xy": 0.01}
    assert branch_at(settings, file, 40).stage == settings.stage[1:]
