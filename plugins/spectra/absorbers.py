"""How much there is of each tabulated absorber, and whether its table holds for a calculation."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import number_density
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.settings import Calculation, parse_diluent, slabs_of
from femtolab.plugins.spectra.tabulated import Tabulated, read_tabulated, weighted_sets
from femtolab.plugins.spectra.taken import numbered

#: Dry air.
_AIR = {"n2": 0.78084, "o2": 0.20946, "ar": 0.00934}


class Amount(NamedTuple):
    table: Tabulated
    columns: list[float]  #: for each layer: molecules per cm², or for a pair molecules² per cm⁵
    taken: str  #: what stood in for values that the user or the table did not give, in words
    warning: str


def amounts_of(calculation: Calculation, lists: Sequence[LineList], low: float, high: float) -> list[Amount]:
    """`low` and `high` bound the wavenumbers that matter, in cm⁻¹."""
    amounts, slabs = [], slabs_of(calculation)
    for absorber in calculation.absorbers:
        table, first = read_tabulated(absorber.file), slabs[0]
        is_own_partner = len(set(table.partners)) == 1
        given = (
            absorber.mole_fraction,
            absorber.mole_fraction if is_own_partner else absorber.partner_fraction,
        )
        if is_own_partner and absorber.partner_fraction is not None:
            raise InputError(f"{table.name} has no second gas, so leave out partner_fraction.")
        columns: list[float] = []
        taken: dict[str, str] = {}
        for slab in slabs:
            fractions = []
            for name, fraction, key in zip(table.partners, given, ("mole", "partner"), strict=False):
                if fraction is None:
                    fraction = _fraction_in(calculation, lists, slab.mole_fractions, name, f"{key}_fraction")
                    taken.setdefault(name, f"with {fraction:.4g} of {name}")
                fractions.append(fraction * number_density(slab.temperature, slab.pressure))
            columns.append(math.prod(fractions) * slab.path_length)
        if (bands := table.bands_in(low, high)) and len(table.partners) == 1:
            used = (each for b in bands for each, _ in weighted_sets(b, first.temperature, first.pressure))
            pressures = dict.fromkeys(f"{bar:.3g}" for bar in sorted(each.pressure for each in used))
            taken["pressure"] = f"as measured at {' and '.join(pressures)} bar"
        warning = _judge(calculation, table, low, high)
        amounts.append(Amount(table, columns, ", ".join(taken.values()), warning))
    return amounts


def taken_for(amounts: Sequence[Amount]) -> dict[str, str]:
    return {
        numbered("absorber", n): f"{each.table.name} {each.taken}"
        for n, each in enumerate(amounts)
        if each.taken
    }


def share_of_diluent(calculation: Calculation, name: str, gases: Collection[str] = ()) -> float:
    """Those of air's gases that are among `gases`, in lower case, are not in the diluent's air again."""
    diluent, wanted = parse_diluent(calculation.diluent), name.lower()
    rest_of_air = 1 - sum(share for gas, share in _AIR.items() if gas in gases)
    return diluent.get("air", 0.0) * _AIR.get(wanted, 0.0) / rest_of_air + diluent.get(wanted, 0.0)


def _fraction_in(
    calculation: Calculation, lists: Sequence[LineList], fractions: Sequence[float], name: str, key: str
) -> float:
    """Among the gases, and else in the diluent. Air includes its gases that have line lists."""
    wanted, names = name.lower(), [lines.molecule.lower() for lines in lists]
    own = sum(
        x
        for x, gas in zip(fractions, names, strict=True)
        if gas == wanted or (wanted == "air" and gas in _AIR)
    )
    if wanted in names:
        return own
    if not (share := share_of_diluent(calculation, name, names)):
        raise InputError(
            f"{name} is neither one of the gases nor in the diluent, so its absorber needs a {key}. On the "
            "command line that is --absorber FILE:FRACTION, or FILE:FRACTION,FRACTION for a pair."
        )
    return own + share * max(1 - sum(fractions), 0.0)


def _judge(calculation: Calculation, table: Tabulated, low: float, high: float) -> str:
    warning = (
        "" if table.covers(low, high) else f"{table.name} is taken as zero beyond its table. {table.note}"
    )
    slabs = enumerate(slabs_of(calculation), start=1)
    for (number, slab), band in itertools.product(slabs, table.bands_in(low, high)):
        coldest, hottest = table.temperature_range(band.low, band.high)
        if not coldest <= slab.temperature <= hottest:
            ends = " to ".join(dict.fromkeys(f"{band.sets[end].temperature:g}" for end in (0, -1)))
            what = f"layer {number}" if calculation.layers else "the gas"
            fault = (
                f"From {band.low:g} to {band.high:g} cm⁻¹, {table.name} is tabulated for {ends} K, and "
                f"{what} is at {slab.temperature:g} K."
            )
            if not calculation.nearest_temperature:
                raise OpenQuestion(fault, "nearest_temperature", {"true": "Use the nearest temperature"})
            return f"{fault} {warning}".strip()
    return warning
