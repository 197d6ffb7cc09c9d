"""Levels, power and coverage of every family in every design, and the cells that fall short.

A cell is a family, a design, a number of rows and, where rows are clustered, of clusters. Each run
draws a table whose linear predictor has a treatment, a sine and the design's own part, and fits

    y ~ arm + idle + s(z) + s(u)

with the design's term or option. `idle` and `u` have no effect. In clustered designs `arm` and
`idle` vary between clusters only. The effects are none, moderate or huge.

A cell falls short if, beyond Monte Carlo error, a 5% test rejects over 9%, a 95% interval covers
under 88%, or a test's power falls as the effects grow.
"""

import json
import warnings
import zlib
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.signal import lfilter

import semifunc
from benchmarks import cli

MOST_REJECTED, LEAST_COVERED = 0.09, 0.88
EFFECTS = {"none": 0.0, "moderate": 1.0, "huge": 4.0}
FAMILIES = sorted(semifunc.families.Family.kinds)
DESIGNS = ["independent", "re", "groups", "weights", "sampling", "ar1"]
SMALL_UNITS = {"poisson": 0.4, "gamma": 0.4, "negbin": 0.4, "tweedie": 0.4, "beta": 0.4}
"""Effects are in units of about the noise, which is smaller on the scale of these links."""
COLLAPSIBLE = {"gaussian", "t", "quantile", "poisson", "gamma", "negbin", "tweedie"}
"""Where an effect within clusters is the population's too, which `groups=` estimates."""
COUNT_ROWS = {"binomial", "negbin", "ordinal", "multinomial", "cox"}
"""Where weights are numbers of rows, so that only a table of counts has them."""
QUANTILE, RHO, NEW_ROWS = 0.75, 0.7, 50


class Cell(NamedTuple):
    family: str
    design: str
    rows: int
    clusters: int

    def exists(self):
        if self.design == "weights":
            return self.family not in COUNT_ROWS
        if self.design == "ar1":
            return self.family not in ("multinomial", "cox")
        return self.clusters < self.rows


def cells(families, designs, sizes):
    for family, design, rows in product(families, designs, sizes):
        for clusters in (6, 60) if design in ("re", "groups") else (0,):
            if (cell := Cell(family, design, rows, clusters)).exists():
                yield cell


def respond(family, eta, weights, rng):
    """The response's columns. `weights` are inverse variances."""
    count, mean = len(eta), np.exp(1 + eta)
    match family:
        case "gaussian" | "quantile":
            y = eta + rng.normal(size=count) / weights**0.5
        case "t":
            y = eta + rng.standard_t(4, count) / weights**0.5
        case "binomial":
            y = rng.logistic(size=count) < eta
        case "poisson":
            y = rng.poisson(mean * weights) / weights
        case "gamma":
            y = rng.gamma(3 * weights, mean / 3 / weights)
        case "negbin":
            y = rng.poisson(rng.gamma(3, mean / 3))
        case "beta":
            share, size = special.expit(eta), 21 * weights - 1
            y = rng.beta(share * size, (1 - share) * size).clip(1e-9, 1 - 1e-9)
        case "tweedie":  # of power 1.5 and dispersion 1
            y = rng.gamma(rng.poisson(2 * mean**0.5 * weights), mean**0.5 / 2 / weights)
        case "ordinal":
            y = np.digitize(eta + rng.logistic(size=count), [-1.5, 0, 1.5])
        case "multinomial":  # the other two classes are alike
            y = np.where(
                rng.logistic(size=count) < eta - np.log(2), 1, 2 * rng.integers(0, 2, count)
            )
        case "cox":
            life, end = rng.exponential(np.exp(-eta)), rng.exponential(3, count)
            return {"time": np.minimum(life, end), "event": life < end}
    return {"y": y}


class Truth(NamedTuple):
    arm: float
    sine: float
    sd: float
    """Of the clusters' effects, or of the series."""


def truth_of(cell, effect):
    unit = SMALL_UNITS.get(cell.family, 1.0)
    sd = {"re": 0.75 * effect, "groups": 0.75, "ar1": 0.75}.get(cell.design, 0.0)
    return Truth(0.75 * effect * unit, 0.5 * effect * unit, sd * unit)


def draw(cell, truth, rows, rng, is_new=False):
    """New rows are of new clusters, or of times far from the data."""
    clusters = rows if is_new or not cell.clusters else cell.clusters
    cluster = np.arange(rows) % clusters
    data = pd.DataFrame(
        {"cluster": cluster + 1000 * is_new, "t": np.arange(rows) + 10_000 * is_new}
    )
    data["arm"], data["idle"] = cluster % 2, rng.normal(size=clusters)[cluster]
    data["z"], data["u"] = rng.uniform(0.05 * is_new, 1 - 0.05 * is_new, (2, rows))
    data["w"] = np.exp(rng.uniform(-1.2, 1.2, rows))
    shared = rng.normal(size=clusters)[cluster]
    if cell.design == "ar1" and not is_new:
        shared = lfilter([(1 - RHO**2) ** 0.5], [1, -RHO], rng.normal(size=rows + 30))[30:]
    eta = truth.arm * (data["arm"] - 0.5) + truth.sine * np.sin(2 * np.pi * data["z"])
    weights = data["w"].to_numpy() if cell.design == "weights" else np.ones(rows)
    return data.assign(**respond(cell.family, eta.to_numpy() + truth.sd * shared, weights, rng))


def fit(cell, data):
    response = "Surv(time, event)" if cell.family == "cox" else "y"
    term = {"re": " + re(cluster)", "ar1": " + ar1(t)"}.get(cell.design, "")
    options = {
        "groups": {"groups": "cluster"},
        "weights": {"weights": "w"},
        "sampling": {"sampling_weights": "w"},
    }.get(cell.design, {})
    family = semifunc.families.Quantile(QUANTILE) if cell.family == "quantile" else cell.family
    formula = f"{response} ~ arm + idle + s(z) + s(u){term}"
    return semifunc.sflm(formula, data, family=family, **options)


def rejects(pvalue):
    return np.nan if np.isnan(pvalue) else float(pvalue < 0.05)


def covers(lower, value, upper):
    """The share of values within their limits, or NaN if those were withheld."""
    return np.nan if np.isnan(lower).any() else float(np.mean((lower <= value) & (value <= upper)))


def one_run(cell, effect, rng):
    """By a kind (level, power or coverage) and a name: what happened."""
    truth = truth_of(cell, effect)
    results = fit(cell, draw(cell, truth, cell.rows, rng))
    suffix = "[1]" if cell.family == "multinomial" else ""
    pvalues = pd.concat([results.pvalues, results.term_tests()["pvalue"]])
    found = {f"level {name}": rejects(pvalues[name + suffix]) for name in ("idle", "s(u)")}
    for name in ["arm", "s(z)", *(["re(cluster)"] if cell.design == "re" else [])]:
        found[f"{'power' if effect else 'level'} {name}"] = rejects(pvalues[name + suffix])

    if cell.design != "groups" or cell.family in COLLAPSIBLE or not effect:
        lower, upper = results.conf_int().loc["arm" + suffix]
        found["coverage arm"] = covers(lower, truth.arm, upper)
        band = results.component("s(z)" + suffix)
        sine = truth.sine * np.sin(2 * np.pi * band["z"])
        sine += np.mean(band["estimate"] - sine)  # a smooth's level is arbitrary
        found["coverage band"] = covers(band["lower"], sine, band["upper"])
    if cell.design == "re" and effect:
        _, lower, upper = results.variance_components().loc["re(cluster)" + suffix]
        found["coverage sd"] = covers(lower, truth.sd, upper)
    if results.family.models_mean and not results.family.is_discrete:
        new = draw(cell, truth, NEW_ROWS, rng, is_new=True)
        weights = "w" if cell.design == "weights" else None
        lower, upper = results.get_prediction(new, weights=weights).conf_int(obs=True).T
        found["coverage new"] = covers(lower, new["y"], upper)
    return found


def run_cell(cell, runs, seed):
    """By an effect and a measure: the mean over the runs that gave it, and their number."""
    summary = {}
    for name, effect in EFFECTS.items():
        rng, found = np.random.default_rng([seed, zlib.crc32(f"{cell}{name}".encode())]), []
        for _ in range(runs):
            try:
                found.append(one_run(cell, effect, rng) | {"failed fit": 0.0})
            except semifunc.SemifuncError:
                found.append({"failed fit": 1.0})
        for measure, values in pd.DataFrame(found).items():
            summary[f"{name}: {measure}"] = values.mean(), int(values.count()), values.var()
    return summary


def pooled(summary, measure):
    """Over the effects."""
    parts = [value for key, value in summary.items() if key.endswith(f": {measure}") and value[1]]
    means, counts, _ = np.reshape(parts, (-1, 3)).T
    return (np.average(means, weights=counts), int(counts.sum())) if parts else (np.nan, 0)


def shortfalls(summary, runs, chance):
    """Each in words. `chance` is that of naming a measure which is just at its limit."""
    reach = -special.ndtri(chance)

    def rejects_too_often(mean, count):
        return count > 0 and stats.binom.sf(round(mean * count) - 1, count, MOST_REJECTED) < chance

    for key, (mean, count, variance) in summary.items():
        if "failed" in key:
            is_short = mean > 0
        elif count < runs / 2:
            key, mean, is_short = f"{key} withheld", 1 - count / runs, True
        elif "coverage" in key:
            is_short = mean + reach * np.sqrt(variance / count) < LEAST_COVERED
        else:
            is_short = "level" in key and rejects_too_often(mean, count)
        if is_short:
            yield f"{key} {mean:.0%}"
    for name in ("idle", "s(u)"):  # these are null under every effect, which triples their runs
        mean, count = pooled(summary, f"level {name}")
        if rejects_too_often(mean, count):
            yield f"all: level {name} {mean:.0%}"
    for name in ("arm", "s(z)", "re(cluster)"):
        powers = [v for k, v in summary.items() if k.endswith((f"level {name}", f"power {name}"))]
        for (low, count, variance), (high, other_count, other_variance) in pairwise(powers):
            error = np.sqrt(variance / max(count, 1) + other_variance / max(other_count, 1))
            if low - high > reach * error:
                yield f"power of {name} falls from {low:.0%} to {high:.0%}"


def table(summaries, by):
    """Percentages, averaged over the cells that share the fields `by`."""
    measures = [
        *("level idle", "level s(u)", "level re(cluster)", "power arm", "power s(z)"),
        *("power re(cluster)", "coverage arm", "coverage band", "coverage sd", "coverage new"),
    ]
    rows = [
        cell._asdict() | {measure: 100 * pooled(summary, measure)[0] for measure in measures}
        for cell, summary in summaries.items()
    ]
    means = pd.DataFrame(rows).groupby(by, sort=False)[measures].mean()
    return means.reset_index().to_dict("records")


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--rows", nargs="+", type=cli.count, default=[50, 400])
    parser.add_argument("--runs", type=cli.count, default=100, help="for each effect in each cell")
    parser.add_argument("--chance", type=float, default=0.01, help="of naming a cell at its limit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every-cell", action="store_true", help="print a row for each")
    parser.add_argument("--out", help="a file to which each cell's figures are added, as JSON")
    arguments = cli.parse(parser)
    warnings.simplefilter("ignore", semifunc.SemifuncWarning)

    summaries = {}
    wanted = list(cells(arguments.families, arguments.designs, arguments.rows))
    for cell in cli.progress(wanted, "Cells"):
        summaries[cell] = run_cell(cell, arguments.runs, arguments.seed)
        if arguments.out:
            with open(arguments.out, "a") as file:
                print(json.dumps([cell, summaries[cell]]), file=file)
    report(summaries, arguments.runs, arguments.chance, arguments.every_cell)


def report(summaries, runs, chance, every_cell=False):
    if every_cell:
        cli.print_table("Every cell", table(summaries, list(Cell._fields)))
    cli.print_table("By family", table(summaries, ["family"]))
    cli.print_table("By design", table(summaries, ["design", "rows", "clusters"]))
    short = [
        cell._asdict() | {"what": "; ".join(found)}
        for cell, summary in summaries.items()
        if (found := list(shortfalls(summary, runs, chance)))
    ]
    cli.print_table(f"{len(short)} of {len(summaries)} cells fall short", short)


if __name__ == "__main__":
    main()
