"""The static structure factor, summed directly over wavevectors that fit the box."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from femtolab.compute import Device
from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import (
    Accumulator,
    DeviceChoice,
    FrameAccumulator,
    ParticleAnalysis,
    Source,
    for_each_type,
)
from femtolab.plugins.md.analysis.bragg import bragg_peaks
from femtolab.plugins.md.analysis.cells import phases_on_device
from femtolab.plugins.md.analysis.form_factors import Radiation, form_factors
from femtolab.plugins.md.analysis.geometry import Species, box_of, fractions_of, local_spacing
from femtolab.plugins.md.analysis.kernels import padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result, ratio
from femtolab.plugins.md.model.frame import Box, Frame, Integers, Reals
from femtolab.settings import setting

_DEFAULT_RANGE = 20  # over the mean spacing: about three peaks
_MOST_ENUMERATED = 2**20
_MOST_VECTORS = 2**20
_SUMS_PER_LAUNCH = 2**22
_FRAMES_PER_SEARCH = 256
_TYPES_SEARCHED = 4
#: Over the mean spacing. Below it S(q) tells the shapes of drops and domains, not how particles pack.
_PACKING = 2.5


class StructureFactor(ParticleAnalysis):
    """S(q) = <|Σ exp(iq·r)|²>/N, and the partials Re<ρa ρb*>/N, so that S = S_AA + 2 S_AB + S_BB."""

    name = "sq"
    title = "Structure factor"
    looks_at = ()

    range: float | None = setting(
        None,
        gt=0,
        help="The largest wavenumber, in 1/length of the file. By default 20 over the mean spacing.",
    )
    bins: int = setting(
        100, ge=1, le=10_000, help="The number of bins. Those with no wavevector are left out."
    )
    vectors_per_bin: int = setting(
        64,
        ge=1,
        le=_MOST_VECTORS,
        help="A bin with more takes a crystal's peaks and a fixed random sample of the rest.",
    )

    form_factors: Radiation | list[float] | dict[str, float] | None = setting(
        None,
        help="xray or neutron, for types that are elements; or a weight for each type, such as its charge.",
    )

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Waves(self, device, source)


def wavenumbers_of(indices: Integers, box: Box) -> Reals:
    return np.linalg.norm(indices @ np.linalg.inv(box.matrix).T, axis=1) * 2 * np.pi


def _reach(box: Box, largest: float) -> Reals:
    return np.linalg.norm(box.matrix, axis=1) * box.periodic * largest / (2 * np.pi)


def _leading(indices: Integers) -> Integers:
    """The first index that is not zero. Its sign tells a wavevector from its opposite."""
    return np.take_along_axis(indices, np.argmax(indices != 0, axis=1)[:, None], axis=1)[:, 0]


def _enumerated(box: Box, limits: Integers, largest: float) -> tuple[Integers, Reals]:
    """One of each opposite pair of wavevectors up to these indices and this length, and their lengths."""
    ranges = np.ix_(*(np.arange(-limit * bool(edge), limit + 1) for edge, limit in enumerate(limits)))
    squares = np.zeros([part.size for part in ranges])
    for row in np.linalg.inv(box.matrix) * 2 * np.pi:
        squares += np.square(sum(n * step for n, step in zip(ranges, row, strict=True) if step))
    first = squares[0].size // 2 + 1  # those before it are the opposites of others, and then comes 0
    inside = first + np.flatnonzero(squares.ravel()[first:] <= largest**2)
    indices = [
        part.ravel()[at] for part, at in zip(ranges, np.unravel_index(inside, squares.shape), strict=True)
    ]
    return np.column_stack(indices), np.sqrt(squares.ravel()[inside])


def wavevectors(box: Box, largest: float, bins: int, per_bin: int) -> tuple[Integers, Reals]:
    """Whole numbers of waves along each edge: one of each opposite pair, and at most `per_bin` in a bin.

    Also how many such pairs each bin has in all.
    """
    periodic, random, reach = np.array(box.periodic), np.random.default_rng(0), _reach(box, largest)
    if reach.max() > 2**30:
        raise InputError(f"The wavenumber {largest:g} is too large for this box.")
    # All vectors are listed as far as is affordable. Further out, where they are plenty, they are drawn.
    listed = min(1.0, (_MOST_ENUMERATED / np.prod(2 * reach + 1)) ** (1 / periodic.sum()))
    limits = np.floor(reach * listed).astype(int)
    indices, wavenumbers = _enumerated(box, limits, listed * largest)
    if listed < 1:
        draws = random.normal(size=(min(4 * bins * per_bin, _MOST_VECTORS), len(limits))) * periodic
        draws *= (random.uniform(listed, 1, len(draws)) * largest / np.linalg.norm(draws, axis=1))[:, None]
        drawn = np.rint(draws @ box.matrix.T / (2 * np.pi)).astype(int) * periodic
        drawn = drawn[np.lexsort(drawn.T)]
        drawn = drawn[np.append(True, np.diff(drawn, axis=0).any(axis=1)) & (_leading(drawn) > 0)]
        outer = (lengths := wavenumbers_of(drawn, box)) > listed * largest
        indices, wavenumbers = np.vstack([indices, drawn[outer]]), np.append(wavenumbers, lengths[outer])
    places = (wavenumbers / largest * bins).astype(int).clip(max=bins)
    counts, lots = np.bincount(places, minlength=bins + 1).astype(np.float64), random.random(len(places))
    # A bin takes those with the lowest lots, which are surely among these few.
    order = np.flatnonzero(lots * counts[places] < 2 * per_bin + 40)
    order, counts = order[np.lexsort((lots[order], places[order]))], counts[:bins]
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    if listed < 1:  # a shell's volume over that of one wavevector
        size, edges = int(periodic.sum()), np.linspace(0, 1, bins + 1)
        cell = np.linalg.inv(box.matrix).T[periodic] * 2 * np.pi / largest
        ball = np.pi ** (size / 2) / math.gamma(size / 2 + 1) / np.sqrt(np.linalg.det(cell @ cell.T))
        counts = np.where(edges[1:] > listed, np.maximum(np.diff(edges**size) * ball / 2, counts), counts)
    return indices[order[(ranks < per_bin) & (places[order] < bins)]], counts


def first_peak_of(frames: Sequence[Frame], device: Device) -> float:
    """The wavenumber of the first peak of S(q) in these frames; without one, 2π over the mean spacing."""
    spacing = local_spacing(frames[-1])
    if all(frame.box and frame.box.volume > 0 and any(frame.box.periodic) for frame in frames):
        per_bin = int(np.clip(2**19 // sum(map(len, frames)), 64, 512))
        settings = StructureFactor(range=12 / spacing, bins=60, vectors_per_bin=per_bin)
        waves = _Waves(settings, device, Source())
        waves.frames_per_search = 1
        for step, frame in enumerate(frames if len(frames[-1]) > 1 else ()):
            waves.add(replace(frame, types=np.zeros_like(frame.types), step=step))
        if (result := waves.result()).samples:
            samples = result["samples"][np.abs(result["q"] - result.summary["peak_q"]).argmin()]
            if result.summary["peak_s"] > 1 + max(0.1, 6 / math.sqrt(samples)):
                return result.summary["peak_q"]
    return 2 * math.pi / spacing


def _first_peak(q: Reals, s: Reals, centroids: Reals, least: float) -> tuple[float, float]:
    """The place and height of the first peak that is about as high as any. `centroids` are weighted by S."""
    dips = np.flatnonzero((q >= least) & (s < 1))
    rising = np.flatnonzero(q >= least)
    start = 0 if not len(rising) else dips[0] if len(dips) and q[dips[0]] < 2 * least else rising[0]
    q, s, centroids = q[start:], s[start:], centroids[start:]
    first = int(np.argmax(s >= min(1 + 0.4 * (s.max() - 1), s.max())))
    top = int(np.where(q <= 1.12 * q[first], s, -np.inf).argmax())
    while top + 1 < len(s) and s[top + 1] > s[top]:
        top += 1
    weights = (s - 0.7 * s[top]).clip(0) * (np.abs(q / q[top] - 1) < 0.1)
    return float(np.average(centroids, weights=weights) if weights.any() else q[top]), float(s[top])


def _peaks_in(reach: Reals, frame: Frame) -> Integers:
    fractions = fractions_of(frame.positions, box_of(frame, "S(q)"))
    kinds = np.flatnonzero(np.bincount(frame.types))
    # A type's own lattice may have peaks that cancel in the whole.
    parts = [fractions[frame.types == kind] for kind in kinds if 1 < len(kinds) <= _TYPES_SEARCHED]
    return np.vstack([bragg_peaks(part, reach) for part in (fractions, *parts)])


class _Waves(FrameAccumulator[StructureFactor]):
    """A bin's mean is that of all its wavevectors: Bragg peaks count once, and a sample for the rest."""

    frames_per_search = _FRAMES_PER_SEARCH

    def _begin(self, frame: Frame, box: Box) -> None:
        settings = self._settings
        if not any(box.periodic):
            raise InputError("S(q) needs a box that is periodic along at least one edge.")
        if not all(box.periodic):
            self._note("Only wavevectors along the periodic edges are used.")
        self._first_box, self._spacing = box, local_spacing(frame)
        self._range = settings.range or _DEFAULT_RANGE / self._spacing
        self._take("range", self._range, "σ⁻¹")
        self._sample, self._counts = wavevectors(box, self._range, settings.bins, settings.vectors_per_bin)
        if not len(self._sample):
            raise InputError(
                f"No wave with a wavenumber under {self._range:g} fits the box. Raise the range."
            )
        self._peaks = self._sample[:0]
        self._shares = np.zeros(0)
        self._sums = np.zeros((4, settings.bins))  # samples, weights, q, q S, and then each pair

    def _admit(self, species: Species) -> None:
        """A new type's pairs come after all others."""
        self._species = species
        self._pairs = [(a, b) for b in range(len(self._species)) for a in range(b + 1)]
        self._shares = np.pad(self._shares, (0, len(self._species) - len(self._shares)))
        self._sums = np.pad(self._sums, ((0, 4 + len(self._pairs) - len(self._sums)), (0, 0)))

    def _bins_of(self, wavenumbers: Reals) -> Integers:
        return np.minimum(wavenumbers / self._range * self._settings.bins, self._settings.bins).astype(int)

    def _search(self, frames: Sequence[Frame]) -> None:
        """Add these frames' Bragg peaks to the wavevectors."""
        box, bins = self._first_box, self._settings.bins
        searched = frames if self._counts.sum() > len(self._sample) else ()
        with ThreadPoolExecutor(len(frames), "peaks") as threads:
            found = threads.map(partial(_peaks_in, _reach(box, self._range)), searched)
            peaks = np.vstack([self._peaks, *found])
        peaks = peaks[peaks.any(axis=1) & ~peaks[:, ~np.array(box.periodic)].any(axis=1)]
        peaks = peaks[wavenumbers_of(peaks, box) < self._range]
        self._peaks = np.unique(peaks * np.sign(_leading(peaks))[:, None], axis=0)[: _MOST_VECTORS // 16]
        known = set(map(tuple, self._peaks.tolist()))
        rest = (
            self._sample[[tuple(row) not in known for row in self._sample.tolist()]]
            if known
            else self._sample
        )
        self._indices = np.vstack([self._peaks, rest])
        of_peaks, of_rest = (
            self._bins_of(wavenumbers_of(part, box)).clip(max=bins - 1) for part in (self._peaks, rest)
        )
        others = (self._counts - np.bincount(of_peaks, minlength=bins)).clip(1)
        self._weights = np.append(np.ones(len(of_peaks)), others[of_rest] / np.bincount(of_rest)[of_rest])
        self._vectors = self._kernels.upload("indices", padded(self._indices, np.int32), np.int32)

    def _add(self, frame: Frame) -> bool:
        box, lineup, bins = box_of(frame, "S(q)"), self._line_up(frame), self._settings.bins
        if not self._frames:
            self._begin(frame, box)
            self._search([frame, *(later for later in self._later_frames(2) if later.step != frame.step)])
        elif self._frames % self.frames_per_search == 0:
            self._search([frame])
        self._admit(lineup.species)
        self._shares += lineup.counts / len(frame)
        waves = self._waves(frame, box)
        wavenumbers = wavenumbers_of(self._indices, box)
        places = self._bins_of(wavenumbers)
        products = ((waves[a] * waves[b].conj()).real / len(frame) for a, b in self._pairs)  # one at a time
        moments = wavenumbers * np.abs(waves.sum(axis=0)) ** 2 / len(frame)
        weighted = (self._weights * values for values in chain((1, wavenumbers, moments), products))
        for row, weights in zip(self._sums, chain([None], weighted), strict=True):
            row += np.bincount(places, weights, bins + 1)[:bins]
        return True

    def _waves(self, frame: Frame, box: Box) -> NDArray[np.complex128]:
        """(types, wavevectors)"""
        kernels, lineup, vectors = self._kernels, self._line_up(frame), len(self._indices)
        phases = phases_on_device(kernels, kernels.vectors(frame, "positions"), box, lineup.order_buffer)
        kinds, share = len(lineup.counts), min(max(1, _SUMS_PER_LAUNCH // vectors), lineup.runs)
        sums, totals = (
            kernels.buffer("sums", 8 * vectors * share),
            kernels.zeroed("totals", 16 * vectors * kinds),
        )
        for first in range(0, lineup.runs, share):
            last = min(first + share, lineup.runs)
            arguments = self._vectors, phases, lineup.runs_buffer, first, sums
            kernels.launch("sum_waves", vectors, vectors, *arguments, rows=last - first)
            kernels.launch(
                "add_waves",
                vectors,
                vectors,
                sums,
                lineup.type_starts_buffer,
                first,
                last,
                totals,
                rows=kinds,
            )
        return (kernels.download(totals, (kinds, 2 * vectors), np.int64) * 2.0**-32).view(np.complex128)

    def _as_scattered(self, q: Reals, partials: Sequence[Reals]) -> list[Column]:
        if (given := self._settings.form_factors) is None:
            return []
        if isinstance(given, str):
            metres = self._units.metres
            factors = form_factors(given, self._species.names, q, metres and metres * 1e10)
        else:
            factors = np.outer(for_each_type("form_factors", given, self._species), np.ones(len(q)))
        pairs = zip(self._pairs, partials, strict=True)
        intensity = np.sum(
            [factors[a] * factors[b] * part * (1 + (a != b)) for (a, b), part in pairs], axis=0
        )
        mean, square = (self._shares / self._frames @ factors**power for power in (1, 2))
        unit = {"xray": "electrons²", "neutron": "fm²"}.get(str(given), "")
        columns = [
            Column("intensity", "Intensity", intensity, unit),
            Column("s_weighted", "over <f²>", ratio(intensity, square)),
        ]
        if (mean**2 > 1e-6 * square).all():
            columns.append(Column("s_faber_ziman", "Faber–Ziman", 1 + (intensity - square) / mean**2))
        return columns

    def _result(self) -> Result:
        samples, weights, *sums = self._sums[:, self._sums[0] > 0]
        wavenumbers, moments, *partials = np.array(sums) / weights
        names = self._species.names
        total = np.sum(
            [part * (1 + (a != b)) for (a, b), part in zip(self._pairs, partials, strict=True)], axis=0
        )
        curves = [Column("s", "all", total)] + [
            Column(f"s_{names[a]}_{names[b]}", f"{names[a]}–{names[b]}", part)
            for (a, b), part in sorted(zip(self._pairs, partials, strict=True))
            if len(names) > 1
        ]
        centroids = np.divide(moments, total, out=wavenumbers.copy(), where=total > 1e-6)
        peak = _first_peak(wavenumbers, total, centroids, _PACKING / self._spacing)
        seen = self._as_scattered(wavenumbers, partials)
        plots = [
            Plot(label, "q", tuple(c.name for c in part))
            for label, part in (("S(q)", curves), ("Weighted S(q)", seen[1:]))
            if part
        ]
        return Result(
            StructureFactor.title,
            (
                Column("q", "q", wavenumbers, self._unit("σ⁻¹")),
                *curves,
                *seen,
                Column("samples", "samples", samples.astype(int)),
            ),
            tuple(plots),
            dict(zip(("peak_q", "peak_s"), peak, strict=True)),
            units={"peak_q": self._unit("σ⁻¹")},
        )
