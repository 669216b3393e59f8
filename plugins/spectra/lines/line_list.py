"""The lines of one molecule, in HITRAN's conventions."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from femtolab.arguments import as_numbers, checked
from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import REFERENCE_TEMPERATURE, SECOND_RADIATION
from femtolab.plugins.spectra.lines.quanta import Reordered

MAX_ISOTOPOLOGUES = 32
MAX_LINES = 2**31 - 1
_BAND = 25.0  # cm⁻¹
_COLUMNS = "wavenumber", "intensity", "lower_energy", "isotopologue"
#: What a line's numbers may be. Far beyond any real list, and within what the kernels can hold.
LIMITS = {
    "wavenumber": (0.0, 1e7),
    "intensity": (0.0, 1.0),
    "lower_energy": (-1.0, 1e6),
    "width": (0.0, 100.0),
    "exponent": (-10.0, 10.0),
    "shift": (-100.0, 100.0),
    "parameter": (-1e3, 1e3),  # of a line shape
}


@checked
@dataclass(frozen=True, eq=False)
class Isotopologue:
    """The mass and the partition sums of one isotopologue.

    Args:
        name: What messages call it.
        mass: Of a molecule, in Da.
        temperatures: In K, ascending.
        partition_sums: The total internal partition sum at each of them.
        abundance: The share of the molecules that its lines' intensities include, if that is known.
    """

    name: str
    mass: float
    temperatures: np.ndarray
    partition_sums: np.ndarray
    abundance: float | None = None

    def __post_init__(self) -> None:
        xs, ys = as_numbers("temperatures", self.temperatures), as_numbers("sums", self.partition_sums)
        if xs.ndim != 1 or xs.shape != ys.shape or not (np.diff(xs) > 0).all():
            raise InputError(f"{self.name} needs one partition sum at each of its ascending temperatures.")
        if not 1 <= self.mass <= 1e6:
            raise InputError(f"{self.name} has the mass {self.mass:g} Da, and it must be from 1 to 1e6.")
        if self.abundance is not None and not 0 < self.abundance <= 1:
            raise InputError(f"The abundance of {self.name} must be above 0 and at most 1.")

    @cached_property
    def _table(self) -> tuple[list[float], list[float]]:
        return np.asarray(self.temperatures, float).tolist(), np.asarray(self.partition_sums, float).tolist()

    @cached_property
    def _polynomials(self) -> dict[int, list[float]]:
        return {}

    def partition_sum(self, temperature: float) -> float:
        """The total internal partition sum, interpolated through the four nearest entries as in TIPS.

        Args:
            temperature: In K, within the table.
        """
        xs, ys = self._table
        if not xs[0] <= temperature <= xs[-1]:
            raise InputError(
                f"The partition sum of {self.name} is known from {xs[0]:g} to {xs[-1]:g} K, "
                f"and the temperature is {temperature:g} K."
            )
        above = bisect_left(xs, temperature)
        if (polynomial := self._polynomials.get(above)) is None:
            nearest = slice(max(above - 2, 0), max(above + 2, 3))
            polynomial = self._polynomials[above] = _newton_form(xs[nearest], ys[nearest])
        x0, x1, x2, d0, d1, d2, d3 = polynomial
        total = ((d3 * (temperature - x2) + d2) * (temperature - x1) + d1) * (temperature - x0) + d0
        if total < (below := ys[above - 1 if above else 0]):  # a parabola can dip below a steep table's start
            total = below
        if not total > 0:
            raise InputError(f"The table of {self.name} has no positive partition sum at {temperature:g} K.")
        return total

    @cached_property
    def _reference_sum(self) -> float:
        return self.partition_sum(REFERENCE_TEMPERATURE)


def _newton_form(xs: list[float], ys: list[float]) -> list[float]:
    """The three nodes and four divided differences of the polynomial through up to four points."""
    for order in range(1, len(xs)):
        ys[order:] = [(ys[k] - ys[k - 1]) / (xs[k] - xs[k - order]) for k in range(order, len(xs))]
    return [*xs, 0.0, 0.0][:3] + [*ys, 0.0, 0.0, 0.0][:4]


def population_ratio(species: Isotopologue, temperature: float) -> float:
    """Q(296 K) / Q(T)."""
    ratio = species._reference_sum / species.partition_sum(temperature)
    if ratio > 1e30:
        raise InputError(
            f"The partition sums of {species.name} at 296 and {temperature:g} K are too far apart."
        )
    return ratio


@dataclass(frozen=True, eq=False)
class Broadening:
    """What collisions with one gas do to each line of a list.

    Args:
        width: The Lorentz half width at half maximum, in cm⁻¹/atm at 296 K.
        exponent: The n with which the width goes as (296 K / T)^n.
        shift: The shift of the line, in cm⁻¹/atm.
    """

    width: np.ndarray
    exponent: np.ndarray
    shift: np.ndarray

    def __post_init__(self) -> None:
        for name, values in list(vars(self).items()):
            object.__setattr__(self, name, as_numbers(f"{name}s", values))


@dataclass(frozen=True)
class Coverage:
    """The ranges that a list was cut to, in cm⁻¹. It has `margin` more on each side, for the wings."""

    ranges: tuple[tuple[float, float], ...]
    margin: float
    remedy: str  #: how the user gets more
    #: Cut at the very window of interest, so that the lines inside say little of those next to it.
    is_cut_at_window: bool = False


@checked
@dataclass(frozen=True, eq=False)
class LineList:
    """The lines of one molecule, in columns of equal length. They are sorted by wavenumber.

    Args:
        molecule: Its formula.
        isotopologues: The mass and partition sums for each number in `isotopologue`.
        wavenumber: The line positions, in cm⁻¹ in vacuum.
        intensity: In cm/molecule at 296 K, abundance included.
        lower_energy: The energy of the lower level, in cm⁻¹. It is negative where it is not known.
        isotopologue: Each line's integer key in `isotopologues`.
        broadeners: By name, which is kept in lower case. "air" and "self" must be there.
        note: Where the lines come from, and their limits.
        quanta: A function that names the line at an index.
        files: The files that it was read from.
        coverage: The range of wavenumbers that the list is meant for, if that is known.
        shape_columns: Further parameters of the line shape, under HITRAN's names such as "sd_air" and
            "y_air", in its units. NaN stands where a line has none.
    """

    molecule: str
    isotopologues: Mapping[int, Isotopologue]
    wavenumber: np.ndarray
    intensity: np.ndarray
    lower_energy: np.ndarray
    isotopologue: np.ndarray
    broadeners: Mapping[str, Broadening]
    note: str = ""
    quanta: Callable[[int], str] | None = field(default=None, repr=False)
    files: tuple[Path, ...] = ()
    coverage: Coverage | None = None
    shape_columns: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            kind = np.float64 if name == "wavenumber" else None
            object.__setattr__(self, name, as_numbers(f"{name} values", getattr(self, name), kind))
        object.__setattr__(self, "broadeners", {name.lower(): b for name, b in self.broadeners.items()})
        columns = {str(n).lower(): as_numbers(f"{n} values", v) for n, v in self.shape_columns.items()}
        object.__setattr__(self, "shape_columns", columns)
        self._check()
        if not (self.wavenumber[1:] >= self.wavenumber[:-1]).all():
            self._sort()

    def __len__(self) -> int:
        return len(self.wavenumber)

    def temperature_range(self, numbers: tuple[int, ...] | None = None) -> tuple[float, float]:
        """The lowest and the highest temperature, in K, at which the partition sums are known.

        Args:
            numbers: Keys of `isotopologues`. None means all.
        """
        tables = [self.isotopologues[number].temperatures for number in numbers or self.isotopologues]
        return float(max(table[0] for table in tables)), float(min(table[-1] for table in tables))

    def highest_level(self, low: float, high: float) -> float:
        """The greatest lower energy, in cm⁻¹, of the lines in about a range; 0 if there are none.

        Args:
            low: The start of the range, in cm⁻¹.
            high: Its end, in cm⁻¹.
        """
        bands, highest = self._highest_levels
        return float(highest[(bands >= low // _BAND) & (bands <= high // _BAND)].max(initial=0))

    @cached_property
    def without_lower_energy(self) -> np.ndarray:
        """The indices of the lines whose lower energy is not known."""
        return np.flatnonzero(self.lower_energy < 0)

    @cached_property
    def _highest_levels(self) -> tuple[np.ndarray, np.ndarray]:
        edges = _BAND * np.arange(self.wavenumber[0] // _BAND, self.wavenumber[-1] // _BAND + 1)
        starts = np.unique(self.wavenumber.searchsorted(edges))
        return self.wavenumber[starts] // _BAND, np.maximum.reduceat(self.lower_energy, starts)

    def _check(self) -> None:
        if self.wavenumber.ndim != 1 or self.isotopologue.dtype.kind == "f":
            raise InputError("A line list's columns have one axis, and its isotopologues are integers.")
        if not 0 < len(self) <= MAX_LINES:
            raise InputError(f"A line list holds 1 to {MAX_LINES:,} lines, not {len(self):,}.")
        if not {"air", "self"} <= self.broadeners.keys():
            raise InputError("A line list needs the broadeners 'air' and 'self'.")
        if len(self.isotopologues) > MAX_ISOTOPOLOGUES or not all(0 <= n < 256 for n in self.isotopologues):
            raise InputError(f"A line list has up to {MAX_ISOTOPOLOGUES} isotopologues, numbered below 256.")
        columns = [(name, getattr(self, name)) for name in ("wavenumber", "intensity", "lower_energy")]
        columns += [item for table in self.broadeners.values() for item in vars(table).items()]
        columns += [("parameter", np.where(np.isnan(v), 0, v)) for v in self.shape_columns.values()]
        for name, values in columns:
            low, high = LIMITS[name]
            if values.shape != self.isotopologue.shape:
                raise InputError(f"The columns {name} and isotopologue differ in length.")
            if not low <= values.min() <= values.max() <= high:
                index = int(np.argmin((values >= low) & (values <= high)))
                raise InputError(
                    f"Line {index + 1:,} of {self.molecule} has the {name.replace('_', ' ')} "
                    f"{values[index]:g}, outside {low:g} to {high:g}."
                )
        known = np.isin(self.isotopologue, list(self.isotopologues), kind="table")
        if not known.all():
            number = self.isotopologue[known.argmin()]
            raise InputError(f"{self.molecule} has lines of isotopologue {number}, which is not described.")

    def _sort(self) -> None:
        order = np.argsort(self.wavenumber, kind="stable")
        # Broadeners that share a column go on sharing it, which saves device memory.
        shared = {id(column): column for table in self.broadeners.values() for column in vars(table).values()}
        shared = {key: column[order] for key, column in shared.items()}
        changes: dict[str, object] = {name: getattr(self, name)[order] for name in _COLUMNS}
        changes["broadeners"] = {
            name: Broadening(*(shared[id(column)] for column in vars(table).values()))
            for name, table in self.broadeners.items()
        }
        changes["quanta"] = self.quanta and Reordered(self.quanta, order)
        changes["shape_columns"] = {name: values[order] for name, values in self.shape_columns.items()}
        for name, value in changes.items():
            object.__setattr__(self, name, value)


def intensities_at(
    lines: LineList, temperature: float, block: slice, numbers: tuple[int, ...] | None
) -> np.ndarray:
    """The intensities of some lines in cm/molecule; 0 for isotopologues not among `numbers`."""
    ratios = np.zeros(256)
    for number in numbers or lines.isotopologues:
        ratios[number] = population_ratio(lines.isotopologues[number], temperature)
    now, listed = SECOND_RADIATION / temperature, SECOND_RADIATION / REFERENCE_TEMPERATURE
    wavenumber = np.maximum(lines.wavenumber[block], 1e-12)
    with np.errstate(divide="ignore"):
        logarithm = np.log(lines.intensity[block]) - lines.lower_energy[block] * np.float64(now - listed)
    stimulated = np.expm1(-now * wavenumber) / np.expm1(-listed * wavenumber)
    return ratios[lines.isotopologue[block]] * stimulated * np.exp(logarithm)
