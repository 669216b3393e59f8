"""The child process of `verdicts`, which runs checks on one device."""

import json
import signal
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace

from femtolab.compute.checks import offered_checks
from femtolab.compute.devices import Device, list_devices
from femtolab.compute.lease import Lease
from femtolab.compute.tuned_plans import WrongResult
from femtolab.compute.verdicts import MARK, Verdict
from femtolab.errors import BuildError, DeviceError, describe
from femtolab.hooks import DeviceCheck


class _NoLease(Lease):
    """The parent may hold the device while it waits, and the checks' kernels take only milliseconds."""

    def shared(self) -> AbstractContextManager[None]:
        return nullcontext()

    def exclusive(self, admits_views: bool = False) -> AbstractContextManager[None]:
        return nullcontext()


def serve(order: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    asked = json.loads(order)
    checks = {check.name: check for check in offered_checks()}
    for name in asked["names"]:
        begun = Verdict(name, checks[name].title if name in checks else name, "unfinished")
        _say(begun)
        _say(_judged(begun, checks.get(name), asked["index"], asked["fingerprint"]))


def _judged(begun: Verdict, check: DeviceCheck | None, index: int, fingerprint: str) -> Verdict:
    try:
        if check is None:
            raise DeviceError("No installed plugin offers this check.")
        check.run(_device(index, fingerprint))
    except (WrongResult, BuildError) as error:
        return replace(begun, outcome="failed", detail=describe(error))
    except Exception as error:
        return replace(begun, detail=describe(error))
    return replace(begun, outcome="passed")


def _device(index: int, fingerprint: str) -> Device:
    """A script may have changed the variables that decide the order of the devices."""
    alike = [device for device in list_devices() if device.fingerprint == fingerprint]
    if not alike:
        raise DeviceError("A new process does not find this device.")
    device = min(alike, key=lambda device: device.index != index)
    device.lease = _NoLease("", device.name)
    return device


def _say(verdict: Verdict) -> None:
    print(f"\n{MARK}{json.dumps(asdict(verdict))}", flush=True)
