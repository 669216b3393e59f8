"""The radial distribution function."""

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import (
    Accumulator,
    DeviceChoice,
    FrameAccumulator,
    ParticleAnalysis,
    Source,
)
from femtolab.plugins.md.analysis.cells import Cells
from femtolab.plugins.md.analysis.geometry import box_of, fractions_of, heights_of, local_spacing
from femtolab.plugins.md.analysis.kernels import as_float16, padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.model.axes import axes_named
from femtolab.plugins.md.model.frame import Box, Frame, Reals
from femtolab.settings import setting

_DEFAULT_SPACINGS = 5
_SLICES = 4
_MOST_COUNTS = 2**26
_PAIRS_PER_LAUNCH = 2**32  # so that no launch runs into a display driver's time limit
_NO_PAIRS = "No two particles are within the range, which is at most half the box. A unit cell is too small."


class Rdf(ParticleAnalysis):
    """g(r), in all and for each pair of types. An ideal gas gives 1 for any number of particles."""

    name = "rdf"
    title = "Radial distribution"
    looks_at = ()

    range: float | None = setting(
        None,
        gt=0,
        help="The largest distance, in the file's unit. By default 5 mean spacings, or half the box if less.",
    )
    bins: int = setting(250, ge=1, le=20_000, help="The number of bins.")

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _PairCounts(self, device, source)


class _PairCounts(FrameAccumulator[Rdf]):
    def _begin(self, frame: Frame, box: Box) -> None:
        self._species = self._line_up(frame).species
        self._dimensions, self._has_molecules = frame.dimensions, frame.topology.molecules is not None
        self._range = self._settings.range or min(
            _DEFAULT_SPACINGS * local_spacing(frame), _largest_range(box)
        )
        self._take("range", self._range, "σ")
        self._list_pairs()
        self._counts = np.zeros((len(self._low), self._settings.bins))
        self._ideal = np.zeros_like(self._counts)  # pairs per unit of volume

    def _list_pairs(self) -> None:
        self._high, self._low = np.tril_indices(len(self._species))
        if self._settings.bins > (most := _MOST_COUNTS // len(self._low)):
            raise InputError(f"With {len(self._species)} types, g(r) can have at most {most:,} bins.")

    def _add(self, frame: Frame) -> bool:
        box, kernels, count = box_of(frame, "g(r)"), self._kernels, len(frame)
        if not self._frames:
            self._begin(frame, box)
            if self._range > _largest_range(box) * (1 + 1e-6):
                raise InputError(
                    f"The range {self._range:g} is over half the box, which is {_largest_range(box):g}."
                )
        # A box that has shrunk or tilted since the first frame adds to the nearer bins only.
        width = self._range / self._settings.bins
        bins = min(self._settings.bins, int(_largest_range(box) * (1 + 1e-6) / width))
        if not bins:
            return False
        lineup, reach = self._line_up(frame), bins * width
        if lineup.species is not self._species:  # the pairs of a new type come after all others
            self._species = lineup.species
            self._list_pairs()
            more = ((0, len(self._low) - len(self._counts)), (0, 0))
            self._counts, self._ideal = np.pad(self._counts, more), np.pad(self._ideal, more)
        positions = kernels.vectors(frame, "positions")
        cells = Cells(kernels, positions, lineup.types_buffer, box, reach / 2, slices=_SLICES)
        matrix = box.matrix.astype(np.float64)
        upright = np.linalg.cholesky(matrix @ matrix.T)
        sphere = as_float16(upright), padded(reach * 1.0001 / heights_of(box) + 1e-6, np.float32), reach
        slots = len(self._low) * bins
        tally = kernels.tally_arguments(slots)
        visited = min(1.0, (2.5 * reach) ** frame.dimensions / box.volume) * count
        share = max(2**14, int(_PAIRS_PER_LAUNCH / max(visited, 1)))
        each = kernels.group if kernels.is_cpu else 1
        for first in range(0, count, share):
            last = min(first + share, count)
            arguments = first, last, each, *cells.arguments, *sphere, bins, *tally
            kernels.launch("count_pairs", -(-(last - first) // each), *arguments, is_alone=kernels.is_cpu)
        self._counts[:, :bins] += kernels.totals(slots).reshape(-1, bins)
        numbers = lineup.counts.astype(np.float64)
        low, high = numbers[self._low], numbers[self._high]
        pairs = np.where(self._low == self._high, low * (low - 1) / 2, low * high)
        self._ideal[:, :bins] += pairs[:, None] * self._per_volume(
            frame, box, (np.arange(bins) + 0.5) * width
        )
        return True

    def _per_volume(self, frame: Frame, box: Box, distances: Reals) -> Reals | float:
        """The chance per volume that an ideal gas has a pair at each distance. Walls cut shells off."""
        in_slit = axes_named(self._source.conditions.slit_axes)[: frame.dimensions]
        if not (closed := in_slit | ~np.array(box.periodic)).any():
            return 1 / box.volume
        shares = np.ones(frame.dimensions)
        if in_slit.any() and len(frame) > 1:
            extents = np.ptp(fractions_of(frame.positions, box), axis=0) * (len(frame) + 1) / (len(frame) - 1)
            shares = np.where(in_slit & (extents > 0), extents.clip(max=1), 1)
        self._note("g(r) is relative to an ideal gas between the same walls.")
        across = np.abs(_directions(frame.dimensions) @ np.linalg.inv(box.matrix) / shares)[:, closed]
        knots = np.linspace(0, distances[-1], 64)
        inside = (1 - knots[:, None, None] * across).clip(0).prod(axis=2).mean(axis=1)
        return np.interp(distances, knots, inside) / (box.volume * shares.prod())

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
        peaks = {"peak_r": float(distances[peak]), "peak_g": float(curves[0].values[peak])}
        has_pairs = bool(self._counts.any())
        return Result(
            Rdf.title,
            (Column("r", "r", distances, self._unit("σ")), *curves),
            _plots(names, curves, self._has_molecules),
            peaks if has_pairs else {},
            () if has_pairs else (_NO_PAIRS,),
            units={"peak_r": self._unit("σ")},
        )


def _plots(types: tuple[str, ...], columns: list[Column], has_molecules: bool) -> tuple[Plot, ...]:
    """The pairs of many types would bury each other, and the peak of a bond would flatten the rest."""
    curves = tuple(column.name for column in columns)
    if len(types) <= 3:
        alone = (Plot(f"g(r) of {pair.label}", "r", (pair.name,)) for pair in columns[1:] if has_molecules)
        return Plot("g(r)", "r", curves), *alone
    around = (
        Plot(
            f"g(r) around {a}",
            "r",
            tuple(f"g_{b}_{a}" if j < i else f"g_{a}_{b}" for j, b in enumerate(types)),
        )
        for i, a in enumerate(types)
    )
    return Plot("g(r)", "r", curves[:1]), *around


def _largest_range(box: Box) -> float:
    heights = heights_of(box)
    return float(heights[np.array(box.periodic)].min(initial=2 * heights.max())) / 2


def _directions(dimensions: int, count: int = 1024) -> Reals:
    """Unit vectors that cover half a circle, or half a sphere, evenly."""
    even = (np.arange(count) + 0.5) / count
    if dimensions == 2:
        return np.column_stack([np.cos(np.pi * even), np.sin(np.pi * even)])
    around, radius = np.pi * (1 + np.sqrt(5)) * np.arange(count), np.sqrt(1 - even**2)
    return np.column_stack([radius * np.cos(around), radius * np.sin(around), even])
