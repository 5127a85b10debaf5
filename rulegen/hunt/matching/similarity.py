"""How alike a query's names and a graph's names are."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

DIMENSIONS = 32
MOST_ALIKE = 0.9  # two names that differ stay clear of the 1 that the same name gets

# What differs from one machine to the next while the thing stays the same.
_LOCAL = re.compile(
    r"(?<=/users/)(?!public/)[^/]+(?=/)|(?<=/home/)[^/]+(?=/)|s-1-5-21[-\d]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_WORD = re.compile(r"\d+(?:\.\d+){3}|[^\W\d_]+|\d+")


def plain(name: str) -> str:
    """A name in lower case with forward slashes, and without account names and generated ids."""
    return _LOCAL.sub("*", name.lower().replace("\\", "/")).strip("/")


def words(name: str) -> list[str]:
    """The words of a plain name. An IPv4 address is one word."""
    return _WORD.findall(name)


@dataclass(frozen=True, eq=False)
class WordVectors:
    vocabulary: tuple[str, ...]
    vectors: np.ndarray  # (words, DIMENSIONS)

    def similarity(self, query_names: Sequence[str], graph_names: Sequence[str]) -> np.ndarray:
        """A matrix in 0..1. It is 0 where a name is empty, and 1 where one name is the other or its last parts."""
        queries, others = [plain(name) for name in query_names], [plain(name) for name in graph_names]
        cosines = self._embedded(queries) @ self._embedded(others).T
        alike = MOST_ALIKE * np.clip(cosines, 0, 1)
        by_last_part: dict[str, list[int]] = {}
        for column, other in enumerate(others):
            by_last_part.setdefault(_last_part(other), []).append(column)
        for row, query in enumerate(queries):
            for column in by_last_part.get(_last_part(query), ()) if query else ():
                shorter, longer = sorted((f"/{query}", f"/{others[column]}"), key=len)
                if longer.removesuffix(".exe").endswith(shorter.removesuffix(".exe")):
                    alike[row, column] = 1
        return alike

    def _embedded(self, names: list[str]) -> np.ndarray:
        return np.array([self._embedding(name) for name in names], np.float32).reshape(-1, DIMENSIONS)

    @cached_property
    def _embedding(self) -> Callable[[str], np.ndarray]:
        """The last part of a name counts for more than its folders."""
        known = dict(zip(self.vocabulary, self.vectors, strict=True))

        def direction(text: str) -> np.ndarray:
            return _unit(sum((known[w] if w in known else _own_vector(w) for w in words(text)), np.zeros(DIMENSIONS)))

        @lru_cache(maxsize=1 << 16)
        def embedding(name: str) -> np.ndarray:
            folder, _, last = name.rpartition("/")
            return _unit(direction(last) + 0.6 * direction(folder))

        return embedding


def _last_part(name: str) -> str:
    return name.rpartition("/")[2].removesuffix(".exe")


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (float(vector @ vector) ** 0.5 or 1)


@lru_cache(maxsize=1 << 16)
def _own_vector(word: str) -> np.ndarray:
    """A word outside the vocabulary is like itself and, but for chance, like no other."""
    digest = hashlib.blake2b(word.encode(errors="replace"), digest_size=DIMENSIONS).digest()
    return _unit(np.frombuffer(digest, np.uint8) - 127.5)
