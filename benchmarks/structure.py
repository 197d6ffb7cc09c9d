"""The cost of models that have structure to use, each over that of a plainer model.

Both times are of the whole call, on the same rows and in the same run.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import cli
from benchmarks.layouts import LAYOUTS
from benchmarks.timing import best_time
from semifunc import cross_validate, sflm
from semifunc.datasets import simulate


def fit(formula, data, **options):
    return lambda: sflm(formula, data, **options)


def by_levels(levels, term="s(z{})"):
    def case(rng):
        data = simulate(800 * levels, seed=rng)
        level = rng.permutation(len(data)) % levels
        data = data.assign(g=pd.Categorical(level), y=data["y"] + np.sin(5 * data["z"] + level))
        parts = [fit(f"y ~ {term.format('')}", part) for _, part in data.groupby(level)]
        return fit(f"y ~ {term.format(', by=g')}", data), lambda: [part() for part in parts]

    return case


def random_effects(second):
    def case(rng):
        data = simulate(20_000, seed=rng)
        a, b = rng.integers(2000, size=(2, len(data)))
        v, effects = rng.normal(size=len(data)), rng.normal(size=(2, 2000))
        y = data["y"] + effects[0, a] + effects[1, b] / 2 + effects[1, a] * v / 2
        data = data.assign(a=a, b=b, v=v, y=y)
        return fit(f"y ~ f(x) + re(a) + {second}", data), fit("y ~ f(x) + re(a)", data)

    return case


def many_smooths(rng):
    data = pd.DataFrame(rng.uniform(size=(2000, 30))).add_prefix("z")
    data["y"] = np.sin(data * np.linspace(0, 9, 30)[rng.permutation(30)]).sum(axis=1)
    data["y"] += rng.normal(size=len(data))
    return [fit("y ~ " + " + ".join(f"s(z{n})" for n in range(count)), data) for count in (30, 10)]


def long_grid(term):
    def case(rng):
        data = simulate(300, points=20_000, seed=rng)
        return fit(f"y ~ {term}", data), fit("y ~ f(x)", data)

    return case


def gaps(rng):
    data = simulate(20_000, seed=rng)
    return [fit("y ~ f(x) + s(z)", each) for each in (LAYOUTS["gaps"](data, rng), data)]


def four_scalars(rng):
    data = pd.DataFrame(rng.uniform(size=(2000, 4)), columns=list("abcd"))
    data["y"] = rng.normal(np.sin(4 * data["a"] * data["b"]) + np.cos(3 * (data["c"] - data["d"])))
    return fit("y ~ s(a, b, c, d)", data), fit("y ~ s(a, b)", data)


def tuned_binomial(rng):
    data = simulate(5000, seed=rng).assign(subject=np.arange(5000) // 5)
    signal = data["signal"] - data["signal"].mean() + rng.normal(size=1000)[data["subject"]]
    data["y"] = rng.logistic(signal) > 0
    formulas = (f"y ~ f(x) + s(z{kernel}) + re(subject)" for kernel in (', kernel="gaussian"', ""))
    return [fit(formula, data, family="binomial") for formula in formulas]


def two_jobs(rng):
    data = simulate(500, points=700, seed=rng)
    return [partial(cross_validate, "y ~ s(x)", data, cv=6, n_jobs=jobs) for jobs in (2, 1)]


CASES = {
    "s(z, by=g), 25 levels of 800 rows": ("the levels apart", by_levels(25)),
    "s(z, by=g), 50 levels": ("the levels apart", by_levels(50)),
    "f(x, by=g), 25 levels": ("the levels apart", by_levels(25, "f(x{})")),
    "two crossed re() of 2,000 levels, 20,000 rows": ("one of them", random_effects("re(b)")),
    "random intercepts and slopes, 2,000 levels": ("intercepts", random_effects("re(a, by=v)")),
    "30 smooths, 2,000 rows": ("10 smooths", many_smooths),
    "s(x), 300 curves of 20,000 points": ("f(x)", long_grid("s(x)")),
    "a Matérn f(x), the same curves": ("f(x)", long_grid('f(x, kernel="matern")')),
    "a tenth of the points missing, 20,000 rows": ("no gaps", gaps),
    "s() of four scalars, 2,000 rows": ("s() of two", four_scalars),
    "a tuned kernel beside re(), binomial": ("a spline", tuned_binomial),
    "six folds of s(x), with n_jobs=2": ("one job", two_jobs),
}


def main():
    parser = cli.new_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose name has one of these")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds of repeats for each")
    parser.add_argument("--seed", type=int, default=0, help="of the data")
    arguments = cli.parse(parser)
    names, rows = [name for name in CASES if any(part in name for part in arguments.only)], []
    for name in cli.progress(names, "cases"):
        against, case = CASES[name]
        calls = case(np.random.default_rng(arguments.seed))
        own, plain = (best_time(call, arguments.budget, least_repeats=2) for call in calls)
        rows.append(
            {"model": name, "ms": 1000 * own, "over that of": against, "ratio": own / plain}
        )
    cli.print_table("Time over that of a plainer model", rows)


if __name__ == "__main__":
    main()
