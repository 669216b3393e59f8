"""Milliseconds from new conditions to the spectrum on the host: `python -m benchmarks.spectra`.

Each size is checked against a float64 sum of SciPy's Voigt profiles, or against the device's direct sum
where that would take too long. RADIS runs on the same lines if it is installed.

    python -m benchmarks.spectra 1e6 --vibrational-temperature 3000   the target on an H100 is 1.5 ms
    python -m benchmarks.spectra 1e5 --states 40x25                   a table in one call; 150 ms there
"""

import argparse
import contextlib
import importlib.util
import io
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from femtolab.jobs import finish
from femtolab.plugins.spectra import LineList, OpacityTable, Spectrum, Synthesizer, read_lines
from femtolab.plugins.spectra.lines.synthetic import synthetic_lines
from femtolab.plugins.spectra.workload import TYPICAL
from tests.plugins.spectra.reference import density, exact_coefficient, par_text

_LARGEST_FOR_SCIPY = _LARGEST_FOR_RADIS = 10**6
_TEMPERATURES = itertools.count(TYPICAL.temperature, 0.002)


class Timing(NamedTuple):
    wall_ms: float
    processor_ms: float  #: of all threads together; other programs on the machine hardly change it

    def __str__(self) -> str:
        return f"{self.wall_ms:.4g} ms ({self.processor_ms:.4g} ms of processor time)"


def median_time(work: Callable[[float], object], seconds: float, most: int) -> Timing:
    """`work` gets a new temperature each time, so that nothing can be reused."""
    work(TYPICAL.temperature - 1)
    times: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or (time.perf_counter() < end and len(times) < most):
        used, start = time.process_time(), time.perf_counter()
        work(next(_TEMPERATURES))
        times.append((time.perf_counter() - start, time.process_time() - used))
    return Timing(*1e3 * np.median(times, axis=0))


def error_of(synthesizer: Synthesizer, spectrum: Spectrum) -> float:
    (lines,), values = spectrum.lines, spectrum.absorption_coefficient
    if spectrum.calculation.vibrational_temperature:
        return finish(synthesizer.check_accuracy(spectrum)).error  # the worst quantity, radiance included
    if len(lines) > _LARGEST_FOR_SCIPY:
        return finish(synthesizer.check_accuracy(spectrum, "absorption_coefficient")).error
    chosen = [values.argmax(), *np.linspace(0, len(values) - 1, 2 * 10**7 // len(lines)).astype(int)]
    exact = exact_coefficient(lines, spectrum.calculation, spectrum.wavenumber[chosen])
    return float(np.abs(values[chosen] - exact).max() / exact.max())


def time_radis(lines: LineList, ours: Spectrum, seconds: float) -> str:
    from radis import SpectrumFactory

    window = TYPICAL.window
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "lines.par"
        path.write_text(par_text(synthetic_lines(100), molecule=2))
        with contextlib.redirect_stdout(io.StringIO()):
            factory = SpectrumFactory(
                window.start,
                window.stop,
                molecule="CO2",
                isotope="1,2,3",
                wstep=window.step,
                pressure=TYPICAL.pressure,
                mole_fraction=TYPICAL.gases[0].mole_fraction,
                cutoff=0,
                verbose=0,
                warnings={"HighTemperatureWarning": "ignore"},
            )
            factory.load_databank(path=str(path), format="hitran", db_use_cached=False)
            # RADIS takes minutes to parse a million rows, so they go straight into its table.
            air, own = lines.broadeners["air"], lines.broadeners["self"]
            columns = {"wav": lines.wavenumber, "int": lines.intensity, "El": lines.lower_energy}
            columns |= {"airbrd": air.width, "selbrd": own.width, "Tdpair": air.exponent, "Pshft": air.shift}
            table = factory.df0.iloc[np.zeros(len(lines), int)].reset_index(drop=True)
            floats = {name: column.astype(float) for name, column in columns.items()}
            factory.df0 = table.assign(iso=lines.isotopologue.astype(int), **floats)
            spent = median_time(factory.eq_spectrum, seconds, 10)
            theirs = np.interp(
                ours.wavenumber, *factory.eq_spectrum(TYPICAL.temperature).get("abscoeff", "cm-1")
            )
    difference = np.abs(theirs - ours.absorption_coefficient).max() / ours.absorption_coefficient.max()
    return f"RADIS on the CPU {spent}, differing by {difference:.1e} of the peak"


def time_spectrum(count: int, options: argparse.Namespace) -> None:
    lines = synthetic_lines(count)
    synthesizer = Synthesizer(options.device, {"random": lines})
    calculation = TYPICAL.replace(
        accuracy=options.accuracy, vibrational_temperature=options.vibrational_temperature
    )

    def update(temperature: float) -> np.ndarray:
        return getattr(synthesizer.compute(calculation.replace(temperature=temperature)), options.quantity)

    spent = median_time(update, options.seconds, 2000)
    synthesizer.times_stages = True
    spectrum = synthesizer.compute(calculation)
    per_line = synthesizer.device_bytes / count
    error = error_of(synthesizer, spectrum)
    print(f"{count:.0e} lines on {spectrum.device}")
    print(f"    {spent}, error {error:.1e}, {per_line:.1f} bytes a line")
    print("   ", ", ".join(f"{stage} {ms:.3g}" for stage, ms in spectrum.stage_ms.items()))
    if error > 1e-3:
        raise SystemExit("The spectrum is wrong.")
    if options.vibrational_temperature:
        synthesizer.times_stages = False
        spent = median_time(
            lambda t: synthesizer.compute(calculation.replace(temperature=t)).radiance, options.seconds, 2000
        )
        print(f"    to the radiance in float64 on the host: {spent}")
    elif count <= _LARGEST_FOR_RADIS and not options.no_peers and importlib.util.find_spec("radis"):
        print("   ", time_radis(lines, spectrum, options.seconds))


def time_table(count: int, options: argparse.Namespace) -> None:
    lines, (across, down) = synthetic_lines(count), map(int, options.states.split("x"))
    synthesizer, calculation = (
        Synthesizer(options.device, {"random": lines}),
        TYPICAL.replace(accuracy=options.accuracy),
    )
    pressures = np.geomspace(*options.pressures, down)

    def tabulate(middle: float) -> OpacityTable:
        return finish(
            synthesizer.opacity_table(calculation, np.linspace(middle - 500, middle + 500, across), pressures)
        )

    def loop(middle: float) -> list[np.ndarray]:
        states = itertools.product(np.linspace(middle - 500, middle + 500, across), pressures)
        return [
            synthesizer.compute(calculation.replace(temperature=t, pressure=p)).cross_section[0]
            for t, p in states
        ]

    spent, table, worst = median_time(tabulate, options.seconds, 50), tabulate(TYPICAL.temperature), 0.0
    for t, p in {(0, 0), (0, -1), (-1, 0), (-1, -1), (across // 2, down // 2)}:
        state = calculation.replace(temperature=table.temperatures[t], pressure=pressures[p])
        values = table.cross_section[0, t, p] * state.gases[0].mole_fraction * np.float64(density(state))
        chosen = [values.argmax(), *np.linspace(0, len(values) - 1, max(4 * 10**6 // count, 2)).astype(int)]
        exact = exact_coefficient(lines, state, table.wavenumber[chosen])
        worst = max(worst, np.abs(values[chosen] - exact).max() / exact.max())
    print(
        f"{across * down} states of {count:.0e} lines at {len(table.wavenumber):,} points on {table.device}"
    )
    print(f"    {spent}, error {worst:.1e}")
    if not worst < 1e-3:
        raise SystemExit("The table is wrong.")
    if not options.no_peers:
        print(f"    one state at a time: {median_time(loop, 0, 3)}")


def time_parsing(count: int) -> None:
    lines = synthetic_lines(20_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lines.par"
        rows = par_text(lines, molecule=2).splitlines(keepends=True)
        path.write_text("".join(row * (count // len(rows)) for row in rows))
        for source in ("text, writing the cache", "the cache"):
            start = time.perf_counter()
            read = read_lines(path)
            print(f"{len(read) / (time.perf_counter() - start):,.0f} lines/s from {source}")
            np.testing.assert_allclose(
                read.wavenumber[:: count // len(rows)], lines.wavenumber, atol=1e-6, rtol=0
            )
        path.write_text(rows[0])
        read_lines(path)  # replaces the large cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines", nargs="*", type=float, default=[1e5, 1e6])
    parser.add_argument("--device")
    parser.add_argument("--accuracy", default="normal")
    parser.add_argument("--quantity", default="absorption_coefficient", help="the one that is waited for")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent timing each size")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--vibrational-temperature", type=float, help="in K; the rotation is at 1500 K")
    parser.add_argument("--states", metavar="TxP", help="time a table of so many temperatures and pressures")
    parser.add_argument("--pressures", nargs=2, type=float, default=[1, 3], help="the table's range, in bar")
    parser.add_argument("--parse", action="store_true", help="time the .par reader instead")
    options = parser.parse_args()
    for count in map(int, options.lines):
        if options.parse:
            time_parsing(count)
        elif options.states:
            time_table(count, options)
        else:
            time_spectrum(count, options)


if __name__ == "__main__":
    main()
