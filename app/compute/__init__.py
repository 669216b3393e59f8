"""Devices, programs, queues, tuned plans and reductions."""

from femtolab.compute.buffers import allocate
from femtolab.compute.devices import Device, find_device, list_devices, starting_drivers
from femtolab.compute.lease import Lease
from femtolab.compute.programs import Program, read_source
from femtolab.compute.structs import c_type, declare_structs, struct_packer
from femtolab.compute.work_queue import Kernel, WorkQueue

__all__ = [
    "Device",
    "Kernel",
    "Lease",
    "Program",
    "WorkQueue",
    "allocate",
    "c_type",
    "declare_structs",
    "find_device",
    "list_devices",
    "read_source",
    "starting_drivers",
    "struct_packer",
]
