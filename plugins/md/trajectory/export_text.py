"""Extended XYZ and LAMMPS data files."""

import gzip
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from femtolab.errors import InputError
from femtolab.plugins.md.frame import Box, Frame, Reals
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.plugins.md.trajectory.layout import TERMS

_ROWS_AT_ONCE = 2**14


def write_xyz(source: Trajectory, frames: Sequence[Frame], path: Path, warnings: list[str]) -> Iterator[int]:
    if len(frames[0].topology.bonds):
        warnings.append("XYZ has no place for bonds, so they are left out.")
    with _open(path) as file:
        for done, frame in enumerate(frames, 1):
            vectors = {
                "pos": frame.positions,
                "image": frame.images,
                "velo": frame.velocities,
                "forces": frame.forces,
            }
            columns = {
                "species": np.array([_one_word(name) for name in frame.type_names], str)[frame.types],
                **{name: _in_space(values) for name, values in vectors.items() if values is not None},
                "masses": frame.masses,
                "molecule": frame.topology.molecules,
            }
            columns |= {key: v for name, v in frame.extras.items() if (key := _one_word(name)) not in columns}
            tables = {name: _as_table(v) for name, v in columns.items() if v is not None}
            kinds = {"U": "S", "f": "R"}
            properties = ":".join(
                f"{name}:{kinds.get(v.dtype.kind, 'I')}:{v.shape[1]}" for name, v in tables.items()
            )
            keys = [*_cell_keys(frame.box), f"Properties={properties}", f"Step={frame.step}"]
            keys += [] if frame.time is None else [f"Time={frame.time!r}"]
            file.write(f"{len(frame)}\n{' '.join(keys)}\n")
            _write_rows(file, tables.values())
            yield done


def write_lammps_data(
    source: Trajectory, frames: Sequence[Frame], path: Path, warnings: list[str]
) -> Iterator[int]:
    if len(frames) > 1:
        warnings.append(f"A data file holds one frame, so the last (step {frames[-1].step}) is written.")
    frame = frames[-1]
    if frame.box is None or not len(frame):
        raise InputError(
            f"A LAMMPS data file needs {'particles' if frame.box else 'a box'}, and this frame has none."
        )
    box, rotation = _upright(frame.box)
    if not np.allclose(rotation, np.eye(frame.dimensions)):
        warnings.append("The system is rotated so that its first edge lies along x, as LAMMPS requires.")
    positions, images = box.wrap(frame.positions @ rotation)
    if frame.images is not None:
        images = images + frame.images
    terms = {name: rows for name in TERMS if len(rows := getattr(frame.topology, name))}
    molecules, charges = frame.topology.molecules, frame.extras.get("charge")
    if terms and molecules is None:
        molecules = np.full(len(frame), -1)
    style = [["atomic", "charge"], ["molecular", "full"]][molecules is not None][charges is not None]
    ids = np.arange(1, len(frame) + 1)
    with _open(path) as file:
        file.write(f"LAMMPS data file from femtolab, timestep = {frame.step}\n\n")
        file.write(f"{len(frame)} atoms\n{len(frame.type_names)} atom types\n")
        for name, rows in terms.items():
            file.write(f"{len(rows)} {name}\n{rows[:, -1].max() + 1} {name[:-1]} types\n")
        file.write(_bounds(box) + _masses(frame, warnings) + f"\nAtoms # {style}\n\n")
        molecule_ids = None if molecules is None else molecules + 1
        atoms = [ids, molecule_ids, frame.types + 1, charges, _in_space(positions), _in_space(images)]
        _write_rows(file, [column for column in atoms if column is not None])
        if frame.velocities is not None:
            file.write("\nVelocities\n\n")
            _write_rows(file, [ids, _in_space(frame.velocities @ rotation)])
        for name, rows in terms.items():
            file.write(f"\n{name.title()}\n\n")
            _write_rows(file, [np.arange(1, len(rows) + 1), rows[:, -1] + 1, rows[:, :-1] + 1])
    yield len(frames)


def _open(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "wt", compresslevel=4, encoding="utf-8", newline="\n")
    return path.open("w", encoding="utf-8", newline="\n")


def _one_word(name: str) -> str:
    return re.sub(r"""[\s:="'#]+""", "_", name) or "_"


def _as_table(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), math.prod(values.shape[1:]))  # -1 would fail for no particles


def _in_space(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _numbers(values: NDArray[Any]) -> str:
    return " ".join(map(repr, (values.ravel() + 0.0).tolist()))


def _write_rows(file: IO[str], blocks: Iterable[NDArray[Any]]) -> None:
    """With just enough digits to read back the same numbers."""
    columns = [column for block in blocks for column in _as_table(block).T]
    template = " ".join("%.9g" if column.dtype == np.float32 else "%s" for column in columns) + "\n"
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        rows = zip(*(column[start : start + _ROWS_AT_ONCE].tolist() for column in columns), strict=True)
        file.write("".join(map(template.__mod__, rows)))


def _cell_keys(box: Box | None) -> list[str]:
    if box is None:
        return []
    missing = (0, 3 - len(box.matrix))
    flags = " ".join("T" if axis else "F" for axis in (*box.periodic, False)[:3])
    lattice, origin = _numbers(np.pad(box.matrix, missing)), _numbers(np.pad(box.origin, missing))
    return [f'Lattice="{lattice}"', f'Origin="{origin}"', f'pbc="{flags}"']


def _upright(box: Box) -> tuple[Box, Reals]:
    """The same box with a lower-triangular matrix, and the rotation that takes it there."""
    if not np.triu(box.matrix, 1).any() and (box.lengths > 0).all():
        return box, np.eye(len(box.matrix))
    if np.linalg.det(box.matrix) < 0:
        raise InputError("The box's edges are left-handed, which LAMMPS does not allow.")
    matrix = np.linalg.cholesky(box.matrix @ box.matrix.T)
    rotation = np.linalg.solve(box.matrix, matrix)
    return Box(matrix, box.origin @ rotation, box.periodic), rotation


def _bounds(box: Box) -> str:
    ends = [*np.column_stack([box.origin, box.origin + box.lengths]), np.array([-0.5, 0.5])]
    lines = [f"{_numbers(pair)} {axis}lo {axis}hi" for axis, pair in zip("xyz", ends, strict=False)]
    if not box.is_orthorhombic:
        matrix = np.pad(box.matrix, (0, 3 - len(box.matrix)))
        lines.append(f"{_numbers(matrix[[1, 2, 2], [0, 0, 1]])} xy xz yz")
    return "\n" + "\n".join(lines) + "\n"


def _masses(frame: Frame, warnings: list[str]) -> str:
    masses = np.ones(len(frame.type_names))
    if frame.masses is None:
        warnings.append("The frame has no masses, so they are written as 1.")
    else:
        masses[frame.types] = frame.masses
        if not np.allclose(masses[frame.types], frame.masses, rtol=1e-6, atol=0):
            raise InputError(
                "Particles of one type differ in mass, and a data file has one mass for each type."
            )
    rows = zip(masses.tolist(), frame.type_names, strict=True)
    return "\nMasses\n\n" + "".join(
        f"{n} {mass!r} # {_one_word(name)}\n" for n, (mass, name) in enumerate(rows, 1)
    )
