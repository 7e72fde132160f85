"""How a user's row left the protocol's budget, network or training loop. Such a row is shown, and not ranked.

The limits are the most that any published row of the suite has. They catch accidents, not fraud.
"""

from collections.abc import Callable, Iterator
from typing import Any

from shortcut_bench.core.data import VALIDATION
from shortcut_bench.core.overrides import flattened
from shortcut_bench.core.phrases import counted
from shortcut_bench.leaderboard.same_task import shown
from shortcut_bench.leaderboard.stored import Published
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.store.plan import Candidate, Row
from shortcut_bench.store.record import Record

_BUDGET = ("steps", "epochs", "batch_size", "augmentation")
_SEARCH = ("learning_rate", "weight_decay", "stops", "class_balanced")
_AMOUNTS: dict[str, Callable[[Record], int]] = {
    "examples in a batch": lambda run: run.stages[-1].batch_size if run.stages else 0,
    "examples drawn in training": lambda run: sum(stage.steps * stage.batch_size for stage in run.stages),
    "checkpoints": lambda run: max(map(len, run.stopping.curves.values())) if run.stopping else 0,
    "parameters": lambda run: run.parameters,
    "group labels": lambda run: run.labels_asked,
}


def departures(found: Findings, result: RowResult, published: Published) -> tuple[str, ...]:
    if result.row.is_imported:
        return ("trained by its author's own code",)
    rows = [each.row for each in published.rows]
    usual = next((row for row in rows if row.method == "naive_class"), rows[0])
    search = _in_the_search(found, result, published, usual)
    settings = (text for each in result.row.candidates for text in _other_settings(each, usual.candidates[0], _BUDGET))
    return tuple(dict.fromkeys([*search, *settings, *_in_the_runs(result, published)]))


def _in_the_search(found: Findings, result: RowResult, published: Published, usual: Row) -> Iterator[str]:
    plan, candidates = published.suite.plan, result.row.candidates
    if found.plan.protocol != plan.protocol:
        yield (
            f"version {found.plan.protocol} of the protocol" if found.plan.protocol else "not run with --protocol board"
        )
        return
    if (seeds := len(result.chosen_records)) not in (0, len(plan.seeds)):
        yield f"{counted(seeds, 'seed')}, not {len(plan.seeds)}"
    if found.plan.search != plan.search:
        yield "a search on reported seeds"
    if len(candidates) > len(usual.candidates):
        yield f"{len(candidates)} candidates, not {len(usual.candidates)}"
    elif any(record.stages for record in result.records):
        draws = [[_terms(each, _SEARCH) for each in row.candidates] for row in (result.row, usual)]
        yield from ["other draws, checkpoints or class weights"] if draws[0] != draws[1] else []
    if found.info and found.info.example_digests.get(VALIDATION) != published.suite.info.example_digests.get(
        VALIDATION
    ):
        yield "another validation set"


def _in_the_runs(result: RowResult, published: Published) -> Iterator[str]:
    runs, theirs = result.chosen_records, published.records
    for what, amount in _AMOUNTS.items():
        if (own := max(map(amount, runs), default=0)) > (most := max(map(amount, theirs), default=0)):
            yield f"{own:,} {what}, where ours have at most {most:,}"
    known = {stage.augmentation for run in theirs for stage in run.stages}
    if any(stage.augmentation not in known for run in runs for stage in run.stages):
        yield "its own augmentation"
    if _ignores_the_drawn_rates(result.records):
        yield "its own learning rate in every stage"
    if any(run.own_encoder for run in runs):
        yield "its own network"
    if any(run.own_steps or not run.stages for run in runs):
        yield "its own training loop"


def _ignores_the_drawn_rates(runs: list[Record]) -> bool:
    """A method may scale the rate, or fix it for some stages, as several of ours do."""
    drawn = [(run.config["training"].get("learning_rate"), run.stages) for run in runs if run.stages]
    used = {tuple(stage.own_training.get("learning_rate", rate) for stage in stages) for rate, stages in drawn}
    return len(used) == 1 < len({rate for rate, _ in drawn})


def _other_settings(candidate: Candidate, usual: Candidate, keys: tuple[str, ...]) -> Iterator[str]:
    own, theirs = (_terms(each, keys) | _network(each) for each in (candidate, usual))
    for key, value in theirs.items():
        if own.get(key, value) != value:
            yield f"{key} {shown(own[key])}, not {shown(value)}"


def _terms(candidate: Candidate, keys: tuple[str, ...]) -> dict[str, Any]:
    training = candidate.config["training"]
    return {f"training.{key}": training[key] for key in keys if key in training}


def _network(candidate: Candidate) -> dict[str, Any]:
    """Pretrained weights count by their contents, wherever they lie."""
    model = dict(candidate.config["model"])
    if model.get("contents"):
        model |= {"encoder": "pretrained", "weights": model.pop("contents")}
    return flattened({"model": model})
