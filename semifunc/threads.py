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
_limiter: Any = None


@cache
def _scipy_blas() -> ThreadpoolController:
    controller, home = ThreadpoolController(), str(Path(scipy.__file__).resolve().parent)
    paths = [library.filepath for library in controller.lib_controllers]
    return controller.select(filepath=[path for path in paths if path.startswith(home)])


@contextmanager
def one_pool() -> Iterator[None]:
    """Fits may overlap in threads, so the last to end restores the setting."""
    global _fits, _limiter
    with _lock:
        if not _fits:
            _limiter = _scipy_blas().limit(limits=1)
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            if not _fits:
                _limiter.restore_original_limits()
