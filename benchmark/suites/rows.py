"""A table's rows: which there are, and their settings. A later layer of the suite wins, for every row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from re import fullmatch
from typing import Literal

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.needs import AUTO, GROUP_NEEDS, INFERRED_GROUPS, SELECTION_RULES, Need
from shortcut_bench.core.overrides import flattened
from shortcut_bench.core.settings import field_types, parse
from shortcut_bench.methods.shared.group_sources import GroupSource
from shortcut_bench.methods.shared.method import METHODS, NAME_PATTERN, Method
from shortcut_bench.methods.shared.pairs import PAIR, method_named, settings_of_parts
from shortcut_bench.store.plan import TRAINED_ROW
from shortcut_bench.store.upgrade import check_not_removed
from shortcut_bench.suites import grids
from shortcut_bench.suites.loading import Suite, Table, merge, text_defaults, unaliased
from shortcut_bench.suites.trained import baseline_rows
from shortcut_bench.training.settings import TrainingSettings

TRAINING = "training."
_RULES = (AUTO, *SELECTION_RULES, INFERRED_GROUPS)


@dataclass(frozen=True)
class RowKeys:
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
    keys: RowKeys
    section: str
    settings: Table
    training: Table
    grid: grids.Grid
    fixed: set[str]
    """The settings that a random search leaves alone."""
    trials: int
    """How many candidates a random search gives it. With 0 it has its grid."""
    is_on_the_board: bool

    @property
    def label(self) -> str:
        is_its_method = self.name in (self.method.name, self.keys.method)
        return self.keys.label or (self.method.label if is_its_method else self.name)

    @property
    def rule(self) -> str | None:
        """None follows the suite's, which a method that may see only a few labels must not."""
        needs = set(self.method.needs)
        usual = AUTO if needs & GROUP_NEEDS else self.method.rule_without_groups if Need.FEW_LABELS in needs else None
        return self.keys.selection or self.method.rule or usual


def all_recipes(suite: Suite, requested: Sequence[str] | None = None) -> dict[str, RowRecipe]:
    """A row for each registered method, then the suite's own, then each pair that is named.

    All are checked, whether or not they will run.
    """
    named = (*suite.methods, *suite.default_methods, *suite.row_seeds, *(requested or ()))
    pairs = [name for name in named if PAIR in name]
    for name in suite.methods.keys() - {*METHODS.names(), *pairs}:
        if name in suite.rows:
            raise InputError(f"methods.{name}: that is a row, not a method.\nWrite rows.{name}.")
        raise unknown_name("method", name, METHODS.names(), "methods.<name>")
    shared = {f"vae.{key}" for name in METHODS.names() for key in METHODS.get(name).vae_fields}
    for key in {f"vae.{key}" for key in suite.vae} - shared:
        raise unknown_name("key", key, shared)
    grids.grid_of(TrainingSettings, suite.training, "training")

    recipes = {}
    for name in (*METHODS.names(), *pairs):
        in_all = name not in pairs and not (name == TRAINED_ROW and METHODS.is_ours(name))
        recipes[name] = _recipe(name, RowKeys(name, shown="all" if in_all else "named"), suite)
    for name, table in suite.rows.items():
        check_not_removed(name, "method" in table)
        may_replace = METHODS.is_ours(name) and "method" in table
        if (name in recipes and not may_replace) or name == "all" or not fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"a row cannot be called {name!r}.\n"
                "Use letters, digits and _, and no method's name: a method's own row is set under [methods.<name>]."
            )
        own = parse(RowKeys, {key: table[key] for key in ("method", "shown") if key in table}, f"rows.{name}")
        recipes[name] = _recipe(name, own, suite)
    return recipes


def choose_rows(
    recipes: dict[str, RowRecipe], suite: Suite, requested: Sequence[str] | None, plugin_methods: Sequence[str]
) -> list[RowRecipe]:
    if requested is None:
        own = [name for name in suite.rows if recipes[name].keys.shown == "default"]
        requested = [*suite.default_methods, *own, *plugin_methods]
    names = baseline_rows(suite.model, suite.rows)
    for name in (unaliased(name, recipes) for name in requested):
        if name == "all":
            names += [each for each in recipes if recipes[each].keys.shown != "named"]
        elif name in recipes:
            names.append(name)
        else:
            check_not_removed(name, False)
            raise unknown_name("method", name, [*recipes, "all"])
    if not names:
        raise InputError("there is no method to run.\nName some with --methods, such as --methods naive_class,jtt.")
    return [recipes[name] for name in dict.fromkeys(names)]


def _recipe(name: str, own: RowKeys, suite: Suite) -> RowRecipe:
    method = method_named(unaliased(own.method, METHODS.names()))
    section = f"rows.{name}" if name in suite.rows else f"methods.{name}"
    settings: Table = {"training": {}}
    fixed: set[str] = set()
    after_search: set[str] = set()
    for layer in suite.layers:
        if "selection" in layer:
            settings.pop("selection", None)
        if isinstance(settings.get("model"), dict) and "model" not in field_types(method):
            settings["model"] = {key: v for key, v in settings["model"].items() if key not in layer.get("model", {})}
        row = layer.get("rows", {}).get(name, {})
        words = _words(layer, method) if suite.describes_shortcut else {}
        for table in (words, *_inherited(layer, name, method, own.method), row):
            if not isinstance(table.get("training", {}), dict):
                raise InputError(f"{section}.training must be a table.\nWrite {section}.training.KEY = VALUE.")
            settings = merge(settings, table, ("methods", method.name))
            if table is row or suite.fixes_values(layer):
                fixed |= flattened(table).keys()
            if not suite.searches_over(layer):
                after_search |= flattened(table).keys()

    settings |= {"method": own.method, "shown": own.shown}
    row_keys = field_types(RowKeys).keys() - field_types(method).keys()
    keys = parse(RowKeys, {key: settings.pop(key) for key in row_keys if key in settings}, section)
    for key, rule in (("selection", keys.selection), ("chosen_by", keys.chosen_by)):
        if rule and rule not in _RULES:
            raise unknown_name("selection rule", rule, _RULES, f"{section}.{key}")
        if rule == INFERRED_GROUPS != method.rule and not issubclass(method, GroupSource):
            raise InputError(f"{section}.{key}: {method.name} infers no groups.\nUse {', '.join(SELECTION_RULES)}.")
    # On the leaderboard, every method starts from the same values.
    training = {} if suite.is_on_the_board else dict(method.training_defaults)
    if suite.has_texts:
        usual = text_defaults(bool((suite.model | keys.model).get("frozen")))["training"]
        training = merge(training, usual, ("training",))
    training = merge(training, settings.pop("training"), ("training",))
    for key in (settings.keys() & field_types(TrainingSettings).keys()) - field_types(method).keys():
        raise InputError(f"unknown key '{section}.{key}'.\nDid you mean {section}.training.{key}?")
    grid = grids.grid_of(method, settings, section)
    grid |= grids.grid_of(TrainingSettings, training, f"{section}.training", TRAINING)
    trials = 0 if after_search & grid.keys() else suite.trials
    return RowRecipe(name, method, keys, section, settings, training, grid, fixed, trials, suite.is_on_the_board)


def _words(layer: Table, method: type[Method]) -> Table:
    """`shortcut.words` is a setting of the methods that declare it, so it enters their runs' ids and not the data's."""
    is_given = Need.SHORTCUT_DESCRIPTION in method.needs and "words" in field_types(method)
    words = {key: value for key, value in layer.get("shortcut", {}).items() if key == "words" and is_given}
    grids.grid_of(method, words, "shortcut")
    return words


def _inherited(layer: Table, name: str, method: type[Method], written_as: str) -> list[Table]:
    """What one layer says of a row outside its `[rows]` table, from the most general to the most particular."""
    shared = {key: value for key, value in layer.get("vae", {}).items() if key in method.vae_fields}
    grids.grid_of(method, shared, "vae")
    methods = layer.get("methods", {})
    tables = [shared | {"training": layer.get("training", {})}, settings_of_parts(method.name, methods)]
    for each in dict.fromkeys([method.name, written_as]):  # With the true groups, a pair is its method.
        table = methods.get(each, {})
        if "method" in table or "shown" in table:
            raise InputError(f"methods.{each} cannot set `method` or `shown`.\nThose keys belong in [rows.<name>].")
        tables.append({key: value for key, value in table.items() if key != "label" or name == each})
    return tables
