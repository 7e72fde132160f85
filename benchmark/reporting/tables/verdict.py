"""The answer in words: which methods beat the baseline, which resist the shortcut, and how sure that is."""

from dataclasses import dataclass, field

from shortcut_bench.core.phrases import listed
from shortcut_bench.reporting.results.findings import NOTHING, Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.statistics.comparisons import Comparison
from shortcut_bench.reporting.statistics.estimates import Estimate, Key
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.table import interval_text


@dataclass(frozen=True)
class Standing:
    result: RowResult
    worst_group: Estimate
    kind: str
    """`resists`, `helps`, `unproven`, `collapsed`, `baseline`, `oracle` or `apart`."""
    ahead_on: list[Key]
    """Where a test puts it above the baseline."""

    def __str__(self) -> str:
        text = f"{self.result.row.label} {self.worst_group.mean:.1f} {interval_text(self.worst_group, 1)}"
        is_by_accuracy = self.ahead_on and self.ahead_on[0][1] == "accuracy"
        return f"{text}, ahead on ‘{self.ahead_on[0][0]}’" if is_by_accuracy else text


@dataclass(frozen=True)
class Verdict:
    headline: str
    lead: str = ""
    """By how much the best method beats the baseline."""
    caveat: str = ""
    details: list[str] = field(default_factory=list)
    trades: list[str] = field(default_factory=list)
    certainty: str = ""
    standings: list[Standing] = field(default_factory=list)
    """The best worst group first, and unranked rows last."""


def judge(frame: Frame) -> Verdict:
    """A method beats the baseline if its worst group is higher, and a test confirms that or its accuracy on the most
    shifted distribution. It resists if its worst group is also shown to be above chance."""
    found, key = frame.found, frame.found.headline
    scored = [result for result in frame.rows if key in result.scores.cells]
    scored.sort(key=lambda result: (result.apart, -result.scores.cells[key].mean))
    tests = {each: frame.against_baseline(each) for each in frame.verdict_keys}
    if not (standings := [_standing(found, result, tests) for result in scored]):
        return Verdict("There are no results yet.")
    baseline = found.baseline.row.label if found.baseline else ""
    openings = {
        "resists": f"Worst group above chance ({found.chance:.0f}){baseline and f', and better than {baseline}'}",
        "helps": f"Better than {baseline}{', but not shown to beat chance' if found.has_groups else ''}",
        "unproven": f"Not shown to beat {baseline or 'chance'}" if baseline or found.has_groups else "The worst class",
        "baseline": "The baseline",
        "oracle": "With shortcut-free data",
    }
    kinds = {kind: [standing for standing in standings if standing.kind == kind] for kind in openings}
    details = [f"{openings[kind]}: {'; '.join(map(str, own))}." for kind, own in kinds.items() if own]
    headline = _headline(found, kinds)
    if len(found.own_rows) < len(found.rows):
        headline = " ".join(_place(own, standings) for own in standings if not own.result.published) or headline
    lead = next((_lead(found, standing) for standing in standings if standing.ahead_on), "")
    waiting = [result.row.label for result in frame.rows if not result.is_complete]
    caveat = f"This may change: {listed(waiting)} did not finish every run." if waiting else ""
    return Verdict(headline, lead, caveat, details, _trades(frame), _certainty(frame), standings)


def _standing(found: Findings, result: RowResult, families: dict[Key, dict[str, Comparison]]) -> Standing:
    worst = result.scores.cells[found.headline]
    tests = {key: family[result.row.name] for key, family in families.items() if result.row.name in family}
    is_higher = found.headline in tests and tests[found.headline].difference > 0
    ahead_on = [key for key, test in tests.items() if is_higher and test.told_apart and test.difference > 0]
    if result is found.baseline_for(result) or not result.competes:
        kind = "oracle" if result.is_oracle else "apart" if result.apart else "baseline"
    elif result.scores.collapsed == worst.n:
        kind, ahead_on = "collapsed", []
    elif found.has_groups and (worst.low or 0) > found.chance and (ahead_on or found.baseline is None):
        kind = "resists"
    else:
        kind = "helps" if ahead_on else "unproven"
    return Standing(result, worst, kind, ahead_on)


def _headline(found: Findings, kinds: dict[str, list[Standing]]) -> str:
    baseline, shortcut = found.baseline, "the shortcuts" if found.parts else "the shortcut"
    name = baseline.row.label if baseline else ""

    def those_who(kind: str, verb: str) -> str:
        """What they were given is said only where the baseline had something else."""
        usual = captions.given_title(baseline) if baseline else captions.GIVEN_TITLES[NOTHING]
        rows = [standing.result for standing in kinds[kind]]
        names = [
            r.row.label if captions.given_title(r) == usual else f"{r.row.label} ({captions.given_words(r)})"
            for r in rows
        ]
        return f"{listed(names)} {verb}" if len(names) > 1 else f"{names[0]} {verb}s"

    if not found.has_groups:
        text = "No shortcut was measured, since the data has no groups. Even a high worst class may rest on one."
        return f"{text} On the worst class, {those_who('helps', 'beat')} {name}." if kinds["helps"] else text
    if kinds["resists"]:
        return f"{those_who('resists', 'resist')} {shortcut}."
    if baseline and (baseline.scores.cells[found.headline].low or 0) > found.chance:
        others = those_who("helps", "beat") if kinds["helps"] else "no method is shown to beat"
        return f"{name} is itself above chance on every group, and {others} it."
    if kinds["helps"]:
        return f"{those_who('helps', 'beat')} {name}, but no method is shown to beat chance on every group."
    text, cure = f"No method is shown to resist {shortcut}.", "More seeds or test examples would tell."
    if above := [each.result.row.label for each in kinds["unproven"] if (each.worst_group.low or 0) > found.chance]:
        return f"Every group is above chance for {listed(above)}, but no method is shown to beat {name}. {cure}"
    closest = next((each for each in kinds["unproven"] if each.worst_group.mean > found.chance), None)
    return f"{text} On the worst group, the closest is {closest}. {cure}" if closest else text


def _lead(found: Findings, best: Standing) -> str:
    baseline = found.baseline_for(best.result)
    assert baseline
    own, other = best.result.scores.cells, baseline.scores.cells

    def on(key: Key) -> str:
        place = f"the worst {found.group_word}" if key == found.headline else f"‘{key[0]}’"
        return f"on {place} ({own[key].mean:.1f} against {other[key].mean:.1f})"

    text = f"{best.result.row.label} beats {baseline.row.label} {listed(map(on, best.ahead_on))}."
    return text if found.headline in best.ahead_on else f"{text} Its lead {on(found.headline)} is not significant."


def _place(own: Standing, standings: list[Standing]) -> str:
    """Of a user's row, among the published ones."""
    if own.result.differs:
        return f"{own.result.row.label} scores {own.worst_group.mean:.1f} on its worst group, and is not ranked."
    peers = [each for each in standings if each.result.privilege == own.result.privilege]
    place = 1 + sum(each.worst_group.mean > own.worst_group.mean for each in peers)
    return (
        f"{own.result.row.label} scores {own.worst_group.mean:.1f} on its worst group, which is number {place} "
        f"of the {len(peers)} rows that were {captions.given_words(own.result)}."
    )


def _trades(frame: Frame) -> list[str]:
    """Empty for one shortcut, or if no row could be compared."""
    if not any(map(frame.against_baseline, gaps.gap_keys(frame.found.parts))):
        return []

    def figures(result: RowResult, baseline: RowResult, change: int) -> str:
        before, after, changed = baseline.scores.cells, result.scores.cells, frame.changed_gaps(result, change)
        return listed(f"{name} ({before[key].mean:z.1f} to {after[key].mean:z.1f})" for name, key in changed.items())

    return [
        f"{result.row.label} trades shortcuts: beside {baseline.row.label}, it narrows the gap for "
        f"{figures(result, baseline, 1)} and widens that for {figures(result, baseline, -1)}."
        for result in filter(frame.trades, frame.rows)
        if (baseline := frame.found.baseline_for(result))
    ] or ["No method is shown to narrow one shortcut's gap while it widens another's."]


def _certainty(frame: Frame) -> str:
    counts, author = captions.seed_counts([frame]), "Benjamini and Hochberg" if frame.bounds_false_share else "Holm"
    tests = f"The tests are paired, with {author}'s correction, at the 5% level. " if frame.found.baseline else ""
    if len({frame.found.baseline_for(result) for result in frame.rows}) > 1:
        tests += "A row that was given groups is tested against the baseline that they selected. "
    if counts == [1]:
        return f"{tests}There is only one seed, and another may rank the methods differently."
    text = f"{tests}The 95% intervals allow for the luck of {captions.seeds_text([frame])} and of the test set."
    return f"{text} With so few seeds only large differences can show." if counts[0] < 4 else text
