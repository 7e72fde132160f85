"""report.html: one file that works offline."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from shortcut_bench.reporting.figures.charts import Chart, Curves, Sheet
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.reporting.results.findings import Findings
from shortcut_bench.reporting.tables import captions, detail_tables
from shortcut_bench.reporting.tables.gap_table import gaps_table
from shortcut_bench.reporting.tables.score_tables import (
    average_and_worst_table,
    metric_table,
    overview_table,
    shown_rows,
)
from shortcut_bench.reporting.tables.table import Style, unarranged
from shortcut_bench.reporting.tables.verdict import judge
from shortcut_bench.selection.metrics import METRICS


def to_html(findings: list[Findings], style: Style, figures: Sequence[tuple[Chart, bytes]]) -> str:
    first, style = findings[0], unarranged(style)
    images = [
        {
            "caption": chart.caption,
            "png": base64.b64encode(png).decode(),
            "is_picture": isinstance(chart.content, Sheet),
            "is_wide": isinstance(chart.content, Sheet | Curves),
        }
        for chart, png in figures
    ]
    return template(Path(__file__).parent, "page.html").render(
        plan=first.plan,
        parts=[_part(found, style) for found in findings],
        figures=[image for image in images if not image["is_picture"]],
        pictures=[image for image in images if image["is_picture"]],
        private=any(found.info and found.info.private for found in findings),
        problems=sorted(set(first.archive.problems.values())),
        commands=_commands(findings),
        versions=_versions(findings),
    )


def _part(found: Findings, style: Style) -> dict[str, Any]:
    rows = shown_rows(found, style)
    details = {
        "Leakage": detail_tables.leakage_table(found, style),
        "Inferred groups": detail_tables.group_match_table(found, style),
        "Chosen settings": detail_tables.settings_table(found, style),
        "Cost": detail_tables.cost_table(found, style),
    }
    if found.split == "test":
        unquoted = replace(style, quoted=False, spread="std")
        views = {"Overview": overview_table(found, unquoted)}
        if found.plan.layout == "average_and_worst":
            views = {f"Average and worst {found.group_word}": average_and_worst_table(found, unquoted)} | views
        for metric in METRICS:
            quoted = any(quote.metric == metric for quote in found.plan.quoted) and style.quoted
            own = replace(unquoted, metric=metric, quoted=quoted)
            views[found.metric_title(metric)] = metric_table(found, own, with_union=True)
        details = {"Selection rules": detail_tables.rules_table(found, style)} | details
    else:
        views = {"Validation": detail_tables.validation_table(found, style)}
    configs = {
        result.row.label: [
            captions.without_paths(f"{table}: {json.dumps(values, ensure_ascii=False)}")
            for table, values in result.chosen.candidate.config.items()
        ]
        for result in rows
        if result.chosen
    }
    return {
        "setting": captions.setting_text(found.variant.varied),
        "provenance": captions.provenance(found, rows),
        "verdict": judge(found, rows) if found.split == "test" else None,
        "group": found.group_word,
        "views": views,
        "gaps": gaps_table(found, replace(style, spread="std")),
        "details": {title: table for title, table in details.items() if table},
        "configs": configs,
    }


def _commands(findings: list[Findings]) -> list[str]:
    first = findings[0]
    commands = list(dict.fromkeys(plan.command for plan in first.sweep.parts if plan.command))
    return [captions.without_files(command) for command in commands] if any(f.private for f in findings) else commands


def _versions(findings: list[Findings]) -> dict[str, str]:
    seen: dict[str, set[str]] = {"sweep": {plan.sweep_id for plan in findings[0].sweep.parts}}
    for found in findings:
        for record in (record for result in found.own_rows for trial in result.trials for record in trial.records):
            for name, value in {"data": record.fingerprint, "commit": record.git_commit, **record.versions}.items():
                if value:
                    seen.setdefault(name, set()).add(value)
    return {name: ", ".join(sorted(values)) for name, values in seen.items()}
