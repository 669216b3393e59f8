"""Reading, recording and converting trajectories."""

from typing import TYPE_CHECKING

from femtolab.lazy import exports

if TYPE_CHECKING:
    from femtolab.plugins.md.trajectory.base import Observable as Observable
    from femtolab.plugins.md.trajectory.base import Trajectory as Trajectory
    from femtolab.plugins.md.trajectory.conversion import convert as convert
    from femtolab.plugins.md.trajectory.formats import is_trajectory as is_trajectory
    from femtolab.plugins.md.trajectory.formats import open_trajectory as open_trajectory

__getattr__, __all__ = exports(
    __name__,
    {
        "base": ["Observable", "Trajectory"],
        "conversion": ["convert"],
        "formats": ["is_trajectory", "open_trajectory"],
    },
)
