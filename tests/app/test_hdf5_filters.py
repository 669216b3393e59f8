import json

import h5py
import numpy as np
import pytest


def write_h5md(path, **compression):
    with h5py.File(path, "w") as file:
        file.create_group("h5md")
        file.create_dataset("particles/all/position/value", **compression)


@pytest.mark.parametrize("command", [("md", "info"), ("arrays", "stats")])
def test_a_missing_filter_is_named(femtolab, tmp_path, command):
    write_h5md(tmp_path / "a.h5", shape=(2, 4, 3), dtype="f4", compression=40000, allow_unknown_filter=True)
    assert "filter 40000" in femtolab(*command, tmp_path / "a.h5").stderr


@pytest.mark.parametrize(("command", "key"), [(("md", "info"), "particles"), (("arrays", "stats"), "max")])
def test_a_new_process_finds_the_filters_of_hdf5plugin(femtolab_process, tmp_path, command, key):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    write_h5md(tmp_path / "a.h5", data=np.full((2, 400, 3), 400.0), **hdf5plugin.Zstd())
    output, errors = femtolab_process(*command, tmp_path / "a.h5", "--json").communicate()
    assert json.loads(output)[key] == 400, errors
