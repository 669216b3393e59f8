"""LAMMPS on the Lennard-Jones workload, with lists that are checked at every step."""

import os
import re
import shutil
import subprocess
import tempfile

from benchmarks.md.workloads import DT, LJ_CELLS, Case

_INPUT = """
units lj
lattice fcc 0.8442
region box block 0 {0} 0 {1} 0 {2}
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 1.44 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neighbor 0.45 bin
neigh_modify every 1 delay 0 check yes
timestep {dt}
fix 1 all nve
run 100
run {steps}
print "energy $(pe)"
"""


def commands() -> dict[str, list[str]]:
    """Each way to put the installed LAMMPS on all cores."""
    if not shutil.which("lmp"):
        return {}
    cores = str(len(os.sched_getaffinity(0)))
    found = {"LAMMPS OPENMP": ["lmp", "-sf", "omp", "-pk", "omp", cores]}
    if shutil.which("mpiexec"):
        found["LAMMPS OPT, MPI"] = ["mpiexec", "-n", cores, "lmp", "-sf", "opt"]
    return found


def steps_per_second(command: list[str], case: Case) -> float:
    steps = max(50, 1_600_000 // case.particles)
    with tempfile.NamedTemporaryFile("w") as script:
        print(_INPUT.format(*LJ_CELLS[case.particles], dt=DT, steps=steps), file=script, flush=True)
        arguments = [*command, "-log", "none", "-in", script.name]
        done = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    case.check(float(re.findall(r"^energy (\S+)", done.stdout, re.MULTILINE)[-1]), "LAMMPS")
    return steps / float(re.findall(r"Loop time of (\S+)", done.stdout)[-1])
