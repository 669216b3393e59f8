import csv
import json
import shutil
import tomllib
from contextlib import closing

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.run.completion import completed
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.sweep import job as job_module
from femtolab.plugins.md.sweep.axes import unit_of
from femtolab.plugins.md.sweep.batching import Batcher
from tests.plugins.md.sweep.sweeps import RUN, read, write


def test_means_and_errors_are_those_of_the_kept_blocks(tmp_path, device):
    run = RUN.replace("160", "256")
    results = md.run_sweep(
        read(tmp_path, "temperature = [1, 2]\ndiscard = 2", run), tmp_path / "out", device=device
    )
    for point in results.points:
        with md.open_trajectory(point.trajectory) as trajectory:
            pressure = trajectory.observables["pressure"]
            assert trajectory.settings["integrator"]["temperature"] == point.values["temperature"]
        kept = pressure.values[pressure.steps > 512].astype(float)
        blocks = kept.reshape(16, 2).mean(axis=1)
        assert point.means["pressure"] == pytest.approx(kept.mean(), rel=1e-9)
        deviations = blocks - blocks.mean()
        memory = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
        widening = ((1 + memory) / (1 - memory)) ** 0.5 if memory > 0.5 else 1
        assert point.errors["pressure"] == pytest.approx(widening * blocks.std(ddof=1) / 4, rel=1e-6)
        assert point.means["temperature"] == pytest.approx(point.values["temperature"], rel=0.1)
    with (tmp_path / "out" / "means.csv").open() as file:
        rows = [(float(row["temperature"]), float(row["pressure_mean"])) for row in csv.DictReader(file)]
    assert rows == [(point.values["temperature"], point.means["pressure"]) for point in results.points]
    assert [p.means for p in md.open_sweep(tmp_path / "out").points] == [p.means for p in results.points]


def test_the_means_begin_after_stages_that_take_a_length_of_their_own(tmp_path):
    rows = "".join(f"1 {x} {y} 0\n" for x in range(7) for y in range(7))
    (tmp_path / "flat.xyz").write_text(f'49\nLattice="7 0 0 0 7 0 0 0 0" pbc="T T F"\n{rows}')
    fire = {"integrator": {"kind": "fire"}}
    tables = tomllib.loads(RUN) | {
        "system": {"file": tmp_path / "flat.xyz"},
        "stage": [fire | {"probe_strain": 0.001}, fire | {"strain": {"xx": 0.01}, "timeblocks": 1}, {}],
        "sweep": {"temperature": [1]},
    }
    sweep = job_module._Sweep(md.SweepSettings.from_dict(tables), None, lambda: None)
    list(sweep.check())
    (task,) = sweep.tasks
    whole = completed(Protocol.from_settings(task.run), task.run.system.configuration())
    assert task.first_step == whole.resolved_stages[-1].first_step + 1 == 800_001
    assert task.steps == whole.last_step and unit_of("density", task.run) == "σ⁻²"


def test_points_that_run_together_have_the_bits_that_they_have_alone(tmp_path, device):
    seen = list(md.sweep_points(read(tmp_path, "temperature = [1, 2]"), device=device, watch=lambda: 1))
    assert any(all(point.status == "running" and point.fraction for point in each.points) for each in seen)
    assert any(each.points[1].snapshot for each in seen) and not any(each.points[0].snapshot for each in seen)
    (alone,) = md.run_sweep(read(tmp_path, "temperature = [2]"), device=device).points
    assert seen[-1].points[1].means == pytest.approx(alone.means, rel=1e-12)


def test_batches_are_of_one_size_and_leave_out_large_points_and_plans_of_their_own(tmp_path):
    small = read(tmp_path, "seed = [1]").base
    other, large = (small.replace(system=small.system.replace(cells=(n, n, n))) for n in (5, 17))
    planned = small.replace(plan=md.ComputePlan(skin=0.3))
    batcher = Batcher([small, other, large, small, planned, small, large, other, planned], range(9))
    assert [batcher.take(132, True) for _ in range(6)] == [[0, 3, 5], [1, 7], [2], [4], [6], [8]]
    batcher = Batcher([small] * 9, range(9))
    assert [batcher.take(1, True), batcher.take(132, True, takers=2)] == [[0, 1, 2, 3], [4, 5, 6]]
    batcher.take_back([4, 5])  # one of them may have killed its worker
    assert [batcher.take(132, True) for _ in range(4)] == [[4], [5], [7, 8], []]


def test_the_command_survives_a_failure_resumes_and_replaces(tmp_path, femtolab):
    out = tmp_path / "out"

    def sweep(text, *flags):
        return femtolab("md", "sweep", write(tmp_path, text), "-o", out, *flags)

    first = sweep("integrator.dt = [0.005, 0.09, 0.004]", "--json")
    report = json.loads(first.stdout)
    assert first.returncode == 1 and "1 of 3 points failed" in first.stderr
    assert [point["status"] for point in report["points"]] == ["done", "failed", "done"]
    assert "time step" in report["points"][1]["notes"][0]

    refused = sweep("integrator.dt = [0.005]")
    assert refused.returncode and "--resume" in refused.stderr
    # Another order, another point and another axis: the same runs are still found.
    again = sweep("seed = [1]\nintegrator.dt = [0.004, 0.003, 0.005]", "--resume", "--json")
    points = json.loads(again.stdout)["points"]
    assert again.returncode == 0 and [point["attempts"] for point in points] == [0, 1, 0]
    assert points[2]["means"] == report["points"][0]["means"]

    (out / "points" / "notes.txt").write_text("mine")
    replaced = sweep("integrator.dt = [0.005]\ntrajectories = false", "--force")
    assert "Done: 1 of 1." in replaced.stdout and "±" in replaced.stdout
    assert sorted(file.suffix for file in (out / "points").iterdir()) == [".json", ".txt"]


def test_an_interrupted_point_goes_on_from_its_last_block(tmp_path, device):
    settings = read(tmp_path, "temperature = [1.5]")
    with closing(md.sweep_points(settings, tmp_path / "out", device=device)) as job:
        next(results for results in job if results.points[0].fraction >= 0.5)
        with pytest.raises(InputError, match="Another sweep"):
            md.run_sweep(settings, tmp_path / "out", resume=True)
    steps = [
        results.points[0]
        for results in md.sweep_points(settings, tmp_path / "out", device=device, resume=True)
    ]
    assert min(point.fraction for point in steps if point.fraction) > 0.5
    (whole,) = md.run_sweep(settings, device=device).points
    assert steps[-1].means == pytest.approx(whole.means, rel=1e-9)


def test_a_changed_run_or_input_or_a_damaged_record_is_run_again(tmp_path, device):
    out = tmp_path / "out"
    starts = md.run_sweep(read(tmp_path, "seed = [1, 2]"), tmp_path / "starts", device=device).points
    shutil.copy(starts[0].trajectory, tmp_path / "start.h5")
    run = '[system]\nfile = "start.h5"\n' + RUN[RUN.index("[[pair]]") :]

    def attempts(sweep="seed = [1]", run=run):
        return md.run_sweep(read(tmp_path, sweep, run), out, device=device, resume=True).points[0].attempts

    assert [attempts(), attempts()] == [1, 0]
    next(out.glob("points/*.json")).write_text('{"format": "femtolab md sw')
    assert [attempts(), attempts(), attempts("seed = [1]\ndiscard = 3")] == [1, 0, 1]
    shutil.copy(starts[1].trajectory, tmp_path / "start.h5")
    assert attempts() == 1

    index = json.loads((out / "sweep.json").read_text())
    (out / "sweep.json").write_text(json.dumps(index | {"version": 3}))
    with pytest.raises(InputError, match="newer femtolab"):
        attempts()
    inside = run.replace("start.h5", str(starts[0].trajectory))
    with pytest.raises(InputError, match="is an input"):
        md.run_sweep(read(tmp_path, "seed = [1]", inside), tmp_path / "starts", force=True)
    assert starts[0].trajectory.exists()


def test_runs_that_differ_only_in_a_kind_have_different_keys(tmp_path):
    potentials = 'pair.1 = [{potential = "lj"}, {potential = "wca"}]'
    settings = read(tmp_path, f'integrator.kind = ["nvt", "bussi"]\n{potentials}')
    with closing(md.sweep_points(settings)) as job:
        checked = next(results for results in job if results.progress.stage != "Checking")
    assert len({point.key for point in checked.points}) == 4


def test_checking_the_points_can_be_cancelled(tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "_HEARTBEAT_SECONDS", 0)
    with closing(md.sweep_points(read(tmp_path, "temperature = [1, 2, -1]"), tmp_path / "out")) as job:
        assert [(r.progress.stage, r.progress.done) for r in (next(job), next(job))] == [
            ("Checking", 1),
            ("Checking", 2),
        ]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sweep", "flags", "cause"),
    [
        ("temperature = [1, -1]", [], "At temperature = -1"),
        ("temperature = [1, 1.0]", [], "the same run"),
        ("run.timeblocks = [4, 2]\ndiscard = 3", [], "At run.timeblocks = 2"),
        ('system.topology = ["gone.data"]', [], "gone.data"),
        ("seed = [1]", ["--device", "no such card"], "No device matches"),
        ("seed = [1]", ["--scheduler", ""], "scheduler"),
        ("seed = [1]", ["--resume", "--force"], "not both"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, femtolab, sweep, flags, cause):
    result = femtolab("md", "sweep", write(tmp_path, sweep), "-o", tmp_path / "out", *flags)
    assert result.returncode and cause in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_too_little_data_gives_no_error_bar(tmp_path, device):
    (one,) = md.run_sweep(read(tmp_path, "save.scalars_every = [1000]\ndiscard = 3"), device=device).points
    assert np.isnan(one.errors["pressure"]) and one.to_dict()["errors"]["pressure"] is None
