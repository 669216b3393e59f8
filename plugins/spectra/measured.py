"""Two columns of numbers, as spectrometers and spreadsheets save them."""

import csv
import logging
import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.quantities import convert_axis
from femtolab.plugins.spectra.settings import AxisUnit, Quantity

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BYTES = 256 * 2**20
_HOW_TO_SAVE = "Numbers must have no units or thousands separators."
_LONGEST_PREAMBLE = 5
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_LOOKS_LIKE_DATA = re.compile(r"""[\s"]*\d+(?:[.,' ]\d{3})*[.,]\d+(?:e[-+]?\d+)?"?[\s,;|]""", re.IGNORECASE)
_GAPS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf"}
_COMMENT_MARKS = ("#", "%", "//", "!")
_UNIT_WORDS: dict[AxisUnit, str] = {
    "cm-1": r"wave_? ?number|cm *\^?[({]?-|1 */ *cm",
    "nm": r"(?<![a-z\d])(?<!\d )nm(?![a-z])|nanomet",  # "Laser 1550 nm" says nothing of the axis
    "um": r"(?<![a-z\d])(?<!\d )[uμ�]m(?![a-z])|micromet|micron",
}
_QUANTITY_WORDS: dict[Quantity, str] = {
    "absorption_coefficient": r"absorption.coef|abscoef",
    "cross_section": r"cross.?sec",
    "absorbance": r"absorbance|optical.depth",
    "transmittance": r"transmi|% ?t\b",
    "emissivity": r"emissivity",
    "radiance": r"radiance",
}


@dataclass(frozen=True, eq=False)
class Measurement:
    wavenumber: np.ndarray  #: cm⁻¹, ascending
    values: np.ndarray
    quantity: Quantity = "absorbance"
    name: str = "measured"


def read_measurement(
    path: str | Path, quantity: Quantity | None = None, unit: AxisUnit | None = None
) -> Measurement:
    """What is not given is taken from the header, or else is absorbance against cm⁻¹."""
    path = Path(path).expanduser()
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over {MAX_BYTES >> 20} MiB, too large for a measured spectrum.")
    rows = _rows(path, -1)
    first, separator = _find_data(path.name, rows)
    titles = [row.lower() for row in rows[:first] if row.strip(' \t,;"')]
    width = _width(rows, first, separator)
    headers = [cells for row in titles[-3:] if len(cells := _cells(row.lstrip("#%! "), separator)) == width]
    names = [" ".join(parts) for parts in zip(*headers, strict=True)]
    columns = _choose_columns(f"{path.name}, line {first + 1}", width, names, quantity)
    x, y = _numbers(path.name, rows, first, separator, columns)

    x_title, y_title = (names[column] if names else "" for column in columns)
    nearest_first = titles[::-1]
    unit = unit or next(filter(None, (_named(_UNIT_WORDS, t) for t in [x_title, *nearest_first])), None)
    if unit is None and "wavelength" in x_title:
        raise InputError(f"{path.name} has wavelengths without a unit. Say whether they are nm or um.")
    quantity = quantity or next(
        filter(None, (_named(_QUANTITY_WORDS, t) for t in [y_title, *nearest_first])), None
    )
    if unit is not None and unit != "cm-1":
        if x.min() <= 0:
            raise InputError(f"{path.name} has the wavelength {x.min():g}, and wavelengths must be positive.")
        x = convert_axis(x, unit)
    if quantity == "transmittance" and re.search(r"%|percent", y_title):
        y = y / 100
    order = np.argsort(x, kind="stable")
    return Measurement(x[order], y[order], quantity or "absorbance", path.name)


def is_measurement(path: Path) -> bool:
    """Whether the file starts with two columns of numbers, or more under a spectrum's header."""
    try:
        rows = _rows(path, 2**15)
        first, separator = _find_data(path.name, rows)
    except InputError:
        return False
    is_spectral = _named(_UNIT_WORDS, " ".join(rows[:first]).lower()) is not None
    return is_spectral or all(len(_cells(row, separator)) in (0, 2) for row in rows[first : first + 5])


def _rows(path: Path, size: int) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(size)
    if "\0" in text:
        raise InputError(f"{path.name} is not plain text. Save it as CSV in UTF-8.")
    return unicodedata.normalize("NFKC", text).replace("−", "-").split("\n")


def _named(words: dict[T, str], title: str) -> T | None:
    return next((name for name, pattern in words.items() if re.search(pattern, title)), None)


def _cells(row: str, separator: str) -> list[str]:
    if separator == " ":
        cells = row.replace('"', "").split()
    elif '"' in row:
        cells = next(csv.reader([row[:10_000]], delimiter=separator, skipinitialspace=True))
    else:
        cells = row.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator_of(row: str) -> str | None:
    """What splits this row into numbers. A comma comes last, because it may be the decimal mark."""
    for separator in ";\t| ,":
        filled = [cell for cell in _cells(row, separator) if cell]
        if len(filled) >= 2 and all(_NUMBER.fullmatch(c) and not c.endswith(",") for c in filled[:2]):
            return separator
    return None


def _find_data(name: str, rows: list[str]) -> tuple[int, str]:
    """Where the numbers start. A few rows of numbers above the header are an instrument's notes."""
    found: list[tuple[int, str]] = []
    after_header = False
    for index, row in enumerate(rows[:2000]):
        if separator := _separator_of(row):
            found = [(index, separator)] if after_header else [*found, (index, separator)]
            after_header = False
            if len(found) > _LONGEST_PREAMBLE:
                break
        elif not row.lstrip().startswith(_COMMENT_MARKS) and _named(_UNIT_WORDS, row.lower()) is not None:
            after_header = True
    if not found:
        raise InputError(f"{name} has no row with two numbers. {_HOW_TO_SAVE}")
    first, separator = found[0]
    while first and _LOOKS_LIKE_DATA.match(rows[first - 1]):
        first -= 1  # a damaged row is reported, not taken for a title
    return first, separator


def _width(rows: list[str], first: int, separator: str) -> int:
    """The cells in the first complete row."""
    return next(len(_cells(row, separator)) for row in rows[first:] if _separator_of(row) == separator)


def _choose_columns(place: str, width: int, names: list[str], quantity: Quantity | None) -> tuple[int, int]:
    kinds = [_named(_QUANTITY_WORDS, name) for name in names]
    if width == 2:
        return (1, 0) if kinds and kinds[0] and not kinds[1] else (0, 1)
    xs = [i for i, name in enumerate(names) if _named(_UNIT_WORDS, name) and not kinds[i]]
    ys = [i for i, kind in enumerate(kinds) if kind]
    if len(ys) > 1:
        ys = [i for i in ys if kinds[i] == (quantity or "absorbance")]
    if xs and len(ys) == 1:
        return xs[0], ys[0]
    raise InputError(
        f"{place}: {width} columns, and no header that names the axis and the quantity. Keep two columns. "
        "If commas are both the separator and the decimal mark, save the file with semicolons."
    )


def _numbers(name: str, rows: list[str], first: int, separator: str, columns: tuple[int, int]) -> np.ndarray:
    pairs: list[tuple[float, ...]] = []
    marks: dict[str, str] = {}
    width = _width(rows, first, separator)
    gaps, stray = 0, ""  # text is a footer, unless numbers follow it
    for number, row in enumerate(rows[first:], start=first + 1):
        cells = _cells(row, separator)
        if not cells or cells[0].startswith(_COMMENT_MARKS):
            continue
        typed = [cells[column] if column < len(cells) else "" for column in columns]
        problem = stray or f"{name}, line {number:,}: '{row.strip()[:60]}' is not two numbers. {_HOW_TO_SAVE}"
        if not _NUMBER.fullmatch(typed[0]) and not typed[0][:1].isdigit():
            stray = problem
            continue
        if not stray and _NUMBER.fullmatch(typed[0]) and typed[1].lower() in _GAPS:
            gaps += 1
            continue
        if stray or len(cells) > width or not all(map(_NUMBER.fullmatch, typed)):
            raise InputError(problem)
        for mark in ".,":
            if mark not in marks and mark in typed[0] + typed[1]:
                marks[mark] = f"'{row.strip()[:40]}' on line {number:,}"
        pairs.append(tuple(float(cell.lower().replace(",", ".").replace("d", "e")) for cell in typed))
        if not all(map(math.isfinite, pairs[-1])):
            raise InputError(problem)
    if len(marks) > 1:
        raise InputError(
            f"{name} uses both points and commas in numbers: {marks['.']} and {marks[',']}. "
            "Save it without thousands separators."
        )
    if len({pair[0] for pair in pairs[:10_000]}) < 3:
        raise InputError(f"{name} has fewer than three distinct points.")
    if gaps:
        log.warning("%s: %d rows have no value, and are left out.", name, gaps)
    return np.array(pairs).T
