"""Fit parquet files that are five times the memory of the Dask workers that read them.

The simulation is written to a temporary folder until it is that large on disk (6 GB with the
defaults), then fitted on a cluster of local processes that listens on loopback only.
"""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

import semifunc
from benchmarks import cli, scenarios
from semifunc.datasets import simulate


def write_parquet(folder, least_bytes, partition_rows, rng):
    """Return the number of rows and of bytes written."""
    rows = size = 0
    while size < least_bytes:
        path = folder / f"from_row_{rows:012}.parquet"
        part = simulate(partition_rows, seed=rng).drop(columns=["signal", "true_f", "true_g"])
        part.to_parquet(path, compression=None, use_dictionary=False)  # noise does not compress
        rows, size = rows + partition_rows, size + path.stat().st_size
    return rows, size


def timed_fit(folder, workers, worker_bytes):
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=worker_bytes,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        start = time.perf_counter()
        results = semifunc.sflm(scenarios.FORMULA, dd.read_parquet(folder))
        return results, time.perf_counter() - start


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--workers", type=cli.count, default=2, help="processes")
    parser.add_argument("--worker-mb", type=cli.count, default=600, help="each one's memory limit")
    parser.add_argument("--factor", type=float, default=5, help="data / the workers' total memory")
    parser.add_argument("--partition-rows", type=cli.count, default=20_000, help="rows in a file")
    parser.add_argument("--temp", type=Path, help="where to make the temporary folder")
    arguments = cli.parse(parser)

    rng = np.random.default_rng(0)
    worker_bytes = arguments.worker_mb * 10**6
    memory = arguments.workers * worker_bytes
    with tempfile.TemporaryDirectory(dir=arguments.temp) as name:
        folder = Path(name)
        rows, size = write_parquet(folder, arguments.factor * memory, arguments.partition_rows, rng)
        results, seconds = timed_fit(folder, arguments.workers, worker_bytes)
    row = {
        "rows written": rows,
        "rows fitted": results.nobs,
        "parquet GB": size / 1e9,
        "workers' GB": memory / 1e9,
        "seconds": seconds,
        "error": scenarios.prediction_error(results, simulate(10_000, seed=rng)),
    }
    cli.print_table(f"{scenarios.FORMULA} on {arguments.workers} Dask worker(s)", [row])


if __name__ == "__main__":
    main()
