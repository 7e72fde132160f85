"""What each figure shows, as plain data. Nothing here imports matplotlib, so an unchanged figure costs nothing."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.phrases import listed
from shortcut_bench.core.picture import Picture
from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import ALL, Findings, RowResult
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.score_tables import metric_name, shown_rows
from shortcut_bench.reporting.tables.table import Style
from shortcut_bench.store.record import Curve, StageLog

_GROUPS_SHOWN = 6
_GROUPS_COUNTED = 12
_GRID_SIDE = 12


class Series(NamedTuple):
    label: str
    points: list[Estimate | None]


@dataclass(frozen=True)
class Lines:
    x_label: str
    y_label: str
    ticks: list[str]
    positions: list[float]
    series: list[Series]


@dataclass(frozen=True)
class Dots:
    x_label: str
    rows: list[str]
    series: list[Series]


@dataclass(frozen=True)
class Curves:
    panels: list[tuple[str, list[list[tuple[int, float]]]]]
    """A title, and one curve a seed."""
    y_label: str = "Loss"
    marks: list[list[tuple[int, float]]] | None = None
    """For each panel, a point on each curve."""


@dataclass(frozen=True)
class Heatmaps:
    y_label: str
    y_ticks: list[str]
    x_label: str
    x_ticks: list[str]
    panels: dict[str, list[list[float | None]]]
    chosen: tuple[int, int] | None


@dataclass(frozen=True)
class Sheet:
    picture: Picture
    counts: list[list[str]]
    """A table to go under the images, its heading first; or empty."""


@dataclass(frozen=True)
class Chart:
    name: str
    """Of its files."""
    caption: str
    content: Lines | Dots | Curves | Heatmaps | Sheet


def charts(findings: list[Findings], style: Style) -> list[Chart]:
    made = []
    if len(findings) > 1 and findings[0].split == "test":
        # On unequal classes, accuracy alone would hide a method that gives way to the commonest answer.
        made.append(_swept("sweep", findings, style, findings[0].shifted, style.metric or findings[0].plan.metric))
        made.append(_swept("sweep-worst-group", findings, style, ALL, "worst_group_accuracy"))
    for number, found in enumerate(findings, 1):
        # Dozens of published rows would hide the user's.
        scored = [r for r in shown_rows(found, style) if style.methods or not r.published or r is found.baseline]
        rows = [result for result in scored if not result.published]
        own = [_distributions(found, scored, style), _groups(found, scored)] if found.split == "test" else []
        own += [
            *(_grid(result) for result in rows),
            _curves(rows),
            _logged(rows),
            _validation(rows),
            *_sheets(found, rows),
        ]
        suffix, prefix = (f"-{number}", f"{captions.subject(found)}. ") if len(findings) > 1 else ("", "")
        made += [Chart(chart.name + suffix, prefix + chart.caption, chart.content) for chart in own if chart]
    return [chart for chart in made if chart]


def _label(result: RowResult) -> str:
    return result.row.label + "".join(f" ({flag})" for flag in captions.flags(result))


def _distributions(found: Findings, rows: list[RowResult], style: Style) -> Chart | None:
    metric, names = style.metric or found.plan.metric, found.distributions
    series = [Series(_label(r), [r.scores.cells.get((name, metric)) for name in names]) for r in rows]
    if not (series := [one for one in series if any(one.points)]):
        return None
    what = metric_name(metric, found)
    lines = Lines("Test distribution", f"{what} (%)", names, [*map(float, range(len(names)))], series)
    return Chart("distributions", f"Test {what} on each distribution, with 95% intervals.", lines)


def _swept(name: str, findings: list[Findings], style: Style, shifted: str, metric: str) -> Chart | None:
    settings = [list(found.variant.varied.values()) for found in findings]
    numeric = all(len(values) == 1 and isinstance(values[0], int | float) for values in settings)
    positions = [float(values[0] if numeric else at) for at, values in enumerate(settings)]
    order = sorted(range(len(findings)), key=positions.__getitem__)
    series = [
        Series(results[0].row.label, [result.scores.cells.get((shifted, metric)) for result in results])
        for results in zip(*(shown_rows(findings[at], style) for at in order), strict=True)
    ]
    if not (series := [one for one in series if any(one.points)]):
        return None
    ticks, keys = (
        [", ".join(map(captions.value_text, settings[at])) for at in order],
        ", ".join(findings[0].variant.varied),
    )
    what = metric_name(metric, findings[0])
    lines = Lines(keys, f"{what} on {shifted} (%)", ticks, sorted(positions), series)
    return Chart(name, f"Test {what} on {shifted} against {keys}, with 95% intervals.", lines)


def _groups(found: Findings, rows: list[RowResult]) -> Chart | None:
    rows = [result for result in rows if result.scores.groups]
    if found.info is None or all(result.published for result in rows):
        return None
    groups = list(rows[0].scores.groups)
    hardest = sorted(groups, key=lambda group: sum(result.scores.groups[group].mean for result in rows))
    sizes = found.group_sizes(ALL)
    series = [
        Series(
            f"{found.info.class_names[label]}, {found.info.shortcut_names[shortcut]} (n = {sizes[label, shortcut]:,})",
            [result.scores.groups[label, shortcut] for result in rows],
        )
        for label, shortcut in sorted(hardest[:_GROUPS_SHOWN])
    ]
    which = "each group" if len(groups) <= _GROUPS_SHOWN else f"the {_GROUPS_SHOWN} hardest of {len(groups)} groups"
    caption = f"Accuracy on {which}, over all test distributions, with 95% intervals. n counts images, or patients."
    return Chart("groups", caption, Dots("Accuracy (%)", [_label(result) for result in rows], series))


def _curves(rows: list[RowResult]) -> Chart | None:
    panels: dict[str, tuple[str, list[list[tuple[int, float]]]]] = {}
    for result in rows:
        seeds: list[list[StageLog]] = [record.stages for record in result.chosen.records] if result.chosen else []
        for stages in zip(*seeds, strict=False):
            if len(stages[0].curve) > 1:  # A stage that rows share is drawn once.
                panels.setdefault(stages[0].key, (f"{result.row.label}\n{stages[0].name}", [s.curve for s in stages]))
    caption = "Training loss of each stage, one line a seed. The losses differ in kind, so their scales do too."
    return Chart("curves", caption, Curves(list(panels.values()))) if panels else None


def _logged(rows: list[RowResult]) -> Chart | None:
    panels: dict[str, list[Curve]] = {}
    for result in rows:
        for stage in (stage for record in (result.chosen.records if result.chosen else []) for stage in record.stages):
            for name, curve in stage.logged.items():
                panels.setdefault(f"{result.row.label}\n{name}", []).append(curve)
    caption = "The values that the objectives logged in training, one line a seed."
    return Chart("logged", caption, Curves(list(panels.items()), "Value")) if panels else None


def _validation(rows: list[RowResult]) -> Chart | None:
    panels, marks = [], []
    for result in rows:
        stoppings = [record.stopping for record in (result.chosen.records if result.chosen else []) if record.stopping]
        if stoppings := [each for each in stoppings if result.rule in each.best]:
            curves = [[(step, 100 * score) for step, score in each.curves[result.rule]] for each in stoppings]
            panels.append((f"{result.row.label}\n{result.rule}", curves))
            marks.append([(each.best[result.rule].step, 100 * each.best[result.rule].score) for each in stoppings])
    caption = (
        "Validation score of each row's chosen setting along its last stage, one line a seed. Dots mark the stops."
    )
    return Chart("validation", caption, Curves(panels, "Validation score (%)", marks)) if panels else None


def _grid(result: RowResult) -> Chart | None:
    """For a row whose candidates are a full grid over one or two settings."""
    keys = list(result.trials[0].candidate.varied)
    if not result.selects or len(keys) not in (1, 2) or result.chosen is None:
        return None

    def place(varied: dict[str, Any]) -> tuple[str, str]:
        values = [captions.value_text(varied.get(key)) for key in keys]
        return values[0] if len(keys) == 2 else "", values[-1]

    trials = {place(trial.candidate.varied): trial for trial in result.trials}
    ys, xs = (list(dict.fromkeys(side)) for side in zip(*trials, strict=True))
    if len(list(product(ys, xs))) != len(result.trials) or max(len(ys), len(xs)) > _GRID_SIDE:
        return None
    panels = {
        rule: [[None if (score := trials[y, x].score(rule)) is None else 100 * score for x in xs] for y in ys]
        for rule in dict.fromkeys([result.rule, "train_accuracy", "worst_group"])
        if rule in result.chosen.scores
    }
    y, x = place(result.chosen.candidate.varied)
    maps = Heatmaps(keys[0] if len(keys) == 2 else "", ys, keys[-1], xs, panels, (ys.index(y), xs.index(x)))
    caption = f"{result.row.label}'s grid: validation scores in percent. The box marks the choice by {result.rule}."
    return Chart(f"grid_{slug(result.row.name)}", caption, maps)


def _sheets(found: Findings, rows: list[RowResult]) -> list[Chart]:
    if found.info is None or found.private:
        return []
    counts = _counts(found.info)
    made = [
        Chart(slug(picture.name) + (f"_{at + 1}" if at else ""), picture.title, Sheet(picture, [] if at else counts))
        for at, picture in enumerate(found.archive.data_pictures(found.info.fingerprint))
    ]
    shown: dict[tuple[str, bytes], tuple[str, int, Picture, list[str]]] = {}
    for result in rows:
        for record in result.chosen.records[:1] if result.chosen else []:
            pictures = [picture for picture in found.archive.pictures(record) if picture.images.size]
            for at, picture in enumerate(pictures):
                earlier = sum(other.name == picture.name for other in pictures[:at])
                name = f"{slug(picture.name)}_{slug(result.row.name)}" + (f"_{earlier + 1}" if earlier else "")
                key = picture.name, picture.images.tobytes()  # Rows that share a model share its picture.
                shown.setdefault(key, (name, record.seed, picture, []))[-1].append(result.row.label)
    return made + [
        Chart(name, f"{picture.title.rstrip('.')}: {listed(labels)}, seed {seed}.", Sheet(picture, []))
        for name, seed, picture, labels in shown.values()
    ]


def _counts(info: DataInfo) -> list[list[str]]:
    info = info.with_blank_group()
    splits = {"training": "train", "validation": "validation"} | {f"test: {d}": f"test_{d}" for d in info.distributions}
    counts = {title: info.counts[split] for title, split in splits.items() if split in info.counts}
    groups = list(product(enumerate(info.class_names), enumerate(info.shortcut_names)))
    rows = [
        [f"{class_name}, {shortcut_name}", *(f"{table[label][shortcut]:,}" for table in counts.values())]
        for (label, class_name), (shortcut, shortcut_name) in groups[:_GROUPS_COUNTED]
    ]
    more = [[f"and {len(groups) - len(rows):,} more groups"]] if len(groups) > len(rows) else []
    return [["Images in each group", *counts], *rows, *more]
