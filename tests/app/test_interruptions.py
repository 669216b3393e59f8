import signal
import subprocess
import sys

import pytest

from femtolab.interruptions import Interrupted, unwinding_on_signals

# The job is a generator that stands at a yield when the signal comes, as it does under a progress bar.
COMMAND = """import time, typer
from femtolab.cli import main
from femtolab.folders import replacing
from femtolab.plugin_registry import PluginRegistry

def job():
    with replacing("out") as draft:
        draft.write_text("half")
        yield

group = typer.Typer(name="toy")

@group.command()
def write():
    for _ in job():
        print(flush=True)
        for _ in range(6000):  # Python 3.14 sleeps through a signal that came just before
            time.sleep(0.01)

PluginRegistry.collect = lambda *_: [group]
main(["toy", "write"])
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unwinds_a_command(tmp_path, number):
    (tmp_path / "out").write_text("old")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        **pipes,
    ) as process:
        process.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(number)
        assert (process.wait(30), process.stderr.read()) == (128 + number, b"")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_nohup_is_obeyed_and_a_second_signal_does_not_break_off_the_clearing_up():
    cleared, before = [], signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with pytest.raises(SystemExit, match="143"), unwinding_on_signals():
            signal.raise_signal(signal.SIGHUP)
            with pytest.raises(Interrupted):
                signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
            cleared.append(True)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert cleared and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
