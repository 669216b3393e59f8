"""The widget that shows a picture of particles and turns the pointer's moves into a camera."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QFrame, QWidget

from femtolab.gui import theme
from femtolab.plugins.md.gui.overlay import Overlay
from femtolab.plugins.md.rendering.camera import Camera
from femtolab.plugins.md.rendering.renderer import MAX_SIDE, Picture

_DEGREES_PER_PIXEL = 0.4
_ZOOM_PER_NOTCH = 1.15


class ParticleView(QWidget):
    #: The camera, the size, the screen or the palette has changed.
    needs_picture = Signal()
    #: A particle's index, or None for a click beside them all.
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.camera = Camera()
        self.picture: Picture | None = None
        self._image = QImage()
        self._overlay: Overlay | None = None
        self._pointer: QPointF | None = None
        self._dragged = False
        self.setMinimumSize(200, 160)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Particles")
        self.card = theme.plain_label(wrap=False)
        self.card.setParent(self)
        self.card.setFrameShape(QFrame.Shape.StyledPanel)
        self.card.setAutoFillBackground(True)
        self.card.setMargin(6)
        self.card.hide()

    def pixel_size(self) -> tuple[int, int]:
        size = self.size() * self.devicePixelRatioF()
        size *= min(1, MAX_SIDE / max(size.width(), size.height()))
        return size.width(), size.height()

    def show_picture(self, picture: Picture, image: QImage, overlay: Overlay) -> None:
        self.picture, self._image, self._overlay = picture, image, overlay
        self.update()

    def show_card(self, text: str) -> None:
        """The picked particle's values; no text hides them."""
        self.card.setText(text)
        self.card.setVisible(bool(text))
        self.card.adjustSize()
        self.card.move(self.width() - self.card.width() - 8, 34)

    def set_camera(self, camera: Camera) -> None:
        self.camera = camera
        self.needs_picture.emit()

    def reset_camera(self) -> None:
        self.set_camera(Camera(perspective=self.camera.perspective))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.background())
            if self._overlay is not None:
                painter.drawImage(self._picture_area(), self._image)
                self._overlay.paint(painter, QSizeF(self.size()))

    def _picture_area(self) -> QRectF:
        """The whole widget, except while a picture of its new size is on the way."""
        scale = min(self.width(), self.height()) / min(self._image.width(), self._image.height())
        area = QRectF(QPointF(), QSizeF(self._image.size()) * scale)
        area.moveCenter(QRectF(self.rect()).center())
        return area

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.show_card(self.card.text())
        self.needs_picture.emit()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.DevicePixelRatioChange):
            self.needs_picture.emit()
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pointer, self._dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pointer is None:
            return
        moved = event.position() - self._pointer
        if not self._dragged and moved.manhattanLength() < QApplication.startDragDistance() / 2:
            return
        self._pointer, self._dragged = event.position(), True
        is_flat = self._overlay is not None and self._overlay.frame.dimensions == 2
        if is_flat or event.modifiers() or event.buttons() != Qt.MouseButton.LeftButton:
            self.set_camera(self.camera.panned(*self._in_half_sides(moved)))
        else:
            self.set_camera(
                self.camera.orbited(moved.x() * _DEGREES_PER_PIXEL, moved.y() * _DEGREES_PER_PIXEL)
            )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        was_click = self._pointer is not None and not self._dragged
        self._pointer = None
        if was_click and self.picture is not None and event.button() == Qt.MouseButton.LeftButton:
            area = self._picture_area()
            pixel = (event.position() - area.topLeft()) * (self._image.width() / area.width())
            self.picked.emit(self.picture.particle_at(pixel.x(), pixel.y()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(None)
        self.reset_camera()

    def wheelEvent(self, event: QWheelEvent) -> None:
        about = self._in_half_sides(event.position() - QRectF(self.rect()).center())
        self.set_camera(self.camera.zoomed(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120), about))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.text() in ("+", "=", "-"):
            self.set_camera(self.camera.zoomed(_ZOOM_PER_NOTCH ** (-1 if event.text() == "-" else 1)))
        elif event.key() == Qt.Key.Key_Escape:
            self.picked.emit(None)
        else:
            super().keyPressEvent(event)

    def _in_half_sides(self, offset: QPointF) -> tuple[float, float]:
        half_side = min(self.width(), self.height()) / 2
        return offset.x() / half_side, offset.y() / half_side
