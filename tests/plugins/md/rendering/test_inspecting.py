import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from femtolab.compute.levels import LevelsModel
from femtolab.errors import InputError
from femtolab.plugins.md import Box, Configuration, Frame, Topology
from femtolab.plugins.md.analysis import quantities
from femtolab.plugins.md.rendering import Appearance, Camera, Shot, draw, save_movie
from femtolab.plugins.md.rendering.colouring import STRUCTURE_COLOURS, curve_colours
from femtolab.plugins.md.rendering.painter import Painter
from femtolab.plugins.md.rendering.reel import Reel
from femtolab.plugins.md.rendering.renderer import Renderer
from femtolab.plugins.md.rendering.scale import Scale
from femtolab.plugins.md.viewmodel.easel import Easel
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem
from tests.plugins.md.rendering.frames import frame_of, gas

FLAT = Camera(azimuth=-90, elevation=90, perspective=False)


@pytest.fixture(scope="module")
def painter(device):
    return Painter(device, LevelsModel())


def staged(painter, frame, first=None, earlier=(), diameters=None, **appearance):
    shot = Shot(Appearance(**appearance), FLAT, (240, 240))
    return painter.paint(frame, first or frame, Scale.of(first or frame, diameters), shot, earlier)


def test_a_painted_frame_is_freed_without_the_collector(painter):
    frame = water(("O", "H"))
    gc.disable()
    try:
        staged(painter, frame, colour_by="displacement")
        assert painter.values.where("x > 0.5 and type == 'H'").tolist() == [False, True, False]
        held, frame = weakref.ref(frame), water(("O", "H"))
        staged(painter, frame, colour_by="displacement")
        assert held() is None
    finally:
        gc.enable()


def test_a_frames_quantities_are_listed_once(device, monkeypatch):
    listed, real = [], quantities.computed_quantities
    monkeypatch.setattr(quantities, "computed_quantities", lambda frame: listed.append(frame) or real(frame))
    values = quantities.ParticleValues(quantities.Measurer(device), water(("O", "H")))
    assert [values[name][2] for name in ("x", "yu", "dz", "Type", "index")] == [-0.24, 0.93, 0, 1, 2]
    assert len(listed) == 1


def water(names, scale=1.0, **fields):
    positions = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]]) * scale
    return Frame(positions, None, np.array([0, 1, 1]), names, **fields)


def test_elements_are_told_by_name_or_mass_and_sized_in_the_files_unit():
    named = Scale.of(water(("O", "H")))
    assert named.elements == (8, 1) and named.diameters == pytest.approx([1.32, 0.62])
    assert named.colours[0][0] > 4 * named.colours[0][1]
    assert Scale.of(water(("1", "2"), masses=np.array([15.9994, 1.008, 1.008]))).colours == named.colours
    assert Scale.of(water(("O", "H"), 0.1, units={"length": "nm"})).diameters == pytest.approx([0.132, 0.062])
    assert Scale.of(water(("O", "H"), 0.1)).diameters == pytest.approx([0.132, 0.062], rel=0.2)
    for model in (
        water(("A", "B")),
        water(("H", "P"), masses=np.ones(3)),
        water(("C", "N"), unit_system="reduced"),
    ):
        assert Scale.of(model).elements == (0, 0)


def test_no_two_types_share_a_colour_and_each_keeps_its_own():
    names = tuple(map(str, range(1, 41)))
    masses = np.r_[[12.011] * 6, 50.5 + np.arange(34) / 1000]
    frame = Frame(gas(40).positions, None, np.arange(40), names, masses=masses)
    scale = Scale.of(frame)
    assert len(set(scale.colours)) == 40 and all(len(set(grey)) == 1 for grey in scale.colours[:6])
    later = replace(frame, type_names=("9", "new", "2"), types=frame.types % 3, masses=None)
    dressed = scale.dressed(later, Appearance(type_colours={2: "Gold"}, type_radii={"9": 4}))
    assert dressed.colours[::2] == (scale.colours[8], (255, 215, 0)) and dressed.diameters[0] == 8
    assert dressed.colours[1] != dressed.colours[0]
    with pytest.raises(InputError, match="'golld' is no colour"):
        Appearance(type_colours={"A": "golld"})


def test_curves_take_the_colours_of_their_types():
    types = {"O": (9, 0, 0), "H": (1, 1, 1), "C": (5, 5, 5)}
    found = curve_colours(["all", "O–O", "O–H", "H–H", "fcc", "kinetic"], types)
    assert (found["O–O"], found["H–H"], found["fcc"]) == (types["O"], types["H"], STRUCTURE_COLOURS["fcc"])
    assert len(set(found.values())) == 5
    assert list(curve_colours(["O–H", "H–H", "H–C"], types).values()) == list(types.values())


@pytest.mark.parametrize("lattice", ["fcc", "bcc", "sc"])
@pytest.mark.parametrize("digits", [4, 12])
def test_a_perfect_crystal_has_one_colour(painter, lattice, digits):
    perfect = Configuration.from_lattice(lattice, (9, 3, 3), 0.085).to_frame()
    frame = replace(perfect, positions=perfect.positions.round(digits))
    for quantity in ("local_order", "nonaffine", *["centrosymmetry"] * (lattice != "sc")):
        assert len(np.unique(staged(painter, frame, colour_by=quantity).stage.scene.colours, axis=0)) == 1
    frame = replace(frame, positions=frame.positions + 0.2 * (np.arange(len(frame)) == 0)[:, None])
    assert len(np.unique(staged(painter, frame, colour_by="local_order").stage.scene.colours, axis=0)) > 1


def test_selections_hide_and_paint_and_rectangles_find_only_what_is_drawn(painter):
    frame = gas(200)
    x, y, z = frame.box.wrap(frame.positions)[0].T
    painting = staged(painter, frame, hidden="type == B", painted=[("x > 1", "#010203")], slab_axis="z")
    is_painted = (painting.stage.scene.colours[:, :3] == (1, 2, 3)).all(axis=1)
    np.testing.assert_array_equal(is_painted, x > 1)
    upper_right = painting.picture.particles_in((240, 0), (120, 120))
    np.testing.assert_array_equal(
        upper_right, np.flatnonzero((x > 0) & (y > 0) & (z < 0) & (frame.types == 0))
    )


def row_of(painting, *places):
    """What is seen along the x axis."""
    scene, row = painting.stage.scene, painting.picture.particles[120]
    return [int(row[int(120 + (x - scene.focus[0]) * 120 / scene.radius)]) for x in places]


def test_periodic_images_unwrapping_and_whole_molecules(painter):
    pair = Topology(np.array([[0, 1, 0]]))
    frame = frame_of(
        [[-4, 0, 0], [3, 0, 0]], (10, 10, 10), topology=pair, images=np.array([[0, 0, 0], [-1, 0, 0]])
    )
    places, size = (-7, -4, 3, 6, 13), np.ones(1)
    assert row_of(staged(painter, frame, diameters=size), *places[:4]) == [-1, 0, 1, -1]
    assert row_of(staged(painter, frame, diameters=size, wrap="nothing"), *places[:4]) == [1, 0, -1, -1]
    assert row_of(staged(painter, frame, diameters=size, wrap="molecules"), *places[:4]) == [-1, -1, 1, 0]
    twice = staged(painter, frame, diameters=size, images=(2, 1, 1))
    assert row_of(twice, *places) == [-1, 0, 1, 0, 1]
    assert twice.picture.particles_in((0, 0), (240, 240)).tolist() == [0, 1]
    slab = replace(frame, box=Box(frame.box.matrix, frame.box.origin, (False, True, True)))
    assert len(staged(painter, slab, images=(2, 3, 1)).stage.scene.positions) == 6


def flight(count, has_images=False):
    """A particle that flies along x through the faces, and one that rests."""
    box, frames = Box.centred([10, 10, 10]), []
    for step in range(count):
        positions, images = box.wrap(np.array([[2.0 * step, 0, 0], [0, 3, 0]]))
        frames.append(frame_of(positions, box, step=step, images=images if has_images else None))
    return frames


@pytest.mark.parametrize("has_images", [True, False])
def test_arrows_lead_on_and_trails_lead_back_through_the_faces(painter, has_images):
    frames, size = flight(6, has_images), np.ones(1)
    arrow = staged(painter, frames[1], frames[0], diameters=size, arrows=1.25)
    assert row_of(arrow, 1.5, 3, 4.3, 4.8) == [-1, 0, 0, -1]
    widths = (arrow.picture.particles == 0).sum(axis=0)[
        [int(120 + x * 120 / arrow.stage.scene.radius) for x in (3, 4.1)]
    ]
    assert widths[1] > widths[0]
    assert ("by the nearest image" in arrow.stage.legend.notes[0]) != has_images
    trail = staged(painter, frames[4], frames[0], frames[:4], size, trail=3)
    assert row_of(trail, -8.5, -7.5, -4, -1) == [-1, 0, 0, -1]
    assert row_of(staged(painter, frames[4], frames[0], frames[:4], size, trail=3, traced="id == 1"), -4) == [
        -1
    ]


def test_the_trails_of_a_live_run_go_through_its_snapshots(device):
    frames, easel, shot = flight(6, True), Easel(LevelsModel()), Shot(Appearance(trail=3), size=(20, 20))
    system = ViewedSystem(frames[0], Scale.of(frames[0]))
    shown = [easel.draw(device, system, frames[k], shot, 0, False) for k in (0, 1, 1, 2, 4, 5)]
    assert [len(each.stage.scene.rods.owners) // 2 for each in shown] == [0, 1, 1, 2, 3, 3]
    assert shown[-1].stage.scene.rods.ends[::2, 0, 0] == pytest.approx([-2, -6, -8])


def test_a_file_without_images_is_unwrapped_by_following_it_both_ways():
    reel, unwrapped = Reel(flight(30)), Appearance(wrap="nothing", trail=2)
    for index in (20, 29, 22, 3, 0):
        frame, earlier = reel.take(index, unwrapped)
        assert frame.unwrapped()[0, 0] == pytest.approx(2 * index)
        assert [other.step for other in earlier] == list(range(index))[-2:]


@pytest.mark.kernels
@pytest.mark.oclgrind
def test_both_kernel_shapes_draw_the_same_arrows(device, painter):
    first, second = flight(2)
    shot = Shot(Appearance(arrows=1, trail=1, images=(2, 1, 1), bond_length=4), size=(1, 1))
    scene = painter.paint(second, first, Scale.of(first), shot, [first]).stage.scene
    bands, atomics = (
        Renderer(device, b).draw(scene, Camera(zoom=3), (24, 12)).particles for b in (True, False)
    )
    assert (bands != atomics).sum() <= 1 and (bands == 0).any()


def test_captions_legends_and_backgrounds_need_no_window(device):
    frame, plain = (
        gas(step=1200, time=2.5),
        Shot(Appearance(colour_by="speed"), size=(400, 300), background=(0, 0, 60)),
    )

    def changed(**fields):
        return (draw(frame, replace(plain, **fields), device=device).pixels != bare).any(axis=2)

    bare = draw(frame, plain, device=device).pixels
    assert bare[0, 0].tolist() == [0, 0, 60, 255]
    caption = changed(caption="{step}: {time} {unknown}")
    assert caption[:25, :150].sum() == caption.sum() > 100
    np.testing.assert_array_equal(caption, changed(caption="1,200: 2.5 {unknown}"))
    assert changed(legend=True)[260:, 270:].mean() > 0.15


def test_a_movie_of_some_frames_or_of_one_turn(device, tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    shot = Shot(Appearance(trail=3, wrap="nothing"), size=(64, 48), caption="{step}")
    save_movie(flight(9), tmp_path / "some.mp4", shot, indices=slice(2, None, 3), device=device)
    save_movie(gas(), tmp_path / "turn.mp4", shot, frames_per_second=1, device=device)
    assert [ffmpeg.count_frames_and_secs(tmp_path / name)[0] for name in ("some.mp4", "turn.mp4")] == [3, 6]
