"""Arrays as MATLAB, Keras and xarray shape them."""

import numpy as np
import pandas as pd
import pytest
from samples import GRID, close, matrix, sample

from semifunc import SemifuncError, curves, sflm
from semifunc.sklearn import SFLMRegressor

DATA = sample(50)
X, WAVES = matrix(DATA), 400 + 300 * GRID**2
FORMULA = "y ~ f(x) + z"
EXPECTED = sflm(FORMULA, DATA.assign(x=curves(X, WAVES)), weights="weight")


def same_fit(results):
    close(results.fittedvalues, EXPECTED.fittedvalues)
    close(results.component("f(x)"), EXPECTED.component("f(x)"))


@pytest.mark.parametrize(
    "shaped",
    [lambda v: v[:, None], lambda v: v[None], lambda v: pd.DataFrame({"a": v})],
    ids=["column", "row", "frame"],
)
@pytest.mark.parametrize("values", [X, X[:, :, None], X[:, None]], ids=["2-D", "last", "middle"])
def test_axes_of_length_one(shaped, values):
    y, z, weights = (shaped(DATA[name].to_numpy()) for name in ("y", "z", "weight"))
    for grid in WAVES[None], WAVES[:, None]:
        data = {"y": y, "z": z, "x": values}
        results = sflm("y ~ f(x, grid=t) + z", data, weights=weights, variables={"t": grid})
        same_fit(results)
        close(curves(X, grid)[3].grid, WAVES)
    close(results.predict({"x": X[:1], "z": DATA.z.to_numpy()[:1, None]}), EXPECTED.predict()[:1])


def test_structured_array_as_the_table():
    table = np.zeros(50, [("y", float), ("z", float), ("w", float), ("x", float, 21)])
    table["y"], table["z"], table["w"], table["x"] = DATA.y, DATA.z, DATA.weight, X
    same_fit(sflm("y ~ f(x, grid=t) + z", table, weights="w", variables={"t": WAVES}))


def test_labelled_arrays_bring_their_grid():
    xr = pytest.importorskip("xarray")
    rows = {"sample": np.arange(50) + 1}
    x = xr.DataArray(X[:, ::-1], {**rows, "nm": WAVES[::-1]}, name="x")
    y, z, w = (xr.DataArray(DATA[name].to_numpy(), rows) for name in ("y", "z", "weight"))
    white = xr.DataArray(np.ones(21), {"nm": WAVES[::-1]})
    for data in (
        {"y": DATA.y, "z": DATA.z, "x": x},
        {"y": y, "z": z, "x": x.T},
        xr.Dataset({"x": x.T, "white": white, "y": y}, {"z": z}),
        x.assign_coords(y=y, z=z),
        DATA.assign(x=curves(x)),
        DATA.assign(x=curves(list(x))),
        DATA.assign(x=curves(x.to_numpy(), x["nm"])),
    ):
        same_fit(sflm(FORMULA, data, weights=w))
    with pytest.raises(SemifuncError, match="differ in their coordinate 'sample'"):
        sflm(FORMULA, {"y": y[::-1], "z": z, "x": x})


def test_lists_of_one_value():
    y, z = (DATA[[name]].to_numpy().tolist() for name in "yz")
    same_fit(sflm(FORMULA, {"y": y, "z": z, "x": curves(X, WAVES)}, weights=DATA.weight))


def test_an_estimator_takes_a_labelled_arrays_grid():
    xr = pytest.importorskip("xarray")
    rng, grid = np.random.default_rng(0), np.geomspace(1, 50, 12)
    values = xr.DataArray(rng.normal(size=(60, 12)), {"nm": grid}, ("sample", "nm"))
    y = rng.normal(values.to_numpy().sum(axis=1))
    expected = sflm("y ~ f(x)", {"x": values, "y": y}).fittedvalues
    close(SFLMRegressor().fit(values, y).predict(values), expected)
