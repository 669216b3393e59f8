"""Telling a file's format from its content."""

from pathlib import Path

import h5py

from femtolab.errors import FemtolabError, InputError
from femtolab.plugins.md.trajectory.base import DAMAGE, Trajectory
from femtolab.plugins.md.trajectory.h5md import H5mdTrajectory


def is_trajectory(path: str | Path) -> bool:
    return h5py.is_hdf5(path)


def open_trajectory(path: str | Path) -> Trajectory:
    try:
        return H5mdTrajectory(Path(path))
    except FemtolabError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} cannot be read: {error}") from error
