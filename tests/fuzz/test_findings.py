"""Damage that only long runs of the fuzzers reach."""

import h5py
import pytest

from femtolab.errors import InputError
from femtolab.plugins.spectra import read_lines
from femtolab.plugins.tuner.space.values import parameter_values
from femtolab.settings import read_toml

ENDLESS = "9" * 5000


def test_an_integer_of_thousands_of_digits(tmp_path):
    (tmp_path / "a.toml").write_text(f"n = {ENDLESS}")
    with pytest.raises(InputError, match="not valid TOML"):
        read_toml(tmp_path / "a.toml")
    with pytest.raises(InputError):
        parameter_values(f"0..64 step {ENDLESS}")


def test_a_radis_table_whose_columns_are_no_group(tmp_path):
    with h5py.File(tmp_path / "CO.hdf5", "w") as file:
        file["table/columns"] = 0
    with pytest.raises(InputError, match="no wavenumbers"):
        read_lines(tmp_path / "CO.hdf5")
