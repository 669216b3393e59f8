"""Follows the manual's pages in the real window, and saves their pictures in docs/images.

    xvfb-run -a -s "-screen 0 1280x800x24" .venv/bin/python -m scripts.pictures [PAGE ...]

Controls are found by the words that the pages use, so a renamed one stops the script. Look at each picture.
Those of tutorial-tuner and howto-diffusion show timings, so take them on an idle machine.
"""

import contextlib
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image
from PySide6.QtCore import QEventLoop, QPoint, QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QTabBar, QWidget

from femtolab.compute import find_device
from femtolab.gui.main_window import MainWindow
from femtolab.plugin_registry import PluginRegistry
from tests.app.gui import actions
from tests.test_docs import ROOT, save_files_of

LEFT = Qt.MouseButton.LeftButton
LARGEST_BYTES = 150_000


def wait(seconds: float) -> None:
    loop = QEventLoop()  # QTest.qWait would keep the interpreter from the workers
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


class Reader:
    """Does what a page says, and after each step waits until the window is at rest."""

    def __init__(self) -> None:
        self.window = MainWindow(PluginRegistry(), find_device())
        self.window.resize(1280, 780)
        self.window.show()
        self.settle()

    @property
    def workspace(self) -> Any:
        return self.window.current

    def settle(self) -> None:
        """Rest is told by the time that the process uses, since a job watches an open file for ever."""
        while True:
            before = time.process_time()
            wait(1)
            if time.process_time() - before < 0.04 and not self.workspace.job.active:
                break
        assert not actions.banner(self.window), actions.banner(self.window)

    def find(self, kind: type[QWidget], test: Callable[[Any], bool]) -> Any:
        shown = (widget for widget in self.window.findChildren(kind) if widget.isVisible())
        # A dock behind another's tab is only moved out of the window.
        return next(w for w in shown if w.mapTo(self.window, QPoint()).x() >= 0 and test(w))

    def press(self, text: str, *entries: str) -> None:
        """Click a button, or these entries of its menu."""
        button = self.find(QAbstractButton, lambda button: button.text().strip() == text)
        if not entries:
            actions.click(button)
        menu = button.menu() if entries else None
        for title in entries:  # a click would block until the menu closes
            menu.aboutToShow.emit()
            entry = next(entry for entry in menu.actions() if entry.text() == title)
            entry.trigger()
            menu = entry.menu()
        self.settle()

    def choose(self, now: str, wanted: str) -> None:
        box = self.find(QComboBox, lambda box: now == (box.currentText() or box.placeholderText()))
        actions.choose(box, wanted)
        self.settle()

    def tab(self, text: str) -> None:
        def titles(bar: QTabBar) -> list[str]:
            return [bar.tabText(index) for index in range(bar.count())]

        bar = self.find(QTabBar, lambda bar: text in titles(bar))
        QTest.mouseClick(bar, LEFT, pos=bar.tabRect(titles(bar).index(text)).center())
        self.settle()

    def type(self, key: str, text: str) -> None:
        actions.type_into(self.workspace.panel.form.editor(key).line, text)
        self.settle()

    def open(self, name: str) -> None:
        actions.drop(self.window, Path(name).resolve())
        self.settle()

    def drag(self, plot: Any, *points: tuple[float, float]) -> None:
        """Press at the first of these points of a plot, and let go at the last."""
        places: list[QPoint] = [
            plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(*point))) for point in points
        ]
        QTest.mouseMove(plot.viewport(), places[0])
        wait(0.1)
        QTest.mousePress(plot.viewport(), LEFT, pos=places[0])
        for place in places[1:]:
            wait(0.1)  # the scene drops moves that come too quickly
            QTest.mouseMove(plot.viewport(), place)
        QTest.mouseRelease(plot.viewport(), LEFT, pos=places[-1])
        self.settle()

    def picture(self, name: str) -> None:
        status = self.window.status
        status.clearMessage()
        status.rate.setVisible(self.workspace.job.paused)  # a speed would depend on what else is running
        path = ROOT / "docs" / "images" / f"{name}.png"
        QApplication.processEvents()
        whole = Image.fromqpixmap(self.window.grab()).convert("RGB")
        # Pillow's default method spends the palette on greys, and loses small coloured marks.
        palette = whole.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
        palette.save(path, optimize=True)
        print(f"{path.name}: {path.stat().st_size:,} bytes", flush=True)
        assert path.stat().st_size < LARGEST_BYTES


def md_window(reader: Reader) -> None:
    reader.choose("Type", "Local order Q6")
    job = reader.workspace.job
    reader.window.toolbar.run.trigger()
    while not (job.progress and job.progress.done > 1400):
        wait(0.02)
    reader.window.toolbar.pause.trigger()
    wait(3)
    reader.picture("window")


def runs(reader: Reader) -> None:
    reader.type("run.timeblocks", "24")
    reader.press("Begin in slow motion")
    for temperature in ("0.7", "1.8"):
        reader.type("integrator.temperature", temperature)
        reader.press("Run")
    reader.tab("Runs")
    reader.drag(reader.workspace.plots["Temperature"], (12, 1), (15, 1), (18.4, 1))
    entries = reader.window.runs_panel.list
    QTest.mouseClick(entries.viewport(), LEFT, pos=entries.visualRect(entries.model().index(1)).center())
    reader.press("More", "Lay over the plots")
    reader.picture("runs")


def tutorial_md(reader: Reader) -> None:
    reader.type("run.timeblocks", "40")
    reader.press("Run")
    reader.choose("Type", "Crystal structure")
    reader.drag(reader.workspace.plots["Temperature"], (1, 1.5))
    reader.picture("tutorial-md-crystal")
    reader.drag(reader.workspace.plots["Temperature"], (15, 1), (20, 1), (30.7, 1))
    reader.choose("Radial distribution", "Mean squared displacement")
    reader.drag(reader.workspace.plots["Temperature"], (10, 1))
    reader.picture("tutorial-md-diffusion")


def tutorial_spectra(reader: Reader) -> None:
    reader.press("Spectra")
    actions.pick_on_plot(reader.workspace.view.plot, "Pin the curve")
    reader.type("temperature", "2000")
    reader.tab("Lines in view")
    reader.picture("tutorial-spectra-band")
    actions.pick_on_plot(reader.workspace.view.plot, "Remove all pinned curves")
    runpy.run_path("make_cell.py")
    reader.open("cell.csv")
    reader.type("path_length", "10")
    reader.press("Fit")
    reader.picture("tutorial-spectra-fit")


def tutorial_arrays(reader: Reader) -> None:
    runpy.run_path("make_camera.py")
    reader.open("camera.npy")
    reader.choose("Min to max", "Percentiles")
    reader.press("Line profile")
    reader.press("Region")
    reader.drag(reader.workspace.view.canvas, (150, 80), (130, 80), (100, 80))
    reader.press("Against the frame")
    reader.picture("tutorial-arrays")


def tutorial_tuner(reader: Reader) -> None:
    reader.open("blur.cl")
    reader.picture("tutorial-tuner-problem")
    reader.type("search.budget", "20")
    reader.press("Run")
    reader.picture("tutorial-tuner-results")


def howto_diffusion(reader: Reader) -> None:
    reader.open("isochore.toml")
    reader.press("Run")
    reader.tab("Curves")
    reader.tab("Curves")
    reader.choose("Choose an analysis", "Mean squared displacement")
    reader.picture("howto-diffusion")


def howto_defects(reader: Reader) -> None:
    runpy.run_path("make_dump.py")
    reader.open("copper.dump")
    reader.choose("Type", "Crystal structure")
    reader.press("Selection", "Select a structure", "Defects in fcc")
    reader.press("Selection", "Hide all others")
    reader.picture("howto-defects")


if __name__ == "__main__":
    kept_first = [tutorial_spectra, tutorial_tuner]  # so that the Runs list also shows a fit and a tuning
    walks = [*kept_first, runs, md_window, tutorial_md, tutorial_arrays, howto_diffusion, howto_defects]
    pages = {walk.__name__.replace("_", "-"): walk for walk in walks}
    application = QApplication(["femtolab"])
    application.setStyle("Fusion")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"FEMTOLAB_HOME": str(Path(folder, "home")), "FEMTOLAB_DEVICE_CHECK": "off"}
        for page in sys.argv[1:] or pages:
            save_files_of(ROOT / "docs" / f"{page}.md", Path(folder))
            newcomer = Reader()
            pages[page](newcomer)
            newcomer.window.close()
