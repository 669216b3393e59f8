import json
from dataclasses import replace

import h5py
import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.spectra import Synthesizer, sections, table_rows
from femtolab.plugins.spectra.engine import batch
from femtolab.plugins.spectra.engine.absorber import Absorber
from femtolab.plugins.spectra.engine.plan import default_plan
from femtolab.plugins.spectra.lines.synthetic import synthetic_lines
from tests.plugins.spectra.reference import (
    calculation_for,
    density,
    error_of,
    exact_coefficient,
    random_lines,
)


@pytest.fixture
def alone(monkeypatch):
    """The requests that did not go in a batch."""
    requests, single, quick = [], Absorber.cross_section, Absorber.at_once
    monkeypatch.setattr(Absorber, "cross_section", lambda self, r: requests.append(r) or single(self, r))
    monkeypatch.setattr(Absorber, "at_once", lambda self, r, *a: requests.extend(r) or quick(self, r, *a))
    return requests


@pytest.mark.kernels
def test_a_table_is_right_in_its_faint_values_too(device, alone, monkeypatch):
    monkeypatch.setattr(batch, "_ON_CPU", (7, 2**17))
    lines, temperatures, pressures = (
        random_lines(60, 1990, 2015),
        np.linspace(300, 1500, 5),
        [1e-3, 0.7, 1, 20],
    )
    calculation = calculation_for(2000, 2003, None)
    synthesizer = Synthesizer(device, {"a": lines})
    table = finish(synthesizer.opacity_table(calculation, temperatures, pressures))
    assert table.cross_section.shape == (1, 5, 4, 3001) and not table.warnings
    assert sum(request.grid.points == 3001 for request in alone) <= 6
    for t, p in np.ndindex(5, 4):
        state = calculation.replace(temperature=temperatures[t], pressure=pressures[p])
        exact = exact_coefficient(lines, state, table.wavenumber[::3]) / (0.1 * density(state))
        assert error_of(table.cross_section[0, t, p, ::3], exact) < 1e-3
        np.testing.assert_allclose(table.cross_section[0, t, p, ::3], exact, rtol=5e-3)
    with pytest.raises(InputError, match="Leave out 'slit'"):
        finish(synthesizer.opacity_table(calculation.replace(slit={"shape": "gaussian"}), [300], [1]))


@pytest.mark.parametrize("kind", ["plain", "two temperatures", "speed"])
def test_a_batch_gives_what_single_states_do(kind, device, alone):
    lines, gas = synthetic_lines(300, 2295, 2305), {"speed_dependence": 0.1} if kind == "speed" else {}
    first = calculation_for(
        2299, 2301, 0.004, gas=gas, vibrational_temperature=2000 if "two" in kind else None
    )
    calculations = [first.replace(temperature=t, pressure=t / 1000) for t in (900, 1000, 1100, 1200)]
    many = Synthesizer(device, {"a": lines}).compute_many(calculations)
    assert not [request for request in alone if request.grid == many[0].sampling.grid]
    synthesizer = Synthesizer(device, {"a": lines})
    for calculation, spectrum in zip(calculations, many, strict=True):
        assert error_of(spectrum.radiance, synthesizer.compute(calculation).radiance) < 2e-6


@pytest.mark.oclgrind
def test_layers_share_launches_in_the_shape_that_a_gpu_runs(device, alone, monkeypatch):
    plan = replace(default_plan(device), survey_group=32, spread_group=32, tile_words=320, fft="radix16")
    synthesizer = Synthesizer(
        device, {"a": (lines := random_lines(5, 1999.9, 2000.6, air=0.05, own=0.05, exponent=0.7))}
    )
    device.require("spectra")
    alone.clear()
    monkeypatch.setattr(sections, "best_plan", lambda *_: plan)
    monkeypatch.setattr(batch, "_STAGED_VALUES", 100)
    monkeypatch.setattr(device, "kind", "gpu")
    layers = [{"temperature": t, "pressure": 1.1} for t in (400, 410, 420, 430)]
    calculation = calculation_for(2000, 2000.5, 0.02, temperature=390, pressure=1.1, layers=layers)
    spectrum = synthesizer.compute(calculation)
    states = (calculation.replace(**layer) for layer in [{}, *layers])
    assert (
        error_of(spectrum.absorbance, sum(exact_coefficient(lines, s, spectrum.wavenumber) for s in states))
        < 1e-3
    )
    assert not alone


def test_the_command_writes_a_table_with_its_axes(femtolab, par_file, tmp_path):
    window, axes = (
        ("--from", 2102, "--to", 2104, "--step", 0.02),
        ("--temperatures", "300:900:3", "--pressures", "0.01:1:3"),
    )
    done = femtolab("spectra", "table", par_file, *window, *axes, "-o", tmp_path / "t.h5", "--json")
    assert json.loads(done.stdout)["shape"] == [1, 3, 3, 101] and "widened to keep their area" in done.stderr
    with h5py.File(tmp_path / "t.h5") as file:
        np.testing.assert_allclose([file["temperature"], file["pressure"]], [[300, 600, 900], [0.01, 0.1, 1]])
        assert file["cross_section"].attrs["unit"] == "cm²/molecule" and file["cross_section"][:].min() > 0
    assert (
        "FIRST:LAST:COUNT"
        in femtolab(
            "spectra", "table", par_file, *window, *axes, "--pressures", "1:2", "-o", tmp_path / "u.h5"
        ).stderr
    )


def test_a_table_that_arrives_in_many_parts_is_the_same(device, monkeypatch):
    synthesizer = Synthesizer(device, {"a": random_lines(60, 1998, 2006)})
    axes = calculation_for(2000, 2004, 0.004), np.linspace(400, 900, 6), [2, 0.3, 1, 0.5]
    whole = finish(synthesizer.opacity_table(*axes)).cross_section
    monkeypatch.setattr(batch, "_STAGED_VALUES", 2100)
    monkeypatch.setattr(table_rows, "_TOUCHED_BYTES", 20_000)
    monkeypatch.setattr(table_rows, "_COPIED_BYTES", 1)
    np.testing.assert_array_equal(finish(synthesizer.opacity_table(*axes)).cross_section, whole)
