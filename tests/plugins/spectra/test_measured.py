import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins.spectra import Measurement, OpenQuestion, read_measurement

X, Y = [2000.5, 2001.0, 2002.25], [0.1, -0.02, 0.3]
PLAIN = {"quantity": "absorbance", "unit": "cm-1"}


def read(tmp_path, text, **options):
    (tmp_path / "m.txt").write_bytes(text.encode())
    return read_measurement(tmp_path / "m.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        "2000.5,0.1\n2001,-0.02\n2002.25,0.3",
        "2000.5, 0.1\n2001, -0.02\n2002.25, 0.3",
        "\ufeffWavenumber;Absorbance\r\n2002,25;0,3\r\n2001;-0,02\r\n2000,5;0,1\r\n;\r\n",
        "7, 3 May\nLaser: 4970 nm\n\nx\ty\n2000,5\t1,0E-01\n\n2001\t−2e-2\n2002,25\t,3\nEnd of data\n",
        "  2000,5   0,1\r  2001   -0,02\r  2002,25   0,3\r",
        '"x","y"\n"2000,5","0,1"\n"2001","-0,02"\n"2002,25","0,3"\n',
        "# note\n2000.5|0.1|\n2000.7|NaN|\n# more\n2001|-0.02|\n2002.25|0.3|\n",
        ",wavenumber,absorbance\n0,2000.5,0.1\n1,2001,-0.02\n2,2002.25,0.3\n",
        "absorbance,wavenumber\n0.1,2000.5\n-0.02,2001\n0.3,2002.25\n",
        "CO2,400\n2000.5,0.1\n2001,-0.02\n2002.25,0.3\nMean,0.13\n",
        ",0\n2000.5,0.1\n2001,-0.02\n2002.25,0.3\n",
        "300 K\n2000\n2000.5 0.1\n2001 -0.02\n2002.25 0.3\n",
        "Points,3\n296,1\nwavenumber,absorbance\n2000.5,0.1\n2001,-0.02\n2002.25,0.3\n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    measurement = read(tmp_path, text, **PLAIN)
    assert (measurement.wavenumber.tolist(), measurement.values.tolist()) == (X, Y)


@pytest.mark.parametrize(
    "header",
    ["Wavelength (nm),Transmittance (%)", "Wavelength (nm) Transmittance (%), 4 cm-1 slit", "nm,T [%]"],
)
def test_the_header_gives_the_unit_and_the_quantity(header, tmp_path):
    text = f"{header}\n" + "4000,50\n5000,100\n2500,25\n".replace(",", " " if "slit" in header else ",")
    measurement = read(tmp_path, text)
    np.testing.assert_allclose(
        [measurement.wavenumber, measurement.values], [[2000, 2500, 4000], [1, 0.5, 0.25]]
    )
    assert measurement.quantity == "transmittance"
    assert read(tmp_path, text, unit="um", quantity="emissivity").wavenumber.tolist() == [2, 2.5, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row with two numbers"),
        ("2000,5,0,1\n2001,5,0,2\n2002,5,0,3\n", "semicolons"),
        ("1,1\n2,2\n3,x\n4,4\n", "line 3"),
        ("1,1\n2,2\n3,3\noops\n4,4\n", "line 4"),
        ("1,1\n2,2\n3,3,3\n", "line 3"),
        ("2,000;0.1\n2,001;0.2\n2,002;0.3\n", "thousands"),
        ("1.000,5;1\n999,5;2\n998,5;3\n997,5;4\n", "thousands"),
        ("0.5,1.0 V\n1,1\n2,2\n3,3\n", "line 1"),
        ("x,y\n2000,oops\n\n2001,1\n2002,2\n2003,3\n", "line 2"),
        ("-4;1 V\n-3;1\n-2;2\n-1;3\n", "line 1"),
        ("2O00.5 0.1\n2001 1\n2002 2\n2003 3\n", "line 1"),
        (",0.1\n2001,1\n2002,2\n2003,3\n", "line 1"),
        ("2001,1\n2002,2\n2003,3\nx2004,4\n", "line 4"),
        ("1,1\n2,2\n", "fewer than three"),
        ("wavenumber,absorbance\nn/a,0.1\n2001,1\n2002,2\n2003,3\n", "line 2"),
        ("wavenumber,absorbance\n\nerror,1\n2001,1\n2002,2\n2003,3\n", "line 3"),
        ("#N/A,0.1\n2001,1\n2002,2\n2003,3\n", "line 1"),
        ("2001,1\n#VALUE!,2\n2002,2\n2003,3\n", "line 2"),
        ("2001,1\n2002,2\n2003,3\nNaN,4\n", "line 4"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **PLAIN)


def test_a_first_row_without_a_value_is_counted_as_a_gap(tmp_path, caplog):
    assert len(read(tmp_path, "2000,NaN\n2001,1\n2002,2\n2003,3\n", **PLAIN).values) == 3
    assert "1 rows have no value" in caplog.text


def test_points_from_python_are_sorted_and_checked():
    assert Measurement(X[::-1], Y[::-1]).values.tolist() == Y
    for values, quantity, message in [([1, np.nan, 2], "absorbance", "finite"), (Y, "Absorbance", "Did you")]:
        with pytest.raises(InputError, match=message):
            Measurement(X, values, quantity)


def under(header, tmp_path, **options):
    """The rows 4000, 5000 and 8000 with the value 0.5 each, set out as the header's last row is."""
    mark = next((mark for mark in ";\t," if mark in header.splitlines()[-1]), " ")
    return read(tmp_path, "\n".join([header, *(f"{x}{mark}0.5" for x in (4000, 5000, 8000))]), **options)


@pytest.mark.parametrize(
    ("header", "quantity", "lowest", "value"),
    [
        ("Wavenumber (cm-1),Absorbance (log10)", "decadic_absorbance", 4000, 0.5),
        ("Wavenumber [cm^-1];-LOG10(I/I0)", "decadic_absorbance", 4000, 0.5),
        ("wavenumber,Decadic absorbance (mAU)", "decadic_absorbance", 4000, 5e-4),
        ("wavenumber,-ln(transmittance)", "absorbance", 4000, 0.5),
        ("wavenumber_cm-1,optical_depth", "absorbance", 4000, 0.5),
        ("# wavenumber absorbance (base e)", "absorbance", 4000, 0.5),
        ("wavenumber,1-T", "emissivity", 4000, 0.5),
        ("Wavelength (Å),Transmittance", "transmittance", 12500, 0.5),
        ("Wavelength (A)\tTransmission", "transmittance", 12500, 0.5),
        ("WAVELENGTH [ANGSTROM],%T", "transmittance", 12500, 0.005),
        ("Wavelength,Transmittance\nnm,%", "transmittance", 1250, 0.005),
        ("Wavelength,Transmittance\nnm,", "transmittance", 1250, 0.5),
        ("TITLE,CO in air\nXUNITS,1/CM\nYUNITS,%T\nNPOINTS,3\nXYDATA,", "transmittance", 4000, 0.005),
        ("# radiance lamp, off\nwavenumber,Transmittance of 5% CO", "transmittance", 4000, 0.5),
        ("wavenumber,transmittance\n# radiance, not shown", "transmittance", 4000, 0.5),
        ("Wavenumber (cm-1),Absorption coefficient (m-1)", "absorption_coefficient", 4000, 0.005),
        ("wavenumber,Alpha (10⁻⁶ cm⁻¹)", "absorption_coefficient", 4000, 5e-7),
        ("wavenumber,Absorption coefficient [Mm-1]", "absorption_coefficient", 4000, 5e-9),
        (
            "wavenumber,Decadic absorption coefficient / cm-1",
            "absorption_coefficient",
            4000,
            0.5 * np.log(10),
        ),
        ("wavenumber,Cross section (10^-20 cm2/molecule)", "cross_section", 4000, 5e-21),
        ("Wavelength (µm),Intensity (mW/cm2/sr/µm)", "radiance", 1.25, 5e-4 * 8000**2 / 1e4),
        ("Wavelength (nm) Radiance (W m-2 sr-1 nm-1)", "radiance", 1250, 5e-5 * 8000**2 / 1e7),
        ("wavenumber,radiance_mW/(m2 sr cm-1)", "radiance", 4000, 5e-8),
        ("wavenumber,L [W cm-2 sr-1 (cm-1)-1]", "radiance", 4000, 0.5),
    ],
)
def test_a_file_is_read_as_it_is_headed(header, quantity, lowest, value, tmp_path):
    measurement = under(header, tmp_path)
    assert measurement.quantity == quantity and {"quantity", "axis"} <= measurement.taken.keys()
    assert (measurement.wavenumber[0], measurement.values[0]) == pytest.approx(
        (lowest, value), rel=1e-12, abs=0
    )


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("wavenumber,absorbance", "quantity"),
        ("wavenumber,OD", "quantity"),
        ("wavenumber,log(1/T)", "quantity"),
        ("wavenumber,ln(transmittance)", "quantity"),
        ("# The radiance of the lamp was steady\nwavenumber,signal", "quantity"),
        ("# transmittance is not what this is, sadly", "quantity"),
        ("# wavenumber checked against a transmittance standard", "quantity"),
        ("wavenumber,Radiance", "value_unit"),
        ("wavenumber,Radiance (a.u.)", "value_unit"),
        ("wavenumber,Radiance (W cm-2 sr-1 cm-1)", "value_unit"),
        ("wavenumber,RADIANCE (MW/CM2/SR/CM-1)", "value_unit"),
        ("wavenumber,Absorption coefficient (cm-1 atm-1)", "value_unit"),
        ("wavenumber,Absorption coefficient x1e6 (cm-1)", "value_unit"),
        ("wavenumber,Cross section (cm2/mol)", "value_unit"),
        ("wavenumber,Transmittance (dB)", "value_unit"),
        ("wavelength,transmittance", "unit"),
        ("Wavenumber (m-1),transmittance", "unit"),
        ("# Laser at 1550 nm\nEnergy (eV),transmittance", "unit"),
    ],
)
def test_what_a_file_leaves_open_is_asked(header, key, tmp_path):
    with pytest.raises(OpenQuestion, match=f"--{key.replace('_', '-')} ") as asked:
        under(header, tmp_path)
    assert asked.value.key == key


def test_a_header_that_windows_saved(tmp_path):
    text = "Wavelength (Å);Radiance (µW/cm²/sr/nm)\r\n4000;1\r\n5000;1\r\n8000;1\r\n"
    (tmp_path / "m.csv").write_bytes(text.encode("cp1252"))
    np.testing.assert_allclose(read_measurement(tmp_path / "m.csv").values, read(tmp_path, text).values)


def test_wavelengths_in_air(tmp_path):
    rows = "308,1\n760,1\n4170,1\n"
    for header, options in [
        ("Wavelength in air (nm),Transmittance\n", {}),
        ("# Wavelengths are in air\nnm,Transmittance\n", {}),
        ("air wavelength,Transmittance\n", {"unit": "nm"}),
        ("x,Transmittance\n", {"unit": "nm in air"}),
    ]:
        wavelengths = 1e7 / read(tmp_path, header + rows, **options).wavenumber
        np.testing.assert_allclose(wavelengths, [4171.137193, 760.209239, 308.089470], atol=1e-6, rtol=0)
    vacuum = read(tmp_path, "# CO in air\nWavelength (nm),Transmittance\n" + rows)
    assert vacuum.wavenumber[0] == 1e7 / 4170 and "vacuum" in vacuum.taken["axis"]


def test_a_column_is_chosen_by_name_or_number(tmp_path):
    text = "Time (s),Wavenumber,Raw,Corrected Alpha (1/m)\n" + "".join(f"9,{x},7,100\n" for x in X)
    for column in (None, "corrected alpha", "Corrected Alpha (1/m)", 4):
        measurement = read(tmp_path, text, column=column)
        assert (measurement.wavenumber.tolist(), measurement.values.tolist()) == (X, [1, 1, 1])
    assert read(tmp_path, text, column="Raw", value_unit="ppm/cm").values[0] == pytest.approx(7e-6)
    with pytest.raises(OpenQuestion, match=r"--column.*Raw"):
        read(tmp_path, text.replace(" (1/m)", ""))
    with pytest.raises(InputError, match="'nm' is unknown"):
        read(tmp_path, text, value_unit="nm")
    with pytest.raises(InputError, match="'%' is no unit of the absorption coefficient"):
        read(tmp_path, text, value_unit="%")


def test_percent_is_asked_about_and_an_overruled_header_is_named(tmp_path):
    text = "wavenumber,transmittance\n1,99\n2,50\n3,98\n"
    with pytest.raises(OpenQuestion, match="in percent"):
        read(tmp_path, text)
    assert read(tmp_path, text, value_unit="%").values[1] == 0.5
    assert "is headed 'transmittance'" in read(tmp_path, text, quantity="absorbance").warnings[0]
