"""`SOURCE+METHOD`: any method that needs group labels, trained on the groups that a source infers."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

from torch import nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import INFERRED_GROUPS, Need
from shortcut_bench.core.settings import field_types
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.group_sources import GROUP_SOURCES, TRUE_GROUPS, GroupSource
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import METHODS, Method, search_space_of
from shortcut_bench.training.trainer import Trainer

PAIR = "+"
_GROUP_NEEDS = {Need.TRAINING_GROUPS, Need.VALIDATION_GROUPS}
_CLASH_PREFIX = "source_"


@dataclasses.dataclass(frozen=True)
class Pair(GroupSource, Method):
    """Its settings are those of both parts. Where both have one of a name, the source's starts with `source_`."""

    source: ClassVar[type[GroupSource]]
    robust: ClassVar[type[Method]]
    rule = rule_without_groups = INFERRED_GROUPS

    def __post_init__(self) -> None:
        # Either part may refuse its settings, which should be said before anything trains.
        self.source_part()
        self.robust_part()

    def infer_groups(self, task: Task, trainer: Trainer) -> Any:
        return self.source_part().infer_groups(task, trainer)

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train, needs = self.grouped(task, trainer), self.robust.needs
        assert trainer.inferred
        inferred = trainer.inferred[0]
        if inferred.within_class and self.robust.compares_shortcut_values:
            train = across_classes(train)
        held_out = inferred.applied_to(task.validation) if Need.VALIDATION_GROUPS in needs else None
        regrouped = Task(train if Need.TRAINING_GROUPS in needs else task.train, task.validation, held_out)
        return self.robust_part().fit(regrouped, trainer)

    def source_part(self) -> GroupSource:
        names = _source_fields(self.source, self.robust)
        return self.source(**{own: getattr(self, name) for own, name in names.items()})

    def robust_part(self) -> Method:
        return self.robust(**{name: getattr(self, name) for name in field_types(self.robust)})


def across_classes(train: Split) -> Split:
    """A class's usual group has that class's shortcut. Its exceptions have the other classes', in turn."""
    labels, others = train.labels, train.n_classes - 1
    exception = train.shortcuts > 0
    turn = (membership(labels, train.n_classes).long() * exception[:, None]).cumsum(0).gather(1, labels[:, None])[:, 0]
    return train.grouped_by((labels + exception * (1 + turn % others)) % train.n_classes, train.n_classes)


def method_named(name: str) -> type[Method]:
    """A registered method, or a pair."""
    if PAIR not in name or name.startswith(TRUE_GROUPS + PAIR):
        return _robust_method(name) if PAIR in name else METHODS.get(name)
    return _pair(name, *parts_of(name))


def parts_of(name: str) -> tuple[type[GroupSource], type[Method]]:
    return GROUP_SOURCES.get(name.partition(PAIR)[0]), _robust_method(name)


def is_built_in(name: str) -> bool:
    source, _, robust = name.rpartition(PAIR)
    return robust in METHODS.built_in and source in ("", TRUE_GROUPS, *GROUP_SOURCES.built_in)


def settings_of_parts(name: str, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """What a suite's `[methods]` tables say of a pair's parts: its method's whole table, and its source's settings."""
    if PAIR not in name:
        return {}
    source, robust = parts_of(name)
    # A user may have replaced the source or the method of that name, and then the table is not about this source.
    is_its_method = source.source_name in METHODS.names() and issubclass(METHODS.get(source.source_name), source)
    own, names = tables.get(source.source_name, {}) if is_its_method else {}, _source_fields(source, robust)
    inherited = {key: value for key, value in tables.get(robust.name, {}).items() if key not in ("label", "selection")}
    return inherited | {names[key]: value for key, value in own.items() if key in names}


def _robust_method(name: str) -> type[Method]:
    method = METHODS.get(name.partition(PAIR)[2])
    if not _GROUP_NEEDS & set(method.needs):
        able = [each for each in METHODS.names() if _GROUP_NEEDS & set(METHODS.get(each).needs)]
        raise InputError(f"{name}: {method.name} uses no group labels.\nAfter the +, name one of {', '.join(able)}.")
    return method


def _source_fields(source: type[GroupSource], robust: type[Method]) -> dict[str, str]:
    """From the source's names for its settings to the pair's."""
    return {name: _CLASH_PREFIX + name if name in field_types(robust) else name for name in field_types(source)}


@cache
def _pair(name: str, source: type[GroupSource], robust: type[Method]) -> type[Method]:
    names = _source_fields(source, robust)
    fields = [
        (
            renamed.get(field.name, field.name),
            field_types(part)[field.name],
            dataclasses.field(default=field.default, default_factory=field.default_factory),
        )
        for part, renamed in ((source, names), (robust, {}))
        for field in dataclasses.fields(part)
        if field.init
    ]
    attributes: dict[str, Any] = {
        "name": name,
        "label": f"{source.source_label} + {robust.label}",
        "source": source,
        "robust": robust,
        "needs": (*source.needs, *(need for need in robust.needs if need not in _GROUP_NEEDS)),
        "capturable": source.capturable and robust.capturable,
        "needs_pixels": source.needs_pixels or robust.needs_pixels,
        "always_balanced": robust.always_balanced,
        "vae_fields": robust.vae_fields,
        # Its rule compares trials on the inferred groups, so these must be the same in all: the source is not searched.
        "search_space": search_space_of(robust),
        "training_defaults": robust.training_defaults,
        "refit_on_both": robust.refit_on_both,
    }
    if robust.blank is not Method.blank:
        attributes["blank"] = lambda self, nets: self.robust_part().blank(nets)
    return dataclasses.make_dataclass("Pair", fields, bases=(Pair,), namespace=attributes, frozen=True, kw_only=True)
