"""Keeps the threads of BLAS libraries from competing with each other, and with those of `n_jobs`.

NumPy's and SciPy's wheels each bring a BLAS, whose idle threads spin. A fit alternates between the
two, and runs several times slower with both pools than with one thread. SciPy's, which gets the
small factorisations, therefore has one thread for the length of a fit.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()


@dataclass
class _Pool:
    """The threads of one BLAS. Work may overlap, so the last to end restores their number."""

    is_scipys: bool
    get_threads: Callable[[], int]
    set_threads: Callable[[int], Any]
    users: int = 0
    earlier: int = 1

    def hold(self) -> None:
        if not self.users:
            self.earlier = self.get_threads()
            self.set_threads(1)
        self.users += 1

    def release(self) -> None:
        self.users -= 1
        if not self.users and self.get_threads() == 1:  # else the caller has set it since
            self.set_threads(self.earlier)


def _controls(library: Any) -> tuple[Callable[[], int], Callable[[int], Any]]:
    """The functions that get and set a library's number of threads.

    OpenBLAS's are called directly, because threadpoolctl gives the first thread that sets a limit
    sole control of it. It would then ignore other threads, and the caller's own limits.
    """
    for prefix, suffix in product(("scipy_openblas", "openblas"), ("", "64_")):
        if setter := getattr(library.dynlib, f"{prefix}_set_num_threads{suffix}", None):
            return getattr(library.dynlib, f"{prefix}_get_num_threads{suffix}"), setter
    return library.get_num_threads, library.set_num_threads


@cache
def _pools() -> list[_Pool]:
    scipys_home = str(Path(scipy.__file__).resolve().parent)
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [_Pool(each.filepath.startswith(scipys_home), *_controls(each)) for each in libraries]


@contextmanager
def _at_one_thread(only_scipys: bool) -> Iterator[None]:
    with _lock:
        pools = [pool for pool in _pools() if pool.is_scipys or not only_scipys]
        for pool in pools:
            pool.hold()
    try:
        yield
    finally:
        with _lock:
            for pool in pools:
                pool.release()


def one_pool() -> AbstractContextManager[None]:
    """For a fit: only NumPy's BLAS keeps its threads."""
    return _at_one_thread(only_scipys=True)


def no_pools() -> AbstractContextManager[None]:
    """For several fits at once, which fill the cores themselves: every BLAS has one thread."""
    return _at_one_thread(only_scipys=False)
