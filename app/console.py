"""What every command shares: its options, progress bar and JSON output."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, TypeVar

import typer

from femtolab.jobs import progress_of, with_result

__all__ = ["DeviceOption", "ForceOption", "JsonOption", "SchedulerOption", "print_json", "with_progress"]

T = TypeVar("T")

DeviceOption = Annotated[
    str | None, typer.Option("--device", help="Index or part of a name, from `femtolab devices`.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="FILE",
        help="Run on a cluster: the file of `femtolab cluster start`, or an address.",
    ),
]


def print_json(document: object) -> None:
    """Print one JSON document. JSON has no NaN or infinity, so those become null.

    Args:
        document: Dictionaries, lists, text and numbers.
    """
    print(json.dumps(_finite(document), indent=2, allow_nan=False))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def with_progress(results: Iterable[T], title: str) -> Iterator[T]:
    """Pass a job's results through, drawing their progress when standard error is a terminal.

    Args:
        results: The job.
        title: The text beside the bar.
    """
    if not sys.stderr.isatty():
        yield from with_result(results)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[rate]}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=None, rate="")
        for result in with_result(results):
            if progress := progress_of(result):
                bar.update(task, completed=progress.done, total=progress.total, rate=progress.rate_text)
            yield result
