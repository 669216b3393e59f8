"""A run's stages, and the pieces that each of them is computed with."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.actions.compression import compression
from femtolab.plugins.md.actions.deformation import Deformation, probing_blocks
from femtolab.plugins.md.actions.groups import Freeze, with_groups
from femtolab.plugins.md.actions.stress import StressTensor
from femtolab.plugins.md.actions.thermodynamics import thermodynamics
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.integrators.base import Integrator, Thermostat
from femtolab.plugins.md.integrators.free_box import MovesBox
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.interactions.compatibility import check_together
from femtolab.plugins.md.interactions.potential_files import PotentialFiles
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.units import UNITS
from femtolab.plugins.md.run.settings import (
    PLAIN_STAGE,
    Run,
    RunSettings,
    Save,
    Stage,
    file_order,
    is_built_in,
)

_NUMBERS_PER_STAGE = 1000
_FIRST_BLOCK = attrgetter("first_block")
_MOST_QUASISTATIC_STEPS = 100_000  # for one increment; those that are not needed cost nothing


@dataclass(frozen=True)
class ResolvedStage:
    """A stage with nothing left open."""

    index: int
    name: str
    first_block: int
    first_step: int
    timeblocks: int
    steps_per_timeblock: int
    integrator: Integrator
    density: float | None
    initial_temperature: float | Literal["keep"] | None
    deformation: Deformation | None

    @property
    def steps(self) -> int:
        return self.timeblocks * self.steps_per_timeblock

    def unnamed_pistons(self, dimensions: int) -> str:
        """The axes that follow a pressure each on its own, though no key names them."""
        strained = self.deformation.components(dimensions) if self.deformation else ()
        return self.integrator._unnamed_pistons(strained) if isinstance(self.integrator, MovesBox) else ""

    def step_at(self, block: int) -> int:
        """The step at which a block of the run begins."""
        return self.first_step + (block - self.first_block) * self.steps_per_timeblock

    def block_at(self, step: int) -> int:
        return self.first_block + (step - self.first_step) // self.steps_per_timeblock


def _deformation(stage: Stage, blocks: int, steps: int) -> Deformation | None:
    asked = stage.strain_rate or {}, stage.strain or {}, stage.probe_strain
    return Deformation(*asked, stage.true_strain, blocks, blocks * steps) if any(asked) else None


def with_temperature(integrator: Integrator, temperature: object) -> Integrator:
    if not isinstance(integrator, Thermostat):
        raise InputError(f"The {integrator.kind} integrator has no thermostat, so it takes no temperature.")
    return integrator.replace(temperature=temperature)


def _with_target(integrator: Integrator, name: str, value: object) -> Integrator:
    if name not in type(integrator).model_fields:
        raise InputError(f"A stage sets the {name}, which the {integrator.kind} integrator does not control.")
    return integrator.replace(**{name: value})


@dataclass(eq=False)
class Protocol:
    interactions: Sequence[Interaction]
    integrator: Integrator
    run: Run
    stages: Sequence[Stage]
    actions: list[RuntimeAction]
    save: Save
    seed: int
    #: The pieces' `kept` arrays, as they were first made.
    kept: dict[str, NDArray] = field(default_factory=dict)
    files: PotentialFiles = field(default_factory=PotentialFiles)
    #: The `value` and `unit` of each key that the user left out, once the run is completed.
    taken: dict[str, dict[str, Any]] = field(default_factory=dict)
    dimensions: int = 3  #: they matter only to a probing stage that leaves out its length

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise InputError(f"The seed must be from 0 to 2^63 - 1, not {self.seed}.")
        self.resolved_stages: list[ResolvedStage] = []
        block = step = 0
        for index, stage in enumerate(self.stages or [PLAIN_STAGE]):
            integrator = stage.integrator or self.integrator
            if stage.temperature is not None:
                integrator = with_temperature(integrator, stage.temperature)
            for name in ("pressure", "shear_rate"):
                if (value := getattr(stage, name)) is not None:
                    integrator = _with_target(integrator, name, value)
            blocks, steps = self._length_of(stage, integrator)
            own = integrator, stage.density, stage.initial_temperature, _deformation(stage, blocks, steps)
            self.resolved_stages.append(ResolvedStage(index, stage.name, block, step, blocks, steps, *own))
            block, step = block + blocks, step + blocks * steps
        if step >= 2**63:
            raise InputError(f"This run has {step:.3g} steps, and the limit is 2^63.")
        self.timeblocks = block
        self.real = np.dtype(np.float64 if self.run.precision == "double" else np.float32)
        self.units = UNITS[self.run.units or "reduced"]

    def _length_of(self, stage: Stage, integrator: Integrator) -> tuple[int, int]:
        """Its blocks, and the steps of each."""
        blocks = probing_blocks(self.dimensions) if stage.probe_strain else self.run.timeblocks
        is_quasistatic = isinstance(integrator, Minimiser) and bool(stage.strain or stage.probe_strain)
        steps = max(self.run.steps_per_timeblock, _MOST_QUASISTATIC_STEPS * is_quasistatic)
        return stage.timeblocks or blocks, stage.steps_per_timeblock or steps

    @classmethod
    def from_settings(cls, settings: RunSettings) -> "Protocol":
        parts = settings.interactions, settings.integrator, settings.run, settings.stage
        is_open = any(stage.probe_strain and not stage.timeblocks for stage in settings.stage)
        dimensions = settings.dimensions if is_open else 3  # which may read a file
        return cls(*parts, list(settings.action), settings.save, settings.system.seed, dimensions=dimensions)

    def took(self, place: str, keys: Sequence[str]) -> bool:
        """Whether the user left all of these out, at a place such as "pair.2"."""
        return all(f"{place}.{key}" in self.taken for key in keys)

    def retake(self, values: dict[str, Any]) -> None:
        """Note new values for those of these keys that the user left out."""
        self.taken = {
            name: entry | {"value": values.get(name, entry["value"])} for name, entry in self.taken.items()
        }

    def stage_of(self, block: int) -> ResolvedStage:
        """Blocks beyond the planned end belong to the last stage."""
        return self.resolved_stages[bisect_right(self.resolved_stages, block, key=_FIRST_BLOCK) - 1]

    @property
    def last_step(self) -> int:
        return self.resolved_stages[-1].step_at(self.timeblocks)

    def last_step_of(self, stage: ResolvedStage) -> int:
        return self.last_step if stage is self.resolved_stages[-1] else stage.first_step + stage.steps

    @property
    def all_interactions(self) -> list[Interaction]:
        """Those of the run, and then of each stage."""
        return [*self.interactions, *(part for stage in self.stages for part in stage.interactions)]

    @property
    def all_actions(self) -> list[RuntimeAction]:
        return [*self.actions, *(action for stage in self.stages for action in stage.action)]

    def interactions_of(self, stage: ResolvedStage) -> dict[int, Interaction]:
        """Each by a number that it has throughout the run. A script's own are in every stage."""
        if not self.stages:
            return dict(enumerate(self.interactions))
        own = self.stages[stage.index]
        gone = {*own.without, *(part.LISTED_AS for part in own.interactions)}
        left = {k: i for k, i in enumerate(self.interactions) if not (is_built_in(i) and i.LISTED_AS in gone)}
        numbered = left | dict(enumerate(own.interactions, _NUMBERS_PER_STAGE * (stage.index + 1)))
        # Walls are placed by the cutoff of the potentials before them.
        return dict(sorted(numbered.items(), key=lambda item: file_order(item[1])))

    def systems_of_all_stages(self, configuration: Configuration) -> list[System]:
        return [self.system(configuration, stage, stage.integrator) for stage in self.resolved_stages]

    def system(self, configuration: Configuration, stage: ResolvedStage, integrator: Integrator) -> System:
        """The pieces of the interactions, then those of the actions and the integrator."""
        system = System(configuration, self.units, seed=self.seed, is_double=self.real.itemsize == 8)
        interactions = self.interactions_of(stage)
        with self.files.in_use():
            for number, interaction in interactions.items():
                system = system.adding(self._with_kept_arrays(number, interaction.piece(system)))
        system = self.system_with_motion(system, stage, integrator)
        check_together(list(interactions.values()), system)
        return system

    def system_with_motion(self, other: System, stage: ResolvedStage, integrator: Integrator) -> System:
        """With the interactions' pieces of `other`, which can take long to make."""
        deformed = stage.deformation.components(other.dimensions) if stage.deformation else ()
        system = System(
            other.configuration,
            other.units,
            other.pieces[: len(self.interactions_of(stage))],
            other.seed,
            is_compressed=stage.density is not None or bool(deformed),
            deformed=deformed,
            dt=0.0 if isinstance(integrator, Minimiser) else integrator.dt,
            is_double=other.is_double,
        )
        system = with_groups(system, self.actions_of(stage))
        if system.tempered is not None and not (integrator.THERMAL and integrator.NEWTONIAN):
            raise InputError(f"A group's own thermostat needs inertia, and {integrator.kind} has none.")
        return self._with_motion(system, stage, integrator)

    def actions_of(self, stage: ResolvedStage) -> list[RuntimeAction]:
        return [*self.actions, *(self.stages[stage.index].action if self.stages else ())]

    def _with_motion(self, system: System, stage: ResolvedStage, integrator: Integrator) -> System:
        motion = [
            replace(integrator.piece(system), is_integrator=True, keeps_constraints=integrator.CONSTRAINS)
        ]
        if stage.density is not None:
            motion.append(compression(system.adding(*motion), stage.density, stage.index))
        if stage.deformation:
            motion.append(stage.deformation.piece(system.adding(*motion)))
        target = integrator.temperature if isinstance(integrator, Thermostat) else None
        moving = replace(system.adding(*motion), temperature=target)

        actions = self.actions_of(stage)
        for default in (*integrator.default_actions(moving), *[StressTensor()] * bool(stage.deformation)):
            if not any(isinstance(action, type(default)) for action in actions):
                actions.append(default)
        motion += [action.piece(moving) for action in actions if isinstance(action, Freeze)]
        actions = [action for action in actions if not isinstance(action, Freeze)]
        with self.files.in_use():
            extra = [piece for action in actions if (piece := action.piece(moving)) is not None]
        extra = [self._with_kept_arrays(re.sub(r"\W", "", f"_{piece.name}"), piece) for piece in extra]
        if system.conserves_momentum and (pushing := [p for p in extra if not p.conserves_momentum]):
            # The integrator and the other actions must know of it, and they were made without it.
            outside = Piece(pushing[0].name, "", conserves_momentum=False)
            return self._with_motion(system.adding(outside), stage, integrator)
        if self.save.stresses:
            extra.append(Piece("stresses", "", needs_stress=True))
        # Actions come before the integrator, so that what they do to a velocity enters the same step.
        return system.adding(thermodynamics(moving), *extra, *motion)

    def forget_kept_arrays(self, stage: ResolvedStage | None = None) -> None:
        """The pieces, or a stage's own, then take them from the particles again. Checksums of files stay."""
        numbers = self.interactions_of(stage) if stage else ()
        start = tuple(f"kept{n}_" for n in numbers if n >= _NUMBERS_PER_STAGE) if stage else "kept"
        self.kept = {
            name: array
            for name, array in self.kept.items()
            if re.fullmatch(r"kept\w+_file\d+", name) or not name.startswith(start)
        }

    def _with_kept_arrays(self, index: int | str, piece: Piece) -> Piece:
        """An interaction goes by its place, and an action, whose place may change, by its name."""
        for number, (file, checksum) in enumerate(piece.checksums.items()):
            if self.kept.setdefault(f"kept{index}_file{number}", np.array([checksum])) != checksum:
                raise InputError(f"{file} has changed since this run began. Put the original back.")
        kept = {name: self.kept.setdefault(f"kept{index}_{name}", piece.arrays[name]) for name in piece.kept}
        if any(array.size != piece.arrays[name].size for name, array in kept.items()):
            raise InputError(f"The {piece.name} was set up for another number of particles. Start a new run.")
        return replace(piece, arrays={**piece.arrays, **kept})
