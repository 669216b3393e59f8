"""Files written by other programs, against values read from them with those programs' own tools."""

from dataclasses import replace

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.md.trajectory import convert, is_trajectory, open_trajectory
from tests.plugins.md.trajectory.samples import assert_same, read_all

# file: frames, particles, then the frame, the particle and its position
FILES = {
    "gamdpy/v083_ka108.h5": (21, 108, 7, 5, [-1.7548553, -1.5755115, -0.69909495]),
    "gamdpy/v083_ka108_killed.h5": (11, 108, 7, 5, [-1.7548553, -1.5755115, -0.69909495]),
    "gamdpy/v083_sllod32.h5": (16, 32, 7, 5, [-1.1694897, -0.84278166, -0.17785546]),
    "gamdpy/v081_ka32.h5": (16, 32, 7, 5, [-0.82747865, -0.99304086, 0.00036546937]),
    "gamdpy/rumdpy2024_ka32.h5": (16, 32, 7, 5, [-0.9032895, -0.8354402, 0.07833381]),
    "gamdpy/conf_flat_2024.h5": (1, 2048, 0, 0, [-3.7136118, 6.151326, -6.1258025]),
    "gamdpy/conf_group_2025.h5": (1, 2048, 0, 0, [6.362485, -6.405745, -6.3660474]),
    "gsd/example.gsd": (2, 5832, 0, 0, [-5.4, -10.2, -10.2]),
    "gsd/example_bonds.gsd": (3, 490),
    "h5md/lammps_moly.h5": (11, 1024, -1, 0, [0.08610801, 0.0603786, 47.98429131]),
    "h5md/mdmc_argon.h5": (39, 1000, -1, 0, [34.8969, 35.9462, 2.63398]),
    "h5md/mdanalysis_test.h5md": (5, 5, -1, 0, [0, 16, 32]),
    "h5md/halmd_binary_mixture.h5": (2, 160, -1, 0, [-20.239006, -2.3297913, -0.55305046]),
    "h5md/pyh5md_2013_with_id.h5": (21, 100),
    "lammps/albite_triclinic.dump": (1, 17),
    "lammps/detect_best_pos_repr.lammpstrj": (5, 854),
    "lammps/image_vf.data": (1, 7),
    "lammps/image_vf.lammpstrj": (3, 7),
    "lammps/ka256.data": (1, 256),
    "lammps/ka256.lammpstrj": (6, 256),
    "lammps/nacl.lammpstrj": (6, 512),
    "lammps/solvated.lmp": (1, 7772, 0, 0, [4.253, 12.759, 63.506]),
    **{f"nist/lj_sample_config_periodic{n}.txt": (1, size) for n, size in enumerate((800, 200, 400, 30), 1)},
    "rumd/trajectory0000.xyz.gz": (24, 4000, 0, 0, [7.1972, 6.6101, -4.7468]),
    "rumd/restart0000.xyz.gz": (1, 4000),
    "rumd/kablj_prl_2022_end.xyz.gz": (1, 10000),
    "xyz/extended.xyz": (3, 192, 0, 0, [2.33827272, 4.5531554, 11.58413609]),
}


@pytest.fixture
def data(reference_data):
    return reference_data / "md"


@pytest.mark.parametrize("name", FILES)
def test_it_opens_and_converts_without_loss(data, tmp_path, name):
    count, particles, *check = FILES[name]
    frames = read_all(data / name)
    assert is_trajectory(data / name) and (len(frames), len(frames[0])) == (count, particles)
    if check:
        np.testing.assert_allclose(frames[check[0]].positions[check[1]], check[2], rtol=1e-7)
    finish(convert(data / name, tmp_path / "out.h5"))
    has_times = all(frame.time is not None for frame in frames)
    assert_same(
        read_all(tmp_path / "out.h5"), frames if has_times else [replace(f, time=None) for f in frames]
    )


def test_tables_of_results_are_not_trajectories(data):
    for path in (*data.glob("reference/*"), *data.glob("rumd/*.dat"), data / "SOURCES.md"):
        assert not is_trajectory(path)
        with pytest.raises(InputError, match="text that begins"):
            open_trajectory(path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v083_ka108", {"potential_energy": -205.66997, "virial": 1560.0511, "kinetic_energy": 304.06412}),
        ("v083_ka108_killed", {"potential_energy": -205.66997}),
        ("v083_sllod32", {"potential_energy": 10.300376, "Sxy": 8.46276}),
        ("v081_ka32", {"potential_energy": -9.827133, "kinetic_energy": 83.30268}),
        ("rumdpy2024_ka32", {"potential_energy": -12.881722, "kinetic_energy": 85.663765}),
    ],
)
def test_gamdpy_scalars_and_true_times(data, name, expected):
    with open_trajectory(data / f"gamdpy/{name}.h5") as trajectory:
        assert trajectory.steps[:8].tolist() == [0, 1, 2, 4, 8, 16, 17, 18]
        assert trajectory.times[7] == pytest.approx(18 * 0.004)
        assert bool(trajectory.warnings) == ("killed" in name)
        for key, value in expected.items():
            series = trajectory.observables[key]
            assert series.values[series.steps == 16] == pytest.approx([value], rel=1e-7)
            assert series.steps[-1] == trajectory.steps[-1] - 4 and series.values.all()


def test_gamdpy_shear_unwraps_smoothly_through_a_wrap_of_the_shift(data):
    with open_trajectory(data / "gamdpy/v083_sllod32.h5") as trajectory:
        frames, series = list(trajectory), {k: v.values for k, v in trajectory.observables.items()}
    assert [frames[i].box.matrix[1, 0] for i in (0, -1)] == pytest.approx([1.5, -1.2633185])
    speeds = (
        np.diff([f.unwrapped() for f in frames], axis=0) / np.diff([f.time for f in frames])[:, None, None]
    )
    assert np.abs(speeds).max() < 15
    assert series["shear_rate"] == pytest.approx(1, rel=1e-5)
    assert series["pressure"] == pytest.approx(sum(series[f"pressure_{a}{a}"] for a in "xyz") / 3, rel=1e-5)


def test_h5md_departures(data):
    argon = read_all(data / "h5md/mdmc_argon.h5")
    assert argon[3].time == pytest.approx(3 * 152.83395) and argon[3].type_names == ("Ar",)
    assert argon[3].box.lengths == pytest.approx([38.4441] * 3)
    assert np.bincount(read_all(data / "h5md/halmd_binary_mixture.h5")[0].types).tolist() == [128, 32]
    assert not read_all(data / "h5md/mdanalysis_test.h5md")[0].box.is_orthorhombic
    last = read_all(data / "h5md/pyh5md_2013_with_id.h5")[-1]
    assert np.isclose(last.positions[:2], [-27.6553501, -3.91961666, 15.16977034]).all(axis=1).any()


def test_lammps_details(data):
    box = read_all(data / "lammps/albite_triclinic.dump")[0].box
    assert np.linalg.norm(box.matrix, axis=1) == pytest.approx([17.152224, 26.126173, 14.473168])
    assert len(read_all(data / "lammps/solvated.lmp")[0].topology.bonds) == 6248
    dumped, stored = read_all(data / "lammps/ka256.lammpstrj")[-1], read_all(data / "lammps/ka256.data")[0]
    np.testing.assert_allclose(dumped.unwrapped(), stored.unwrapped(), atol=1e-7)
    np.testing.assert_allclose(dumped.velocities, stored.velocities, atol=1e-7)
    assert np.bincount(stored.types).tolist() == [205, 51]
    frames = read_all(data / "lammps/detect_best_pos_repr.lammpstrj")
    assert [len(f) for f in frames] == [854, 854, 856, 856, 856] and frames[0].box.periodic[2] is False


def test_rumd_xyz_and_gsd_details(data):
    frames = read_all(data / "rumd/trajectory0000.xyz.gz")
    assert frames[0].images[0].tolist() == [5, 19, 3] and frames[-1].time == pytest.approx(2790.94, abs=0.01)
    energies = read_all(data / "rumd/restart0000.xyz.gz")[0].extras["potential_energy"]
    assert energies.mean() == pytest.approx(-4.5897023)
    assert [len(frame) for frame in read_all(data / "xyz/extended.xyz")] == [192, 62, 8]
    bonded = read_all(data / "gsd/example_bonds.gsd")
    assert [frame.step for frame in bonded] == [0, 100, 200] and len(bonded[2].topology.bonds) == 441


@pytest.mark.parametrize(
    "name",
    [
        "gsd/example.gsd",
        "h5md/lammps_moly.h5",
        "h5md/mdmc_argon.h5",
        "gamdpy/v083_ka108.h5",
        "lammps/nacl.lammpstrj",
    ],
)
def test_a_cut_gives_whole_frames_or_a_message(data, tmp_path, name):
    whole, content, path = read_all(data / name), (data / name).read_bytes(), tmp_path / "cut"
    opened = 0
    for share in (0.02, 0.4, 0.7, 0.95):
        path.write_bytes(content[: int(len(content) * share)])
        try:
            trajectory = open_trajectory(path)
        except InputError as error:
            assert "cannot be read" in str(error)
            continue
        with trajectory:
            assert_same(list(trajectory), whole[: len(trajectory)])
            assert trajectory.warnings
            opened += 1
    assert opened or "mdmc" in name  # which describes its datasets only at its very end
