"""Spectra as HDF5 and CSV, with the calculation that gave them."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np
from pydantic import TypeAdapter, ValidationError

from femtolab import __version__
from femtolab.arguments import checked
from femtolab.errors import InputError, refuse_newer
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    PER_NM_LABEL,
    PER_NM_UNIT,
    UNITS,
    AxisUnit,
    from_wavenumber,
    is_wavelength,
    label_of,
    unit_symbol,
)
from femtolab.plugins.spectra.settings import Calculation, anchored, with_lists_as_they_are, with_slit_unit

#: Gives the wavenumbers, or a quantity's values, by name.
Column = Callable[[str], np.ndarray]

FORMAT, VERSION = "femtolab-spectrum", 1
_VERSION_NUMBER, _SETTINGS = TypeAdapter(int), TypeAdapter(dict[str, object])
_CSV_ROWS_AT_ONCE = 2000
_CSV_HEADINGS: dict[str, str] = {name: label_of(name) for name in UNITS if name != "decadic_absorbance"}
_CSV_HEADINGS["absorbance"] = "Absorbance"


def description(calculation: Calculation, device: str, **notes: object) -> dict[str, str | int]:
    """What heads an export. Each of the `notes` is stored as JSON."""
    head: dict[str, str | int] = {
        "format": FORMAT,
        "version": VERSION,
        "creator": f"femtolab {__version__}",
        "device": device,
    }
    stored = {"settings": anchored(calculation).to_dict(), **notes}
    return head | {name: json.dumps(value) for name, value in stored.items()}


def comment_row(name: str, value: object) -> str:
    """Users' text appears only inside JSON behind a #, with its separators escaped, so it starts no cell."""
    text = str(value).replace(";", "\\u003b")
    for mark in "=+-@":
        text = text.replace(f",{mark}", f"\\u002c{mark}")
    return f"# {name}: {text}\n"


def write_hdf5(
    path: Path, head: Mapping[str, object], arrays: Iterable[tuple[str, tuple[np.ndarray, str]]]
) -> None:
    """Each array comes with its name and its unit."""
    with h5py.File(path, "w") as file:
        file.attrs.update(head)
        for name, (values, unit) in arrays:
            file.create_dataset(name, data=values).attrs["unit"] = unit


def write_spectrum(
    path: Path,
    suffix: str,
    head: Mapping[str, str | int],
    column: Column,
    calculation: Calculation,
    unit: AxisUnit,
) -> None:
    wavenumber, headings, units = (
        column("wavenumber"),
        {**_CSV_HEADINGS},
        {str(q): u for q, u in UNITS.items()},
    )
    if is_wavelength(unit):
        headings["radiance_per_nm"], units["radiance_per_nm"] = PER_NM_LABEL, PER_NM_UNIT
    if suffix.lower() == ".csv":
        axes = axes_for(wavenumber, unit)
        table = np.column_stack([*axes.values(), *(column(name) for name in headings)])
        row = ",".join(["%.12g"] * len(axes) + ["%.8g"] * len(headings)) + "\n"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(itertools.starmap(comment_row, head.items()))
            file.write(",".join([*axes, *headings.values()]) + "\n")
            for first in range(0, len(table), _CSV_ROWS_AT_ONCE):
                block = table[first : first + _CSV_ROWS_AT_ONCE]
                file.write(row * len(block) % tuple(block.ravel().tolist()))
        return
    conditions = {name: getattr(calculation, name) for name in ("temperature", "pressure", "path_length")}
    conditions["mole_fraction"] = [gas.mole_fraction for gas in calculation.gases]
    quantities = ((name, (column(name), symbol)) for name, symbol in units.items())
    write_hdf5(
        path, {**head, **conditions}, itertools.chain(axis_arrays(wavenumber, unit).items(), quantities)
    )


def axes_for(wavenumber: np.ndarray, unit: AxisUnit) -> dict[str, np.ndarray]:
    """The first columns of a CSV file, by heading: the positions in `unit`, and always the wavenumbers."""
    return {AXIS_LABELS[unit]: from_wavenumber(wavenumber, unit), AXIS_LABELS["cm-1"]: wavenumber}


def axis_arrays(wavenumber: np.ndarray, unit: AxisUnit) -> dict[str, tuple[np.ndarray, str]]:
    """The same for HDF5."""
    name = "wavelength" if is_wavelength(unit) else "frequency"
    other = {} if unit == "cm-1" else {name: (from_wavenumber(wavenumber, unit), unit_symbol(unit))}
    return {"wavenumber": (wavenumber, "cm⁻¹")} | other


def _stored_description(path: Path) -> dict[str, object]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {name: file.attrs.get(name) for name in ("format", "version", "settings")}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = itertools.takewhile(lambda row: row.startswith("# "), file.read(2**20).splitlines())
        return dict(row[2:].partition(": ")[::2] for row in rows)


def is_export(path: Path) -> bool:
    return str(_stored_description(path).get("format")) == FORMAT


@checked
def read_calculation(path: str | Path) -> Calculation:
    """The calculation in a TOML file, or the one stored with an exported spectrum.

    Args:
        path: A .toml file, or what `Spectrum.save` wrote.
    """
    path = Path(path)
    if path.suffix.lower() == ".toml":
        return Calculation.from_toml(path)
    stored = _stored_description(path)
    if str(stored.get("format")) != FORMAT:
        raise InputError(f"{path} is neither a .toml file nor a spectrum that femtolab exported.")
    try:
        version = _VERSION_NUMBER.validate_python(str(stored.get("version")))
        settings = _SETTINGS.validate_json(str(stored.get("settings"))) if version <= VERSION else {}
    except ValidationError:
        raise InputError(f"The settings in {path} are damaged.") from None
    refuse_newer(version, VERSION, str(path))
    # Only the first release left out the unit of a slit function, and the key partial_lists.
    calculation = with_slit_unit(anchored(Calculation.from_dict(settings, str(path)), path.parent))
    return calculation if "partial_lists" in settings else with_lists_as_they_are(calculation)
