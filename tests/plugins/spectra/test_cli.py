import csv
import json

import h5py
import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.spectra import (
    Calculation,
    FitSettings,
    Measurement,
    Synthesizer,
    fit_spectrum,
    read_calculation,
    read_lines,
    read_measurement,
)
from femtolab.plugins.spectra.cli_options import calculation_from
from tests.plugins.spectra.reference import calculation_for, error_of, exact_coefficient

WINDOW = "--from", 2100, "--to", 2110, "--step", 0.005, "--partial-lists"


def test_calc_writes_the_spectrum_with_its_conditions(femtolab, par_file, tmp_path):
    output = tmp_path / "out.h5"
    conditions = "--temperature", 700, "--pressure", "200 kPa", "--mole-fraction", "30%"
    done = femtolab("spectra", "calc", par_file, *WINDOW, *conditions, "-o", output, "--json", "--check")
    summary = json.loads(done.stdout)
    assert (summary["points"], summary["lines"]) == (2001, 40) and summary["error"] < 1e-3
    calculation = calculation_for(2100, 2110, 0.005, 0.3, par_file, temperature=700, pressure=2)
    assert read_calculation(output) == calculation.replace(partial_lists=True)
    with h5py.File(output, "a") as file:
        exact = exact_coefficient(read_lines(par_file), calculation, file["wavenumber"][:])
        assert error_of(file["absorption_coefficient"][:], exact) < 1e-3
        file.attrs["version"] = 2
    with pytest.raises(InputError, match="newer femtolab"):
        read_calculation(output)


def test_an_export_can_be_changed_rerun_and_fitted(femtolab, par_file, tmp_path):
    lines = par_file.rename(tmp_path / 'a,=b;=c,"=d.par')
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    femtolab("spectra", "calc", lines, *WINDOW, "--slit", "Gaussian:0.05", "-o", first)
    assert femtolab("spectra", "calc", first, "--temperature", 1300, "-o", second).returncode == 0
    assert read_calculation(second) == read_calculation(first).replace(temperature=1300)
    assert read_calculation(second).files() == [lines]
    assert not any(
        cell.startswith("=") for row in csv.reader(second.read_text().splitlines()) for cell in row
    )
    assert len(read_measurement(second, quantity="radiance").values) == 2001

    done = femtolab(
        "spectra", "fit", second, first, "--vary", "Temperature", "--json", "-o", tmp_path / "fit.csv"
    )
    assert json.loads(done.stdout)["estimates"]["temperature"]["value"] == pytest.approx(1300, abs=1)
    table = np.loadtxt(tmp_path / "fit.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1] - table[:, 2], table[:, 3], atol=1e-12)


def test_a_coarse_step_is_reported_on_standard_error(femtolab, tmp_path):
    done = femtolab("spectra", "calc", "builtin:CO", *WINDOW[:5], 0.5, "-o", tmp_path / "a.h5", "--json")
    assert "A step of" in done.stderr and json.loads(done.stdout)["warnings"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*WINDOW, "--temperature", 9500), "from 1 to 9000 K"),
        ((*WINDOW, "--temperature", "nan"), "temperature"),
        ((*WINDOW, "--mole-fraction", 0.1, "--mole-fraction", 0.2), "once for each gas"),
        ((*WINDOW, "--diluent", "Ar"), "diluent 'ar'"),
        ((*WINDOW, "--slit", "gaussian"), "width"),
        ((*WINDOW, "--slit", "0.5nm"), "a shape and a size"),
        ((*WINDOW, "--slit", "gauss:0.5"), "a shape and a size"),
        ((*WINDOW, "--slit", "absent.txt"), "absent.txt"),
        ((), "--from and --to"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(options, message, femtolab, par_file, tmp_path):
    done = femtolab("spectra", "calc", par_file, *options, "-o", tmp_path / "out.h5")
    assert done.returncode == 1 and message in done.stderr and not done.stdout
    assert not (tmp_path / "out.h5").exists()


def test_nothing_is_overwritten_unasked(femtolab, par_file, tmp_path):
    (tmp_path / "old.h5").write_text("mine")
    assert "--force" in femtolab("spectra", "calc", par_file, *WINDOW, "-o", tmp_path / "old.h5").stderr
    assert (
        "also the input" in femtolab("spectra", "calc", par_file, *WINDOW, "-o", par_file, "--force").stderr
    )


def test_download_prints_the_stored_file(femtolab, hitran):
    done = femtolab("spectra", "download", "CO", "--from", 2100, "--to", 2110)
    assert len(read_lines(done.stdout.strip())) == 40


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "temperature = 500\n"])
def test_settings_that_name_no_gas_are_refused(text, femtolab, tmp_path):
    (tmp_path / "run.toml").write_text(text)
    done = femtolab("spectra", "calc", tmp_path / "run.toml", "-o", tmp_path / "out.h5")
    assert done.returncode == 1 and "names no gas" in done.stderr


def test_a_result_lists_what_was_not_given(femtolab, par_file, tmp_path):
    (tmp_path / "run.toml").write_text('pressure = 2\n[[gases]]\nlines = "co.par"\n')
    arguments = "spectra", "calc", tmp_path / "run.toml", *WINDOW[:4], "--temperature", 296
    arguments += "--force", "--partial-lists"
    taken = json.loads(femtolab(*arguments, "-o", tmp_path / "a.h5", "--json").stdout)["taken"]
    assert {"path_length": "1 cm", "mole_fraction": "0.1", "step": "0.004 cm⁻¹"}.items() <= taken.items()
    assert not {"pressure", "temperature", "window", "lines"} & taken.keys()
    with h5py.File(tmp_path / "a.h5") as file:
        assert json.loads(file.attrs["taken"]) == taken
        np.testing.assert_allclose(10 ** -file["decadic_absorbance"][:], file["transmittance"][:])
    assert "path length 1 cm" in femtolab(*arguments, "-o", tmp_path / "a.h5").stdout


def test_a_slit_file_without_a_unit_is_asked_about(femtolab, tmp_path):
    nm = np.linspace(632.2, 633.4, 25)
    np.savetxt(tmp_path / "slit.txt", np.c_[nm, np.maximum(1 - np.abs(nm - 632.8) / 0.4, 0)])
    arguments = "spectra", "calc", "builtin:CO", *WINDOW, "--slit"
    assert "--slit-unit" in femtolab(*arguments, tmp_path / "slit.txt", "-o", tmp_path / "a.csv").stderr
    femtolab(*arguments, tmp_path / "slit.txt", "--slit-unit", "nm", "-o", tmp_path / "a.csv")
    femtolab(*arguments, f"triangular:{0.4e7 / 632.8**2}", "-o", tmp_path / "b.csv")
    a, b = (read_measurement(tmp_path / name).values for name in ("a.csv", "b.csv"))
    np.testing.assert_allclose(a, b, rtol=3e-3)


def test_a_saved_fit_is_calculated_over_the_measured_range(device, tmp_path):
    synthesizer = Synthesizer(device)
    truth = synthesizer.compute(Calculation(window={"start": 2171, "stop": 2174, "step": 0.02}))
    measured = Measurement(truth.wavenumber, truth.absorbance)
    finish(fit_spectrum(Calculation(), FitSettings(shift=False), synthesizer, measured)).save(
        tmp_path / "f.h5"
    )
    assert calculation_from([tmp_path / "f.h5"], {}).window.wavenumbers == pytest.approx((2171, 2174))
    with pytest.raises(InputError, match=r"no file .*g\.h5"):
        calculation_from([tmp_path / "g.h5"], {})
