"""Errors whose text is written for the user."""

__all__ = ["BuildError", "DeviceError", "FemtolabError", "InputError"]


class FemtolabError(Exception):
    """A failure with a known cause. The window and the command line show its text and no traceback."""


class InputError(FemtolabError, ValueError):
    """A setting, argument or file cannot be used as given."""


class DeviceError(FemtolabError):
    """No device is usable, or the chosen one cannot do the work."""


class BuildError(DeviceError):
    """An OpenCL program did not compile. The text ends with the compiler's log."""


def is_expected(error: BaseException) -> bool:
    """Whether the message says it all, so that a traceback would add nothing."""
    return isinstance(error, FemtolabError | OSError | MemoryError)


def describe(error: BaseException) -> str:
    """The message to show for any exception."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    return str(error) if is_expected(error) else f"{type(error).__name__}: {error}"
