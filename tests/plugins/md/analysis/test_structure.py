import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import factorial, lpmv

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins import md
from femtolab.plugins.md.analysis import Chains, LocalOrder, Profile, Rdf, Source, StructureFactor, analyze
from femtolab.plugins.md.analysis.structure_factor import wavevectors
from femtolab.plugins.md.model.frame import Box, Frame, Topology
from tests.plugins.md.analysis.feeding import gas, result_of, separations

TRICLINIC = [[7, 0, 0], [2, 6, 0], [-1, 1.5, 8]]
BOXES = [[5, 6, 7], TRICLINIC, [9, 12], [[9, 0], [4, 8]]]


def pair_counts(frame, a, b, edges):
    distances = np.linalg.norm(separations(frame), axis=-1)
    np.fill_diagonal(distances, np.inf)
    return np.histogram(distances[frame.types == a][:, frame.types == b], edges)[0]


def check_rdf(frame, settings, device):
    result, size = result_of(settings, [frame], device), frame.dimensions
    edges = np.append(0, result["r"] + result["r"][0])
    shells = np.diff(edges**size) * (np.pi if size == 2 else 4 * np.pi / 3)
    numbers = np.bincount(frame.types)
    for a, b in itertools.combinations_with_replacement(range(len(numbers)), 2):
        ideal = numbers[a] * (numbers[b] - (a == b)) / frame.box.volume * shells
        if not all(frame.box.periodic):  # one pair of walls, across y
            ideal *= 1 - result["r"] / (2 * frame.box.lengths[1])
        counted = result[f"g_{frame.type_names[a]}_{frame.type_names[b]}"] * ideal
        # Rounding may move a pair that lies on the edge of a bin.
        assert np.abs(np.cumsum(counted - pair_counts(frame, a, b, edges))).max() < 2.001
        assert counted == pytest.approx(np.rint(counted), rel=1e-6 if all(frame.box.periodic) else 2e-4)


def test_a_unit_cell_with_no_pair_in_range_has_no_peak(device):
    result = result_of(Rdf(), [md.Configuration.from_lattice("bcc", (1, 1, 1), 1.0).to_frame()], device)
    assert not result.summary and "No two particles" in result.notes[0]


@pytest.mark.kernels
@pytest.mark.parametrize("matrix", BOXES)
def test_rdf_up_to_half_the_box(device, matrix):
    check_rdf(gas(matrix, 150), Rdf(bins=40), device)


@given(
    sides=st.tuples(*[st.sampled_from([2.0, 2.4999, 2.5, 2.9999, 3.0, 11.0])] * 3), seed=st.integers(0, 99)
)
def test_rdf_misses_no_pair_at_awkward_box_sizes(device, sides, seed):
    check_rdf(gas(sides, 70, seed), Rdf(range=1, bins=10), device)


@given(seed=st.integers(0, 9999), size=st.sampled_from([2, 3]))
def test_rdf_misses_no_pair_in_a_turned_and_tilted_box_with_walls_and_strays(device, seed, size):
    random = np.random.default_rng(seed)
    matrix = (np.eye(size) + np.tril(random.uniform(-0.5, 0.5, (size, size)), -1)) @ np.diag(
        random.uniform(4, 6, size)
    )
    frame = gas(matrix @ np.linalg.qr(random.normal(size=(size, size)))[0], 250, seed)
    box = replace(frame.box, periodic=tuple((random.random(size) < 0.6).tolist()))
    frame = replace(frame, positions=frame.positions * 0.45, box=box)
    accumulator, edges = Rdf(range=1.3, bins=6).start(device), np.linspace(0, 1.3, 7)
    accumulator.add(frame)
    assert np.abs(np.cumsum(accumulator._counts[1] - pair_counts(frame, 0, 1, edges))).max() <= 1


def test_rdf_with_walls_and_with_more_bins_than_local_memory_holds(device):
    frame = gas([5, 6, 7], 150, kinds=4)
    inside = frame.box.wrap(frame.positions)[0]
    walled = replace(frame, positions=inside, box=replace(frame.box, periodic=(True, False, True)))
    check_rdf(walled, Rdf(bins=1000), device)


def test_an_ideal_gas_has_g_of_one_as_the_box_changes(device):
    frames = [gas([side] * 3, 2000, step, step=step) for step, side in enumerate((12, 11, 13))]
    result = result_of(Rdf(range=6, bins=12), frames, device)
    assert result["g"][3:] == pytest.approx(1, abs=0.02) and result.samples == 3


@pytest.mark.parametrize(
    ("settings", "changes", "cause"),
    [
        (Rdf(range=2.6), {}, "over half the box"),
        (Rdf(), {"box": None}, "needs a box"),
        (Rdf(), {"positions": np.full((20, 3), np.nan)}, "not finite"),
        (StructureFactor(range=0.1), {}, "No wave"),
        (Profile(axis="x"), {"box": Box.centred(TRICLINIC)}, "tilted along x"),
        (Chains(), {}, "need bonds or molecules"),
    ],
)
def test_what_cannot_be_analysed_is_named(device, settings, changes, cause):
    with pytest.raises(InputError, match=cause):
        result_of(settings, [replace(gas([5, 6, 7], 20), **changes)], device)


@pytest.mark.kernels
@pytest.mark.parametrize("matrix", [TRICLINIC, [9, 12]])
def test_structure_factor_over_all_wavevectors(device, matrix):
    frame = gas(matrix, 1600)
    result = result_of(StructureFactor(range=4, bins=9, vectors_per_bin=10_000), [frame], device)
    indices = np.array(list(itertools.product(range(-8, 9), repeat=frame.dimensions)))
    vectors = 2 * np.pi * indices[indices.any(axis=1)] @ np.linalg.inv(frame.box.matrix).T
    vectors = vectors[np.linalg.norm(vectors, axis=1) < 4]
    sizes = np.linalg.norm(vectors, axis=1)
    a, b = (np.exp(1j * frame.positions[frame.types == kind] @ vectors.T).sum(axis=0) for kind in (0, 1))
    bins = (sizes / 4 * 9).astype(int)
    for name, values in {"q": sizes * 1600, "s": abs(a + b) ** 2, "s_A_B": (a * b.conj()).real}.items():
        expected = [values[bins == place].mean() / 1600 for place in np.unique(bins)]
        assert result[name] == pytest.approx(expected, abs=2e-5)


def test_a_large_box_still_fills_every_bin_with_distinct_wavevectors():
    indices, counts = wavevectors(Box.centred([200, 200, 200]), 20, 50, 30)
    assert counts.sum() == pytest.approx(2 / 3 * np.pi * (200 * 20 / (2 * np.pi)) ** 3, rel=1e-4)
    bins = (2 * np.pi * np.linalg.norm(indices, axis=1) / 200 / 20 * 50).astype(int)
    assert np.bincount(bins).tolist() == [30] * 50
    assert len(np.unique(np.vstack([indices, -indices]), axis=0)) == 3000


def order_by_harmonics(frame):
    bonds = separations(frame)
    nearest = np.argsort(np.linalg.norm(bonds, axis=-1), axis=1)[:, 1 : 13 if frame.dimensions == 3 else 7]
    bonds = np.take_along_axis(bonds, nearest[..., None], axis=1)
    around = np.arctan2(bonds[..., 1], bonds[..., 0])
    if frame.dimensions == 2:
        return np.abs(np.exp(6j * around).mean(axis=1))
    heights, m = bonds[..., 2] / np.linalg.norm(bonds, axis=-1), np.arange(-6, 7)[:, None, None]
    harmonics = np.sqrt(factorial(6 - m) / factorial(6 + m)) * lpmv(m, 6, heights) * np.exp(1j * m * around)
    return np.sqrt(np.square(np.abs(harmonics.mean(axis=2))).sum(axis=0))


@pytest.mark.kernels
@pytest.mark.parametrize("matrix", BOXES)
def test_local_order_against_spherical_harmonics(device, matrix):
    frame, order = gas(matrix, 250), LocalOrder(device)
    for case in (frame, replace(frame, box=None)):
        assert order(case) ** 2 == pytest.approx(order_by_harmonics(case) ** 2, abs=1e-4)


def test_local_order_of_crystals_and_of_lost_particles(device):
    cells = np.indices((3, 3, 3)).reshape(3, -1).T
    fcc = (cells[:, None] + np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2).reshape(-1, 3)
    frame = Frame(fcc, Box.centred([3, 3, 3]), np.zeros(108, int), ("A",))
    assert LocalOrder(device)(frame) == pytest.approx(0.574524, abs=1e-5)
    edges = np.array([[1, 0], [0.5, np.sqrt(0.75)]])
    flat = Frame(
        np.indices((6, 6)).reshape(2, -1).T @ edges, Box.centred(6 * edges), np.zeros(36, int), ("A",)
    )
    assert LocalOrder(device)(flat) == pytest.approx(1, abs=1e-5)
    fcc[5] = np.nan
    assert np.flatnonzero(np.isnan(LocalOrder(device)(frame))).tolist() == [5]


@pytest.mark.kernels
@pytest.mark.parametrize("bins", [7, 1500])
def test_profiles_in_a_sheared_box(device, bins):
    random = np.random.default_rng(3)
    frame = gas([[6, 0, 0], [2.5, 6, 0], [0, 0, 6]], 9000, masses=random.uniform(1, 3, 9000))
    heights = frame.box.wrap(frame.positions)[0][:, 1]
    frame = replace(frame, velocities=random.normal(size=(9000, 3)) + np.outer(heights, [1, 0, 0]))
    result = result_of(Profile(bins=bins), [frame, replace(frame, step=1)], device)

    def total(weights):
        return np.histogram(heights, bins, (-3, 3), weights=weights)[0]

    full = total(None) > 1
    assert result["y"][0] == pytest.approx(-3 + 3 / bins)
    assert result["density_B"] == pytest.approx(total(1.0 * (frame.types == 1)) * bins / 216)
    mass, momenta = total(frame.masses)[full], [total(frame.masses * v)[full] for v in frame.velocities.T]
    assert result["velocity_x"][full] == pytest.approx(momenta[0] / mass, abs=5e-5)
    thermal = (
        total(frame.masses * np.square(frame.velocities).sum(axis=1))[full] - np.square(momenta).sum(0) / mass
    )
    assert result["temperature"][full] == pytest.approx(
        2 * thermal / (3 * (2 * total(None)[full] - 1)), abs=2e-4
    )


def test_a_profile_of_a_triclinic_box_takes_the_axis_that_has_slabs(device):
    assert result_of(Profile(), [gas([[7, 0, 0], [2, 9, 0], [-1, 1.5, 8]], 20)], device).taken["axis"] == "z"


def test_a_profile_in_metal_units_is_in_kelvin(device):
    copper = md.Configuration.from_lattice(
        "fcc", (3, 3, 3), 0.085, temperature=300, masses={"A": 63.5}, units="metal"
    )
    accumulator = Profile(bins=1).start(device, Source(settings={"run": {"units": "metal"}}))
    accumulator.add(copper.to_frame())
    temperature = accumulator.result().column("temperature")
    assert temperature.values == pytest.approx([300], rel=1e-4) and temperature.unit == "K"


def chains(count, beads):
    """Random walks, some longer than the box, with their particles shuffled."""
    random = np.random.default_rng(4)
    walks = np.cumsum(random.uniform(-0.3, 1, (count, beads, 3)), axis=1) + random.uniform(
        0, 5, (count, 1, 3)
    )
    masses, names = (
        random.uniform(1, 2, (count, beads)),
        random.permutation(count * beads).reshape(count, beads),
    )
    bonds = np.column_stack([names[:, :-1].ravel(), names[:, 1:].ravel(), np.zeros(count * (beads - 1), int)])
    box, order = Box.centred([5, 5, 5]), np.argsort(names.ravel())
    positions = box.wrap(walks.reshape(-1, 3)[order])[0]
    frame = Frame(positions, box, order * 0, ("A",), masses=masses.ravel()[order], topology=Topology(bonds))
    return frame, walks, masses


@pytest.mark.kernels
def test_molecule_sizes(device):
    frame, walks, masses = chains(40, 25)
    summary = result_of(Chains(), [frame], device).summary
    weights = (masses / masses.sum(axis=1, keepdims=True))[..., None]
    offsets = walks - (weights * walks).sum(axis=1, keepdims=True)
    assert summary["radius_of_gyration"] == pytest.approx(
        np.sqrt((weights * offsets**2).sum() / 40), rel=1e-6
    )
    assert summary["end_to_end"] == pytest.approx(
        np.sqrt(np.square(walks[:, -1] - walks[:, 0]).sum() / 40), rel=1e-6
    )
    ring = replace(frame, topology=Topology(np.array([[0, 1, 0], [1, 2, 0], [2, 0, 0]])))
    assert "end_to_end" not in result_of(Chains(), [ring], device).summary


@pytest.mark.oclgrind
def test_small_cases_stay_inside_their_buffers(device):
    frame = gas([3, 3, 4], 14, velocities=np.ones((14, 3)))
    check_rdf(frame, Rdf(bins=5), device)
    assert result_of(Profile(bins=2), [frame], device)["velocity_x"] == pytest.approx(1, abs=1e-5)
    assert (result_of(StructureFactor(range=3, bins=3), [frame], device)["s"] >= 0).all()
    assert result_of(Chains(), [chains(2, 3)[0]], device).summary["molecules"] == 2
    assert (LocalOrder(device)(frame) > 0).all()


def test_the_structure_factor_takes_a_type_that_comes_later(device):
    first, later = gas(np.eye(3) * 6, 60, kinds=2), gas(np.eye(3) * 6, 90, seed=1, kinds=3, step=1)
    settings = StructureFactor(range=4, bins=4, vectors_per_bin=1000)
    before, after, both = (result_of(settings, f, device) for f in ([first], [later], [first, later]))
    assert [column.name for column in both.columns] == [column.name for column in after.columns]
    for name in ("s", "s_A_B", "s_B_B"):
        assert both[name] == pytest.approx((before[name] + after[name]) / 2)
    assert both["s_A_C"] == pytest.approx(after["s_A_C"] / 2)


def test_a_force_fields_many_types_each_get_their_partials(device):
    frame = gas([5, 6, 7], 400)
    frame = replace(frame, types=np.arange(400) % 100, type_names=tuple(map(str, range(100))))
    result = result_of(Rdf(range=2.5, bins=2), [frame], device)
    ideal = 4 * 4 * 4 / 3 * np.pi * np.diff(np.array([0, 1.25, 2.5]) ** 3) / frame.box.volume
    assert result["g_70_99"] == pytest.approx(pair_counts(frame, 70, 99, [0, 1.25, 2.5]) / ideal)
    assert "s_70_99" in [c.name for c in result_of(StructureFactor(range=3, bins=2), [frame], device).columns]
    with pytest.raises(InputError, match="With 100 types"):
        result_of(Rdf(bins=20_000), [frame], device)


def test_a_profile_takes_an_axis_that_stays_upright_while_the_box_is_sheared(device, tmp_path):
    path = tmp_path / "sheared.xyz"
    path.write_text("".join(f'1\nLattice="5 0 0 0 5 0 0 {tilt} 5"\nAr 1 1 1\n' for tilt in (0, 0.5, 1)))
    result = finish(analyze(path, Profile(), device))
    assert (result.samples, result.taken["axis"]) == (3, "z")
