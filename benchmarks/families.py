"""The further families and the surfaces, on simulated data. The parts are:

mgcv         squared error of the linear predictor on new rows, and the time of a fit with its
             tests, beside mgcv (REML, k = 20; te with 9 a margin)
calibration  at 400 rows: how often useless terms are rejected at 5%, and what 95% covers
quantile     the share of new rows below a 0.9 quantile, where a scalar drives the spread
sparse       400 subjects with three to seven noisy points each
select       select=True with one real curve and ten useless ones
"""

import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks import cli
from semifunc import SemifuncWarning, curves, curves_from_long, sflm
from semifunc.families import Quantile

GRID = np.linspace(0, 1, 50)
WEIGHTS = np.r_[0.5, np.ones(len(GRID) - 2), 0.5] / (len(GRID) - 1)
BETA = 2 * np.sin(2 * np.pi * GRID) + GRID
FAMILIES = ["negbin", "t", "beta", "tweedie", "ordinal", "multinomial", "cox"]
SURFACES = {"te": "f(x) + te(z, w)", "af": "af(x)", "along": "f(x, along=z)"}


def shapes(points, count=16):
    return np.array([1.5 * np.cos(np.pi * k * points) / (1 + k) for k in range(count)])


def draw(case, count, rng):
    """A table, and its true linear predictors."""
    x, (z, w) = rng.normal(size=(count, 16)) @ shapes(GRID), rng.uniform(size=(2, count))
    eta = x @ (WEIGHTS * BETA) + 0.7 * np.sin(6 * z)
    if case == "te":
        eta += np.sin(9 * z) * w + 2 * (w - 0.5) ** 2
    elif case == "af":
        eta = (np.sin(x + 3 * GRID) * 2 + 0.2 * x**2 * GRID) @ WEIGHTS
    elif case == "along":
        eta = (x * 2 * np.sin(2 * np.pi * GRID + 3 * z[:, None])) @ WEIGHTS
    data = pd.DataFrame(x, columns=[f"x_{t:.6f}" for t in GRID]).assign(z=z, w=w)
    mean, noise = np.exp(eta), rng.normal(size=count)
    if case == "negbin":
        data["y"] = rng.negative_binomial(3, 3 / (3 + mean))
    elif case == "t":
        data["y"] = eta + 0.6 * rng.standard_t(4, count)
    elif case == "beta":
        data["y"] = rng.beta(12 * expit(eta), 12 * expit(-eta)).clip(1e-9, 1 - 1e-9)
    elif case == "tweedie":
        events = rng.poisson(2 * mean**0.5)
        data["y"] = rng.gamma(events, mean**0.5 / 2)
    elif case == "ordinal":
        data["y"] = np.digitize(eta + rng.logistic(size=count), [-1, 0.2, 1.5])
    elif case == "multinomial":
        eta = np.column_stack([eta, np.cos(4 * z) - x @ (WEIGHTS * GRID)])
        data["y"] = np.argmax(np.c_[0 * z, eta] + rng.gumbel(size=(count, 3)), axis=1)
    elif case == "cox":
        life, end = rng.exponential(1 / mean), rng.exponential(2, count)
        data["y"], data["event"] = np.minimum(life, end), (life < end) * 1
    elif case == "quantile":
        data["y"] = eta + 0.6 * (noise - ndtri(0.9))
    else:
        data["y"] = eta + 0.6 * noise
    return data, eta.reshape(count, -1)


def fit(case, data, terms="f(x) + s(z)"):
    family = Quantile(0.9) if case == "quantile" else case if case in FAMILIES else None
    response = "Surv(y, event)" if case == "cox" else "y"
    return sflm(f"{response} ~ {SURFACES.get(case, terms)}", data, family=family)


def differences(results, new):
    """The linear predictor less the first row's, which every family has."""
    return results.contrast(new, new.iloc[:1])["estimate"].to_numpy().reshape(len(new), -1)


def mgcv(arguments):
    worker = Path(__file__).parent / "workers" / "families.R"
    for case in arguments.cases or [*FAMILIES, *SURFACES]:
        found = []
        for seed in range(arguments.draws):
            rng = np.random.default_rng(seed)
            (data, _), (new, truth) = draw(case, arguments.rows, rng), draw(case, 500, rng)
            times = []
            for _ in range(2):
                start = time.perf_counter()
                results = fit(case, data)
                results.summary()
                times.append(time.perf_counter() - start)
            with tempfile.TemporaryDirectory() as folder:
                paths = [Path(folder, name) for name in ("train", "new", "out")]
                data.to_csv(paths[0], index=False)
                new.to_csv(paths[1], index=False)
                subprocess.run([arguments.rscript, worker, case, *paths], check=True)
                theirs = pd.read_csv(paths[2]).to_numpy()
            errors = [
                np.var(p - truth, axis=0).mean() for p in (differences(results, new), theirs[:-1])
            ]
            found.append([*errors, min(times), theirs[-1, 0]])
        error, their_error, seconds, their_seconds = np.mean(found, axis=0)
        yield {
            "case": case,
            "error over mgcv's": error / their_error,
            "ms": 1000 * seconds,
            "speed over mgcv's": their_seconds / seconds,
        }


def covers(table, truth):
    return np.mean((np.asarray(table["lower"]) <= truth) & (truth <= np.asarray(table["upper"])))


def calibration(arguments):
    window = np.linspace(0.1, 0.4, 301)
    area = np.trapezoid(2 * np.sin(2 * np.pi * window) + window, window)
    for case in arguments.cases or ["gaussian", *FAMILIES, "quantile"]:
        found, own = [], "[1]" * (case == "multinomial")
        for seed in range(arguments.runs):
            rng = np.random.default_rng(seed)
            (data, _), (new, truth) = draw(case, 400, rng), draw(case, 20, rng)
            for frame in (data, new):
                frame["g"] = rng.choice(list("abcd"), len(frame))
                frame["u"] = curves(rng.normal(size=(len(frame), 16)) @ shapes(GRID), GRID)
            results = fit(case, data, "f(x) + s(z) + f(u) + s(w) + g")
            pvalues = results.term_tests()["pvalue"]
            pairs = results.contrast(new[10:], new[:10])
            row = {
                "useless curve": pvalues["f(u)" + own] < 0.05,
                "useless smooth": pvalues["s(w)" + own] < 0.05,
                "factor": results.wald_test_terms().table["pvalue"]["g"] < 0.05,
                "linearity": results.linearity_tests()["pvalue"]["s(w)" + own] < 0.05,
                "nested": results.nested_test(fit(case, data))["pvalue"] < 0.05,
                "β covered": covers(results.component("f(x)" + own, GRID), BETA),
                "contrast": covers(pairs, np.squeeze(truth[10:] - truth[:10])),
                "integral": covers(results.integral("f(x)" + own, 0.1, 0.4), area),
            }
            found.append(row)
        yield {"family": case, **(100 * pd.DataFrame(found).mean())}


def quantile(arguments):
    for count in (300, 1000, 10_000):
        shares = []
        for seed in range(arguments.draws):
            rng = np.random.default_rng(seed)
            data, eta = draw("gaussian", count + 10_000, rng)
            data["y"] = eta[:, 0] + (0.2 + 1.5 * data["z"]) * rng.normal(size=len(data))
            new = data[count:]
            below = new["y"] <= fit("quantile", data[:count]).predict(new)
            shares.append(100 * below.groupby(new["z"] > 0.5).mean())
        yield {"rows": count, **dict(zip(["narrow half", "wide half"], np.mean(shares, axis=0)))}


def sparse(arguments):
    for components, noise in ((3, 0.3), (3, 1.0), (16, 0.3), (16, 1.0)):
        found, effects = [], shapes(GRID, components) @ (WEIGHTS * BETA)
        for seed in range(arguments.draws):
            rng = np.random.default_rng(seed)
            scores, oracle, parts = rng.normal(size=(1400, components)), [], []
            for number, own in enumerate(scores):
                points = np.sort(rng.uniform(size=rng.integers(3, 8)))
                basis = shapes(points, components)
                seen = own @ basis + rng.normal(0, noise, len(points))
                covariance = basis.T @ basis + noise**2 * np.eye(len(points))
                oracle.append(effects @ basis @ np.linalg.solve(covariance, seen))
                parts.append(np.c_[np.full(len(points), number), points, seen + np.sin(4 * points)])
            long = pd.DataFrame(np.vstack(parts), columns=["id", "t", "value"])
            data = curves_from_long(long, "id", "t", "value").to_frame("x")
            data["y"] = scores @ effects + rng.normal(0, 0.3, len(data))
            metrics = sflm("y ~ f(x)", data.iloc[:400]).validate(data.iloc[400:]).metrics
            best = np.mean((data["y"] - oracle).iloc[400:] ** 2) ** 0.5
            found.append([metrics["rmse"] / best, 100 * metrics["coverage"]])
        ratio, coverage = np.mean(found, axis=0)
        yield {
            "components": components,
            "noise": noise,
            "RMSE over the oracle's": ratio,
            "coverage": coverage,
        }


def select(arguments):
    for case in ("gaussian", "negbin"):
        edf = []
        for seed in range(arguments.draws):
            rng = np.random.default_rng(seed)
            data = draw(case, 500, rng)[0]
            for name in "abcdeghijk":
                data[name] = curves(rng.normal(size=(500, 16)) @ shapes(GRID), GRID)
            terms = " + ".join(f"f({name})" for name in "xabcdeghijk")
            edf.append(sflm(f"y ~ {terms} + s(z)", data, family=case, select=True).edf.iloc[:-1])
        edf = np.array(edf)
        yield {
            "family": case,
            "useless curves under 0.1 edf, of ten": np.mean(edf[:, 1:] < 0.1) * 10,
            "least edf of the real one": edf[:, 0].min(),
        }


PARTS = {part.__name__: part for part in (mgcv, calibration, quantile, sparse, select)}


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="parts to run"
    )
    parser.add_argument("--cases", nargs="+", help="families or surfaces, in the first two parts")
    parser.add_argument("--rows", type=cli.count, default=1000, help="beside mgcv")
    parser.add_argument("--draws", type=cli.count, default=8, help="for errors and times")
    parser.add_argument("--runs", type=cli.count, default=300, help="for levels and coverage")
    parser.add_argument("--rscript", default="Rscript", help="an R with mgcv")
    arguments = cli.parse(parser)
    warnings.simplefilter("ignore", SemifuncWarning)
    for name in arguments.only:
        cli.print_table(name, list(PARTS[name](arguments)))


if __name__ == "__main__":
    main()
