"""Refusing a piece that would compile, and then do nothing or give wrong numbers."""

import re
import weakref
from collections import Counter
from functools import lru_cache

import numpy as np

from femtolab.errors import InputError, suggestion
from femtolab.plugins.md.engine.piece import HOOKS, Piece, System
from femtolab.plugins.md.engine.trials import check_trials
from femtolab.plugins.md.model.components import COMPONENTS

#: What a piece must declare to call these functions.
_DECLARATIONS = {
    "finds_particles": r"slot_with_id",
    "uses_random": r"random_(?:uniform|normal|vector)",
    "changes_box": r"stretch_box|resize_box",
    "shears": r"shear_box",
    "deforms": r"deform_box",
}
#: The field that holds the sums that each hook may add to.
_SUMS = {"begin_step": "move_sums", "measure": "force_sums", "record": "records"}
_NAMING = ("values", "state", "defines", "arrays", "coefficients", "pair_records", *_SUMS.values())
_MACROS = ("R", "OWN", "SUM", "TOTAL", "PAIR_SUM")
_DEFINITION = re.compile(r"\b(\w+)\s+(\w+)\s*\(\s*(?:const\s+)?World\b")
# The replicas of an ensemble have the same code, which is then searched once.
_search, _findall = lru_cache(4096)(re.search), lru_cache(4096)(re.findall)
_passed = weakref.WeakSet[System]()  # each is laid out several times before it runs


def check_pieces(system: System) -> None:
    if system in _passed:
        return
    for piece in system.pieces:
        for fault in (_functions, _names, _sums, _data):
            if message := fault(piece, system):
                raise InputError(f"The piece '{piece.name}' {message}")
    check_trials(system)
    kept = Counter((piece.name, name) for piece in system.pieces for name in piece.state)
    if twice := [name for (name, _), count in kept.items() if count > 1]:
        raise InputError(f"Two pieces named '{twice[0]}' have a state. Give each one a name of its own.")
    _passed.add(system)


def _functions(piece: Piece, _: System) -> str | None:
    code, known = piece.code, {*HOOKS, *piece.entry_points}
    for returns, name in _findall(_DEFINITION, code):
        if name in known and returns != "void":
            return f"defines {name}, which must return void."
        if name not in known and len(_findall(rf"\b{name}\b", code)) == 1:
            return f"defines {name}, which is no hook and is never called. {suggestion(name, HOOKS)}"
    if missing := [name for name in piece.entry_points if name not in piece.functions]:
        return f"has a phase that names {missing[0]}, which it does not define."
    if unknown := [name for name in piece.deforms if name not in COMPONENTS]:
        return f"deforms '{unknown[0]}', which is none of {', '.join(COMPONENTS)}."
    for flag, functions in _DECLARATIONS.items():
        if (call := _search(rf"\b({functions})\b", code)) and not getattr(piece, flag):
            value = '("xx", "xy") or the like' if flag == "deforms" else True
            return f"calls {call[1]}, so it needs {flag}={value}."
    visits_pairs = "pair_term" in piece.hooks or any(phase.over_pairs for phase in piece.all_phases)
    if not piece.cutoff > 0 and (visits_pairs or "partners_of" in code):
        return "visits pairs, so it needs a cutoff."
    if assigned := _search(r"\bterm->\w+(?=\s*=[^=])", code):
        return f"assigns to {assigned[0]}, which drops the other potentials. Add to it with +=."
    return None


def _names(piece: Piece, _: System) -> str | None:
    listed = [name for field in _NAMING for name in getattr(piece, field)]
    for name, count in Counter(n.upper() for n in (*listed, *{*piece.properties, *piece.changes})).items():
        if count > 1:
            return f"has two things that are {name} in capitals. Rename one."
        if name in _MACROS and _search(rf"\b{name}\(", piece.code):
            return f"names something {name}, which hides the engine's {name}(). Rename it."
    return None


def _sums(piece: Piece, _: System) -> str | None:
    for hook, field in _SUMS.items():
        added = _findall(r"\bSUM\((\w+)\)", _body(piece.code, hook))
        others = {
            name.upper() for other in _SUMS.values() if other != field for name in getattr(piece, other)
        }
        if wrong := [name for name in added if name in others]:
            return f"adds to {wrong[0]} in {hook}, so it must list that sum in {field}."
    return None


@lru_cache(256)
def _body(code: str, function: str) -> str:
    """Empty if there is no such function."""
    head = re.search(rf"\bvoid\s+{function}\s*\([^{{]*", code)
    rest, depth = code[head.end() :] if head else "", 0
    for brace in re.finditer("[{}]", rest):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return rest[: brace.end()]
    return ""


def _data(piece: Piece, system: System) -> str | None:
    code, count, types = piece.code, len(system.configuration), len(system.configuration.type_names)
    for name in map(str.upper, (*piece.properties, *piece.changes)):
        if _search(rf"\b{name}\s*\[\s*(p->)?id\s*\]", code):
            return f"looks {name} up by id, but properties are in slot order. Write {name}[p->slot]."
    for name, array in piece.arrays.items():
        by_particle = rf"\b{name.upper()}\s*\[\s*(p->)?(slot|id)\s*\]|\(\s*pair\s*,\s*{name.upper()}\s*\)"
        if array.size < count and _search(by_particle, code):
            return f"uses {name} for each particle, so it needs {count:,} numbers and not {array.size:,}."
    if piece.local_array and piece.arrays.get(piece.local_array, np.zeros(0, int)).dtype.kind != "f":
        return f"has the local_array {piece.local_array}, which must be one of its arrays of floats."
    is_reciprocal = piece.conserves_momentum and not piece.all_phases  # a density need not be
    for name, matrix in piece.coefficients.items():
        if np.shape(matrix) not in ((), (types, types)):
            return f"has the coefficient {name}, which must be a {types} x {types} matrix over the types."
        is_plain = np.size(matrix) == 1
        if (
            is_reciprocal
            and not is_plain
            and not np.allclose(matrix, np.transpose(matrix), atol=0, equal_nan=True)
        ):
            return f"has the coefficient {name}, which must be symmetric for a pair's forces to be opposite."
    return None
