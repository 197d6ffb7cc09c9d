"""The automatic rules. Each proposes a change to the model, and the response decides on it.

A rule is a `Check` in a file of its own, which is listed here. Start reading at `base.py`.
"""

from semifunc.checks.base import Check, Proposal, Stage
from semifunc.checks.candidate import Candidate
from semifunc.checks.common_range import CommonRange
from semifunc.checks.constant_levels import ConstantLevels
from semifunc.checks.copies import Copies
from semifunc.checks.far_cells import FarCells
from semifunc.checks.far_scalars import FarScalars
from semifunc.checks.references import WrongReferences
from semifunc.checks.replicates import Replicates
from semifunc.checks.review import (
    CHECKS,
    Checks,
    cautions,
    checked_estimate,
    checked_model,
    choose_checks,
    review,
)
from semifunc.checks.serial import SerialErrors
from semifunc.checks.shared import SharedErrors
from semifunc.checks.sparse import SparseCurves

# In the order in which they run. Those that read the table again come before all the others.
CHECKS += [CommonRange(), SparseCurves(), FarCells()]
CHECKS += [ConstantLevels(), Copies(), Replicates()]
CHECKS += [FarScalars(), SerialErrors(), SharedErrors()]
CHECKS += [WrongReferences()]

__all__ = [
    "CHECKS",
    "Candidate",
    "Check",
    "Checks",
    "Proposal",
    "Stage",
    "cautions",
    "checked_estimate",
    "checked_model",
    "choose_checks",
    "review",
]
