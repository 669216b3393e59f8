"""The base of all interactions, and parameters that depend on types."""

import math
from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import SerializerFunctionWrapHandler, WrapValidator, model_serializer

from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.model.bounds import above_zero
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.units import Units
from femtolab.settings import Settings, presentation_of


class Interaction(Settings):
    """The base of potentials and external forces. One of your own overrides `piece`."""

    LISTED_AS: ClassVar[str] = "pair"  #: the run file's table that holds it

    def completed(self, particles: Configuration, units: Units, longest_cutoff: float) -> Self:
        """A copy with the defaults that depend on the particles filled in. Pieces are made from that.

        Args:
            particles: The start, at the highest density that the run plans.
            units: The run's units.
            longest_cutoff: The most that the box has room for, in σ or Å.
        """
        if units.is_physical and (missing := self._reduced_defaults()):
            raise InputError(
                f"{self.model_config.get('title', type(self).__name__)} needs {' and '.join(missing)} in "
                f"{units.name} units. The defaults are for reduced units."
            )
        return self

    def _reduced_defaults(self) -> list[str]:
        """The parameters with a dimension that were left at a number."""
        return [name for name in self._dimensioned_defaults() if name not in self.model_fields_set]

    @classmethod
    @cache
    def _dimensioned_defaults(cls) -> list[str]:
        return [
            name
            for name, field in cls.model_fields.items()
            if presentation_of(field).unit not in ("", "°") and field.default is not None
        ]

    def _idle_keys(self) -> tuple[str, ...]:
        """Those that mean nothing beside its other settings."""
        return ()

    @model_serializer(mode="wrap")
    def _keep_left_out(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Written out, a reduced default would pass for a value in Å or eV."""
        left_out = (*self._reduced_defaults(), *self._idle_keys())
        return {name: value for name, value in dump(self).items() if name not in left_out}

    def frequency(self, particles: Configuration, units: Units) -> float:
        """About the highest angular frequency of its springs, which bounds the default time step.

        Args:
            particles: The start, with its masses.
            units: The run's units.

        Returns:
            Radians in the run's unit of time, or 0 if it has no springs.
        """
        return 0.0

    def piece(self, system: System) -> Piece:
        """This interaction's part of the step kernel; raises `InputError` if it does not suit the system.

        Args:
            system: The particles, the units and the pieces so far.
        """
        raise NotImplementedError

    def check(self, piece: Piece, system: System) -> None:
        """Raise `InputError` if this interaction's piece makes no sense beside all the others.

        Args:
            piece: What `piece` gave.
            system: The particles, the units and the pieces of the run.
        """


def as_numbers(value: Any) -> NDArray[np.float64]:
    """NaN for anything but a number or a regular nest of them."""
    try:
        return np.array(math.nan if isinstance(value, bool) else value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.array(math.nan)


def _number_or_list(value: Any, _handler: Any) -> Any:
    array = as_numbers(value)
    if array.ndim > 1 or array.size == 0 or not np.isfinite(array).all():
        raise ValueError(f"should be a number, or a list with one for each type (got {str(value)[:60]})")
    return tuple(array.tolist()) if array.ndim else float(array)


#: One number for all types of bonds, angles or dihedrals, or one for each.
PerTerm = Annotated[float | tuple[float, ...], WrapValidator(_number_or_list)]
PositivePerTerm = Annotated[PerTerm, above_zero(np.min)]
NonNegativePerTerm = Annotated[PerTerm, above_zero(np.min, or_zero=True)]
