"""The window's speed: start, replay, and answering input and keeping pace during a live run.

    python -m benchmarks.window [PART ...]

The parts are start, first, drop, replay, live, recording, presets, spectrum, sweep and large.
Each checks what it timed.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from femtolab.folders import cache_folder
from femtolab.session import last_session_path

FIRST_PICTURE = """
import gc
gc.disable()  # as `main` does before it imports this
from femtolab.gui.main_window import MainWindow

def show(window, show=MainWindow.show):
    show(window)
    window.repaint()
    print("window", flush=True)
    window.current.view.drawn.connect(lambda shown: (print(len(shown.frame), flush=True), window.close()))

MainWindow.show = show
from femtolab.cli import main
main([])
"""


class Delay(NamedTuple):
    wait: float  #: how late a tick of a timer was, in ms: what a click would have waited
    work: float  #: the processor time of the window's thread meanwhile, which a busy machine changes less


def liquid(cells: int) -> Any:
    from femtolab.plugins.md import RunSettings

    return RunSettings.from_dict(
        {
            "system": {"lattice": "fcc", "cells": [cells] * 3, "density": 0.8442, "temperature": 1.44},
            "pair": [{"potential": "lj"}],
            "run": {"timeblocks": 10**6, "steps_per_timeblock": 4096},
        }
    )


def measure_start(options: argparse.Namespace) -> None:
    times = []
    last_session_path().unlink(missing_ok=True)  # of an earlier part
    for _ in range(options.repeats + 1):  # the first warms the caches, and leaves a session for the others
        started = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-c", FIRST_PICTURE], stdout=subprocess.PIPE, text=True
        ) as child:
            marks = [(line, time.perf_counter() - started) for line in child.stdout]
        assert [line.strip() for line, _ in marks] == ["window", "2048"], marks
        times.append([seconds for _, seconds in marks])
    window, crystal = (statistics.median(column) for column in zip(*times[1:], strict=True))
    last_session_path().unlink()
    print(f"Warm start: the window after {window:.2f} s, its crystal after {crystal:.2f} s")


class Window:
    """The real main window, with the application's settings for threads and garbage."""

    def __enter__(self) -> "Window":
        from PySide6.QtWidgets import QApplication

        from femtolab.compute import find_device
        from femtolab.gui.application import SWITCH_SECONDS
        from femtolab.gui.main_window import MainWindow
        from femtolab.gui.memory import Collector, configure_heap
        from femtolab.plugin_registry import PluginRegistry

        self.application = QApplication.instance() or QApplication([])
        self.application.setStyle("Fusion")
        sys.setswitchinterval(SWITCH_SECONDS)
        configure_heap()
        self.main = MainWindow(PluginRegistry(), find_device())
        Collector(self.main)
        self.main.show()
        self.md = self.main.show_workspace("md")
        self.drawn: list[Any] = []
        self.md.view.drawn.connect(lambda shown: self.drawn.append((shown.frame.step, len(shown.frame))))
        self.until(lambda: self.md.analysis.view.result)
        return self

    def __exit__(self, *_: object) -> None:
        assert not self.main.banner.isVisible(), self.main.banner.label.text()
        self.main.close()

    def wait(self, seconds: float) -> list[Delay]:
        """One for each tick of a 5 ms timer."""
        from PySide6.QtCore import QEventLoop, Qt, QTimer

        ticks, loop = [(time.perf_counter(), time.thread_time())], QEventLoop()
        timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: ticks.append((time.perf_counter(), time.thread_time())))
        timer.start()
        timer.timeout.connect(lambda: loop.quit() if ticks[-1][0] - ticks[0][0] >= seconds else None)
        loop.exec()
        return [Delay(1000 * (b[0] - a[0]) - 5, 1000 * (b[1] - a[1])) for a, b in itertools.pairwise(ticks)]

    def until(self, condition: Callable[[], Any]) -> list[Delay]:
        deadline, delays = time.monotonic() + 120, []
        while not condition():
            assert time.monotonic() < deadline, self.main.log_view.toPlainText()
            delays += self.wait(0.05)
        return delays

    def start_run(self, cells: int) -> list[Delay]:
        self.md.form.set_value(liquid(cells))
        self.until(lambda: self.drawn[-1] == (0, 4 * cells**3) and not self.md.model.is_loading)
        self.md.job.start(self.md.running.new_job(has_consent=True))  # stopped long before its file is large
        return self.until(lambda: self.drawn[-1][0])


def measure_first_use(options: argparse.Namespace) -> None:
    """While a run of 4,000 particles goes on. Run it before any part that shows another workspace."""
    from PySide6.QtCore import QTimer

    with Window() as window:
        main = window.main
        print(f"Starting a run: {_delays(window.start_run(10))}")
        main.preloader.start()
        print(f"Importing the other workspaces: {_delays(window.until(lambda: not main.preloader.busy))}")
        for action in main.toolbar.switcher.actions()[1:]:
            QTimer.singleShot(10, action.trigger)
            started = time.perf_counter()
            delays = window.until(lambda action=action: main.workspaces.current_name == action.data())
            seconds = time.perf_counter() - started
            delays += window.wait(options.seconds / 3)
            print(f"First use of {action.text()}, shown within {seconds:.2f} s: {_delays(delays)}")
        assert window.md.job.active


def measure_drop(options: argparse.Namespace) -> None:
    with Window() as window:
        model, started = window.md.model, time.perf_counter()
        window.main.preloader.start()
        window.main.documents.open_soon(options.file)
        delays = window.until(lambda: model.forecast.settings.system.file and not model.is_loading)
        count = len(model.forecast.preview.configuration)
        delays += window.until(lambda: window.drawn[-1][1] == count)
        seconds = time.perf_counter() - started
        print(f"{options.file.name}, {count:,} atoms, drawn after {seconds:.1f} s: {_delays(delays)}")
        window.main.banner.hide()  # with what the import left out


def measure_replay(options: argparse.Namespace) -> None:
    from dataclasses import replace

    import numpy as np

    from femtolab.plugins.md.trajectory.h5md.layout import Layout
    from femtolab.plugins.md.trajectory.h5md.restart import Restart
    from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter

    with Window() as window:
        for cells, count in ((10, 4000), (30, 108_000)):
            path, first = options.folder / f"{count}.h5", liquid(cells).configuration().to_frame()
            writer = TrajectoryWriter.create(path, first, Layout(elements=("image", "velocity")), metadata={})
            for step in range(12):
                shaken = np.random.default_rng(step).normal(first.positions, 0.15)
                writer.append([replace(first, positions=shaken, step=step, time=float(step))])
            writer.commit(1, Restart({"none": np.zeros(1)}, {}))
            writer.close()
            window.main.open_file(path)
            view = window.md.view
            window.until(
                lambda view=view, count=count: view.timeline.count and len(view.shown.frame) == count
            )
            view.timeline.speed_box.setValue(60)
            for quantity in ("type", "speed"):
                view.set_appearance(view.appearance.replace(colour_by=quantity))
                view.timeline.play()
                window.until(
                    lambda view=view, quantity=quantity: view.shown.shot.appearance.colour_by == quantity
                )
                window.wait(0.5)
                window.drawn.clear()
                used = time.process_time()
                delays = window.wait(options.seconds)
                used = time.process_time() - used
                view.timeline.pause()
                advances = np.diff([step for step, _ in window.drawn]) % 12
                assert advances.max() == 1
                assert (view.shown.picture.particles >= 0).mean() > 0.2
                print(
                    f"Replay of {count:,} by {quantity}, {view.shown.shot.size}: "
                    f"{advances.sum() / options.seconds:.0f} frames/s, "
                    f"{1000 * used / advances.sum():.0f} ms of processor time each; {_delays(delays)}"
                )


def measure_large(options: argparse.Namespace) -> None:
    """Run this part alone, since the peak memory is the process's."""
    import resource

    from benchmarks.trajectories import first_frame, write_h5md

    path = options.folder / "large.h5"
    frames = write_h5md(path, first_frame(100_000), 10e9)
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with Window() as window:
        started = time.perf_counter()
        window.main.open_file(path)
        window.until(lambda: window.drawn[-1][1] == 100_000)
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"10 GB, {frames:,} frames of 100,000: drawn after {seconds:.2f} s, peak {peak / 1e3:.0f} MB")


def headless_rate(settings: Any, seconds: float) -> float:
    from femtolab.plugins.md import Simulation

    marks = []
    with Simulation.from_settings(settings) as simulation:
        for _ in simulation.run_bursts(across_blocks=True):
            marks.append((time.perf_counter(), simulation.step))
            if marks[-1][0] - marks[0][0] > 0.5 + seconds:
                break
    first = next(mark for mark in marks if mark[0] - marks[0][0] > 0.5)
    return (marks[-1][1] - first[1]) / (marks[-1][0] - first[0])


def measure_live(options: argparse.Namespace) -> None:
    with Window() as window:
        md, marks = window.md, []
        md.job.result.connect(lambda update: marks.append((time.perf_counter(), update.progress.done)))
        for cells in options.cells:
            alone = headless_rate(liquid(cells), options.seconds)
            window.start_run(cells)
            window.wait(0.6)
            window.drawn.clear()
            marks.clear()
            delays = window.wait(options.seconds)
            rate = (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])
            assert len(set(window.drawn)) > 1
            print(
                f"{_pace(4 * cells**3, rate, alone, len(window.drawn) / options.seconds)}; {_delays(delays)}"
            )
            window.main.toolbar.stop.trigger()
            window.until(lambda: not md.job.active)


def measure_recording(options: argparse.Namespace) -> None:
    """A preset from start to end, in turn with no window, watched, and watched and recorded.

    A run of one block in each stage gives the time that it takes to begin and to end.
    """
    from femtolab.plugins.md.run.presets import presets

    with Window() as window:
        for title in options.presets or [next(iter(presets()))]:
            preset, ways = presets()[title], ("headless", "watched", "recorded")
            for way in ways:  # builds the kernels
                _time_run(window, preset, 1, way)
            seconds = defaultdict(list)
            for _, blocks, way in itertools.product(range(options.repeats), (1, options.blocks), ways):
                seconds[way, blocks].append(_time_run(window, preset, blocks, way))
                print(f"  {blocks:,} blocks {way}: {seconds[way, blocks][-1]:.3f} s")
            short, long = ([statistics.median(seconds[w, n]) for w in ways] for n in (1, options.blocks))
            running = [whole - ends for whole, ends in zip(long, short, strict=True)]
            steps, size = window.md.job.progress.done, window.md.model.path.stat().st_size
            print(f"{title}, {steps:,} steps, {size / 1e6:.0f} MB:")
            for k, way in enumerate(ways[1:], 1):
                print(
                    f"  {way}: {running[0] / running[k]:.0%} of headless speed while it runs, and "
                    f"{long[0] / long[k]:.0%} with {short[k] - short[0]:.2f} s more to begin and end"
                )


def _time_run(window: Window, preset: Any, blocks: int, way: str) -> float:
    from femtolab.plugins.md import Simulation
    from femtolab.plugins.md.run.protocol import Protocol

    md, ends = window.md, []
    stages = [stage.replace(timeblocks=blocks) for stage in preset.stage]
    settings = preset.replace(run=preset.run.replace(timeblocks=blocks), stage=stages)
    steps = Protocol.from_settings(settings).last_step
    md.form.set_value(settings)
    md.controls.slow_start.setChecked(False)
    md.controls.record.setChecked(way == "recorded")
    window.until(lambda: not md.model.is_loading)
    window.wait(0.1)  # the window has yet to draw and analyse the last run
    started = time.perf_counter()
    if way == "headless":
        assert Simulation.from_settings(settings, device=md.workbench.device).run().steps == steps
        return time.perf_counter() - started
    ending = md.job.ended.connect(lambda _: ends.append(time.perf_counter()))
    window.main.toolbar.run.trigger()
    window.until(lambda: not md.job.active and not md.model.is_loading)
    md.job.ended.disconnect(ending)
    assert md.job.progress.done == steps
    assert way == "watched" or md.model.file.trajectory.steps[-1] == steps
    return ends[0] - started


def measure_presets(options: argparse.Namespace) -> None:
    """Each as it is, watched and recorded, and then over the same steps with no window."""
    import numpy as np

    from femtolab.plugins.md import Simulation
    from femtolab.plugins.md.run.presets import presets

    with Window() as window:
        md, marks = window.md, []

        def marked(updates: Iterable[Any]) -> Iterator[Any]:
            with closing(updates):
                for update in updates:
                    marks.append((time.perf_counter(), update.progress.done))
                    yield update

        for title in options.presets or [
            t for t, each in presets().items() if not each.isoconfigurational.runs
        ]:
            md.panel.preset_box.setCurrentText(title)
            assert md.form.value() == presets()[title]
            md.controls.slow_start.setChecked(False)
            window.until(lambda: not md.model.is_loading)
            marks.clear()
            md.job.start(marked(md.running.new_job(has_consent=True)))
            window.until(lambda: len(marks) > 5)  # by then the bursts have their full length
            first, delays = marks[5], []
            window.drawn.clear()
            while md.job.active and marks[-1][0] - first[0] < options.seconds:
                delays += window.wait(0.05)
            last, drawn = marks[-1], len(window.drawn)
            md.job.cancel()
            window.until(lambda: not md.job.active and not md.model.is_loading)
            alone = []
            with Simulation.from_settings(presets()[title], device=md.workbench.device) as simulation:
                for _ in simulation.run_bursts(across_blocks=True):
                    alone.append((simulation.step, time.perf_counter()))
                    if simulation.step >= last[1]:
                        break
            start, end = np.interp([first[1], last[1]], *zip(*alone, strict=True))
            steps, seconds, count = last[1] - first[1], last[0] - first[0], window.drawn[-1][1]
            pace = _pace(count, steps / seconds, steps / (end - start), drawn / seconds)
            print(f"{title}. {pace}; {_delays(delays)}")


def measure_spectrum(options: argparse.Namespace) -> None:
    with Window() as window:
        spectra = window.main.show_workspace("spectra")
        window.until(lambda: spectra.spectrum is not None)
        slider, delays, shown = spectra.panel.form.editor("temperature").slider, [], []
        for turn in range(round(options.seconds / 0.02)):  # a drag
            slider.setValue(200 + 3 * (turn % 100))
            delays += window.wait(0.02)
            shown.append(spectra.spectrum)
        spectra_shown = len(set(map(id, shown)))
        assert spectra_shown > 1
        print(f"Dragging the temperature: {spectra_shown} spectra in {len(shown)} moves; {_delays(delays)}")


def measure_sweep(options: argparse.Namespace) -> None:
    with Window() as window:
        tuner = window.main.show_workspace("tuner")
        window.main.toolbar.run.trigger()
        window.until(lambda: tuner.job.progress and tuner.job.progress.done > 1)
        delays = window.wait(3 * options.seconds)
        assert tuner.job.progress.done > 2
        print(f"Tuning the example, {tuner.job.progress.done} trials: {_delays(delays)}")


def _pace(count: int, rate: float, alone: float, drawn: float) -> str:
    return f"Live run of {count:,}: {rate:,.0f} steps/s, {rate / alone:.0%} of headless, {drawn:.1f} frames/s"


def _delays(delays: list[Delay]) -> str:
    if len(delays) < 2:
        return "it was over at once"
    waits, work = zip(*delays, strict=True)
    usual = statistics.quantiles(waits, n=100, method="inclusive")[-1]
    return f"input waits {usual:.0f} ms (99%), {max(waits):.0f} ms (longest); own work {max(work):.0f} ms"


def main() -> None:
    parts = {
        "start": measure_start,
        "first": measure_first_use,
        "drop": measure_drop,
        "replay": measure_replay,
        "live": measure_live,
        "recording": measure_recording,
        "presets": measure_presets,
        "spectrum": measure_spectrum,
        "sweep": measure_sweep,
        "large": measure_large,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["start", "first", "replay", "live", "spectrum", "sweep"])
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    parser.add_argument(
        "--cells", type=int, nargs="+", default=[10, 30], help="fcc cells a side in live runs"
    )
    parser.add_argument("--blocks", type=int, default=1000, help="of each stage in `recording`")
    parser.add_argument(
        "--presets", nargs="+", help="titles; else the first for `recording` and all for `presets`"
    )
    parser.add_argument("--repeats", type=int, default=3, help="of `start` and `recording`")
    parser.add_argument("--file", type=Path, help="a LAMMPS script for `drop`, such as LAMMPS's in.rhodo")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        programs = cache_folder("programs")
        os.environ["FEMTOLAB_HOME"] = folder  # no stored session or plan is used or overwritten
        os.environ["FEMTOLAB_DEVICE_CHECK"] = "off"  # a user waits for it only once
        (cache_folder("") / "programs").symlink_to(programs)
        for part in options.parts:
            parts[part](options)
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
