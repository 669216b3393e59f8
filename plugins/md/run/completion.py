"""Filling in all that a run leaves open, before its first step, and listing what was taken."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.actions.deformation import probing_blocks
from femtolab.plugins.md.actions.groups import GroupThermostat
from femtolab.plugins.md.actions.other_potential import OtherPotential
from femtolab.plugins.md.actions.swap import Swap
from femtolab.plugins.md.engine.state import least_widths
from femtolab.plugins.md.integrators.base import Thermostat
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.integrators.npt import Barostat
from femtolab.plugins.md.integrators.sllod import SLLOD
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.interactions.constraints import hold
from femtolab.plugins.md.interactions.ewald import FINEST_IN_SINGLE_PRECISION, Ewald
from femtolab.plugins.md.interactions.pair import PairPotential
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.scales import STEP, Scales, rounded, scaled_defaults
from femtolab.plugins.md.model.schedules import extremes_in, highest, initial
from femtolab.plugins.md.run.defaults import complete_particles, cores_of, scales_of
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.settings import PLAIN_STAGE, RunSettings, Stage
from femtolab.plugins.md.start import checks as start_checks
from femtolab.settings import Settings, presentation_of

_SHARE, _SHARE_UNDER_A_BAROSTAT = 0.49, 0.42  # of the box's width, for a cutoff
_CONDENSED_SPACING = 2.15  # Å, between the atoms of water
#: The dotted name of a key, and its value with its reduced unit.
_Entry = tuple[str, tuple[Any, str]]


def completed(given: Protocol, particles: Configuration) -> Protocol:
    """The run with nothing left open. The particles get what they lack, or are refused, in place."""
    has_units = given.run.units or particles.units
    if isinstance(first := given.resolved_stages[0].initial_temperature, float):
        particles.draw_velocities(first, given.seed)
    with given.files.in_use():
        integrators = [stage.integrator for stage in given.resolved_stages]
        taken = complete_particles(
            particles, given.all_interactions, integrators, given.run.units, given.seed
        )
        hold(particles, given.interactions_of(given.resolved_stages[0]).values())
        whole = replace(given, run=given.run.replace(units=particles.units), dimensions=particles.dimensions)
        _check_potentials(whole, particles, start_checks.check_type_order)
        whole.interactions = _completed_together(given.interactions, whole, particles)
        whole.stages = [_with_completed_interactions(stage, whole, particles) for stage in given.stages]
        whole.actions = [completed_action(action, whole, particles) for action in given.actions]
        if not has_units:
            cores = cores_of(particles, whole.all_interactions)
            start_checks.check_units_are_reduced(particles, cores, _hottest(whole, particles))
        start_checks.check_nothing_is_left_out(particles, whole.all_interactions)
        _check_potentials(whole, particles, start_checks.check_uniform)
        start_checks.check_no_vacuum(particles, whole.all_interactions)
    for stage in takewhile(lambda stage: stage.density is None, whole.resolved_stages):
        start_checks.check_pistons_have_a_load(particles, stage.unnamed_pistons(particles.dimensions))
    scales = scales_for(whole, particles)
    whole.integrator = given.integrator.completed(scales)
    whole.stages = [_completed_stage(whole, index, particles, scales) for index in range(len(given.stages))]
    taken |= _taken(given, whole)
    labelled = {
        name: {"value": value, "unit": whole.units.label(unit) if whole.units.is_physical else ""}
        for name, (value, unit) in taken.items()
    }
    return replace(whole, taken=labelled)


def _completed_together(
    parts: Sequence[Interaction], protocol: Protocol, particles: Configuration
) -> list[Interaction]:
    """Ewald's sum comes last, since it takes its cutoff from the other pairs."""
    densest, units = at_density(protocol, particles, max), protocol.units
    reach = longest_cutoff(protocol, densest)
    finest = min((part.accuracy for part in parts if isinstance(part, Ewald)), default=1)
    if finest < FINEST_IN_SINGLE_PRECISION and protocol.run.precision == "single":
        raise InputError(f'An accuracy of {finest:g} needs precision = "double" in [run].')
    done = [part if isinstance(part, Ewald) else part.completed(densest, units, reach) for part in parts]
    spacing = densest.density ** (-1 / 3)
    if units.is_physical and _has_barostat(protocol):  # a dilute start will shrink, and the cutoff must fit
        spacing = min(spacing, _CONDENSED_SPACING)
    return [
        part.beside(done, particles.type_names, spacing, reach)
        .sized(at_density(protocol, particles, min), box_may_grow(protocol))
        .completed(densest, units, reach)
        if isinstance(part, Ewald)
        else part
        for part in done
    ]


def _with_completed_interactions(stage: Stage, whole: Protocol, particles: Configuration) -> Stage:
    tables = {
        name: tuple(_completed_together(getattr(stage, name), whole, particles))
        for name in RunSettings.INTERACTIONS
        if getattr(stage, name)
    }
    return stage.model_copy(update=tables)


def completed_action(action: RuntimeAction, protocol: Protocol, particles: Configuration) -> RuntimeAction:
    with protocol.files.in_use():
        if isinstance(action, GroupThermostat):
            return action.model_copy(update=scaled_defaults(action, scales_for(protocol, particles)))
        if isinstance(action, Swap):
            return action.completed(particles)
        if not isinstance(action, OtherPotential):
            return action
        [measured] = _completed_together([action.measured], protocol, particles)
        return action.model_copy(update={measured.LISTED_AS: measured})


def scales_for(protocol: Protocol, particles: Configuration) -> Scales:
    hottest = _hottest(protocol, particles)
    scales = scales_of(particles, protocol.all_interactions, protocol.units, hottest)
    coldest, peak = math.inf, hottest
    for stage in protocol.resolved_stages:
        if isinstance(integrator := stage.integrator, Thermostat):
            # A formula's extremes depend on the stage's duration, so on the step that its start implies.
            dt = (
                integrator.dt
                or protocol.integrator.dt
                or rounded(min(STEP * scales.time, scales.longest_step))
            )
            low, high = extremes_in(integrator.temperature, stage.steps, dt)
            coldest, peak = (
                min(coldest, low) if isinstance(integrator, Barostat) else coldest,
                max(peak, high),
            )
    if peak > hottest:
        scales = scales_of(particles, protocol.all_interactions, protocol.units, peak)
    return replace(scales, coldest=protocol.units.boltzmann * coldest, precision=protocol.run.precision)


def at_density(protocol: Protocol, particles: Configuration, extreme: Callable[..., float]) -> Configuration:
    """The `min` or the `max` of those that the run plans."""
    density = extreme(stage.density or particles.density for stage in protocol.resolved_stages)
    if (density := extreme(density, particles.density)) != particles.density:
        particles = particles.copy()
        particles.scale_to_density(density)
    return particles


def _has_barostat(protocol: Protocol) -> bool:
    return any(getattr(stage.integrator, "pressure", None) is not None for stage in protocol.resolved_stages)


def box_may_grow(protocol: Protocol) -> bool:
    """Under a barostat or a strain, the box goes where no planned density says."""
    return _has_barostat(protocol) or any(stage.deformation for stage in protocol.resolved_stages)


def longest_cutoff(protocol: Protocol, densest: Configuration) -> float:
    """That which the box leaves room for, under a barostat and at the greatest tilt too."""
    integrators = [stage.integrator for stage in protocol.resolved_stages]
    is_sheared = any(isinstance(each, SLLOD) for each in integrators)
    share = _SHARE_UNDER_A_BAROSTAT if box_may_grow(protocol) else _SHARE
    return share * float(least_widths(densest.box.as_numbers(), densest.dimensions, is_sheared).min())


def _hottest(protocol: Protocol, particles: Configuration) -> float:
    integrators = [stage.integrator for stage in protocol.resolved_stages]
    targets = [highest(each.temperature) for each in integrators if isinstance(each, Thermostat)]
    targets += [
        highest(each.temperature) for each in protocol.all_actions if isinstance(each, GroupThermostat)
    ]
    targets += [
        stage.initial_temperature
        for stage in protocol.resolved_stages
        if isinstance(stage.initial_temperature, float)
    ]
    return max([*targets, rounded(particles.kinetic_temperature)])


def _check_potentials(protocol: Protocol, particles: Configuration, check: Any) -> None:
    measured = [action.measured for action in protocol.all_actions if isinstance(action, OtherPotential)]
    check(
        particles,
        [part for part in (*protocol.all_interactions, *measured) if isinstance(part, PairPotential)],
    )


def _completed_stage(protocol: Protocol, index: int, particles: Configuration, scales: Scales) -> Stage:
    stage, resolved = protocol.stages[index], protocol.resolved_stages[index]
    integrator, before = resolved.integrator, protocol.resolved_stages[max(index - 1, 0)].integrator
    filled: dict[str, object] = {}
    if stage.integrator is not None:
        filled["integrator"] = stage.integrator.completed(scales, protocol.integrator)
    if stage.action:
        filled["action"] = tuple(completed_action(action, protocol, particles) for action in stage.action)
    if isinstance(integrator, Minimiser) and resolved.deformation:
        filled["steps_per_timeblock"] = resolved.steps_per_timeblock
    if stage.probe_strain:
        cycle = probing_blocks(particles.dimensions)
        filled["timeblocks"] = resolved.timeblocks
        if resolved.timeblocks % cycle:
            raise InputError(
                f"Stage {index + 1} probes the box in cycles of {cycle} blocks, so its timeblocks must be "
                f"a multiple of {cycle}, or left out."
            )
    if integrator.THERMAL and not before.THERMAL and stage.initial_temperature is None:
        if isinstance(integrator, Thermostat):
            filled["initial_temperature"] = initial(integrator.temperature)
        elif not particles.lacks_velocities:
            filled["initial_temperature"] = rounded(particles.kinetic_temperature)
        else:
            raise InputError(
                f"Stage {index + 1} follows {before.kind} and has no thermostat, so it would start from "
                "rest. Give it an initial_temperature; 0 if that is meant."
            )
    return stage.model_copy(update=filled)


def _taken(given: Protocol, whole: Protocol) -> Iterator[_Entry]:
    yield from _taken_by_interactions("", given.interactions, whole.interactions)
    yield from _taken_by_actions("", given.actions, whole.actions)
    if not all(stage.integrator for stage in whole.stages or [PLAIN_STAGE]):
        yield from _left_out("integrator", given.integrator, whole.integrator)
    for number, (open_stage, stage) in enumerate(zip(given.stages, whole.stages, strict=True), 1):
        if open_stage.integrator and stage.integrator:
            yield from _left_out(f"stage.{number}.integrator", open_stage.integrator, stage.integrator)
        yield from _taken_by_interactions(f"stage.{number}.", open_stage.interactions, stage.interactions)
        yield from _taken_by_actions(f"stage.{number}.", open_stage.action, stage.action)
        for name, unit in (("initial_temperature", "ε/k"), ("timeblocks", ""), ("steps_per_timeblock", "")):
            if getattr(open_stage, name) != getattr(stage, name):
                yield f"stage.{number}.{name}", (getattr(stage, name), unit)


def _taken_by_interactions(
    place: str, given: Sequence[Interaction], whole: Sequence[Interaction]
) -> Iterator[_Entry]:
    counts: Counter[str] = Counter()
    for before, after in zip(given, whole, strict=True):
        counts[after.LISTED_AS] += 1
        yield from _left_out(f"{place}{after.LISTED_AS}.{counts[after.LISTED_AS]}", before, after)


def _taken_by_actions(
    place: str, given: Sequence[RuntimeAction], whole: Sequence[RuntimeAction]
) -> Iterator[_Entry]:
    for number, (asked, action) in enumerate(zip(given, whole, strict=True), 1):
        if isinstance(asked, OtherPotential) and isinstance(action, OtherPotential):
            yield from _left_out(
                f"{place}action.{number}.{asked.measured.LISTED_AS}", asked.measured, action.measured
            )
        if isinstance(asked, GroupThermostat | Swap) and isinstance(action, GroupThermostat | Swap):
            yield from _left_out(f"{place}action.{number}", asked, action)


def _left_out(place: str, given: Settings, whole: Settings) -> Iterator[_Entry]:
    """The numbers and choices of `whole` that `given` left out. What is off or empty is no value."""
    fields = type(whole).model_fields
    tag = "kind" if "kind" in fields else "potential"
    idle = whole._idle_keys() if isinstance(whole, Interaction) else ()
    for name, field in fields.items():
        value = getattr(whole, name)
        is_plain = isinstance(value, int | float | str | tuple | dict) and not isinstance(value, bool)
        is_open = getattr(given, name) is None or name not in given.model_fields_set
        if name not in (tag, *idle) and is_open and is_plain and value:
            yield f"{place}.{name}", (value, presentation_of(field).unit)
