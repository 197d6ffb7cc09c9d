"""Errors, levels and coverage when rows are not independent.

FOLDER holds <name>.csv.gz files with wide curves, and calibrations.csv, whose columns task, data,
response and curve name the calibrations to use. The parts are:

    scans     each spectrum gets two to four simulated scans, which differ by an offset, a gain, a
              tilt and noise; a fit to the shuffled scans is set against one to their averages
    real      mayonnaise.csv.gz, whose triplicates are real
    serial    a year of the curves in bike.csv.gz, with a sine trend and AR(1) errors
    bike      its own daily totals, in 30-day blocks and in random folds
    levels    how often useless terms are rejected at 5%
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gmean

from benchmarks import cli, scenarios
from benchmarks.scenarios import coverage, mean_square, wide_curve
from semifunc import SemifuncWarning, cross_validate, curves, sflm

SCANNED = [
    "tecator_fat",
    "corn_oil",
    "sugar_ash",
    "diesel_bp50",
    "leaf_nitrogen",
    "mash_glucose",
    "soil_mir_soc",
]
BIKE = "total ~ f(temp) + f(hum) + s(day) + workingday"


def rmse(errors):
    return mean_square(errors) ** 0.5


def scanned(spectra, owners, rng, size):
    spread, count = spectra.std(axis=0).mean(), len(owners)
    tilt = np.linspace(-1, 1, spectra.shape[1])
    offset, gain, slope = rng.normal(0, size, (3, count, 1))
    noise = rng.normal(0, size / 10, (count, spectra.shape[1]))
    return spectra[owners] * (1 + gain / 10) + spread * (offset + slope * tilt + noise)


def scan_task(spectra, y, rng, size):
    """Over three folds of samples: each comparison's ratio of losses, and the coverage."""
    cut, step, found = np.median(y), y.std() / 2, {}
    for fold in range(3):
        held = np.arange(len(y)) % 3 == fold
        owners = rng.permutation(
            np.repeat(np.flatnonzero(~held), rng.integers(2, 5, np.sum(~held)))
        )
        scans = pd.DataFrame(scanned(spectra, owners, rng, size))
        tested = np.repeat(np.flatnonzero(held), 2)
        new = {"x": scanned(spectra, tested, rng, size), "day": rng.integers(8, size=len(tested))}
        every = pd.DataFrame(
            {"x": list(scans.to_numpy()), "y": y[owners], "day": rng.integers(8, size=len(owners))}
        )
        means = scans.groupby(owners).mean()
        averaged, one = (
            {"x": means.to_numpy(), "y": y[means.index]},
            every[~pd.Series(owners).duplicated()],
        )
        rounded, binary = f"np.round(y / {step}) * {step}", f"y > {cut}"
        for name, formula, rival in [
            ("f(x)", "y ~ f(x)", averaged),
            ("adaptive", "y ~ f(x, kernel='adaptive')", averaged),
            ("rounded", f"I({rounded}) ~ f(x)", one),
            ("with re()", "y ~ f(x) + re(day)", one),
            ("binary", f"I({binary}) ~ f(x)", one),
        ]:
            fits = [
                sflm(formula, rows, family="binomial" if name == "binary" else None)
                for rows in (every, rival)
            ]
            if name == "binary":
                chances = (np.abs(fit.predict(new) - (y[tested] <= cut)) for fit in fits)
                losses = [-np.log(np.maximum(chance, 1e-4)).sum() for chance in chances]
            else:
                losses = [np.sum((fit.predict(new) - y[tested]) ** 2) for fit in fits]
            found[name] = found.get(name, 0) + np.array(losses)
            if name in ("f(x)", "adaptive"):
                limits = fits[0].get_prediction(new).conf_int(obs=True).T
                key = f"{name}, % covered"
                found[key] = found.get(key, 0) + np.array(
                    [100 * coverage(limits[0], y[tested], limits[1]), 1]
                )
    roots = {"binary": 1, "f(x), % covered": 1, "adaptive, % covered": 1}
    return {name: (ours / other) ** roots.get(name, 0.5) for name, (ours, other) in found.items()}


def scans(folder, runs):
    tasks = pd.read_csv(folder / "calibrations.csv", index_col="task").loc[SCANNED]
    for size in 0.03, 0.3:
        rows = []
        for name, task in tasks.iterrows():
            data = pd.read_csv(folder / f"{task['data']}.csv.gz").drop_duplicates()
            data = (
                data[[task["response"], *wide_curve(data, task["curve"])]].dropna().to_numpy()[:270]
            )
            rows.append(
                {"task": name, **scan_task(data[:, 1:], data[:, 0], np.random.default_rng(0), size)}
            )
        yield from ({"scatter": size, **row} for row in rows)
        yield {
            "scatter": size,
            "task": "geometric mean",
            **pd.DataFrame(rows).iloc[:, 1:].apply(gmean),
        }


def real(folder, runs):
    data = pd.read_csv(folder / "mayonnaise.csv.gz")
    data = data.copy().assign(y=(data["oil"] == 1) * 1.0)
    train, test = data[data["split"] == "train"], data[data["split"] != "train"]
    for formula in "y ~ f(x)", "y ~ f(x) + re(group)":
        yield {"model": formula, "error": rmse(sflm(formula, train).predict(test) - test["y"])}


def serial(folder, runs):
    bike = pd.read_csv(folder / "bike.csv.gz")
    temp, hum = (
        wide_curve(bike, name).interpolate(axis=1, limit_direction="both")[:395]
        for name in ("temp", "hum")
    )
    data = pd.DataFrame(
        {"x": curves(temp.to_numpy()), "w": curves(hum.to_numpy()), "day": np.arange(395)}
    )
    trend = 2 * np.sin(2 * np.pi * data["day"] / 365)
    effect = temp.to_numpy() @ np.sin(np.linspace(0, np.pi, 24))
    for rho in 0.7, 0.0:
        outcomes = []
        for run in cli.progress(range(runs), f"rho {rho}"):
            shocks = np.random.default_rng(run).normal(0, (1 - rho**2) ** 0.5, 495)
            data["y"] = trend + effect / effect.std() + lfilter([1], [1, -rho], shocks)[100:]
            results, new = sflm("y ~ f(x) + f(w) + s(day)", data[:365]), data[365:]
            band, ahead = (
                results.component("s(day)", data["day"][:365]),
                results.get_prediction(new),
            )
            limits = ahead.conf_int(obs=True).T
            outcomes.append(
                {
                    "% given ar1()": 100 * ("rho" in results.shape),
                    "% trend covered": 100
                    * coverage(band["lower"], trend[:365] - trend[:365].mean(), band["upper"]),
                    "% useless curve rejected": 100
                    * (results.term_tests()["pvalue"]["f(w)"] < 0.05),
                    "forecast error": mean_square(ahead.predicted_mean - new["y"]),
                    "% forecasts covered": 100 * coverage(limits[0], new["y"], limits[1]),
                }
            )
        means = pd.DataFrame(outcomes).mean()
        yield {"rho": rho, **means, "forecast error": means["forecast error"] ** 0.5}


def bike(folder, runs):
    data = pd.read_csv(folder / "bike.csv.gz")
    blocks = [
        (np.arange(start), np.arange(start, start + 30))
        for start in range(len(data) - 240, len(data), 30)
    ]
    for name, groups in ("default", None), ("groups=False", False):
        errors = (cross_validate(BIKE, data, cv, groups).rmse for cv in (blocks, 5))
        yield {"model": name, **dict(zip(["last eight 30-day blocks", "random folds"], errors))}


def dependent_rows(case, rng):
    """The simulation, with a useless curve w, smooth u and scalar v; and the
    options that suit it."""
    data = scenarios.with_useless_terms(
        scenarios.draw(500 if "clusters" in case else 300, rng), rng
    )
    count, noise = len(data), data["y"] - data["signal"]
    data["v"] = rng.normal(size=count)
    if case == "unequal variances":
        spread = np.exp(
            0.5 * data["v"] + 2 * data["u"] - 1 + 0.3 * data["w_0.5"] / data["w_0.5"].std()
        )
        return data.assign(y=data["signal"] + noise * spread), {"cov_type": "robust"}
    if "clusters" in case:
        group = np.arange(count) % 50
        shared = ["u", "v", *wide_curve(data, "w")]
        data[shared] = 0.9 * data[shared].to_numpy()[group] + 0.1 * data[shared]
        return data.assign(y=data["y"] + rng.normal(size=50)[group]), {"groups": group}
    if case == "survey weights":
        return data, {"sampling_weights": rng.lognormal(0, 1, count)}
    mean = np.exp(1.5 + (data["signal"] - 4) / 5)
    size = {"counts of size 1": 1, "counts of size 0.3": 0.3}.get(case, 1e9)
    data["y"] = rng.poisson(mean * rng.gamma(size, 1 / size, count))
    data.loc[0, "y"] += 999 * (case == "one wild count")
    return data, {"family": "poisson"}


def levels(folder, runs):
    cases = ["unequal variances", "50 clusters", "survey weights"]
    for case in [*cases, "counts of size 1", "counts of size 0.3", "one wild count"]:
        pvalues = []
        for run in cli.progress(range(runs), case):
            data, options = dependent_rows(case, np.random.default_rng(run))
            results = sflm("y ~ f(x) + s(z) + f(w) + s(u) + v", data, **options)
            pvalues.append({**results.term_tests()["pvalue"], "v": results.pvalues["v"]})
        rejected = 100 * (pd.DataFrame(pvalues) < 0.05).mean()
        names = {
            "f(w)": "useless curve",
            "s(u)": "useless smooth",
            "v": "useless scalar",
            "f(x)": "true curve",
        }
        yield {"case": case, **{name: rejected[label] for label, name in names.items()}}


PARTS = {part.__name__: part for part in (scans, real, serial, bike, levels)}


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds the data files")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="parts to run"
    )
    parser.add_argument("--runs", type=cli.count, default=300, help="draws in each simulation")
    arguments = cli.parse(parser)
    warnings.simplefilter("ignore", SemifuncWarning)
    for name in arguments.only:
        cli.print_table(name, list(PARTS[name](arguments.folder, arguments.runs)))


if __name__ == "__main__":
    main()
