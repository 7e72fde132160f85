"""Packing runs into jobs. Costs are the planner's guesses, in plain classifier steps."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from shortcut_bench.store.plan import PlannedRun


@dataclass
class Job:
    """Runs on one data set, for one process to train in order."""

    runs: list[PlannedRun] = field(default_factory=list)
    cost: float = 0.0
    rerun_id: float = 0.0
    """If set, records and stages are made again, unless this same --rerun made them."""
    mishap: str = ""
    """For a second try: what ended the first."""


def stage_groups(runs: Iterable[PlannedRun], rerun_id: float = 0.0) -> list[Job]:
    """The smallest jobs that keep the runs of a shared stage together, the longest first."""
    groups: dict[tuple[str, str, int], list[PlannedRun]] = defaultdict(list)
    for run in runs:
        groups[run.variant.data_key, run.candidate.shares or run.run_id, run.seed].append(run)
    jobs = []
    for group in groups.values():
        cost = sum(run.candidate.cost for run in group)
        jobs.append(Job(group, cost, rerun_id))
    return longest_first(jobs)


def longest_first(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: -job.cost)


def pack_by_cost(groups: Iterable[Job], cost: float) -> list[Job]:
    """Join the short groups into jobs of about `cost` each."""
    jobs = []
    for alike in _joinable(groups):
        short = [group for group in alike if group.cost < cost]
        jobs += [group for group in alike if group.cost >= cost]
        jobs += _balance(short, math.ceil(sum(group.cost for group in short) / cost))
    return longest_first(jobs)


def pack_by_count(groups: Iterable[Job], count: int) -> list[Job]:
    """Join the groups into at most `count` even jobs for each data set."""
    return longest_first(job for alike in _joinable(groups) for job in _balance(alike, count))


def _joinable(groups: Iterable[Job]) -> Iterable[list[Job]]:
    alike = defaultdict(list)
    for group in groups:
        alike[group.runs[0].variant.data_key, group.rerun_id].append(group)
    return alike.values()


def _balance(groups: list[Job], count: int) -> list[Job]:
    """Longest processing time first: each group goes to the job that is shortest so far."""
    jobs = [Job(rerun_id=group.rerun_id) for group in groups[: max(count, 1)]]
    loads = [(0.0, index) for index in range(len(jobs))]
    for group in longest_first(groups):
        index = loads[0][1]
        jobs[index].runs += group.runs
        jobs[index].cost += group.cost
        heapq.heapreplace(loads, (jobs[index].cost, index))
    return [job for job in jobs if job.runs]


def grouped(runs: Sequence[PlannedRun], rerun: Collection[str], now: float) -> list[Job]:
    """Runs to be rerun get groups of their own, since only they may discard cached stages."""
    again = stage_groups((run for run in runs if run.run_id in rerun), rerun_id=now)
    return longest_first([*again, *stage_groups(run for run in runs if run.run_id not in rerun)])
