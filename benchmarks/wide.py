"""Time every term, kernel, family and curve layout through every public operation.

The first table gives milliseconds at n rows; "band" and "summary" include a new fit. The second
gives the time at 10n over the time at n, and the same for the fit's peak memory. Both should stay
under 12; rank="full" is cubic by design. Subjects have five rows each, so their number grows with
n. A case that fails is reported, and the rest go on.
"""

import sys
import tempfile
import tracemalloc
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist

import semifunc
from benchmarks import cli, scenarios
from benchmarks.layouts import LAYOUTS
from benchmarks.timing import best_time
from semifunc.datasets import simulate

ROWS_PER_LEVEL = 5
MEMORY = "fit, MB"
OPERATIONS = (
    "sflm",
    "band",
    "summary",
    "predict one",
    "predict",
    "get_prediction",
    "plot_components",
    "cross_validate",
    "save",
    "load",
)


@dataclass(frozen=True)
class Case:
    terms: str = "f(x) + s(z)"
    options: dict = field(default_factory=dict)
    layout: str = "wide"
    family: str = "gaussian"
    points: int = 101
    rows: int | None = None  # where --n would be too many, or would not give the levels wanted


def exponential_kernel(a, b):
    return np.exp(-cdist(np.reshape(a, (len(a), -1)), np.reshape(b, (len(b), -1))))


FAMILIES = "binomial poisson gamma negbin t beta tweedie ordinal multinomial cox quantile".split()  # noqa: SIM905
KERNELS = {name: f'"{name}"' for name in ("gaussian", "matern", "polynomial", "adaptive")}
KERNELS["callable"] = "exponential_kernel"

CASES = {
    "default": Case(),
    "method reml": Case(options={"method": "reml"}),
    "algorithm two-step": Case(options={"algorithm": "two-step"}),
    "weights": Case(options={"weights": "weight"}),
    "term parametric": Case("f(x) + z + np.log(weight) + C(group) * v"),
    "term offset": Case("f(x) + s(z) + offset(v)"),
    "term fixed lam": Case("f(x, lam=1e-6) + s(z, lam=1e-6)"),
    "term full rank": Case('f(x, rank="full") + s(z, rank="full")', rows=100),
    "term order 1": Case("f(x, order=1) + s(z)"),
    "term order 3": Case("f(x, order=3) + s(z)"),
    "term deriv": Case("f(x, deriv=2) + s(z)"),
    "term domain": Case("f(x, domain=[(0, 0.4), (0.6, 1)]) + s(z)"),
    "term period": Case("f(x, period=1) + s(z, period=1)"),
    "term by factor": Case("f(x, by=group) + s(z, by=group)"),
    "term by number": Case("f(x) + s(z) + f(x, by=v) + s(z, by=v)"),
    "term many": Case('f(x) + f(x, deriv=1, label="slope") + s(z) + s(u) + s(v) + s(weight)'),
    "term s of 2": Case("f(x) + s(z, u)"),
    "term s of 4": Case("f(x) + s(z, u, v, weight)"),
    "term s of curve": Case("s(x) + z"),
    "term f and s of curve": Case('f(x, kernel="adaptive") + s(x) + s(z)'),
    "term te": Case("f(x) + te(z, u)"),
    "term af": Case("af(x) + s(z)"),
    "term along": Case("f(x, along=u) + s(z)"),
    "term treated": Case("f(savgol(snv(x), 7, deriv=1)) + s(z)"),
    "term slopes": Case("f(x) + s(z) + re(subject, by=v)"),
    "term ar1": Case("f(x) + s(z) + ar1(subject)"),
    "groups": Case(options={"groups": "subject"}),
    "robust": Case(options={"cov_type": "robust"}),
    "sampling weights": Case(options={"sampling_weights": "weight"}),
    "select": Case("f(x) + s(z) + s(u)", {"select": True}),
    "term re": Case("f(x) + s(z) + re(subject)", rows=1000 * ROWS_PER_LEVEL),
    **{
        f"term proj {basis}": Case(f'proj(x, basis="{basis}") + s(z)')
        for basis in ("fourier", "cosine", "wavelet", "pca")
    },
    **{f"kernel f {name}": Case(f"f(x, kernel={code}) + s(z)") for name, code in KERNELS.items()},
    **{f"kernel s {name}": Case(f"f(x) + s(z, kernel={code})") for name, code in KERNELS.items()},
    "kernel s of 2 gaussian": Case('f(x) + s(z, u, kernel="gaussian")'),
    **{f"family {family}": Case(family=family) for family in FAMILIES},
    **{
        f"layout {name}": Case(layout=name)
        for name in LAYOUTS
        if name not in ("wide", "early ends")
    },
    "layout early ends": Case('f(x, gaps="outside") + s(z)', layout="early ends"),
    "layout stretched": Case('f(x, gaps="stretch") + s(z)', layout="early ends"),
    "crossed by and re": Case("f(x) + s(z, by=site) + re(subject)"),
    "crossed by and binomial": Case("f(x, by=site) + s(z)", family="binomial"),
    "crossed intercepts and slopes": Case("f(x) + re(subject) + re(subject, by=v)", rows=1000),
    "crossed re and binomial": Case("f(x) + s(z) + re(subject)", family="binomial"),
    "crossed re and ordinal": Case("f(x) + s(z) + re(subject)", family="ordinal"),
    "crossed ar1 and poisson": Case("f(x) + s(z) + ar1(subject)", family="poisson"),
    "crossed ar1 and te": Case("f(x) + te(z, u) + ar1(subject)"),
    "crossed groups and cox": Case(options={"groups": "subject"}, family="cox"),
    "crossed groups and surface": Case("f(x) + s(z, u)", {"groups": "subject"}),
    "crossed survey and negbin": Case(options={"sampling_weights": "weight"}, family="negbin"),
    "crossed gaps and treated": Case("f(savgol(snv(x), 7, deriv=1)) + s(z)", layout="gaps"),
    "crossed gaps and s of curve": Case("s(x, z)", layout="gaps"),
    "crossed scans and adaptive": Case('f(x, kernel="adaptive") + s(z)', layout="scans"),
    "crossed af and multinomial": Case("af(x) + s(z)", family="multinomial"),
    "crossed select and t": Case("f(x) + s(z) + s(u)", {"select": True}, family="t"),
    "crossed robust and long grid": Case(options={"cov_type": "robust"}, points=1440),
    "grid 24": Case(points=24),
    "grid 365": Case(points=365),
    "grid 1,440": Case(points=1440),
    "grid 10,080": Case(points=10_080, rows=500),
}


def draw(case, n):
    rng = np.random.default_rng(n)
    subject = np.arange(n) // ROWS_PER_LEVEL
    data = simulate(n, points=case.points, seed=rng).assign(
        u=rng.uniform(size=n),
        v=rng.normal(size=n),
        weight=rng.uniform(0.5, 2, n),
        group=rng.choice(["a", "b", "c"], n),
        site=rng.choice(list("abcdefghij"), n),
        subject=subject,
    )
    if "re(" in case.terms:
        shared = rng.normal(size=n)[subject]
        data = data.assign(**{name: data[name] + shared for name in ("y", "signal", "true_f")})
    data = scenarios.with_family(data, rng, case.family)
    return LAYOUTS[case.layout](data, rng)


def plot(results):
    figure = results.plot_components()
    figure.canvas.draw()
    plt.close(figure)


def operations(case, data, path):
    response = "Surv(y, weight > 0.8)" if case.family == "cox" else "y"
    family = {"cox": None, "quantile": semifunc.families.Quantile(0.9)}.get(
        case.family, case.family
    )
    formula, one_row, options = (
        f"{response} ~ {case.terms}",
        data.iloc[:1],
        {**case.options, "family": family},
    )

    def fit():
        return semifunc.sflm(formula, data, **options)

    results, functions = fit(), {exponential_kernel.__name__: exponential_kernel}
    return {
        "sflm": fit,
        "band": lambda: fit().component(results.edf.index[0]),
        "summary": lambda: str(fit().summary()),
        "predict one": lambda: results.predict(one_row),
        "predict": lambda: results.predict(data),
        "get_prediction": lambda: results.get_prediction(data).summary_frame(),
        "plot_components": lambda: plot(results),
        "cross_validate": lambda: semifunc.cross_validate(formula, data, **options),
        "save": lambda: results.save(path),
        "load": lambda: semifunc.load(path, functions=functions),
    }


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def time_case(name, n, arguments):
    """Seconds for each operation, NaN for one that fails, and the fit's memory in gigabytes."""
    seconds = dict.fromkeys(arguments.operations, np.nan)
    with tempfile.TemporaryDirectory() as folder:
        try:
            calls = operations(CASES[name], draw(CASES[name], n), Path(folder) / "model.sflm")
        except Exception as error:
            cli.report_failure(f"{name}, n = {n}: the fit", error)
            return seconds | {MEMORY: np.nan}
        for operation in seconds:
            try:
                if operation == "load":
                    calls["save"]()
                seconds[operation] = best_time(calls[operation], arguments.budget, least_repeats=2)
            except Exception as error:
                cli.report_failure(f"{name}, n = {n}: {operation}", error)
    return seconds | {MEMORY: peak_bytes(calls["sflm"]) / 1e9}


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--n", type=cli.count, default=2000, help="the smaller number of rows")
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose name has one of these")
    parser.add_argument(
        "--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS, help="what to time"
    )
    parser.add_argument("--budget", type=float, default=0.2, help="seconds of repeats for each")
    parser.add_argument("--no-growth", action="store_true", help="leave out 10n")
    arguments = cli.parse(parser)
    names = [name for name in CASES if any(part in name for part in arguments.only)]
    if not names:
        parser.error(f"the cases are: {'; '.join(CASES)}")
    matplotlib.use("agg")
    warnings.simplefilter("ignore", semifunc.SemifuncWarning)

    times, ratios, failed = [], [], False
    for name in cli.progress(names, "cases"):
        n = CASES[name].rows or arguments.n
        small = time_case(name, n, arguments)
        large = small if arguments.no_growth else time_case(name, 10 * n, arguments)
        times.append({"case": name, "n": n, **{each: 1000 * small[each] for each in small}})
        growth = {each: large[each] / small[each] for each in small}
        ratios.append({"case": name, "sflm ms at 10n": 1000 * large.get("sflm", np.nan), **growth})
        failed |= np.isnan([*small.values(), *large.values()]).any()
    cli.print_table("Milliseconds at n rows", times)
    if not arguments.no_growth:
        cli.print_table("Time at 10n / time at n", ratios)
    if failed:
        sys.exit("The blank cells failed; the errors are above.")


if __name__ == "__main__":
    main()
