"""A note with a code has full words and brief ones, in new results and in those that hold only sentences."""

import re

import msgspec
import pytest
from made_up_records import Model, write_sweep
from report_tools import report

from shortcut_bench.core.notes import Note, as_notes
from shortcut_bench.core.wordings import SUITE_NOTES, Wording
from shortcut_bench.suites.names import DEFAULTS

# Stored results, caches and data keys hold these sentences. If one fails, mend the wording and not the sentence.
RELEASED = {
    "1,204 images are identical to one in another split, which flatters the scores.": (
        "1,204 images leak between splits."
    ),
    "1 images are identical to one in another split, which flatters the scores.": "1 image leaks between splits.",
    "Images that are identical to an earlier one in their split: 7.": "7 images are duplicates.",
    "Images of 16 bits or more that use under a quarter of their range, and so are dark: 12. Set data.white_level: "
    "4095 for 12 bits. Or not.": "12 images are nearly black.",
    "CheXpert is read in part: 6 of its 60 images of pneumonia or of no finding (10%) are missing. A batch is "
    "incomplete.": "CheXpert is read in part.",
    "Files without an image's extension were left out: 2 (.csv, .txt).": "",
    "Rows that repeat an earlier one, and count once: 3.": "",
    "Tiny groups in training: {cat} / patch (3).": "",
    "Tiny groups in a half of validation, so choices by worst group are noisy: a / b (1).": (
        "Some validation groups are tiny."
    ),
    "Tiny groups in testing, so their accuracy is very uncertain: a\nb / c (4).": "Some test groups are tiny.",
    "The data has neither groups nor a shortcut. There is one test distribution, and a group is a class. Name a group "
    "column or add a [shortcut] to measure more.": "A group is a class.",
}


def caption(store):
    assert report(store) == 0
    return re.search(r"\\caption\{(.*)\}\n", (store.folder / "table.tex").read_text())[1]


@pytest.mark.parametrize(("sentence", "brief"), RELEASED.items())
def test_a_sentence_that_was_stored_without_its_code_gets_its_brief_words(sentence, brief):
    (note,) = as_notes([sentence], {})
    assert (str(note), note.brief) == (sentence, brief)


def test_a_stored_code_decides_the_words_whatever_the_sentence_is(store):
    codes = {"Any words.": Note("leak", {"count": 1204})}
    write_sweep(store, [Model("ours")], 1, 40, info={"warnings": ["Mine.", "Any words."], "codes": codes})
    assert caption(store).endswith("one seed. 1,204 images leak between splits. Quick preset. Mine.")


def test_a_warning_with_a_later_releases_code_is_printed_as_it_was_stored(store):
    info = {"warnings": ["Half {of} it is upside down."], "codes": {"Half {of} it is upside down.": Note("rotated")}}
    write_sweep(store, [Model("ours")], 1, 40, info=info)
    assert caption(store).endswith(r"Half \{of\} it is upside down.")


@pytest.mark.parametrize("rule", ["worst_group", "worst_class"])
def test_tiny_validation_groups_are_in_the_caption_only_if_a_row_chooses_by_them(store, rule):
    warning = str(Note("tiny_validation_groups", {"groups": "a / b (1)"}))
    write_sweep(store, [Model("ours", [(1, 1, 1, 1)] * 2, rule=rule)], 1, 40, info={"warnings": [warning]})
    assert ("validation groups are tiny" in caption(store)) == (rule == "worst_group")


def test_an_old_plans_note_is_printed_in_todays_words(store):
    old = "The VAE methods' defaults were developed with sight of the shifted distributions."
    write_sweep(store, [Model("ours")], 1, 40, notes=[old])
    assert "VAE" not in caption(store)
    assert "- We looked at shifted data while choosing" in (store.folder / "table.md").read_text("utf-8")


def test_every_code_that_a_built_in_suite_lists_has_words():
    texts = [file.read_text("utf-8") for file in DEFAULTS.parent.glob("*.toml")]
    texts.append((DEFAULTS.parents[1] / "diagnose/discover/mending.py").read_text("utf-8"))
    assert {code for text in texts for code in re.findall(r'"(@\w+)"', text)} == set(SUITE_NOTES)


def test_a_new_suite_note_is_in_its_plans_and_changes_no_id(monkeypatch):
    from shortcut_bench.core import wordings
    from shortcut_bench.suites.planning import Request, make_plan

    for table in (wordings.SUITE_NOTES, wordings.WORDINGS):
        monkeypatch.setitem(table, "@new", Wording("It is new."))

    def plan(*notes):
        overrides = [f"notes={msgspec.json.encode(notes).decode()}"]
        return make_plan(Request(methods=["majority"], overrides=overrides))

    noted = plan("Mine.", "@new")
    assert (noted.notes, noted.codes) == (["Mine.", "It is new."], {"It is new.": Note("@new")})
    assert noted.sweep_id == plan("Mine.").sweep_id != plan().sweep_id
