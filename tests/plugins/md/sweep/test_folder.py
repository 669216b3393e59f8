"""Nothing in a sweep's folder is lost, and nothing damaged is taken for a result."""

import csv
import json
import os
import shutil
import signal
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pytest

from benchmarks.durability import sweeps as durability
from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.sweep import job as job_module
from tests.local_cluster import until
from tests.no_locks import refuse_locks
from tests.plugins.md.sweep.sweeps import RUN, read, write
from tests.plugins.md.sweep.test_released import V1

TABULATED = RUN.replace('potential = "lj"', 'potential = "table"\nfile = "lj.txt"')


def contents(folder):
    return {file.relative_to(folder): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def rows(folder, *columns):
    with (folder / "means.csv").open() as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def interrupt(settings, folder, device, **options):
    """Stops in the second half of the first point."""
    with closing(md.sweep_points(settings, folder, device=device, **options)) as job:
        next(results for results in job if results.points[0].fraction >= 0.5)


@pytest.fixture
def out(tmp_path, device):
    md.run_sweep(read(tmp_path, "temperature = [1, 2]"), tmp_path / "out", device=device)
    return tmp_path / "out"


def test_force_keeps_the_old_sweep_until_the_new_one_holds_a_result(tmp_path, out, device, femtolab):
    before = contents(out)
    failed = femtolab("md", "sweep", write(tmp_path, "pair.cutoff = [25]"), "-o", out, "--force")
    assert failed.returncode == 1 and "earlier results are kept" in failed.stderr
    assert contents(out) == before
    settings = read(tmp_path, "temperature = [1, 3]")
    interrupt(settings, out, device, force=True)
    assert before.items() <= contents(out).items()  # the new point has begun too

    points = md.run_sweep(settings, out, device=device, force=True).points
    assert [point.attempts for point in points] == [1, 1]
    assert rows(out, "temperature", "status") == [("1", "done"), ("3", "done")]
    assert sorted(out.glob("points/*.h5")) == [point.trajectory for point in points]
    assert len(contents(out)) == len(before)


@pytest.mark.parametrize("flag", ["--resume", "--force"])
def test_an_empty_index_is_made_again(tmp_path, out, femtolab, flag):
    (out / "sweep.json").write_text("")
    done = femtolab("md", "sweep", tmp_path / "sweep.toml", "-o", out, flag, "--json")
    assert (done.returncode, json.loads(done.stdout)["skipped"]) == (0, 2 * (flag == "--resume"))
    assert len(json.loads((out / "sweep.json").read_text())["points"]) == 2


@pytest.mark.parametrize("lacks_one", [False, True])
def test_a_folder_opens_without_its_index(tmp_path, device, lacks_one):
    sweep = "temperature = [2, 1]\ntrajectories = false\ntable = {density = [0.8, 0.7], seed = [1, 2]}"
    made = md.run_sweep(read(tmp_path, sweep, RUN.replace("160", "32")), tmp_path / "out", device=device)
    (tmp_path / "out/sweep.json").unlink()
    if lacks_one:
        next(tmp_path.glob(f"out/points/*{made.points[0].key}.json")).unlink()
    opened = md.open_sweep(tmp_path / "out")
    assert [(p.values, p.means) for p in opened.points] == [
        (p.values, p.means) for p in made.points[lacks_one:]
    ]
    assert list(opened.settings.points()) == [point.values for point in opened.points]
    assert lacks_one or opened.settings == made.settings


def test_a_changed_digit_or_a_swapped_record_is_no_result(tmp_path, out, device):
    true = md.open_sweep(out).points
    first, second = sorted(out.glob("points/*.json"))
    shutil.copy(first, second)
    first.write_text(first.read_text().replace(repr(true[0].means["pressure"]), "1.5"))
    assert [point.status for point in md.open_sweep(out).points] == ["waiting", "waiting"]
    again = md.run_sweep(read(tmp_path, "temperature = [1, 2]"), out, device=device, resume=True).points
    assert [point.means for point in again] == [pytest.approx(point.means, rel=1e-9) for point in true]


def test_earlier_rows_stay_and_say_what_they_are(tmp_path, out, device):
    def resume(sweep, run=RUN):
        md.run_sweep(read(tmp_path, sweep, run), out, device=device, resume=True)

    before = rows(out, "temperature", "status", "pressure_mean")
    resume("temperature = [3]")
    assert rows(out, "temperature", "status", "pressure_mean")[1:] == before
    resume("density = [0.7]")
    assert rows(out, "density", "temperature") == [("0.7", "1.0"), *(("0.8", t) for t in "123")]
    resume("temperature = [1]", RUN.replace("160", "80"))
    assert [status for (status,) in rows(out, "status")] == ["done"] + 4 * ["other settings"]
    assert rows(out, "pressure_mean")[1] == before[0][2:]


def test_a_moved_folder_goes_on_from_its_last_block(tmp_path, device):
    (here := tmp_path / "here").mkdir()
    r = np.linspace(0.6, 2.5, 200)
    np.savetxt(here / "lj.txt", np.column_stack([r, 4 * (r**-12 - r**-6)]))
    interrupt(read(here, "seed = [1]", TABULATED), here / "out", device)
    there = here.rename(tmp_path / "there")
    settings = md.open_sweep(there / "out").settings
    assert settings == md.SweepSettings.from_toml(there / "sweep.toml")
    seen = [
        results.points[0] for results in md.sweep_points(settings, there / "out", device=device, resume=True)
    ]
    assert seen[-1].status == "done" and min(point.fraction for point in seen if point.fraction) > 0.5


def test_a_folder_may_be_renamed_while_its_sweep_runs(tmp_path, device):
    with closing(md.sweep_points(read(tmp_path, "seed = [1, 2]"), tmp_path / "out", device=device)) as job:
        next(results for results in job if results.points[0].status == "done")
        (tmp_path / "out").rename(tmp_path / "kept")
        list(job)
    assert rows(tmp_path / "kept", "status") == [("done",)] * 2 and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        ("mkdir", "points/.*/drafts"),  # a trajectory's name is claimed
        ("utime", "*.h5"),  # its draft is begun
        ("replace", "*.h5"),  # it is put in place, on the writer's thread
        ("rmdir", "points/.*"),  # its claim is given up
        ("replace", "seed*.json"),
        ("replace", "means.csv"),
    ],
)
def test_a_folder_may_be_renamed_just_as_a_file_is_written(tmp_path, device, monkeypatch, call, pattern):
    out, kept, real = tmp_path / "out", tmp_path / "kept", getattr(os, call)

    def with_rename(path, *arguments, **options):
        if out.exists() and Path(path).resolve().match(pattern):
            out.rename(kept)
        real(path, *arguments, **options)

    monkeypatch.setattr(os, call, with_rename)
    md.run_sweep(read(tmp_path, "seed = [1, 2]", RUN.replace("160", "4")), out, device=device)
    assert rows(kept, "status") == [("done",)] * 2 and not out.exists() and not list(kept.rglob(".*"))
    for point in md.open_sweep(kept).points:
        with md.open_trajectory(point.trajectory) as trajectory:
            assert trajectory[-1].step == 16


def last_step_of(point):
    with md.open_trajectory(point.trajectory) as trajectory:
        return trajectory[-1].step


def test_trajectories_that_are_asked_for_later_are_completed_after_an_interruption(tmp_path, device):
    out = tmp_path / "out"
    (bare,) = md.run_sweep(read(tmp_path, "seed = [1]\ntrajectories = false"), out, device=device).points
    interrupt(settings := read(tmp_path, "seed = [1]"), out, device, resume=True)
    (between,) = md.open_sweep(out).points
    assert between.means == bare.means and between.trajectory is None
    assert last_step_of(*md.run_sweep(settings, out, device=device, resume=True).points) == 640


def test_a_longer_file_is_a_whole_trajectory_only_if_it_has_all_its_blocks(tmp_path, device):
    settings, out = read(tmp_path, "seed = [1]"), tmp_path / "out"
    (point,) = md.run_sweep(settings, out, device=device).points
    size = point.trajectory.stat().st_size
    point.trajectory.unlink()
    interrupt(settings, out, device, resume=True)
    os.truncate(point.trajectory, size + 2**17)  # the room that a kill in mid-commit leaves
    assert last_step_of(*md.run_sweep(settings, out, device=device, resume=True).points) == 640

    with md.Simulation.resume(point.trajectory, device=device) as longer:
        longer.extend(1)
        longer.run()
    (again,) = md.run_sweep(settings, out, device=device, resume=True).points
    assert (again.attempts, last_step_of(again)) == (0, 800) and again.means == pytest.approx(point.means)


@pytest.mark.parametrize("depth", [1, 2])
def test_points_do_not_run_with_an_input_that_has_changed_since_the_start(tmp_path, device, depth):
    def save_table(depth):
        r = np.linspace(0.6, 2.5, 200)
        np.savetxt(tmp_path / "lj.txt", np.column_stack([r, 4 * depth * (r**-12 - r**-6)]))

    save_table(1)
    settings = read(tmp_path, "system.cells = [[4, 4, 4], [4, 4, 5]]", TABULATED.replace("160", "4"))
    with closing(md.sweep_points(settings, tmp_path / "out", device=device)) as job:
        next(results for results in job if results.points[0].status == "done")
        save_table(depth)
        os.utime(tmp_path / "lj.txt", (0, 0))
        with pytest.raises(InputError, match=r"lj\.txt has changed") if depth > 1 else nullcontext():
            list(job)
    assert rows(tmp_path / "out", "status") == [("done",), ("waiting" if depth > 1 else "done",)]


def test_a_trajectory_that_cannot_be_continued_is_kept(tmp_path, device):
    interrupt(settings := read(tmp_path, "seed = [1]"), tmp_path / "out", device)
    (trajectory,) = tmp_path.glob("out/points/*.h5")
    trajectory.write_bytes(b"no longer a run")
    (point,) = md.run_sweep(settings, tmp_path / "out", device=device, resume=True).points
    assert point.status == "done" and "could not be continued" in point.notes[0]
    assert trajectory.with_suffix(".old1.h5").read_bytes() == b"no longer a run"


@pytest.mark.parametrize("has_locks", [True, False])
def test_of_two_sweeps_started_on_one_folder_one_is_refused(tmp_path, device, monkeypatch, has_locks):
    if not has_locks:
        refuse_locks(monkeypatch)
    monkeypatch.setattr(job_module, "_HEARTBEAT_SECONDS", 0)
    first, second, third = (
        md.sweep_points(read(tmp_path, f"seed = [{seed}]"), tmp_path / "out", device=device)
        for seed in (1, 2, 3)
    )
    assert [next(job).progress.stage for job in (first, second, third)] == ["Checking"] * 3
    next(results for results in first if results.points[0].fraction)
    with pytest.raises(InputError, match="Another sweep"):
        list(second)
    list(first)
    with pytest.raises(InputError, match="holds a sweep"):
        list(third)
    assert rows(tmp_path / "out", "seed", "status") == [("1", "done")]


def test_a_table_that_is_no_sweeps_is_not_replaced_unasked(tmp_path, out):
    (tmp_path / "means.csv").write_text("mine")
    with pytest.raises(InputError, match="no sweep's"):
        md.run_sweep(read(tmp_path, "seed = [1]"), tmp_path, resume=True)
    results = md.open_sweep(out)
    with pytest.raises(InputError, match="also the input"):
        results.save_csv(results.points[0].trajectory)
    assert (tmp_path / "means.csv").read_text() == "mine"


def test_a_version_1_folder_with_a_damaged_index_resumes_and_grows(tmp_path, device):
    out, settings = (
        shutil.copytree(V1 / "results", tmp_path / "out"),
        md.SweepSettings.from_toml(V1 / "sweep.toml"),
    )
    (out / "sweep.json").write_text("")
    with pytest.raises(InputError, match="--resume"):
        md.open_sweep(out)
    md.run_sweep(settings.replace(grid={"temperature": [2, 3]}), out, device=device, resume=True)
    assert rows(out, "temperature", "status") == [(t, "done") for t in "231"]
    assert rows(out, "pressure_mean")[2] == ("1.7597285931148945",)


def test_sigterm_leaves_no_hidden_file(tmp_path, out, femtolab_process):
    sweep = write(tmp_path, "seed = [1]", RUN.replace("timeblocks = 4", "timeblocks = 100000"))
    process = femtolab_process("md", "sweep", sweep, "-o", out, "--force")
    until(lambda: list(out.glob("points/seed*.h5")))
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(out.rglob(".*")) and len(md.open_sweep(out).points) == 2


def test_random_kills_and_tail_losses_cost_no_result(tmp_path):
    assert durability.kills(2, 1, tmp_path) + durability.tail_losses(10, 1, tmp_path) == []
