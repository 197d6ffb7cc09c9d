"""A new kind of term needs one class and nothing else."""

from dataclasses import dataclass

import naive
import numpy as np
import pandas as pd
import pytest
from samples import close, sample

from semifunc import SemifuncError, load, sflm
from semifunc.state import Plain
from semifunc.terms import options
from semifunc.terms.base import Component, Term, TermInfo, read_points


@pytest.fixture
def step_term():
    @dataclass(eq=False, kw_only=True)
    class StepTerm(Term):
        """`steps(z)`: a staircase whose jumps are penalised."""

        call = "steps"
        takes = "axis"
        accepts = {"lam": options.multiplier, "by": options.anything}
        centred = True
        n_free = 0
        size = 9

        edges: np.ndarray

        @classmethod
        def learn(cls, plan, training):
            moments = training.survey.moments[plan.inputs[0]]
            return cls(edges=np.linspace(moments.low, moments.high, 11))

        def columns(self, values):
            return 1.0 * (values[:, None] > self.edges[1:-1])

        def own_raw(self, block):
            return self.columns(block[self.inputs[0]])

        def component(self, at, deriv):
            points = self.edges if at is None else read_points(at, "z")
            return Component(pd.DataFrame({"z": points}), self.columns(points), 0 * points, True)

        def info(self):
            ranges, points = self.edges[None, [0, -1]], self.edges[:, None]
            return TermInfo(self.label, "smooth", "staircase", ["z"], ["number"], ranges, points)

    yield
    del Plain.registry["StepTerm"]


@pytest.mark.usefixtures("step_term")
def test_new_term_fits_reports_and_saves(tmp_path):
    data = sample()
    columns = 1.0 * (
        data.z.to_numpy()[:, None] > np.linspace(*data.z.agg(["min", "max"]), 11)[1:-1]
    )
    expected = naive.solve(data.y, [np.ones(120)], [columns @ columns.T], [0.01])
    close(sflm("y ~ steps(z, lam=0.01)", data).fittedvalues, expected.fitted)

    results = sflm("counts ~ f(x) + steps(z)", data, family="poisson")
    close(results.component("steps(z)", data.z).estimate, results.predict_terms()["steps(z)"])
    results.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    close(loaded.predict(data), results.fittedvalues)
    assert "staircase" in loaded.summary().as_text()
    assert len(loaded.plot_components().axes) == 2


def test_new_term_is_unknown_without_its_class():
    with pytest.raises(SemifuncError, match="no function 'steps'"):
        sflm("y ~ steps(z)", sample())
