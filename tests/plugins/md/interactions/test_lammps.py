"""LAMMPS as the oracle: `pip install lammps mpich`."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import interaction_cases as cases
from benchmarks.lammps_oracle import lammps_result
from femtolab.plugins import md
from tests.plugins.md.interactions.running import CPU, GPU, assert_same, present, simulate

lammps = pytest.importorskip("lammps")


@pytest.mark.parametrize(
    ("pair", "bond", "angle"),
    [("table", "fene", "harmonic"), ("lj, gromacs", "harmonic", "cosine_squared")],
)
def test_molecules_with_exclusions(tmp_path, pair, bond, angle):
    particles, bonded = cases.melt(tilt=1), cases.bonded_potentials()
    names = f"{bond} bond", f"{angle} angle", "ryckaert_bellemans dihedral"
    interactions = [cases.pair_potentials(tmp_path)[pair], *(bonded[name] for name in names)]
    with simulate(particles, interactions, CPU, "double") as simulation:
        assert_same(present(simulation), lammps_result(particles, interactions, tmp_path, 3), 1e-7)


@pytest.mark.parametrize(
    ("name", "elements", "lattice_constant"),
    [
        ("NiAlH_jea.eam.alloy", ("Al", "H", "Ni"), 3.8),
        ("NiAlH_jea.eam.fs", ("Al", "H", "Ni"), 3.8),
        ("NiAlH_jea.eam.alloy", ("Al", "H", "Ni"), 3.3),  # beyond the end of the embedding table
        ("Cu_mishin1.eam.alloy", ("Cu",), 3.6),
    ],
)
def test_published_eam_files(tmp_path, name, elements, lattice_constant):
    file = Path(lammps.__file__).parent / "share" / "lammps" / "potentials" / name
    if not file.exists():
        pytest.skip("this LAMMPS has no potential files")
    particles, metal = cases.alloy(elements, 1, lattice_constant), [md.EAM(file=file)]
    with simulate(particles, metal, GPU, "double", units="metal") as simulation:
        found = present(simulation)
    assert np.abs(found[1]).max() > 0.5
    assert_same(found, lammps_result(particles, metal, tmp_path), 1e-9)
