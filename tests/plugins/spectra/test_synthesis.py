import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins.spectra import Calculation, Synthesizer, read_lines
from femtolab.plugins.spectra.presets import PRESETS
from tests.plugins.spectra.reference import (
    calculation_for,
    density,
    error_of,
    exact_coefficient,
    make_lines,
    par_text,
    planck,
    random_lines,
)

LINES = random_lines(40, 1995, 2025)
BASE = calculation_for(2000, 2020, 0.004, path_length=3, accuracy="high")


def test_every_quantity_follows_from_the_coefficient(synthesize):
    spectrum = synthesize(BASE, a=LINES)
    k = exact_coefficient(LINES, BASE, spectrum.wavenumber)
    expected = {
        "absorption_coefficient": k,
        "cross_section": k / (0.1 * density(BASE)),
        "absorbance": 3 * k,
        "transmittance": np.exp(-3 * k),
        "emissivity": 1 - np.exp(-3 * k),
        "radiance": planck(spectrum.wavenumber, 1000) * (1 - np.exp(-3 * k)),
    }
    for name, exact in expected.items():
        assert error_of(getattr(spectrum, name), exact) < 1e-4, name
        assert not getattr(spectrum, name).flags.writeable


def test_gases_add_and_broaden_each_other(synthesize):
    wet = make_lines(
        [2005.0, 2012.0], molecule="CO", broadeners={"xy": (0.3, 0.5, 0.01), "he": (0.02, 0.3, 0)}
    )
    both = BASE.replace(gases=[{"lines": "a", "mole_fraction": 0.3}, {"lines": "b", "mole_fraction": 0.2}])
    spectrum = synthesize(both, a=LINES, b=wet)
    first = exact_coefficient(LINES, both, spectrum.wavenumber)
    second = exact_coefficient(wet, both, spectrum.wavenumber, 1, {"self": 0.2, "xy": 0.3, "air": 0.5})
    assert error_of(spectrum.absorption_coefficient, first + second) < 1e-4

    mixed = BASE.replace(diluent="He 0.75; AIR 0.25")
    exact = exact_coefficient(wet, mixed, spectrum.wavenumber, 0, {"self": 0.1, "he": 0.675, "air": 0.225})
    assert error_of(synthesize(mixed, a=wet).absorption_coefficient, exact) < 1e-4


def test_isotopologues_add_up_to_the_whole(device):
    synthesizer = Synthesizer(device, {"a": LINES})
    parts = [synthesizer.compute(BASE.replace(gases=[{"lines": "a", "isotopologues": [n]}])) for n in (1, 2)]
    assert error_of(parts[0].absorbance + parts[1].absorbance, synthesizer.compute(BASE).absorbance) < 1e-4


def test_a_cold_layer_absorbs_what_a_hot_one_behind_it_emits(synthesize):
    layer = {"temperature": 300, "pressure": 0.5, "path_length": 7}
    spectrum = synthesize(BASE.replace(layers=[layer | {"mole_fractions": [0.02]}]), a=LINES)
    nu = spectrum.wavenumber
    hot = 3 * exact_coefficient(LINES, BASE, nu)
    cold = 7 * exact_coefficient(LINES, calculation_for(2000, 2020, 0.004, 0.02, **layer), nu)
    radiance = planck(nu, 1000) * -np.expm1(-hot) * np.exp(-cold) + planck(nu, 300) * -np.expm1(-cold)
    assert error_of(spectrum.radiance, radiance) < 1e-4
    assert error_of(spectrum.absorbance, hot + cold) < 1e-4
    assert error_of(spectrum.absorption_coefficient, (hot + cold) / 10) < 1e-4


@pytest.mark.parametrize("shape", ["gaussian", "triangular", "measured"])
def test_a_slit_convolves_the_transmittance_right_up_to_the_edges(shape, synthesize, tmp_path):
    offsets = 0.004 * np.arange(-750, 751)
    weights = {
        "gaussian": 0.5 ** ((2 * offsets / 0.8) ** 2),
        "triangular": np.maximum(1 - np.abs(offsets) / 0.8, 0),
        "measured": np.interp(offsets, [-0.6, -0.4, 1.0], [0, 5, 0]),  # lopsided, with its centroid at 0
    }[shape]
    np.savetxt(tmp_path / "slit.txt", np.c_[offsets + 1234, weights], header="cm-1 response")
    slit = {"shape": shape} | ({"file": tmp_path / "slit.txt"} if shape == "measured" else {"width": 0.8})
    spectrum = synthesize(BASE.replace(slit=slit, path_length=100), a=LINES)
    nu = 1997 + 0.004 * np.arange(6501)
    passed = np.exp(-100 * exact_coefficient(LINES, BASE, nu))
    weights /= weights.sum()
    assert error_of(spectrum.transmittance, np.convolve(passed, weights, "valid")) < 1e-4
    assert error_of(spectrum.radiance, np.convolve(planck(nu, 1000) * (1 - passed), weights, "valid")) < 1e-4
    np.testing.assert_allclose(np.exp(-spectrum.absorbance), spectrum.transmittance)


def test_sliders_build_nothing_and_path_and_slit_redo_no_lines(device, monkeypatch):
    synthesizer = Synthesizer(device, {"a": LINES})
    synthesizer.times_stages = True
    assert {"survey", "spread", "transform", "inverse"} < synthesizer.compute(BASE).stage_ms.keys()
    monkeypatch.setattr(device, "build", None)
    for change in ({"path_length": 50}, {"slit": {"shape": "gaussian", "width": 0.3}}):
        assert not synthesizer.compute(BASE.replace(**change)).stage_ms
    for change in (
        {"temperature": 100},
        {"pressure": 50},
        {"pressure": 1e-3},
        {"gases": [{"lines": "a", "mole_fraction": 1}]},
    ):
        assert synthesizer.compute(BASE.replace(**change)).stage_ms
    fresh = synthesizer.compute(BASE).absorbance
    monkeypatch.undo()
    np.testing.assert_array_equal(fresh, Synthesizer(device, {"a": LINES}).compute(BASE).absorbance)


def test_earlier_spectra_are_not_overwritten_by_later_ones(device):
    synthesizer = Synthesizer(device, {"a": LINES})
    calculations = [BASE.replace(temperature=t, accuracy="normal") for t in range(300, 1000, 100)]
    kept = [synthesizer.compute(calculation) for calculation in calculations]
    again = [synthesizer.compute(calculation).absorbance for calculation in calculations]
    del synthesizer
    np.testing.assert_array_equal([spectrum.absorbance for spectrum in kept], again)


def test_a_list_that_is_no_longer_used_is_let_go(device):
    hot = calculation_for(2100, 2110, 0.004, vibrational_temperature=2000)
    own = replace(read_lines("builtin:CO"), files=(Path("co.par"),))
    synthesizer, held = Synthesizer(device, {"a": own}), weakref.ref(own)
    synthesizer.compute(hot)
    del own, synthesizer
    assert held() is None


def test_a_changed_file_is_read_again(device, par_file):
    synthesizer, calculation = Synthesizer(device), calculation_for(2100, 2110, 0.004, 1e-6, par_file)
    synthesizer.compute(calculation)
    par_file.write_text(par_text(make_lines([2107.0])))
    assert len(synthesizer.compute(calculation).lines[0]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": 5001}, "light is known from 10 to 5000 K"),
        ({"diluent": "argon"}, "no widths for the diluent 'argon'. It has: air, self"),
        ({"diluent": "air 0.5, self 0.2"}, "add up to 0.7"),
        ({"gases": [{"lines": "a", "isotopologues": [3]}]}, "isotopologues 1, 2, not 3"),
        ({"gases": [{"lines": "a", "molecule": "CO2"}]}, "holds XY, not CO2"),
        ({"gases": [{"lines": "a", "mole_fraction": 0.6}] * 2}, "add up to 1.2"),
        ({"layers": [{"mole_fractions": [0.1, 0.1]}]}, "1 gases and 2 mole fractions in layer 2"),
        ({"window": {"start": 2300, "stop": 2000}}, "must end above its start"),
        ({"window": {"step": 1e-7}}, "must give 2 to 20,000,000"),
        ({"slit": {"shape": "gaussian", "width": 1e9}}, "slit spans over"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(change, message, synthesize):
    with pytest.raises(InputError, match=message):
        synthesize(BASE.replace(**change), a=LINES)


def test_presets_need_no_files_and_give_no_warnings(device):
    synthesizer = Synthesizer(device)
    for name, preset in PRESETS.items():
        spectrum = synthesizer.compute(preset)
        assert spectrum.absorbance.max() > 0.05 and not spectrum.warnings, name


def test_a_settings_file_names_files_beside_it(tmp_path):
    (tmp_path / "run.toml").write_text('[[Gases]]\nlines = "co.par"\n[[Gases]]\nlines = "builtin:CO"\n')
    assert Calculation.from_toml(tmp_path / "run.toml").files() == [tmp_path / "co.par"]
