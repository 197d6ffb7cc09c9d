"""`load`: from a model file to the results that were saved in it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from semifunc import storage
from semifunc.averaging.results import AverageResults, Blend
from semifunc.errors import SemifuncError, checks_keywords
from semifunc.fitted import SFLMResults
from semifunc.results.model import FittedModel
from semifunc.results.training import RowStatistics
from semifunc.several import SeveralResults


@checks_keywords
def load(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]] | None = None,
) -> Any:
    """Open a file that `save` wrote.

    Parameters
    ----------
    path : str or path
        The file.
    functions : dict or list, optional
        The formula's own functions and kernels, by name. Nothing else outside a safe set is run.

    Returns
    -------
    SFLMResults, AverageResults or SeveralResults
        It predicts, summarises and plots, but has no training rows.
    """
    if not isinstance(functions, Mapping):
        try:
            functions = {function.__name__: function for function in functions or ()}
        except (TypeError, AttributeError):
            raise SemifuncError("functions must be a list of them, or a dict by name.") from None

    def opened(content: Any) -> Any:
        match content:
            case {"model": FittedModel() as fit, "statistics": RowStatistics() as statistics}:
                results = SFLMResults(fit, statistics)
                results._concordance = content.get("concordance")
                return results
            case {"blend": Blend() as blend, "members": list(members)}:
                return AverageResults(blend, list(map(opened, members)))
            case {"formula": str(formula), "responses": list(names), "fits": list(fits)}:
                return SeveralResults(formula, dict(zip(names, map(opened, fits))))
        raise SemifuncError(f"{os.fspath(path)!r} does not hold a semifunc model.")

    return opened(storage.read(path, functions))
