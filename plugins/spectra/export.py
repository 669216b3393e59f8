"""Spectra as HDF5 and CSV, with the calculation that gave them."""

import itertools
import json
from pathlib import Path

import h5py
import numpy as np

from femtolab import __version__
from femtolab.errors import InputError, refuse_newer
from femtolab.folders import replacing
from femtolab.plugins.spectra.quantities import AXIS_LABELS, UNITS, label_of
from femtolab.plugins.spectra.settings import Calculation, anchored
from femtolab.plugins.spectra.spectrum import Spectrum

FORMAT, VERSION = "femtolab-spectrum", 1
_CSV_ROWS_AT_ONCE = 2000


def _description(spectrum: Spectrum) -> dict[str, str | int]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "creator": f"femtolab {__version__}",
        "device": spectrum.device,
        "settings": json.dumps(anchored(spectrum.calculation).to_dict()),
        "line_lists": json.dumps(
            [f"{len(lines)} lines of {lines.molecule}. {lines.note}" for lines in spectrum.lines]
        ),
        "warnings": json.dumps(spectrum.warnings),
    }


def save_spectrum(spectrum: Spectrum, path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    with replacing(path) as scratch:
        (_write_csv if path.suffix.lower() == ".csv" else _write_hdf5)(spectrum, scratch)


def _write_hdf5(spectrum: Spectrum, path: Path) -> None:
    calculation = spectrum.calculation
    with h5py.File(path, "w") as file:
        file.attrs.update(_description(spectrum))
        file.attrs.update(
            temperature=calculation.temperature,
            pressure=calculation.pressure,
            path_length=calculation.path_length,
            mole_fraction=[gas.mole_fraction for gas in calculation.gases],
        )
        for name, unit in [("wavenumber", "cm⁻¹"), *UNITS.items()]:
            file.create_dataset(name, data=getattr(spectrum, name)).attrs["unit"] = unit


def _write_csv(spectrum: Spectrum, path: Path) -> None:
    """Users' text appears only inside JSON behind a #, with its separators escaped, so it starts no cell."""
    table = np.column_stack([spectrum.wavenumber, *(getattr(spectrum, name) for name in UNITS)])
    row = "%.12g" + ",%.8g" * len(UNITS) + "\n"
    with path.open("w", encoding="utf-8") as file:
        for name, value in _description(spectrum).items():
            text = str(value).replace(";", "\\u003b")
            for mark in "=+-@":
                text = text.replace(f",{mark}", f"\\u002c{mark}")
            file.write(f"# {name}: {text}\n")
        file.write(",".join([AXIS_LABELS["cm-1"], *map(label_of, UNITS)]) + "\n")
        for first in range(0, len(table), _CSV_ROWS_AT_ONCE):
            block = table[first : first + _CSV_ROWS_AT_ONCE]
            file.write(row * len(block) % tuple(block.ravel().tolist()))


def _stored_description(path: Path) -> dict[str, object]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {name: file.attrs.get(name) for name in ("format", "version", "settings")}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = itertools.takewhile(lambda row: row.startswith("# "), file.read(2**20).splitlines())
        return dict(row[2:].partition(": ")[::2] for row in rows)


def is_export(path: Path) -> bool:
    return str(_stored_description(path).get("format")) == FORMAT


def read_calculation(path: str | Path) -> Calculation:
    """The calculation in a TOML file, or the one stored with an exported spectrum."""
    path = Path(path)
    if path.suffix.lower() == ".toml":
        return Calculation.from_toml(path)
    stored = _stored_description(path)
    if str(stored.get("format")) != FORMAT:
        raise InputError(f"{path} is neither a .toml file nor a spectrum that femtolab exported.")
    try:
        version = int(str(stored["version"]))
        settings = dict(json.loads(str(stored["settings"]))) if version <= VERSION else {}
    except (KeyError, ValueError, TypeError, RecursionError):
        raise InputError(f"The settings in {path} are damaged.") from None
    refuse_newer(version, VERSION, str(path))
    return anchored(Calculation.from_dict(settings, str(path)), path.parent)
