"""What runs inside a trial process, whatever the kind of target."""

import runpy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from femtolab.errors import InputError
from femtolab.plugins.tuner.results import Status
from femtolab.plugins.tuner.space.values import Configuration

if TYPE_CHECKING:
    from femtolab.plugins.tuner.trials.worker_device import WorkerDevice

LOG_CHARACTERS = 4000

Stage = Literal["starting", "running the trusted configuration", "building", "running", "timing"]
#: Does the work once, and gives its time in ms or named measurements.
Run = Callable[[], float | Mapping[str, float]]


class TrialFailure(Exception):
    """`taints` means that the process may be damaged, and must not run another trial."""

    def __init__(self, status: Status, log: str, taints: bool = False) -> None:
        super().__init__(log)
        self.status, self.taints = status, taints


@dataclass(frozen=True)
class Surroundings:
    #: Tells the sweep what the process is doing, in case it never says more.
    announce: Callable[[Stage], None]
    #: Removed when the process has ended.
    scratch: Path
    _device: "WorkerDevice | None" = None

    @property
    def device(self) -> "WorkerDevice":
        assert self._device is not None
        return self._device


class Bench(ABC):
    @abstractmethod
    def prepare(self, configuration: Configuration) -> Run:
        """Build and check one configuration, raising `TrialFailure` if it is bad."""


def load_function(file: Path | None, name: str | None) -> Callable[..., Any]:
    if file is None or name is None:
        raise InputError("A Python function needs both a file and a name.")
    sys.path.insert(0, str(file.parent))
    function = runpy.run_path(str(file), run_name=file.stem).get(name)
    if not callable(function):
        raise InputError(f"{file} has no function named '{name}'.")
    return function
