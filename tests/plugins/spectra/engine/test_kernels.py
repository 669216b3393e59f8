import pickle
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest

from femtolab.compute.workloads import WrongResult, remember_plan
from femtolab.jobs import finish
from femtolab.plugins.spectra import Synthesizer, sections
from femtolab.plugins.spectra.engine import absorber, batch
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.device_lines import DeviceLines
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.engine.matrix import MatrixKernels
from femtolab.plugins.spectra.engine.plan import best_plan, default_plan, plan_key
from femtolab.plugins.spectra.engine.section import Request
from femtolab.plugins.spectra.lines.synthetic import synthetic_lines
from tests.plugins.spectra.reference import (
    calculation_for,
    density,
    error_of,
    exact_coefficient,
    make_lines,
    random_lines,
)


@pytest.mark.parametrize("stored", [{"gone": 1}, {"fft": "radix3"}, {"chunks": "many"}])
def test_a_tuned_plan_that_does_not_fit_is_passed_over(stored, device, caplog):
    key = replace(plan_key(1, 1), size=str(stored))
    remember_plan(device, key, stored)
    assert best_plan(device, key, 1) == default_plan(device, 1)
    assert "Ignoring the tuned plan" in caplog.text


@pytest.mark.oclgrind
def test_the_gpu_plan_with_narrow_atomics_and_a_tile_that_overflows(device, monkeypatch):
    monkeypatch.setattr(absorber, "_CHEAP_PROFILES", 0)
    near = np.r_[np.linspace(2000.1, 2000.11, 70), np.linspace(2000.6, 2000.85, 40), 1999.5, 1900, 2100]
    lines = random_lines(len(near), 0, 1, air=0.05, own=0.05, exponent=np.linspace(0.69, 0.7, len(near)))
    lines = replace(lines, wavenumber=near)
    calculation = calculation_for(2000, 2001, 0.02, temperature=400)
    launcher, conditions = Launcher(device), Conditions(400, 1, (("air", 0.9), ("self", 0.1)))
    plan = replace(default_plan(device), survey_group=32, spread_group=32, tile_words=320, fft="radix16")
    monkeypatch.setattr(absorber, "MatrixKernels", partial(MatrixKernels, wide_atomics=False))
    gas = absorber.Absorber(launcher, DeviceLines(device, lines, conditions.names), plan)
    grid = Grid(2000, 0.02, 51)
    for accuracy, cut in (("normal", None), ("normal", 3.0), ("exact", None)):
        section = finish(gas.cross_section(Request(conditions, grid, accuracy, cut)))
        exact = exact_coefficient(lines, calculation.replace(wing_cut=cut), grid.wavenumbers())
        assert error_of(section.values * np.float64(section.unit * 0.1 * density(calculation)), exact) < 1e-3


@pytest.mark.oclgrind
@pytest.mark.parametrize("decades", [1, 40])
def test_the_gpu_plan_passes_over_only_lines_that_are_too_weak_to_count(device, decades):
    """Over 40 decades most lines are sifted out, and over one there are too many strong ones to list."""
    lines = random_lines(700, 2000.5, 2000.52, air=0.05, own=0.05, exponent=0.7, energy=0.0)
    lines = replace(lines, intensity=1e-19 * 0.1 ** np.random.default_rng(1).uniform(0, decades, len(lines)))
    calculation, grid = calculation_for(2000, 2001, 0.02, temperature=400), Grid(2000, 0.02, 51)
    conditions = Conditions(400, 1, (("air", 0.9), ("self", 0.1)))
    plan = replace(default_plan(device), survey_group=32, spread_group=32, tile_words=320, fft="radix16")
    gas = absorber.Absorber(Launcher(device), DeviceLines(device, lines, conditions.names), plan)
    section = finish(gas.cross_section(Request(conditions, grid, "high", None)))
    exact = exact_coefficient(lines, calculation, grid.wavenumbers())
    assert error_of(section.values * np.float64(section.unit * 0.1 * density(calculation)), exact) < 5e-5


def test_repeated_launches_follow_the_state_and_the_buffers(device, monkeypatch):
    """The wide window moves every buffer, and the second gas shares them."""
    plan = replace(default_plan(device), fft="radix16")
    monkeypatch.setattr(sections, "best_plan", lambda *_: plan)
    lists = {"a": random_lines(60, 1995, 2030), "b": random_lines(40, 1995, 2030, seed=1)}
    synthesizer, stages, staged = Synthesizer(device, lists), MatrixKernels._stages, []
    device.require("spectra")
    monkeypatch.setattr(MatrixKernels, "_stages", lambda *given: staged.append(0) or stages(*given))
    for number, stop in enumerate((2001, 2001, 2001, 2025, 2001, 2001, 2001)):
        staged.clear()
        gases = [{"lines": name, "mole_fraction": 0.1} for name in lists]
        calculation = calculation_for(2000, stop, 0.01, temperature=900 + 3 * number).replace(gases=gases)
        spectrum = synthesizer.compute(calculation)
        exact = sum(exact_coefficient(each, calculation, spectrum.wavenumber) for each in lists.values())
        assert error_of(spectrum.absorption_coefficient, exact) < 1e-3
    assert not staged


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("stop", "vibration"), [(2303, None), (2303.004, None), (2303, 600), (2303.004, 9000)]
)
def test_the_device_widens_to_the_bit_as_the_host_does(stop, vibration, device, monkeypatch):
    if not device.has_float64:
        pytest.skip("the host widens for this device")
    lists = {"a": synthetic_lines(300, 2295, 2308)}
    calculation = calculation_for(2300, stop, 0.004, path_length=0.3, vibrational_temperature=vibration)
    widened = Synthesizer(device, lists).compute(calculation, true_wings=False)
    assert widened.absorption_coefficient is widened.sections[0][0].widened[1]
    monkeypatch.setattr(batch, "_MOST_WIDENED", 0)
    plain = Synthesizer(device, lists).compute(calculation, true_wings=False)
    np.testing.assert_array_equal(widened.absorption_coefficient, plain.absorption_coefficient)


@pytest.mark.parametrize("row_group", ["cpu", "gpu"])
def test_the_device_finds_the_extremes(row_group, device, monkeypatch):
    device.require("spectra")
    monkeypatch.setattr(device, "kind", row_group)
    lines = make_lines([1999.8, 2003.0], intensity=[1e-19, 1e-20])
    spectrum = Synthesizer(device, {"a": lines}).compute(calculation_for(2000, 2010, 0.002), true_wings=False)
    (section,), window = spectrum.sections[0], spectrum.sampling.window
    values, found = section.values, section.patches[0].found
    assert found[4:8] == (values.max(), values[window].max(), values.min(), values[window].min())
    assert len(set(found[4:8])) == 4 and found.with_margins == pytest.approx(found.highest, rel=0.1)


def test_a_line_takes_31_bytes(device):
    assert DeviceLines(device, random_lines(1000, 1, 2), ("air", "self")).nbytes == 31_000


def test_the_workload_checks_plans_and_its_winner_is_used(device, monkeypatch):
    synthesizer = Synthesizer(device, {"a": random_lines(500, 1995, 2015)})
    calculation = calculation_for(2000, 2010, 0.004)
    before = synthesizer.compute(calculation)
    workload = synthesizer.workload(calculation)
    assert all(value in workload.parameters[name] for name, value in workload.default.items())
    plan = dict(workload.default) | {"fft": "radix4"}
    assert workload.prepare(device, plan)() > 0
    workload = pickle.loads(pickle.dumps(workload))
    assert workload.prepare(device, plan)() > 0

    remember_plan(device, workload.key, plan)
    synthesizer.reload_plans()
    after = synthesizer.compute(calculation)
    assert [asdict(gas.plan) for gas in synthesizer._store.absorbers.values()] == [plan]
    assert 0 < error_of(after.absorbance, before.absorbance) < 1e-5

    monkeypatch.setattr(MatrixKernels, "_convolve", lambda self, *_: self._launcher.buffer("pairs", 2**22))
    with pytest.raises(WrongResult):
        workload.prepare(device, plan)
