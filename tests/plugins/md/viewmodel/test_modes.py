"""The workspace's model, with workers that answer when the test says so. No Qt is involved."""

import itertools
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from femtolab.errors import InputError
from femtolab.plugins.md import RunSettings
from femtolab.plugins.md.analysis import ANALYSES
from femtolab.plugins.md.viewmodel.analyses import Analyses
from femtolab.plugins.md.viewmodel.dynamics import DynamicsModel
from femtolab.plugins.md.viewmodel.events import Event
from femtolab.plugins.md.viewmodel.forecast import Forecast
from femtolab.plugins.md.viewmodel.live_run import new_run
from femtolab.plugins.md.viewmodel.modes import Live, Replay
from femtolab.plugins.md.viewmodel.preview import Preview

LANGEVIN = {"kind": "langevin", "temperature": 1.8}


def settings(cells=4, integrator=LANGEVIN, **tables):
    system = {"lattice": "fcc", "cells": [cells] * 3, "density": 0.9}
    run = {"timeblocks": 2, "steps_per_timeblock": 16}
    given = {"system": system, "pair": [{"potential": "lj"}], "integrator": integrator, "run": run}
    return RunSettings.from_dict(given | tables)


class Worker:
    def __init__(self):
        self.result, self.job, self.busy = Event(), None, False

    def submit(self, work):
        self.start(work() for _ in range(1))

    def start(self, results):
        self.job, self.busy = results, True

    def abandon(self):
        self.job, self.busy = None, False

    def answer(self):
        """Deliver the next result, if any is wanted."""
        try:
            for result in itertools.islice(self.job or (), 1):
                self.result.emit(result)
        finally:
            self.busy = False


class Bench:
    def __init__(self, device):
        self.device = device
        self.single, self.whole, self.previews, self.files, self.watcher = (Worker() for _ in range(5))
        self.analyses = Analyses(device, self.single, self.whole)
        self.model = DynamicsModel(settings(), self.analyses, self.previews, self.files, self.watcher)
        self.model.show_start()
        self.previews.answer()

    def edit(self, new):
        self.model.edit(new)
        self.previews.answer()

    def open(self, path, timeline=None):
        self.model.open_file(path, timeline)
        self.files.answer()

    def run(self, path=None):
        run = new_run(self.model.settings, self.device, path)
        self.model.begin_run(run)
        try:
            for update in run.updates():
                self.model.take_update(update)
        finally:
            self.model.end_run({"frame": 99})


@pytest.fixture
def bench(device):
    return Bench(device)


@pytest.fixture
def pair(tmp_path):
    frames = (f'2\nLattice="9 0 0 0 9 0 0 0 9"\nA 0 0 0\nA {x} 0 0\n' for x in (1.5, 2.5))
    (path := tmp_path / "pair.xyz").write_text("".join(frames))
    return path


def test_the_model_works_where_qt_cannot_be_imported():
    script = "import sys; sys.modules['PySide6'] = None; import femtolab.plugins.md.viewmodel.dynamics"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_recorded_run_goes_from_preview_through_live_to_replay(bench, tmp_path):
    model, modes, path = bench.model, [], tmp_path / "run.h5"
    model.mode_changed.connect(lambda: modes.append(type(model.mode)))
    assert isinstance(model.mode, Preview) and model.path is None
    bench.run(path)
    assert (model.mode.frame.step, model.mode.is_running, model.path) == (32, False, path)
    bench.files.answer()
    assert model.waiting_timeline == {"frame": 99}
    bench.watcher.answer()
    assert model.mode.extent.steps.tolist() == [0, 16, 32]
    assert (model.waiting_timeline, model.converged) == (None, None)
    model.close_file()
    assert model.files_in_use() == [] and bench.watcher.job is None
    bench.previews.answer()
    assert modes == [Live, Replay, type(None), Preview]


def test_the_newest_wish_decides_between_a_preview_and_a_file(bench, pair):
    model = bench.model
    model.open_file(pair)
    bench.edit(settings(cells=3))
    bench.files.answer()
    assert (len(model.mode.system.first), model.path) == (108, None)
    model.edit(settings(cells=2))
    bench.open(pair)
    bench.previews.answer()
    assert model.file.path == pair and model.forecast.settings == settings(cells=2)


def test_a_bad_file_and_a_refused_run_leave_the_open_file(bench, pair, tmp_path):
    bench.open(pair)
    replay = bench.model.mode
    with pytest.raises((InputError, OSError)):
        bench.open(tmp_path / "absent.h5", {"frame": 3})
    assert (bench.model.path, bench.model.waiting_timeline) == (pair, None)
    bench.edit(settings(integrator={"kind": "nve"}))
    assert "start from rest" in bench.model.forecast.refusal
    with pytest.raises(InputError, match="start from rest"):
        bench.run()
    assert bench.model.mode is replay and bench.model.run is None


def test_an_edit_during_a_run_sets_its_temperature_and_is_looked_at_afterwards(bench, device):
    model, run = bench.model, new_run(settings(), device, None)
    model.begin_run(run)
    bench.edit(settings(integrator=LANGEVIN | {"temperature": 0.5}))
    assert run.temperature == 0.5 and model.forecast.taken["system.temperature"]["value"] == 1.8
    model.end_run()
    bench.previews.answer()
    assert model.forecast.taken["system.temperature"]["value"] == 0.5


def test_an_average_after_a_new_temperature_has_none_of_the_blocks_that_were_under_way(device):
    given = settings(run={"timeblocks": 10**4, "steps_per_timeblock": 2}, save={"scalars_every": 1})
    run, fed = new_run(given, device, None), []

    def change_as_a_burst_begins():
        if not run.probe:
            run.temperature = 0.5
            run.probe = SimpleNamespace(needs_every_block=False, feed=lambda rows, *_: fed.extend(rows.steps))
        return False

    run.is_stepping = change_as_a_burst_begins
    with closing(run.updates()) as updates:
        next(update for update in updates if fed and run.history.marks)
    assert fed[0] == max(run.history.marks) + 1


def test_placeholders_count_entries_from_0_and_say_automatic_until_a_value_is_known():
    pairs = [{"potential": "lj", "cutoff": 2}, {"potential": "lj", "sigma": 1.2}]
    texts = Forecast.of(settings(pair=pairs)).placeholders()
    assert (texts["pair.1.cutoff"], texts["system.temperature"]) == ("3", "1.8")
    assert "system.polydispersity" not in texts
    refused = Forecast.of(settings(run={"units": "metal"}))
    assert refused.refusal and refused.placeholders()["integrator.dt"] == "automatic"
    huge = Forecast.of(settings(cells=101, run={"units": "real"}))
    assert (huge.preview, huge.refusal, huge.units.name) == (None, "", "real")


def test_an_analysis_is_of_the_frame_shown_and_never_of_the_system_before(bench, pair):
    analyses, before = bench.analyses, bench.model.mode.system
    analyses.set_kinds(ANALYSES)
    analyses.set_frame(before, before.first)
    analyses.analyse_frame(is_playing=False)
    bench.open(pair)
    analyses.set_frame(before, before.first)
    analyses.analyse_frame(is_playing=False)
    bench.single.answer()
    assert analyses.outcome == ""
    system = bench.model.mode.system
    analyses.set_frame(system, system.trajectory[1])
    analyses.analyse_frame(is_playing=False)
    bench.single.answer()
    assert analyses.outcome.summary["peak_r"] == pytest.approx(2.5, abs=0.1)


def test_an_average_needs_a_run_or_a_file_and_outlasts_the_run(bench):
    analyses = bench.analyses
    analyses.restore_state(state := {"name": "thermo", "average": False, "settings": {}})
    assert analyses.save_state() == state
    analyses.set_kinds(ANALYSES)
    assert analyses.save_state() == state and analyses.averages and "Press Run" in analyses.outcome
    bench.run()
    assert analyses.outcome.summary["density"] == pytest.approx(0.9)
    with pytest.raises(InputError, match="bins"):
        analyses.restore_state({"name": "rdf", "settings": {"rdf": {"bins": -1}}})
    assert analyses.analysis.name == "rdf"
