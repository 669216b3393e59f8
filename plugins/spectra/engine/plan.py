"""The choices that change the speed of the kernels and not what they compute."""

from dataclasses import astuple, dataclass, replace
from functools import partial

from femtolab.compute import Device, Program, read_source
from femtolab.compute.fft import FFT_METHODS, FFT_SOURCE
from femtolab.compute.workloads import Plan, PlanKey, tuned_plan
from femtolab.plugins.spectra.engine.structs import STRUCTS
from femtolab.plugins.spectra.lines.line_list import MAX_LINES

MATRIX_SOURCE = STRUCTS + read_source(
    __file__, "line.cl", "multipoles.cl", "survey.cl", "spread.cl", "matrix.cl"
)
#: From here on a chunk has enough lines for a large work-group.
_MANY_LINES = 2**23


@dataclass(frozen=True)
class KernelPlan:
    survey_group: int
    spread_group: int  #: a group of one needs no atomics on its tile
    tile_words: int
    chunks: int  #: about how many work-groups share the lines
    fft: str  #: one of `FFT_METHODS`


def default_plan(device: Device, lines: int = MAX_LINES) -> KernelPlan:
    tile_words = min(device.cl.local_mem_size // 4 - 256, 12032)
    if device.kind == "cpu":
        return KernelPlan(16, 1, tile_words, 256, "scipy")
    if device.is_nvidia and lines < _MANY_LINES:  # all chunks are then on the card at once
        return KernelPlan(128, 128, tile_words // 2, 1024, "radix256")
    largest = device.cl.max_work_group_size
    return KernelPlan(
        min(128, largest), min(512 if device.is_nvidia else 256, largest), tile_words, 1024, "radix256"
    )


def within_kernel_limits(plan: KernelPlan, device: Device, program: Program) -> KernelPlan:
    """The plan, with smaller groups where the program that was built for it cannot run them."""
    if device.is_nvidia:  # it runs larger groups than it says
        return plan

    def fitted(group: int, kernel: str) -> int:
        limit = device.largest_group(program.kernel(kernel))
        return 1 << (limit.bit_length() - 1) if group > limit else group

    return replace(
        plan,
        survey_group=fitted(plan.survey_group, "survey_chunks"),
        spread_group=fitted(plan.spread_group, "spread_lines"),
    )


def plan_key(lines: int, points: int) -> PlanKey:
    size = f"4^{lines.bit_length() // 2} lines, 4^{points.bit_length() // 2} points"
    return PlanKey("spectra", MATRIX_SOURCE + FFT_SOURCE, size)


def best_plan(device: Device, key: PlanKey, lines: int) -> KernelPlan:
    """The tuner's winner if there is one."""
    completed = partial(_completed, default_plan(device, lines))
    return completed(tuned_plan(device, key, completed) or {})


def _completed(default: KernelPlan, choices: Plan) -> KernelPlan:
    plan = replace(default, **choices)  # type: ignore[arg-type]
    *sizes, fft = astuple(plan)
    if fft not in FFT_METHODS or not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError(f"The kernels cannot be built for {dict(choices)}.")
    return plan
