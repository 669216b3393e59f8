"""Units as spectroscopists write them, where all that follows a slash divides: "mW/cm2 sr cm-1"."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from femtolab.plugins.spectra.constants import LIGHT_SPEED, PLANCK
from femtolab.plugins.spectra.quantities import HERTZ, Quantity

_LONGEST = 80
#: Powers of energy, time, length and solid angle.
Dimension = tuple[int, ...]
_NONE, _LENGTH, _POWER, _ENERGY = (0, 0, 0, 0), (0, 0, 1, 0), (1, -1, 0, 0), (1, 0, 0, 0)
_PER_WAVENUMBER, _PER_WAVELENGTH, _PER_HERTZ = (1, -1, -1, -1), (1, -1, -3, -1), (1, 0, -2, -1)
_QUANTITIES: dict[Dimension, Quantity] = {
    (0, 0, -1, 0): "absorption_coefficient",
    (0, 0, 2, 0): "cross_section",
    _PER_WAVENUMBER: "radiance",
    _PER_WAVELENGTH: "radiance",
    _PER_HERTZ: "radiance",
}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
#: In joules, seconds, centimetres and steradians. A photon's energy is given at 1 cm⁻¹.
_NAMES: dict[str, tuple[float, Dimension]] = {
    **{f"{prefix}m": (100 * size, _LENGTH) for prefix, size in _PREFIXES.items()},
    **{f"{prefix}w": (size, _POWER) for prefix, size in _PREFIXES.items()},
    **{unit.lower(): (size, (0, -1, 0, 0)) for unit, size in HERTZ.items()},
    **dict.fromkeys(("watt", "watts"), (1.0, _POWER)),
    **dict.fromkeys(("micron", "microns"), (1e-4, _LENGTH)),
    **dict.fromkeys(("å", "a", "angstrom"), (1e-8, _LENGTH)),
    **dict.fromkeys(("erg", "ergs"), (1e-7, _ENERGY)),
    **dict.fromkeys(("photon", "photons"), (PLANCK * LIGHT_SPEED, _ENERGY)),
    **dict.fromkeys(("s", "sec"), (1.0, (0, 1, 0, 0))),
    **dict.fromkeys(("sr", "str", "ster", "steradian"), (1.0, (0, 0, 0, 1))),
    **dict.fromkeys(("molecule", "molecules", "molec", "od", "au"), (1.0, _NONE)),
    **dict.fromkeys(("mod", "mau"), (1e-3, _NONE)),
    **dict.fromkeys(("%", "percent"), (1e-2, _NONE)),
    "cm": (1.0, _LENGTH),
    "megametre": (1e8, _LENGTH),
    "wavenumber": (1.0, (0, 0, -1, 0)),
    "ppm": (1e-6, _NONE),
    "ppb": (1e-9, _NONE),
}
_FACTOR = re.compile(
    r" *(?:x? *(?:10\^?|1(?:\.0*)?e)(?P<decades>-\d\d?)(?!\d)|(?:10\^|1e)\+?(?P<more>\d\d?)(?!\d)"
    r"|(?P<one>1(?![\d.]))"
    rf"|(?:(?P<name>{'|'.join(sorted(_NAMES, key=len, reverse=True))})|\((?P<group>(?:[^()]|\([^()]*\))+)\))"
    r"(?:\^?(?P<power>-?\d)(?!\d))?) *"
)


@dataclass(frozen=True)
class ValueUnit:
    text: str
    size: float
    dimension: Dimension

    @property
    def quantity(self) -> Quantity | None:
        """The one that has such a unit; None for a plain number."""
        return _QUANTITIES.get(self.dimension)

    def suits(self, quantity: Quantity) -> bool:
        return self.quantity == (quantity if quantity in _QUANTITIES.values() else None)

    def factor(self, wavenumber: np.ndarray) -> np.ndarray | float:
        """To femtolab's unit. That of a radiance is per cm⁻¹, so this includes the Jacobian."""
        size = self.size * wavenumber if "photon" in self.text.lower() else self.size
        if self.dimension == _PER_WAVELENGTH:
            return size / np.maximum(wavenumber, 1e-9) ** 2
        return size * LIGHT_SPEED if self.dimension == _PER_HERTZ else size


def plain_text(text: str) -> str:
    """With superscripts, minus signs and the like in one spelling each."""
    marked = re.sub("(?<=10)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹])", "^", text)
    return unicodedata.normalize("NFKC", marked).replace("−", "-").replace("–", "-")


def parse_unit(text: str) -> ValueUnit | None:
    """None unless it is certainly the unit of one of the quantities."""
    typed = plain_text(text).strip()
    if len(typed) > _LONGEST or re.search(r"M[MW]", typed):  # in capitals, mega cannot be told from milli
        return None
    spelled = typed.replace("Mm", "megametre").lower()
    for old, new in (
        (r"\ufffd(?=[mw])|μ|\\mu ?", "u"),
        (r"(?<=m)\ufffd", "2"),
        (r"\*\*", "^"),
        (r"\^?[({](-?\d+)[)}]", r"^\1"),
        (r"\$", ""),
        ("×", "x"),
        (r"\bper\b", "/"),
        (r"[·⋅*_]|[-.](?=[a-zå])", " "),
    ):
        spelled = re.sub(old, new, spelled)
    found = _quotient(spelled)
    if found is None or not (found[1] == _NONE or found[1] in _QUANTITIES) or not 1e-100 < found[0] < 1e100:
        return None
    if found[1] == _PER_WAVELENGTH and not re.search(r"[nu]m|micron|å|\ba\b|angstrom|\bm\^?-?3", spelled):
        return None  # "W cm-2 sr-1 cm-1" is often written for per wavenumber
    return ValueUnit(typed, *found)


def _quotient(text: str) -> tuple[float, Dimension] | None:
    dimension: Dimension = _NONE
    size, sign, place, awaits_factor = 1.0, 1, 0, True
    while place < len(text):
        if text[place] == "/":
            sign, place, awaits_factor = -1, place + 1, True
            continue
        match = _FACTOR.match(text, place)
        if match is None:
            return None
        number = 10.0 ** int(match["decades"] or match["more"] or 0), _NONE
        part = _quotient(match["group"]) if match["group"] else _NAMES.get(match["name"], number)
        is_two_faced = number[0] != 1 and sign < 0  # "cm2 / 1e-20" is what was done to the values
        if is_two_faced or part is None or not 1e-30 < part[0] < 1e30:
            return None
        power = sign * int(match["power"] or 1)
        size *= part[0] ** power
        dimension = tuple(own + power * other for own, other in zip(dimension, part[1], strict=True))
        place, awaits_factor = match.end(), False
    return None if awaits_factor else (size, dimension)
