"""The shortcut's value for every image: spread from some answers, or found with none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.console import counting
from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.diagnose.discover.rules import Rule
from shortcut_bench.diagnose.discover.search import Search, doubt_about
from shortcut_bench.diagnose.discover.slices import shared_rules
from shortcut_bench.diagnose.discover.views import Seen, Viewer
from shortcut_bench.diagnose.discover.words import Describer
from shortcut_bench.diagnose.fix.answers import Answers
from shortcut_bench.methods.shared.label_spreading import Spreader

_LEAST_AGREEMENT, _FEWEST_EXCEPTIONS = 0.8, 3
_LEAST_LEAD = np.log(20)
"""Answers that are noise reach a Bayes factor of 20 at most once in 20 tries."""


@dataclass(frozen=True)
class Attribute:
    names: list[str]
    values: Tensor
    """The guesses for the searched images, as indices into `names`."""
    values_of: Callable[[Seen, Tensor], Tensor]
    """For other images, and their classes."""


@dataclass(frozen=True)
class Attributes:
    viewer: Viewer
    seen: Seen
    search: Search

    @cached_property
    def clear(self) -> Attribute | None:
        """What the search found, if it is either there or not, and something else tells the classes apart."""
        for rule in shared_rules(self.search.slices):
            if not doubt_about(self.search.searched, rule):
                names = rule.value_names(self.viewer.model.subject.rows.classes)
                return self._by_rule(rule, names, torch.arange(len(names)))
        return None

    def spread(self, answers: Answers) -> Attribute | None:
        """None if nothing in the images tells the values apart. A rule of the search is surer than a probe."""
        names = self._teach(answers)
        if not (spreader := self._spreader).has_learnt:
            return None
        for rule in shared_rules(self.search.slices):
            if (meanings := _meanings(rule, spreader.answers, spreader.labels)) is not None:
                return self._by_rule(rule, names, meanings)
        # A probe of noise would sort the images by the model's margin, and retraining would seem to lift those groups.
        if spreader.lead_over_the_class() < _LEAST_LEAD:
            return None
        return Attribute(names, spreader.own_values(), lambda seen, labels: spreader.values(self._points(seen), labels))

    def questions(self, answers: Answers, count: int) -> list[int]:
        """The rows of the images whose values would teach the most."""
        self._teach(answers)
        return list(self.search.rows[self._spreader.next_questions(count).numpy()].tolist())

    def answered_by(self, sentences: tuple[str, ...], encoder: str, budget: int) -> Answers:
        """An image-text encoder answers in the user's place. It would take far longer over all the images."""
        answers, describer = Answers(), Describer(encoder, sentences, self.viewer)

        def ask(indices: Tensor) -> Tensor:
            rows = self.search.rows[indices.numpy()]
            likeness = describer.likeness(self.viewer.pixels(rows), lambda n: progress(len(answers) + n, budget))
            answers.update(zip(rows.tolist(), (sentences[at] for at in likeness.argmax(1)), strict=True))
            return likeness.argmax(1)

        with counting("Comparing images with your words") as progress:
            self._spreader.ask_in_rounds(ask, budget)
        return answers

    def _teach(self, answers: Answers) -> list[str]:
        """These answers replace all earlier ones. Those about images that were not searched teach nothing."""
        spreader, names = self._spreader, sorted(set(answers.values()) - {""})
        asked = np.flatnonzero(np.isin(self.search.rows, list(answers)))
        values = [names.index(answers[row]) if answers[row] else NO_GROUP for row in self.search.rows[asked].tolist()]
        spreader.answers[:], spreader.may_ask[:] = NO_GROUP, True
        spreader.learn(torch.from_numpy(asked), torch.tensor(values, dtype=torch.int64))
        return names

    def _by_rule(self, rule: Rule, names: list[str], meanings: Tensor) -> Attribute:
        values, values_of = self.search.own_values(rule), partial(self.search.values_of, rule, self.viewer)
        return Attribute(names, meanings[values], lambda seen, labels: meanings[values_of(seen, labels)])

    @cached_property
    def _spreader(self) -> Spreader:
        searched = self.search.searched
        generator = torch.Generator().manual_seed(0)
        return Spreader(self._joined(self._own_views), searched.labels, searched.logits.shape[1], generator)

    def _points(self, seen: Seen) -> Tensor:
        return self._joined(self._views(seen))

    def _joined(self, views: list[Tensor]) -> Tensor:
        """Every view, each with the same spread, since a stamp may show in only one."""
        spreads = [own.var(0).sum().sqrt().clamp_min(1e-12) for own in self._own_views]
        return torch.cat([view / spread for view, spread in zip(views, spreads, strict=True)], 1)

    def _views(self, seen: Seen) -> list[Tensor]:
        return [self.viewer.points(view, seen)[0] for view in self.search.directions]

    @cached_property
    def _own_views(self) -> list[Tensor]:
        return self._views(self.seen)


def _meanings(rule: Rule, answers: Tensor, labels: Tensor) -> Tensor | None:
    """The user's value for each of the rule's, if that gets every group of the answers mostly right."""
    known = answers != NO_GROUP
    guesses, answers, labels, width = rule.values[known], answers[known], labels[known], int(answers.max()) + 1
    table = torch.bincount(guesses * width + answers, minlength=(int(rule.usual.max()) + 1) * width).view(-1, width)
    meanings, sizes = table.argmax(1), torch.bincount(groups := labels * width + answers)
    agreement = (torch.bincount(groups, (meanings[guesses] == answers).float()) / sizes)[sizes >= _FEWEST_EXCEPTIONS]
    # Without a class that shows two values, the class alone would agree with every answer.
    has_exceptions = len(agreement) > len(labels.unique())
    return meanings if has_exceptions and agreement.min() >= _LEAST_AGREEMENT else None
