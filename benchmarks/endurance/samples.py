"""Small files of each kind, for the random user to open."""

import itertools
import shutil
from importlib import resources
from pathlib import Path

import h5py
import numpy as np

_RUN = """\
[system]
lattice = "fcc"
cells = [5, 5, 5]
density = 0.85
temperature = 1.2

[[pair]]
potential = "lj"

[integrator]
kind = "nvt"
temperature = 1.0

[run]
timeblocks = 40
steps_per_timeblock = 64
"""


def write_samples(folder: Path) -> None:
    random = np.random.default_rng(0)
    (folder / "liquid.toml").write_text(_RUN)

    lattice = np.indices((6, 6, 6)).reshape(3, -1).T * 1.2
    with (folder / "crystal.xyz").open("w") as file:
        for _ in range(30):
            file.write(f'{len(lattice)}\nLattice="7.2 0 0 0 7.2 0 0 0 7.2"\n')
            np.savetxt(file, lattice + random.normal(0.5, 0.05, lattice.shape), fmt="A %.4f %.4f %.4f")

    stack = random.normal(size=(24, 96, 128)).astype(np.float32)
    stack[3], stack[4], stack[5, ::7] = np.nan, 1, np.inf
    np.save(folder / "stack.npy", stack)
    with h5py.File(folder / "scan.h5", "w") as file:
        file["counts"] = random.poisson(3, (8, 200, 200)).astype(np.uint16)
        file["wave"] = np.exp(1j * np.outer(np.arange(64), np.arange(64)) / 50)
        file["trace"], file["empty"], file["title"] = random.normal(size=50_000), np.zeros(0), "text"

    wavenumber = np.linspace(2140, 2150, 400)
    measured = np.column_stack([wavenumber, 1 - 0.3 * np.exp(-(((wavenumber - 2147.08) / 0.1) ** 2))])
    np.savetxt(folder / "measured.csv", measured, "%.5f", ",", header="wavenumber,transmittance", comments="")

    rows = [f"{x},{y},{1 + abs(x - 5) + abs(y - 3) / 2}" for x, y in itertools.product(range(12), range(8))]
    (folder / "space.csv").write_text("\n".join(["x,y,time_ms", *rows]))
    for name in ("stencil.cl", "stencil.toml"):
        shutil.copy(str(resources.files("femtolab.resources") / "tuner" / name), folder)

    (folder / "torn.h5").write_bytes((folder / "scan.h5").read_bytes()[:3000])
    (folder / "noise.bin").write_bytes(random.bytes(500))
