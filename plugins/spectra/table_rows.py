"""The rows of a large table, filled by other threads while Python prepares the next ones."""

import mmap
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

_THREADS = 8
_TOUCHED_BYTES, _COPIED_BYTES = 2**25, 2**23


class TableRows:
    """The first write to fresh memory takes longer than a GPU does to compute it, so that is done ahead.

    Each task is a few long calls of NumPy, because a thread waits for the interpreter after every call.
    """

    def __init__(self, values: np.ndarray) -> None:
        threads = min(_THREADS, os.cpu_count() or 1)
        self._values, self._part = values, max(_TOUCHED_BYTES // values[0].nbytes, 1)
        self._touching, self._copying = ThreadPoolExecutor(threads), ThreadPoolExecutor(threads)
        self._touched = [
            self._touching.submit(_touch, values[first : first + self._part])
            for first in range(0, len(values), self._part)
        ]

    def __getitem__(self, number: int) -> np.ndarray:
        self._touched[number // self._part].result()
        return self._values[number]

    def fill(self, numbers: Sequence[int], rows: np.ndarray, factors: Sequence[float]) -> list[Future]:
        """The tasks that store each of `rows` times its factor. They overwrite `rows`."""
        scale = np.array(factors, np.float32 if min(factors) > 1e-37 else np.float64)[:, None]
        count = max(_COPIED_BYTES // rows[0].nbytes, 1)
        parts = [slice(first, first + count) for first in range(0, len(rows), count)]
        return [self._copying.submit(self._store, numbers[part], rows[part], scale[part]) for part in parts]

    def close(self) -> None:
        self._copying.shutdown()
        self._touching.shutdown(cancel_futures=True)

    def _store(self, numbers: Sequence[int], rows: np.ndarray, scale: np.ndarray) -> None:
        rows *= scale
        for number in numbers:
            self._touched[number // self._part].result()
        self._values[numbers] = rows


def _touch(rows: np.ndarray) -> None:
    rows.reshape(-1)[:: mmap.PAGESIZE // rows.itemsize] = 0
