import numpy as np
import pytest

from femtolab.compute import WorkQueue
from femtolab.compute.fft import FFT_METHODS, Fft
from femtolab.errors import InputError

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("method", [None, *FFT_METHODS])
def test_it_matches_numpy(method, device):
    work = WorkQueue(device)
    fft = Fft(work, method)
    for size in (1, 2, 32, 1024, 2048, 2**15):
        rows = np.random.default_rng(size).standard_normal((3, 2 * size), np.float32).view(np.complex64)
        result, _ = fft(work.write("a", rows), work.buffer("b", rows.nbytes), size, 3)
        exact = np.fft.fft(rows.astype(complex))
        assert np.abs(work.read(result, np.empty_like(rows)) - exact).max() < 1e-6 * np.abs(exact).max()


@pytest.mark.parametrize("method", ["scipy", "radix256"])
def test_a_row_does_not_depend_on_the_rows_beside_it(method, device):
    work = WorkQueue(device)
    fft = Fft(work, method)

    def transformed(rows):
        result, _ = fft(work.write("a", rows), work.buffer("b", rows.nbytes), rows.shape[1], len(rows))
        return work.read(result, np.empty_like(rows))

    for size in 2 ** np.arange(8, 16):
        rows = np.random.default_rng(size).standard_normal((19, 2 * size), np.float32).view(np.complex64)
        np.testing.assert_array_equal(transformed(rows), [transformed(row[None])[0] for row in rows])


def test_other_lengths_and_methods_are_refused(device):
    work = WorkQueue(device)
    with pytest.raises(InputError, match="power of two, not 1000"):
        Fft(work)(work.buffer("a", 8000), work.buffer("b", 8000), 1000, 1)
    with pytest.raises(InputError, match="not 'radix3'"):
        Fft(work, "radix3")
