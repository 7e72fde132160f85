"""A real one-node SLURM cluster for tests, which needs root and Debian's slurm-wlm, munge and iproute2.

Its daemons live in namespaces of their own. The network one has only loopback, so jobs have no network and clusters
do not meet. The mount one has a private /run, which gives every socket its default, short path. The process one ends
every daemon and job at once when its first process exits, which that does when the tests' process is gone.

To try things by hand: `python tests/support/slurm_cluster.py [--accounting]` prints the variables to export.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_ARRAY_SIZE = 2
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CLIENTS = ("sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo", "sacct", "sacctmgr")
_HOME = "/run/cluster"
"""Where the daemons see the cluster's folder. SLURM's configuration cannot hold a path with a space."""

_SLURM_CONF = f"""
ClusterName=tests
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=cred_expire=5
StateSaveLocation={_HOME}/state
SlurmdSpoolDir={_HOME}/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
MessageTimeout=60
MaxArraySize={MAX_ARRAY_SIZE}
GresTypes=gpu,gpumem,shard
NodeName=localhost CPUs=8 RealMemory=64000 Gres=gpu:fake:2,gpumem:40G,shard:4
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
"""
_ACCOUNTING_CONF = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
"""
_DBD_CONF = "DbdHost=localhost\nSlurmUser=root\nStorageType=accounting_storage/mysql\nStorageUser=root\n"

_BOOT = f"""
set -e
mount -t tmpfs tmpfs /run
mkdir -p {_HOME} /run/munge /run/mysqld
mount --bind . {_HOME}
cd {_HOME}
hostname localhost
ip link set lo up
# getaddrinfo finds no IPv4 address at all unless the machine has one besides 127.0.0.1.
ip address add 127.0.0.9/8 dev lo
mknod gpu0 c 1 3
mknod gpu1 c 1 3
patiently() {{ for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; "$@"; }}
listens() {{ ss -Hltn | grep -q ":$1 "; }}
is_idle() {{ sinfo -h -o %T | grep -qx idle; }}

munged --force --key-file={_HOME}/munge.key --log-file={_HOME}/munged.log --seed-file={_HOME}/munged.seed
if [ -e slurmdbd.conf ]; then
    database="--no-defaults --user=root --datadir={_HOME}/db --innodb-log-file-size=4M --innodb-flush-method=nosync"
    mariadb-install-db $database --skip-test-db
    mariadbd $database --skip-networking --socket=/run/mysqld/mysqld.sock &
    patiently mariadb-admin --no-defaults --socket=/run/mysqld/mysqld.sock ping
    slurmdbd -D &
    patiently listens 6819
    sacctmgr -i add cluster tests
fi
slurmctld -D &
patiently listens 6817
slurmd -D &
patiently is_idle
touch ready
read -r _ || true
"""


def why_not_startable(accounting: bool) -> str:
    """Empty if a cluster can be started here."""
    programs = ["slurmctld", "slurmd", "munged", "ip", "ss", "unshare", "nsenter", *_CLIENTS]
    programs += ["slurmdbd", "mariadbd", "mariadb-install-db"] if accounting else []
    if missing := [program for program in programs if not shutil.which(program, path=_PATH)]:
        return f"a test cluster needs {', '.join(missing)}"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "a test cluster needs root, to make namespaces"
    return ""


class Cluster:
    """`environment` holds the variables under which SLURM's commands reach it."""

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self.environment = environment or {}

    def __call__(self, *command: str) -> str:
        done = subprocess.run(command, env=os.environ | self.environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def stop(self) -> None:
        """A cluster that was already running is left so."""


class OwnCluster(Cluster):
    def __init__(self, folder: Path, accounting: bool = False) -> None:
        super().__init__({"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "SLURM_CONF": str(folder / "slurm.conf")})
        files = {
            "slurm.conf": _SLURM_CONF + (_ACCOUNTING_CONF if accounting else ""),
            "gres.conf": f"Name=gpu Type=fake File={_HOME}/gpu[0-1]\nName=gpumem Count=40G\nName=shard Count=4\n",
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",  # The v2 plugin wants systemd, even when nothing uses it.
            "munge.key": os.urandom(64).hex(),
        } | ({"slurmdbd.conf": _DBD_CONF} if accounting else {})
        for name in ("bin", "state", "spool"):
            (folder / name).mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o600)
        namespaces = ["--net", "--uts", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
        with (folder / "cluster.log").open("w") as log:
            self._process = subprocess.Popen(
                ["unshare", *namespaces, "bash", "-c", _BOOT],
                cwd=folder,
                env={"PATH": _PATH, "SLURM_CONF": f"{_HOME}/slurm.conf"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        while not (folder / "ready").exists():
            if self._process.poll() is not None:
                raise RuntimeError(f"the cluster did not start:\n{(folder / 'cluster.log').read_text()[-3000:]}")
            time.sleep(0.05)
        for client in _CLIENTS:
            self._write_client(folder / "bin" / client)

    def _write_client(self, path: Path) -> None:
        """It does not set SLURM_CONF, so code that loses that variable fails here as it would on a real cluster."""
        real = shlex.quote(shutil.which(path.name, path=_PATH) or path.name)
        path.write_text(
            "#!/bin/sh\n"
            ': "${SLURM_CONF:?is not set}"\n'
            f'[ -d {_HOME} ] && exec {real} "$@"\n'
            f'exec nsenter --target {self._process.pid} --net --uts --mount env --chdir="$PWD" {real} "$@"\n'
        )
        path.chmod(0o755)

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait(timeout=120)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        cluster = OwnCluster(Path(temporary), "--accounting" in sys.argv)
        try:
            print("export", *(f"{name}={shlex.quote(value)}" for name, value in cluster.environment.items()))
            print("# Press Enter to stop the cluster.", flush=True)
            sys.stdin.readline()
        finally:
            cluster.stop()
