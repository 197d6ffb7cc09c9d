"""The simulation study of Guo, Fan and Zhu, with its three figures and the fitted rates.

Each run measures the mean squared error of the integral of Xβ, and of g with its constant, on
1,000 new rows. A rate is the exponent r of a line fitted to error ~ n^-r on log scales. Two
theoretical rates stand beside it:

kernel   the paper's, for a truth in the kernel's space. The cubic spline kernel's eigenvalues
         fall as k^-4, which gives (4 + v1) / (5 + v1) for the integral and 4/5 for g.
truth    what the decay of the simulated coefficients allows, where that is slower:
         (3 + v1) / (4 + v1) for the integral and (2 v2 - 1) / (2 v2) for g.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

import semifunc
from benchmarks import cli
from benchmarks.scenarios import FORMULA, NEW_ROWS, mean_square
from semifunc.datasets import simulate

SIZES = (50, 100, 200, 500)
BASE = (1.1, 1.5)
V1_SETTINGS = [(v1, BASE[1]) for v1 in (1.1, 1.5, 2, 4)]
V2_SETTINGS = [(BASE[0], v2) for v2 in (1.5, 1.7, 2, 4)]
SETTINGS = list(dict.fromkeys(V1_SETTINGS + V2_SETTINGS))
PANELS = {"f": r"Error of $\int X \hat\beta$", "g": r"Error of $\hat g$"}


def one_run(v1, v2, n, run):
    """Each component's error when both are estimated, and when the other is known."""
    rng = np.random.default_rng([n, run])  # the same for all settings, which sharpens contrasts
    train, new = (simulate(rows, v1, v2, seed=rng) for rows in (n, NEW_ROWS))
    terms = semifunc.sflm(FORMULA, train).predict_terms(new)
    only_f = semifunc.sflm("y ~ f(x) - 1", train.assign(y=train["y"] - train["true_g"]))
    only_g = semifunc.sflm("y ~ s(z)", train.assign(y=train["y"] - train["true_f"]))
    return {
        "f": mean_square(terms["f(x)"] - new["true_f"]),
        "g": mean_square(terms.drop(columns="f(x)").sum(axis=1) - new["true_g"]),
        "f alone": mean_square(only_f.predict(new) - new["true_f"]),
        "g alone": mean_square(only_g.predict(new) - new["true_g"]),
    }


def mean_errors(runs):
    """For each setting, a table of mean errors by n."""
    records = [
        {"v1": v1, "v2": v2, "n": n, **one_run(v1, v2, n, run)}
        for (v1, v2), n, run in cli.progress(list(product(SETTINGS, SIZES, range(runs))), "fits")
    ]
    by_setting = pd.DataFrame(records).groupby(["v1", "v2"])
    return {key: rows.drop(columns=["v1", "v2"]).groupby("n").mean() for key, rows in by_setting}


def rate_rows(errors, component):
    for (v1, v2), table in errors.items():
        if component == "f":
            kernel, truth = (4 + v1) / (5 + v1), (3 + v1) / (4 + v1)
        else:
            kernel, truth = 4 / 5, (2 * v2 - 1) / (2 * v2)
        yield {
            "v1": v1,
            "v2": v2,
            **{f"n = {n}": error for n, error in table[component].items()},
            "/ other known": (table[component] / table[f"{component} alone"]).mean(),
            "fitted rate": -np.polyfit(np.log(table.index), np.log(table[component]), 1)[0],
            "kernel rate": kernel,
            "truth rate": min(kernel, truth),
        }


def save_figure(path, lines):
    """One panel for each component. `lines` maps a legend entry to its errors by n."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, (component, title) in zip(figure.subplots(1, 2), PANELS.items()):
        for (label, table), marker in zip(lines.items(), "os^D"):
            axes.loglog(table[component], marker=marker, fillstyle="none", label=label)
        axes.set(title=title, xlabel="$n$", ylabel="mean squared error")
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.set_xticks([], minor=True)
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=150)


def save_figures(errors, folder):
    alone = errors[BASE][["f alone", "g alone"]].set_axis(["f", "g"], axis=1)
    figures = {
        "paper_v1.png": {f"$v_1$ = {v1}": errors[v1, v2] for v1, v2 in V1_SETTINGS},
        "paper_v2.png": {f"$v_2$ = {v2}": errors[v1, v2] for v1, v2 in V2_SETTINGS},
        "paper_known.png": {"both estimated": errors[BASE], "the other known": alone},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in figures.items():
        save_figure(folder / name, lines)


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--runs", type=cli.count, default=100, help="draws of each setting and n")
    parser.add_argument("--out", type=Path, default="docs/figures", help="folder for the figures")
    arguments = cli.parse(parser)
    errors = mean_errors(arguments.runs)
    for component, name in {"f": "the integral", "g": "g"}.items():
        cli.print_table(f"Error of {name}, {arguments.runs} runs", rate_rows(errors, component))
    save_figures(errors, arguments.out)


if __name__ == "__main__":
    main()
