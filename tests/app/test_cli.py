import json
import os
import subprocess
import sys
from importlib.metadata import EntryPoint, distributions, entry_points
from pathlib import Path

import pytest

from femtolab.errors import InputError
from femtolab.plugin_registry import PluginRegistry

BUILT_IN = {"md", "spectra", "tuner", "arrays"}


def run_python(code, **environment):
    kept = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    return subprocess.run(
        [sys.executable, "-c", code], env=kept | environment, capture_output=True, text=True
    )


def test_devices_are_listed_as_json(femtolab, device):
    listed = json.loads(femtolab("devices", "--json").stdout)
    assert listed[device.index]["name"] == device.name
    assert [entry["index"] for entry in listed] == list(range(len(listed)))


def test_a_command_collects_garbage_but_does_not_search_what_it_imports():
    code = """
import gc, sys, types, weakref
from femtolab import cli, commands

def command(*_):
    searched = []
    gc.callbacks.append(lambda *_: searched.append(len(gc.get_objects(0))))
    gc.collect(0)
    searched.clear()
    for number in range(300):
        sys.modules[f"library{number}"] = library = types.ModuleType("library")
        library.objects = [[] for _ in range(200)]
    assert searched and max(searched) < 100, searched
    gc.collect(0)
    cycle = types.ModuleType("garbage")
    cycle.itself, held = cycle, weakref.ref(cycle)
    del cycle
    kept = [[] for _ in range(50_000)]
    assert held() is None

commands.run_command = command
cli.main(["anything"])
"""
    done = run_python(code)
    assert done.returncode == 0, done.stderr


def test_the_built_in_plugins_load(femtolab):
    records = json.loads(femtolab("plugins", "--json").stdout)
    assert {record["name"] for record in records if record["error"] is None} >= BUILT_IN


@pytest.mark.parametrize(
    "source",
    [
        "raise RuntimeError('no luck')",
        "import sys; sys.exit('no luck')",
        "from femtolab.hooks import hookimpl\n"
        "@hookimpl\ndef femtolab_commands(): raise RuntimeError('no luck')",
    ],
)
def test_a_broken_plugin_is_listed_and_the_rest_still_run(femtolab, tmp_path, monkeypatch, source):
    module = f"broken_{abs(hash(source))}"
    (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    points = [EntryPoint("broken", module, "femtolab"), *entry_points(group="femtolab")]
    monkeypatch.setattr("femtolab.cli.installed_plugins", lambda: PluginRegistry(points))
    listed = femtolab("plugins", "--json")
    errors = {record["name"]: record["error"] for record in json.loads(listed.stdout)}
    assert (listed.returncode, errors["md"]) == (0, None)
    assert "no luck" in errors["broken"]
    assert femtolab("md", "--help").returncode == 0


@pytest.mark.parametrize("arguments", [["--help"], ["plugins"]])
def test_help_and_plugins_import_no_heavy_library(arguments):
    done = run_python(
        f"import sys; from femtolab.cli import main\ntry: main({arguments})\nexcept SystemExit: pass\n"
        "heavy = ('numpy', 'pyopencl', 'h5py', 'PySide6', 'scipy')\n"
        "print([name for name in heavy if name in sys.modules])"
    )
    assert done.stdout.splitlines()[-1] == "[]"


def test_a_mistyped_command_or_file_gets_a_message(femtolab):
    assert "devices" in femtolab("devcies").stderr
    missing = femtolab("nowhere.h5")
    assert (missing.returncode, missing.stderr) == (1, "Error: nowhere.h5: No such file or directory\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("environment", [{}, {"DISPLAY": ":913"}], ids=["unset", "dead"])
def test_without_a_display_the_message_says_what_to_do(environment):
    pytest.importorskip("PySide6")
    done = run_python("from femtolab.cli import main; main([])", **environment)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "ssh -X" in done.stderr


def test_redirected_output_is_utf_8_whatever_the_system_prefers():
    command = [sys.executable, "-m", "femtolab", "md", "analyses"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert max(map(ord, done.stdout.decode("utf-8"))) > 255


def test_without_a_device_the_message_says_what_to_install():
    done = run_python(
        "import pyopencl; pyopencl.get_platforms = list\nfrom femtolab.cli import main; main(['devices'])"
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "pocl-opencl-icd" in done.stderr


def test_the_bundled_runtime_needs_no_system_opencl(tmp_path):
    if not list(distributions(name="intel-opencl-rt")):
        pytest.skip("there is no bundled runtime for this processor")
    code = "from femtolab.compute import find_device; print(find_device().platform)"
    done = run_python(code, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="", FEMTOLAB_DEVICE="")
    assert "Intel" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the runtime misread its path")
def test_a_runtime_under_a_path_with_a_space_is_loaded_from_another(tmp_path, monkeypatch):
    from femtolab.compute import bundled_runtime

    (folder := tmp_path / "My Projects").mkdir()
    for name in ("libintelocl.so", "cl.cfg"):
        (folder / name).write_text(name)
    monkeypatch.setattr(bundled_runtime, "bundled_libraries", lambda: [str(folder / "libintelocl.so")])
    monkeypatch.setenv("OCL_ICD_FILENAMES", "")
    for _ in range(2):
        bundled_runtime.register_bundled_runtime()
    loaded = Path(os.environ["OCL_ICD_FILENAMES"]).resolve()
    assert " " not in str(loaded)
    assert (loaded.read_text(), loaded.with_name("cl.cfg").read_text()) == ("libintelocl.so", "cl.cfg")


def test_a_file_that_no_plugin_knows_is_described(tmp_path):
    (tmp_path / "photo.h5").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    with pytest.raises(InputError, match=r"No plugin recognises photo.h5. It is not text"):
        PluginRegistry().opener_for(tmp_path / "photo.h5")
