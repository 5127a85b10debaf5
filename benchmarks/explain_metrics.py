"""The metrics of EXP-SEC's section 4. Weights are (alerts, columns)."""

import numpy as np

from benchmarks.explain_subjects import Subject

TOP = 5


def ranking(weights: np.ndarray) -> np.ndarray:
    return np.argsort(-weights, axis=1, kind="stable")


def deletion_auc(subject: Subject, weights: np.ndarray, members: np.ndarray, most: int, fillings: np.ndarray) -> float:
    """The mean score as none to `most` of the top rows of `members` take the values of each filling."""
    scores = []
    for alert, order in zip(subject.alerts, ranking(weights), strict=False):
        deleted = np.vstack([np.zeros(len(alert)), members[order[:most]].cumsum(axis=0)]) > 0
        scores.append(subject.score(np.where(deleted[:, None], fillings, alert).reshape(-1, len(alert))).mean())
    return float(np.mean(scores))


def sparsity(weights: np.ndarray) -> float:
    """The area under the curve of mass around zero."""
    sizes = np.abs(weights)
    return float(1 - (sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-12)).mean())


def agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The share of the top five in common, and the share of the first's top weight that the second's top five hold."""
    first = first[: len(second)]
    own, other = ranking(first)[:, :TOP], ranking(second)[:, :TOP]
    held, most = (np.take_along_axis(first, top, axis=1).sum(axis=1) for top in (other, own))
    return float((own[:, :, None] == other[:, None]).any(axis=2).mean()), float(
        np.mean(held[most > 0] / most[most > 0])
    )
