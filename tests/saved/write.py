"""Write model files of the current format version, with the answers that they must keep giving.

It adds the models that the current version's folder lacks, or those that are named on the command
line, and never rewrites a file. Version 1 has two sets, both written by release 0.1.0:
version1.sflm, and the folder version1.
"""

import functools
import json
import sys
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


class Softplus(families.links.Link):
    def __call__(self, mean):
        return np.log(np.expm1(mean))

    def inverse(self, predictor):
        return np.logaddexp(0, predictor)

    def inverse_deriv(self, predictor):
        return 1 / (1 + np.exp(-predictor))


FUNCTIONS = [laplace, squash, Softplus]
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
    "far_scalars": ("y ~ s(coded, rank=9) + s(I(coded + u), v, rank=12)", {}),
    "codes_in_curves": ("y ~ f(spoilt)", {}),
    "tabulated": ("y ~ f(long, kernel='gaussian', bandwidth=0.03, rank=5)", {}),
    "bandwidth": ("y ~ s(x, bandwidth=2, deriv=1, rank=8) + s(x, c, rank=8)", {}),
    "units": ("y ~ f(nm) + f(rounded)", {}),
    "filters": ("y ~ f(savgol(x, 5, deriv=1)) + f(np.maximum(x, 0))", {}),
    "power_link": ("amount ~ z", {"family": families.Gamma(families.links.Power(0.5), False)}),
    "own_link": ("amount ~ z", {"family": families.Gamma(Softplus(), check_link=False)}),
    "weighted_t": ("y ~ z", {"family": "t", "weights": "w"}),
    "no_trials": ("share ~ z", {"family": "binomial"}),
    "survey": ("Surv(amount, u > 0.7) ~ z", {"sampling_weights": "w", "groups": "many"}),
    "kinds_of_levels": ("y ~ C(few, levels=[0, 1, 2, 3, 4, 5]) + C(date) + band + re(month)", {}),
    "crossed": ("y ~ z + re(many) + re(others)", {}),
    "many_by": ("y ~ s(z, by=C(few), rank=60)", {}),
    "found_serial": ("wandering ~ z + s(step, rank=9)", {}),
    "given_rho": ("y ~ z + ar1(step, rho=0.5)", {}),
    "serial_counts": ("counts ~ z + ar1(week)", {"family": "poisson"}),
    "found_replicates": ("reference ~ f(scan)", {}),
    "found_copies": ("reference ~ f(copied)", {}),
    "found_sparse": ("y ~ f(visits)", {}),
}
MODELS |= {  # from version 3
    "nested": ("y ~ f(-np.exp(x)) + re(few / arm)", {"groups": ["few", "arm"]}),
    "rates": ("I(counts / trials) ~ z", {"family": "poisson", "weights": "trials"}),
    "weighted_serial": ("y ~ z + ar1(step)", {"weights": "w"}),
}
MANY = {
    "average": lambda data: semifunc.average(["y ~ f(x) + u", "y ~ f(x) + s(z, rank=9)"], data),
    "by_level": lambda data: semifunc.average(["I(y * (1 + 4 * (arm == 'a'))) ~ z + arm"], data),
    "several": lambda data: semifunc.sflm("y + amount ~ f(x)", data),
    "auto": lambda data: semifunc.auto("slipped ~ nm", data[:50]),
    "auto_binary": lambda data: semifunc.auto("outcome ~ nm", data[:50]),
    "auto_classes": lambda data: semifunc.auto("grade ~ nm", data[:50]),
}


@functools.cache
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
    data = pd.concat([data, _awkward_columns(data)], axis=1)
    curves = curves.copy()
    curves[::20, 4] = curves[1::40, -2:] = np.nan
    return pd.concat([data, dated], axis=1).assign(x=semifunc.curves(curves, t))


def _awkward_columns(data):
    """Those that set off the checks, and the rarer kinds of grids and levels."""
    number, t = np.arange(len(data)), np.linspace(0, 1, 12)
    noise = 1e4 * np.sin(np.arange(1, 24 * len(data) + 1).reshape(-1, 24) ** 1.5) % 1
    curves = (noise[:, 6:18] - 0.5).cumsum(axis=1) + data[["y"]].to_numpy() * np.sin(5 * t)
    columns = pd.DataFrame(curves, columns=[f"nm_{900 + 10 * n}nm" for n in range(12)])
    columns["coded"] = data.z.mask(number == 9, 9999999)
    spoilt = curves.copy()
    spoilt[[2, 30], [5, 7]] = -9999
    columns["spoilt"] = semifunc.curves(spoilt, t)
    fine = np.linspace(0, 1, 1300)
    columns["long"] = semifunc.curves(np.array([np.interp(fine, t, row) for row in curves]), fine)
    spellings = [(400 + 100 * t).round(2 * (row % 2)) for row in number]
    columns["rounded"] = semifunc.curves(list(curves), spellings)
    columns["date"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(number % 3, "D")).date
    columns["month"] = pd.period_range("2020-01", periods=7, freq="M")[number % 7]
    columns["band"] = pd.cut(data.z, [0, 0.5, 1])
    columns["others"] = (number * 7) % 211
    columns["step"], columns["week"] = number, number // 4
    columns["wandering"] = data.z + (noise[:, 22] - 0.5).cumsum()
    columns["reference"] = data.y.to_numpy()[number // 4]
    columns["copied"] = semifunc.curves(curves[number // 4], t)
    columns["scan"] = semifunc.curves(curves[number // 4] + noise[:, :12] / 100, t)
    times = np.sort(noise[:, 18:22], axis=1)
    visits = [np.interp(own, t, row) for own, row in zip(times, curves)]
    columns["visits"] = semifunc.curves(visits, list(times))
    columns["slipped"] = curves[:, 2] - curves[:, 9] + noise[:, 23] / 5 + 9 * (number == 7)
    columns["grade"] = np.array(list("abc"))[np.digitize(curves[:, 2] - curves[:, 9], [-0.3, 0.3])]
    return columns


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


def answers_of_many(results, new):
    found = {"mean": results.predict(new)}
    if hasattr(results, "members"):
        found["intervals"] = results.get_prediction(new).summary_frame()
    return found


def new_rows():
    """The times of ar1() lie between the training ones, except for `ts`."""
    return rows().iloc[[0, 1, 2, 3, 150]].eval("step = step + 0.5")


if __name__ == "__main__":
    target = FOLDER / f"version{VERSION}"
    target.mkdir(exist_ok=True)
    listing = target / "answers.json"
    stored = json.loads(listing.read_text()) if listing.exists() else {}
    warnings.simplefilter("ignore", semifunc.SemifuncWarning)
    for name in [name for name in sys.argv[1:] or MODELS | MANY if name not in stored]:
        if name in MODELS:
            formula, options = MODELS[name]
            results = semifunc.sflm(formula, rows(), **options)
            results.save(target / f"{name}.sflm")
            found = answers(results, new_rows())
        else:
            results = MANY[name](rows())
            results.save(target / f"{name}.many")
            found = answers_of_many(results, new_rows())
        stored[name] = {key: np.asarray(value).tolist() for key, value in found.items()}
    listing.write_text(json.dumps(stored))
