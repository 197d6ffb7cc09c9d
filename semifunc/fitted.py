"""The results that users hold: the numbers, with their tables, figures and file."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from semifunc import storage
from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError, checks_keywords
from semifunc.formula.reader import RESPONSE
from semifunc.paper.representer import Representer, build_representer
from semifunc.report.validation import Validation
from semifunc.results import held_out
from semifunc.results.answers import Answers
from semifunc.results.model import FittedModel
from semifunc.results.outliers import outlier_table, robust_ratios
from semifunc.results.prediction import weights_in
from semifunc.state import Array
from semifunc.terms.options import flag

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semifunc.report.summary import Summary


@checks_keywords
class Predictive(ABC):
    """What a fit and an average of fits offer alike."""

    formula: str
    _fit: FittedModel

    @abstractmethod
    def _outlier_table(self) -> pd.DataFrame: ...

    @abstractmethod
    def _content(self) -> dict[str, Any]:
        """What a model file holds of it."""

    def _held_out(self, new: pd.DataFrame) -> tuple[Array, Array | None]:
        """The means for new rows, and the limits for their responses if those can be known."""
        return held_out.predicted(self, new)

    def validate(self, new: Any) -> Validation:
        """Measure the predictions for `new`, which holds the response too.

        The response is read and checked as in the fit. If that had weights, the `coverage` of
        intervals needs them in `new`, under the same column's name.
        """
        fit, frame = self._fit, as_frame(new)
        response, (mean, limits) = held_out.responses(fit, frame), self._held_out(frame)
        shown = held_out.labelled(fit.family, response, mean, frame.index)
        metrics = held_out.measure(fit.family, response, mean, limits)
        levels = fit.design.reader.scalars[RESPONSE].levels
        return Validation(self.formula, fit.family, *shown, metrics, levels)

    def outliers(self) -> pd.DataFrame:
        """The training rows that stand out, and in `reason` by what.

        `residual` is standardised, and for an average is that of a left-out row. `T2` measures a
        curve within the principal components of the others, and `Q` what those leave of it; both
        are multiples of their limits.
        """
        return self._outlier_table().query("reason != ''")

    def plot_outliers(self, ax: Any = None) -> Figure:
        """T² against Q, with the rows that stand out named."""
        from semifunc.report.diagnostics import plot_outliers

        return plot_outliers(self._outlier_table(), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, without the training rows, for `semifunc.load`."""
        storage.write(path, self._content())


@checks_keywords
class SFLMResults(Answers, Predictive):
    """A fitted semi-functional linear model.

    Attributes
    ----------
    formula, method, algorithm : str
        What was fitted, and how.
    scale_is_known : bool
        Whether the scale was fixed, and not estimated.
    nobs, n_dropped : int
        The rows used, and those left out as incomplete.
    edf_total, df_model, df_resid : float
        The trace of the hat matrix; that less the constant; `nobs` less the trace.
    scale : float
        The error variance or dispersion: Pearson's statistic over `df_resid`, unless it is known.
    converged : bool
        Whether the search for the smoothing, and the reweighting, converged.
    notes : list of str
        What was dropped, filled or not identified. The summary prints them.
    """

    @property
    def model(self) -> Any:
        """The names that statsmodels' `summary_col` looks for."""
        names = list(self.params.index)
        return SimpleNamespace(
            formula=self.formula,
            endog_names=self.response_name,
            exog_names=names,
            data=SimpleNamespace(param_names=names),
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """Tables of the fit, the parametric terms and the other terms."""
        from semifunc.report.summary import summarise

        return summarise(self, alpha, self._concordance)

    @cached_property
    def _concordance(self) -> float | None:
        """That of the training rows in Cox's model. `load` sets it from the file."""
        if self.family.risk_sets is None:
            return None
        return self.family.measures(self._rows.response, self._rows.mean)["concordance"]

    def plot_components(
        self,
        terms: str | Sequence[str] | None = None,
        axes: Any = None,
        *,
        alpha: float = 0.05,
        simultaneous: bool = False,
        conditional: bool = False,
        partial_residuals: bool = False,
        xlabel: str | Sequence[str] | None = None,
        titles: str | Sequence[str] | None = None,
    ) -> Figure:
        """Draw each term with its band. The levels of one `by=` share their scale.

        Parameters
        ----------
        terms : str or list of str, optional
            The labels of the terms to draw. By default, all.
        axes : Axes or sequence of Axes, optional
            One for each panel. A term has one panel, but a smooth of three or more scalars has
            one for each scalar.
        alpha : float
            One minus the bands' level.
        simultaneous : bool
            Whether each band should hold its whole function at once.
        conditional : bool
            Whether the bands take the chosen smoothing as known, as mgcv's do by default.
        partial_residuals : bool
            Whether to add them to smooths of one scalar.
        xlabel : str or list of str, optional
            For the curves' axis, or one for each panel. By default it has any unit that the curve's
            headers have.
        titles : str or list of str, optional
            One for each panel.
        """
        from semifunc.report.components import plot_components

        band = {"alpha": alpha, "simultaneous": simultaneous, "conditional": conditional}
        partial_residuals = flag("partial_residuals", partial_residuals)
        return plot_components(self, terms, axes, band, partial_residuals, xlabel, titles)

    def plot_diagnostics(self, axes: Any = None) -> Figure:
        """Draw residuals, a Q-Q plot, observed against fitted, and leverage, on four axes.

        Outside the Gaussian family the Q-Q plot is against responses simulated from the fit, and a
        binary response has binned residuals in its place.
        A model with a time index, or with groups, gets one more for each, which shows dependence.
        """
        from semifunc.report.diagnostics import plot_diagnostics

        return plot_diagnostics(self, axes)

    def _outlier_table(self) -> pd.DataFrame:
        residuals = self.get_influence().resid_studentized
        if self.family.measures_spread:  # wild rows inflate the scale
            residuals = robust_ratios(residuals)
        else:
            residuals = self.resid_deviance.to_numpy() / self.scale**0.5
        return outlier_table(self._rows, pd.Series(residuals, self._rows.index))

    def _held_out(self, new: pd.DataFrame) -> tuple[Array, Array | None]:
        if weights_in(self._fit, new) is None:
            return held_out.means_alone(self, new)
        return held_out.predicted(self, new)

    def _content(self) -> dict[str, Any]:
        return {"model": self._fit, "statistics": self._source, "concordance": self._concordance}

    def representer(self) -> Representer:
        """The n × n blocks of the representer theorem, for one `f()` and one `s()`."""
        return build_representer(self._rows)

    def fit(self, *args: Any, **keywords: Any) -> NoReturn:
        """Explain that `sflm` has already fitted the model."""
        raise SemifuncError(
            "sflm() returns fitted results, so leave out .fit() and give it the options: "
            'sflm(formula, data, method="reml"). For two steps, use SFLM.from_formula(...).fit().'
        )

    def __repr__(self) -> str:
        return f"<SFLMResults {self.formula!r}: {self.nobs} rows, edf {self.edf_total:.1f}>"
