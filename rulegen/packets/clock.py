"""A capture's time, which goes on from where it was when the capturing machine's clock is set back."""

import numpy as np
from numba import njit

from rulegen.packets.batch import PacketBatch

_SET_BACK = 1.0  # seconds. A smaller step back is packets out of order


class SteadyClock:
    def __init__(self) -> None:
        self._state = np.zeros(3)

    def times(self, batch: PacketBatch) -> np.ndarray:
        """Seconds, in which a packet that is out of order keeps its earlier time."""
        return _steadied(batch.time, self._state)

    def read(self, batch: PacketBatch) -> np.ndarray:
        """Seconds that never go back."""
        before = self._state[0]
        return np.maximum.accumulate(np.maximum(self.times(batch), before))


@njit(cache=True, nogil=True)
def _steadied(times: np.ndarray, state: np.ndarray) -> np.ndarray:
    """`state` is the latest time, the shift in use, and the shift before that, in case one packet was wrong."""
    latest, shift, earlier_shift = state[0], state[1], state[2]
    for row, time in enumerate(times):
        if time + earlier_shift >= latest - _SET_BACK:
            shift = earlier_shift
        elif time + shift < latest - _SET_BACK:
            shift, earlier_shift = latest - time, shift
        times[row] = time + shift
        latest = max(latest, time + shift)
    state[0], state[1], state[2] = latest, shift, earlier_shift
    return times
