import json

import h5py
import numpy as np
import pytest
from scipy import constants

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.spectra import (
    Calculation,
    FitSettings,
    OpenQuestion,
    Synthesizer,
    fit_series,
    fit_spectrum,
    read_fit,
    read_lines,
    read_measurement,
)
from tests.plugins.spectra.instrument_writers import spc_bytes
from tests.plugins.spectra.reference import calculation_for, exact_coefficient, make_lines, par_text

GHZ = 100 * constants.c / 1e9  # in a cm⁻¹
NU, Y = np.array([6360.125, 6360.25, 6360.5]), [0.9, 0.5, 0.8]
LINES = make_lines([2100.4, 2101.0, 2101.5], energy=[50, 1500, 700], intensity=[2e-19, 1e-21, 2e-20])


def saved(folder, header, *columns):
    np.savetxt(folder / "m.csv", np.column_stack(columns), "%.17g", ",", header=header, comments="")
    return folder / "m.csv"


@pytest.mark.parametrize(
    ("header", "given", "unit", "per_ghz"),
    [
        ("Frequency (GHz),Transmittance", None, "GHz", 1),
        ("# freq_THz,Transmittance", None, "THz", 1e-3),
        ("f/MHz,Transmittance", None, "MHz", 1e3),
        ("Laser frequency,Transmittance\n[kHz],", None, "kHz", 1e6),
        ("# Modulated at 10 kHz\nν in hertz,Transmittance", None, "Hz", 1e9),
        ("x,Transmittance", "ghz", "GHz", 1),
        ("Frequency (cm-1),Transmittance", None, "cm-1", 1 / GHZ),
        ("Wavenumber at 10 kHz,Transmittance (frequency modulated)", None, "cm-1", 1 / GHZ),
    ],
)
def test_the_header_or_the_user_gives_the_unit(header, given, unit, per_ghz, tmp_path):
    read = read_measurement(saved(tmp_path, header, NU * GHZ * per_ghz, Y), unit=given)
    np.testing.assert_allclose([read.wavenumber, read.values], [NU, Y], rtol=1e-14)
    assert read.unit == unit and "vacuum" not in read.taken.get("axis", "")


def test_a_bare_frequency_is_asked_about(tmp_path):
    with pytest.raises(OpenQuestion, match=r"frequencies.*THz, GHz, MHz, kHz, Hz, cm-1"):
        read_measurement(saved(tmp_path, "Frequency,Transmittance", NU, Y))


def test_the_axis_is_found_beside_other_frequencies(tmp_path):
    for header, columns, unit in [
        ("Detuning (MHz),Frequency (GHz)", ([-1, 0, 1], NU * GHZ), None),
        ("Frequency (GHz),Wavenumber", ([5, 9, 16], NU), None),
        ("Wavenumber,Frequency (GHz)", (NU.round(), NU * GHZ), "GHz"),
        ("x,Frequency (Hz)", (NU, [50, 51, 52]), "cm-1"),
    ]:
        read = read_measurement(saved(tmp_path, f"{header},Transmittance", *columns, Y), unit=unit, column=3)
        np.testing.assert_allclose(read.wavenumber, NU, rtol=1e-14)


def test_a_terahertz_spectrum_starts_at_zero_and_its_counts_stay_as_they_are(tmp_path):
    (tmp_path / "a.spc").write_bytes(spc_bytes([0, 1500, 3000], [Y], axis=26))
    for path in (tmp_path / "a.spc", saved(tmp_path, "THz,Signal", [0, 1.5, 3], Y)):
        read = read_measurement(path, quantity="radiance", value_unit="counts")
        np.testing.assert_allclose([read.wavenumber * GHZ, read.values], [[0, 1500, 3000], Y], rtol=1e-7)


@pytest.mark.parametrize(
    ("heading", "positions"),
    [
        ("Frequency (GHz)", [-500, 0, 500]),
        ("MHz", [0, 4000, 8000]),
        ("Detuning (GHz)", [110, 115, 120]),
        ("Detuning (cm-1)", [1, 2, 3]),
        ("Rel. frequency (GHz)", [110, 115, 120]),
        ("Δν / GHz", [110, 115, 120]),
        ("Frequency − 190.5 THz (GHz)", [110, 115, 120]),
    ],
)
def test_a_detuning_is_refused(heading, positions, tmp_path):
    with pytest.raises(InputError, match="detuning from an unknown centre"):
        read_measurement(saved(tmp_path, f"{heading},Transmittance", positions, Y))


def test_a_fit_refuses_frequencies_far_below_every_line(tmp_path, device):
    path = saved(tmp_path, "GHz,Transmittance", np.linspace(5, 35, 9), np.ones(9))
    start = calculation_for(2100, 2102, 0.004, partial_lists=True)
    with pytest.raises(InputError, match=r"5 to 35 GHz, and the first line is at 62968\.4.*detuning"):
        finish(fit_spectrum(start, FitSettings(file=path), Synthesizer(device, {"a": LINES})))


def test_a_window_and_a_slit_in_frequency_are_those_in_wavenumber(tmp_path, device):
    synthesizer = Synthesizer(device, {"a": LINES})
    plain = calculation_for(2100, 2102, 0.004, slit={"shape": "gaussian", "width": 0.1})
    window = {"start": 2100e9 * GHZ, "stop": 2102e9 * GHZ, "step": 4e6 * GHZ, "unit": "Hz"}
    slit = {"shape": "gaussian", "width": 0.1 * GHZ, "unit": "GHz"}
    expected, got = map(synthesizer.compute, (plain, plain.replace(window=window, slit=slit)))
    np.testing.assert_allclose(got.radiance, expected.radiance, rtol=1e-4)
    got.save(tmp_path / "s.h5", "THz")
    with h5py.File(tmp_path / "s.h5") as file:
        np.testing.assert_allclose(file["frequency"][:], expected.wavenumber * GHZ / 1e3, rtol=1e-13)
        assert "wavelength" not in file and "wavelengths" not in got.taken


def test_the_command_fits_part_of_a_spectrum_in_megahertz(femtolab, tmp_path):
    (tmp_path / "co.par").write_text(par_text(LINES))
    nu = np.linspace(2100, 2102, 201)
    depth = exact_coefficient(
        read_lines(tmp_path / "co.par"), calculation_for(2100, 2102, 0.01, 0.03, temperature=1200), nu
    )
    path, output = saved(tmp_path, "f,Transmittance", 1e3 * GHZ * nu, np.exp(-depth)), tmp_path / "fit.csv"
    options = "--unit", "MHz", "--from", 1e3 * GHZ * 2100.095, "--path-length", 1, "--partial-lists"
    done = femtolab("spectra", "fit", path, tmp_path / "co.par", *options, "-o", output, "--json")
    assert json.loads(done.stdout)["estimates"]["temperature"]["value"] == pytest.approx(1200, abs=2)
    assert output.read_text(encoding="utf-8").startswith("Frequency (MHz),")
    np.testing.assert_allclose(read_fit(output).measurement.wavenumber, nu[10:], rtol=1e-14)


@pytest.mark.parametrize(
    ("header", "axis", "per_wavenumber"),
    [
        ("Frequency (THz),Transmittance,alpha (cm-1)", 0, GHZ / 1e3),
        ("Frequency (GHz),Transmittance,Radiance per wavenumber", 0, GHZ),
        ("f/GHz,Transmittance,Skin depth (um)", 0, GHZ),
        ("# nu/thz,Transmittance,Error", 0, GHZ / 1e3),
        ("Frequency (GHz),Transmittance,ν (cm-1)", 2, 1),
        ("Position (cm-1),Transmittance,Frequency (GHz)", 0, 1),
        ("Detuning (MHz),Transmittance,Position (cm-1)", 2, 1),
    ],
)
def test_values_with_a_length_in_their_unit_are_no_axis(header, axis, per_wavenumber, tmp_path):
    columns = [[1, 2, 4], Y, [1, 2, 4]]
    columns[axis] = NU * per_wavenumber
    read = read_measurement(saved(tmp_path, header, *columns), column=2)
    np.testing.assert_allclose([read.wavenumber, read.values], [NU, Y], rtol=1e-14)


def test_a_further_column_in_hertz_is_the_axis_only_when_asked_for(tmp_path):
    path = saved(tmp_path, "x,Transmittance,Probe (GHz)", NU.round(), Y, NU * GHZ)
    with pytest.raises(OpenQuestion, match="no known unit for its positions"):
        read_measurement(path, column=2)
    np.testing.assert_allclose(read_measurement(path, column=2, unit="GHz").wavenumber, NU, rtol=1e-14)


@pytest.mark.parametrize(
    ("unit", "in_si"),
    [("W/m2/sr/Hz", 1), ("mW/m2/sr/GHz", 1e-12), ("W m-2 sr-1 MHz-1", 1e-6), ("W/(cm² sr THz)", 1e-8)],
)
def test_a_radiance_per_frequency_is_converted(unit, in_si, tmp_path):
    read = read_measurement(saved(tmp_path, f"Frequency (GHz),Radiance ({unit})", NU * GHZ, Y))
    np.testing.assert_allclose(read.values, np.multiply(Y, in_si * 1e-4 * GHZ * 1e9), rtol=1e-13)


def test_a_wide_microwave_spectrum_can_say_that_it_is_absolute(tmp_path):
    with pytest.raises(InputError, match=r"detuning.*'Absolute frequency \(GHz\)'"):
        read_measurement(saved(tmp_path, "Frequency (GHz),Transmittance", [2, 115, 270], Y))
    read = read_measurement(saved(tmp_path, "Absolute frequency (GHz),Transmittance", [2, 115, 270], Y))
    np.testing.assert_allclose(read.wavenumber * GHZ, [2, 115, 270])


def test_an_export_in_frequency_is_read_in_frequency(tmp_path, device):
    calculation = calculation_for(0, 5, 0.01)
    Synthesizer(device, {"a": make_lines([3.845])}).compute(calculation).save(tmp_path / "s.csv", "GHz")
    read = read_measurement(tmp_path / "s.csv")
    assert read.unit == "GHz" and read_measurement(tmp_path / "s.csv", unit="cm-1").unit == "cm-1"
    np.testing.assert_allclose(read.wavenumber, np.linspace(0, 5, 501), rtol=1e-11)


def test_a_bare_slit_width_is_asked_about_beside_frequencies(tmp_path, device):
    path = saved(tmp_path, "THz,Transmittance", np.linspace(62.96, 63, 9), np.ones(9))
    start = Calculation(slit={"shape": "gaussian", "width": 0.002})
    for job in (fit_spectrum, fit_series):
        with pytest.raises(OpenQuestion, match=r"width of 0\.002.*THz, cm-1"):
            finish(job(start, FitSettings(file=path), Synthesizer(device)))


def test_a_script_can_still_read_a_detuning_in_wavenumbers_to_add_its_centre(tmp_path):
    read = read_measurement(saved(tmp_path, "Detuning (cm-1),Transmittance", [-1, 0, 1], Y), unit="cm-1")
    assert read.wavenumber.tolist() == [-1, 0, 1]
