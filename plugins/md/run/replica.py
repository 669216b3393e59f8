"""One run of an ensemble, as a script sees it and as the ensemble takes it through blocks."""

import logging
from collections.abc import Callable, Generator
from functools import cached_property
from typing import Any

import numpy as np

from femtolab.compute.workloads import Tuning
from femtolab.errors import InputError, describe, is_expected
from femtolab.plugins.md.engine.seats import Seat
from femtolab.plugins.md.engine.stepper import BlockSpec
from femtolab.plugins.md.model.provenance import checksum
from femtolab.plugins.md.run.blocks import Block, BlockRunner
from femtolab.plugins.md.run.changes import PendingChanges
from femtolab.plugins.md.run.reports import Burst
from femtolab.plugins.md.run.simulation import Simulation
from femtolab.plugins.md.run.stretch import View

log = logging.getLogger(__name__)


class Replica(Simulation):
    """One run of an `Ensemble`, which makes it and runs it. Read it and change it as a `Simulation`.

    Args:
        index: Its place in the ensemble.
        runner: The ensemble's hold on the run.
        changes: And on what waits for the next block.
    """

    def __init__(self, index: int, runner: BlockRunner, changes: PendingChanges) -> None:
        self.index = index
        #: What stopped it, or None. It is back at its last block's end. Set this to None to try again.
        self.error: Exception | None = None
        self._runner, self._live, self._changes = runner, runner.live, changes

    def run_bursts(
        self, seconds: float = 0.05, across_blocks: bool | Callable[[], bool] = False
    ) -> Generator[Burst, None, None]:
        """Refused, as are `run` and `run_timeblocks`: run the ensemble.

        Args:
            seconds: Not used.
            across_blocks: Not used.
        """
        raise InputError("A replica runs with its ensemble. Call the ensemble's run or run_timeblocks.")

    def autotune(self, seconds: float = 25.0) -> Tuning:
        """Refused: the tuner's plans are for a run that has the device to itself.

        Args:
            seconds: Not used.
        """
        raise InputError("A replica cannot be tuned, since it shares the device. Give it a plan of your own.")


def begin_closing(replica: Replica) -> None:
    """For one that is about to be closed. If it has finished, its file is completed meanwhile."""
    runner = replica._runner
    if runner.file and runner.file.is_on_disk and runner.is_finished and runner.block is Block.AWAITED:
        runner.file.begin_closing()


class Member:
    """Most blocks of most replicas are quiet: like the last, with nothing to follow or to change.

    Those cost only some bookkeeping. The others go the whole way of a `Simulation`'s.
    """

    # As of the last block that was not quiet:
    seat: Seat
    view: View
    spec: BlockSpec
    kind: object  #: equal for those that can share launches

    def __init__(self, index: int, runner: BlockRunner) -> None:
        self.index, self.runner, self.live = index, runner, runner.live
        self._changes = PendingChanges(runner)
        self.replica = Replica(index, runner, self._changes)
        self._quiet_before = 0  # a number of finished blocks

    def _is_quiet(self) -> bool:
        return (
            self.runner.finished_blocks < self._quiet_before
            and self.live.setup is self.view.setup
            and self.live.stepper.kernel is self.seat
            and not self._changes.are_possible
        )

    def begin_block(self) -> None:
        if self._is_quiet():
            self.runner.note_beginning()
            return
        self._changes.apply()
        self.runner.begin_block()
        live, seat = self.live, self.live.stepper.kernel
        assert isinstance(seat, Seat)
        layout, stage, save = seat.layout, live.setup.stage, live.protocol.save
        self.seat, self.view, self.spec = seat, View(layout, live.setup), live.next_block()
        vars(self).pop("identity", None)
        blocks = stage.first_step, stage.first_block, stage.steps_per_timeblock
        saving = self.spec.must_rest, self.spec.rows_every, save.schedule, save.every, save.base
        self.kind = seat.batch, *blocks, *saving, *layout.duty_periods.items()
        is_followed = layout.followed or layout.tabulated or seat.defines["CAN_REST"]
        is_plain = not (is_followed or self.replica._scripts())
        self._quiet_before = stage.block_at(live.protocol.last_step_of(stage)) if is_plain else 0

    def end_block(self) -> None:
        if self._is_quiet():
            self.runner.end_block(())
            return
        was_edited = self._changes.configuration.is_edited
        self.runner.end_block(self.replica._duties())
        if was_edited:
            raise InputError(
                "The configuration was changed in mid-block, and that change is dropped. "
                "Change it between blocks."
            )

    def attempt(self, work: Callable[..., Any], *arguments: Any) -> bool:
        """False if that has stopped the replica. A fault in a script stops the whole ensemble."""
        try:
            work(*arguments)
        except Exception as error:
            if not is_expected(error):
                raise
            self.fail(error)
            return False
        return True

    def fail(self, error: Exception) -> None:
        if self.replica.error is None:
            self.replica.error = error.with_traceback(None)
            log.info("Replica %d has stopped. %s", self.index, describe(error))
            self.attempt(self.runner.go_back_to_block_start)

    @cached_property
    def identity(self) -> tuple[int, ...]:
        """Equal for replicas that can take each other's particles."""
        system, seat = self.view.setup.system, self.seat
        particles, changing = system.configuration, system.changing_properties
        arrays: list[Any] = [values for name, values in particles.properties.items() if name not in changing]
        by_type: list[Any] = [particles.types, particles.masses]
        arrays += [np.sort(each) for each in by_type] if system.changes_types else by_type
        arrays += vars(particles.topology).values()
        arrays += [] if seat.batch.changes_box else [seat.control["box"][:3]]
        return tuple(checksum(array) for array in arrays if array is not None)
