"""The options that describe a calculation, and the calculation that they give."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from femtolab.errors import InputError

if TYPE_CHECKING:
    from femtolab.plugins.spectra.settings import Calculation

AXIS_HELP = "cm-1, nm, um, angstrom, or Hz to THz; in air, nm-air and so on."
_MOST_IN_A_RANGE = 100_000


def _option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


_GAS, _SHAPE, _INSTRUMENT, _RANGE = "The gas", "Line shapes", "The instrument", "Range and accuracy"
Lines = Annotated[
    list[Path] | None,
    typer.Argument(
        help="A line list, .xsc or .cia file for each gas, or builtin:CO; or settings to start from: a .toml "
        "file, an export or a saved fit."
    ),
]
Temperature = Annotated[str | None, _option(_GAS, "In K, or as in 25C. [default: 1000]")]
VibrationalTemperature = Annotated[
    str | None, _option(_GAS, "In K, for diatomics and CO2. --temperature is then that of rotation.")
]
Populations = Annotated[str | None, _option(_GAS, "Of vibration: boltzmann or treanor. [default: boltzmann]")]
Pressure = Annotated[str | None, _option(_GAS, "In bar, or as in 100Torr. [default: 1]")]
MoleFractions = Annotated[
    list[str] | None, _option(_GAS, "Once for each gas, as in 0.02 or 400ppm. [default: 0.1]")
]
PathLength = Annotated[str | None, _option(_GAS, "In cm, or as in 2m. [default: 1]")]
Molecules = Annotated[list[str] | None, _option(_GAS, "Once for each gas, where a file holds several.")]
Isotopologues = Annotated[str | None, _option(_GAS, "HITRAN's numbers, as in 1,2. [default: all]")]
Abundances = Annotated[str | None, _option(_GAS, "One for each of --isotopologues, as in 0.5,0.5.")]
Diluent = Annotated[str | None, _option(_GAS, "A broadener, or a mixture: 'He 0.7, H2 0.3'. [default: air]")]
Absorbers = Annotated[
    list[str] | None, _option(_GAS, "A .xsc or .cia file, with its mole fractions.", metavar="FILE[:X[,X]]")
]
Changes = Annotated[
    list[str] | None,
    _option(_GAS, "Any key of a settings file, as in gases.2.narrowing=0.02.", "--set", metavar="KEY=VALUE"),
]
LineShape = Annotated[
    str | None, _option(_SHAPE, "voigt; or from the list's columns, speed-dependent or hartmann-tran.")
]
LineMixing = Annotated[
    bool | None, _option(_SHAPE, "Use the list's first-order line mixing.", "--line-mixing")
]
SpeedDependence = Annotated[float | None, _option(_SHAPE, "Gamma2/Gamma0 of every line, usually about 0.1.")]
Broadeners = Annotated[
    list[str] | None,
    _option(_SHAPE, "Your own widths: Ar:scale=0.8, or N2:width=0.07,exponent=0.7,shift=-0.003 in cm-1/atm."),
]
Slit = Annotated[
    str | None,
    _option(
        _INSTRUMENT,
        "gaussian:FWHM or triangular:FWHM, as in 0.5 (cm-1) or 1.4nm; resolving-power:R; "
        "interferometer:L[:APODIZATION] with L in cm; or a file.",
    ),
]
SlitUnit = Annotated[
    str | None, _option(_INSTRUMENT, f"Of a slit's width, or of its file's positions: {AXIS_HELP}")
]
SourceTemperature = Annotated[str | None, _option(_INSTRUMENT, "Of a black body behind the gas, in K.")]
Start = Annotated[float | None, _option(_RANGE, "The window's lower end.", "--from")]
Stop = Annotated[float | None, _option(_RANGE, "Its upper end.", "--to")]
Step = Annotated[float | None, _option(_RANGE, "[default: 0.004 cm-1, or less where the lines need it]")]
WindowUnit = Annotated[
    str | None, _option(_RANGE, f"Of --from, --to and --step: {AXIS_HELP} [default: cm-1]")
]
Accuracy = Annotated[str | None, _option(_RANGE, "normal, high or exact. [default: normal]")]
WingCut = Annotated[float | None, _option(_RANGE, "Cut lines this many cm-1 from their centres.")]
PartialLists = Annotated[
    bool | None, _option(_RANGE, "Allow a window that goes beyond a line list.", "--partial-lists")
]
NearestTemperature = Annotated[
    bool | None, _option(_RANGE, "Use a .xsc or .cia table beyond its temperatures.", "--nearest-temperature")
]

#: Options that are keys of a calculation as they stand, and those that are keys of each gas.
_OF_CALCULATION = (
    "temperature",
    "vibrational_temperature",
    "populations",
    "pressure",
    "path_length",
    "diluent",
    "accuracy",
    "wing_cut",
    "partial_lists",
    "nearest_temperature",
)
_OF_EVERY_GAS = "line_shape", "line_mixing", "speed_dependence"


def words_in(text: str | None) -> list[str] | None:
    return text.replace(",", " ").split() if text else None


def calculation_from(lines: list[Path] | None, given: dict[str, Any], has_window: bool = True) -> Calculation:
    """`given` holds a command's options. Without a window, --from, --to and --unit mean something else."""
    from femtolab.plugins.spectra.settings import Calculation

    options = {name: value for name, value in given.items() if value not in (None, (), [])}
    window = {key: options[key] for key in ("start", "stop", "step", "unit") if has_window and key in options}
    if not (lines or "absorber" in options):
        raise InputError("Give a line list, such as CO.par or builtin:CO, or a settings file.")
    values, amounts = _stored(lines) if lines else None, None
    if values is None:
        values, amounts = _of_files(lines or [])
        if has_window and not {"start", "stop"} <= window.keys():
            raise InputError("Give the window with --from and --to.")
    elif "unit" in window:
        if not {"start", "stop"} <= window.keys():
            raise InputError("--unit is that of --from and --to. Give those too.")
        values["window"] = {}
    values["window"] = values.get("window", {}) | window
    _set_gases(values, amounts, options)
    _set_instrument(values, options)
    values["absorbers"] = [*values.get("absorbers", ()), *map(_absorber, options.get("absorber", ()))]
    values |= {name: options[name] for name in _OF_CALCULATION if name in options}
    for change in options.get("changes", ()):
        _set(values, change)
    return Calculation.from_dict(values)


def _stored(lines: list[Path]) -> dict[str, Any] | None:
    from femtolab.plugins.spectra.export import is_export, read_calculation
    from femtolab.plugins.spectra.fitting.storage import FIT, stored_kind

    first, *others = lines
    if others or not (first.suffix.lower() == ".toml" or first.is_file()):
        return None
    if first.suffix.lower() == ".toml" or is_export(first):
        return read_calculation(first).model_dump(mode="json", exclude_unset=True)
    if stored_kind(first) == FIT:
        from femtolab.plugins.spectra.fitting.reading import read_fit
        from femtolab.plugins.spectra.settings import Window

        fit = read_fit(first)
        values, measured = (
            fit.calculation.model_dump(mode="json", exclude_unset=True),
            fit.measurement.wavenumber,
        )
        if fit.calculation.window.to_dict() == Window().to_dict():  # a fit needs none, so none was given
            values["window"] = {"start": float(measured[0]), "stop": float(measured[-1])}
        return values
    return None


def _of_files(paths: list[Path]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings, and those of their entries that take a mole fraction, in the order given."""
    from femtolab.plugins.spectra.lines.built_in import is_built_in
    from femtolab.plugins.spectra.tabulated import is_tabulated, read_tabulated

    values: dict[str, Any] = {"gases": [], "absorbers": []}
    amounts = []
    for path in paths:
        if not (is_built_in(path) or path.expanduser().exists()):
            raise InputError(f"There is no file {path}.")
        is_table = is_tabulated(path)
        entry = {"file" if is_table else "lines": path}
        values["absorbers" if is_table else "gases"].append(entry)
        amounts += [entry] * (not is_table or len(read_tabulated(path).partners) == 1)
    return values, amounts


def _set_gases(values: dict[str, Any], amounts: list[dict[str, Any]] | None, options: dict[str, Any]) -> None:
    gases = values.setdefault("gases", [])
    amounts = list(gases) if amounts is None else amounts
    if len(gases) == 1 and (more := [dict(gases[0]) for _ in options.get("molecule", ())[1:]]):
        place = amounts.index(gases[0]) + 1
        amounts[place:place] = more
        gases += more
    for name, entries in (("mole_fraction", amounts), ("molecule", gases)):
        each = options.get(name, ())
        if each and len(each) != len(entries):
            flag = name.replace("_", "-")
            raise InputError(f"Give --{flag} once for each gas: {len(entries)} times, not {len(each)}.")
        for entry, value in zip(entries, each, strict=False):
            entry[name] = value
    alike = {name: options[name] for name in _OF_EVERY_GAS if name in options}
    alike |= {name: words_in(options[name]) for name in ("isotopologues", "abundances") if options.get(name)}
    if "broadener" in options:
        alike["broadeners"] = [_broadener(text) for text in options["broadener"]]
    for gas in gases:
        gas |= alike


def _broadener(text: str) -> dict[str, str]:
    name, _, rest = text.partition(":")
    pairs = [word.partition("=") for word in words_in(rest) or ()]
    if not all(sign for _, sign, _ in pairs):
        raise InputError(f"Write --broadener as in Ar:scale=0.8 or N2:width=0.07,exponent=0.7, not '{text}'.")
    return {"name": name.strip()} | {key: value for key, _, value in pairs}


def _absorber(text: str) -> dict[str, str]:
    match = re.fullmatch(r"(.+):([\d.eE+-]+)(?:,([\d.eE+-]+))?", text)
    parts = match.groups() if match else (text,)
    return {
        key: part
        for key, part in zip(("file", "mole_fraction", "partner_fraction"), parts, strict=False)
        if part
    }


def _set_instrument(values: dict[str, Any], options: dict[str, Any]) -> None:
    if text := options.get("slit"):
        shape, _, rest = text.lower().partition(":")
        shape = shape.strip().replace("_", "-")
        if shape in ("gaussian", "triangular"):
            number = re.match(r"[\d.\s]*(e[-+]?\d+)?", rest)
            width, unit = rest[: number.end()], rest[number.end() :]  # type: ignore[union-attr]
            slit = {"width": width.strip()} | ({"unit": unit} if unit else {})
        elif shape == "resolving-power":
            slit = {"power": rest}
        elif shape == "interferometer":
            length, _, apodization = rest.partition(":")
            slit = {"path_difference": length.removesuffix("cm")} | (
                {"apodization": apodization} if apodization else {}
            )
        elif (
            re.fullmatch(r"[\d.]*\d *[^\W\d]*(-1)?|(?![A-Za-z]:)[\w-]+:[\d.].*", text)
            and not Path(text).exists()
        ):
            raise InputError(
                "--slit takes a file, or a shape and a size as in gaussian:0.5, triangular:1.4nm, "
                f"resolving-power:30000 or interferometer:2:boxcar, not '{text}'."
            )
        else:
            shape, slit = "measured", {"file": text}
        values["slit"] = {"shape": shape} | slit
    if unit := options.get("slit_unit", ""):
        if (values.get("slit") or {}).get("shape") not in ("measured", "gaussian", "triangular"):
            raise InputError("--slit-unit is for a slit that has a width, or comes from a file.")
        values["slit"]["unit"] = unit
    if "source_temperature" in options:
        values["source"] = (values.get("source") or {}) | {"temperature": options["source_temperature"]}


def _set(values: dict[str, Any], change: str) -> None:
    """Entries of a list are counted from 1, and the one after the last is a new one."""
    path, sign, text = change.partition("=")
    if not sign:
        raise InputError(f"Write --set as KEY=VALUE, not '{change}'.")
    try:
        value = json.loads(text)
    except (json.JSONDecodeError, RecursionError):
        value = text.strip()  # a word needs no quotes
    keys = path.strip().lower().replace("-", "_").split(".")
    node: Any = values
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        new = value if following is None else [] if following.isdecimal() else {}
        if isinstance(node, list) and key.isdecimal() and 1 <= (number := int(key[:9])) <= len(node) + 1:
            if following is None or number > len(node):
                node[number - 1 : number] = [new]
            node = node[number - 1]
        elif isinstance(node, dict):
            node[key] = new if following is None or node.get(key) is None else node[key]
            node = node[key]
        else:
            raise InputError(f"--set {path}: there is no entry '{key}'. Those of a list are counted from 1.")


def numbers_in(text: str, option: str, is_geometric: bool) -> list[float]:
    """From "300,400,500", or from "FIRST:LAST:COUNT"."""
    import numpy as np

    try:
        if ":" not in text:
            return [float(word) for word in words_in(text) or ()]
        first, last, count = text.split(":")
        if int(count) > _MOST_IN_A_RANGE:
            raise InputError(f"over {_MOST_IN_A_RANGE:,}")
        return (np.geomspace if is_geometric else np.linspace)(float(first), float(last), int(count)).tolist()
    except ValueError as error:
        raise InputError(
            f"Write {option} as numbers with commas, or as FIRST:LAST:COUNT ({error})."
        ) from None
