"""Measure how often the report's intervals cover the truth, and how often its tests tell equal methods apart.

python scripts/measure/statistics_coverage.py [--repeats 500] [--only intervals|tests|published|board]

An invented model gets an example right if skill + seed + difficulty + luck > 0. The three last terms are normal: one
for each run, one for each patient (shared by every model), and one for each run and example. So the true value of
every metric is known in closed form.
"""

import argparse
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shortcut_bench.reporting.statistics.comparisons import compare
from shortcut_bench.reporting.statistics.estimates import measure
from shortcut_bench.reporting.statistics.panel_means import Score, p_against, panel_mean, sampling_of
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.store.record import Predictions


@dataclass(frozen=True)
class World:
    name: str
    seeds: int
    patients: tuple[int, ...] = (200, 200, 200, 200)
    """In the groups (0, 0), (0, 1), (1, 0), (1, 1)."""
    accuracies: tuple[float, ...] = (0.9, 0.7, 0.8, 0.9)
    seed_spread: float = 0.1
    images_each: int = 1
    shared: float = 0.7
    """The share of an example's variance that is its patient's difficulty."""


WORLDS = [
    World("one seed", 1, seed_spread=0),
    World("one seed, worst group of 16", 1, (400, 200, 16, 200), (0.95, 0.9, 0.6, 0.9), 0),
    World("one seed, scores near 100", 1, accuracies=(0.999, 0.99, 0.995, 0.999), seed_spread=0),
    World("one seed, four equal groups", 1, accuracies=(0.8,) * 4, seed_spread=0),
    World("one seed, 5 images a patient", 1, (40,) * 4, seed_spread=0, images_each=5),
    World("2 seeds", 2),
    World("3 seeds", 3),
    World("5 seeds", 5),
    World("2 seeds that differ widely", 2, seed_spread=0.4),
    World("3 seeds that differ widely", 3, seed_spread=0.4),
    World("5 seeds that differ widely", 5, seed_spread=0.4),
    World("5 seeds, worst group of 16", 5, (400, 200, 16, 200), (0.95, 0.9, 0.6, 0.9)),
]
EXTREME = World("5 seeds that differ wildly", 5, seed_spread=0.8)


def truth(world: World) -> dict[str, float]:
    skills, sizes = ndtri(world.accuracies), np.array(world.patients)
    accuracy = ndtr(skills / np.hypot(1, world.seed_spread))
    recalls = [np.average(accuracy[at : at + 2], weights=sizes[at : at + 2]) for at in (0, 2)]
    ranked = ndtr(np.add.outer(skills[:2], skills[2:]) / np.sqrt(2 + 4 * world.seed_spread**2))
    values = np.average(accuracy, weights=sizes), np.mean(recalls), accuracy.min()
    auroc = np.average(ranked, weights=np.outer(sizes[:2], sizes[2:]))
    return dict(zip(METRICS, 100 * np.array([*values, auroc]), strict=True))


def draw(
    world: World, random: np.random.Generator, spreads: list[float], leads: list[ArrayLike] | None = None
) -> list[list[Predictions]]:
    """One test set, and on it every seed of one method for each spread. Equal leads give equal expected accuracy."""
    groups = np.repeat(np.repeat(np.arange(4), world.patients), world.images_each)
    patients = np.arange(len(groups)) // world.images_each
    difficulty = np.sqrt(world.shared) * random.normal(size=patients[-1] + 1)[patients]

    def run(spread: float, lead: ArrayLike) -> Predictions:
        skill = (ndtri(world.accuracies) + lead)[groups] * np.hypot(1, spread) / np.hypot(1, world.seed_spread)
        margin = skill + spread * random.normal() + difficulty
        margin += np.sqrt(1 - world.shared) * random.normal(size=len(groups))
        scores = np.stack([np.zeros(len(groups)), np.where(groups >= 2, margin, -margin)], axis=1)
        return Predictions(scores, groups // 2, groups % 2, np.arange(len(groups)), patients, np.ones(len(groups)))

    methods = zip(spreads, leads or [0] * len(spreads), strict=True)
    return [[run(*method) for _ in range(world.seeds)] for method in methods]


def simulate(world: World, repeats: int, spreads: list[float], seed: int = 0) -> dict[str, tuple[float, float]]:
    """By metric: the share of the first method's intervals that cover, and of tables with any pair told apart."""
    random, true = np.random.default_rng(seed), truth(world)
    sample = Sample(draw(world, random, [0])[0][0])
    counts = {metric: np.zeros(2) for metric in METRICS}
    for _ in range(repeats):
        methods = draw(world, random, spreads)
        for metric in METRICS:
            measured = [both for runs in methods if (both := measure(metric, sample, runs))]
            evidence, estimate = {str(at): both[1] for at, both in enumerate(measured)}, measured[0][0]
            tests = compare(evidence, list(combinations(evidence, 2)))
            counts[metric] += estimate.low <= true[metric] <= estimate.high, any(test.told_apart for test in tests)
    return {metric: (covered / repeats, apart / repeats) for metric, (covered, apart) in counts.items()}


def print_coverage(repeats: int) -> None:
    print("| Case | Accuracy | Balanced | Worst group | AUROC |\n| --- |" + " --: |" * 4)
    for world in [*WORLDS, EXTREME]:
        print_row(world, [covered for covered, _ in simulate(world, repeats, [world.seed_spread]).values()])


def print_false_alarms(repeats: int) -> None:
    print("| Case | 2 alike | 8 alike | 2 mixed | 8 mixed |\n| --- |" + " --: |" * 4)
    for world in WORLDS:
        spread = world.seed_spread
        families = [simulate(world, repeats, [spread] * size, seed=size) for size in (2, 8)]
        for size in (2, 8) if spread else ():
            # Half of these methods never vary with the seed. They match the others' expected accuracy, not AUROC.
            mixed = simulate(world, repeats, [spread, 0] * (size // 2), seed=size + 1)
            families.append({metric: rates for metric, rates in mixed.items() if metric != "auroc"})
        print_row(world, [max(apart for _, apart in family.values()) for family in families])


def print_false_discoveries(repeats: int) -> None:
    """Of 24 methods at three levels of skill, by the worst group. Every other method never varies with the seed."""
    print("| Case | Holm: false | Holm: found | FDR: false | FDR: found |\n| --- |" + " --: |" * 4)
    leads = np.repeat([-1, 0, 0.5], 8).tolist()
    pairs = list(combinations(map(str, range(len(leads))), 2))
    real = np.array([first != second for first, second in combinations(leads, 2)])
    for world in (world for world in WORLDS if world.seeds == 3):
        random, rates = np.random.default_rng(0), np.zeros((2, 2))
        sample = Sample(draw(world, random, [0])[0][0])
        for _ in range(repeats):
            methods = draw(world, random, [world.seed_spread, 0] * (len(leads) // 2), leads)
            measured = (measure("worst_group_accuracy", sample, runs) for runs in methods)
            evidence = {str(at): both[1] for at, both in enumerate(measured) if both}
            for fdr in (False, True):
                shown = np.array([test.told_apart for test in compare(evidence, pairs, fdr)])
                rates[int(fdr)] += shown[~real].sum() / max(shown.sum(), 1), shown[real].mean()
        print_row(world, (rates.ravel() / repeats).tolist())


def print_panel_tests(repeats: int) -> None:
    """The leaderboard's test, before correction. The baseline's worst group is 60, and seeds move it by 6 points."""
    uneven, level = (0.95, 0.6, 0.8, 0.95), (0.6,) * 4
    cases = {"false alarms": uneven, "false alarms, level groups": level}
    cases |= {f"power at {gap} points": (0.95, 0.6 + gap / 100, 0.85, 0.95) for gap in (5, 10)}
    print(f"| Case | {' | '.join(cases)} | coverage |\n| --- |" + " --: |" * 5)
    for suites, seeds in ((1, 5), (1, 10), (2, 5), (4, 10)):
        world = World(f"{suites} suites, {seeds} seeds", seeds, (400,) * 4, uneven, 0.16)
        random = np.random.default_rng(0)
        sample, rates = Sample(draw(world, random, [0])[0][0]), np.zeros(len(cases) + 1)
        leads = [ndtri(each) - ndtri(uneven) for each in (uneven, *cases.values())]
        for _ in range(repeats):
            rows: list[list[Score]] = [[] for _ in leads]
            for suite in range(suites):
                methods = draw(world, random, [world.seed_spread] * len(leads), leads)
                measured = [both for runs in methods if (both := measure("worst_group_accuracy", sample, runs))]
                for row, (estimate, evidence) in zip(rows, measured, strict=True):
                    row.append(Score(estimate.values, sampling_of(evidence, measured[0][1]), str(suite)))
            mean = panel_mean(rows[0])
            covers = mean.low <= truth(world)["worst_group_accuracy"] <= mean.high
            rates += [*(p_against(row, rows[0]) <= 0.05 for row in rows[1:]), covers]
        print_row(world, (rates / repeats).tolist())


def print_row(world: World, rates: list[float]) -> None:
    figures = " | ".join(f"{100 * rate:.1f}" for rate in rates)
    print(f"| {world.name} | {figures} |{' |' * (4 - len(rates))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=500)
    parts = {"intervals": print_coverage, "tests": print_false_alarms, "published": print_false_discoveries}
    parts["board"] = print_panel_tests
    parser.add_argument("--only", choices=parts, help="the tests take far longer")
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.repeats)


if __name__ == "__main__":
    main()
