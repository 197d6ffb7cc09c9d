"""Write model files of the current format version, with the answers that they must keep giving.

Run it once for each new version. Files of earlier versions are never rewritten. Version 1 has two
sets, both written by release 0.1.0: version1.sflm, and the folder version1.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.genmod import families

import semifunc
from semifunc.storage import VERSION

FOLDER = Path(__file__).parent
ZONE = "America/New_York"


def laplace(a, b):
    return np.exp(-np.abs(a - b.T))


def squash(values):
    return values / (1 + values)


FUNCTIONS = [laplace, squash]
MODELS = {
    "splines": ("y ~ f(x) + s(z) + s(u, order=3, rank=9) + s(v, order=1, rank=9)", {}),
    "periodic": ("y ~ f(x, period=1.05, domain=(0, 0.9)) + s(z, period=1, rank=12)", {}),
    "gaussian": ("y ~ f(x, kernel='gaussian') + s(z, kernel='gaussian', period=1)", {}),
    "matern": ("y ~ f(x, kernel='matern', order=3) + s(z, u, kernel='matern', rank=15)", {}),
    "polynomial": ("y ~ f(x, kernel='polynomial') + s(z, u, kernel='polynomial')", {}),
    "custom": ("y ~ f(x, kernel=laplace) + s(z, kernel=laplace, rank=12) + squash(u)", {}),
    "adaptive": ("y ~ f(x, kernel='adaptive') + s(z, kernel='adaptive', rank=14)", {}),
    "thin_plate": ("y ~ s(z, u, rank=12) + s(z, v, w, rank=12, label='volume')", {}),
    "nonlinear": ("y ~ s(x, rank=12) + s(x, deriv=1, rank=6, label='slopes')", {}),
    "fourier": ("y ~ proj(x) + z", {}),
    "cosine": ("y ~ proj(x, basis='cosine', dim=4) + z", {}),
    "wavelet": ("y ~ proj(x, basis='wavelet', dim=2) + z", {}),
    "pca": ("y ~ proj(x, basis='pca') + z", {}),
    "by": ("y ~ f(x, by=arm) + s(z, by=u, rank=9) + s(v, by=arm, rank=9)", {}),
    "outside": ("y ~ f(x, gaps='outside', deriv=1, domain=[(0, 0.35), (0.5, 1)])", {}),
    "drop": ("y ~ f(x, gaps='drop') + s(z, rank=9) - 1", {"method": "reml"}),
    "ragged": ("y ~ f(r) + f(cells, grid=[1, 2, 4, 8])", {}),
    "centred": ("y ~ f(c) + z + s(z, rank=9)", {}),
    "dated_headers": ("y ~ f(d)", {}),
    "zoned": ("y ~ s(ts, period=1, rank=9) + C(ts.dt.hour > 11) + f(stamped)", {}),
    "levels": ("y ~ f(x) + re(many) + re(few)", {"weights": "w"}),
    "patsy": (
        "y ~ bs(z, df=4) + standardize(u) * C(arm, Sum) + center(w) + C(few, Treatment(2))"
        " + cr(v, df=3, constraints='center') + te(cc(z, df=3), cr(u, df=3), constraints='center')",
        {},
    ),
    "two_step": ("y ~ f(x) + s(z, rank=12)", {"algorithm": "two-step"}),
    "binomial": ("outcome ~ f(x) + s(z, rank=9)", {"family": "binomial"}),
    "shares": ("share ~ f(x)", {"family": "binomial", "weights": "trials"}),
    "probit": ("outcome ~ f(x)", {"family": families.Binomial(families.links.Probit())}),
    "poisson": ("counts ~ f(x) + re(few) + offset(np.log(w))", {"family": "poisson"}),
    "poisson_known": ("counts ~ s(z, rank=9)", {"family": "poisson", "scale": 1}),
    "gamma": ("amount ~ f(x) + s(z, rank=9)", {"family": "gamma"}),
    "sqrt": (
        "amount ~ z",
        {"family": families.Poisson(families.links.Sqrt())},
    ),
}

MODELS |= {  # from version 2
    "negbin": ("counts ~ f(x) + te(z, u, rank=4)", {"family": "negbin"}),
    "t": ("y ~ af(x, rank=4) + s(z, rank=9)", {"family": "t", "select": True}),
    "beta": ("I(0.02 + 0.96 * share) ~ f(x, along=z, rank=4)", {"family": "beta"}),
    "tweedie": ("counts ~ f(x, gaps='stretch') + re(few, by=u)", {"family": "tweedie"}),
    "quantile": ("y ~ f(x, gaps='sparse')", {"family": semifunc.families.Quantile(0.8)}),
    "ordinal": ("np.minimum(counts, 2) ~ f(x)", {"family": "ordinal", "groups": "many"}),
    "multinomial": ("np.minimum(counts, 2) ~ f(x) + z", {"family": "multinomial"}),
    "cox": ("Surv(counts, u > 0.7) ~ f(x) + z + strata(arm)", {}),
    "cbind": ("cbind(counts, trials) ~ z", {"family": "binomial", "cov_type": "robust"}),
    "serial": ("y ~ f(x) + ar1(ts, by=arm)", {}),
    "treated": ("y ~ f(savgol(snv(x), 5)) + f(msc(np.exp(x))) + f(detrend(emsc(x)))", {}),
    "metric": ("y ~ s(x, z, rank=8)", {}),
}


def rows(count=260):
    """Made from formulas and not from a generator, so that no library's upgrade changes them."""
    number, t = np.arange(count), np.linspace(0, 1, 12)
    noise = (np.outer(number + 1, np.sqrt(np.arange(2, 26) + 0.3)) ** 2 * 7) % 1
    curves = (noise[:, :12] - 0.5).cumsum(axis=1)
    data = pd.DataFrame(noise[:, 12:16] + [0, 0.5, 0.5, 0.5], columns=list("zuvw"))
    signal = curves @ np.sin(5 * t) / 4 + np.sin(6 * data.z) + data.u**2 / 2
    data["y"] = signal + noise[:, 16] + np.cos(number % 210) / 2
    data["outcome"] = np.where(noise[:, 17] < 1 / (1 + np.exp(-signal)), "yes", "no")
    data["trials"] = 10
    data["share"] = np.round(7 / (1 + np.exp(-signal)) + 3 * noise[:, 18]) / 10
    data["counts"] = np.floor(np.exp(signal / 2) * 3 * noise[:, 19])
    data["amount"] = np.exp(signal / 3) * (0.5 + noise[:, 20])
    data["arm"] = np.where(number % 4 < 2, "a", "b")
    data["many"], data["few"] = number % 210, number % 5
    data["ts"] = pd.date_range("2023-03-08", periods=count, freq="h", tz=ZONE)
    data["cells"] = list(curves[:, ::3])
    data["c"] = semifunc.curves(curves - curves.mean(axis=1, keepdims=True), t)
    data["r"] = semifunc.curves(list(curves), list(t + 0.05 * noise[:, 21:22]))
    stamps = pd.date_range("2023-03-11 20:00", periods=12, freq="h", tz=ZONE)
    data["stamped"] = semifunc.curves(curves, stamps)
    dated = pd.DataFrame(
        curves, columns=pd.date_range("2020-11-25", periods=12).strftime("d_%Y%m%d")
    )
    curves = curves.copy()
    curves[::20, 4] = curves[1::40, -2:] = np.nan
    return pd.concat([data, dated], axis=1).assign(x=semifunc.curves(curves, t))


def answers(results, new):
    found = {
        "mean": results.predict(new),
        "terms": results.predict_terms(new),
        "intervals": results.get_prediction(new.iloc[2:]).summary_frame(),
        "coefficients": results.conf_int(),
        "tests": results.term_tests()[["edf", "statistic", "pvalue"]],
        "lam": results.lam,
        "concurvity": results.concurvity(),
        "statistics": [results.rsquared, results.aic, results.scale, results.gcv, results.df_resid],
    }
    for label in results.edf.index:
        band = results.component(label, simultaneous=True)
        found[label] = band.iloc[:: 1 + len(band) // 6, -4:]
    if any(results.term_info(label).grid_size for label in results.edf.index):
        found["novelty"] = results.novelty(new)
    if results.family.name == "cox":
        found["survival"] = pd.concat(results.survival_bands(new, [1, 2]))
    return found


def new_rows():
    return rows().iloc[[0, 1, 2, 3, 150]]


if __name__ == "__main__":
    target, stored = FOLDER / f"version{VERSION}", {}
    target.mkdir()
    warnings.simplefilter("ignore", semifunc.SemifuncWarning)
    for name, (formula, options) in MODELS.items():
        results = semifunc.sflm(formula, rows(), **options)
        results.save(target / f"{name}.sflm")
        found = answers(results, new_rows())
        stored[name] = {key: np.asarray(value).tolist() for key, value in found.items()}
    others = {
        "average": semifunc.average(["y ~ f(x) + u", "y ~ f(x) + s(z, rank=9)"], rows()),
        "several": semifunc.sflm("y + amount ~ f(x)", rows()),
    }
    for name, results in others.items():
        results.save(target / f"{name}.many")
        stored[name] = {"mean": results.predict(new_rows()).to_numpy().tolist()}
    intervals = others["average"].get_prediction(new_rows()).summary_frame()
    stored["average"]["intervals"] = intervals.to_numpy().tolist()
    (target / "answers.json").write_text(json.dumps(stored))
