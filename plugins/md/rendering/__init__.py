"""Pictures and movies of frames, drawn with OpenCL. Nothing here needs Qt."""

from typing import TYPE_CHECKING

from femtolab.lazy import exports

if TYPE_CHECKING:
    from femtolab.plugins.md.rendering.camera import Camera as Camera
    from femtolab.plugins.md.rendering.export import save_image as save_image
    from femtolab.plugins.md.rendering.export import save_movie as save_movie
    from femtolab.plugins.md.rendering.painter import Shot as Shot
    from femtolab.plugins.md.rendering.painter import draw as draw
    from femtolab.plugins.md.rendering.renderer import Picture as Picture
    from femtolab.plugins.md.rendering.scene import Appearance as Appearance

__getattr__, __all__ = exports(
    __name__,
    {
        "camera": ["Camera"],
        "export": ["save_image", "save_movie"],
        "painter": ["Shot", "draw"],
        "renderer": ["Picture"],
        "scene": ["Appearance"],
    },
)
