"""Where a run is: its stage, block, clock, kernel and file. `Simulation` is the face of this."""

import logging
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from femtolab.compute import Device
from femtolab.plugins.md.configuration import Configuration
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.engine.state import State, box_matrices, check_box
from femtolab.plugins.md.engine.stepper import BlockSpec, Harvest, Stepper
from femtolab.plugins.md.frame import Frame
from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.protocol import Protocol
from femtolab.plugins.md.recorder import BlockEnd, FrameBatch, state_in
from femtolab.plugins.md.recording import Recording, custom_parts
from femtolab.plugins.md.reports import RunningMoments, Scalars
from femtolab.plugins.md.trajectory.writer import TrajectoryWriter
from femtolab.plugins.md.tuning import remembered_plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clock:
    """The time at the step where the time step was last changed."""

    step: int
    time: float
    dt: float

    def at(self, steps: Any) -> Any:
        return self.time + (steps - self.step) * self.dt


class Course:
    def __init__(
        self, device: Device, protocol: Protocol, particles: Configuration, finished_blocks: int
    ) -> None:
        """Use `begin` or `resume`."""
        self.device, self.protocol, self.finished_blocks = device, protocol, finished_blocks
        self.particles = particles  #: as they were when the kernel was last set up
        self.leg = protocol.leg_of(max(finished_blocks - 1, 0))
        self.integrator = self.leg.integrator
        self.plan = ComputePlan()
        self.clock = Clock(0, 0.0, self.integrator.dt)
        self.moments = RunningMoments()
        self.recording: Recording | None = None
        self.between_blocks = True
        self._present: dict[str, float] | None = None
        self._first_row: Scalars | None = None

    @classmethod
    def begin(
        cls, device: Device, protocol: Protocol, particles: Configuration, plan: ComputePlan
    ) -> "Course":
        course = cls(device, protocol, particles, 0)
        state = State.of(particles, protocol.units, protocol.real)
        systems = course._systems_of_all_stages()
        foreseen = state
        for leg, system in zip(protocol.legs, systems, strict=True):
            check_box(foreseen, system.dimensions, system.cutoff, system.sheared)
            if leg.density is not None:
                stretch = (particles.density / leg.density) ** (1 / system.dimensions)
                foreseen = replace(state, box=state.box * stretch)
                check_box(foreseen, system.dimensions, system.cutoff, system.sheared)
        if plan == ComputePlan():
            plan = remembered_plan(device, systems[-1], protocol.real)
        if plan.rebuild is None and any(system.sheared for system in systems):
            plan = plan.replace(rebuild="cells")
        course._set_up(systems[0], state, plan)
        course._first_row = course._scalars(course._stepper.look(with_frame=False))
        return course

    @classmethod
    def resume(
        cls, device: Device, protocol: Protocol, integrator: Integrator, writer: TrajectoryWriter
    ) -> "Course":
        assert writer.restart is not None
        record, state = writer.restart.state, state_in(writer.restart)
        with writer.trajectory() as trajectory:
            first = trajectory[0]
        particles = Configuration.from_frame(first, sort_types=False)
        state.write_into(particles)
        course = cls(device, protocol, particles, writer.finished_blocks)
        course.leg, course.integrator, course.clock = (
            protocol.legs[record["stage"]],
            integrator,
            Clock(*record["clock"]),
        )
        plan = ComputePlan.from_dict(record["plan"])
        if record["device"] != device.fingerprint:
            log.warning(
                "This run began on another device or driver. It goes on correctly, but not bit for bit."
            )
            plan = ComputePlan(rebuild="cells" if writer.metadata["room"]["tilted"] else None)
        course._set_up(protocol.system(particles, course.leg, integrator), state, plan)
        course._attach(Recording(writer, protocol, particles))
        course._enter_stage()
        return course

    def _systems_of_all_stages(self) -> list[System]:
        return [self.protocol.system(self.particles, leg, leg.integrator) for leg in self.protocol.legs]

    def _set_up(self, system: System, state: State, plan: ComputePlan) -> None:
        self._stepper = Stepper(self.device, system, plan, state)
        self.plan = self._stepper.machine.geometry.as_plan()
        self._present = None
        self._stepper.begin_block(self._block())

    def _block(self) -> BlockSpec:
        leg, save, first = self.leg, self.protocol.save, self._stepper.step
        spec = first, first + leg.steps_per_timeblock, self.integrator.dt, leg.first_step, leg.steps
        return BlockSpec(*spec, save.scalars_every, save.offsets)

    @property
    def step(self) -> int:
        return self._stepper.step

    @property
    def last_step(self) -> int:
        return self.protocol.legs[-1].step_at(self.protocol.timeblocks)

    @property
    def time(self) -> float:
        return self.clock.at(self.step)

    @property
    def device_bytes(self) -> int:
        return self._stepper.machine.buffers.total_bytes

    # Blocks

    def begin_block(self) -> None:
        self._open_recording()
        if self.finished_blocks == self.leg.first_block:
            self.moments = RunningMoments()
        self._stepper.begin_block(self._block())
        self.between_blocks = False

    def advance(self, seconds: float, most_steps: int | None) -> tuple[Scalars, Callable[[], list[Frame]]]:
        """Gives the new rows, and a function that fetches the new frames."""
        self._present = None
        harvest = self._stepper.advance(seconds, most_steps)
        frames = partial(self._frames(harvest).as_frames, self.particles)
        scalars = self._record(harvest)
        if self._first_row is not None:
            scalars, self._first_row = Scalars.join([self._first_row, scalars]), None
        self.moments.add(scalars)
        if self._stepper.at_block_end:
            self.finished_blocks += 1
            self.between_blocks = True
            self._present = {name: float(column[-1]) for name, column in harvest.observables.items()}
            self._enter_stage()
        return scalars, frames

    def _enter_stage(self) -> None:
        leg = self.protocol.leg_of(self.finished_blocks)
        if leg is not self.leg:
            self.leg = leg
            self._log("stage", leg.name or leg.index)
            self.change(None, leg.integrator, None)

    def change(
        self, particles: Configuration | None, integrator: Integrator | None, plan: ComputePlan | None
    ) -> None:
        """Set the kernel up anew, between blocks. If the change is refused, nothing has changed."""
        state, edited = self._stepper.checkpoint.download(), particles is not None
        if particles is None:
            particles = self.particles.copy()
            state.write_into(particles)
        else:
            memory = state.memory if len(particles) == len(self.particles) else None
            new = State.of(particles, self.protocol.units, self.protocol.real, state.step)
            state = replace(new, memory=memory, values=state.values)
        chosen = integrator or self.integrator
        if chosen.kind != self.integrator.kind:
            state = replace(state, memory=None)
        system = self.protocol.system(particles, self.leg, chosen)
        if self.recording:
            self.recording.check_room(system)
        before = self.integrator
        try:
            self.integrator = chosen
            self._set_up(system, state, plan or self.plan)
        except BaseException:
            self.integrator = before
            raise
        self.particles = particles
        if chosen.dt != self.clock.dt:
            self.clock = Clock(self.step, self.time, chosen.dt)
        if edited:
            self._log("configuration", "edited")
        if chosen != before:
            self._log("integrator", chosen.to_dict())
        if plan is not None:
            self._log("plan", self.plan.to_dict())
        if self.step == 0:
            self._first_row = self._scalars(self._stepper.look(with_frame=False))

    def go_back_to_block_start(self) -> None:
        if self.between_blocks:
            return
        if self.recording:
            self.recording.forget_unfinished_block()
        self.between_blocks = True
        self._set_up(self._stepper.composition.system, self._stepper.checkpoint.download(), self.plan)

    def extend(self, timeblocks: int) -> None:
        self.protocol.timeblocks += timeblocks
        if self.recording and timeblocks:
            self._open_recording()
            self.recording.drain()
            self.recording.writer.update_metadata({"timeblocks": self.protocol.timeblocks})
            if self.between_blocks:
                self.save_restart()
                self.recording.drain()

    # Looking

    def write_into(self, configuration: Configuration) -> None:
        self._stepper.checkpoint.download().write_into(configuration)

    def observables(self) -> dict[str, float]:
        if self._present is None:
            self._present = {
                name: float(c[-1]) for name, c in self._stepper.look(with_frame=False).observables.items()
            }
        return dict(self._present)

    def snapshot(self) -> Frame:
        return self._frames(self._stepper.look(with_frame=True)).as_frames(self.particles)[0]

    def for_tuning(self) -> tuple[System, State, BlockSpec]:
        return self._stepper.composition.system, self._stepper.checkpoint.download(), self._block()

    def _scalars(self, harvest: Harvest) -> Scalars:
        steps = harvest.steps[harvest.is_row]
        return Scalars(
            steps, self.clock.at(steps), {k: v[harvest.is_row] for k, v in harvest.observables.items()}
        )

    def _frames(self, harvest: Harvest) -> FrameBatch:
        steps = harvest.steps[harvest.is_frame]
        edges = box_matrices(harvest.boxes[harvest.is_frame], self.particles.dimensions)
        return FrameBatch(steps, self.clock.at(steps), edges, harvest.frames)

    # The file

    def start_recording(self, path: Path | None, settings: dict[str, Any]) -> None:
        metadata = {"settings": settings, "plan": self.plan.to_dict(), "device": self.device.describe()}
        recording = Recording.create(path, self.protocol, self._systems_of_all_stages(), metadata)
        self._attach(recording)
        self._record(self._stepper.look(with_frame=True))
        self.save_restart()
        recording.drain()

    def _attach(self, recording: Recording) -> None:
        self.recording = recording
        self._close_file = weakref.finalize(self, _close, recording)

    def _open_recording(self) -> None:
        """A finished run's file is closed, and is opened again if the run is extended."""
        if self.recording and not self._close_file.alive and (path := self.recording.writer.path):
            self._attach(Recording(TrajectoryWriter.resume(path), self.protocol, self.particles))

    def _record(self, harvest: Harvest) -> Scalars:
        scalars = self._scalars(harvest)
        if self.recording:
            if harvest.frames:
                self.recording.put(self._frames(harvest))
            self.recording.put(scalars)
        return scalars

    def _log(self, what: str, value: object) -> None:
        if self.recording:
            self._open_recording()
            self.recording.put(
                {"step": self.step, "block": self.finished_blocks, "change": what, "value": value}
            )

    def save_restart(self) -> None:
        if self.recording:
            record = {
                "stage": self.leg.index,
                "integrator": self.integrator.to_dict(),
                "plan": self.plan.to_dict(),
                "device": self.device.fingerprint,
                "clock": list(vars(self.clock).values()),
                "custom": custom_parts(self.protocol, self.integrator),
            }
            self.recording.put(
                BlockEnd(self.finished_blocks, self._stepper.checkpoint, record, self.recording.arrays)
            )

    def settle_recording(self) -> None:
        if self.recording:
            self.recording.drain()
            if self.finished_blocks >= self.protocol.timeblocks:
                self.close()

    def close(self) -> None:
        if self.recording and self.recording.writer.path:
            self.go_back_to_block_start()  # the file drops the unfinished block, so the run must too
            self._close_file()


def _close(recording: Recording) -> None:
    try:
        recording.drain()
    finally:
        recording.writer.close()
