"""Reading the next frames while the present one is being worked on."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.trajectory.base import Trajectory

#: A smaller frame is read in less time than it takes to pass it between threads.
_LEAST_PARTICLES = 2**14
#: Of the frames that are read ahead, together.
_MOST_PARTICLES = 2**23


def read_ahead(
    trajectory: Trajectory,
    indices: Iterable[int],
    fields: Collection[str] | None,
    prepare: Callable[[Frame], Frame] = lambda frame: frame,
) -> Generator[tuple[int, Frame], None, None]:
    """Each index with its frame. One that cannot be read raises its error only when its turn comes.

    Of the images, velocities, forces and extras, those that are not among `fields` may be left out. A frame
    that is read on another thread goes through `prepare` there.
    """

    def read(index: int) -> Frame:
        return prepare(trajectory._frame_with(index, fields))

    indices, ahead = iter(indices), 0
    for index in indices:
        frame = trajectory._frame_with(index, fields)
        if len(frame) >= _LEAST_PARTICLES:
            ahead = min(_MOST_PARTICLES // len(frame), trajectory._readers + 1)
        yield index, frame
        del frame
        if ahead:
            break
    else:
        return
    threads = ThreadPoolExecutor(trajectory._readers, "reader")
    coming: deque[tuple[int, Future[Frame]]] = deque()
    try:
        while True:
            for index in islice(indices, ahead + 1 - len(coming)):
                coming.append((index, threads.submit(read, index)))
            if not coming:
                return
            index, reading = coming.popleft()
            yield index, reading.result()
    finally:
        threads.shutdown(cancel_futures=True)
