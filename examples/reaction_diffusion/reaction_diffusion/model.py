from collections.abc import Callable, Iterator
from timeit import timeit
from typing import Literal, NamedTuple

import numpy as np
from pyopencl.array import to_device

from femtolab.compute import Device, read_source
from femtolab.compute.workloads import Plan, PlanKey, Workload, WrongResult, tuned_plan
from femtolab.jobs import Progress
from femtolab.settings import Settings, setting

SOURCE, BURST = read_source(__file__, "step.cl"), 50


class Reaction(Settings):
    feed: float = setting(0.055, ge=0, le=0.1, unit="1/step", help="How fast u is supplied")
    kill: float = setting(0.062, ge=0, le=0.1, unit="1/step", help="How fast v decays")
    size: Literal[64, 128, 256, 512] = setting(256, help="Cells along each side")
    steps: int = setting(20_000, gt=0, help="The length of the run")


class State(NamedTuple):
    progress: Progress
    v: np.ndarray


class Dish(Workload):
    def __init__(self, settings: Reaction) -> None:
        self.settings, self.title = settings, "Reaction and diffusion"
        self.key = PlanKey("reaction", SOURCE, str(settings.size))
        self.parameters, self.default = {"ROWS": [1, 2, 4], "width": [16, 32, 64]}, {"ROWS": 1, "width": 32}

    def run(self, device: Device, plan: Plan | None = None) -> Iterator[State]:
        plan = plan or tuned_plan(device, self.key) or self.default
        n, steps = self.settings.size, self.settings.steps
        advance, queue = device.build(SOURCE, {"ROWS": plan["ROWS"]}).kernel("advance"), device.new_queue()
        seeds = np.kron(np.random.default_rng(1).random((n // 8, n // 8)) < 0.04, np.ones((8, 8)))
        now, later = (to_device(queue, np.dstack([1 - seeds / 2, seeds / 4]).astype("f4")) for _ in "ab")
        rates = np.float32([self.settings.feed, self.settings.kill])
        for start in range(0, steps, BURST):
            stop = min(start + BURST, steps)
            with device.lease.shared():
                for _ in range(start, stop):
                    advance(queue, (n, n // plan["ROWS"]), (plan["width"], 1), now.data, later.data, *rates)
                    now, later = later, now
                v = now.get()[..., 1]
            yield State(Progress(stop, steps, "steps"), v)

    def prepare(self, device: Device, plan: Plan) -> Callable[[], float]:
        endless = Dish(self.settings.replace(steps=10**9))
        states = endless.run(device, plan)
        if not np.allclose(next(states).v, next(endless.run(device, self.default)).v, atol=1e-5):
            raise WrongResult("The field differs from the default plan's.")
        return lambda: 1000 * timeit(lambda: next(states), number=1)
