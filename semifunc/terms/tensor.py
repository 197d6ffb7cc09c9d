"""`te(z1, z2, ...)`: a surface with a smoothness of its own in each scalar."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.kernels.basis import Basis
from semifunc.kernels.tensor import Margin, TensorBasis
from semifunc.solver.penalty import Penalty, SumOfPenalties
from semifunc.state import stored
from semifunc.terms import options
from semifunc.terms.base import TermFit, TermSpec
from semifunc.terms.options import Settings
from semifunc.terms.smooth import Scalars, SmoothTerm

MOST_SCALARS = 4


def _each(check: options.Check) -> options.Check:
    """One value for all the margins, or one for each."""

    def checked(name: str, value: Any) -> Any:
        if isinstance(value, Real) or not isinstance(value, list | tuple):
            return check(name, value)
        return [None if item is None and name == "period" else check(name, item) for item in value]

    return checked


MARGINS: dict[str, options.Check] = {
    "lam": _each(options.multiplier),
    "rank": _each(options.whole(3, 100)),
    "by": options.anything,
}


def for_margins(spec: TermSpec, name: str, default: Any, count: int) -> list[Any]:
    values = spec.options.get(name, default)
    values = values if isinstance(values, list) else [values] * count
    if len(values) != count:
        raise SemifuncError(f"{name}= takes one value, or one for each of the {count} directions.")
    return values


def margin_sizes(spec: TermSpec, initial: list[int]) -> list[int]:
    for_margins(spec, "lam", None, len(initial))
    caps = for_margins(spec, "rank", np.inf, len(initial))
    return [int(min(size, cap)) for size, cap in zip(spec.get("sizes", initial), caps)]


def refine_margins(basis: TensorBasis, fit: TermFit, sizes: list[int]) -> Settings:
    grown = basis.grown(fit.edf, sizes, may_shrink="sizes" not in fit.spec.chosen)
    larger = margin_sizes(fit.spec.choose({"sizes": grown}), sizes)
    unpenalised = 0 in for_margins(fit.spec, "lam", None, len(sizes))
    return {"sizes": larger} if np.greater(larger, sizes).any() and not unpenalised else {}


@stored("te")
@dataclass(eq=False, kw_only=True)
class TensorTerm(SmoothTerm):
    call: ClassVar[str] = "te"
    accepts: ClassVar = {**MARGINS, "period": _each(options.positive)}

    @classmethod
    def make_basis(
        cls, spec: TermSpec, training: Training, scalars: Scalars
    ) -> tuple[Basis, Settings]:
        count = len(spec.inputs)
        if not 2 <= count <= MOST_SCALARS:
            raise SemifuncError(
                f"te() takes 2 to {MOST_SCALARS} scalars. Use s() for other numbers."
            )
        values = np.vstack([scalars.narrowed, scalars.ranges.T]).T
        periods = for_margins(spec, "period", None, count)
        basis = TensorBasis([Margin.on(*each) for each in zip(values, cls._sizes(spec), periods)])
        return basis, {"description": basis.description}

    @staticmethod
    def _sizes(spec: TermSpec) -> list[int]:
        products, count = np.clip(8 * spec.training.count**0.3, 36, 200), len(spec.inputs)
        return margin_sizes(spec, [max(round(products ** (1 / count)), 4)] * count)

    @classmethod
    def candidates(cls, spec: TermSpec, training: Training) -> list[Settings]:
        return []

    @property
    def _tensor(self) -> TensorBasis:
        assert isinstance(self._inner, TensorBasis)
        return self._inner

    def penalty(self) -> Penalty:
        return SumOfPenalties(self._tensor.shares)

    def refine(self, fit: TermFit) -> Settings:
        return refine_margins(self._tensor, fit, self._sizes(fit.spec)) if self.size else {}

    @property
    def periods(self) -> list[float | None]:
        """For each scalar: the length of its cycle, if it has one."""
        splines = [margin.spline for margin in self._tensor.margins]
        return [spline.length if spline.periodic else None for spline in splines]

    def _is_periodic(self, number: int) -> bool:
        return self.periods[number] is not None
