"""Hand tables to a worker in another process, and read its answer.

A job is a folder. job.json holds the options and the names of the columns; each table is a
file of doubles, one column after another, which R and NumPy both read without parsing.
The worker writes answer.json.
"""

import json
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class WorkerError(RuntimeError):
    """A worker could not be started, or did not finish."""


def write_job(folder, tables, **options):
    """Write `tables`, a dictionary of DataFrames that have the same columns."""
    for name, table in tables.items():
        with (folder / f"{name}.bin").open("wb") as file:
            for _, column in table.items():
                column.to_numpy(dtype=float).tofile(file)
    columns = list(next(iter(tables.values())))
    (folder / "job.json").write_text(json.dumps({"columns": columns, **options}))


def run_worker(command, folder):
    """Run `command` from the project's root with the job's folder as its last argument."""
    program = shutil.which(command[0])
    if program is None:
        raise WorkerError(f"{command[0]} was not found; see benchmarks/README.md")
    process = subprocess.run(
        [Path(program).absolute(), *command[1:], folder], cwd=ROOT, capture_output=True, text=True
    )
    if process.returncode:
        last_lines = " | ".join(process.stderr.strip().splitlines()[-2:])
        raise WorkerError(f"exit status {process.returncode}: {last_lines}")
    return json.loads((folder / "answer.json").read_text())
