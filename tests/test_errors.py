"""Every mistake gets a `SemifuncError` that explains it, and every fit is finite."""

import numpy as np
import pandas as pd
import pytest
from samples import KINDS, fitted, inside, matrix, quietly, sample, with_curves

import semifunc
from semifunc import SFLM, SemifuncError, sflm

DATA = sample(60)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ f(xx)", "'x'"),
        ("y ~ s(wieght)", "'weight'"),
        ("y ~ np.log(wieght)", "'weight'"),
        ("yy ~ z", "'y'"),
        ("y ~ f(x, kernal='gaussian')", "'kernel'"),
        ("y ~ f(x, kernel='gausian')", "'gaussian'"),
        ("y ~ f(x, kernel=gaussian)", '"gaussian"'),
        ("y ~ prj(x)", "'proj'"),
        ("y ~ proj(x, basis='fourrier')", "'fourier'"),
        ("y ~ f(x):g", "by="),
        ("y ~ I(2 * f(x))", "of its own"),
        ("y ~ .", "Name each"),
        ("y ~ `z`", "Q"),
        ("y ~ z**2", r"I\(z\*\*2\)"),
        ("y ~ z^2", r"I\("),
        ("y ~ z + (1 | g)", r"re\("),
        ("y ~ x", r"f\(x\)"),
        ("y ~ f(z)", "curve"),
        ("y ~ f(x) + f(x, deriv=2)", "label"),
        ("y ~ f(x, bandwidth=1)", "kernel"),
        ("y ~ f(x, order=4)", "1 to 3"),
        ("y ~ f(x, lam=-1)", "positive"),
        ("y ~ f(x, gaps='skip')", "fill"),
        ("y ~ f(x, domain=(3, 4))", "domain"),
        ("y ~ s(z, deriv=1)", "deriv"),
        ("y ~ s(g)", "g"),
        ("y ~ s(z, w, period=1)", "one scalar"),
    ],
)
def test_mistakes_are_underlined(formula, message):
    with pytest.raises(SemifuncError, match=message) as caught:
        sflm(formula, DATA)
    assert formula in str(caught.value)
    assert str(caught.value).endswith("^")


@pytest.mark.parametrize(
    "formula",
    [
        *(None, 3, "", "y", "~ z", "y ~", "y ~ z ~ w", "y:z ~ w", "y ~ (z", "y ~ z)", "y ~ 'z"),
        *(
            "y ~ z +",
            "y ~ z w",
            "y ~ 2",
            "y ~ 0",
            "y ~ z $ w",
            "y ~ z\0",
            "1 ~ z",
            "x ~ z",
            "g ~ z",
        ),
        *("f(x) ~ z", "y ~ f()", "y ~ s()", "y ~ re()", "y ~ offset()", "y ~ f(x, x)", "y ~ f(1)"),
        *(
            "y ~ f(x, z)",
            "y ~ s(z, x, bandwidth=1)",
            "y ~ s(1)",
            "y ~ s(*z)",
            "y ~ s(z, **{})",
            "y ~ re(x)",
        ),
        *("y ~ re(g, subject)", "y ~ offset(g)", "y ~ offset(z, w)", "y ~ offset(z, lam=1)"),
        *("y ~ f(np.log(x))", "y ~ f(x, by=x)", "y ~ f(x, by=3)", "y ~ f(x, by=None)"),
        *("y ~ f(x, grid='a')", "y ~ f(x, grid=3)", "y ~ f(x, grid=[0] * 21)"),
        *("y ~ f(x, grid=[[1, 2], [3]])", "y ~ f(x, grid=[np.nan] * 21)", "y ~ f(x, grid={})"),
        *("y ~ f(x, domain=3)", "y ~ f(x, domain='ab')", "y ~ f(x, domain=[])"),
        *("y ~ f(x, domain=(0.5, 0.5))", "y ~ f(x, domain=(0, 1, 2))", "y ~ f(x, period=0)"),
        *("y ~ f(x, rank=0)", "y ~ f(x, rank=2.5)", "y ~ f(x, lam='a')", "y ~ f(x, lam={[]: 1})"),
        *("y ~ f(x, label=3)", "y ~ f(x, kernel=len)", "y ~ s(z, kernel=lambda a, b: a)"),
        *("y ~ s(z, kernel=lambda a, b: -np.exp(a @ b.T))", "y ~ s(bs(z, df=4))", "y ~ s(C(g))"),
        *("y ~ proj(x, basis='wavelet', wavelet='no')", "y ~ proj(x, dim=0)", "y ~ np.nothing(z)"),
        *(
            "y ~ C(g, Treatment('no'))",
            "y ~ C(g, levels=['a'])",
            "y ~ C(g, 3)",
            "y ~ C(g, levels=3)",
        ),
        *("y ~ C(g, [[1, 2]])", "y ~ Q('no')", "y ~ Q(z)", "y ~ np.log(g)", "y ~ np.sum(z)"),
        *("y ~ I(z[:5])", "y ~ bs(z)", "y ~ I(z + 1j)", "y ~ I([z, w])", "y ~ I(lambda: z)"),
        *("y ~ np.column_stack([g, g])", "y ~ I([[z], 1])", "y ~ s((z, w))", "bs(y, df=4) ~ z"),
        *("y ~ f(x, label='a') + s(z, label='a')", "y ~ v + s(z, label='v')"),
    ],
)
def test_malformed_formulas(formula):
    with pytest.raises(SemifuncError):
        sflm(formula, DATA)


@pytest.mark.parametrize(
    "options",
    [
        *({"method": value} for value in ("ml", 3)),
        *({"gamma": value} for value in (0, "a", np.nan)),
        *({"family": value} for value in ("poison", 3, object(), ["gamma"], "binomial", "gamma")),
        *({"weights": value} for value in ("no", "g", "x", "y", [1, 2], np.ones((60, 2)), {}, 3)),
        *({"weights": value} for value in (np.zeros(60), np.full(60, np.inf), DATA.weight[:5])),
        *({"data": value} for value in (None, 3, "a.csv", np.ones((9, 3)), DATA.y, [1], {"y": 1})),
        *({"data": value} for value in (DATA[:0], DATA[:2], DATA.assign(y=np.nan), pd.DataFrame())),
        {"data": pd.concat([DATA, DATA.z], axis=1)},
        {"data": DATA.assign(x=None)},
        {"family": "poisson"},
        {"scale": -1},
        {"missing": "none"},
        {"algorithm": "fast"},
        {"variables": 3, "formula": "y ~ np.exp(z)"},
        {"weight": "weight"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_arguments(options):
    with pytest.raises(SemifuncError):
        sflm(**{"formula": "y ~ f(x) + s(z)", "data": DATA, **options})


@pytest.mark.parametrize(
    "call",
    [
        "r.component('f(y)')",
        "r.component(None)",
        "r.component(['f(x)'])",
        "r.component('f(x)', 2.0)",
        "r.component('f(x)', 'a')",
        "r.component('f(x)', [])",
        "r.component('f(x)', [np.nan])",
        "r.component('f(x)', np.ones((2, 2)))",
        "r.component('f(x)', deriv=-1)",
        "r.component('s(z, w)', [0.5])",
        "r.component('s(z, w)', deriv=1)",
        "r.component('f(x)', alpha=5)",
        "r.component('f(x)', level=0.9)",
        "r.conf_int('a')",
        "r.summary(alpha=0)",
        "r.summary(alpha='a')",
        "r.summary().as_text(wide=True)",
        "r.t_test('nothing = 0')",
        "r.t_test([1, 2, 3])",
        "r.t_test(None)",
        "r.predict(3)",
        "r.predict(np.ones((3, 21)))",
        "r.predict(new.drop(columns='x'))",
        "r.predict(new.assign(x=1.0))",
        "r.predict(new.assign(z='a'))",
        "r.predict(new.assign(z=pd.Timestamp(0)))",
        "r.predict(exog=new)",
        "r.get_prediction(new, weights=-1)",
        "r.get_prediction(new, weights=[1, 2])",
        "r.get_prediction(new).summary_frame(alpha=2)",
        "r.get_prediction(new).summary_frame(level=2)",
        "r.get_influence().summary_frame(alpha=0.1)",
        "r.plot_components('no')",
        "r.plot_components(3)",
        "r.plot_components([])",
        "r.plot_components(axes=[1, 2])",
        "r.plot_diagnostics(axes=3)",
        "r.partial_residuals('f(x)')",
        "r.save(None)",
        "r.fit()",
        "semifunc.load(None)",
        "semifunc.load('model', functions=3)",
        "semifunc.cross_validate('y ~ z', new, cv=1)",
        "semifunc.cross_validate('y ~ z', new, cv='a')",
        "semifunc.cross_validate('y ~ z', new, cv=2.5)",
        "semifunc.cross_validate('y ~ z', new, cv=[])",
        "semifunc.cross_validate('y ~ z', new, cv=[([0, 1, 2], [99])])",
        "semifunc.cross_validate('y ~ z', new, groups='no')",
        "semifunc.cross_validate('y ~ z', new, folds=3)",
        "semifunc.compare([], new)",
        "semifunc.compare(3, new)",
        "semifunc.compare([['y ~ z']], new)",
        "semifunc.compare(['y ~ z', 'w ~ z'], new)",
        "SFLM.from_formula('y ~ z', new, method='reml')",
        "SFLM.from_formula('y ~ z', new).fit(methd='reml')",
    ],
)
def test_bad_calls(call):
    names = {"r": fitted("surface"), "new": inside(sample(20)), "semifunc": semifunc, "SFLM": SFLM}
    with pytest.raises(SemifuncError):
        eval(call, {"np": np, "pd": pd, **names})


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(z, rank='full')", "Leave rank out"),
        ("s(z, w, rank='full')", "Leave rank out"),
        ("s(x, rank='full')", "Leave rank out"),
        ("C(name)", r"re\("),
        ("f(x, by=name)", "level"),
        ("re(name)", "own level"),
        (" + ".join(f"I(z + {k})" for k in range(400)), "too long"),
        ("z + " * 10_000 + "z", "too long"),
        ("I(" + "z + " * 3000 + "z)", "too long"),
        ("I(" + "-" * 3000 + "z)", "too long"),
        ("(" * 200 + "z" + ")" * 200, "nested"),
        (" * ".join(f"I(z + {k})" for k in range(25)), "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_limits(terms, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(f"y ~ {terms}", sample(7000).assign(name=[f"n{row}" for row in range(7000)]))


def test_limit_of_the_representer():
    with pytest.raises(SemifuncError, match="subset"):
        sflm("y ~ f(x) + s(z)", sample(7000)).representer()


DEGENERATE = {
    "three rows": DATA[:3],
    "six rows": DATA[:6],
    "twelve rows": DATA[:12],
    "one row repeated": DATA.iloc[[0] * 30],
    "constant response": DATA.assign(y=2.0),
    "zero response": DATA.assign(y=0.0),
    "no noise": DATA.assign(y=DATA.z),
    "constant scalars": DATA.assign(z=1.0, w=0.0, v=0.0, g="a", subject=1),
    "two values": DATA.assign(z=DATA.z.round(), w=DATA.z.round()),
    "zero curves": with_curves(DATA, np.zeros((60, 21))),
    "two points": with_curves(DATA, matrix(DATA)[:, :2], [0, 1]),
    "outlier": DATA.assign(z=np.append(DATA.z[1:], 1e9)),
    "huge": with_curves(DATA, 1e60 * matrix(DATA)).assign(y=1e60 * DATA.y, z=1e30 * DATA.z),
    "tiny": with_curves(DATA, 1e-60 * matrix(DATA)).assign(y=1e-60 * DATA.y, z=1e-30 * DATA.z),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_a_finite_fit_or_a_refusal(kind, case):
    data = DEGENERATE[case]
    with quietly():
        try:
            results = sflm(f"y ~ {KINDS[kind]}", data)
        except SemifuncError:
            assert case not in ("no noise", "huge", "tiny")
            return
        assert np.isfinite(results.get_prediction(data).summary_frame()).all(axis=None)
    assert 0 <= results.edf_total < len(data) + 1e-6
    assert -1e-6 < results.rsquared < 1 + 1e-6 or kind == "random"
    assert "nan" not in results.summary().as_text()
    assert np.isfinite(results.concurvity()).all()
    assert np.isfinite(results.get_influence().hat_matrix_diag).all()
    for label in results.edf.index:
        assert np.isfinite(results.component(label).estimate).all()
