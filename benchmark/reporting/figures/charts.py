"""What each figure shows, as plain data. Nothing here imports matplotlib, so an unchanged figure costs nothing."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.phrases import listed
from shortcut_bench.core.picture import Picture
from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.results.scoring import ALL, WORST_GROUP
from shortcut_bench.reporting.statistics.estimates import Estimate, Key
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.captions import metric_name, subject, value_text
from shortcut_bench.reporting.tables.marks import SELF_REPORTED
from shortcut_bench.store.record import Curve

_GROUPS_SHOWN = 6
_GROUPS_COUNTED = 12
_GRID_SIDE = 12
_VALIDATION_SCORE = "Validation score (%)"
Point = tuple[Any, float]


class Intervals(NamedTuple):
    ticks: list[str]
    series: list[tuple[str, list[Estimate | None]]]
    positions: list[float] | None
    """Of the ticks along the x axis. Without them, the ticks go down the page."""


class Panel(NamedTuple):
    title: str
    curves: list[Curve]
    marks: tuple[Point, ...] = ()
    dots: tuple[Point, ...] = ()


class Heatmaps(NamedTuple):
    y_ticks: list[str]
    x_ticks: list[str]
    panels: dict[str, list[list[float | None]]]
    chosen: tuple[int, int]


class PictureSheet(NamedTuple):
    picture: Picture
    counts: list[list[str]]
    """A table to go under the images, its heading first; or empty."""


class Chart(NamedTuple):
    name: str
    """Of its files."""
    caption: str
    content: Intervals | list[Panel] | Heatmaps | PictureSheet
    x_label: str = ""
    y_label: str = ""

    @property
    def formats(self) -> list[str]:
        return ["png"] if isinstance(self.content, PictureSheet) else ["png", "pdf"]


def charts(frames: list[Frame], style: Style) -> list[Chart]:
    first, made = frames[0].found, list[Chart]()
    if len(frames) > 1 and first.split == "test":
        # On unequal classes, accuracy alone would hide a method that gives way to the commonest answer.
        made += _swept("sweep", frames, style, (first.shifted, style.metric or first.plan.metric))
        made += _swept("sweep-worst-group", frames, style, (ALL, WORST_GROUP))
    for number, frame in enumerate(frames, 1):
        found, baseline = frame.found, frame.found.baseline
        # Dozens of published rows would hide the user's.
        scored = [result for result in frame.rows if style.methods or not result.published or result is baseline]
        rows = [result for result in scored if not result.published]
        own = [*_distributions(found, scored, style), *_groups(found, scored)]
        own += [
            *(chart for result in (scored if style.methods else rows) for chart in _search(result, style)),
            *_curves(rows),
            *_sheets(found, rows),
        ]
        suffix, prefix = (f"-{number}", f"{subject(found)}. ") if len(frames) > 1 else ("", "")
        made += [chart._replace(name=chart.name + suffix, caption=prefix + chart.caption) for chart in own]
    return made


def _label(result: RowResult) -> str:
    flags = {"collapsed": result.scores.collapsed, "partial": result.status == "partial"}
    flags[SELF_REPORTED] = result.is_self_reported
    return result.row.label + "".join(f" ({flag})" for flag, applies in flags.items() if applies)


def _distributions(found: Findings, rows: list[RowResult], style: Style) -> Iterator[Chart]:
    metric, names = style.metric or found.plan.metric, found.distributions
    series = [(_label(result), [result.scores.cells.get((name, metric)) for name in names]) for result in rows]
    if series := [(label, points) for label, points in series if any(points)]:
        lines = Intervals([style.column_labels.get(name, name) for name in names], series, [*range(len(names))])
        caption = f"Test {metric_name(metric, found)} on each distribution, with 95% intervals."
        yield Chart("distributions", caption, lines, "Test distribution", f"{found.metric_title(metric)} (%)")


def _swept(name: str, frames: list[Frame], style: Style, key: Key) -> Iterator[Chart]:
    found, settings = frames[0].found, [list(frame.found.variant.varied.values()) for frame in frames]
    numeric = all(len(values) == 1 and isinstance(values[0], int | float) for values in settings)
    positions = [float(values[0] if numeric else at) for at, values in enumerate(settings)]
    order = sorted(range(len(frames)), key=positions.__getitem__)
    series = [(r.row.label, [frames[at].column(key)[r.row.name].estimate for at in order]) for r in frames[0].rows]
    if series := [(label, points) for label, points in series if any(points)]:
        lines = Intervals([", ".join(map(value_text, settings[at])) for at in order], series, sorted(positions))
        swept = ", ".join(style.setting_labels.get(setting, setting) for setting in found.variant.varied)
        caption = f"Test {metric_name(key[1], found)} on {key[0]} against {swept}, with 95% intervals."
        yield Chart(name, caption, lines, swept, f"{found.metric_title(key[1])} on {key[0]} (%)")


def _groups(found: Findings, rows: list[RowResult]) -> Iterator[Chart]:
    rows, info = [result for result in rows if result.scores.groups], found.info
    if info and (sizes := next(filter(None, (result.scores.group_sizes for result in rows)), None)):
        hardest = sorted(sizes, key=lambda group: sum(result.scores.groups[group].mean for result in rows))
        series: list[tuple[str, list[Estimate | None]]] = []
        for label, shortcut in sorted(hardest[:_GROUPS_SHOWN]):
            name = f"{info.class_names[label]}, {info.shortcut_names[shortcut]} (n = {sizes[label, shortcut]:,})"
            series.append((name, [result.scores.groups[label, shortcut] for result in rows]))
        which = "each group" if len(sizes) <= _GROUPS_SHOWN else f"the {_GROUPS_SHOWN} hardest of {len(sizes)} groups"
        caption = f"Accuracy on {which}, over all test distributions, with 95% intervals. n counts images, or patients."
        yield Chart("groups", caption, Intervals(list(map(_label, rows)), series, None), "Accuracy (%)")


def _curves(rows: list[RowResult]) -> Iterator[Chart]:
    losses: dict[str, Panel] = {}
    logged: dict[str, Panel] = {}
    validation = []
    for result in rows:
        label, rule, records = result.row.label, result.rule, result.chosen_records
        for seeds in zip(*(record.stages for record in records), strict=False):
            if len(seeds[0].curve) > 1:  # A stage that rows share is drawn once.
                losses.setdefault(seeds[0].key, Panel(f"{label}\n{seeds[0].name}", [stage.curve for stage in seeds]))
            for name, curve in (each for stage in seeds for each in stage.logged.items()):
                logged.setdefault(f"{label}\n{name}", Panel(f"{label}\n{name}", [])).curves.append(curve)
        if stoppings := [record.stopping for record in records if record.stopping and rule in record.stopping.best]:
            curves = [[(step, 100 * score) for step, score in each.curves[rule]] for each in stoppings]
            stops = tuple((each.best[rule].step, 100 * each.best[rule].score) for each in stoppings)
            validation.append(Panel(f"{label}\n{rule}", curves, stops))
    for name, what, y_label, panels in [
        ("curves", "Training loss of each stage, each on its own scale", "Loss", list(losses.values())),
        ("logged", "The values that the objectives logged in training", "Value", list(logged.values())),
        ("validation", "Validation score at each checkpoint, with a dot at the choice", _VALIDATION_SCORE, validation),
    ]:
        if panels:
            yield Chart(name, f"{what}, one line a seed.", panels, "Step", y_label)


def _search(result: RowResult, style: Style) -> Iterator[Chart]:
    """A full grid over one or two settings is a heat map. Any other search has a panel for each setting."""
    keys, chosen, rule = list(result.trials[0].candidate.varied), result.chosen, result.rule
    if not keys or len(result.trials) == 1 or chosen is None:
        return
    labels, name = [style.setting_labels.get(key, key) for key in keys], slug(result.row.name)

    def place(varied: dict[str, Any]) -> tuple[str, str]:
        return value_text(varied.get(keys[0])) if len(keys) == 2 else "", value_text(varied.get(keys[-1]))

    trials = {place(trial.candidate.varied): trial for trial in result.trials}
    ys, xs = (list(dict.fromkeys(side)) for side in zip(*trials, strict=True))
    if is_grid := len(keys) <= 2 and len(ys) * len(xs) == len(result.trials) and max(len(ys), len(xs)) <= _GRID_SIDE:
        maps = {
            each: [[None if (score := trials[y, x].score(each)) is None else 100 * score for x in xs] for y in ys]
            for each in dict.fromkeys([rule, "train_accuracy", "worst_group"])
            if each in chosen.scores
        }
        y, x = place(chosen.candidate.varied)
        caption = f"{result.row.label}'s grid: validation scores in percent. The box marks the choice by {rule}."
        heatmaps = Heatmaps(ys, xs, maps, (ys.index(y), xs.index(x)))
        yield Chart(f"grid_{name}", caption, heatmaps, labels[-1], labels[0] if len(keys) == 2 else "")
    if result.row.ranges or not is_grid:
        panels = []
        for key, label in zip(keys, labels, strict=True):
            scored = [trial for trial in result.trials if rule in trial.scores]
            dots = [(trial.candidate.varied.get(key), 100 * (trial.score(rule) or 0)) for trial in scored]
            if not all(type(value) in (int, float) for value, _ in dots):
                dots = [(value_text(value), score) for value, score in dots]
            choice = dots[scored.index(chosen)]
            panels.append(Panel(f"{label}\nchosen: {value_text(choice[0])}", [], (choice,), tuple(dots)))
        caption = f"{result.row.label}'s search: each candidate's score by {rule}. The large dot is the choice."
        caption += " An axis that spans a factor of ten is logarithmic."
        yield Chart(f"search_{name}", caption, panels, "", _VALIDATION_SCORE)


def _sheets(found: Findings, rows: list[RowResult]) -> Iterator[Chart]:
    if found.info is None or found.private:
        return
    for at, picture in enumerate(found.reader.archive.data_pictures(found.info.fingerprint)):
        sheet = PictureSheet(picture, [] if at else _counts(found.info))
        yield Chart(slug(picture.name) + (f"_{at + 1}" if at else ""), picture.title, sheet)
    shown: dict[tuple[str, bytes], tuple[str, int, Picture, list[str]]] = {}
    for result, record in ((each, first) for each in rows for first in each.chosen_records[:1]):
        pictures = [picture for picture in found.reader.archive.pictures(record) if picture.images.size]
        for at, picture in enumerate(pictures):
            earlier = sum(other.name == picture.name for other in pictures[:at])
            name = f"{slug(picture.name)}_{slug(result.row.name)}" + (f"_{earlier + 1}" if earlier else "")
            key = picture.name, picture.images.tobytes()  # Rows that share a model share its picture.
            shown.setdefault(key, (name, record.seed, picture, []))[-1].append(result.row.label)
    for name, seed, picture, labels in shown.values():
        yield Chart(name, f"{picture.title.rstrip('.')}: {listed(labels)}, seed {seed}.", PictureSheet(picture, []))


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
