"""`femtolab spectra ...`"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from femtolab.console import DeviceOption, ForceOption, JsonOption, print_json, with_progress
from femtolab.errors import FemtolabError
from femtolab.folders import Output
from femtolab.jobs import finish
from femtolab.plugins.spectra import cli_options as option
from femtolab.plugins.spectra.cli_options import AXIS_HELP, calculation_from, numbers_in, words_in

commands = typer.Typer(name="spectra", help="Line-by-line spectra: calculate, fit, tabulate and download.")

_VARY_HELP = (
    "Any of temperature, vibrational-temperature, pressure, path-length, mole-fraction, speed-dependence, "
    "narrowing, mixing-coefficient, width-scale, slit-width, shift, scale and more; mole-fraction:CO2 "
    "for one gas. [default: temperature,mole-fraction,shift]"
)
_QUANTITY_HELP = (
    "absorbance (-ln T), decadic-absorbance (-log10 T), transmittance, emissivity, radiance, "
    "absorption-coefficient or cross-section. [default: from the header]"
)


def _of_data(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="The measured file", **more)


def _warn(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


@commands.command()
def calc(
    context: typer.Context,
    lines: option.Lines = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="CSV if it ends in .csv, else HDF5.")],
    start: option.Start = None,
    stop: option.Stop = None,
    step: option.Step = None,
    unit: option.WindowUnit = None,
    temperature: option.Temperature = None,
    vibrational_temperature: option.VibrationalTemperature = None,
    populations: option.Populations = None,
    pressure: option.Pressure = None,
    mole_fraction: option.MoleFractions = None,
    path_length: option.PathLength = None,
    molecule: option.Molecules = None,
    isotopologues: option.Isotopologues = None,
    abundances: option.Abundances = None,
    diluent: option.Diluent = None,
    absorber: option.Absorbers = None,
    changes: option.Changes = None,
    line_shape: option.LineShape = None,
    line_mixing: option.LineMixing = None,
    speed_dependence: option.SpeedDependence = None,
    broadener: option.Broadeners = None,
    slit: option.Slit = None,
    slit_unit: option.SlitUnit = None,
    source_temperature: option.SourceTemperature = None,
    accuracy: option.Accuracy = None,
    wing_cut: option.WingCut = None,
    partial_lists: option.PartialLists = None,
    nearest_temperature: option.NearestTemperature = None,
    check: Annotated[bool, typer.Option("--check", help="Report the error against a direct sum.")] = False,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Calculate a spectrum, and save every quantity with its conditions."""
    calculation = calculation_from(lines, context.params)
    from femtolab.plugins.spectra.synthesis import Synthesizer
    from femtolab.plugins.spectra.taken import listed

    with Output(output, force=force, inputs=[*(lines or ()), *calculation.input_files()]) as claim:
        synthesizer = Synthesizer(device)
        synthesizer.times_stages = True
        spectrum: Any = finish(with_progress(synthesizer.steps(calculation), "Calculating"))
        _warn(spectrum.warnings)
        spectrum.write(claim.draft, output.suffix)
        claim.publish()
    report: Any = finish(with_progress(synthesizer.check_accuracy(spectrum), "Checking")) if check else None
    count, points = sum(map(len, spectrum.lines)), len(spectrum.wavenumber)
    if as_json:
        summary = {"output": str(output), "lines": count, "points": points, "step": spectrum.step}
        summary |= {"device": spectrum.device, "stage_ms": spectrum.stage_ms, "warnings": spectrum.warnings}
        summary |= {"taken": spectrum.taken, "line_lists": [each.note for each in spectrum.lines]}
        if report:
            summary |= {name: getattr(report, name) for name in ("error", "errors", "relative_error")}
        print_json(summary)
        return
    origin = f" from {count:,} lines" if count else ""
    print(f"Wrote {output}: {points:,} points{origin}, on {spectrum.device}.")
    for name, note in spectrum.notes.items():
        print(f"{name}: {note}")
    if spectrum.taken:
        print(f"Not given, so taken: {listed(spectrum.taken)}.")
    if report:
        print(f"{report} Each cross-section is within {report.relative_error:.1e} of its own value.")


@commands.command()
def fit(
    context: typer.Context,
    measured: Annotated[
        Path,
        typer.Argument(help="A table, or a JCAMP-DX, OPUS or SPC file; for a series, a folder or 'PATTERN'."),
    ],
    lines: option.Lines = None,
    *,
    vary: Annotated[str | None, typer.Option(help=_VARY_HELP)] = None,
    fix: Annotated[
        str | None, typer.Option(help="Parameters to hold after all, as in mole-fraction:H2O.")
    ] = None,
    baseline: Annotated[str, typer.Option(help="none, constant, linear, quadratic or cubic.")] = "constant",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The whole fit: HDF5 if it ends in .h5, else CSV.")
    ] = None,
    quantity: Annotated[str | None, _of_data(_QUANTITY_HELP)] = None,
    column: Annotated[
        str | None, _of_data("The heading of the values, or their column's number.", metavar="NAME")
    ] = None,
    axis_column: Annotated[str | None, _of_data("The same for the positions.", metavar="NAME")] = None,
    value_unit: Annotated[
        str | None,
        _of_data("Such as %, 1/m, mW/cm2/sr/nm or arbitrary. [default: from the header]", metavar="UNIT"),
    ] = None,
    unit: Annotated[str | None, _of_data(f"Of the positions: {AXIS_HELP} [default: from the header]")] = None,
    start: Annotated[
        float | None, _of_data("Fit only from here, in the unit of the positions.", "--from")
    ] = None,
    stop: Annotated[float | None, _of_data("Fit only up to here.", "--to")] = None,
    series: Annotated[bool, _of_data("Fit every spectrum of a file that holds many.", "--series")] = False,
    interval: Annotated[float | None, _of_data("Seconds between the spectra of a series.")] = None,
    temperature: option.Temperature = None,
    vibrational_temperature: option.VibrationalTemperature = None,
    populations: option.Populations = None,
    pressure: option.Pressure = None,
    mole_fraction: option.MoleFractions = None,
    path_length: option.PathLength = None,
    molecule: option.Molecules = None,
    isotopologues: option.Isotopologues = None,
    abundances: option.Abundances = None,
    diluent: option.Diluent = None,
    absorber: option.Absorbers = None,
    changes: option.Changes = None,
    line_shape: option.LineShape = None,
    line_mixing: option.LineMixing = None,
    speed_dependence: option.SpeedDependence = None,
    broadener: option.Broadeners = None,
    slit: option.Slit = None,
    slit_unit: option.SlitUnit = None,
    source_temperature: option.SourceTemperature = None,
    accuracy: option.Accuracy = None,
    wing_cut: option.WingCut = None,
    partial_lists: option.PartialLists = None,
    nearest_temperature: option.NearestTemperature = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a measured spectrum or a series, from the conditions given. A fit that fails exits with 1."""
    calculation = calculation_from(lines, context.params, has_window=False)
    from femtolab.plugins.spectra.fitting.series import fit_series
    from femtolab.plugins.spectra.fitting.solver import fit_spectrum
    from femtolab.plugins.spectra.measured_series import files_of_series, is_many_files
    from femtolab.plugins.spectra.measurement_settings import READING_KEYS, SWITCHES, FitSettings
    from femtolab.plugins.spectra.synthesis import Synthesizer

    values = {key: context.params[key] for key in (*READING_KEYS, "start", "stop", "baseline", "interval")}
    values |= {"file": measured, "fix": fix or (), "series": series or is_many_files(measured)}
    if vary is not None:
        varied = words_in(vary.lower().replace("-", "_")) or []
        values |= {name: name in varied for name in SWITCHES} | {
            "vary": [n for n in varied if n not in SWITCHES]
        }
    settings = FitSettings.from_dict(values)
    with ExitStack() as held:
        inputs = [*files_of_series(measured), *(lines or ()), *calculation.input_files()]
        claim = held.enter_context(Output(output, force=force, inputs=inputs)) if output else None
        job = (fit_series if settings.series else fit_spectrum)(calculation, settings, Synthesizer(device))
        result: Any = finish(with_progress(job, "Fitting"))
        failure = _failure_of(result) if settings.series else result.verdict
        # The residual of a failed fit helps to find the cause, but is no reason to lose an earlier result.
        is_useless = result.failed.all() if settings.series else bool(failure)
        is_kept = bool(claim and is_useless and claim.path.is_file())
        if claim and output and not is_kept:
            result.write(claim.draft, output.suffix)
            claim.publish()
    if settings.series:
        good = [frame.fit for frame in result.frames if not frame.problem]
        _warn(tuple(dict.fromkeys(warning for each in good for warning in each.warnings))[:10])
        text = "\n".join([str(result), *(good[0].assumptions if good else ())])
    else:
        _warn(tuple(warning for warning in result.warnings if warning not in result.problems))
        text = result.figures
    if as_json:
        print_json(result.summary())
    else:
        print(text)
    if failure:
        raise FemtolabError(failure + f"\n{output} is left as it was." * is_kept)


def _failure_of(series: Any) -> str:
    failed = int(series.failed.sum())
    return f"{failed} of {len(series.frames)} spectra have failed, and are marked." * bool(failed)


@commands.command()
def table(
    context: typer.Context,
    lines: option.Lines,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HDF5 file to write.")],
    temperatures: Annotated[str, typer.Option(help="In K: 300,500,900, or FIRST:LAST:COUNT in even steps.")],
    pressures: Annotated[str, typer.Option(help="In bar: 0.1,1, or FIRST:LAST:COUNT in even ratios.")],
    start: option.Start = None,
    stop: option.Stop = None,
    step: option.Step = None,
    unit: option.WindowUnit = None,
    mole_fraction: option.MoleFractions = None,
    molecule: option.Molecules = None,
    isotopologues: option.Isotopologues = None,
    abundances: option.Abundances = None,
    diluent: option.Diluent = None,
    changes: option.Changes = None,
    line_shape: option.LineShape = None,
    line_mixing: option.LineMixing = None,
    speed_dependence: option.SpeedDependence = None,
    broadener: option.Broadeners = None,
    accuracy: option.Accuracy = None,
    wing_cut: option.WingCut = None,
    partial_lists: option.PartialLists = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Tabulate the cross-section of each gas over temperature and pressure."""
    calculation = calculation_from(lines, context.params)
    axes = numbers_in(temperatures, "--temperatures", False), numbers_in(pressures, "--pressures", True)
    from femtolab.plugins.spectra.synthesis import Synthesizer
    from femtolab.plugins.spectra.taken import listed

    with Output(output, force=force, inputs=[*(lines or ()), *calculation.input_files()]) as claim:
        result: Any = finish(
            with_progress(Synthesizer(device).opacity_table(calculation, *axes), "Tabulating")
        )
        _warn(result.warnings)
        result.write(claim.draft)
        claim.publish()
    shape = result.cross_section.shape
    if as_json:
        summary = {
            "output": str(output),
            "shape": shape,
            "molecules": result.molecules,
            "device": result.device,
        }
        print_json(summary | {"warnings": result.warnings, "taken": result.taken})
        return
    counts = zip(shape[1:], ("temperature", "pressure", "point"), strict=True)
    sizes = "{}, {} and {}".format(*(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts))
    print(f"Wrote {output}: {' and '.join(result.molecules)} at {sizes}, on {result.device}.")
    if result.taken:
        print(f"Not given, so taken: {listed(result.taken)}.")


@commands.command()
def download(
    molecule: Annotated[str, typer.Argument(help="A formula such as CO2, or HITRAN's number.")],
    start: Annotated[float, typer.Option("--from", help="The lowest wavenumber, in cm-1.")],
    stop: Annotated[float, typer.Option("--to", help="The highest wavenumber, in cm-1.")],
    isotopologues: Annotated[
        str | None, typer.Option(help="HITRAN's numbers, as in 1,2. [default: all]")
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(help="Also fetch lines this many cm-1 outside, for their wings. [default: 200]"),
    ] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Ask again even if the answer is stored.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Download lines from HITRAN, and print the path of the stored file."""
    from femtolab.plugins.spectra.lines.download import download_lines
    from femtolab.plugins.spectra.settings import USUAL_MARGIN, HitranQuery

    values = {"molecule": molecule, "start": start, "stop": stop, "isotopologues": words_in(isotopologues)}
    query = HitranQuery.from_dict(values | {"margin": margin})
    path = finish(with_progress(download_lines(query, refresh=refresh), "Downloading")).path
    if as_json:
        print_json({"path": str(path), "margin": USUAL_MARGIN if margin is None else margin})
    else:
        print(path)
