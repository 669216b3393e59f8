from dataclasses import replace

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.md.analysis import Msd, NonGaussian, Overlap, SelfScattering, Source, Vacf, analyze
from femtolab.plugins.md.model.frame import Box, Frame
from tests.plugins.md.analysis.feeding import frames_of, random_walk, result_of

LOGARITHMIC = (12 * np.arange(6)[:, None] + [0, 1, 2, 4, 8]).ravel()


def diffusing(steps, count=60, matrix=(3, 4, 5), start=0.0, hop=0.1):
    """Frames of a random walk with D = 100 hop², and its unwrapped positions by step."""
    random, box, steps = np.random.default_rng(0), Box.centred(matrix), np.array(steps)
    shape = (len(steps), count, len(box.matrix))
    walk = start + np.cumsum(
        random.normal(size=shape) * hop * np.sqrt(np.diff(steps, prepend=-1))[:, None, None], 0
    )
    types = (np.arange(count) % 3 == 0).astype(np.int32)
    frames = []
    for step, place in zip(steps.tolist(), walk, strict=True):
        positions, images = box.wrap(place)
        frames.append(Frame(positions, box, types, ("A", "B"), step, step * 0.005, images))
    return frames, dict(zip(steps.tolist(), walk, strict=True))


@pytest.mark.kernels
@pytest.mark.parametrize("matrix", [[[3, 0, 0], [1, 4, 0], [1, -1, 5]], [3, 4]])
def test_all_displacement_analyses_on_a_logarithmic_schedule(device, matrix):
    frames, walk = diffusing(LOGARITHMIC, 2000, matrix)
    kinds = (Msd(), SelfScattering(q=[2, 5]), NonGaussian(), Overlap(distance=[9, 0.4]))
    msd, fs, ngp, overlap = (result_of(settings, frames, device) for settings in kinds)
    assert msd["steps"].tolist() == [1, 2, 4, 8, 12, 24, 36, 48, 60]
    is_b, d = frames[0].types == 1, len(matrix)
    for row, lag in enumerate(msd["steps"]):
        moves = np.array(
            [walk[start + lag] - walk[start] for start in range(0, 72, 12) if start + lag in walk]
        )
        squares = np.square(moves).sum(axis=-1)
        assert (msd["origins"][row], msd["time"][row]) == (len(moves), pytest.approx(lag * 0.005))
        assert msd["msd"][row] == pytest.approx(squares.mean(), rel=1e-6)
        assert msd["msd_A"][row] == pytest.approx(squares[:, ~is_b].mean(), rel=1e-6)
        assert fs["fs_B"][row] == pytest.approx(np.cos(5 * moves[:, is_b]).mean(), abs=1e-6)
        assert ngp["alpha2"][row] == pytest.approx(
            d / (d + 2) * np.mean(squares**2) / squares.mean() ** 2 - 1, abs=2e-6
        )
        shares = (squares[:, is_b] < 0.16).mean(axis=1)
        assert overlap["overlap_B"][row] == pytest.approx(shares.mean())
        chi4 = is_b.sum() * shares.var(ddof=1) if len(shares) > 1 else np.nan
        assert overlap["chi4_B"][row] == pytest.approx(chi4, nan_ok=True)


def test_a_flight_has_no_diffusion_coefficient_and_says_why(device):
    walk = random_walk(frames=2)
    result = result_of(Msd(), frames_of(walk[0] + np.arange(17)[:, None, None] * (walk[1] - walk[0])), device)
    assert not result.summary and "no diffusion coefficient" in result.notes[0]


def test_a_long_even_run_keeps_few_origins_and_gives_the_diffusion_coefficient(device):
    frames, walk = diffusing(range(0, 1500, 5), 300)
    accumulator = Msd().start(device)
    assert accumulator.result().samples == 0
    for frame in frames:
        accumulator.add(frame)
        assert len(accumulator._origins) <= 32
    result = accumulator.result()
    assert (result["steps"][:14] // 5).tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24]
    moves = [walk[start + 100] - walk[start] for start in range(0, 1400, 20)]
    assert result["msd"][12] == pytest.approx(3 * np.square(moves).mean(), rel=1e-6)
    assert result.summary["diffusion"] == pytest.approx(1, rel=0.1)


def test_tiny_moves_far_from_the_origin_keep_their_digits(device):
    frames, walk = diffusing([0, 1], start=1e5, hop=1e-5)
    assert result_of(Msd(), frames, device)["msd"] == pytest.approx(
        3 * np.square(walk[1] - walk[0]).mean(), rel=1e-4
    )


def test_files_without_images_or_times(device):
    frames, walk = diffusing(range(0, 400, 2), 20)
    expected = result_of(Msd(), frames, device)
    wrapped = [replace(frame, images=None, time=None) for frame in frames]
    result = result_of(Msd(), wrapped, device)
    assert result["msd"] == pytest.approx(expected["msd"]) and result.plots[0].x == "steps"
    assert len(result.notes) == 2
    assert result_of(Msd(dt=0.005), wrapped, device)["time"] == pytest.approx(expected["time"])
    leaps = [replace(frame, positions=30 * walk[frame.step]) for frame in wrapped]
    assert result_of(Msd(), leaps, device)["msd"] == pytest.approx(900 * expected["msd"])


def test_a_barostats_scaling_is_not_motion(device):
    first = diffusing([0], start=500.0)[0][0]
    frames = [
        replace(first, positions=first.positions * s, box=Box.centred(first.box.matrix * s), step=step)
        for step, s in enumerate((1, 1.02, 0.97))
    ]
    assert result_of(Msd(), frames, device)["msd"] == pytest.approx(0, abs=1e-12)


def test_walls_that_follow_the_particles_do_not_scale_them(device):
    walk, types = diffusing([0, 1, 2], 9)[1], np.zeros(9, int)
    boxes = {step: Box(np.diag(np.ptp(x, axis=0)), x.min(axis=0), (False,) * 3) for step, x in walk.items()}
    frames = [Frame(x, boxes[step], types, ("A",), step) for step, x in walk.items()]
    assert result_of(Msd(), frames, device)["msd"][1] == pytest.approx(
        3 * np.square(walk[2] - walk[0]).mean()
    )


def test_flow_in_a_sheared_box_is_left_out(device):
    frames, walk = diffusing([0, 1, 2])
    sheared = [replace(f, box=Box.centred(f.box.matrix + np.diag([0.7 * f.step, 0], -1))) for f in frames]
    result = result_of(Msd(origins="first"), sheared, device)
    assert result["msd"][1] == pytest.approx(2 * np.square(walk[2] - walk[0])[:, 1:].mean(), rel=1e-6)
    assert "sheared" in result.notes[0]


def test_ranges_doubled_frames_and_drift(device):
    frames, _ = diffusing(LOGARITHMIC)
    expected = result_of(Msd(), frames[5:], device)["msd"]
    assert result_of(Msd(first_step=2), sorted(frames * 2, key=lambda f: f.step), device)[
        "msd"
    ] == pytest.approx(expected)
    drifting = [replace(frame, positions=frame.positions + frame.step) for frame in frames]
    still = result_of(Msd(remove_drift=True), frames, device)["msd"]
    assert result_of(Msd(remove_drift=True), drifting, device)["msd"] == pytest.approx(still)


def test_a_young_run_is_paired_by_its_block_length(device):
    frames, _ = diffusing(LOGARITHMIC)
    accumulator = Msd().start(device, Source(LOGARITHMIC[:6], settings={"run": {"steps_per_timeblock": 12}}))
    for frame in frames:
        accumulator.add(frame)
    assert np.array_equal(accumulator.result()["msd"], result_of(Msd(), frames, device)["msd"])


def test_what_cannot_be_followed_is_named(device):
    frames, _ = diffusing([0, 1, 2])
    for settings, given, cause in (
        (Msd(), [*frames, frames[0]], "steps go back"),
        (Msd(), [frames[0], replace(frames[1], types=1 - frames[1].types)], "types change"),
        (SelfScattering(q=[1, 2, 3]), frames, "3 values for the 2 types"),
        (Vacf(), frames, "needs velocities"),
    ):
        with pytest.raises(InputError, match=cause):
            result_of(settings, given, device)


def oscillators(steps, count=30):
    phases = np.random.default_rng(1).uniform(0, 2 * np.pi, (count, 3))
    frames = diffusing(steps, count)[0]
    return [replace(frame, velocities=np.cos(2 * np.pi * 12.5 * frame.time + phases)) for frame in frames]


@pytest.mark.kernels
@pytest.mark.parametrize("schedule", [True, False])
def test_vacf_and_its_spectrum(device, schedule):
    frames = oscillators(range(0, 120, 2))
    result, velocities = (
        result_of(Vacf(lags=32), frames, device, schedule),
        np.array([f.velocities for f in frames]),
    )
    expected = [3 * np.mean(velocities[lag:] * velocities[: 60 - lag]) for lag in range(33)]
    assert result["vacf"] == pytest.approx(expected, abs=1e-6)
    assert result["frequency"][result["spectrum"].argmax()] == pytest.approx(12.5)
    assert np.trapezoid(result["spectrum"], result["frequency"]) == pytest.approx(1)


def test_vacf_on_uneven_schedules(device):
    nearly_even = oscillators((50 * np.arange(3)[:, None] + np.arange(0, 50, 3)).ravel())
    result = result_of(Vacf(lags=12), nearly_even, device)
    assert result["steps"].tolist() == list(range(0, 37, 3)) and result["spectrum"].any()
    result = result_of(Vacf(), oscillators(LOGARITHMIC, 900), device)
    assert result["steps"].tolist() == [0, 1, 2, 4, 8, 12] and "no spectrum" in result.notes[0]
    assert result["vacf"] == pytest.approx(1.5 * np.cos(2 * np.pi * 12.5 * result["time"]), abs=0.03)


@pytest.mark.oclgrind
def test_small_correlations_stay_inside_their_buffers(device):
    frames = oscillators([0, 1], 5)
    assert result_of(Vacf(), frames, device)["vacf"][1] == pytest.approx(
        np.sum(frames[0].velocities * frames[1].velocities) / 5
    )
    assert result_of(Overlap(distance=9), frames, device)["overlap"] == 1
    wrapped = [replace(frame, images=None) for frame in frames]
    assert result_of(Msd(), wrapped, device)["msd"] == pytest.approx(result_of(Msd(), frames, device)["msd"])


def test_rumds_own_msd_and_fs(device, reference_data):
    folder = reference_data / "md/rumd"
    for settings, table, close in (
        (Msd(), "msd_0000_0000.dat", {"rel": 1e-5}),
        (SelfScattering(q=[7.26, 8.31]), "Fs_0000_0000.dat", {"abs": 2e-6}),
    ):
        result = finish(analyze(folder / "trajectory0000.xyz.gz", settings, device))
        times, a, b = np.loadtxt(folder / table).T
        assert result["time"] == pytest.approx(times, rel=1e-5)
        assert result[f"{settings.name}_A"] == pytest.approx(a, **close)
        assert result[f"{settings.name}_B"] == pytest.approx(b, **close)


def test_lammps_and_gamdpys_own_msd(device, reference_data):
    result = finish(analyze(reference_data / "md/lammps/ka256.lammpstrj", Msd(origins="first"), device))
    assert result["msd"] == pytest.approx(
        [0.2557963543, 0.5027358831, 0.6747918017, 0.8305668039, 1.168610862]
    )
    whole, killed = (reference_data / f"md/gamdpy/v083_ka108{end}.h5" for end in ("", "_killed"))
    result = finish(analyze(whole, "msd", device))
    assert (result["msd_A"][4], result["msd_B"][4]) == pytest.approx((0.0172224, 0.0244844), rel=1e-5)
    result = finish(
        analyze(whole, Msd(last_step=48), device)
    )  # gamdpy leaves the last frame out of long lags
    assert (result["msd_A"][5], result["msd_B"][5]) == pytest.approx((0.0427019, 0.0801219), rel=1e-5)
    result = finish(analyze(killed, "msd", device))
    assert result["msd_A"] == pytest.approx(finish(analyze(whole, Msd(last_step=32), device))["msd_A"])
    assert "unfinished" in result.notes[0]


@pytest.mark.parametrize(
    ("kinds", "first_step", "is_timed"),
    [(("nvt", "fire"), None, False), (("fire", "nvt"), None, True), (("fire", "nvt"), 0, False)],
)
def test_a_minimiser_has_no_time_and_so_no_diffusion(device, kinds, first_step, is_timed):
    frames, run = frames_of(random_walk(300, 65)), {"timeblocks": 32, "steps_per_timeblock": 1}
    settings = {"run": run, "stage": [{"integrator": {"kind": kind}} for kind in kinds]}
    accumulator = Msd(first_step=first_step).start(device, Source(np.arange(65), settings=settings, end=64))
    for frame in frames:
        accumulator.add(frame)
    result = accumulator.result()
    assert (result.columns[0].name == "time", "diffusion" in result.summary) == (is_timed, is_timed)
    assert any("minimiser" in note for note in result.notes) != is_timed
