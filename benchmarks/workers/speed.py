"""Times one Python contender on a job of benchmarks/speed.py.

The peers' environment has only NumPy and SciPy in common with ours, so each contender imports
its own package. A contender takes the job and returns two functions: one puts a table in the
form that the package wants, and is not timed; the other fits, and returns a function that
gives the linear predictor of new rows.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.integrate import trapezoid
from scipy.interpolate import BSpline

from benchmarks.timing import best_time, with_peak_memory


def semifunc(job, then=lambda results: results.component("f(x)")):
    import pandas as pd

    from semifunc import sflm

    def prepare(table):
        return pd.DataFrame(table, columns=job["columns"], copy=False)

    def fit(rows):
        results = sflm(job["formula"], rows, family=job["family"])
        then(results)
        return lambda new: results.predict_terms(new).sum(axis=1)

    return prepare, fit


def whittaker(job):
    from whittaker.functional import FunctionalGAM, FunctionalTerm

    size, grid = job["basis_size"], np.array(job["grid"])

    def fit(rows):
        curve = FunctionalTerm("x", n_basis=size)
        model = FunctionalGAM("y", [curve], scalar_terms=f"s(z, bs='ps', k={size})").fit(rows)

        def predict(new):
            # Its predict() centres the curves on the new batch; undo that, to judge the fit.
            beta = model.coefficient_function("x", n_grid=grid.size).values
            shift = new["x"].mean(axis=0) - rows["x"].mean(axis=0)
            return model.predict(new) + trapezoid(shift * beta, grid)

        return predict

    return _bare_arrays(job), fit


def gamfit(job):
    from gamfit.reml import gaussian_reml_fit_blocks_forward

    size, grid = job["basis_size"], np.array(job["grid"])
    knots = np.arange(-3, size + 1) / (size - 3)

    def designs(rows):
        # The splines of z sum to one, so they carry the intercept.
        of_t, of_z = (BSpline.design_matrix(at, knots, 3).toarray() for at in (grid, rows["z"]))
        weights = np.convolve(np.diff(grid), [0.5, 0.5])
        return [rows["x"] @ (weights[:, None] * of_t), of_z]

    def fit(rows):
        differences = np.diff(np.eye(size), 2, axis=0)
        penalty = differences.T @ differences
        answer = gaussian_reml_fit_blocks_forward(designs(rows), [penalty, penalty], rows["y"])
        return lambda new: np.hstack(designs(new)) @ answer["coefficients"].ravel()

    return _bare_arrays(job), fit


def crossproduct(job):
    """Not a fit: the least that any method must do which looks at all pairs of points."""

    def multiply(rows):
        np.matmul(rows["x"].T, rows["x"])

    return _bare_arrays(job), multiply


def _bare_arrays(job):
    columns = job["columns"]
    points = [index for index, header in enumerate(columns) if header.startswith("x_")]

    def prepare(table):
        scalars = {name: table[:, columns.index(name)].copy() for name in ("y", "z")}
        return {**scalars, "x": np.ascontiguousarray(table[:, points[0] : points[-1] + 1])}

    return prepare


CONTENDERS = {each.__name__: each for each in (semifunc, whittaker, gamfit, crossproduct)}
CONTENDERS["fit alone"] = partial(semifunc, then=id)
CONTENDERS["with summary"] = partial(semifunc, then=lambda results: str(results.summary()))


def main(name, folder):
    job = json.loads((folder / "job.json").read_text())
    prepare, fit = CONTENDERS[name](job)
    warm_up, train, new = (
        prepare(np.fromfile(folder / f"{table}.bin").reshape(len(job["columns"]), -1).T)
        for table in ("warm_up", "train", "new")
    )
    fit(warm_up)
    predict, extra_bytes = with_peak_memory(lambda: fit(train))
    answer = {
        "seconds": best_time(lambda: fit(train), job["budget"], job["least_repeats"]),
        "bytes": extra_bytes,
        "predictions": np.asarray(predict(new)).tolist() if predict else None,
    }
    (folder / "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
