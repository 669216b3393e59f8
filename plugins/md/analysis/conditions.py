"""What the settings and the log of a femtolab run say about the physics in a range of steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

StepRange = tuple[int, int | None]

_TARGETS = ("temperature", "pressure", "shear_rate")
_MINIMISERS = ("gradient_descent", "fire")
#: Integrators whose fluctuations are those of no equilibrium ensemble that has a formula here.
_WITHOUT_ENSEMBLE = ("nvu", "sllod", "active_ou", *_MINIMISERS)
_FIELDS = {"body_force": "force", "gravity": "acceleration"}
#: With fewer, the centre of mass is too noisy a measure of a uniform drift.
_MANY_PARTICLES = 100


@dataclass(frozen=True)
class _Stage:
    first_step: int
    steps: int
    integrator: Mapping[str, Any]
    keys: Mapping[str, Any]  #: its own table
    forces: Sequence[Mapping[str, Any]]
    actions: Sequence[Mapping[str, Any]]


class Conditions:
    """For another program's file, which has neither settings nor a log, nothing is known."""

    def __init__(self, settings: Mapping[str, Any] | None, events: Sequence[Mapping[str, Any]]) -> None:
        settings = settings or {}
        self._settings = settings
        run, step = settings.get("run", {}), 0
        self._stages: list[_Stage] = []
        for stage in settings.get("stage") or [{}]:
            blocks, length = (stage.get(k) or run.get(k, 0) for k in ("timeblocks", "steps_per_timeblock"))
            targets = {key: stage[key] for key in _TARGETS if key in stage}
            integrator = {**(stage.get("integrator") or settings.get("integrator", {})), **targets}
            inherited = () if "external" in stage.get("without", ()) else settings.get("external", ())
            parts = (
                stage.get("external") or inherited,
                [*settings.get("action", ()), *stage.get("action", ())],
            )
            self._stages.append(_Stage(step, blocks * length, integrator, stage, *parts))
            step += blocks * length
        self._events = [event for event in events if event.get("change") not in ("plan", "action")]
        logged, last = [event.get("change") for event in events], self._stages[-1].first_step
        #: The step after which parallel tempering exchanges its particles, if it does.
        self.tempered_since = last if "tempering" in logged else None
        is_repeated = "isoconfigurational" in logged or settings.get("isoconfigurational", {}).get("runs")
        #: The step after which the scalars are averages over isoconfigurational runs, if they are.
        self.averaged_since = last if is_repeated else None
        self._forces = self._stages[-1].forces
        steps = {stage.first_step for stage in self._stages} | {e.get("step", 0) for e in self._events}
        #: The steps after which the run is no longer what it was.
        self.changes = sorted(steps - {0})

    def last_change(self, before: float) -> int:
        """0 if there is none."""
        return max((step for step in self.changes if step < before), default=0)

    def last_stages(
        self, kind_of: Callable[[Mapping[str, Any]], Any], before: int | None
    ) -> StepRange | None:
        """The first and last step of the last stages in a row whose tables are of one kind, if any has one.

        The last step is None if they end the run, which may have been extended.
        """
        found: StepRange | None = None
        kinds = [kind_of(stage.keys) for stage in self._stages]
        for stage, kind, earlier in zip(self._stages, kinds, [None, *kinds], strict=False):
            if kind and (before is None or stage.first_step < before):
                first = found[0] if found and kind == earlier else stage.first_step
                found = first, None if stage is self._stages[-1] else stage.first_step + stage.steps
        return found

    def strained(self, first: int, last: int) -> set[str]:
        """The components of the strain that the stages in this range set."""
        begun = [stage for stage in self._stages if stage.first_step < last]
        stages = [s for s in begun if s.first_step + s.steps >= first or s is begun[-1]]
        return {name for stage in stages for name in strained_by(stage.keys)}

    def _stage_at(self, step: int) -> _Stage:
        return next(stage for stage in reversed(self._stages) if stage.first_step <= self.last_change(step))

    def potentials_at(self, table: str, step: int) -> Sequence[Mapping[str, Any]]:
        """The settings of those in a table such as "pair" that led to this step."""
        keys = self._stage_at(step).keys
        return keys.get(table) or (() if table in keys.get("without", ()) else self._settings.get(table, ()))

    def is_rigid_at(self, step: int) -> bool:
        """Whether constraints took degrees of freedom."""
        return any(bond.get("potential") == "rigid" for bond in self.potentials_at("bond", step))

    def actions_at(self, step: int) -> Sequence[Mapping[str, Any]]:
        return self._stage_at(step).actions

    def integrator_at(self, step: int) -> Mapping[str, Any]:
        """The settings of the one that led to this step."""
        stage, change = self._stage_at(step), self.last_change(step)
        integrator = stage.integrator
        for event in self._events:
            if event.get("change") == "integrator" and stage.first_step <= event.get("step", 0) <= change:
                integrator = event["value"]
        return integrator

    def is_minimised(self, step: int) -> bool:
        """Whether a minimiser led to this step."""
        return self.integrator_at(step).get("kind") in _MINIMISERS

    def disturbance(self, first: int, last: int) -> str | None:
        """Why the steps in this range are no sample of one equilibrium, if they are known not to be."""
        if self.averaged_since is not None and last > self.averaged_since:
            return "the rows are averages over isoconfigurational runs"
        if (change := self.last_change(last)) > first:
            return f"the run changes at step {change}"
        stage, integrator = self._stage_at(last), self.integrator_at(last)
        # SLLOD at rest is plain Nosé-Hoover, and is the first point of a sweep over shear rates.
        if (kind := integrator.get("kind")) in _WITHOUT_ENSEMBLE and integrator.get("shear_rate") != 0:
            return f"the integrator is {kind}"
        elapsed = first - stage.first_step
        if stage.keys.get("density") and elapsed < stage.steps:
            return "the density is being changed"
        if any(map(stage.keys.get, ("strain", "strain_rate", "probe_strain"))):
            return "the box is being strained"
        if any(a.get("kind") == "thermostat" or any(a.get("velocity") or ()) for a in stage.actions):
            return "a group has a thermostat or a velocity of its own"
        targets = [(name, integrator.get(name)) for name in _TARGETS]
        if isinstance(pressures := integrator.get("pressure"), Mapping):  # it may go by component
            targets += [("pressure", target) for target in pressures.values()]
        for name, target in targets:
            if isinstance(target, Mapping):
                dt = integrator.get("dt") or math.ulp(1)  # with none, a ramp is not known to have ended
                steps = target["duration"] / dt if "duration" in target else stage.steps
                is_ramping = target.get("start") != target.get("end") and elapsed < steps
                if is_ramping or target.get("amplitude") or target.get("formula"):
                    return f"the {name} follows a {target.get('kind', 'schedule')}"
        return "an outside force drives a flow" if self._driven_axes(stage.forces) else None

    @property
    def held_axes(self) -> str:
        """Those along which tethers, walls or frozen particles mark a frame at rest."""
        return self.frozen_axes + "".join(
            "xyz" if f.get("kind") == "tether" else _across(f) for f in self._forces
        )

    @property
    def frozen_axes(self) -> str:
        """Those along which some particles are frozen."""
        return "".join(a.get("axes") or "xyz" for a in self._stages[-1].actions if a.get("kind") == "freeze")

    @property
    def slit_axes(self) -> str:
        """Those along which walls hold every particle."""
        # Particles can slide along a periodic wall that leans.
        closing = (f for f in self._forces if not f.get("periodic") or len(_across(f)) == 1)
        return "".join(_across(force) for force in closing if not force.get("types"))

    def flow_axes(self, particles: int) -> str:
        """Those along which a force drives a flow that the centre of mass does not stand for."""
        is_uniform = not self.held_axes and not any(_is_selective(force) for force in self._forces)
        return "" if is_uniform and particles >= _MANY_PARTICLES else self._driven_axes(self._forces)

    def _driven_axes(self, forces: Sequence[Mapping[str, Any]]) -> str:
        vectors = [force[_FIELDS[force["kind"]]] for force in forces if force.get("kind") in _FIELDS]
        pushed = {axis for vector in vectors for axis in _axes_of(vector)}
        return "".join(sorted(pushed - set(self.slit_axes)))


def strained_by(stage: Mapping[str, Any]) -> set[str]:
    """The components that a stage's table sets."""
    return {name for key in ("strain", "strain_rate") for name in stage.get(key) or ()}


def _axes_of(vectors: ArrayLike) -> str:
    """Those along which a vector, or any of several, has a part."""
    return "".join(axis for axis, parts in zip("xyz", np.atleast_2d(vectors).T, strict=False) if parts.any())


def _across(force: Mapping[str, Any]) -> str:
    """The axes along which a wall pushes."""
    return _axes_of(force["normal"]) if force.get("kind") == "wall" else force.get("axis", "")


def _is_selective(force: Mapping[str, Any]) -> bool:
    is_listed = np.ndim(force.get(_FIELDS.get(force.get("kind", ""), ""), 0)) > 1
    return is_listed or any(force.get(key) for key in ("types", "particles", "scaled_by"))
