"""Arithmetic on a curve, against the same done to its values beforehand."""

import numpy as np
import pytest
from samples import close, matrix, sample, with_curves
from scipy.special import expit

import semifunc
from semifunc import SemifuncError, sflm


def reflectances(rows, seed):
    data = sample(rows, seed)
    return with_curves(data, expit(matrix(data) - 1))


def snv(values):
    return (values - values.mean(1, keepdims=True)) / values.std(1, ddof=1, keepdims=True)


@pytest.mark.parametrize(
    "expression",
    [
        *("-np.log10(x)", "np.log10(1/x)", "2 - np.log10(100 * x)", "I(x**2)", "2**x", "x / gain"),
        *("(1 - x)**2 / (2*x)", "snv(-np.log(x))", "snv(x) - x", "abs(x - 0.5)", "x * (x > 0.4)"),
        *("np.maximum(0, x - 0.4)", "np.clip(x, 0.2, 0.8)", "np.where(x > 0.5, x, -1)", "-Q('x')"),
    ],
)
def test_a_saved_expression_is_that_by_hand(expression, tmp_path):
    data, new = reflectances(80, 0), reflectances(9, 1)
    sflm(f"y ~ f({expression})", data, variables={"gain": 7}).save(tmp_path / "model")

    def by_hand(rows):
        names = {"np": np, "snv": snv, "I": np.asarray, "gain": 7, "x": matrix(rows)}
        return with_curves(rows, eval(expression, {**names, "Q": names.get}))

    expected = sflm("y ~ f(x)", by_hand(data), checks=False).predict(by_hand(new))
    close(semifunc.load(tmp_path / "model").predict(new), expected, 1e-4)


def test_in_other_terms():
    data = reflectances(60, 0)
    by_hand = with_curves(data, 1 / matrix(data))
    for term in "s({}, z)", "proj({}, dim=3)":
        expected = sflm("y ~ " + term.format("x"), by_hand, checks=False)
        found = sflm("y ~ " + term.format("1 / x"), data)
        close(found.fittedvalues, expected.fittedvalues, 1e-4)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("f(x - other)", "one curve"),
        ("f(x / z)", "single numbers"),
        ("f(x / np.ones(21))", "single numbers"),
        ("f(x[:5])", "domain="),
        ("f(np.cumsum(x))", "elementwise"),
        ("f(-np.log10(xx))", "no curve named 'xx'"),
        ("f(2 * z)", "not a curve"),
        ("f(1 / (x - x))", "not finite"),
        ("f(x - snv(x), gaps='outside')", "whole curves"),
    ],
)
def test_refused_expressions(term, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(f"y ~ {term}", sample().assign(other=lambda rows: rows.x))
