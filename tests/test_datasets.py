"""The bundled data, and the simulation against its closed forms."""

import tracemalloc
from importlib import resources

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid

from semifunc.datasets import load_tecator, simulate, true_beta, true_g
from semifunc.errors import SemifuncError

K = np.arange(1.0, 51.0)


def curve(data, name):
    wide = data.filter(regex=f"^{name}_")
    return np.array([float(header.split("_")[1]) for header in wide]), wide.to_numpy()


def written_out_series(at, decay):
    return 4 + sum(
        4 * (-1) ** (k + 1) * k**-decay * np.sqrt(2) * np.cos((k - 1) * np.pi * at)
        for k in range(2, 51)
    )


def test_tecator_has_the_published_rows_on_an_even_grid():
    data = load_tecator()
    grid, spectra = curve(data, "absorbance")
    assert list(data.columns[:4]) == ["fat", "water", "protein", "absorbance_850.0"]
    assert data.columns[-1] == "absorbance_1050.0"
    assert spectra.shape == (215, 100)
    assert_allclose(np.diff(grid), 200 / 99, rtol=1e-7)
    assert_allclose(data.iloc[0, :4], [22.5, 60.5, 16.7, 2.61776])
    assert data.notna().all(axis=None)
    assert data.duplicated().sum() == 22


@pytest.mark.filterwarnings("error")
def test_tecator_takes_a_new_column_quietly_and_loads_afresh():
    data = load_tecator()
    data["lean"] = data["fat"] < 20
    assert "lean" not in load_tecator()


def test_the_permission_note_travels_with_tecator():
    note = resources.files("semifunc.datasets").joinpath("tecator.txt").read_text()
    assert "as long as this permission note is attached" in " ".join(note.split())


def test_true_functions_are_the_papers_series():
    at = np.linspace(0, 1, 58).reshape(2, 29)
    assert_allclose(true_beta(at), written_out_series(at, 2), atol=1e-11)
    assert_allclose(true_g(at), written_out_series(at, 1.5), atol=1e-11)
    assert_allclose(true_g(0.3, v2=4), written_out_series(0.3, 4), atol=1e-11)


def test_truth_columns_agree_with_the_curves_and_the_true_functions():
    data = simulate(10_000, v1=2, v2=1.7, seed=0)
    grid, curves = curve(data, "x")
    # On 101 points the trapezoid rule is exact for products of these cosines.
    assert_allclose(data["true_f"], trapezoid(curves * true_beta(grid), grid), atol=1e-10)
    assert_allclose(data["true_g"], true_g(data["z"], v2=1.7))
    assert_allclose(data["signal"], data["true_f"] + data["true_g"])


def test_the_integral_does_not_depend_on_the_grid():
    coarse, fine = (simulate(20, points=points, seed=1) for points in (5, 401))
    pd.testing.assert_frame_equal(coarse, fine[coarse.columns])


@pytest.mark.parametrize("v1", [1.1, 4])
def test_moments(v1):
    data = simulate(40_000, v1=v1, seed=2)
    noise = data["y"] - data["signal"]
    assert_allclose([noise.mean(), noise.var()], [0, 1], atol=0.03)
    assert_allclose([data["z"].mean(), data["z"].var()], [1 / 2, 1 / 12], rtol=0.02)
    assert_allclose(data["true_f"].var(), 16 * np.sum(K ** (-4 - v1)), rtol=0.02)
    assert_allclose(data["x_0.0"].var(), 2 * np.sum(K**-v1) - 1, rtol=0.03)


def test_a_seed_fixes_the_draw():
    pd.testing.assert_frame_equal(simulate(5, seed=3), simulate(5, seed=np.random.default_rng(3)))
    assert not simulate(5).equals(simulate(5))


@pytest.mark.parametrize("points", [4, 101, 10_080])
def test_headers_give_back_the_grid_exactly(points):
    data = simulate(1, points=points, seed=0)
    assert list(data.columns[:5]) == ["y", "z", "signal", "true_f", "true_g"]
    assert data.columns[5:].str.fullmatch(r"x_\d\.\d+").all()
    assert_array_equal(curve(data, "x")[0], np.arange(points) / (points - 1))


def test_the_table_is_the_only_large_allocation():
    tracemalloc.start()
    try:
        data = simulate(100_000, seed=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * data.memory_usage().sum()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n", value) for value in (0, 2.5, True, "10")],
        *[("v1", value) for value in (0, np.nan, None)],
        *[("v2", value) for value in (-1, np.inf)],
        *[("seed", value) for value in (-1, "a")],
        ("points", 3),
        ("sed", 1),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(SemifuncError, match=name):
        simulate(**{"n": 10, name: value})


def test_the_other_functions_refuse_bad_arguments():
    with pytest.raises(SemifuncError, match="t must hold numbers"):
        true_beta("a")
    with pytest.raises(SemifuncError, match="v2"):
        true_g(0.5, v2="smooth")
    with pytest.raises(SemifuncError, match="as_frame"):
        load_tecator(as_frame=True)
