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

fcntl.flock = refuse
if sys.argv[2] == "another node":
    socket.gethostname = lambda: "another-node"  # So that its death cannot be told from its process id.
from shortcut_bench.store.cache import locks
locks.LEASE_SECONDS = 3.0
with locks.locked(Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.mark.slow
def test_a_lock_keeps_others_out_while_its_holder_lives_and_not_after(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    waits, path = [], tmp_path / "lock"
    with subprocess.Popen([sys.executable, "-c", HOLDER, path, "another node"], stdout=subprocess.PIPE) as holder:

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


@pytest.mark.slow
def test_a_lock_counts_as_held_until_its_holder_dies_here_or_stops_renewing_it_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    for node in ("this node", "another node"):
        with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / node, node], stdout=subprocess.PIPE) as holder:
            held = holder.stdout.readline() == b"held\n" and locks.is_held(tmp_path / node)
            holder.kill()
        assert held and locks.is_held(tmp_path / node) == (node == "another node")
    os.utime(tmp_path / "another node.lease", (0, 0))
    assert not locks.is_held(tmp_path / "another node")
