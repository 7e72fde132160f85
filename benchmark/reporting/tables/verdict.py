"""The answer in words: which methods resist the shortcut, and how sure that is."""

from dataclasses import dataclass, field

from shortcut_bench.core.phrases import listed
from shortcut_bench.reporting.results.findings import NOTHING, Findings, RowResult
from shortcut_bench.reporting.statistics.comparisons import Comparison
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.tables import captions, footnotes
from shortcut_bench.reporting.tables.gap_table import trade_sentences
from shortcut_bench.reporting.tables.ranking import against_baseline


@dataclass(frozen=True)
class Standing:
    result: RowResult
    worst_group: Estimate
    kind: str
    """`resists`, `helps`, `unproven`, `collapsed`, `baseline` or `oracle`."""

    @property
    def remark(self) -> str:
        """What sets the row apart from a plain, finished one."""
        result = self.result
        given = [] if result.given == NOTHING or result.is_oracle else [captions.given_words(result)]
        return ", ".join(
            given
            + ["class-balanced"] * result.class_balanced
            + ["partial"] * (result.status == "partial")
            + ["published"] * result.published
        )


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    certainty: str
    caveat: str
    standings: list[Standing]
    """The best worst group first."""
    chance: float
    trades: list[str] = field(default_factory=list)
    """With several shortcuts: who narrows one gap and widens another."""


def judge(found: Findings, rows: list[RowResult]) -> Verdict:
    """A method resists if its worst group is shown to be above chance and above any baseline's."""
    key, chance = found.headline, found.chance
    tests = {comparison.first: comparison for comparison in against_baseline(found, rows)}
    scored = sorted((r for r in rows if key in r.scores.cells), key=lambda r: -r.scores.cells[key].mean)
    standings = [_standing(found, r, tests.get(r.row.name)) for r in scored]
    if not standings:
        return Verdict("There are no results yet.", [], "", "", [], chance)
    baseline = found.baseline.row.label if found.baseline else None
    shortcut = "the shortcuts" if found.parts else "the shortcut"

    def of(kind: str) -> list[Standing]:
        return [standing for standing in standings if standing.kind == kind]

    if not (has_groups := found.group_word == "group"):
        headline = "No shortcut was measured, since the data has no groups. Even a high worst class may rest on one."
        if ahead := [_name(standing.result) for standing in of("helps")]:
            headline += f" On the worst class, {listed(ahead)} {'beats' if len(ahead) == 1 else 'beat'} {baseline}."
    elif resisting := [_name(standing.result) for standing in of("resists")]:
        headline = f"{listed(resisting)} {'resists' if len(resisting) == 1 else 'resist'} {shortcut}."
    elif any((standing.worst_group.low or 0) > chance for standing in of("baseline")):
        headline = f"{baseline} is itself above chance on every group, and no method is shown to beat it."
    elif helping := [_name(standing.result) for standing in of("helps")]:
        verb = "beats" if len(helping) == 1 else "beat"
        headline = f"{listed(helping)} {verb} {baseline}, but no method is shown to beat chance on every group."
    else:
        headline = f"No method is shown to resist {shortcut}."
        if best := [s for s in standings if s.kind == "unproven" and s.worst_group.mean > chance][:1]:
            headline += f" On the worst group, the closest is {_figure(best[0])}. More seeds or test images would tell."
    if found.mixes_own_and_published:
        headline = " ".join(_place(own, standings) for own in standings if not own.result.published) or headline
    openings = {
        "resists": f"Worst group above chance ({chance:.0f}){f' and above {baseline}' if baseline else ''}",
        "helps": f"Better than {baseline}" + ", but not shown to beat chance" * has_groups,
        "unproven": f"Not shown to beat {baseline or 'chance'}" if baseline or has_groups else "The worst class",
        "baseline": "The baseline",
        "oracle": "With shortcut-free data",
    }
    details = [f"{opening}: {'; '.join(map(_figure, of(kind)))}." for kind, opening in openings.items() if of(kind)]
    waiting = [r.row.label for r in rows if r.status in ("partial", "failed", "missing")]
    caveat = f"This may change: {listed(waiting)} did not finish every run." if waiting else ""
    certainty = _certainty(found, rows, baseline)
    return Verdict(headline, details, certainty, caveat, standings, chance, trade_sentences(found, rows))


def _standing(found: Findings, result: RowResult, test: Comparison | None) -> Standing:
    worst = result.scores.cells[found.headline]
    ahead = test is not None and test.told_apart and test.difference > 0
    if result.is_oracle or result is found.baseline:
        kind = "oracle" if result.is_oracle else "baseline"
    elif result.scores.collapsed == worst.n:
        kind = "collapsed"
    elif found.group_word == "group" and (worst.low or 0) > found.chance and (ahead or test is None):
        kind = "resists"
    else:
        kind = "helps" if ahead else "unproven"
    return Standing(result, worst, kind)


def _place(own: Standing, standings: list[Standing]) -> str:
    """Of a user's row, among the published ones."""
    peers = [each for each in standings if each.result.privilege == own.result.privilege]
    place = 1 + sum(each.worst_group.mean > own.worst_group.mean for each in peers)
    return (
        f"{own.result.row.label} scores {own.worst_group.mean:.1f} on its worst group, which is number {place} "
        f"of the {len(peers)} rows that were {captions.given_words(own.result)}."
    )


def _name(result: RowResult) -> str:
    return result.row.label + ("" if result.given == NOTHING else f" ({captions.given_words(result)})")


def _figure(standing: Standing) -> str:
    worst = standing.worst_group
    return f"{standing.result.row.label} {worst.mean:.1f} [{worst.low:.1f}, {worst.high:.1f}]"


def _certainty(found: Findings, rows: list[RowResult], baseline: str | None) -> str:
    counts = captions.seed_counts(found, rows)
    author = "Benjamini and Hochberg" if footnotes.correction(found, rows) else "Holm"
    tests = f"These are the table's own tests: paired, with {author}'s correction, at the 5% level. " * bool(baseline)
    if counts == [1]:
        return f"{tests}There is only one seed, and another may rank the methods differently."
    few = " With so few seeds only large differences can show." if counts[0] < 4 else ""
    few += " For a row with one seed, they allow only for the test set's." * (counts[0] == 1)
    return (
        f"{tests}The 95% intervals allow for the luck of {captions.seeds_text(found, rows)} and of the test set.{few}"
    )
