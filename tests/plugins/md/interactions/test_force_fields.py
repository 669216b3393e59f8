"""The terms of molecular force fields against float64. The import's tests compare them with LAMMPS."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import interaction_cases as cases
from femtolab.errors import InputError
from femtolab.plugins import md
from tests.plugins.md.interactions.reference import along_bonds, length, summed
from tests.plugins.md.interactions.running import CPU, GPU, TOLERANCE, assert_same, present, simulate
from tests.plugins.md.interactions.test_typed_terms import phi, theta


def molecules():
    particles = cases.melt(types=2, tilt=1)
    particles.topology = replace(
        particles.topology, impropers=particles.topology.dihedrals[::2, [1, 0, 2, 3, 4]]
    )
    return particles


def laws():
    """Each potential, and its energy for the places x and the types k."""

    def wave(x, n, degrees):
        return 1 + np.cos(n * phi(x) - np.radians(degrees))

    yield md.HarmonicBond(stiffness=0), lambda x, k: 0 * length(x)
    yield (
        md.UreyBradley(stiffness=(5, 8), angle=110, end_stiffness=(3, 0), end_length=(1.7, 0)),
        lambda x, k: (
            (5 + 3 * k) / 2 * (theta(x) - np.radians(110)) ** 2 + 1.5 * (1 - k) * (length(x[::2]) - 1.7) ** 2
        ),
    )
    yield (
        md.PeriodicDihedral(
            stiffness=[[1, 0.4, -0.2], 2], multiplicity=[[1, 6, 1], 0], phase=[[0, 35, 180], 60]
        ),
        lambda x, k: np.where(k, 3, wave(x, 1, 0) + 0.4 * wave(x, 6, 35) - 0.2 * wave(x, 1, 180)),
    )
    yield (
        md.OPLSDihedral(coefficients=[[2, 0, 1, 0], [2, -1, 1, 3]]),
        lambda x, k: wave(x, 1, 0) + wave(x, 3, 0) / 2 + k * (1.5 * wave(x, 4, 180) - wave(x, 2, 180) / 2),
    )
    yield (
        md.HarmonicImproper(stiffness=4, angle=(-35, 170)),
        lambda x, k: 2 * ((phi(x) - np.radians(205 * k - 35) + np.pi) % (2 * np.pi) - np.pi) ** 2,
    )
    yield md.PeriodicImproper(stiffness=1.1), lambda x, k: 1.1 * wave(x, 2, 180)
    yield (
        md.FormulaImproper(formula="k * sin(phi)^3", parameters={"k": [1, 2]}),
        lambda x, k: (1 + k) * np.sin(phi(x)) ** 3,
    )


@pytest.mark.parametrize(
    ("plan", "precision"), [(GPU, "single"), pytest.param(CPU, "double", marks=pytest.mark.thorough)]
)
def test_bonded_terms_match_the_reference(plan, precision):
    step = 3e-6  # three particles are nearly in line, where a dihedral turns quickly
    particles, parts = molecules(), []
    for potential, energy in laws():
        terms = getattr(particles.topology, f"{potential.LISTED_AS}s")
        members = terms[:, :-1].T
        places = along_bonds(particles, members)
        parts.append(summed(particles, members, places, lambda x, e=energy, k=terms[:, -1]: e(x, k), step))
    whole = sum(parts[1:], parts[0])
    with simulate(particles, [potential for potential, _ in laws()], plan, precision) as simulation:
        expected = whole.energy, whole.forces, whole.virial / 3
        assert_same(present(simulation), expected, 10 * TOLERANCE[precision])


def test_buckingham_and_born():
    r = np.array([2.0, 3.1, 9.0])
    born = md.Born(a=0.26, rho=0.317, sigma=2.34, c=1.05, d=-0.5, shift="none")
    expected = 0.26 * np.exp((2.34 - r) / 0.317) - 1.05 / r**6 - 0.5 / r**8
    assert born.energies(r).ravel() == pytest.approx(expected)
    oxide = md.Buckingham(a=1388.8, rho=0.362, c=175, shift="none")
    assert oxide.energies(r).ravel() == pytest.approx(1388.8 * np.exp(-r / 0.362) - 175 / r**6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"multiplicity": 2.5}, "whole number"),
        ({"stiffness": [1, 2], "phase": [0, 0, 0]}, "entry for each type"),
        ({"stiffness": [[1, 2]], "multiplicity": [[1, 2, 3]]}, "value for each term"),
        ({"stiffness": [[]]}, "a row for each type"),
    ],
)
def test_bad_cosines_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        md.PeriodicDihedral(**keys)


def test_impropers_need_a_potential_or_are_ignored_and_stay_in_the_file(tmp_path):
    particles = molecules()
    others = [md.HarmonicBond(), md.BendingAngle(), md.OPLSDihedral()]
    with pytest.raises(InputError, match="has impropers"):
        simulate(particles, others, CPU)
    with pytest.raises(InputError, match="impropers of type 1"):
        simulate(particles, [*others, md.HarmonicImproper(types=[0])], CPU)
    particles.ignore("impropers")
    with simulate(particles, others, CPU, output=tmp_path / "run.h5") as simulation:
        next(simulation.run_timeblocks())
    with md.Simulation.resume(tmp_path / "run.h5") as resumed:
        resumed.run()
        assert np.array_equal(resumed.configuration.topology.impropers, particles.topology.impropers)


def test_impropers_follow_their_particles_when_others_are_deleted():
    particles = molecules()
    before = {tuple(particles.positions[row[:-1]].ravel()) for row in particles.topology.impropers}
    md.Region(delete=True, radius=1.5).apply(particles)
    after = {tuple(particles.positions[row[:-1]].ravel()) for row in particles.topology.impropers}
    assert after and after < before
