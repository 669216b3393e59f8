"""Numbers that are typed with a unit, such as "100 Torr", in the unit of the setting that takes them."""

import math
import re
import unicodedata
from functools import cache

_ATMOSPHERE, _ELECTRONVOLT, _MOLE = 101325.0, 1.602176634e-19, 6.02214076e23
_LIGHT = 2.99792458e10  # cm/s
#: For each kind of quantity, the size of each unit. Other spellings follow its first.
_SIZES: dict[str, dict[str, float]] = {
    "temperature": {"K": 1, "°C C degC \N{MASCULINE ORDINAL INDICATOR}C": 1},
    "pressure": {
        "bar": 1e5,
        "mbar": 100,
        "atm": _ATMOSPHERE,
        "Torr": _ATMOSPHERE / 760,
        "mTorr": _ATMOSPHERE / 760e3,
        "Pa": 1,
        "hPa": 100,
        "kPa": 1e3,
        "MPa": 1e6,
        "GPa": 1e9,
    },
    "length": {"km": 1e3, "m": 1, "cm": 1e-2, "mm": 1e-3, "µm um": 1e-6, "nm": 1e-9, "Å A angstrom": 1e-10},
    "time": {"h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs us": 1e-6, "ns": 1e-9, "ps": 1e-12, "fs": 1e-15},
    "energy": {
        "eV": _ELECTRONVOLT,
        "meV": _ELECTRONVOLT / 1000,
        "kcal/mol": 4184 / _MOLE,
        "kJ/mol": 1000 / _MOLE,
        "K": 1.380649e-23,  # as the depths of potentials are tabled
    },
    "wavenumber": {"cm⁻¹ cm^-1 1/cm /cm": 1, "MHz": 1e6 / _LIGHT, "GHz": 1e9 / _LIGHT, "THz": 1e12 / _LIGHT},
    "angle": {"° deg": math.pi / 180, "rad": 1},
    "mole fraction": {"mol/mol": 1, "%": 1e-2, "ppm ppmv": 1e-6, "ppb ppbv": 1e-9},
}
_ZEROS = {"°C": 273.15}
#: A setting in "m" may be a mass in reduced units, and one in "%" a share of anything.
_AMBIGUOUS = ("m", "%")
_QUANTITY = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?+)\s*((?:[^\s\d.,]|(?<=\s)1/)\S*)")


def is_convertible(unit: str) -> bool:
    return unit not in _AMBIGUOUS and any(unit in _units(kind) for kind in _SIZES)


def in_unit(text: str, unit: str) -> float | None:
    """None unless the text is a number and a word, and the unit `is_convertible`.

    Raises `ValueError` if that word is no unit of the same kind, or the number has a comma.
    """
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if not (is_convertible(unit) and len(text) < 200 and (typed := _QUANTITY.fullmatch(text))):
        return None
    kind = next(kind for kind in _SIZES if unit in _units(kind))
    units, word = _units(kind), _plain(typed[2])
    given = next((name for name, (_, words) in units.items() if word in words), None)
    if given is None:
        raise ValueError(f"'{typed[2]}' is not a known unit of {kind}. Use {', '.join(units)}")
    if "," in typed[1]:
        raise ValueError(f"the comma of '{text}' may mark decimals or thousands. Write 1.5 or 1500")
    size = float(typed[1]) * units[given][0] + _ZEROS.get(given, 0)
    return float(f"{(size - _ZEROS.get(unit, 0)) / units[unit][0]:.10g}")


@cache
def _units(kind: str) -> dict[str, tuple[float, set[str]]]:
    """Each one's size and spellings, by its name. Not any letter case will do: mPa is not MPa."""
    return {
        names.split()[0]: (size, {*_plain(names).split(), *_plain(names).lower().split()})
        for names, size in _SIZES[kind].items()
    }


def _plain(text: str) -> str:
    """With one code for each of µ, Å and the minus sign, and no superscripts."""
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
