"""Which values of a matrix are right as a share of its peak, but not as a share of themselves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from femtolab.plugins.spectra.engine.direct import BLOCK
from femtolab.plugins.spectra.engine.shape import Findings, Survey, Tolerance, voigt_half_width

#: A line has a Gaussian flank if its Lorentz half width is under this many standard deviations.
_GAUSSIAN_WIDTH = 2.0
_AS_VOIGT = voigt_half_width(1.0, _GAUSSIAN_WIDTH)
#: A flank interpolates badly below this share of its peak, which is up to this many deviations away.
_FLANK_SHARE, _FLANK_DEVIATIONS = 0.05, 6.0
#: As `Tolerance.contrast`, for a window that is highest on such a flank.
_FLANK_CONTRAST = 15
#: A bound on the rounding, as a share of the highest line.
_ROUNDING = 5e-7
_NONE = np.empty(0, int)


class Patch(NamedTuple):
    """The points from `first` up to `end`, which one matrix gave."""

    first: int
    end: int
    padding: int  #: the points at each end that lie outside the window of its findings
    survey: Survey
    found: Findings
    tolerance: Tolerance

    @property
    def height(self) -> float:
        """Of its highest line, margins included."""
        found = self.found
        if found.outer_height > found.highest and found.outer_height > self.tolerance.contrast * found.lowest:
            return max(found.highest, found.with_margins)
        return found.highest

    @property
    def has_flanks(self) -> bool:
        deviation = math.sqrt(self.survey.most_variance)
        return (
            self.survey.least_width < _GAUSSIAN_WIDTH * deviation
            and self.found.narrowest < _AS_VOIGT * deviation
        )

    @property
    def stray_error(self) -> float:
        """A bound on the part of a value's error that is not in proportion to that value."""
        return self.height * (2 * self.tolerance.interpolation if self.has_flanks else _ROUNDING)


def untrusted_blocks(
    values: np.ndarray, patches: Sequence[Patch], step: float, window: slice, used: slice, true_wings: bool
) -> np.ndarray:
    """The numbers of the blocks to be summed again. They span the grid, so that any slit can reuse them."""
    if is_swamped(values, patches, window):
        return np.arange(-(-len(values) // BLOCK))
    blocks = faint_blocks(values, patches if true_wings else (), step, used)
    return faint_blocks(values, patches, step, slice(0, len(values))) if len(blocks) else blocks


def is_swamped(values: np.ndarray, patches: Sequence[Patch], window: slice) -> bool:
    """Whether a line beside the window is so strong that errors matter even beside the window's peak."""
    for p in patches:
        is_within = window.start <= p.first + p.padding and p.end - p.padding <= window.stop
        if not (is_within and p.height <= _FLANK_CONTRAST * p.found.highest_in_window):
            break
    else:
        return False
    shown = values[window]
    top = int(shown.argmax())
    is_at_edge = top in (0, len(shown) - 1)
    return any(
        p.height > shown[top] * (_FLANK_CONTRAST if is_at_edge and p.has_flanks else p.tolerance.contrast)
        for p in patches
    )


def faint_blocks(values: np.ndarray, patches: Sequence[Patch], step: float, used: slice) -> np.ndarray:
    """The numbers of the blocks of `BLOCK` points that have an untrusted value among the `used` points."""
    found = []
    for patch in patches:
        first, end = max(patch.first, used.start), min(patch.end, used.stop)
        if first >= end:
            continue
        floor: np.ndarray | float = patch.tolerance.faint * patch.height
        is_within = patch.first + patch.padding <= first and end <= patch.end - patch.padding
        lowest = patch.found.lowest_in_window if is_within else patch.found.lowest
        if not patch.has_flanks and (lowest >= floor or values[first:end].min() >= floor):
            continue
        blocks = np.arange(first // BLOCK, (end - 1) // BLOCK + 1)
        if patch.has_flanks:
            floor = np.maximum(floor, _FLANK_SHARE * _nearby_peaks(values, patch, step)[blocks])
        lows = np.minimum.reduceat(values[first:end], np.maximum(blocks * BLOCK - first, 0))
        found.append(blocks[lows < floor])
    return np.unique(np.concatenate(found)) if found else _NONE


def _nearby_peaks(values: np.ndarray, patch: Patch, step: float) -> np.ndarray:
    """For each block, the highest value within a flank's reach. Beyond the grid it may be any line's."""
    from scipy.ndimage import maximum_filter1d

    reach = math.ceil(_FLANK_DEVIATIONS * math.sqrt(patch.survey.most_variance) / (BLOCK * step))
    highs = np.maximum.reduceat(values, np.arange(0, len(values), BLOCK))
    highs[-1] = patch.height  # the last block may be short
    return maximum_filter1d(highs, 2 * min(reach, len(highs)) + 1, mode="constant", cval=patch.height)
