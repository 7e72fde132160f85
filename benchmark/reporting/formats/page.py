"""report.html: one file that works offline."""

import shlex
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from shortcut_bench.core.folders import without_folder
from shortcut_bench.reporting.figures.charts import Chart, PictureSheet
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, marks, notes, scores
from shortcut_bench.reporting.tables.details import DETAILS, validation_table
from shortcut_bench.reporting.tables.verdict import judge
from shortcut_bench.selection.metrics import METRICS


def to_html(frames: list[Frame], style: Style, figures: Sequence[tuple[Chart, bytes]]) -> str:
    first = frames[0].found
    wide_kinds = PictureSheet | list
    images = [(chart, b64encode(png).decode(), isinstance(chart.content, wide_kinds)) for chart, png in figures]
    versions = {"sweep": {plan.sweep_id for plan in first.sweep.parts}}
    for record in (record for frame in frames for result in frame.found.own_rows for record in result.records):
        for name, value in {"data": record.fingerprint, "commit": record.git_commit, **record.versions}.items():
            versions.setdefault(name, set()).add(value)
    return template(Path(__file__).parent, "page.html").render(
        plan=first.plan,
        parts=[_part(frame, replace(style.for_other_tables(), spread="std")) for frame in frames],
        figures=[image for image in images if not isinstance(image[0].content, PictureSheet)],
        pictures=[image for image in images if isinstance(image[0].content, PictureSheet)],
        private=any(frame.found.info and frame.found.info.private for frame in frames),
        problems=sorted(set(first.reader.archive.problems.values())),
        commands=dict.fromkeys(_commands(first)),
        versions={name: ", ".join(sorted(filter(None, values))) for name, values in versions.items() if any(values)},
    )


def _part(frame: Frame, style: Style) -> dict[str, Any]:
    found, views = frame.found, {}
    if found.split == "test":
        if found.plan.layout == "average_and_worst":
            views[f"Average and worst {found.group_word}"] = scores.average_and_worst_table(frame, style)
        views["Overview"] = scores.overview_table(frame, style)
        for metric in METRICS:
            quoted = style.quoted and any(quote.metric == metric for quote in found.plan.quoted)
            own = replace(style, metric=metric, quoted=quoted)
            views[found.metric_title(metric)] = scores.metric_table(frame, own, with_union=True)
    else:
        views["Validation"] = validation_table(frame, style)
    configs = {result.row.label: result.chosen.candidate.config for result in frame.rows if result.chosen}
    shared = captions.shared_marks([frame])
    return {
        "found": found,
        "setting": captions.setting_text(found.variant.varied),
        "provenance": notes.provenance(frame).text,
        "protocol": captions.protocol([frame]),
        "notes": notes.notes_on(frame),
        "verdict": judge(frame) if found.split == "test" else None,
        "remarks": {result: _remark(result, shared) for result in frame.rows},
        "views": views,
        "details": {title: table for title, make in DETAILS.values() if (table := make(frame, style))},
        "configs": {row: [f"{t}: {captions.value_text(own[t])}" for t in own] for row, own in configs.items()},
    }


def _remark(result: RowResult, shared: list[str]) -> str:
    """What sets the row apart from the others."""
    signs = captions.row_marks(result, shared)
    remarks = {
        captions.given_words(result): result.apart or {marks.VALIDATION_GROUPS, marks.TRAINING_GROUPS} & set(signs),
        "not ranked": result.apart,
        "class-balanced": marks.CLASS_BALANCED in signs,
        "partial": result.status == "partial",
        "verified": result.published,
        marks.SELF_REPORTED: result.is_self_reported,
    }
    return ", ".join(remark for remark, applies in remarks.items() if applies)


def _commands(found: Findings) -> Iterator[str]:
    """For private data, with no path and with none of the values that name the user's files and columns."""
    for plan in (plan for plan in found.sweep.parts if plan.command):
        if found.private:
            words = map(without_folder, takewhile(lambda word: word != "--set", plan.command.split()))
            yield " ".join([*words, *(f"--set {shlex.quote(text)}" for text in notes.shown_settings(plan, True))])
        else:
            yield plan.command
