"""Grouping rows that have equal keys."""

import numpy as np


def runs_of(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order that brings equal keys together, and where in it each run begins."""
    order = np.lexsort(keys[::-1])
    leads = np.ones(len(order), bool)
    leads[1:] = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    return order, leads


def numbered(*keys: np.ndarray) -> np.ndarray:
    """One number for each distinct row of the keys."""
    order, leads = runs_of(*keys)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(leads) - 1
    return numbers
