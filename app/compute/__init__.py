"""Devices, programs, tuned plans and reductions."""

from femtolab.compute.devices import Device, find_device, list_devices
from femtolab.compute.programs import Program, read_source

__all__ = ["Device", "Program", "find_device", "list_devices", "read_source"]
