"""From a request to a plan. Everything that can be checked before training is checked here."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError, check_count, unknown_name
from shortcut_bench.core.folders import without_folder
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.notes import Note, Sentence, as_sentences, codes_of
from shortcut_bench.core.overrides import flat_settings, parse_override
from shortcut_bench.core.parts import part_names
from shortcut_bench.core.wordings import SUITE_NOTES
from shortcut_bench.datasets import preparation
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.known_models import KnownModels
from shortcut_bench.store.plan import NO_OTHER_RULE, Plan, Row, Variant
from shortcut_bench.suites import grids, protocol
from shortcut_bench.suites.candidates import build_row, count_candidates
from shortcut_bench.suites.loading import LAUNCH_TABLES, Suite, load_suite, merge, unaliased, users_suite_files
from shortcut_bench.suites.names import DEFAULT_SUITE, is_file_name
from shortcut_bench.suites.plugins import load_plugins, methods_from
from shortcut_bench.suites.rows import all_recipes, choose_rows
from shortcut_bench.suites.trained import trained_model_notes

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Request:
    suite: str = DEFAULT_SUITE
    preset: str = "quick"
    methods: Sequence[str] | None = None
    """Names of methods or rows, or `all`. None is the suite's list."""
    seeds: int | None = None
    trials: int | None = None
    overrides: Sequence[str] = ()
    plugins: Sequence[str] = ()
    data_root: Path = Path("data")
    results: Path | None = None
    cache: Path | None = None
    """They say which trained models earlier sweeps have met. Nothing is written to them."""


def make_plan(request: Request) -> Plan:
    check_count("--seeds", request.seeds)
    searched = [] if request.trials is None else [f"trials={request.trials}"]
    suite, data_folder, plugins = load_with_plugins(replace(request, overrides=[*request.overrides, *searched]))
    if suite.is_on_the_board and any(key.split(".")[-1] == "selection" for key in flat_settings(request.overrides)):
        raise InputError(NO_OTHER_RULE)
    if suite.caution:
        warn(suite.caution)
    known = all_recipes(suite, request.methods)
    row_seeds = {unaliased(name, known): count for name, count in suite.row_seeds.items()}
    for name in row_seeds.keys() - known.keys():
        raise unknown_name("row", name, known, "row_seeds")
    recipes = choose_rows(known, suite, request.methods, methods_from(plugins))
    seeds = {recipe.name: range(request.seeds or row_seeds.get(recipe.name, suite.seeds)) for recipe in recipes}
    n_runs = grids.size(_shortcut_grid(suite)) * sum(
        _count_runs(count_candidates(recipe), len(seeds[recipe.name]), suite.search) for recipe in recipes
    )
    if n_runs > MAX_RUNS:
        raise InputError(
            f"this sweep has {n_runs:,} runs, and the limit is {MAX_RUNS:,}.\n"
            "Shorten the grids, use fewer seeds, or sample the grid with --trials N."
        )

    first_point = next(grids.points(_shortcut_grid(suite)))
    first_data, first_shortcut = preparation.resolve(suite.data, _shortcut_at(suite, first_point), data_folder)
    size = None if preparation.gives_features(first_data) else first_data.get("size")
    shape = partial(preparation.image_shape, first_data, first_shortcut, request.data_root)
    earlier = KnownModels([*filter(None, [request.results and request.results / suite.name, request.cache])])
    resolved: dict[str, ModelSettings] = {}

    def model_with(changes: dict[str, Any]) -> ModelSettings:
        table = merge(suite.model, changes)
        if (key := repr(table)) not in resolved:
            table = _head_alone(table) if preparation.gives_features(first_data) else table
            resolved[key] = kind_of(resolve_model(table, size, suite.has_texts)).examined(shape, earlier)
        return resolved[key]

    model = model_with({})
    parts = part_names(first_shortcut)
    rows = [build_row(recipe, model_with(recipe.keys.model), seeds[recipe.name], parts) for recipe in recipes]
    if suite.is_on_the_board:
        rows = [each for row in rows for each in protocol.in_each_regime(row, known[row.name].method)]
        rows.sort(key=lambda row: row.regime)
    on_the_model = trained_model_notes(rows, first_data, request.data_root)
    variants = variants_of(suite, data_folder, request.data_root)
    unequal = _unequal_search(rows, suite.trials)
    for sentence in unequal:
        warn(sentence)

    data_settings = [[preparation.path_free(variant.data), variant.shortcut] for variant in variants]
    settings_id = digest([suite.name, request.preset, _shared_settings(suite), model.identity(), data_settings])
    contents = [[row.name, row.label, row.rule, row.chosen_by, [c.run_ids for c in row.candidates]] for row in rows]
    shown = msgspec.to_builtins(presentation(suite))
    overrides = [text for text in request.overrides if next(iter(parse_override(text))) not in LAUNCH_TABLES]
    return Plan(
        sweep_id=digest([settings_id, contents, shown, [variant.data_key for variant in variants]])[:12],
        settings_id=settings_id,
        suite=suite.name,
        preset=request.preset,
        seeds=list(range(max(map(len, seeds.values())))),
        rule=suite.selection,
        variants=variants,
        rows=rows,
        search=suite.search,
        protocol=protocol.VERSION if suite.is_on_the_board else 0,
        suite_version=suite.version,
        shared={"model": suite.model, "training": suite.training, "vae": suite.vae},
        overrides=list(map(_without_folders, overrides)),
        settings=flat_settings(map(_without_folders, overrides)),
        plugins=plugins,
        suite_files=users_suite_files(request.suite, request.preset),
        command=_command(request, set(map(len, seeds.values())), overrides),
        **presentation(suite, [*unequal, *_unaugmented(rows), *on_the_model]),
    )


def presentation(suite: Suite, further_notes: Sequence[Sentence] = ()) -> dict[str, Any]:
    """The fields of a plan that say how to show its results."""
    notes = [*_own_notes(suite), *further_notes]
    return {
        "title": suite.title or suite.name,
        "metric": suite.metric,
        "layout": suite.layout,
        "also_show": list(suite.also_show),
        "notes": as_sentences(notes),
        "codes": codes_of(notes),
        "quoted": suite.quoted,
    }


def _own_notes(suite: Suite) -> list[Sentence]:
    return [Note(text) if text in SUITE_NOTES else text for text in suite.notes]


def load_with_plugins(request: Request) -> tuple[Suite, Path, list[str]]:
    """The suite, the folder that its data's paths are relative to, and the plugins' files, which are now loaded."""
    named, _ = load_suite(request.suite, request.preset, request.overrides)
    plugins = list(dict.fromkeys([*named.plugins, *(str(Path(file).resolve()) for file in request.plugins)]))
    load_plugins(plugins)
    return *load_suite(request.suite, request.preset, request.overrides, request.data_root), plugins


def variants_of(suite: Suite, data_folder: Path, data_root: Path) -> list[Variant]:
    """One for each point of the shortcut's grid. This finds the data, and fetches what is missing."""
    variants = []
    for point in grids.points(_shortcut_grid(suite)):
        data, shortcut = preparation.resolve(suite.data, _shortcut_at(suite, point), data_folder)
        key = preparation.data_key(data, shortcut, preparation.locate(data, shortcut, data_root))
        varied = {f"shortcut.{name}": value for name, value in point.items()}
        paths = tuple(sorted(data.keys() - preparation.path_free(data).keys()))
        variants.append(Variant(varied=varied, data=data, shortcut=shortcut, data_key=key, path_keys=paths))
    return variants


def _shared_settings(suite: Suite) -> list[Any]:
    """What two sweeps must agree on to be joined. Each row's own settings are compared then, by its run ids."""
    search = [suite.trials, suite.search, suite.selection, suite.is_on_the_board]
    return [suite.version, suite.training, suite.vae, *search]


def _head_alone(model: dict[str, Any]) -> dict[str, Any]:
    for key in ("trained", "weights", "encoder"):
        if model.get(key) not in (None, "", "conv"):
            raise InputError(f"model.{key} is for images, and this data has features.\nLeave it out.")
    return {key: value for key, value in model.items() if key not in ("frozen", "channels")}


def _count_runs(candidates: int, seeds: int, search: str) -> int:
    return candidates * seeds if search == "all_seeds" else candidates + seeds - (search == "first_seed")


def _unaugmented(rows: list[Row]) -> list[str]:
    configs = (candidate.config for row in rows for candidate in row.candidates)
    asked = any(config["model"]["frozen"] and config["training"]["augmentation"] != "none" for config in configs)
    return ["A frozen encoder sees each image once, so training.augmentation has no effect with it."] if asked else []


def _unequal_search(rows: list[Row], trials: int) -> list[str]:
    """Equal draws are one candidate, so a small search space gives a method less than the others' budget."""
    fewer = {f"{row.label} {len(row.candidates)}": row for row in rows if row.ranges and len(row.candidates) < trials}
    return [f"The {trials} trials gave some rows fewer distinct candidates: {'; '.join(fewer)}."] if fewer else []


def _shortcut_grid(suite: Suite) -> grids.Grid:
    grid: grids.Grid = {}
    for prefix, kind, settings in preparation.shortcut_sections(suite.data, suite.shortcut):
        grid |= grids.grid_of(kind, settings, f"shortcut.{prefix}".removesuffix("."), prefix)
    return grid


def _shortcut_at(suite: Suite, point: dict[str, Any]) -> dict[str, Any]:
    table = dict(suite.shortcut)
    for key, value in point.items():
        part, _, name = key.rpartition(".")
        table |= {part: table[part] | {name: value}} if part else {name: value}
    return table


def _without_folders(override: str) -> str:
    key, _, value = override.partition("=")
    value = value.strip("\"'")
    return override if without_folder(value) == value else f"{key}={without_folder(value)}"


def _command(request: Request, seed_counts: set[int], overrides: list[str]) -> str:
    suite = Path(request.suite).name if is_file_name(request.suite) else request.suite
    words = ["python", "run_all.py", "--suite", suite, "--preset", request.preset]
    words += ["--seeds", str(*seed_counts)] if len(seed_counts) == 1 else []
    words += ["--methods", ",".join(request.methods)] if request.methods else []
    words += [] if request.trials is None else ["--trials", str(request.trials)]
    words += [word for file in request.plugins for word in ("--plugin", Path(file).name)]
    return shlex.join([*words, *as_options(overrides)])


def as_options(overrides: Sequence[str]) -> Iterator[str]:
    for text in overrides:
        yield from ["--protocol", "board"] if text == "protocol=board" else ["--set", _without_folders(text)]
