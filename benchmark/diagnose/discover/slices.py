"""Testing each rule on the images that it was not fitted on, and choosing those to show."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import hypergeom
from torch import Tensor

from shortcut_bench.diagnose.discover.rules import Rule, Searched, rules_among
from shortcut_bench.diagnose.discover.views import OWN
from shortcut_bench.reporting.statistics.comparisons import LEVEL
from shortcut_bench.reporting.statistics.sampling import Strata, lower_bound, upper_bound

LEAST_DROP, MOST_LOOKS, _FEWEST_IMAGES = 0.1, 4, 5


@dataclass(frozen=True, eq=False)
class Slice:
    rule: Rule
    label: int
    members: np.ndarray
    """Positions among the searched images."""
    accuracy: float
    low: float
    high: float
    accuracy_elsewhere: float
    """In the rest of its class."""
    flagged: bool

    @property
    def excess_mistakes(self) -> float:
        return len(self.members) * (self.accuracy_elsewhere - self.accuracy)


def find_slices(searched: Searched, advance: Callable[[], None] = lambda: None) -> tuple[list[Slice], bool]:
    """Take the best rule, set its flagged slices aside, and look again. With none flagged, the closest rule's.

    The second is true if nothing was flagged, and yet the model's own features set its mistakes clearly apart.
    """
    found: list[Slice] = []
    left = torch.ones_like(searched.right)
    for _ in range(MOST_LOOKS):
        rules = list(rules_among(searched, left))
        tests = sum(len(searched.labels[rule.among].unique()) for rule in rules)
        tried = [slices for rule in rules if (slices := _slices_of(searched, rule, LEVEL / tests))]
        advance()
        passed = [slices for slices in tried if any(each.flagged for each in slices)]
        if not (flagged := _trusted(passed)):
            closest = max((slices for slices in tried if slices[0].rule.view != OWN), key=_explained, default=[])
            return found or closest, not found and any(slices[0].rule.is_clear for slices in passed)
        found += (best := _best(flagged))
        if not best[0].rule.is_clear:
            break
        left = left.index_fill(0, torch.from_numpy(np.concatenate([s.members for s in best if s.flagged])), False)
    return found, False


def shared_rules(found: list[Slice]) -> list[Rule]:
    """Those that some class fails on, and whose values look the same in every class."""
    return list(dict.fromkeys(each.rule for each in found if each.flagged and each.rule.is_shared))


def sides_of_an_attribute(found: list[Slice]) -> list[Slice]:
    """The slices of the first rule that some class fails on, and whose values occur in more than one class."""
    for rule in shared_rules(found):
        if len(sides := [each for each in found if each.rule is rule]) > 1:
            return sides
    return []


def _trusted(flagged: list[list[Slice]]) -> list[list[Slice]]:
    """The model's own features hold its answers, so they can pick out its mistakes whatever those are due to.

    A rule in them must be clear, and another view must account for a quarter as many mistakes.
    """
    others = [slices for slices in flagged if slices[0].rule.view != OWN]
    most = 4 * max(map(_explained, others), default=-np.inf)
    return others + [s for s in flagged if s[0].rule.view == OWN and s[0].rule.is_clear and _explained(s) <= most]


def _best(flagged: list[list[Slice]]) -> list[Slice]:
    """The sharpest of the rules that explain many mistakes: a clear one if there is any, and then a shared one."""

    def kind(slices: list[Slice]) -> tuple[bool, bool]:
        return slices[0].rule.is_clear, slices[0].rule.is_shared

    pool = [slices for slices in flagged if kind(slices) == max(map(kind, flagged))]
    if not pool[0][0].rule.is_clear:
        return max(pool, key=_explained)
    most = max(map(_explained, [slices for slices in pool if slices[0].rule.view != OWN] or pool))
    return max((slices for slices in pool if _explained(slices) >= most / 3), key=lambda own: own[0].rule.separation)


def _explained(slices: list[Slice]) -> float:
    return sum(each.excess_mistakes for each in slices)


def _slices_of(searched: Searched, rule: Rule, level: float) -> list[Slice]:
    slices, picked = [], rule.among & (rule.values != rule.usual[searched.labels])
    for label in searched.labels[picked].unique().tolist():
        in_class = searched.labels == label
        inside, peers = picked & in_class, rule.among & in_class
        if min(inside.sum(), (peers & ~inside).sum()) < _FEWEST_IMAGES:
            continue
        (elsewhere, accuracy), (_, size) = _accuracies(searched, in_class, inside)
        # Each half was tested on the other's rule. The two tests are not independent, so each gets half of the level.
        p = 2 * min(_p_value(searched, peers & (searched.halves == half), inside) for half in (0, 1))
        low, high = (float(bound(accuracy, size)) for bound in (lower_bound, upper_bound))
        is_flagged = bool(p <= level and elsewhere - accuracy >= LEAST_DROP)
        members = np.flatnonzero(inside.numpy())
        slices.append(Slice(rule, label, members, float(accuracy), low, high, float(elsewhere), is_flagged))
    return sorted(slices, key=lambda each: (not each.flagged, -each.excess_mistakes))


def _accuracies(searched: Searched, among: Tensor, inside: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Outside and inside: the accuracy, and how many independent images that is worth."""
    right = searched.right[among].numpy()
    strata = Strata(inside[among].long().numpy(), searched.units[among].numpy(), np.ones(len(right)))
    return strata.means(right), strata.sizes(right)


def _p_value(searched: Searched, among: Tensor, inside: Tensor) -> float:
    """Fisher's exact test, on counts that allow for a patient's images being alike."""
    if len(inside[among].unique()) < 2:
        return 1.0
    accuracies, sizes = _accuracies(searched, among, inside)
    sizes = sizes.round().clip(1)
    wrong = (sizes * (1 - accuracies)).round()
    return float(hypergeom.sf(wrong[1] - 1, sizes.sum(), wrong.sum(), sizes[1]))
