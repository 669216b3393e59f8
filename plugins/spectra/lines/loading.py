"""Opening any line list by its path."""

import re
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import h5py

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.jobs import Progress, finish
from femtolab.plugins.spectra.lines import cache
from femtolab.plugins.spectra.lines.built_in import BUILT_IN_CO, is_built_in
from femtolab.plugins.spectra.lines.carbon_monoxide import computed_co_lines
from femtolab.plugins.spectra.lines.exomol import MEMBER, exomol_source
from femtolab.plugins.spectra.lines.hitran import hapi_source, par_source
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.lines.packed import first_rows
from femtolab.plugins.spectra.lines.source import Source
from femtolab.plugins.spectra.lines.vaex import column_names, is_line_table, vaex_source

_RECORD_START = re.compile(rb"[ \d]\d[\dA-Z] *\d*\.\d+ ?\d?\.\d+[EeDd+-]")


def is_line_list(path: Path) -> bool:
    """A quick look. A list in a layout that is not read counts too, so that the user is told which it is."""
    if h5py.is_hdf5(path):
        return is_line_table(column_names(path))
    if MEMBER.fullmatch(path.name):
        return "__" in path.name
    if path.suffix.lower() in (".header", ".data") and all(file.exists() for file in _hapi_pair(path)):
        return True
    return any(_RECORD_START.match(row) for row in first_rows(path)[:20])


def _hapi_pair(path: Path) -> tuple[Path, Path]:
    return path.with_suffix(".data"), path.with_suffix(".header")


def source_of(path: Path) -> Source:
    if path.is_dir():
        sets = {
            file.name.partition(".def")[0]: file
            for form in ("def", "def.json")
            for file in path.glob(f"*.{form}")
        }
        definitions = list(sets.values())
        if len(definitions) != 1:
            raise InputError(f"{path} is a folder with {len(definitions)} ExoMol definitions. Name a file.")
        return exomol_source(definitions[0])
    path.stat()
    if h5py.is_hdf5(path):
        return vaex_source(path)
    if MEMBER.fullmatch(path.name):
        return exomol_source(path)
    data, header = _hapi_pair(path)
    if path == header or (path == data and header.exists()):
        return hapi_source(data, header)
    return par_source(path)


@dataclass(frozen=True)
class LineFile:
    """A parsed file."""

    source: Source
    cached: cache.Store
    molecules: tuple[str, ...]

    def read(self, molecule: str | None) -> LineList:
        name = self.source.files[0].name
        chosen = choose_molecule(self.molecules, molecule, name)
        return cache.read_cache(self.cached, chosen, self.source)


def choose_molecule(present: tuple[str, ...], wanted: str | None, holder: str) -> str:
    matches = [name for name in present if wanted is None or name.lower() == wanted.strip().lower()]
    if len(matches) != 1:
        ending = f"not {wanted}." if wanted else "so name the molecule with --molecule (the key molecule)."
        raise InputError(f"{holder} holds {' and '.join(present)}, {ending}")
    return matches[0]


def parse(path: Path) -> Generator[Progress, None, LineFile]:
    """Parse the file into the cache, unless it is there."""
    source = source_of(path)
    cached = yield from cache.parsed(source)
    return LineFile(source, cached, tuple(cache.cached_molecules(cached)))


@checked
def read_lines(path: str | Path, molecule: str | None = None) -> LineList:
    """The lines of one molecule in a file.

    Args:
        path: A HITRAN, HITEMP, HAPI, ExoMol or RADIS file, or "builtin:CO".
        molecule: A formula such as "CO2". It is needed where the file holds several.

    Example:
        >>> lines = read_lines("builtin:CO")
        >>> lines.molecule, round(float(lines.wavenumber[lines.intensity.argmax()]), 1)
        ('CO', 2172.8)
    """
    if is_built_in(path):
        choose_molecule(("CO",), molecule, BUILT_IN_CO)
        return computed_co_lines()
    return finish(parse(Path(path).expanduser())).read(molecule)
