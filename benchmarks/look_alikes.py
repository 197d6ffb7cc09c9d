"""Data on which each check should fire, and ordinary data that only looks so.

A case makes a study from a random generator: rows to fit, and new rows with their true means.
Each has a scalar `v`, whose effect is near the limit of detection, for measuring power.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from semifunc import curves

NEW_ROWS = 400
FAULTS, LOOK_ALIKES = {}, {}


@dataclass
class Study:
    terms: str
    train: pd.DataFrame
    new: pd.DataFrame
    options: dict = field(default_factory=dict)
    uses_auto: bool = False


def _listed(cases, kind):
    def register(case):
        cases.setdefault(kind, {})[case.__name__.replace("_", " ")] = case
        return case

    return register


def fault(kind):
    return _listed(FAULTS, kind)


def look_alike(kind):
    return _listed(LOOK_ALIKES, kind)


def study(rng, terms, eta, noise=1.0, family=None, digits=None, **columns):
    """All but the last `NEW_ROWS` rows are for training."""
    count = len(eta)
    v = rng.normal(size=count)
    eta = eta + v * 2.2 * (2.2 if family == "binomial" else noise) / (count - NEW_ROWS) ** 0.5
    if family == "binomial":
        mean = expit(eta)
        y = 1.0 * (rng.random(count) < mean)
    elif family == "poisson":
        y = rng.poisson(mean := np.exp(eta))
    else:
        mean, y = eta, eta + rng.normal(0, noise, count)
    columns = {name: curves(x) if np.ndim(x) > 1 else x for name, x in columns.items()}
    data = pd.DataFrame({**columns, "v": v, "mean": mean, "y": y})
    data["y"] = data["y"] if digits is None else data["y"].round(digits)
    return Study(f"{terms} + v", data[:-NEW_ROWS], data[-NEW_ROWS:], {"family": family})


def waves(rng, rows, points=40, count=8):
    orders = np.arange(count)[:, None]
    shapes = np.cos(np.pi * orders * np.linspace(0, 1, points)) / (1 + orders)
    return rng.normal(size=(rows + NEW_ROWS, count)) @ shapes


def effect(x):
    return x @ np.sin(np.linspace(0.5, 6, x.shape[1])) * 4 / x.shape[1]


def peak(centre, width, points=120):
    return np.exp(-0.5 * ((np.arange(points) - np.reshape(centre, (-1, 1))) / width) ** 2)


def rain(rng, rows, wet_days=0.5, wet_hours=0.3):
    shape = rows + NEW_ROWS, 24
    is_wet = (rng.random(shape) < wet_hours) & (rng.random((shape[0], 1)) < wet_days)
    return np.round(is_wet * rng.exponential(1.5, shape), 1)


def answers(rng, rows, items):
    """On a scale from one to five."""
    attitude = rng.normal(size=(rows + NEW_ROWS, 1))
    return np.clip(np.round(3 + 1.2 * attitude + rng.normal(0, 0.5, (len(attitude), items))), 1, 5)


def series(rng, rows, rho):
    return lfilter([1], [1, -rho], rng.normal(0, (1 - rho**2) ** 0.5, rows + 100))[100:]


def of_waves(rng, rows=200, family=None, **options):
    x = waves(rng, rows)
    return study(rng, "f(x)", effect(x), 0.3, family, x=x, **options)


def matrix(frame):
    return np.array([np.asarray(curve) for curve in frame["x"]])


# Far values


def spoilt(rng, values, family=None):
    found = of_waves(rng, family=family)
    x = matrix(found.train)
    x[rng.choice(len(x), len(values), False), rng.integers(40, size=len(values))] = values
    found.train = found.train.assign(x=curves(x))
    return found


@fault("far")
def a_code_of_nines(rng):
    return spoilt(rng, [9999999, 9999999])


@fault("far")
def a_code_in_half_the_rows(rng):
    return spoilt(rng, [-999] * 100)


@fault("far")
def a_code_of_its_own(rng):
    return spoilt(rng, [4321] * 4)


@fault("far")
def a_code_of_its_own_in_half_the_rows(rng):
    return spoilt(rng, [-200] * 100)


@fault("far")
def six_rows_in_other_units(rng):
    found = of_waves(rng)
    x = (matrix(found.train) + 5) * np.where(np.arange(200) < 6, 100, 1)[:, None] - 5
    found.train = found.train.assign(x=curves(x))
    return found


@fault("far")
def two_misplaced_decimal_points(rng):
    return spoilt(rng, [1734.2, 2210.9])


@fault("far")
def a_code_under_a_binary_response(rng):
    return spoilt(rng, [-999] * 3, "binomial")


def with_far_scalar(rng, value, terms="s(z)"):
    z, w = rng.random((2, 200 + NEW_ROWS))
    found = study(rng, terms, np.sin(6 * z) + w, 0.3, z=z, w=w)
    found.train = found.train.assign(z=found.train["z"].mask(found.train.index == 5, value))
    return found


@fault("far")
def a_code_in_a_scalar(rng):
    return with_far_scalar(rng, 9999999, "s(z) + w")


@fault("far")
def a_slip_in_a_surface(rng):
    return with_far_scalar(rng, 437.0, "s(z, w)")


@look_alike("far")
def car_chargers(rng):
    x, start = rng.gamma(4, 0.03, (700, 48)) + 0.15, rng.integers(0, 8, (700, 1))
    hours = np.arange(48) - start
    x[(rng.random((700, 1)) < 0.15) & (hours >= 0) & (hours < rng.integers(2, 9, (700, 1)))] = 11
    return study(rng, "f(x)", x.sum(axis=1) / 2, 0.2, x=x)


@look_alike("far")
def prices_at_a_cap_of_nines(rng):
    x = 60 + 8 * waves(rng, 300, 24)
    x[:, 16:20][rng.random((700, 4)) < 0.004] = 9999
    return study(rng, "f(x)", x.mean(axis=1), 2.0, x=x)


def raman(rng, matters):
    count = 150 + NEW_ROWS
    rare = (rng.random(count) < 0.02) * rng.uniform(20, 50, count)
    usual = rng.uniform(0.5, 1, (count, 2))
    x = (
        usual @ peak([30, 80], 5)
        + rare[:, None] * peak(55, 1.5)
        + rng.normal(0, 0.01, (count, 120))
    )
    return study(rng, "f(x)", 3 * usual[:, 0] + matters * rare, 0.1, x=x)


@look_alike("far")
def a_rare_raman_analyte(rng):
    return raman(rng, matters=1)


@look_alike("far")
def a_rare_raman_contaminant(rng):
    return raman(rng, matters=0)


@fault("far")
def spikes_in_new_curves_too(rng):
    amounts = rng.uniform(0.5, 1, (200 + NEW_ROWS, 2))
    x = amounts @ peak([30, 80], 5) + rng.normal(0, 0.01, (len(amounts), 120))
    spikes = (rng.random(len(x)) < 0.05) * rng.uniform(20, 60, len(x))
    x[np.arange(len(x)), rng.integers(25, 35, len(x))] += spikes
    return study(rng, "f(x)", 3 * amounts[:, 0], 0.1, x=x)


@look_alike("far")
def storms(rng):
    x = rain(rng, 200, 1.0)
    x[rng.random(x.shape) < 0.0005] = 1
    x[np.arange(len(x)), rng.integers(24, size=len(x))] += (
        rng.random(len(x)) < 0.01
    ) * rng.uniform(80, 200, len(x)).round(1)
    return study(rng, "f(x)", x.sum(axis=1), 0.5, x=x)


@look_alike("far")
def a_factory_among_homes(rng):
    size = np.where(rng.random(200 + NEW_ROWS) < 0.01, 60, 1)[:, None]
    x = size * np.exp(0.3 * waves(rng, 200, 24))
    return study(rng, "f(x)", x[:, 6:18].sum(axis=1), 0.3, x=x)


@look_alike("far")
def saturated_activity_counts(rng):
    x = rng.poisson(20 * np.exp(0.5 * waves(rng, 400, 24)))
    x[:, 8:12][rng.random((800, 4)) < 0.01] = 32767
    return study(rng, "f(x)", x.sum(axis=1) / 600 - 1, family="binomial", x=x * 1.0)


@look_alike("far")
def skewed_incomes(rng):
    z = rng.lognormal(0, 1.5, 150 + NEW_ROWS)
    return study(rng, "s(z)", np.log1p(z), 0.3, z=z)


@look_alike("far")
def a_straight_line_in_a_skewed_scalar(rng):
    z = rng.lognormal(0, 1.5, 150 + NEW_ROWS)
    return study(rng, "s(z)", 0.02 * z, 0.3, z=z)


@look_alike("far")
def doses_in_powers_of_ten(rng):
    z = rng.choice([0, 0.1, 1, 10, 100, 1000], 90 + NEW_ROWS)
    return study(rng, "s(z)", 3 * z / (z + 10), 0.3, z=z)


# Copies


def resampled(rng, found):
    found.train = found.train.sample(frac=1, replace=True, random_state=rng).reset_index(drop=True)
    return found


@fault("copies")
def a_bootstrap_resample(rng):
    return resampled(rng, of_waves(rng))


@fault("copies")
def a_resample_of_binary_rows(rng):
    return resampled(rng, of_waves(rng, family="binomial"))


@fault("copies")
def a_resample_of_scalars(rng):
    z = rng.random(200 + NEW_ROWS)
    return resampled(rng, study(rng, "s(z)", 2 * np.sin(6 * z), family="binomial", z=z))


@fault("copies")
def a_resample_of_rainy_days(rng):
    x = rain(rng, 300)
    found = study(rng, "f(x)", 0.2 * x.sum(axis=1) - 1, family="binomial", x=x)
    return resampled(rng, without_v(found))


def without_v(found):
    """Rows can then be equal, and power is that of the first term."""
    found.terms = found.terms.removesuffix(" + v")
    return found


@look_alike("copies")
def dry_days(rng):
    x = rain(rng, 400)
    return without_v(study(rng, "f(x)", 0.05 * x.sum(axis=1) - 2, family="binomial", x=x))


@look_alike("copies")
def drizzle_that_never_floods(rng):
    x = rain(rng, 600, 0.7, 0.05)
    found = without_v(study(rng, "f(x)", x.sum(axis=1), x=x))
    flood = np.maximum(x.sum(axis=1) - 2, 0)
    found.train = found.train.assign(y=flood[:600] * rng.gamma(4, 0.25, 600))
    found.new = found.new.assign(mean=flood[600:])
    return found


@look_alike("copies")
def days_without_the_sensor(rng):
    x = rng.poisson(5 * np.exp(0.5 * waves(rng, 300, 24))) * (rng.random((700, 1)) < 0.7)
    return without_v(study(rng, "f(x)", x.mean(axis=1) / 40, family="poisson", x=x * 1.0))


@look_alike("copies")
def a_short_questionnaire(rng):
    x = answers(rng, 300, 4)
    return without_v(study(rng, "f(x)", 0.3 * (x.mean(axis=1) - 3), family="binomial", x=x))


@look_alike("copies")
def a_decisive_questionnaire(rng):
    x = answers(rng, 500, 8)
    return without_v(study(rng, "f(x)", 4 * (x.mean(axis=1) - 3), family="binomial", x=x))


@look_alike("copies")
def designed_profiles_run_twice(rng):
    x = np.vstack([waves(rng, 0)[:60].repeat(2, axis=0), waves(rng, 0)])
    return without_v(study(rng, "f(x)", effect(x) / 2, family="binomial", x=x))


@look_alike("copies")
def a_rounded_factorial(rng):
    a, b = rng.integers(4, size=(2, 96 + NEW_ROWS))
    return without_v(study(rng, "a + C(b)", 0.1 * a + b, 0.5, digits=1, a=a, b=b))


# Replicates


def scanned(rng, found, scatter=0.03, times=3):
    scans = found.train.loc[found.train.index.repeat(times)].reset_index(drop=True)
    found.train = scans.assign(x=curves(rng.normal(matrix(scans), scatter)))
    return found


@fault("replicates")
def triplicate_scans(rng):
    return scanned(rng, of_waves(rng, 60))


@fault("replicates")
def scans_of_a_rounded_response(rng):
    return scanned(rng, of_waves(rng, 150, digits=1))


@fault("replicates")
def scans_of_a_binary_response(rng):
    return scanned(rng, of_waves(rng, 100, "binomial"))


@fault("replicates")
def sixteen_scans_of_a_binary_response(rng):
    return scanned(rng, of_waves(rng, 40, "binomial"), times=16)


@fault("replicates")
def thousands_of_duplicates(rng):
    x = waves(rng, 3000, count=25)
    return scanned(rng, study(rng, "f(x)", effect(x), digits=1, x=x), times=2)


@look_alike("replicates")
def grades_that_lie_far_apart(rng):
    grade = rng.integers(9, size=140 + NEW_ROWS)
    x = waves(rng, 0)[grade] + 0.1 * waves(rng, 140, count=20)
    return without_v(study(rng, "f(x)", grade * 1.0, 1e-9, digits=3, x=x))


@look_alike("replicates")
def varieties_within_classes(rng):
    variety = rng.integers(25, size=250 + NEW_ROWS)
    x = waves(rng, 0)[variety] + 0.5 * waves(rng, 250)
    return study(rng, "f(x)", 6 * effect(x), family="binomial", x=x)


@look_alike("replicates")
def designed_concentrations(rng):
    level = rng.integers(15, size=90 + NEW_ROWS)
    x = level[:, None] * peak(20, 3, 40) + waves(rng, 90) + rng.normal(0, 0.05, (len(level), 40))
    found = study(rng, "f(x)", level * 1.0, 1e-9, digits=3, x=x)
    return without_v(found)


@look_alike("replicates")
def trials_of_one_stimulus(rng):
    x = np.vstack([waves(rng, 0)[:50].repeat(3, axis=0), waves(rng, 0)])
    x += rng.normal(0, 0.02, x.shape)
    return study(rng, "f(x)", 2 * effect(x), family="binomial", x=x)


@look_alike("replicates")
def whole_number_scores(rng):
    x = waves(rng, 200)
    return study(rng, "f(x)", 8 * effect(x), 0.5, digits=0, x=x)


# Serial and shared errors


def in_time(rng, trend, rho=0.0, noise=0.5, rows=250):
    """New rows lie between the training times."""
    t = np.append(np.arange(rows), rng.uniform(0, rows - 1, NEW_ROWS))
    x = waves(rng, rows)
    found = study(rng, "f(x) + s(t)", effect(x) + trend(t), noise, x=x, t=t)
    found.train = found.train.assign(y=found.train["mean"] + noise * series(rng, rows, rho))
    return found


def season(t):
    return np.sin(t / 40)


@fault("serial")
def errors_of_correlation_seven_tenths(rng):
    return in_time(rng, season, 0.7)


@fault("serial")
def errors_of_correlation_four_tenths(rng):
    return in_time(rng, season, 0.4)


@fault("serial")
def errors_of_the_second_order(rng):
    found = in_time(rng, season)
    errors = lfilter([1], [1, -1.2, 0.4], rng.normal(0, 0.25, 250))
    found.train = found.train.assign(y=found.train["mean"] + errors)
    return found


@fault("serial")
def correlated_errors_at_untidy_times(rng):
    found = in_time(rng, season, 0.7)
    t = found.train["t"].to_numpy() + 0.4 * (rng.random(250) < 0.02) - (rng.random(250) < 0.02)
    found.train = found.train.assign(t=t)[rng.random(250) > 0.05]
    return found


@fault("serial")
def correlated_errors_beside_a_lag(rng):
    found = in_time(rng, season, 0.7)
    found.terms += " + lag"
    found.train = found.train.assign(lag=found.train["y"].shift(fill_value=0))
    found.new = found.new.assign(lag=0.0)
    return found


@look_alike("serial")
def a_narrow_peak(rng):
    return in_time(rng, lambda t: 5 * np.exp(-0.5 * ((t - 100) / 2.8) ** 2))


@look_alike("serial")
def a_low_peak(rng):
    return in_time(rng, lambda t: 2 * np.exp(-0.5 * ((t - 100) / 2.0) ** 2))


@look_alike("serial")
def a_chromatogram(rng):
    centres, heights = rng.uniform(10, 240, 6), rng.uniform(1, 8, 6)
    return in_time(rng, lambda t: np.exp(-0.5 * ((t[:, None] - centres) / 2.5) ** 2) @ heights)


@look_alike("serial")
def peaks_all_along(rng):
    centres, heights = rng.uniform(5, 245, 14), rng.uniform(1, 4, 14)
    return in_time(rng, lambda t: np.exp(-0.5 * ((t[:, None] - centres) / 3) ** 2) @ heights)


@look_alike("serial")
def a_quick_cycle(rng):
    period, size = rng.uniform(5, 30), rng.uniform(0.5, 3)
    return in_time(rng, lambda t: size * np.sin(2 * np.pi * t / period))


@look_alike("serial")
def a_chirp(rng):
    return in_time(rng, lambda t: 2 * np.sin(t**2 / 1000))


@look_alike("serial")
def a_change_of_level(rng):
    return in_time(rng, lambda t: 3.0 * (t > 120.5))


@look_alike("serial")
def yesterdays_response(rng):
    count = 300 + NEW_ROWS
    x = np.column_stack([series(rng, count + 1, 0.8) for _ in range(6)]) @ waves(rng, 0)[:6]
    whole = effect(x) + lfilter([1], [1, -0.5, -0.3], rng.normal(size=count + 1))
    t = np.arange(count)
    found = study(rng, "f(x) + lag + t", whole[1:], 1e-9, x=x[1:], lag=whole[:-1], t=t)
    return without_v(found)


def meters(rng, shock, response=lambda heat: 0.02 * (heat - 17) ** 2, digits=4):
    heat = rng.uniform(5, 35, 80).round(digits)
    heat = np.append(heat.repeat(10), rng.uniform(6, 34, NEW_ROWS).round(digits))
    found = study(rng, "s(heat)", response(heat), heat=heat)
    found.train = found.train.assign(y=found.train["y"] + rng.normal(0, shock, 80).repeat(10))
    return found


@fault("shared")
def a_large_daily_shock(rng):
    return meters(rng, 2.0)


@fault("shared")
def a_small_daily_shock(rng):
    return meters(rng, 0.5)


@fault("shared")
def a_shock_under_one_weather_curve(rng):
    x = np.vstack([waves(rng, 0, count=25)[:60].repeat(8, axis=0), waves(rng, 0, count=25)])
    found = study(rng, "f(x)", effect(x), x=x)
    found.train = found.train.assign(y=found.train["y"] + rng.normal(0, 1.5, 60).repeat(8))
    return found


@look_alike("shared")
def meters_without_a_shock(rng):
    return meters(rng, 0.0)


@look_alike("shared")
def a_quick_function_of_whole_degrees(rng):
    return meters(rng, 0.0, lambda heat: 3 * np.sin(heat), digits=0)


@look_alike("shared")
def rare_deaths_by_age(rng):
    age = rng.integers(20, 85, 1500 + NEW_ROWS) * 1.0
    return study(rng, "s(age)", (age - 85) / 10, family="binomial", age=age)


@look_alike("shared")
def opening_hours(rng):
    hour = np.arange(1440 + NEW_ROWS) % 24.0
    return study(rng, "s(hour)", 3.0 * ((hour >= 8) & (hour < 20)), 0.5, hour=hour)


@look_alike("shared")
def a_jump_at_retirement(rng):
    age = rng.integers(20, 80, 2000 + NEW_ROWS) * 1.0
    return study(rng, "s(age)", age / 20 - 3 * (age >= 65), age=age)


# Sparse curves


def seen_at(rng, found, times, noise):
    """Each curve of `found` at its own times, from 0 to 1."""
    grid = np.linspace(0, 1, 40)
    for name in "train", "new":
        frame = getattr(found, name)
        own = [times() for _ in range(len(frame))]
        values = [rng.normal(np.interp(t, grid, x), noise) for t, x in zip(own, matrix(frame))]
        setattr(found, name, frame.assign(x=curves(values, own)))
    return found


@fault("sparse")
def two_to_six_noisy_visits(rng):
    def visits():
        first, last = rng.uniform(0, 0.2), rng.uniform(0.8, 1)
        return np.sort([first, last, *rng.random(rng.integers(5))])

    return seen_at(rng, of_waves(rng), visits, 0.5)


@look_alike("sparse")
def twelve_exact_readings(rng):
    jitter = np.append(np.append(0, np.ones(10)), 0) * 0.02
    return seen_at(rng, of_waves(rng), lambda: rng.uniform(-jitter, jitter) + np.arange(12) / 11, 0)


@look_alike("sparse")
def months_with_a_third_missing(rng):
    x = waves(rng, 200, 12, 12) + rng.normal(0, 0.5, (600, 12))
    eta = 2 * x[:, 4]
    x[:, 1:-1][rng.random((600, 10)) < 0.4] = np.nan
    return study(rng, "f(x)", eta, 0.2, x=x)


@look_alike("sparse")
def spectra_on_their_own_axes(rng):
    return seen_at(rng, of_waves(rng), lambda: np.arange(101) / 100 + rng.normal(0, 0.002), 0.01)


# Wrong references


def for_auto(rng, response):
    x = waves(rng, 200) + rng.normal(0, 0.02, (600, 40)) + 5
    mean, y = response(effect(x - 5))
    data = pd.DataFrame({"x": curves(x), "mean": mean, "y": y})
    return Study("x", data[:200], data[200:], uses_auto=True)


def with_slips(rng, found, sizes):
    y = found.train["y"].to_numpy().copy()
    y[: len(sizes)] += np.multiply(sizes, y.std())
    found.train = found.train.assign(y=y)
    return found


@fault("references")
def references_that_are_off_either_way(rng):
    return with_slips(rng, for_auto(rng, lambda eta: (eta, rng.normal(eta, 0.1))), [3, -3] * 4)


@fault("references")
def references_that_are_too_high(rng):
    return with_slips(rng, for_auto(rng, lambda eta: (eta, rng.normal(eta, 0.1))), [3] * 8)


@fault("references")
def tenfold_slips_among_skewed_errors(rng):
    found = for_auto(rng, lambda eta: (eta + 5, eta + 4.6 + rng.gamma(2, 0.2, len(eta))))
    return with_slips(rng, found, [40] * 8)


def mostly_zero(rng):
    def response(eta):
        chance = expit(eta - 1.5)
        return 10 * chance, (rng.random(len(eta)) < chance) * rng.gamma(2, 5, len(eta))

    return for_auto(rng, response)


@fault("references")
def a_gross_slip_in_a_skewed_response(rng):
    return with_slips(rng, mostly_zero(rng), [60])


@look_alike("references")
def a_mostly_zero_response(rng):
    return mostly_zero(rng)


@look_alike("references")
def rare_events_over_a_noisy_zero(rng):
    def response(eta):
        chance = expit(eta - 3)
        events = (rng.random(len(eta)) < chance) * rng.gamma(9, 1, len(eta))
        return 9 * chance, rng.normal(events, 0.1)

    return for_auto(rng, response)


@look_alike("references")
def a_response_that_starts_at_a_threshold(rng):
    def response(eta):
        excess = np.maximum(eta - np.quantile(eta, 0.9), 0)
        return excess, rng.normal(excess, 0.01)

    return for_auto(rng, response)


@look_alike("references")
def a_lognormal_response(rng):
    return for_auto(rng, lambda eta: (np.exp(eta + 0.5), rng.lognormal(eta)))


@look_alike("references")
def a_mildly_skewed_response(rng):
    return for_auto(rng, lambda eta: (np.exp(eta), rng.gamma(8, np.exp(eta) / 8)))


@look_alike("references")
def normal_errors(rng):
    return for_auto(rng, lambda eta: (eta, rng.normal(eta, 0.3)))


@look_alike("references")
def a_rare_analyte(rng):
    found = raman(rng, matters=1)
    return Study("x", found.train, found.new, uses_auto=True)
