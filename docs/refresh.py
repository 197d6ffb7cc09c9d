"""Run the code of the README and the manual, and rewrite their printed output and figures.

    python docs/refresh.py [PAGE ...]

A page's Python blocks run in order, in one namespace and a temporary folder. A `text` block right
after one holds what it prints. PNG files that a page saves go to docs/figures.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

from semifunc import SemifuncWarning

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?", re.M | re.S
)


def run_page(page: Path, folder: Path) -> str:
    """The page's text, with the output that its code gives now."""
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        lines_before = "\n" * text.count("\n", 0, block.start("code"))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(lines_before + block["code"], page, "exec"), namespace)
        plt.close("all")
        if block["output"] is None:
            return block[0]
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return f"{text[block.start() : block.start('output')]}{output}```\n"

    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("error", SemifuncWarning)
        return BLOCK.sub(run, text)


def main(names: list[str]) -> None:
    plt.switch_backend("Agg")
    for page in [Path(name).resolve() for name in names] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(run_page(page, Path(folder)), encoding="utf-8")
            for figure in Path(folder).glob("*.png"):
                shutil.copy(figure, DOCS / "figures")


if __name__ == "__main__":
    main(sys.argv[1:])
