"""Boxes of indices, and how a large one is cut into blocks that fit in memory."""

import math
from collections.abc import Iterator, Sequence

from femtolab.errors import InputError

#: One range of step 1 for each axis.
Region = tuple[range, ...]

_MOST_GRAINS = 8192  # HDF5 needs kilobytes for each chunk that one read touches


def whole(shape: Sequence[int]) -> Region:
    return tuple(map(range, shape))


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(map(len, region))


def size_of(region: Region) -> int:
    return math.prod(shape_of(region))


def slices(region: Region, inside: Region | None = None) -> tuple[slice, ...]:
    """The index of `region` in the whole array, or in an array that holds only `inside`."""
    origin = [0] * len(region) if inside is None else [axis.start for axis in inside]
    return tuple(slice(axis.start - o, axis.stop - o) for axis, o in zip(region, origin, strict=True))


def contains(outer: Region, inner: Region) -> bool:
    return all(o.start <= i.start and i.stop <= o.stop for o, i in zip(outer, inner, strict=True))


def rounded_out(region: Region, grain: Sequence[int], shape: Sequence[int]) -> Region:
    return tuple(
        range(axis.start // step * step, min(size, -(-axis.stop // step) * step))
        for axis, step, size in zip(region, grain, shape, strict=True)
    )


def blocks(
    region: Region, grain: Sequence[int], most_values: int, fortran: bool = False, chunked: bool = False
) -> Iterator[Region]:
    """Blocks that cover `region`, in storage order. Their borders are multiples of `grain`."""
    if size_of(region) == 0:
        return
    steps, grains = list(grain), 1
    fastest_first = list(range(len(region)) if fortran else reversed(range(len(region))))
    starts = [axis.start // step * step for axis, step in zip(region, grain, strict=True)]
    for axis in fastest_first:
        others = math.prod(min(steps[a], len(region[a])) for a in fastest_first if a != axis)
        room = most_values // (others * grain[axis])
        if chunked:
            room = min(room, _MOST_GRAINS // grains)
        count = max(1, min(room, -(-(region[axis].stop - starts[axis]) // grain[axis])))
        steps[axis], grains = count * grain[axis], grains * count
    corners = [range(start, axis.stop, step) for start, axis, step in zip(starts, region, steps, strict=True)]
    for number in range(size_of(tuple(corners))):
        block = list(region)
        for axis in fastest_first:
            number, place = divmod(number, len(corners[axis]))
            start = corners[axis][place]
            block[axis] = range(max(start, region[axis].start), min(start + steps[axis], region[axis].stop))
        yield tuple(block)


def parse(text: str | None, shape: Sequence[int]) -> Region:
    """An index as NumPy writes it, without steps: "0:100, :, 5". Axes that are left out are whole."""
    parts = [part.strip() for part in (text or "").strip("[]() ").removesuffix(",").split(",")]
    parts = [] if parts == [""] else parts
    if "..." in parts:
        at = parts.index("...")
        parts[at : at + 1] = [":"] * (len(shape) - len(parts) + 1)
    if len(parts) > len(shape):
        raise InputError(f"The region '{text}' has {len(parts)} axes, and the array has {len(shape)}.")
    parts += [":"] * (len(shape) - len(parts))
    return tuple(
        _parse_axis(part, axis, size) for axis, (part, size) in enumerate(zip(parts, shape, strict=True))
    )


def _parse_axis(text: str, axis: int, size: int) -> range:
    try:
        if ":" not in text:
            index = range(size)[int(text)]
            return range(index, index + 1)
        start, stop = (int(end) if end.strip() else None for end in text.split(":"))
    except IndexError:
        raise InputError(f"Index {text} is outside axis {axis}, which has {size} elements.") from None
    except ValueError:
        raise InputError(f"'{text}' is neither an index nor START:STOP (steps are not supported).") from None
    chosen = range(size)[start:stop]
    if size and not chosen:
        raise InputError(f"'{text}' selects nothing of axis {axis}, which has {size} elements.")
    return chosen
