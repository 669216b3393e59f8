"""Many runs on one device at once, as scripts and sweeps see them."""

import logging
import sys
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.errors import InputError, describe
from femtolab.jobs import Progress
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.run import opening
from femtolab.plugins.md.run.blocks import Block, BlockRunner
from femtolab.plugins.md.run.cohort import Cohort, Coupling
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.replica import Member, Replica
from femtolab.plugins.md.run.reports import Scalars, Summary
from femtolab.plugins.md.run.settings import Run, RunSettings, Save, Stage
from femtolab.plugins.md.run.simulation import DeviceChoice, protocol_of
from femtolab.plugins.md.run.stored_run import Custom
from femtolab.plugins.md.run.stretch import Stretch, joined_scalars
from femtolab.plugins.md.run.twins import refuse_twins

log = logging.getLogger(__name__)

MAX_REPLICAS = 10_000
_DESCRIPTORS_PER_FILE, _SPARE_DESCRIPTORS = 6, 200
_UNWATCHED_SECONDS = 0.2  # of a burst, since each costs the host some time for every replica
_ROWS_READ_AT_ONCE = 1024  # of one replica, for its means


class ScalarsByReplica(Mapping[int, Scalars]):
    """The rows of each replica that has run, by its index. They are worked out when they are asked for."""

    def __init__(self, stretches: Sequence[Stretch], without: frozenset[int] = frozenset()) -> None:
        self._stretches, self._without = stretches, without

    @cached_property
    def _indices(self) -> list[int]:
        return sorted({index for stretch in self._stretches for index in stretch.replicas} - self._without)

    def __getitem__(self, index: int) -> Scalars:
        parts = [stretch for stretch in self._stretches if stretch.has(index)]
        if not parts or index in self._without:
            raise KeyError(index)
        return joined_scalars(parts, index)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


@dataclass(frozen=True, eq=False)
class EnsembleBurst:
    """Some tens of milliseconds of the replicas that share a launch."""

    progress: Progress
    ends_block: bool  #: for all replicas
    stretch: Stretch

    @property
    def replicas(self) -> list[int]:
        return self.stretch.replicas

    @property
    def scalars(self) -> Mapping[int, Scalars]:
        return ScalarsByReplica([self.stretch])

    def frames(self, index: int) -> list[Frame]:
        """A replica's frames that are new on the saving schedule, whether or not it is recorded."""
        return [frame for batch in self.stretch.frames_of(index) for frame in batch.as_frames()]


@dataclass(frozen=True, eq=False)
class EnsembleBlock:
    index: int
    stage: str
    scalars: Mapping[int, Scalars]
    progress: Progress

    @property
    def replicas(self) -> list[int]:
        return list(self.scalars)


class Ensemble(Sequence[Replica]):
    """Many runs that share one device, each with its own settings, state and file. `ensemble[k]` is one.

    Replicas with the same kinds of interactions and integrator, the same number of particles and the same
    blocks run in one launch. They may differ in seed, start, box, targets and parameters. Any others take
    turns. No replica's numbers depend on the others, and one that fails stops alone.

    Args:
        device: A `Device`, its index or a part of its name. None takes the default one.

    Example:
        >>> from femtolab.plugins import md
        >>> crystal = md.Configuration.from_lattice("fcc", (4, 4, 4), density=0.8442)
        >>> ensemble, run = md.Ensemble(), md.Run(timeblocks=2, steps_per_timeblock=10)
        >>> for temperature in (0.5, 1.0, 2.0):
        ...     _ = ensemble.add(crystal, [md.LennardJones(cutoff=2.5)], md.NVT(temperature=temperature), run)
        >>> [summary.steps for summary in ensemble.run()]
        [20, 20, 20]
    """

    @checked
    def __init__(self, device: DeviceChoice = None) -> None:
        #: The device that all replicas are on.
        self.device: Device = find_device(device)
        #: What acts on the replicas together every so many steps, as parallel tempering does. Or None.
        self.coupling: Coupling | None = None
        self._shared = opening.Shared()
        self._members: list[Member] = []
        self._cohorts: list[Cohort] = []  # those that are in mid-block
        self._block = 0
        self._longest: Member  # of the present block's, the one by which progress goes
        self._readers: deque[Member] = deque()
        self._unread_rows = 0
        self._by_script: set[int] = set()  # a sweep has its own ways with seeds

    # Filling it

    @checked
    def add(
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
        seed: int | None = None,
        output: opening.Target = None,
        force: bool = False,
    ) -> Replica:
        """Add a replica, with the arguments of a `Simulation`. If it is refused, the others are as they were.

        Args:
            configuration: The particles at the start, of which it takes a copy.
            interactions: The potentials and external forces, which add up.
            integrator: How the particles move.
            run: The number and length of the blocks, the precision and the units. None is `Run()`.
            stages: If there are any, the run is these in turn.
            actions: Measurements and corrections.
            save: What goes into the trajectory. None is `Save()`.
            plan: How the work is laid on the device. None takes the default for a replica.
            seed: Fixes every random number of this replica. None takes 1 for the first, 2 for the second,
                and so on. It does not change velocities that the configuration has.
            output: The path of an H5MD file, "memory", or None to keep no trajectory.
            force: Replace an existing file, which happens only once the first block is finished.
        """
        seed = len(self) + 1 if seed is None else seed
        protocol = protocol_of(interactions, integrator, run, stages, actions, save, seed)
        return self._from_script(self._begin(protocol, configuration, plan or ComputePlan(), output, force))

    @checked
    def add_settings(
        self, settings: RunSettings, *, output: opening.Target = None, force: bool = False
    ) -> Replica:
        """Add the replica that a run file describes.

        Args:
            settings: The whole description, such as `RunSettings.from_toml` gives.
            output: The path of an H5MD file, "memory", or None to keep no trajectory.
            force: Replace an existing file.
        """
        return self._from_script(self._begin_settings(settings, output, force))

    @checked
    def add_file(self, path: str | Path, *, custom: Sequence[Custom] = ()) -> Replica:
        """Add a replica that goes on from a file's last finished block.

        Args:
            path: The run's H5MD file, to which the new blocks are added.
            custom: The interactions, integrator and actions that the first script defined itself.
        """
        self._check_room()
        return self._admit(opening.resume(self.device, Path(path), custom, self._shared))

    @classmethod
    @checked
    def from_settings(
        cls,
        settings: Sequence[RunSettings],
        *,
        device: DeviceChoice = None,
        outputs: Sequence[opening.Target] | None = None,
        force: bool = False,
    ) -> Self:
        """An ensemble with a replica for each of these runs.

        Args:
            settings: The whole description of each.
            device: A `Device`, its index or a part of its name. None takes the default one.
            outputs: For each, the path of an H5MD file, "memory" or None. None keeps no trajectories.
            force: Replace existing files.
        """
        if outputs is not None and len(outputs) != len(settings):
            raise InputError(f"There are {len(settings)} runs and {len(outputs)} outputs.")
        with ExitStack() as on_failure:
            on_failure.enter_context(ensemble := cls(device))
            for run, output in zip(settings, outputs or [None] * len(settings), strict=True):
                ensemble.add_settings(run, output=output, force=force)
            on_failure.pop_all()
        return ensemble

    @classmethod
    @checked
    def resume(
        cls, paths: Sequence[str | Path], *, device: DeviceChoice = None, custom: Sequence[Custom] = ()
    ) -> Self:
        """Go on from the replicas' files, bit for bit on the same device, with any of them or all.

        Args:
            paths: The H5MD files, to which the new blocks are added.
            device: A `Device`, its index or a part of its name. None takes the default one.
            custom: The interactions, integrator and actions that the first script defined itself.
        """
        with ExitStack() as on_failure:
            on_failure.enter_context(ensemble := cls(device))
            for path in paths:
                ensemble.add_file(path, custom=custom)
            on_failure.pop_all()
        return ensemble

    def _check_room(self) -> None:
        if len(self) >= MAX_REPLICAS:
            raise InputError(f"An ensemble has at most {MAX_REPLICAS:,} replicas.")
        _allow_open_files(_SPARE_DESCRIPTORS + _DESCRIPTORS_PER_FILE * len(self))

    def _begin(
        self,
        protocol: Protocol,
        start: Configuration | RunSettings,
        plan: ComputePlan,
        output: opening.Target,
        force: bool,
    ) -> Replica:
        self._check_room()
        return self._admit(opening.begin(self.device, protocol, start, plan, output, force, self._shared))

    def _begin_settings(self, settings: RunSettings, output: opening.Target, force: bool = False) -> Replica:
        return self._begin(Protocol.from_settings(settings), settings, settings.plan, output, force)

    def _from_script(self, replica: Replica) -> Replica:
        self._by_script.add(replica.index)
        return replica

    def _admit(self, runner: BlockRunner) -> Replica:
        self._members.append(member := Member(len(self), runner))
        self._readers.append(member)
        return member.replica

    # Running

    @checked
    def run_bursts(self, seconds: float = 0.05) -> Generator[EnsembleBurst, None, None]:
        """Run to the end in short bursts, for progress, snapshots and cancelling.

        Args:
            seconds: About how long a burst lasts, in s of wall time.

        Yields:
            A burst's `progress`, whether it `ends_block`, the indices of its `replicas`, and their new
            `scalars[index]` and `frames(index)`.
        """
        try:
            while burst := self._advance(seconds):
                yield burst
        finally:
            for member in self._members:
                if member.runner.file:
                    member.attempt(member.runner.settle)

    def _advance(self, seconds: float) -> EnsembleBurst | None:
        try:
            self._drop_idle()
            if not self._cohorts and not self._begin_block():
                return None
            cohort = min(self._cohorts, key=lambda cohort: cohort.fraction)
            stretch = cohort.advance(seconds, self.coupling, self._read_rows)
            self._end_blocks(cohort.members)
            self._drop_idle()
            if self.coupling and not self._cohorts:
                self._level_files()
            return EnsembleBurst(self._longest.runner.progress(), not self._cohorts, stretch)
        except BaseException:
            self._cohorts = []
            for member in self._members:
                member.attempt(member.runner.go_back_to_block_start)
            raise

    def _level_files(self) -> None:
        """Coupled replicas can go on only from one and the same block, and a file has its last two."""
        for member in self._members:
            if member.runner.file:
                member.attempt(member.runner.file.drain)

    def _drop_idle(self) -> None:
        for cohort in self._cohorts:
            cohort.drop_idle()
        self._cohorts = [cohort for cohort in self._cohorts if cohort.members]

    def _begin_block(self) -> bool:
        """Those with the fewest finished blocks go first, so that replicas that are behind catch up."""
        if self.coupling and not (isinstance(self.coupling.every, int) and self.coupling.every > 0):
            raise InputError(f"Replicas can meet every 1 step or more, not every {self.coupling.every}.")
        self._end_blocks(self._members)  # as after Ctrl-C
        while going := [m for m in self._members if not (m.replica.error or m.runner.is_finished)]:
            self._block = min(member.runner.finished_blocks for member in going)
            kinds = defaultdict(list)
            for member in going:
                if member.runner.finished_blocks == self._block and member.attempt(member.begin_block):
                    kinds[member.kind].append(member)
            if kinds:
                if self._block == 0:
                    refuse_twins(m for alike in kinds.values() for m in alike if m.index in self._by_script)
                self._cohorts = [Cohort(members) for members in kinds.values()]
                begun = (member for members in kinds.values() for member in members)
                self._longest = max(begun, key=lambda member: member.live.protocol.timeblocks)
                return True
        return False

    def _end_blocks(self, members: Sequence[Member]) -> None:
        for member in members:
            if member.runner.block is Block.ENDING and not member.replica.error:
                member.attempt(member.end_block)

    def _read_rows(self, added: int) -> None:
        """While the device works, the replicas take turns to add the rows that wait to their means."""
        turns, self._unread_rows = divmod(self._unread_rows + added, _ROWS_READ_AT_ONCE)
        for _ in range(min(turns, len(self))):
            self._readers[0].runner.moments.read_rows()
            self._readers.rotate(-1)

    def run_timeblocks(self) -> Iterator[EnsembleBlock]:
        """Run to the end, block by block. Leave the loop and call it again to go on.

        Yields:
            Each block's `index`, the name of its `stage`, the `progress`, the indices of the `replicas` that
            have finished it, and their `scalars[index]`.
        """
        parts: list[Stretch] = []
        with closing(self._warning_of_failures(self.run_bursts(_UNWATCHED_SECONDS))) as bursts:
            for burst in bursts:
                parts.append(burst.stretch.without_frames)
                if burst.ends_block:
                    scalars, parts = ScalarsByReplica(parts, frozenset(r.index for r in self.failed)), []
                    stage = self._longest.live.protocol.stage_of(self._block).name
                    yield EnsembleBlock(self._block, stage, scalars, burst.progress)

    def run(self) -> list[Summary | None]:
        """Run to the end. Gives each replica's summary, or None for one that has failed."""
        for _ in self._warning_of_failures(self.run_bursts(_UNWATCHED_SECONDS)):
            pass
        return [None if replica.error else replica.summary() for replica in self]

    def _warning_of_failures(
        self, bursts: Generator[EnsembleBurst, None, None]
    ) -> Generator[EnsembleBurst, None, None]:
        told = {replica.index for replica in self.failed}

        def tell() -> None:
            for replica in self.failed:
                if replica.error and replica.index not in told:
                    told.add(replica.index)
                    log.warning("Replica %d has stopped. %s", replica.index, describe(replica.error))

        try:
            with closing(bursts):
                for burst in bursts:
                    tell()
                    yield burst
        finally:
            tell()

    @checked
    def extend(self, timeblocks: int) -> None:
        """Add blocks to the last stage of each replica.

        Args:
            timeblocks: How many blocks to add.
        """
        for replica in self:
            replica.extend(timeblocks)

    def close(self) -> None:
        """Close all files, which keep their finished blocks. `with` does this too."""
        with ExitStack() as closing_all:
            for member in reversed(self._members):
                closing_all.callback(member.replica.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        chosen = self._members[index]
        return [member.replica for member in chosen] if isinstance(index, slice) else chosen.replica

    @property
    def failed(self) -> list[Replica]:
        """The replicas that an `error` has stopped."""
        return [member.replica for member in self._members if member.replica.error]


def _allow_open_files(count: int) -> None:
    """Linux starts a process with 1,024, and macOS with 256, but it may ask for more."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(
                    resource.RLIMIT_NOFILE, (2 * count if hard < 0 else min(2 * count, hard), hard)
                )
