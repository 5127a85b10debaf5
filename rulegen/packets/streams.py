"""The bounded table that holds AfterImage's state, one row per stream."""

import secrets

import numpy as np
from numba import njit

NO_ROW = 0  # stays all zero, which is the state of a stream that has sent nothing
_FIRST_ROWS = 256
_ROW_BITS = 26
MOST_ROWS = 1 << _ROW_BITS


class StreamTable:
    """Finds rows by 64-bit key, through open addressing. A slot holds a row's number, under the top of its key."""

    def __init__(self, width: int, max_rows: int) -> None:
        self._max_rows = max_rows
        self._scatter = np.uint64(secrets.randbits(64) | 1)  # secret, so that no sender can crowd one slot
        self.used = NO_ROW + 1
        self._keys = np.zeros(1, np.uint64)
        self.state = np.zeros((1, width))
        self._resize(min(_FIRST_ROWS, max_rows))

    def find(self, keys: np.ndarray, owned: int, rows: np.ndarray) -> int:
        """Fills in the rows for each line of keys, adding rows for the first `owned` keys of a line.

        Returns the number of lines done, which is short only when the table has reached its bound.
        """
        done = 0
        while True:
            done, self.used = _find(keys, owned, rows, done, self._slots, self._scatter, self._keys, self.used)
            if done == len(keys) or len(self._keys) == self._max_rows:
                return done
            self._resize(min(len(self._keys) * 8, self._max_rows))

    def keep(self, wanted: np.ndarray) -> None:
        """Forgets the rows in use that are not marked."""
        self.used = _compact(wanted, self._keys, self.state)
        self._slots.fill(0)
        _index(self._slots, self._scatter, self._keys[: self.used])

    def _resize(self, rows: int) -> None:
        keys, state = np.zeros(rows, np.uint64), np.zeros((rows, self.state.shape[1]))
        keys[: self.used], state[: self.used] = self._keys[: self.used], self.state[: self.used]
        self._keys, self.state = keys, state
        self._slots = np.zeros(2 << (rows - 1).bit_length(), np.uint64)
        _index(self._slots, self._scatter, keys[: self.used])


_ROW_MASK = np.uint64(MOST_ROWS - 1)


@njit(nogil=True, _nrt=False)
def _home(key: np.uint64, scatter: np.uint64, slots: np.ndarray) -> np.uint64:
    return (key * scatter >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)


@njit(nogil=True, _nrt=False)
def _slot_of(key: np.uint64, slots: np.ndarray, scatter: np.uint64, known: np.ndarray) -> np.uint64:
    """The key's slot, or the empty one that it would take."""
    slot = _home(key, scatter, slots)
    while slots[slot] and ((slots[slot] ^ key) > _ROW_MASK or known[slots[slot] & _ROW_MASK] != key):
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@njit(cache=True, nogil=True)
def _find(
    keys: np.ndarray,
    owned: int,
    rows: np.ndarray,
    line: int,
    slots: np.ndarray,
    scatter: np.uint64,
    known: np.ndarray,
    used: int,
) -> tuple[int, int]:
    while line < len(keys) and used + owned <= len(known):
        # Reading a line's slots together lets their cache misses overlap.
        for column in range(keys.shape[1]):
            rows[line, column] = slots[_home(keys[line, column], scatter, slots)]
        for column in range(keys.shape[1]):
            key = keys[line, column]
            slot = _slot_of(key, slots, scatter, known)
            if not slots[slot] and column < owned:
                slots[slot], known[used] = key & ~_ROW_MASK | np.uint64(used), key
                used += 1
            rows[line, column] = slots[slot] & _ROW_MASK
        line += 1
    return line, used


@njit(cache=True, nogil=True)
def _index(slots: np.ndarray, scatter: np.uint64, known: np.ndarray) -> None:
    for row in range(NO_ROW + 1, len(known)):
        slots[_slot_of(known[row], slots, scatter, known)] = known[row] & ~_ROW_MASK | np.uint64(row)


@njit(cache=True, nogil=True)
def _compact(wanted: np.ndarray, known: np.ndarray, state: np.ndarray) -> int:
    used = NO_ROW + 1
    for row in range(NO_ROW + 1, len(wanted)):
        if wanted[row]:
            known[used] = known[row]
            for column in range(state.shape[1]):
                state[used, column] = state[row, column]
            used += 1
    for row in range(used, len(wanted)):
        for column in range(state.shape[1]):
            state[row, column] = 0
    return used
