"""A user's features, Datasets and partly labelled groups, from the suite to the exported model, and their curves."""

import numpy as np
import pandas as pd
import pytest
import tomli_w
import torch
from grouped_tables import all_records, sets
from PIL import Image
from small_sets import prepared, refusal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import shortcut_bench as sb
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.curves import curves_of

pytestmark = pytest.mark.slow

ARRAY = {"source": "table", "file": "t.csv", "features": "x.npy", "group_column": "group", "split_column": "split"}
COLUMNS = ARRAY | {"features": None, "feature_columns": ["core", "cue", "job"]}
BRIEF = sets("training.steps=50", "training.stops=2", "local.workers=1")


def write_rows(folder, count=600):
    """The cue is clearer than the core, on another scale, and agrees with the label in 95% of the training rows."""
    random, at = np.random.default_rng(0), np.arange(count)
    label, split = at % 2, np.array(["train", "val", "test"])[at * 3 // count]
    group = label ^ (random.random(count) < np.where(split == "train", 0.05, 0.5))
    x = np.column_stack([(label + random.normal(0, 0.2, count)) / 1000, 5000 + 1000 * group])
    np.save(folder / "x.npy", np.asfortranarray(x))
    table = pd.DataFrame({"label": label, "group": group, "split": split, "core": x[:, 0], "cue": x[:, 1]})
    table = table.assign(job=np.where(at == count - 1, "new", np.where(at % 3, "b", "a")))
    table.to_csv(folder / "t.csv", index=False)
    return table, x


def suite_of(sweep, data):
    sweep.suite.write_text(tomli_w.dumps({"data": {key: value for key, value in data.items() if value}}))
    return sweep


def figure(sweep, method, distribution="all", metric="worst_group_accuracy"):
    return (
        sb.load_results(sweep.store.folder)
        .set_index(["method", "distribution", "metric"])
        .loc[method, distribution, metric]
    )


def in_table_order(examples):
    return examples.images[:][np.argsort(examples.image_ids)]


def test_each_row_keeps_its_own_features_when_others_are_left_out(tmp_path):
    table, x = write_rows(tmp_path)
    train = prepared(tmp_path, ARRAY | {"keep_rows": {"job": "a"}}).splits["train"]
    assert np.array_equal(in_table_order(train), x[(table.job == "a") & (table.split == "train")].astype(np.float32))


def test_arrays_go_with_their_own_splits_files_or_are_refused(tmp_path):
    table, x = write_rows(tmp_path)
    splits = ("train", "test", "val")
    for name in splits:
        table[table.split == name].to_csv(tmp_path / f"{name}_rows.csv")
        np.save(tmp_path / f"{name}_x", x[table.split == name])
    data = ARRAY | {"split_column": None, "file": "*_rows.csv"}
    for features in ([f"{name}_x.npy" for name in splits], {name: f"{name}_x.npy" for name in splits}):
        test = prepared(tmp_path, data | {"features": features}).splits["test_test"]
        assert np.array_equal(in_table_order(test), x[400:].astype(np.float32))
    assert "not clear which rows" in refusal(tmp_path, data)


@pytest.mark.parametrize("blank", ["NA", -1])
def test_the_usual_marks_for_no_group_are_blank(tmp_path, blank):
    table, _ = write_rows(tmp_path)
    table.assign(group=table.group.astype(object).mask(table.split == "train", blank)).to_csv(tmp_path / "t.csv")
    assert prepared(tmp_path, ARRAY | {"allow_blank_groups": True}).info.ungrouped == {"train": [100, 100]}


def test_a_vaes_loss_does_not_depend_on_the_arrays_units():
    def loss(scale):
        torch.manual_seed(0)
        vae = Networks(ModelSettings(), (1,), 2, preprocessing={"features": 1, "mean": [scale], "scale": [scale]}).vae(
            2
        )
        posterior = vae.encode(x := scale * torch.rand(4, 1))
        return vae.loss(x, posterior, posterior.mean, 1)

    assert torch.allclose(loss(1.0), loss(1000.0))


@pytest.mark.parametrize("file", ["t.csv", "commas.csv", "t.parquet", "t.jsonl"])
def test_columns_are_standardised_and_one_hot_by_the_training_rows_alone(tmp_path, file):
    table, x = write_rows(tmp_path)
    table.to_csv(tmp_path / "commas.csv", sep=";", decimal=",", float_format="%.12f")
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True, double_precision=15)
    test = in_table_order(prepared(tmp_path, COLUMNS | {"file": file}).splits["test_test"])
    expected = np.column_stack([(x - x[:200].mean(0)) / x[:200].std(0), table.job == "a", table.job == "b"])
    assert test == pytest.approx(expected[400:], abs=1e-5)


def test_a_column_may_hold_vectors_or_codes(tmp_path):
    table, x = write_rows(tmp_path)
    table.assign(vector=list(x)).to_parquet(tmp_path / "t.parquet")
    keys = {"file": "t.parquet", "feature_columns": ["vector", "cue"], "category_columns": ["cue"]}
    train = in_table_order(prepared(tmp_path, COLUMNS | keys).splits["train"])
    assert train[:, :2].std(0) == pytest.approx([1, 1]) and np.array_equal(train[:, 3], table.group[:200])


@pytest.mark.parametrize(
    ("keys", "cell", "cause"),
    [
        (COLUMNS, "", "t.csv, line 7: the 'core' cell is empty, which is not a finite number.\nFill it in"),
        (COLUMNS, "inf", "line 7: the 'core' cell is 'inf'"),
        (COLUMNS, "unknown", "data.category_columns"),
        (COLUMNS | {"feature_columns": ["few"]}, "about 2", "line 7: the 'few' cell is 'about 2'"),
        (COLUMNS | {"feature_columns": ["core", "Label"]}, "1", "has the label"),
        (ARRAY, "1", "x.npy: row 5, column 1 (counting from 0) is nan"),
        (ARRAY | {"features": "short.npy"}, "1", "has 599 rows, and its table has 600"),
        (ARRAY | {"features": "objects.npy"}, "1", "not a .npy file of plain numbers"),
    ],
)
def test_a_bad_feature_is_refused_by_its_row(tmp_path, keys, cell, cause):
    table, x = write_rows(tmp_path)
    spoilt = table[["core", "group"]].astype(str).set_axis(["core", "few"], axis=1)
    spoilt.loc[5] = cell
    table.assign(**spoilt).to_csv(tmp_path / "t.csv")
    x[5, 1] = np.nan
    for name, array in {"x": x, "short": x[1:], "objects": x.astype(object)}.items():
        np.save(tmp_path / name, array)
    assert cause in refusal(tmp_path, keys)
    assert "drawn on images" in refusal(tmp_path, ARRAY, {"kind": "patch"})


@pytest.mark.parametrize(("data", "file"), [(ARRAY, "x.npy"), (COLUMNS, "t.csv")])
def test_features_are_trained_on_predicted_from_and_exported(sweep, data, file):
    write_rows(sweep.folder)
    assert suite_of(sweep, data).run("--methods", "naive_class,rwg,masktune,shallow_first", *BRIEF) == 0
    assert figure(sweep, "rwg")["mean"] > 90 and figure(sweep, "shallow_first").status == "not_applicable"

    row = ["--method", "rwg", "--out"]
    assert sweep.run(str(sweep.folder / file), *row, str(sweep.folder / "p.csv"), command="predict") == 0
    assert sweep.run(*row, str(sweep.folder / "m.pt2"), command="export") == 0
    scores = pd.read_csv(sweep.folder / "p.csv")[400:]
    assert 100 * (scores.prediction == scores.row % 2).mean() == pytest.approx(
        figure(sweep, "rwg", "test", "accuracy")["mean"]
    )
    features = torch.stack([x for x, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]])
    exported = torch.export.load(sweep.folder / "m.pt2").module()(features).softmax(1)[:, 1]
    assert sorted(exported.tolist()) == pytest.approx(sorted(scores.p_1), abs=1e-4)


def test_groups_for_a_few_rows_serve_dfr_and_the_figures_by_group(sweep):
    table, _ = write_rows(sweep.folder)
    known = (table.split != "train") & (table.index % 200 < 80)
    # The test rows without a group have the wrong label, so they would show in any group that took them in.
    table["label"] ^= (table.split == "test") & ~known
    table.assign(group=table.group.where(known)).to_csv(sweep.folder / "t.csv")
    suite_of(sweep, ARRAY | {"allow_blank_groups": True})
    assert sweep.run("--methods", "naive_class,dfr,group_dro,self,invariant", *BRIEF) == 0
    text = (sweep.store.folder / "table.md").read_text()
    assert "80 of 200 in testing" in text and "it needs every training row's group, and 200 have none" in text
    assert figure(sweep, "group_dro").status == "not_applicable" and figure(sweep, "dfr").status == "done"

    answers = sb.load_model(sweep.store.folder, "naive_class").predict(sweep.folder / "x.npy")
    right = (table.label.astype(str) == answers)[400:]
    assert figure(sweep, "naive_class", "test", "accuracy")["mean"] == pytest.approx(100 * right.mean())
    worst = right[known].groupby([table.label, table.group]).mean().min()
    assert figure(sweep, "naive_class")["mean"] == pytest.approx(100 * worst)


def test_with_groups_in_the_test_rows_alone_nothing_is_chosen_by_group(sweep):
    table, _ = write_rows(sweep.folder)
    table.assign(group=table.group.where(table.split == "test")).to_csv(sweep.folder / "t.csv")
    assert suite_of(sweep, ARRAY | {"allow_blank_groups": True}).run("--methods", "naive_class,dfr", *BRIEF) == 0
    assert (figure(sweep, "naive_class").rule, figure(sweep, "dfr").status) == ("worst_class", "not_applicable")


def run_on(sweep, make, **splits):
    data = {
        name: [(make(at), at % 2, at // 2 % 2) for at in range(first, first + 24)] for name, first in splits.items()
    }
    settings = {"training.steps": 5, "model.channels": [2], "local.workers": 1}
    return sb.run(data=data, methods="naive_class", settings=settings, results=sweep.results)


def test_datasets_of_tensors_and_of_pil_images_are_the_same_data_and_train_once(sweep):
    pixels = np.random.default_rng(0).integers(0, 256, (72, 8, 8, 3), dtype=np.uint8)
    for make in (lambda at: Image.fromarray(pixels[at]), lambda at: torch.tensor(pixels[at]).permute(2, 0, 1) / 255):
        assert "done" in set(run_on(sweep, make, train=0, val=24, test=48).status)
    assert len(list(sweep.results.glob("my_data/runs/*/*.json"))) == 1
    assert sb.load_model(sweep.results / "my_data", "naive_class").image_shape == (3, 8, 8)
    run_on(sweep, lambda at: torch.tensor([at, 1.0]), train=0, val=24, test=48)
    assert sb.load_model(sweep.results / "my_data", "naive_class").image_shape == (2,)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda at: torch.full((3, 8, 8), 1.0 - at), r"data\['train'\]\[2\].*\nIt was probably normalised"),
        (lambda at: torch.zeros(3 + at), "unlike the first"),
        (lambda at: torch.zeros(1, 64), "a vector one axis"),
        (lambda at: "cat.png", "no image and no vector"),
    ],
)
def test_a_bad_example_is_refused_by_its_index(sweep, make, cause):
    with pytest.raises(sb.InputError, match=cause):
        run_on(sweep, make, train=0)


def test_the_curves_file_and_tensorboard_hold_the_records_curves_and_change_no_result(sweep):
    write_rows(sweep.folder)
    assert suite_of(sweep, ARRAY).run("--methods", "jtt", *BRIEF, "--log", "tensorboard") == 0
    (record,), numbers = all_records(sweep), sweep.numbers()
    curves = pd.read_csv(sweep.store.folder / "curves.csv").groupby(["stage", "name"])
    assert list(curves.get_group(("CrossEntropy 2", "loss")).value) == [value for _, value in record.stages[1].curve]
    assert list(curves.get_group(("CrossEntropy 2", "validation/worst_group")).step) == [12, 50]

    (folder,) = sweep.store.folder.glob("tensorboard/jtt/*")
    events = EventAccumulator(str(folder)).Reload()
    for stage, own in curves_of(record):
        for name, curve in own.items():
            assert np.allclose(
                [(each.step, each.value) for each in events.Scalars(f"{stage}/{name}")], curve, rtol=1e-4, atol=1e-5
            )
    assert sweep.run("--methods", "jtt", *BRIEF, "--rerun", "all") == 0 and sweep.numbers() == numbers
