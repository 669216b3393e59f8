"""A small liquid to sweep. All tests share its program."""

from femtolab.plugins import md

RUN = """
[system]
lattice = "fcc"
cells = [4, 4, 4]
density = 0.8

[[pair]]
potential = "lj"

[integrator]
kind = "nvt"
temperature = 1.0

[run]
timeblocks = 4
steps_per_timeblock = 160
"""


def write(folder, sweep, run=RUN):
    path = folder / "sweep.toml"
    path.write_text(f"{run}\n[sweep]\n{sweep}\n", encoding="utf-8")
    return path


def read(folder, sweep, run=RUN):
    return md.SweepSettings.from_toml(write(folder, sweep, run))
