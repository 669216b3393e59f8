"""Everything that the viewer reads or computes, kept off the GUI thread."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from femtolab.compute import Device
from femtolab.compute.levels import LevelsModel
from femtolab.compute.reductions import Reducer, Statistics
from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.arrays import files, hdf5
from femtolab.plugins.arrays.drawing import Artist, Drawing, Window
from femtolab.plugins.arrays.pictures import Frames, Picture, scan_picture
from femtolab.plugins.arrays.scanning import scan_statistics
from femtolab.plugins.arrays.stored import StoredArray
from femtolab.plugins.arrays.view import View

_MEMBERS_SEARCHED = 300


@dataclass(frozen=True)
class Selection:
    """A member of a file: an array, or else the reason why it cannot be shown."""

    path: Path
    name: str
    array: StoredArray | None = None
    problem: str = ""
    attributes: dict[str, str] = field(default_factory=dict)

    def quantity(self, view: View) -> str:
        """What the levels are of, with the unit that the dataset's attributes give."""
        is_complex = self.array is not None and self.array.dtype.kind == "c"
        name = view.part if is_complex else "value"
        unit = "rad" if name == "phase" else self.attributes.get("units") or self.attributes.get("unit")
        text = f"{view.projection} {name}" if view.projected_axes else name
        return text.capitalize() + (f" ({unit[:40]})" if unit else "")


@dataclass(frozen=True)
class Finding:
    """The outcome of a job, with what it is about, since the user may have moved on."""

    array: StoredArray
    picture: Picture | None = None
    whole: Statistics | None = None
    region: tuple[View, Statistics] | None = None


def select(path: Path, name: str | None) -> Selection:
    """With no name, the largest numeric dataset near the root."""
    attributes = {}
    try:
        if name is None:
            numeric = [entry for entry in files.list_arrays(path, most=_MEMBERS_SEARCHED) if entry.is_numeric]
            name = max(numeric, key=lambda entry: math.prod(entry.shape or ())).name if numeric else "/"
        if name:
            attributes = hdf5.attributes(path, name)
        array = files.open_array(path, name)
        View.default_for(array.shape).region(array)
    except InputError as error:
        return Selection(path, name or "", None, str(error), attributes)
    return Selection(path, array.name, array, "", attributes)


def draw(
    artist: Artist,
    array: StoredArray,
    source: Picture | View,
    model: LevelsModel,
    window: Window,
    region: tuple[range, range] | None,
) -> tuple[StoredArray, Drawing | InputError]:
    try:
        picture = finish(scan_picture(array, source, artist.reducer)) if isinstance(source, View) else source
    except InputError as error:
        return array, error
    return array, artist.draw(picture, model, window, region)


def picture_job(array: StoredArray, view: View, device: Device) -> Iterator[Any]:
    for step in scan_picture(array, view, Reducer(device)):
        yield Finding(array, picture=step) if isinstance(step, Picture) else step


def statistics_job(array: StoredArray, device: Device) -> Iterator[Any]:
    for scan in scan_statistics(array, device=device):
        yield Finding(array, whole=scan.statistics) if scan.finished else scan.progress


def region_job(array: StoredArray, cropped: View, device: Device) -> Iterator[Any]:
    reducer = Reducer(device)
    for step in scan_picture(array, cropped, reducer):
        if isinstance(step, Picture):
            step = Finding(array, region=(cropped, step.statistics or Statistics.of(step.values, reducer)))
        yield step


def survey_job(array: StoredArray, view: View, model: LevelsModel, device: Device) -> Iterator[Any]:
    frames = Frames(array, view, Reducer(device), with_percentiles=model.settings.mode == "percentiles")
    for _ in model.survey(frames, Reducer(device)):
        yield frames.reader.progress
