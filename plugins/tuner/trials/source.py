"""What kernels and compiled functions share: macros, launch shapes and the check of their outputs."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.tuner.space.formulas import Formula
from femtolab.plugins.tuner.space.values import Configuration
from femtolab.plugins.tuner.targets import Argument, KernelTarget, SourceTarget
from femtolab.plugins.tuner.trials.arguments import Arguments, Array
from femtolab.plugins.tuner.trials.bench import Bench, Run, Surroundings, TrialFailure, load_function
from femtolab.plugins.tuner.trials.runner import Subject

Launch = Callable[[], float]


class Grid(NamedTuple):
    groups: tuple[int, ...]
    local: tuple[int, ...]

    def macros(self) -> dict[str, int]:
        """The sizes under Kernel Tuner's names."""
        shapes = {"grid_size": self.groups, "block_size": self.local}
        return {f"{n}_{axis}": (*s, 1, 1)[i] for n, s in shapes.items() for i, axis in enumerate("xyz")}


class GridFormulas:
    def __init__(self, target: KernelTarget, names: list[str]) -> None:
        dimensions = len(target.problem_size)
        if "block_size_x" not in names and not target.local_size:
            raise InputError("Give a work-group shape, or a parameter named block_size_x.")
        local = list(target.local_size) or [n if (n := f"block_size_{a}") in names else 1 for a in "xyz"]
        while len(local) > dimensions and str(local[-1]) == "1":
            local.pop()
        dimensions = max(dimensions, len(local))
        local += [1] * (dimensions - len(local))
        problem = [*target.problem_size, 1, 1][:dimensions]
        divisors = [*target.grid_divisor, *local[len(target.grid_divisor) :]][:dimensions]
        self._formulas = [[Formula(size, names) for size in sizes] for sizes in (problem, divisors, local)]

    def grid(self, configuration: Configuration, limit: int) -> Grid:
        try:
            problem, divisors, local = ([f.count(configuration) for f in sizes] for sizes in self._formulas)
        except InputError as error:
            raise TrialFailure("launch", str(error)) from None
        if math.prod(local) > limit:
            raise TrialFailure("launch", f"A work-group of {math.prod(local)} is over the device's {limit}.")
        return Grid(tuple(-(-p // d) for p, d in zip(problem, divisors, strict=True)), tuple(local))


class SourceBench(Bench):
    """A subclass sets up its buffers and then calls `take_reference`."""

    #: Whether the code under trial can write over this process's own memory.
    shares_memory = True

    def __init__(self, target: SourceTarget, subject: Subject, here: Surroundings) -> None:
        self.subject, self.here = subject, here
        self.arguments = Arguments(subject.problem, subject.arrays)
        self.text = target.file.read_text(encoding="utf-8-sig", errors="replace")
        self._check = subject.problem.check
        self._outputs = [argument for argument in self.arguments.all if argument.is_output]
        self._expected = dict(self.arguments.expected)
        self._reference = subject.reference
        if self._check.enabled and self._check.file and not self._reference:
            self._reference = load_function(self._check.file, self._check.name)
        os.chdir(target.file.parent)  # for `-I .`, which needs no quoting in any compiler

    @abstractmethod
    def build(self, configuration: Configuration) -> Launch: ...

    @abstractmethod
    def upload(self, name: str, array: Array) -> None: ...

    @abstractmethod
    def download(self, name: str) -> Array: ...

    def with_macros(self, macros: Mapping[str, Any], text: str | None = None) -> str:
        # The digest covers included files, which the compilers' caches do not look at.
        macros = {"kernel_tuner": 1, "femtolab_problem": f"_{self.subject.identity}", **macros}
        lines = [f"#define {n} {int(v) if isinstance(v, bool) else v}\n" for n, v in macros.items()]
        return f"{''.join(lines)}#line 1\n{self.text if text is None else text}"

    def take_reference(self) -> None:
        if not self._check.enabled or self._expected:
            return
        if self._reference:
            self._call_reference(self._reference)
        elif self.subject.trusted and self._outputs:
            self.here.announce("running the trusted configuration")
            self._expected = self._outputs_of(self.build(self.subject.trusted))
            self.here.announce("starting")

    def _call_reference(self, reference: Callable[..., Any]) -> None:
        first = {name: values[0] for name, values in self.subject.problem.values().items()}
        initial, inputs = self.arguments.initial, []
        for argument in self.arguments.all:
            if argument.kind == "scalar":
                inputs.append(self.arguments.scalar(argument, self.subject.trusted or first)[()])
            elif argument.kind != "local":
                inputs.append(initial[argument.name].copy())
        answer, names = reference(*inputs), [output.name for output in self._outputs]
        answer = answer if isinstance(answer, Mapping) or len(names) != 1 else {names[0]: answer}
        if not isinstance(answer, Mapping) or not answer or not answer.keys() <= set(names):
            raise InputError(
                f"The reference function must return a dict of outputs among: {', '.join(names)}."
            )
        for name, array in answer.items():
            self._expected[name] = np.ravel(array)
            if np.size(array) != initial[name].size:
                raise InputError(
                    f"The reference gives {np.size(array)} values for {initial[name].size} of {name}."
                )

    def prepare(self, configuration: Configuration) -> Run:
        self.here.announce("building")
        launch = self.build(configuration)
        self.here.announce("running")
        outputs = self._outputs_of(launch)
        for argument in self._outputs:
            if self._check.enabled and argument.name in self._expected:
                self._compare(argument, outputs[argument.name])
        changing = [argument.name for argument in self._outputs if argument.kind == "inout"]

        def run() -> float:
            for name in changing:  # or each run would start from other data
                self.upload(name, self.arguments.initial[name])
            return launch()

        return run

    def _outputs_of(self, launch: Launch) -> dict[str, Array]:
        """Launch on fresh data, so that nothing passes on what an earlier variant left."""
        outputs = self._launch_on(launch, self.arguments.initial)
        # Whole numbers that it reads may be indices, and an expected result tells for itself.
        written = [
            argument.name
            for argument in self._outputs
            if argument.kind == "output" or (outputs[argument.name].dtype.kind == "f" and not self._expected)
        ]
        if self._check.enabled and written and _unchanged(outputs, self.arguments.initial):
            # It may have written the very values that were there. Other contents tell.
            marked = self.arguments.initial | {
                name: outputs[name] + outputs[name].dtype.type(1) for name in written
            }
            if _unchanged(self._launch_on(launch, marked), marked):
                raise TrialFailure("wrong", "It wrote nothing to its outputs.")
        return outputs

    def _launch_on(self, launch: Launch, arrays: Mapping[str, Array]) -> dict[str, Array]:
        for name, array in arrays.items():
            self.upload(name, array)
        launch()
        return {argument.name: self.download(argument.name) for argument in self._outputs}

    def _compare(self, argument: Argument, got: Array) -> None:
        expected, initial = self._expected[argument.name], self.arguments.initial[argument.name]
        if np.array_equal(got, expected):
            return
        if got.tobytes() == initial.tobytes() != expected.astype(got.dtype).tobytes():
            raise TrialFailure("wrong", f"It left '{argument.name}' as it was.")
        rtol = next(t for t in (argument.rtol, self._check.rtol * (got.dtype.kind == "f")) if t is not None)
        atol = self._check.atol if argument.atol is None else argument.atol
        if fault := _difference(got, expected, rtol, atol, argument.summed):
            raise TrialFailure("wrong", f"'{argument.name}' {fault}.", taints=self.shares_memory)


def _unchanged(outputs: Mapping[str, Array], before: Mapping[str, Array]) -> bool:
    return all(np.array_equal(array.view(np.uint8), before[n].view(np.uint8)) for n, array in outputs.items())


def _difference(got: Array, expected: Array, rtol: float, atol: float | None, summed: bool) -> str | None:
    if got.dtype.kind != "f" and not rtol and not atol:  # floats cannot tell large whole numbers apart
        bad = got != expected
    else:
        precision = np.result_type(got, expected, np.float32)
        got, expected = got.astype(precision, copy=False), expected.astype(precision, copy=False)
        if atol is None:
            finite = np.abs(expected[np.isfinite(expected)])
            atol = rtol * float(finite.mean(dtype=float)) if finite.size else 0.0
        bad = ~np.isclose(got, expected, rtol, atol, equal_nan=True)
        if summed and not bad.any():
            total = np.nansum(np.abs(got - expected), dtype=float)
            return f"differs from the reference by {total:.3g} in all" if total > atol else None
    if not bad.any():
        return None
    first = int(bad.argmax())
    return (
        f"differs from the reference in {int(bad.sum()):,} of {bad.size:,} values; "
        f"at {first} it is {got[first]!s}, not {expected[first]!s}"
    )
