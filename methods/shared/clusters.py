"""Groups from clustering a network's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.task import InferredGroups, Split
from shortcut_bench.training.gpu.turns import off_the_gpu
from shortcut_bench.training.trainer import Trainer

MAX_EXAMPLES = 2000
"""Of a class, to fit on. A silhouette takes time in the square of this."""
POINTS_PER_CLUSTER = 5
"""A class needs this many different points for each cluster that is tried."""

Assign = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Clusters(InferredGroups):
    silhouettes: tuple[float, ...] = ()
    """For each class. It is 0 for a class that was not split."""


def cluster_each_class(
    network: Callable[[Tensor], Tensor],
    train: Split,
    trainer: Trainer,
    kind: Literal["k_means", "mixture"],
    most: int,
    components: int | None = None,
    fewest: int = 2,
) -> Clusters:
    """Cluster the network's outputs, or their first principal `components`, into `fewest` to `most` clusters a class.

    The silhouette chooses how many.
    """
    order = torch.randperm(len(train), generator=trainer.generator("clusters"))
    found = []
    for label in trainer.tracked("clustering each class", range(train.n_classes)):
        kept = order[train.labels.cpu()[order] == label][:MAX_EXAMPLES].sort().values
        points = trainer.predict(network, train.images[kept.to(train.images.device)]).cpu() if len(kept) else None
        found.append(
            _ONE_CLUSTER if points is None else best_clustering(points.double().numpy(), kind, most, components, fewest)
        )

    def values_of(split: Split) -> Tensor:
        points, labels = trainer.predict(network, split.images).cpu().numpy(), split.labels.cpu().numpy()
        values = np.zeros(len(split), dtype=np.int64)
        for label in np.unique(labels):
            values[labels == label] = found[label][0](points[labels == label].astype(np.float64))
        return torch.from_numpy(values)

    _, sizes, silhouettes = zip(*found, strict=True)
    return Clusters(values_of, max(sizes), within_class=True, silhouettes=silhouettes)


def clusters_as_classes(network: Callable[[Tensor], Tensor], train: Split, trainer: Trainer) -> InferredGroups:
    """One Gaussian for each class, in as many principal components. Each stands for the class that it fits best."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.decomposition import PCA
    from sklearn.mixture import GaussianMixture
    from sklearn.pipeline import make_pipeline

    k = train.n_classes
    kept = torch.randperm(len(train), generator=trainer.generator("clusters"))[: k * MAX_EXAMPLES].sort().values
    points = trainer.predict(network, train.images[kept.to(train.images.device)]).cpu().double().numpy()
    if len(np.unique(points.round(6), axis=0)) < k:
        return InferredGroups(lambda split: torch.zeros(len(split)), k)
    model = make_pipeline(PCA(min(k, *points.shape), random_state=0), GaussianMixture(k, n_init=3, random_state=0))
    overlaps = np.zeros((k, k))
    with off_the_gpu():
        clusters = model.fit_predict(points)
    np.add.at(overlaps, (clusters, train.labels.cpu()[kept]), 1)
    classes = torch.from_numpy(linear_sum_assignment(overlaps, maximize=True)[1])
    return InferredGroups(
        lambda split: classes[model.predict(trainer.predict(network, split.images).cpu().double().numpy())], k
    )


_ONE_CLUSTER: tuple[Assign, int, float] = (lambda points: np.zeros(len(points), dtype=np.int64), 1, 0.0)


@off_the_gpu()
def best_clustering(
    points: np.ndarray, kind: Literal["k_means", "mixture"], most: int, components: int | None = None, fewest: int = 2
) -> tuple[Assign, int, float]:
    """A function from points to clusters, numbered from the largest; their number; and their silhouette.

    For a mixture, that is the mean over the clusters, as in GEORGE. For k-means, it is over the points, as in SPARE.
    """
    most = min(most, len({point.tobytes() for point in points.round(6)}) // POINTS_PER_CLUSTER)
    if most < 2:
        return _ONE_CLUSTER
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.metrics import pairwise_distances, silhouette_samples
    from sklearn.mixture import GaussianMixture

    reduce: Assign = np.asarray
    if components and components < min(points.shape):
        reduce = PCA(components, random_state=0).fit(points).transform
    points = reduce(points)
    distances, tried = pairwise_distances(points), []
    for k in range(min(fewest, most), most + 1):
        model = KMeans(k, n_init=3, random_state=0) if kind == "k_means" else GaussianMixture(k, random_state=0)
        clusters = model.fit_predict(points)
        if len(present := np.unique(clusters)) > 1:
            each = silhouette_samples(distances, clusters, metric="precomputed")
            if kind == "mixture":
                each = [each[clusters == cluster].mean() for cluster in present]
            tried.append((float(np.mean(each)), k, model))
    if not tried:
        return _ONE_CLUSTER
    silhouette, k, best = max(tried, key=lambda result: result[0])
    ranks = np.argsort(np.argsort(-np.bincount(best.predict(points), minlength=k), kind="stable"))
    return lambda new: ranks[best.predict(reduce(new))], k, silhouette
