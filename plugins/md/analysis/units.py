"""The units of an analysis's columns, from those of its source."""

from collections.abc import Mapping
from typing import Any

from femtolab.plugins.md.units import REDUCED, UNITS, Units

#: Each reduced unit in those that a file names, with powers written as in H5MD.
_IN_FILE_UNITS = {
    "σ": "{length}",
    "σ²": "{length}2",
    "σ⁻¹": "{length}-1",
    "σ⁻²": "{length}-2",
    "σ⁻³": "{length}-3",
    "τ": "{time}",
    "τ⁻¹": "{time}-1",
    "σ/τ": "{velocity}",
    "σ²/τ²": "({velocity})2",
    "ε": "{mass} ({velocity})2",
}


def units_of_run(settings: Mapping[str, Any] | None) -> Units | None:
    return UNITS.get((settings or {}).get("run", {}).get("units"))


def unit_in(reduced: str, units: Mapping[str, str], settings: Mapping[str, Any] | None) -> str:
    """A source's name for a unit such as "σ²"; nothing if it does not say."""
    if units.get("length") == "σ" or (not units and units_of_run(settings) is REDUCED):
        return reduced
    try:
        return _IN_FILE_UNITS[reduced].format_map(units)
    except KeyError:
        return ""


def is_reduced(unit: str) -> bool:
    return any(letter in unit for letter in "στε")
