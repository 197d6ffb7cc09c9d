"""Local variances of adaptive kernels, learned together on the compressed data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from semifunc.fitting.draft import Draft
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.fitting.variance import RowVariance
from semifunc.formula.reader import RESPONSE, WEIGHTS
from semifunc.kernels.adaptive import VarianceProfile
from semifunc.solver.local import LocalModel, RowForm, learn_variances
from semifunc.terms.base import Training


def adapt_kernels(draft: Draft, estimate: Estimate, estimator: Estimator) -> Draft:
    """Replace each probe by the kernel that maximises the marginal likelihood."""
    penalties = estimate.choice.penalties
    problem = estimator.for_criteria(estimate.problem, estimate.compressed)
    form, penalised = RowForm.of(problem.without_levels(penalties))
    # Start generously: a term that another has outbid in the pilot fit may yet do better.
    edf = estimate.solution.edf[: estimate.design.dense_width][problem.groups >= 0].sum()
    columns, profiles, offsets, spans = [], [], [], {}
    for number in estimate.design.order:
        own = form.columns[:, problem.groups[penalised] == number]
        prior = draft.terms[number].local_prior()
        if prior is None:
            if own.shape[1]:
                learned = int(estimate.choice.searched[number])
                columns.append(own)
                profiles.append(
                    VarianceProfile(np.ones((own.shape[1], learned)), np.zeros((learned, learned)))
                )
                offsets.append(np.full(own.shape[1], -np.log(penalties[number])))
            continue
        start = sum(map(len, offsets))
        spans[number] = slice(start, start + prior.loadings.shape[1])
        columns.append(own @ prior.loadings)
        profiles += prior.profiles
        sizes = np.cumsum([len(profile.shape) for profile in prior.profiles])
        for part in np.split(columns[-1], sizes[:-1], axis=1):
            offsets.append(np.full(part.shape[1], _log_variance_for(part, edf / len(sizes))))
    count = form.count / _excess_noise(estimate, draft.blueprint.training, estimator)
    model = LocalModel(
        replace(form, columns=np.asfortranarray(np.hstack(columns)), count=count),
        block_diag(*(profile.shape for profile in profiles)),
        np.concatenate(offsets),
        [profile.precision for profile in profiles],
        np.ones(len(profiles)),
    )
    pointwise = np.concatenate([np.full(len(each.shape), each.pointwise) for each in profiles])
    scales = np.sqrt(learn_variances(model, pointwise))
    # The scales hold the overall size too, which leaves a penalty of one.
    return draft.revised(
        {
            number: {
                "scales": scales[span],
                "lam": draft.plans[number].get("lam", 1 / estimator.data.count),
            }
            for number, span in spans.items()
        }
    )


def _excess_noise(estimate: Estimate, training: Training, estimator: Estimator) -> float:
    """How much noisier the rows of high leverage are than the rest, if clearly so.

    Those rows supply the evidence for detail. The likelihood takes their noise to be average, so
    without this sandwich correction a few wild samples would buy a wild β.
    """
    if not estimator.family.is_linear:
        return 1.0
    design, block = estimate.design, training.block
    weights = block.get(WEIGHTS, 1.0)
    leverage = weights * RowVariance.of(design, estimate.solution.covariance)(design.pieces(block))
    residuals = block[RESPONSE] - design.predictor(block, estimate.coefficients)
    squares = weights * residuals**2 / np.maximum(1 - leverage, 1e-6) + 1e-300
    shares = leverage / leverage.sum()
    error = np.sqrt(2 * np.sum((shares - 1 / len(shares)) ** 2))
    return max(1.0, shares @ squares / squares.mean() - 2 * error)


def _log_variance_for(columns: np.ndarray, edf: float) -> float:
    """A common log variance at which these columns alone would have about this edf."""
    gram = columns.T @ columns if len(columns) > columns.shape[1] else columns @ columns.T
    values = np.linalg.eigvalsh(gram)[::-1]
    return -float(np.log(max(values[min(int(edf), len(values) - 1)], 1e-14 * values[0], 1e-200)))
