"""Trials of a C, C++ or Fortran function that returns its own time."""

import ctypes
import re
import shlex
import shutil
import subprocess
from typing import Any

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.tuner.space.values import Configuration
from femtolab.plugins.tuner.targets import CFunction, FortranFunction
from femtolab.plugins.tuner.trials.arguments import Array
from femtolab.plugins.tuner.trials.bench import Surroundings, TrialFailure
from femtolab.plugins.tuner.trials.runner import Subject
from femtolab.plugins.tuner.trials.source import Launch, SourceBench

_CPP_SUFFIXES = (".cpp", ".cc", ".cxx")


class NativeBench(SourceBench):
    def __init__(self, target: CFunction | FortranFunction, subject: Subject, here: Surroundings) -> None:
        super().__init__(target, subject, here)
        if any(argument.kind in ("local", "symbol") for argument in self.arguments.all):
            raise InputError("A function's arguments are arrays and scalars, not local memory or symbols.")
        self._options = [word for option in target.options for word in shlex.split(option)]
        self._target, self._symbols = target, [target.name]
        if isinstance(target, FortranFunction):
            name, modules = target.name.lower(), re.findall(r"(?im)^\s*module\s+(\w+)", self.text)
            self._symbols += [name, f"{name}_", *(f"__{module.lower()}_MOD_{name}" for module in modules)]
            self._compiler = [target.compiler or "gfortran", "-cpp", f"-J{here.scratch}"]
        elif target.file.suffix.lower() in _CPP_SUFFIXES:
            self._compiler = [target.compiler or "c++"]
            if 'extern "C"' not in self.text:
                self.text = re.sub(
                    rf"\bfloat\s+{re.escape(target.name)}\s*\(", r'extern "C" \g<0>', self.text
                )
        else:
            self._compiler = [target.compiler or "cc"]
        if shutil.which(self._compiler[0]) is None:
            raise InputError(f"The compiler '{self._compiler[0]}' is not installed.")
        self._arrays = {name: array.copy() for name, array in self.arguments.initial.items()}
        self._functions: dict[str, Any] = {}
        self._builds = 0
        self.take_reference()

    def build(self, configuration: Configuration) -> Launch:
        text = self.with_macros(configuration)
        if text not in self._functions:
            self._functions[text] = self._compile(text)
        values: list[Any] = []
        for argument in self.arguments.all:
            if argument.kind == "scalar":
                scalar = self.arguments.scalar(argument, configuration)
                values.append(np.ctypeslib.as_ctypes_type(scalar.dtype)(scalar.item()))
            else:
                values.append(ctypes.c_void_p(self._arrays[argument.name].ctypes.data))
        function = self._functions[text]
        return lambda: function(*values)

    def _compile(self, text: str) -> Any:
        self._builds += 1  # the loader remembers libraries by name
        source = self.here.scratch / self._target.file.name
        library = self.here.scratch / f"variant{self._builds}.so"
        source.write_text(text, encoding="utf-8")
        command = [*self._compiler, "-O2", "-shared", "-fPIC", "-I.", str(source), "-o", str(library)]
        built = subprocess.run([*command, *self._options, "-lm"], capture_output=True, errors="replace")
        if built.returncode:
            raise TrialFailure("compile", built.stderr + built.stdout)
        try:
            loaded = ctypes.CDLL(str(library))
        except OSError as error:
            raise TrialFailure("compile", str(error)) from None
        function = next((getattr(loaded, name) for name in self._symbols if hasattr(loaded, name)), None)
        if function is None:
            raise TrialFailure("compile", f"The library has no function named '{self._target.name}'.")
        function.restype = ctypes.c_float
        return function

    def upload(self, name: str, array: Array) -> None:
        self._arrays[name][:] = array

    def download(self, name: str) -> Array:
        return self._arrays[name].copy()
