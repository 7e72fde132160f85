"""Packing runs into jobs. Costs are the planner's guesses, in plain classifier steps."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from shortcut_bench.store.plan import PlannedRun

_FAR_ABOVE = 2
"""A group is split if it is more than this many times a job's size."""


@dataclass
class Job:
    """Runs on one data set, for one process to train in order."""

    runs: list[PlannedRun]
    rerun_id: float = 0.0
    """If set, records and stages are made again, unless this same --rerun made them."""
    mishap: str = ""
    """For a second try: what ended the first."""

    @property
    def cost(self) -> float:
        return sum(run.candidate.cost for run in self.runs)


def grouped(runs: Iterable[PlannedRun], rerun: Collection[str] = (), rerun_id: float = 0.0) -> list[Job]:
    """A job for each seed of a method or family, whose runs may share stages. The longest is first.

    Runs to be rerun get jobs of their own, since only they may discard cached stages.
    """
    groups = defaultdict(list)
    for run in runs:
        groups[run.run_id in rerun, run.variant.data_key, run.candidate.shares or run.run_id, run.seed].append(run)
    return _longest_first(Job(group, rerun_id if again else 0.0) for (again, *_), group in groups.items())


def pack_by_cost(groups: Iterable[Job], cost: float) -> list[Job]:
    """Jobs of about `cost` each."""
    jobs = []
    for alike in _joinable(part for group in groups for part in _split(group, cost)):
        short = [group for group in alike if group.cost < cost]
        jobs += [group for group in alike if group.cost >= cost]
        jobs += _balanced(short, math.ceil(sum(group.cost for group in short) / cost))
    return _longest_first(jobs)


def pack_by_count(groups: Iterable[Job], count: int) -> list[Job]:
    """At most `count` even jobs for each data set."""
    jobs = []
    for alike in _joinable(groups):
        # Half of a job's size, so that one group alone is spread over two.
        size = sum(group.cost for group in alike) / count / _FAR_ABOVE
        jobs += _balanced([part for group in alike for part in _split(group, size)], count)
    return _longest_first(jobs)


def _split(group: Job, size: float) -> list[Job]:
    """Each part gets a stretch of every row's candidates, so rows that are built on one stage stay together.

    If two parts do need the same stage, its lock makes one wait for the other.
    """
    if group.cost <= _FAR_ABOVE * size:
        return [group]
    totals, seen, parts = Counter(run.row.name for run in group.runs), Counter[str](), defaultdict(list)
    for run in group.runs:
        parts[seen[run.row.name] * math.ceil(group.cost / size) // totals[run.row.name]].append(run)
        seen[run.row.name] += 1
    return [Job(runs, group.rerun_id) for runs in parts.values()]


def _longest_first(jobs: Iterable[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: -job.cost)


def _joinable(groups: Iterable[Job]) -> Iterable[list[Job]]:
    alike = defaultdict(list)
    for group in groups:
        alike[group.runs[0].variant.data_key, group.rerun_id].append(group)
    return alike.values()


def _balanced(groups: list[Job], count: int) -> list[Job]:
    """Longest processing time first: each group goes to the job that is shortest so far."""
    jobs = [Job([], group.rerun_id) for group in groups[: max(count, 1)]]
    loads = [(0.0, index) for index in range(len(jobs))]
    for group in _longest_first(groups):
        load, index = loads[0]
        jobs[index].runs += group.runs
        heapq.heapreplace(loads, (load + group.cost, index))
    return [job for job in jobs if job.runs]
