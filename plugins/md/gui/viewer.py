"""The centre of the workspace: the particles, their colour bar and the timeline."""

from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, QTimer, Signal
from PySide6.QtGui import QHideEvent, QImage, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QLabel, QMenu, QVBoxLayout, QWidget

from femtolab.compute import Device
from femtolab.compute.levels import LevelSettings
from femtolab.gui import theme
from femtolab.gui.buttons import menu_button
from femtolab.gui.form import ComboBox
from femtolab.gui.levels import LevelsControl
from femtolab.gui.runners import JobRunner, NewestRequest
from femtolab.gui.timeline import Timeline
from femtolab.plugins.md.analysis.particles import ids_of
from femtolab.plugins.md.analysis.quantities import quantities
from femtolab.plugins.md.gui.overlay import as_image
from femtolab.plugins.md.gui.particle_view import ParticleView
from femtolab.plugins.md.gui.selection_bar import SelectionBar
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.rendering.annotation import Point
from femtolab.plugins.md.rendering.appearance import Appearance, Shot
from femtolab.plugins.md.rendering.camera import Camera
from femtolab.plugins.md.rendering.colouring import Colour
from femtolab.plugins.md.rendering.export import all_values
from femtolab.plugins.md.rendering.painter import is_category
from femtolab.plugins.md.rendering.reel import Reel
from femtolab.plugins.md.viewmodel import selection
from femtolab.plugins.md.viewmodel.easel import Easel, Shown, for_any_system
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem

_HINT = "Drag to turn, Shift-drag to move, scroll to zoom. Click for a particle's values, Ctrl-click for more"
_BAR_MS = 120  # the colour bar takes as long to draw as the particles, and need not keep their pace
_LOOKS = {"Along x": (180, 0), "Along y": (-90, 0), "From above": (-90, 90)}


class Viewer(QWidget):
    """Frames are read and drawn on a worker thread, and only the newest request is served."""

    #: A `Shown`, once it is on the screen.
    drawn = Signal(object)
    appearance_changed = Signal()
    #: The new `type_colours`.
    colours_changed = Signal(object)

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device
        self.appearance = Appearance()
        self.system: ViewedSystem | None = None
        self.shown: Shown | None = None
        #: The index of the frame that displacements are measured from.
        self.reference = 0
        #: As they are drawn, by the types' names.
        self.type_colours: dict[str, Colour] = {}
        self._wanted: Frame | int = 0
        self._afresh = False
        self.is_on_screen = False  #: any thread may ask
        self._just_restored = False
        self.canvas = ParticleView()
        self.selection_bar = SelectionBar(lambda: self.appearance)
        self.levels = LevelsControl(LevelSettings())
        self.timeline = Timeline()
        self._easel = Easel(self.levels.model)
        self.requests, self.rectangles = NewestRequest(self), NewestRequest(self)
        self._survey = JobRunner(self)
        self._bar_timer = QTimer(self, singleShot=True, interval=_BAR_MS)
        self._bar_timer.timeout.connect(self.levels.refresh)
        self._lay_out()
        self.timeline.pace_by(self.requests)
        self.timeline.add_keys(self.canvas)
        self.timeline.frame_changed.connect(self.show_frame)
        self.requests.result.connect(self._take)
        self.canvas.needs_picture.connect(self.redraw)
        self.canvas.picked.connect(self._pick)
        self.canvas.framed.connect(self._pick_rectangle)
        bar = self.selection_bar
        self.rectangles.result.connect(lambda ids: bar.set_text(selection.either(bar.text, ids)))
        bar.pick.toggled.connect(self.canvas.set_picking)
        bar.changed.connect(self.redraw)
        bar.appearance_edited.connect(lambda changes: self.edit_appearance(**changes))
        self.levels.changed.connect(self._levels_changed)
        self._survey.ended.connect(self._recolour)

    def _lay_out(self) -> None:
        self.colour_box = ComboBox()
        self.colour_box.setMinimumContentsLength(16)
        self.colour_box.setMaxVisibleItems(24)
        self.colour_box.activated.connect(self._choose_colour)
        self.view_menu, self.save_menu = QMenu(self), QMenu(self)
        self.view_menu.addAction("Reset (double click)", self.canvas.reset_camera)
        for title, (azimuth, elevation) in _LOOKS.items():
            self.view_menu.addAction(title, partial(self._move_camera, azimuth=azimuth, elevation=elevation))
        self.perspective = self.view_menu.addAction("Perspective")
        self.perspective.setCheckable(True)
        self.perspective.triggered.connect(lambda on: self._move_camera(perspective=on))
        self.view_menu.aboutToShow.connect(
            lambda: self.perspective.setChecked(self.canvas.camera.perspective)
        )
        strip = QHBoxLayout()
        strip.setContentsMargins(8, 3, 4, 3)
        strip.setSpacing(6)
        strip.addWidget(QLabel("Colour by"))
        strip.addWidget(self.colour_box)
        strip.addStretch(1)
        strip.addWidget(menu_button("View ", _HINT, self.view_menu))
        strip.addWidget(menu_button("Save ", "Save an image or a movie", self.save_menu))
        middle = QHBoxLayout()
        middle.addWidget(self.canvas, 1)
        middle.addWidget(self.levels)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(strip)
        column.addWidget(self.selection_bar)
        column.addLayout(middle, 1)
        column.addWidget(self.timeline)
        self.canvas.setStatusTip(_HINT)
        self.levels.hide()
        self.timeline.hide()

    def set_system(self, system: ViewedSystem, frame: Frame | None = None) -> None:
        """Show another system, on its first frame unless one is given."""
        before, self.system = self.system, system
        self._easel.cancel()
        self.rectangles.abandon()
        self._wanted = system.first if frame is None else frame
        if before is not None and not self._just_restored and not before.is_like(system):
            self.selection_bar.set_text("")
            self.reference = 0
            self.canvas.camera = self.canvas.camera.replace(zoom=1, pan=(0, 0))
            self.set_appearance(for_any_system(self._without_numbered_types()))
        self._just_restored = False
        with QSignalBlocker(self.timeline):
            self.timeline.set_count(0)
        self.timeline.hide()
        self._start_levels_anew()

    def show_frame(self, wanted: Frame | int) -> None:
        """A frame, or the index of one in the system's trajectory."""
        if wanted is not self._wanted:
            self._wanted = wanted
            self.redraw()

    def frames_arrived(self, count: int) -> None:
        self.timeline.set_count(count)
        self.timeline.setVisible(count > 1)

    def set_appearance(self, appearance: Appearance) -> None:
        before, self.appearance = self.appearance, appearance
        self.appearance_changed.emit()
        if appearance.wrap != before.wrap:
            self._easel.cancel()
        meanings = [(a.colour_by, a._criteria(), a.wrap == "nothing") for a in (before, appearance)]
        if meanings[0] == meanings[1]:
            self.redraw()
        else:
            self._start_levels_anew()

    def edit_appearance(self, **changes: Any) -> None:
        self.set_appearance(self.appearance.replace(**changes))

    def set_reference(self, index: int) -> None:
        self.reference = index
        self._start_levels_anew()

    def shot(self) -> Shot:
        background = theme.background()
        colour = background.red(), background.green(), background.blue()
        caption = self.system.caption if self.system else ""
        view = self.appearance, self.canvas.camera, self.canvas.pixel_size(), colour
        return Shot(*view, self.selection_bar.text or None, caption, legend=True)

    def redraw(self) -> None:
        if self.system is None or not self.isVisible():
            return
        draw = partial(self._easel.draw, self.device, self.system, self._wanted, self.shot(), self.reference)

        def work() -> tuple[Shown, QImage]:
            shown = draw(self._take_afresh())
            return shown, as_image(shown.picture.pixels)

        self.requests.submit(work)

    def showEvent(self, event: QShowEvent) -> None:
        self.is_on_screen = True
        self.redraw()

    def hideEvent(self, event: QHideEvent) -> None:
        self.is_on_screen = False

    def save_state(self) -> dict[str, Any]:
        return {
            "appearance": self.appearance.to_dict(),
            "camera": self.canvas.camera.to_dict(),
            "levels": self.levels.save_state(),
            "selection": self.selection_bar.text,
            "analyse_selection": self.selection_bar.analyse.isChecked(),
            "reference": self.reference,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self._just_restored = True
        self.set_appearance(Appearance.from_dict(state.get("appearance", {}), "appearance"))
        self.canvas.set_camera(Camera.from_dict(state.get("camera", {}), "camera"))
        self.levels.restore_state(state.get("levels", {}))
        self.selection_bar.set_text(str(state.get("selection", "")))
        self.selection_bar.analyse.setChecked(bool(state.get("analyse_selection")))
        self.reference = max(int(state.get("reference", 0)), 0)

    def release(self) -> None:
        """Stop reading, so that the system's trajectory can be closed."""
        self.system = None
        self.timeline.pause()
        self._easel.cancel()
        self._survey.close()
        self.rectangles.close()
        self.requests.close()

    def _take_afresh(self) -> bool:
        afresh, self._afresh = self._afresh, False
        return afresh

    def _without_numbered_types(self) -> Appearance:
        """Oxygen keeps its colour from file to file, but type 1 of one file is nothing to another."""
        colours = {name: c for name, c in self.appearance.type_colours.items() if not name.isdecimal()}
        return self.appearance.replace(type_colours=colours, type_radii={})

    def _take(self, answer: tuple[Shown, QImage]) -> None:
        shown, image = answer
        if shown.system is not self.system:
            return
        self.shown = shown
        self.canvas.show_picture(shown.picture, image, shown.annotation)
        self._list_quantities(quantities(shown.frame), shown.shot.appearance.colour_by)
        self.levels.setVisible(shown.levels is not None)
        if shown.levels is not None:
            self.levels.set_title(shown.stage.legend.title)
            if not self._bar_timer.isActive():
                self._bar_timer.start()
        is_empty = shown.shot.highlighted and not len(shown.selected)
        self.canvas.show_notes("No particle matches" if is_empty else shown.card, shown.problem)
        self.selection_bar.follow(shown)
        colours = dict(zip(shown.frame.type_names, shown.stage.scale.colours, strict=True))
        if colours != self.type_colours:
            self.type_colours = colours
            self.colours_changed.emit(colours)
        self.drawn.emit(shown)

    def _list_quantities(self, titles: dict[str, str], current: str) -> None:
        box = self.colour_box
        if [box.itemText(row) for row in range(box.count())] != list(titles.values()):
            box.clear()
            for name, title in titles.items():
                box.addItem(title, name)
        chosen = self.appearance.colour_by if self.appearance.colour_by in titles else current
        if box.currentData() != chosen:
            box.setCurrentIndex(box.findData(chosen))

    def _choose_colour(self) -> None:
        settings = self.levels.model.settings
        if settings.mode == "locked" and self.colour_box.currentData() != self.appearance.colour_by:
            self.levels.model.settings = settings.replace(mode="minmax")  # the limits were another quantity's
        self.set_appearance(self.appearance.replace(colour_by=self.colour_box.currentData()))

    def _move_camera(self, **changes: Any) -> None:
        self.canvas.set_camera(self.canvas.camera.replace(**changes))

    def _pick(self, row: int | None, is_added: bool) -> None:
        bar, shown = self.selection_bar, self.shown
        if row is not None and shown is not None:
            own_id = int(ids_of(shown.frame)[row])
            bar.set_text(selection.toggled(bar.text if is_added else "", own_id, row in shown.selected))
        elif not is_added:
            bar.set_text("")

    def _pick_rectangle(self, corner: Point, opposite: Point) -> None:
        if (shown := self.shown) is not None:
            inside = partial(shown.picture.particles_in, corner, opposite)
            self.rectangles.submit(lambda: selection.of_rows(shown.frame, inside()))

    def _start_levels_anew(self) -> None:
        self._survey.cancel()
        self.levels.model.reset()
        self._afresh = True
        self._levels_changed()

    def _levels_changed(self) -> None:
        system, appearance, reference = self.system, self.appearance, self.reference
        is_scaled = system is not None and not is_category(appearance.colour_by, system.first)
        if (
            system
            and (frames := system.trajectory) is not None
            and is_scaled
            and self.levels.model.needs_survey
        ):

            def values() -> Any:
                first = Reel(frames).take(min(reference, len(frames) - 1), appearance.replace(trail=0))[0]
                return all_values(self.device, frames, range(len(frames)), first, appearance)

            self._survey.start(self.levels.model.survey(values))
        else:
            self._survey.cancel()
        self.redraw()

    def _recolour(self) -> None:
        self._afresh = True
        self.redraw()
