"""A molecular dynamics run, as scripts and the window see it."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.compute.workloads import Tuning, Workload, autotune
from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.engine.stepper import SimulationError
from femtolab.plugins.md.integrators.base import Integrator, Thermostat
from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.model.schedules import Schedule
from femtolab.plugins.md.run import opening
from femtolab.plugins.md.run.blocks import Block, BlockRunner
from femtolab.plugins.md.run.changes import PendingChanges
from femtolab.plugins.md.run.live_system import LazyFrames
from femtolab.plugins.md.run.protocol import Protocol, with_temperature
from femtolab.plugins.md.run.reports import Burst, Scalars, Status, Summary, Timeblock
from femtolab.plugins.md.run.settings import Run, RunSettings, Save, Stage
from femtolab.plugins.md.run.stored_run import Custom, actions_in_file_order, describe, in_file_order
from femtolab.plugins.md.run.tuning import SimulationWorkload
from femtolab.plugins.md.trajectory.base import Trajectory

DeviceChoice = Device | str | int | None


class Simulation:
    """A molecular dynamics run of a copy of `configuration`.

    All that is wrong with the settings is refused here, before the run. Every number is in the run's units:
    reduced, metal or real. Use a simulation from one thread at a time; only `temperature` and `integrator`
    may be set from another.

    Args:
        configuration: The particles at the start.
        interactions: The potentials and external forces, which add up.
        integrator: How the particles move.
        run: The number and length of the blocks, the precision and the units. None is `Run()`.
        stages: If there are any, the run is these in turn.
        actions: Measurements and corrections.
        save: What goes into the trajectory. None is `Save()`.
        plan: How the work is laid on the device. None takes the tuned or the default plan.
        seed: Fixes every random number of the run.
        device: A `Device`, its index or a part of its name. None takes the default one.
        output: The path of an H5MD file, "memory", or None to keep no trajectory.
        force: Replace an existing file, which happens only once the first block is finished.

    Example:
        >>> from femtolab.plugins import md
        >>> crystal = md.Configuration.from_lattice("fcc", (4, 4, 4), density=0.8442, temperature=1.44)
        >>> run = md.Run(timeblocks=2, steps_per_timeblock=10)
        >>> simulation = md.Simulation(crystal, [md.LennardJones(cutoff=2.5)], md.NVE(), run)
        >>> round(simulation.status()["potential_energy"] / len(crystal), 3)
        -6.333
        >>> simulation.run().steps
        20
    """

    #: If set, the most steps in one burst of `run_bursts`, for slow motion.
    burst_steps: int | None = None

    @checked
    def __init__(
        self,
        configuration: Configuration,
        interactions: Sequence[Interaction],
        integrator: Integrator,
        run: Run | None = None,
        *,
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
        self._face(
            opening.begin(find_device(device), protocol, configuration, plan or ComputePlan(), output, force)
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
        """The run that a run file or the panel describes.

        Args:
            settings: The whole description, such as `RunSettings.from_toml` gives.
            device: A `Device`, its index or a part of its name. None takes the default one.
            output: The path of an H5MD file, "memory", or None to keep no trajectory.
            force: Replace an existing file.
        """
        protocol = Protocol.from_settings(settings)
        return cls._of(opening.begin(find_device(device), protocol, settings, settings.plan, output, force))

    @classmethod
    @checked
    def resume(cls, path: str | Path, *, device: DeviceChoice = None, custom: Sequence[Custom] = ()) -> Self:
        """Go on from a file's last finished block, bit for bit on the same device. See also `extend`.

        Args:
            path: The run's H5MD file, to which the new blocks are added.
            device: A `Device`, its index or a part of its name. None takes the default one.
            custom: The interactions, integrator and actions that the first script defined itself.
        """
        return cls._of(opening.resume(find_device(device), Path(path), custom))

    @classmethod
    def _of(cls, runner: BlockRunner) -> Self:
        simulation = cls.__new__(cls)
        simulation._face(runner)
        return simulation

    def _face(self, runner: BlockRunner) -> None:
        self._runner, self._live, self._changes = runner, runner.live, PendingChanges(runner)

    # Running

    @checked
    def run_bursts(
        self, seconds: float = 0.05, across_blocks: bool | Callable[[], bool] = False
    ) -> Generator[Burst, None, None]:
        """Run to the end in short bursts, for progress, snapshots and cancelling.

        Args:
            seconds: About how long a burst lasts, in s of wall time.
            across_blocks: Let a burst finish several short blocks in one launch, which is faster and gives
                the same bits. A function is asked before each burst.

        Yields:
            A burst's `progress`, its new `scalars`, whether it `ends_block`, and its `frames()`.
        """
        runner, changes = self._runner, self._changes
        try:
            if runner.block is Block.ENDING:
                runner.end_block(self._duties())
            while not runner.is_finished:
                if begins_block := runner.block is Block.AWAITED:
                    changes.apply()
                    runner.begin_block()
                joins = across_blocks() if callable(across_blocks) else across_blocks
                scalars, frames = runner.advance(seconds, self.burst_steps, joins and not self._scripts())
                if ends_block := runner.block is Block.ENDING:
                    was_edited = not begins_block and changes.configuration.is_edited
                    runner.end_block(self._duties())
                    if was_edited:
                        raise InputError(
                            "The configuration was changed in mid-block, and that change is dropped. "
                            "Change it between blocks."
                        )
                yield Burst(runner.progress(), scalars, ends_block, partial(_as_frames, frames))
        except (SimulationError, KeyboardInterrupt):
            runner.go_back_to_block_start()
            raise
        finally:
            runner.settle()

    def _duties(self) -> list[Callable[[], None]]:
        return self._changes.duties_at_block_end(self._scripts())

    def _scripts(self) -> list[Callable[[], None]]:
        """What the actions do in Python after each block."""
        return [
            partial(action.after_block, self)
            for action in self._live.protocol.actions
            if getattr(action.after_block, "__func__", None) is not RuntimeAction.after_block
        ]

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
                    yield Timeblock(index, self._live.protocol.stage_of(index).name, scalars, burst.progress)

    def run(self) -> Summary:
        """Run to the end, and give the `summary`."""
        for _ in self.run_bursts(across_blocks=True):
            pass
        return self.summary()

    @checked
    def extend(self, timeblocks: int) -> None:
        """Add blocks to the last stage. A ramp stays at its end value.

        Args:
            timeblocks: How many blocks to add.
        """
        if not 0 <= timeblocks <= 10**9:
            raise InputError(f"A run is extended by 0 to 10^9 blocks, not {timeblocks}.")
        if timeblocks:
            self._runner.extend(int(timeblocks))

    def close(self) -> None:
        """Close the file of a run that has not ended; it keeps the finished blocks. `with` does this too."""
        try:
            self._changes.apply_before_closing()
        finally:
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    @property
    def device(self) -> Device:
        """The device that the run is on."""
        return self._live.device

    @property
    def device_bytes(self) -> int:
        """The device memory that the run holds, in bytes."""
        return self._live.device_bytes

    @property
    def output(self) -> Path | None:
        """Where the run's file is now, even after a rename. None while no file holds the run."""
        return self._runner.file.path if self._runner.file else None

    @property
    def step(self) -> int:
        """The steps done so far."""
        return self._live.step

    @property
    def finished_blocks(self) -> int:
        """The number of blocks that are done, in all stages together."""
        return self._runner.finished_blocks

    @property
    def timeblocks(self) -> int:
        """The blocks that the run is to have, of all stages together."""
        return self._live.protocol.timeblocks

    @property
    def settings(self) -> dict[str, Any]:
        """The run's tables with every default filled in, as its trajectory records them."""
        return describe(self._live.protocol)["settings"]

    def snapshot(self) -> Frame:
        """The present step, with velocities, forces and energies. It can be taken in mid-block too."""
        self._apply_changes_if_possible()
        return self._live.present_frame()

    def status(self) -> Status:
        """The present `step`, `time` and `observables`, in the run's units. Energies are system totals."""
        self._apply_changes_if_possible()
        live, runner = self._live, self._runner
        where = runner.finished_blocks, self.timeblocks, live.step, live.setup.clock.at(live.step)
        return Status(*where, len(live.setup.particles), live.observables(), runner.steps_per_second)

    def _apply_changes_if_possible(self) -> None:
        if self._runner.block is not Block.RUNNING:
            self._changes.apply()

    def summary(self) -> Summary:
        """Means over the present stage, or where a minimiser has got to, and the values that were taken."""
        live, runner = self._live, self._runner
        run = len(live.setup.particles), live.step, runner.steps_per_second, live.device.name
        stated, integrator = (live.protocol.units, live.protocol.taken), live.setup.integrator
        if not isinstance(integrator, Minimiser):
            return Summary(*run, runner.moments.means(), runner.moments.deviations(), *stated)
        found = live.observables()
        return Summary(*run, found, dict.fromkeys(found, 0.0), *stated, integrator.has_converged(found))

    def trajectory(self) -> Trajectory:
        """A reader of the finished blocks, from the file or from memory."""
        if self._runner.file is None:
            raise InputError('This simulation keeps no trajectory. Give it a file or "memory" as `output`.')
        return self._runner.file.trajectory()

    # Changing. Each change takes effect when the next block begins, and is logged in the file.

    @property
    def configuration(self) -> Configuration:
        """The particles at the last block's end. Between blocks, change it in place or assign another."""
        return self._changes.configuration.get()

    @configuration.setter
    @checked
    def configuration(self, configuration: Configuration) -> None:
        self._changes.configuration.set(configuration)

    @property
    def integrator(self) -> Integrator:
        """The integrator of the next block. One that is set holds until the stage ends."""
        return self._changes.coming_integrator()

    @integrator.setter
    @checked
    def integrator(self, integrator: Integrator) -> None:
        self._changes.integrator, self._changes.temperature = integrator, None

    @property
    def temperature(self) -> float | Schedule | None:
        """The thermostat's target in ε/k or K, or None without one. Setting a number builds no kernel."""
        integrator = self.integrator
        return integrator.temperature if isinstance(integrator, Thermostat) else None

    @temperature.setter
    def temperature(self, temperature: float | Schedule) -> None:
        with_temperature(self.integrator, temperature)  # refuses it at once
        self._changes.temperature = temperature

    @property
    def plan(self) -> ComputePlan:
        """The plan in use, with every choice filled in."""
        return self._live.plan

    @plan.setter
    @checked
    def plan(self, plan: ComputePlan) -> None:
        self._changes.plan = plan

    @checked
    def add_action(self, action: RuntimeAction) -> None:
        """Add a measurement or a correction, from the next block on.

        Args:
            action: A built-in action, or a `RuntimeAction` of your own.
        """
        self._changes.actions.append(action)

    def workload(self) -> Workload:
        """A copy of this run, for the tuner."""
        live = self._live
        return SimulationWorkload(
            live.device, live.setup.system, live.checkpoint.download(), live.next_block(), live.mesh_balance()
        )

    @checked
    def autotune(self, seconds: float = 25.0) -> Tuning:
        """Find the fastest plan on a copy of the state, use it from the next block on, and remember it.

        With Ewald's sum it also chooses the cutoff and the mesh, at the same accuracy, for `settings`.

        Args:
            seconds: How long to search, in s.

        Returns:
            The best plan, with its time and the default's.
        """
        tuning = autotune(self.workload(), self.device, seconds)
        self._changes.plan, self._changes.winner = None, tuning.best
        return tuning


def _as_frames(frames: LazyFrames) -> list[Frame]:
    return frames().as_frames()


def protocol_of(
    interactions: Sequence[Interaction],
    integrator: Integrator,
    run: Run | None,
    stages: Sequence[Stage],
    actions: Sequence[RuntimeAction],
    save: Save | None,
    seed: int,
) -> Protocol:
    """Of a script's arguments."""
    ordered, actions = in_file_order(interactions), actions_in_file_order(actions)
    return Protocol(ordered, integrator, run or Run(), stages, actions, save or Save(), int(seed))
