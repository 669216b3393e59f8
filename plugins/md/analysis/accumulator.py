"""The shape that all analyses share: settings start an accumulator, which is fed and asked for results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, model_validator

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.errors import InputError
from femtolab.plugins.md.analysis.geometry import Species, check_finite
from femtolab.plugins.md.analysis.kernels import Kernels
from femtolab.plugins.md.analysis.lineup import Lineup
from femtolab.plugins.md.analysis.molecules import molecule_frame
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.analysis.sending import Sender
from femtolab.plugins.md.analysis.source import Source as Source
from femtolab.plugins.md.analysis.units import SourceUnits, UnitSystem
from femtolab.plugins.md.model.device_frame import place_of
from femtolab.plugins.md.model.elements import element_masses
from femtolab.plugins.md.model.frame import Frame, Integers, Reals
from femtolab.settings import Settings, setting

DeviceChoice = Device | str | int | None
PerType = PositiveFloat | list[PositiveFloat] | dict[str, PositiveFloat]


class Analysis(Settings):
    """The settings of one kind of analysis."""

    name: ClassVar[str]
    title: ClassVar[str]
    reads: ClassVar[Literal["frames", "scalars"]] = "frames"
    #: The observables without which it cannot work.
    needs: ClassVar[tuple[str, ...]] = ()
    #: How a run comes by those, if not by an action.
    advice: ClassVar[str] = ""
    #: For one that reads frames: the observables that it uses if they are there.
    uses: ClassVar[tuple[str, ...]] = ()
    #: Which of a frame's images, velocities, forces and extras it looks at. None stands for any.
    looks_at: ClassVar[tuple[str, ...] | None] = None
    #: Whether it compares different times, and so needs one unbroken history.
    spans_time: ClassVar[bool] = False

    first_step: int | None = setting(
        None, help="Leave out everything before this step. By default, all but the last stage.", advanced=True
    )
    last_step: int | None = setting(None, help="Leave out everything after this step.", advanced=True)
    units: UnitSystem | None = setting(None, help="For a file that does not name its units.", advanced=True)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.first_step is not None and self.last_step is not None and self.last_step < self.first_step:
            raise ValueError("last_step is before first_step")
        return self

    @checked
    def start(self, device: DeviceChoice = None, source: Source | None = None) -> "Accumulator":
        """An empty accumulator. It builds its programs when it is first fed.

        Args:
            device: A `Device`, its index or a part of its name. None takes the default one.
            source: What is known ahead about the data. None stands for evenly spaced frames in reduced units.
        """
        source = source or Source()
        self._check_history(source)
        if self.first_step is None and source.end is None and source.conditions.changes:
            return _LatestStage(self, device, source)
        return self._accumulator(device, source)

    @abstractmethod
    def _accumulator(self, device: DeviceChoice, source: Source) -> "Accumulator": ...

    def _fields_to_read(self) -> tuple[str, ...] | None:
        return self.looks_at

    def _check_history(self, source: Source) -> None:
        def spans(since: int | None) -> bool:
            return (
                self.spans_time and since is not None and (self.last_step is None or self.last_step > since)
            )

        if spans(source.conditions.averaged_since):
            raise InputError(
                f"{self.title} needs the history of one run, and isoconfigurational runs keep only their "
                "start and averages. The mean of their propensity is the mean squared displacement."
            )
        if spans(since := source.conditions.tempered_since):
            raise InputError(
                f"{self.title} needs an unbroken history, and from step {since:,} this run exchanged its "
                "particles with other temperatures. Start a plain run from one of its frames."
            )

    def _needs_in(self, source: Source) -> tuple[str, ...]:
        return self.needs

    def _covers(self, steps: ArrayLike) -> Any:
        """Which of these steps are in the range."""
        first = -np.inf if self.first_step is None else self.first_step
        last = np.inf if self.last_step is None else self.last_step
        return (np.asarray(steps) >= first) & (np.asarray(steps) <= last)

    def _first_step_in(self, source: Source) -> int | None:
        if self.first_step is not None:
            return self.first_step
        change = source.conditions.last_change(
            min(source.end or 0, np.inf if self.last_step is None else self.last_step)
        )
        # The row of scalars at a change was computed before it.
        return max(change and change + (self.reads == "scalars"), source.earliest) or None


class ParticleAnalysis(Analysis):
    """One that can be confined to some of the particles."""

    select: str | None = setting(
        None, help="Only the particles for which this holds, such as type == O and z > 10.", advanced=True
    )
    centres: bool = setting(
        False,
        help="Analyse the molecules' centres of mass. Their types are formulas, such as H2O.",
        advanced=True,
    )

    def _fields_to_read(self) -> tuple[str, ...] | None:
        return None if self.select or self.centres else self.looks_at


class TimedAnalysis(ParticleAnalysis):
    spans_time = True

    dt: float | None = setting(
        None,
        gt=0,
        label="Time step",
        help="The time step in the file's units, for a file that has no times.",
        advanced=True,
    )
    same_order: bool = setting(
        False, help="In a file without ids, trust that each row stays the same particle.", advanced=True
    )

    def _time_of(self, frame: Frame) -> float | None:
        return frame.step * self.dt if frame.time is None and self.dt else frame.time


class Accumulator(ABC):
    """Takes frames and scalars in the order of their steps, in bounded memory. For one thread at a time.

    Feed it both: it ignores what it does not need. It takes the device's lease itself, and raises
    `InputError` for data that it cannot use.
    """

    def wants(self, step: int) -> bool:
        """Whether a frame at this step would be used, so that others need not be read.

        Args:
            step: The number of the time step.
        """
        return True

    def add(self, frame: Frame) -> None:  # noqa: B027
        """Take one frame.

        Args:
            frame: It comes after those that were added before.
        """

    def _sender(self) -> Callable[[Frame], Frame]:
        """What the threads that read a file can do to a frame before it is added."""
        return lambda frame: frame

    def add_scalars(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:  # noqa: B027
        """Take rows of observables, with the names that a femtolab run gives them.

        Args:
            steps: The step of each row.
            times: The time of each row in the source's unit, or None if it is not known.
            values: A column for each observable, by name, in the source's units.
        """

    @abstractmethod
    def result(self) -> Result:
        """What the data so far gives. It may be asked for at any time; `samples` is 0 before any data."""

    def revised(self, is_done: bool) -> Mapping[str, Any] | None:
        """What it has learnt that would have changed how it treated the earlier data, or None.

        A new accumulator that gets this as `Source.found`, and the same data again, gives a fuller result.

        Args:
            is_done: Whether all the data has been added.
        """
        return None


class _LatestStage(Accumulator):
    """Begins again whenever a live run enters another stage."""

    def __init__(self, settings: Analysis, device: DeviceChoice, source: Source) -> None:
        self._settings, self._device, self._source = settings, device, source
        self._change = 0
        self._present = settings._accumulator(device, source)

    def _reach(self, step: int) -> None:
        if (
            self._settings._covers(step)
            and (change := self._source.conditions.last_change(step)) > self._change
        ):
            self._change = change
            self._present = self._settings._accumulator(self._device, replace(self._source, end=step))

    def add(self, frame: Frame) -> None:
        self._reach(frame.step)
        self._present.add(frame)

    def add_scalars(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        if len(steps):
            self._reach(int(steps[-1]))
        self._present.add_scalars(steps, times, values)

    def result(self) -> Result:
        return self._present.result()


A = TypeVar("A", bound=Analysis)


class Reporting(Accumulator, Generic[A]):
    """Knows the range and the units, and adds to a result its notes and the values that were taken."""

    def __init__(self, settings: A, source: Source) -> None:
        self._given, self._source = settings, source
        self._settings = settings.model_copy(update={"first_step": settings._first_step_in(source)})
        self._units = SourceUnits(source.stated_system, source.units, settings.units)
        self._notes: dict[str, None] = {}
        self._taken: dict[str, Any] = {}
        self._taken_units: dict[str, str] = {}
        #: The first and last step that went in.
        self._span: tuple[int, int] | None = None

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _unit(self, reduced: str) -> str:
        return self._units.label(reduced)

    def _take(self, key: str, value: Any, reduced_unit: str = "") -> None:
        """Say what a setting came to."""
        self._taken[key], self._taken_units[key] = value, reduced_unit and self._unit(reduced_unit)

    def _formula_units(self) -> SourceUnits:
        """For a formula that needs units: a script's bare arrays are in reduced ones."""
        if self._units.is_stated or self._units.system or self._source.format:
            return self._units
        self._take("units", "reduced")
        return SourceUnits("reduced", {}, None)

    def _cover(self, first: int, last: int) -> None:
        low, high = self._span or (first, last)
        self._span = min(low, first), max(high, last)

    def _finished(self, result: Result, samples: int) -> Result:
        fields, notes = type(self._given).model_fields, [*result.notes, *self._notes]
        values = {key: self._taken.get(key, value) for key, value in self._settings}
        taken = {
            key: value
            for key, value in values.items()
            if getattr(self._given, key) == fields[key].default and value not in (None, "auto")
        }
        taken = {key: value for key, value in taken.items() if value or key not in ("same_order", "centres")}
        if self._span:
            change = self._source.conditions.last_change(self._span[1])
            if change > self._span[0]:
                notes.append(f"The range mixes stages or settings, last changed at step {change}.")
            elif change and "first_step" in taken:
                notes.append(f"The run last changed at step {change}, and what came before is left out.")
        units = {key: unit for key, unit in {**self._taken_units, **result.units}.items() if unit}
        return replace(
            result, samples=samples, notes=tuple(notes), taken=taken, units=units, inputs=self._source.inputs
        )


class FrameAccumulator(Reporting[A]):
    """Passes on the frames that are in range. One that only repeats the frame before it counts once."""

    def __init__(self, settings: A, device: DeviceChoice, source: Source) -> None:
        super().__init__(settings, source)
        self._kernels = Kernels(find_device(device))
        self._frames = 0
        #: Whether any frame is a minimiser's, whose time means nothing.
        self._is_minimised = False
        self._last_step: int | None = None
        self._last_frame: Frame | None = None
        self._lineup: Lineup | None = None
        self._filter = None
        if isinstance(settings, ParticleAnalysis) and settings.select:
            from femtolab.plugins.md.analysis.selecting import Filter  # a sweep starts sooner without it

            self._filter = Filter(settings.select, self._kernels.device, isinstance(settings, TimedAnalysis))

    @property
    def seconds_waited(self) -> float:
        """For others to let go of the device."""
        return self._kernels.seconds_waited

    def take_over(self, earlier: "FrameAccumulator[Any]") -> None:
        """Before any frame, take the kernels and buffers of one that is done, if they suit."""
        if type(earlier) is type(self) and earlier._kernels.device is self._kernels.device:
            self._kernels = earlier._kernels
            self._kernels.seconds_waited = 0.0
            self._lineup = earlier._lineup if earlier._frames == 1 else None

    def wants(self, step: int) -> bool:
        is_repeat = step == self._last_step and bool(self._source.settings)
        return bool(self._settings._covers(step)) and not is_repeat

    def _sender(self) -> Callable[[Frame], Frame]:
        fields = self._settings._fields_to_read()
        if fields is None or not self._kernels.device.is_gpu:  # a CPU has no idle cores to copy with
            return super()._sender()
        return Sender(self._kernels.device, ["positions", *{"images"}.intersection(fields)])

    def add(self, frame: Frame) -> None:
        if not self.wants(frame.step):
            return
        # Outside a femtolab run, different configurations may all be called step 0.
        last = self._last_frame
        if last is not None and frame.step == last.step and np.array_equal(frame.positions, last.positions):
            return
        if place_of(frame, "positions") is None:  # a run's are fractions of its box, and a sender has looked
            check_finite(frame.positions, "positions", frame)
        # The first frame belongs with what follows it.
        if self._source.conditions.is_minimised(frame.step + (not self._frames)):
            frame, self._is_minimised = replace(frame, time=None), True
        chosen = self._chosen(frame)
        self._prepare(chosen)
        with self._kernels.burst():
            if self._add(chosen):
                self._frames += 1
                self._cover(frame.step, frame.step)
        self._last_step, self._last_frame = frame.step, frame

    def result(self) -> Result:
        if not self._frames:
            return Result(self._settings.title, ())
        if self._filter:
            self._note(self._filter.note())
        return self._finished(self._result(), self._frames)

    def _chosen(self, frame: Frame) -> Frame:
        """The part of the frame that is analysed."""
        if isinstance(self._settings, ParticleAnalysis) and self._settings.centres:
            frame = molecule_frame(frame, self._weights_of(frame) if self._element_masses(frame) else None)
        return self._filter.part_of(frame) if self._filter else frame

    def _line_up(self, frame: Frame) -> Lineup:
        """Types that earlier frames lacked come after the others."""
        if self._lineup is None or not self._lineup.fits(frame):
            known = self._lineup.species if self._lineup and self._frames else None
            self._lineup = Lineup(self._kernels, frame, known)
        return self._lineup

    def _later_frames(self, most: int) -> list[Frame]:
        """A few from the second half of the range, where they can be read ahead."""
        steps, read = self._source.steps, self._source.read
        if steps is None or read is None or not len(places := np.flatnonzero(self._settings._covers(steps))):
            return []
        chosen = np.unique(np.linspace(len(places) - 1, len(places) // 2, most).astype(int))
        frames = (read(int(place)) for place in places[chosen])
        usable = (frame for frame in frames if len(frame) and np.isfinite(frame.positions).all())
        return [self._chosen(frame) for frame in usable]

    def _element_masses(self, frame: Frame) -> dict[str, float] | None:
        """In u, if every type is an element. Reduced units and the letters A, B, C have none."""
        if self._source.format == "GSD":  # its masses are 1 unless they are stored, even for beads H and P
            return None
        names = [frame.type_names[index] for index in np.flatnonzero(np.bincount(frame.types))]
        if self._units.is_reduced or "A" in frame.type_names or not all(name.isalpha() for name in names):
            return None
        known = element_masses(names)
        return known if len(known) == len(names) else None

    def _weights_of(self, frame: Frame) -> Reals:
        """For a centre of mass: the file's masses, or else the elements', or else equal ones."""
        if frame.masses is not None and frame.masses.sum() > 0:
            return frame.masses
        known = self._element_masses(frame) or {}
        return np.array([known.get(name, 1.0) for name in frame.type_names])[frame.types]

    def _prepare(self, frame: Frame) -> None:
        """Work that must not hold the device's lease."""

    @abstractmethod
    def _add(self, frame: Frame) -> bool:
        """Whether the frame was used."""

    @abstractmethod
    def _result(self) -> Result: ...


def for_each_type(key: str, given: PerType | list[float] | dict[str, float], species: Species) -> Reals:
    """From one value, one for each type in their order, or a table by name."""
    names = species.names
    if isinstance(given, dict):
        if set(given) != set(names):
            raise InputError(f"{key} is given for {', '.join(given)}, and the types are {', '.join(names)}.")
        given = [given[name] for name in names]
    if len(values := np.ravel(given)) not in (1, len(names)):
        raise InputError(f"{key} has {len(values)} values for the {len(names)} types {', '.join(names)}.")
    return np.broadcast_to(values, len(names))
