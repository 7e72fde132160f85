"""A table's rows: which there are, and the settings that each tries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from re import fullmatch
from typing import Any, Literal

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.needs import INFERRED_GROUPS, SELECTION_RULES
from shortcut_bench.core.releases import FIRST_ROW_KEYS
from shortcut_bench.core.search import Range
from shortcut_bench.core.settings import as_table, field_types, parse
from shortcut_bench.methods.shared.group_sources import GroupSource
from shortcut_bench.methods.shared.method import METHODS, NAME_PATTERN, Method, search_space_of
from shortcut_bench.methods.shared.pairs import PAIR, method_named, settings_of_parts
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.plan import TRAINED_ROW, Candidate, Row
from shortcut_bench.suites import grids
from shortcut_bench.suites.loading import Suite, merge
from shortcut_bench.suites.plugins import method_version
from shortcut_bench.suites.replacing import Table
from shortcut_bench.suites.trained import baseline_rows
from shortcut_bench.suites.work import WorkEstimator
from shortcut_bench.training.settings import TrainingSettings

_TRAINING = "training."
_AUGMENTED = "_augmented"
_AUGMENTED_TRAINING = {"schedule": "cosine", "augmentation": "flip_shift"}


@dataclass(frozen=True)
class _RowKeys:
    """The keys of a `[rows.<name>]` or `[methods.<name>]` table that are not the method's settings."""

    method: str
    label: str = ""
    selection: str = ""
    shown: Literal["default", "all", "named"] = "default"
    """When a suite's own row runs: always, with `--methods all`, or only when it is named."""
    chosen_by: str = ""
    """The rule that chose these settings in an earlier sweep. Tables mark the row as they marked it there."""
    model: Table = field(default_factory=dict)
    """Changes to the suite's `[model]` table."""
    group_labels: str = ""
    """Of several shortcuts, the only one whose labels the row may have, to train or to choose. By default, all."""


@dataclass(frozen=True)
class RowRecipe:
    name: str
    method: type[Method]
    keys: _RowKeys
    section: str
    settings: Table
    training: Table
    grid: grids.Grid

    @property
    def label(self) -> str:
        return self.keys.label or (
            self.method.label if self.name in (self.method.name, self.keys.method) else self.name
        )

    def count(self, trials: int | None) -> int:
        """Of its candidates."""
        return grids.size(self.grid) if trials is None else trials if self.grid or self.method.search_space else 1

    def build(
        self,
        model: ModelSettings,
        seeds: Sequence[int],
        trials: int | None,
        pinned: Mapping[str, Any],
        shortcuts: Sequence[str] = (),
    ) -> Row:
        """`pinned` holds what `--set` fixed, which a search leaves alone. `shortcuts` are the names of several."""
        points = grids.points(self.grid) if trials is None else grids.trials(trials, self._space(pinned), self.grid)
        version = method_version(self.method)
        labelled = self._labelled(shortcuts)
        candidates = {each.run_ids[0]: each for each in self._candidates(points, model, version, seeds, labelled)}
        parts = [self.method, *(getattr(self.method, part, None) for part in ("source", "robust"))]
        return Row(
            name=self.name,
            method=self.method.name,
            label=self.label,
            version=version,
            needs=sorted(map(str, self.method.needs)),
            rule=self.keys.selection or self.method.rule,
            candidates=list(candidates.values()),
            family=self.method.family if self.name == self.method.name else "",
            always_balanced=self.method.always_balanced is True,
            ranges={name: str(each) for name, each in self._space(pinned).items() if trials and name not in self.grid},
            chosen_by=self.keys.chosen_by,
            bibtex="\n".join(str(getattr(part, "bibtex", "")) for part in parts).strip(),
        )

    def _labelled(self, shortcuts: Sequence[str]) -> list[int]:
        """For a run's id: the part's position, which renaming it does not change. Empty for a row with all labels."""
        name, key = self.keys.group_labels, f"{self.section}.group_labels"
        if name and not shortcuts:
            raise InputError(
                f"{key} names one of several shortcuts, and this suite does not have several.\n"
                'Set it to "", leave that row out with --methods, or use shortcut.kind = "several".'
            )
        if name and name not in shortcuts:
            raise unknown_name("shortcut", name, shortcuts, key)
        return [shortcuts.index(name)] if name else []

    def _space(self, pinned: Mapping[str, Any]) -> dict[str, Range]:
        fixed = {_TRAINING + name for name in pinned.get("training", {})}
        fixed |= {name for name in pinned.get("vae", {}) if name in self.method.vae_fields}
        methods = pinned.get("methods", {})
        of_parts, of_row = settings_of_parts(self.method.name, methods), pinned.get("rows", {}).get(self.name, {})
        for table in (of_parts, methods.get(self.keys.method, {}), methods.get(self.method.name, {}), of_row):
            fixed |= {*table, *(_TRAINING + name for name in table.get("training", {}))}
        return {name: each for name, each in search_space_of(self.method).items() if name not in fixed}

    def _candidates(
        self,
        points: Iterator[dict[str, Any]],
        model: ModelSettings,
        version: str,
        seeds: Sequence[int],
        labelled: list[int],
    ) -> Iterator[Candidate]:
        model_table, model_identity = as_table(model), model.identity()
        estimator = WorkEstimator()
        for point in points:
            own = {name: value for name, value in point.items() if not name.startswith(_TRAINING)}
            general = {name.removeprefix(_TRAINING): value for name, value in point.items() if name not in own}
            method = parse(self.method, self.settings | own, self.section)
            training = parse(TrainingSettings, self.training | general, "training")
            identities = [method.run_identity(training), training.identity(), model_identity]
            recipe = digest([method.name, version, *identities, *labelled])
            config: dict[str, Any] = {"method": as_table(method), "training": as_table(training), "model": model_table}
            work = estimator.work_of(method, training)
            yield Candidate(
                varied=point,
                config=config | ({"group_labels": self.keys.group_labels} if labelled else {}),
                run_ids=[digest([recipe, seed]) for seed in seeds],
                shares=work.shares or recipe,
                cost=work.cost,
                shared_cost=work.shared_cost,
            )


def all_recipes(suite: Suite, requested: Sequence[str] | None = None) -> dict[str, RowRecipe]:
    """A row for each registered method, then the suite's own, then each pair that is named.

    All are checked, whether or not they will run.
    """
    named = (*suite.methods, *suite.default_methods, *suite.row_seeds, *(requested or ()))
    pairs = [name.removesuffix(_AUGMENTED) for name in named if PAIR in name]
    for name in suite.methods.keys() - {*METHODS.names(), *pairs}:
        if name in suite.rows:
            raise InputError(f"methods.{name}: that is a row, not a method.\nWrite rows.{name}.")
        raise unknown_name("method", name, METHODS.names(), "methods.<name>")
    shared = {f"vae.{key}" for name in METHODS.names() for key in METHODS.get(name).vae_fields}
    for key in {f"vae.{key}" for key in suite.vae} - shared:
        raise unknown_name("key", key, shared)
    grids.grid_of(TrainingSettings, suite.training, "training")
    recipes = {
        name: _own_recipe(name, suite, in_all=name != TRAINED_ROW or not METHODS.is_ours(name))
        for name in METHODS.names()
    }
    for name, table in suite.rows.items():
        if (name in recipes and not METHODS.is_replaceable(name)) or name == "all" or not fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"a row cannot be called {name!r}.\n"
                "Use letters, digits and _, and no method's name: a method's own row is set under [methods.<name>]."
            )
        recipes[name] = _recipe(name, f"rows.{name}", table, suite)
    recipes |= {name: _own_recipe(name, suite, in_all=False) for name in pairs}
    twins = {f"{name}{_AUGMENTED}": recipe for name, recipe in recipes.items()}
    return recipes | {name: _augmented(twins[name]) for name in named if name in twins and name not in recipes}


def choose_rows(
    recipes: dict[str, RowRecipe], suite: Suite, requested: Sequence[str] | None, plugin_methods: Sequence[str]
) -> list[RowRecipe]:
    if requested is None:
        own = [name for name in suite.rows if recipes[name].keys.shown == "default"]
        requested = [*suite.default_methods, *own, *plugin_methods]
    names = []
    for name in requested:
        if name != "all" and name not in recipes:
            raise unknown_name("method", name, [*recipes, "all"])
        names += [each for each in recipes if recipes[each].keys.shown != "named"] if name == "all" else [name]
    names = baseline_rows(suite.model, suite.rows) + names
    if not names:
        raise InputError("there is no method to run.\nName some with --methods, such as --methods naive_class,jtt.")
    return [recipes[name] for name in dict.fromkeys(names)]


def _augmented(recipe: RowRecipe) -> RowRecipe:
    """Any row can have the augmentation and the schedule that Shallow-First has."""
    keys = replace(recipe.keys, label=f"{recipe.label}, augmented", shown="named")
    grid = {
        key: values for key, values in recipe.grid.items() if key.removeprefix(_TRAINING) not in _AUGMENTED_TRAINING
    }
    training = recipe.training | _AUGMENTED_TRAINING
    return replace(recipe, name=recipe.name + _AUGMENTED, keys=keys, training=training, grid=grid)


def _own_recipe(method: str, suite: Suite, in_all: bool) -> RowRecipe:
    return _recipe(method, f"methods.{method}", {"method": method, "shown": "all" if in_all else "named"}, suite)


def _recipe(name: str, section: str, table: Table, suite: Suite) -> RowRecipe:
    method = method_named(parse(_RowKeys, {key: table[key] for key in table if key in FIRST_ROW_KEYS}, section).method)
    row_keys = FIRST_ROW_KEYS | (field_types(_RowKeys).keys() - field_types(method).keys())
    inherited = merge(settings_of_parts(method.name, suite.methods), suite.methods.get(method.name, {}))
    if table["method"] != method.name:  # With the true groups, a pair is its method.
        inherited = merge(inherited, suite.methods.get(table["method"], {}))
    if "method" in inherited or "shown" in inherited:
        raise InputError(f"methods.{method.name} cannot set `method` or `shown`.\nThose keys belong in [rows.<name>].")
    shared = {key: value for key, value in suite.vae.items() if key in method.vae_fields}
    grids.grid_of(method, shared, "vae")
    for layer in (inherited, table):
        if not isinstance(layer.get("training", {}), dict):
            raise InputError(f"{section}.training must be a table.\nWrite {section}.training.KEY = VALUE.")
    if name != method.name:
        inherited = {key: value for key, value in inherited.items() if key != "label"}
    path = ("methods", method.name)
    settings = merge(merge({**shared, "training": suite.training}, inherited, path), table, path)
    keys = parse(_RowKeys, {key: settings.pop(key) for key in row_keys if key in settings}, section)
    for key, rule in (("selection", keys.selection), ("chosen_by", keys.chosen_by)):
        if rule not in ("", *SELECTION_RULES, INFERRED_GROUPS):
            raise unknown_name("selection rule", rule, [*SELECTION_RULES, INFERRED_GROUPS], f"{section}.{key}")
        if rule == INFERRED_GROUPS != method.rule and not issubclass(method, GroupSource):
            raise InputError(f"{section}.{key}: {method.name} infers no groups.\nUse {', '.join(SELECTION_RULES)}.")
    training = settings.pop("training")
    for key in (settings.keys() & field_types(TrainingSettings).keys()) - field_types(method).keys():
        raise InputError(f"unknown key '{section}.{key}'.\nDid you mean {section}.training.{key}?")
    grid = grids.grid_of(method, settings, section)
    grid |= grids.grid_of(TrainingSettings, training, f"{section}.training", _TRAINING)
    return RowRecipe(name, method, keys, section, settings, training, grid)
