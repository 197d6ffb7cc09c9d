"""What a reader of the results must be told about the data and the fit."""

from __future__ import annotations

from semifunc.errors import warn
from semifunc.fitting.estimate import WEAK_PRIOR_SPREAD, Estimate
from semifunc.transforms.gaps import GapRule


def collect_notes(estimate: Estimate) -> list[str]:
    """The notes for the summary. Those that call for action are also issued as warnings."""
    training, design = estimate.model.training, estimate.design
    survey, urgent = training.survey, [*training.notes]
    if estimate.model.separated:
        urgent.append(
            "The data are separated: some rows can be predicted with certainty, so the likelihood "
            f"has no maximum. A weak prior (standard deviation {WEAK_PRIOR_SPREAD} for each "
            "standardised coefficient) keeps the estimates finite, and their size depends on it."
        )
    if not estimate.converged:
        urgent.append("The fit did not converge. Leave out a term that the rows hardly determine.")
    for message in urgent:
        warn(message)

    notes = [
        f"Dropped {_counted(count, 'row')}: {_cause(name)}."
        for name, count in survey.dropped.items()
        if count
    ]
    for key, curve in training.reader.curves.items():
        if survey.filled[key]:
            verb = training.treatments[key].gaps.done
            notes.append(f"{verb} {_counted(survey.filled[key], 'curve')} of {curve.name}.")
        if curve.grid.holes.any():
            notes.append(f"The grid of {curve.name} has a hole; it covers {curve.grid.describe()}.")
        if curve.interpolated and curve.rule.placed is GapRule.placed:
            notes.append(f"The rows of {curve.name} have their own grids, and were interpolated.")
    if estimate.model.groups is not None:
        groups = estimate.model.groups
        notes.append(groups.note or f"Errors are clustered in {len(groups.sizes)} groups.")
    notes += estimate.model.notes
    notes += [note for effect in design.effects for note in effect.term.notes]
    return list(dict.fromkeys([*urgent, *notes, *_alias_notes(estimate)]))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _cause(name: str) -> str:
    return name if name == "zero weight" else f"{name} is missing"


def _alias_notes(estimate: Estimate) -> list[str]:
    design = estimate.design
    names, notes, lost = [""] * design.dense_width, [], set()
    for number, suffix in enumerate(design.predictors):
        names[design.parametric_columns(number)] = [n + suffix for n in design.parametric.names]
    for effect in design.effects:
        name = "β's level or slope in" if effect.term.takes == "curve" else "g's linear part in"
        names[effect.free] = [f"{name} {effect.label}"] * effect.term.n_free
        if design.is_constant(effect, estimate.problem.gram):
            lost |= set(range(effect.free.start, effect.free.stop))
            notes.append(_set_to_zero(effect.label, "all its rows have one value"))
    for column, involved in estimate.problem.aliases.items():
        if column in lost:
            continue
        others = dict.fromkeys(names[other] for other in involved if names[other] != names[column])
        aliased = f"it is aliased with {', '.join(others)}"
        notes.append(
            _set_to_zero(names[column], aliased if others else "the data hold nothing on it")
        )
    return notes


def _set_to_zero(name: str, reason: str) -> str:
    return f"{name} is not identified, and is set to zero: {reason}."
