"""The default fit's error on the simulation, from a few rows to many.

The error is the mean squared distance of the prediction from the noiseless signal on new rows.
The worst run shows whether a small sample ever makes the fit blow up.
"""

import pandas as pd

from benchmarks import cli, scenarios


def summarise(n, runs):
    fits = scenarios.repeated_fits(scenarios.FORMULA, n, runs)
    errors = pd.Series([scenarios.prediction_error(results, new) for results, _, new in fits])
    return {
        "n": n,
        "mean": errors.mean(),
        "its standard error": errors.sem(),
        "median": errors.median(),
        "worst": errors.max(),
    }


def main():
    parser = cli.new_parser(__doc__)
    sizes = [50, 200, 20_000]
    parser.add_argument("--sizes", type=cli.count, nargs="+", default=sizes, help="rows")
    parser.add_argument("--runs", type=cli.count, default=100, help="draws of each size")
    arguments = cli.parse(parser)
    rows = [summarise(n, arguments.runs) for n in arguments.sizes]
    cli.print_table(f"Error of {scenarios.FORMULA} over {arguments.runs} runs", rows)


if __name__ == "__main__":
    main()
