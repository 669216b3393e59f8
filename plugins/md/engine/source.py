"""Joins the engine's kernel files and a run's pieces into the source of one step kernel."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from femtolab.compute import read_source
from femtolab.plugins.md.engine.bricks import carried_values
from femtolab.plugins.md.engine.control import MAX_DECLARED_PHASES
from femtolab.plugins.md.engine.layout import TIMETABLE_STEPS, Layout
from femtolab.plugins.md.engine.piece import HOOKS, PHASE_HOOKS, Piece
from femtolab.plugins.md.engine.trials import fields_feel_trials

#: The kernel's arguments after the two control records, before the pieces' arrays.
ARGUMENTS = {
    "positions": "global fixed4 *",
    "velocities": "global real4 *",
    "tags": "global int4 *",
    "properties": "global real *",
    "memory": "global real4 *",
    "forces": "global real4 *",
    "listed_at": "global fixed4 *",
    "slot_of": "global uint *",
    "neighbours": "global uint *",
    "list_lengths": "global uint *",
    "exclusions": "global const uint *",
    "coefficients": "global const real *",
    "links": "global uint2 *",
    "cell_chains": "global uint *",
    "cell_starts": "global uint *",
    "group_counts": "global uint *",
    "partials": "global sum_t *",
    "signals": "global uint *",
    "agenda": "global const uint2 *",
    "rows": "global sum_t *",
    "frames": "global real *",
    **dict.fromkeys(("count", "stride", "share", "capacity", "cell_capacity", "type_count"), "uint"),
}
REPLACED = ("neighbours", "frames")
_STREAMS_PER_PIECE = 2**24
_READS_FORCES = re.compile(r"->\s*(force|energy|virial|stress|heat)\b(?![\w.\[\]]*\s*[-+]=)")
_LIST_FILES = {
    "cpu": ("lists_cpu", "pairs_cpu", "moves_cpu"),
    "gpu": ("lanes", "pairs_gpu"),
    "mirror": ("pairs_mirror",),
    "bricks": ("lanes", "bricks", "pages", "lists_bricks", "pairs_bricks"),
}


@cache
def _kernel_files(*names: str) -> str:
    return read_source(__file__, *(f"kernels/{name}.cl" for name in names))


@cache
def engine_source() -> str:
    """The text of all the engine's kernel files, for telling when they have changed."""
    return _kernel_files(*sorted(file.stem for file in Path(__file__).with_name("kernels").glob("*.cl")))


def defines_of(layout: Layout) -> dict[str, int]:
    """What the pieces ask of the engine. Code for the rest is not compiled."""
    system, pieces = layout.system, layout.pieces
    types, changing = len(system.configuration.type_names), system.changing_properties
    looking_around = [piece for piece in pieces if piece.cutoff or piece.finds_particles]
    read_by_others = {name for piece in looking_around for name in (*piece.properties, *piece.changes)}
    changed_in_moves = {name for piece in pieces if "begin_step" in piece.hooks for name in piece.changes}
    excludes = any(piece.exclusions is not None and len(piece.exclusions) > 0 for piece in pieces)
    return {
        "DIMENSIONS": system.dimensions,
        "FEW_TYPES": types if types <= 2 else 0,
        "COEFFICIENT_COUNT": len(layout.coefficients),
        "MOVE_SUM_COUNT": len(layout.number("move_sums")),
        "STEP_SUM_COUNT": len(layout.number("move_sums", "force_sums")),
        "SUM_COUNT": len(layout.sums),
        "PAIR_RECORD_COUNT": len(layout.pair_records),
        "REPORTED_COUNT": len(layout.reported),
        "FOLLOWED_COUNT": len(layout.followed),
        "PROPERTY_COUNT": len(layout.properties),
        "CHANGING_PROPERTY_COUNT": len(changing),
        "DECLARED_PHASE_COUNT": len(layout.phases) + (layout.clusters is not None),
        "TRIAL_PHASE_COUNT": len(layout.trial_phases),
        "TRIAL_DUTY": sum({layout.duty_bits[index] for index, _ in layout.trial_phases}),
        "FIELDS_FEEL_TRIALS": fields_feel_trials(system),
        "CHANGES_TYPES": system.changes_types,
        "MOST_MEMBERS": 0 if layout.clusters is None else layout.clusters.members.shape[1],
        "LOCAL_BYTES": max(p.local_bytes or 8 * any(each.each_group for each in p.phases) for p in pieces),
        "HAS_GROUP_PHASES": system.has_group_phases,
        "FORCES_ONLY_ADD": not any(
            _READS_FORCES.search(p.code) for p in pieces if "particle_force" in p.hooks
        ),
        # A move must wait for all forces if it needs their sums, or changes what they are computed from.
        "MOVES_APART": any(piece.force_sums for piece in pieces) or bool(read_by_others & changed_in_moves),
        "HAS_PAIRS": system.cutoff > 0,
        "HAS_PAIR_TERMS": any("pair_term" in piece.hooks for piece in pieces),
        "WALKS_LISTS": layout.system.walks_lists,
        "MAY_HALVE_LISTS": _may_halve_lists(layout),
        "HAS_OWN_LOOPS": _has_own_loops(layout),
        "HAS_MEMORY": layout.memory is not None,
        "EXCLUSIONS": excludes,
        "FINDS_PARTICLES": excludes or any(p.finds_particles or p.constraints is not None for p in pieces),
        "CHANGES_BOX": any(piece.changes_box or piece.shears or piece.deforms for piece in pieces),
        "CAN_REST": any(piece.can_rest for piece in pieces),
        "HAS_XY": system.tilted,
        "HAS_Z_TILTS": system.has_z_tilts,
        "ALWAYS_DETAILED": any(piece.always_detailed for piece in pieces),
        "WITH_STRESS": layout.with_stress,
        "WITH_LAPLACIAN": any(piece.needs_laplacian for piece in pieces),
        "WITH_HEAT_FLUX": any(piece.needs_heat_flux for piece in pieces),
    }


def _may_halve_lists(layout: Layout) -> bool:
    """Whether one end of a pair can work out the other's share."""
    terms = [piece for piece in layout.pieces if "pair_term" in piece.hooks]
    return bool(terms) and all(piece.is_symmetric for piece in terms)


def _has_own_loops(layout: Layout) -> bool:
    """Whether a piece goes through each particle's whole list."""
    phases = (*layout.phases, *layout.trial_phases)
    return layout.system.walks_lists or any(phase.over_pairs for _, phase in phases)


def arguments_of(layout: Layout) -> dict[str, str]:
    return ARGUMENTS | {
        name: "global real *" if array.dtype.kind == "f" else "global int *"
        for name, array in layout.arrays.items()
    }


def packed_arguments(layout: Layout) -> list[str]:
    """Those that can be parts of one buffer, since they are never replaced."""
    return [name for name, c in arguments_of(layout).items() if "*" in c and name not in REPLACED]


def kernel_source(layout: Layout, control_declarations: str, shape: str, seating: str = "") -> str:
    """A kernel for replicas has a `seating`: the macros that say where a seat's parts lie."""
    arguments = arguments_of(layout)
    carried = carried_values(layout) if shape == "bricks" else None
    packed = packed_arguments(layout)

    def for_each(kind: str, names: Iterable[str]) -> str:
        return f"#define FOR_EACH_{kind}(X) " + " ".join(f"X({arguments[name]}, {name})" for name in names)

    return "\n".join(
        [
            f"#define CARRIES {int(bool(carried))}\n#define carried_values(w) ({carried})",
            f"#define TABLE {layout.local_array}",
            _kernel_files("numbers", "box"),
            control_declarations,
            for_each("ARGUMENT", arguments),
            for_each("PACKED", packed),
            for_each("UNPACKED", (name for name in arguments if name not in packed)),
            _kernel_files("world", "collectives", "grid_barrier", "leads", "cells", "schedules", "piece_api"),
            _kernel_files("random") if any(piece.uses_random for piece in layout.pieces) else "",
            _kernel_files("partners") if layout.system.walks_lists else "",
            _kernel_files("deformation") if any(p.deforms or p.can_rest for p in layout.pieces) else "",
            _kernel_files("trials") if layout.trial_phases else "",
            physics_source(layout),
            _kernel_files("pairs", *_LIST_FILES[shape], "sequence", "phases"),
            _kernel_files("clusters") if layout.clusters else "",
            seating + _kernel_files("replicas") if seating else _kernel_files("checkpoint"),
            _kernel_files("step"),
        ]
    )


def physics_source(layout: Layout) -> str:
    """The pieces, each under names of its own, and for each hook a function that calls them all."""
    lines = [
        "#define SUM(name) sums[name]",
        "#define TOTAL(name) ((real)w->control->totals[name])",
        "#define PAIR_SUM(name) term->records[name]",
    ]
    for index, piece in enumerate(layout.pieces):
        macros = dict(_macros(layout, index, piece))
        # A piece's name may be one of the engine's too, which gets its meaning back afterwards.
        bare = [name.partition("(")[0] for name in macros]
        lines += [f'#pragma push_macro("{name}")\n#undef {name}' for name in bare]
        lines += [f"#define {name} {meaning}" for name, meaning in macros.items()]
        label = re.sub(r"\W", "_", piece.name, flags=re.ASCII)  # for the compiler's messages
        lines += [f'#line 1 "piece {label}"', piece.source, '#line 1 "joined pieces"']
        lines += [f'#undef {name}\n#pragma pop_macro("{name}")' for name in bare]
    for hook, parameters in HOOKS.items():
        calls = [_call(i, hook, parameters) for i, piece in enumerate(layout.pieces) if hook in piece.hooks]
        if hook == "record":
            calls += [
                f"sums[{layout.sums[p]}] += p->pair_records[{k}];" for p, k in layout.pair_records.items()
            ]
        lines.append(_function(f"void all_{hook}", [parameters], calls))
    lines += _declared_phases(layout)
    calls = [f"follow_schedule(w->control->values + {at}, steps);" for at in layout.followed]
    calls += [
        f"w->control->values[{layout.values[place]}] = "
        f"w->timetable[{ring * TIMETABLE_STEPS} + w->control->step % {TIMETABLE_STEPS}];"
        for ring, place in enumerate(layout.tabulated)
    ]
    lines.append(_function("void all_follow_schedules", ["real steps"], calls))
    for kind, places in (
        ("reported", map(layout.values.get, layout.reported)),
        ("followed", layout.followed),
    ):
        choices = "".join(f"k == {k} ? {at} : " for k, at in enumerate(places))
        lines.append(f"INLINE int {kind}_value(int k) {{ return {choices}0; }}")
    return "\n".join(lines)


def _declared_phases(layout: Layout) -> Iterator[str]:
    phases = [*layout.phases, *layout.trial_phases]
    for role, parameters in PHASE_HOOKS.items():
        calls = [
            f"if (number == {number}) {_call(index, getattr(phase, role), parameters)}"
            for number, (index, phase) in enumerate(phases)
            if getattr(phase, role)
        ]
        yield _function(f"void declared_{role}", ["const int number", parameters], calls)
    calls = [
        f"declared_each_group(w, {number}, shared)"
        if phase.each_group
        else f"declared_phase(w, {number}, {int(bool(phase.over_pairs))})"
        for number, (_, phase) in enumerate(phases)
    ]
    # A place counts from the first phase before the forces. Those of trials lie before that.
    places = [str(k) for k in range(len(layout.phases))]
    places += [f"(DECLARED_PHASE_COUNT - {MAX_DECLARED_PHASES - k})" for k in range(len(layout.trial_phases))]
    branches = (f"X({place}, {call})" for place, call in zip(places, calls, strict=True))
    yield f"#define FOR_EACH_DECLARED_PHASE(X) {' '.join(branches)}"


def _macros(layout: Layout, index: int, piece: Piece) -> Iterator[tuple[str, object]]:
    yield "OWN(name)", f"piece{index}_##name"
    yield "DUE", f"((w->control->duties & {layout.duty_bits.get(index, 0)}u) != 0)"
    yield "FIRST_STREAM", f"{0 if piece.is_integrator else (index + 1) * _STREAMS_PER_PIECE % 2**32}u"
    yield from ((name, f"piece{index}_{name}") for name in piece.entry_points)
    yield from ((name.upper(), int(value)) for name, value in piece.defines.items())
    for name in piece.arrays:
        is_table = (argument := f"piece{index}_{name}") == layout.local_array
        yield name.upper(), "table_of(w)" if is_table else f"(w->{argument})"
        yield f"{name.upper()}_SPACE", "TABLE_SPACE" if is_table else "global"
    for name in (*piece.properties, *piece.changes):
        pointer = f"({'' if name in piece.changes else 'const '}global real *)"
        yield name.upper(), f"({pointer}property(w, {layout.properties.index(name)}))"
    values = dict(layout.values)
    if cutoff2 := piece.values.get("cutoff2"):  # the compiler then tests it once for all who have the same
        first = [other.values.get("cutoff2") for other in layout.pieces].index(cutoff2)
        values[index, "cutoff2"] = values[first, "cutoff2"]
    for places, meaning in (
        (values, "(w->control->values[{}])"),
        (layout.coefficients, "(pair->coefficients[{}])"),
        (layout.sums | layout.pair_records, "{}"),
    ):
        yield from ((name.upper(), meaning.format(at)) for (i, name), at in places.items() if i == index)


def _call(index: int, function: str, parameters: str) -> str:
    names = ["w", *re.findall(r"(\w+)(?:,|$)", parameters)]
    return f"piece{index}_{function}({', '.join(names)});"


def _function(head: str, parameters: Sequence[str], statements: Sequence[str]) -> str:
    listed = ", ".join(filter(None, ["const World *w", *parameters]))
    return f"INLINE {head}({listed}) {{ {' '.join(statements)} }}"
