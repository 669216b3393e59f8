import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.md import Box, Frame, Topology, open_trajectory
from femtolab.plugins.md.analysis import Inspector, Msd, Rdf, export_particles, measure
from femtolab.plugins.md.analysis.expressions import ids_as_text
from femtolab.plugins.md.analysis.particles import whole_molecules
from tests.plugins.md.analysis.feeding import frames_of, gas, random_walk, result_of, separations, write_dump
from tests.plugins.md.analysis.surroundings import crystal, frame_at

ROWS = np.arange(6)
SIX = Frame(
    np.column_stack([ROWS + 0.5, ROWS % 2, ROWS * 3]),
    Box(np.eye(3) * 10, np.zeros(3), (True,) * 3),
    ROWS % 3,
    ("O", "Y", "C 1"),
    velocities=np.outer(ROWS, [3, 0, -4]),
    extras={"c_pe": -1.0 * ROWS, "c_stress[2]": 2.0 * ROWS, "dipole": np.outer(ROWS, [1.0, -1])},
    topology=Topology(np.array([[0, 1, 0], [2, 3, 1], [3, 4, 0]]), molecules=np.array([0, 0, 1, 1, 1, -1])),
    ids=ROWS * 10 + 5,
    first_molecule=1,
)


@pytest.fixture(scope="module")
def inspector(device):
    return Inspector(device)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("type == O", [0, 3]),
        ("TYPE = 'o' AND X > 1", [3]),
        ("type == Y && y == 1 || !(id != 55)", [1, 5]),
        ("Y == 1 & type != y", [3, 5]),
        ('type not in (O, "C 1")', [1, 4]),
        ("2 < z <= 6", [1, 2, 5]),
        ("zu > max(zu) - 4", [4, 5]),
        ("molecule == 2 and index % 2 == 0", [2, 4]),
        ("id in [5, 45, 46]", [0, 4]),
        ("ids(55, 10:30) and not ids(25)", [1, 5]),
        ("speed^2 == 100 or vz < -1.9e1", [2, 5]),
        ("c_pe < mean(c_pe) and c_stress[2] < 9", [3, 4]),
        ("abs(dipole[2]) == 1", [1]),
        ("all", ROWS),
        ("9**9**9 < 1", []),
        (" ", []),
    ],
)
def test_expressions(inspector, text, rows):
    assert np.flatnonzero(inspector.select(text, SIX)).tolist() == list(rows)


def test_a_dumps_columns_are_known_by_the_names_that_it_has_for_them(inspector, tmp_path):
    head = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp pp\n" + "0 9\n" * 3
    (path := tmp_path / "a.dump").write_text(
        f"{head}ITEM: ATOMS id x y z q c_pe\n1 1 1 1 1 -4\n2 3 3 3 -1 -3\n"
    )
    with open_trajectory(path) as dump:
        for text in ("c_pe > -3.5", "potential_energy > -3.5", "q < 0", "charge < 0"):
            assert inspector.select(text, dump[0]).tolist() == [False, True]


def test_numbered_types_go_by_their_names_and_a_files_column_keeps_its_own(inspector):
    frame = replace(SIX, type_names=("2", "10", "7"), extras={"coordination": 1.0 * ROWS})
    for text, rows in {"type == 2": [0, 3], "type > 7": [1, 4], "coordination == 5": [5]}.items():
        assert np.flatnonzero(inspector.select(text, frame)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tpye == O", "Did you mean 'type'"),
        ("type == 1", "there is no type '1'"),
        ("structure == 1", "there is no structure '1'"),
        ("z", "is no condition"),
        ("z > 1 and x", "'x' is no condition"),
        ("z > 'a'", "is not a number"),
        ("type > O", "is not a number"),
        ("fx > 0", "unknown name 'fx'"),
        ("max(x, y) > 1", "exactly one argument"),
        ("ids(1:2:3)", "whole numbers and ranges"),
        ("ids(5) or", r"'ids\(5\) or' is not an expression"),
        ("__import__('os')", "unknown function"),
        ("x.real > 0", "not allowed"),
    ],
)
def test_bad_expressions_name_their_cause(inspector, text, cause):
    with pytest.raises(InputError, match=cause):
        inspector.select(text, SIX)


@given(st.sets(st.integers(-5, 40)))
def test_any_ids_come_back_from_their_text(inspector, chosen):
    frame = frame_at(np.zeros((46, 2)), None, ids=np.arange(40, -6, -1))
    assert set(frame.ids[inspector.select(ids_as_text(np.array(list(chosen), int)), frame)]) == chosen


def test_a_selection_longer_than_any_formula(inspector):
    frame = frame_at(np.zeros((60_000, 2)), None)
    assert inspector.select(f"{ids_as_text(np.arange(0, 60_000, 2))} and id > 9", frame).sum() == 29_995


def test_structure_is_of_those_selected_in_each_frame_and_motion_of_those_in_the_first(device):
    paths = random_walk(60, 5, hop=0.8)
    frames, is_low = frames_of(paths), paths[..., 2] % 8 < 4
    parts = [frame_at(f.positions[low], f.box, step=f.step) for f, low in zip(frames, is_low, strict=True)]
    found = result_of(Rdf(select="z < 4", range=3, bins=6), frames, device)
    np.testing.assert_array_equal(found["g"], result_of(Rdf(range=3, bins=6), parts, device)["g"])
    found = result_of(Msd(select="z < 4", remove_drift=False), frames, device)
    assert found["msd"][0] == pytest.approx(
        np.square(np.diff(paths[:, is_low[0]], axis=0)).sum(axis=2).mean()
    )
    assert f"Only the {is_low[0].sum()} particles with 'z < 4' at step 0." in found.notes
    with pytest.raises(InputError, match="No particle has 'z > 9' at step 0"):
        result_of(Rdf(select="z > 9"), frames, device)


@pytest.mark.parametrize("suffix", ["xyz", "h5", "dump", "data"])
def test_an_export_keeps_ids_molecules_and_bonds(device, tmp_path, suffix):
    frame, path = replace(SIX, type_names=("O", "Y", "C"), extras={}), tmp_path / f"part.{suffix}"
    done = finish(export_particles(frame, path, "id > 10 and id != 45", ["Coordination"], device=device))
    assert done.warnings[-1].startswith("Taken: cutoff = ")
    with open_trajectory(path) as written:
        part = written[0]
    assert part.ids.tolist() == [15, 25, 35, 55]
    assert (part.topology.molecules + part.first_molecule).tolist() == [1, 2, 2, 0]
    assert part.topology.bonds.tolist() == [[1, 2, 1]] * (suffix in ("h5", "data"))
    if suffix != "data":
        expected = Inspector(device).values("coordination", frame)[[1, 2, 3, 5]]
        np.testing.assert_array_equal(part.extras["coordination"], expected)


@pytest.mark.parametrize("name", ["defects.xyz", "defects.h5", "defects.dump"])
def test_the_command_extracts_the_defects_of_each_frame(femtolab, tmp_path, name):
    frames = [crystal("fcc", 5, vacancies=count) for count in (0, 1)]
    tables = [np.column_stack([np.arange(len(f)) + 1, f.positions]) for f in frames]
    path = write_dump(tmp_path / "a.dump", "id x y z", tables, [f.box.matrix for f in frames])
    options = ["--select", "structure != fcc", "--add", "structure,centrosymmetry", "--json"]
    assert json.loads(femtolab("md", "extract", path, tmp_path / name, *options).stdout)["frames"] == 2
    with open_trajectory(tmp_path / name) as written:
        assert [len(frame) for frame in written] == [0, 12]
        assert written[1].extras["centrosymmetry"] == pytest.approx(1, abs=1e-4)
    assert "also the input" in femtolab("md", "extract", path, path, "--force").stderr
    assert (
        "nothing to write"
        in femtolab("md", "extract", path, tmp_path / "no.xyz", "--select", "id < 0").stderr
    )


def test_a_particle_has_one_id_in_all_frames_of_a_dump(device, tmp_path):
    (path := tmp_path / "a.xyz").write_text(
        "".join(f'2\nLattice="9 9 9"\nAr {x} 0 0\nAr 5 1 1\n' for x in (0, 2))
    )
    finish(export_particles(path, tmp_path / "part.dump", "x > 1", device=device))
    with open_trajectory(tmp_path / "part.dump") as written:
        assert [frame.ids.tolist() for frame in written] == [[2], [1, 2]]


def test_distances_angles_and_dihedrals():
    chain = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 2], [1.5, 1.5 * 3**0.5, 2]])
    box = Box([[9, 0, 0], [4, 9, 0], [-3, 2, 9]], np.zeros(3), (True,) * 3)
    frame = frame_at(box.wrap(chain - 0.5)[0], box, ids=np.array([7, 3, 9, 1]))
    found = measure(frame, [7, 3, 9, 1])
    assert [*found.values()] == [pytest.approx(v) for v in ((1, 2, 3), (90, 90), (60,))]
    frame = gas([[5, 0, 0], [2.5, 3, 0], [2.4, 1.4, 3]], 30)
    expected = np.linalg.norm(separations(frame), axis=2).diagonal(1)
    assert measure(frame, list(range(30)))["distances"] == pytest.approx(expected)
    with pytest.raises(InputError, match="no particle 30"):
        measure(frame, [0, 30])


@pytest.mark.parametrize("has_bonds", [True, False])
def test_chains_longer_than_the_box_come_out_whole(has_bonds):
    box = Box([[5, 0, 0], [2, 5, 0], [1, -1, 5]], np.ones(3), (True,) * 3)
    chains = np.cumsum(np.random.default_rng(0).uniform(-0.3, 1, (3, 40, 3)), axis=1)
    links = np.array([[i, i + 1, 0] for i in range(119) if i % 40 != 39])[: None if has_bonds else 0]
    topology = Topology(links, molecules=np.arange(120) // 40)
    whole = whole_molecules(frame_at(box.wrap(chains.reshape(-1, 3))[0], box, topology=topology)).reshape(
        3, 40, 3
    )
    assert np.diff(whole, axis=1) == pytest.approx(np.diff(chains, axis=1))
    assert not box.wrap(whole.mean(axis=1))[1].any()


def test_a_ring_through_the_box_stays_wrapped():
    positions = np.column_stack([(np.arange(5) + 3.5) % 5, np.ones(5)])
    ring = Topology(np.array([[i, (i + 1) % 5, 0] for i in range(5)]))
    frame = frame_at(positions, Box(np.eye(2) * 5, np.zeros(2), (True, True)), topology=ring)
    np.testing.assert_array_equal(whole_molecules(frame), positions)
