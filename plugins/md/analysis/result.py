"""What an analysis gives: a table of named columns, and how to draw it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtolab.jobs import Progress
from femtolab.plugins.md.analysis.units import is_reduced
from femtolab.tables import write_csv


@dataclass(frozen=True, eq=False)
class Column:
    name: str  #: the CSV header, such as "msd_A"
    label: str  #: for an axis or a legend, such as "A"
    values: NDArray[Any]  #: numbers, with NaN where nothing was sampled; or text, which is never plotted
    unit: str = ""


@dataclass(frozen=True)
class Plot:
    """Columns, by name, that belong on one pair of axes."""

    label: str  #: of the vertical axis
    x: str
    curves: tuple[str, ...]
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True, eq=False)
class Result:
    """Columns of equal length. With no plots, it is meant to be shown as a table."""

    title: str
    columns: tuple[Column, ...]
    plots: tuple[Plot, ...] = ()
    #: Single numbers, such as "diffusion_A" or the wavenumber that was used.
    summary: Mapping[str, float] = field(default_factory=dict)
    #: What a reader of the numbers should know.
    notes: tuple[str, ...] = ()
    samples: int = 0  #: frames or scalar rows that went in
    progress: Progress | None = None

    def column(self, name: str) -> Column:
        return {column.name: column for column in self.columns}[name]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.column(name).values

    def save_csv(self, path: str | Path) -> None:
        """Headers have the unit in brackets, unless it is reduced: those quantities are pure numbers."""
        header = [c.name + f" ({c.unit})" * (bool(c.unit) and not is_reduced(c.unit)) for c in self.columns]
        write_csv(Path(path), header, zip(*(c.values.tolist() for c in self.columns), strict=True))


def ratio(top: ArrayLike, bottom: ArrayLike) -> NDArray[np.float64]:
    """NaN where there is nothing to divide by."""
    return np.asarray(top) / np.where(np.asarray(bottom) != 0, bottom, np.nan)
