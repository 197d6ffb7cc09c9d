"""`auto()` on real calibrations, against tuned peers.

FOLDER holds <name>.csv.gz files with wide curves, and calibrations.csv. Its columns are task, data,
response and curve, and then the peers' root mean squared errors, the first being PLS's. Duplicates
and incomplete rows are dropped. A column `split` gives a test set; otherwise row i, or the i-th
`group`, is in fold i % 5. A score is the geometric mean of the ratios, each clipped to [0.5, 2].
"""

import re
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV

from benchmarks import cli
from benchmarks.timing import best_time
from semifunc import SemifuncWarning, auto, sflm

SET_ASIDE = ["sugar", "forages", "leaf", "soil_clay", "mash"]
"""The data that no setting was chosen on."""


def read(folder, task):
    data = pd.read_csv(folder / f"{task.data}.csv.gz").drop_duplicates()
    curve = [name for name in data if re.fullmatch(rf"{task.curve}_-?[\d.]+", name)]
    data = data.dropna(subset=[*curve, task.response]).reset_index(drop=True)
    if "split" in data:
        return data, [(data["split"] == "test").to_numpy()]
    units = data["group"].factorize()[0] if "group" in data else np.arange(len(data))
    return data, [units % 5 == fold for fold in range(5)]


def run(folder, task, terms, wrong):
    (data, tests), parts, start = read(folder, task), [], time.perf_counter()
    groups, rng, expected = "group" if "group" in data else None, np.random.default_rng(0), []
    for test in tests:
        train = data[~test].copy()
        slips = rng.choice([-3, 3], len(train)) * (rng.permutation(len(train)) < wrong * len(train))
        train[task.response] += slips * train[task.response].std()
        if terms:
            results = sflm(
                f"{task.response} ~ {terms.replace('X', task.curve)}", train, groups=groups
            )
        else:
            results = auto(f"{task.response} ~ {task.curve}", train, groups=groups)
            expected.append(results.metrics["rmse"])
        parts.append(results.get_prediction(data[test]).summary_frame())
    found = pd.concat(parts).assign(y=data[task.response])
    covered = found["y"].between(found["obs_ci_lower"], found["obs_ci_upper"])
    rmse = np.mean((found["y"] - found["mean"]) ** 2) ** 0.5
    return {
        "task": task.task,
        "over PLS": rmse / task.pls,
        "over the best": rmse / task.iloc[4:].min(),
        "over its own estimate": rmse / np.mean(expected or np.nan),
        "coverage": 100 * covered.mean(),
        "in the top quarter": 100 * covered[found["mean"] > found["mean"].quantile(0.75)].mean(),
        "seconds a fit": (time.perf_counter() - start) / len(tests),
    }


def pls_search(curves, response):
    """scikit-learn's five-fold search over 25 components, for each of ten pre-treatments."""
    normal = (curves - curves.mean(axis=1, keepdims=True)) / curves.std(axis=1, keepdims=True)
    for spectra in (curves, normal):
        filtered = (
            savgol_filter(spectra, width, 2, order) for width in (11, 25) for order in (1, 2)
        )
        for treated in (spectra, *filtered):
            search = GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, 26)}, cv=5)
            search.fit(treated, response)


def race(folder, task, arguments):
    data = read(folder, task)[0].iloc[:500]
    curves = data.filter(regex=rf"^{task.curve}_").to_numpy()
    ours, theirs = (
        best_time(call, 0, 2)
        for call in (
            lambda: auto(f"{task.response} ~ {task.curve}", data, n_jobs=arguments.jobs),
            lambda: pls_search(curves, data[task.response]),
        )
    )
    size = "{} × {}".format(*curves.shape)
    return {
        "task": task.task,
        "size": size,
        "auto, s": ours,
        "PLS, s": theirs,
        "share": ours / theirs,
    }


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds the data files")
    parser.add_argument(
        "--part", choices=["all", "development", "aside"], default="all", help="of the data"
    )
    parser.add_argument("--terms", help="fit these with sflm instead, with X for the curve")
    parser.add_argument("--wrong", type=float, default=0.0, help="share of references off by 3 sd")
    parser.add_argument("--race", nargs="+", help="time these tasks, at 500 rows, against PLS")
    parser.add_argument("--jobs", type=int, help="n_jobs in the race")
    arguments = cli.parse(parser)
    warnings.simplefilter("ignore", SemifuncWarning)
    tasks = pd.read_csv(arguments.folder / "calibrations.csv")
    if arguments.race:
        chosen = tasks[tasks["task"].isin(arguments.race)].iterrows()
        return cli.print_table(
            "Time", [race(arguments.folder, task, arguments) for _, task in chosen]
        )
    if arguments.part != "all":
        tasks = tasks[tasks["data"].isin(SET_ASIDE) == (arguments.part == "aside")]
    rows = [
        run(arguments.folder, task, arguments.terms, arguments.wrong)
        for _, task in cli.progress(list(tasks.iterrows()), "tasks")
    ]
    table = pd.DataFrame(rows).set_index("task")
    score = {**table.mean(), **table.iloc[:, :3].clip(0.5, 2).apply(gmean)}
    cli.print_table(
        "Calibrations", [*rows, {"task": "score", **score}, {"task": "median", **table.median()}]
    )


if __name__ == "__main__":
    main()
