"""The channel to a worker process."""

import pytest

from coterie._internal.processes import WorkerDied, WorkerProcess

ECHO = """
import os, sys
from coterie._internal.processes import attach

print("banner", end="")
channel = attach()
print("chatter", sys.stdin.read())
os.write(1, b"from C ")
while message := channel.recv():
    channel.send(message)
"""


@pytest.fixture
def echo(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text(ECHO)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: WorkerProcess("echo")


def test_what_a_worker_prints_or_reads_never_touches_its_messages(echo, capfd):
    worker = echo()
    for message in (b"\0coterie 1\n" * 10**5, "\r\n"):
        worker.send(message)
        assert worker.receive() == message
    assert capfd.readouterr() == ("", "chatter \nfrom C banner")


def test_a_worker_outlasts_a_signal_that_its_parent_gets_too(echo):
    worker = echo()
    for message in (1, 2):
        worker.send(message)
        assert worker.receive() == message
        worker.process.terminate()
    worker.send(None)
    with pytest.raises(WorkerDied, match="exited with status 0"):
        worker.receive()
