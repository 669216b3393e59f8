"""Isoconfigurational runs: the last stage many times over, from one place with new velocities."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.errors import InputError, describe
from femtolab.folders import Output
from femtolab.jobs import Progress
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.engine.stepper import SimulationError
from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.run import opening, stored_run
from femtolab.plugins.md.run.ensemble import Ensemble, EnsembleBurst, ScalarsByReplica
from femtolab.plugins.md.run.propensity import ELEMENTS, Displacements, Lag, Propensities, lag_of
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.repeats import completed_for_repeats
from femtolab.plugins.md.run.reports import Burst, Scalars, Timeblock
from femtolab.plugins.md.run.room import h5md_units
from femtolab.plugins.md.run.settings import Repeats, Run, RunSettings, Save, Stage
from femtolab.plugins.md.run.simulation import DeviceChoice, Simulation, protocol_of
from femtolab.plugins.md.run.stretch import Stretch
from femtolab.plugins.md.start.checks import check_moving
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.plugins.md.trajectory.h5md.layout import Layout
from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter

_NO_ROWS = Scalars(np.zeros(0, np.int64), np.zeros(0), {})


class Isoconfigurational:
    """The stages before the last run once. The last then runs many times, each with new Maxwell velocities.

    A particle's propensity is its squared displacement since that stage began, averaged over the runs. It is
    worked out at the steps of the saving schedule. The output has a frame for each, of the start.

    Args:
        configuration: The particles at the start.
        interactions: The potentials and external forces, which add up.
        integrator: How the particles move.
        run: The number and length of the blocks, the precision and the units. None is `Run()`.
        runs: How many times the last stage is run.
        temperature: Of the new velocities, in ε/k or K. None takes that of the thermostat or of the start.
        stages: If there are any, the run is these in turn.
        actions: Measurements and corrections.
        save: Its schedule gives the times. None is `Save()`, which has the end of each block.
        plan: How the work is laid on the device. None takes the default.
        seed: Fixes every random number.
        device: A `Device`, its index or a part of its name. None takes the default one.
        output: The path of an H5MD file, "memory", or None to keep only the latest propensities.
        force: Replace an existing file, which happens only once the runs have finished a block.

    Example:
        >>> from femtolab.plugins import md
        >>> crystal = md.Configuration.from_lattice("fcc", (4, 4, 4), density=1.0)
        >>> run = md.Run(timeblocks=2, steps_per_timeblock=10)
        >>> many = md.Isoconfigurational(crystal, [md.LennardJones()], md.NVT(temperature=1), run, runs=4)
        >>> many.run().frame.extras["propensity"].shape
        (256,)
    """

    #: It is None, since a target cannot be changed while the runs go on.
    temperature: Any = None

    @checked
    def __init__(
        self,
        configuration: Configuration,
        interactions: Sequence[Interaction],
        integrator: Integrator,
        run: Run | None = None,
        *,
        runs: int = 100,
        temperature: float | None = None,
        stages: Sequence[Stage] = (),
        actions: Sequence[RuntimeAction] = (),
        save: Save | None = None,
        plan: ComputePlan | None = None,
        seed: int = 1,
        device: DeviceChoice = None,
        output: opening.Target = None,
        force: bool = False,
    ) -> None:
        protocol = protocol_of(interactions, integrator, run, stages, actions, save, seed)
        repeats = Repeats(runs=runs, temperature=temperature)
        self._open(
            protocol, configuration, repeats, plan or ComputePlan(), find_device(device), output, force
        )

    @classmethod
    @checked
    def from_settings(
        cls,
        settings: RunSettings,
        *,
        device: DeviceChoice = None,
        output: opening.Target = None,
        force: bool = False,
    ) -> Self:
        """The runs that a run file with an `[isoconfigurational]` table describes.

        Args:
            settings: The whole description, such as `RunSettings.from_toml` gives.
            device: A `Device`, its index or a part of its name. None takes the default one.
            output: The path of an H5MD file, "memory", or None to keep only the latest propensities.
            force: Replace an existing file.
        """
        many, protocol = cls.__new__(cls), Protocol.from_settings(settings)
        many._open(
            protocol, settings, settings.isoconfigurational, settings.plan, find_device(device), output, force
        )
        return many

    def _open(
        self,
        given: Protocol,
        start: Configuration | RunSettings,
        repeats: Repeats,
        plan: ComputePlan,
        device: Device,
        output: opening.Target,
        force: bool,
    ) -> None:
        if repeats.runs is None:
            raise InputError("Say how many runs there are to be, as runs = 100 in [isoconfigurational].")
        self.device, self._runs, self._plan, self._keeps_frames = (
            device,
            repeats.runs,
            plan,
            output is not None,
        )
        self._target: Output | None = None
        with ExitStack() as held:
            if output not in (None, "memory"):
                inputs = stored_run.files_named_by(start, *given.all_interactions, *given.all_actions)
                advice = "Pass force=True to replace it."
                self._target = held.enter_context(
                    Output(Path(str(output)), force=force, inputs=inputs, advice=advice)
                )
            is_whole = isinstance(start, RunSettings)
            particles = (
                start.system.configuration(start.run.units)
                if isinstance(start, RunSettings)
                else start.copy()
            )
            self._protocol, self._temperature = completed_for_repeats(given, particles, repeats)
            self._described = (start.to_dict() if isinstance(start, RunSettings) else {}) | self.settings
            self._first_stages = None
            if earlier := self._protocol.stages[:-1]:
                runner = opening.begin(
                    device, replace(self._protocol, stages=earlier), particles, plan, None, False
                )
                check_moving(runner.live.setup.particles, runner.live.setup.integrator, scripted=not is_whole)
                self._first_stages = Simulation._of(runner)
            self._held = held.pop_all()
        self._stage, self._particles = self._protocol.resolved_stages[-1], particles
        self._ensemble = Ensemble(device)
        self._writer: TrajectoryWriter | None = None
        self._frame, self._lags = particles.to_frame(), list[Lag]()
        self._displacements: Displacements | None = None
        self._coming: list[Frame] = []  # of the present block
        self._rows: list[Stretch] = []
        self._first_time, self._has_gap = 0.0, False

    # Running

    @checked
    def run_bursts(
        self, seconds: float = 0.05, across_blocks: bool | Callable[[], bool] = False
    ) -> Generator[Burst, None, None]:
        """Run to the end in short bursts, for progress, snapshots and cancelling.

        Args:
            seconds: About how long a burst lasts, in s of wall time.
            across_blocks: As for a `Simulation`, in the stages before the runs part.

        Yields:
            A burst's `progress`, whether it `ends_block`, and `scalars`, which are averaged over the runs.
        """
        if self._first_stages and self._displacements is None:
            with closing(self._first_stages.run_bursts(seconds, across_blocks)) as bursts:
                for burst in bursts:
                    yield replace(burst, progress=replace(burst.progress, total=self._protocol.last_step))
        if self._has_gap:
            raise InputError("These runs were stopped by an error, and cannot go on. Start them again.")
        yield from self._add_runs(seconds)
        try:
            with closing(self._ensemble.run_bursts(seconds)) as stretches:
                for stretch in stretches:
                    self._has_gap = True  # until its frames are in the sums
                    burst, self._has_gap = self._take(stretch), False
                    yield burst
        except (Exception, KeyboardInterrupt):  # all runs are back at the start of the block
            self._forget_unfinished_block()
            raise

    def _add_runs(self, seconds: float) -> Iterator[Burst]:
        if self._displacements is None:
            if self._first_stages:
                self._particles = self._first_stages.configuration
                self._first_time = self._first_stages.status().time
            self._frame = replace(self._particles.to_frame(), velocities=None)
            self._displacements = Displacements(self._frame, self._runs)
        whole, due = self._protocol, time.monotonic() + seconds
        # Tethers keep their anchors. Those of a stage are numbered by its place, and begin with it.
        kept = {name: array for name, array in whole.kept.items() if not re.match(r"kept\d{4}", name)}
        while len(self._ensemble) < self._runs:
            seed = int(np.random.default_rng([whole.seed, len(self._ensemble)]).integers(2**63))
            own = replace(whole, stages=whole.stages[-1:], seed=seed, kept=dict(kept))
            self._ensemble._begin(own, self._particles, self._plan, None, False)
            if time.monotonic() > due:
                yield Burst(self._progress(None), _NO_ROWS, False, list)
                due = time.monotonic() + seconds

    def _take(self, burst: EnsembleBurst) -> Burst:
        assert self._displacements
        for replica in self._ensemble.failed:  # without it, the averages would leave out the wildest runs
            assert replica.error
            raise SimulationError(
                f"Run {replica.index + 1} of {self._runs} failed. {describe(replica.error)}"
            )
        frames = (frame for index in burst.replicas for frame in burst.frames(index))
        self._coming += filter(None, map(self._displacements.add, frames))
        self._rows.append(burst.stretch.without_frames)
        if not burst.ends_block:
            return Burst(self._progress(burst.progress.per_second), _NO_ROWS, False, list)
        rows, (frames_done, self._coming), self._rows = self._mean_rows(), (self._coming, []), []
        self._frame = frames_done[-1]
        self._lags += map(lag_of, frames_done)
        if self._keeps_frames:
            self._write(frames_done, rows)
        later = Scalars(rows.steps + self._stage.first_step, rows.times + self._first_time, rows.values)
        return Burst(self._progress(burst.progress.per_second), later, True, lambda: frames_done)

    def _mean_rows(self) -> Scalars:
        each = list(ScalarsByReplica(self._rows).values())
        means = {name: np.mean([rows[name] for rows in each], axis=0) for name in each[0].values}
        return Scalars(each[0].steps, each[0].times, means)

    def _forget_unfinished_block(self) -> None:
        assert self._displacements
        self._displacements.forget_unfinished()
        self._coming, self._rows = [], []

    def _progress(self, rate: float | None) -> Progress:
        name = f"{self._runs:,} runs" if len(self._ensemble) == self._runs else "Setting up the runs"
        return Progress(self.step, self._protocol.last_step, "steps", rate, name)

    def _write(self, frames: Sequence[Frame], rows: Scalars) -> None:
        if self._writer is None:
            units, box = self._protocol.units, self._particles.box
            labels = h5md_units(units, list(rows.values))
            labels |= (
                dict(zip(ELEMENTS, ("Angstrom+2", "Angstrom+2", "Angstrom"), strict=True)) if labels else {}
            )
            shape = not box.is_orthorhombic, not box.centre.any()
            layout = Layout(("image", *ELEMENTS), self._protocol.real, *shape, tuple(rows.values), labels)
            metadata = {"unit_system": units.name, "run": self._described, "taken": self._protocol.taken}
            self._writer = self._held.enter_context(
                TrajectoryWriter.create(self._target, frames[0], layout, metadata)
            )
            self._writer.log({"step": 0, "block": 0, "change": "isoconfigurational", "value": self._runs})
        self._writer.append(frames)
        self._writer.append_scalars(rows.steps, rows.times, rows.values)
        self._writer.commit(self._ensemble[0].finished_blocks)
        if self.finished_blocks == self.timeblocks and self._target:
            self.close()

    def run_timeblocks(self) -> Iterator[Timeblock]:
        """Run to the end, block by block. Leave the loop and call it again to go on.

        Yields:
            Each block's `index`, the name of its `stage`, its `scalars` and the `progress`.
        """
        parts: list[Scalars] = []
        with closing(self.run_bursts()) as bursts:
            for burst in bursts:
                parts.append(burst.scalars)
                if burst.ends_block:
                    index, scalars, parts = self.finished_blocks - 1, Scalars.join(parts), []
                    yield Timeblock(index, self._protocol.stage_of(index).name, scalars, burst.progress)

    def run(self) -> Propensities:
        """Run to the end, and give the `propensities`."""
        for _ in self.run_bursts():
            pass
        return self.propensities()

    def close(self) -> None:
        """Close the file, which keeps the finished blocks. `with` does this too."""
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    @property
    def step(self) -> int:
        """The steps done so far, with those of the stages before."""
        if len(self._ensemble):
            return self._stage.first_step + self._ensemble[0].step
        return self._first_stages.step if self._first_stages else 0

    @property
    def finished_blocks(self) -> int:
        """The number of blocks that are done, in all stages together."""
        before = self._first_stages.finished_blocks if self._first_stages else 0
        return before + (self._ensemble[0].finished_blocks if len(self._ensemble) else 0)

    @property
    def timeblocks(self) -> int:
        """The blocks that there are to be, of all stages together."""
        return self._protocol.timeblocks

    @property
    def settings(self) -> dict[str, Any]:
        """The run's tables with every default filled in."""
        repeats = {"runs": self._runs, "temperature": self._temperature}
        return stored_run.describe(self._protocol)["settings"] | {"isoconfigurational": repeats}

    @property
    def output(self) -> Path | None:
        """Where the file is. None until the runs have finished a block."""
        return self._writer.path if self._writer and self._writer.is_published else None

    def snapshot(self) -> Frame:
        """The present step of the stages before, and later the start with the propensities so far."""
        if self._first_stages and self._displacements is None:
            return self._first_stages.snapshot()
        now = self._first_time + (self.step - self._stage.first_step) * self._stage.integrator.dt
        return replace(self._frame, step=self.step, time=now)

    def propensities(self) -> Propensities:
        """As of the last finished block."""
        if not self._lags:
            raise InputError("There are no propensities until the last stage has finished a block.")
        stated = self._protocol.units, self._protocol.taken
        return Propensities(self._runs, self._temperature, self._frame, tuple(self._lags), *stated)

    def trajectory(self) -> Trajectory:
        """A reader of the propensities at all saved times, from the file or from memory."""
        if self._writer is None:
            raise InputError(
                'There is none yet, or these runs keep none. Give a file or "memory" as `output`.'
            )
        return self._writer.trajectory()
