"""Bursts of rows that are one piece of evidence."""

import numpy as np

from rulegen.core.table import Texts


def episodes(classes: np.ndarray, times: np.ndarray | None, entities: Texts | None, gap: float = 600) -> np.ndarray:
    """An id from 0 for each row, shared by rows of one class and entity with no pause of over `gap` seconds.

    Rows without a time make one episode per class and entity, as nothing shows them to be apart.
    """
    times = np.full(len(classes), np.nan) if times is None else times
    actors = classes.astype(np.int64)
    if entities is not None:
        actors = actors * (len(entities.values) + 1) + entities.codes + 1
    order = np.lexsort((times, actors))
    times = times[order]
    begins = (np.diff(actors[order]) != 0) | (np.diff(times) > gap) | np.diff(np.isnan(times))
    ids = np.zeros(len(classes), np.int64)
    ids[order[1:]] = np.cumsum(begins)
    return ids
