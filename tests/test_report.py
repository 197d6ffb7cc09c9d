"""Summaries and figures."""

import io
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import KINDS, close, fitted, matrix, sample, with_curves

from semifunc import datasets, families, sflm

PROBIT = families.Binomial(link="Probit")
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


@pytest.mark.parametrize("band", [{"alpha": 0.2, "simultaneous": True}, {"conditional": True}])
def test_callers_axes_show_the_component_and_its_band(band):
    results, (figure, axes) = fitted("spline"), plt.subplots(1, 2)
    assert results.plot_components(["s(z)", "f(x)"], axes, **band) is figure
    for ax, label in zip(axes, ["s(z)", "f(x)"]):
        expected = results.component(label, **band)
        close(ax.lines[0].get_xydata(), expected.iloc[:, :2])
        edges = ax.collections[0].get_paths()[0].vertices[:, 1]
        close([edges.min(), edges.max()], [expected.lower.min(), expected.upper.max()])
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
    assert ("Q-Q" in quantiles.get_title()) == (family != "binomial")
    assert family == "binomial" or 0.8 < quantiles.lines[0].get_ydata().std() < 1.25


def test_quantile_plot_of_small_counts_is_straight_under_the_true_model():
    rng, data = np.random.default_rng(0), sample(2000)
    counts = rng.poisson(np.exp(2 * data.z - 2))

    def departure(response):
        results = sflm("k ~ z", data.assign(k=response), family="poisson")
        points = results.plot_diagnostics().axes[1].lines[0]
        return np.mean(np.abs(points.get_ydata() - points.get_xdata()))

    assert departure(counts) < 0.04 < 0.08 < departure(3 * counts)


@pytest.mark.parametrize("family", ["gamma", "tweedie", "t"])
def test_quantile_plot_is_in_the_residuals_own_units(family):
    data = sample(600).eval("amount = 100 * amount")
    points = sflm("amount ~ s(signal)", data, family=family).plot_diagnostics().axes[1].lines[0]
    assert 0.85 < np.polyfit(points.get_xdata(), points.get_ydata(), 1)[0] < 1.15


def test_binned_residuals_leave_their_band_only_under_a_wrong_model():
    data = sample(2500)
    data["hit"] = np.random.default_rng(0).logistic(size=2500) < 8 * (data.z - 0.3) ** 2 - 2

    def outside(terms):
        ax = sflm(f"hit ~ {terms}", data, family="binomial").plot_diagnostics().axes[1]
        places, means = ax.lines[0].get_xydata().T
        return np.mean(np.abs(means) > 2 * np.sqrt(places * (1 - places) / 50))

    assert outside("z + I(z**2)") <= 0.1 and outside("z") > 0.2


@pytest.mark.parametrize(
    ("terms", "groups", "title"),
    [("z + re(id)", None, "Spread"), ("z + C(id)", "id", "Spread"), ("z + g", "id", "r = 0.9")],
)
def test_groups_panel_shows_no_correlation_that_the_fit_itself_made(terms, groups, title):
    rng, pair = np.random.default_rng(0), np.arange(120) // 2
    data = sample().assign(id=pair, y=4 * rng.normal(size=60)[pair] + rng.normal(size=120))
    ax = sflm(f"y ~ {terms}", data, groups=groups).plot_diagnostics().axes[4]
    assert title in ax.get_title()
    assert (abs(np.corrcoef(ax.lines[0].get_xydata().T)[0, 1]) < 0.1) == (title == "Spread")


def test_autocorrelation_band_allows_for_each_series_own_level():
    rng, (subject, visit) = np.random.default_rng(0), np.divmod(np.arange(1200), 4)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(30 * visit, "D")
    y = 3 * rng.normal(size=300)[subject] + rng.normal(size=1200)
    results = sflm("y ~ s(date) + re(id)", {"y": y, "date": dates, "id": subject})
    (ax,) = (ax for ax in results.plot_diagnostics().axes if "time order" in ax.get_title())
    band, first_lag = ax.patches[0], ax.collections[0].get_segments()[0][1, 1]
    heights = ax.transData.inverted().transform(band.get_window_extent())[:, 1]
    assert heights.min() < first_lag < heights.max() < -0.2


def filled_corners(ax):
    return np.vstack([path.vertices for path in ax.collections[0].get_paths()])


def test_a_surface_is_blank_where_no_stay_reaches():
    days = np.arange(1.0, 61)
    data, stays = sample(200, grid=days), np.arange(200) % 58 + 3
    values = np.where(days <= stays[:, None], matrix(data), np.nan)
    data = with_curves(data, values, days).assign(n=stays)
    ax = sflm("y ~ f(x, gaps='outside', along=n)", data).plot_components().axes[0]
    t, n = filled_corners(ax).T
    assert -1 < (t - n).max() < 1.2  # one cell of the map


def test_a_term_selected_away_is_drawn_as_zero():
    data = sample(300).assign(u=np.random.default_rng(3).random(300))
    formula = "y ~ f(x) + s(z) + s(w) + te(v, weight) + s(u)"
    results = sflm(formula, data, select=True, method="reml")
    surface, line = results.plot_components(["te(v, weight)", "s(u)"]).axes
    assert "shrunk to zero" in surface.get_title() and not surface.collections
    assert "shrunk to zero" in line.get_title() and list(line.get_yticks()) == [0]


def test_levels_of_one_term_share_their_scale():
    data = sample(300)
    data["y"] *= data.g.map({"a": 1, "b": 5, "c": 0.2}).astype(float)
    results = sflm("y ~ f(x, by=g) + s(v, by=g) + te(z, w, by=g)", data)
    axes = results.plot_components().axes
    curves, smooths = ({ax.get_ylim() for ax in axes[n : n + 3]} for n in (0, 3))
    assert len(curves) == len(smooths) == 1 and curves != smooths
    assert max(curves)[1] > results.component("f(x):g[b]")["upper"].max()
    assert len({tuple(ax.collections[0].levels) for ax in axes[6:9]}) == 1


@pytest.mark.parametrize("hours", [np.arange(24.0), np.arange(1, 49) / 2])
def test_a_cycle_is_drawn_whole(hours):
    data = sample(grid=hours).assign(hour=np.resize(hours, 120))
    for ax in sflm("y ~ f(x, period=24) + s(hour, period=24)", data).plot_components().axes:
        (first, start), (last, end) = ax.lines[0].get_xydata()[[0, -1]]
        assert (first, last) == (0, 24) and start == pytest.approx(end)
    surfaces = sflm("y ~ af(x, period=24) + te(hour, z, period=[24, None])", data)
    for ax in surfaces.plot_components().axes[:2]:
        close([filled_corners(ax)[:, 0].min(), filled_corners(ax)[:, 0].max()], [0, 24])


def test_the_axis_of_a_curve_says_what_it_measures():
    def label(headers, options=""):
        data = pd.DataFrame(matrix(sample()), columns=headers).assign(y=sample().y)
        return sflm(f"y ~ f(x{options})", data).plot_components().axes[0].get_xlabel()

    assert label([f"x_{n}nm" for n in range(21)]) == "t (nm)"
    assert label([f"x_{n:02}:00" for n in range(21)]) == "time (hours)"
    assert label([f"x_2024-01-{n + 1:02}" for n in range(21)]) == "date"
    assert label([f"x_{n}" for n in range(21)], ", gaps='stretch'") == "share of the observed span"


def header(results):
    return " ".join(str(results.summary()).split("\n\n")[0].split())


def test_cox_summary_has_the_concordance_of_all_pairs():
    data = sample()
    results = sflm("Surv(amount, event) ~ f(x) + z", data)
    times, risks = data.amount.to_numpy(), results.fittedvalues.to_numpy()
    known = (times[:, None] < times) & (data.event.to_numpy() == 1)[:, None]
    assert f"Concordance: {np.mean((risks[:, None] > risks)[known]):.4f}" in header(results)
    assert not re.search("GCV|Scale", header(results))


@pytest.mark.parametrize(
    ("response", "family", "name"),
    [("event", "binomial", "OR"), ("counts", "poisson", "RR"), ("event", PROBIT, None)],
)
def test_ratios_in_the_summary(response, family, name):
    results = sflm(f"{response} ~ z", sample(), family=family)
    table = results.summary().tables[1]
    assert table.headers[7:8] == [name] * bool(name)
    if name:
        expected = np.exp([results.params["z"], *results.conf_int().loc["z"]])
        close(np.array(table.rows[1][7:], float), expected, 1e-3)
        assert table.rows[0][7:] == ["-"] * 3


@pytest.mark.parametrize(
    ("terms", "method"),
    [
        ("z + re(subject)", "REML"),
        ("s(z) + re(subject)", "GCV; REML for re()"),
        ("s(z, lam=1) + offset(v)", "given penalties"),
        ("z", "no penalty"),
    ],
)
def test_the_summary_names_what_chose_the_penalties(terms, method):
    assert f"Method: {method} Total" in header(sflm(f"y ~ {terms}", sample()))
