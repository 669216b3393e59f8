import dataclasses
import json

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.model.units import UNITS
from femtolab.plugins.md.run.presets import presets
from femtolab.plugins.md.viewmodel.open_file import OpenFile

LJ, RUN = [md.LennardJones()], md.Run(timeblocks=2, steps_per_timeblock=20)


def crystal(**more):
    return md.Configuration.from_lattice("fcc", (4, 4, 4), 0.85, **more)


def test_propensities_are_the_averages_of_single_runs_from_the_prepared_start(device, tmp_path):
    stages = [md.Stage(temperature=1.7), md.Stage(integrator=md.NVE())]
    options = {"stages": stages, "save": md.Save(every=10), "device": device, "seed": 3}
    with md.Isoconfigurational(
        crystal(), LJ, md.NVT(temperature=1), RUN, runs=3, output=tmp_path / "p.h5", **options
    ) as runs:
        blocks = list(runs.run_timeblocks())
        found = runs.propensities()
    assert [block.index for block in blocks] == [0, 1, 2, 3]
    assert found.temperature == found.taken["isoconfigurational.temperature"]["value"] == 1.7

    first = md.Simulation(crystal(), LJ, md.NVT(temperature=1.7), RUN, device=device, seed=3)
    first.run()
    start, squares, energies = first.configuration, [], []
    for k in range(3):
        start.draw_velocities(1.7, int(np.random.default_rng([3, k]).integers(2**63)))
        single = md.Simulation(start, LJ, md.NVE(), RUN, device=device)
        origin = single.snapshot().unwrapped()
        squares.append(
            [np.square(single.snapshot().unwrapped() - origin).sum(1) for _ in single.run_timeblocks()]
        )
        energies.append(single.status()["potential_energy"])
    with md.open_trajectory(tmp_path / "p.h5") as file:
        assert file.steps.tolist() == [10, 20, 30, 40] == [lag.step for lag in found.lags]
        assert file.observables["potential_energy"].values[-1] == pytest.approx(np.mean(energies), 1e-5)
        for frame, own in zip((file[1], file[3]), np.swapaxes(squares, 0, 1), strict=True):
            np.testing.assert_allclose(frame.positions, start.positions, atol=1e-5)
            np.testing.assert_allclose(frame.extras["propensity"], own.mean(0), atol=1e-4)
            np.testing.assert_allclose(
                frame.extras["propensity_error"], own.std(0, ddof=1) / 3**0.5, atol=1e-4
            )
            np.testing.assert_allclose(frame.extras["mean_distance"], np.sqrt(own).mean(0), atol=1e-4)
    assert found.lags[-1].mean == pytest.approx(np.mean(squares, axis=(0, 2))[-1], 1e-3)
    assert "mean propensity (Å²)" in str(dataclasses.replace(found, units=UNITS["metal"]))


def test_the_command_gives_the_ballistic_propensity(femtolab, tmp_path):
    system = {"lattice": "fcc", "cells": [4, 4, 4], "density": 0.85, "temperature": 2}
    tables = {"run": {"timeblocks": 1, "steps_per_timeblock": 1}, "isoconfigurational": {"runs": 4}}
    md.RunSettings.from_dict(tables | {"system": system, "pair": LJ}).write_toml(tmp_path / "run.toml")
    found = json.loads(femtolab("md", "run", tmp_path / "run.toml", "-o", tmp_path / "p.h5", "--json").stdout)
    (lag,) = found["lags"]
    assert np.mean(found["propensity"]) == pytest.approx(3 * 255 / 256 * 2 * lag["time"] ** 2, 1e-3)
    assert lag["spread"] < 0.5 * lag["error"]  # a crystal's sites are all alike
    opened = OpenFile(tmp_path / "p.h5")
    assert opened.settings is None and opened.system.units["length"] == "σ"
    assert (opened.history.units["time"], opened.history.units["pressure"]) == ("τ", "ε/σ³")
    assert "only their start and averages" in femtolab("md", "analyze", tmp_path / "p.h5", "msd").stderr
    assert "since the rows are averages" in femtolab("md", "analyze", tmp_path / "p.h5", "thermo").stderr


@pytest.mark.parametrize(
    ("integrator", "cause"),
    [
        (md.NVE(), "need a temperature"),
        (md.FIRE(), "need dynamics"),
        (md.NPT(temperature=1, pressure=1), "fixed box"),
    ],
)
def test_what_has_no_propensity_is_refused(device, tmp_path, integrator, cause):
    with pytest.raises(InputError, match=cause):
        md.Isoconfigurational(crystal(), LJ, integrator, runs=2, device=device, output=tmp_path / "p.h5")
    assert not list(tmp_path.glob("*.h5"))


def test_a_single_run_or_a_sweep_does_not_drop_the_table(device):
    preset = presets()["Propensity in a 2D glass-former"]
    with pytest.raises(InputError, match=r"Use Isoconfigurational\.from_settings"):
        md.Simulation.from_settings(preset, device=device)
    with pytest.raises(InputError, match="cannot be swept"):
        md.SweepSettings(base=preset, grid={"seed": [1, 2]})
