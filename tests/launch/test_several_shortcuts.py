"""Several shortcuts from the suite file to the report, and rows that have the labels of only one."""

import tomllib
from dataclasses import dataclass

import numpy as np
import pytest
from small_sweeps import Sweep

import shortcut_bench
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import Need
from shortcut_bench.methods.group_dro import GroupDro
from shortcut_bench.methods.shared.method import register
from shortcut_bench.suites.planning import Request, make_plan

SUITE = """
name = "tiny"
extends = "two_shortcuts"
[data]
size = 8
train_size = 256
eval_copies = 1
[shortcut.patch]
box = [0, 0, 0.125, 0.125]
[model]
channels = [4]
head_width = 8
[training]
steps = 4
stops = 2
batch_size = 16
[local]
workers = 1
[rows.spy_patch]
method = "spy"
group_labels = "patch"
refit = [false, true]
"""


def planned(*overrides, methods=("group_dro", "group_dro_colour", "group_dro_patch")):
    return make_plan(Request("two_shortcuts", methods=methods, overrides=overrides))


@pytest.mark.slow
def test_a_row_trains_and_chooses_with_the_labels_of_one_shortcut(tmp_path, own_registries, no_figures):
    @register("spy")
    @dataclass(frozen=True)
    class Spy(GroupDro):
        needs = (Need.TRAINING_GROUPS, Need.VALIDATION_GROUPS)
        refit: bool = False
        refit_on_both = property(lambda self: self.refit)

        def fit(self, task, trainer):
            # To a file, since this runs in a worker.
            for split in (task.train, task.group_validation):
                np.savez(tmp_path / f"{len(split)}.npz", split.images, split.labels, split.groups, split.n_shortcuts)
            return super().fit(task, trainer)

    sweep = Sweep(tmp_path)
    sweep.suite.write_text(SUITE)
    results = shortcut_bench.run(sweep.suite, methods=["spy_patch"], results=sweep.results, device="cpu")
    handed = [list(np.load(file).values()) for file in tmp_path.glob("*.npz")]
    assert len(handed) == 3  # Training, one half, and both.
    for images, labels, groups, n_shortcuts in handed:
        has_patch, is_green = images[:, 2, 0, 0] == 255, images[:, 1].any(axis=(1, 2))
        assert n_shortcuts == 2 and np.array_equal(groups, 2 * labels + has_patch)
        assert np.mean(is_green == labels) > 0.9

    record = sweep.records()["spy_patch", 0]
    seen = sweep.store.read_predictions(record)
    assert [len(np.unique(seen[name].shortcuts)) for name in ("validation", "group_select", "test_neutral")] == [
        2,
        2,
        4,
    ]
    assert set(results.group_labels) == {"patch"} and results.query("metric == 'gap'").n.tolist() == [1, 1, 1]
    chosen = sweep.store.folder / "chosen.toml"
    assert tomllib.loads(chosen.read_text())["shortcut"]["order"] == ["colour", "patch"]
    assert make_plan(Request(str(chosen))).rows[0].candidates[0].run_ids[0] in {
        candidate.run_ids[0]
        for candidate in make_plan(Request(str(sweep.suite), methods=["spy_patch"])).rows[0].candidates
    }


def test_the_labels_enter_a_runs_id_by_position():
    def ids(plan):
        return [row.candidates[0].run_ids[0] for row in plan.rows]

    both, colour, patch = ids(planned())
    assert len({both, colour, patch}) == 3
    assert ids(planned("shortcut.order=[patch,colour]")) == [both, patch, colour]
    assert ids(planned("methods.group_dro.group_labels=patch")) == [patch] * 3


def test_set_and_grids_reach_into_each_shortcut():
    plan = planned("shortcut.patch.kind=mark", "shortcut.patch.strength=[0.5,1]", "shortcut.colour.probability=0.7")
    assert [variant.varied for variant in plan.variants] == [{"shortcut.patch.strength": s} for s in (0.5, 1)]
    tables = [variant.shortcut for variant in plan.variants]
    assert [(table["patch"]["strength"], table["colour"]["probability"]) for table in tables] == [(0.5, 0.7), (1, 0.7)]
    assert len({variant.data_key for variant in plan.variants}) == 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rows.group_dro_colour.group_labels=color", "Did you mean colour"),
        ("shortcut.kind=patch", "does not have several"),
        ("shortcut.patch.probability=[0.5,2]", "shortcut.patch.probability cannot be 2"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(override, message):
    with pytest.raises(InputError, match=message):
        planned(override)
