"""Tables of texts, from the file to a finished model."""

import numpy as np
import pandas as pd
import pytest
import torch
from grouped_tables import all_records, row_of, sets
from tiny_transformers import save_text_model
from toys import ANY_ENCODER

import shortcut_bench as sb
from shortcut_bench.store.store import MODEL
from shortcut_bench.suites.planning import Request, make_plan

pytestmark = pytest.mark.slow

SUITE = """
name = "tiny"
[data]
source = "table"
file = "texts.csv"
text_column = "text"
group_column = "group"
split_column = "split"
[model]
encoder = "hf:./bert"
[local]
workers = 1
"""
FILLERS = ["a", "the", "red", "black", "bird", "film", ","]
FINE_TUNED = ("model.frozen=false", "training.learning_rate=0.02", "training.batch_size=16")


def reviews():
    """`good` or `bad` shows the class, and `land` or `water` the group."""
    random, rows = np.random.default_rng(0), []
    for split, sizes in {"train": (36, 6), "val": (8, 8), "test": (6, 6)}.items():
        for label in (0, 1):
            for group in np.repeat([label, 1 - label], sizes):
                words = [("bad", "good")[label], ("land", "water")[group], *random.choice(FILLERS, 7)]
                rows.append([" ".join(words), " ".join(words[::-1]), label, group, split])
    return pd.DataFrame(rows, columns=["text", "other", "label", "group", "split"])


@pytest.fixture
def texts(sweep, monkeypatch):
    save_text_model(sweep.folder / "bert", {"pooling_mode": "mean"}, spread=0.02)
    sweep.suite.write_text(SUITE)
    reviews().to_csv(sweep.folder / "texts.csv", index=False)
    monkeypatch.chdir(sweep.folder)
    return sweep


def splits_of(sweep, table, file="texts.csv", **settings):
    if table is not None:
        table.to_csv(file, index=False)
    settings = {f"data.{key}": value for key, value in (settings | {"file": file}).items()}
    splits = sb.load_splits(sweep.suite, settings=settings, cache=sweep.results / ".cache")
    return {name: [text for text, _ in split] for name, split in splits.items()}


ODD = [
    '#1 "fan", here',
    "one, two, three\nfour, five, six\nseven, eight, nine",
    "NA",
    "007",
    "---",
    "Ça va  語 🙂",
    "TRUE",
]


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "parquet"])
def test_texts_are_read_as_they_were_written(texts, form):
    table, file = reviews().drop(columns="other"), f"saved.{form}"
    table.loc[: len(ODD) - 1, "text"] = ODD
    if form in ("csv", "tsv"):
        table.to_csv(file, index=False, sep="," if form == "csv" else "\t")
    else:
        table.to_parquet(file) if form == "parquet" else table.to_json(file, orient="records", lines=True)
    assert sorted(splits_of(texts, None, file)["train"]) == sorted(table.query("split == 'train'").text)


def test_two_stray_quotes_do_not_swallow_the_rows_of_a_tab_separated_file(texts):
    lines = reviews().to_csv(index=False, sep="\t").splitlines()
    lines[3], lines[6], lines[-1] = f'"{lines[3]}', lines[6].replace("\t", '"\t', 1), lines[-1] + "\t"
    (texts.folder / "stray.tsv").write_text("\n".join(lines))
    with pytest.raises(sb.InputError, match="line 4: a quote"):
        splits_of(texts, None, "stray.tsv")


def test_a_pair_is_stripped_and_a_column_that_also_ties_rows_keeps_its_spelling(texts):
    table = reviews()
    table.loc[0, ["text", "other"]] = ["Two  spaces.", " 3.0 ."]
    found = splits_of(texts, table, text_column=["text", "other"], patient_column="text", strip=".")
    assert ("Two  spaces", "3.0") in found["train"]


@pytest.mark.parametrize("empty", ["", "   ", None])
def test_an_empty_text_is_refused_by_its_line_and_can_be_dropped(texts, empty):
    table = reviews()
    table.loc[4, "text"] = empty
    with pytest.raises(sb.InputError, match=r"texts.csv, line 6: the 'text' cell is .*no text"):
        splits_of(texts, table)
    assert len(splits_of(texts, table, drop_rows={"text": ""})["train"]) == 83


def test_a_copy_of_a_test_text_leaves_training_whatever_its_case_and_spacing(texts):
    table = reviews()
    table.loc[0, "text"] = table.query("split == 'test'").text.iloc[0].upper().replace(" ", "  ")
    assert table.text[0] not in splits_of(texts, table)["train"]
    assert table.text[0] in splits_of(texts, table, allow_equal_rows=True)["train"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("data.text_column=label", "has the label"),
        ('data.text_column=["text", "other", "group"]', "text_column cannot be"),
        ('data.text_column=["text", "text"]', "name twice"),
        ('data.feature_columns=["group"]', "each say what the examples are"),
        ("shortcut.kind=patch", "drawn on images"),
        ("model.encoder=resnet18", "is for images"),
        ("model=3", "model"),
    ],
)
def test_settings_that_do_not_fit_texts_are_refused(texts, setting, cause):
    with pytest.raises(sb.InputError, match=cause):
        make_plan(Request(str(texts.suite), overrides=[setting]))


def test_each_row_trains_as_suits_its_encoder_unless_the_suite_says_otherwise(texts):
    def training(*overrides):
        overrides = ["methods.rwg.model.frozen=false", "trials=0", *overrides]
        plan = make_plan(Request(str(texts.suite), methods=["naive_class", "rwg"], overrides=overrides))
        return [row.candidates[0].config["training"] for row in plan.rows]

    frozen, tuned = training()
    assert frozen["learning_rate"] > 0.001 > 0.0001 > tuned["learning_rate"] and tuned["epochs"] == 3
    _, tuned = training("training.steps=7", "training.learning_rate=0.5")
    assert (tuned["epochs"], tuned["steps"], tuned["learning_rate"]) == (0, 7, 0.5)


@pytest.mark.parametrize("settings", [("trials=1", "seeds=1"), FINE_TUNED])
def test_a_model_learns_the_class_counts_its_cuts_and_keeps_no_text(texts, settings, capsys):
    table = reviews()
    table.loc[[0, len(table) - 1], "text"] += " , the bird" * 3
    table.to_csv("texts.csv", index=False)
    assert texts.run("--methods", "rwg", *sets(*settings, "training.steps=60")) == 0
    assert float(row_of(texts, "rwg")["mean"]) > 80
    assert "Texts that were cut to 16 tokens: 2 of 140." in (texts.store.folder / "table.md").read_text()
    stored = b"".join(file.read_bytes() for file in texts.store.folder.rglob("*") if file.is_file())
    assert not any(text.encode() in stored for text in table.text)

    model, test = sb.load_model(texts.store.folder, "rwg"), splits_of(texts, None)["test_test"]
    scores = torch.tensor(texts.store.read_predictions(all_records(texts)[0])["test_test"].scores)
    capsys.readouterr()
    assert model.probabilities(test) == pytest.approx(scores.softmax(1).numpy(), abs=1e-3)
    assert "cut to 16 tokens: 1 of 24" in capsys.readouterr().err
    assert model.predict(test[0]) == model.predict(pd.DataFrame({"Text": test}))[:1]
    evaluated = sb.evaluate(model, texts.suite, cache=texts.results / ".cache")
    assert evaluated.loc["all", "worst_group_accuracy"] == pytest.approx(float(row_of(texts, "rwg")["mean"]), abs=0.01)

    (texts.folder / "new.txt").write_text("\n".join(["#good", *test]))
    pd.DataFrame({"text": ["#good", *test]}).to_csv("new.csv", index=False)
    assert texts.run("--method", "rwg", "new.txt", "new.csv", command="predict") == 0
    assert pd.read_csv("scores.csv").p_1.tolist() == pytest.approx(
        [*model.probabilities(["#good", *test])[:, 1]] * 2, abs=1e-4
    )
    assert texts.run("--method", "rwg", command="export") == 2 and "tokenizer" in capsys.readouterr().err


def test_every_method_that_needs_no_pixels_fine_tunes_on_pairs_and_loads_again(texts):
    settings = sets(*FINE_TUNED, "training.steps=4", "training.stops=1", 'data.text_column=["text", "other"]')
    assert texts.run("--methods", ",".join([*ANY_ENCODER, "discover+rwg"]), *settings) == 0
    test = splits_of(texts, None, text_column=["text", "other"])["test_test"]
    for record in all_records(texts):
        if record.status == "done":
            model = sb.load_model(texts.store.run_path(record.fingerprint, record.run_id, MODEL))
            stored = texts.store.read_predictions(record)["test_test"].scores
            assert model(test).detach().numpy() == pytest.approx(stored, abs=1e-3, rel=1e-3), record.method
        else:
            assert "pixels" in record.reason, record.method
    assert {"lisa", "xrm", "cnc", "dpe", "lff"} < {each.method for each in all_records(texts) if each.status == "done"}


class LeansOnWater(torch.nn.Module):
    def forward(self, texts):
        return torch.tensor([1.0 * ("good" in text) + 3.0 * ("water" in text) - 2 for text in texts])


def test_an_audit_gives_a_model_the_texts():
    table = reviews().assign(parity=lambda rows: rows.index % 2)
    scores = LeansOnWater()(table.text).sigmoid().numpy()
    by_model = sb.audit(table, attributes="group,parity", text_column="text", model=LeansOnWater())
    by_scores = sb.audit(table.assign(p=scores), attributes="group,parity", score_column="p")
    assert [each.attribute.name for each in by_model.effects if each.flagged] == ["group"]
    assert by_model.worst_group == by_scores.worst_group.replace("image", "text") != by_scores.worst_group
    with pytest.raises(sb.InputError, match="has texts"):
        sb.discover(table, text_column="text", model=LeansOnWater())
