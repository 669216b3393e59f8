"""A first draft of a problem, from the declarations in a kernel's source."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from femtolab.errors import InputError
from femtolab.plugins.tuner.problem import RESERVED_NAMES, Problem
from femtolab.plugins.tuner.space.values import value_of
from femtolab.plugins.tuner.targets import TYPES

MAX_SOURCE_BYTES = 4 * 2**20

_SIZE = "ELEMENTS"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r"(?:__attribute__|__launch_bounds__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_MARK = r"(?:__kernel|kernel|__global__)"
_KERNEL = re.compile(rf"\b(?:{_MARK}\s+void|void\s+{_MARK})\s+(\w+)\s*\(([^(){{}}]*)\)")
_TUNABLE = re.compile(r"#[ \t]*ifndef[ \t]+([A-Za-z]\w*)\s+#[ \t]*define[ \t]+\1[ \t]+(-?[\d.]+)\s")


def kernels_in(path: Path, problem_size: Sequence[int | str] = (_SIZE,)) -> dict[str, list[dict[str, Any]]]:
    """Each kernel's arguments, with data that lets it run."""
    size = " * ".join(str(s) if str(s).isidentifier() or str(s).isdigit() else f"({s})" for s in problem_size)
    found = _KERNEL.findall(_ATTRIBUTE.sub(" ", _code(path)))
    return {
        name: [
            _argument(text, size)
            for text in listed.split(",")
            if re.search(r"\w", text) and text.strip() != "void"
        ]
        for name, listed in found
    }


def draft_problem(path: Path, kernel: str | None = None) -> Problem:
    """Macros under `#ifndef` become parameters with one value, for the user to add to."""
    kernels, code = kernels_in(path), _code(path)
    if not kernels:
        raise InputError(f"{path} declares no kernel.")
    name = kernel or next(iter(kernels))
    constants = {
        macro: value_of(value) for macro, value in _TUNABLE.findall(code) if macro not in RESERVED_NAMES
    }
    kind = "cuda" if "__global__" in code else "opencl"
    return Problem.from_dict(
        {
            "title": name,
            "target": {"kind": kind, "file": path.resolve(), "name": name, "problem_size": [_SIZE]},
            "parameters": {_SIZE: 2**20} | constants | {"block_size_x": "powers_of_two(8, 1024)"},
            "default": constants | {"block_size_x": 64},
            "arguments": kernels[name],
        },
        str(path),
    )


def _code(path: Path) -> str:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path} is over {MAX_SOURCE_BYTES >> 20} MiB, too large for a kernel's source.")
    return _COMMENT.sub(" ", path.read_text(encoding="utf-8-sig", errors="replace"))


def _argument(declaration: str, size: str) -> dict[str, Any]:
    *qualifiers, name = [
        word.strip("_") or word for word in re.findall(r"\w+", declaration.partition("[")[0])
    ]
    is_array = "*" in declaration or "[" in declaration
    unsigned = "u" * ("unsigned" in qualifiers)
    known = (unsigned + word for word in qualifiers if unsigned + word in TYPES)
    element = next(known, "uint" if unsigned else "float")
    argument = {"name": name, "type": element}
    if not is_array:
        return argument | {
            "kind": "scalar",
            "value": size if element in ("int", "uint", "long", "ulong") else 1,
        }
    if "local" in qualifiers:
        return argument | {"kind": "local", "size": "block_size_x"}
    is_input = re.search(r"\b(__)?const(ant)?\b", declaration.partition("*")[0])
    return argument | {"kind": "input" if is_input else "inout", "size": size, "value": "random"}
