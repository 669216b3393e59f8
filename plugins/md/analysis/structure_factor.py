"""The static structure factor, summed directly over wavevectors that fit the box."""

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import (
    Accumulator,
    Analysis,
    DeviceChoice,
    FrameAccumulator,
    Source,
)
from femtolab.plugins.md.analysis.geometry import Runs, Species, box_of, fractions_of, spacing_of
from femtolab.plugins.md.analysis.kernels import padded
from femtolab.plugins.md.analysis.result import Column, Plot, Result
from femtolab.plugins.md.frame import Box, Frame, Integers, Reals
from femtolab.settings import setting

_DEFAULT_RANGE = 20  # over the mean spacing: about three peaks
_MOST_ENUMERATED = 2**20
_MOST_VECTORS = 2**20
_RUN = 1024
_SUMS_PER_LAUNCH = 2**22


class StructureFactor(Analysis):
    """S(q) = <|Σ exp(iq·r)|²>/N, and the partials Re<ρa ρb*>/N, so that S = S_AA + 2 S_AB + S_BB."""

    name = "sq"
    title = "Structure factor"

    range: float | None = setting(
        None, gt=0, help="The largest wavenumber. By default 20 over the mean spacing."
    )
    bins: int = setting(
        100, ge=1, le=10_000, help="The number of bins. Those with no wavevector are left out."
    )
    vectors_per_bin: int = setting(
        64,
        ge=1,
        le=_MOST_VECTORS,
        help="A bin with more takes a fixed random sample. Raise it for a crystal.",
    )

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Waves(self, device, source)


def _wavenumbers(indices: Integers, box: Box) -> Reals:
    return np.linalg.norm(indices @ np.linalg.inv(box.matrix).T, axis=1) * 2 * np.pi


def wavevectors(box: Box, largest: float, bins: int, per_bin: int) -> Integers:
    """Whole numbers of waves along each edge: one of each opposite pair, and at most `per_bin` in a bin."""
    periodic, random = np.array(box.periodic), np.random.default_rng(0)
    reach = np.linalg.norm(box.matrix, axis=1) * periodic * largest / (2 * np.pi)
    if reach.max() > 2**30:
        raise InputError(f"The wavenumber {largest:g} is too large for this box.")
    # All vectors are listed as far as is affordable. Further out, where they are plenty, they are drawn.
    listed = min(1.0, (_MOST_ENUMERATED / np.prod(2 * reach + 1)) ** (1 / periodic.sum()))
    limits = np.floor(reach * listed).astype(int)
    indices = np.indices(2 * limits + 1).reshape(len(limits), -1).T - limits
    if listed < 1:
        draws = random.normal(size=(min(4 * bins * per_bin, _MOST_VECTORS), len(limits))) * periodic
        draws *= (random.uniform(listed, 1, len(draws)) * largest / np.linalg.norm(draws, axis=1))[:, None]
        inner = _wavenumbers(indices, box) <= listed * largest
        drawn = np.unique(np.rint(draws @ box.matrix.T / (2 * np.pi)).astype(int) * periodic, axis=0)
        outer = _wavenumbers(drawn, box) > listed * largest
        indices = np.concatenate([indices[inner], drawn[outer]])
    leading = np.take_along_axis(indices, np.argmax(indices != 0, axis=1)[:, None], axis=1)[:, 0]
    indices = indices[leading > 0]
    indices = indices[random.permutation(len(indices))]
    places = (_wavenumbers(indices, box) / largest * bins).astype(int)
    order = np.argsort(places, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return indices[order[(ranks < per_bin) & (places[order] < bins)]]


class _Waves(FrameAccumulator[StructureFactor]):
    def _begin(self, frame: Frame, box: Box) -> None:
        settings = self._settings
        if not any(box.periodic):
            raise InputError("S(q) needs a box that is periodic along at least one edge.")
        if not all(box.periodic):
            self._note("Only wavevectors along the periodic edges are used.")
        self._species = Species(frame)
        self._range = settings.range or _DEFAULT_RANGE / spacing_of(box, len(frame))
        self._indices = wavevectors(box, self._range, settings.bins, settings.vectors_per_bin)
        if not len(self._indices):
            raise InputError(
                f"No wave with a wavenumber under {self._range:g} fits the box. Raise the range."
            )
        self._vectors = self._kernels.upload("indices", padded(self._indices, np.int32), np.int32)
        self._pairs = list(zip(*np.triu_indices(len(self._species)), strict=True))
        self._sums = np.zeros((2 + len(self._pairs), settings.bins))  # samples, q, then each pair

    def _add(self, frame: Frame) -> bool:
        box, kernels, bins = box_of(frame, "S(q)"), self._kernels, self._settings.bins
        if not self._frames:
            self._begin(frame, box)
        runs, vectors = Runs(self._species.of(frame), len(self._species), _RUN), len(self._indices)
        fixed = (fractions_of(frame.positions[runs.order], box) * 2.0**32).astype(np.int64)
        fractions = kernels.upload("fractions", padded(fixed, np.uint32), np.uint32)
        waves = np.zeros((len(self._species), vectors), np.complex128)
        share = max(1, _SUMS_PER_LAUNCH // vectors)
        for first in range(0, len(runs), share):
            bounds = runs.bounds[first : first + share]
            sums = kernels.buffer("sums", 8 * vectors * len(bounds))
            arguments = (self._vectors, fractions, kernels.upload("runs", bounds, np.int32), sums)
            kernels.launch("sum_waves", vectors, vectors, *arguments, rows=len(bounds))
            waves += runs.gather[:, first : first + share] @ kernels.download(
                sums, (len(bounds), vectors), np.complex64
            )
        wavenumbers = _wavenumbers(self._indices, box)
        places = np.minimum(wavenumbers / self._range * bins, bins).astype(int)
        products = ((waves[a] * waves[b].conj()).real / len(frame) for a, b in self._pairs)
        for row, weights in zip(self._sums, (None, wavenumbers, *products), strict=True):
            row += np.bincount(places, weights, bins + 1)[:bins]
        return True

    def _result(self) -> Result:
        samples, *sums = self._sums[:, self._sums[0] > 0]
        wavenumbers, *partials = np.array(sums) / samples
        names = self._species.names
        total = np.sum(
            [part * (1 + (a != b)) for (a, b), part in zip(self._pairs, partials, strict=True)], axis=0
        )
        curves = [Column("s", "all", total)] + [
            Column(f"s_{names[a]}_{names[b]}", f"{names[a]}–{names[b]}", part)
            for (a, b), part in zip(self._pairs, partials, strict=True)
            if len(names) > 1
        ]
        return Result(
            StructureFactor.title,
            (
                Column("q", "q", wavenumbers, self._unit("σ⁻¹")),
                *curves,
                Column("samples", "samples", samples.astype(int)),
            ),
            (Plot("S(q)", "q", tuple(curve.name for curve in curves)),),
            {"peak_q": float(wavenumbers[total.argmax()]), "peak_s": float(total.max())},
        )
