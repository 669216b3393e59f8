"""Where the `femtolab` command begins."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from femtolab.errors import FemtolabError, describe, is_expected
from femtolab.interruptions import unwinding_on_signals
from femtolab.plugin_registry import PluginRegistry, installed_plugins

_MANY_MODULES = 30


class _Terminal(logging.Handler):
    """Looks standard error up each time, since a progress bar puts itself there to keep below the text."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # the terminal may have closed
            print(self.format(record), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    _print_any_character()
    logging.basicConfig(format="%(levelname)s: %(message)s", handlers=[_Terminal()])
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with unwinding_on_signals(), _sparing_libraries_the_collector():
            if not arguments:  # the window starts a tenth of a second sooner without the commands
                sys.exit(_open_window(installed_plugins(), [], None))
            from femtolab.commands import run_command

            run_command(arguments, installed_plugins(), _open_window)
    except Exception as error:
        if not is_expected(error):
            raise
        print(f"Error: {describe(error)}", file=sys.stderr)
        sys.exit(1)


@contextmanager
def _sparing_libraries_the_collector() -> Iterator[None]:
    """Most objects are the libraries', and looking for garbage among them takes tenths of a second.

    So if a collection follows many imports, what it would search goes unsearched to the oldest generation.
    """
    modules = 0

    def pass_over_imports(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "start" and gc.isenabled():  # the window collects by itself, and keeps objects frozen
            if len(sys.modules) > modules + _MANY_MODULES:
                gc.freeze()
                gc.unfreeze()
            modules = len(sys.modules)

    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    gc.callbacks.append(pass_over_imports)
    try:
        yield
    finally:
        gc.callbacks.remove(pass_over_imports)


def _print_any_character() -> None:
    """Windows gives redirected output an encoding that lacks σ and cm⁻¹. A terminal keeps its own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _open_window(registry: PluginRegistry, files: Sequence[Path], device: str | None) -> int:
    from femtolab.folders import files_matching

    for file in files:
        next(iter(files_matching(file)), file).stat()
    gc.disable()  # the window collects garbage itself, and starts sooner without the collector
    try:
        from femtolab.gui.application import run_window
    except ImportError as error:
        raise FemtolabError(
            f"Qt cannot be loaded ({error}). docs/install.md lists the system libraries that it needs; "
            "on Debian and Ubuntu start with: apt-get install libegl1 libgl1 libglib2.0-0 libdbus-1-3 "
            "libfontconfig1 libxkbcommon-x11-0. The commands in `femtolab --help` work without Qt."
        ) from error
    return run_window(registry, files, device)
