"""Draws a scene with OpenCL."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from femtolab.compute import Device, allocate, read_source
from femtolab.errors import InputError
from femtolab.plugins.md.rendering.appearance import WHITE
from femtolab.plugins.md.rendering.camera import NEAREST, Camera, Projection
from femtolab.plugins.md.rendering.colouring import Colour
from femtolab.plugins.md.rendering.scene import Scene
from femtolab.plugins.md.rendering.turns import turn_at

MAX_SIDE = 8192
_GROUP = 64
_MARGIN = 80
_ROD_SHARE = 0.33  # of the typical sphere's radius
_EMPTY = {"depths": np.array([1e30], np.float32), "owners": np.array([2**31 - 1], np.int32)}  # as in span.cl
_KERNELS = (
    "project_particles",
    "project_bonds",
    "project_rods",
    "rasterise",
    "light",
    "finish",
    "draw_outline",
)


@dataclass(frozen=True, eq=False)
class Picture:
    """A drawn frame. `save_image` writes its `pixels` to a file.

    Args:
        pixels: (height, width, 4): red, green, blue and 255; the top row is first.
        particles: (height, width): the particle seen at each pixel, or -1.
    """

    pixels: NDArray[np.uint8]
    particles: NDArray[np.int32]
    _view: tuple[Scene, Projection] | None = field(default=None, init=False, repr=False)

    def particle_at(self, x: float, y: float) -> int | None:
        """The index of the particle that is seen at a point, or None.

        Args:
            x: Pixels from the left edge.
            y: Pixels from the top.
        """
        height, width = self.particles.shape
        found = int(self.particles[int(y), int(x)]) if 0 <= x < width and 0 <= y < height else -1
        return found if found >= 0 else None

    def particles_in(self, corner: tuple[float, float], opposite: tuple[float, float]) -> NDArray[np.intp]:
        """The indices of the drawn particles whose centres lie in a rectangle, even behind others.

        Args:
            corner: One corner, in pixels from the left edge and from the top.
            opposite: The corner across from it.
        """
        if self._view is None:
            raise InputError("Only a picture that `draw` gave knows where its particles are.")
        scene, projection = self._view
        positions, is_drawn = scene.drawn()
        (left, top), (right, bottom) = np.sort([corner, opposite], axis=0)
        x, y, _ = projection.project(positions).T
        is_drawn &= positions @ projection.axes[2] > (2 * NEAREST - 1) * projection.distance
        inside = is_drawn & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        return np.flatnonzero(inside.reshape(-1, max(scene.particles, 1)).any(axis=0))


class Renderer:
    """Keeps its buffers from one picture to the next. Use it from one thread at a time.

    `bands` chooses the kernel shape for CPUs; by default it follows the device.
    """

    def __init__(self, device: Device, bands: bool | None = None) -> None:
        self.device = device
        self._bands = not device.is_gpu if bands is None else bands
        device.require("md-pictures")
        source = read_source(__file__, "span.cl", "project.cl", "rasterise.cl", "shade.cl")
        program = device.build(source, {"BANDS": self._bands, "MARGIN": _MARGIN})
        self._kernels = {name: program.kernel(name) for name in _KERNELS}
        self._largest_team = device.largest_group(self._kernels["draw_outline"])
        self._typed: set[str] = set()
        self._queue = device.new_queue()
        self._buffers: dict[str, cl.Buffer] = {}
        self._uploaded: Scene | None = None

    def draw(
        self, scene: Scene, camera: Camera, size: tuple[int, int], background: Colour = WHITE
    ) -> Picture:
        """`size` is the width and the height in pixels."""
        with turn_at(self.device):
            return self._draw(scene, camera, size, background)

    def _draw(self, scene: Scene, camera: Camera, size: tuple[int, int], background: Colour) -> Picture:
        width, height = size
        if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
            raise InputError(f"A picture's sides are 1 to {MAX_SIDE} pixels, not {width} by {height}.")
        projection = Projection(camera, scene.radius, scene.dimensions, size)
        stride = _round_up(width + _MARGIN, 16)
        pixels, particles = np.empty((height, stride, 4), np.uint8), np.empty((height, stride), np.int32)
        canvas = np.int32(width), np.int32(height), np.int32(stride)
        for name in ("depths", "owners", "lit", "pixels"):
            self._reserve(name, 4 * stride * height)
        reach = max(scene.typical_radius * projection.pixels_per_length, 2.5)
        self._upload_scene(scene)
        self._upload(view=_view_rows(scene, projection), outline=_outline_on_screen(scene, projection))
        ink = _packed((110, 116, 125) if sum(background) > 384 else (165, 171, 180))
        # A run may wait for as long as this is held, so it covers the kernels and not the copies.
        with self.device.lease.shared():
            self._project(scene)
            self._rasterise(scene, canvas, reach)
            group = (1 if self._bands else _GROUP, 1)
            grid = (1 if self._bands else _round_up(width, _GROUP), height)
            self._launch(
                "light", grid, group, *canvas, np.int32(len(scene.positions)), "shapes", "tips", "ends",
                "colours", "depths", "owners", np.float32(reach), _packed(background), "lit",
            )  # fmt: skip
            self._launch("finish", grid, group, *canvas, "lit", "pixels")
            team = (1 if self._bands else min(256, self._largest_team),)
            self._launch(
                "draw_outline", team, team, *canvas, np.int32(len(scene.outline)), "outline", "view",
                np.float32(max(1.2, min(size) / 450)), ink, "depths", "pixels",
            )  # fmt: skip
            self._queue.finish()
        cl.enqueue_copy(self._queue, particles, self._buffers["owners"])
        cl.enqueue_copy(self._queue, pixels, self._buffers["pixels"])
        if len(scene.positions) > scene.particles:
            np.fmod(particles, scene.particles, out=particles)
        picture = Picture(pixels[:, :width], particles[:, :width])
        object.__setattr__(picture, "_view", (scene, projection))
        return picture

    def _upload_scene(self, scene: Scene) -> None:
        particles, rods = len(scene.positions), scene.bonds.size + len(scene.rods.owners)
        if scene is not self._uploaded:
            self._uploaded = None
            self._upload(positions=scene.positions, radii=scene.radii, colours=scene.colours)
            self._upload(ends=np.concatenate([scene.bonds.ravel(), scene.rods.owners]), rods=scene.rods.ends)
            self._reserve("shapes", 16 * (particles + rods))
            self._reserve("tips", 16 * rods)
            self._uploaded = scene

    def _project(self, scene: Scene) -> None:
        particles, halves = len(scene.positions), scene.bonds.size
        self._each(
            "project_particles", particles, np.int32(particles), "positions", "radii", "view", "shapes"
        )
        self._each(
            "project_bonds", halves, np.int32(halves), np.int32(particles), "ends", "positions",
            np.float32(_ROD_SHARE * scene.typical_radius), "view", "shapes", "tips",
        )  # fmt: skip
        self._each(
            "project_rods", len(scene.rods.owners), np.int32(len(scene.rods.owners)), np.int32(halves),
            np.int32(particles), "ends", "positions", "rods", "view", "shapes", "tips",
        )  # fmt: skip

    def _rasterise(self, scene: Scene, canvas: tuple[np.int32, ...], reach: float) -> None:
        particles = len(scene.positions)
        count = particles + scene.bonds.size + len(scene.rods.owners)
        arguments = np.int32(count), np.int32(particles), "shapes", "tips", *canvas, "depths", "owners"
        if self._bands:
            self._launch("rasterise", (min(4 * self.device.cl.max_compute_units, 64),), (1,), *arguments)
            return
        for name, empty in _EMPTY.items():
            cl.enqueue_fill_buffer(self._queue, self._buffers[name], empty, 0, 4 * int(canvas[1] * canvas[2]))
        lanes = int(np.clip(reach**2 / 2, 1, max(min(1024, 2**26 // max(count, 1)), 1)))
        for depths_known in (0, 1):
            self._each("rasterise", count * lanes, *arguments, np.int32(lanes), np.int32(depths_known))

    def _each(self, kernel: str, count: int, *arguments: Any) -> None:
        if count:
            self._launch(kernel, (_round_up(count, _GROUP),), (_GROUP,), *arguments)

    def _launch(self, name: str, grid: tuple[int, ...], group: tuple[int, ...], *arguments: Any) -> None:
        """An argument that is text names a buffer."""
        kernel = self._kernels[name]
        if name not in self._typed:  # pyopencl is much slower with scalars whose types it has to find out
            kernel.set_scalar_arg_dtypes([a.dtype if isinstance(a, np.generic) else None for a in arguments])
            self._typed.add(name)
        kernel(self._queue, grid, group, *(self._buffers[a] if isinstance(a, str) else a for a in arguments))

    def _upload(self, **arrays: NDArray[Any]) -> None:
        for name, array in arrays.items():
            self._reserve(name, array.nbytes)
            if array.size:
                cl.enqueue_copy(self._queue, self._buffers[name], np.ascontiguousarray(array))

    def _reserve(self, name: str, size: int) -> None:
        size = max(size, 256)
        if name in self._buffers and size <= self._buffers[name].size <= 4 * size:
            return
        self._buffers[name] = allocate(self.device, size, "Draw a smaller picture.")


def _outline_on_screen(scene: Scene, projection: Projection) -> NDArray[np.float32]:
    ends = np.zeros((2 * len(scene.outline), 4), np.float32)
    ends[:, :3] = projection.project(scene.outline.reshape(-1, 3) - scene.focus)
    return ends


def _view_rows(scene: Scene, projection: Projection) -> NDArray[np.float32]:
    """The rows that project.cl names."""
    lens = [projection.pixels_per_length, projection.distance, projection.perspective]
    rows = np.zeros((15, 4), np.float32)
    rows[:13, :3] = np.vstack(
        [projection.axes, lens, scene.edges, np.linalg.inv(scene.edges), scene.slab, scene.periodic]
    )
    rows[13, 0], rows[14, :3] = scene.wraps, scene.focus
    rows[:2, 3] = projection.centre
    return rows


def _packed(colour: Colour) -> np.int32:
    return np.int32(colour[0] | colour[1] << 8 | colour[2] << 16)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
