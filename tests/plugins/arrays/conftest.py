import h5py
import numpy as np
import pytest

from femtolab.plugins.arrays import pictures, stored


@pytest.fixture
def stack():
    values = np.random.default_rng(0).normal(10, 3, (12, 30, 40)).astype(np.float32)
    values[:, 2, 3], values[4, 5, 6], values[7, 8, 9] = np.nan, np.inf, 500
    return values


@pytest.fixture
def sample_file(tmp_path, stack):
    path = tmp_path / "sample.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            "scan/stack", data=stack, dtype=">f4", chunks=(5, 8, 16), compression="gzip"
        )
        dataset.attrs.update(units="counts", note="<b>bold</b>", origin=[1, 2], names=np.array([b"a", b"b"]))
        file["scan/wave"] = 2 * np.exp(1j * np.linspace(-3, 3, 600)).reshape(20, 30)
        file["scan/loop"] = file["scan"]
        file["curve"] = np.arange(100, dtype=np.int16) ** 2
        file["title"] = "some text"
        file["scalar"] = 4.5
        file["nothing"] = h5py.Empty("f4")
        file["empty"] = np.empty((0, 3))
        file["records"] = np.zeros(3, [("id", "i4"), ("mass", "f8")])
        file["dangling"] = h5py.ExternalLink("gone.h5", "/data")
        file["circle"] = h5py.SoftLink("/circle")
        foreign = file.create_dataset(
            "foreign", (4,), "u1", chunks=(4,), compression=40000, allow_unknown_filter=True
        )
        foreign.id.write_direct_chunk((0,), b"abcd")
    return path


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes small arrays take the paths of huge ones."""
    monkeypatch.setattr(stored, "BLOCK_VALUES", 700)
    monkeypatch.setattr(pictures, "_TILE_VALUES", 300)


@pytest.fixture
def overviews(monkeypatch, small_blocks):
    monkeypatch.setattr(pictures, "FULL_VALUES", 400)
    monkeypatch.setattr(pictures, "OVERVIEW_VALUES", 64)
