"""Molecular dynamics. The names exported here are its public API."""

from femtolab.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "actions.base": ["RuntimeAction"],
        "actions.configurational_temperature": ["ConfigurationalTemperature"],
        "actions.momentum_reset": ["MomentumReset"],
        "actions.stress": ["StressTensor"],
        "configuration": ["Configuration"],
        "engine.piece": ["Piece"],
        "engine.plan": ["ComputePlan"],
        "engine.stepper": ["SimulationError"],
        "frame": ["Box", "Frame", "Topology"],
        "integrators.base": ["Integrator"],
        "integrators.bussi": ["Bussi"],
        "integrators.langevin": ["Langevin"],
        "integrators.minimisers": ["FIRE", "GradientDescent"],
        "integrators.nose_hoover": ["NVT"],
        "integrators.npt": ["NPT", "LangevinNPT"],
        "integrators.nve": ["NVE"],
        "integrators.nvu": ["NVU"],
        "integrators.overdamped": ["ActiveOU", "Brownian"],
        "integrators.sllod": ["SLLOD"],
        "interactions.base": ["Interaction"],
        "interactions.lennard_jones": ["LennardJones"],
        "run_settings": ["Run", "RunSettings", "Save", "Stage"],
        "schedules": ["Ramp", "Sine"],
        "simulation": ["Simulation"],
        "start": ["Start"],
        "trajectory": ["open_trajectory"],
    },
)
