"""Editing and describing the selection. It is text, so that sessions, scripts and commands can hold it."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from femtolab.plugins.md.analysis.expressions import ids_as_text, listed_ids
from femtolab.plugins.md.analysis.measuring import along_path, steps_along
from femtolab.plugins.md.analysis.particles import ids_of
from femtolab.plugins.md.analysis.quantities import STRUCTURES, ParticleValues, computed_quantities
from femtolab.plugins.md.model.frame import Frame, Integers
from femtolab.plugins.md.rendering.legend import counted, title_with_unit, type_labels, unit_of
from femtolab.plugins.md.rendering.painter import MOST_MEASURED, Stage

_MOST_NUMBERS, _MOST_COLUMNS, _MOST_TYPES = 9, 16, 8
_RESTS_ON_THE_VIEW = re.compile(
    r"\b(displacement|d[xyz]|nonaffine|shear_strain|coordination|cluster\w*|centrosymmetry)\b", re.IGNORECASE
)


def of_rows(frame: Frame, rows: Integers) -> str:
    return ids_as_text(ids_of(frame)[rows])


def either(one: str, other: str) -> str:
    return f"{one} or {other}" if one and other else one or other


def inverted(selection: str) -> str:
    if simple := re.fullmatch(r"(\w+) ([=!])= (\w+)", selection):
        return f"{simple[1]} {'!' if simple[2] == '=' else '='}= {simple[3]}"
    return f"not ({selection})" if selection else "all"


def toggled(selection: str, own_id: int, is_selected: bool) -> str:
    """With one particle more or less. A short list keeps the order of the clicks, which angles need."""
    if (listed := listed_ids(selection)) or not selection:
        listed = [other for other in listed if other != own_id] + [own_id] * (own_id not in listed)
        return f"ids({', '.join(map(str, listed))})" if listed else ""
    return f"({selection}) and not ids({own_id})" if is_selected else either(selection, f"ids({own_id})")


def of_type(name: str) -> str:
    return f"type == {name if name.isdecimal() and name == str(int(name)) else repr(name)}"


def with_molecules(frame: Frame, rows: Integers) -> str:
    molecules = frame.topology.molecules
    assert molecules is not None
    is_wanted = np.isin(molecules, molecules[rows]) & (molecules >= 0)
    is_wanted[rows] = True
    return of_rows(frame, np.flatnonzero(is_wanted))


def for_analyses(selection: str, frame: Frame, rows: Integers) -> str:
    """An analysis has its own cutoff and first frame, so what rests on the view's goes over as ids."""
    return (of_rows(frame, rows) or "none") if _RESTS_ON_THE_VIEW.search(selection) else selection


def card_of(values: ParticleValues, stage: Stage, quantity: str, units: Mapping[str, str]) -> str:
    """One particle's values, the distances and angles of a few, or the make-up of many."""
    frame, rows = values.frame, stage.selected
    if not len(rows):
        return ""
    labels = type_labels(stage.scale)
    if len(rows) == 1:
        lines = [f"Particle {ids_of(frame)[rows[0]]}, type {labels[frame.types[rows[0]]]}"]
        lines += _values_of(values, int(rows[0]), quantity, units)
    elif len(rows) <= MOST_MEASURED:
        lines = list(_measurements(frame, rows, unit_of("length", units)))
    else:
        counts = np.bincount(frame.types[rows]).tolist()
        present = [f"Type {label}: {count:,}" for label, count in zip(labels, counts, strict=False) if count]
        lines = [counted(len(rows)), *(present if len(labels) > 1 and len(present) <= _MOST_TYPES else ())]
        if stage.values is not None and np.isfinite(shown := stage.values[rows]).any():
            mean = shown[np.isfinite(shown)].mean(dtype=np.float64)
            lines.append(f"{title_with_unit(quantity, frame, units)}, mean: {mean:.5g}")
    return "\n".join(lines)


def _values_of(values: ParticleValues, row: int, quantity: str, units: Mapping[str, str]) -> Iterator[str]:
    frame, molecules = values.frame, values.frame.topology.molecules
    if molecules is not None and molecules[row] >= 0:
        yield f"Molecule: {molecules[row] + frame.first_molecule}"
    columns = {"Position": (frame.positions, "length"), "Image": (frame.images, "")}
    columns |= {"Velocity": (frame.velocities, "velocity"), "Force": (frame.forces, "force")}
    columns["Mass"] = frame.masses, "mass"
    for name, column in list(frame.extras.items())[:_MOST_COLUMNS]:
        is_energy = name == "potential_energy"
        columns["Potential energy" if is_energy else name] = column, "energy" * is_energy
    for title, (known, kind) in columns.items():
        if known is not None:
            numbers = ", ".join(map(_as_text, np.ravel(known[row])[:_MOST_NUMBERS].tolist()))
            yield f"{title}: {numbers} {unit_of(kind, units)}".rstrip()
    if quantity in computed_quantities(frame) and quantity not in ("type", "molecule"):
        value = values[quantity][row].item()
        text = STRUCTURES[value] if quantity == "structure" else _as_text(value)
        yield f"{title_with_unit(quantity, frame, units)}: {text}"


def _measurements(frame: Frame, rows: Integers, unit: str) -> Iterator[str]:
    names, steps = [str(own) for own in ids_of(frame)[rows].tolist()], steps_along(frame, rows)
    for members, (kind, found) in enumerate(along_path(steps).items(), 2):
        for start, value in enumerate(found):
            text = f"{value:.5g} {unit}".rstrip() if members == 2 else f"{value:.2f}°"
            path = "–".join(names[start : start + members])
            yield f"{kind[:-1].capitalize()} {path}: {'none' if np.isnan(value) else text}"
    if not np.allclose(steps, np.diff(frame.positions[rows], axis=0), atol=1e-3 * np.abs(steps).max()):
        yield "Between the nearest images"


def _as_text(number: object) -> str:
    return f"{number:.5g}" if isinstance(number, float) else str(number)
