import pytest
from made_up_records import FOOLED, ROBUST, Model, write_sweep

from shortcut_bench.leaderboard import stored
from shortcut_bench.leaderboard.publishing import publish
from shortcut_bench.reporting.results.findings import gather
from shortcut_bench.reporting.results.sweeps import pick_sweep
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.store import Store

TASK = {"training": {"steps": 100, "batch_size": 8}, "network": {"channels": [4]}, "regime": "no_groups"}
DATA = {
    "example_digests": {"train": "a", "validation": "b", "test_anti": "c"},
    "split_digests": {"train": "pixels"},
    "brightness": [100, 60, 140],
}


class Board:
    """A leaderboard of invented runs, in place of the published one."""

    def __init__(self, folder):
        self.folder = folder

    def model(self, name, skills=(ROBUST,), **fields):
        return Model(name, list(skills), **TASK | fields)

    def baselines(self):
        by_groups = {"regime": "validation_groups", "rule": "worst_group"}
        return [
            self.model("naive_class", [FOOLED], label="Naive-Class"),
            self.model("jtt", [FOOLED, (0.8, 0.7, 0.7, 0.8)], validation_skills=[(0.6,) * 4, ROBUST]),
            self.model("lff", [(0.9, 0.68, 0.72, 0.9)]),
            self.model("naive_class_by_groups", [FOOLED, (0.9, 0.5, 0.6, 0.9)], label="Naive-Class", **by_groups),
            self.model("group_dro", needs=("training_groups",), **by_groups),
        ]

    def run(self, results, models, suite="digits_patch", info=(), **fields):
        store = Store(self.folder / results / suite)
        usual = {"seeds": 3, "search": "first_seed", "protocol": 1, "suite_version": 1, "info": DATA | dict(info)}
        write_sweep(store, models, **usual | {"source": {"source": "celeba", "size": 32}} | fields)
        return store

    def publish(self, store):
        archive = Archive([store])
        return publish(gather(archive, pick_sweep(archive, None))[0])


@pytest.fixture
def empty_board(tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr(stored, "FOLDER", tmp_path / "published")
    return Board(tmp_path)


@pytest.fixture
def board(empty_board):
    empty_board.publish(empty_board.run("ours", empty_board.baselines()))
    return empty_board
