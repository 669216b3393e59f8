from pathlib import Path

import pytest


@pytest.fixture
def application(femtolab_process, tmp_path, monkeypatch):
    """Starts the real program, with the toy plugin installed and running at once."""
    package = tmp_path / "toy-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[femtolab]\ntoy = tests.app.gui.toy_plugin\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[3]}")

    def start(*arguments):
        monkeypatch.setenv("TOY_RUNS_AT_ONCE", "1")
        return femtolab_process(*arguments)

    return start
