"""What holds for each integrator, in both kernel shapes, precisions and dimensions."""

from typing import get_args

import numpy as np
import pytest

from femtolab.plugins import md
from femtolab.plugins.md.integrators.catalogue import AnyIntegrator
from femtolab.plugins.md.model.scales import Scales
from femtolab.plugins.md.model.schedules import scaled
from femtolab.plugins.md.model.units import METAL, OBSERVABLE_UNITS
from femtolab.settings import presentation_of
from tests.plugins.md.integrators.liquids import (
    LJ,
    SIGMA,
    UNUSUAL,
    USUAL,
    assert_no_pair_is_missed,
    liquid,
    simulate,
    unwrapped,
)

INTEGRATORS = {
    integrator.kind: integrator
    for integrator in (
        md.NVE(),
        md.NVT(temperature=1.2),
        md.Langevin(temperature=1.2),
        md.Bussi(temperature=1.2),
        md.NPT(temperature=1.2, pressure=3.0),
        md.LangevinNPT(temperature=1.2, pressure=3.0),
        md.SLLOD(temperature=1.2, shear_rate=1.5),
        md.NVU(),
        md.Brownian(temperature=1.2),
        md.ActiveOU(temperature=0.3, persistence=0.01),
        md.GradientDescent(),
        md.FIRE(),
    )
}
ON_BOTH_RUNTIMES = ("npt", "sllod")
CASES = [
    pytest.param(
        kind,
        variant,
        id=f"{kind}-{name}",
        marks=[pytest.mark.kernels] * (kind in ON_BOTH_RUNTIMES and variant is USUAL),
    )
    for kind in INTEGRATORS
    for name, variant in (("usual", USUAL), ("2d-double-gpu", UNUSUAL))
]


def integrator_for(kind, variant):
    integrator = INTEGRATORS[kind]
    grouped = variant is UNUSUAL and "types" in type(integrator).model_fields
    return integrator.replace(types="A", axes="y") if grouped else integrator


def test_these_are_all_the_integrators():
    assert {type(integrator) for integrator in INTEGRATORS.values()} == set(
        get_args(get_args(AnyIntegrator)[0])
    )


@pytest.mark.parametrize(("kind", "variant"), CASES)
def test_a_run_that_is_watched_stopped_and_resumed_has_the_same_bits(kind, variant, tmp_path):
    integrator, start = integrator_for(kind, variant), liquid(variant)
    whole = simulate(start, integrator, 90, 3, variant=variant, output="memory")
    list(whole.run_bursts(1000, across_blocks=True))

    with simulate(start, integrator, 90, 3, variant=variant, output=tmp_path / "run.h5") as stopped:
        for _ in stopped.run_bursts(seconds=0):
            if stopped.step % 43 == 0:
                assert_no_pair_is_missed(stopped.snapshot())
            if stopped.step == 100:
                break
    with md.Simulation.resume(tmp_path / "run.h5") as resumed:
        assert resumed.step == 90
        resumed.run()
        assert resumed.configuration.equals(whole.configuration)
    assert not np.array_equal(whole.configuration.positions, start.positions)
    with md.open_trajectory(tmp_path / "run.h5") as stored:
        for name, observable in whole.trajectory().observables.items():
            assert np.isfinite(observable.values).all(), name
            np.testing.assert_array_equal(stored.observables[name].values, observable.values, name)


LENGTH, ENERGY, MASS = 3.405, 0.0103, 39.95  # argon
TIME = LENGTH * (MASS * METAL.mass / ENERGY) ** 0.5
ARGON = {
    "": 1,
    "σ": LENGTH,
    "τ": TIME,
    "1/τ": 1 / TIME,
    "ε": ENERGY,
    "ε/σ": ENERGY / LENGTH,
    "ε/σ²": ENERGY / LENGTH**2,
    "ε/σ³": ENERGY / LENGTH**2 * 1.602177e6,  # in two dimensions
    "ε/k": ENERGY / 8.617333e-5,
    "σ²/ε": LENGTH**2 / ENERGY,
    "σ²/τ": LENGTH**2 / TIME,
    "σ²/ετ": LENGTH**2 / ENERGY / TIME,
}


@pytest.mark.parametrize("kind", INTEGRATORS)
def test_argon_in_metal_units_moves_as_in_reduced_units(kind):
    integrator, start = integrator_for(kind, UNUSUAL).completed(Scales()), liquid(UNUSUAL)
    converted = {
        name: scaled(value, ARGON[presentation_of(type(integrator).model_fields[name]).unit])
        for name, value in integrator
        if isinstance(value, float)
    }
    argon = md.Configuration(
        start.positions * LENGTH,
        start.box.lengths * LENGTH,
        velocities=start.velocities * LENGTH / TIME,
        types=start.types,
        masses=start.masses * MASS,
        images=start.images,
    )
    potential = LJ.replace(sigma=(SIGMA * LENGTH).tolist(), epsilon=ENERGY, cutoff=2.5 * LENGTH)
    reduced = simulate(start, integrator, 40, variant=UNUSUAL)
    metal = simulate(argon, integrator.replace(**converted), 40, 1, potential, UNUSUAL, "metal")
    reduced.run()
    metal.run()

    np.testing.assert_allclose(
        unwrapped(metal.configuration) / LENGTH, unwrapped(reduced.configuration), atol=1e-5
    )
    for name, value in reduced.status().observables.items():
        factor = {"volume": LENGTH**2, "force_squared": (ENERGY / LENGTH) ** 2}.get(name)
        factor = factor or ARGON[OBSERVABLE_UNITS.get(name, "")]
        assert metal.status()[name] / factor == pytest.approx(value, rel=1e-4, abs=1e-4), name
