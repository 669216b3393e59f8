"""The particles on the device with their step kernel: stepping, looking, going back and changing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.compute import Device
from femtolab.plugins.md.engine.buffers import Checkpoint, Lender
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.engine.plan import ComputePlan, ResolvedPlan
from femtolab.plugins.md.engine.seats import Batches
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.engine.step_kernel import StepKernel
from femtolab.plugins.md.engine.stepper import BlockSpec, BurstOutput, Series, Stepper
from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.interactions.constraints import hold
from femtolab.plugins.md.interactions.coulomb import check_edited_charges
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.model.schedules import Schedule
from femtolab.plugins.md.run.frame_batch import FrameBatch
from femtolab.plugins.md.run.mesh_balance import MeshBalance
from femtolab.plugins.md.run.mesh_growth import MeshGrowth
from femtolab.plugins.md.run.protocol import Protocol, ResolvedStage
from femtolab.plugins.md.run.reports import Scalars
from femtolab.plugins.md.run.settings import Save
from femtolab.plugins.md.run.setup import Setup

#: What was changed, and to what, as a run's file logs it.
Event = tuple[str, Any]
#: Gives a burst's frames. Only a file or a view asks for them.
LazyFrames = Callable[[], FrameBatch]


class LiveSystem:
    def __init__(
        self,
        device: Device,
        protocol: Protocol,
        setup: Setup,
        plan: ComputePlan,
        state: State,
        batches: Batches | None = None,
    ) -> None:
        self.device, self.protocol, self._batches = device, protocol, batches
        self._edited_at: int | None = None  # the step
        self._lenders: list[Lender] = []  # of the present kernel, and of earlier ones with frames in use
        self._use(setup, self._new_stepper(setup.system, plan, state))

    def _new_stepper(self, system: System, plan: ComputePlan, state: State) -> Stepper:
        return Stepper(self.device, system, plan, state, self._batches, self.protocol.save.scalars_every)

    def _use(self, setup: Setup, stepper: Stepper) -> None:
        self.setup, self.stepper = setup, stepper
        self._present: NDArray[np.float64] | None = None  # totals, whose last row is the present step's
        self._last_frames: LazyFrames | None = None  # of the burst that led to the present step
        self._free_old_pools()
        self.begin_block()

    def _free_old_pools(self) -> None:
        """Between launches. Freeing device memory during one can hold every thread until it ends."""
        kernel = self.stepper.kernel
        present = [kernel.buffers.lender] if isinstance(kernel, StepKernel) else []
        if self._lenders == present:
            return
        old = [lender for lender in self._lenders if lender not in present]
        for lender in old:
            lender.pool.free_held()
        self._lenders = [lender for lender in old if lender.pool.active_blocks] + present

    @property
    def step(self) -> int:
        return self.stepper.kernel.step

    @property
    def resolved_plan(self) -> ResolvedPlan:
        return self.stepper.kernel.plan

    @property
    def plan(self) -> ComputePlan:
        return self.resolved_plan.as_plan()

    @property
    def checkpoint(self) -> Checkpoint:
        """The state at the last block's end."""
        return self.stepper.kernel.checkpoint

    @property
    def device_bytes(self) -> int:
        return self.stepper.kernel.device_bytes

    @property
    def at_block_end(self) -> bool:
        return self.stepper.at_block_end

    @property
    def is_at_rest(self) -> bool:
        return self.stepper.kernel.is_at_rest

    def next_block(self) -> BlockSpec:
        setup, save, first = self.setup, self.protocol.save, self.step
        stage = setup.stage
        spec = first, first + stage.steps_per_timeblock, setup.integrator.dt, stage.first_step, stage.steps
        if stage.deformation and isinstance(setup.integrator, Minimiser):
            # Only the minima mean anything, so nothing is saved on the way to one.
            return BlockSpec(*spec, 2**62, Save().offsets, setup.clock.lag, must_rest=True)
        # A minimiser with nothing left to do ends its stage, unless a script is using it for something.
        is_as_planned = setup.integrator is stage.integrator or setup.integrator == stage.integrator
        end = self.protocol.last_step_of(stage) if is_as_planned and self._edited_at != first else None
        return BlockSpec(*spec, save.scalars_every, save.offsets, setup.clock.lag, end)

    def begin_block(self) -> None:
        self.stepper.begin_block(self.next_block())

    def advance(
        self, seconds: float, most_steps: int | None, across_blocks: bool
    ) -> tuple[Scalars, LazyFrames]:
        """The new rows and frames."""
        self.note_move()
        self._free_old_pools()
        output = self.stepper.advance(seconds, most_steps, self._rest_of_stage() if across_blocks else None)
        self._present = output.totals if self.stepper.at_block_end else None
        self._last_frames = partial(_frames_of, output, self.setup)
        return self._scalars_of(output), self._last_frames

    def _rest_of_stage(self) -> Series:
        stage, spacing = self.setup.stage, self.protocol.save.blocks_per_frame
        finished = stage.block_at(self.step)
        count = stage.block_at(self.protocol.last_step_of(stage)) - finished
        return Series(count, range(-(finished + 1) % spacing, count, spacing))

    def note_move(self) -> None:
        """It is taken on, here or by an ensemble."""
        self._present = self._last_frames = None

    def present_frame(self) -> Frame:
        """A block ends with one, which spares a launch."""
        frames = self._last_frames() if self._last_frames else None
        if frames is None or frames.on_device is None or frames.steps[-1] != self.step:
            frames = self.peek(with_frame=True)[1]
        return frames.part(len(frames.steps) - 1, len(frames.steps)).as_frames()[0]

    def present_row(self) -> Scalars:
        steps = np.array([self.step])
        found = {name: np.array([value]) for name, value in self.observables().items()}
        return Scalars(steps, self.setup.clock.at(steps), found)

    def peek(self, with_frame: bool) -> tuple[Scalars, FrameBatch]:
        """The present step's row and frame."""
        output = self.stepper.peek(with_frame)
        self._present = output.totals
        return self._scalars_of(output), _frames_of(output, self.setup)

    def _scalars_of(self, output: BurstOutput) -> Scalars:
        """They share nothing with the totals, since a script may work on them in place."""
        agenda = output.agenda
        steps, columns = agenda.row_offsets + output.first, output.totals.T.take(agenda.rows, 1)
        return Scalars(steps, self.setup.clock.at(steps), self.stepper.layout.observables(columns.T))

    def observables(self) -> dict[str, float]:
        if self._present is None:
            self._present = self.stepper.peek(with_frame=False).totals
        found = self.stepper.layout.observables(self._present[-1:].copy())  # a piece may work in place
        return {name: float(column[0]) for name, column in found.items()}

    def write_into(self, configuration: Configuration) -> None:
        self.setup.write(self.checkpoint.download(), configuration)

    def mesh_balance(self) -> MeshBalance | None:
        """For the box as it is now."""
        setup, particles = self.setup, self.setup.particles.copy()
        self.write_into(particles)
        return MeshBalance.of(self.protocol, setup.stage, setup.system, particles)

    def go_back_to(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.download()
        self._use(self.setup, self._new_stepper(self.setup.system, self.plan, state))

    def change(
        self,
        check: Callable[[System], None],
        particles: Configuration | None = None,
        integrator: Integrator | None = None,
        stage: ResolvedStage | None = None,
        plan: ComputePlan | None = None,
    ) -> list[Event]:
        """Between blocks. If the change is refused, by a piece or by `check`, nothing has changed."""
        old = self.setup
        integrator, stage = integrator or old.integrator, stage or old.stage
        clock = old.clock.continued(self.step, integrator.dt, self.step - stage.first_step)
        new = replace(old, stage=stage, integrator=integrator, clock=clock, asked_plan=plan or old.asked_plan)
        events: list[Event] = [("stage", stage.name or stage.index)] * (stage is not old.stage)
        events += [("configuration", "edited")] * (particles is not None)
        events += [("integrator", integrator.to_dict())] * (integrator != old.integrator)
        if particles is None and plan is None and self._change_in_place(new):
            return events
        events += self._rebuild(new, particles, plan, check)
        self._edited_at = self._edited_at if particles is None else self.step
        return events + [("plan", self.plan.to_dict())] * (plan is not None)

    def _change_in_place(self, new: Setup) -> bool:
        """As for a new temperature: nothing is read from the device, and nothing built."""
        old = self.setup
        draws = new.stage is not old.stage and new.stage.initial_temperature not in (None, "keep")
        is_alike = self._outline(new) == self._outline(old) and new.stage.density is None
        is_alike &= self.protocol.interactions_of(new.stage) == self.protocol.interactions_of(old.stage)
        if draws or not is_alike or (new.stage, new.integrator) == (old.stage, old.integrator):
            return False
        system = self.protocol.system_with_motion(old.system, new.stage, new.integrator)
        if not self.stepper.take_values(system):
            return False
        self._use(replace(new, system=system), self.stepper)
        return True

    def _outline(self, setup: Setup) -> object:
        """Setups that differ in this have other code, which takes long to find out from their pieces."""
        varying = [name for name, value in setup.integrator if isinstance(value, Schedule)]
        actions = [type(action) for action in self.protocol.actions_of(setup.stage)]
        return setup.integrator.kind, varying, actions, setup.stage.density is None

    def _rebuild(
        self,
        new: Setup,
        particles: Configuration | None,
        plan: ComputePlan | None,
        check: Callable[[System], None],
    ) -> list[Event]:
        old, state = self.setup, self.checkpoint.download()
        if particles is None:
            particles = old.particles.copy()
            old.write(state, particles)
        else:
            particles.convert_units(self.protocol.units.name)
            check_edited_charges(old.system, particles)
            state = old.state_after_edit(state, particles)
        particles.note(draw=None)  # the state has the velocities already
        hold(particles, self.protocol.interactions_of(new.stage).values())
        if (temperature := old.fresh_temperature(particles, new.integrator, new.stage)) is not None:
            particles.draw_velocities(temperature, (self.protocol.seed + (state.step << 32)) % 2**64)
            state = state.with_velocities_of(particles)
        if new.integrator.kind != old.integrator.kind:
            state = replace(state, memory=None)
        MeshGrowth(self.protocol, old.particles, particles, new.integrator).enter()
        system = self.protocol.system(particles, new.stage, new.integrator)
        check(system)
        plan = plan or (self.plan if len(particles) == len(old.particles) else old.asked_plan)
        thermal_at = None if particles.lacks_velocities else state.step
        stepper = self._new_stepper(system, plan, state)
        forces = self.protocol.interactions_of
        if len(particles) == len(old.particles) and forces(new.stage) == forces(old.stage):
            stepper.take_pace_of(self.stepper)
        self._use(replace(new, system=system, thermal_at=thermal_at), stepper)
        return [("velocities", temperature)] * (temperature is not None)


def _frames_of(output: BurstOutput, setup: Setup) -> FrameBatch:
    frames = output.agenda.frames
    steps, totals = output.agenda.offsets[frames] + output.first, output.totals.take(frames, 0)
    return FrameBatch(steps, setup.clock.at(steps), totals, setup.particles, output.frames)
