"""Do the tests notice a broken engine? `python -m benchmarks.mutants [PART OF A NAME ...]`

Each mutant changes one line in a copy of the source, and runs the tests that guard it on the CPU.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECONDS = 300
LISTS = ("tests/plugins/md/engine/test_lists.py",)
BARRIER = ("tests/plugins/md/engine/test_barrier.py",)
CENSUS = ("tests/plugins/md/engine/test_census.py",)
JOINED = ("tests/plugins/md/run/test_joined_blocks.py",)
THERMOSTATS = ("tests/plugins/md/integrators/test_ensembles.py", "-k", "canonical_mean or very_few")

#: By name: a pattern that occurs once in the MD plugin's kernels, what replaces it, and pytest's arguments.
MUTANTS = {
    "skin: 2% too much drift": (r"0\.4999\b", "0.51", LISTS),
    "skin: 2% too much drift on a CPU": (r"\(drift\) > safe2", r"\g<0> * R(1.04)", LISTS),
    "skin: a shrinking box is ignored": (r"\(shrinkage \* ", "(", LISTS),
    "skin: shear counts 10% too little": (
        r"\(shrinkage \* ",
        "((R(0.1) + R(0.9) * shrinkage) * ",
        (*LISTS, "-k", "shear"),
    ),
    "leads: there are none": (r"0\.9f \* \(total", "0 * (total", (*LISTS, "-k", "lead")),
    "leads: they go beyond the safe drift": (r"fmin\(hops, (sqrt.*?\))\)", r"R(1.5) * \1", CENSUS),
    "leads: lists are made from the true places": (r"USE_CELLS \? w->listed_at : ", "", CENSUS),
    "leads: an overflow loses them": (r"(?<=STALE_SORTED\) return )w->listed_at\[slot\]", "at", CENSUS),
    "half lists: half of a force's z is lost": (r"totals\[2\] \+= totals\[3\];", "", CENSUS),
    "half lists: own loops miss earlier slots": (r"2 \+ HAS_OWN_LOOPS", "2", CENSUS),
    "blocks: a joined one keeps its lists": (
        r"PHASE_START \? STALE_AFRESH",
        "PHASE_START ? STALE_NOT",
        JOINED,
    ),
    "blocks: a joined one has the first's start": (r"c->block_start = c->step;", "", JOINED),
    "blocks: the checkpoint has one side only": (r"velocities\[c->side \* stride \+ ", "velocities[", JOINED),
    "barrier: a launch lingers without all": (r"go \+ !all_arrived", "go", BARRIER),
    "barrier: nobody waits": (r"\+\+spins < SPIN_LIMIT", "false", BARRIER),
    "barrier: a stall is ignored": (r"return PHASE_STALLED", "", BARRIER),
    "barrier: one buffer for the sums": (r"\(phase_number & 1\)", "0", BARRIER),
    "overflow: it is not reported": (r"atomic_max\(.*NEEDED_CAPACITY", r"return; \g<0>", LISTS),
    "overflow: only at step 0": (
        r"atomic_max\(.*NEEDED_CAPACITY",
        r"if (w->control->step > 0) return; \g<0>",
        LISTS,
    ),
    "thermostat: Langevin is 3% warm": (
        r"NOISE \* TEMPERATURE / p->mass(?=.*\n.*OWN\(coupling\))",
        r"R(1.03) * \g<0>",
        THERMOSTATS,
    ),
    "thermostat: Nosé-Hoover is 3% warm": (
        r"FREEDOM \* BOLTZMANN \* TEMPERATURE\) - 1\) / \(TAU",
        r"R(1.03) * \g<0>",
        THERMOSTATS,
    ),
    "thermostat: Bussi has half its noise": (r"2 \* normal\.x \* sqrt", "normal.x * sqrt", THERMOSTATS),
}


def find(pattern, plugins):
    """The one kernel file that has the pattern."""
    kernels = sorted((plugins / "md").rglob("*.cl"))
    found = [file for file in kernels for _ in re.finditer(pattern, file.read_text(encoding="utf-8"))]
    if len(found) != 1:
        raise SystemExit(f"{pattern} must occur once, and occurs in {[file.name for file in found]}.")
    return found[0]


def first_failure(tests, folder):
    """Runs the tests on the copy in `folder`. Gives None if they pass."""
    command = [sys.executable, "-m", "pytest", "-qx", "-rfE", "--tb=line", "-p", "no:cacheprovider", *tests]
    variables = os.environ | {"PYTHONPATH": str(folder), "FEMTOLAB_TEST_DEVICE": "cpu"}
    try:
        ran = subprocess.run(
            command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"no end within {SECONDS} s"
    if ran.returncode < 0:
        return f"a crash, with signal {-ran.returncode}"
    if ran.returncode > 1 or "BuildError" in ran.stdout:
        raise SystemExit(f"The tests could not be run:\n{ran.stdout}{ran.stderr}")
    return (
        re.search(r"^(?:FAILED|ERROR) .*?::(.+?)(?: - |$)", ran.stdout, re.M)[1] if ran.returncode else None
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""])
    parts = parser.parse_args().parts
    chosen = {name: mutant for name, mutant in MUTANTS.items() if any(part in name for part in parts)}
    survivors = []
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT / "app", Path(folder) / "femtolab")
        for name in ("plugins", "resources"):
            shutil.copytree(ROOT / name, copy / name)
        files = {name: find(pattern, copy / "plugins") for name, (pattern, _, _) in chosen.items()}
        for tests in dict.fromkeys(tests for _, _, tests in chosen.values()):
            if failure := first_failure(tests, folder):
                raise SystemExit(f"With nothing broken, there is a failure already: {failure}")
        print("| Mutant | Caught by |\n|---|---|")
        for name, (pattern, replacement, tests) in chosen.items():
            whole = files[name].read_text(encoding="utf-8")
            files[name].write_text(re.sub(pattern, replacement, whole), encoding="utf-8")
            failure = first_failure(tests, folder)
            files[name].write_text(whole, encoding="utf-8")
            print(f"| {name} | {failure or 'nothing'} |", flush=True)
            survivors += [name] * (failure is None)
    raise SystemExit(f"Not caught: {'; '.join(survivors)}" if survivors else 0)


if __name__ == "__main__":
    main()
