"""Numba's settings, and a cache of compiled code that is keyed by a digest of the kernels.

Numba's own cache looks only at the file that holds the entry point, so it goes on running the old code after an edit to
a kernel or a constant in another file. It also raises an error where it cannot store what it has compiled.
"""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.event import Event, Listener, install_listener
from numba.core.types.containers import BaseTuple
from numba.extending import is_jitted

from rulegen.core.progress import Progress

# For code that allocates nothing. Without reference counts on the arrays, calls cost nothing.
kernel = partial(njit, nogil=True, _nrt=False)
# Only other kernels call the selector's, and leaving out their wrappers saves much of the time to compile them.
inner_kernel = njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
# Each kernel is optimised again with all that it calls, so a large one with a single caller compiles sooner inlined.
inlined = njit(inline="always")


def entry_point(function: Callable[..., Any] | None = None, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk with the kernels that it calls.

    Use it bare, or with further options of `numba.njit`. Code that `allocates` nothing, and calls only plain
    arithmetic, loads without Numba's runtime and its libraries, which take a third of a second.
    """
    if function is None:
        return partial(entry_point, allocates=allocates, **options)
    compiled = (partial(njit, nogil=True) if allocates else kernel)(**options)(function)
    try:
        compiled._cache = _DigestCache(compiled, allocates)
    except RuntimeError:  # Numba found no folder that it can write to
        compiled._cache = _NoCache()
    return compiled


def saying_when_compiling(progress: Progress) -> AbstractContextManager[object]:
    """Says why the first run after installing is slow."""
    return install_listener("numba:compile", _Compiling(progress))


class _Compiling(Listener):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_start(self, event: Event) -> None:
        self.progress("Compiling, on the first run only", None)

    def on_end(self, event: Event) -> None:
        """The next stage's report follows."""


class _DigestCache(FunctionCache):
    """Both digests are in the files' names, so no failed or concurrent write can pair a key with other code."""

    def __init__(self, compiled: Any, allocates: bool = True) -> None:
        function = getattr(compiled, "py_func", compiled)
        super().__init__(function)
        self._compiled, self._allocates = compiled, allocates
        self._stem = f"{Path(function.__code__.co_filename).stem}.{function.__name__}.{sys.implementation.cache_tag}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Not worked out at import, when the kernels further down the file do not exist yet.
        self._current = f"{self._stem}.{_digest(self._compiled)}"
        variant = _digest((signature, context.codegen().magic_tuple(), config.BOUNDSCHECK, int(config.OPT)))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._current}.{variant}", None)
        with suppress(OSError):
            return (super().load_overload if self._allocates else self._load_overload)(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            for file in Path(self.cache_path).glob(f"{self._stem}.*"):
                if not file.name.startswith(self._current):
                    file.unlink(missing_ok=True)
            super().save_overload(signature, result)

    def _index_key(self, signature: Any, codegen: Any) -> None:
        """Each index has one entry, as its name already tells the signature and the processor."""


class _NoCache(NullCache):
    def save_overload(self, signature: Any, result: Any) -> None:
        _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "Neither rulegen's own folder nor your home folder can keep compiled code, so each run compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that only you can write to."
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(list(_contents(value, set()))).encode()).hexdigest()[:16]


def _contents(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """All that Numba compiles in from `value`: code, options and constants, but no paths or line numbers."""
    if is_jitted(value):
        yield sorted(value.targetoptions.items())
    value = getattr(value, "__wrapped__", value)  # the Python function of a kernel or an intrinsic
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _contents((value.__code__, value.__defaults__, *cells, *_globals_read(value)), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _contents(value.co_consts, seen)
    elif isinstance(value, tuple | BaseTuple):
        yield len(value), getattr(value, "_fields", None)
        yield from _contents(getattr(value, "instance_class", None), seen)
        for item in value:
            yield from _contents(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type | ModuleType):
        yield getattr(value, "__module__", None), value.__name__, getattr(value, "_fields", None)
    else:
        yield sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _globals_read(function: FunctionType) -> Iterator[Any]:
    """The values of the global names in a function, and of `module.name` for the modules of its own package."""
    names = list(_names(function.__code__))
    package = function.__module__.partition(".")[0]
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            yield from (vars(value)[name] for name in names if name in vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
