"""The masses that a start leaves out."""

from collections.abc import Mapping

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.elements import element_masses
from femtolab.plugins.md.model.units import UNITS


def complete_masses(
    particles: Configuration, of_potentials: Mapping[str, float], needed: bool
) -> dict[str, float]:
    """Give each type with no mass its potential's, its element's or its parent type's, and return those.

    In physical units a type with no mass is refused, if `needed`.
    """
    known, names = particles.provenance, particles.type_names
    if known.weighed is None:
        return {}
    missing = [names[index] for index in np.flatnonzero(np.bincount(particles.types[particles.masses == 1]))]
    missing = [name for name in missing if not _is_weighed(particles, name)]
    slabs = [name for name in names if known.parents.get(name) and name not in known.weighed]
    own, of_elements, fallback = dict(of_potentials), {}, known.default_mass or 1.0
    if UNITS[particles.units or "reduced"].is_physical and known.default_mass is None:
        fallback = 0.0 if needed else 1.0
        # A slab of Ni is nickel. W for a wall, B for a dye or In for inner is only a label.
        own = element_masses(name for name in slabs if len(name) == 2 and name != "In") | own
        of_elements = _of_elements(particles) if missing else {}
    taken = {name: own[name] for name in slabs if name in own}
    for name, mass in taken.items():
        particles.masses[particles.types == names.index(name)] = mass
    for name in missing:
        if not (found := own.get(name) or of_elements.get(name) or fallback):
            raise InputError(
                f"In {particles.units} units each type needs a mass, and {name} has none. Give "
                f"masses = {{{name} = ...}} in u, or name all types after their elements."
            )
        particles.masses[(particles.types == names.index(name)) & (particles.masses == 1)] = found
        taken[name] = found
    particles.note(weighed=None)
    particles.keep_drawn_temperature()
    return taken


def _is_weighed(particles: Configuration, name: str, seen: tuple[str, ...] = ()) -> bool:
    known = particles.provenance
    parents = [parent for parent in known.parents.get(name, ()) if parent not in seen]
    inherits = bool(parents) and all(_is_weighed(particles, parent, (*seen, name)) for parent in parents)
    return name in (known.weighed or ()) or inherits


def _of_elements(particles: Configuration) -> dict[str, float]:
    """Only if all the original types are elements: beside an A, B is no boron."""
    parents = particles.provenance.parents
    every = {*particles.type_names, *(name for names in parents.values() for name in names)}
    original = {name for name in every if not parents.get(name)}
    masses = element_masses(original)
    if len(masses) < len(original):
        return {}
    for name, names in parents.items():  # in the order in which the slabs were made
        if len(inherited := {masses.get(parent) for parent in names}) == 1 and None not in inherited:
            masses[name] = masses[names[0]]
    return masses
