"""Writing results, or only the winner, for other programs."""

import json
from pathlib import Path
from typing import Literal

from femtolab.errors import InputError
from femtolab.folders import replacing
from femtolab.plugins.tuner.formats import kernel_tuner, recorded, t4
from femtolab.plugins.tuner.results import Results
from femtolab.settings import suggestion
from femtolab.tables import write_csv

Format = Literal["t4", "kernel-tuner", "csv", "flags", "winner"]
#: A title and a suffix for each.
FORMATS: dict[Format, tuple[str, str]] = {
    "t4": ("T4 results", ".json"),
    "kernel-tuner": ("Kernel Tuner cache", ".json"),
    "csv": ("CSV", ".csv"),
    "flags": ("The winner as -D flags", ".txt"),
    "winner": ("The winner as JSON", ".json"),
}


def export(results: Results, path: str | Path, format: Format | None = None) -> None:
    """By default the format is CSV for a name in .csv, and T4 otherwise."""
    path = Path(path)
    format = format or ("csv" if path.suffix.lower() == ".csv" else "t4")
    if format not in FORMATS:
        raise InputError(f"'{format}' is no format. {suggestion(format, FORMATS)}")
    if format == "t4":
        t4.write(path, results.setup, results, results.finalists)
    elif format == "kernel-tuner":
        kernel_tuner.write_cache(path, results)
    elif format == "csv":
        write_csv(path, *recorded.table(results))
    elif results.best is None:
        raise InputError("There is no winner: no configuration has worked.")
    else:
        text = results.flags() if format == "flags" else json.dumps(results.best, indent=2)
        with replacing(path) as scratch:
            scratch.write_text(f"{text}\n", encoding="utf-8")
