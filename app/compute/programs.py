"""Building OpenCL programs, with a cache in memory and on disk."""

import hashlib
import re
import threading
import warnings
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from femtolab.errors import BuildError
from femtolab.folders import cache_folder, replacing
from femtolab.folders.names import clear_dead_claims

# pyopencl warns about any compiler output, and Intel's compiler always has some.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)

_PROGRAMS_IN_MEMORY = 16  # each takes megabytes, and its owners keep one that they are using
_PROGRAMS_ON_DISK = 2000
# These keep a cache of their own. PoCL's binaries also hold only a slow, generic work-group size.
_SELF_CACHING = ("Portable Computing Language", "NVIDIA CUDA", "Oclgrind", "Apple")
# Intel's runtime keeps 30 MB for ever of each thread that has compiled, so only this one does.
_COMPILER = ThreadPoolExecutor(1, "compiler")


def read_source(module_file: str, *names: str) -> str:
    """The text of `.cl` files that sit beside a module: `read_source(__file__, "step.cl")`.

    Args:
        module_file: The module's `__file__`.
        *names: The files, in the order in which they are joined.
    """
    folder = Path(module_file).parent
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text(encoding="utf-8")}\n' for name in names)


class Program:
    """A built program, which any number of owners may share.

    Args:
        program: pyopencl's program, which is kept as `cl`. `Device.build` makes both.
    """

    def __init__(self, program: cl.Program) -> None:
        self.cl = program

    def kernel(self, name: str) -> cl.Kernel:
        """A new kernel object. It holds its arguments, so keep it, and use it from one thread at a time.

        Args:
            name: The name of the kernel function.
        """
        return cl.Kernel(self.cl, name)


class ProgramCache:
    """Not pyopencl's disk cache, whose lock file outlives a killed process and stalls every later build."""

    def __init__(self, context: cl.Context, fingerprint: str) -> None:
        self.context = context
        self._fingerprint = fingerprint
        self._recent: OrderedDict[str, Program] = OrderedDict()
        self._lock = threading.Lock()

    def build(self, source: str, options: tuple[str, ...]) -> Program:
        if re.search(r"#\s*include", source):  # no key would tell that a header has been edited
            return Program(_COMPILER.submit(self._compile, source, list(options)).result())
        key = hashlib.sha256(repr((self._fingerprint, cl.VERSION, options, source)).encode()).hexdigest()
        with self._lock:
            program = self._recent.get(key)
        program = program or Program(self._load_or_compile(key, source, list(options)))
        with self._lock:
            self._recent[key] = program
            self._recent.move_to_end(key)
            if len(self._recent) > _PROGRAMS_IN_MEMORY:
                self._recent.popitem(last=False)
        return program

    def _load_or_compile(self, key: str, source: str, options: list[str]) -> cl.Program:
        devices = self.context.devices
        if devices[0].platform.name in _SELF_CACHING:
            return self._compile(source, options)
        with suppress(OSError, cl.Error):
            stored = (cache_folder("programs") / key).read_bytes()
            # A damaged binary can crash the driver.
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return cl.Program(self.context, devices, [stored[32:]]).build(options)
        program = _COMPILER.submit(self._compile, source, options).result()
        with suppress(OSError):  # a full or read-only cache only costs time
            _store(key, bytes(program.binaries[0]))
        return program

    def _compile(self, source: str, options: list[str]) -> cl.Program:
        try:
            return cl.Program(self.context, source).build(options, cache_dir=False)  # type: ignore[arg-type]
        except cl.Error as error:
            raise BuildError(f"An OpenCL program failed to build.\n{error}") from None


def _store(key: str, binary: bytes) -> None:
    folder = cache_folder("programs")
    with replacing(folder / key) as draft:
        draft.write_bytes(hashlib.sha256(binary).digest() + binary)
    stored = list(folder.glob("[!.]*"))
    if len(stored) > _PROGRAMS_ON_DISK:
        clear_dead_claims(folder)
        for path in sorted(stored, key=lambda path: path.stat().st_mtime)[: _PROGRAMS_ON_DISK // 2]:
            path.unlink(missing_ok=True)
