"""Trials of a user's OpenCL kernel."""

import uuid
from typing import Any

import numpy as np
import pyopencl as cl

from femtolab.errors import BuildError, InputError
from femtolab.plugins.tuner.space.values import Configuration
from femtolab.plugins.tuner.targets import Argument, OpenClKernel
from femtolab.plugins.tuner.trials.arguments import Array
from femtolab.plugins.tuner.trials.bench import Surroundings, TrialFailure
from femtolab.plugins.tuner.trials.runner import Subject
from femtolab.plugins.tuner.trials.source import GridFormulas, Launch, SourceBench


class OpenClBench(SourceBench):
    def __init__(self, target: OpenClKernel, subject: Subject, here: Surroundings) -> None:
        self._grids = GridFormulas(target, list(subject.problem.parameters))
        super().__init__(target, subject, here)
        if any(argument.kind == "symbol" for argument in self.arguments.all):
            raise InputError("OpenCL has no symbols; pass constant data as an input.")
        self._target, self._device = target, here.device
        self.shares_memory = not self._device.is_gpu
        self._queue = self._device.new_queue(profiling=True)
        self._buffers = {}
        for name, array in self.arguments.initial.items():
            if array.nbytes > (limit := self._device.cl.max_mem_alloc_size):
                raise InputError(f"'{name}' takes {array.nbytes:,} bytes; the device's limit is {limit:,}.")
            self._buffers[name] = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, array.nbytes)
        if not self._device.is_gpu:  # loading the compiler is part of starting, not of the first trial
            probe = f"kernel void probe_{uuid.uuid4().hex}() {{}}"
            cl.Program(self._device.context, probe).build(cache_dir=False)  # type: ignore[arg-type]
        self.take_reference()

    def build(self, configuration: Configuration) -> Launch:
        grid = self._grids.grid(configuration, self._device.cl.max_work_group_size)
        source = self.with_macros(grid.macros() | dict(configuration))
        try:
            program = self._device.build(source, options=["-I", ".", *self._target.options])
        except BuildError as error:
            raise TrialFailure("compile", str(error)) from None
        if self._target.name not in (names := program.cl.kernel_names.split(";")):
            raise TrialFailure(
                "compile", f"No kernel is named '{self._target.name}'. Found: {', '.join(names)}"
            )
        kernel = program.kernel(self._target.name)
        if kernel.num_args != len(self.arguments.all):
            counts = f"{kernel.num_args} arguments, but {len(self.arguments.all)} are given"
            raise TrialFailure("launch", f"The kernel takes {counts}.")
        for index, argument in enumerate(self.arguments.all):
            try:
                kernel.set_arg(index, self._value(argument, configuration))
            except cl.Error as error:
                raise TrialFailure(
                    "launch", f"The kernel does not take '{argument.name}' so: {error}"
                ) from None
        items = tuple(groups * local for groups, local in zip(*grid, strict=True))

        def launch() -> float:
            try:
                event = cl.enqueue_nd_range_kernel(self._queue, kernel, items, grid.local)
            except cl.Error as error:
                raise TrialFailure("launch", f"{error}\nGlobal size {items}, local {grid.local}.") from None
            try:
                event.wait()
            except cl.Error as error:
                raise TrialFailure("crash", f"The device faulted: {error}", taints=True) from None
            return (event.profile.end - event.profile.start) / 1e6

        return launch

    def _value(self, argument: Argument, configuration: Configuration) -> Any:
        if argument.kind == "scalar":
            return self.arguments.scalar(argument, configuration).tobytes()
        if argument.kind == "local":
            return cl.LocalMemory(self.arguments.local_bytes(argument, configuration))
        return self._buffers[argument.name]

    def upload(self, name: str, array: Array) -> None:
        cl.enqueue_copy(self._queue, self._buffers[name], array)

    def download(self, name: str) -> Array:
        array = np.empty_like(self.arguments.initial[name])
        cl.enqueue_copy(self._queue, array, self._buffers[name])
        return array
