"""The line lists that a calculation names, and the state of each gas in each layer."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.gas_settings import Broadener, Gas
from femtolab.plugins.spectra.lines.built_in import is_built_in
from femtolab.plugins.spectra.lines.cache import stamp_of
from femtolab.plugins.spectra.lines.kept import kept_with_list
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.lines.line_shapes import LineShape, OwnWidths, listed_effects
from femtolab.plugins.spectra.lines.loading import choose_molecule, parse, read_lines
from femtolab.plugins.spectra.lines.vibration import Excitation
from femtolab.plugins.spectra.settings import Calculation, Slab, parse_diluent, slabs_of

_MIXTURES_KEPT = 16


@dataclass(frozen=True)
class _Loaded:
    lines: LineList
    files: tuple[Path, ...] = ()
    stamp: object = ()

    @property
    def is_current(self) -> bool:
        try:
            return not self.files or stamp_of(self.files) == self.stamp
        except OSError:
            return False


class LineListCache:
    """Holds the lists of the newest calculation, and reads one again if its file has changed."""

    def __init__(self, in_memory: Mapping[str, LineList]) -> None:
        self.in_memory = dict(in_memory)
        self._loaded: dict[tuple[Path, str | None], _Loaded] = {}

    def load(self, gases: Sequence[Gas]) -> Generator[Progress, None, tuple[LineList, ...]]:
        loaded: dict[tuple[Path, str | None], _Loaded] = {}
        lists = []
        for gas in gases:
            key = gas.lines, gas.molecule
            held = loaded.get(key) or self._loaded.get(key)
            loaded[key] = held = held if held and held.is_current else (yield from self._read(gas))
            lists.append(held.lines)
        self._loaded = loaded
        return tuple(lists)

    def _read(self, gas: Gas) -> Generator[Progress, None, _Loaded]:
        if (lines := self.in_memory.get(str(gas.lines))) is not None:
            choose_molecule((lines.molecule,), gas.molecule, str(gas.lines))
            return _Loaded(lines)
        if is_built_in(gas.lines):
            return _Loaded(read_lines(gas.lines, gas.molecule))
        parsed = yield from parse(gas.lines.expanduser())
        return _Loaded(parsed.read(gas.molecule), parsed.source.files, stamp_of(parsed.source.files))


def conditions_of(calculation: Calculation, lists: Sequence[LineList]) -> list[list[Conditions]]:
    """By layer and gas. The names of a gas's broadeners are the same whatever the fractions."""
    slabs, molecules = slabs_of(calculation), tuple([lines.molecule for lines in lists])
    mixture = molecules, tuple([slab.mole_fractions for slab in slabs]), calculation.diluent
    layers: list[list[Conditions]] = [[] for _ in slabs]
    for index, (gas, lines) in enumerate(zip(calculation.gases, lists, strict=True)):
        makeups = _makeups(lines, gas, index, *mixture)
        for layer, slab, (is_present, makeup) in zip(layers, slabs, makeups, strict=True):
            # A gas that only other layers hold need not be one that has two temperatures.
            own = gas if slab is slabs[0] else None
            excitation = _excitation(calculation, slab, own, lines) if is_present else None
            layer.append(Conditions._make((slab.temperature, slab.pressure, *makeup, excitation, False)))
    return layers


@kept_with_list(_MIXTURES_KEPT)
def _makeups(
    lines: LineList,
    gas: Gas,
    index: int,
    molecules: tuple[str, ...],
    fractions: tuple[tuple[float, ...], ...],
    diluent_text: str,
) -> list[tuple[bool, tuple]]:
    """By layer: whether the gas counts as there, and its `Conditions` from `broadeners` to `shape`."""
    diluent, own = parse_diluent(diluent_text), tuple(_own_widths(each, lines) for each in gas.broadeners)
    known = [*lines.broadeners, *(widths.name for widths in own)]
    _check_names(gas, lines, diluent, known)
    mixtures = [_broadeners(index, molecules, of_layer, diluent, known) for of_layer in fractions]
    if unused := [widths.name for widths in own if widths.name not in dict(mixtures[0])]:
        raise InputError(
            f"{lines.molecule} has widths of your own for '{unused[0]}', which is not in the mixture. "
            "Name it in the diluent."
        )
    is_nowhere = not any(of_layer[index] for of_layer in fractions)
    alike = gas.isotopologues, _enrichment(gas, lines), own, _shape(gas, lines, mixtures[0], own)
    return [
        (of_layer[index] > 0 or is_nowhere, (mixture, *alike))
        for of_layer, mixture in zip(fractions, mixtures, strict=True)
    ]


def _own_widths(given: Broadener, lines: LineList) -> OwnWidths:
    name = given.name.lower()
    like = name if name in lines.broadeners else "air"
    return OwnWidths(name, like, given.width, given.scale, given.exponent, given.shift)


def _check_names(gas: Gas, lines: LineList, diluent: Mapping[str, float], known: Sequence[str]) -> None:
    if unknown := [name for name in diluent if name not in known]:
        raise InputError(
            f"The list of {lines.molecule} has no widths for the diluent '{unknown[0]}'. It has: "
            f"{', '.join(lines.broadeners)}. Give your own with --broadener (the gas's key broadeners)."
        )
    if absent := [number for number in gas.isotopologues or () if number not in lines.isotopologues]:
        present = ", ".join(map(str, lines.isotopologues))
        raise InputError(f"The list of {lines.molecule} has the isotopologues {present}, not {absent[0]}.")


def _broadeners(
    index: int,
    molecules: Sequence[str],
    fractions: Sequence[float],
    diluent: Mapping[str, float],
    known: Sequence[str],
) -> tuple[tuple[str, float], ...]:
    """Another absorber broadens as itself if there are widths for it, and else as the diluent does."""
    shares = {"self": fractions[index]}
    for other, fraction in enumerate(fractions):
        name = molecules[other].lower()
        if other != index and name in known:
            shares[name] = shares.get(name, 0.0) + fraction
    rest = max(1 - sum(shares.values()), 0.0)
    for name, share in diluent.items():
        shares[name] = shares.get(name, 0.0) + rest * share
    return tuple(sorted(shares.items()))


def listed_abundance(lines: LineList, number: int) -> float:
    if (abundance := lines.isotopologues[number].abundance) is None:
        raise InputError(
            f"The abundance that the intensities of {lines.isotopologues[number].name} include is not known, "
            "so it cannot be changed."
        )
    return abundance


def _enrichment(gas: Gas, lines: LineList) -> tuple[float, ...] | None:
    if gas.abundances is None:
        return None
    pairs = zip(gas.isotopologues or (), gas.abundances, strict=False)
    return tuple(abundance / listed_abundance(lines, number) for number, abundance in pairs)


def _shape(
    gas: Gas, lines: LineList, mixture: Sequence[tuple[str, float]], own: Sequence[OwnWidths]
) -> LineShape | None:
    numbers = gas.speed_dependence, gas.speed_dependent_shift, gas.narrowing, gas.correlation
    if gas.line_shape == "voigt" and not (gas.line_mixing or any(numbers) or gas.mixing_coefficient):
        return None
    likes = {widths.name: widths.like for widths in own}
    names = [likes.get(name, name) for name, _ in mixture]
    names = [
        name for name in names if name != "self" or gas.mole_fraction > 0.5
    ]  # a trace hardly meets itself
    listed, profile = listed_effects(lines, names), gas.line_shape
    lacking = ""
    if gas.line_mixing and "mixing" not in listed and gas.mixing_coefficient is None:
        lacking = "line mixing for {}. Give mixing_coefficient"
    if profile != "voigt" and not listed & {profile, "speed-dependent"}:
        lacking = (
            lacking
            if any(n is not None for n in numbers)
            else f"{profile} parameters for {{}}. Give speed_dependence"
        )
        profile = "voigt"
    if lacking:
        raise InputError(
            f"The list of {lines.molecule} has no {lacking.format(' or '.join(names))}, vary it in a fit, "
            "or use a HAPI table with such columns."
        )
    shape = LineShape(profile, gas.line_mixing, *numbers, gas.mixing_coefficient)
    return None if shape.is_alike_for_all_lines and not shape.speed_dependence else shape


def _excitation(calculation: Calculation, slab: Slab, gas: Gas | None, lines: LineList) -> Excitation | None:
    """`gas` is given where its own temperatures apply."""
    own, asymmetric = (gas.vibrational_temperature, gas.asymmetric_temperature) if gas else (None, None)
    if asymmetric and lines.molecule != "CO2":
        raise InputError(f"An asymmetric_temperature is for CO2, not for {lines.molecule}.")
    temperature = own or slab.vibrational_temperature or slab.temperature
    if temperature == (asymmetric or temperature) == slab.temperature:
        return None
    return Excitation(temperature, asymmetric or temperature, calculation.populations == "treanor")
