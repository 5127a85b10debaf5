"""Windows as the cases of a backtest, gathered batch by batch."""

from collections.abc import Sequence

import numpy as np

from rulegen.core.windows import combinations, first_rows
from rulegen.data.cases import BENIGN, UNLABELLED, Cases
from rulegen.rules.counts import Counts, count_hits
from rulegen.rules.totals import Totals


class WindowCases:
    """A window with any attack in it is a case of its commonest attack class. Any hit in it catches it."""

    def __init__(self) -> None:
        self.outside = 0  # rows in no window
        self._rows = Totals(2, np.add)  # by window and raw label
        self._hits = Totals(2)  # windows and the rules that hit in them

    def add_rows(self, windows: np.ndarray, labels: np.ndarray) -> None:
        inside = windows >= 0
        self.outside += int(np.count_nonzero(~inside))
        self._rows.add(windows[inside], labels[inside], 1)

    def add_hits(self, windows: np.ndarray, hits: Sequence[np.ndarray]) -> None:
        for rule, hit in enumerate(hits):
            if len(found := windows[hit]):
                self._hits.add(rule, found[found >= 0])

    def classes(self, class_of_label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The windows, sorted, and their classes. Of attack classes with as many rows, the first is taken."""
        windows, labels, rows = self._rows.columns()
        by_class = Totals(2, np.add)
        by_class.add(windows, class_of_label[labels], rows)
        windows, classes, rows = by_class.columns()
        order = np.lexsort((-rows.astype(np.int64), classes == UNLABELLED, classes <= BENIGN, windows))
        chosen = order[first_rows(*combinations([windows[order]]))]
        return windows[chosen].astype(np.int64), classes[chosen].astype(np.int64)

    def counts(self, rules: int, windows: np.ndarray, cases: Cases) -> Counts:
        """`cases` has a row for each of the `windows`."""
        rule, window = self._hits.columns()
        hits = np.zeros((rules, len(windows)), bool)
        hits[rule, np.searchsorted(windows, window)] = True
        return count_hits(list(hits), len(windows), cases)
