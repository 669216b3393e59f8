"""A spectrum's kernels as a problem for a tuner."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from femtolab.compute import Device
from femtolab.compute.workloads import Plan, Workload, WrongResult
from femtolab.errors import InputError
from femtolab.jobs import finish
from femtolab.plugins.spectra.engine.absorber import Absorber
from femtolab.plugins.spectra.engine.device_lines import DeviceLines
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.plan import default_plan, plan_key
from femtolab.plugins.spectra.engine.section import Request
from femtolab.plugins.spectra.gas_settings import Gas
from femtolab.plugins.spectra.gases import LineListCache, conditions_of
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.lines.synthetic import synthetic_lines
from femtolab.plugins.spectra.sampling import Sampling
from femtolab.plugins.spectra.settings import Calculation, Window

#: Plans round differently, but by far less than this share of the peak.
_AGREEMENT = 5e-5
_LEAST_TIMED_SECONDS = 0.005

TYPICAL = Calculation(
    temperature=1500,
    gases=(Gas.from_dict({"lines": "random"}),),
    window=Window(start=2200, stop=2400, step=0.002),
)


class SpectrumWorkload(Workload):
    """The first layer of the gas with the most lines. A list from a file is read again where it is tuned."""

    def __init__(
        self,
        device: Device,
        calculation: Calculation,
        lists: Sequence[LineList],
        in_memory: Mapping[str, LineList],
        sampling: Sampling | None = None,
    ) -> None:
        if not lists:
            raise InputError("There are no lines here, and so no kernels to tune.")
        index = max(range(len(lists)), key=lambda i: len(lists[i]))
        lines, sampling = lists[index], sampling or Sampling.first(calculation.window)
        self._gas = calculation.gases[index]
        self._in_memory = {name: held for name, held in in_memory.items() if held is lines}
        accuracy = "high" if calculation.accuracy == "high" else "normal"
        self._request = Request(
            conditions_of(calculation, lists)[0][index]._replace(shape=None), sampling.grid, accuracy, None
        )
        self._ready: tuple[Launcher, DeviceLines, np.ndarray] | None = None
        self.title = (
            f"Spectrum of {len(lines):,} lines of {lines.molecule} at {sampling.points.points:,} points"
        )
        self.key = plan_key(len(lines), sampling.points.points)
        plan = default_plan(device, len(lines))
        self.default = asdict(plan)
        is_cpu = device.kind == "cpu"
        groups = [size for size in (32, 64, 128, 256, 512, 1024) if size <= device.cl.max_work_group_size]
        choices: dict[str, Sequence[int | str]] = {
            "survey_group": (1, 8, 16, 32) if is_cpu else groups[:4],
            "spread_group": (1,) if is_cpu else groups[1:],
            "tile_words": [default_plan(device).tile_words // parts for parts in (1, 2, 4)],
            "chunks": (64, 256, 1024) if is_cpu else (256, 512, 1024, 2048, 4096),
            "fft": ("radix4", "radix8", "radix16", "radix256", *(["scipy"] if is_cpu else [])),
        }
        self.parameters = {name: sorted({*values, self.default[name]}) for name, values in choices.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    def prepare(self, device: Device, plan: Plan) -> Callable[[], float]:
        if self._ready is None or self._ready[0].device is not device:
            (lines,) = finish(LineListCache(self._in_memory).load([self._gas]))
            launcher = Launcher(device)
            packed = DeviceLines(device, lines, self._request.conditions.names)
            self._ready = launcher, packed, self._run(Absorber(launcher, packed, default_plan(device)))
        launcher, packed, expected = self._ready
        absorber = Absorber(launcher, packed, replace(default_plan(device), **plan))  # type: ignore[arg-type]
        launcher.scramble()
        error = np.abs(self._run(absorber) - expected).max()
        if not error <= _AGREEMENT * expected.max():
            raise WrongResult(f"The spectrum differs by {error / expected.max():.1e} of its peak.")

        def timed() -> float:
            start, runs = time.perf_counter(), 0
            while not runs or time.perf_counter() - start < _LEAST_TIMED_SECONDS:
                self._run(absorber)
                runs += 1
            return 1e3 * (time.perf_counter() - start) / runs

        return timed

    def _run(self, absorber: Absorber) -> np.ndarray:
        sections = absorber.at_once([self._request]) or [finish(absorber.cross_section(self._request))]
        return sections[0].values


def typical_workload(device: Device) -> SpectrumWorkload:
    lines = synthetic_lines(10**6 if device.is_gpu else 10**5)
    return SpectrumWorkload(device, TYPICAL, [lines], {"random": lines})
