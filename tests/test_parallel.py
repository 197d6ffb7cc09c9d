"""`n_jobs=` beside other threads, and under joblib's settings."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import threadpoolctl
from samples import sample

from semifunc import cross_validate
from semifunc.parallel import run_all


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_overlapping_jobs_give_the_threads_back():
    """The first to begin ends first, while the second still works."""
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))

    def first_job(_):
        first_began.set()
        assert second_began.wait(20)
        return blas_threads()

    def second_job(_):
        second_began.set()
        assert first_ended.wait(20)
        return blas_threads()

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        first = pool.submit(run_all, first_job, [0], 2, "job")
        assert first_began.wait(20)
        second = pool.submit(run_all, second_job, [0], 2, "job")
        assert first.result() == [{1}]
        first_ended.set()
        assert second.result() == [{1}]
        assert blas_threads() == before


@pytest.mark.parametrize("settings", [{"prefer": "processes"}, {"backend": "loky"}])
def test_under_joblibs_settings(settings):
    with joblib.parallel_config(**settings):
        found = cross_validate("y ~ f(x)", sample(), n_jobs=2)
    assert found.rmse == pytest.approx(cross_validate("y ~ f(x)", sample()).rmse)
