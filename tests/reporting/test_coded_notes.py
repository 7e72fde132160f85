"""A note with a code has full words and brief ones."""

import re

import pytest
from made_up_records import Model, write_sweep
from report_tools import report

from shortcut_bench.core.notes import Note, codes_of
from shortcut_bench.core.wordings import SUITE_NOTES
from shortcut_bench.suites.names import DEFAULTS


def caption(store):
    assert report(store) == 0
    return re.search(r"\\caption\{(.*)\}\n", (store.folder / "table.tex").read_text())[1]


def test_a_stored_code_decides_the_words_whatever_the_sentence_is(store):
    codes = {"Any words.": Note("leak", {"count": 1204})}
    write_sweep(store, [Model("ours")], 1, 40, info={"warnings": ["Mine.", "Any words."], "codes": codes})
    assert caption(store).endswith("one seed. Mine. Images that leak between splits: 1,204. Quick preset.")


@pytest.mark.parametrize("note", [Note("rotated"), Note("leak", {"other": 1})])
def test_a_warning_with_another_releases_code_or_values_is_printed_as_it_was_stored(store, note):
    info = {"warnings": ["Half {of} it is upside down."], "codes": {"Half {of} it is upside down.": note}}
    write_sweep(store, [Model("ours")], 1, 40, info=info)
    assert caption(store).endswith(r"Half \{of\} it is upside down. Quick preset.")


@pytest.mark.parametrize("rule", ["worst_group", "worst_class"])
def test_tiny_validation_groups_are_in_the_caption_only_if_a_row_chooses_by_them(store, rule):
    codes = codes_of([Note("tiny_validation_groups", {"groups": "a / b (1)"})])
    write_sweep(
        store, [Model("ours", [(1, 1, 1, 1)] * 2, rule=rule)], 1, 40, info={"warnings": [*codes], "codes": codes}
    )
    assert ("validation groups are tiny" in caption(store)) == (rule == "worst_group")


def test_an_old_plans_note_is_printed_in_todays_words(store):
    old = "The VAE methods' defaults were developed with sight of the shifted distributions."
    write_sweep(store, [Model("ours")], 1, 40, notes=[old], codes={old: Note("@vae_defaults")})
    assert "VAE" not in caption(store)
    assert "- We looked at shifted data while choosing" in (store.folder / "table.md").read_text("utf-8")


def test_every_code_that_a_built_in_suite_lists_has_words():
    texts = [file.read_text("utf-8") for file in DEFAULTS.parent.glob("*.toml")]
    texts.append((DEFAULTS.parents[1] / "diagnose/discover/suite.py").read_text("utf-8"))
    assert {code for text in texts for code in re.findall(r'"(@\w+)"', text)} == set(SUITE_NOTES)
