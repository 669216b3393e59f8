"""Molecular dynamics. The names exported here are its public API."""

from femtolab.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "actions.base": ["RuntimeAction"],
        "actions.momentum_reset": ["MomentumReset"],
        "configuration": ["Configuration"],
        "engine.piece": ["Piece"],
        "engine.plan": ["ComputePlan"],
        "engine.stepper": ["SimulationError"],
        "frame": ["Box", "Frame", "Topology"],
        "integrators.base": ["Integrator"],
        "integrators.langevin": ["Langevin"],
        "integrators.nose_hoover": ["NVT"],
        "integrators.nve": ["NVE"],
        "interactions.base": ["Interaction"],
        "interactions.lennard_jones": ["LennardJones"],
        "run_settings": ["Run", "RunSettings", "Save", "Stage"],
        "schedules": ["Ramp", "Sine"],
        "simulation": ["Simulation"],
        "start": ["Start"],
        "trajectory": ["open_trajectory"],
    },
)
