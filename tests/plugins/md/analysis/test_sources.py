"""An analysis gives the same whether its frames are on the device, on the host or read ahead from a file."""

import threading
from dataclasses import fields, replace

import h5py
import numpy as np
import pytest

from femtolab.compute import Device
from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.analysis import Currents, Msd, Profile, Rdf, StructureFactor, Vacf, analyze
from femtolab.plugins.md.analysis.kernels import Kernels
from femtolab.plugins.md.model.device_frame import place_of
from femtolab.plugins.md.model.frame import Box, Frame
from femtolab.plugins.md.trajectory import read_ahead
from femtolab.plugins.md.trajectory.h5md import layout as layout_module
from femtolab.plugins.md.trajectory.h5md.elements import Element
from femtolab.plugins.md.trajectory.h5md.layout import Layout
from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter
from femtolab.plugins.md.viewmodel.analyses import OfFrames
from femtolab.plugins.md.viewmodel.history import History
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem
from tests.plugins.md.analysis.feeding import analysed, frames_of, gas, random_walk, result_of

KINDS = (
    Rdf(range=2.5, bins=5),
    StructureFactor(range=4, bins=4),
    Msd(),
    Vacf(),
    Profile(axis="z", bins=3),
    Currents(q=2),
)


def assert_same(one, other, **close):
    assert [column.name for column in one.columns] == [column.name for column in other.columns]
    for column in one.columns:
        assert column.values == pytest.approx(other[column.name], nan_ok=True, **close), column.name


@pytest.mark.kernels
@pytest.mark.parametrize(("centre", "precision"), [(0, "single"), (300, "double")])
def test_a_runs_frames_are_analysed_where_they_lie(device, centre, precision):
    if precision == "double" and not device.has_float64:
        precision, centre = "single", 3
    random = np.random.default_rng(0)
    box = Box.centred([[6, 0, 0], [2, 7, 0], [-1, 1, 8]], centre)
    start = md.Configuration(
        random.random((300, 3)) @ box.matrix + box.origin,
        box,
        velocities=random.normal(size=(300, 3)) * 3,
        types=random.integers(2, size=300),
        type_names="AB",
    )
    run = md.Run(timeblocks=5, steps_per_timeblock=20, precision=precision)
    simulation = md.Simulation(
        start, [], md.NVE(), run, save=md.Save(every=10), device=device, output="memory"
    )
    accumulators, on_host = [settings.start(device) for settings in KINDS], []
    for burst in simulation.run_bursts():
        for frame, twin in zip(burst.frames(), burst.frames(), strict=True):
            for accumulator in accumulators:
                accumulator.add(frame)
            on_host.append(Frame(*(getattr(twin, field.name) for field in fields(twin))))
    assert len(on_host) == 10 and on_host[-1].images.any()
    assert all(place_of(frame, name) is not None for name in ("positions", "images", "velocities"))
    for settings, accumulator in zip(KINDS, accumulators, strict=True):
        assert_same(accumulator.result(), result_of(settings, on_host, device, False), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("scale", [1e-10, 1, 1e4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, ">f8"])
def test_far_images_and_origins_in_any_unit_keep_their_digits(device, scale, dtype):
    random, matrix = np.random.default_rng(0), np.array([[7.1, 0, 0], [2.3, 6.7, 0], [-1.9, 1.3, 8.3]])
    box = Box.centred(matrix * scale, 3.3 * scale)
    paths = (random_walk(1500, 3, hop=1e-3) + random.integers(-(10**5), 10**5, (1500, 3)) @ matrix) * scale
    frames = [
        Frame(x.astype(dtype), box, np.arange(1500) % 2, ("A", "B"), step, images=images)
        for step, (x, images) in enumerate(map(box.wrap, paths))
    ]
    moves = np.diff([frame.unwrapped() for frame in frames], axis=0)[:, 1::2]
    found = result_of(Msd(remove_drift=False), frames, device)["msd_B"][0]
    assert found / np.square(moves).sum(axis=-1).mean() == pytest.approx(1, rel=2e-6)


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "_LEAST_PARTICLES", 1)
    monkeypatch.setattr(Device, "is_gpu", True)  # so that the readers send the frames
    paths = random_walk(400, 12)
    frames = [replace(frame, velocities=frame.positions[::-1]) for frame in frames_of(paths)]
    layout = Layout(("image", "velocity"), np.float64, centred=False)
    with TrajectoryWriter.create(tmp_path / "walk.h5", frames[0], layout) as writer:
        for block, frame in enumerate(frames, 1):
            writer.append([frame])
            writer.commit(block)
    return tmp_path / "walk.h5", frames


def readers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("reader")]


def test_frames_that_are_read_ahead_come_whole_and_in_order(device, recorded):
    path, frames = recorded
    for settings in (*KINDS, Rdf(range=2.5, bins=5, select="vx > 4")):
        settings = settings.replace(first_step=2, units="reduced")
        assert_same(
            analysed(path, settings, device, every=2), result_of(settings, frames[::2], device), rel=1e-12
        )
    job = analyze(path, "rdf", device)
    assert [next(job).progress.done for _ in range(3)] == [1, 2, 3] and readers()
    job.close()
    assert not readers()


def test_the_readers_send_frames_to_the_device_unless_they_are_not_finite(device, recorded, monkeypatch):
    path, frames = recorded
    sent, send = [], Kernels.sent
    monkeypatch.setattr(Kernels, "sent", lambda own, *given: sent.append(given[0]) or send(own, *given))
    assert analysed(path, "msd", device).samples == 12 and sent == ["positions", "images"]  # the first's

    frames[7].positions[3, 1] = np.inf
    with TrajectoryWriter.create(path, frames[0], Layout(("image",), np.float64, centred=False)) as writer:
        writer.append(frames)
        writer.commit(1)
    with pytest.raises(InputError, match="step 7 has positions that are not finite"):
        analysed(path, "msd", device)


def test_large_rows_are_read_past_hdf5_and_damage_in_them_is_still_named(tmp_path, monkeypatch):
    monkeypatch.setattr(layout_module, "_LARGE_CHUNK_BYTES", 2**17)  # several chunks to a row, the last short
    frames = list(frames_of(random_walk(16_385, 4)))
    layout = Layout(("image",), np.float64, centred=False)
    with TrajectoryWriter.create(path := tmp_path / "walk.h5", frames[0], layout) as writer:
        for block, frame in enumerate(frames, 1):
            writer.append([frame])
            writer.commit(block)
    with h5py.File(path) as file:
        address = file["particles/all/position/value"].id.get_chunk_info_by_coord((2, 0, 0)).byte_offset
    with path.open("r+b") as file:
        file.seek(address + 100)
        file.write(b"damage")
    with md.open_trajectory(path) as trajectory:
        asked, at = [], Element.at
        monkeypatch.setattr(
            Element, "at", lambda own, *given, **k: asked.append(own.shape) or at(own, *given, **k)
        )
        for index, frame in read_ahead.read_ahead(trajectory, [0, 1, 3], ["images"]):
            np.testing.assert_array_equal(frame.positions, frames[index].positions)
            np.testing.assert_array_equal(frame.images, frames[index].images)
        assert asked and (16_385, 3) not in asked
        with pytest.raises(InputError, match="checksum of frame 2"):
            list(read_ahead.read_ahead(trajectory, range(4), ()))


def test_damage_is_named_at_its_frame_by_the_analyses_that_read_it(device, recorded):
    path, _ = recorded
    with h5py.File(path) as file:
        address = file["particles/all/velocity/value"].id.get_chunk_info(6).byte_offset
    with path.open("r+b") as file:
        file.seek(address + 100)
        file.write(b"damage")
    assert analysed(path, "msd", device).samples == 12
    done = []
    with pytest.raises(InputError, match="checksum of frame 6"):
        for result in analyze(path, "vacf", device):
            done.append(result.progress.done)
    assert done == [1, 2, 3, 4, 5, 6] and not readers()


def test_the_window_keeps_buffers_and_nothing_else_from_frame_to_frame(device):
    frames = [
        gas([5, 6, 7], 200, kinds=3),
        gas([5, 6, 7], 200, 1),
        gas([5, 6, 7], 200, 1),
        gas([6, 6], 900, 2),
    ]
    window, system = OfFrames(), ViewedSystem(frames[0], None)
    for settings in (Rdf(bins=9), StructureFactor(range=4, bins=4), Profile(bins=3)):
        for frame in frames:
            result, _ = window.analyse(frame, settings, system, History(None, {}), device)
            assert_same(result, result_of(settings, [frame], device), rel=1e-12)


def test_arrays_that_a_script_changes_in_place_are_taken_as_they_are(device):
    frame, accumulator = gas([5, 6, 7], 200), Rdf(bins=9).start(device)
    before = replace(frame, types=frame.types.copy())
    accumulator.add(frame)
    frame.types[:150] = 1
    accumulator.add(after := replace(frame, step=1))
    assert_same(accumulator.result(), result_of(Rdf(bins=9), [before, after], device), rel=1e-12)
