import json
import re
import subprocess
import sys

import numpy as np
import pytest


def test_stats(femtolab, sample_file, stack, small_blocks):
    options = "--json", "--region", "3:", "--percentile", 50, "--percentile", 99.9
    found = json.loads(femtolab("arrays", "stats", sample_file, "scan/stack", *options).stdout)
    values = stack[3:][np.isfinite(stack[3:])].astype(float)
    expected = {"min": values.min(), "max": 500, "mean": values.mean(), "std": values.std(), "nonfinite": 10}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    assert list(found["percentiles"].values()) == pytest.approx(np.percentile(values, [50, 99.9]), rel=1e-12)
    assert "max           9801\n" in femtolab("arrays", "stats", sample_file, "/curve").stdout


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.nan, np.inf], [None, None, None, 2]),
        ([], [None, None, None, 0]),
        (4.5, [4.5, 4.5, 4.5, 0]),
        ([3 + 4j, 1j], [1, 5, 3, 0]),
        ([True, False], [0, 1, 0.5, 0]),
        ([2**63 - 1] * 3, [2**63 - 1, 2**63 - 1, 2.0**63, 0]),
    ],
)
def test_stats_of_edge_cases(femtolab, tmp_path, values, expected):
    np.save(tmp_path / "a.npy", values)
    found = json.loads(femtolab("arrays", "stats", tmp_path / "a.npy", "--json").stdout)
    assert [found[name] for name in ("min", "max", "mean", "nonfinite")] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["title"], "not numeric"),
        (["curve", "--region", "1,2"], "2 axes"),
        (["curve", "--region", "::2"], "steps"),
        (["curve", "--region", "100"], "outside"),
        (["curve", "--percentile", "101"], "between 0 and 100"),
        (["curve", "--device", "no such device"], "No device matches"),
    ],
)
def test_errors(femtolab, sample_file, arguments, message):
    result = femtolab("arrays", "stats", sample_file, *arguments, "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_list_and_project(femtolab, sample_file, stack, tmp_path):
    assert "/scan/stack  12 × 30 × 40, float32" in femtolab("arrays", "list", sample_file).stdout
    command = (
        "arrays",
        "project",
        sample_file,
        "scan/stack",
        "--axis",
        -1,
        "--kind",
        "MIN",
        "-o",
        tmp_path / "p.npy",
    )
    assert femtolab(*command).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), np.nanmin(stack, -1), strict=True)
    assert "--force" in femtolab(*command).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_file_streams_in_less_memory_than_it_fills(tmp_path):
    path = tmp_path / "large.npy"
    values = np.lib.format.open_memmap(path, "w+", np.float64, (50, 1000, 1000))  # a sparse file
    values[49, 999, 998] = 7
    del values
    program = (
        "import atexit, sys; from femtolab.cli import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", program, "arrays", "stats", path, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["mean"] == 7 / 50e6
    assert int(re.search(r"VmHWM:\s+(\d+) kB", result.stderr)[1]) < 300_000
