"""From a row's recipe to its candidates, and the ids of their runs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.overrides import flattened
from shortcut_bench.core.search import Choice, Multiples, Range
from shortcut_bench.core.settings import as_table, identity, parse
from shortcut_bench.methods.shared.method import Method, search_space_of
from shortcut_bench.methods.shared.pairs import is_built_in
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.plan import SEARCH_SEED, Candidate, Row
from shortcut_bench.suites import grids
from shortcut_bench.suites.loading import Table
from shortcut_bench.suites.plugins import method_version
from shortcut_bench.suites.rows import TRAINING, RowRecipe
from shortcut_bench.training.settings import TrainingSettings

_TYPICAL_EXAMPLES = 25_000
"""Turns epochs into a guess at steps, before the data has been counted."""


def count_candidates(recipe: RowRecipe) -> int:
    return (recipe.trials if _ranges(recipe) else 1) if recipe.trials else grids.size(recipe.grid)


def build_row(recipe: RowRecipe, model: ModelSettings, seeds: Sequence[int], shortcuts: Sequence[str] = ()) -> Row:
    """`shortcuts` are the names of the suite's, if it has several."""
    method, trials = recipe.method, recipe.trials
    ranges = _ranges(recipe) if trials else {}
    usual_method, usual_training = _usual(recipe)
    points: Iterable[Table] = grids.points(recipe.grid)
    if trials:
        points = grids.trials(trials, ranges, _values(usual_method, usual_training))
    version, labelled = method_version(method), _labelled(recipe, shortcuts)
    model_table, model_identity = as_table(model), model.identity()
    candidates: dict[str, Candidate] = {}
    for point in points:
        settings, training = _at(recipe, point)
        if trials and training.auxiliary != usual_training.auxiliary:
            fixed = usual_training.auxiliary
            training = replace(training, auxiliary_rate=fixed["learning_rate"], auxiliary_decay=fixed["weight_decay"])
        # A plugin's defaults may come from a class of ours, whose version is no part of the plugin's.
        own = identity(settings) if is_built_in(method.name) else as_table(settings)
        key = digest([method.name, version, own, training.identity(), model_identity, labelled])
        config: Table = {"method": as_table(settings), "training": as_table(training), "model": model_table}
        candidate = Candidate(
            varied=point,
            config=config | ({"group_labels": recipe.keys.group_labels} if labelled else {}),
            run_ids=[digest([key, seed]) for seed in seeds],
            search_id=digest([key, SEARCH_SEED]),
            shares=method.family or recipe.name,
            cost=settings.cost() * training.length(_TYPICAL_EXAMPLES),
        )
        candidates.setdefault(key, candidate)
    parts = [method, *(getattr(method, part, None) for part in ("source", "robust"))]
    return Row(
        name=recipe.name,
        method=method.name,
        label=recipe.label,
        version=version,
        needs=sorted(map(str, method.needs)),
        rule=recipe.rule,
        candidates=list(candidates.values()),
        family=method.family if recipe.name == method.name else "",
        always_balanced=method.always_balanced is True,
        ranges={name: str(each) for name, each in ranges.items()},
        chosen_by=recipe.keys.chosen_by,
        bibtex="\n".join(str(getattr(part, "bibtex", "")) for part in parts).strip(),
    )


def _at(recipe: RowRecipe, point: Table) -> tuple[Method, TrainingSettings]:
    own = {name: value for name, value in point.items() if not name.startswith(TRAINING)}
    general = {name.removeprefix(TRAINING): value for name, value in point.items() if name not in own}
    method = parse(recipe.method, recipe.settings | own, recipe.section)
    return method, parse(TrainingSettings, recipe.training | general, "training")


def _usual(recipe: RowRecipe) -> tuple[Method, TrainingSettings]:
    return _at(recipe, next(grids.points(recipe.grid)))


def _values(method: Method, training: TrainingSettings) -> Table:
    return as_table(method) | flattened(as_table(training), TRAINING)


def _ranges(recipe: RowRecipe) -> dict[str, Range]:
    """The learning rate and the weight decay come first, so that every method tries the same pairs of them."""
    method, training = _usual(recipe)
    usual = _values(method, training)
    shared = training.search_space if method.trains else {}
    space = shared | search_space_of(recipe.method) | (shared if recipe.is_on_the_board else {})
    for name in space.keys() - usual.keys():
        raise unknown_name("setting", name, usual, f"the search_space of {method.name}")
    ranges = {
        name: each.of(usual[name]) if isinstance(each, Multiples) else each
        for name, each in space.items()
        if name not in recipe.fixed
    }
    return ranges | {name: Choice(*values) for name, values in recipe.grid.items()}


def _labelled(recipe: RowRecipe, shortcuts: Sequence[str]) -> list[int]:
    """For a run's id: the shortcut's position, which renaming it does not change. Empty for a row with all labels."""
    name, key = recipe.keys.group_labels, f"{recipe.section}.group_labels"
    if name and not shortcuts:
        raise InputError(
            f"{key} names one of several shortcuts, and this suite does not have several.\n"
            'Set it to "", leave that row out with --methods, or use shortcut.kind = "several".'
        )
    if name and name not in shortcuts:
        raise unknown_name("shortcut", name, shortcuts, key)
    return [shortcuts.index(name)] if name else []
