"""Reading a suite as three layers: our files, the user's files, and `--set`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Literal

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.needs import AUTO, SELECTION_RULES
from shortcut_bench.core.overrides import parse_override
from shortcut_bench.core.settings import Count, Natural, parse_field
from shortcut_bench.core.table_6 import ALIASES, TABLE_6
from shortcut_bench.datasets.shortcut import SHORTCUTS
from shortcut_bench.datasets.source import SOURCES
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.settings import encoder_folder, is_weights_file
from shortcut_bench.store.plan import Quoted
from shortcut_bench.store.upgrade import upgraded_suite
from shortcut_bench.suites import trained
from shortcut_bench.suites.names import DEFAULTS, checked_name, is_file_name, read_toml, suite_path
from shortcut_bench.suites.protocol import protocol_layer, with_one_training

Table = dict[str, Any]

PRESETS = ("quick", "paper")
_FEATURES, _TABLE_6 = DEFAULTS.with_name("_features.toml"), DEFAULTS.with_name("_table_6.toml")
LAUNCH_TABLES = ("slurm", "local")
Metric = Literal["accuracy", "balanced_accuracy", "worst_group_accuracy", "auroc"]


@dataclass(frozen=True)
class Suite:
    """A suite file's top-level keys, which docs/suites.md explains. Each table is checked by the part that uses it."""

    name: str
    version: Count = 1
    """Raise it when the task changes: its data, shortcut, network or budget."""
    title: str = ""
    caution: str = ""
    """What `list` and every run say of the suite. No table does."""
    default_methods: list[str] = field(default_factory=lambda: list(TABLE_6))
    seeds: Count = 1
    row_seeds: dict[str, Count] = field(default_factory=dict)
    selection: str = AUTO
    trials: Natural = 0
    search: Literal["all_seeds", "first_seed", "own_seed"] = "all_seeds"
    protocol: Literal["", "table_6", "board"] = ""
    metric: Metric = "accuracy"
    layout: Literal["distributions", "average_and_worst"] = "distributions"
    also_show: list[Metric] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    quoted: list[Quoted] = field(default_factory=list)
    plugins: list[str] = field(default_factory=list)
    data: Table = field(default_factory=dict)
    shortcut: Table = field(default_factory=dict)
    model: Table = field(default_factory=dict)
    training: Table = field(default_factory=dict)
    vae: Table = field(default_factory=dict)
    methods: dict[str, Table] = field(default_factory=dict)
    rows: dict[str, Table] = field(default_factory=dict)
    slurm: Table = field(default_factory=dict)
    local: Table = field(default_factory=dict)
    layers: list[Table] = field(default_factory=list, init=False)
    """What the fields were merged from. A row's settings are read from each in turn."""

    @property
    def has_texts(self) -> bool:
        return _names({"data": self.data}, "text_column")

    @property
    def describes_shortcut(self) -> bool:
        """Whether `shortcut.words` is ours, and not one of several shortcuts or a key of the user's own kind."""
        kind = self.shortcut.get("kind", "none")
        has_own_key = kind not in SHORTCUTS.names() or "words" in SHORTCUTS.get(kind).__dataclass_fields__
        return not (has_own_key or isinstance(self.shortcut.get("words"), dict))

    @property
    def is_on_the_board(self) -> bool:
        return self.protocol == "board"

    def searches_over(self, layer: Table) -> bool:
        """Whether a random search draws from this layer's grids. A grid that is given after it takes its place."""
        position = next(at for at, each in enumerate(self.layers) if each is layer)
        return any("trials" in each for each in self.layers[position:])

    def fixes_values(self, layer: Table) -> bool:
        """Whether a random search leaves this layer's values alone, since they were given with it or after it."""
        return layer is self.layers[-1] or not self.searches_over(layer)


def load_suite(suite: str, preset: str, overrides: Sequence[str] = (), data_root: Path = Path()) -> tuple[Suite, Path]:
    """The suite, and the folder that its data's paths are relative to: for one of our sources, the data root.

    It depends on which plugins are loaded, since they may replace our methods.
    """
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    path = suite_path(suite)
    files = _files(path, preset)
    given = [_normalised(parse_override(text), Path()) for text in overrides]
    stated = merged_all([*(table for _, table in files), *given])
    is_frozen = stated["model"].get("frozen") if isinstance(stated.get("model"), dict) else None
    has_texts = _names(stated, "text_column")
    has_features = _names(stated, "features", "feature_columns") or (has_texts and is_frozen is not False)
    ours, theirs, data_folder = [read_toml(_FEATURES)] if has_features else [], [], path.parent
    if has_texts:  # Each row takes the training that suits its own encoder.
        ours.append(text_defaults(has_features) | {"training": {}})
    if any(file.parent == DEFAULTS.parent and "source" in table.get("data", {}) for file, table in files):
        data_folder = data_root
    if stated.get("protocol") == "table_6":
        ours += [_normalised(table, _TABLE_6.parent) for table in _read_layers(_TABLE_6, preset)[1]]
    for file, table in files:
        if file.parent == DEFAULTS.parent:
            ours.append(_normalised(table, file.parent))
        else:
            theirs.append(_normalised(table, file.parent))
            data_folder = file.parent if "source" in table.get("data", {}) else data_folder
    theirs.append({"name": read_toml(path).get("name", path.stem)})
    built_in = merged_all(ours)
    users = upgraded_suite(merged_all(theirs), METHODS, built_in["rows"])
    layers = [_without_replaced(built_in, merged_all([users, *given])), users, merged_all(given)]
    if stated.get("protocol") == "board":
        _check_top_level(layers[-1], "--set")
        layers[0] = with_one_training(layers[0])
        layers.insert(2, protocol_layer(theirs[-1]["name"], stated, has_features or bool(is_frozen)))
    merged = merged_all(layers)
    checked_name(merged["name"])
    if trained.is_named(merged.get("model")) and not any("default_methods" in layer for layer in layers[1:]):
        merged["default_methods"] = trained.default_methods()
    if trained.is_named(merged.get("model")) and isinstance(merged.get("data"), dict):
        merged["data"] = {"validation_from": "test"} | merged["data"]  # The model may have seen any training image.
    loaded = Suite(**{key: parse_field(Suite, key, value, "") for key, value in merged.items()})
    loaded.layers.extend(layers)
    if loaded.describes_shortcut:
        loaded.shortcut.pop("words", None)
    if loaded.selection not in (AUTO, *SELECTION_RULES):
        raise unknown_name("selection rule", loaded.selection, (AUTO, *SELECTION_RULES))
    return loaded, data_folder


def unaliased(name: str, known: Collection[str]) -> str:
    return name if name in known else ALIASES.get(name, name)


def users_suite_files(suite: str, preset: str) -> list[str]:
    files = (file.resolve() for file, _ in _files(suite_path(suite), preset) if file.parent != DEFAULTS.parent)
    return list(dict.fromkeys(map(str, files)))


def launch_tables(suite: str, preset: str, overrides: Sequence[str]) -> dict[str, Table]:
    loaded, _ = load_suite(suite, preset, overrides)
    return {name: getattr(loaded, name) for name in LAUNCH_TABLES}


def merged_all(tables: Iterable[Table]) -> Table:
    return reduce(merge, tables, Table())


def merge(lower: Mapping[str, Any], upper: Mapping[str, Any], path: tuple[str, ...] = ()) -> Table:
    """Tables merge key by key, and anything else in `upper` wins. `path` is where in a suite the two tables stand."""
    merged = dict(lower)
    if path[-1:] == ("training",) and "steps" in upper and "epochs" not in upper:
        merged.pop("epochs", None)
    if not path and "seeds" in upper:
        merged.pop("row_seeds", None)
    if not path and lower.get("protocol") == "table_6" and _source(upper) not in (None, _source(lower)):
        merged["protocol"] = ""  # It rewards the shortcut, so it never reaches other data unasked.
    if path[:1] == ("shortcut",) and len(path) <= 2 and upper.get("kind", lower.get("kind")) != lower.get("kind"):
        merged = {}
    if path == ("data",) and upper.get("source", lower.get("source")) != lower.get("source"):
        merged = {key: lower[key] for key in ("size", "seed") if key in lower}
    for key, value in upper.items():
        below = merged.get(key)
        if isinstance(value, Mapping) and isinstance(below, Mapping):
            merged[key] = merge(below, value, (*path, key))
        elif (*path, key) == ("plugins",) and isinstance(value, list) and isinstance(below, list):
            merged[key] = [*below, *value]
        else:
            merged[key] = value
    return merged


def text_defaults(is_frozen: bool) -> Table:
    frozen, own = (read_toml(DEFAULTS.with_name(name)) for name in ("_frozen.toml", "_text.toml"))
    shared = {key: value for key, value in frozen.items() if key not in ("extends", "data")}
    return merge(shared, own["frozen"]) if is_frozen else dict(own["finetuned"])


def _names(suite: Table, *keys: str) -> bool:
    """Whether its data has one of these keys of our readers."""
    data = suite.get("data")
    return isinstance(data, dict) and SOURCES.is_ours(str(data.get("source"))) and any(map(data.get, keys))


def _source(suite: Mapping[str, Any]) -> Any:
    return suite["data"].get("source") if isinstance(suite.get("data"), Mapping) else None


def _without_replaced(ours: Table, theirs: Table) -> Table:
    """A user's method or row wholly replaces a built-in one of its name. A row that names no method adjusts ours."""
    methods = set(METHODS.names()) - set(METHODS.built_in)
    taken = methods | {name for name, row in theirs.get("rows", {}).items() if "method" in row}
    orphans = {name for name, row in ours["rows"].items() if row["method"] in methods} - taken

    def without(table: Table, names: Collection[str]) -> Table:
        return {name: value for name, value in table.items() if name not in names}

    return ours | {
        "default_methods": [name for name in ours.get("default_methods", TABLE_6) if name not in orphans],
        "methods": without(ours.get("methods", {}), methods),
        "rows": without(ours["rows"], taken | orphans),
        "quoted": [each | {"figures": without(each["figures"], taken)} for each in ours.get("quoted", [])],
    }


def _files(path: Path, preset: str) -> list[tuple[Path, Table]]:
    """From the defaults up to the file itself: each file's own table, and then its preset's."""
    layers: list[tuple[Path, Table]] = []
    seen: set[Path] = set()
    while True:
        if path.resolve() in seen:
            raise InputError(f"{path} extends itself, directly or through other files.\nRemove one `extends` line.")
        seen.add(path.resolve())
        parent, own = _read_layers(path, preset)
        if parent and not is_file_name(parent) and path.parent != DEFAULTS.parent:
            # A user's variation is a new experiment, which the built-in suite's title and figures do not describe.
            own.insert(0, {"title": "", "quoted": []})
        layers[:0] = [(path, layer) for layer in own]
        if path == DEFAULTS:
            return layers
        path = suite_path(parent, path.parent) if parent else DEFAULTS


def _read_layers(path: Path, preset: str) -> tuple[str | None, list[Table]]:
    """What the file extends, then its own table and its preset's."""
    table = read_toml(path)
    parent, presets = table.pop("extends", None), table.pop("presets", {})
    if not isinstance(parent, str | None):
        raise InputError(f"{path}: extends cannot be {parent!r}.\nSet it to a suite's name or file, in quotes.")
    if not isinstance(presets, dict) or not all(isinstance(each, dict) for each in presets.values()):
        raise InputError(f"{path}: presets must hold tables.\nWrite [presets.quick.training] and the like.")
    for name in presets.keys() - set(PRESETS):
        raise unknown_name("preset", name, PRESETS, str(path))
    own = [table, presets.get(preset, {})]
    for layer in own:
        _check_top_level(layer, path)
    return parent, own


def _check_top_level(layer: Table, path: Path | str) -> None:
    if isinstance(layer.get("methods"), list):
        raise InputError(f"{path}: `methods` holds each method's settings.\nCall the list `default_methods`.")
    try:
        for key, value in layer.items():
            parse_field(Suite, key, value, "")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _normalised(layer: Table, folder: Path) -> Table:
    """The layer with absolute paths to its plugins and weights, and a table of `[methods]` for each name in a key."""
    layer = dict(layer)
    if isinstance(layer.get("methods"), dict):
        names = [(name.strip(), table) for key, table in layer["methods"].items() for name in key.split(",")]
        layer["methods"] = merged_all({unaliased(name, METHODS.names()): table} for name, table in names)
    if isinstance(layer.get("plugins"), list):
        layer["plugins"] = [_absolute(str(file), folder) for file in layer["plugins"]]
    for section in ("methods", "rows"):
        if isinstance(layer.get(section), dict):
            layer[section] = {name: _with_anchored_model(table, folder) for name, table in layer[section].items()}
    return dict(_with_anchored_model(layer, folder))


def _with_anchored_model(table: Any, folder: Path) -> Any:
    if not isinstance(table, dict) or not isinstance(table.get("model"), dict):
        return table
    model = dict(table["model"])
    if isinstance(weights := model.get("weights"), str) and weights and is_weights_file(weights):
        model["weights"] = _absolute(weights, folder)
    if isinstance(encoder := model.get("encoder"), str) and encoder_folder(encoder):
        model["encoder"] = f"{encoder.partition(':')[0]}:{_absolute(encoder_folder(encoder), folder)}"
    if isinstance(spec := model.get("trained"), str) and ".py:" in spec:
        file, _, function = spec.rpartition(":")
        model["trained"] = f"{_absolute(file, folder)}:{function}"
    return table | {"model": model}


def _absolute(file: str, folder: Path) -> str:
    return str((folder / Path(file.replace("\\", "/")).expanduser()).resolve())
