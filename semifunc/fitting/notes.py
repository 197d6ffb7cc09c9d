"""What a reader of the results must be told about the data and the fit."""

from __future__ import annotations

from semifunc.errors import warn
from semifunc.fitting.estimate import WEAK_PRIOR_SPREAD, Estimate
from semifunc.formula.binder import Training
from semifunc.notes import Note
from semifunc.transforms.gaps import GapRule


def collect_notes(estimate: Estimate) -> list[Note]:
    """The notes for the summary. Those that call for action are also issued as warnings."""
    model = estimate.model
    urgent = [*model.warnings]
    if model.separated:
        text = (
            "The data are separated: some rows can be predicted with certainty, so the likelihood "
            f"has no maximum. A weak prior (standard deviation {WEAK_PRIOR_SPREAD} for each "
            "standardised coefficient) keeps the estimates finite, and their size depends on it."
        )
        urgent.append(Note(text, "separation"))
    if not estimate.converged:
        text = "The fit did not converge. Leave out a term that the rows hardly determine."
        urgent.append(Note(text, "convergence"))
    for message in urgent:
        warn(str(message))

    of_terms = [text for effect in estimate.design.effects for text in effect.term.notes]
    notes = [*urgent, *_reading_notes(model.training), *model.notes]
    notes += [Note(text, "term") for text in [*of_terms, *_alias_notes(estimate)]]
    return list(dict.fromkeys(notes))


def _reading_notes(training: Training) -> list[Note]:
    survey = training.survey
    notes = [
        Note(f"Dropped {_counted(len(rows), 'row')}: {_cause(name)}.", "dropped", rows)
        for name, rows in survey.dropped_rows.items()
        if len(rows)
    ]
    for key, curve in training.reader.curves.items():
        if (rows := survey.filled_rows.get(key)) is not None:
            verb = training.treatments[key].gaps.done
            text = f"{verb} {_counted(len(rows), 'curve')} of {curve.name}."
            notes.append(Note(text, "gaps", rows))
        if curve.grid.holes.any():
            text = f"The grid of {curve.name} has a hole; it covers {curve.grid.describe()}."
            notes.append(Note(text, "grid"))
        if curve.interpolated and curve.rule.placed is GapRule.placed:
            text = f"The rows of {curve.name} have their own grids, and were interpolated."
            notes.append(Note(text, "grid"))
    return notes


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
