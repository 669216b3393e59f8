"""Finding and choosing OpenCL devices."""

import ctypes
import hashlib
import logging
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from femtolab.arguments import checked
from femtolab.compute.bundled_runtime import register_bundled_runtime
from femtolab.compute.drivers import driver_advice
from femtolab.compute.lease import Lease
from femtolab.compute.library_caches import avoid_unusable_caches
from femtolab.compute.programs import Program, ProgramCache
from femtolab.compute.verdicts import BASICS, Verdicts
from femtolab.errors import DeviceError

log = logging.getLogger(__name__)
register_bundled_runtime()
avoid_unusable_caches()

_PROBE = "kernel void probe(global float *x) { x[0] = sqrt(x[0]); }"

# A context and its builds cost more than a short job, so all `Device`s of one card share them. The key has
# the process's id, since a forked child cannot use its parent's.
_contexts = weakref.WeakValueDictionary[tuple[int, cl.Device], ProgramCache]()
# Those that have had work stay for the next job. One that was only probed gives its memory back.
_worked_in: set[ProgramCache] = set()


class Device:
    """One OpenCL device with its context, built programs and lease. Safe to share between threads.

    Each owner of buffers makes its own queue with `new_queue`. To use the device in another
    process, pass `index` and call `find_device` there.

    Args:
        index: Its place in `list_devices`.
        device: pyopencl's device, which is kept as `cl`.
    """

    def __init__(self, index: int, device: cl.Device) -> None:
        self.index = index
        self.cl = device
        self.name = device.name.strip()
        self.platform = device.platform.name.strip()
        self.kind = _kind(device)
        self.has_float64 = "cl_khr_fp64" in device.extensions
        #: What built programs and tuned plans depend on; equal for two cards of one model.
        self.fingerprint = "|".join(
            (self.platform, self.name, device.driver_version, str(device.max_compute_units))
        )
        self.lease = Lease(hashlib.sha256(hardware_identity(device).encode()).hexdigest()[:16], self.name)
        self.verdicts = Verdicts(index, self.name, self.fingerprint)
        self._lock = threading.Lock()
        self._cache: ProgramCache | None = None

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name} ({self.platform})>"

    @property
    def is_gpu(self) -> bool:
        """Whether its `kind` is "gpu"."""
        return self.kind == "gpu"

    @property
    def is_nvidia(self) -> bool:
        """Whether kernels may use inline PTX."""
        return self.platform == "NVIDIA CUDA"

    @property
    def context(self) -> cl.Context:
        """The OpenCL context that all its users in this process share. It is made on first use."""
        return self._programs.context

    @property
    def _programs(self) -> ProgramCache:
        with self._lock:
            if self._cache is None:
                key = os.getpid(), self.cl
                known = _contexts.get(key) or ProgramCache(cl.Context([self.cl]), self.fingerprint)
                self._cache = _contexts.setdefault(key, known)
            return self._cache

    def new_queue(self, profiling: bool = False) -> cl.CommandQueue:
        """A new in-order command queue.

        Args:
            profiling: Let its events carry their times.
        """
        _worked_in.add(self._programs)
        if profiling:
            return cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        return cl.CommandQueue(self.context)

    def require(self, check: str) -> None:
        """Refuse a device that gives wrong answers. The first call runs the check, in a child process.

        Args:
            check: The name of a `DeviceCheck`.

        Raises:
            DeviceError: The device has not passed.
        """
        self.verdicts.require(check)

    @checked
    def build(
        self, source: str, defines: Mapping[str, object] | None = None, options: Sequence[str] = ()
    ) -> Program:
        """A built program, from the memory or disk cache if it is there. One with an #include is not cached.

        Args:
            source: The OpenCL text.
            defines: Macros by name, which become -D options.
            options: Further options for the compiler.

        Raises:
            BuildError: It did not compile.
        """
        self.require(BASICS)
        flags = [f"-D{k}={int(v) if isinstance(v, bool) else v}" for k, v in (defines or {}).items()]
        # Some drivers print a count of warnings straight to the terminal.
        return self._programs.build(source, ("-w", *flags, *options))

    def largest_group(self, kernel: cl.Kernel) -> int:
        """The most work-items in a group of a kernel, which its registers may hold below the device's limit.

        Args:
            kernel: One of a program that this device has built.
        """
        return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.cl))

    def describe(self) -> dict[str, Any]:
        """Its name, driver, compute units, memory in bytes and so on, as values that JSON can hold."""
        return {
            "index": self.index,
            "name": self.name,
            "platform": self.platform,
            "kind": self.kind,
            "driver": self.cl.driver_version,
            "compute_units": self.cl.max_compute_units,
            "memory_bytes": self.cl.global_mem_size,
            "float64": self.has_float64,
        }


@contextmanager
def starting_drivers() -> Iterator[None]:
    """On Linux, load the drivers beside the block, which must not use OpenCL."""
    if sys.platform != "linux":
        yield
        return
    # pyopencl would hold the interpreter meanwhile. Its module leads to the very loader that it uses.
    loader = ctypes.CDLL(cl._cl.__file__)
    thread = threading.Thread(target=loader.clGetPlatformIDs, args=(0, None, ctypes.byref(ctypes.c_uint())))
    thread.start()
    try:
        yield
    finally:
        thread.join()


def list_devices() -> list[Device]:
    """All devices, the most promising first: GPUs, then vendors' CPU runtimes, then PoCL."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    found: dict[tuple[str, str, str], cl.Device] = {}
    for platform in platforms:
        try:
            devices = platform.get_devices()
        except cl.Error:
            continue
        for position, device in enumerate(devices):
            # A driver that is registered twice lists its devices twice.
            found.setdefault((platform.name, device.name, str(position)), device)
    return [Device(index, device) for index, device in enumerate(sorted(found.values(), key=_rank))]


def require_devices() -> list[Device]:
    if devices := list_devices():
        return devices
    raise _no_device([])


def find_device(choice: Device | str | int | None = None) -> Device:
    """The OpenCL device that a choice names.

    Args:
        choice: A `Device`, an index in `list_devices`, or a part of a device's name, platform or kind. None
            takes `FEMTOLAB_DEVICE` if that is set, or else the first device that has failed no check.

    Raises:
        DeviceError: No device matches.
    """
    if isinstance(choice, Device):
        return choice
    devices = require_devices()
    wanted = str(os.environ.get("FEMTOLAB_DEVICE", "") if choice is None else choice).strip().lower()
    if not wanted:
        return _first_that_works(devices)
    by_index = wanted.isdecimal() and len(wanted) <= 2  # "4090" is part of a name
    for device in devices:
        text = f"{device.name} {device.platform} {device.kind}".lower()
        if int(wanted) == device.index if by_index else wanted in text:
            return device
    listing = "; ".join(f"{device.index}: {device.name} ({device.platform})" for device in devices)
    raise DeviceError(f"No device matches '{wanted}'. The devices are {listing}.")


def _first_that_works(devices: Sequence[Device]) -> Device:
    """One that has failed some check is the last resort, and is still refused for that work."""
    flawed: list[Device] = []
    for device in devices:
        try:
            device.build(_PROBE)
        except (DeviceError, cl.Error) as error:
            log.warning("Passing over %s, which cannot be used. %s", device.name, error)
            continue
        if device.verdicts.failures():
            flawed.append(device)
            continue
        for other in flawed:
            log.warning("Passing over %s, which has failed a check. Run `femtolab doctor`.", other.name)
        return device
    if flawed:
        return flawed[0]
    raise _no_device(devices)


def _no_device(listed: Sequence[Device]) -> DeviceError:
    advice = driver_advice([device.cl for device in listed])
    return DeviceError(
        " ".join(["No usable OpenCL device was found.", *advice, "`femtolab doctor` says more."])
    )


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.CPU:
        return "cpu"
    return "gpu" if device.type & cl.device_type.GPU else "accelerator"


def _rank(device: cl.Device) -> tuple[int, bool, bool, bool, bool]:
    kind = _kind(device)
    return (
        ("gpu", "accelerator", "cpu").index(kind),
        device.platform.name == "Oclgrind",
        device.platform.name == "Portable Computing Language",
        kind == "gpu" and bool(device.host_unified_memory),
        device.platform.name in ("rusticl", "Clover"),  # a card may be listed by its vendor's driver too
    )


def hardware_identity(device: cl.Device) -> str:
    """The same for one piece of hardware in every process, whatever its index there."""
    if _kind(device) == "cpu":
        return "cpu"
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"{device.name} {device.pci_bus_id_nv} {device.pci_slot_id_nv}"
    return f"{device.name} {device.platform.get_devices().index(device)}"
