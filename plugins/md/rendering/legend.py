"""What a picture's colours and marks mean, in words."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from femtolab.compute.levels import Levels
from femtolab.plugins.md.analysis.particles import has_lost_images
from femtolab.plugins.md.analysis.quantities import ParticleValues, computed_quantities, quantities
from femtolab.plugins.md.model.elements import element_symbols
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.rendering.appearance import Appearance
from femtolab.plugins.md.rendering.colouring import STRUCTURE_COLOURS, Colour, from_hex, numbered_colours
from femtolab.plugins.md.rendering.scale import Scale

_UNIT_OF = {"speed": "velocity", "displacement": "length", "diameter": "length", "potential_energy": "energy"}
_UNIT_OF |= {"mean_distance": "length"}
_STORED_AREAS = ("propensity", "propensity_error")
_AREAS, _SINCE_FIRST = ("centrosymmetry", "nonaffine"), ("displacement", "nonaffine", "shear_strain")
_LARGEST_CLUSTERS = 5


@dataclass(frozen=True)
class Legend:
    title: str  #: the quantity with its unit
    #: What was taken to work it out, and what else is drawn.
    notes: tuple[str, ...] = ()
    entries: tuple[tuple[str, Colour], ...] = ()
    levels: Levels | None = None

    @classmethod
    def of(
        cls,
        values: ParticleValues,
        appearance: Appearance,
        scale: Scale,
        levels: Levels | None,
        units: Mapping[str, str],
    ) -> "Legend":
        quantity, frame = values.spelt(appearance.colour_by), values.frame
        is_ours, notes = quantity in computed_quantities(frame), []
        if quantity in values.used:
            key, value = values.used[quantity]
            notes.append(f"{value} neighbours" if key == "neighbours" else f"Cutoff {amount(value, units)}")
        if (is_ours and quantity in _SINCE_FIRST) or appearance.arrows:
            is_short = (quantity == "displacement" or appearance.arrows) and has_lost_images(frame)
            notes.append(f"Since step {values.first.step:,}" + ", by the nearest image" * bool(is_short))
        if appearance.arrows not in (0, 1):
            notes.append(f"Arrows {appearance.arrows:g} times as long")
        entries = []
        if quantity == "type" and (len(frame.type_names) > 1 or any(scale.elements)):
            listed = zip(frame.type_names, type_labels(scale), scale.colours, strict=True)
            entries = [(label, c) for name, label, c in listed if name not in appearance.hidden_types]
        elif is_ours and quantity == "structure":
            counts = np.bincount(values.structure, minlength=len(STRUCTURE_COLOURS)).tolist()
            kinds = list(zip(STRUCTURE_COLOURS.items(), counts, strict=True))
            entries = [(f"{n}  {k:,} ({k / len(frame):.1%})", c) for (n, c), k in kinds[1:] + kinds[:1] if k]
        elif is_ours and quantity == "cluster":
            sizes = values.clusters[1][1:]
            notes.append(f"{len(sizes):,} cluster{'s' * (len(sizes) != 1)}")
            colours = numbered_colours(np.arange(_LARGEST_CLUSTERS)).tolist()
            entries = [(counted(int(size)), tuple(c[:3])) for size, c in zip(sizes, colours, strict=False)]
        entries += [(_short(selection), from_hex(colour)) for selection, colour in appearance.painted]
        return cls(title_with_unit(quantity, frame, units), tuple(notes), tuple(entries), levels)


def type_labels(scale: Scale) -> list[str]:
    """The names, with the element of a type that was told by its mass."""
    symbols = [element_symbols()[number] if number else "" for number in scale.elements]
    return [
        name[:20] + f" ({symbol})" * (symbol not in ("", name))
        for name, symbol in zip(scale.type_names, symbols, strict=True)
    ]


def unit_of(quantity: str, units: Mapping[str, str]) -> str:
    return units.get(quantity, "").replace("Angstrom", "Å")


def amount(length: float, units: Mapping[str, str]) -> str:
    return f"{length:.4g} {unit_of('length', units)}".rstrip()


def counted(particles: int) -> str:
    return f"{particles:,} particle{'s' * (particles != 1)}"


def title_with_unit(quantity: str, frame: Frame, units: Mapping[str, str]) -> str:
    unit = unit_of(_UNIT_OF.get(quantity, ""), units)
    is_area = quantity in (_STORED_AREAS if quantity in frame.extras else _AREAS)
    if is_area and (length := unit_of("length", units)):
        unit = f"{length}²"
    return quantities(frame).get(quantity, quantity) + (f" ({unit})" if unit else "")


def usual_caption(has_time: bool) -> str:
    return "{particles}  ·  step {step}" + "  ·  t = {time}" * has_time


def filled_in(caption: str, frame: Frame, units: Mapping[str, str]) -> str:
    time = "?" if frame.time is None else f"{frame.time:,.6g} {unit_of('time', units)}".strip()
    for field, text in {"particles": counted(len(frame)), "step": f"{frame.step:,}", "time": time}.items():
        caption = caption.replace(f"{{{field}}}", text)
    return caption


def _short(text: str) -> str:
    return text if len(text) <= 32 else f"{text[:31]}…"
