"""Tables as people save them, and the slips that people make with them."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import sample

from semifunc import SemifuncError, SemifuncWarning, curves, sflm

DATA = sample(60)
DATES = pd.Series(pd.date_range("2024-01-01", periods=60, freq="5D"))
VALUES = np.random.default_rng(0).normal(size=(60, 48)).cumsum(axis=1)
CLOCK = [f"{half // 2 % 24:02}:{half % 2 * 30:02}" for half in range(1, 49)]


def wide(headers):
    return pd.DataFrame(VALUES, columns=headers).assign(y=VALUES[:, 9] + DATA["y"].to_numpy())


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_as_text_in_a_smooth(style):
    dated = DATA.assign(day=DATES.to_numpy())
    text = DATA.assign(day=DATES.dt.strftime(style).to_numpy())
    expected, results = sflm("y ~ s(day)", dated), sflm("y ~ s(day)", text)
    assert np.allclose(results.predict(dated), expected.predict(text))
    at = results.component("s(day)", at="2024-03-01")["day"]
    assert at.tolist() == [pd.Timestamp("2024-03-01")]


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["01/02/2024"], "ambiguous"),
        (["13/13/2024"], "13/13/2024"),
        (["2024-01-02", "2024-01-03", "n.d."], "'n.d.'"),
        (["12:30"], "held dates"),
        ([3.0], "held dates"),
    ],
)
def test_new_dates_are_never_guessed(days, message):
    results = sflm("y ~ s(day)", DATA.assign(day=DATES.to_numpy()))
    with pytest.raises(SemifuncError, match=message):
        results.predict({"day": days})


def test_times_of_day_as_text_in_options():
    data = wide([f"x_{number}" for number in range(48)])
    times = ["24:00" if time == "00:00" else time for time in CLOCK]
    formula = "y ~ f(x, grid=times, domain=('03:00', '18:00'))"
    results = sflm(formula, data, variables={"times": times})
    assert "03:00 to 18:00, 31 points" in str(results.summary())
    assert results.component("f(x)", at=["06:00", "12:30"])["t"].tolist() == [6, 12.5]
    assert np.allclose(results.predict(data), results.fittedvalues)


def test_times_of_day_without_colons():
    digits = [time.replace(":", "") for time in CLOCK]
    expected = curves(pd.DataFrame(VALUES, columns=CLOCK))
    for headers in digits, list(map(int, digits)):
        assert curves(pd.DataFrame(VALUES, columns=headers)).equals(expected)
    summary = sflm("y ~ f(x)", wide([f"x_{time}" for time in digits])).summary()
    assert "00:30 to 24:00, 48 points" in str(summary)


@pytest.mark.parametrize("step", [1, 10, 50])
def test_even_numbers_are_not_times(step):
    summary = sflm("y ~ f(x)", wide([f"x_{step * number:04}" for number in range(48)])).summary()
    assert f"0 to {47 * step}, 48 points" in str(summary)


@pytest.mark.parametrize("stray", ["X_7", "x7", "x 7"])
def test_a_misspelt_header_is_not_skipped(stray):
    data = wide([f"x_{number}" for number in range(48)]).rename(columns={"x_7": stray})
    with pytest.raises(SemifuncError, match=f"'{stray}' fills a gap"):
        sflm("y ~ f(x)", data)


@pytest.mark.parametrize("other", ["café ", "Café", "café.", "cafe\N{COMBINING ACUTE ACCENT}"])
def test_two_spellings_of_a_level(other):
    with pytest.warns(SemifuncWarning, match="spell them alike"):
        sflm("y ~ g", DATA.assign(g=["café", "tea", other] * 20))


@pytest.mark.filterwarnings("error")
def test_genotypes_are_not_spellings():
    assert len(sflm("y ~ g", DATA.assign(g=["AA", "Aa", "aa"] * 20)).params) == 3


def test_one_row_as_a_dict():
    data = wide([f"x_{number}" for number in range(48)])
    results = sflm("y ~ f(x)", data)
    assert np.allclose(results.predict(data.iloc[0].to_dict()), results.fittedvalues.iloc[0])


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ s(z)", DATA.set_index("z"), "reset_index"),
        ("y ~ z", pd.read_csv(io.StringIO("y;z\n1;2")), "sep="),
        ("y ~ z", pd.read_csv(io.StringIO("Trial 4,,\ny,z,w\n1,2,3")), "skiprows="),
        ("y ~ z", "table.csv", "read_csv"),
        ("y ~ f(x)", VALUES, "dict"),
        ("y ~ f(z)", DATA, "curves_from_long"),
        ("y ~ s(z)", DATA.assign(z="55.0%"), "Remove the unit"),
        ("y ~ z", DATA.assign(y="$1,790.41"), "Remove the unit"),
        ("y ~ z", DATA.assign(y="2024-01-31"), "Times are not numbers"),
        ("y ~ s(z)", DATA.assign(z="(0.7)"), "minus sign"),
        ("y ~ s(z)", DATA.assign(z="0.7-"), "minus sign"),
        ("y ~ s(g)", DATA, r"re\(\)"),
        ("g ~ z", DATA, "binomial"),
        ("x ~ z", DATA, "response must be one number"),
        ("y ~ z + y", DATA, "also be a predictor"),
        ("y ~ s(z, y)", DATA, "also be a predictor"),
        ("y ~ factor(g)", DATA, "'C'"),
        ("yield ~ z", DATA, r'Q\("yield"\)'),
        ("y ~ fat-free", DATA.rename(columns={"z": "fat-free"}), r'Q\("fat-free"\)'),
    ],
)
def test_slips_name_their_remedy(formula, data, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(formula, data)


def test_latex_spells_scientific_names():
    latex = sflm("y ~ g", DATA.assign(g=["a", "Δδ CO₂ ≥ 5 μg"] * 30)).summary().as_latex()
    assert latex.isascii()
    assert r"$\Delta$$\delta$ CO$_2$ $\ge$ 5 $\mu$g" in latex


@pytest.mark.parametrize(("backend", "stays_open"), [("inline", False), ("widget", True)])
def test_a_notebook_shows_a_figure_once(backend, stays_open, monkeypatch):
    figure = sflm("y ~ s(z)", DATA).plot_components()
    assert plt.get_fignums() == [figure.number]
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    figure._repr_mimebundle_(include=None, exclude=None)
    assert bool(plt.get_fignums()) == stays_open
