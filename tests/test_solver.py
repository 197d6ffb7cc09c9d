"""The solver by itself: derivatives against differences, and each problem against the dense one."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import sample
from scipy import optimize, special

from semifunc import SemifuncWarning, linalg, load, sflm
from semifunc.solver.arrow import ArrowProblem
from semifunc.solver.criteria import GCV, REML
from semifunc.solver.crossed import CrossedProblem
from semifunc.solver.levels import Elimination, LevelProblem
from semifunc.solver.optimise import Objective, optimise
from semifunc.solver.penalty import LogLinear, Penalties, Penalty, SumOfPenalties, ridge
from semifunc.solver.problem import Problem
from semifunc.solver.rows import RowProblem

ROWS, WIDTH, LEVELS = 60, 14, 12
CRITERIA = [REML(), GCV(1.4)]
EXACT = ["dense", "arrow"]  # without levels, and with analytic Hessians


class Chain(Penalty):
    """A tridiagonal precision with two parameters."""

    count = 2

    def log_precision(self, parameters):
        return np.full(LEVELS, parameters[0]), np.tile([1.0, 0.0], (LEVELS, 1))

    def bands(self, parameters):
        size, link = np.exp(parameters[0]), special.expit(parameters[1]) / 2
        diagonal, beside = np.full(LEVELS, size), np.full(LEVELS - 1, -size * link)
        return diagonal, beside, np.linalg.slogdet(full_matrix(diagonal, beside))[1]


def full_matrix(diagonal, beside):
    beside = np.zeros(len(diagonal) - 1) if beside is None else beside
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def draw(kind, scale=None, seed=0):
    """A problem with a ridge, a sum of two penalties and perhaps levels; and its rows."""
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(ROWS, WIDTH)) / np.arange(1, WIDTH + 1) ** 0.5
    levels = np.eye(LEVELS)[np.arange(ROWS) ** 2 % 23 % LEVELS] * (kind not in EXACT)
    response = columns @ rng.normal(size=WIDTH) + levels @ rng.normal(size=LEVELS)
    rows = np.column_stack([columns, 0.05 * rng.normal(size=ROWS), rng.normal(response)])
    placed = [(ridge(5), slice(2, 7)), (SumOfPenalties(rng.uniform(size=(7, 2))), slice(7, 14))]
    common = ROWS, scale, np.ones(WIDTH, bool), np.zeros(WIDTH)
    if kind == "arrow":  # two parts of unequal size, one with a free column, and a border
        parts, placed = [np.r_[1:5], np.r_[7:14]], [(ridge(3), slice(2, 5)), *placed[1:]]
        rows[::2, parts[0]] = rows[1::2, parts[1]] = 0.0
        penalties = Penalties([*placed, (ridge(2), slice(5, 7))], WIDTH)
        return ArrowProblem(rows.T @ rows, penalties, *common, parts=parts), rows, levels[:, :0]
    if kind in ("crossed", "nested"):
        second = rng.integers(5, size=ROWS) if kind == "crossed" else levels.argmax(axis=1) % 5
        rows[:, 2:7] = np.eye(5)[second]
        rows[:, -1] += rng.normal(size=5)[second]
        penalties = Penalties([*placed, (ridge(LEVELS), slice(WIDTH, WIDTH + LEVELS))], WIDTH)
        own = {"weights": levels.sum(axis=0), "sums": levels.T @ rows}
        problem = CrossedProblem(
            rows.T @ rows, penalties, *common, **own, crossed=penalties.blocks[:1]
        )
        return problem, rows, levels
    if kind == "dense":
        return Problem(rows.T @ rows, Penalties(placed, WIDTH), *common), rows, levels[:, :0]
    own = ridge(LEVELS) if kind == "levels" else Chain()
    penalties = Penalties([*placed, (own, slice(WIDTH, WIDTH + LEVELS))], WIDTH)
    sums = {"weights": levels.sum(axis=0), "sums": levels.T @ rows}
    return LevelProblem(rows.T @ rows, penalties, *common, **sums), rows, levels


def free_objective(problem, criterion, count):
    return Objective(problem, criterion, np.full(count, -40.0), np.full(count, 40.0))


def differences(function, position, step=1e-4):
    steps = step * np.eye(len(position))
    return np.array([(function(position + h) - function(position - h)) / (2 * step) for h in steps])


@pytest.mark.parametrize("kind", [*EXACT, "levels", "series", "crossed", "nested"])
def test_quantities_and_solution_against_plain_algebra(kind):
    problem, rows, levels = draw(kind)
    position = np.linspace(-1, 1, problem.penalties.count)
    design = np.hstack([rows[:, :WIDTH], levels])
    penalty = np.diag(np.append(problem.precision(position), np.zeros(levels.shape[1])))
    if kind not in EXACT:
        last = problem.penalties.blocks[-1]
        penalty[WIDTH:, WIDTH:] = full_matrix(*last.penalty.bands(position[last.parameters])[:2])
    inverse = np.linalg.inv(design.T @ design + penalty)
    coefficients = inverse @ design.T @ rows[:, -1]
    residuals = rows[:, -1] - design @ coefficients
    determinant = -np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(penalty[2:, 2:])[1]

    factor, solution = problem.trial(position), problem.solve(position)
    assert_allclose(factor.rss, residuals @ residuals)
    assert_allclose(factor.penalised_rss, residuals @ rows[:, -1])
    assert_allclose(factor.edf, np.trace(inverse @ design.T @ design))
    assert_allclose(factor.log_determinant, determinant - rows[:, -2] @ residuals)
    assert_allclose(problem.penalty(position, coefficients), coefficients @ penalty @ coefficients)
    assert_allclose(solution.coefficients, coefficients, atol=1e-10)
    assert_allclose(solution.edf, np.diag(inverse @ design.T @ design), atol=1e-10)
    root = solution.covariance.whole_root()
    rest = inverse - root @ root.T
    assert_allclose(rest[:WIDTH], 0, atol=1e-10)
    if kind not in EXACT:
        assert_allclose(solution.covariance.levels[0], np.diag(rest)[WIDTH:])
        assert_allclose(solution.covariance.levels[1, :-1], np.diag(rest, 1)[WIDTH:], atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [None, 0.7])
@pytest.mark.parametrize("criterion", CRITERIA, ids=repr)
@pytest.mark.parametrize("kind", [*EXACT, "levels", "series"])
def test_derivatives_against_differences(kind, criterion, scale, seed):
    problem = draw(kind, scale, seed)[0]
    objective = free_objective(problem, criterion, problem.penalties.count)
    position = np.random.default_rng(seed).normal(size=problem.penalties.count)
    gradient, hessian = objective.at(position).derivatives()
    slopes = lambda place: differences(lambda p: objective.at(p).value, place)  # noqa: E731
    tolerance = 1e-5 if kind in EXACT else 2e-2
    assert_allclose(gradient, slopes(position), atol=tolerance / 20)
    assert_allclose(hessian, differences(slopes, position, 1e-2), atol=max(tolerance, 2e-4))


@pytest.mark.parametrize("criterion", CRITERIA, ids=repr)
@pytest.mark.parametrize("kind", [*EXACT, "series"])
def test_scan_against_refactoring(kind, criterion):
    problem = draw(kind)[0]
    objective = free_objective(problem, criterion, problem.penalties.count)
    point, steps = objective.at(np.full(problem.penalties.count, 0.3)), np.arange(-12.0, 13, 3)
    for block in problem.penalties.dense:
        scanned = criterion.score(point.fit.along(block, np.exp(steps)), problem.constants)
        assert_allclose(scanned, [point.moved(block.parameters, step).value for step in steps])


@pytest.mark.parametrize("size", [2, 3, 7, 1024, 1025, 2500])
def test_cyclic_reduction_against_a_plain_solve(size):
    rng = np.random.default_rng(size)
    bands = np.full(size, 200.0), rng.uniform(-100, -99, size - 1), 0.0
    elimination, columns = Elimination(rng.uniform(size=size), bands), rng.normal(size=(size, 3))
    assert_allclose(elimination.explained(columns), columns.T @ elimination.solve(columns))


@pytest.mark.parametrize("scale", [None, 0.7])
def test_row_form_against_the_dense_one(scale):
    problem = draw("dense", scale)[0]
    problem.gram[-2] = problem.gram[:, -2] = 0.0
    penalty = LogLinear(np.random.default_rng(0).dirichlet(np.ones(3), WIDTH - 2))
    problem = replace(problem, penalties=Penalties([(penalty, slice(2, WIDTH))], WIDTH))
    rows = replace(RowProblem.of(problem), penalty=penalty)
    dense, wide = (free_objective(each, REML(), 3) for each in (problem, rows))
    here, there = np.array([0.5, -1, 1]), np.array([-1.0, 2, 0])
    changes = [each.at(here).value - each.at(there).value for each in (dense, wide)]
    assert_allclose(*changes, atol=1e-3)
    gradient, hessian = wide.at(here).derivatives()
    assert_allclose(gradient, differences(lambda p: wide.at(p).value, here), atol=1e-5)
    assert np.linalg.eigvalsh(hessian).min() > 0


@pytest.mark.parametrize("scale", [None, 0.7])
@pytest.mark.parametrize("kind", ["crossed", "nested"])
def test_crossed_levels_have_the_gradient_and_the_optimum_of_dense_ones(kind, scale):
    problem = draw(kind, scale)[0]
    plain = LevelProblem(**{f.name: getattr(problem, f.name) for f in fields(LevelProblem)})
    objective, position = free_objective(problem, REML(), 4), np.array([0.4, -1, 1, -0.3])
    gradient, hessian = objective.at(position).derivatives()
    assert_allclose(gradient, differences(lambda p: objective.at(p).value, position), atol=1e-3)
    assert_allclose(problem.dense(position).gram, plain.dense(position).gram, atol=1e-10)
    lower, start, upper = problem.limits()
    found = [optimise(Objective(each, REML(), lower, upper), start) for each in (problem, plain)]
    assert found[0].converged and found[0].value < found[1].value + 1e-2


@pytest.mark.parametrize("criterion", CRITERIA, ids=repr)
@pytest.mark.parametrize("kind", [*EXACT, "levels", "series"])
def test_search_is_no_worse_than_a_general_optimiser(kind, criterion):
    problem = draw(kind)[0]
    lower, start, upper = problem.limits()
    objective = Objective(problem, criterion, lower, upper)
    best = optimise(objective, start)
    with np.errstate(all="ignore"):
        other = optimize.minimize(lambda p: objective.at(p).value, np.zeros(len(start)))
    assert best.converged and objective.at(best.position).value < other.fun + 1e-3


@pytest.mark.parametrize("term", ["re(subject{})", "s(z{})"])
def test_binomial_penalty_minimises_the_laplace_approximation(term):
    data = sample(250).eval("event = (event + subject % 2 + (z < 0.4)) > 1")
    results = sflm(f"event ~ {term.format('')}", data, family="binomial")
    estimate = results._rows.estimate
    pieces = estimate.design.pieces(estimate.design.reader.read(data).block(slice(None)))

    design, free = estimate.design.dense_columns(pieces), len(estimate.problem.free)

    def laplace(log_penalty):
        penalty = np.diag(np.exp(log_penalty) * (np.arange(design.shape[1]) >= free))
        coefficients = np.zeros(len(penalty))
        for _ in range(30):
            mean = special.expit(design @ coefficients)
            hessian = (design.T * mean * (1 - mean)) @ design + penalty
            score = design.T @ (data.event.to_numpy() - mean) - penalty @ coefficients
            coefficients += np.linalg.solve(hessian, score)
        loss = -2 * np.log(np.where(data.event, mean, 1 - mean)).sum()
        complexity = np.linalg.slogdet(hessian)[1] - (len(penalty) - free) * log_penalty
        return loss + coefficients @ penalty @ coefficients + complexity

    chosen = np.log(250 * results.lam.iloc[0])
    best = optimize.minimize_scalar(laplace, (chosen - 1, chosen + 1)).x
    assert chosen == pytest.approx(best, abs=0.01)


def test_failures_of_lapack_are_raised():
    for call in (
        lambda: linalg.cholesky(np.array([[1.0, np.nan], [np.nan, 1.0]])),
        lambda: linalg.solve_lower(np.zeros((2, 2)), np.ones(2)),
        lambda: linalg.invert_lower(np.zeros((2, 2))),
    ):
        with pytest.raises(np.linalg.LinAlgError):
            call()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_levels_without_any_dense_column(family, tmp_path):
    rng, group = np.random.default_rng(0), np.arange(400).repeat(6)
    data = pd.DataFrame({"g": group, "y": 1.0 * (rng.normal(rng.normal(size=400)[group]) > 0)})
    results = sflm("y ~ 0 + re(g)", data, family=family, groups=False)
    penalty, mean = 2400 * results.lam.iloc[0], results.fittedvalues
    scores = (data.y - mean).groupby(group).sum()
    assert_allclose(penalty * results.component("re(g)").estimate, scores, atol=1e-3)
    results.save(tmp_path / "model")
    assert str(load(tmp_path / "model").summary()) == str(results.summary())
    assert_allclose(results.get_prediction(data).predicted_mean, mean)


def test_reweighting_waits_for_the_levels():
    """The data are symmetric, so the intercept is right from the first pass."""
    rng, group = np.random.default_rng(0), np.arange(400).repeat(6)
    events = rng.logistic(rng.normal(0, 2, 400)[group]) > 0
    data = pd.DataFrame({"g": np.append(group, group + 400), "y": np.append(events, ~events)})
    results = sflm("y ~ re(g)", data, family="binomial", groups=False)
    scores = (data.y - results.fittedvalues).groupby(data.g).sum()
    penalised = 4800 * results.lam.iloc[0] * results.component("re(g)").estimate
    assert_allclose(penalised, scores, atol=1e-4)


def test_a_separated_fit_reports_the_penalty_that_it_used():
    data = sample(100).eval("event = z > 0.5")
    with pytest.warns(SemifuncWarning, match="separated"):
        first = sflm("event ~ s(z, lam=1e-14)", data, family="binomial")
        again = sflm(f"event ~ s(z, lam={2 * first.lam.iloc[0]})", data, family="binomial")
    assert again.edf.iloc[0] < first.edf.iloc[0] - 1e-3
