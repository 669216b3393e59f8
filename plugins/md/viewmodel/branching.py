"""The settings of a run that goes on from a frame of another, as that one went on from there."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.model.schedules import Ramp, Schedule, Sine, TimeFormula, scaled
from femtolab.plugins.md.run.clock import Clock
from femtolab.plugins.md.run.migration import integrator_from_version_1
from femtolab.plugins.md.run.protocol import Protocol, ResolvedStage
from femtolab.plugins.md.run.settings import RunSettings, Stage
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.settings import Settings

T = TypeVar("T")

_TARGETS = ("temperature", "pressure", "shear_rate")  # those that a stage can set in the run's integrator


def branch_at(settings: RunSettings, trajectory: Trajectory, index: int) -> RunSettings:
    """The trajectory's `settings` without the stages that are over, which might melt it again.

    The frame's own stage goes on from the frame if it leads somewhere, and else has its whole length again.
    """
    step, stages = int(trajectory.steps[index]), Protocol.from_settings(settings).resolved_stages
    present = next((stage for stage in stages if not _is_over(stage, step)), stages[-1])
    changes_until = step if present is stages[-1] else min(step, present.first_step + present.steps - 1)
    integrator, lag = _integrator_at(changes_until, present, settings, trajectory)
    place = _Place(present, step - present.first_step, integrator.dt, lag)
    if not settings.stage:
        if place.is_inside and place.leads_on((integrator, settings.action)):
            settings = settings.replace(run=settings.run.replace(timeblocks=place.blocks_left))
        return settings.replace(integrator=place.onward(integrator), action=place.onward(settings.action))

    first, *later = settings.stage[present.index :]
    # Later stages follow the run's own schedules from their start, so those become this stage's to change.
    inherited = {n: v for n, v in settings.integrator if n not in _TARGETS or getattr(first, n) is None}
    if integrator != present.integrator or (not first.integrator and place.onward(inherited) != inherited):
        first = first.replace(integrator=integrator, **dict.fromkeys(_TARGETS))
    if place.onward(settings.action) != settings.action:
        first, *later = (stage.replace(action=settings.action + stage.action) for stage in (first, *later))
        settings = settings.replace(action=())

    moves_box = first.density or first.strain or first.strain_rate
    if place.is_inside and not first.probe_strain and (moves_box or place.leads_on(first)):
        share = 1 - place.steps / present.steps
        strain = first.strain and {name: _tidy(share * whole) for name, whole in first.strain.items()}
        first = first.replace(timeblocks=place.blocks_left, strain=strain)
    has_moved_on = isinstance(getattr(integrator, "temperature", None), Schedule)
    if place.steps and (has_moved_on or trajectory[index].velocities is not None):
        first = first.replace(initial_temperature=None)
    stretches = _stretches(stages[present.index - (not place.steps)], index, trajectory) if step else {}
    return settings.replace(stage=_in_stretched_box([place.onward(first), *later], stretches))


def _is_over(stage: ResolvedStage, step: int) -> bool:
    """The stage after a minimiser draws velocities only if it still follows one. No strain may come twice."""
    stays = isinstance(stage.integrator, Minimiser) and not stage.deformation
    return step >= stage.first_step + stage.steps + stays


def _integrator_at(
    step: int, stage: ResolvedStage, settings: RunSettings, trajectory: Trajectory
) -> tuple[Integrator, float]:
    """With the changes that the run logged in this stage up to the step, and its clock's `lag`."""
    integrator, clock = stage.integrator, Clock(stage.first_step, 0.0, stage.integrator.dt)
    for event in trajectory.events:
        if event.get("change") == "integrator" and stage.first_step <= event.get("step", -1) <= step:
            integrator = settings.replace(integrator=integrator_from_version_1(event["value"])).integrator
            clock = clock.continued(event["step"], integrator.dt, event["step"] - stage.first_step)
    return integrator, clock.lag


@dataclass(frozen=True)
class _Place:
    """How far a frame lies in its stage."""

    stage: ResolvedStage
    steps: int
    dt: float
    lag: float  #: as a `Clock` has it

    @property
    def is_inside(self) -> bool:
        return 0 < self.steps < self.stage.steps

    @property
    def blocks_left(self) -> int:
        return self.stage.timeblocks - self.steps // self.stage.steps_per_timeblock

    def onward(self, part: T) -> T:
        """These settings with each schedule begun at the frame."""
        return _with_schedules(part, self._rest_of) if self.steps else part

    def leads_on(self, part: object) -> bool:
        """Whether a ramp or a formula in these settings is still under way. A sine has no end to reach."""
        left: list[object] = []

        def note(schedule: Schedule) -> Schedule:
            left.append(self._rest_of(schedule))
            return schedule

        _with_schedules(part, note)
        return any(isinstance(rest, Ramp | TimeFormula) for rest in left)

    def _rest_of(self, schedule: Schedule) -> float | Schedule:
        stepped, whole = self.steps * self.dt, self.stage.steps * self.dt
        elapsed = stepped if schedule.spans_stage() else stepped + self.lag
        if isinstance(schedule, TimeFormula):
            return _formula_from(schedule, elapsed, stepped, whole)
        level, _, steps_left, _, turns, _ = schedule.coefficients(elapsed, self.dt, whole)
        if isinstance(schedule, Sine):
            return schedule.replace(phase=_tidy(math.tau * turns))
        assert isinstance(schedule, Ramp)
        if steps_left < 1e-6:
            return schedule.end
        fills_stage = schedule.spans_stage() and self.steps % self.stage.steps_per_timeblock == 0
        duration = None if fills_stage else _tidy(steps_left * self.dt)
        return schedule.replace(start=_tidy(level), duration=duration)


def _formula_from(given: TimeFormula, time: float, stepped: float, whole: float) -> TimeFormula:
    """Its progress is put in terms of time, since the stage gets another length."""
    meanings = {"t": f"(t + {time:.12g})", "progress": f"min((t + {stepped:.12g}) / {whole:.12g}, 1)"}
    return TimeFormula(formula=re.sub(r"\b(t|progress)\b", lambda name: meanings[name[0]], given.formula))


def _with_schedules(part: Any, change: Callable[[Schedule], float | Schedule]) -> Any:
    if isinstance(part, Schedule):
        return change(part)
    if isinstance(part, Settings):
        changed = {name: new for name, old in part if (new := _with_schedules(old, change)) != old}
        return part.replace(**changed) if changed else part
    if isinstance(part, dict):
        return {name: _with_schedules(item, change) for name, item in part.items()}
    return tuple(_with_schedules(item, change) for item in part) if isinstance(part, tuple) else part


def _stretches(stage: ResolvedStage, index: int, trajectory: Trajectory) -> dict[str, float]:
    """The box's lengths at a frame of this stage, over those from which its strains count."""
    if (strains := stage.deformation) is None or strains.probe:
        return {}
    found = {}
    for axis, name in enumerate(("xx", "yy", "zz")):
        if rows := trajectory.observables.get(f"strain_{name}"):
            # The frame may have no row. The end of its block has both.
            later = index + int(np.isin(trajectory.steps[index:], rows.steps).argmax())
            strain = float(np.interp(trajectory.steps[later], rows.steps, rows.values))
            here, there = trajectory[index].box, trajectory[later].box
            assert here is not None and there is not None
            ratio = float(here.matrix[axis, axis]) / float(there.matrix[axis, axis])
            found[name] = ratio * (math.exp(strain) if strains.is_true_strain else 1 + strain)
    return found


def _in_stretched_box(stages: Sequence[Stage], stretches: dict[str, float]) -> list[Stage]:
    """A branch counts from the frame's box, so the same change of a length is another strain."""
    done = list(stages)
    for index, stage in enumerate(stages):
        key = "strain" if stage.strain else "strain_rate"
        if not (given := getattr(stage, key)):
            break  # the next to strain the box counts anew
        if not stage.true_strain:
            values = {name: _divided(value, stretches.get(name, 1)) for name, value in given.items()}
            done[index] = stage.replace(**{key: values})
    return done


def _divided(value: float | Schedule, divisor: float) -> float | Schedule:
    if divisor == 1:
        return value
    if isinstance(value, TimeFormula):  # a scaled one would lose its factor in a form
        return TimeFormula(formula=f"({value.formula}) / {divisor:.12g}")
    return scaled(value, 1 / divisor) if isinstance(value, Schedule) else _tidy(value / divisor)


def _tidy(number: float) -> float:
    """Without the last digits' noise, for the form."""
    return float(f"{number:.12g}")
