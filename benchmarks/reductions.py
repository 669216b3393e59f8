"""The reductions beside pyopencl, CuPy, torch and NumPy: `python -m benchmarks.reductions`.

Each time is the median wall time of a call, with its result on the host, and each result is checked.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from femtolab.compute import Device, find_device
from femtolab.compute.reductions import Reducer


def milliseconds(work: Callable[[], Any], seconds: float = 0.25) -> float:
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def sample(size: int) -> np.ndarray:
    values = np.resize(np.random.default_rng(0).standard_normal(min(size, 2**22 - 3), np.float32), size)
    values[size // 3], values[-1] = -9, 11
    return values


def peer(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"({name} is not installed)")
        return None


def range_contenders(device: Device, values: np.ndarray) -> dict[str, Callable[[], Any]]:
    reducer = Reducer(device)
    array = cl_array.to_device(reducer.queue, values)

    def ours() -> tuple[float, float]:
        found = reducer.summary(array)
        return found.min, found.max

    contenders = {"femtolab summary": ours, "NumPy min, max": lambda: (values.min(), values.max())}
    if peer("mako"):  # pyopencl's reductions need it
        contenders["pyopencl min, max"] = lambda: (cl_array.min(array).get(), cl_array.max(array).get())
    if device.is_nvidia and (cupy := peer("cupy")):
        on_cupy = cupy.asarray(values)
        contenders["CuPy min, max"] = lambda: (on_cupy.min().item(), on_cupy.max().item())
    if torch := peer("torch"):
        on_torch = torch.from_numpy(values).to("cuda" if device.is_nvidia else "cpu")
        contenders["torch.aminmax"] = lambda: tuple(end.item() for end in torch.aminmax(on_torch))
    return contenders


def compare_ranges(device: Device, exponent: int) -> None:
    print(f"\nRange of 2^{exponent} float32 values on the device (ms)")
    for name, work in range_contenders(device, sample(2**exponent)).items():
        assert work() == (-9, 11), name
        print(f"  {name:20}{milliseconds(work):10.3f}")


_OPERATIONS: dict[str, Callable[[Reducer, Any], Any]] = {
    "summary": lambda r, x: r.summary(x).min_positive,
    "sum": lambda r, x: r.sum(x),
    "variance": lambda r, x: r.variance(x),
    "argmax": lambda r, x: r.argmax(x),
    "histogram": lambda r, x: r.histogram(x, 256, (-5, 5)).counts,
    "percentiles": lambda r, x: r.percentiles(x, [1, 99]),
    "range per frame": lambda r, x: r.summary(x, axis=(1, 2)).max,
    "projection": lambda r, x: r.summary(x, axis=0).max,
}


def compare_paths(device: Device, exponent: int) -> None:
    """Where a host array is better sent to the device."""
    print(f"\n{f'2^{exponent} float32 values (ms)':30}{'on device':>10}{'from host':>10}{'NumPy':>10}")
    stack = sample(2**exponent).reshape(64, -1, 128)
    kernels, numpy = Reducer(device, host_arrays="device"), Reducer()
    paths = (kernels, cl_array.to_device(kernels.queue, stack)), (kernels, stack), (numpy, stack)
    for name, operation in _OPERATIONS.items():
        calls = [partial(operation, *path) for path in paths]
        for call in calls[:2]:
            np.testing.assert_allclose(call(), calls[2](), rtol=1e-9)
        print(f"  {name:28}" + "".join(f"{milliseconds(call, 0.05):10.3f}" for call in calls))


def find_bright_pixels(device: Device, trials: int) -> None:
    reducer, random = Reducer(device), np.random.default_rng(1)
    image = cl_array.to_device(reducer.queue, random.random((4096, 4096), np.float32))
    found = 0
    for brightness, place in enumerate(random.integers(image.size, size=trials).tolist(), start=2):
        image.reshape(-1)[place : place + 1].set(np.float32([brightness]))
        found += reducer.summary(image).max == brightness
    print(f"\nOne bright pixel in 4096 x 4096: found {found} times in {trials}")
    assert found == trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--sizes", type=int, nargs="*", default=[20, 28], help="powers of two")
    parser.add_argument("--paths", type=int, nargs="*", default=[24], help="powers of two, from 13")
    parser.add_argument("--pixels", type=int, default=1000, help="trials with one bright pixel")
    arguments = parser.parse_args()
    device = find_device(arguments.device)
    print(device)
    with device.lease.exclusive():
        for exponent in arguments.sizes:
            compare_ranges(device, exponent)
        for exponent in arguments.paths:
            compare_paths(device, exponent)
        if arguments.pixels:
            find_bright_pixels(device, arguments.pixels)


if __name__ == "__main__":
    main()
