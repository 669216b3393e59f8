import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from femtolab.interruptions import Interrupted, deferred_signals
from femtolab.jobs import Job, start_thread
from tests.local_cluster import until
from tests.no_locks import refuse_locks

HOLDER = """import sys
from femtolab.compute.lease import Lease
print(flush=True)
with getattr(Lease("card", "the card"), sys.argv[1])():
    print(flush=True)
    input()
"""


@pytest.fixture
def lease():
    from femtolab.compute.lease import Lease

    return Lease("card", "the card")


@pytest.fixture
def start_holder(tmp_path):
    (tmp_path / "holder.py").write_text(HOLDER)
    started = []

    def start(kind="exclusive", gets_it=True):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "holder.py", kind], cwd=tmp_path, **pipes))
        for _ in range(1 + gets_it):
            started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def acquire_in_a_thread(lease):
    acquired = threading.Event()

    def acquire():
        with lease():
            acquired.set()

    start_thread(acquire, "waiter")
    return acquired


def test_shared_leases_overlap_and_an_exclusive_one_waits(lease):
    with lease.shared():
        assert acquire_in_a_thread(lease.shared).wait(30)
        exclusive = acquire_in_a_thread(lease.exclusive)
        assert not exclusive.wait(0.2)
    assert exclusive.wait(30)


def test_a_view_passes_only_a_holder_that_admits_it(lease):
    @contextmanager
    def view():
        with lease.as_view(), lease.shared():
            yield

    with lease.exclusive(admits_views=True):
        shared = acquire_in_a_thread(lease.shared)
        assert acquire_in_a_thread(view).wait(30)
        assert not shared.is_set()
    assert shared.wait(30)
    with lease.exclusive():
        drawn = acquire_in_a_thread(view)
        assert not drawn.wait(0.2)
    assert drawn.wait(30)


def test_a_busy_holder_cannot_starve_a_waiter(lease):
    acquired, deadline = acquire_in_a_thread(lease.exclusive), time.monotonic() + 30
    while not acquired.is_set():
        assert time.monotonic() < deadline
        with lease.exclusive():
            time.sleep(0.01)


def test_a_lease_holds_across_processes_and_ends_with_its_holder(lease, start_holder, private_home):
    holder = start_holder()
    acquired = acquire_in_a_thread(lease.shared)
    assert not acquired.wait(0.2)
    holder.kill()
    assert acquired.wait(30)
    holder.wait()
    assert acquire_in_a_thread(lease.shared).wait(30)
    assert not list(private_home.glob(f"cache/leases/*.{holder.pid}.*"))


def test_a_waiter_says_for_whom_and_obeys_stop_and_ctrl_c(lease, start_holder, caplog):
    def work():
        with lease.shared():
            yield "had it"

    holder, job = start_holder(), Job(work())
    until(lambda: "Waiting" in caplog.text)
    assert f"process {holder.pid} (python" in caplog.text
    assert "holder.py exclusive) to let go of the card" in caplog.text
    assert lease.describe_wait() in caplog.text
    job.cancel()
    assert job.wait(20)
    assert (job.take(), job.error) == ([], None)

    with deferred_signals() as received, pytest.raises(Interrupted):
        signal.raise_signal(signal.SIGINT)
        next(work())
    assert received == [signal.SIGINT]
    holder.kill()
    assert acquire_in_a_thread(lease.exclusive).wait(20)  # those who gave up left nothing locked


@pytest.mark.parametrize("kind", ["exclusive", "shared"])
def test_a_suspended_holder_is_passed_and_the_rest_still_take_turns(lease, start_holder, caplog, kind):
    holder = start_holder(kind)
    holder.send_signal(signal.SIGSTOP)
    assert acquire_in_a_thread(lease.exclusive).wait(20)
    assert f"process {holder.pid}" in caplog.text and "suspended" in caplog.text
    with lease.exclusive():
        acquired = acquire_in_a_thread(lease.shared)
        assert not acquired.wait(1.3 if kind == "shared" else 0.1)
    assert acquired.wait(20)


def test_one_that_is_suspended_as_it_waits_holds_no_one_up(lease, start_holder):
    with lease.exclusive():
        waiter = start_holder(gets_it=False)
        assert b"Waiting for process" in waiter.stderr.readline()
        waiter.send_signal(signal.SIGSTOP)
    assert acquire_in_a_thread(lease.exclusive).wait(20)


def test_jobs_take_turns_where_the_cache_has_no_locks(lease, private_home, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    refuse_locks(monkeypatch, private_home)
    with lease.exclusive():
        acquired = acquire_in_a_thread(lease.shared)
        assert not acquired.wait(0.2)
    assert acquired.wait(20)
