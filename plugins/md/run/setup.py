"""What a run's step kernel is made from at one time, and what a change between blocks makes of that."""

from dataclasses import dataclass, replace

from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.integrators.base import Integrator, Thermostat
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.provenance import checksum
from femtolab.plugins.md.model.schedules import initial
from femtolab.plugins.md.run.clock import Clock
from femtolab.plugins.md.run.protocol import ResolvedStage


@dataclass(frozen=True, eq=False)
class Setup:
    stage: ResolvedStage
    integrator: Integrator
    #: Its configuration has the positions and velocities of the step at which the kernel was built.
    system: System
    clock: Clock
    asked_plan: ComputePlan  #: with its choices still open, for a system of another size
    #: A step at which the velocities were thermal motion, whatever the integrator.
    thermal_at: int | None = None

    @property
    def particles(self) -> Configuration:
        return self.system.configuration

    def write(self, state: State, configuration: Configuration) -> None:
        """Bring a copy of the particles up to this state, and note what its velocities are."""
        state.write_into(configuration)
        is_thermal = self.integrator.THERMAL or state.step == self.thermal_at
        configuration.note(
            rigid_pairs=self.particles.provenance.rigid_pairs,
            working_state=None if is_thermal else checksum(configuration.velocities),
            **({"draw": None, "why_at_rest": None, "velocities_lack_units": False} if state.step else {}),
        )

    def state_after_edit(self, state: State, edited: Configuration) -> State:
        """The edited particles, with as much of the pieces' state as still holds for them."""
        new = State.of(edited, self.system.units, state.velocities.dtype, state.step)
        memory = state.memory if len(edited) == len(self.particles) else None
        has_moved = state.step > self.stage.first_step
        stale = tuple(f"{p.name}." for p in self.system.pieces if p.starts_with_stage and not has_moved)
        stale += tuple(f"{p.name}." for p in self.system.pieces if p.can_rest)  # it is another descent
        values = {name: value for name, value in state.values.items() if not name.startswith(stale)}
        return replace(new, memory=memory, values=values if state.step else {})

    def fresh_temperature(
        self, particles: Configuration, integrator: Integrator, stage: ResolvedStage
    ) -> float | None:
        """That of new velocities, if the stage asks for them or those in hand are a minimiser's."""
        if stage is not self.stage and stage.initial_temperature is not None:
            return None if stage.initial_temperature == "keep" else stage.initial_temperature
        if self.integrator.THERMAL or not integrator.THERMAL or not particles.lacks_velocities:
            return None
        if not isinstance(integrator, Thermostat):
            raise InputError(
                f"After {self.integrator.kind}, {integrator.kind} would start from rest. First call "
                "simulation.configuration.draw_velocities; at 0 if that is meant."
            )
        return initial(integrator.temperature)
