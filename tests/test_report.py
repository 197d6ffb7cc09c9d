"""Summaries and figures."""

import io
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import KINDS, close, fitted, sample

from semifunc import datasets, sflm

AWKWARD = ["<b>&", "a|b*c", "50%_$x^$", "{#}\\~", "two\nlines", "007"]


def awkward():
    data = sample(150).assign(g=np.resize(AWKWARD, 150)).rename(columns={"z": "$a_$ <i>|"})
    return sflm("y ~ g + s(Q('$a_$ <i>|')) + f(x, label='$_$ & 1e5') + re(g)", data)


def test_tecator():
    results = sflm("fat ~ f(absorbance) + s(water, protein)", datasets.load_tecator())
    text = " ".join(str(results.summary()).split())
    assert results.rsquared > 0.99
    shown = ["Rows used: 215", "Method: GCV", "Converged: yes", "850 to 1050, 100 points"]
    shown += [f"{results.rsquared:.4f}", f"s(water, protein) {results.edf.iloc[1]:.2f}"]
    assert [part for part in shown if part not in text] == []


@pytest.mark.parametrize("terms", [*KINDS.values(), "1", "s(z) - 1"])
def test_every_format_has_every_term(terms):
    results = sflm(f"y ~ {terms}", sample(60))
    summary = results.summary()
    assert str(summary) == repr(summary) == summary.as_text()
    assert summary._repr_html_() == summary.as_html()
    for text in summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_markdown():
        assert all(f"{edf:.2f}" in text for edf in [*results.edf, results.edf_total])


def test_html_escapes_the_users_text():
    page = ElementTree.fromstring(awkward().summary().as_html())
    assert not {"b", "i"} & {element.tag for element in page.iter()}
    cells = {cell.text.strip() for cell in page.iter("td")}
    assert {"g[T.<b>&]", "$_$ & 1e5", "g[T.two lines]"} <= cells


def test_markdown_tables_keep_their_columns():
    blocks = awkward().summary().as_markdown().split("\n\n")
    tables = [block.splitlines() for block in blocks if block.startswith("|")]
    assert [{len(re.findall(r"(?<!\\)\|", row)) for row in rows} for rows in tables] == [
        {5},
        {8},
        {8},
    ]
    assert "<b>" not in "".join(blocks)


def test_latex_has_no_bare_special_characters():
    text = awkward().summary().as_latex()
    rows = [line for line in text.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {3, 6}
    assert not re.search(r"(?<!\\)[%$#_^~<>|]", text.replace(r"$\beta$", ""))


def test_awkward_text_is_drawn():
    results = awkward()
    figure = results.plot_components(partial_residuals=True)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert figure.axes[0].get_xlabel() == "$a_$ <i>|"
    assert {label.get_text() for label in figure.axes[2].get_xticklabels()} == set(AWKWARD)


@pytest.mark.parametrize("kind", KINDS)
def test_every_term_has_a_panel(kind, monkeypatch):
    monkeypatch.delattr(plt, "show")
    results, settings = fitted(kind), dict(plt.rcParams)
    figure = results.plot_components(partial_residuals=True)
    figure.draw_without_rendering()
    for label in results.edf.index:
        panels = [ax for ax in figure.axes if ax.get_title().startswith(label)]
        assert len(panels) == (3 if label == "s(z, w, v)" else 1)
        assert all(ax.get_xlabel() and ax.get_ylabel() and ax.collections for ax in panels)
    assert dict(plt.rcParams) == settings


def test_callers_axes_show_the_component_and_its_band():
    results, (figure, axes) = fitted("spline"), plt.subplots(1, 2)
    assert results.plot_components(["s(z)", "f(x)"], axes, alpha=0.2, simultaneous=True) is figure
    for ax, label in zip(axes, ["s(z)", "f(x)"]):
        expected = results.component(label, alpha=0.2, simultaneous=True)
        close(ax.lines[0].get_xydata(), expected.iloc[:, :2])
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        close([band.min(), band.max()], [expected.lower.min(), expected.upper.max()])
    assert plt.get_fignums() == [figure.number]


def test_partial_residuals():
    results = fitted("spline")
    points = results.plot_components("s(z)", partial_residuals=True).axes[0].lines[0]
    close(points.get_xdata(), sample().z)
    close(points.get_ydata(), results.predict_terms()["s(z)"] + results.resid)


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", None), ("event", "binomial"), ("counts", "poisson"), ("amount", "gamma")],
)
def test_diagnostics(response, family):
    data = sample()
    results = sflm(f"{response} ~ f(x) + s(z)", data, family=family)
    _, quantiles, agreement, leverage = results.plot_diagnostics().axes
    close(agreement.lines[0].get_xydata().T, [results.fittedvalues, data[response]])
    close(leverage.lines[0].get_xdata(), results.get_influence().hat_matrix_diag)
    assert 0.8 < quantiles.lines[0].get_ydata().std() < 1.25
