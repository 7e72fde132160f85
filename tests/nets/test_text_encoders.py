"""Text encoders, against transformers on one text at a time, where there is no padding."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from small_sweeps import lacking
from tiny_transformers import VOCABULARY, save_text_model

import shortcut_bench as sb
from shortcut_bench.core.texts import MOST_BYTES, packed, unpacked
from shortcut_bench.nets import hub_texts
from shortcut_bench.nets.features.cache import image_key
from shortcut_bench.nets.hub_files import find_folder
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model

RANDOM = np.random.default_rng(0)
TEXTS = [" ".join(RANDOM.choice(VOCABULARY[5:], length)) for length in (3, 25, 1, 9, 14, 15, 2)]
MEAN = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}


def kind(folder, **table):
    return kind_of(resolve_model({"encoder": f"hf:{folder}", "frozen": True} | table, None, for_texts=True))


def vectors(encoder, *columns):
    with torch.no_grad():
        return encoder.eval()(torch.from_numpy(packed(list(zip(*columns, strict=True)))))


def tokens_of(parts, *texts, most=16):
    network, tokenizer = parts
    return network(**tokenizer(*texts, truncation=True, max_length=most, return_tensors="pt")).last_hidden_state[0]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(*[st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1)] * 2), min_size=1))
def test_packed_texts_come_back_and_their_keys_ignore_the_padding(pairs):
    assert unpacked(packed(pairs)) == pairs
    assert image_key(packed(pairs)[0]) == image_key(packed(pairs[:1], MOST_BYTES)[0])


def test_a_text_that_is_cut_inside_a_letter_loses_that_letter():
    assert unpacked(packed([["語" * MOST_BYTES]])) == [("語" * (MOST_BYTES // 3),)]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (MEAN, lambda tokens: tokens.mean(0)),
        ({"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}, lambda tokens: tokens[0]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.amax(0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
    ],
)
@pytest.mark.slow
def test_a_frozen_encoder_cuts_pools_and_normalises_as_its_files_say(tmp_path, monkeypatch, pooling, pool):
    monkeypatch.setitem(hub_texts._TOKENS_AT_ONCE, "cpu", 48)
    parts = save_text_model(tmp_path, pooling)
    expected = F.normalize(torch.stack([pool(tokens_of(parts, text)) for text in TEXTS]))
    assert torch.allclose(vectors(kind(tmp_path).frozen(()), TEXTS), expected, atol=1e-5)


def test_a_plain_bert_takes_the_mean_over_all_its_positions(tmp_path):
    parts, long = save_text_model(tmp_path), " ".join(TEXTS)
    assert kind(tmp_path).model.max_tokens == 32
    assert torch.allclose(
        vectors(kind(tmp_path).frozen(()), [long])[0], tokens_of(parts, long, most=32).mean(0), atol=1e-5
    )


def test_a_pair_is_two_vectors_when_frozen_and_one_sequence_when_fine_tuned(tmp_path):
    parts, others = save_text_model(tmp_path, MEAN), TEXTS[::-1]
    frozen = kind(tmp_path).frozen(())
    u, v = vectors(frozen, TEXTS), vectors(frozen, others)
    assert torch.allclose(vectors(frozen, TEXTS, others), torch.cat([u, v, (u - v).abs(), u * v], 1), atol=1e-5)
    expected = torch.stack([tokens_of(parts, *pair).mean(0) for pair in zip(TEXTS, others, strict=True)])
    assert torch.allclose(vectors(kind(tmp_path, frozen=False).trainable(())[0], TEXTS, others), expected, atol=1e-5)


def test_cut_texts_are_counted_as_the_encoder_reads_them(tmp_path):
    """Each word is a token. One text has room for 14 of them, and a pair for 13."""
    save_text_model(tmp_path, MEAN)
    count = kind(tmp_path).tokeniser().count_cut
    assert count([[text] for text in [*TEXTS, "a" + " " * MOST_BYTES + "bird"]], True) == 3
    pairs = [[text, "a red bird on the sea"] for text in TEXTS]
    assert (count(pairs, True), count(pairs, False)) == (2, 4)


def test_the_pooling_and_the_length_tell_features_apart(tmp_path):
    save_text_model(tmp_path, MEAN)
    first, shorter = kind(tmp_path), kind(tmp_path, max_tokens=8)
    save_text_model(tmp_path, {"pooling_mode": "cls"})
    assert first.model.contents != kind(tmp_path).model.contents and first.architecture() != shorter.architecture()


@pytest.mark.parametrize(
    ("files", "table", "cause"),
    [
        ({"modules": ("Transformer", "Pooling", "Dense")}, {}, "ends in Dense"),
        ({"pooling": {"pooling_mode": "weightedmean"}}, {}, "ends in weightedmean"),
        ({}, {"max_tokens": 33}, "between 8 and 32"),
        ({}, {"encoder": "resnet18"}, "is for images"),
    ],
)
def test_what_would_give_other_vectors_is_refused(tmp_path, files, table, cause):
    save_text_model(tmp_path, **{"pooling": MEAN} | files)
    with pytest.raises(sb.InputError, match=cause):
        kind(tmp_path, **table)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    save_text_model(tmp_path)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(sb.InputError, match="does not encode texts"):
        kind(tmp_path)


def test_a_cache_with_only_the_weights_gets_the_files_that_say_how_to_pool(tmp_path, monkeypatch):
    names = ["config.json", "model.safetensors", "modules.json", "1_Pooling/config.json"]
    for name in names[:2]:
        (tmp_path / name).touch()
    fetched = []
    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: names)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, name, **__: fetched.append(name) or tmp_path / name
    )
    find_folder("hf:some/model", download=True, wanted="modules.json")
    assert set(fetched) == set(names)


@pytest.mark.slow
@pytest.mark.network
def test_minilm_gives_the_vectors_of_its_model_cards_recipe(monkeypatch):
    import transformers

    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    try:
        ours = kind("sentence-transformers/all-MiniLM-L6-v2")
    except sb.InputError:
        lacking("Hugging Face cannot be reached")
    folder, texts = find_folder(ours.name, download=False), ["Ça ne m'a pas plu.", "It was long. " * 99]
    parts = transformers.AutoModel.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    expected = F.normalize(torch.stack([tokens_of(parts, text, most=256).mean(0) for text in texts]))
    assert torch.allclose(vectors(ours.frozen(()), texts), expected, atol=1e-5)
