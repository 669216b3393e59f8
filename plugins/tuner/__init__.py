"""Autotuning of kernels, functions and commands. See docs/tuner.md."""

from femtolab.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "formats.export": ["export"],
        "formats.loading": ["load_problem", "load_results"],
        "problem": ["Problem"],
        "results": ["Finalist", "Results", "Trial"],
        "sweeps": ["sweep", "tune"],
    },
)
