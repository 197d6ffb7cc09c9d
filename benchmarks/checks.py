"""How often each check fires, where it should and where it should not, and what a mistake costs.

Every figure sets the default against checks=False on the same rows. The parts are:

    simulated  the cases of benchmarks/look_alikes.py. An error is the root mean squared distance
               from the true mean on new rows; power is that of a test near its limit
    real       each <name>.csv.gz in FOLDER that this script has a model for, in five folds
    cost       the time of a fit in which the checks find nothing, over that without them
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks import cli, look_alikes
from semifunc import SemifuncWarning, auto, curves, curves_from_long, sflm
from semifunc.datasets import simulate

REAL = {
    "aemet": [("meanlogprec ~ f(temp) + s(lat, lon)", None)],
    "beijing_pm25": [("log_pm25_next ~ f(x)", None)],
    "bike": [("total ~ f(temp) + f(hum) + s(day) + workingday", None)],
    "cane": [("sugar ~ f(micro)", None)],
    "content_long": [("late ~ f(weight)", None)],
    "corn": [("protein ~ f(m5) + s(moisture)", None)],
    "diesel": [("cetane ~ f(x)", None)],
    "dti": [("pasat ~ f(cca) + f(rcst) + sex + re(id)", None)],
    "flood1": [("y ~ f(x)", None)],
    "forages": [("ndf ~ f(x)", None), ("type ~ f(x)", "multinomial")],
    "gait": [("peak ~ f(hip)", None)],
    "growth": [("sex ~ f(height)", "binomial")],
    "leaf": [("nitrogen ~ f(x)", None)],
    "mash": [("glucose ~ f(x)", None)],
    "mayonnaise": [("I(oil == 1) ~ f(x)", "binomial")],
    "nhanes": [("event ~ f(x) + s(age)", "binomial")],
    "nirsoil": [("cec ~ f(absorbance) + s(ciso)", None)],
    "phoneme": [("I(phoneme == 'aa') ~ f(x)", "binomial")],
    "photometry": [("cs ~ f(signal)", "binomial")],
    "pork_raman": [("pufa ~ f(x)", None)],
    "sofa": [
        ("death ~ f(sofa, gaps='outside') + s(age)", "binomial"),
        ("death ~ f(sofa, domain=(1, 2))", "binomial"),
    ],
    "soil_clay": [("clay ~ f(x)", None)],
    "soil_mir": [("soc ~ f(x)", None)],
    "sugar": [("ash ~ f(ex240) + f(ex290)", None)],
    "tablets_dyrby": [("active ~ f(x)", None), ("type ~ f(x)", "multinomial")],
    "tecator": [("fat ~ f(absorbance) + s(water, protein)", None)],
    "vic_elec": [("peak_demand ~ af(x) + s(date)", None)],
    "wheat_kernels": [("protein ~ f(x)", None)],
}
CHECK_KINDS = ("range", "sparse", "far", "copies", "replicates", "serial", "shared", "references")


def outcome(study, checks):
    fit = auto if study.uses_auto else sflm
    results = fit(f"y ~ {study.terms}", study.train, checks=checks, **study.options)
    # A serial error is no part of the true mean.
    predictions = results.predict(study.new, **({} if study.uses_auto else {"random": False}))
    if study.uses_auto:
        pvalue = np.nan
    elif "v" in results.params:
        pvalue = results.pvalues["v"]
    else:
        pvalue = [*results.term_tests()["pvalue"], results.pvalues.iloc[-1]][0]
    return np.sqrt(np.nanmean((predictions - study.new["mean"]) ** 2)), pvalue


def run_case(name, case, runs):
    found = []
    for run in cli.progress(range(runs), name):
        study = case(np.random.default_rng(run))
        found.append([*outcome(study, True), *outcome(study, False)])
        if study.uses_auto and run >= runs // 4:  # which takes a hundred times as long
            break
    error, pvalue, plain_error, plain_pvalue = np.array(found).T
    ratios = error / plain_error
    fired = ~(np.isclose(ratios, 1) & np.isclose(pvalue, plain_pvalue, equal_nan=True))
    has_power = np.where(np.isnan(pvalue).all(), np.nan, 100)
    return {
        "case": name,
        "% fired": 100 * fired.mean(),
        "error": gmean(ratios),
        "when it fired": gmean(ratios[fired]) if fired.any() else np.nan,
        "worst run": ratios.max(),
        "% power": has_power * np.mean(pvalue < 0.05),
        "% power without": has_power * np.mean(plain_pvalue < 0.05),
    }


def simulated(arguments):
    overview = []
    for kind in arguments.kinds:
        row = {"check": kind}
        for title, cases in (
            ("faults", look_alikes.FAULTS),
            ("look-alikes", look_alikes.LOOK_ALIKES),
        ):
            rows = [run_case(*case, arguments.runs) for case in cases[kind].items()]
            cli.print_table(f"{kind}: {title}", rows)
            table = pd.DataFrame(rows)
            row[f"{title}, % fired"] = table["% fired"].mean()
            row[f"{title}, median error" if title == "faults" else f"{title}, error"] = (
                table["error"].median() if title == "faults" else gmean(table["error"])
            )
        row["worst look-alike"] = table["error"].max()
        row["points of power lost"] = (table["% power without"] - table["% power"]).max()
        overview.append(row)
    return overview


def read(folder, name):
    data = pd.read_csv(folder / f"{name}.csv.gz")
    if name == "gait":
        return data.assign(peak=data.filter(like="knee_").max(axis=1))
    if name == "content_long":
        early = curves_from_long(data[data["t"] <= 200], "id", "t", "weight")
        late = data[data["t"] > 200].groupby("id")["weight"].first()
        return pd.DataFrame({"weight": early, "late": late}).dropna()
    return data


def held_out_error(formula, family, data, checks):
    """Groups stay whole, so that a sample's scans or a subject's visits do not flatter a fit."""
    units = data.get("group", data.get("id", pd.util.hash_pandas_object(data, index=False)))
    folds, squares = units.factorize()[0] % 5, []
    for fold in range(5):
        results = sflm(formula, data[folds != fold], family=family, checks=checks)
        metrics = results.validate(data[folds == fold]).metrics
        squares.append(metrics["log_loss"] if family else metrics["rmse"] ** 2)
    return np.mean(squares) ** 0.5


def real(arguments):
    rows = []
    for name, models in cli.progress(REAL.items(), "data"):
        data = read(arguments.folder, name)
        for formula, family in models:
            kinds = {note.kind for note in sflm(formula, data, family=family).notes}
            error, plain = (held_out_error(formula, family, data, on) for on in (True, False))
            fired = ", ".join(kind for kind in CHECK_KINDS if kind in kinds)
            rows.append({"data": name, "model": formula, "fired": fired, "error": error / plain})
    return [*rows, {"data": "geometric mean", "error": gmean([row["error"] for row in rows])}]


def ordinary(rows):
    rng, data = np.random.default_rng(0), simulate(rows, seed=0)
    spectrum = data.filter(like="x_")
    data = data.drop(columns=spectrum.columns).assign(x=curves(spectrum.to_numpy()))
    return data.assign(
        rounded=data["y"].round(1),
        event=rng.logistic(data["signal"] - data["signal"].mean()) > 0,
        day=pd.date_range("2000-01-01", periods=rows, freq="h"),
        age=rng.integers(20, 80, rows),
        group=rng.integers(4, size=rows),
    )


COSTED = [
    ("y ~ f(x) + s(z)", None),
    ("rounded ~ f(x) + s(z)", None),
    ("event ~ f(x) + s(z)", "binomial"),
    ("y ~ f(x) + s(day)", None),
    ("y ~ f(x) + s(day)", "quantile"),
    ("y ~ f(x) + s(age)", None),
    ("rounded ~ C(group)", None),
]


def cost(arguments):
    for formula, family in COSTED:
        row = {"model": formula, "family": family or "gaussian"}
        for rows in 200, 2_000, 20_000, 200_000:
            data, times, began = ordinary(rows), [], time.perf_counter()
            while len(times) < 5 or time.perf_counter() - began < 2:
                times.append([])
                for checks in True, False:  # in turns, since a machine's speed drifts
                    start = time.process_time()
                    sflm(formula, data, family=family, checks=checks)
                    times[-1].append(time.process_time() - start)
            row[f"{rows:,} rows"] = np.median(np.divide(*np.transpose(times)))
        yield row


PARTS = {part.__name__: part for part in (simulated, real, cost)}


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds the data files")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=list(PARTS), help="parts to run"
    )
    kinds = list(look_alikes.FAULTS)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds, help="checks to try")
    parser.add_argument("--runs", type=cli.count, default=40, help="draws of each case")
    arguments = cli.parse(parser)
    warnings.simplefilter("ignore", SemifuncWarning)
    for name in arguments.only:
        cli.print_table(name, list(PARTS[name](arguments)))


if __name__ == "__main__":
    main()
