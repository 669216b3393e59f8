"""The base of all interactions, and parameters that depend on a pair of types."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, WrapValidator

from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.settings import Settings


class Interaction(Settings):
    LISTED_AS: ClassVar[str] = "pair"  #: the run file's table that holds it

    def piece(self, system: System) -> Piece:
        """This interaction's part of the step kernel; raises `InputError` if it does not suit the system."""
        raise NotImplementedError


def _number_or_matrix(value: Any, _handler: Any) -> Any:
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.array(math.nan)
    square = array.ndim == 2 and array.size > 0 and array.shape[0] == array.shape[1]
    if isinstance(value, bool) or not (array.ndim == 0 or square) or not np.isfinite(array).all():
        raise ValueError(f"should be a number or a square matrix over the types (got {str(value)[:60]})")
    if not np.array_equal(array, array.T):
        raise ValueError("should be a symmetric matrix, since A acts on B as B does on A")
    return tuple(map(tuple, array.tolist())) if square else float(array)


def _positive(value: Any) -> Any:
    if np.min(value) <= 0:
        raise ValueError(f"should be greater than 0 (got {np.min(value):g})")
    return value


def _not_negative(value: Any) -> Any:
    if np.min(value) < 0:
        raise ValueError(f"should not be negative (got {np.min(value):g})")
    return value


#: One number for all pairs of types, or a symmetric matrix over the types in alphabetical order.
PerPair = Annotated[float | tuple[tuple[float, ...], ...], WrapValidator(_number_or_matrix)]
PositivePerPair = Annotated[PerPair, AfterValidator(_positive)]
NonNegativePerPair = Annotated[PerPair, AfterValidator(_not_negative)]


def pair_matrix(name: str, value: PerPair, type_names: tuple[str, ...]) -> NDArray[np.float64]:
    count, given = len(type_names), np.array(value, dtype=np.float64)
    if given.ndim and len(given) != count:
        raise InputError(
            f"{name} is a {len(given)} x {len(given)} matrix, but the system has {count} "
            f"{'types' if count > 1 else 'type'}: {', '.join(type_names)}."
        )
    return np.broadcast_to(given, (count, count))
