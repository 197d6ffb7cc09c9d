"""Checks the assumed scale of counts and proportions, under which noise could pass as signal."""

from __future__ import annotations

from dataclasses import replace

from scipy import special

from semifunc.errors import warn
from semifunc.fitting.driver import fit_blueprint
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.terms.blueprint import Blueprint


def fit_checking_dispersion(
    blueprint: Blueprint, estimator: Estimator, scale_is_given: bool
) -> tuple[Estimate, Estimator, list[str]]:
    """The fit, the estimator that it came from, and a note if the response is overdispersed."""
    scale, notes = estimator.scale, []
    if scale and estimator.family.name in ("Binomial", "Poisson") and not estimator.is_binary:
        lenient = replace(estimator, scale=None)
        estimate = fit_blueprint(blueprint, lenient)
        df = estimator.data.count - estimate.solution.edf.sum()
        ratio = estimate.compressed.totals.pearson / scale / df
        if ratio > 1.3 and special.chdtrc(df, ratio * df) < 1e-4:
            finding = f"The response is overdispersed, by a factor of {ratio:.3g}"
            if not scale_is_given:
                return estimate, lenient, [f"{finding}, so the scale was estimated."]
            notes = [f"{finding}, so the fit is too flexible and too sure. Leave scale= out."]
            warn(notes[0])
    return fit_blueprint(blueprint, estimator), estimator, notes
