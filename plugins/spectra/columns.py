"""Which columns of a measured file hold its positions and its values."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from femtolab.errors import InputError
from femtolab.plugins.spectra import headings
from femtolab.plugins.spectra.instrument_files import InstrumentTable, reader_for
from femtolab.plugins.spectra.measurement_settings import FitSettings
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    HERTZ,
    UNITS,
    AxisUnit,
    Quantity,
    label_of,
)
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.table import Table
from femtolab.plugins.spectra.value_units import plain_text

ABSORBANCES: tuple[Quantity, ...] = ("absorbance", "decadic_absorbance")

AnyTable = Table | InstrumentTable


def open_table(path: Path) -> AnyTable:
    reader = reader_for(path)
    return InstrumentTable(path, reader) if reader else Table(path)


def value_columns(table: AnyTable, settings: FitSettings) -> list[int]:
    """Those of a series in one file: the ones that name the quantity, or else all but the positions."""
    axis = axis_of(table, settings)
    names = {
        i: name for i, name in enumerate(table.headings) if i != axis and not headings.is_only_axis(name)
    }
    if settings.column is not None:  # it is the first of them, or what their headings start with
        wanted = plain_text(settings.column).strip().lower()
        if wanted.isdecimal() and (found := [i for i in names if i >= int(wanted[:9]) - 1]):
            return found
        if found := [i for i, name in names.items() if name.lower().startswith(wanted)]:
            return found
        raise InputError(f"{table.name} has no column whose heading starts with '{settings.column}'.")
    kinds = {i: headings.kind_of(name) for i, name in names.items() if not headings.may_be_derived(name)}
    stated = dict.fromkeys(filter(None, kinds.values()))
    if len(stated) > 1 and settings.quantity not in stated:
        choices: dict[str, str] = {kind: label_of(kind) for kind in UNITS if kind in stated}
        raise OpenQuestion(
            f"{table.name} holds several quantities. Which is to be fitted?", "quantity", choices
        )
    kind = settings.quantity if len(stated) > 1 else next(iter(stated), None)
    return [i for i in kinds if kinds[i] == kind]


def is_export_table(table: AnyTable) -> bool:
    return any("format: femtolab-spectrum" in row for row in table.titles)


def is_ours(table: AnyTable) -> bool:
    """An export, or a fit or plot that was saved. Their absorbance is natural."""
    return (
        is_export_table(table)
        or table.headings[-2:] == ["Model", "Residual"]
        or table.headings[:2] == [plain_text(AXIS_LABELS["cm-1"]), "Absorbance: Calculated"]
    )


def stated_kind(table: AnyTable, heading: str) -> headings.Kind | None:
    kind = headings.kind_of(heading)
    return "absorbance" if kind == "any_absorbance" and is_ours(table) else kind


def axis_of(table: AnyTable, settings: FitSettings) -> int:
    if settings.axis_column is None:
        own = headings.axis_unit(table.headings[0]) if is_ours(table) else None
        return axis_among(tuple(table.headings), settings.unit or own)
    return _named_column(table, dict(enumerate(table.headings)), settings.axis_column, "axis_column")


def _choices(names: Mapping[int, str]) -> dict[str, str]:
    is_unique = len({name.lower() for name in names.values() if name}) == len(names)
    return {name if is_unique else str(i + 1): name or f"Column {i + 1}" for i, name in names.items()}


def _named_column(table: AnyTable, names: Mapping[int, str], column: str, key: str) -> int:
    wanted = plain_text(column).strip().lower()
    for spelled in (str.lower, lambda name: headings.without_brackets(name).lower()):
        if len(found := [index for index, name in names.items() if spelled(name) == wanted]) == 1:
            return found[0]
    if wanted.isdecimal() and len(wanted) < 9 and int(wanted) - 1 in names:
        return int(wanted) - 1
    what = "values" if key == "column" else "positions"
    raise OpenQuestion(f"{table.name} has no single column of {what} '{column}'.", key, _choices(names))


@lru_cache(4)  # each spectrum of a series asks
def axis_among(names: tuple[str, ...], unit: AxisUnit | None) -> int:
    """Beside another axis a frequency is often a detuning, so it counts only if `unit` asks for it."""
    if frequencies := set(filter(headings.is_frequency, names)):
        # A unit alone makes an axis of the first column, and of another only for want of a better one.
        axes = set(filter(headings.is_axis, names))
        sure = set(filter(headings.is_named_axis, names))
        others = (axes & (sure | {names[0]}) if sure & frequencies else axes) - frequencies
        passed_over = others if unit in HERTZ or not (unit or others) else frequencies
        unsure = {name for name in frequencies - sure - {names[0]} if headings.axis_unit(name) != unit}
        names = tuple("" if name in passed_over or name in unsure else name for name in names)
    for test in (headings.is_only_axis, headings.has_axis_word):
        found = [index for index, name in enumerate(names) if test(name) and not headings.kind_of(name)]
        if found and (len(names) > 2 or found[0] == 0 or headings.has_axis_word(names[1])):
            return found[0]
    if len(names) == 2:
        return int(bool(headings.kind_in_words(names[0])) and not headings.kind_in_words(names[1]))
    return next((index for index, name in enumerate(names) if headings.is_axis(name)), 0)


def value_column(table: AnyTable, axis: int, column: str | None, quantity: Quantity | None) -> int:
    names = {index: name for index, name in enumerate(table.headings) if index != axis}
    if column is not None:
        return _named_column(table, names, column, "column")
    if len(names) == 1:
        return next(iter(names))
    kinds = {index: kind for index, name in names.items() if (kind := stated_kind(table, name))}
    if len(kinds) > 1 and (quantity or is_ours(table)):
        is_absorbance = quantity in (None, *ABSORBANCES)
        exact: dict[int, headings.Kind] = {index: kind for index, kind in kinds.items() if kind == quantity}
        kinds = exact or {i: k for i, k in kinds.items() if is_absorbance and k.endswith("absorbance")}
        if quantity == "radiance" and is_export_table(table):  # the second is the same, per nm
            kinds = dict(list(kinds.items())[:1])
    is_doubtful = not is_ours(table) and any(headings.may_be_derived(names[index]) for index in kinds)
    if len(kinds) == 1 and headings.is_axis(table.headings[axis]) and not is_doubtful:
        return next(iter(kinds))
    hint = " If commas are also its decimal mark, save it with semicolons instead."
    raise OpenQuestion(
        f"{table.place}: {len(table.headings)} columns. Which holds the values?"
        + hint * (table.has_commas and not any(table.headings)),
        "column",
        _choices(names),
    )
