"""The full captions, which say what was run, and the words for a row and its setting."""

import json
import re
from collections.abc import Mapping
from typing import Any

from shortcut_bench.core.needs import Need
from shortcut_bench.core.phrases import counted
from shortcut_bench.core.wordings import SHORT_TITLES
from shortcut_bench.reporting.results.findings import NOTHING, Findings, RowResult
from shortcut_bench.reporting.tables.table import Spread
from shortcut_bench.selection.rules import Trial

GIVEN_TITLES = {
    NOTHING: "Given no group labels",
    Need.VALIDATION_GROUPS.value: "Given validation groups",
    Need.TRAINING_GROUPS.value: "Given training groups",
    Need.SHORTCUT_FREE_DATA.value: "Given shortcut-free data (oracle)",
}
_PATH = re.compile(r"""(?<![^\s='"(\[])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^'"\n]*""")


def setting_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def without_paths(text: str) -> str:
    return _PATH.sub("PATH", text)


def without_files(command: str) -> str:
    """For private data: the values of `data.*` keys name the user's files and columns."""
    return without_paths(re.sub(r"""(?<=')(data\.\w+)=[^']*|\b(data\.\w+)=\S*""", r"\1\2=...", command))


def subject(found: Findings) -> str:
    varied = f" ({setting_text(found.variant.varied)})" if found.variant.varied else ""
    return f"{found.plan.title or found.plan.suite}{varied}"


def short_title(found: Findings) -> str:
    """To head a column."""
    title = found.plan.title or found.plan.suite
    varied = {key.removeprefix("shortcut."): value for key, value in found.variant.varied.items()}
    return SHORT_TITLES.get(title, title) + (f" ({setting_text(varied)})" if varied else "")


def data_text(found: Findings) -> str:
    if found.info is None:
        return "data not yet prepared"
    used, named = found.info.images_used, found.info.images_listed
    return f"{used:,} of {named:,} listed images" if named > used else counted(used, found.info.example_word)


def seed_counts(found: Findings, rows: list[RowResult]) -> list[int]:
    """Of the rows that have figures, or else as planned."""
    finished = {len(result.chosen.records) for result in rows if result.chosen}
    return sorted(finished or {len(found.plan.seeds)})


def seeds_text(found: Findings, rows: list[RowResult]) -> str:
    counts = seed_counts(found, rows)
    return counted(counts[0], "seed") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"


def provenance(found: Findings, rows: list[RowResult]) -> str:
    """The part of every caption that says what was run."""
    overrides = [
        f"{override.partition('=')[0]}=..."
        if found.private and override.startswith("data.")
        else without_paths(override)
        for override in found.plan.overrides
    ]
    changes = f" with {'; '.join(overrides)}" if overrides else ""
    published = " The published rows keep their own settings and rules." * found.mixes_own_and_published
    return (
        f"Preset {found.plan.preset}{changes}; {data_text(found)}; {seeds_text(found, rows)}; "
        f"selection rule {found.rule}.{published}"
    )


def spread_text(found: Findings, rows: list[RowResult], spread: Spread, intervals: bool = False) -> str:
    return describe_spread(seed_counts(found, rows), spread, intervals, found.split)


def describe_spread(counts: list[int], spread: Spread, intervals: bool = False, split: str = "test") -> str:
    """`counts` are the rows' numbers of seeds, in rising order."""
    intervals = intervals or spread == "interval"
    if counts == [1]:
        what = "95% intervals and tests" if intervals else "tests"
        luck = f"the luck of the {split} set, and not that of training"
        return f"With one seed, {what} cover {split} sampling only: {luck}."
    text = "Mean ± standard deviation over seeds." if spread == "std" else "Means over seeds."
    if intervals:
        lone = " (only the latter, for a row with one seed)" if counts[0] == 1 else ""
        text += f" The 95% intervals allow for the luck of the seeds and of the {split} set{lone}."
    return text


def given_title(result: RowResult) -> str:
    return GIVEN_TITLES[result.given] + (f" of {result.group_labels} only" if result.group_labels else "")


def given_words(result: RowResult) -> str:
    """For the middle of a sentence. A shortcut's name keeps its capitals."""
    title = given_title(result)
    return title[0].lower() + title[1:]


def label_flags(result: RowResult) -> tuple[str, ...]:
    """For a table in which no heading says what the row was given."""
    return (f"labels of {result.group_labels} only",) * bool(result.group_labels)


def flags(result: RowResult) -> tuple[str, ...]:
    return ("collapsed",) * bool(result.scores.collapsed) + ("partial",) * (result.status == "partial")


def leans_on_balanced_validation(result: RowResult) -> bool:
    """Whether that is the only way in which group labels helped the row."""
    return result.uses_balanced_validation and not result.reads_validation_groups and not result.row.needs


def hole_text(result: RowResult) -> str:
    return result.status if result.status in ("failed", "missing") else "n/a"


def stopped_at(trial: Trial, rule: str) -> list[int]:
    """For each seed that chose a stopping point."""
    stoppings = [record.stopping for record in trial.records if record.stopping]
    return [each.best[rule].step if rule in each.best else each.main_step for each in stoppings]


def choice_text(found: Findings, trial: Trial, rule: str) -> str:
    steps = [f"{step:,}" for step in stopped_at(trial, rule)]
    stop = f"stopping at step {' / '.join(steps)}" if steps else ""
    lone = " (first seed only)" * (len(trial.candidate.run_ids) > trial.expected)
    return (", ".join(filter(None, [setting_text(trial.candidate.varied), stop])) or "one setting") + lone
