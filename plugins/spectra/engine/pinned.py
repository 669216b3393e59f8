"""Host arrays that a GPU writes into directly, without the driver's extra copy."""

import weakref

import numpy as np

from femtolab.compute import WorkQueue

_BLOCKS = 4
BLOCK_VALUES = 2**19


class PinnedArrays:
    """Lends out a few blocks of page-locked memory. One comes back when its array has been dropped."""

    def __init__(self, work: WorkQueue) -> None:
        self._work = work
        self._blocks: list[tuple[memoryview, weakref.ref[np.ndarray]]] = []
        self._staging: dict[int, np.ndarray] = {}

    def staging(self, number: int, size: int) -> np.ndarray:
        """A block of float32 that stays here, for results that are copied on at once."""
        if len(self._staging.get(number, ())) < size:
            self._staging[number] = self._work.page_locked(size, np.float32)
        return self._staging[number]

    def empty(self, size: int) -> np.ndarray:
        """float32. It is ordinary memory if it is large, or all blocks are lent."""
        if size > BLOCK_VALUES:
            return np.empty(size, np.float32)
        for index, (_, lent) in enumerate(self._blocks):
            if lent() is None:
                block = self._blocks.pop(index)[0]
                break
        else:
            if len(self._blocks) == _BLOCKS:
                return np.empty(size, np.float32)
            block = self._work.page_locked(BLOCK_VALUES, np.float32).data
        # Made from a memoryview, it is the base of its own slices, and so outlives them all.
        array = np.frombuffer(block, np.float32, size)
        self._blocks.append((block, weakref.ref(array)))
        return array
