"""Cross-validated error on real data, beside the stored errors of five peers.

The folder holds tasks.csv, with one row for each task and these columns:

    task          its name
    data          the file <data>.csv.gz in the same folder
    response      a column of that file
    curve         the prefix of the wide columns <curve>_<grid value>
    smooth        a column that enters through s(), or empty
    pfr_default, pfr_k40, pls, lasso, kernel_ridge
                  the peers' root mean squared errors; the first four are linear in the curve

Duplicate rows are dropped, then all but the first visit where the file has a column `visit`,
then rows that miss a value which the task uses. Row i is in fold i % 5, and the error is over
all out-of-fold predictions. A score is the geometric mean, over the tasks, of our error divided
by the peer's; "best" picks the peer for each task with hindsight.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import semifunc
from benchmarks import cli
from benchmarks.scenarios import mean_square, wide_curve

FOLDS = 5
LINEAR_PEERS = ["pfr_default", "pfr_k40", "pls", "lasso"]
RIVALS = {
    "pfr_default": ["pfr_default"],
    "best linear": LINEAR_PEERS,
    "best of all": [*LINEAR_PEERS, "kernel_ridge"],
}
MODELS = {
    "default": "f({x})",
    "adaptive": 'f({x}, kernel="adaptive")',
    "nonlinear": 'f({x}, kernel="adaptive") + s({x})',
}


def task_rows(folder, task):
    data = pd.read_csv(folder / f"{task['data']}.csv.gz").drop_duplicates()
    if "visit" in data:
        data = data[data["visit"] == 1]
    scalars = [task["response"], *task[["smooth"]].dropna()]
    return data[[*scalars, *wide_curve(data, task["curve"])]].dropna().reset_index(drop=True)


def task_formula(model, task):
    smooth = f" + s({task['smooth']})" if pd.notna(task["smooth"]) else ""
    return f"{task['response']} ~ {MODELS[model].format(x=task['curve'])}{smooth}"


def out_of_fold_error(formula, data, response):
    folds = np.arange(len(data)) % FOLDS
    residuals = []
    for fold in range(FOLDS):
        held_out = data[folds == fold]
        results = semifunc.sflm(formula, data[folds != fold])
        residuals.append(held_out[response] - results.predict(held_out))
    return np.sqrt(mean_square(pd.concat(residuals)))


def evaluate(model, tasks, folder):
    for name in cli.progress(tasks.index, model):
        task = tasks.loc[name]
        data = task_rows(folder, task)
        start = time.perf_counter()
        try:
            error = out_of_fold_error(task_formula(model, task), data, task["response"])
        except Exception as failure:
            cli.report_failure(f"{model} on {name}", failure)
            error = np.nan  # which blanks the scores: none is made from the easier tasks alone
        yield {
            "task": name,
            "rows": len(data),
            "seconds": time.perf_counter() - start,
            "error": error,
            **{f"/ {rival}": error / task[peers].min() for rival, peers in RIVALS.items()},
        }


def scores(model, rows):
    for rival in RIVALS:
        ratios = np.array([row[f"/ {rival}"] for row in rows])
        yield {
            "model": model,
            "against": rival,
            "score": gmean(ratios),
            "worst ratio": ratios.max(),
            "worst task": rows[ratios.argmax()]["task"],
        }


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds tasks.csv and the data files")
    parser.add_argument("--tasks", nargs="+", help="run only these tasks")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="to run")
    arguments = cli.parse(parser)
    if not (arguments.folder / "tasks.csv").is_file():
        parser.error(f"{arguments.folder} has no tasks.csv")
    tasks = pd.read_csv(arguments.folder / "tasks.csv", index_col="task")
    if not set(arguments.tasks or ()) <= set(tasks.index):
        parser.error(f"the tasks are {', '.join(tasks.index)}")
    tasks = tasks.loc[arguments.tasks or tasks.index]

    warnings.filterwarnings("ignore", ".*extrapolations")  # held-out rows pass the training range
    summary = []
    for model in arguments.models:
        rows = list(evaluate(model, tasks, arguments.folder))
        cli.print_table(f"{model}: {MODELS[model].format(x='x')}", rows)
        summary += scores(model, rows)
    cli.print_table(f"Scores over {len(tasks)} task(s)", summary)


if __name__ == "__main__":
    main()
