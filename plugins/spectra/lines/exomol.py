"""ExoMol sets: NAME.def, NAME.pf, NAME.states, NAME*.trans, and SLUG__BROADENER.broad beside them."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import (
    BAR_PER_ATM,
    LIGHT_SPEED,
    REFERENCE_TEMPERATURE,
    SECOND_RADIATION,
)
from femtolab.plugins.spectra.lines.line_list import Isotopologue
from femtolab.plugins.spectra.lines.packed import text_blocks
from femtolab.plugins.spectra.lines.source import Block, Source, check_columns

MEMBER = re.compile(
    r"(?P<name>.+?)(__\d+-\d+)?\.(def|pf|states|trans)(\.bz2|\.gz|\.hdf5|\.h5)?", re.IGNORECASE
)
#: ExoMol's own values for a set that gives none: cm⁻¹/bar, and the exponent.
_DEFAULT_BROADENING = 0.07, 0.5
#: Far above any energy, weight, coefficient or partition sum, and small enough that no product overflows.
_LARGEST_NUMBER = 1e30
_NUMBERS = f"numbers of at most {_LARGEST_NUMBER:g}"


def atoms_of(formula: str) -> list[tuple[str, str]]:
    """The mass number and symbol of each atom, from "12C-16O2" or "(12C)(16O)2"."""
    groups = re.findall(r"\(?(\d*)([A-Z][a-z]?)\)?(\d*)", formula)
    return [(mass, symbol) for mass, symbol, count in groups for _ in range(min(int(count or 1), 99))]


def molecule_of(slug: str) -> str:
    counts = Counter(symbol for _, symbol in atoms_of(slug))
    return "".join(f"{symbol}{count if count > 1 else ''}" for symbol, count in counts.items()) or slug


def _tables(path: Path, columns: Sequence[int]) -> Iterator[tuple[np.ndarray, list[bytes], int, int]]:
    """Blocks of numbers, each with its rows of text, the lines before it, and the bytes read."""
    lines_before = 0
    for text in text_blocks(path, 2**19):
        rows = text.data.upper().replace(b"D", b"E").splitlines()
        try:
            table = np.empty((0, len(columns)))
            if any(row.partition(b"#")[0].strip() for row in rows):
                table = np.loadtxt(io.BytesIO(b"\n".join(rows)), usecols=columns, ndmin=2)
            if not (np.abs(table) <= _LARGEST_NUMBER).all():
                raise ValueError
        except ValueError:
            bad = next((i for i, row in enumerate(rows) if not _has_numbers(row, columns)), 0)
            raise InputError(
                f"{path.name}, line {lines_before + bad + 1:,}: it must start with {len(columns)} {_NUMBERS}."
            ) from None
        yield table, rows, lines_before, text.bytes_read
        lines_before += len(rows)


def _has_numbers(row: bytes, columns: Sequence[int]) -> bool:
    words = row.partition(b"#")[0].split()
    try:
        return not words or all(abs(float(words[column])) <= _LARGEST_NUMBER for column in columns)
    except (ValueError, IndexError):
        return False


def _whole_table(path: Path, columns: Sequence[int]) -> np.ndarray:
    table = np.concatenate([np.empty((0, len(columns))), *(block[0] for block in _tables(path, columns))])
    if not len(table):
        raise InputError(f"{path.name} is empty.")
    return table


def _check_broadening(width: float, exponent: float, place: str) -> None:
    check_columns(
        {"width": np.array([width * BAR_PER_ATM]), "exponent": np.array([exponent])}, lambda *_: place
    )


class _BroadeningTable:
    """Widths and exponents by J″ (code a0), J″ and J′ (a1) or |m| (m0). The last row holds beyond it."""

    def __init__(self, path: Path) -> None:
        self._rows: dict[str, dict[tuple[float, ...], tuple[float, float]]] = {"a0": {}, "a1": {}, "m0": {}}
        rows = (row for text in text_blocks(path) for row in text.data.splitlines())
        for number, row in enumerate(rows, start=1):
            code, *words = row.decode("ascii", "replace").lower().split() or [""]
            if code in self._rows:
                count = 4 if code == "a1" else 3
                if not _has_numbers(row, range(1, count + 1)):
                    raise InputError(
                        f"{path.name}, line {number:,}: the code {code} needs {count} {_NUMBERS}."
                    )
                width, exponent, *quanta = map(float, words[:count])
                _check_broadening(width, exponent, f"{path.name}, line {number:,}")
                self._rows[code][tuple(quanta)] = width, exponent

    def look_up(self, lower: float, upper: float, default: tuple[float, float]) -> tuple[float, float]:
        if (lower, upper) in self._rows["a1"]:
            return self._rows["a1"][lower, upper]
        for code, quantum in (("a0", lower), ("m0", max(lower, upper))):
            if rows := self._rows[code]:
                return rows.get((quantum,)) or rows[min(rows, key=lambda key: abs(key[0] - quantum))]
        return default


@dataclass(frozen=True)
class Species:
    """What a set says about all of its lines."""

    molecule: str
    isotopologue: Isotopologue
    default_broadening: tuple[float, float] = _DEFAULT_BROADENING

    def block(
        self,
        transitions: Mapping[str, np.ndarray],
        tables: Mapping[str, _BroadeningTable],
        place: Callable[[str, int], str],
        bytes_read: int,
    ) -> Block:
        """`transitions`: wavenumber, lower_energy, einstein_a, upper_weight, lower_j and upper_j."""
        check_columns(transitions, place)
        wavenumber, energy = transitions["wavenumber"], transitions["lower_energy"]
        c2_over_t, safe = SECOND_RADIATION / REFERENCE_TEMPERATURE, np.maximum(wavenumber, 1e-12)
        thermal = np.exp(-c2_over_t * energy) * -np.expm1(-c2_over_t * safe)
        divisor = 8 * np.pi * LIGHT_SPEED * safe**2 * self.isotopologue.partition_sum(REFERENCE_TEMPERATURE)
        twice = [np.rint(2 * transitions[j]).astype(np.intp) for j in ("lower_j", "upper_j")]
        keys, which = np.unique(twice[0] * 2**16 + twice[1], return_inverse=True)
        pairs = [(key // 2**16 / 2, key % 2**16 / 2) for key in keys.tolist()]
        columns = {
            "wavenumber": wavenumber,
            "intensity": transitions["upper_weight"] * transitions["einstein_a"] * thermal / divisor,
            "lower_energy": energy,
            "isotopologue": np.ones(len(energy), np.uint8),
            "quanta": np.array([f"J {upper:g} <- {lower:g}" for lower, upper in pairs], "S20")[which],
        }
        check_columns(columns, place)
        for name in {"air", *tables}:
            table, default = tables.get(name), self.default_broadening
            values = np.array([table.look_up(*pair, default) if table else default for pair in pairs])[which]
            columns[f"{name}_width"], columns[f"{name}_exponent"] = values[:, 0] * BAR_PER_ATM, values[:, 1]
        return Block(self.molecule, {1: self.isotopologue}, columns, bytes_read)


class ExomolSet:
    """The files that belong with one member of a set."""

    def __init__(self, member: Path) -> None:
        match = MEMBER.fullmatch(member.name)
        self.name = match["name"] if match else member.stem
        self.slug = self.name.partition("__")[0]
        self._member = member
        # ExoMol's own tree keeps the broadening files one folder up.
        nearby = [
            path for folder in (member.parent.parent, member.parent) for path in folder.glob("*__*.broad")
        ]
        self.broadeners = {
            path.stem.partition("__")[2].lower(): path
            for path in nearby
            if path.name.startswith(f"{self.slug}__")
        }

    def find(self, kind: str) -> list[Path]:
        """The members of this kind; where one is there both packed and unpacked, the unpacked one."""
        pattern = re.compile(rf"({re.escape(self.name)}(__\d+-\d+)?\.{kind})(\.bz2|\.gz)?", re.IGNORECASE)
        found: dict[str, Path] = {}
        for path in sorted(self._member.parent.iterdir()):
            if match := pattern.fullmatch(path.name):
                found.setdefault(match[1], path)
        return list(found.values())

    def require(self, kind: str) -> list[Path]:
        if found := self.find(kind):
            return found
        raise InputError(f"The ExoMol set {self.name} has no .{kind} file in {self._member.parent}.")

    def broadening_tables(self) -> dict[str, _BroadeningTable]:
        return {name: _BroadeningTable(path) for name, path in self.broadeners.items()}

    def species(self) -> Species:
        definition, sums = self.require("def")[0], self.require("pf")[0]
        rows = [
            row.lower().partition(b"#") for text in text_blocks(definition) for row in text.data.splitlines()
        ]

        def value(comment: bytes, default: float | None = None) -> float:
            typed = next((row[0] for row in rows if comment in row[2]), b"")
            with suppress(ValueError, IndexError):
                if (number := float(typed.split()[0])) >= 0:
                    return number
            if default is None:
                raise InputError(f"{definition.name} does not give the {comment.decode()}.")
            return default

        temperatures, partition_sums = _whole_table(sums, (0, 1)).T
        mass = value(b"isotopologue mass")
        if (np.diff(temperatures) <= 0).any() or (partition_sums < 1 / _LARGEST_NUMBER).any():
            raise InputError(f"{sums.name} must hold positive sums at ascending temperatures.")
        defaults = (
            value(b"default value of lorentzian", _DEFAULT_BROADENING[0]),
            value(b"default value of temperature exponent", _DEFAULT_BROADENING[1]),
        )
        _check_broadening(*defaults, definition.name)
        return Species(
            molecule_of(self.slug), Isotopologue(self.slug, mass, temperatures, partition_sums), defaults
        )


def exomol_source(member: Path) -> Source:
    """The whole set, or only that range's transitions if `member` is one of several .trans files."""
    files = ExomolSet(member)
    transitions = files.require("trans")
    if ".trans" in member.name.lower():
        transitions = [member]
    others = [files.require(kind)[0] for kind in ("states", "def", "pf")]
    paths = (*transitions, *others, *files.broadeners.values())
    return Source("ExoMol", paths, partial(_blocks, files, transitions, others[0]))


def _blocks(files: ExomolSet, transitions: Sequence[Path], states_path: Path) -> Iterator[Block]:
    species, tables = files.species(), files.broadening_tables()
    states = _whole_table(states_path, (0, 1, 2, 3))
    ids, energy, weight, j = states[np.argsort(states[:, 0])].T
    bytes_before = 0
    for path in transitions:
        for table, rows, lines_before, bytes_read in _tables(path, (0, 1, 2)):
            if not len(table):
                continue
            place = partial(_place, path.name, rows, lines_before)
            found = np.searchsorted(ids, table[:, :2]).clip(max=len(ids) - 1)
            if (unknown := (ids[found] != table[:, :2]).any(axis=1)).any():
                raise InputError(f"{place('', int(unknown.argmax()))}: {states_path.name} has no such state.")
            upper, lower = found.T
            columns = {
                "wavenumber": energy[upper] - energy[lower],
                "lower_energy": energy[lower],
                "einstein_a": table[:, 2],
                "upper_weight": weight[upper],
                "lower_j": j[lower],
                "upper_j": j[upper],
            }
            # Refining the levels of a set can turn a very low transition upside down. It absorbs nothing.
            columns["einstein_a"] = np.where(columns["wavenumber"] > 0, table[:, 2], 0.0)
            columns["wavenumber"][(columns["wavenumber"] < 0) & (columns["wavenumber"] > -1)] = 0
            yield species.block(columns, tables, place, bytes_before + bytes_read)
        bytes_before += path.stat().st_size


def _place(name: str, rows: list[bytes], lines_before: int, _column: str, index: int) -> str:
    filled = [number for number, row in enumerate(rows, start=1) if row.partition(b"#")[0].strip()]
    return f"{name}, line {lines_before + filled[index]:,}"
