"""The leaderboard's protocol, which `--protocol board` applies to any suite. docs/leaderboard.md gives its reasons."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from shortcut_bench.core.needs import AUTO, GROUP_NEEDS, Need
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.store.plan import BY_GROUPS, NO_GROUPS, VALIDATION_GROUPS, Row
from shortcut_bench.suites.panels import board_suites

VERSION = 1
"""Raise it when anything here, or a range that every method shares, changes."""


def protocol_layer(name: str, suite: dict[str, Any], has_features: bool) -> dict[str, Any]:
    """It lies over the suite's files, and under `--set`."""
    source = suite.get("data", {}).get("source")
    layer: dict[str, Any] = {
        "trials": 8,
        "search": "own_seed",
        "seeds": 10 if has_features or source == "digits" else 5,
        "selection": AUTO,
        "layout": "average_and_worst",
        "training": {"stops": 12, "class_balanced": True},
    }
    # A validation set that is balanced by group would hand group labels to the regime that has none.
    if suite.get("shortcut", {}).get("validation") == "whole":
        layer["shortcut"] = {"validation": "like_training"}
    if name in board_suites() and source == "celeba":
        layer["data"] = {"published_sample": True}
    return layer


def with_one_training(built_in: dict[str, Any]) -> dict[str, Any]:
    """A built-in suite without the `training` that it gives single methods, which the others would lack."""
    methods = built_in["methods"].items()
    return built_in | {"methods": {name: {k: own[k] for k in own if k != "training"} for name, own in methods}}


def in_each_regime(row: Row, method: type[Method]) -> Iterator[Row]:
    """The rows of one method. They have the same candidates, and differ in the rule that chooses among them."""
    if GROUP_NEEDS & set(method.needs):
        yield replace(row, regime=VALIDATION_GROUPS, rule=AUTO)
        return
    own_rule = None if method.rule in (AUTO, "worst_group") else method.rule
    yield replace(row, regime=NO_GROUPS, rule=own_rule or method.rule_without_groups)
    if method.trains and Need.FEW_LABELS not in method.needs:
        yield replace(row, name=row.name + BY_GROUPS, regime=VALIDATION_GROUPS, rule=AUTO)
