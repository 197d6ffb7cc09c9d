"""Every public option, through every interface, changes the result or is refused.

A case such as `"bandwidth=0.01, kernel='gaussian'"` gives its first option a value that should
matter. The call runs with that option and without it. The options themselves are read from the
code, so a new one fails here until it has a case.
"""

import ast
import functools
import inspect
import threading
from dataclasses import dataclass
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import matrix, quietly, sample, with_curves
from sklearn.base import BaseEstimator

import semifunc
from semifunc import SFLM, SemifuncError, SFLMResults, families
from semifunc import sklearn as estimators
from semifunc.averaging.results import AveragePrediction, AverageResults
from semifunc.report.validation import Validation
from semifunc.results.prediction import ClassPrediction, Prediction
from semifunc.several import SeveralResults
from semifunc.terms.base import Term
from semifunc.transforms.treatment import Transform


def table():
    data = sample(72).assign(day=np.arange(72), times=np.resize([1, 2, 5], 72))
    data["y"] += np.sin(data.subject) + np.sin(data.day / 4)
    data["grade"] = pd.qcut(data.y, 3, labels=False)
    data["unit"] = 1 / (1 + np.exp(-data.y / 2))
    data["years"] = np.ceil(3 / data.amount)
    data["high"] = np.sin(9 * data.z) + data.v > 0.5
    return data


DATA = table()
GAPPY = with_curves(DATA, np.where(np.eye(72, 21, 5), np.nan, matrix(DATA)))
CODED = with_curves(DATA, np.where(np.eye(72, 21, -71), 9999999, matrix(DATA)))
NAMES = {
    **{name: getattr(semifunc, name) for name in semifunc.__all__},
    **vars(estimators),
    **{"plt": plt, "np": np, "pd": pd, "power": 1},
    **{"data": DATA, "gappy": GAPPY, "coded": CODED, "new": DATA[:9].eval("z = 1 - z")},
    "lacking": DATA.assign(z=DATA.z.where(DATA.day > 0)),
}


@dataclass
class Interface:
    """`call` is code with `{}` for the options, among which `given` are unless a case has them."""

    call: str
    options: list[str]
    cases: list[str]
    given: str = ""
    refused: str = ""
    inert: str = ""
    """Options that rightly change nothing here."""


def optional(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is not each.empty]


def keywords(text):
    call = ast.parse(f"_({text})", mode="eval").body
    return {word.arg: ast.unparse(word.value) for word in call.keywords}


def ours(kinds):
    return [kind for kind in dict.fromkeys(kinds) if kind.__module__.startswith("semifunc.")]


# Terms and transforms

TERM_CASES = [
    *("grid=np.linspace(0, 1, 21) ** 2", "domain=(0, 0.6)", "deriv=1", "gaps='drop'"),
    *("kernel='matern'", "order=1", "period=1.2", "lam=1e-7", "rank=3", "by=v", "label='named'"),
    *("bandwidth=0.01, kernel='gaussian'", "degree=1, kernel='polynomial'", "along=z", "rho=0.2"),
    *("basis='pca'", "wavelet='haar', basis='wavelet', dim=6", "dim=1", "threshold=1e-9"),
    "standardize=True, kernel='gaussian', bandwidth=1",
]
TERMS = {
    "FunctionalTerm": ("f(x", []),
    "VaryingCurveTerm": ("f(x", ["along=z"]),
    "AdditiveCurveTerm": ("af(x", []),
    "ProjectionTerm": ("proj(x", []),
    "CurveSmoothTerm": ("s(x", ["bandwidth=0.01"]),
    "SmoothTerm": ("s(z", []),
    "TensorTerm": ("te(z, w", []),
    "RandomTerm": ("re(subject", []),
    "SerialTerm": ("ar1(day", ["by=g"]),
}
INTERFACES = {}
for kind in ours(Term.kinds.values()):
    opening, own_cases = TERMS[kind.__name__]
    INTERFACES[kind.__name__] = Interface(
        f'sflm("y ~ {opening}, {{}})", gappy)',
        [*kind.accepts, "label"],
        own_cases + TERM_CASES,
        given=", ".join(f"{name}=w" for name in kind.required),
    )
for name, kind in Transform.kinds.items():
    if "learn" in vars(kind) and ours([kind]):
        INTERFACES[name] = Interface(
            f'sflm("y ~ f({name}(x, {{}}))", data)',
            list(inspect.signature(kind.learn).parameters)[2:],
            ["degree=0", "window=9", "order=0", "deriv=1"],
            given="window=5" if name == "savgol" else "",
        )

# Fits and validations

FORMULA = "y ~ f(x) + s(z)"
FIT_CASES = [
    *("method='reml'", "gamma=4", "algorithm='two-step'", "family='t'", "scale=7.0"),
    *("weights='times'", "sampling_weights='weight'", "groups='subject'", "cov_type='robust'"),
    *("select=True", "missing='raise', data=lacking", "checks=False, data=coded"),
    "variables={'power': 2}, formula='y ~ I(z**power)'",
    *("n_jobs=2", "cv=3", "time='day'"),
]
FIT_OPTIONS = [name for name in optional(semifunc.sflm) if name != "n_jobs"]
for name, first, passes_on in [
    ("sflm", f"formula={FORMULA!r}", False),
    ("auto", "formula='y ~ x'", False),
    ("cross_validate", f"formula={FORMULA!r}, cv=2", True),
    ("compare", f"formulas=[{FORMULA!r}], cv=2", True),
    ("average", f"formulas=[{FORMULA!r}]", True),
]:
    own_cases = ["variables={'power': 2}, formulas='y ~ I(z**power)'"] * ("formulas" in first)
    INTERFACES[name] = Interface(
        name + "({})",
        list(dict.fromkeys(optional(getattr(semifunc, name)) + FIT_OPTIONS * passes_on)),
        own_cases + ["n_jobs=2, formula='y + v ~ z'"] * (name == "sflm") + FIT_CASES,
        given=f"{first}, data=data",
        refused="missing",
        inert="cov_type" if "cv=" in first else "",  # held-out errors use no standard error
    )
INTERFACES["SFLM.from_formula"] = Interface(
    "SFLM.from_formula({}).fit()",
    optional(SFLM.from_formula),
    FIT_CASES,
    given=f"formula={FORMULA!r}, data=data",
    refused="missing",
)
INTERFACES["SFLM.fit"] = Interface(
    f"SFLM.from_formula({FORMULA!r}, data).fit({{}})", optional(SFLM.fit), FIT_CASES
)
INTERFACES["curves"] = Interface(
    "curves([[1, 2, 3]], {})[0].grid", optional(semifunc.curves), ["grid=[1, 2, 4]"]
)
INTERFACES["datasets.simulate"] = Interface(
    "datasets.simulate(5, {})",
    optional(semifunc.datasets.simulate),
    ["v1=2", "v2=3", "points=11", "seed=1"],
    given="seed=0",
)
ARGUMENTS_ELSEWHERE = {
    "curves_from_long": "its keywords are required, and test_layouts.py gives them",
    "load": "a file that needs functions= is refused without it, as test_storage.py shows",
}

# Families: their own options, and those of the fit in each

RESPONSES = {
    **{"gaussian": "amount", "binomial": "high", "poisson": "counts", "gamma": "amount"},
    **{"negbin": "counts", "t": "amount", "beta": "unit", "tweedie": "counts"},
    **{"ordinal": "grade", "multinomial": "grade", "quantile": "y", "cox": "Surv(years, event)"},
}
for kind in ours(families.Family.kinds.values()):
    formula = f"{RESPONSES[kind.name]} ~ f(x) + s(z)"
    link = {"Identity": "Log", "Log": "Sqrt", "Logit": "Probit"}[kind.default_link]
    INTERFACES[kind.__name__] = Interface(
        f"sflm({formula!r}, data, family=families.{kind.__name__}({{}}))",
        list(dict.fromkeys([*kind.options, "link"])),
        [f"link={link!r}", "scale=7.0", "q=0.8", "ties='breslow'"],
        refused="" if "link" in kind.options else "link",
    )
    if kind.name != "gaussian":
        has_scale = kind.name in ("binomial", "poisson", "gamma")
        INTERFACES[f"sflm of {kind.name}"] = Interface(
            f"sflm({formula!r}, data, family={kind.name!r}, {{}})",
            [
                name
                for name in FIT_OPTIONS
                if name not in ("family", "missing", "variables", "checks")
            ],
            ["method='gcv'", *FIT_CASES],
            refused="gamma algorithm" + ("" if has_scale else " scale"),
            inert="cov_type" if kind.name == "quantile" else "",  # its errors are always robust
        )

# The methods of results

METHOD_CASES = [
    *("new=new", "alpha=0.3", "at=[0.5]", "deriv=1", "simultaneous=True", "conditional=True"),
    *("partial_residuals=True", "random=False", "weights=4.0", "obs=True", "low=0.3", "high=0.6"),
    *("size=7, seed=0", "seed=1, size=7", "terms='f(x)'", "xlabel='nm'"),
    *("axes=plt.subplots(2, 3)[1]", "ax=plt.subplots(1, 2)[1][0]"),
]
MIXED = "made('sflm(\"y ~ f(x) + s(z) + re(subject)\", data)')"
AVERAGE = 'made(\'average(["y ~ f(x)", "y ~ s(x)"], data)\')'
OWNERS = {
    SFLMResults: MIXED,
    Prediction: f"{MIXED}.get_prediction(new)",
    ClassPrediction: 'made(\'sflm("g ~ z", data, family="multinomial")\').get_prediction(new)',
    AverageResults: AVERAGE,
    AveragePrediction: f"{AVERAGE}.get_prediction(new)",
    SeveralResults: "made('sflm(\"y + v ~ f(x)\", data)')",
    Validation: f"{MIXED}.validate(data)",
}
REQUIRED = "label='f(x)', new=new, reference=data[:1], times=[2]"
for owner, made_by in OWNERS.items():
    for name, method in inspect.getmembers(owner, inspect.isfunction):
        if name.startswith("_") or not ours([method]) or not optional(method):
            continue
        needed = set(inspect.signature(method).parameters) - set(optional(method))
        instance = (
            "made('sflm(\"Surv(years, event) ~ z\", data)')" if "times" in needed else made_by
        )
        INTERFACES[f"{owner.__name__}.{name}"] = Interface(
            f"{instance}.{name}({{}})",
            optional(method),
            [f"titles={['a', 'b', 'c'] if owner is SFLMResults else ['a']}", *METHOD_CASES],
            given=", ".join(f"{k}={v}" for k, v in keywords(REQUIRED).items() if k in needed),
        )

for name in "ordinal", "quantile", "cox":
    INTERFACES[f"get_prediction of {name}"] = Interface(
        f"sflm('{RESPONSES[name]} ~ z', data, family={name!r}).get_prediction(new, {{}})",
        ["weights"],
        METHOD_CASES,
        refused="weights",
    )

# scikit-learn

for name, kind in inspect.getmembers(estimators, inspect.isclass):
    if not issubclass(kind, BaseEstimator) or not ours([kind]) or name.startswith("_"):
        continue
    is_auto, is_classifier = name.startswith("Auto"), name.endswith("Classifier")
    terms, y = "'x'" if is_auto else "'f(x) + s(z)'", "data.grade" if is_classifier else "data.y"
    own_cases = ["formula='x + w'" if is_auto else "formula='w'"]
    own_cases += ["variables={'power': 2}, formula='I(z**power)'", "checks=False, X=coded"]
    if is_classifier:
        own_cases += ["family='ordinal'", "method='gcv'", "gamma=4, method='gcv'"]
    INTERFACES[name] = Interface(
        f"fit_estimator({name}, {{}})",
        optional(kind) + optional(kind.fit),
        [*own_cases, "sample_weight=data.weight", "groups=data.subject", *FIT_CASES],
        given=f"formula={terms}, X=data, y={y}",
    )
    INTERFACES[f"{name}.score"] = Interface(
        f"made({f'fit_estimator({name}, X=data, formula={terms}, y={y})'!r}).score({{}})",
        optional(kind.score),
        ["sample_weight=data.weight"],
        given=f"X=data.assign(x=data.x.array[::-1]), y={y}",
    )


def fit_estimator(kind, X, y, **options):
    power = 1  # noqa: F841
    of_fit = {name: options.pop(name) for name in optional(kind.fit) if name in options}
    return kind(**options).fit(X, y, **of_fit)


@functools.cache
def made(code):
    return eval(code, NAMES)


NAMES |= {"made": made, "fit_estimator": fit_estimator}


# What a user sees of each kind of result


def shown(result):
    """Text, and arrays of numbers."""
    if isinstance(result, BaseEstimator):
        return shown(result.results_)
    if isinstance(result, SFLMResults):
        return [str(list(result.edf.index)), *shown(result.get_prediction())]
    if isinstance(result, AverageResults):
        return shown(result.get_prediction(NAMES["new"]))
    if isinstance(result, Validation):
        return shown(result.predictions) + shown(result.metrics)
    if isinstance(result, Figure):
        return [part for ax in result.axes for part in shown_in_panel(ax)]
    if hasattr(result, "summary_frame"):
        return shown(result.summary_frame())
    if hasattr(result, "keys") and not hasattr(result, "shape"):
        return [part for value in result.values() for part in shown(value)]
    return [str(result) if hasattr(result, "as_text") else np.asarray(result, float)]


def shown_in_panel(ax):
    bands = [path.vertices for each in ax.collections[:1] for path in each.get_paths()[:1]]
    return [ax.get_title(), ax.get_xlabel(), *(line.get_xydata() for line in ax.lines), *bands]


@functools.cache
def outcome(code):
    """What is shown, and whether other threads worked on it, which is all that `n_jobs` changes."""
    start = threading.Thread.start
    with (
        quietly(),
        mock.patch.object(threading.Thread, "start", side_effect=start, autospec=True) as spy,
    ):
        return [*shown(eval(code, NAMES)), str(spy.called)]


def alike(first, second):
    if isinstance(first, str) or isinstance(second, str) or first.shape != second.shape:
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-4, atol=1e-9, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "option"),
    [(name, option) for name, interface in INTERFACES.items() for option in interface.options],
)
def test_option_matters_or_is_refused(name, option):
    interface = INTERFACES[name]
    cases = [case for case in interface.cases if case.startswith(f"{option}=")]
    assert cases, f"Give {option}= of {name} a case."
    given, case = keywords(interface.given), keywords(cases[0])
    beside = {key: value for key, value in case.items() if key != option}
    without, with_option = (
        interface.call.format(", ".join(f"{key}={value}" for key, value in chosen.items()))
        for chosen in (given | beside, given | case)
    )
    before = outcome(without)
    if option in interface.refused.split():
        with pytest.raises(SemifuncError):
            outcome(with_option)
    else:
        after = outcome(with_option)
        is_same = len(before) == len(after) and all(map(alike, before, after))
        assert is_same == (option in interface.inert.split()), with_option


def test_every_public_function_has_its_options_tried():
    functions = {name for name in semifunc.__all__ if inspect.isfunction(getattr(semifunc, name))}
    assert functions - set(INTERFACES) == set(ARGUMENTS_ELSEWHERE)
