"""The base of all integrators."""

from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.schedules import PositiveVarying
from femtolab.settings import Settings, setting


class Integrator(Settings):
    kind: str
    dt: float = setting(0.005, label="Time step", help="The time that one step covers", unit="τ", gt=0)

    def piece(self, system: System) -> Piece:
        """This integrator's part of the step kernel; raises `InputError` if it does not suit the system."""
        raise NotImplementedError


class Thermostat(Integrator):
    """An integrator that holds a temperature."""

    temperature: PositiveVarying = setting(
        help="The target: a number, a ramp {start = 2, end = 0.4} or a sine {mean = 1, amplitude = 0.1, period = 50}",
        unit="ε/k",
        slider=(0.05, 5.0),
        logarithmic=True,
    )
