"""From the plain data of format version 2 to version 3."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from semifunc.notes import Note
from semifunc.storage.values import Part

_ADDED: dict[str, dict[str, Any]] = {"cox family": {"ties": "breslow"}}
"""By a part's tag: the keys that it lacked, with the values that keep its behaviour."""

_KINDS_OF_NOTES = {
    "dropped": r"Dropped \d",
    "gaps": r"Filled gaps in|Integrated over the observed span|Used the sparse points",
    "grid": r"The grid of .* has a hole|The rows of .* have their own grids",
    "far": r".* far from (all )?its other",
    "copies": r"Copies were grouped",
    "replicates": r"Replicates found|The response is constant within",
    "groups": r"Errors are clustered",
    "serial": r"The errors are correlated",
    "references": r"Little weight went",
    "separation": r"The data are separated",
    "convergence": r"The fit did not converge",
    "family": r"The response is overdispersed|The proportions have no trials",
}
"""Notes were bare text. These are their wordings in that version; all others were on a term."""


def migrate(value: Any) -> Any:
    if type(value) is list:
        return [migrate(item) for item in value]
    if type(value) is dict:
        return {key: migrate(item) for key, item in value.items()}
    if not isinstance(value, Part):
        return value
    keys = _ADDED.get(value.tag, {}) | migrate(value.keys)
    if value.tag in ("model", "blend"):
        keys["notes"] = [_typed(text) for text in keys["notes"]]
    if value.tag == "curve":
        keys["screen"] = _screen(keys.pop("limits", [-np.inf, np.inf]), keys.pop("usual", None))
    return Part(value.tag, keys)


def _typed(text: str) -> Note:
    kinds = (kind for kind, wording in _KINDS_OF_NOTES.items() if re.match(wording, text))
    return Note(text, next(kinds, "term"))


def _screen(limits: list[float], usual: list[float] | None) -> Part:
    """Every finite value beyond `limits` was a code."""
    (low, high), largest = limits, np.finfo(float).max
    codes = [span for span in ([-largest, low], [high, largest]) if np.isfinite(span).all()]
    return Part(
        "code screen", {"codes": np.reshape(codes, (-1, 2)), "usual": usual, "free": limits}
    )
