"""A frame's particles by type, counted, sorted and sent to the device once for all frames that are alike."""

from copy import copy
from functools import cached_property

import numpy as np
import pyopencl as cl

from femtolab.plugins.md.analysis.geometry import Species
from femtolab.plugins.md.analysis.kernels import Kernels
from femtolab.plugins.md.model.device_frame import SentFrame
from femtolab.plugins.md.model.frame import Frame, Integers, Reals

_RUN = 1024


class Lineup:
    """The particles of each type together, cut into runs of one type. `known` types keep their numbers."""

    def __init__(self, kernels: Kernels, frame: Frame, known: Species | None) -> None:
        self._kernels, self._given, self._names = kernels, frame.types.copy(), frame.type_names
        self._shared = frame.types
        self.species = copy(known) if known else Species(frame)
        self.species.admit(frame)
        types = self.species.of(frame)
        self.types = self._given if types is frame.types else types
        self.counts = np.bincount(self.types, minlength=len(self.species))
        #: The first run of each type, and then the number of runs.
        self.type_starts = np.append(0, np.cumsum(-(-self.counts // _RUN)))
        self.runs = int(self.type_starts[-1])

    def fits(self, frame: Frame) -> bool:
        is_known = isinstance(frame, SentFrame) and frame.types is self._shared  # no script can change those
        return frame.type_names == self._names and (is_known or np.array_equal(frame.types, self._given))

    @cached_property
    def order(self) -> Integers:
        """The particles' rows, type after type."""
        return np.argsort(self.types.astype(np.int8), kind="stable")

    @cached_property
    def slots(self) -> Integers:
        """Each row's place in that order."""
        slots = np.empty(len(self.types), np.int32)
        slots[self.order] = np.arange(len(slots), dtype=np.int32)
        return slots

    @cached_property
    def run_types(self) -> Integers:
        return np.repeat(np.arange(len(self.counts)), np.diff(self.type_starts))

    @cached_property
    def gather(self) -> Reals:
        """(types, runs); multiplying by it adds up the runs of each type."""
        return (self.run_types == np.arange(len(self.counts))[:, None]).astype(np.float64)

    @cached_property
    def types_buffer(self) -> cl.Buffer:
        return self._kernels.upload("types", self.types, np.int32)

    @cached_property
    def order_buffer(self) -> cl.Buffer | None:
        """None if there is only one type."""
        return self._kernels.upload("order", self.order, np.int32) if len(self.counts) > 1 else None

    @cached_property
    def runs_buffer(self) -> cl.Buffer:
        """Where each run begins and ends."""
        kinds, ends = self.run_types, np.cumsum(self.counts)
        starts = (ends - self.counts)[kinds] + _RUN * (np.arange(self.runs) - self.type_starts[kinds])
        bounds = np.column_stack([starts, np.minimum(starts + _RUN, ends[kinds])])
        return self._kernels.upload("runs", bounds, np.int32)

    @cached_property
    def type_starts_buffer(self) -> cl.Buffer:
        return self._kernels.upload("type starts", self.type_starts, np.int32)
