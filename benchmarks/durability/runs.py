"""Runs and resumes. Every value that is read is compared, bit for bit, with a run that nothing disturbed."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.trajectory.base import DAMAGE
from femtolab.plugins.md.trajectory.h5md import syncing
from femtolab.plugins.md.trajectory.h5md.checksums import MARKS, SYNCED
from femtolab.plugins.md.trajectory.h5md.layout import PAGE, PARTICLES, Counts, read_counts
from femtolab.plugins.md.trajectory.hdf5_view import Hdf5View

STEPS, ROWS, FRAMES = 16, 4, 2  # in a block
RUN_FILE = f"""
system = {{lattice = "fcc", cells = [4, 4, 4], density = 0.8442, temperature = 1.44}}
pair = [{{potential = "lj", cutoff = 2.5}}]
integrator = {{kind = "langevin", dt = 0.005, temperature = 2.0}}
run = {{timeblocks = 1000000, steps_per_timeblock = {STEPS}}}
save = {{every = {STEPS // FRAMES}, scalars_every = {STEPS // ROWS}}}
"""
_PRELOADED = [
    __name__,
    "femtolab.commands",
    "femtolab.plugins.md.cli",
    "femtolab.plugins.md.run.simulation",
    "rich.progress",
]
_PATIENCE_SECONDS = 120
# The most blocks computed again: those that fill eight restart states, and those of one commit.
_SPACING_BLOCKS, _BLOCKS_IN_A_COMMIT = 19, 4


class FaultError(Exception):
    pass


def require(condition: object, fault: str) -> None:
    if not condition:
        raise FaultError(fault)


class Reference:
    """The undisturbed run. It is read from the engine and not from a file, and goes on as far as needed."""

    def __init__(self, folder: Path) -> None:
        self.run_file = folder / "run.toml"
        self.run_file.write_text(RUN_FILE)
        self.settings = md.RunSettings.from_toml(self.run_file)
        simulation = md.Simulation.from_settings(self.settings)
        self._frames, self._bursts = [simulation.snapshot()], simulation.run_bursts()
        self._scalars: dict[str, list[float]] = {}

    def check(self, path: Path) -> int:
        """Compare all that the file gives, and return its blocks."""
        with md.open_trajectory(path) as trajectory:
            blocks, rest = divmod(len(trajectory) - 1, FRAMES)
            require(not rest, "it shows a part of a block")
            while len(self._frames) < max(len(trajectory), FRAMES + 1):
                burst = next(self._bursts)
                self._frames += burst.frames()
                for name, values in burst.scalars.values.items():
                    self._scalars.setdefault(name, []).extend(values)
            for found, right in zip(trajectory, self._frames, strict=False):
                for name in ("step", "time", "positions", "images", "types", "masses"):
                    require(np.array_equal(getattr(found, name), getattr(right, name)), f"wrong {name}")
                require(np.array_equal(found.box.matrix, right.box.matrix), "wrong box")
            require(trajectory.observables.keys() == self._scalars.keys(), "observables are missing")
            steps = np.arange(blocks * ROWS + 1) * (STEPS // ROWS)
            for name, series in trajectory.observables.items():
                require(np.array_equal(series.steps, steps), f"wrong steps of {name}")
                require(np.array_equal(series.times, steps * 0.005), f"wrong times of {name}")
                require(np.array_equal(series.values, self._scalars[name][: len(steps)]), f"wrong {name}")
        return blocks

    def check_resume(self, path: Path, least: int, more: int = 3) -> None:
        """It must go on from block `least` or a later one, and leave a file that plain h5py reads."""
        with md.Simulation.resume(path) as simulation:
            start = simulation.finished_blocks
            require(start >= least, f"it resumes after block {start}, and not {least}")
            for _ in zip(range(more), simulation.run_timeblocks(), strict=False):
                pass
        require(self.check(path) == start + more, "the resumed run lacks blocks")
        with h5py.File(path) as file:
            right = [frame.positions for frame in self._frames[: (start + more) * FRAMES + 1]]
            require(np.array_equal(file[f"{PARTICLES}/position/value"], right), "h5py reads wrong positions")


@contextmanager
def noting(faults: list[str], trial: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        faults.append(f"{trial}: {type(error).__name__}: {error}")


# Kills


def _command(arguments: Sequence[str], environment: dict[str, str], ready: Callable[[], None]) -> None:
    from femtolab.cli import main
    from femtolab.compute import find_device

    os.environ.update(environment)
    find_device()
    ready()
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    main(arguments)


def kills(count: int, seed: int, folder: Path) -> list[str]:
    """Each file is begun, over an older one half of the time, and then resumed. Each is killed."""
    # The processes are forked from one that has done the imports, but has not started OpenCL.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_PRELOADED)
    random, reference, path = np.random.default_rng(seed), Reference(folder), folder / "killed.h5"
    faults: list[str] = []
    blocks, old = None, b"an older result"
    for trial in range(count):
        if trial % 4 == 0:
            blocks = None
            path.unlink(missing_ok=True)
            if trial % 8:
                path.write_bytes(old)
        arguments = ["run", str(reference.run_file), "--force", "-o"] if blocks is None else ["resume"]
        ready, told = processes.Pipe(duplex=False)
        command = ["md", *arguments, str(path)], dict(os.environ), partial(told.send, True)
        process = processes.Process(target=_command, args=command)
        with noting(faults, f"kill {trial}, of md {arguments[0]}"):
            had_old, seen = blocks is None and path.exists(), blocks or 0
            process.start()
            try:
                require(ready.poll(_PATIENCE_SECONDS), "it did not start")
                if random.random() < 0.7:  # the others may be killed while they create or mend the file
                    seen = _wait_for_a_block(path, seen, process.is_alive)
                time.sleep(random.uniform(0, 0.3))
                require(process.is_alive(), "it ended by itself")
            finally:
                process.kill()
                process.join()
            is_untouched = path.read_bytes() == old if path.exists() else not had_old
            if blocks is None and not seen and is_untouched:
                continue
            blocks = reference.check(path)
            require(blocks >= max(seen, had_old), f"{blocks} blocks are left of {max(seen, had_old)}")
            if trial % 4 == 3 or trial == count - 1:
                reference.check_resume(path, blocks)
    return faults


def _wait_for_a_block(path: Path, blocks: int, is_alive: Callable[[], bool]) -> int:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and is_alive():
        with suppress(*DAMAGE):  # it is not there yet, or is being written just then
            if (found := _counts(path)[0].blocks) > blocks:
                return found
        time.sleep(0.03)
    raise FaultError("it finished no block")


# Tail losses


def tail_losses(count: int, seed: int, folder: Path) -> list[str]:
    """Finished and live files of runs and resumes are cut, zeroed, or left as by a power cut."""
    random, reference, faults = np.random.default_rng(seed), Reference(folder), []
    path, damaged = folder / "run.h5", folder / "damaged.h5"
    for trial in range(count):
        if trial % 30 == 0:
            path.unlink(missing_ok=True)
        if trial % 10 == 0:  # two thirds are of a run that was resumed, after a loss of its own
            if path.exists():
                os.truncate(path, int(path.stat().st_size * random.uniform(0.8, 1)))
            copies = _copies_of_a_run(path, reference, random)
        kind = ("cut", "zeroed", "power cut")[trial % 3]
        with noting(faults, f"tail loss {trial}, {kind}"):
            last = len(copies) - 1 if random.random() < 0.4 else random.integers(len(copies) - 1)
            if kind == "power cut":
                least = least_resumed = _cut_power(copies[: last + 1], damaged, random)
            else:
                least = _lose_tail(copies[last], damaged, kind, random)
                least_resumed = least - _SPACING_BLOCKS - _BLOCKS_IN_A_COMMIT
            try:
                blocks = reference.check(damaged)
            except InputError:
                require(least < 0, f"it does not open, though {least} blocks are whole")
                continue
            require(blocks >= least, f"{blocks} blocks open, though {least} are whole")
            with md.open_trajectory(damaged) as trajectory:
                lacks_blocks = blocks < _counts(damaged)[0].blocks
                require(not lacks_blocks or "damaged" in trajectory.warnings[0], "the loss is not mentioned")
            reference.check_resume(damaged, least_resumed)
    return faults


def _copies_of_a_run(path: Path, reference: Reference, random: np.random.Generator) -> list[bytes]:
    """The live file every few blocks, and last the finished one."""
    copies = []
    with mock.patch.object(syncing, "SYNC_SECONDS", 0.05):
        resumed = md.Simulation.resume(path) if path.exists() else None
        with resumed or md.Simulation.from_settings(reference.settings, output=path) as simulation:
            copies.append(simulation.output.read_bytes())
            for _ in range(random.integers(8, 25)):
                blocks = range(random.integers(1, _BLOCKS_IN_A_COMMIT + 1))
                for _ in zip(blocks, simulation.run_timeblocks(), strict=False):
                    pass
                copies.append(simulation.output.read_bytes())
    return [*copies, path.read_bytes()]


def _lose_tail(whole: bytes, path: Path, kind: str, random: np.random.Generator) -> int:
    """Gives the blocks of the commits before the loss: those whose next frame begins there, as HDF5 says."""
    path.write_bytes(whole)
    view = Hdf5View(path)
    marks = view.file[MARKS][: read_counts(view.file, path.name).marks, : len(Counts._fields)]
    commits = [Counts(*row) for row in marks.tolist()]
    datasets = [view.file[f"{PARTICLES}/{name}/value"].id for name in ("image", "position")]
    starts = {
        commit.blocks: min(d.get_chunk_info(commit.frames).byte_offset for d in datasets)
        for commit in commits
        if commit.frames < commits[-1].frames
    }
    view.close()
    used = len(whole.rstrip(b"\0"))  # a live file ends with space that is set aside
    lost = random.uniform(0, used) if random.random() < 0.4 else np.exp(random.uniform(0, np.log(used)))
    end = used - int(lost)
    path.write_bytes(whole[:end] + bytes(len(whole) - end) * (kind == "zeroed"))
    return max((blocks for blocks, start in starts.items() if start <= end), default=-1)


def _cut_power(copies: list[bytes], path: Path, random: np.random.Generator) -> int:
    """Each page is as it was at any moment since the last sync. Gives the blocks that were synced."""
    counts = []
    for copy in copies:
        path.write_bytes(copy)
        counts.append(_counts(path))
    first = next(index for index, (finished, _) in enumerate(counts) if finished.marks >= counts[-1][1])
    versions = copies[first:]
    size, newest_share = len(versions[random.integers(len(versions))]), random.choice([0, 0.5, 0.9, 0.98])
    with path.open("wb") as file:
        for start in range(0, size, PAGE):
            version = versions[-1 if random.random() < newest_share else random.integers(len(versions))]
            file.write(version[start : start + PAGE].ljust(PAGE, b"\0"))
    return counts[first][0].blocks


def _counts(path: Path) -> tuple[Counts, int]:
    view = Hdf5View(path)
    try:
        return read_counts(view.file, path.name), int(view.file[SYNCED][0])
    finally:
        view.close()
