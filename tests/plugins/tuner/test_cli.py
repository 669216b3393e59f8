import json
import subprocess
import sys

import pytest

from tests.plugins.tuner.problems import write_bowl


@pytest.fixture
def replay(tmp_path):
    return ["tune", "run", write_bowl(tmp_path / "bowl.csv"), "-o", tmp_path / "out.json"]


def test_run_writes_one_result_for_each_configuration(femtolab, replay, tmp_path):
    done = femtolab(*replay, "--strategy", "Nelder-Mead", "--budget", 30, "--seed", 3, "--json")
    assert (done.returncode, json.loads(done.stdout)["trials"]) == (0, 30)
    first = [result["configuration"] for result in json.loads((tmp_path / "out.json").read_text())["results"]]
    assert len(set(map(str, first))) == 30
    assert "--resume" in femtolab(*replay).stderr
    assert "-Dx=5 -Dy=3" in femtolab(*replay, "--resume").stdout
    assert "x=1, y=7" in femtolab(*replay, "--force", "--maximise").stdout


def test_show_and_export(femtolab, replay, tmp_path):
    femtolab(*replay)
    femtolab("tune", "export", tmp_path / "out.json", "-o", tmp_path / "cache.json", "--to", "kernel-tuner")
    shown = json.loads(femtolab("tune", "show", tmp_path / "cache.json", "--json").stdout)
    assert (shown["best"], shown["trials"], shown["failures"]) == ({"x": 5, "y": 3}, 64, 8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--strategy", "magic"], "strategy"), (["--budget", 0], "budget"), (["--objective", "tme"], "'time'")],
)
def test_bad_options_write_nothing(femtolab, replay, tmp_path, options, cause):
    done = femtolab(*replay, *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert not (tmp_path / "out.json").exists()


def test_a_command_from_a_file_is_shown_and_needs_consent(femtolab, tmp_path):
    (tmp_path / "p.toml").write_text(
        '[target]\nkind = "command"\ncommand = "touch {n}"\n[parameters]\nn = "ran"'
    )
    done = femtolab("tune", "run", tmp_path / "p.toml", "-o", tmp_path / "out.json")
    assert done.returncode == 1
    assert all(text in done.stderr for text in ("touch {n}", "one of: ran", "--yes"))
    assert not (tmp_path / "ran").exists()


def test_registering_imports_nothing_heavy():
    code = (
        "import sys, femtolab.plugins.tuner.plugin as p; p.femtolab_commands(); p.femtolab_file_openers(); "
        "print({'numpy', 'pydantic', 'pyopencl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
