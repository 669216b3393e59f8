import bz2
import gzip
import io
import json
import os
import zipfile

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from femtolab.errors import InputError
from femtolab.plugins.spectra import read_lines
from femtolab.plugins.spectra.lines import cache, packed
from femtolab.plugins.spectra.lines.numbers import parse_numbers
from tests.plugins.spectra.reference import make_lines, par_text


def parsed(*texts):
    return parse_numbers(np.array([list(text.rjust(12).encode()) for text in texts], np.uint8).T)


@settings(max_examples=60)
@given(
    st.lists(st.text(" 0123456789.eE", max_size=8) | st.floats(-1e9, 1e9).map("{:.3e}".format), min_size=1)
)
@example(["1e", ".", "1 2", "1.2.3", "e5", "1e2e3", "1e2.5", "- 1", "--1", "1e--2", "1x", "", "+1.5e+3 "])
def test_numbers_agree_with_python(texts):
    def python(text):
        try:
            return float(text)
        except ValueError:
            return np.nan

    expected = np.array([python(text) for text in texts])
    ordinary = ~((np.abs(expected) > 1e300) | ((np.abs(expected) < 1e-300) & (expected != 0)))
    np.testing.assert_allclose(parsed(*texts)[ordinary], expected[ordinary], rtol=1e-15)


def test_fortran_exponents():
    np.testing.assert_allclose(
        parsed("2.700-164", "1.5D-3", "1.5d+3", "-.003"), [2.7e-164, 1.5e-3, 1.5e3, -0.003]
    )


def test_every_field_of_a_row(tmp_path):
    row = (
        " 2A 2349.123456 2.700-164 5.908E-03.08470.116  675.20490.69-.003737"
        + f"{'0 0 0 11':>15}{'0 0 0 01':>15}{'R 4f':>25}"
    )
    (tmp_path / "a.par").write_text("\n".join(f"{row[:2]}{code}{row[3:]}".ljust(160) for code in "A0B1"))
    lines = read_lines(tmp_path / "a.par")
    air, own = lines.broadeners["air"], lines.broadeners["self"]
    numbers = [
        lines.wavenumber,
        lines.intensity,
        lines.lower_energy,
        air.width,
        own.width,
        own.exponent,
        own.shift,
    ]
    np.testing.assert_allclose(
        [n[0] for n in numbers], [2349.123456, 2.7e-164, 675.2049, 0.0847, 0.116, 0.69, -0.003737]
    )
    names = [lines.isotopologues[number].name for number in lines.isotopologue]
    assert names == ["(18O)(13C)(17O)", "(13C)(18O)2", "(13C)(17O)2", "(12C)(16O)2"]
    assert (lines.molecule, lines.quanta(0)) == ("CO2", "(0 0 0 11) ← (0 0 0 01) R 4f")


def zipped(text):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("readme.txt", "Lines")
        file.writestr("__MACOSX/._a.par", "\0")
        file.writestr("b.par", text[161 * 7 :])
        file.writestr("a.par", text[: 161 * 7])
    return archive.getvalue()


SAVED_AS = {
    "bz2": bz2.compress,
    "gz": gzip.compress,
    "zip": zipped,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom and no last line end": lambda text: b"\xef\xbb\xbf" + text[:-1],
    "title, comments and empty rows": lambda text: b"CO lines\n\n# note\n" + text.replace(b"\n", b"  \n\n"),
    "lower case": lambda text: text.replace(b"E-", b"e-"),
    "descending": lambda text: b"".join(text.splitlines(keepends=True)[::-1]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(form, par_file, tmp_path, monkeypatch):
    clean = read_lines(par_file)
    monkeypatch.setattr(packed.text_blocks, "__defaults__", (2000,))
    (tmp_path / "other").write_bytes(SAVED_AS[form](par_file.read_bytes()))
    other = read_lines(tmp_path / "other")
    for name in ("wavenumber", "intensity", "lower_energy", "isotopologue"):
        np.testing.assert_array_equal(getattr(other, name), getattr(clean, name))
    np.testing.assert_array_equal(other.broadeners["self"].width, clean.broadeners["self"].width)


@pytest.mark.parametrize(
    ("columns", "typed", "message"),
    [
        (slice(8, 9), "x", "wavenumber must be a number"),
        (slice(15, 25), "       NaN", "intensity must be a number"),
        (slice(35, 40), "-.050", "air width must be a number from 0"),
        (slice(40, 45), "*****", "self width"),
        (slice(0, 2), "99", "no molecule"),
        (slice(2, 3), "9", "isotopologue of CO"),
        (slice(90, 160), "", "90 characters"),
        (slice(0, 0), " ", "161 characters"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_number(columns, typed, message, par_file, monkeypatch):
    monkeypatch.setattr(packed.text_blocks, "__defaults__", (2000,))
    rows = par_file.read_text().splitlines()
    rows[29] = rows[29][: columns.start] + typed + rows[29][columns.stop :]
    par_file.write_text("\n" + "\n".join(rows))
    with pytest.raises(InputError, match=f"co.par, line 31.*{message}"):
        read_lines(par_file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: b"", "holds no lines"),
        (lambda text: gzip.compress(text)[:-30], "cut short"),
        (lambda text: text.decode().encode("utf-16"), "UTF-16"),
        (lambda text: text[:127] + b"\n", "CDSD layout"),
        (lambda text: b"1" * 200_000, "row of over"),
    ],
)
def test_other_files_are_named(change, message, par_file):
    par_file.write_bytes(change(par_file.read_bytes()))
    with pytest.raises(InputError, match=message):
        read_lines(par_file)


def test_the_cache_is_used_and_notices_a_change(par_file, monkeypatch, private_home):
    first, status = read_lines(par_file), par_file.stat()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "write_cache", None)
        np.testing.assert_array_equal(read_lines(par_file).wavenumber, first.wavenumber)
    par_file.write_text(par_file.read_text().replace(" 210", " 310"))
    os.utime(par_file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_lines(par_file).wavenumber[0] > 3000
    (stored,) = (private_home / "cache" / "spectra").glob("*.h5")
    stored.write_bytes(b"damaged")
    assert len(read_lines(par_file)) == len(first)


def test_a_hapi_table_with_two_molecules_and_extra_broadeners(tmp_path):
    widths = {"molec_id": 2, "local_iso_id": 1, "nu": 12, "sw": 10, "a": 10, "gamma_air": 5, "gamma_self": 5}
    widths |= {"elower": 10, "n_air": 4, "delta_air": 8, "rest": 93}
    header = {"order": list(widths), "format": {name: f"%{width}s" for name, width in widths.items()}}
    (tmp_path / "t.header").write_text(
        json.dumps(header | {"extra": ["gamma_He", "n_he", "y_air", "gamma_h2"]})
    )
    rows = (
        par_text(make_lines([2000.0, 2001.0])).splitlines() + par_text(make_lines([2002.0]), 2).splitlines()
    )
    tails = [",0.02,0.3,#,#", ",#,#,1,#", ",#,#,#,0.1"]
    (tmp_path / "t.data").write_text("\n".join(map(str.__add__, rows, tails)))
    lines = read_lines(tmp_path / "t.header", "co")
    assert set(lines.broadeners) == {"air", "self", "he"}
    np.testing.assert_allclose(
        [lines.broadeners["he"].width, lines.broadeners["he"].exponent], [[0.02, 0.07], [0.3, 0.7]]
    )
    with pytest.raises(InputError, match="holds CO and CO2, so name the molecule"):
        read_lines(tmp_path / "t.data")


def test_real_files(data):
    assert list(read_lines(data / "hitran/CO2_12iso.par").isotopologues) == list(range(1, 13))
    assert [len(read_lines(data / "hapi/CO.data", name)) for name in ("CO2", "CO")] == [6552, 305]
    assert read_lines(data / "hapi/CO.data", "CO2").broadeners["self"].shift[0] == pytest.approx(-0.003953)
    with pytest.raises(InputError, match="CDSD"):
        read_lines(data / "hitemp/cdsd_hitemp_09_fragment.txt")
