"""Fits on a real cluster against fits in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from samples import GRID, KINDS, close, inside, matrix, sample, wide

from semifunc import SemifuncError, cross_validate, load, sflm

DATA, NEW = wide(sample(400)), wide(inside(sample(20, seed=1)))


def cluster(**options):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.fixture(scope="module", autouse=True)
def client():
    with cluster(processes=False, protocol="tcp://") as workers, Client(workers) as client:
        yield client


def partitioned(parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0][:0])


def agree(formula, data, lazy=None, tolerance=1e-5, **options):
    lazy = dd.from_pandas(data, npartitions=3) if lazy is None else lazy
    results, expected = (sflm(formula, table, **options) for table in (lazy, data))
    found, wanted = (fit.get_prediction(NEW).summary_frame() for fit in (results, expected))
    close(found, wanted, tolerance)
    close(results.edf_total, expected.edf_total, 10 * tolerance)
    assert (results.nobs, results.n_dropped) == (expected.nobs, expected.n_dropped)
    assert list(results.params.index) == list(expected.params.index)
    return results, expected


@pytest.mark.parametrize("kind", ["adaptive", "surface", "by", "nonlinear", "pca", "parametric"])
def test_terms(kind):
    agree(f"y ~ {KINDS[kind]}", DATA)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"weights": "weight", "method": "reml"}),
        ("event", {"family": "binomial"}),
        ("counts", {"family": "poisson", "method": "reml"}),
        ("amount", {"family": "gamma"}),
    ],
)
def test_families(response, options):
    results, expected = agree(f"{response} ~ f(x) + s(z) + offset(v / 9)", DATA, **options)
    close(results.resid, expected.resid, 1e-5)
    close(results.aic, expected.aic)


@pytest.mark.filterwarnings("ignore:.*extrapolations")
def test_sorted_empty_and_incomplete_partitions():
    data = wide(sample(3000)).sort_values("z", ignore_index=True)
    data.loc[:49, "y"] = data.loc[100:140, "x_0.5"] = np.nan
    data.loc[2950:, "g"] = "last"
    data.loc[2000:, "subject"] = np.arange(1000) % 250
    cuts = [0, 0, 50, 1000, 1000, 2900, 3000, 3000]
    lazy = partitioned([data[start:stop] for start, stop in zip(cuts, cuts[1:])])
    formula = "y ~ f(x) + s(z) + g + standardize(z):w + bs(v, df=4) + re(subject)"
    results, expected = agree(formula, data, lazy)
    assert "g[T.last]" in results.params
    assert results.notes == expected.notes
    close(results.get_influence().summary_frame(), expected.get_influence().summary_frame(), 1e-4)
    pd.testing.assert_series_equal(results.predict(lazy).compute(), results.predict(data))


@pytest.mark.parametrize("values", [["no", "yes"], [1, 2], [False, True]])
def test_partitions_sorted_by_a_binary_response(values):
    data = DATA.assign(event=np.array(values)[DATA.event]).sort_values("event", ignore_index=True)
    agree("event ~ f(x)", data, family="binomial")


def test_expression_of_the_batch_is_refused_even_if_the_first_partition_hides_it():
    lazy = partitioned([DATA[:100].assign(v=1.0), DATA[100:]])
    with pytest.raises(SemifuncError, match="other rows"):
        sflm("y ~ I(v - v.mean())", lazy)


def test_curve_column_and_parquet(tmp_path):
    data = sample(400)
    agree("y ~ f(x)", data)
    for number in range(2):
        data[number::2].to_parquet(tmp_path / f"{number}.parquet")
    results, _ = agree("y ~ f(x) + g", data, dd.read_parquet(tmp_path))
    results.save(tmp_path / "model")
    close(load(tmp_path / "model").predict(NEW), results.predict(NEW))


def test_predictions_are_lazy():
    results, lazy = sflm("y ~ f(x) + s(z)", DATA), dd.from_pandas(NEW, npartitions=3)
    for output in results.predict, results.predict_terms, results.novelty:
        close(output(lazy).compute(), output(NEW))


def test_errors_reach_the_caller():
    lazy = partitioned([DATA[:300], DATA[300:].assign(z=np.inf)])
    with pytest.raises(SemifuncError, match="row 300"):
        sflm("y ~ s(z)", lazy)
    with pytest.raises(SemifuncError, match="no rows"):
        sflm("y ~ s(z)", partitioned([DATA[:0]]))
    with pytest.raises(SemifuncError, match="name of a column"):
        sflm("y ~ s(w)", lazy, weights=DATA.weight)
    with pytest.raises(SemifuncError, match="in memory"):
        cross_validate("y ~ s(w)", lazy)


def test_worker_lost_during_the_fit():
    with cluster(processes=True) as workers, Client(workers) as client:
        lazy, passes = dd.from_pandas(DATA, npartitions=6).persist(), []
        lost = next(iter(client.nthreads()))

        def get(*args, **keywords):
            passes.append(None)
            if len(passes) == 4:
                client.sync(workers.scheduler.remove_worker, lost, stimulus_id="test")
            return client.get(*args, **keywords)

        with dask.config.set(scheduler=get):
            agree("counts ~ f(x) + s(z)", DATA, lazy, family="poisson")
        assert len(passes) > 4
        assert lost not in client.nthreads()


@pytest.mark.parametrize("ragged", [False, True])
def test_curves_as_lists_or_with_their_own_grids(ragged):
    data = sample(200)
    curves = [pd.Series(row, GRID).drop(GRID[1 + n % 9]) for n, row in enumerate(matrix(data))]
    data["x"] = curves if ragged else matrix(data).tolist()
    with dask.config.set({"dataframe.convert-string": False}):
        agree("y ~ f(x) + s(z)", data)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_groups_in_a_wide_file(tmp_path):
    grid = np.linspace(0, 1, 121)
    data = wide(sample(grid=grid), grid)
    data.to_csv(tmp_path / "wide.csv", index=False)
    results = sflm("y ~ f(x)", dd.read_csv(tmp_path / "wide.csv"), groups="subject")
    close(results.bse, sflm("y ~ f(x)", data, groups="subject").bse, 1e-4)
