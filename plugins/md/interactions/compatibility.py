"""Refusing interactions that make no sense together."""

from collections.abc import Sequence

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.interactions.bonded import BondedPotential


def check_together(interactions: Sequence[Interaction], system: System) -> None:
    """`system` is complete, and its first pieces are those of the interactions."""
    for interaction, piece in zip(interactions, system.pieces, strict=False):
        interaction.check(piece, system)
    # A script's own interaction may be the one that takes care of the topology.
    if all(type(interaction).__module__.startswith(__package__) for interaction in interactions):
        for kind in ("bond", "angle", "dihedral"):
            _check_covered(kind, interactions, system)
    named = [piece.name for piece in system.pieces if piece.name.startswith("measurement ")]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise InputError(f"The {repeated[0]} is there twice. Give each one a name of its own.")


def _check_covered(kind: str, interactions: Sequence[Interaction], system: System) -> None:
    bare = set(np.unique(getattr(system.configuration.topology, f"{kind}s")[:, -1]).tolist())
    for potential in interactions:
        if isinstance(potential, BondedPotential) and kind == potential.LISTED_AS:
            bare -= set(potential.types or bare)
    if bare:
        raise InputError(
            f"The system has {kind}s of type {', '.join(map(str, sorted(bare)))} (counted from 0) with no "
            f"potential. Add a [[{kind}]] for them; to leave them free, give it no strength."
        )
