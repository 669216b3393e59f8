"""Both plugins on one real cluster, which loses a worker in each sweep."""

import json
import shutil
from contextlib import closing
from importlib.util import find_spec

import pytest

from femtolab.compute.cluster import Desk, Seat
from femtolab.plugins import md, tuner
from femtolab.plugins.md.sweep import remote
from tests.local_cluster import local_cluster, until
from tests.plugins.md.sampling.test_tempering import LADDER, springs
from tests.plugins.md.sweep.sweeps import RUN, read, write
from tests.plugins.tuner.problems import QUICK, ScriptedWorkload, write_bowl

SHORT = RUN.replace("160", "4")
KERNEL = """#include "parts/factor.h"
kernel void scale(global float *y, global const float *x) {
    y[get_global_id(0)] = (FACTOR + wrong) * x[get_global_id(0)];
}
"""
PROBLEM = """
[target]
kind = "opencl"
file = "scale.cl"
name = "scale"
problem_size = [256]
[parameters]
block_size_x = [16, 32]
wrong = [0, 1]
[measurement]
repeats = 2
finalists = 0
[[arguments]]
name = "y"
kind = "output"
size = 256
expected = "3 * i"
[[arguments]]
name = "x"
size = 256
value = "i"
"""


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask")) as started:
        started.hosts = dict(zip(["a", "b", "c"], started.add_workers("a", "b", "c"), strict=True))
        yield started


@pytest.mark.thorough
def test_each_worker_runs_its_points_together(dask, tmp_path, device):
    settings = read(tmp_path, "seed = [1, 2, 3, 4, 5, 6]", RUN.replace("timeblocks = 4", "timeblocks = 12"))
    seen = list(md.sweep_points(settings, scheduler=dask.address))
    running = [[point.device for point in each.points if point.status == "running"] for each in seen]
    assert any(len(devices) > len(set(devices)) for devices in running)
    assert len({point.device for point in seen[-1].points}) > 1
    (here,) = md.run_sweep(settings.replace(grid={"seed": [6]}), device=device).points
    assert seen[-1].points[5].means == pytest.approx(here.means, rel=1e-9)


@pytest.mark.thorough
def test_a_point_on_a_worker_can_be_watched(dask, tmp_path):
    """A short one could end before its worker has heard of the watch."""
    settings = read(tmp_path, "seed = [1, 2, 3, 4]", RUN.replace("timeblocks = 4", "timeblocks = 10000"))
    with closing(md.sweep_points(settings, scheduler=dask.address, watch=lambda: 0)) as job:
        watched, *others = next(each.points for each in job if each.points[0].snapshot)
    assert len(watched.snapshot) == 256 and not any(point.snapshot for point in others)


@pytest.mark.thorough
def test_a_ladder_stays_on_one_worker(dask, tmp_path, device):
    settings = springs(LADDER | {"seed": [1, 2]})
    results = md.run_sweep(settings, tmp_path, scheduler=dask.address)
    assert results.ladders == md.run_sweep(settings, device=device).ladders
    assert all(point.trajectory.exists() for point in results.points)


@pytest.mark.parametrize("moment", ["send", "Output", "fetch", "_read"])
def test_a_folder_may_be_renamed_as_its_files_travel(dask, tmp_path, device, monkeypatch, moment):
    out, kept, settings = tmp_path / "out", tmp_path / "kept", read(tmp_path, "seed = [1]", SHORT)
    (whole,) = md.run_sweep(settings, out, device=device).points
    whole.trajectory.write_bytes(b"no longer a run")
    owner, name = {"Output": (remote, moment), "_read": (Seat, "call")}.get(moment, (Seat, moment))
    real = getattr(owner, name)

    def with_rename(*arguments, **options):
        if not kept.exists() and (name == moment or Desk._read in arguments):
            out.rename(kept)
            (out / "points").mkdir(parents=True)  # as another sweep would
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, with_rename)
    (point,) = md.run_sweep(settings, out, scheduler=dask.address, resume=True).points
    assert point.status == "done" and point.means == pytest.approx(whole.means, rel=1e-9)
    assert list(out.rglob("*")) == [out / "points"] and not list(kept.rglob(".*"))
    assert point.trajectory.with_suffix(".old1.h5").read_bytes() == b"no longer a run"
    with md.open_trajectory(md.open_sweep(kept).points[0].trajectory) as trajectory:
        assert trajectory[-1].step == 16


def test_a_killed_workers_point_is_run_again(dask, tmp_path, device, femtolab):
    start = md.run_sweep(read(tmp_path, "seed = [1]"), tmp_path / "start", device=device).points[0].trajectory
    shutil.copy(start, tmp_path / "start.h5")
    run = '[system]\nfile = "start.h5"\n' + RUN[RUN.index("[[pair]]") :]
    sweep = "integrator.dt = [0.005, 0.09, 0.004, 0.003]"
    settings, victim = read(tmp_path, sweep, run), None
    for results in md.sweep_points(settings, tmp_path / "out", scheduler=dask.address):
        if victim is None and results.points[0].status == "running":
            victim = dask.hosts.pop(results.points[0].device.partition(":")[0])
            victim.kill()
    assert [point.status for point in results.points] == ["done", "failed", "done", "done"]
    assert results.points[0].attempts == 2
    for there, here in zip(results.points, md.run_sweep(settings, device=device).points, strict=True):
        assert there.means == pytest.approx(here.means, rel=1e-9) and there.key == here.key
    with md.open_trajectory(results.points[0].trajectory) as trajectory:
        assert trajectory.steps[-1] == 640
        assert "inputs" in trajectory.settings["system"]["file"]  # the worker read its own copy

    flags = "--scheduler", dask.file, "--resume", "--json"
    again = femtolab("md", "sweep", write(tmp_path, sweep, run), "-o", tmp_path / "out", *flags)
    assert [point["attempts"] for point in json.loads(again.stdout)["points"]] == [0, 1, 0, 0]


def test_a_kernel_is_tuned_with_its_included_file(dask, tmp_path, femtolab, device):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "factor.h").write_text("#define FACTOR 3\n")
    (tmp_path / "scale.cl").write_text(KERNEL)
    (tmp_path / "problem.toml").write_text(PROBLEM)
    arguments = "tune", "run", tmp_path / "problem.toml", "-o", tmp_path / "results.json", "--json"
    report = json.loads(femtolab(*arguments, "--scheduler", dask.address).stdout)
    assert (report["trials"], report["best"]["wrong"], report["device"]) == (4, 0, device.name)
    trials = tuner.load_results(tmp_path / "results.json").trials
    assert all((trial.status == "ok") != trial.configuration["wrong"] for trial in trials)
    # The devices are alike, so this machine can take the results up.
    assert json.loads(femtolab(*arguments, "--resume").stdout)["value"] == report["value"]

    replay = "tune", "run", write_bowl(tmp_path / "bowl.csv"), "-o", tmp_path / "bowl.json"
    assert "needs no cluster" in femtolab(*replay, "--scheduler", dask.address).stderr


@pytest.mark.skipif(not find_spec("PySide6"), reason="Qt is not installed")
def test_a_workload_is_tuned_from_the_window(dask, qtbot, window):
    from tests.app.gui.actions import press, type_into

    workspace = window.show_workspace("tuner")
    window.open_workspaces()["md"].workload = lambda: ScriptedWorkload([3.0, 1.0])
    target = {"kind": "workload", "name": "md", "current": True}
    workspace.set_problem(tuner.Problem.from_dict({"target": target, "measurement": QUICK}))
    type_into(workspace.panel.scheduler.line, str(dask.folder / "gone.json"))
    with qtbot.waitSignal(workspace.job.ended, timeout=60_000):
        press(window, "Run")
    assert "scheduler file" in window.banner.label.text()
    type_into(workspace.panel.scheduler.line, dask.address)
    with qtbot.waitSignal(workspace.job.ended, timeout=120_000):
        press(window, "Run")
    assert workspace.shown.results.best == {"plan": 1}


def test_a_killed_workers_trial_is_run_again(dask, tmp_path):
    """The first trial to run names its worker, and waits to be killed with it."""
    mark = tmp_path / "worker"
    script = tmp_path / "cost.sh"
    script.write_text(
        f'#!/bin/sh\nif mkdir "{mark}"; then pwd > "{mark}/x"; mv "{mark}/x" "{mark}/folder"; sleep 100; fi\n'
        'echo "cost $(($1 * $(cat $2)))"\n'
    )
    script.chmod(0o755)
    (tmp_path / "factor.txt").write_text("10")
    target = {"kind": "command", "command": "./cost.sh {x} factor.txt", "folder": tmp_path}
    target |= {"measure": "output", "pattern": r"cost (\d+)"}
    problem = tuner.Problem.from_dict(
        {"target": target, "parameters": {"x": [1, 2, 3]}, "measurement": QUICK}
    )
    killed = False
    for results in tuner.sweep(problem, scheduler=dask.address):  # noqa: B007
        if not killed and (mark / "folder").exists():
            dask.worker_with((mark / "folder").read_text()).kill()
            killed = True
    assert killed and sorted(trial.values["time"] for trial in results.trials) == [10, 20, 30]
    until(lambda: sum(worker.poll() is None for worker in dask.hosts.values()) == len(dask.hosts) - 1)
