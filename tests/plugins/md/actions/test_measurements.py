import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins import md
from tests.plugins.md.integrators.liquids import LJ, UNUSUAL, USUAL, WCA, Pairs, liquid, series, simulate

SHEAR = md.SLLOD(temperature=1.0, shear_rate=1.0)


@pytest.mark.parametrize(("variant", "integrator"), [(USUAL, SHEAR), (UNUSUAL, md.NVE())])
def test_the_pressure_tensor_matches_a_float64_sum(variant, integrator):
    simulation = simulate(liquid(variant), integrator, 80, potential=WCA, variant=variant)
    simulation.run()
    status, end = simulation.status(), simulation.configuration
    flux = Pairs.of(end, WCA).virials + (end.masses * end.velocities.T) @ end.velocities
    axes = list(enumerate("xyz"[: end.dimensions]))
    expected = {f"pressure_{a}{b}": flux[i, j] / end.box.volume for i, a in axes for j, b in axes[i:]}
    measured = {name: value for name, value in status.observables.items() if name.startswith("pressure_")}
    assert measured == pytest.approx(expected, abs=1e-4)


def test_the_tail_correction_is_in_the_normal_pressures():
    potential = LJ.replace(shift="none", tail_correction=True)
    plain, status = (simulate(liquid(), md.NVE(), 1, potential=p).status() for p in (LJ, potential))
    assert sum(status[f"pressure_{a}{a}"] for a in "xyz") / 3 == pytest.approx(status["pressure"], abs=1e-5)
    assert status["pressure_zz"] < plain["pressure_zz"] - 0.5
    assert status["pressure_xy"] == plain["pressure_xy"]


def test_shear_records_the_pressure_tensor_unasked_and_the_analyses_find_the_viscosity_and_the_flow(tmp_path):
    from femtolab.plugins.md.analysis import ANALYSES, Profile, analyze

    options = {"output": "memory", "save": md.Save(every=50, velocities=True)}
    simulation = simulate(liquid(), SHEAR, 1600, actions=[md.ConfigurationalTemperature()], **options)
    rows = series(simulation)
    *_, result = analyze(simulation.trajectory(), ANALYSES["shear"]())
    assert result.summary["viscosity"] == pytest.approx(-rows["pressure_xy"].mean())
    assert 1.4 < result.summary["viscosity"] < 2.2

    for span, tolerance in (({}, 0.05), ({"first_step": 1550, "last_step": 1550}, 0.2)):  # no row is at 1550
        *_, slabs = analyze(simulation.trajectory(), Profile(bins=8, **span))
        assert np.polyfit(slabs["y"], slabs["velocity_x"], 1) == pytest.approx([1, 0], abs=tolerance)
        assert slabs["temperature"].mean() == pytest.approx(1, abs=2 * tolerance)
    assert {column.unit for column in slabs.columns} == {"σ", "σ⁻³", "σ/τ", "ε/k"}
    slabs.save_csv(tmp_path / "slabs.csv")
    assert (tmp_path / "slabs.csv").read_text().startswith("y,density,")
    *_, means = analyze(simulation.trajectory(), "thermo")
    assert "heat_capacity" not in means.summary and "sllod" in means.notes[0]


def test_the_laplacian_is_the_divergence_of_the_forces():
    start, step = liquid(UNUSUAL), 1e-6
    status = simulate(start, md.NVE(), 1, potential=WCA, variant=UNUSUAL).status()
    forces, laplacian = Pairs.of(start, WCA).forces, 0
    for place in np.ndindex(start.positions.shape):
        moved = start.positions.copy()
        moved[place] += step
        laplacian -= (Pairs(moved, start.box.matrix, start.types, WCA).forces[place] - forces[place]) / step
    assert status["laplacian"] == pytest.approx(laplacian, rel=1e-4)
    assert status["configurational_temperature"] == pytest.approx((forces**2).sum() / laplacian, rel=1e-4)


def test_the_configurational_temperature_is_the_thermostats():
    rows = series(simulate(liquid(), md.Bussi(temperature=1.5, dt=0.003), 800, 8), skip=1)
    assert rows["force_squared"].mean() / rows["laplacian"].mean() == pytest.approx(1.5, rel=0.04)


def test_the_configurational_temperature_is_refused_without_second_derivatives():
    class Rough(md.Interaction):
        def piece(self, system):
            return md.Piece("rough", "", gives_laplacian=False)

    with pytest.raises(InputError, match="has none for: rough"):
        simulate(liquid(), md.NVE(), 1, potential=Rough())
