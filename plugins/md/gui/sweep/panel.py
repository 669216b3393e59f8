"""The Sweep workspace's control panel."""

import logging
from pathlib import Path

from PySide6.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from femtolab.gui import theme
from femtolab.gui.buttons import button
from femtolab.gui.form import SettingsPanel
from femtolab.gui.scheduler_field import SchedulerField
from femtolab.plugins.md.model.composition import alphabetical
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.sweep.axes import labelled_units
from femtolab.plugins.md.sweep.recognition import INDEX
from femtolab.plugins.md.sweep.settings import SweepSettings, blocks_of
from femtolab.plugins.md.viewmodel.forecast import BY_TYPE
from femtolab.plugins.md.viewmodel.recording import UNASKED_BYTES
from femtolab.runs import size_text
from femtolab.settings import Settings

log = logging.getLogger(__name__)

_LIQUID = {
    "system": {"lattice": "fcc", "cells": [5, 5, 5], "density": 0.8},
    "pair": [{"potential": "lj", "cutoff": 2.5, "shift": "none", "tail_correction": True}],
    "integrator": {"kind": "bussi", "dt": 0.004, "temperature": 1.5},
    "run": {"timeblocks": 10, "steps_per_timeblock": 500},
}
_GRIDS = {
    "Lennard-Jones isotherms": {"density": [0.1, 0.3, 0.5, 0.6, 0.7, 0.8], "temperature": [1.5, 2.5]},
    "An isochore, with three seeds": {"temperature": [1.0, 1.5, 2.0, 3.0], "seed": [1, 2, 3]},
}
# Made at import, which is on a worker, since the first validation takes tens of milliseconds.
_PRESETS = {
    title: SweepSettings.from_dict({"base": RunSettings.from_dict(_LIQUID), "grid": grid})
    for title, grid in _GRIDS.items()
}
_PRESETS["Parallel tempering of a glass-former"] = SweepSettings.from_dict(
    {
        "system": {"lattice": "fcc", "cells": [4, 4, 4], "density": 1.2, "composition": {"A": 0.8, "B": 0.2}},
        "pair": [
            {
                "potential": "lj",
                "sigma": [[1.0, 0.8], [0.8, 0.88]],
                "epsilon": [[1.0, 1.5], [1.5, 0.5]],
                "cutoff": [[2.5, 2.0], [2.0, 2.2]],
            }
        ],
        "integrator": {"kind": "bussi", "dt": 0.005, "temperature": 1.0},
        "run": {"steps_per_timeblock": 1000},
        "stage": [
            {"name": "melt", "timeblocks": 2, "temperature": 2.5},
            {"name": "temper", "timeblocks": 30},
        ],
        "sweep": {
            "stage.2.temperature": [0.6, 0.64, 0.68, 0.72, 0.77, 0.82, 0.87, 0.93],
            "exchange_every": 50,
            "discard": 8,
        },
    }
)


class SweepPanel(SettingsPanel[SweepSettings]):
    def __init__(self) -> None:
        super().__init__(_PRESETS)
        self.summary = theme.plain_label()
        self.summary.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.take_button = button(
            QPushButton,
            "Take the base run from Dynamics",
            "Sweep the run that is set up in the Dynamics workspace",
        )
        self.add_above(self.summary)
        self.add_above(self.take_button)

        self.extent = theme.plain_label(wrap=False)
        self.scheduler = SchedulerField()
        self.folder_line = QLineEdit(placeholderText="Automatic: the folder of runs", clearButtonEnabled=True)
        self.folder_line.setToolTip(
            "The folder for the results. Points that it already has are not run again"
        )
        self.browse = QToolButton()
        self.browse.setText("…")
        self.browse.clicked.connect(self._browse)
        label = QLabel("Folder")
        label.setMinimumWidth(self.scheduler.label.minimumWidth())
        row = QHBoxLayout()
        row.addWidget(label)
        row.addWidget(self.folder_line, 1)
        row.addWidget(self.browse)
        self._footer = QWidget()
        column = QVBoxLayout(self._footer)
        column.setContentsMargins(0, 4, 6, 0)
        column.addWidget(self.extent)
        column.addLayout(row)
        column.addWidget(self.scheduler)
        self.add_footer(self._footer)
        self.form.changed.connect(self._summarise)
        self._summarise(self.form.last_valid)

    @property
    def folder(self) -> Path | None:
        text = self.folder_line.text().strip()
        return Path(text).expanduser().absolute() if text else None

    def show_size(self, size: int | None) -> None:
        """Of what the sweep will write, in bytes, if that is known."""
        self.extent.setText("" if size is None else f"It will write about {size_text(size)}")
        is_large = size is not None and size > UNASKED_BYTES
        self.extent.setStyleSheet(f"color: {theme.error_colour().name()}" if is_large else "")

    def lock(self, locked: bool) -> None:
        self.form.lock(locked)
        for control in (self.preset_box, self.take_button, self._footer):
            control.setEnabled(not locked)

    def _summarise(self, settings: SweepSettings) -> None:
        run = settings.base
        self.form.name_units(labelled_units(run).label)
        system = run.system
        self.form.name_types(sorted(system.composition or (), key=alphabetical), BY_TYPE)
        start = (
            system.file.name if system.file else f"{system.lattice} {'×'.join(map(str, system.cells or ()))}"
        )
        potentials = " + ".join(map(_title_of, run.pair)) or "none"
        first = settings.run_at(next(settings.points()))
        self.form.set_placeholders({"discard": str(settings.first_block(first))})
        self.summary.setText(
            f"{settings.count:,} point{'s' * (settings.count != 1)} of {start}. "
            f"Pair potential: {potentials}. Integrator: {_title_of(run.integrator)}. "
            f"Of {sum(blocks_of(first)):,} blocks, the means leave out {settings.first_block(first):,}."
        )

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self, "The folder for the results", self.folder_line.text()
        ):
            self.folder_line.setText(name)
            if Path(name, INDEX).exists():
                log.info("%s holds a sweep. Run keeps its points, and adds those that it lacks.", name)


def _title_of(part: Settings) -> str:
    return part.model_config.get("title") or type(part).__name__
