"""Columns that move together. It needs SciPy, so it runs when a model is learned."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage


def correlated_columns(values: np.ndarray, least: float) -> list[list[int]]:
    """Clusters of two or more columns whose mean absolute rank correlation is at least `least`, most central first."""
    # A missing value ranks above all others.
    ordered = np.sort(values, axis=0).T
    ranks = np.array(
        [
            np.searchsorted(known, column) + np.searchsorted(known, column, "right")
            for known, column in zip(ordered, values.T)
        ]
    ).reshape(values.T.shape)
    varying = np.flatnonzero((ranks != ranks[:, :1]).any(axis=1))
    if len(varying) < 2:
        return []
    likeness = np.minimum(np.abs(np.corrcoef(ranks[varying])), 1)
    labels = fcluster(linkage(1 - likeness[np.triu_indices(len(varying), 1)], "average"), 1 - least, "distance")
    clusters = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels)]
    return [
        varying[cluster[np.argsort(-likeness[np.ix_(cluster, cluster)].sum(axis=0).round(9), kind="stable")]].tolist()
        for cluster in clusters
        if len(cluster) > 1
    ]
