"""The base of all integrators."""

from typing import Self

from pydantic import model_validator

from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.actions.momentum_reset import MomentumReset
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.schedules import PositiveVarying, Sine
from femtolab.settings import Settings, setting


class Integrator(Settings):
    kind: str
    dt: float = setting(0.005, label="Time step", help="The time that one step covers", unit="τ", gt=0)

    def piece(self, system: System) -> Piece:
        """This integrator's part of the step kernel; raises `InputError` if it does not suit the system."""
        raise NotImplementedError

    def default_actions(self, system: System) -> list[RuntimeAction]:
        """Each is added to a run that has no action of its class. `system` includes this integrator."""
        return []

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        for name, value in self:
            if isinstance(value, Sine):
                require_steps(f"the period of {name}", value.period, 4, self.dt)
        return self


class Thermostat(Integrator):
    """An integrator that holds a temperature."""

    temperature: PositiveVarying = setting(
        help="The target: a number, a ramp {start = 2, end = 0.4} "
        "or a sine {mean = 1, amplitude = 0.1, period = 50}",
        unit="ε/k",
        slider=(0.05, 5.0),
        logarithmic=True,
    )

    def default_actions(self, system: System) -> list[RuntimeAction]:
        # Scaling all velocities would feed a drift that rounding has begun.
        return [MomentumReset()] if system.conserves_momentum else []


def require_steps(name: str, duration: float, steps: int, dt: float) -> None:
    """For validators: refuse a time that the time step cannot resolve."""
    if duration < steps * dt:
        raise ValueError(f"{name} is {duration:g}, and must last at least {steps} time steps of {dt:g}")


def require_bulk(system: System, deformation: str) -> None:
    """Refuse to deform a box that holds something fixed in space."""
    if outside := [piece.name for piece in system.pieces if not piece.conserves_momentum]:
        raise InputError(
            f"{deformation} deforms the whole periodic box, so it cannot be combined with forces "
            f"from outside: {', '.join(outside)}."
        )


def require_forces(system: System, purpose: str) -> None:
    if not system.pieces:
        raise InputError(f"{purpose} needs a potential energy, and this run has no interactions.")
