"""Parallel tempering: neighbouring temperatures exchange their particles, by Metropolis's rule."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.piece import Columns, Piece, System
from femtolab.plugins.md.engine.trials import check_no_jumps
from femtolab.plugins.md.model.units import UNITS
from femtolab.plugins.md.run.cohort import Meeting
from femtolab.plugins.md.run.ensemble import Ensemble
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.replica import Replica
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.sweep.ladders import ACCEPTANCE, ROUND_TRIPS
from femtolab.plugins.md.sweep.results import Point

_PIECE = "tempering"
#: The observables that tempering adds. None has a mean that tells anything.
COUNTS = ("walker", "exchanges_tried", "exchanges_accepted", ROUND_TRIPS)
# How far a walker has got on a round trip.
_NOT_BEGUN, _FROM_COLDEST, _FROM_HOTTEST = 0, 1, 2
_POOR_ACCEPTANCE = 0.05


@dataclass(frozen=True)
class Rung(RuntimeAction):
    """One temperature of a ladder. Its counts are a piece's state, so that restarts and rows hold them.

    A walker is a set of particles, numbered by the rung that it began on.
    """

    ladder: int  #: its number in the sweep
    temperatures: tuple[float, ...]  #: of the whole ladder, rising
    place: int
    every: int

    def piece(self, system: System) -> Piece:
        if system.temperature is not None:
            check_no_jumps(system, "Parallel tempering")

        def observe(own: Columns) -> Columns:
            return {name: own[name] for name in COUNTS}

        state = dict.fromkeys((*COUNTS, "leg"), 0.0) | {"walker": float(self.place)}
        return Piece(_PIECE, "", state=state, observe=observe, takes_test_particles=True)

    def begin(self, ensemble: Ensemble, run: RunSettings, output: Path | None) -> Replica:
        """Runs that shared their random forces would not be independent, as Metropolis's rule takes them."""
        seed = int(np.random.default_rng([run.system.seed, 1, self.place]).integers(2**63))
        protocol = replace(Protocol.from_settings(run), actions=[*run.action, self], seed=seed)
        replica = ensemble._begin(protocol, run, run.plan, output, force=False)
        if file := replica._runner.file:
            file.log([("tempering", {"temperatures": self.temperatures, "every": self.every})], 0)
        return replica

    def counted(self, point: Point, row: Mapping[str, float]) -> Point:
        """The point with the counts of its latest row, in place of their means."""
        means, errors = (
            {name: value for name, value in found.items() if name not in COUNTS}
            for found in (point.means, point.errors)
        )
        means[ROUND_TRIPS], errors[ROUND_TRIPS] = row[ROUND_TRIPS], math.nan
        if tried := row["exchanges_tried"]:
            means[ACCEPTANCE] = share = row["exchanges_accepted"] / tried
            errors[ACCEPTANCE] = math.sqrt(share * (1 - share) / tried)
        notes = []
        if point.status == "done" and self.place < len(self.temperatures) - 1:
            if means.get(ACCEPTANCE, 0) < _POOR_ACCEPTANCE:
                hotter = self.temperatures[self.place + 1]
                notes.append(f"It hardly exchanges with {hotter:g}. Add a temperature between them.")
            if self.place == 0 and not row[ROUND_TRIPS]:
                notes.append("There was no round trip, so the ladder has not mixed. Run longer.")
        return replace(point, means=means, errors=errors, notes=(*point.notes, *notes))


class _Ladder:
    def __init__(self, rung: Rung, run: RunSettings, first_mean_step: int, units: str) -> None:
        protocol, self.temperatures = Protocol.from_settings(run), np.array(rung.temperatures)
        last = protocol.resolved_stages[-1]
        self.steps, self._counted_from = range(last.first_step + 1, protocol.last_step), first_mean_step
        #: Until then its runs are on their own, and a minimiser may take one ahead of the others.
        self.first_block = last.first_block
        self.is_split = False  #: whether some of its runs have come to a meeting without the others
        self._gaps = np.diff(1 / (UNITS[units].boltzmann * self.temperatures))
        self._pressure = (getattr(last.integrator, "pressure", None) or 0) / UNITS[units].pressure
        self._seed, self._every = run.system.seed, rung.every

    def exchange(self, step: int, energies: np.ndarray, volumes: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Gives the rung from which each gets its particles, and changes the `state` to suit.

        Even and odd pairs of rungs take turns, which moves walkers quickest.
        """
        walkers, tried, accepted, round_trips, legs = state
        colder = np.arange(step // self._every % 2, len(energies) - 1, 2)
        gains = (self._gaps * np.diff(energies + self._pressure * volumes))[colder]
        chances = np.random.default_rng([self._seed, 2, step]).random(len(colder))
        lucky, order = colder[chances < np.exp(np.minimum(gains, 0))], np.arange(len(energies))
        order[lucky], order[lucky + 1] = lucky + 1, lucky
        walkers[:], legs[:] = walkers[order], legs[order]
        if step >= self._counted_from:
            tried[colder] += 1
            accepted[lucky] += 1
            round_trips += legs[0] == _FROM_HOTTEST
            legs[0], legs[-1] = _FROM_COLDEST, _NOT_BEGUN if legs[-1] == _NOT_BEGUN else _FROM_HOTTEST
        return order


class Tempering:
    """The coupling of an ensemble that holds whole ladders."""

    def __init__(self, every: int) -> None:
        self.every = every
        self._ladders: dict[int, _Ladder] = {}
        self._replicas: dict[int, dict[int, Replica]] = defaultdict(dict)

    def add(self, replica: Replica, rung: Rung, run: RunSettings, first_mean_step: int) -> None:
        if rung.ladder not in self._ladders:
            self._ladders[rung.ladder] = _Ladder(rung, run, first_mean_step, replica.settings["run"]["units"])
        self._replicas[rung.ladder][rung.place] = replica

    def stop_broken_ladders(self) -> None:
        """The rest of a ladder would go on as plain runs, which is not what was asked for."""
        for number, ladder in list(self._ladders.items()):
            replicas = self._replicas[number]
            if lost := [k for k in range(len(ladder.temperatures)) if k not in replicas or replicas[k].error]:
                cause = f"Its ladder has stopped, since the run at {ladder.temperatures[lost[0]]:g} failed."
            elif ladder.is_split:
                cause = (
                    "The runs of its ladder need unlike kernels, so they cannot exchange. "
                    "If their boxes have grown, give Ewald's sum its mesh."
                )
            elif len({max(replica.finished_blocks, ladder.first_block) for replica in replicas.values()}) > 1:
                cause = "The files of its ladder do not fit together. Resume the sweep again."
            else:
                continue
            for replica in replicas.values():
                replica.error = replica.error or InputError(cause)
            del self._ladders[number]

    def meet(self, meeting: Meeting) -> None:
        rows, going = {index: row for row, index in enumerate(meeting.replicas.tolist())}, []
        for number, ladder in self._ladders.items():
            own = [rows.get(replica.index) for _, replica in sorted(self._replicas[number].items())]
            if meeting.step in ladder.steps and None not in own:
                going.append((ladder, np.array(own)))
            elif meeting.step in ladder.steps:
                ladder.is_split |= set(own) != {None}
        if not going:
            return
        energies, volumes = meeting.observable("potential_energy"), meeting.observable("volume")
        names = [f"{_PIECE}.{name}" for name in (*COUNTS, "leg")]
        states = np.array([meeting.state(name) for name in names])
        sources, factors = np.arange(len(rows)), np.ones(len(rows))
        for ladder, places in going:
            order = ladder.exchange(
                meeting.step, energies[places], volumes[places], state := states[:, places]
            )
            sources[places], states[:, places] = places[order], state
            factors[places] = np.sqrt(ladder.temperatures / ladder.temperatures[order])
        meeting.exchange(sources, factors)
        for name, values in zip(names, states, strict=True):
            meeting.set_state(name, values)
