"""The fits of several responses to the same terms."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from semifunc import storage
from semifunc.data.frames import is_dask
from semifunc.errors import SemifuncError, checks_keywords, suggest
from semifunc.fitted import SFLMResults

if TYPE_CHECKING:
    from semifunc.report.summary import Summary


class _NoResponse(SemifuncError, KeyError):
    __str__ = ValueError.__str__


@checks_keywords
class SeveralResults(Mapping[str, SFLMResults]):
    """From `sflm("protein + oil ~ ...")`. `results["oil"]` is an ordinary result."""

    def __init__(self, formula: str, fits: dict[str, SFLMResults]) -> None:
        self.formula, self._fits = formula, fits

    def __getitem__(self, name: str) -> SFLMResults:
        if name not in self._fits:
            raise _NoResponse(f"There is no response {name!r}.{suggest(name, self._fits)}")
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def predict(self, new: Any) -> pd.DataFrame:
        """A column for each response."""
        parts = {name: fit.predict(new) for name, fit in self.items()}
        if is_dask(new):
            return new[[]].assign(**parts)
        return pd.concat(parts, axis=1)

    def summary(self) -> Summary:
        """One table, with a row for each response."""
        from semifunc.report.summary import Summary, Table, show_number

        rows = [
            [
                name,
                str(fit.nobs),
                f"{fit.edf_total:.2f}",
                f"{fit.rsquared:.4f}",
                show_number(fit.scale),
                show_number(fit.gcv),
            ]
            for name, fit in self.items()
        ]
        notes = [f"{name}: {note}" for name, fit in self.items() for note in fit.notes]
        headers = ["Response", "Rows", "edf", "R-squared", "Scale", "GCV"]
        return Summary(self.formula, [Table(headers, rows, "lrrrrr")], notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one model file for all, for `semifunc.load`."""
        fits = [fit._content() for fit in self.values()]
        storage.write(path, {"formula": self.formula, "responses": list(self), "fits": fits})

    def __repr__(self) -> str:
        return f"<SeveralResults {self.formula!r}>"
