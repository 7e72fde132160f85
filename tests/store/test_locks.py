import errno
import fcntl
import os
import signal
import subprocess
import sys

import pytest

from shortcut_bench.store.cache import locks

HOLDER = """
import errno, fcntl, os, socket, sys, time
from pathlib import Path

def refuse(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

if sys.argv[2] == "no flock":
    fcntl.flock = refuse
socket.gethostname = lambda: "another-node"  # So that its death cannot be told from its process id.
from shortcut_bench.store.cache import locks
locks.LEASE_SECONDS = 3.0
with locks.locked(Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("file_system", ["flock", "no flock"])
@pytest.mark.slow
def test_a_lock_keeps_others_out_while_its_holder_lives_and_not_after(tmp_path, monkeypatch, file_system):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if file_system == "no flock":
        monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    waits, path = [], tmp_path / "lock"
    with subprocess.Popen([sys.executable, "-c", HOLDER, path, file_system], stdout=subprocess.PIPE) as holder:

        def outlast_a_lease_then_kill_the_holder(seconds):
            waits.append(seconds)
            assert len(waits) < 600, "the dead holder's lock never lapsed"
            if len(waits) == 45:
                holder.kill()
            locks.time.sleep(seconds)

        try:
            assert holder.stdout.readline() == b"held\n" and locks.is_held(path)
            with locks.locked(path, sleep=outlast_a_lease_then_kill_the_holder):
                assert holder.wait(timeout=5) == -signal.SIGKILL
        finally:
            holder.kill()
    assert not locks.is_held(path)


def test_a_lease_that_nobody_renews_does_not_count_as_held(tmp_path):
    (tmp_path / "lock.lease").touch()
    assert locks.is_held(tmp_path / "lock")
    os.utime(tmp_path / "lock.lease", (0, 0))
    assert not locks.is_held(tmp_path / "lock")
