"""Do the tests keep their level, and do the intervals cover?

Each run fits, with default settings, a true curve x and smooth z beside a useless curve w and
smooth u. Tests are at the 5% level and intervals at 95%. The mean and new observations are
judged on new rows. With --rscript, mgcv (REML, up to 30 knots a term) is fitted to the same
draws. The table gives percentages, with their Monte Carlo standard errors.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import semifunc
from benchmarks import cli, scenarios
from benchmarks.processes import WorkerError, run_worker, write_job
from benchmarks.scenarios import GRID, TRUTHS, coverage
from semifunc.errors import SemifuncError, SemifuncWarning

FORMULA = "y ~ f(x) + s(z) + f(w) + s(u)"
TERMS = {
    "f(w)": "useless curve",
    "s(u)": "useless smooth",
    "f(x)": "true curve",
    "s(z)": "true smooth",
}
OTHER_TERMS = (
    'f(w, kernel="adaptive")',
    's(u, kernel="adaptive")',
    's(u, kernel="gaussian")',
    "s(u, v)",
    "s(w)",
    "proj(w)",
    "re(g)",
)
NEW_ROWS = 200


def draw_run(run, arguments):
    """The training rows and the new rows of one run."""
    rng = np.random.default_rng([arguments.n, run])
    data = scenarios.draw(arguments.n + NEW_ROWS, rng, arguments.truth)
    data = scenarios.with_useless_terms(scenarios.with_family(data, rng, arguments.family), rng)
    data = data.assign(run=run)
    return data.iloc[: arguments.n], data.iloc[arguments.n :]


def infer(train, new, family):
    """Our p-values and (lower, upper) intervals, in the form of workers/calibration.R."""
    results = semifunc.sflm(FORMULA, train, family=None if family == "gaussian" else family)
    beta = results.component("f(x)", at=GRID)
    band = results.component("f(x)", at=GRID, simultaneous=True)
    predicted = results.get_prediction(new).summary_frame()
    return {
        "pvalues": results.term_tests()["pvalue"],
        "beta": (beta["lower"], beta["upper"]),
        "band": (band["lower"], band["upper"]),
        "mean": (predicted["mean_ci_lower"], predicted["mean_ci_upper"]),
        "observation": (predicted["obs_ci_lower"], predicted["obs_ci_upper"]),
    }


def our_inferences(runs, family):
    for run, (train, new) in enumerate(cli.progress(runs, "semifunc")):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SemifuncWarning)
            warnings.filterwarnings("ignore", ".*extrapolations")  # new rows pass the old range
            try:
                inference = infer(train, new, family) | {"warned": bool(caught)}
            except SemifuncError as error:
                cli.report_failure(f"run {run}", error)
                inference = None
        yield inference


def mgcv_inferences(runs, family, rscript):
    with tempfile.TemporaryDirectory() as name:
        train, new = (pd.concat(tables) for tables in zip(*runs))
        write_job(Path(name), {"train": train, "new": new}, family=family, grid=GRID.tolist())
        return run_worker([rscript, "benchmarks/workers/calibration.R"], Path(name))


def judge(inference, new, arguments):
    """One run's outcomes, each between 0 and 1."""
    if inference is None:
        return {"fit failed": 1.0}

    def covered(interval, truth):
        lower, upper = inference[interval]
        return coverage(lower, truth, upper)

    gaussian = arguments.family == "gaussian"
    beta = TRUTHS[arguments.truth].beta(GRID) * (1 if gaussian else scenarios.LINK_SCALE)
    outcomes = {
        **{f"{name} rejected": inference["pvalues"][label] < 0.05 for label, name in TERMS.items()},
        "β covered, by point": covered("beta", beta),
        "β wholly in the simultaneous band": covered("band", beta) == 1,
        "mean covered": covered("mean", new["signal"] if gaussian else expit(new["signal"])),
        "new observation covered": covered("observation", new["y"]) if gaussian else np.nan,
        "fit warned": inference.get("warned", np.nan),
        "fit failed": 0,
    }
    return {name: float(value) for name, value in outcomes.items()}


def percentages(inferences, runs, arguments):
    outcomes = pd.DataFrame(judge(each, new, arguments) for each, (_, new) in zip(inferences, runs))
    return {
        name: f"{100 * values.mean():.1f} ± {100 * values.sem():.1f}"
        for name, values in outcomes.dropna(axis=1, how="all").items()
    }


def other_levels(runs, family):
    """How often each other kind of useless term is rejected beside the true terms."""
    warnings.simplefilter("ignore", SemifuncWarning)
    for term in OTHER_TERMS:
        rejected = pd.Series(
            semifunc.sflm(
                f"{scenarios.FORMULA} + {term}",
                train.assign(g=np.arange(len(train)) % 20, v=np.roll(train["u"], 1)),
                family=family,
            )
            .term_tests()["pvalue"]
            .iloc[-1]
            < 0.05
            for train, _ in cli.progress(runs, term)
        )
        yield {
            "term": term,
            "% rejected": f"{100 * rejected.mean():.1f} ± {100 * rejected.sem():.1f}",
        }


def main():
    parser = cli.new_parser(__doc__)
    families = ["gaussian", "binomial"]
    parser.add_argument("--n", type=cli.count, default=200, help="rows in each run")
    parser.add_argument("--runs", type=cli.count, default=500, help="draws")
    parser.add_argument("--family", choices=families, default="gaussian", help="of the response")
    parser.add_argument("--truth", choices=TRUTHS, default="simulation", help="the true β and g")
    parser.add_argument("--rscript", nargs="?", const="Rscript", help="also run mgcv, in this R")
    parser.add_argument("--other-terms", action="store_true", help="only test other useless terms")
    arguments = cli.parse(parser)

    runs = [draw_run(run, arguments) for run in range(arguments.runs)]
    if arguments.other_terms:
        cli.print_table(
            f"Useless terms, {arguments.runs} runs", list(other_levels(runs, arguments.family))
        )
        return
    columns = {"semifunc": percentages(our_inferences(runs, arguments.family), runs, arguments)}
    if arguments.rscript:
        try:
            inferences = mgcv_inferences(runs, arguments.family, arguments.rscript)
            columns["mgcv"] = percentages(inferences, runs, arguments)
        except WorkerError as error:
            cli.report_failure("mgcv", error)
    cli.print_table(
        f"{arguments.family}, {arguments.truth}, n = {arguments.n}, {arguments.runs} runs",
        pd.DataFrame(columns).reset_index(names="%").to_dict("records"),
    )


if __name__ == "__main__":
    main()
