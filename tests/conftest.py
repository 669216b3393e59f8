"""Fixtures for every test. Nothing here imports Qt, so the backend tests run on a compute node."""

import gc
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from femtolab.jobs import is_any_thread_working

pytest_plugins = ["tests.skips"]

# A shell makes what it starts in the background ignore Ctrl-C, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["FEMTOLAB_DEVICE"] = os.environ.get("FEMTOLAB_TEST_DEVICE", "")
os.environ["FEMTOLAB_DEVICE_CHECK"] = "off"  # each test has a new home, where it would run again
UNDER_OCLGRIND = os.environ["FEMTOLAB_DEVICE"] == "oclgrind"
if UNDER_OCLGRIND:
    os.environ["OCL_ICD_FILENAMES"] = str(next(Path("/usr/lib").glob("**/liboclgrind-rt-icd.so")))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the long tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Each test has its own plans, settings and leases. Built programs are shared, to save time."""
    home = tmp_path_factory.mktemp("home")
    programs = Path(tempfile.gettempdir()) / f"femtolab-test-programs-{os.getuid()}"
    programs.mkdir(exist_ok=True)
    (home / "cache").mkdir()
    (home / "cache" / "programs").symlink_to(programs)
    monkeypatch.setenv("FEMTOLAB_HOME", str(home))
    return home


@pytest.fixture(autouse=True)
def no_leftover_jobs():
    yield
    deadline = time.monotonic() + 20
    while is_any_thread_working():
        assert time.monotonic() < deadline, f"the test left a thread working: {threading.enumerate()}"
        time.sleep(0.01)


@pytest.fixture(autouse=UNDER_OCLGRIND)
def oclgrind_finds_nothing(capfd):
    yield
    report = capfd.readouterr().err
    # After a fatal error a run would go on with a plainer plan, and leave the one under test unchecked.
    assert "Kernel:" not in report and "FATAL ERROR" not in report, report[:4000]


@pytest.fixture(autouse=UNDER_OCLGRIND)
def oclgrind_can_run_it(monkeypatch):
    """In min, max and clamp of integers, it does not widen a scalar, but reads what follows it in memory."""
    from femtolab.compute.programs import ProgramCache

    build, found = ProgramCache.build, set()

    def watched(*arguments):
        program = build(*arguments)
        found.update(re.findall(rb"_Z\d(?:min|max|clamp)Dv\d+_[chstijlm]{2}", program.cl.binaries[0]))
        return program

    monkeypatch.setattr(ProgramCache, "build", watched)
    yield
    assert not found, "cast the scalar to the vector's type"


@pytest.fixture(autouse=True)
def qt_objects_die_on_the_main_thread(request):
    """As in the application, a worker thread must not be the one to collect a widget."""
    if "qtbot" not in request.fixturenames:
        yield
        return
    gc.disable()
    yield
    gc.collect()
    gc.enable()


@pytest.fixture(scope="session")
def device():
    from femtolab.compute import find_device

    return find_device()


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FEMTOLAB_REFERENCE_DATA")
    if not folder:
        pytest.skip("FEMTOLAB_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def femtolab(capfd):
    """Runs the command line in this process: `femtolab("devices").stdout`."""
    from femtolab.cli import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, exit_.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def femtolab_process():
    """Starts the command line in a process of its own and returns the `Popen`."""
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "femtolab", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def window(qtbot, device):
    """The real main window at 1280x800, with the installed plugins."""
    from femtolab.gui.main_window import MainWindow
    from femtolab.plugin_registry import PluginRegistry

    main_window = MainWindow(PluginRegistry(), device)
    qtbot.addWidget(main_window)
    main_window.resize(1280, 800)
    main_window.show()
    return main_window
