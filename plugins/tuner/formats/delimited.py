"""Tables as people and programs save them."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from femtolab.errors import InputError

_LINES_ABOVE_HEADER = 200
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")

Rows = Iterator[tuple[int, list[str]]]


def read_rows(text: str, is_key: Callable[[str], bool], key: str) -> tuple[list[str], Rows, str]:
    """The header, the rows with their line numbers, and the separator.

    The header is the first line with a cell for which `is_key` holds. Empty rows and comments are left out.
    """
    rest = (line[1] for line in _LINE.finditer(text))  # splitting all at once would stall the window
    lines = list(itertools.islice(rest, _LINES_ABOVE_HEADER + 3))
    for start, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for separator in ",;\t| ":
            header = next(_split([line], separator), [])
            if (
                len(header) > 1
                and any(map(is_key, header))
                and not _is_remark(line, lines[start + 1 : start + 4], separator)
            ):
                header[0] = header[0].lstrip("# ")
                rows = _body(header, _split(itertools.chain(lines[start + 1 :], rest), separator), start + 2)
                return list(filter(None, header)), rows, separator
    raise InputError(f"no header has a column {key} beside others.")


def read_number(cell: str, separator: str, line: int) -> float:
    if separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"line {line}: '{cell}' is ambiguous. Write it with a decimal point or no comma.")
    try:
        return float(cell.replace(",", ".") if cell.count(",") == 1 else cell)
    except ValueError:
        raise InputError(f"line {line}: '{cell:.40}' is not a number.") from None


def _is_remark(line: str, following: list[str], separator: str) -> bool:
    """A title may hold the key as a word."""
    return separator == " " and any(mark in text for text in [line, *following] for mark in ",;\t")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    rows = csv.reader(
        map(str.strip, lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=separator != " ",
    )
    try:
        yield from ([cell.strip() for cell in row if cell or separator != " "] for row in rows)
    except csv.Error as error:
        raise InputError(f"it is not a table: {error}") from None


def _body(header: list[str], rows: Iterable[list[str]], first_line: int) -> Rows:
    # A column with no heading is padding, or the index that pandas adds.
    named = [place for place, name in enumerate(header) if name]
    for line, cells in enumerate(rows, start=first_line):
        if not any(cells) or cells[0].startswith("#") or cells == header:
            continue
        if any(cells[named[-1] + 1 :]):
            raise InputError(f"line {line} has more cells than the header has names.")
        cells += [""] * (len(header) - len(cells))
        yield line, [cells[place] for place in named]
