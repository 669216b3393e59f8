import warnings

import numpy as np
import pytest

from femtolab.compute.colour_maps import NAN_COLOUR
from femtolab.compute.levels import LevelSettings, LevelsModel
from femtolab.compute.reductions import Reducer
from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.arrays import View, open_array, picture, project, projecting
from femtolab.plugins.arrays.drawing import Artist, Window, hues
from femtolab.plugins.arrays.pictures import Frames


def reference(values, kind, axis):
    with warnings.catch_warnings(action="ignore"):
        return getattr(np, f"nan{kind}")(np.where(np.isfinite(values), values.astype(float), np.nan), axis)


def stored(tmp_path, values):
    np.save(tmp_path / "values.npy", values)
    return open_array(tmp_path / "values.npy")


@pytest.mark.parametrize("kind", ["max", "min", "mean"])
@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), (0, 1, 2)])
def test_projections(sample_file, stack, small_blocks, monkeypatch, tmp_path, kind, axis):
    monkeypatch.setattr(projecting, "_BLOCK_RESULTS", 50)
    found = project(open_array(sample_file, "scan/stack"), axis, kind, region="1:, :, 3:37")
    np.testing.assert_allclose(found, reference(stack[1:, :, 3:37], kind, axis), rtol=1e-13, strict=False)
    negative = np.asfortranarray(np.random.default_rng(0).integers(-128, -3, (9, 10, 11)).astype(np.int8))
    np.testing.assert_allclose(
        project(stored(tmp_path, negative), axis, kind), reference(negative, kind, axis)
    )


@pytest.mark.parametrize(
    ("shape", "roles"),
    [
        ((), ()),
        ((1,), ("x",)),
        ((50, 1), ("x", "slider")),
        ((50, 3), ("x", "curves")),
        ((2, 50), ("curves", "x")),
        ((3, 3), ("y", "x")),
        ((1, 5, 2, 9, 9), ("slider", "frames", "slider", "y", "x")),
    ],
)
def test_default_views(tmp_path, shape, roles):
    assert View.default_for(shape).roles == roles
    assert picture(stored(tmp_path, np.full(shape, 7))).values.max() == 7


def test_every_change_of_role_gives_a_view(tmp_path):
    array, random = stored(tmp_path, np.ones((3, 4, 5, 6))), np.random.default_rng(0)
    view = View.default_for(array.shape)
    assert view.with_role(2, "x").roles == ("frames", "slider", "x", "y")
    assert view.with_role(3, "max").roles == ("x", "slider", "y", "max")
    for _ in range(150):
        axis, role = (
            int(random.integers(4)),
            random.choice(["x", "y", "curves", "frames", "slider", "max", "mean"]),
        )
        view = view.with_role(axis, str(role))
        assert view.roles[axis] == role
        assert (picture(array, view).values == 1).all()


def test_a_transposed_cropped_frame(sample_file, stack):
    view = View(roles=("x", "frames", "y"), indices=(0, 8, 0), x_span=(2, 9), y_span=(5, 20))
    array = open_array(sample_file, "scan/stack")
    np.testing.assert_array_equal(picture(array, view).values, stack[2:9, 8, 5:20].T)
    with pytest.raises(InputError, match="outside axis 1"):
        picture(array, view.at(1, 30))


def test_complex_parts(sample_file):
    array, phases = open_array(sample_file, "scan/wave"), np.linspace(-3, 3, 600).reshape(20, 30)
    parts = {
        "magnitude": 2,
        "phase": phases,
        "real": 2 * np.cos(phases),
        "imaginary": 2 * np.sin(phases),
        "hue": 2,
    }
    for part, expected in parts.items():
        found = picture(array, View(roles=("y", "x"), complex_as=part))
        np.testing.assert_allclose(found.values, expected)
    np.testing.assert_allclose(found.phases, phases)
    pixels = hues(np.array([0, 2.094, -2.094, 0, np.nan]), np.float32([1, 1, 1, 0, 1]))
    assert pixels[:3, :3].argmax(1).tolist() == [0, 1, 2]
    assert pixels[3:].tolist() == [[0, 0, 0, 255], list(NAN_COLOUR)]


@pytest.mark.parametrize("roles", [("max", "y", "x"), ("mean", "x", "y")])
def test_an_overview_keeps_each_blocks_extremes_and_exact_statistics(sample_file, stack, overviews, roles):
    found = picture(open_array(sample_file, "scan/stack"), View(roles=roles))
    full = reference(stack, roles[0], 0)
    full = full if roles[1] == "y" else full.T
    rows, columns = found.steps
    for i, j in np.ndindex(found.values.shape):
        block = full[i * rows : (i + 1) * rows, j * columns : (j + 1) * columns]
        assert (found.minima[i, j], found.values[i, j]) == pytest.approx((np.nanmin(block), np.nanmax(block)))
    assert (found.statistics.mean, found.statistics.nonfinite) == (pytest.approx(np.nanmean(full)), 1)


def test_one_bright_pixel_reaches_the_screen(tmp_path):
    image = np.zeros((4096, 4096), np.uint8)
    image[4095, 1237] = 9
    shown = picture(stored(tmp_path, image))
    drawing = Artist(Reducer()).draw(shown, LevelsModel(), Window(700, 500), None)
    assert drawing.levels.high == 9
    assert drawing.pixels.shape[0] <= 500
    ((row, column),) = np.argwhere((drawing.pixels == drawing.levels.table[-1]).all(-1))
    left, top, width, height = drawing.corner_and_size
    assert 0 < (1237 - left) * drawing.pixels.shape[1] / width - column < 1
    assert 0 < (4095 - top) * drawing.pixels.shape[0] / height - row < 1


@pytest.mark.parametrize("is_overview", [False, True])
def test_a_long_curve_keeps_its_spikes(request, tmp_path, is_overview):
    if is_overview:
        request.getfixturevalue("overviews")
    curve = np.zeros(10_007)
    curve[10_006], curve[777], curve[778] = 5, -3, np.nan
    shown = picture(stored(tmp_path, curve))
    drawing = Artist(Reducer()).draw(shown, LevelsModel(), Window(100, 100), None)
    assert (
        (drawing.curves.min(), drawing.curves.max()) == (drawing.levels.low, drawing.levels.high) == (-3, 5)
    )
    assert abs(drawing.x[drawing.curves.argmin()] - 777) < 100


@pytest.mark.parametrize("roles", [("frames", "y", "x"), ("frames", "max", "x")])
def test_levels_over_all_frames(sample_file, stack, small_blocks, roles):
    model = LevelsModel(LevelSettings(mode="percentiles", scope="all"))
    frames = Frames(
        open_array(sample_file, "scan/stack"), View(roles=roles), Reducer(), with_percentiles=True
    )
    finish(model.survey(frames))
    shown = reference(stack, "max", 1) if "max" in roles else stack[np.isfinite(stack)].astype(float)
    levels = model.update([0])
    assert (levels.low, levels.high) == pytest.approx(np.percentile(shown, [1, 99]), rel=1e-12)
    assert frames.reader.progress.done == frames.reader.progress.total
