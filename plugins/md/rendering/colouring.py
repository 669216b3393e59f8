"""The colours of types, structures and other categories. Views, legends and plots all take them from here."""

import colorsys
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.analysis.quantities import STRUCTURES
from femtolab.plugins.md.model.frame import Integers

Colour = tuple[int, int, int]

CATEGORIES = ("type", "molecule", "structure", "cluster")
GREY, _NEUTRAL = (176, 178, 184), (111, 123, 140)
STRUCTURE_COLOURS = dict(
    zip(STRUCTURES, (GREY, (60, 190, 110), (232, 84, 70), (80, 120, 240), (236, 190, 40)), strict=True)
)
# Okabe and Ito's hues, which stay distinct under colour blindness, lightened to allow for shading.
_FIRST_HUES = "3e98d8 f0a614 18b084 d480ae de6414 d8c83c 82c4ec 8c64d2"
_LIKE_ELEMENTS = (0, 4)  # nitrogen's and oxygen's
_GOLDEN = (5**0.5 - 1) / 2
#: Jmol's, by atomic number, with a softer nitrogen and oxygen.
_ELEMENT_HUES = """
    ffffff d9ffff cc80ff c2ff00 ffb5b5 808080 3c5cf0 f03028 90e050 b3e3f5 ab5cf2 8aff00
    bfa6a6 f0c8a0 ff8000 ffff30 1ff01f 80d1e3 8f40d4 3dff00 e6e6e6 bfc2c7 a6a6ab 8a99c7
    9c7ac7 e06633 f090a0 50d050 c88033 7d80b0 c28f8f 668f8f bd80e3 ffa100 a62929 5cb8d1
    702eb0 00ff00 94ffff 94e0e0 73c2c9 54b5b5 3b9e9e 248f8f 0a7d8c 006985 c0c0c0 ffd98f
    a67573 668080 9e63b5 d47a00 940094 429eb0 57178f 00c900 70d4ff ffffc7 d9ffc7 c7ffc7
    a3ffc7 8fffc7 61ffc7 45ffc7 30ffc7 1fffc7 00ff9c 00e675 00d452 00bf38 00ab24 4dc2ff
    4da6ff 2194d6 267dab 266696 175487 d0d0e0 ffd123 b8b8d0 a6544d 575961 9e4fb5 ab5c00
    754f45 428296 420066 007d00 70abfa 00baff 00a1ff 008fff 0080ff 006bff 545cf2 785ce3
"""
_DARKEST, _LIGHTEST = 70, 208  # so that a colour shows on light and dark backgrounds, as a curve too
_UNLIKE = 125  # the distance between colours that thin curves need


def from_hex(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


@cache
def _hues() -> tuple[Colour, ...]:
    """After the first eight, each is turned by the golden angle, so that none comes twice."""
    turned = (
        colorsys.hls_to_rgb((0.98 + k * _GOLDEN) % 1, (0.42, 0.66, 0.54)[k % 3], (0.6, 0.45)[k // 3 % 2])
        for k in range(248)
    )
    more = ((round(255 * red), round(255 * green), round(255 * blue)) for red, green, blue in turned)
    return (*map(from_hex, _FIRST_HUES.split()), *more)


def painted(colours: Sequence[Colour], indices: Integers) -> NDArray[np.uint8]:
    """(N, 4): each index's colour, with 255 last."""
    table = np.array([(*colour, 255) for colour in colours or [GREY]], np.uint8)
    return table.view(np.uint32).take(indices, axis=0, mode="wrap").view(np.uint8)


def numbered_colours(numbers: Integers) -> NDArray[np.uint8]:
    """(N, 4) for molecules or clusters that count from 0. One in none has -1, and is grey."""
    return painted((*_hues(), GREY), np.where(numbers < 0, -1, numbers % len(_hues())))


def type_colours(atomic_numbers: Sequence[int]) -> list[Colour]:
    """From each type's element, or 0 for none. Types of one element get different shades of its colour."""
    elements = [from_hex(text) for text in _ELEMENT_HUES.split()]
    hues = [hue for k, hue in enumerate(_hues()) if not (any(atomic_numbers) and k in _LIKE_ELEMENTS)]
    seen: Counter[int] = Counter()
    colours = []
    for number in (number if number <= len(elements) else 0 for number in atomic_numbers):
        count = seen[number]
        colours.append(_shade(elements[number - 1], count) if number else hues[count % len(hues)])
        seen[number] += 1
    return colours


def curve_colours(names: Sequence[str], of_types: Mapping[str, Colour]) -> dict[str, Colour]:
    """For the curves of one plot that are named after a type, a pair such as "A–B", or a structure.

    Where all pairs share a type, each has its partner's colour. Otherwise a mixed pair gets one of no type.
    """
    pairs = {name: parts for name in names if len(parts := name.split("–")) == 2 and {*parts} <= {*of_types}}
    shared = set.intersection(*map(set, pairs.values())) if len(pairs) > 1 else set()
    own = {of_types[name] for parts in pairs.values() for name in parts}
    spare = (hue for hue in _hues()[2:] if all(math.dist(hue, other) > _UNLIKE for other in own))
    known = {**STRUCTURE_COLOURS, **of_types}
    found = {name: known[name] for name in names if name in known}
    for name, (one, other) in pairs.items():
        partner = one if other in shared else other
        found[name] = of_types[partner] if one == other or shared else next(spare, GREY)
    if "all" in names and "all" not in found and (found or len(of_types) == 1):
        is_grey_taken = any(math.dist(colour, _NEUTRAL) < 50 for colour in found.values())
        unlike = _hues()[0] if is_grey_taken else _NEUTRAL
        found["all"] = unlike if found else next(iter(of_types.values()))
    return found


def _shade(colour: Colour, count: int) -> Colour:
    own = 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2]
    usual = min(max(own, _DARKEST), _LIGHTEST)
    low, high = max(usual - 40, _DARKEST), min(usual + 40, _LIGHTEST)
    wanted = low + (usual - low - count * (1 - _GOLDEN) * (high - low)) % (high - low) if count else usual
    red, green, blue = (
        round(part * wanted / own if wanted <= own else 255 - (255 - part) * (255 - wanted) / (255 - own))
        for part in colour
    )
    return red, green, blue
