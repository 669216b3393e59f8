"""Imported scripts against LAMMPS itself, at their first and last steps."""

import numpy as np
import pytest

from benchmarks.interaction_cases import write_table
from benchmarks.lammps_scripts import TOLERANCES, benchmark_script, lammps_ends, lammps_process
from femtolab.compute import find_device
from femtolab.plugins import md
from tests.plugins.md.importing import scripts

pytest.importorskip("lammps")
QUICK = ("charmm", "grips")


@pytest.fixture(scope="module")
def process():
    with lammps_process() as own:
        yield own


def imported(script, folder, **run):
    settings = md.RunSettings.from_toml(md.import_lammps(script, folder / "run.toml").run_file)
    return md.Simulation.from_settings(settings.replace(run=settings.run.replace(**run)))


def cases(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in names]


@pytest.mark.parametrize("name", cases(scripts.EXACT, QUICK))
def test_the_first_and_the_last_step_are_lammpss(tmp_path, process, name):
    """LAMMPS's erfc is good to 1.5e-7, its constants are older, and it strains the box a step later."""
    if not find_device().has_float64:
        pytest.skip("the device has no double precision")
    (tmp_path / "chains.data").write_text(scripts.molecules_data())
    (script := tmp_path / "in.case").write_text(text := scripts.EXACT[name])
    first, last = lammps_ends(process, script, to_the_end=True)
    with imported(script, tmp_path, precision="double") as simulation:
        start, frame = simulation.status(), simulation.snapshot()
        simulation.run()
        end, size = simulation.status(), frame.dimensions
    forces = first["forces"][:, :size]
    is_free = (frame.forces != 0) | (name != "grips")  # frozen atoms have none here
    assert np.abs(frame.forces - forces)[is_free].max() < 2e-5 * np.abs(forces).max()
    # LAMMPS leaves the energy and the virial of fields and springs out, and its open box has no vacuum.
    has_field, is_open = name in ("beads", "grips"), "boundary" in text
    for own, other in ((start, first), (end, last)):
        names = [] if has_field else ["potential_energy"] if is_open else ["potential_energy", "pressure"]
        assert [own[n] for n in names] == pytest.approx([other[n] for n in names], rel=2e-5)
    assert is_open or end["volume"] == pytest.approx(last["volume"], rel=1e-8)
    moves = simulation.configuration.positions - last["positions"][:, :size]
    moves = md.Box.centred(simulation.configuration.box.matrix).wrap(moves)[0]
    is_sheared = "xy erate" in text  # about the box's centre, and in LAMMPS about its corner
    assert np.abs(moves - is_sheared * moves.mean(axis=0)).max() < 2e-5


@pytest.mark.thorough
@pytest.mark.parametrize("name", [*scripts.THERMAL, "sw", "tersoff", "spce"])
def test_thermal_runs_begin_as_in_lammps(tmp_path, process, name):
    (tmp_path / "chains.data").write_text(scripts.molecules_data())
    write_table(tmp_path / "morse.table")
    script = benchmark_script(name).parent / "POTENTIALS" / f"in.{name}"
    if name in scripts.THERMAL:
        (script := tmp_path / "in.case").write_text(scripts.THERMAL[name])
    expected = lammps_ends(process, script)[0]["potential_energy"]
    with imported(script, tmp_path, steps_per_timeblock=2) as simulation:
        tolerance = 3e-4 if name == "spce" else 1e-5  # its mesh is coarse
        assert simulation.status()["potential_energy"] == pytest.approx(expected, rel=tolerance)
        simulation.run()


@pytest.mark.thorough
def test_the_pressure_with_constraints_is_lammpss_from_the_same_state_in_a_short_step(tmp_path, process):
    (tmp_path / "chains.data").write_text(scripts.molecules_data())
    text = scripts.THERMAL["rigid ends"].replace("id 1:3 6:7", "id 1:200:5 2:200:5 3:200:5")  # of all chains
    (script := tmp_path / "in.case").write_text(text)
    with imported(script, tmp_path) as simulation:
        simulation.run()  # the file's bonds and velocities do not yet obey the constraints
        pressure, end = simulation.status()["pressure"], simulation.configuration
    rows = enumerate(np.hstack([end.positions, end.velocities]), 1)
    same = "".join("set atom {} x {} y {} z {} vx {} vy {} vz {}\n".format(k, *row) for k, row in rows)

    def in_lammps(commands):
        script.write_text(text.replace("\nrun ", f"\n{same}{commands}\nrun "))
        return lammps_ends(process, script)[0]["pressure"]

    assert pressure == pytest.approx(in_lammps("timestep 0.01"), rel=2e-4)
    assert pressure != pytest.approx(in_lammps("unfix s"), rel=1e-2)


#: The energy, the temperature and the pressure at step 0, from LAMMPS's logs.
BENCHMARKS = {
    "lj": (-6.7733681 * 32000, 1.44, -5.0197073),
    "eam": (-113280, 1600, 18703.573),
    "chain": ((0.44484087 + 20.494523) * 32000, 0.97029772, 4.6721833),
    "rhodo": (-46801.04, 299.0397, None),
}


@pytest.mark.parametrize("name", cases(BENCHMARKS, ("lj",)))
def test_lammpss_benchmarks_import_unchanged(tmp_path, name):
    energy, temperature, pressure = BENCHMARKS[name]
    with imported(benchmark_script(name), tmp_path, steps_per_timeblock=4) as simulation:
        start = simulation.status()
        simulation.run()
        end = simulation.status()
    assert start["potential_energy"] == pytest.approx(energy, rel=TOLERANCES[name])
    # Under Langevin's thermostat, three more degrees of freedom count than in LAMMPS.
    assert start["temperature"] == pytest.approx(temperature, rel=5e-5)
    assert pressure is None or start["pressure"] == pytest.approx(pressure, rel=2e-4)
    totals = [own["potential_energy"] + own["kinetic_energy"] for own in (start, end)]
    assert totals[1] == pytest.approx(totals[0], rel=2e-3)


@pytest.mark.thorough
def test_each_term_of_rhodopsin_is_that_in_lammpss_log(tmp_path):
    run_file = md.import_lammps(benchmark_script("rhodo"), tmp_path / "run.toml").run_file
    settings = md.RunSettings.from_toml(run_file)
    logged = {"bond": 2537.9940, "angle": 10921.3742, "dihedral": 5211.7865, "improper": 213.5116}
    actions = [md.OtherPotential(name=kind, **{kind: getattr(settings, kind)[0]}) for kind in logged]
    actions += [md.OtherPotential(name=f"lj{k}", pair=settings.pair[k]) for k in range(2)]
    with md.Simulation.from_settings(settings.replace(action=actions)) as simulation:
        found = {action.name: simulation.status()[f"{action.name}_potential_energy"] for action in actions}
    assert [found[kind] for kind in logged] == pytest.approx(list(logged.values()), rel=1e-6)
    assert found["lj0"] + found["lj1"] == pytest.approx(-2307.8634, rel=1e-5)
