"""What must not change a fit, for every kind of term."""

import numpy as np
import pandas as pd
import pytest
from naive import trapezoid
from samples import GRID, KINDS, close, fitted, inside, matrix, quietly, sample, wide, with_curves

import semifunc
from semifunc import sflm

every_kind = pytest.mark.parametrize("kind", KINDS)
NEW = inside(sample(12, seed=1))


def same(results, kind, new=NEW, tolerance=1e-5):
    close(results.predict(new), fitted(kind).predict(NEW), tolerance)
    close(results.edf_total, fitted(kind).edf_total, 10 * tolerance)


@every_kind
def test_batch(kind):
    results = fitted(kind)
    outlier = with_curves(NEW[:1], 1e6 * matrix(NEW[:1])).assign(z=1e3, v=-1e3)
    for output in results.predict, results.predict_terms, results.novelty:
        close(output(NEW[3:4]), output(NEW)[3:4], 1e-9)
    whole = results.get_prediction(NEW).summary_frame()
    close(results.get_prediction(NEW[3:4]).summary_frame(), whole[3:4], 1e-7)
    if kind != "parametric":
        with quietly():
            close(results.predict(pd.concat([outlier, NEW]))[1:], whole["mean"], 1e-9)
    assert results.predict(NEW[:0]).empty
    assert results.predict_terms(NEW[:0]).empty


@every_kind
def test_predictions_of_the_training_rows(kind):
    results, data = fitted(kind), sample().drop(columns="y")
    close(results.predict(data), results.fittedvalues, 1e-9)
    close(results.predict_terms(data).sum(axis=1), results.fittedvalues, 1e-9)
    close(results.get_influence().hat_matrix_diag.sum(), results.edf_total)
    close(results.edf.sum() + len(results.params), results.edf_total)
    close(results.resid @ results.resid, results.ssr)


@every_kind
def test_missing_values_in_new_rows(kind):
    results, curves = fitted(kind), matrix(NEW)
    curves[2] = np.nan
    new = with_curves(NEW, curves).set_axis(list("aabbccddeeff"))
    new.iloc[5, [new.columns.get_loc(name) for name in "zv"]] = np.nan
    lost = np.isin(np.arange(12), [2, 5])

    def intervals(frame):
        return results.get_prediction(frame).summary_frame()

    for output in results.predict, results.predict_terms, intervals:
        found = output(new)
        assert found.index.equals(new.index)
        assert found[lost].isna().all(axis=None)
        close(found[~lost], output(NEW)[~lost], 1e-7)
        assert output(new[lost]).isna().all(axis=None)


@every_kind
def test_order_of_rows_columns_and_terms(kind):
    data = wide(sample()).sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    same(sflm("y ~ " + " + ".join(KINDS[kind].split(" + ")[::-1]), data), kind)


@every_kind
def test_descending_grid(kind):
    data = with_curves(sample(), matrix(sample())[:, ::-1], GRID[::-1])
    same(sflm(f"y ~ {KINDS[kind]}", data), kind)


@pytest.mark.parametrize("kind", [k for k in KINDS if k not in ("wavelet", "polynomial")])
def test_mirrored_axis(kind):
    def mirrored(frame):
        return with_curves(frame, matrix(frame), 1 - GRID)

    same(sflm(f"y ~ {KINDS[kind]}", mirrored(sample())), kind, mirrored(NEW), 1e-3)


@every_kind
def test_units(kind):
    def rescaled(frame):
        frame = with_curves(frame, 1e-6 * matrix(frame), 1000 * GRID + 850)
        return frame.assign(y=1e6 * frame.y + 1e3, z=1000 * frame.z, v=1e6 * frame.v)

    results = sflm("y ~ " + KINDS[kind].replace("period=1", "period=1000"), rescaled(sample()))
    original = fitted(kind)
    close((results.predict(rescaled(NEW)) - 1e3) / 1e6, original.predict(NEW), 1e-4)
    close(results.edf, original.edf, 1e-3)
    np.testing.assert_allclose(results.term_tests().pvalue, original.term_tests().pvalue, atol=1e-3)


@pytest.mark.parametrize("kind", ["spline", "nonlinear", "by", "random", "parametric"])
@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "object", "float32"])
def test_dtypes(kind, backend):
    def converted(frame):
        frame = wide(frame)
        if backend == "float32":
            return frame.astype(dict.fromkeys(frame.select_dtypes(float), backend))
        if backend == "object":
            return frame.astype(object)
        return frame.convert_dtypes(dtype_backend=backend)

    same(sflm(f"y ~ {KINDS[kind]}", converted(sample())), kind, converted(NEW), 1e-4)


def from_long(frame):
    long = pd.DataFrame(matrix(frame), columns=GRID).rename_axis(index="id", columns="t")
    long = long.melt(ignore_index=False).reset_index().sample(frac=1, random_state=0)
    return frame.assign(x=semifunc.curves_from_long(long, id="id", t="t", value="value"))


def multi_index(frame):
    parts = {name: frame[[name]].set_axis([""], axis=1) for name in frame if name != "x"}
    return pd.concat({**parts, "x": pd.DataFrame(matrix(frame), columns=GRID)}, axis=1)


LAYOUTS = {
    "wide": wide,
    "arrays": lambda frame: frame.assign(x=list(matrix(frame))),
    "lists": lambda frame: frame.assign(x=matrix(frame).tolist()),
    "series": lambda frame: frame.assign(x=[pd.Series(row, GRID) for row in matrix(frame)]),
    "long": from_long,
    "multi-index": multi_index,
}


@pytest.mark.parametrize("kind", ["spline", "surface", "nonlinear", "pca"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(kind, layout):
    results = sflm(f"y ~ {KINDS[kind]}", LAYOUTS[layout](sample()))
    same(results, kind, LAYOUTS[layout](NEW))
    same(results, kind)


@pytest.mark.parametrize("n", [150, 6000])
@pytest.mark.parametrize("term", ["f(x)", "proj(x, basis='pca')", "f(x, kernel='gaussian')"])
def test_signal_a_millionth_of_the_offset(n, term):
    data = sample(n)
    shifted = with_curves(data, matrix(data) + 1e6 * (1 + GRID)).eval("y = y + 1e6\nz = z + 1e6")
    results, expected = (sflm(f"y ~ {term} + s(z)", frame) for frame in (shifted, data))
    close(results.fittedvalues - 1e6, expected.fittedvalues, 1e-5)
    close(results.edf, expected.edf, 1e-3)
    close(results.rsquared, expected.rsquared)


@pytest.mark.parametrize("term", ["f(x)", "f(x, kernel='adaptive')", "proj(x, basis='wavelet')"])
@pytest.mark.parametrize("weights", [None, "weight"])
def test_model_applied_by_hand(term, weights):
    data = sample()
    results = sflm(f"y ~ {term} + s(z) + v", data, weights=weights)
    beta = results.component(results.edf.index[0], GRID).estimate.to_numpy()
    total = results.params["Intercept"] + matrix(NEW) @ (trapezoid(GRID) * beta)
    total += results.component("s(z)", NEW.z).estimate + results.params["v"] * NEW.v
    close(total, results.predict(NEW), 1e-9)
    close(results.component("s(z)", data.z).estimate.mean(), 0, 1e-9)


def test_large_data_in_any_order():
    data = sample(5000)
    results = sflm("y ~ f(x) + s(z, w)", data)
    close(sflm("y ~ f(x) + s(z, w)", data[::-1]).predict(NEW), results.predict(NEW))
