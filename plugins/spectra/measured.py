"""A measured spectrum in femtolab's units. What its file leaves open is asked, and never guessed."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from femtolab.arguments import as_numbers, checked
from femtolab.errors import InputError, suggestion
from femtolab.plugins.spectra import headings
from femtolab.plugins.spectra.columns import (
    ABSORBANCES,
    AnyTable,
    axis_among,
    axis_of,
    is_export_table,
    is_ours,
    open_table,
    stated_kind,
    value_column,
)
from femtolab.plugins.spectra.instrument_settings import MeasuredSlit
from femtolab.plugins.spectra.measurement_settings import FitSettings
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    HERTZ,
    LAST_IN_AIR,
    UNITS,
    AxisUnit,
    Quantity,
    axis_unit_given,
    from_wavenumber,
    is_wavelength,
    label_of,
    name_of,
    quantity_spelled,
    title_of,
    to_wavenumber,
    unit_symbol,
)
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.value_units import ValueUnit, parse_unit

_USUAL_UNITS = {
    "absorption_coefficient": ("1/cm", "1/m", "1/km", "1e-6/cm", "1/Mm"),
    "cross_section": ("cm2/molecule", "m2/molecule", "1e-20 cm2/molecule"),
    "radiance": ("W/cm2/sr/cm-1", "mW/m2/sr/cm-1", "W/cm2/sr/nm", "mW/cm2/sr/nm", "W/m2/sr/um", "arbitrary"),
}
#: In Hz. An axis from zero that goes further is that of a time-domain spectrometer, and not a laser's scan.
_WIDEST_SCAN = 3e11
_ARBITRARY = re.compile(r"arb.*|counts?( ?/ ?s)?|cps|a\.? ?u\.?", re.IGNORECASE)


@checked
@dataclass(frozen=True, eq=False)
class Measurement:
    """A measured spectrum. Its points must be finite, and are sorted by wavenumber.

    Args:
        wavenumber: In cm⁻¹ in vacuum.
        values: In the unit that a `Spectrum` has for the quantity.
        quantity: What the values are. "absorbance" is -ln T.
        name: What messages and legends call it.
        file: The file that it was read from, if any.
        unit: The unit that the file's positions had. It does not apply to `wavenumber`.
        taken: What the user did not say of the file.
        warnings: What was doubtful in the file, in sentences.
        is_export: Whether femtolab computed it, so that no slit has widened a coefficient.
        is_calibrated: False for a radiance in arbitrary units. A fit then varies a scale.
        time: When it was measured, in s from any origin, if that is known.
    """

    wavenumber: np.ndarray
    values: np.ndarray
    quantity: Quantity = "absorbance"
    name: str = "measured"
    file: Path | None = None
    unit: AxisUnit = "cm-1"
    taken: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    is_export: bool = False
    is_calibrated: bool = True
    time: float | None = None

    def __post_init__(self) -> None:
        x, y = as_numbers("wavenumbers", self.wavenumber, float), as_numbers("values", self.values, float)
        if x.ndim != 1 or x.shape != y.shape or not (np.isfinite(x) & np.isfinite(y)).all():
            raise InputError(f"{self.name}: the wavenumbers and values must be finite and of one length.")
        if len(np.unique(x)) < 3:
            raise InputError(f"{self.name} has fewer than three distinct points.")
        if self.quantity not in UNITS:
            raise InputError(f"There is no quantity '{self.quantity}'. {suggestion(self.quantity, UNITS)}")
        order = np.argsort(x, kind="stable")
        object.__setattr__(self, "wavenumber", x[order])
        object.__setattr__(self, "values", y[order])


@checked
def read_measurement(
    path: str | Path,
    *,
    quantity: Quantity | None = None,
    unit: AxisUnit | None = None,
    column: str | int | None = None,
    value_unit: str | None = None,
    axis_column: str | int | None = None,
) -> Measurement:
    """A measured spectrum from a table or a JCAMP-DX, OPUS or SPC file, to the units of a `Spectrum`.

    What is not given comes from the header. If that does not say either, an `OpenQuestion` is raised.

    Args:
        path: The file.
        quantity: What the values are, such as "transmittance" or "absorbance", which is -ln T.
        unit: The unit of the positions, such as "cm-1", "nm" or "GHz".
        column: The values' heading, or their column's number from 1.
        value_unit: The unit of the values, such as "%", "1/m" or "arbitrary".
        axis_column: The positions' heading, or their column's number from 1.
    """
    if (quantity := quantity_spelled(quantity)) is not None and quantity not in UNITS:
        raise InputError(f"There is no quantity '{quantity}'. {suggestion(quantity, UNITS)}")
    columns = {
        key: None if name is None else str(name)
        for key, name in (("column", column), ("axis_column", axis_column))
    }
    values = {"file": path, "quantity": quantity, "unit": axis_unit_given(unit), "value_unit": value_unit}
    return measurement_for(FitSettings.from_dict(values | columns))


def measurement_for(settings: FitSettings, lines: Sequence[np.ndarray] = ()) -> Measurement:
    """`lines` holds the positions of each gas's lines. They settle an open axis, if only one unit suits."""
    if settings.file is None:
        raise InputError("Choose a measured spectrum to fit.")
    path = settings.file.expanduser().absolute()
    return measurement_in(open_table(path), path, settings, lines)


def within_range(measurement: Measurement, settings: FitSettings) -> Measurement:
    """The points that are to be fitted."""
    if settings.start is None and settings.stop is None:
        return measurement
    low, high = sorted((settings.start or 0.0, settings.stop or math.inf))
    x, slack = from_wavenumber(measurement.wavenumber, measurement.unit), 1 + 1e-12
    if np.count_nonzero(kept := (low <= x * slack) & (x <= high * slack)) < 3:
        raise InputError(
            f"{measurement.name} runs from {x.min():g} to {x.max():g} {unit_symbol(measurement.unit)}, "
            f"and has fewer than three points from {low:g} to {high:g}."
        )
    return replace(measurement, wavenumber=measurement.wavenumber[kept], values=measurement.values[kept])


def read_slit(slit: MeasuredSlit) -> tuple[np.ndarray, np.ndarray, AxisUnit]:
    """Ascending wavenumbers, the response at each, and the unit that the file has."""
    table = open_table(slit.file.expanduser())
    if len(table.headings) != 2:
        raise InputError(f"{table.place}: a slit function has two columns, not {len(table.headings)}.")
    axis = axis_among(tuple(table.headings), slit.unit)
    x, y = table.numbers((axis, 1 - axis))
    unit = _axis_unit(table, table.headings[axis], slit.unit, "slit.unit") or _ask_axis(
        table, axis, "slit.unit"
    )
    if is_wavelength(unit) and x.min() <= 0:
        raise InputError(
            f"{table.name} holds distances from a line. Give them in cm-1, or add the line's wavelength."
        )
    points = Measurement(_wavenumbers(table, x, unit), y, name=table.name)
    return points.wavenumber, points.values, unit


def measurement_in(
    table: AnyTable, path: Path, settings: FitSettings, lines: Sequence[np.ndarray], chosen: int | None = None
) -> Measurement:
    """`chosen` is the index of the values' column, if that is settled already."""
    quantity, unit, value_unit, taken = settings.quantity, settings.unit, settings.value_unit, {}
    axis, is_open = axis_of(table, settings), chosen is None and settings.column is None
    chosen = value_column(table, axis, settings.column, quantity) if chosen is None else chosen
    heading = table.headings[chosen]
    # Samples that are saved side by side each have their own positions.
    if table.headings[axis] and settings.axis_column is None:
        axis = max((i for i in range(chosen) if table.headings[i] == table.headings[axis]), default=axis)
    x, y = table.numbers((axis, chosen))
    if is_open and len(table.headings) > 2:
        taken["column"] = heading

    stated = stated_kind(table, heading)
    is_arbitrary = bool(_ARBITRARY.fullmatch(value_unit or "")) and (quantity or stated) in ("radiance", None)
    given_unit = _parsed(value_unit) if value_unit and not is_arbitrary else None
    meant = quantity or ("radiance" if is_arbitrary else _quantity(table, heading, stated, given_unit))
    warnings: tuple[str, ...] = ()
    if quantity is None:
        taken["quantity"] = title_of(meant)
    elif is_ours(table) and (stated, quantity) == ABSORBANCES:
        y = y / math.log(10)
    elif stated != quantity and stated in UNITS:
        warnings = (f"{table.name} is headed '{heading}', and is read as {label_of(quantity)}, as asked.",)

    found = _axis_unit(table, table.headings[axis], unit)
    axis_unit = found or _unit_among(lines, x, table.headings[axis]) or _ask_axis(table, axis, "unit")
    is_detuning = unit is None and "detun" in table.headings[axis].lower()
    if is_detuning or (axis_unit in HERTZ and not is_ours(table)):
        _refuse_detuning(table.name, table.headings[axis], x, axis_unit)
    if axis_unit != unit:
        medium = " in vacuum" * (is_wavelength(axis_unit) and not axis_unit.endswith("-air"))
        taken["axis"] = AXIS_LABELS[axis_unit] + medium + ("" if found else ", where the lines are")
    wavenumber = _wavenumbers(table, x, axis_unit)

    try:
        scale = None if is_arbitrary else given_unit or _value_unit(table, heading, meant, y)
    except OpenQuestion:
        if not (meant == "radiance" and (settings.scale or "scale" in settings.vary)):
            raise
        scale, is_arbitrary = None, True
    if is_arbitrary:  # a detector's signal is per step along its own axis
        taken["value_unit"] = f"arbitrary, per {'wavelength' if is_wavelength(axis_unit) else 'wavenumber'}"
        y = y * (wavenumber.mean() / wavenumber) ** 2 if is_wavelength(axis_unit) else y
    if scale and not scale.suits(meant):
        raise InputError(f"'{scale.text}' is no unit of the {name_of(meant)}.")
    if scale:
        y = y * scale.factor(wavenumber)
        taken |= {} if given_unit else {"value_unit": scale.text}
    if meant in ("absorption_coefficient", "cross_section") and headings.is_decadic(heading):
        y, taken["logarithm"] = y * math.log(10), "decadic"
    about = table.name, path, axis_unit, taken, warnings, is_export_table(table), not is_arbitrary
    return Measurement(wavenumber, y, meant, *about, table.time_of(chosen))


def _parsed(value_unit: str) -> ValueUnit:
    if unit := parse_unit(value_unit):
        return unit
    examples = ", ".join(["1", "%", *(usual[1] for usual in _USUAL_UNITS.values()), "W/m2/sr/um"])
    raise InputError(f"The value unit '{value_unit}' is unknown or ambiguous. Write it as in: {examples}.")


def _quantity(
    table: AnyTable, heading: str, stated: headings.Kind | None, unit: ValueUnit | None
) -> Quantity:
    if unit and unit.quantity:
        return unit.quantity
    if stated == "any_absorbance":
        raise OpenQuestion(
            f"{table.name} is headed '{heading}'. Is that natural (-ln T), or decadic (-log10 T) as in FTIR?",
            "quantity",
            {quantity: label_of(quantity) for quantity in ABSORBANCES},
        )
    if stated is None:
        choices: dict[str, str] = {quantity: title_of(quantity) for quantity in UNITS}
        raise OpenQuestion(f"{table.name} does not say which quantity it holds.", "quantity", choices)
    return stated


def _value_unit(table: AnyTable, heading: str, quantity: Quantity, values: np.ndarray) -> ValueUnit | None:
    unit = headings.value_unit(heading)
    if unit and not UNITS[quantity] and unit.quantity and not heading.rstrip().endswith((")", "]")):
        unit = None  # the end of a name such as "Transmittance 1 m"
    choices = {text: text for text in _USUAL_UNITS.get(quantity, ("1", "%"))}
    if headings.has_unclear_scale(heading, unit) or (not unit.suits(quantity) if unit else UNITS[quantity]):
        place = f"The heading '{heading}' of {table.name}" if heading else table.name
        raise OpenQuestion(f"{place} gives no clear unit for the {name_of(quantity)}.", "value_unit", choices)
    if not unit and quantity in ("transmittance", "emissivity") and np.quantile(values, 0.95) > 2:
        question = f"The {quantity} in {table.name} reaches {values.max():.3g}. Is it in percent?"
        raise OpenQuestion(question, "value_unit", {"%": "%", "1": "1"})
    return unit


def _axis_unit(table: AnyTable, heading: str, given: AxisUnit | None, key: str = "unit") -> AxisUnit | None:
    unit = given or headings.axis_unit(heading)
    if unit not in ("nm", "um", "angstrom"):
        return unit
    in_air, is_in_air = cast(AxisUnit, f"{unit}-air"), headings.is_in_air(heading, table.titles)
    if is_in_air is None and not given:
        choices = {str(unit): f"{AXIS_LABELS[unit]} in vacuum", in_air: AXIS_LABELS[in_air]}
        raise OpenQuestion(f"Are the wavelengths of {table.name} in vacuum or in air?", key, choices)
    return in_air if is_in_air else unit


def _unit_among(lines: Sequence[np.ndarray], x: np.ndarray, heading: str) -> AxisUnit | None:
    units: tuple[AxisUnit, ...] = ("cm-1", "nm", "um", "angstrom")
    if headings.is_frequency(heading):
        units = ("cm-1", *HERTZ)
    ends = {unit: np.sort(to_wavenumber((x.min(), x.max()), unit)) for unit in units}
    suited = [unit for unit in units if any(np.ptp(each.searchsorted(ends[unit])) for each in lines)]
    return "cm-1" if suited == ["cm-1"] else None  # a wavelength could be in air or in vacuum


def _ask_axis(table: AnyTable, axis: int, key: str) -> AxisUnit:
    heading, what, units = table.headings[axis], "positions", list(AXIS_LABELS)
    if "length" in heading.lower():
        what, units = "wavelengths", list(filter(is_wavelength, units))
    elif headings.is_frequency(heading):
        what, units = "frequencies", [*HERTZ, "cm-1"]
    choices: dict[str, str] = {unit: AXIS_LABELS[unit] for unit in units}
    raise OpenQuestion(f"{table.name} gives no known unit for its {what}.", key, choices)


def _refuse_detuning(name: str, heading: str, x: np.ndarray, unit: AxisUnit) -> None:
    low, high, other_cure = x.min(), x.max(), ""
    sign = f"runs from {low:g} to {high:g} {unit}"
    if headings.is_relative(heading):
        sign = f"is headed '{heading}'"
    elif low >= 0:
        if low >= high / 50 or high * HERTZ[unit] >= _WIDEST_SCAN or "absolute" in heading.lower():
            return
        other_cure = f" If they are no detuning, head them 'Absolute frequency ({unit})'."
    raise InputError(
        f"{name} {sign}, so its positions are a detuning from an unknown centre. "
        f"Add the centre to each, and head them '{AXIS_LABELS[unit]}'.{other_cure}"
    )


def _wavenumbers(table: AnyTable, x: np.ndarray, unit: AxisUnit) -> np.ndarray:
    if is_wavelength(unit) and x.min() <= 0:
        raise InputError(f"{table.name} has the wavelength {x.min():g}, and wavelengths must be positive.")
    wavenumber = to_wavenumber(x, unit)
    if unit.endswith("-air") and wavenumber.max() > LAST_IN_AIR:
        raise InputError(f"{table.name} reaches below 200 nm, where there are no wavelengths in air.")
    return wavenumber
