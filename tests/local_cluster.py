"""A real Dask cluster of separate processes, on the loopback interface alone."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
PATIENCE = 120
PROGRAMS = Path(tempfile.gettempdir()) / f"femtolab-test-programs-{os.getuid()}"  # as in conftest.py


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class LocalCluster:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "scheduler.json"
        self.processes = []
        self.workers = []

    def start(self):
        PROGRAMS.mkdir(exist_ok=True)
        self.scheduler = self._start("dask_scheduler", "--port", 0, "--scheduler-file", self.file)
        text = until(
            lambda: self.file.exists() and self.file.read_text().endswith("}") and self.file.read_text()
        )
        self.address = json.loads(text)["address"]
        assert self.address.startswith("tcp://127.0.0.1:")

    def add_workers(self, *hosts):
        """Each worker believes itself on the host named, so two hosts make two devices of one CPU."""
        options = "--no-nanny", "--nthreads", 1, "--memory-limit", 0, "--local-directory", "."
        started = [self._start("dask_worker", self.address, *options, host=host) for host in hosts]
        for worker in started:
            until(lambda worker=worker: "Registered to" in (worker.home / "log").read_text())
        self.workers += started
        return started

    def worker_with(self, path):
        return next(worker for worker in self.workers if path.startswith(f"{worker.home}/"))

    def _start(self, program, *arguments, host="head"):
        script = f"import socket; socket.gethostname = lambda: {host!r}\n"
        script += f"from distributed.cli.{program} import main; main()"
        home = self.folder / f"home{len(self.processes)}"
        (home / "cache").mkdir(parents=True)
        (home / "cache" / "programs").symlink_to(PROGRAMS)
        variables = {"FEMTOLAB_HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[1])}
        with (home / "log").open("w") as log:
            command = [sys.executable, "-c", script, *map(str, arguments), *LOOPBACK]
            self.processes.append(
                subprocess.Popen(command, cwd=home, env=os.environ | variables, stdout=log, stderr=log)
            )
        self.processes[-1].home = home
        return self.processes[-1]

    def files(self):
        """What the workers hold for their clients."""
        folders = self.folder.glob("home*/dask-*/worker-*/tmp*")
        return [name for folder in folders for _, _, names in os.walk(folder) for name in names]


@contextmanager
def local_cluster(folder):
    pytest.importorskip("distributed")
    cluster = LocalCluster(folder)
    try:
        cluster.start()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
