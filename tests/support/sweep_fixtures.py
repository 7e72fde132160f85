"""Fixtures for tests that run whole sweeps, locally or on a real SLURM."""

import functools
import os

import pytest
from slurm_cluster import Cluster, OwnCluster, why_not_startable
from small_sweeps import Sweep, lacking, obedient


@pytest.fixture
def plain_environment(monkeypatch, tmp_path, no_figures, own_registries):
    monkeypatch.setenv("SHORTCUT_BENCH_CHECKPOINT_SECONDS", "0")
    if not uses_running_cluster():
        monkeypatch.delenv("SHORTCUT_BENCH_CONFIG", raising=False)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def uses_running_cluster():
    return os.environ.get("SHORTCUT_BENCH_TEST_CLUSTER") == "running"


@pytest.fixture
def sweep(tmp_path, plain_environment):
    made = Sweep(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The numbers of the obedient method's sweep over so many seeds, when nothing happens to it."""
    reference = Sweep(tmp_path_factory.mktemp("undisturbed"))

    @functools.cache
    def numbers(seeds):
        assert reference.run(*obedient(seeds), "--set", "local.workers=1") == 0
        return reference.numbers()

    return numbers


@pytest.fixture(scope="session")
def clusters(tmp_path_factory):
    started = {}

    def get(accounting):
        if uses_running_cluster():
            return Cluster()
        if accounting not in started:
            if reason := why_not_startable(accounting):
                lacking(reason)
            started[accounting] = OwnCluster(tmp_path_factory.mktemp("cluster"), accounting)
        return started[accounting]

    yield get
    for cluster in started.values():
        cluster.stop()


@pytest.fixture
def cluster(request, clusters, monkeypatch, plain_environment):
    """Without accounting, unless the test is parametrised with "accounting"."""
    chosen = clusters(getattr(request, "param", "") == "accounting")
    for name, value in chosen.environment.items():
        monkeypatch.setenv(name, value)
    return chosen


@pytest.fixture
def own_cluster(cluster):
    if not isinstance(cluster, OwnCluster):
        pytest.skip("it needs the test cluster's limits, or an administrator's rights")
    return cluster


@pytest.fixture
def on_slurm(tmp_path, cluster):
    made = Sweep(tmp_path, "slurm")
    yield made
    made.close()
    if made.store.sweep_ids():
        made.run("--all", command="cancel")
