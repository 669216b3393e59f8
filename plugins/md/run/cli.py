"""`femtolab md run`, `resume` and `quench`."""

from __future__ import annotations

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from femtolab.console import DeviceOption, ForceOption, JsonOption, print_json, with_progress
from femtolab.errors import InputError
from femtolab.folders import check_output
from femtolab.interruptions import Interrupted, deferred_signals
from femtolab.jobs import finish
from femtolab.plugins.md.trajectory.cli import ANY_TRAJECTORY, BoxOption, TopologyOption, frame_slice, opened

if TYPE_CHECKING:
    from femtolab.plugins.md.run.settings import RunSettings
    from femtolab.plugins.md.run.simulation import Simulation


def run(
    run_file: Annotated[Path, typer.Argument(metavar="RUN.toml", help="The run file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The H5MD file. Without it nothing is kept.")
    ] = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    tune: Annotated[bool, typer.Option("--tune", help="Find and remember the fastest plan first.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the simulation that a run file describes."""
    from femtolab.plugins.md.run.settings import RunSettings
    from femtolab.plugins.md.run.simulation import Simulation

    settings = RunSettings.from_toml(run_file)
    if output is not None:
        check_output(output, force, run_file, *settings.input_files())
    else:
        print(
            "This run keeps nothing but the means that it prints. Add -o OUT.h5 to record it.",
            file=sys.stderr,
        )
    if settings.isoconfigurational.runs:
        if tune:
            raise InputError(
                "--tune is for a run that has the device to itself, not isoconfigurational runs."
            )
        _repeat(settings, output, device, force, as_json)
        return
    with Simulation.from_settings(settings, device=device, output=output, force=force) as simulation:
        if tune:
            simulation.autotune()
        _drive(simulation, output, as_json)


def resume(
    file: Annotated[Path, typer.Argument(metavar="OUT.h5", help="The file of an earlier run.")],
    extend: Annotated[int, typer.Option("--extend", min=0, help="Add this many timeblocks to the run.")] = 0,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Continue an interrupted run, or extend a finished one, exactly where it ended."""
    from femtolab.plugins.md.run.simulation import Simulation

    with Simulation.resume(file, device=device) as simulation:
        simulation.extend(extend)
        if simulation.finished_blocks == simulation.timeblocks:
            print(
                f"All {simulation.timeblocks} blocks are finished. Add more with --extend.", file=sys.stderr
            )
            if not as_json:
                return
        _drive(simulation, file, as_json)


def quench(
    source: Annotated[Path, typer.Argument(metavar="IN", help=ANY_TRAJECTORY)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The H5MD file of the minima.")],
    run_file: Annotated[
        Path | None,
        typer.Option("--settings", help="A run file with the potentials and units. It needs no system."),
    ] = None,
    tolerance: Annotated[float | None, typer.Option(help="The root mean square force to get under.")] = None,
    frames: Annotated[str, typer.Option(help="An index from 0, or START:STOP:STRIDE as in Python.")] = ":",
    box: BoxOption = None,
    topology: TopologyOption = None,
    device: DeviceOption = None,
    force: ForceOption = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the minima that OUT has, and go on.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Minimise every frame of a trajectory, to its inherent structure."""
    from femtolab.plugins.md.integrators.minimisers import FIRE, Minimiser
    from femtolab.plugins.md.run import quenching
    from femtolab.plugins.md.run.reports import as_lines

    settings, minimiser = quenching.read_settings(run_file, source) if run_file else None, None
    check_output(output, force or resume, *filter(None, [run_file]), advice=quenching.OTHERWISE)
    if tolerance is not None:
        own = settings.integrator if settings and isinstance(settings.integrator, Minimiser) else FIRE()
        minimiser = own.replace(tolerance=tolerance)
    with opened(source, box, topology) as trajectory:
        chosen = frame_slice(frames)
        job = quenching.quench(
            trajectory, output, None, minimiser, settings=settings, frames=chosen, device=device,
            force=force, resume=resume,
        )  # fmt: skip
        done = list(with_progress(job, "Quenching"))
    energies = [frame.observables["potential_energy"] for frame in done]
    if as_json:
        print_json({"output": str(output), "potential_energy": energies, "taken": done[-1].taken})
        return
    print(f"Wrote {len(done):,} minima to {output}, with a mean energy of {sum(energies) / len(done):.10g}.")
    print("\n  ".join(["Taken for the keys that were left out:", *as_lines(done[-1].taken)]))


def _repeat(
    settings: RunSettings, output: Path | None, device: str | None, force: bool, as_json: bool
) -> None:
    from femtolab.plugins.md.run.isoconfigurational import Isoconfigurational

    with Isoconfigurational.from_settings(settings, device=device, output=output, force=force) as runs:
        finish(with_progress(runs.run_bursts(), "Running"))
    found = runs.propensities()
    if as_json:
        figures: dict[str, object] = {
            "runs": found.runs,
            "temperature": found.temperature,
            "particles": len(found.frame),
        }
        figures |= {
            "units": found.units.name,
            "taken": found.taken,
            "lags": [vars(lag) for lag in found.lags],
        }
        print_json(figures | {"propensity": found.frame.extras["propensity"].tolist()})
    else:
        print(found)


def _drive(simulation: Simulation, output: Path | None, as_json: bool) -> None:
    """Ctrl-C, a batch system's SIGTERM or a closed terminal's SIGHUP ends the run between two launches."""
    with deferred_signals() as received, closing(simulation), suppress(Interrupted):
        for _ in with_progress(simulation.run_bursts(across_blocks=True), "Running"):
            if received:
                break
    if simulation.finished_blocks < simulation.timeblocks:
        advice = f" {output} is as it was." if output else ""
        if simulation.output:
            is_in_place = output and output.resolve() == simulation.output
            advice = f" To go on: femtolab md resume {output if is_in_place else simulation.output}"
        print(
            f"Stopped after {simulation.finished_blocks} of {simulation.timeblocks} blocks.{advice}",
            file=sys.stderr,
        )
        raise typer.Exit(128 + received[0])
    summary = simulation.summary()
    if as_json:
        figures = {
            name: getattr(summary, name) for name in ("particles", "steps", "steps_per_second", "device")
        }
        figures |= {"plan": simulation.plan.to_dict(), "means": dict(summary.means)}
        figures |= {"units": summary.units.name, "taken": summary.taken}
        print_json(figures | ({} if summary.converged is None else {"converged": summary.converged}))
    else:
        print(summary)
