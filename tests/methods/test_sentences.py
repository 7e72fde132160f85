"""Zero-shot classification, Orth-Cali and groups from words, on tiny image-text models with random weights."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from grouped_tables import all_records, row_of, sets, write_grouped_table
from PIL import Image
from scipy.optimize import minimize
from tiny_transformers import save_image_text_model

import shortcut_bench as sb
from shortcut_bench.core.errors import RunError
from shortcut_bench.methods import zero_shot
from shortcut_bench.methods.orth_cali import calibrated_projection
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.sentences import sentence_head, values_from_words
from shortcut_bench.suites.planning import Request, make_plan

WORDS, OTHER_WORDS = 'shortcut.words=["a forest", "the sea"]', 'shortcut.words=["land", "water"]'
PROMPTS = '["a red bird", "a black bird"]'
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), dtype=np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_features_meet_sentences_as_in_the_librarys_own_forward(tmp_path, family):
    network, processor, tokenizer = save_image_text_model(tmp_path, family)
    sentences = ("a red bird", "the sea", "water")
    given = processor(list(map(Image.fromarray, PIXELS)), return_tensors="pt")
    output = network(**given, **tokenizer(sentences, padding="max_length", max_length=12, return_tensors="pt"))
    cosines = output.image_embeds @ output.text_embeds.T
    model = resolve_model({"encoder": f"hf:{tmp_path}", "frozen": True}, 8)
    features = kind_of(model).frozen((3, 8, 8))(torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255)
    assert torch.allclose(sentence_head(model, sentences)(features), 100 * cosines, atol=1e-2)
    assert values_from_words(model, features, sentences).tolist() == cosines.argmax(1).tolist()
    with pytest.raises(sb.InputError, match="over the encoder's 12 tokens"):
        sentence_head(model, ("a bird " * 9,))


def test_the_calibrated_projection_minimises_the_papers_loss():
    """|P - P0|^2 + lambda / |S| * the sum of |P z_i - P z_j|^2."""
    random = np.random.default_rng(0)
    spurious, differences = random.normal(size=(2, 5)), random.normal(size=(3, 5))
    orthogonal = np.eye(5) - spurious.T @ np.linalg.inv(spurious @ spurious.T) @ spurious

    def loss(flat):
        projection = flat.reshape(5, 5)
        return ((projection - orthogonal) ** 2).sum() + 7 / 3 * ((differences @ projection.T) ** 2).sum()

    ours = calibrated_projection(torch.tensor(spurious), torch.tensor(differences), 7)
    assert ours.numpy() == pytest.approx(minimize(loss, np.zeros(25)).x.reshape(5, 5), abs=1e-4)


@pytest.mark.slow
def test_rows_of_sentences_are_marked_noted_and_loaded_again(sweep):
    save_image_text_model(sweep.folder / "clip", "CLIP")
    settings = [f"model.encoder=hf:{sweep.folder}/clip", "model.frozen=true", "training.steps=4", WORDS]
    settings += ["training.precision=fp32"]  # as a loaded model runs
    settings += [f"methods.{name}.prompts={PROMPTS}" for name in ("zero_shot", "orth_cali")]
    assert write_grouped_table(sweep).run("--methods", "zero_shot,orth_cali,words+rwg", *sets(*settings)) == 0
    given = [row_of(sweep, name)["given"] for name in ("zero_shot", "orth_cali", "words+rwg")]
    assert given[1:] == ["shortcut_description"] * 2 and given[0] != given[1]
    assert 'model-labelled, by likeness to "a forest", "the sea"' in (sweep.store.folder / "table.md").read_text()
    images = torch.stack([x for x, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]])
    for record in all_records(sweep):
        scores = sb.load_model(sweep.store.folder, record.method)(images).detach().numpy()
        assert scores == pytest.approx(sweep.store.read_predictions(record)["test_test"].scores, abs=1e-2)


@pytest.mark.slow
def test_without_a_text_half_or_sentences_a_row_is_not_applicable(sweep):
    words = ["--methods", "zero_shot,words+rwg", *sets(f"methods.zero_shot.prompts={PROMPTS}")]
    assert write_grouped_table(sweep).run(*words) == 0
    reasons = sorted(record.reason for record in all_records(sweep))
    assert "text half" in reasons[0] and "shortcut.words" in reasons[1]


def planned(*overrides, methods=("naive_class", "zero_shot", "orth_cali", "words+rwg")):
    plan = make_plan(Request(methods=methods, overrides=overrides))
    return plan.variants[0].data_key, {row.name: row.candidates[0] for row in plan.rows}


def test_the_words_change_the_runs_that_declare_them_and_nothing_else():
    (data, rows), (other_data, others) = planned(WORDS), planned(OTHER_WORDS)
    assert data == other_data == planned()[0]
    assert [name for name in rows if rows[name].run_ids != others[name].run_ids] == ["orth_cali", "words+rwg"]
    assert [name for name in rows if "forest" in str(rows[name].config)] == ["orth_cali", "words+rwg"]


@pytest.mark.parametrize("needs", [(), (sb.Need.SHORTCUT_DESCRIPTION,)])
def test_a_plugin_gets_the_words_only_if_it_declares_the_need(own_registries, needs):
    @sb.register("mine")
    class Mine(sb.Method):
        words: tuple[str, ...] = ()
        vars()["needs"] = needs

        def fit(self, task, trainer): ...

    assert planned(WORDS, methods=["mine"])[1]["mine"].config["method"]["words"] == ["a forest", "the sea"] * len(needs)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ('"a forest"', "shortcut.words cannot be"),
        ('["a", " "]', "shortcut.words cannot be"),
        ('["a", "a"]', "two or more"),
    ],
)
def test_words_that_name_no_two_values_are_refused(words, cause):
    with pytest.raises(sb.InputError, match=cause):
        planned(f"shortcut.words={words}")


def test_prompts_in_the_wrong_order_are_refused_with_the_right_one(monkeypatch):
    labels = torch.arange(30) % 3
    task, trainer = SimpleNamespace(n_classes=3, train=sb.Split(torch.zeros(30, 2), labels, 3)), Mock()
    monkeypatch.setattr(zero_shot, "values_from_words", lambda *_: labels)
    assert zero_shot.ZeroShot(("a", "b", "c")).checked_prompts(task, trainer) == ("a", "b", "c")
    monkeypatch.setattr(zero_shot, "values_from_words", lambda *_: (labels + 1) % 3)
    with pytest.raises(RunError, match='better as "b", "c", "a"'):
        zero_shot.ZeroShot(("a", "b", "c")).checked_prompts(task, trainer)
