import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins.spectra import Measurement, read_measurement

X, Y = [2000.5, 2001.0, 2002.25], [0.1, -0.02, 0.3]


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
    measurement = read(tmp_path, text)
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
    assert read(tmp_path, text, unit="um", quantity="radiance").wavenumber.tolist() == [2, 2.5, 4]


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
        ("wavelength,signal\n1,1\n2,2\n3,3\n", "nm or um"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_first_row_without_a_value_is_counted_as_a_gap(tmp_path, caplog):
    assert len(read(tmp_path, "2000,NaN\n2001,1\n2002,2\n2003,3\n").values) == 3
    assert "1 rows have no value" in caplog.text


def test_points_from_python_are_sorted_and_checked():
    assert Measurement(X[::-1], Y[::-1]).values.tolist() == Y
    for values, quantity, message in [([1, np.nan, 2], "absorbance", "finite"), (Y, "Absorbance", "Did you")]:
        with pytest.raises(InputError, match=message):
            Measurement(X, values, quantity)
