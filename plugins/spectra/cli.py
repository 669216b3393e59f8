"""`femtolab spectra ...`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from femtolab.console import DeviceOption, ForceOption, JsonOption, check_output, print_json, with_progress
from femtolab.errors import InputError
from femtolab.jobs import finish

if TYPE_CHECKING:
    from femtolab.plugins.spectra.settings import Calculation

commands = typer.Typer(name="spectra", help="Line-by-line spectra: calculate, fit and download.")

_LINES_HELP = "A line list for each gas, or builtin:CO; or settings to start from: a .toml file or an export."
Lines = Annotated[list[Path], typer.Argument(help=_LINES_HELP)]
Start = Annotated[float | None, typer.Option("--from", help="The first wavenumber, in cm-1.")]
Stop = Annotated[float | None, typer.Option("--to", help="The last wavenumber, in cm-1.")]
Step = Annotated[float | None, typer.Option(help="In cm-1. [default: 0.004]")]
Temperature = Annotated[float | None, typer.Option(help="In K. [default: 1000]")]
Pressure = Annotated[float | None, typer.Option(help="In bar. [default: 1]")]
PathLength = Annotated[float | None, typer.Option(help="In cm. [default: 1]")]
Fractions = Annotated[list[float] | None, typer.Option(help="Once for each gas. [default: 0.1]")]
Molecules = Annotated[list[str] | None, typer.Option(help="Once for each gas, where a file holds several.")]
Isotopologues = Annotated[str | None, typer.Option(help="HITRAN's numbers, as in 1,2. [default: all]")]
Diluent = Annotated[
    str | None, typer.Option(help="A broadener, or a mixture: 'He 0.7, H2 0.3'. [default: air]")
]
Accuracy = Annotated[str | None, typer.Option(help="normal, high or exact. [default: normal]")]
WingCut = Annotated[float | None, typer.Option(help="Cut lines this many cm-1 from their centres.")]
SlitOption = Annotated[
    str | None, typer.Option(help="gaussian:WIDTH, triangular:WIDTH (FWHM in cm-1), or a file.")
]


def _given(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}


def _numbers(text: str | None) -> list[str] | None:
    return text.replace(",", " ").split() if text else None


def _calculation(options: dict[str, Any]) -> Calculation:
    """From a command's arguments, by their names."""
    from femtolab.plugins.spectra.export import is_export, read_calculation
    from femtolab.plugins.spectra.settings import Calculation

    first, *others = options["lines"]
    values: dict[str, Any] = {"gases": [{"lines": path} for path in options["lines"]], "window": {}}
    if not others and (first.suffix.lower() == ".toml" or (first.is_file() and is_export(first))):
        values = read_calculation(first).to_dict()
    elif "start" in options and None in (options["start"], options["stop"]):
        raise InputError("Give the window in cm-1 with --from and --to.")
    gases = values["gases"]
    if len(gases) == 1 and len(options["molecule"] or ()) > 1:
        gases = values["gases"] = [dict(gases[0]) for _ in options["molecule"]]
    for name in ("mole_fraction", "molecule"):
        each = options[name] or []
        if each and len(each) != len(gases):
            flag = name.replace("_", "-")
            raise InputError(f"Give --{flag} once for each gas: {len(gases)} times, not {len(each)}.")
        for gas, value in zip(gases, each, strict=False):
            gas[name] = value
    for gas in gases if options["isotopologues"] else ():
        gas["isotopologues"] = _numbers(options["isotopologues"])
    values["window"] |= _given(options, "start", "stop", "step")
    values |= _given(options, "temperature", "pressure", "path_length", "diluent", "accuracy", "wing_cut")
    if slit := options["slit"]:
        shape, _, width = slit.lower().partition(":")
        is_file = shape not in ("gaussian", "triangular")
        values["slit"] = {"shape": "measured", "file": slit} if is_file else {"shape": shape, "width": width}
    return Calculation.from_dict(values)


def _warn(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


@commands.command()
def calc(
    lines: Lines,
    output: Annotated[Path, typer.Option("--output", "-o", help="CSV if it ends in .csv, else HDF5.")],
    start: Start = None,
    stop: Stop = None,
    step: Step = None,
    temperature: Temperature = None,
    pressure: Pressure = None,
    mole_fraction: Fractions = None,
    path_length: PathLength = None,
    molecule: Molecules = None,
    isotopologues: Isotopologues = None,
    diluent: Diluent = None,
    accuracy: Accuracy = None,
    wing_cut: WingCut = None,
    slit: SlitOption = None,
    check: Annotated[bool, typer.Option("--check", help="Report the error against a direct sum.")] = False,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Calculate a spectrum, and save every quantity with its conditions."""
    calculation = _calculation(locals())
    check_output(output, force, *lines, *calculation.files())
    from femtolab.plugins.spectra.job_steps import with_result
    from femtolab.plugins.spectra.synthesis import Synthesizer

    synthesizer = Synthesizer(device)
    synthesizer.times_stages = True
    spectrum: Any = finish(with_progress(with_result(synthesizer.steps(calculation)), "Calculating"))
    _warn(spectrum.warnings)
    spectrum.save(output)
    report: Any = finish(with_progress(synthesizer.check_accuracy(spectrum), "Checking")) if check else None
    count, points = sum(map(len, spectrum.lines)), calculation.window.points
    if as_json:
        summary = {"output": str(output), "lines": count, "points": points, "device": spectrum.device}
        summary |= {"stage_ms": spectrum.stage_ms, "warnings": spectrum.warnings}
        print_json(summary | ({"error": report.error} if report else {}))
    else:
        print(f"Wrote {output}: {points:,} points from {count:,} lines, on {spectrum.device}.")
        if report:
            print(report)


@commands.command()
def fit(
    measured: Annotated[Path, typer.Argument(help="Two columns: position and value.")],
    lines: Lines,
    vary: Annotated[
        str, typer.Option(help="Any of temperature, mole-fraction, pressure and shift.")
    ] = "temperature,mole-fraction,shift",
    baseline: Annotated[str, typer.Option(help="none, constant, linear, quadratic or cubic.")] = "constant",
    quantity: Annotated[
        str | None, typer.Option(help="What was measured. [default: from the header]")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="cm-1, nm or um. [default: from the header]")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV of the model and residual.")
    ] = None,
    temperature: Temperature = None,
    pressure: Pressure = None,
    mole_fraction: Fractions = None,
    path_length: PathLength = None,
    molecule: Molecules = None,
    isotopologues: Isotopologues = None,
    diluent: Diluent = None,
    accuracy: Accuracy = None,
    wing_cut: WingCut = None,
    slit: SlitOption = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a measured spectrum, starting from the conditions given."""
    calculation = _calculation(locals())
    from femtolab.plugins.spectra.fit import fit_spectrum
    from femtolab.plugins.spectra.settings import FitSettings
    from femtolab.plugins.spectra.synthesis import Synthesizer

    free = dict.fromkeys(("temperature", "mole_fraction", "pressure", "shift"), False)
    varied = vary.lower().replace("-", "_").replace(",", " ").split()
    if unknown := [name for name in varied if name not in free]:
        raise InputError(f"--vary takes temperature, mole-fraction, pressure and shift, not '{unknown[0]}'.")
    reading = {"file": measured, "quantity": quantity and quantity.replace("-", "_"), "unit": unit}
    settings = FitSettings.from_dict(free | dict.fromkeys(varied, True) | reading | {"baseline": baseline})
    if output:
        check_output(output, force, measured, *lines, *calculation.files())
    result: Any = finish(with_progress(fit_spectrum(calculation, settings, Synthesizer(device)), "Fitting"))
    _warn(result.warnings)
    if output:
        result.save(output)
    if not as_json:
        print(result)
        return
    estimates = {
        name: {"value": e.value, "uncertainty": e.uncertainty} for name, e in result.estimates.items()
    }
    outcome = {"rms": result.rms, "converged": result.converged, "iterations": result.progress.done}
    print_json({"estimates": estimates, **outcome, "warnings": result.warnings})


@commands.command()
def download(
    molecule: Annotated[str, typer.Argument(help="A formula such as CO2, or HITRAN's number.")],
    start: Annotated[float, typer.Option("--from", help="The lowest wavenumber, in cm-1.")],
    stop: Annotated[float, typer.Option("--to", help="The highest wavenumber, in cm-1.")],
    isotopologues: Isotopologues = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Ask again even if the answer is stored.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Download lines from HITRAN, and print the path of the stored file."""
    from femtolab.plugins.spectra.lines.download import download_lines
    from femtolab.plugins.spectra.settings import HitranQuery

    values = {"molecule": molecule, "start": start, "stop": stop, "isotopologues": _numbers(isotopologues)}
    path = finish(with_progress(download_lines(HitranQuery.from_dict(values), refresh), "Downloading")).path
    if as_json:
        print_json({"path": str(path)})
    else:
        print(path)
