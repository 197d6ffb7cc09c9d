"""What kernel="adaptive" gains in error, how its bands cover, and what it costs in time.

Both kernels are fitted to the same draws. Besides the simulation, β is a narrow band, three
single points, or a plain sine, each beside a sine for g. Coverage is that of pointwise 95%
intervals, averaged over the points and the runs. Time is set against scikit-learn's PLS with
10-fold cross-validation over up to 25 components, on simulated spectra.
"""

import numpy as np
import pandas as pd

import semifunc
from benchmarks import cli, scenarios
from benchmarks.scenarios import GRID, TRUTHS, coverage
from benchmarks.timing import best_time

FORMULAS = {
    "default": scenarios.FORMULA,
    "adaptive": 'y ~ f(x, kernel="adaptive") + s(z, kernel="adaptive")',
}
SPECTRA_ROWS = (80, 645)
WAVELENGTHS = np.arange(1100, 2500, 2)


def judge(results, train, new, truth):
    beta = results.component("f(x)", at=GRID)
    g = results.component("s(z)", at=train["z"].to_numpy())
    mean = results.get_prediction(new).summary_frame()
    centred_g = train["true_g"] - train["true_g"].mean()
    return {
        "error": scenarios.prediction_error(results, new),
        "β covered": coverage(beta["lower"], TRUTHS[truth].beta(GRID), beta["upper"]),
        "g covered": coverage(g["lower"], centred_g, g["upper"]),
        "mean covered": coverage(mean["mean_ci_lower"], new["signal"], mean["mean_ci_upper"]),
    }


def compare_kernels(truth, n, runs):
    means = {}
    for kernel, formula in FORMULAS.items():
        fits = scenarios.repeated_fits(formula, n, runs, truth)
        means[kernel] = pd.DataFrame(judge(*fit, truth) for fit in fits).mean()
        ratio = means[kernel]["error"] / means["default"]["error"]
        yield {"truth": truth, "n": n, "kernel": kernel, "error / default": ratio, **means[kernel]}


def draw_spectra(n, rng, constituents=12, bands=5):
    """Mixtures of overlapping absorption bands on a drifting baseline; y is one constituent."""
    centres = rng.uniform(WAVELENGTHS[0], WAVELENGTHS[-1], (constituents, bands, 1))
    widths = rng.uniform(10, 90, centres.shape)
    pure = np.exp(-0.5 * ((WAVELENGTHS - centres) / widths) ** 2).sum(axis=1)
    amounts = rng.lognormal(-3, 0.3, (n, constituents))
    baseline = rng.normal(0.5, 0.05, (n, 1)) + rng.normal(0, 5e-5, (n, 1)) * WAVELENGTHS
    absorbance = amounts @ pure + baseline + rng.normal(0, 1e-4, (n, WAVELENGTHS.size))
    spectra = pd.DataFrame(absorbance, columns=[f"x_{nm}" for nm in WAVELENGTHS])
    return spectra.assign(y=100 * amounts[:, 0] + rng.normal(0, 0.1, n))


def time_against_pls(n):
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.model_selection import GridSearchCV

    data = draw_spectra(n, np.random.default_rng(n))
    spectra, y = scenarios.wide_curve(data).to_numpy(), data["y"].to_numpy()
    search = GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, 26)}, cv=10)
    ours = best_time(lambda: semifunc.sflm('y ~ f(x, kernel="adaptive")', data))
    pls = best_time(lambda: search.fit(spectra, y))
    return {
        "spectra": f"{n} × {WAVELENGTHS.size}",
        "adaptive ms": 1000 * ours,
        "PLS ms": 1000 * pls,
        "adaptive / PLS": ours / pls,
    }


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--sizes", type=cli.count, nargs="+", default=[200, 2000], help="rows")
    parser.add_argument("--runs", type=cli.count, default=50, help="draws for each case")
    parser.add_argument("--truths", nargs="+", choices=TRUTHS, default=list(TRUTHS), help="cases")
    parser.add_argument("--only", choices=["error", "time"], help="print one table of the two")
    arguments = cli.parse(parser)
    if arguments.only != "time":
        rows = [
            row
            for truth in arguments.truths
            for n in arguments.sizes
            for row in compare_kernels(truth, n, arguments.runs)
        ]
        cli.print_table(f"Error and coverage, mean of {arguments.runs} runs", rows)
    if arguments.only != "error":
        cli.print_table("Time against PLS", [time_against_pls(n) for n in SPECTRA_ROWS])


if __name__ == "__main__":
    main()
