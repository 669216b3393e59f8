"""How a calculation changes when the user opens a file."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.settings import Calculation, Gas, Window, is_built_in

_WIDEST_WINDOW = 300.0


def with_lines(calculation: Calculation, path: Path) -> Iterator[Progress | Calculation]:
    """A job. The file replaces the lists of the same molecules, and its other molecules are added.

    The built-in list gives way, and so does one that cannot be read.
    """
    from femtolab.plugins.spectra.lines.loading import choose_molecule, parse

    parsed = yield from parse(path)
    kept: dict[int, str] = {}
    for index, gas in enumerate(calculation.gases):
        if not is_built_in(gas.lines):
            with suppress(InputError, OSError):
                present = yield from parse(gas.lines.expanduser())
                kept[index] = choose_molecule(present.molecules, gas.molecule, gas.lines.name)
    gases, names = [calculation.gases[index] for index in kept], list(kept.values())
    added = [name for name in parsed.molecules if name not in names]
    room = max(1 - sum(gas.mole_fraction for gas in gases), 0)
    gases += [Gas(mole_fraction=min(0.1, room / len(added))) for _ in added]
    for name in parsed.molecules:
        index = [*names, *added].index(name)
        molecule = name if len(parsed.molecules) > 1 else None
        gases[index] = gases[index].replace(lines=path, molecule=molecule, isotopologues=None)
    layers = [
        layer.replace(mole_fractions=[*(layer.mole_fractions[index] for index in kept), *[0] * len(added)])
        if layer.mole_fractions
        else layer
        for layer in calculation.layers
    ]

    lines = parsed.read(parsed.molecules[0])
    window, strongest = calculation.window, float(lines.wavenumber[lines.intensity.argmax()])
    low, high = float(lines.wavenumber[0]), float(lines.wavenumber[-1])
    if not window.start <= strongest <= window.stop or high - low < 0.5 * (window.stop - window.start):
        start, stop = max(low, strongest - _WIDEST_WINDOW / 2), min(high, strongest + _WIDEST_WINDOW / 2)
        window = Window(start=math.floor(start), stop=math.floor(stop) + 1)
    yield calculation.replace(gases=gases, layers=layers, window=window)


def covering(calculation: Calculation, measurement: Measurement) -> Calculation:
    """With a window that holds the measurement and not much more."""
    low, high = float(measurement.wavenumber[0]), float(measurement.wavenumber[-1])
    window, room = calculation.window, 0.05 * (high - low)
    if window.start <= low and high <= window.stop and window.stop - window.start < 2 * (high - low):
        return calculation
    step = max(min(window.step, float(f"{room / 50:.0e}")), float(f"{room / 2e5:.0e}"))
    digits = 1 - math.floor(math.log10(room))
    ends = {"start": max(round(low - room, digits), 0), "stop": round(high + room, digits)}
    return calculation.replace(window=ends | {"step": step})
