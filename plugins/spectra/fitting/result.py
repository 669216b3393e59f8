"""What a fit gives."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from femtolab.arguments import checked
from femtolab.folders import replacing
from femtolab.jobs import Progress
from femtolab.plugins.spectra.fitting.storage import Curves, Record, write_fit
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.measurement_settings import FitSettings
from femtolab.plugins.spectra.quantities import AxisUnit, axis_unit_given
from femtolab.plugins.spectra.settings import Calculation, anchored
from femtolab.plugins.spectra.taken import listed
from femtolab.settings import with_paths_moved

#: Stronger correlations are named among the figures.
_STRONG = 0.95


@dataclass(frozen=True)
class Estimate:
    """A fitted value with its uncertainty.

    Args:
        value: The best value, in `unit`.
        uncertainty: One standard deviation, from the scatter of the residual; infinite if undetermined.
        unit: It is empty for a pure number.
    """

    value: float
    uncertainty: float
    unit: str = ""

    def __str__(self) -> str:
        if not 0 < self.uncertainty < math.inf:
            return f"{self.value:.6g} {self.unit}".strip() + " (undetermined)" * (self.uncertainty > 0)
        digits = math.floor(math.log10(abs(self.value) or 1)) - math.floor(math.log10(self.uncertainty)) + 2
        value = f"{self.value:.{min(max(digits, 2 if abs(self.value) < 1 else 4), 9)}g}"
        return f"{value} ± {self.uncertainty:.2g} {self.unit}".strip()


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit after an iteration. Look at `converged` and `problems` before `estimates`.

    Args:
        progress: The iterations so far.
        calculation: The starting one, with the fitted conditions.
        estimates: By name: "temperature" in K, "pressure" in bar, "mole_fraction" (then "mole_fraction_2" and
            so on), "shift" in cm⁻¹, "baseline_0" and so on, and any other parameter that was varied.
        measurement: The data.
        model: The fitted curve at the measured points, with shift, scale and baseline, in the data's unit.
        converged: Whether it has settled on a curve that describes the data.
        warnings: What limits the result, in sentences.
        problems: Set in the last result only, if the fit has failed: how, and then its likely causes.
        fixed: What was not varied, in words.
        taken: What the user did not give, of the fixed values and of the file's meaning.
        files: The files that it read.
        correlations: The correlation coefficient of each pair of `estimates`, in their order.
        start: The calculation that it started from.
        settings: What was read and varied.
    """

    progress: Progress
    calculation: Calculation
    estimates: Mapping[str, Estimate]
    measurement: Measurement = field(repr=False)
    model: np.ndarray = field(repr=False)
    converged: bool
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    fixed: Mapping[str, str]
    taken: Mapping[str, str]
    files: tuple[Path, ...] = field(repr=False)
    correlations: np.ndarray = field(repr=False)
    start: Calculation = field(repr=False)
    settings: FitSettings = field(repr=False)

    @property
    def residual(self) -> np.ndarray:
        """The measured values minus the model, in their unit."""
        return self.measurement.values - self.model

    @property
    def rms(self) -> float:
        """The root mean square of the residual, in the unit of the measured values."""
        return float(np.sqrt(np.mean(self.residual**2)))

    @checked
    def save(self, path: str | Path, unit: AxisUnit | None = None) -> None:
        """Write it whole, for `read_fit`: as HDF5 if the name ends in .h5 or .hdf5, and else as CSV.

        Args:
            path: The file to write. One of that name is replaced, unless it is one of `files`.
            unit: Positions in this unit, such as "nm" or "GHz", are written too. None means that of the data.
        """
        with replacing(Path(path), inputs=self.files) as draft:
            self.write(draft, Path(path).suffix, unit)

    def write(self, draft: Path, suffix: str = ".csv", unit: AxisUnit | None = None) -> None:
        """Write what `save` does, into a file that the caller has claimed.

        Args:
            draft: The `draft` of an `Output`.
            suffix: That of the output's name.
            unit: As for `save`.
        """
        write_fit(draft, suffix, *stored_parts(self), axis_unit_given(unit) or self.measurement.unit)

    def summary(self) -> dict[str, Any]:
        """The estimates, the verdict and what was fixed or taken, as values that JSON can hold."""
        return {
            "estimates": {name: asdict(estimate) for name, estimate in self.estimates.items()},
            "correlations": self.correlations.tolist(),
            "rms": self.rms,
            "converged": self.converged,
            "iterations": self.progress.done,
            "problems": self.problems,
            "warnings": self.warnings,
            "fixed": dict(self.fixed),
            "taken": dict(self.taken),
        }

    @property
    def verdict(self) -> str:
        """The `problems` as one text."""
        return "\n- ".join(self.problems).replace("\n", " Likely causes:\n", 1)

    def __str__(self) -> str:
        return f"{self.figures}\n{self.verdict}".rstrip()

    @property
    def figures(self) -> str:
        """A text of the estimates, the residual, and what was fixed or taken."""
        rows = [f"{name.replace('_', ' ')}: {estimate}" for name, estimate in self.estimates.items()]
        rows = ["The fit has failed, so these are no results."] * bool(self.problems) + rows
        names = [name.replace("_", " ") for name in self.estimates]
        pairs = [
            f"{names[a]} and {names[b]} {self.correlations[a, b]:+.3f}"
            for a, b in itertools.combinations(range(len(names)), 2)
            if abs(self.correlations[a, b]) > _STRONG
        ]
        rows += [f"strongly correlated: {'; '.join(pairs)}"] * bool(pairs)
        return "\n".join([*rows, f"residual: {self.rms:.3g} rms", *self.assumptions])

    @property
    def assumptions(self) -> list[str]:
        """What was `fixed` and `taken`, as lines of text."""
        return [f"held fixed: {listed(self.fixed)}"] + [f"not given, so taken: {listed(self.taken)}"] * bool(
            self.taken
        )


def stored_parts(fit: Fit) -> tuple[Record, Curves]:
    data, file = fit.measurement, fit.measurement.file
    of_data = {name: value for name, value in vars(data).items() if not isinstance(value, np.ndarray)}
    record = fit.summary() | {
        "calculation": anchored(fit.calculation).to_dict(),
        "start": anchored(fit.start).to_dict(),
        "settings": with_paths_moved(fit.settings, lambda path: path.expanduser().absolute()).to_dict(),
        "measurement": of_data | {"file": file and str(file), "taken": dict(data.taken)},
        "files": [str(path) for path in fit.files],
    }
    return record, (data.wavenumber, data.values, fit.model)
