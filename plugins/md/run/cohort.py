"""Replicas that go through one block in the same launches."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtolab.errors import InputError, suggestion
from femtolab.plugins.md.engine.control import Phase
from femtolab.plugins.md.engine.seats import SavedSeat
from femtolab.plugins.md.engine.stepper import agenda_for
from femtolab.plugins.md.run.blocks import Block
from femtolab.plugins.md.run.replica import Member
from femtolab.plugins.md.run.reports import Scalars
from femtolab.plugins.md.run.stretch import Launch, Stretch

_DONE = int(Phase.DONE)
_LONGEST_BURST = 2**16  # rows of all replicas together, after which no further launch is added to a burst


class Meeting:
    """The replicas of a launch, stopped at one step with their velocities on step."""

    def __init__(self, step: int, members: Sequence[Member], seats: NDArray[np.intp], rows: NDArray) -> None:
        self.step = step
        #: Their indices in the ensemble. All else is in this order.
        self.replicas = np.array([member.index for member in members])
        self._members, self._seats, self._rows = members, seats, rows.astype(np.float64)
        self._batch = members[0].seat.batch
        self._observed: list[Mapping[str, NDArray[np.float64]]] = []

    def observable(self, name: str) -> NDArray[np.float64]:
        """As it was before any exchange."""
        pairs = zip(self._members, self._rows[:, None], strict=True)
        self._observed = self._observed or [member.view.layout.observables(row) for member, row in pairs]
        if name not in self._observed[0]:
            raise InputError(f"There is no observable '{name}'. {suggestion(name, self._observed[0])}")
        return np.concatenate([found[name] for found in self._observed])

    def exchange(self, sources: ArrayLike, velocity_factors: ArrayLike = 1.0) -> None:
        """Each place gets the particles and the box that were at its source, with the velocities scaled."""
        order, places = np.asarray(sources), np.arange(len(self._members))
        factors = np.broadcast_to(velocity_factors, places.shape)
        if not np.array_equal(np.sort(order), places):
            raise InputError(f"The sources must be the places 0 to {len(places) - 1}, each once.")
        moved = np.flatnonzero((order != places) | (factors != 1))
        for place in moved.tolist():
            giver, taker = self._members[order[place]], self._members[place]
            if giver.identity != taker.identity:
                raise InputError(
                    f"Replicas {giver.index} and {taker.index} cannot exchange their particles, which "
                    "differ in types, masses, bonds, properties or a fixed box. Give them one start."
                )
        if len(moved):
            self._batch.move_states(self._seats[order[moved]], self._seats[moved], factors[moved])

    def state(self, name: str) -> NDArray[np.floating]:
        """A value of a piece's `state`, by "piece.key"."""
        return self._batch.controls["values"][self._seats, self._batch.layout.state_places[name]]

    def set_state(self, name: str, values: ArrayLike) -> None:
        self._batch.controls["values"][self._seats, self._batch.layout.state_places[name]] = values


class Coupling(Protocol):
    """It meets the replicas at every step but 0 that is a multiple of `every`."""

    every: int

    def meet(self, meeting: Meeting) -> None: ...


class Cohort:
    """Its members have begun their block. One that fails or comes to rest leaves it."""

    def __init__(self, members: Sequence[Member]) -> None:
        leader = members[0]
        self._batch, self._layout = leader.seat.batch, leader.view.layout
        self.step = first = leader.seat.step
        self._block = replace(leader.spec, first=first, last=first + leader.spec.last - leader.spec.first)
        self._keep(members)
        self._batch.controls["block_start"][self._seats] = first
        self._batch.controls["lists_stale"][self._seats] = 1

    def _keep(self, members: Sequence[Member]) -> None:
        self.members = members
        self._seats = np.array([member.seat.number for member in members], np.intp)
        self._places = {member.index: place for place, member in enumerate(members)}
        self._views = [member.view for member in members]

    @property
    def fraction(self) -> float:
        return (self.step - self._block.first) / (self._block.last - self._block.first)

    def drop_idle(self) -> None:
        """Those whose block is over, or has been given up, as when a script closes one."""
        running = [m for m in self.members if m.runner.block is Block.RUNNING and not m.replica.error]
        if len(running) < len(self.members):
            self._keep(running)

    def advance(self, seconds: float, coupling: Coupling | None, meanwhile: Callable[[int], None]) -> Stretch:
        """Go on for about this long. `meanwhile` is called while the device works, with the new rows."""
        first, started, launches = self.step, time.perf_counter(), list[Launch]()
        stop = self._stop_after(seconds)
        self._write_timetables(stop)
        stopped: list[Member] = []
        rows = 0
        while self.members and self.step < stop and not stopped and rows < _LONGEST_BURST:
            launches.append(launch := self._launch(stop, coupling, meanwhile))
            rows += len(self.members) * len(launch.agenda.offsets)
            places = np.flatnonzero(self._batch.controls["phase"][self._seats] != _DONE)
            stopped = [self.members[place] for place in places.tolist()]
            if coupling and self.step % coupling.every == 0 and len(stopped) < len(self.members):
                self._meet(coupling, launch, places)
            if not coupling or self._layout.tabulated or launch.frames:
                break
        elapsed = time.perf_counter() - started
        if launches and not stopped:
            pace, _ = self._pace()
            self._batch.pace = min((self.step - first) / elapsed, 16 * pace), len(self.members)
        stretch = Stretch.of(launches, self._places, self._views)
        for member in stopped:
            member.attempt(self._deal_with_stop, member, stretch, first, elapsed)
        self._hand_over(stretch, stopped, self.step - first, elapsed)
        stretch.failed.update(member.index for member in self.members if member.replica.error)
        return stretch

    def _pace(self) -> tuple[float, int]:
        pace, replicas = self._batch.pace
        return pace * min(1, replicas / len(self.members)), len(self.members)

    def _stop_after(self, seconds: float) -> int:
        wanted, left = int(min(max(seconds * self._pace()[0], 1), 2**30)), self._block.last - self.step
        return self.step + (left if left < 1.3 * wanted else wanted)

    def _write_timetables(self, stop: int) -> None:
        if self._layout.tabulated:
            steps = agenda_for(self._layout, self._block, self.step, stop, 2**30).steps
            for member in self.members:
                try:
                    member.seat.write_timetable(steps)
                except InputError as error:
                    member.fail(member.live.stepper.error_for(error))
            self.drop_idle()

    def _launch(self, stop: int, coupling: Coupling | None, meanwhile: Callable[[int], None]) -> Launch:
        first = self.step
        stop = min(stop, first - first % coupling.every + coupling.every) if coupling else stop
        agenda = agenda_for(self._layout, self._block, first, stop, self._batch.max_frames(len(self.members)))
        self.step += agenda.steps
        if coupling and self.step % coupling.every == 0:
            agenda = agenda.on_step
        rows = len(self.members) * len(agenda.rows)
        return Launch(first, agenda, *self._batch.run(self._seats, agenda, lambda: meanwhile(rows)))

    def _meet(self, coupling: Coupling, launch: Launch, absent: NDArray[np.intp]) -> None:
        members, seats, rows = self.members, self._seats, launch.totals[:, -1]
        if len(absent):
            present = np.delete(np.arange(len(members)), absent)
            members, seats, rows = (
                [members[place] for place in present.tolist()],
                seats[present],
                rows[present],
            )
        coupling.meet(Meeting(self.step, members, seats, rows))

    def _deal_with_stop(self, member: Member, stretch: Stretch, first: int, seconds: float) -> None:
        runner, index, step = member.runner, member.index, member.seat.step
        if not member.seat.is_at_rest:
            raise member.live.stepper.error_for(member.seat.halt())
        frames = stretch.frames_of(index, step)
        before = runner.take(stretch.scalars_of(index, step), frames)
        runner.note_steps(step - first, seconds)
        after, last = runner.advance(0, None)  # which skips to the block's end
        stretch.scalars[index], stretch.frames[index] = Scalars.join([before, after]), [*frames, last()]

    def _hand_over(self, stretch: Stretch, stopped: Sequence[Member], steps: int, seconds: float) -> None:
        ends = self.step == self._block.last and bool(self.members)
        snapshot = self._batch.snapshot(self._seats) if ends and not self._block.must_rest else None
        for member, totals in zip(self.members, stretch.totals, strict=True):
            runner = member.runner
            if stopped and member in stopped:
                continue
            member.live.note_move()
            runner.note_steps(steps, seconds)
            if runner.has_first_row:
                member.attempt(_take, member, stretch)
            else:
                runner.moments = runner.moments.adding_later((member.view.layout.observables, totals))
                if runner.file:
                    member.attempt(runner.file.record_share, stretch, member.index)
            if member.replica.error:
                continue
            if snapshot:
                member.seat.checkpoint = SavedSeat(snapshot, member.seat.number)
                runner.note_end(self.step)
            elif ends:
                member.fail(member.live.stepper.restless_error())


def _take(member: Member, stretch: Stretch) -> None:
    index, runner = member.index, member.runner
    frames = stretch.frames_of(index) if runner.file else ()
    stretch.scalars[index] = runner.take(stretch.scalars_of(index), frames)
