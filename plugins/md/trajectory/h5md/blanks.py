"""Files that hold nothing yet. The replicas of an ensemble have the same, so it is made once and copied."""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import Self

import h5py
import numpy as np

from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.trajectory.h5md.checksums import Contents
from femtolab.plugins.md.trajectory.h5md.columns import Form, frame_columns, scalar_columns
from femtolab.plugins.md.trajectory.h5md.layout import Layout, create_structure

_MOST_PARTICLES = 20_000
_MOST_KEPT = 4
_kept: OrderedDict[bytes, "Blank"] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True)
class Blank:
    """All of a new file but its metadata."""

    contents: Contents
    frames: dict[str, str]  #: as `frame_columns` gives them
    scalars: dict[str, str]
    image: bytes = b""  #: of the closed file
    forms: dict[str, Form] = field(default_factory=dict)  #: by path, once a copy has been opened

    @classmethod
    def made_in(cls, file: h5py.File, first: Frame, layout: Layout) -> Self:
        create_structure(file, first, layout)
        frames, scalars = frame_columns(file), scalar_columns(file)
        return cls(Contents.create(file, [*frames.values()], [*scalars.values()]), frames, scalars)

    def keep(self, key: bytes, image: bytes) -> None:
        with _lock:
            _kept[key] = replace(self, image=image)
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)


def blank_key(first: Frame, layout: Layout) -> bytes | None:
    """A digest of all that `create_structure` looks at. None for a file that is too large to keep."""
    if len(first) > _MOST_PARTICLES:
        return None
    box = first.box and first.box.periodic
    facts = layout, first.positions.shape, first.type_names, first.time is None, box, first.first_molecule
    digest = hashlib.sha256(repr(facts).encode())
    fixed = {"": first.ids, "/types": first.types, "/masses": first.masses, **first.extras}
    for name, values in (*fixed.items(), *vars(first.topology).items()):
        array = np.ascontiguousarray(() if values is None else values)
        digest.update(repr((name, values is None, array.dtype, array.shape)).encode() + array.tobytes())
    return digest.digest()


def kept_blank(key: bytes | None) -> Blank | None:
    return _kept.get(key) if key else None
