"""statsmodels' tools, other tables, imports, extras and progress."""

import subprocess
import sys

import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from samples import KINDS, close, fitted, matrix, sample, wide
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats.anova import anova_lm

from semifunc import SemifuncError, compare, cross_validate, progress, sflm


def test_summary_col_and_anova():
    ours, theirs = (
        [fit(formula, sample()) for formula in ("y ~ z", "y ~ z + g + w")]
        for fit in (sflm, lambda *args: smf.ols(*args).fit())
    )
    assert str(summary_col(ours, stars=True)) == str(summary_col(theirs, stars=True))
    close(anova_lm(*ours).iloc[1], anova_lm(*theirs).iloc[1])
    assert anova_lm(ours[0], fitted("spline"))["Pr(>F)"][1] < 1e-10
    assert "Intercept" in str(summary_col([fitted("spline"), fitted("by")]))


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("lists", [False, True])
def test_other_tables(library, lists):
    frame = sample().assign(x=matrix(sample()).tolist()) if lists else wide(sample())
    table = library(frame.to_dict("list"))
    results = sflm(f"y ~ {KINDS['by']}", table)
    close(results.predict(table), fitted("by").fittedvalues)
    close(cross_validate("y ~ f(x)", table, 2).rmse, cross_validate("y ~ f(x)", frame, 2).rmse)


def test_polars_nulls_arrays_and_categories():
    data = sample()
    table = pl.DataFrame({"y": data.y.tolist(), "g": data.g.tolist(), "x": matrix(data)})
    table = table.with_columns(
        pl.col("g").cast(pl.Categorical), y=pl.when(pl.int_range(120) > 0).then("y")
    )
    close(sflm("y ~ f(x) + g", table).fittedvalues, sflm("y ~ f(x) + g", data[1:]).fittedvalues)
    with pytest.raises(SemifuncError, match="LazyFrame"):
        sflm("y ~ f(x)", table.lazy())


def test_fit_from_habit():
    with pytest.raises(SemifuncError, match=r"leave out \.fit"):
        fitted("spline").fit()


def test_imports_are_lazy():
    script = """
import sys, semifunc
semifunc.sflm("y ~ f(x) + s(z)", semifunc.datasets.simulate(50, seed=0)).summary()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "sklearn", "dask", "statsmodels.api", "pywt"} & set(loaded)


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("pywt", "wavelet", lambda: sflm("y ~ proj(x, basis='wavelet')", sample())),
        ("pyarrow", "arrow", lambda: sflm("y ~ z", pl.DataFrame({"y": [1.0], "z": [1.0]}))),
        ("sklearn", "sklearn", lambda: __import__("semifunc.sklearn")),
    ],
)
def test_missing_extra_says_how_to_install_it(module, extra, use, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "semifunc.sklearn", raising=False)
    with pytest.raises(SemifuncError, match=rf"pip install \"semifunc\[{extra}\]\"") as caught:
        use()
    assert isinstance(caught.value, ImportError)


@pytest.mark.parametrize(
    ("work", "title"),
    [
        (lambda: sflm("y ~ f(x) + s(z)", sample()), "Fitting"),
        (lambda: cross_validate("y ~ f(x)", sample()), "Cross-validating"),
        (lambda: compare(["y ~ z", "y ~ f(x)"], sample()), "Comparing"),
    ],
)
def test_progress_shows_only_on_long_work(work, title, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    work()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    work()
    assert capsys.readouterr() == ("", ""), "stderr is no terminal"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        work()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work()
    out, err = capsys.readouterr()
    assert not out
    assert title in err and "step" not in err
    assert title == "Fitting" or "Fitting" not in err


def test_sklearn_module_loads_on_first_use():
    code = "import semifunc; print(semifunc.sklearn.SFLMRegressor.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "SFLMRegressor\n"
