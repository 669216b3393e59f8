"""A run block by block: beginning, advancing and ending each, and going back to its start after a failure."""

import copy
import time
from collections.abc import Callable, Sequence
from enum import Enum, auto

from femtolab.compute.workloads import Plan
from femtolab.jobs import Progress
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.buffers import Checkpoint
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.integrators.base import Integrator
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.run.completion import completed_action
from femtolab.plugins.md.run.frame_batch import FrameBatch
from femtolab.plugins.md.run.live_system import LazyFrames, LiveSystem
from femtolab.plugins.md.run.protocol import ResolvedStage
from femtolab.plugins.md.run.reports import RunningMoments, Scalars
from femtolab.plugins.md.run.run_file import RunFile
from femtolab.plugins.md.run.stored_run import actions_in_file_order
from femtolab.plugins.md.run.tuning import compute_plan
from femtolab.plugins.md.start.checks import check_moving


class Block(Enum):
    """How far the present block has got."""

    AWAITED = auto()
    RUNNING = auto()
    ENDING = auto()  #: its steps are done, and its restart state is not yet saved


class BlockRunner:
    def __init__(
        self,
        live: LiveSystem,
        file: RunFile | None,
        finished_blocks: int = 0,
        moments: RunningMoments | None = None,
    ) -> None:
        self.live, self.file, self.finished_blocks = live, file, finished_blocks
        self.moments = moments or RunningMoments()  #: over the present stage
        self.block = Block.AWAITED
        self._at_start: tuple[Checkpoint, RunningMoments] | None = None  # while a block is running
        self._duties_done = 0  # of those at this block's end
        self._first_row: list[Scalars] = []  # that of step 0, until the first burst brings it
        self._start_was_edited = False
        self._is_changed = False  # since the last restart state, with no step taken
        self._timed_steps, self._timed_seconds = 0, 0.0

    @property
    def is_finished(self) -> bool:
        return self.finished_blocks >= self.live.protocol.timeblocks

    @property
    def steps_per_second(self) -> float:
        return self._timed_steps / self._timed_seconds if self._timed_seconds else 0.0

    def progress(self) -> Progress:
        live = self.live
        return Progress(
            live.step, live.protocol.last_step, "steps", self.steps_per_second or None, live.setup.stage.name
        )

    def begin_block(self) -> None:
        live = self.live
        if self.file:
            self.file.reopen()
        self.enter_stage()  # one that was refused at the last block's end must not be skipped
        if live.step == 0:
            check_moving(live.setup.particles, live.setup.integrator, scripted=True)
            self._first_row = [live.present_row()]
            self._replace_edited_start()
        self.note_beginning()
        live.begin_block()

    def note_beginning(self) -> None:
        """All that it takes to begin a block that is like the last, in an ensemble."""
        if self.file:
            self.file.reopen()
        self._is_changed = False
        self._at_start, self._duties_done = (self.live.checkpoint, self.moments), 0
        if self.finished_blocks == self.live.setup.stage.first_block:
            self.moments = RunningMoments()
        self.block = Block.RUNNING

    def _replace_edited_start(self) -> None:
        if self.file and self._start_was_edited:
            self.file.start_again()
        self._start_was_edited = False

    def advance(
        self, seconds: float, most_steps: int | None, across_blocks: bool = False
    ) -> tuple[Scalars, LazyFrames]:
        """Go on for about this long. Gives the new rows and frames. Blocks that it joins count as one."""
        live = self.live
        first, started, skips = live.step, time.perf_counter(), live.is_at_rest
        scalars, frames = live.advance(seconds, most_steps, across_blocks)
        scalars, step = self.take(scalars, [frames()] if self.file else ()), live.step
        self.note_steps(0 if skips else step - first, time.perf_counter() - started)
        if live.at_block_end:
            self.note_end(step)
        return scalars, frames

    @property
    def has_first_row(self) -> bool:
        """Whether that of step 0 waits for `take`."""
        return bool(self._first_row)

    def take(self, scalars: Scalars, frames: Sequence[FrameBatch]) -> Scalars:
        """Keep a burst's rows and frames. Gives the rows that are new to the script."""
        if self.file:
            self.file.record(_copied(scalars), *frames)
        if self._first_row:
            scalars, self._first_row = Scalars.join([*self._first_row, scalars]), []
        self.moments = self.moments.adding(scalars)
        return scalars

    def note_steps(self, steps: int, seconds: float) -> None:
        self._timed_steps += steps
        self._timed_seconds += seconds

    def note_end(self, step: int) -> None:
        self.finished_blocks = self.live.setup.stage.block_at(step)
        self.block, self._at_start = Block.ENDING, None

    def end_block(self, duties: Sequence[Callable[[], None]]) -> None:
        """An error in a duty loses no block. After Ctrl-C, the rest are done when the run goes on."""
        try:
            for duty in duties[self._duties_done :]:
                duty()
                self._duties_done += 1
        except Exception:
            self._save_restart()
            raise
        self._save_restart()

    def _save_restart(self) -> None:
        if self.file:
            self.file.save_restart(self.finished_blocks, self.moments)
        self.block, self._is_changed = Block.AWAITED, False

    def go_back_to_block_start(self) -> None:
        if self._at_start is not None:
            if self.file:
                self.file.forget_unfinished_block()
            checkpoint, self.moments = self._at_start
            self.live.go_back_to(checkpoint)
            self.block, self._at_start = Block.AWAITED, None

    def enter_stage(self) -> bool:
        """True if the next block is that of another stage."""
        stage = self.live.protocol.stage_of(self.finished_blocks)
        is_new = stage is not self.live.setup.stage
        if is_new:
            self.change(integrator=stage.integrator, stage=stage)
        return is_new

    def change(
        self,
        particles: Configuration | None = None,
        integrator: Integrator | None = None,
        stage: ResolvedStage | None = None,
        plan: ComputePlan | None = None,
    ) -> None:
        """Between blocks. The file logs the change; if it is refused, nothing has changed."""
        live, file, protocol = self.live, self.file, self.live.protocol
        before, edits_start = copy.copy(protocol), particles is not None and live.step == 0
        if edits_start:
            protocol.forget_kept_arrays()
        elif stage is not None:
            protocol.forget_kept_arrays(stage)
        try:
            events = live.change(
                file.check_room if file else lambda _: None, particles, integrator, stage, plan
            )
        except BaseException:
            vars(protocol).update(vars(before))
            raise
        self._start_was_edited |= edits_start
        self._is_changed = True
        if file:
            file.log(events, self.finished_blocks)
            if protocol.taken is not before.taken:  # a mesh has grown
                file.note_settings()

    def add_actions(self, actions: Sequence[RuntimeAction]) -> None:
        protocol, particles = self.live.protocol, self.live.setup.particles
        before = protocol.actions
        protocol.actions = actions_in_file_order(
            [*before, *(completed_action(a, protocol, particles) for a in actions)]
        )
        try:
            self.change()
        except BaseException:
            protocol.actions = before
            raise
        if self.file:
            self.file.log([("action", type(action).__name__) for action in actions], self.finished_blocks)
            self.file.note_settings()

    def take_winner(self, winner: Plan) -> None:
        protocol, balance = self.live.protocol, self.live.mesh_balance()
        before = protocol.interactions, protocol.taken
        is_rebalanced = balance is not None and balance.enter(protocol, winner)
        try:
            self.change(plan=compute_plan(winner))
        except BaseException:
            protocol.interactions, protocol.taken = before
            raise
        if self.file and is_rebalanced:
            self.file.note_settings()

    def extend(self, timeblocks: int) -> None:
        if self.file:
            self.file.reopen()
        self.live.protocol.timeblocks += timeblocks
        if self.file:
            self.file.note_length()
            if self.block is Block.AWAITED:
                self._save_restart()
                self.file.drain()

    def settle(self) -> None:
        """Wait for the file, and close it if the run has ended."""
        if self.file:
            self._save_changes()
            if self.is_finished and self.block is not Block.ENDING:
                self.close()
            self.file.drain()

    @property
    def can_be_resumed(self) -> bool:
        """Whether it waits between two blocks, and has a file to go on from."""
        return (
            bool(self.file and self.file.is_on_disk) and self.block is Block.AWAITED and not self.is_finished
        )

    def _save_changes(self) -> None:
        """A resumed run has those that a script made before it left the loop."""
        if self._is_changed and self.can_be_resumed:
            self._replace_edited_start()
            self._save_restart()

    def close(self) -> None:
        if self.file and self.file.is_on_disk:
            self._save_changes()
            self.go_back_to_block_start()  # the file drops the unfinished block, so the run must too
            self.file.close()


def _copied(scalars: Scalars) -> Scalars:
    """For the file, which is written later. By then a script may have worked on its arrays in place."""
    values = {name: column.copy() for name, column in scalars.values.items()}
    return Scalars(scalars.steps.copy(), scalars.times.copy(), values)
