import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins.spectra import OpenQuestion, read_measurement
from femtolab.plugins.spectra.recognition import kind_of
from tests.plugins.spectra.instrument_writers import jcamp_text, opus_bytes, spc_bytes

X = np.linspace(2110, 2100, 41)
COUNTS = np.random.default_rng(0).integers(-50, 9000, 41)
Y = COUNTS * 1e-4
FILES = {
    "plain.jdx": (jcamp_text(X, COUNTS).encode(), "decadic_absorbance", X),
    "squeezed.dx": (jcamp_text(X, COUNTS, "TRANSMITTANCE", squeezed=True).encode(), "transmittance", X),
    "microns.jdx": (jcamp_text(X / 500, COUNTS, axis="MICROMETERS").encode(), "decadic_absorbance", 5e6 / X),
    "sample.0": (opus_bytes(X, {1: 2 * Y, 4: Y}), "decadic_absorbance", X),
    "sample.12": (opus_bytes(X, {5: Y}), "transmittance", X),
    "floats.spc": (spc_bytes(X, [Y], axis=3, values=128), "transmittance", 1e7 / X),
    "integers.SPC": (spc_bytes(X, [Y], exponent=3), "decadic_absorbance", X),
}


@pytest.mark.parametrize("name", FILES)
def test_the_file_says_what_it_holds(name, tmp_path):
    (content, quantity, wavenumbers), path = FILES[name], tmp_path / name
    path.write_bytes(content)
    read, order = read_measurement(path), np.argsort(wavenumbers)
    assert read.quantity == quantity and kind_of(path) == "measurement"
    np.testing.assert_allclose(
        [read.wavenumber, read.values], [wavenumbers[order], Y[order]], rtol=1e-6, atol=1e-8
    )
    path.write_bytes(content[:-70])
    with pytest.raises(InputError, match=name):
        read_measurement(path)


def test_spc_is_read_whatever_its_log_and_other_kinds_are_named(tmp_path):
    plain, path = spc_bytes(X, [Y]), tmp_path / "a.spc"
    path.write_bytes(plain[:248] + len(plain).to_bytes(4, "little") + plain[252:] + b"cut short")
    np.testing.assert_allclose(read_measurement(path).values[::-1], Y, atol=1e-7)
    for content, cause in ((b"\0M" + plain[2:], "before 1996"), (spc_bytes(X, [Y], axis=13), "Raman")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_measurement(path)


@pytest.mark.parametrize("has_own_positions", [False, True])
def test_a_series_that_spc_io_wrote_keeps_its_points_and_times(has_own_positions, tmp_path, caplog):
    from spc_io.high_level import SPC

    series, times = SPC(xarray=None if has_own_positions else X), [5.0, 6.0, 9.0]
    for time in times:
        series.add_subfile(xarray=X + time if has_own_positions else None, yarray=time * Y, z=time, w=0.0)
    content = series.to_spc_raw().to_bytes()
    (tmp_path / "a.spc").write_bytes(content[:28] + bytes([1, 2, 4]) + content[31:])  # it writes no units
    for column, time in enumerate(times, start=2):
        read = read_measurement(tmp_path / "a.spc", column=column)
        expected = [X + time * has_own_positions, time * Y]
        np.testing.assert_allclose([read.wavenumber[::-1], read.values[::-1]], expected, rtol=1e-7)
        assert read.time == time
    assert not caplog.records


def test_rarer_headers_of_spc_and_opus(tmp_path):
    unordered, bare = spc_bytes(X, [Y, Y], minutes=[3, 1]), spc_bytes(X, [Y], axis=0, values=0)
    labels = b"Wavenumber\0Transmittance".ljust(30, b"\0")
    for name, content, column, time in [
        ("unordered.spc", b"\x0c" + unordered[1:], 3, 60),
        ("uncounted.spc", spc_bytes(X, [Y])[:24] + bytes(4) + spc_bytes(X, [Y])[28:], None, None),
        ("labelled.spc", b"\x20" + bare[1:218] + labels + bare[248:], None, None),
        ("logarithmic.0", opus_bytes(np.log(X), {4: Y}).replace(b"WN\0", b"LGW"), None, None),
    ]:
        (tmp_path / name).write_bytes(content)
        read, x = read_measurement(tmp_path / name, column=column), X
        if name == "logarithmic.0":
            x = np.geomspace(X[0], X[-1], len(X))
        np.testing.assert_allclose([read.wavenumber[::-1], read.values[::-1]], [x, Y], rtol=1e-7)
        assert read.time == time


def test_an_archive_is_not_taken_for_spc(tmp_path):
    np.savez(tmp_path / "a.npz", X)
    assert kind_of(tmp_path / "a.npz") is None


def test_a_wrong_digit_fails_jcamps_own_check(tmp_path, capsys):
    rows = jcamp_text(X, COUNTS, squeezed=True).split("\r\n")
    rows[11] = rows[11][:-1] + str((int(rows[11][-1]) + 1) % 10)
    (tmp_path / "a.jdx").write_text("\n".join(rows))
    with pytest.raises(InputError, match="Y-Check"):
        read_measurement(tmp_path / "a.jdx")
    assert not capsys.readouterr().out


def test_every_compressed_form_of_jcamp_is_read(tmp_path):
    head = jcamp_text(X[:23], COUNTS[:23]).partition("(X++(Y..Y))")[0]
    rows = ["2110A0TJS2", "2106.75B2j5C0U", "2105.5 -4+7b%T", "2104.25b"]
    (tmp_path / "a.jdx").write_text("\n".join([head + "(X++(Y..Y))", *rows, "##END=", "\x1a"]))
    counts = [10, *range(10, 23), 7, 30, 30, 30, -4, 7, -2, -2, -2]
    np.testing.assert_allclose(read_measurement(tmp_path / "a.jdx").values[::-1] * 1e4, counts)


def test_one_of_several_spectra_is_asked_for(tmp_path):
    (tmp_path / "a.0").write_bytes(opus_bytes(X, {4: Y, 5: 10**-Y}))
    (tmp_path / "a.spc").write_bytes(spc_bytes(X, [Y, 2 * Y], minutes=[0, 2]))
    for name in ("a.0", "a.spc"):
        with pytest.raises(OpenQuestion, match="--column"):
            read_measurement(tmp_path / name)
    assert read_measurement(tmp_path / "a.0", column="transmittance").quantity == "transmittance"
    second = read_measurement(tmp_path / "a.spc", column=3)
    assert second.time == 120 and second.values.max() == pytest.approx(2 * Y.max())


def test_any_column_can_hold_the_positions_and_counts_are_per_wavelength(tmp_path):
    np.savetxt(
        tmp_path / "a.csv",
        np.c_[np.arange(41), Y, 1e7 / X],
        delimiter=",",
        header="Pixel,Counts,Calibrated",
        comments="",
    )
    read = read_measurement(
        tmp_path / "a.csv", axis_column="calibrated", column=2, unit="nm", value_unit="counts"
    )
    assert read.quantity == "radiance" and not read.is_calibrated
    np.testing.assert_allclose(read.wavenumber, X[::-1])
    np.testing.assert_allclose(read.values * read.wavenumber**2, Y[::-1] * X.mean() ** 2)
