"""Generators that yield progress and return their result, so that `yield from` can nest them."""

from collections.abc import Generator, Iterator
from typing import TypeVar

from femtolab.jobs import Progress

T = TypeVar("T")


def returned(steps: Generator[Progress, None, T]) -> T:
    """Run to the end on this thread."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def with_result(steps: Generator[Progress, None, T]) -> Iterator[Progress | T]:
    """As a job, whose last item is the result."""
    yield (yield from steps)
