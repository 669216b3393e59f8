"""HITRAN's molecules, with the masses and the TIPS-2025 partition sums that hitran-api ships."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from femtolab.errors import FemtolabError, InputError
from femtolab.folders import cache_folder, replacing
from femtolab.plugins.spectra.lines.line_list import Isotopologue
from femtolab.settings import suggestion


@dataclass(frozen=True)
class Molecule:
    number: int
    name: str
    isotopologues: dict[int, Isotopologue]
    global_ids: dict[int, int]  #: what the download service calls each isotopologue


@cache
def molecules() -> dict[int, Molecule]:
    path = cache_folder("spectra") / f"molecules-{metadata.version('hitran-api')}.npz"
    if not path.exists():
        # Importing hitran-api prints a banner, resets the warning filters and can hold the interpreter
        # for seconds, so another process does it, once.
        with replacing(path) as scratch:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, scratch], capture_output=True, text=True
            )
            if done.returncode:
                raise FemtolabError(f"The partition sums of hitran-api cannot be read: {done.stderr[-300:]}")
    with np.load(path) as stored:
        rows = zip(*(stored[key].tolist() for key in ("ids", "names", "masses")), strict=True)
        tables = np.split(stored["tables"], stored["ends"][:-1], axis=1)
    found: dict[int, Molecule] = {}
    for ((number, local, global_id), (name, formula), mass), table in zip(rows, tables, strict=True):
        molecule = found.setdefault(number, Molecule(number, name, {}, {}))
        molecule.isotopologues[local] = Isotopologue(formula, mass, *table)
        molecule.global_ids[local] = global_id
    return found


def find_molecule(name: str) -> Molecule:
    """By formula in any letter case, or by HITRAN's number."""
    wanted = name.strip().lower()
    for molecule in molecules().values():
        if wanted in (molecule.name.lower(), str(molecule.number)):
            return molecule
    names = [molecule.name.lower() for molecule in molecules().values()]
    raise InputError(f"HITRAN has no molecule '{name}'. {suggestion(name, names)}")


def _export(path: Path) -> None:
    import hapi

    keys = sorted(hapi.ISO)
    tables = [np.array([hapi.TIPS_2025_ISOT_HASH[key], hapi.TIPS_2025_ISOQ_HASH[key]], float) for key in keys]
    np.savez(
        path,
        ids=[(*key, hapi.ISO[key][0]) for key in keys],
        names=[(hapi.ISO[key][4], hapi.ISO[key][1]) for key in keys],
        masses=[hapi.ISO[key][3] for key in keys],
        tables=np.concatenate(tables, axis=1),
        ends=np.cumsum([table.shape[1] for table in tables]),
    )


if __name__ == "__main__":
    _export(Path(sys.argv[1]))
