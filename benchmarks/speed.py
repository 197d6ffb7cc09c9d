"""Time, memory and error of sflm() with the band of β, beside its peers' fits, on the simulation.

Our fit is also timed alone, and with its summary in place of the band.

Each contender has its own process and the same rows. After a warm-up on a few rows, one fit
gives the peak resident memory above what the data take, and the best of several more gives
the time. The error is the mean squared distance from the true linear predictor on new rows.

pfr runs with its defaults. bam and gamfit get the curves projected on 30 splines, the
projection timed too, and whittaker gets 30 P-splines a term; the three start from bare arrays.
"crossproduct" is one X.T @ X of the curves.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import cli, scenarios
from benchmarks.processes import WorkerError, run_worker, write_job
from benchmarks.timing import MOST_REPEATS

PEERS = ("pfr", "bam", "whittaker", "gamfit", "crossproduct")
BASIS_SIZE = 30
WARM_UP_ROWS = 100
NEW_ROWS = 5000


class Case(NamedTuple):
    formula: str
    family: str | None
    peers: tuple[str, ...]


CASES = {
    "default": Case(scenarios.FORMULA, None, PEERS),
    "surface": Case("y ~ f(x) + s(z1, z2)", None, ("pfr",)),
    "binomial": Case(scenarios.FORMULA, "binomial", ("pfr",)),
}


def draw(case, n, rng):
    data = scenarios.draw(n, rng)
    if case == "surface":
        return scenarios.with_surface(data, rng)
    return scenarios.with_family(data, rng, CASES[case].family or "gaussian")


def command(contender, arguments):
    if contender in ("pfr", "bam"):
        return [arguments.rscript, "benchmarks/workers/speed.R", contender]
    python = arguments.peer_python if contender in ("whittaker", "gamfit") else sys.executable
    return [python, "-m", "benchmarks.workers.speed", contender]


def race(case, n, seed, arguments):
    """A row of the table for each contender, ours first."""
    rng = np.random.default_rng([seed, n])
    new = draw(case, NEW_ROWS, rng)
    peers = [
        peer
        for peer in arguments.peers
        if peer in CASES[case].peers and (peer != "pfr" or n <= arguments.pfr_limit)
    ]
    our_seconds = np.nan
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(
            folder,
            {"new": new, "train": draw(case, n, rng), "warm_up": draw(case, WARM_UP_ROWS, rng)},
            case=case,
            formula=CASES[case].formula,
            family=CASES[case].family,
            grid=scenarios.GRID.tolist(),
            basis_size=BASIS_SIZE,
            budget=arguments.budget,
            least_repeats=arguments.repeats,
            most_repeats=MOST_REPEATS,
        )
        for contender in cli.progress(
            ["semifunc", "fit alone", "with summary", *peers], f"{case}, n = {n}"
        ):
            row = {"n": n, "contender": contender}
            try:
                answer = run_worker(command(contender, arguments), folder)
            except WorkerError as error:
                cli.report_failure(f"{contender} at n = {n}", error)
                yield row
                continue
            if contender == "semifunc":
                our_seconds = answer["seconds"]
            predictions, extra_bytes = answer["predictions"], answer["bytes"]
            yield row | {
                "ms": 1000 * answer["seconds"],
                "time / ours": answer["seconds"] / our_seconds,
                "extra MB": extra_bytes and extra_bytes / 1e6,
                "error": predictions and scenarios.mean_square(predictions - new["signal"]),
            }


def over_draws(case, n, arguments):
    """The median time and the mean error of each contender."""
    rows = [row for seed in range(arguments.draws) for row in race(case, n, seed, arguments)]
    columns = {"ms": "median", "time / ours": "median", "extra MB": "max", "error": "mean"}
    table = pd.DataFrame(rows, columns=["n", "contender", *columns])
    table = table.astype(dict.fromkeys(columns, float)).groupby(["n", "contender"], sort=False)
    return table.agg(columns).reset_index().to_dict("records")


def main():
    parser = cli.new_parser(__doc__)
    sizes = [200, 2000, 20_000, 200_000, 1_000_000]
    parser.add_argument("--sizes", type=cli.count, nargs="+", default=sizes, help="rows")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="whom to run")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["default"], help="models")
    parser.add_argument("--pfr-limit", type=cli.count, default=20_000, help="most rows for pfr")
    parser.add_argument("--repeats", type=cli.count, default=3, help="fewest timed fits")
    parser.add_argument("--budget", type=float, default=2.0, help="seconds for further repeats")
    parser.add_argument("--draws", type=cli.count, default=1, help="data sets of each size")
    parser.add_argument("--rscript", default="Rscript", help="R with refund, mgcv and jsonlite")
    parser.add_argument("--peer-python", default="python", help="Python with whittaker and gamfit")
    arguments = cli.parse(parser)
    for case in arguments.cases:
        rows = [row for n in arguments.sizes for row in over_draws(case, n, arguments)]
        cli.print_table(f"{case}: {CASES[case].formula}, {arguments.threads} thread(s)", rows)


if __name__ == "__main__":
    main()
