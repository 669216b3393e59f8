"""`femtolab md sweep`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from femtolab.console import DeviceOption, ForceOption, JsonOption, SchedulerOption, print_json, with_progress
from femtolab.jobs import finish


def sweep(
    sweep_file: Annotated[Path, typer.Argument(metavar="SWEEP.toml", help="A run file with a sweep table.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")],
    scheduler: SchedulerOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the points that the folder has.")] = False,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a grid or table of state points, here or on a Dask cluster."""
    from femtolab.compute import starting_drivers

    with starting_drivers() if scheduler is None else nullcontext():
        from femtolab.plugins.md.sweep.folder import Folder
        from femtolab.plugins.md.sweep.job import sweep_points
        from femtolab.plugins.md.sweep.recognition import MEANS
        from femtolab.plugins.md.sweep.settings import SweepSettings

        settings = SweepSettings.from_toml(sweep_file)
    Folder(output).check(resume or force, "Add --resume to continue it, or --force to replace it.")
    replaces = force and Folder(output).holds_sweep
    job = sweep_points(settings, output, device=device, scheduler=scheduler, resume=resume, force=force)
    results = finish(with_progress(job, "Sweeping"))
    points, failed = results.points, len(results.failed)
    skipped = sum(not point.attempts for point in points)
    is_kept = replaces and failed == len(points)
    if as_json:
        counts = {"done": len(points) - failed, "failed": failed, "skipped": skipped}
        ladders = {"ladders": [vars(ladder) for ladder in results.ladders]} if settings.exchange_every else {}
        print_json(counts | ladders | {"points": [point.to_dict() for point in points]})
    else:
        reused = f", {skipped:,} earlier" if skipped else ""
        print(results)
        where = "" if is_kept else f" All means: {output / MEANS}"
        print(f"Done: {len(points) - failed:,} of {len(points):,}{reused}.{where}")
    if failed:
        advice = "The earlier results are kept." if is_kept else "--resume tries them again."
        print(f"{failed:,} of {len(points):,} points failed. {advice}", file=sys.stderr)
        raise typer.Exit(1)
