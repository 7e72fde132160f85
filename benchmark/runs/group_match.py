"""How well the groups that a method inferred match the true ones. It is measured after `fit`, which never learns it."""

import numpy as np

from shortcut_bench.core.data import NO_GROUP, Examples
from shortcut_bench.core.task import Split
from shortcut_bench.store.record import GroupMatch


def match_groups(inferred: Split, truth: Examples) -> GroupMatch | None:
    """None if some training example has no group, or the method grouped something other than its training split."""
    if truth.shortcuts.min() == NO_GROUP or not np.array_equal(inferred.labels.cpu().numpy(), truth.labels):
        return None
    true_groups = np.unique(truth.labels * (truth.shortcuts.max() + 1) + truth.shortcuts, return_inverse=True)[1]
    n_groups, n_classes = true_groups.max() + 1, len(np.unique(truth.labels))
    if n_groups == n_classes:
        return None
    shares = np.zeros((n_groups, inferred.n_groups))
    np.add.at(shares, (true_groups, inferred.groups.cpu().numpy()), 1 / np.bincount(true_groups)[true_groups])
    found = np.bincount(shares.argmax(0), shares.max(0), minlength=n_groups)
    return GroupMatch(mean=float(found.mean()), worst=float(found.min()), chance=float(n_classes / n_groups))
