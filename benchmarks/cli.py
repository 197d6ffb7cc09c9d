"""What the scripts share on the command line: options, threads, progress and tables."""

import argparse
import math
import os
import sys

from tabulate import tabulate
from threadpoolctl import threadpool_limits
from tqdm import tqdm

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",  # gamfit is written in Rust
)


class _Help(argparse.ArgumentDefaultsHelpFormatter, argparse.RawDescriptionHelpFormatter):
    pass


def new_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=_Help)
    parser.add_argument("--threads", type=count, default=1, help="BLAS threads, for all alike")
    return parser


def parse(parser):
    """Read the command line, and limit the threads of this process and of those it starts."""
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(arguments.threads)))
    threadpool_limits(arguments.threads)
    return arguments


def count(text):
    """An argparse type: a positive integer."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def progress(items, description):
    return tqdm(items, description, leave=False, disable=None)


def report_failure(what, error):
    tqdm.write(f"{what} failed: {type(error).__name__}: {error}", file=sys.stderr)


def print_table(title, rows):
    """Print dictionaries as the rows of a Markdown table, to three significant digits."""
    cells = [{header: _format(value) for header, value in row.items()} for row in rows]
    table = tabulate(cells, "keys", "github", disable_numparse=True)
    print(f"### {title}\n\n{table}\n", flush=True)


def _format(value):
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
