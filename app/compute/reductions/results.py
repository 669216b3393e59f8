"""What the reductions return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Summary:
    """What a display needs to know. Fields are Python numbers for a whole array, and arrays along an axis."""

    min: Any  #: of the finite values; NaN if there are none
    max: Any
    min_positive: Any  #: NaN if no finite value is positive, or 0 for integers
    nonfinite: Any  #: how many values are NaN or infinite
    size: int  #: how many values went into each result, finite or not


@dataclass(frozen=True)
class Histogram:
    """Bin i counts `edges[i] <= value < edges[i + 1]`; the last bin includes its upper edge."""

    counts: Any  #: int64, with the bins on the last axis
    edges: NDArray[np.float64]
