"""JSON as tuners leave it: perhaps unclosed, perhaps cut off in its last line."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from femtolab.errors import InputError
from femtolab.plugins.tuner.formats.detection import read_text
from femtolab.plugins.tuner.space.values import Value

log = logging.getLogger(__name__)

_MILLISECONDS = {"s": 1e3, "seconds": 1e3, "ms": 1, "milliseconds": 1, "miliseconds": 1}
_MILLISECONDS |= {"us": 1e-3, "µs": 1e-3, "microseconds": 1e-3, "ns": 1e-6, "nanoseconds": 1e-6}


def read_json(path: Path, may_be_unclosed: bool = False) -> dict[str, Any]:
    text = read_text(path).rstrip()
    try:
        try:
            document = _parse(text)
        except ValueError as error:
            document = _closed(text, path) if may_be_unclosed else None
            if document is None:
                raise InputError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{path} nests lists or objects too deeply.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold a JSON object.")
    return document


def _parse(text: str) -> Any:
    # With a hook in Python the parser lets go of the interpreter, so a large file does not freeze the window.
    return json.loads(text, object_hook=lambda mapping: mapping)


def _closed(text: str, path: Path) -> Any:
    whole_lines, _, last_line = text.rpartition("\n")
    for kept in (text, whole_lines):
        for ending in ("}}", "]}"):
            try:
                document = _parse(kept.rstrip().removesuffix(",") + ending)
            except ValueError:
                continue
            if kept is whole_lines and last_line.strip("]} \r"):
                log.warning("The last line of %s was cut short, and is left out.", path.name)
            return document
    return None


@contextmanager
def understanding(path: Path, format_name: str) -> Iterator[None]:
    """Turns what goes wrong in walking a foreign document into a message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} lacks the key {error}, which {format_name} needs.") from None
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not laid out as {format_name}: {error}") from None


def milliseconds_in(unit: str) -> float:
    if unit.lower() not in _MILLISECONDS:
        raise InputError(f"the time unit '{unit}' is unknown.")
    return _MILLISECONDS[unit.lower()]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def run_times(listed: Any, scale: float = 1.0) -> tuple[float, ...]:
    return tuple(scale * time for time in listed if is_number(time)) if isinstance(listed, list) else ()


def plain(value: Any) -> Value:
    """Other tuners allow lists as values; here they are text."""
    return value if isinstance(value, bool | str) or is_number(value) else str(value)


def plain_values(configuration: Mapping[str, Any]) -> dict[str, Value]:
    return {name: plain(value) for name, value in configuration.items()}
