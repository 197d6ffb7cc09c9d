"""Local variances of adaptive kernels, learned together on the compressed data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from semifunc.fitting.draft import Draft
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.kernels.adaptive import VarianceProfile
from semifunc.solver.local import LocalModel, RowForm, learn_variances


def adapt_kernels(draft: Draft, estimate: Estimate, estimator: Estimator) -> Draft:
    """Replace each probe by the kernel that maximises the marginal likelihood."""
    penalties = estimate.choice.penalties
    problem = estimator.for_criteria(estimate.problem, estimate.compressed)
    form, penalised = RowForm.of(problem.without_levels(penalties)[0])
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
        edf = estimate.solution.edf[estimate.design.slices[number]].sum()
        sizes = np.cumsum([len(profile.shape) for profile in prior.profiles])
        for part in np.split(columns[-1], sizes[:-1], axis=1):
            offsets.append(np.full(part.shape[1], _log_variance_for(part, edf / len(sizes))))
    model = LocalModel(
        replace(form, columns=np.asfortranarray(np.hstack(columns))),
        block_diag(*(profile.shape for profile in profiles)),
        np.concatenate(offsets),
        block_diag(*(profile.precision for profile in profiles)),
    )
    may_spike = np.concatenate(
        [np.full(len(profile.shape), profile.spikes) for profile in profiles]
    )
    scales = np.sqrt(learn_variances(model, np.zeros(model.shape.shape[1]), may_spike))
    return draft.revised({number: {"scales": scales[span]} for number, span in spans.items()})


def _log_variance_for(columns: np.ndarray, edf: float) -> float:
    """A common log variance at which these columns alone would have about this edf."""
    gram = columns.T @ columns if len(columns) > columns.shape[1] else columns @ columns.T
    values = np.linalg.eigvalsh(gram)[::-1]
    return -float(np.log(max(values[min(int(edf), len(values) - 1)], 1e-14 * values[0], 1e-200)))
