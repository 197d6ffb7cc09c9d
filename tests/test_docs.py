"""Every Python block of the README and the manual runs, and prints what the page shows."""

import math
import re
import runpy
from pathlib import Path

import pytest

from semifunc.families import Family
from semifunc.solver.criteria import Criterion
from semifunc.terms.base import Term
from semifunc.transforms.treatment import Transform

ROOT = Path(__file__).parents[1]
refresh = runpy.run_path(str(ROOT / "docs" / "refresh.py"))
NUMBER = re.compile(r"<?(-?\d+(?:\.\d*)?(?:e[-+]\d+)?)")


def words(output):
    """The output without its numbers, or the padding and rules that depend on their widths."""
    return re.sub(r"[-=]{2,}", "", NUMBER.sub(" # ", output)).split()


def agree(shown, printed):
    """Last digits differ between platforms, and a penalty on a flat criterion by much more."""
    if "e" in shown + printed:
        # A term that has vanished may have any large penalty.
        values = abs(float(shown)), abs(float(printed))
        return min(values) > 1e3 or max(values) <= 3 * min(values)
    last_digit = 10.0 ** -len(shown.partition(".")[2]) if "." in shown else 0.0
    return math.isclose(float(shown), float(printed), rel_tol=0.05, abs_tol=2.5 * last_digit)


@pytest.mark.parametrize("page", refresh["PAGES"], ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    for base in Criterion, Family, Term, Transform:  # a page defines one of each
        monkeypatch.setattr(base, "kinds", dict(base.kinds))
    text = page.read_text(encoding="utf-8")
    versions = text, refresh["run_page"](page, tmp_path)
    for before, after in zip(*map(refresh["BLOCK"].finditer, versions), strict=True):
        shown, printed = before["output"] or "", after["output"] or ""
        stale = f"Run python docs/refresh.py. The page shows\n{shown}but prints\n{printed}"
        assert words(shown) == words(printed), stale
        assert all(map(agree, NUMBER.findall(shown), NUMBER.findall(printed))), stale
    for figure in tmp_path.glob("*.png"):
        assert f"figures/{figure.name}" in text


def test_readme_shows_the_example_script():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert (ROOT / "docs" / "example.py").read_text(encoding="utf-8") in readme


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    linked = {ROOT / path for path in re.findall(r"\]\((docs/[^)#]+)", readme)}
    assert all(path.exists() for path in linked)
    assert set(ROOT.glob("docs/*.md")) - linked == {ROOT / "docs" / "index.md"}
