"""The estimators against the naive solver."""

import itertools

import naive
import numpy as np
import pytest
from samples import GRID, close, matrix, sample, with_curves

from semifunc import SemifuncError, SemifuncWarning, datasets, sflm

UNEVEN = 2 + 3 * np.linspace(0, 1, 25) ** 1.3
LAM, XI = 2e-3, 1e-3
FULL = f"f(x, lam={LAM}, rank='full') + s(z, lam={XI}, rank='full')"


def laplace(a, b):
    return np.exp(-naive.distances(a, b))


def blocks(data, grid):
    z = data.z.to_numpy()
    A, Sigma = naive.curve_blocks(matrix(data), grid, naive.spline(grid[0], grid[-1]), 2)
    return A, Sigma, naive.powers(z, 2), naive.spline(z.min(), z.max())(z, z)


def agree(results, expected):
    close(results.fittedvalues, expected.fitted)
    close(results.edf_total, expected.edf)
    close(results.gcv, expected.gcv)


KERNELS = {
    **{f"order={m}": (lambda low, high, m=m: naive.spline(low, high, m), m) for m in (1, 2, 3)},
    "kernel='gaussian', bandwidth=0.7": (lambda *_: naive.gaussian(0.7), 0),
    "kernel='matern', bandwidth=0.7": (lambda *_: naive.matern(0.7, 1.5), 0),
    "kernel='matern', bandwidth=0.7, order=1": (lambda *_: naive.matern(0.7, 0.5), 0),
    "kernel='matern', bandwidth=0.7, order=3": (lambda *_: naive.matern(0.7, 2.5), 0),
    "kernel='polynomial', degree=3": (lambda *_: naive.polynomial(3), 0),
    "kernel=laplace": (lambda *_: laplace, 0),
}


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize(("grid", "weights"), [(GRID, None), (UNEVEN, "weight")])
def test_kernels(options, grid, weights):
    data, (make, null) = sample(60, grid=grid), KERNELS[options]
    data["z"] = grid[0] + np.ptp(grid) * data.z
    z, curves = data.z.to_numpy(), matrix(data)
    formula = (
        f"y ~ f(x, lam={LAM}, rank='full', {options}) + s(z, lam={XI}, rank='full', {options})"
    )
    results = sflm(formula, data, weights=weights)
    K, G = make(grid[0], grid[-1]), make(z.min(), z.max())
    if "polynomial" in options:  # a curve's axis is mapped to [0, 1] first

        def K(a, b):
            return G((a - grid[0]) / np.ptp(grid), (b - grid[0]) / np.ptp(grid))

    A, Sigma = naive.curve_blocks(curves, grid, K, null)
    U = naive.powers(z, max(null, 1))
    expected = naive.solve(data.y, [A, U], [Sigma, G(z, z)], [LAM, XI], data.get(weights))
    agree(results, expected)
    close(results.lam, [LAM, XI])

    def g(at):
        return naive.powers(at, U.shape[1]) @ expected.d[null:] + G(at, z) @ expected.c[1]

    t, at = np.linspace(grid[0], grid[-1], 17), np.linspace(z.max(), z.min(), 17)
    beta = naive.powers(t, null) @ expected.d[:null]
    beta += K(t, grid) @ (curves * naive.trapezoid(grid)).T @ expected.c[0]
    close(results.component("f(x)", t).estimate, beta)
    close(results.component("s(z)", at).estimate, g(at) - g(z).mean())
    close(results.params["Intercept"], g(z).mean())


@pytest.mark.parametrize("names", ["z, w", "z, w, v"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("kernel='spline'", naive.thin_plate),
        ("kernel='gaussian', bandwidth=1.5", naive.gaussian(1.5)),
        ("kernel='matern', bandwidth=1.5", naive.matern(1.5, 1.5)),
        ("kernel='polynomial', degree=2", naive.polynomial(2)),
        ("kernel=laplace", laplace),
    ],
)
def test_several_scalars(names, standardize, options, kernel):
    data = sample(60).eval("w = 3 * w + 1")
    points = data[names.split(", ")].to_numpy()
    if standardize:
        points = (points - points.mean(axis=0)) / points.std(axis=0)
    free = [np.ones(60)] + [points] * (kernel is naive.thin_plate)
    formula = f"y ~ s({names}, lam=1e-3, rank='full', standardize={standardize}, {options})"
    agree(sflm(formula, data), naive.solve(data.y, free, [kernel(points, points)], [1e-3]))


def test_periodic_terms():
    grid = np.linspace(0, 24, 25)
    data = sample(60, grid=grid).eval("z = 7 * z")
    z = data.z.to_numpy()
    A, Sigma = naive.curve_blocks(matrix(data), grid, naive.spline(0, 24, periodic=True), 1)
    G = naive.spline(0, 7, periodic=True)(z, z)
    formula = "y ~ f(x, period=24, lam=5, rank='full') + s(z, period=7, lam=0.01, rank='full')"
    results = sflm(formula, data)
    agree(results, naive.solve(data.y, [A, np.ones(60)], [Sigma, G], [5, 0.01]))
    close(results.predict(data.assign(z=z + 14)), results.fittedvalues)


@pytest.mark.parametrize("algorithm", ["joint", "two-step"])
@pytest.mark.parametrize("grid", [GRID, UNEVEN])
def test_the_papers_algorithm_and_its_blocks(algorithm, grid):
    data = sample(50, grid=grid)
    A, Sigma, U, G = blocks(data, grid)
    N, printed = np.hstack([U, G]), algorithm == "two-step"
    d, c, theta = naive.paper_algorithm(data.y.to_numpy(), A, Sigma, U, G, LAM, XI, printed)
    results = sflm(f"y ~ {FULL}", data, algorithm=algorithm)
    close(results.fittedvalues, A @ d + Sigma @ c + N @ theta)
    D, C, Theta = naive.paper_algorithm(np.eye(50), A, Sigma, U, G, LAM, XI, printed)
    close(results.get_influence().hat_matrix_diag, np.diag(A @ D + Sigma @ C + N @ Theta))
    close(results.edf_total, np.trace(A @ D + Sigma @ C + N @ Theta))
    expected = {"A": A, "Sigma": Sigma, "N": N, "L": np.pad(G, (2, 0)), "d": d, "c": c}
    found = results.representer()
    for name, value in {**expected, "theta": theta}.items():
        close(getattr(found, name), value)


@pytest.mark.parametrize(
    "terms",
    [
        "f(x, rank='full')",
        "s(z, rank='full') + g",
        "f(x, kernel='gaussian', rank='full') + s(z, w, rank='full')",
        "f(x, order=3, rank='full') + s(z, order=3, rank='full')",
        "f(x, order=1, rank='full') + s(z, kernel='matern', rank='full') + v",
        "f(x, period=1, rank='full') + s(z, period=1, rank='full')",
        "f(x, rank='full') + s(z, rank='full') - 1",
        "f(x, rank='full') + s(z, rank='full') + z",
    ],
)
def test_representer_reproduces_the_fit(terms):
    results = sflm(f"y ~ {terms}", sample(50), weights="weight")
    r = results.representer()
    close(r.A @ r.d + r.Sigma @ r.c + r.N @ r.theta, results.fittedvalues, 1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["gcv", "reml"])
def test_search_is_global(seed, method):
    data = sample(60, seed)
    data["y"] += 0.4 * np.sin(40 * data.z)
    A, Sigma, U, G = blocks(data, GRID)

    def criterion(lams):
        fit = naive.solve(data.y, [A, U], [Sigma, G], lams)
        if method == "reml":
            return fit.reml / 60
        return np.log(fit.ssr / (60 - 1.4 * fit.edf) ** 2) if 1.4 * fit.edf < 60 else np.inf

    best = min(map(criterion, itertools.product(np.logspace(-11, 0, 17), repeat=2)))
    results = sflm("y ~ f(x, rank='full') + s(z, rank='full')", data, method=method)
    assert results.converged
    assert criterion(results.lam.to_numpy()) < best + 1e-4


@pytest.mark.parametrize(
    ("data", "terms"),
    [
        (datasets.simulate(200, seed=0), "y ~ f(x{0}) + s(z{0})"),
        (datasets.simulate(600, seed=1), "y ~ f(x{0}) + s(z{0})"),
        (datasets.load_tecator(), "fat ~ f(absorbance{0}) + s(water, protein{0})"),
        (sample(400), "y ~ f(x, kernel='matern'{0}) + s(z, w{0})"),
    ],
)
def test_default_rank_is_as_good_as_full(data, terms):
    full = sflm(terms.format(", rank='full'"), data)
    distance = sflm(terms.format(""), data).fittedvalues - full.fittedvalues
    assert np.abs(distance / full.get_prediction().se_mean).max() < 0.1


def test_rank_caps_the_edf():
    assert (sflm("y ~ f(x, rank=4) + s(z, rank=4)", sample(300, noise=0.01)).edf < 4 + 1e-6).all()


def test_chosen_lam_gives_the_same_fit_when_fixed():
    data = sample(grid=UNEVEN)
    results = sflm("y ~ f(x) + s(z, w) + re(subject)", data, weights="weight")
    formula = "y ~ f(x, lam={}) + s(z, w, lam={}) + re(subject, lam={})".format(*results.lam)
    close(sflm(formula, data, weights="weight").fittedvalues, results.fittedvalues)


@pytest.mark.parametrize("n", [80, 3000])
@pytest.mark.parametrize("basis", ["fourier", "cosine", "pca"])
def test_projection(n, basis):
    data = sample(n, grid=UNEVEN)
    curves, y = matrix(data), data.y.to_numpy()
    if basis == "pca":
        functions = naive.eigenfunctions(curves, UNEVEN, 6)
    else:
        functions = naive.trigonometric(UNEVEN, 2, 5, 6, basis == "cosine")
    coefficients, fitted, norm = naive.projection(y, curves, UNEVEN, functions)
    formula = f"y ~ proj(x, basis='{basis}', dim=6, threshold={{}})"
    results = sflm(formula.format(1.0001 * norm), data)
    close(results.fittedvalues, fitted)
    close(results.edf, [6])
    close(results.component("proj(x)", UNEVEN).estimate, functions @ coefficients)
    for deriv in (1, 2) * (basis != "pca"):
        slopes = naive.trigonometric(UNEVEN, 2, 5, 6, basis == "cosine", deriv)
        close(results.component("proj(x)", UNEVEN, deriv=deriv).estimate, slopes @ coefficients)

    with pytest.warns(SemifuncWarning, match="threshold"):
        tripped = sflm(formula.format(0.9999 * norm), data)
    assert (tripped.component("proj(x)").estimate == 0).all()
    close(tripped.predict(data), y.mean())
    assert "threshold" in tripped.summary().as_text()


@pytest.mark.parametrize("n", [80, 3000])
def test_haar_projection_fits_the_means_of_dyadic_intervals(n):
    grid = np.linspace(0, 1, 64)
    data = sample(n, grid=grid)
    steps = 2.0 * (np.minimum(4 * grid, 3).astype(int)[:, None] == np.arange(4))
    coefficients, fitted, _ = naive.projection(data.y.to_numpy(), matrix(data), grid, steps)
    results = sflm("y ~ proj(x, basis='wavelet', wavelet='haar', dim=4)", data)
    close(results.fittedvalues, fitted)
    close(results.component("proj(x)", grid).estimate, steps @ coefficients)


def test_projection_of_singular_scores_is_zero():
    data = sample(60)
    data = with_curves(data, np.outer(data.w, GRID) + data.v.to_numpy()[:, None])
    with pytest.warns(SemifuncWarning, match="singular"):
        results = sflm("y ~ proj(x, dim=5) + z", data)
    close(results.fittedvalues, sflm("y ~ z", data).fittedvalues)


def test_smooth_of_a_curve_is_kernel_ridge_regression():
    data = sample(60)
    placed = matrix(data) * np.sqrt(naive.trapezoid(GRID))
    gram = naive.matern(2.0, 2.5)(placed, placed)
    results = sflm("y ~ s(x, bandwidth=2, deriv=0, lam=1e-3, rank='full') + z", data)
    agree(results, naive.solve(data.y, [np.ones(60), data.z], [gram], [1e-3]))


@pytest.mark.parametrize("levels", [8, 230])
@pytest.mark.parametrize("weights", [None, "weight"])
def test_random_intercepts(levels, weights):
    data, rng = sample(480), np.random.default_rng(1)
    data["subject"] = codes = rng.permutation(480) % levels
    data["y"] += rng.normal(size=levels)[codes]
    A, Sigma = naive.curve_blocks(matrix(data), GRID, naive.spline(0, 1), 2)
    Z, free = np.eye(levels)[codes], np.column_stack([np.ones(480), data.z, A])

    def solve(lams):
        return naive.solve(data.y, [free], [Sigma, Z @ Z.T], lams, data.get(weights))

    formula = "y ~ z + f(x, rank='full', lam={}) + re(subject, lam={})"
    results, expected = sflm(formula.format(LAM, XI), data, weights=weights), solve([LAM, XI])
    agree(results, expected)
    close(results.params, expected.d[:2])
    close(results.component("re(subject)").estimate, Z.T @ expected.c[1])
    close(results.get_influence().hat_matrix_diag, np.diag(expected.hat))
    variances = results.scale * np.diag(expected.hat) / data.get(weights, 1)
    close(results.get_prediction(data).se_mean, np.sqrt(variances))

    chosen = sflm("y ~ z + f(x, rank='full') + re(subject)", data, weights=weights, method="reml")
    lams = chosen.lam.to_numpy()
    assert solve(lams).reml < min(solve(lams * [1, step]).reml for step in (0.9, 1.1))
    assert chosen.term_tests().pvalue["re(subject)"] < 1e-6


def test_two_sets_of_many_random_intercepts():
    data, rng = sample(450), np.random.default_rng(1)
    data["a"], data["b"] = rng.permutation(450) % 210, rng.permutation(450) % 205
    grams = [1.0 * (codes[:, None] == codes) for codes in data[["a", "b"]].to_numpy().T]
    results = sflm("y ~ re(a, lam=0.01) + re(b, lam=0.02)", data)
    agree(results, naive.solve(data.y, [np.ones(450)], grams, [0.01, 0.02]))


def test_by_a_factor_and_by_a_number():
    data = sample(90)
    A, Sigma, U, G = blocks(data, GRID)
    masks, v = [1.0 * (data.g == level).to_numpy() for level in "abc"], data.v.to_numpy()
    free = [*masks, *(A * m[:, None] for m in masks), U * v[:, None]]
    grams = [*(Sigma * np.outer(m, m) for m in masks), G * np.outer(v, v)]
    formula = f"y ~ f(x, by=g, lam={LAM}, rank='full') + s(z, by=v, lam={XI}, rank='full')"
    results = sflm(formula, data)
    agree(results, naive.solve(data.y, free, grams, [LAM] * 3 + [XI]))
    assert list(results.edf.index) == ["f(x):g[a]", "f(x):g[b]", "f(x):g[c]", "s(z):v"]
    assert list(results.params.index) == ["Intercept", "g[T.b]", "g[T.c]"]
    close(results.component("s(z):v", data.z).estimate * v, results.predict_terms()["s(z):v"])


def test_without_an_intercept():
    data = sample(60)
    A, Sigma, U, G = blocks(data, GRID)
    alone = sflm(f"y ~ f(x, lam={LAM}, rank='full') - 1", data)
    agree(alone, naive.solve(data.y, [A], [Sigma], [LAM]))
    both = sflm(f"y ~ {FULL} - 1", data)
    expected = naive.solve(data.y, [A, U], [Sigma, G], [LAM, XI])
    agree(both, expected)
    assert both.params.empty
    close(both.component("s(z)", data.z).estimate, U @ expected.d[2:] + G @ expected.c[1])


@pytest.mark.parametrize("terms", ["f(x)", "f(x) + s(z) + s(w)", "f(x) + s(x)"])
def test_two_step_is_for_the_papers_model(terms):
    with pytest.raises(SemifuncError, match="two-step"):
        sflm(f"y ~ {terms}", sample(), algorithm="two-step")
