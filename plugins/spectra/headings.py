"""What the heading of a column says of its axis, quantity and unit."""

import re
from typing import Literal, cast

from femtolab.plugins.spectra.quantities import HERTZ, AxisUnit, Quantity
from femtolab.plugins.spectra.value_units import ValueUnit, parse_unit

#: An absorbance whose logarithm is not stated: decadic to FTIR users, and natural to laser users.
Kind = Quantity | Literal["any_absorbance"]

#: By itself or with a unit, unlike that of a modulation or a comb.
_FREQUENCY = r"^\W*((laser|optical|absolute)[ _])?freq(uency)?(?=[\W_]*($|[,;\t]|in |[kmgt]?hz|cm|1 */ *cm))"
_AXIS_WORD = rf"wave[-_ ]?(number|length)s?|(?<![a-z])lambda(?![a-z])|λ|{_FREQUENCY}"
_AXIS_UNITS = {
    "cm-1": r"(?<![a-z])cm *\^?[({]?-|1 */ *cm",
    "nm": r"(?<![a-z\d])(?<!\d )nm(?![a-z])|nanomet\w*",  # "Laser 1550 nm" says nothing of the axis
    "um": r"(?<![a-z\d])(?<!\d )[uμ�]m(?![a-z])|micromet\w*|microns?",
    "angstrom": r"[aå�]ngstr\w*|(?<!\w)(?<!\d )å(?!\w)|[(\[](a|aa|ang|�)[)\]]|(?<=length)[ _/]+(a|aa|å)$",
}
_FREQUENCY_UNITS = {
    unit: rf"(?<![a-z\d])(?<!\d )({unit.lower()}|{prefix}hertz)(?![a-z])"
    for unit, prefix in zip(HERTZ, ("tera", "giga", "mega", "kilo", ""), strict=True)
}
_AXIS = re.compile("|".join([_AXIS_WORD, *_AXIS_UNITS.values(), *_FREQUENCY_UNITS.values()]))
#: It names an axis if a unit follows, as in "ν (cm-1)" and "f/GHz".
_SYMBOL = re.compile(r"^\W*(f|nu|ν)(?![a-z])")
#: As in "Frequency offset", "Δν", "f - f0" and "Frequency - 193.4 THz".
_RELATIVE = re.compile(
    r"detun|offset|shift|(?<![a-z])rel(ative|\b|_)|delta|[δ∆]|[-–] ?(\d|(f|ν|v|nu)_?[0₀c])"
)
_AIR = re.compile(r"(?<![a-z])air(?![a-z])|(length|lambda)air|airwave")
_AIR_IN_TITLE = re.compile(r"wavelengths? (\S+ ){0,3}in (standard )?air|air wavelength|wavelengths?\W+air\b")
#: The medium may be that of the wavelengths, or that of the sample.
_MEDIUM_IN_TITLE = re.compile(r"medium\W+air\b")
_PER_WAVELENGTH = re.compile(r"(?<![a-z])([nuμ]m *\^?[({]?-1|1 */ *[nuμ]m)")
_KINDS: dict[Kind, str] = {
    "absorption_coefficient": r"absorption.coef|abs.?coef",
    "cross_section": r"cross.?sec",
    "absorbance": r"optical.(depth|thickness)",
    "any_absorbance": r"absorbance|optical.density|(?<![a-z])(abs|m?od)(?![a-z])"
    r"|- ?(ln|lg|log)|(ln|lg|log)[_ ]?(10)? ?\((1|i_?0) ?/",
    "emissivity": r"emissivity|absorptance|(?<![\w.])1(00)? ?- ?%?t(rans|\b)",
    "transmittance": r"transmi|% ?t\b|^t ?[(\[]?%",
    "radiance": r"(?<!ir)radiance",
}
_KIND = re.compile("|".join(_KINDS.values()))
_DECADIC = re.compile(r"log[_ ]?\(?10|(?<![a-z])lg(?![a-z])|decadic|base[-_ ]?10")
_NATURAL = re.compile(r"(?<![a-z])(ln|log[_ ]?e|base[-_ ]?e)(?![a-z])|natural|nap[ie]+rian")
_BRACKETS = re.compile(r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)|\[([^\[\]]*)\]")
_DIVISOR = r"(?:[ck]?m|atm|m?bar|torr|k?pa|pp[mb]v?|amagat)"
#: A scale that may be meant either way round or is not linear, or a part of a unit that was not understood.
_UNCLEAR_SCALE = re.compile(
    r"(?<![a-z])[x×*] ?(10|1e)|(?<![\w.])(1e|10\^)[-+]?\d+(?!\d| ?" + _DIVISOR + r"\b)"
    r"|(?<![a-z])(db|milli|m(od|abs|au))(?![a-z])"
    rf"|(?<![a-z\d])(?<!\d ){_DIVISOR}\^?-\d|(/|\bper) *{_DIVISOR}\b",
    re.IGNORECASE,
)
_MAGNIFIED = re.compile(r"(?<![a-z])[x×*] ?(10\^|1e)\+?\d", re.IGNORECASE)
_NOT_MEASURED = re.compile(r"error|uncertain|noise|std|deviation|residual|\bfit|model|simulat|baseline")


def names_axis(text: str) -> bool:
    return bool(_AXIS.search(text.lower()))


def has_axis_word(text: str) -> bool:
    return bool(re.search(_AXIS_WORD, text.lower()))


def is_axis(heading: str) -> bool:
    return has_axis_word(heading) or (names_axis(heading) and kind_in_words(heading) is None)


def is_only_axis(text: str) -> bool:
    """Whether it names an axis and nothing else, as a heading does and a sentence does not."""
    rest = _AXIS.sub(" ", _SYMBOL.sub(" ", text.lower()) if axis_unit(text) in HERTZ else text.lower())
    rest = re.sub(r"\b(in|air|vac|vacuum)\b|[\W\d_]", "", rest)
    return names_axis(text) and not rest


def is_named_axis(heading: str) -> bool:
    """By more than a unit, which "alpha (cm-1)" and "Rate (Hz)" have too."""
    if _SYMBOL.match(heading.lower()):
        return is_axis(heading)
    return (is_only_axis(heading) or has_axis_word(heading)) and not kind_of(heading)


def axis_unit(heading: str) -> AxisUnit | None:
    """Without regard to air."""
    text = heading.lower()
    places = {unit: found.start() for unit, words in _AXIS_UNITS.items() if (found := re.search(words, text))}
    if "cm-1" not in places and _PER_WAVELENGTH.search(text):
        return None
    for unit, words in () if places else _FREQUENCY_UNITS.items():
        if re.search(words, text):
            return unit
    has_other_unit = re.search(r"[(\[](?!(in )?vac)|m *\^?-1|/ *m", text)
    if not places and re.search(r"wave[-_ ]?number", text) and not has_other_unit:
        return "cm-1"
    return cast(AxisUnit | None, min(places, key=places.__getitem__, default=None))


def is_frequency(heading: str) -> bool:
    """Whether it heads frequencies, unless it says that they are in cm⁻¹."""
    unit = axis_unit(heading)
    return is_axis(heading) and (unit in HERTZ if unit else bool(re.search(_FREQUENCY, heading.lower())))


def is_relative(heading: str) -> bool:
    """Whether frequencies under it count from some centre."""
    return bool(_RELATIVE.search(heading.lower()))


def is_in_air(heading: str, titles: list[str]) -> bool | None:
    """None if a title speaks of air, and it is not clear that the wavelengths are in it."""
    if "vac" in heading.lower():
        return False
    if _AIR.search(heading.lower()):
        return True
    rows = [row.lower() for row in titles]
    if stating := [row for row in rows if _AIR_IN_TITLE.search(row)]:
        return None if any(re.search(r"\bvac|\bnot\b", row) for row in stating) else True
    return None if any(map(_MEDIUM_IN_TITLE.search, rows)) else False


def may_be_derived(heading: str) -> bool:
    """Whether it could head the error or the model of a measurement."""
    return bool(_NOT_MEASURED.search(heading.lower()))


def is_decadic(heading: str) -> bool:
    return bool(_DECADIC.search(heading.lower()))


def start_of_quantity(text: str) -> int | None:
    found = _KIND.search(text.lower()) or re.search("intensity|signal", text.lower())
    return found.start() if found else None


def kind_in_words(heading: str) -> Kind | None:
    text = heading.lower()
    kind = next((kind for kind, words in _KINDS.items() if re.search(words, text)), None)
    if kind == "any_absorbance" or (kind == "absorbance" and is_decadic(text)):
        return "decadic_absorbance" if is_decadic(text) else "absorbance" if _NATURAL.search(text) else kind
    if kind and re.search(r"(?<![a-z])(ln|lg|log)(?![a-z])", text) and kind != "absorption_coefficient":
        return None  # the logarithm of a quantity is not that quantity
    return kind


def kind_of(heading: str) -> Kind | None:
    """By its words, or else by its unit."""
    kind, unit = kind_in_words(heading), value_unit(heading)
    if unit and unit.quantity and (kind is None or (kind == "any_absorbance" and "coef" in heading.lower())):
        return None if is_only_axis(heading) else unit.quantity
    return kind


def value_unit(heading: str) -> ValueUnit | None:
    """In brackets, or at the end of the heading."""
    if re.search(r"%|percent", heading.lower()) and re.search(r"^[\W_]*t\b|transmi", heading.lower()):
        return None if re.search(r"\d ?%", heading) else parse_unit("%")
    groups = [a or b for a, b in _BRACKETS.findall(heading[:200]) if parse_unit(a or b)]
    starts = [0, *(found.end() for found in re.finditer(r"[ _,]+(/ *|in )?|/", heading[:200]))]
    ending = next(filter(None, (parse_unit(heading[start:]) for start in starts)), None)
    if ending and len(ending.text) > sum(len(group) + 2 for group in groups):
        return ending
    return parse_unit(" ".join(f"({group})" for group in groups) if len(groups) > 1 else "".join(groups))


def has_unclear_scale(heading: str, unit: ValueUnit | None) -> bool:
    rest = heading.replace(unit.text, "") if unit else heading
    return bool(_UNCLEAR_SCALE.search(rest) or _MAGNIFIED.search(heading))


def without_brackets(heading: str) -> str:
    return _BRACKETS.sub("", heading).strip()
