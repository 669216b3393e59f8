"""What the cross-section of one gas depends on, and the columns of its list that this takes."""

from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from femtolab.plugins.spectra.constants import REFERENCE_TEMPERATURE
from femtolab.plugins.spectra.lines.line_list import Broadening, LineList
from femtolab.plugins.spectra.lines.line_shapes import LineShape, OwnWidths
from femtolab.plugins.spectra.lines.vibration import Excitation

_COLUMN = itemgetter(0)
_Source = Literal["listed", "one", "zero"]


class UnitColumn(NamedTuple):
    """A broadener's columns with some set to one or zero. The user's own values are multiples of these, so
    a slider that changes them uploads nothing.
    """

    like: str
    width: _Source
    exponent: _Source
    shift: _Source


Column = str | UnitColumn


class Conditions(NamedTuple):
    temperature: float  #: K; that of rotation, if there is an `excitation`
    pressure: float  #: bar
    broadeners: tuple[tuple[str, float], ...]  #: names, with their mole fractions
    isotopologues: tuple[int, ...] | None = None
    enrichment: tuple[float, ...] | None = None  #: of each of them, over the abundance in the list
    own: tuple[OwnWidths, ...] = ()
    shape: LineShape | None = None
    excitation: Excitation | None = None
    #: With an excitation, absorption is a sum over the lower levels' populations, less one over the upper.
    counts_upper: bool = False

    @property
    def terms(self) -> tuple[tuple[Column, float], ...]:
        """A line's width and shift per atmosphere are sums over these columns, with these factors."""
        if not self.own:
            return self.broadeners
        given = {own.name: own for own in self.own}
        terms: list[tuple[Column, float]] = []
        for name, fraction in self.broadeners:
            terms += self._own_terms(given[name], fraction) if name in given else [(name, fraction)]
        return tuple(terms)

    @property
    def names(self) -> tuple[Column, ...]:
        return tuple(map(_COLUMN, self.terms))

    def _own_terms(self, own: OwnWidths, fraction: float) -> list[tuple[Column, float]]:
        width = own.scale * (1.0 if own.width is None else own.width)
        width *= (REFERENCE_TEMPERATURE / self.temperature) ** (own.exponent or 0.0)
        widths = UnitColumn(
            own.like,
            "listed" if own.width is None else "one",
            "listed" if own.exponent is None else "zero",
            "zero",
        )
        shifts = UnitColumn(own.like, "zero", "zero", "listed" if own.shift is None else "one")
        return [(widths, fraction * width), (shifts, fraction * (1.0 if own.shift is None else own.shift))]


def table_of(lines: LineList, column: Column) -> Broadening:
    if isinstance(column, str):
        return lines.broadeners[column]
    listed = vars(lines.broadeners[column.like])
    return Broadening(
        *(
            listed[part] if source == "listed" else np.broadcast_to(np.float32(source == "one"), len(lines))
            for part, source in zip(column._fields[1:], column[1:], strict=True)
        )
    )
