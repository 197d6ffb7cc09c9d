"""Grids, gaps and awkward curves, through a fit."""

import io

import numpy as np
import pandas as pd
import pytest
from naive import trapezoid
from samples import GRID, close, draw_curves, inside, matrix, rmse, sample, wide, with_curves

import semifunc
from semifunc import SemifuncError, datasets, sflm

UNEVEN = np.append(np.linspace(0, 0.03, 50), np.linspace(0.03, 1, 51)[1:])


def integrals(values, grid, options=""):
    """The integrals of some curves, from a model whose β is exactly one."""
    rng = np.random.default_rng(0)
    levels = rng.normal(size=30)
    training = np.outer(levels, grid if "deriv" in options else np.ones(len(grid)))
    data = with_curves(pd.DataFrame({"y": levels * np.ptp(grid)}), training, grid)
    results = sflm(f"y ~ f(x, order=1, lam=1e9{options})", data)
    close(results.component("f(x)").estimate, 1)
    return results.predict(pd.DataFrame({"x": semifunc.curves(values, grid)}))


@pytest.mark.parametrize("points", [30, 31, 93])
def test_one_integrates_to_the_length(points):
    close(integrals(np.ones((1, points)), np.linspace(2, 9, points)), [7])


@pytest.mark.parametrize("grid", [GRID, GRID[::-1], UNEVEN, 3 + 2 * UNEVEN[::-1]])
def test_derivative_of_a_square(grid):
    close(integrals(grid[None] ** 2, grid, ", deriv=1"), [grid.max() ** 2 - grid.min() ** 2])
    data = sample(grid=grid)
    slopes = np.column_stack([data.z, data.w]) @ [2 * grid, np.ones(len(grid))]
    values = np.column_stack([data.z, data.w, data.v]) @ [grid**2, grid, np.ones(len(grid))]
    derived = sflm("y ~ f(x, deriv=1)", with_curves(data, values, grid))
    direct = sflm("y ~ f(x)", with_curves(data, slopes, grid))
    close(derived.component("f(x)").estimate, direct.component("f(x)").estimate, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_curves_within_the_null_space(seed):
    data = sample(seed=seed)
    results = sflm("y ~ f(x)", with_curves(data, data[["z", "w"]].to_numpy() @ [GRID, GRID**0]))
    close(results.fittedvalues, sflm("y ~ z + w", data).fittedvalues)


def test_uneven_grid_gives_the_same_beta():
    even, uneven = (
        sflm("y ~ f(x) + s(z)", sample(grid=grid)) for grid in (np.linspace(0, 1, 100), UNEVEN)
    )
    found = uneven.component("f(x)")
    close(found.estimate, even.component("f(x)", found.t).estimate, 0.01)
    close(uneven.plot_components("f(x)").axes[0].lines[0].get_xydata(), found[["t", "estimate"]])


def test_beta_in_other_units():
    original, stretched = (sflm("y ~ f(x)", sample(grid=k * GRID)) for k in (1, 1000))
    close(
        stretched.component("f(x)", 1000 * GRID) * [1e-3, *[1e3] * 4],
        original.component("f(x)", GRID),
    )


@pytest.mark.parametrize("term", ["f(x{})", "f(x, deriv=1{})", "s(x{})", "proj(x, basis='pca'{})"])
def test_holes_and_domains(term):
    grid = np.linspace(0, 1, 51)
    data, kept = sample(grid=grid), (grid < 0.31) | (grid > 0.69)
    cut = sflm("y ~ " + term.format(""), with_curves(data, matrix(data)[:, kept], grid[kept]))
    limited = sflm("y ~ " + term.format(", domain=[(0, 0.3), (0.7, 1)]"), data)
    close(limited.fittedvalues, cut.fittedvalues, 1e-5)
    close(cut.predict(data), cut.fittedvalues)
    assert "hole" in cut.summary().as_text()
    assert not cut.component(cut.edf.index[0]).t.between(0.31, 0.69).any()
    with pytest.raises(SemifuncError, match=r"0\.5"):
        cut.component(cut.edf.index[0], [0.5])
    for line in cut.plot_components().axes[0].lines[:2]:
        assert np.ptp(line.get_xdata()) == pytest.approx(0.3)
    if term == "f(x{})":
        weights = np.tile(trapezoid(grid[:16]), 2) * cut.component("f(x)", grid[kept]).estimate
        close(cut.params["Intercept"] + matrix(data)[:, kept] @ weights, cut.fittedvalues)


def test_two_curves_of_one_length_on_different_grids():
    other = 5 + 3 * GRID**2
    data = with_curves(sample(), draw_curves(np.random.default_rng(5), 120), other, "b")
    first, second = sflm("y ~ f(x) + f(b)", data), sflm("y ~ f(b) + f(x)", data)
    close(first.fittedvalues, second.fittedvalues, 1e-5)
    close(second.component("f(b)").t.agg(["min", "max"]), [5, 8])
    assert list(first.novelty().columns) == ["x", "b"]


def test_columns_that_share_the_prefix_are_no_grid_points():
    results = sflm("y ~ f(x)", wide(sample()).assign(x_mean=1.0, x2=3.0, x_1_sd=2.0))
    close(results.fittedvalues, sflm("y ~ f(x)", sample()).fittedvalues)
    assert "0 to 1, 21 points" in results.summary().as_text()


def test_header_renamed_by_pandas():
    text = wide(sample(), 1100 + 2 * np.arange(21)).to_csv(index=False).replace("x_1104", "x_1102")
    with pytest.raises(SemifuncError, match=r"x_1102\.1"):
        sflm("y ~ f(x)", pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize("term", ["f(x)", "f(x, deriv=1)", "s(x)", "proj(x)"])
def test_prediction_on_other_grids(term):
    grid, finer = np.linspace(0, 1, 101), np.linspace(0, 1, 333)
    results = sflm(f"y ~ {term}", sample(grid=grid))
    expected = results.predict(sample(9, 1, grid))
    close(results.predict(sample(9, 1, finer)), expected, 0.01)
    close(results.predict(wide(sample(9, 1, finer), finer)), expected, 0.01)
    with pytest.raises(SemifuncError, match=r"(?s)(?=.*0\.2 to 0\.8)(?=.*0 to 1)"):
        results.predict(sample(9, 1, np.linspace(0.2, 0.8, 50)))


def test_grid_option_is_read_once():
    t, data = 10 + 5 * GRID**2, sample()
    expected = sflm("y ~ f(x)", with_curves(data, matrix(data), t))
    data["x"] = list(matrix(data))
    results = sflm("y ~ f(x, grid=t)", data)
    t *= 2
    close(results.predict(data), expected.fittedvalues)
    with pytest.raises(SemifuncError, match="21"):
        sflm("y ~ f(x, grid=t[1:])", data)


@pytest.mark.parametrize("term", ["f(x{})", "f(x, deriv=2{})", "s(x{})", "proj(x{})"])
def test_gaps_are_filled_or_dropped(term):
    data = sample(64)
    curves = matrix(data)
    curves[np.arange(13), np.arange(13)] = np.nan
    gappy = with_curves(data, curves)
    results = sflm("y ~ " + term.format(""), gappy)
    assert results.nobs == 64
    assert "13 curves" in results.summary().as_text()
    close(results.predict(gappy), results.fittedvalues)
    close(results.predict(gappy[4:5]), results.fittedvalues[4:5])
    dropped = sflm("y ~ " + term.format(", gaps='drop'"), gappy)
    close(dropped.fittedvalues, sflm("y ~ " + term.format(""), data[13:]).fittedvalues)
    assert dropped.predict(gappy).isna().sum() == dropped.n_dropped == 13


@pytest.mark.filterwarnings("ignore:.*extrapolations")
def test_a_tenth_of_the_points_missing_costs_little():
    errors, new = np.zeros(2), datasets.simulate(1000, seed=99)
    for seed in range(6):
        data = datasets.simulate(200, seed=seed)
        lost = (np.random.default_rng(seed).uniform(size=data.shape) < 0.1) & (np.arange(106) > 4)
        for number, frame in enumerate([data, data.mask(lost)]):
            errors[number] += rmse(sflm("y ~ f(x) + s(z)", frame).predict(new), new.signal) ** 2
    assert errors[1] < 1.15 * errors[0]


def test_short_curves():
    data, rng = sample(), np.random.default_rng(0)
    curves, ends = matrix(data), rng.integers(3, 22, 120)
    data["y"] = [trapezoid(GRID[:end]) @ row[:end] for row, end in zip(curves, ends)]
    curves[np.arange(21) >= ends[:, None]] = np.nan
    stays = with_curves(data, curves)
    with pytest.raises(SemifuncError, match="outside.*drop"):
        sflm("y ~ f(x)", stays)
    close(sflm("y ~ f(x, gaps='outside')", stays).component("f(x)").estimate, 1, 1e-4)
    few = pd.concat([stays[ends > 11], stays[ends < 10][:5]])
    assert sflm("y ~ f(x)", few).n_dropped == 5


def test_a_grid_for_each_row():
    rng, fine = np.random.default_rng(0), np.linspace(0, 1, 2001)
    data = sample(80, grid=fine)
    picks = [np.unique([0, *rng.choice(2000, rng.integers(70, 90)), 2000]) for _ in range(80)]
    long = pd.concat(
        pd.DataFrame({"id": row, "t": fine[pick], "value": curve[pick]})
        for row, (curve, pick) in enumerate(zip(matrix(data), picks))
    )
    ragged = data.assign(x=semifunc.curves_from_long(long, id="id", t="t", value="value"))
    results = sflm("y ~ f(x) + s(z)", ragged)
    assert rmse(results.fittedvalues, sflm("y ~ f(x) + s(z)", data).fittedvalues) < 0.04
    close(results.predict(ragged[7:8]), results.fittedvalues[7:8])
    close(results.predict(inside(data)), results.predict(inside(ragged)), 0.03)
    with pytest.raises(SemifuncError, match="79"):
        semifunc.curves_from_long(pd.concat([long, long[-1:]]), id="id", t="t", value="value")


def test_arrays_of_unequal_length_need_a_grid():
    data = sample(30).assign(x=[np.arange(5.0 + row % 2) for row in range(30)])
    with pytest.raises(SemifuncError, match="length"):
        sflm("y ~ f(x)", data)


@pytest.mark.parametrize("text", ["Low", "1,5", "[0.1 0.2 ... 0.9]"])
@pytest.mark.parametrize(
    ("column", "term"), [("x_0.5", "f(x)"), ("z", "s(z)"), ("z", "z"), ("y", "z")]
)
def test_text_in_a_cell(text, column, term):
    data = wide(sample()).astype({column: object}).rename(index=lambda row: f"row{row}")
    data.loc["row17", column] = text
    with pytest.raises(SemifuncError) as caught:
        sflm(f"y ~ {term}", data)
    assert all(part in str(caught.value) for part in (column, "row17", text))


@pytest.mark.parametrize("term", ["f(x)", "f(x, kernel='adaptive')", "s(x)", "proj(x)"])
@pytest.mark.parametrize(("n", "points"), [(25, 700), (60, 7), (60, 4)])
def test_extreme_shapes(term, n, points):
    data = sample(n, grid=np.linspace(0, 1, points)).eval("z = floor(5 * z) / 5")
    results = sflm(f"y ~ {term} + s(z)", data)
    assert rmse(results.fittedvalues, data.signal) < 0.7 * data.signal.std()
    assert results.df_resid > 5


def test_curves_that_sum_to_zero():
    data = sample()
    curves = matrix(data)
    results = sflm("y ~ f(x)", with_curves(data, curves - (curves @ trapezoid(GRID))[:, None]))
    assert "not identified" in results.summary().as_text()
    assert np.isfinite(results.component("f(x)").se).all()
    assert abs(results.component("f(x)", GRID).estimate @ trapezoid(GRID)) < 1e-9
    assert np.isfinite(results.component("f(x)", deriv=1).se).all()
    results = sflm("y ~ f(x)", with_curves(data, curves - curves.mean(axis=1, keepdims=True)))
    assert "not identified" in results.summary().as_text()


def test_dates_as_the_grid():
    data, days = sample(), pd.date_range("2020-03-01", periods=21)
    dated = data.assign(x=semifunc.curves(pd.DataFrame(matrix(data), columns=days)))
    results = sflm("y ~ f(x)", dated)
    close(results.predict(dated), sflm("y ~ f(x)", data).fittedvalues)
    assert list(results.component("f(x)", days).t) == list(days)
    assert "2020-03-21" in results.summary().as_text()


def test_a_stretch_that_no_row_observes_is_a_hole():
    rng = np.random.default_rng(0)
    grids = np.sort(np.hstack([rng.uniform(0, 0.3, (80, 40)), rng.uniform(0.7, 1, (80, 40))]))
    sizes = rng.normal(size=(80, 1))
    data = {"y": rng.normal(sizes[:, 0], 0.1), "x": semifunc.curves(sizes * np.cos(grids), grids)}
    close(sflm("y ~ f(x)", data).term_info("f(x)").ranges, [[0, 0.3], [0.7, 1]], 0.02)
