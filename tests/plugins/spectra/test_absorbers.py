"""HITRAN's tables of cross-sections and of collision-induced absorption."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.spectra import (
    Calculation,
    FitSettings,
    Measurement,
    OpenQuestion,
    Synthesizer,
    fit_spectrum,
)
from femtolab.plugins.spectra.recognition import kind_of
from femtolab.plugins.spectra.spectrum import planck
from tests.plugins.spectra.reference import calculation_for, density, make_lines

X = np.linspace(940, 950, 101)
BUMP = np.exp(-((X - 945) ** 2)) - 0.001


def xsc_text(temperature, torr, height, name="SF6"):
    head = f"{name:>20}{940:10.4f}{950:10.4f}{101:7}{temperature:7.2f}{torr:6.1f}"
    head += f"{height:10.3E}0.030{name:>15}    air  1\n"
    return (
        head
        + "".join(f"{value:10.3E}" + "\n" * (n % 10 == 9) for n, value in enumerate(height * BUMP))
        + "\n"
    )


def cia_text(pair, temperatures=(200, 400), stop=1000):
    return "".join(
        f"{pair:>20}{900:10.3f}{stop:10.3f}{3:7}{t:7.1f} 1.000E-44 0.500{'':27}  1\n"
        + "".join(f"{x:10.4f} {1e-46 * t:10.3E}\n" for x in (900, 930, stop))
        for t in temperatures
    )


@pytest.fixture
def sf6(tmp_path):
    (folder := tmp_path / "SF6").mkdir()
    for t, torr, height in ((250, 760, 1e-17), (300, 760, 2e-17), (300.5, 20, 4e-17)):
        (folder / f"SF6_{t}K-{torr}Torr.xsc").write_text(xsc_text(t, torr, height))
    return folder


def only(absorber, **settings):
    return Calculation.from_dict(
        {"absorbers": [absorber], "window": {"start": 940, "stop": 950, "step": 0.1}} | settings
    )


def test_cross_sections_are_linear_in_temperature_at_the_nearest_pressure(sf6, synthesize):
    calculation = only({"file": sf6, "mole_fraction": 1e-4}, temperature=290, path_length=10)
    spectrum = synthesize(calculation)
    np.testing.assert_allclose(spectrum.cross_section, 1.8e-17 * BUMP, rtol=1e-3)
    np.testing.assert_allclose(
        spectrum.absorbance, 1e-3 * density(calculation) * spectrum.cross_section, rtol=1e-9
    )
    np.testing.assert_allclose(
        spectrum.radiance, planck(spectrum.sampling.points, 290) * spectrum.emissivity, rtol=1e-9
    )
    assert "1.01 bar" in spectrum.taken["absorber"] and not spectrum.lines and kind_of(sf6) == "absorber"
    assert synthesize(
        calculation.replace(temperature=301, pressure=0.03)
    ).cross_section.max() == pytest.approx(4e-17, rel=2e-3)
    with pytest.raises(OpenQuestion, match=r"250 to 300\.5 K.*--nearest-temperature"):
        synthesize(calculation.replace(temperature=400))
    assert "400 K" in synthesize(calculation.replace(temperature=400, nearest_temperature=True)).warnings[0]
    with pytest.raises(InputError, match="needs a mole_fraction"):
        synthesize(only({"file": sf6}, temperature=290))


def test_a_coarse_step_does_not_change_what_a_slit_sees_of_a_table(sf6, synthesize):
    slit = {"shape": "triangular", "width": 1.2}
    fine = only({"file": sf6, "mole_fraction": 0.01}, temperature=250, slit=slit)
    coarse = fine.replace(window=fine.window.replace(step=1))
    np.testing.assert_allclose(
        synthesize(coarse).transmittance, synthesize(fine).transmittance[::10], atol=1e-3
    )


def test_a_pair_takes_its_amounts_from_the_gases_and_the_diluent_of_each_layer(tmp_path, synthesize):
    (tmp_path / "pair.cia").write_text(cia_text("XY-N2"))
    layers = [{"temperature": 400, "pressure": 2, "path_length": 3, "mole_fractions": [0.5]}]
    calculation = calculation_for(
        940, 950, 0.01, 0.2, temperature=300, absorbers=[{"file": tmp_path / "pair.cia"}], layers=layers
    )
    spectrum = synthesize(calculation, a=make_lines([945.0]))
    first, second = density(calculation), density(calculation.layers[0])
    depth = 0.78084 * (3e-44 * 0.2 * 0.8 * first**2 + 3 * 4e-44 * 0.25 * second**2)
    np.testing.assert_allclose(spectrum.parts["XY-N2"].absorbance, depth, rtol=1e-6)
    np.testing.assert_allclose(spectrum.parts["XY"].absorbance + depth, spectrum.absorbance, rtol=1e-6)


def test_each_wavenumber_takes_only_the_sets_that_reach_it(tmp_path, synthesize):
    sets = [((200, 300), 945), ((250,), 1000.2), ((400,), 1000)]
    (tmp_path / "a.cia").write_text("".join(cia_text("N2-N2", *each) for each in sets))
    calculation = only({"file": tmp_path / "a.cia", "mole_fraction": 1}, temperature=290, partial_lists=True)
    calculation = calculation.replace(window={"start": 940, "stop": 1000.1, "step": 0.7})
    values = synthesize(calculation).absorption_coefficient
    np.testing.assert_allclose(values, 290e-46 * density(calculation) ** 2, rtol=1e-9)
    with pytest.raises(OpenQuestion, match=r"From 945 to 1000 cm⁻¹.* 250 to 400 K"):
        synthesize(calculation.replace(temperature=210))


@pytest.mark.parametrize(("partner", "share"), [("Air", 1), ("N2", 0.78084)])
def test_oxygen_with_a_line_list_is_still_part_of_the_air(partner, share, tmp_path, synthesize):
    (tmp_path / "a.cia").write_text(cia_text(f"O2-{partner}"))
    absorbers = [{"file": tmp_path / "a.cia"}]
    calculation = calculation_for(940, 950, 0.01, 0.20946, temperature=300, absorbers=absorbers)
    spectrum = synthesize(calculation, a=replace(make_lines([945.0]), molecule="O2"))
    depth = 3e-44 * 0.20946 * share * density(calculation) ** 2
    np.testing.assert_allclose(spectrum.parts[f"O2-{partner}"].absorbance, depth, rtol=1e-6)


def test_a_slit_sees_a_table_saturate_between_the_points(tmp_path, synthesize):
    comb = 1e-17 * np.cos(np.pi * np.arange(4001) / 16) ** 2
    rows = "".join(f"{value:10.3E}" + "\n" * (n % 10 == 9) for n, value in enumerate(np.r_[comb, [0] * 9]))
    (tmp_path / "a.xsc").write_text(f"SF6 925 965 4001 300 760\n{rows}")  # with zeros that fill the last row
    slit = {"shape": "gaussian", "width": 4}
    calculation = only({"file": tmp_path / "a.xsc", "mole_fraction": 0.01}, temperature=300, slit=slit)
    spectrum = synthesize(calculation.replace(window=calculation.window.replace(step=1)))
    passed = np.exp(-0.01 * density(calculation) * comb[:16]).mean()
    np.testing.assert_allclose(spectrum.transmittance, passed, atol=4e-3)


def test_a_real_table_of_collisions(data, synthesize):
    absorber = {"file": data / "cia/CO2-CH4_2018.cia", "mole_fraction": 0.9, "partner_fraction": 0.1}
    calculation = only(absorber, temperature=250, window={"start": 0, "stop": 2000, "step": 5})
    peak = synthesize(calculation).absorption_coefficient.max()
    assert peak == pytest.approx(8.742e-44 * 0.09 * density(calculation) ** 2, rel=1e-3)  # as its header says


def test_the_command_takes_tables_among_the_lists_and_a_fit_finds_the_amount(sf6, femtolab, device, tmp_path):
    (tmp_path / "o2.cia").write_text(cia_text("O2-O2"))
    files, state = (sf6, tmp_path / "o2.cia"), ("--temperature", 280, "--mole-fraction", 1e-3)
    femtolab(
        "spectra", "calc", *files, *state, "--from", 941, "--to", 949, "--step", 0.05, "-o", tmp_path / "a.h5"
    )
    with h5py.File(tmp_path / "a.h5") as file:
        measured = Measurement(file["wavenumber"][:], file["absorbance"][:])
    start = only({"file": sf6, "mole_fraction": 1e-4}, temperature=280)
    fit = finish(fit_spectrum(start, FitSettings(temperature=False), Synthesizer(device), measured))
    assert fit.converged and fit.estimates["absorber_fraction"].value == pytest.approx(1e-3, rel=1e-3)
    done = femtolab("spectra", "calc", tmp_path / "a.h5", "-o", next(sf6.iterdir()), "--force")
    assert "also the input" in done.stderr


def test_the_command_takes_a_pair_with_no_line_list(femtolab, tmp_path):
    (tmp_path / "a.cia").write_text(cia_text("CO2-CH4"))
    window = "--from", 941, "--to", 949, "--step", 1, "--temperature", 300
    done = femtolab(
        "spectra", "calc", "--absorber", f"{tmp_path}/a.cia:0.9,0.1", *window, "-o", tmp_path / "a.h5"
    )
    assert "9 points, on" in done.stdout
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_allclose(file["absorbance"][:], 3e-44 * 0.09 * 2.41432e19**2, rtol=1e-4)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (xsc_text(300, 760, 1e-17)[:-60], "names 101 points"),
        (xsc_text(300, 760, 1e-17).replace("9.990E-18", "9.99OE-18"), "damaged"),
        (xsc_text(300, 760, 1e-17) + xsc_text(300, 760, 1e-17, "CF4"), "SF6 and CF4"),
        ("1 2\n3 4\n", "does not start with the header"),
    ],
)
def test_a_damaged_table_is_refused(text, words, tmp_path, synthesize):
    (tmp_path / "a.xsc").write_text(text)
    with pytest.raises(InputError, match=words):
        synthesize(only({"file": tmp_path / "a.xsc", "mole_fraction": 0.1}, temperature=300))
