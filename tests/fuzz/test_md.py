import gzip
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from benchmarks import interaction_cases
from femtolab.jobs import finish
from femtolab.plugins import md
from femtolab.plugins.md.interactions.setfl import read_setfl
from femtolab.plugins.md.run.presets import presets
from femtolab.plugins.md.sweep.rebuilding import origin_of
from femtolab.plugins.md.sweep.recognition import FORMAT
from femtolab.plugins.md.trajectory import convert, is_trajectory
from tests.fuzz.mutation import fuzz_file, fuzz_text, fuzz_tree
from tests.plugins.md.interactions.test_files import SPELLINGS
from tests.plugins.md.trajectory.samples import random_frames, record
from tests.plugins.md.trajectory.test_other_programs import GRO, POSCAR, PROTEIN
from tests.plugins.md.trajectory.test_text_formats import SAMPLES

MD_TESTS = Path(__file__).parents[1] / "plugins" / "md"
TEXTS = SAMPLES | {
    "gro": GRO.format(title="t= 1") * 2,
    "pdb": PROTEIN,
    "poscar": POSCAR.format(title="a"),
    "energies": "# ioformat=2 N=2 Dt=0.5 columns=ke,pe,p\n1 2 3\n4 5 6\n",
}
RUN = next(iter(presets().values()))
SWEEP = {"base": RUN.to_dict(), "grid": {"seed": [1, 2], "temperature": [1.0, 2.0]}}


def read_trajectory(path):
    is_trajectory(path)
    with md.open_trajectory(path) as trajectory:
        trajectory.restart_frame()
        return list(trajectory), trajectory.steps, trajectory.times, dict(trajectory.observables)


@pytest.mark.parametrize("kind", TEXTS)
def test_text_trajectories(tmp_path, kind):
    (tmp_path / kind).write_text(TEXTS[kind])
    fuzz_file(tmp_path / kind, read_trajectory)


def test_gzip(tmp_path):
    (tmp_path / "dump.gz").write_bytes(gzip.compress(TEXTS["dump"].encode(), mtime=0))
    fuzz_file(tmp_path / "dump.gz", read_trajectory)


@pytest.mark.parametrize("kind", ["h5md", "h5md without checksums", "foreign h5md", "gamdpy"])
def test_hdf5_trajectories(tmp_path, kind):
    frames = random_frames((0, 1, 2, 4), bonded=True)
    path = record(tmp_path / "run.h5", frames, [0, 2, 4], potential_energy=np.arange(3.0))
    if kind == "gamdpy":
        finish(convert(path, path := tmp_path / "gamdpy.h5", kind))
    elif kind != "h5md":  # checksums stop most damage before the reader meets it
        with h5py.File(path, "a") as file:
            del file["parameters" if kind == "foreign h5md" else "parameters/femtolab/checksums"]
    fuzz_file(path, read_trajectory)


def test_a_run_of_format_version_1(tmp_path):
    path = tmp_path / "run.h5"
    path.write_bytes(gzip.decompress((MD_TESTS / "trajectory/released/v1/run.h5.gz").read_bytes()))
    fuzz_file(path, read_trajectory)


def test_gsd(tmp_path):
    hoomd = pytest.importorskip("gsd.hoomd")
    with hoomd.open(tmp_path / "a.gsd", "w") as file:
        for step in range(2):
            frame = hoomd.Frame()
            frame.configuration.step, frame.configuration.box = step, [4, 6, 8, 0.5, 0, 0]
            frame.particles.N, frame.particles.position = 2, [[0, 0, step], [1, 0, 0]]
            frame.particles.types, frame.particles.typeid = ["A", "B"], [1, 0]
            frame.bonds.N, frame.bonds.group, frame.bonds.types = 1, [[0, 1]], ["a"]
            file.append(frame)
    fuzz_file(tmp_path / "a.gsd", read_trajectory)


@pytest.mark.parametrize("spelling", ["csv with titles", "lammps with limits"])
def test_potential_tables(tmp_path, spelling):
    (tmp_path / spelling).write_bytes(SPELLINGS[spelling].encode())
    fuzz_file(tmp_path / spelling, lambda path: md.Tabulated(file=path).energies([1.0]))


def test_setfl(tmp_path):
    fuzz_file(interaction_cases.write_setfl(tmp_path / "alloy", False, points=10), read_setfl)


@pytest.mark.parametrize(
    ("kind", "base"),
    [(md.StillingerWeber, interaction_cases.SW_BASE), (md.Tersoff, interaction_cases.TERSOFF_BASE)],
)
def test_triplet_files(tmp_path, kind, base):
    file = interaction_cases.write_triplets(tmp_path / "rows", base)
    fuzz_file(file, lambda path: kind(file=path).energies([2.0], ("Si", "C")))


def test_funcfl(tmp_path):
    (tmp_path / "one.eam").write_text("copper\n29 63.5 3.6 fcc\n6 0.1 6 1.0 4.9\n" + "0.5 0.4 0.3\n" * 6)
    fuzz_file(tmp_path / "one.eam", lambda path: md.EAM(file=path).energies([2.0]))


def test_formulas():
    def read(formula):
        md.Formula.from_dict({"formula": formula, "parameters": {"a": 2}}).energies([1.0])

    fuzz_text("a * exp(-r / 2) + r**-6 if r < 1.5 else 0", read)


def test_run_files(tmp_path):
    RUN.write_toml(tmp_path / "run.toml")
    fuzz_file(tmp_path / "run.toml", md.RunSettings.from_toml)
    for preset in list(presets().values())[3::3]:
        fuzz_tree(preset.to_dict(), md.RunSettings.from_dict)


def test_sweeps(tmp_path):
    fuzz_tree(SWEEP, lambda tree: list(md.SweepSettings.from_dict(tree).points()))
    index = {
        "version": 1,
        "settings": SWEEP,
        "points": [{"values": {"seed": 1, "temperature": 1}, "key": "a"}],
    }
    (tmp_path / "sweep.json").write_text(json.dumps(index | {"format": FORMAT}))
    fuzz_file(tmp_path / "sweep.json", lambda path: str(md.open_sweep(path.parent)))


def test_a_sweep_whose_index_is_rebuilt_from_a_point(tmp_path):
    """The record is of version 1, so that no checksum stands before the damage."""
    folder = shutil.copytree(MD_TESTS / "sweep/released/v1", tmp_path / "v1") / "results"
    point = min((folder / "points").iterdir())
    origin = {"number": 0} | origin_of(md.open_sweep(folder).settings)
    point.write_text(json.dumps(json.loads(point.read_text()) | origin))
    (folder / "sweep.json").unlink()
    fuzz_file(point, lambda _: str(md.open_sweep(folder)))
