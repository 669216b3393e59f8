import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from scipy import stats

from benchmarks.tempering import slope_ratio
from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins import md
from femtolab.plugins.md.analysis import Msd, analyze
from femtolab.plugins.md.engine.seats import Batches
from femtolab.plugins.md.sweep import point as point_module

#: Eight particles on springs, whose energy has a gamma distribution.
SPRINGS = {
    "system": {"lattice": "sc", "cells": [2, 2, 2], "density": 0.02},
    "external": [{"kind": "tether", "stiffness": 25}],
    "integrator": {"kind": "langevin", "dt": 0.02, "friction": 4, "temperature": 1},
    "run": {"timeblocks": 4, "steps_per_timeblock": 100},
    "save": {"scalars_every": 10},
}
LADDER = {"temperature": [1.4, 1.0, 2.0], "exchange_every": 10, "discard": 1}


def springs(sweep=LADDER, **tables):
    return md.SweepSettings.from_dict(SPRINGS | tables | {"sweep": sweep})


def rows_of(results, name):
    """(temperatures, rows), coldest first."""
    columns = []
    for point in sorted(results.points, key=lambda point: point.values["temperature"]):
        with md.open_trajectory(point.trajectory) as trajectory:
            columns.append(trajectory.observables[name].values)
    return np.array(columns)


@pytest.mark.thorough
def test_each_temperature_keeps_its_distribution(device, tmp_path):
    results = md.run_sweep(
        springs(run={"timeblocks": 30, "steps_per_timeblock": 500}), tmp_path, device=device
    )
    (ladder,), temperatures = results.ladders, np.array([1.0, 1.4, 2.0])
    assert ladder.temperatures == (1.0, 1.4, 2.0)
    energies = rows_of(results, "potential_energy")[:, 51:]
    np.testing.assert_allclose(energies.mean(axis=1), 12 * temperatures, rtol=0.04)
    np.testing.assert_allclose(rows_of(results, "temperature")[:, 51:].mean(axis=1), temperatures, rtol=0.04)
    assert abs(np.corrcoef(rows_of(results, "kinetic_energy")[[0, 2], 51:])[0, 1]) < 0.1  # no shared noise
    ratio, error = slope_ratio(energies.reshape(3, 10, -1), temperatures)
    assert ratio == pytest.approx(1, abs=3 * error) and error < 0.08
    samples = stats.gamma.rvs(12, size=(3, 10**5), random_state=1) * temperatures[:, None]
    for k, gap in enumerate(-np.diff(1 / temperatures)):
        exact = np.exp(np.minimum(gap * (samples[k] - samples[k + 1]), 0)).mean()
        assert ladder.acceptance[k] == pytest.approx(exact, abs=0.06)


def test_the_counts_are_those_of_the_walkers(device, tmp_path):
    run = {"timeblocks": 4, "steps_per_timeblock": 300}
    results = md.run_sweep(springs(run=run, save={"scalars_every": 5}), tmp_path, device=device)
    (ladder,), walkers = results.ladders, rows_of(results, "walker")[:, 61::2]  # between the 89 meetings
    for k, tried in enumerate((44, 45)):
        assert ladder.acceptance[k] == (walkers[k, :-1] == walkers[k + 1, 1:]).sum() / tried
    trips, walkers = 0, walkers[:, 1:]
    for walker in range(3):
        places = (walkers == walker).argmax(axis=0)
        ends = places[places != 1][(places[places != 1] == 0).argmax() :]
        trips += (np.diff(ends) < 0).sum()
    assert ladder.round_trips == trips > 3
    with pytest.raises(InputError, match="exchanged its particles"):
        finish(analyze(results.points[0].trajectory, Msd(), device))


@pytest.mark.parametrize(("units", "dt"), [("metal", 0.02), ("real", 20)])
def test_an_ideal_gas_exchanges_by_its_volumes_in_physical_units(device, units, dt):
    gas = {"lattice": "sc", "cells": [3, 3, 3], "density": 0.002, "composition": {"Ar": 1}}
    piston = {"kind": "npt_langevin", "dt": dt, "temperature": 300, "pressure": 80}
    run = {"timeblocks": 4, "steps_per_timeblock": 10_000, "units": units}
    sweep = {"temperature": [300, 390], "exchange_every": 200, "discard": 1}
    settings = md.SweepSettings.from_dict({"system": gas, "integrator": piston, "run": run, "sweep": sweep})
    results = md.run_sweep(settings, device=device)
    (acceptance,) = results.ladders[0].acceptance
    assert "T (K)" in str(results)
    cold, hot = stats.gamma.rvs(28, size=(2, 10**5), random_state=1) * [[300], [390]]  # PV / k
    exact = np.exp(np.minimum((1 / 300 - 1 / 390) * (cold - hot), 0)).mean()
    assert acceptance == pytest.approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 75))


def stop_after(settings, folder, device, steps, **options):
    job = md.sweep_points(settings, folder, device=device, **options)
    next(
        results for results in job if results.progress.done >= 3 * steps and results.progress.unit == "steps"
    )
    job.close()


def test_a_ladder_resumes_bit_for_bit_even_if_one_file_is_a_block_behind(device, tmp_path):
    whole = md.run_sweep(springs(), tmp_path / "whole", device=device)
    stop_after(springs(), tmp_path / "cut", device, 100)
    behind = min((tmp_path / "cut" / "points").glob("*.h5"))
    shutil.copy(behind, tmp_path / "behind.h5")
    stop_after(springs(), tmp_path / "cut", device, 200, resume=True)
    shutil.copy(tmp_path / "behind.h5", behind)
    resumed = md.run_sweep(springs(), tmp_path / "cut", device=device, resume=True)
    assert resumed.ladders == whole.ladders and not list(behind.parent.glob("*.old*"))
    np.testing.assert_array_equal(rows_of(resumed, "potential_energy"), rows_of(whole, "potential_energy"))

    with pytest.raises(InputError, match="Resume its whole sweep"):
        md.Simulation.resume(resumed.points[0].trajectory, device=device)

    resumed.points[0].trajectory.unlink()  # the others cannot stand without it
    again = md.run_sweep(springs(), tmp_path / "cut", device=device, resume=True)
    np.testing.assert_array_equal(rows_of(again, "walker"), rows_of(whole, "walker"))


@pytest.fixture(scope="module")
def stopped(device, tmp_path_factory):
    """The ladder's folder after 0, 1 and 2 blocks, and its results."""
    folder, run_bursts = tmp_path_factory.mktemp("stopped"), md.Ensemble.run_bursts

    def interrupted(ensemble):
        with closing(run_bursts(ensemble)) as bursts:
            while ensemble[0].finished_blocks < blocks:
                yield next(bursts)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(md.Ensemble, "run_bursts", interrupted)
        for blocks in range(3):
            with pytest.raises(KeyboardInterrupt):
                md.run_sweep(springs(), folder / str(blocks), device=device)
    return folder, md.run_sweep(springs(), folder / "whole", device=device)


@pytest.mark.parametrize(
    ("states", "kept"),
    [
        ((0, 0, "missing"), 0),
        ((1, 0, 0), 0),
        ((1, 1, "missing"), 0),
        ((0, "empty", "missing"), 0),
        ((2, 2, "missing"), 2),  # no kill does that
    ],
)
def test_a_kill_in_a_ladders_first_block_leaves_no_old_files(device, tmp_path, stopped, states, kept):
    folder, whole = stopped
    out = shutil.copytree(folder / "0", tmp_path / "out")
    for file, state in zip(sorted(out.glob("points/*.h5")), states, strict=True):
        file.unlink()
        if state == "empty":
            file.touch()
        elif state != "missing":
            shutil.copy(folder / str(state) / "points" / file.name, file)
    resumed = md.run_sweep(springs(), out, device=device, resume=True)
    assert len(list(out.glob("points/*.old*"))) == kept
    assert sum(point_module.STARTED_AGAIN in point.notes for point in resumed.points) == kept
    np.testing.assert_array_equal(rows_of(resumed, "potential_energy"), rows_of(whole, "potential_energy"))


def test_a_finished_ladder_of_one_block_is_kept_when_it_starts_again(device, tmp_path):
    settings = springs(LADDER | {"discard": 0}, run={"timeblocks": 1, "steps_per_timeblock": 100})
    md.run_sweep(settings, tmp_path, device=device).points[0].trajectory.unlink()
    md.run_sweep(settings, tmp_path, device=device, resume=True)
    assert len(list(tmp_path.glob("points/*.old1.h5"))) == 2


@pytest.mark.parametrize("files_before", [0, 2])
def test_a_folder_may_be_renamed_as_a_ladders_files_are_compared(
    device, tmp_path, stopped, monkeypatch, files_before
):
    folder, whole = stopped
    out, real, calls = shutil.copytree(folder / "2", tmp_path / "out"), point_module._blocks_to_resume, []
    shutil.copy(min(folder.glob("1/points/*.h5")), out / "points")

    def with_rename(*arguments):
        if len(calls) == files_before:
            out.rename(tmp_path / "kept")
        calls.append(arguments)
        return real(*arguments)

    monkeypatch.setattr(point_module, "_blocks_to_resume", with_rename)
    resumed = md.run_sweep(springs(), out, device=device, resume=True)
    assert not resumed.failed and resumed.ladders == whole.ladders and not list(tmp_path.rglob("*.old*"))


def test_a_minimiser_may_take_one_rung_ahead_before_the_last_stage(device, tmp_path, monkeypatch):
    monkeypatch.setattr(point_module, "_SECONDS_BETWEEN_REPORTS_PER_POINT", 0)
    fire = {"integrator": {"kind": "fire"}, "timeblocks": 60, "steps_per_timeblock": 5}
    sweep = {"stage.3.temperature": [1.0, 1.4, 2.0], "exchange_every": 10}
    settings = springs(sweep, stage=[{"timeblocks": 1}, fire, {}])
    whole = md.run_sweep(settings, device=device)
    assert not whole.failed and min(whole.ladders[0].acceptance) > 0
    job = md.sweep_points(settings, tmp_path, device=device)
    next(each for each in job if np.ptp([point.fraction for point in each.points]) > 0.05)
    job.close()
    assert md.run_sweep(settings, tmp_path, device=device, resume=True).ladders == whole.ladders
    assert not list(tmp_path.glob("points/*.old*"))


def test_a_ladder_that_cannot_share_a_launch_says_so(device, monkeypatch):
    fitting = Batches.fitting
    monkeypatch.setattr(Batches, "fitting", lambda _, *arguments: fitting(Batches(), *arguments))
    results = md.run_sweep(springs(), device=device)
    assert len(results.failed) == 3 and "need unlike kernels" in results.points[0].notes[0]


def test_the_command_reports_each_ladder(femtolab, tmp_path):
    springs(LADDER | {"seed": [1, 2]}).write_toml(tmp_path / "sweep.toml")
    command = "md", "sweep", tmp_path / "sweep.toml", "-o", tmp_path / "out"
    ladders = json.loads(femtolab(*command, "--json").stdout)["ladders"]
    assert [ladder["label"] for ladder in ladders] == ["seed = 1", "seed = 2"]
    assert ladders[0]["acceptance"] != ladders[1]["acceptance"]
    printed = femtolab(*command, "--resume").stdout
    assert (
        f"of the exchanges accepted, {ladders[1]['round_trips']} round trip" in printed
        and "6 earlier" in printed
    )


def test_a_ladder_fails_as_a_whole(device):
    results = md.run_sweep(springs(LADDER | {"temperature": [1, 1e7]}), device=device)
    assert [point.status for point in results.points] == ["failed"] * 2
    assert "the run at 1e+07 failed" in results.points[0].notes[0]


REFUSED = {
    "temperature to be swept": ({"seed": [1, 2], "exchange_every": 10}, {}),
    "stage.2.temperature": ({"stage.1.temperature": [1, 2], "exchange_every": 10}, {"stage": [{}, {}]}),
    "there is one at density = 0.01": (
        {"table": {"temperature": [1, 2], "density": [0.01, 0.02]}, "exchange_every": 10},
        {},
    ),
    "fixed temperatures": (LADDER | {"temperature": [1, {"start": 1, "end": 2}]}, {}),
    "not nve": (LADDER, {"integrator": {"kind": "nve"}}),
    "drives this run": (LADDER, {"external": [{"kind": "body_force", "force": [1, 0, 0]}]}),
    "hardly happen": (LADDER | {"exchange_every": 300}, {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_tempered_is_refused(cause):
    sweep, tables = REFUSED[cause]
    with pytest.raises(InputError, match=cause):
        springs(sweep, **tables)
