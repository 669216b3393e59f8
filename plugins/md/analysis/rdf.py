"""The radial distribution function."""

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import (
    Accumulator,
    Analysis,
    DeviceChoice,
    FrameAccumulator,
    Source,
)
from femtolab.plugins.md.analysis.cells import Cells
from femtolab.plugins.md.analysis.geometry import Species, box_of, heights_of, spacing_of
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.frame import Box, Frame
from femtolab.settings import setting

_DEFAULT_SPACINGS = 5
_PAIRS_PER_LAUNCH = 2**32  # so that no launch runs into a display driver's time limit


class Rdf(Analysis):
    """g(r), in all and for each pair of types. An ideal gas gives 1 for any number of particles."""

    name = "rdf"
    title = "Radial distribution"

    range: float | None = setting(
        None, gt=0, help="The largest distance. By default 5 mean spacings, or half the box if that is less."
    )
    bins: int = setting(250, ge=1, le=20_000, help="The number of bins.")

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _PairCounts(self, device, source)


class _PairCounts(FrameAccumulator[Rdf]):
    def _begin(self, frame: Frame, box: Box) -> None:
        self._species = Species(frame)
        self._dimensions = frame.dimensions
        usual = min(_DEFAULT_SPACINGS * spacing_of(box, len(frame)), _largest_range(box))
        self._range = self._settings.range or usual
        self._high, self._low = np.tril_indices(len(self._species))
        self._counts = np.zeros((len(self._low), self._settings.bins))
        self._ideal = np.zeros_like(self._counts)  # pairs per unit of volume

    def _add(self, frame: Frame) -> bool:
        box, kernels, count = box_of(frame, "g(r)"), self._kernels, len(frame)
        if not self._frames:
            self._begin(frame, box)
            if self._range > _largest_range(box) * (1 + 1e-6):
                raise InputError(
                    f"The range {self._range:g} is over half the box, which is {_largest_range(box):g}."
                )
        if not all(box.periodic):
            self._note("The box has walls, and g(r) is not corrected for the volume that they cut off.")
        # A box that has shrunk or tilted since the first frame adds to the nearer bins only.
        width = self._range / self._settings.bins
        bins = min(self._settings.bins, int(_largest_range(box) * (1 + 1e-6) / width))
        if not bins:
            return False
        types, reach = self._species.of(frame), bins * width
        cells = Cells(kernels, frame.positions, types, box, reach / 2)
        slots = len(self._low) * bins
        tally = kernels.tally_arguments(slots)
        visited = min(1.0, (2.5 * reach) ** frame.dimensions / box.volume) * count
        share = max(2**14, int(_PAIRS_PER_LAUNCH / max(visited, 1)))
        for first in range(0, count, share):
            last = min(first + share, count)
            kernels.launch("count_pairs", last - first, first, last, *cells.arguments, reach, bins, *tally)
        self._counts[:, :bins] += kernels.totals(slots).reshape(-1, bins)
        numbers = np.bincount(types, minlength=len(self._species)).astype(np.float64)
        low, high = numbers[self._low], numbers[self._high]
        self._ideal[:, :bins] += (
            np.where(self._low == self._high, low * (low - 1) / 2, low * high)[:, None] / box.volume
        )
        return True

    def _result(self) -> Result:
        edges = np.linspace(0, self._range, self._settings.bins + 1)
        shells = np.diff(edges**self._dimensions) * (np.pi if self._dimensions == 2 else 4 * np.pi / 3)
        distances, names = (edges[1:] + edges[:-1]) / 2, self._species.names
        curves = [Column("g", "all", ratio(self._counts.sum(axis=0), self._ideal.sum(axis=0) * shells))]
        for pair in np.lexsort((self._high, self._low)) if len(names) > 1 else ():
            a, b = names[self._low[pair]], names[self._high[pair]]
            curves.append(
                Column(f"g_{a}_{b}", f"{a}–{b}", ratio(self._counts[pair], self._ideal[pair] * shells))
            )
        peak = np.argmax(np.nan_to_num(curves[0].values))
        return Result(
            Rdf.title,
            (Column("r", "r", distances, self._unit("σ")), *curves),
            (Plot("g(r)", "r", tuple(curve.name for curve in curves)),),
            {"peak_r": float(distances[peak]), "peak_g": float(curves[0].values[peak])},
        )


def _largest_range(box: Box) -> float:
    heights = heights_of(box)
    return float(heights[np.array(box.periodic)].min(initial=2 * heights.max())) / 2
