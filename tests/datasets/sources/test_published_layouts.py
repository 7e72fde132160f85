"""The suites whose files we cannot hold, on stand-ins that are written as their authors' code writes them."""

import re
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rich.console import Console

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.datasets.overview import describe
from shortcut_bench.datasets.preparation import prepare, resolve
from shortcut_bench.suites.loading import load_suite

NEVER_READ = ["civilcomments", "metashift", "multinli_full", "urbancars"]
IDENTITIES = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]
RANDOM = np.random.default_rng(0)


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_image(path):
    Image.fromarray(RANDOM.integers(0, 256, (8, 8, 3), np.uint8)).save(made(path))


def prepared(suite, root, *settings):
    loaded, folder = load_suite(suite, "paper", settings, root)
    return prepare(*resolve(loaded.data, loaded.shortcut, folder), root, root / "cache").info


def training_rows(suite, root, info, **settings):
    """Each training example's class and group, by name."""
    train = sb.load_splits(suite, data_root=root, cache=root / "cache", preset="paper", settings=settings)["train"]
    return {
        text: (train.classes[y], info.shortcut_names[g]) for (text, y), g in zip(train, train.shortcuts, strict=True)
    }


def differences(info):
    return " ".join(warning for warning in info.warnings if "published set" in warning)


def test_civilcomments_cuts_toxicity_and_any_of_eight_identities_at_a_half(tmp_path):
    rows, expected = [], {}
    for split, toxicity, identity, share in product(("train", "val", "test"), (0.49, 0.5), IDENTITIES, (0.4, 0.5)):
        text = f'Comment {len(rows)}, "quoted".\n\nOne, two'
        marks = dict.fromkeys(IDENTITIES, 0.3) | {identity: share, "asian": 1.0}
        rows.append({"id": len(rows), "comment_text": text, "split": split, "toxicity": toxicity, **marks})
        if split == "train":
            expected[text] = ("toxic" if toxicity == 0.5 else "not toxic", f"{'an' if share == 0.5 else 'no'} identity")
    pd.DataFrame(rows).to_csv(made(tmp_path / "civilcomments/all_data_with_identities.csv"))
    info = prepared("civilcomments", tmp_path)
    assert training_rows("civilcomments", tmp_path, info) == expected
    assert "train has 32, not 269,038; val has 32, not 45,180; test has 32, not 133,782" in differences(info)


@pytest.fixture
def multinli(tmp_path):
    """The hub and group_DRO number the classes differently, and group_DRO's index skips the unlabelled pairs."""
    names = ["entailment", "neutral", "contradiction"]
    table = pd.DataFrame(product(range(4), range(3), range(3), (0, 1)), columns=["turn", "split", "label", "negation"])
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    table["premise"], table["hypothesis"] = (
        [f"Premise {at // 3}." for at in table.index],
        table.index.map("It is {}.".format),
    )
    for name, rows in {
        "train": table[:50],
        "validation_matched": table[50:60],
        "validation_mismatched": table[60:],
    }.items():
        file = made(tmp_path / f"multinli/data/{name}-00000-of-00001.parquet")
        rows[["premise", "hypothesis", "label"]].to_parquet(file, index=False)
    metadata = {"gold_label": (table.label + 1) % 3, "sentence2_has_negation": table.negation, "split": table.split}
    pd.DataFrame(metadata).set_axis(table.index * 2).to_csv(tmp_path / "multinli/data/metadata_random.csv")
    return {
        (row.premise, row.hypothesis): (names[row.label], ("no negation", "negation")[row.negation])
        for row in table.query("split == 0").itertuples()
    }


def test_the_full_multinli_takes_its_splits_and_groups_from_group_dros_metadata(tmp_path, multinli):
    info = prepared("multinli_full", tmp_path)
    assert training_rows("multinli_full", tmp_path, info) == multinli
    assert "train has 24, not 206,175; val has 24, not 82,462; test has 24, not 123,712" in differences(info)


@pytest.mark.parametrize("change", [lambda rows: rows[1:], lambda rows: rows[::-1]])
def test_pairs_that_do_not_line_up_with_the_metadata_are_refused(tmp_path, multinli, change):
    file = tmp_path / "multinli/data/train-00000-of-00001.parquet"
    change(pd.read_parquet(file)).to_parquet(file, index=False)
    with pytest.raises(sb.InputError, match="do not match"):
        prepared("multinli_full", tmp_path)


def test_metashift_pools_the_four_folders_that_subpopbench_does(tmp_path):
    sizes = {"train/cat/cat(indoor)": 40, "train/dog/dog(outdoor)": 60, "test/cat/cat(outdoor)": 20}
    sizes |= {"test/dog/dog(indoor)": 40, "train/cat/cat(outdoor)": 3, "test/dog/dog(outdoor)": 3}
    for folder, size in sizes.items():
        for number in range(size):
            write_image(tmp_path / "metashift/MetaShift-Cat-Dog-indoor-outdoor" / folder / f"{number}.jpg")
    info = prepared("metashift", tmp_path, "data.size=8")
    assert (info.class_names, info.shortcut_names) == (["cat", "dog"], ["indoor", "outdoor"])
    assert info.counts["train"] == (0.65 * np.array([[40, 20], [40, 60]])).round().tolist()
    assert "all has 160, not 3,499" in differences(info)


def test_urbancars_takes_both_shortcuts_from_the_folders_names_and_skips_the_masks(tmp_path):
    for split, rate in (("train", 0.95), ("val", 0.5), ("test", 0.5)):
        for car, place, thing in product(("urban", "country"), repeat=3):
            folder = f"urbancars/bg-{rate}_co_occur_obj-{rate}/{split}/obj-{car}_bg-{place}_co_occur_obj-{thing}"
            size = 2 + (split == "train") * (4 * (place == car) + 2 * (thing == car))
            for number, ending in product(range(size), (".jpg", "_mask.png", "_co_occur_obj_mask.png")):
                write_image(tmp_path / folder / f"{number:03d}{ending}")
    info = prepared("urbancars", tmp_path, "data.size=8")
    assert info.class_names == ["urban", "country"] and [part.name for part in info.parts] == ["background", "object"]
    assert info.counts["train"] == [[8, 6, 4, 2], [2, 4, 6, 8]]
    assert "train has 40, not 8,000; val has 16, not 1,000; test has 16, not 1,000" in differences(info)


def test_an_imdb_review_is_the_original_if_it_comes_first_in_its_pair(tmp_path, capsys):
    for at, name in enumerate(("train", "dev", "test")):
        rows = [
            [
                ("Negative", "Positive")[(pair + edit) % 2],
                f"{name} {pair} {('original', 'edited')[edit]}",
                100 * at + pair,
            ]
            for pair, edit in product(range(16), (0, 1))
        ]
        file = made(tmp_path / f"imdb_counterfactual/combined/paired/{name}_paired.tsv")
        pd.DataFrame(rows, columns=["Sentiment", "Text", "batch_id"]).to_csv(file, sep="\t", index=False)
    sizes = "data.expected_rows={train = 32, val = 32, test = 32}"
    info = prepared("imdb_counterfactual", tmp_path, "shortcut.probability=0.8", sizes)
    found = training_rows("imdb_counterfactual", tmp_path, info, **{"shortcut.probability": 0.8})
    assert all(text.endswith(group) for text, (_, group) in found.items())
    assert Counter(group for _, group in found.values()) == {"original": 16, "edited": 4}
    Console(width=200).print(describe(info))
    printed = capsys.readouterr().out
    assert "texts; of up to 17 bytes" in printed and "as many rows as its authors give" in printed


def test_list_and_a_run_say_which_suites_have_never_read_the_real_files(tmp_path, capsys, plain_environment):
    assert main(["list"]) == 0
    listed = " ".join(capsys.readouterr().out.split())
    assert re.findall(r"(\w+) has never read the real files", listed) == NEVER_READ
    # It comes before the error, since that may be ours.
    words = [
        "--suite",
        "urbancars",
        "--set",
        "model.weights=''",
        "--data-root",
        tmp_path,
        "--results",
        tmp_path / "out",
    ]
    assert main(list(map(str, words))) == 2
    assert "urbancars has never read the real files" in capsys.readouterr().err
