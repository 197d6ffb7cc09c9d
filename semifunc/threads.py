"""Keeps NumPy's and SciPy's BLAS threads from competing.

Their wheels each bring a BLAS, whose idle threads spin. A fit alternates between the two, and runs
several times slower with both pools than with one thread. SciPy's, which gets the small
factorisations, therefore has one thread for the length of a fit.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_fits = 0
_earlier: list[int] = []


@cache
def _scipy_blas() -> list[tuple[Any, Any]]:
    """The functions that get and set its number of threads.

    They are called directly, because threadpoolctl gives the first thread that sets a limit sole
    control of every OpenBLAS, and would then ignore the caller's own limits.
    """
    home, found = str(Path(scipy.__file__).resolve().parent), []
    for library in ThreadpoolController().lib_controllers:
        for prefix in ("scipy_openblas", "openblas") * library.filepath.startswith(home):
            if setter := getattr(library.dynlib, f"{prefix}_set_num_threads", None):
                found.append((getattr(library.dynlib, f"{prefix}_get_num_threads"), setter))
    return found


@contextmanager
def one_pool() -> Iterator[None]:
    """Fits may overlap in threads, so the last to end restores the setting."""
    global _fits
    with _lock:
        if not _fits:
            _earlier[:] = [get_threads() for get_threads, _ in _scipy_blas()]
            for _, set_threads in _scipy_blas():
                set_threads(1)
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            for (get_threads, set_threads), count in zip(_scipy_blas(), _earlier):
                if not _fits and get_threads() == 1:  # else the caller has set it since
                    set_threads(count)
