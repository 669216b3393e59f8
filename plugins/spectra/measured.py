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
from femtolab.plugins.spectra.quantities import AXIS_LABELS, UNITS, convert_axis
from femtolab.plugins.spectra.settings import AxisUnit, Quantity
from femtolab.settings import suggestion

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BYTES = 256 * 2**20
_HOW_TO_SAVE = "Numbers must have no units or thousands separators, and # makes a row a comment."
_LONGEST_PREAMBLE = 5
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_LOOKS_LIKE_DATA = re.compile(r"""[\s"]*\d+(?:[.,' ]\d{3})*[.,]\d+(?:e[-+]?\d+)?"?[\s,;|]""", re.IGNORECASE)
_PERCENT_IN_TITLE = re.compile(r"transmi\w* *(in )?[(\[]?(%|percent)|(%|percent) ?t(ransmi|\b)")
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
    "transmittance": r"transmi|% ?t\b|^t ?[(\[]%",
    "emissivity": r"emissivity",
    "radiance": r"radiance",
}


@dataclass(frozen=True, eq=False)
class Measurement:
    """Finite points, which are sorted by wavenumber when it is made."""

    wavenumber: np.ndarray  #: cm⁻¹
    values: np.ndarray
    quantity: Quantity = "absorbance"
    name: str = "measured"

    def __post_init__(self) -> None:
        x, y = np.asarray(self.wavenumber, float), np.asarray(self.values, float)
        if x.ndim != 1 or x.shape != y.shape or not (np.isfinite(x) & np.isfinite(y)).all():
            raise InputError(f"{self.name}: the wavenumbers and values must be finite and of one length.")
        if len(np.unique(x)) < 3:
            raise InputError(f"{self.name} has fewer than three distinct points.")
        if self.quantity not in UNITS:
            raise InputError(f"There is no quantity '{self.quantity}'. {suggestion(self.quantity, UNITS)}")
        order = np.argsort(x, kind="stable")
        object.__setattr__(self, "wavenumber", x[order])
        object.__setattr__(self, "values", y[order])


def read_measurement(
    path: str | Path, *, quantity: Quantity | None = None, unit: AxisUnit | None = None
) -> Measurement:
    """What is not given is taken from the header, or else is absorbance against cm⁻¹."""
    if unit is not None and unit not in AXIS_LABELS:
        raise InputError(f"There is no unit '{unit}'. {suggestion(unit, AXIS_LABELS)}")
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
    unit = unit or _first_named(_UNIT_WORDS, [x_title, *titles[::-1]])[0]
    if unit is None and "wavelength" in x_title:
        raise InputError(f"{path.name} has wavelengths without a unit. Say whether they are nm or um.")
    named, naming_title = _first_named(_QUANTITY_WORDS, [y_title, *titles[::-1]])
    quantity = quantity or named
    if unit is not None and unit != "cm-1":
        if x.min() <= 0:
            raise InputError(f"{path.name} has the wavelength {x.min():g}, and wavelengths must be positive.")
        x = convert_axis(x, unit)
    is_percent = re.search(r"%|percent", y_title) or _PERCENT_IN_TITLE.search(naming_title.lstrip("#%! "))
    if quantity == "transmittance" and is_percent:
        y = y / 100
    return Measurement(x, y, quantity or "absorbance", path.name)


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
    """What the title names first: in "Wavelength (nm)  Absorption coefficient (cm-1)" that is the axis."""
    places = {name: found.start() for name, pattern in words.items() if (found := re.search(pattern, title))}
    return min(places, key=places.__getitem__, default=None)


def _first_named(words: dict[T, str], titles: list[str]) -> tuple[T | None, str]:
    return next(((name, title) for title in titles if (name := _named(words, title))), (None, ""))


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
    axis = [_as_float(next(filter(None, _cells(rows[index], mark)))) for index, mark in found]
    for index in reversed(range(first)):
        if _is_damaged(rows[index], separator, axis):
            first = index  # so that it is reported, and not taken for a title
        elif _cells(rows[index], separator) and not rows[index].lstrip().startswith(_COMMENT_MARKS):
            break
    return first, separator


def _is_damaged(row: str, separator: str, axis: list[float]) -> bool:
    """Whether a row above the numbers was meant as one of them. `axis` holds the positions that follow."""
    cells = _cells(row, separator)
    if cells and _NUMBER.fullmatch(cells[0]) and abs(_as_float(cells[0]) - axis[0]) <= max(axis) - min(axis):
        return len(cells) > 1 or not cells[0].isdigit()  # a lone integer counts the rows
    return bool(_LOOKS_LIKE_DATA.match(row)) or _has_garbled_position(cells)


def _has_garbled_position(cells: list[str]) -> bool:
    """As "2O00.5, 0.1" has, and "Points, 3", "CO2, 400" and "# 1, 2" have not."""
    if len(cells) != 2 or cells[0].startswith(_COMMENT_MARKS) or not _NUMBER.fullmatch(cells[1]):
        return False
    if not cells[0]:
        return not cells[1].isdigit()  # pandas heads a series ",0"
    return 2 * sum(map(str.isdigit, cells[0])) > len(cells[0])


def _as_float(number: str) -> float:
    return float(number.lower().replace(",", ".").replace("d", "e"))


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
        if not (_NUMBER.fullmatch(typed[0]) or typed[0][:1].isdigit() or _has_garbled_position(cells)):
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
        pairs.append(tuple(map(_as_float, typed)))
        if not all(map(math.isfinite, pairs[-1])):
            raise InputError(problem)
    if len(marks) > 1:
        raise InputError(
            f"{name} uses both points and commas in numbers: {marks['.']} and {marks[',']}. "
            "Save it without thousands separators."
        )
    if len(pairs) < 3:
        raise InputError(f"{name} has fewer than three distinct points.")
    if gaps:
        log.warning("%s: %d rows have no value, and are left out.", name, gaps)
    return np.array(pairs).T
