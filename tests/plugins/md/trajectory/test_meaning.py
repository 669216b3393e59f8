"""What a file says beside its numbers: units, ids, names, and what is not there."""

import h5py
import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.md.trajectory import convert, open_trajectory
from femtolab.plugins.md.trajectory.read_ahead import read_ahead
from tests.plugins.md.trajectory.samples import read_all
from tests.plugins.md.trajectory.test_binary_formats import POSITIONS, gamdpy, h5md
from tests.plugins.md.trajectory.test_text_formats import DATA, SAMPLES, dump

ASE_TIME = 1e5 * np.sqrt(1.66053906660e-27 / 1.602176634e-19)  # fs


@pytest.fixture
def opened(tmp_path):
    def opened(text):
        (tmp_path / "file").write_text(text)
        with open_trajectory(tmp_path / "file") as trajectory:
            return trajectory, list(trajectory)

    return opened


@pytest.mark.parametrize(
    ("style", "system", "velocity", "speed"),
    [
        ("real", "real", "Angstrom fs-1", 4),
        ("METAL", "metal", "Angstrom ps-1", 4),
        ("lj", "reduced", None, 4),
        ("nano", "nano", "nm ns-1", 4),
        ("electron", "electron", "Bohr fs-1", 4 / 1.03275),
    ],
)
def test_lammps_names_its_units(opened, style, system, velocity, speed):
    data = DATA.replace("A title", f"LAMMPS data file via write_data, timestep = 5, units = {style}")
    for text in (data, f"ITEM: UNITS\n{style}\n" + dump(0, "x y z vx vy vz", ["1 1 1 4 5 6"])):
        trajectory, (frame,) = opened(text)
        assert (trajectory.unit_system, trajectory.units.get("velocity")) == (system, velocity)
        assert frame.velocities[-1, 0] == pytest.approx(speed)


def test_only_files_that_say_so_have_a_unit_system(opened):
    systems = {name: opened(text)[0].unit_system for name, text in SAMPLES.items()}
    assert systems == dict.fromkeys(SAMPLES) | {"rumd": "reduced", "nist": "reduced"}


def ase(comments, masses=False, speed=0.004, femtoseconds=10):
    """Two atoms in free flight, at `speed` Å/fs."""
    columns = "species:S:1:pos:R:3:momenta:R:3" + ":masses:R:1" * masses + ":initial_charges:R:1"
    text = ""
    for number, comment in enumerate(comments):
        text += f'2\nLattice="9 0 0 0 9 0 0 0 9" Properties={columns} {comment} pbc="T T T"\n'
        for name, mass in (("Cu", 63.546), ("H", 2.0 if masses else 1.008)):
            x = 1 + speed * femtoseconds * number
            text += f"{name} {x} 1 {len(name)} {mass * speed * ASE_TIME} 0 0 {f'{mass} ' * masses}0.5\n"
    return text


@pytest.mark.parametrize("masses", [False, True])
@pytest.mark.parametrize(
    ("comments", "unit", "interval"),
    [
        ([""], "ps", None),
        (["time=0 step=0", "time=10.0 step=10"], "fs", 10),
        (["time=0", "time=10.0"], "fs", 10),
        (["time=0 step=0", "time=0.01 step=5"], "ps", 0.01),
        (["time=0", "time=0.01"], "ps", 0.01),
        (["time=0 step=0", "time=0.05 step=1"], "ps", 0.05),
        (["time=0", f"time={10 / ASE_TIME}"], "fs", 10),
    ],
)
def test_momenta_from_ase_become_velocities_in_the_unit_of_time(opened, masses, comments, unit, interval):
    trajectory, frames = opened(ase(comments, masses))
    assert trajectory.unit_system == "metal"
    assert (trajectory.units["time"], trajectory.units["velocity"]) == (unit, f"Angstrom {unit}-1")
    assert frames[0].velocities[:, 0] == pytest.approx([0.004 if unit == "fs" else 4] * 2, rel=1e-4)
    assert frames[0].masses[0] == pytest.approx(63.546) and frames[0].extras["charge"].tolist() == [0.5, 0.5]
    if interval:
        assert [frames[1].time, trajectory.times[1]] == pytest.approx([interval] * 2)


@pytest.mark.parametrize(("speed", "unit"), [(0.003, "Angstrom fs-1"), (3, None)])
def test_velocities_of_atoms_are_per_femtosecond_only_if_that_is_possible(opened, speed, unit):
    comment = 'Time=5 pbc="T T T" Lattice="9 0 0 0 9 0 0 0 9" Properties=species:S:1:pos:R:3:vel:R:3'
    assert opened(f"1\n{comment}\nSi 1 1 1 {speed} 0 0\n")[0].units.get("velocity") == unit


def with_units(path, creator="", **units):
    with h5py.File(path, "r+") as file:
        file.create_group("h5md/creator").attrs["name"] = creator
        file["particles/atoms/position/time"] = [0.0, 1, 2]
        for name, unit in units.items():
            file["particles/atoms/" + ("position/time" if name == "time" else f"{name}/value")].attrs[
                "unit"
            ] = unit
    return path


@pytest.mark.parametrize(
    ("given", "system", "velocity", "factor"),
    [
        (("Ang", "ps", "Ang/fs"), "metal", "Angstrom ps-1", 1000),
        (("Å", "fs", "m s-1"), "real", "Angstrom fs-1", 1e-5),
        (("nm", "ps", "Angstrom ps-1"), None, "nm ps-1", 0.1),
    ],
)
def test_h5md_velocities_are_in_its_length_over_its_time(tmp_path, given, system, velocity, factor):
    path = h5md(tmp_path / "a.h5", velocity=([0, 5, 10], POSITIONS))
    with_units(path, **dict(zip(("position", "time", "velocity"), given, strict=True)))
    with open_trajectory(path) as trajectory:
        assert (trajectory.unit_system, trajectory.units["velocity"]) == (system, velocity)
        assert trajectory[1].velocities == pytest.approx(POSITIONS[1] * factor)


def test_znh5md_holds_the_numbers_of_ase_under_other_labels(tmp_path):
    path = h5md(tmp_path / "a.h5", velocity=([0, 5, 10], POSITIONS), species=[29.0, 8, 8, 29])
    with open_trajectory(
        with_units(path, "ZnH5MD", position="Angstrom", time="fs", velocity="Angstrom/fs")
    ) as t:
        assert t.unit_system == "metal" and t[0].type_names == ("O", "Cu")
        assert t[0].velocities == pytest.approx(POSITIONS[0] / ASE_TIME)


def test_ids_are_the_files_own(opened, tmp_path):
    assert opened(DATA)[1][0].ids.tolist() == [3, 7]
    assert opened(dump(0, "id x y z", ["9 1 1 1", "4 2 2 2"]))[1][0].ids.tolist() == [4, 9]
    assert opened("2\nProperties=id:I:1:pos:R:3\n9 1 1 1\n4 2 2 2\n")[1][0].ids.tolist() == [4, 9]
    assert read_all(h5md(tmp_path / "a.h5", id=[7, 2, 5, 4]))[0].ids.tolist() == [2, 4, 5, 7]
    assert opened(dump(0, "x y z", ["1 1 1"]))[1][0].ids is None


def test_type_names_keep_the_order_of_their_numbers(opened):
    texts = (
        "From femtolab. " + DATA.replace("1 1.0\n", "1 1.0  # OW\n").replace("heavy", "HW"),
        dump(0, "id type typelabel x y z", ["2 2 HW 1 1 1", "1 1 OW 2 2 2"]),
        "2\nProperties=species:S:1:type:I:1:pos:R:3\nOW 1 1 1 1\nHW 2 2 2 2\n",
    )
    for text in texts:
        frame = opened(text)[1][0]
        assert frame.type_names == ("OW", "HW") and frame.types.tolist() == [0, 1]
    for comment in ("# OW", "# heavy", "# the light one", ""):
        assert opened(DATA.replace("1 1.0\n", f"1 1.0 {comment}\n"))[1][0].type_names == ("1", "2")


def test_physics_that_frames_do_not_hold_is_named(opened):
    sections = "Pair Coeffs # lj/cut\n\n1 1 1\n2 1 1\n\nBond Coeffs\n\n1 30 1.5\n\nAtoms"
    text = DATA.replace("Atoms", sections)
    assert opened(text)[0].other_physics == ["pair coefficients", "bond coefficients"]
    assert opened(dump(0, "x y z mux muy muz", ["1 1 1 0 0 1"]))[0].other_physics == ["dipoles"]
    fixed = "1\nProperties=species:S:1:pos:R:3:move_mask:L:1\nCu 0 0 0 F\n"
    assert opened(fixed)[0].other_physics == ["constraints"] and not opened(DATA)[0].other_physics


def test_h5md_impropers_are_not_dihedrals(tmp_path):
    with h5py.File(h5md(tmp_path / "a.h5"), "r+") as file:
        file["connectivity/impropers"] = [[0, 1, 2, 3]]
    with open_trajectory(tmp_path / "a.h5") as trajectory:
        topology = trajectory[0].topology
    assert topology.impropers.tolist() == [[0, 1, 2, 3, 0]] and not len(topology.dihedrals)


def test_a_data_file_that_may_be_cut_inside_its_last_number_says_so(opened):
    whole = "title\n\n2 atoms\n1 atom types\n0 20 xlo xhi\n\nAtoms # atomic\n\n1 1 1 1 2.5\n2 1 1 1 12.75\n"
    assert not opened(whole)[0].warnings
    assert "last number may be cut short" in opened(whole[:-5])[0].warnings[0]


def moving(steps, start=0):
    return "".join(dump(step, "id x y z", [f"1 {1 + step / 1000} {start} 1"]) for step in steps)


@pytest.mark.parametrize(
    ("first", "second", "start", "kept"),
    [
        ([0, 10, 20, 30], [20, 30, 40], 1, 2),
        ([0, 10, 20], [20, 30], 1, 2),
        ([0, 10, 20, 30, 40], [15, 20, 30], 1, 2),
        ([0, 10], [0, 10, 20], 0, 0),  # begun again from the same state
        ([0, 10], [0, 10, 20], 1, 2),  # the count was reset, and no step is a copy
        ([0], [0], 1, 1),
        ([37, 52], [41, 60], 1, 2),
    ],
)
def test_after_a_restart_the_later_copy_of_each_step_wins(opened, first, second, start, kept):
    trajectory, frames = opened(moving(first) + moving(second, start))
    assert [frame.step for frame in frames] == trajectory.steps.tolist() == first[:kept] + second
    assert [frame.positions[0, 1] for frame in frames] == [0] * kept + [start] * len(second)
    assert bool(trajectory.warnings) == (kept < len(first))


def test_a_replaced_frame_is_not_given_before_the_rest_is_scanned(tmp_path):
    (tmp_path / "dump").write_text(moving([0, 10, 20]) + moving([10, 20], 3))
    with open_trajectory(tmp_path / "dump") as trajectory:
        assert trajectory[1].positions[0, 1] == 3
    frames = read_all(h5md(tmp_path / "a.h5", position=([0, 5, 5], POSITIONS)))
    assert len(frames) == 2 and np.array_equal(frames[1].positions, POSITIONS[2])


def write_gsd(path, paths, followed, **first):
    """Frames in a box of 4, of which those in `followed` have their images and velocities."""
    hoomd = pytest.importorskip("gsd.hoomd")
    with hoomd.open(path, "w") as file:
        for step, positions in enumerate(paths):
            frame, images = hoomd.Frame(), np.rint(positions / 4)
            frame.configuration.step, frame.configuration.box = step, [4, 4, 4, 0, 0, 0]
            frame.particles.N, frame.particles.position = len(positions), positions - 4 * images
            if step in followed:
                frame.particles.image, frame.particles.velocity = images, positions + 1
            for name, value in first.items():
                setattr(frame.particles, name, value)
            file.append(frame)
    return path


PATHS = 4 + np.cumsum(np.random.default_rng(1).uniform(-0.2, 0.7, (9, 5, 3)), axis=0)


def test_gsd_frames_do_not_borrow_images_or_velocities(tmp_path):
    first, *later = read_all(write_gsd(tmp_path / "a.gsd", PATHS, [0], charge=[1, 0, 0, 0, -1]))
    assert first.images.all() and first.velocities is not None
    assert all(frame.images is None and frame.velocities is None for frame in later)
    assert later[-1].extras["charge"].tolist() == [1, 0, 0, 0, -1]
    # The library leaves out images that equal the first frame's.
    frames = read_all(write_gsd(tmp_path / "b.gsd", PATHS, range(9)))
    np.testing.assert_allclose([frame.unwrapped() for frame in frames], PATHS, atol=1e-5)
    with open_trajectory(write_gsd(tmp_path / "c.gsd", PATHS, [], body=[0, 0, -1, -1, -1])) as trajectory:
        assert trajectory.other_physics == ["rigid bodies"]


def test_conversions_do_not_make_up_images(tmp_path):
    source = write_gsd(tmp_path / "a.gsd", PATHS, [0])
    finish(convert(source, tmp_path / "a.h5"))
    assert all(frame.images is None for frame in read_all(tmp_path / "a.h5"))
    finish(convert(source, tmp_path / "b.h5", "gamdpy", dt=1))
    frames = read_all(tmp_path / "b.h5")
    np.testing.assert_allclose([frame.unwrapped() for frame in frames], PATHS, atol=1e-5)
    assert frames[1].velocities is None and frames[1].masses is None


def groups(path, **members):
    with h5py.File(path, "w") as file:
        file.create_group("h5md")
        for name, rows in members.items():
            file[f"particles/{name}/position/step"] = [0, 5, 10]
            file[f"particles/{name}/position/value"] = POSITIONS[:, rows]
    return path


@pytest.mark.parametrize(
    "members",
    [
        {"atoms": [0, 1, 2], "tracer": [1]},
        {"a_tracer": [1], "system": [0, 1, 2]},
        {"left": [0, 1], "right": [1, 2]},
        {"a": [0, 1], "b": [2], "both": [0, 2]},
        {"a": [0, 1], "b": [2]},
    ],
)
def test_a_particle_in_several_h5md_groups_counts_once(tmp_path, members):
    assert np.array_equal(read_all(groups(tmp_path / "a.h5", **members))[1].positions, POSITIONS[1, :3])


def test_large_groups_of_another_program_each_keep_their_own_arrays(tmp_path):
    """They are laid out like the arrays of femtolab's own files that are read past HDF5."""
    positions, velocities = np.random.default_rng(0).normal(size=(2, 2, 3, 6000, 3))
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file.create_group("h5md")
        for name, *elements in zip("AB", positions, velocities, strict=True):
            for element, values in zip(("position", "velocity"), elements, strict=True):
                file.create_dataset(f"particles/{name}/{element}/value", data=values, chunks=(1, 6000, 3))
                file[f"particles/{name}/{element}/step"] = [0, 5, 10]
    with open_trajectory(tmp_path / "two.h5") as trajectory:
        frames = [frame for _, frame in read_ahead(trajectory, range(3), ["velocities"])]
        offered = trajectory._particles.frame(1, at_hand={"position": positions[0, 1]})
    np.testing.assert_array_equal([frame.positions for frame in frames], np.hstack(positions))
    np.testing.assert_array_equal([frame.velocities for frame in frames], np.hstack(velocities))
    np.testing.assert_array_equal(offered.positions, frames[1].positions)


def test_images_on_an_axis_that_is_not_periodic_are_placeholders(tmp_path):
    path = h5md(tmp_path / "a.h5", box__edges=[10, 10, 10], image=([0, 5, 10], np.full((3, 4, 3), 7)))
    with h5py.File(path, "r+") as file:
        file["particles/atoms/box"].attrs["boundary"] = ["periodic", "periodic", "none"]
    assert read_all(path)[1].unwrapped() == pytest.approx(POSITIONS[1] + [70, 70, 0])


@pytest.mark.parametrize(
    ("script", "steps"),
    [
        ("", [0, 1, 2, 4, 8] * 2),
        ("gp.Simulation(steps_per_timeblock=11)", [0, 1, 2, 4, 8, 11, 12, 13, 15, 19]),
    ],
)
def test_a_gamdpy_block_length_is_not_guessed(tmp_path, script, steps):
    with h5py.File(gamdpy(tmp_path / "a.h5", "trajectory_saver"), "r+") as file:
        del file["scalar_saver"]
        file["trajectory_saver/positions"][1] = POSITIONS[1]
        file.attrs["script_content"] = script
    with open_trajectory(tmp_path / "a.h5") as trajectory:
        assert trajectory.steps.tolist() == steps and trajectory.unit_system == "reduced"


def test_gamdpy_frames_whose_sheared_box_is_unknown_are_left_out(tmp_path):
    with open_trajectory(gamdpy(tmp_path / "a.h5", boxes=[[4, 4, 4, 1, 0]])) as trajectory:
        assert len(trajectory) == 1 and "first frame only" in trajectory.warnings[-1]
        with pytest.raises(InputError, match="none is selected"):
            finish(convert(trajectory, tmp_path / "out.xyz", frames=slice(1, 2)))


@pytest.mark.parametrize(("columns", "row"), [("xu yu z", "11 -8 3"), ("x y z ix iy", "1 2 3 1 -1")])
def test_a_slab_is_unwrapped_only_along_its_periodic_axes(opened, columns, row):
    head = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: BOX BOUNDS pp pp fs\n" + "0 10\n" * 3
    _, (frame,) = opened(f"{head}ITEM: ATOMS {columns}\n{row}\n")
    assert frame.unwrapped().tolist() == [[11, -8, 3]]
    assert not frame.extras


@pytest.mark.parametrize(
    ("speed", "stated", "system"), [(2, 192, "metal"), (2e-3, 192, "real"), (2, 4, None)]
)
def test_the_temperature_in_lammps_extxyz_tells_its_style(opened, speed, stated, system):
    keys = f'Timestep=0 Time=0.0 pbc="T T T" Lattice="9 0 0 0 9 0 0 0 9" Temperature={stated}'
    trajectory, _ = opened(f"1\n{keys} Properties=species:S:1:pos:R:3:vel:R:3\nAr 1 1 1{f' {speed}' * 3}\n")
    assert trajectory.unit_system == system
