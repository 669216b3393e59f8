"""How the kernels are shaped on a device: by default, or as tuning found best."""

import logging
from dataclasses import dataclass
from functools import cache

import numpy as np

from femtolab.compute.devices import Device
from femtolab.compute.programs import read_source
from femtolab.compute.workloads import Plan, PlanKey, tuned_plan
from femtolab.errors import InputError

_OPERATION_FILES = {
    "summary": ("summary.cl", "walk.cl", "reduce.cl"),
    "sums": ("compensated.cl", "sums.cl", "walk.cl", "reduce.cl"),
    "variance": ("compensated.cl", "variance.cl", "walk.cl", "reduce.cl"),
    "positions": ("positions.cl", "walk.cl", "reduce.cl"),
    "bins": ("counters.cl", "bins.cl", "walk.cl", "count.cl"),
    "digits": ("counters.cl", "keys.cl", "digits.cl", "walk.cl", "count.cl"),
    "bisect": ("keys.cl", "below.cl", "walk.cl", "bisect.cl"),
}
CHOICES = {
    "group_size": tuple(2**power for power in range(11)),
    "groups_per_unit": (1, 2, 4, 8, 16, 32),
    "width": (4, 8, 16),
    "unroll": (1, 2, 4, 8),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LaunchPlan:
    group_size: int
    groups_per_unit: int
    width: int  #: elements in a vector
    unroll: int  #: vectors loaded before the first is used

    @classmethod
    def from_plan(cls, plan: Plan) -> "LaunchPlan":
        if plan.keys() != CHOICES.keys() or any(plan[name] not in CHOICES[name] for name in CHOICES):
            raise InputError(f"A reduction plan takes one of each of {CHOICES}, and this is {dict(plan)}.")
        return cls(**{name: int(value) for name, value in plan.items()})


@cache
def source_of(operation: str) -> str:
    return read_source(__file__, "elements.cl", *_OPERATION_FILES[operation])


def default_plan(device: Device, dtype: np.dtype) -> LaunchPlan:
    if device.kind == "cpu":
        return LaunchPlan(group_size=1, groups_per_unit=4, width=16, unroll=1)
    return LaunchPlan(group_size=256, groups_per_unit=4, width=8 if dtype.itemsize <= 4 else 4, unroll=4)


def plan_key(dtype: np.dtype, size: int) -> PlanKey:
    """One winner holds for a type, over a factor of 16 in size."""
    exponent = (size.bit_length() + 1) // 4 * 4
    return PlanKey("reductions", source_of("summary"), f"{dtype.name}, about 2^{exponent} values")


def summary_plan(device: Device, dtype: np.dtype, size: int) -> LaunchPlan:
    if winner := tuned_plan(device, plan_key(dtype, size)):
        try:
            return LaunchPlan.from_plan(winner)
        except InputError as error:
            log.warning("Ignoring a damaged tuned plan. %s", error)
    return default_plan(device, dtype)
