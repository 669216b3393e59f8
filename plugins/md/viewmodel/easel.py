"""The worker's side of the viewer: reading the frames that a picture needs, and drawing it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from femtolab.compute import Device
from femtolab.compute.levels import Levels, LevelsModel
from femtolab.errors import InputError
from femtolab.plugins.md.analysis.quantities import quantities
from femtolab.plugins.md.model.device_frame import fetched
from femtolab.plugins.md.model.frame import Frame, Integers, Reals
from femtolab.plugins.md.rendering.annotation import Annotation
from femtolab.plugins.md.rendering.appearance import Appearance, Shot
from femtolab.plugins.md.rendering.painter import Painter, Stage
from femtolab.plugins.md.rendering.reel import Reel, check_trail_memory
from femtolab.plugins.md.rendering.renderer import Picture
from femtolab.plugins.md.viewmodel.selection import card_of
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem

#: The choices that suit one system, and might hide all of another or be refused by it.
_OF_ONE_SYSTEM = (
    *("hidden_types", "bond_length", "hidden", "painted", "images", "wrap", "arrows", "trail", "traced"),
    *("cutoff", "neighbours", "clusters_among"),
)


@dataclass(frozen=True, eq=False)
class Shown:
    system: ViewedSystem
    frame: Frame
    index: int | None  #: in the system's trajectory
    first: Frame  #: that displacements are measured from
    earlier: list[Frame]  #: that trails go through
    shot: Shot  #: as it was drawn
    picture: Picture
    annotation: Annotation
    stage: Stage
    card: str  #: about the selected particles
    problem: str  #: why something that was asked for is not drawn

    @property
    def levels(self) -> Levels | None:
        return self.stage.legend.levels

    @property
    def values(self) -> Reals | None:
        return self.stage.values

    @property
    def selected(self) -> Integers:
        return self.stage.selected


def for_any_system(appearance: Appearance) -> Appearance:
    return appearance.replace(**{name: Appearance.model_fields[name].default for name in _OF_ONE_SYSTEM})


def possible(shot: Shot, frame: Frame) -> Shot:
    """Coloured by type if the frame lacks what was chosen."""
    if shot.appearance.colour_by in quantities(frame):
        return shot
    return replace(shot, appearance=shot.appearance.replace(colour_by="type"))


def _plainer(shot: Shot) -> Iterator[Shot]:
    yield replace(shot, highlighted=None)
    yield replace(
        shot, highlighted=None, appearance=for_any_system(shot.appearance).replace(colour_by="type")
    )


class Easel:
    """For one thread at a time, except `cancel`."""

    def __init__(self, levels: LevelsModel) -> None:
        self._levels = levels
        self._painter: Painter | None = None
        self._system: ViewedSystem | None = None
        self._reel = Reel([])
        self._reference: tuple[tuple[int, bool], Frame] | None = None
        self._snapshots: list[Frame] = []
        self._card: tuple[Stage, str] | None = None

    def cancel(self) -> None:
        """End any long reading of the present system's frames."""
        self._reel.is_cancelled = True

    def draw(
        self,
        device: Device,
        system: ViewedSystem,
        wanted: Frame | int,
        shot: Shot,
        reference: int,
        afresh: bool,
    ) -> Shown:
        """What cannot be drawn is left out, so that a mistyped selection does not freeze the view."""
        if self._painter is None or self._painter.device is not device:
            self._painter = Painter(device, self._levels)
        if afresh:
            self._painter.forget()
        if system is not self._system or self._reel.is_cancelled:
            self._system, self._reference, self._snapshots = system, None, []
            self._reel = Reel([] if system.trajectory is None else system.trajectory)
        try:
            return self._draw(system, wanted, shot, reference, "")
        except InputError as error:
            for plainer in _plainer(shot):
                try:
                    return self._draw(system, wanted, plainer, reference, str(error))
                except InputError:
                    continue
            raise

    def _draw(
        self, system: ViewedSystem, wanted: Frame | int, shot: Shot, reference: int, problem: str
    ) -> Shown:
        assert self._painter is not None
        first = self._first(system, reference, shot.appearance)
        if isinstance(wanted, Frame):
            index, frame, earlier = None, fetched(wanted), self._before(wanted, shot.appearance.trail)
        else:
            index, (frame, earlier) = wanted, self._reel.take(wanted, shot.appearance)
        shot = possible(shot, frame)
        with self._painter.device.lease.as_view():
            painting = self._painter.paint(frame, first, system.scale, shot, earlier, system.units)
        stage, annotation = painting.stage, painting.annotation
        if stage.is_partial:
            annotation = replace(annotation, caption=f"{annotation.caption}  ·  some hidden")
        if self._card is None or self._card[0] is not stage:
            assert self._painter.values is not None
            self._card = stage, card_of(self._painter.values, stage, shot.appearance.colour_by, system.units)
        return Shown(
            system,
            frame,
            index,
            first,
            earlier,
            shot,
            painting.picture,
            annotation,
            stage,
            self._card[1],
            problem,
        )

    def _first(self, system: ViewedSystem, reference: int, appearance: Appearance) -> Frame:
        if not reference or system.trajectory is None:
            return system.first
        key = min(reference, len(system.trajectory) - 1), appearance.wrap == "nothing"
        if self._reference is None or self._reference[0] != key:
            self._reference = key, self._reel.take(key[0], appearance.replace(trail=0))[0]
        return self._reference[1]

    def _before(self, snapshot: Frame, count: int) -> list[Frame]:
        """The trails of a live run go through the snapshots that were shown."""
        check_trail_memory(snapshot, count)
        earlier = [frame for frame in self._snapshots if frame.step < snapshot.step]
        self._snapshots = [*earlier, snapshot][-count - 1 :]
        return self._snapshots[:-1]
