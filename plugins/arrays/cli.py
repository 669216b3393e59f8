"""`femtolab arrays ...`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from femtolab.console import DeviceOption, ForceOption, JsonOption, print_json, with_progress
from femtolab.folders import check_output
from femtolab.jobs import finish

if TYPE_CHECKING:
    from femtolab.compute import Device
    from femtolab.plugins.arrays.stored import StoredArray

commands = typer.Typer(name="arrays", help="Statistics and projections of HDF5 and .npy arrays of any size.")

FileArgument = Annotated[Path, typer.Argument(help="An HDF5 or .npy file.")]
DatasetArgument = Annotated[str | None, typer.Argument(help="Needed if the file holds several datasets.")]
RegionOption = Annotated[str | None, typer.Option(help='A part of the array, such as "0:100, :, 5".')]

_WORTH_STARTING_A_DEVICE = 2**26


@commands.command("list")
def list_datasets(file: FileArgument, as_json: JsonOption = False) -> None:
    """List the datasets, with their shapes and types."""
    from femtolab.plugins.arrays.files import list_arrays

    entries = list_arrays(file)
    if as_json:
        print_json([{"name": each.name, "shape": each.shape, "type": each.type} for each in entries])
        return
    for entry in entries:
        name = entry.name or file.name
        print(f"{name if name.isprintable() else ascii(name)}  {entry.description}")


@commands.command("stats")
def stats(
    file: FileArgument,
    dataset: DatasetArgument = None,
    region: RegionOption = None,
    percentile: Annotated[list[float] | None, typer.Option(help="From 0 to 100; may be repeated.")] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Minimum, maximum, mean and more of the finite values, and how many values are not finite."""
    from femtolab.compute.reductions.ranking import checked_percents
    from femtolab.plugins.arrays.files import open_array
    from femtolab.plugins.arrays.scanning import scan_percentiles, scan_statistics

    array = open_array(file, dataset)
    if percentile:
        checked_percents(percentile)
    job = scan_statistics(array, region=region, device=_device(device, array))
    found = finish(with_progress(job, "Reading")).statistics
    fields = ("min", "max", "mean", "std", "sum", "min_positive", "finite", "nonfinite")
    numbers = {field: getattr(found, field) for field in fields}
    ranked: dict[str, float] = {}
    if percentile:
        values = finish(with_progress(scan_percentiles(array, percentile, region), "Ranking"))
        ranked = {
            f"{percent:.15g}": value for percent, value in zip(percentile, values.tolist(), strict=True)
        }
    about = {"dataset": array.name, "shape": list(array.shape), "type": array.dtype.name}
    if as_json:
        print_json(about | numbers | ({"percentiles": ranked} if ranked else {}))
        return
    for name, value in (about | numbers | {f"{percent} %": v for percent, v in ranked.items()}).items():
        if value != "":
            print(f"{name:14}{f'{value:.9g}' if isinstance(value, float) else value}")


@commands.command("project")
def project(
    file: FileArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
    dataset: DatasetArgument = None,
    axis: Annotated[list[int] | None, typer.Option(help="May be repeated. [default: 0]")] = None,
    kind: Annotated[str, typer.Option(help="max, min or mean.")] = "max",
    region: RegionOption = None,
    device: DeviceOption = None,
    force: ForceOption = False,
) -> None:
    """Save the maximum, minimum or mean of the finite values along an axis."""
    import numpy as np

    from femtolab.folders import replacing
    from femtolab.plugins.arrays.files import open_array
    from femtolab.plugins.arrays.projecting import scan_projection

    check_output(output, force, file)
    array = open_array(file, dataset)
    job = scan_projection(array, axis or 0, kind, region, _device(device, array))
    result = finish(with_progress(job, "Projecting"))
    with replacing(output) as scratch, scratch.open("wb") as stream:
        np.save(stream, result)


def _device(choice: str | None, array: StoredArray) -> Device | None:
    from femtolab.compute import find_device

    return find_device(choice) if choice is not None or array.size >= _WORTH_STARTING_A_DEVICE else None
