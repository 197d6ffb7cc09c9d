"""Link functions. The common three are here, and the others are statsmodels' or the caller's."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, check_choice
from semifunc.state import Array, Function, stored


def _logistic_density(predictor: Array) -> Array:
    decay = np.exp(-np.abs(predictor))
    return decay / (1 + decay) ** 2


_COMMON: dict[str, tuple[Any, ...]] = {
    "Identity": (np.asarray, np.asarray, np.ones_like),
    "Log": (np.log, np.exp, np.exp),
    "Logit": (special.logit, special.expit, _logistic_density),
}
_NAMED = ("Probit", "CLogLog", "LogLog", "LogC", "Cauchy", "Sqrt", "InversePower", "InverseSquared")
_PARAMETERS = {"Power": "power", "NegativeBinomial": "alpha"}


@stored("link", "name arguments given")
@dataclass(eq=False)
class Link:
    name: str
    arguments: list[float] = field(default_factory=list)
    given: Function | None = None
    """A link that its name does not define, which a model file therefore cannot carry."""

    @classmethod
    def of(cls, link: Any) -> Link:
        """From a name, one of statsmodels' links, or any object with the same methods."""
        if isinstance(link, str):
            check_choice("link", link, [*_COMMON, *_NAMED])
            return cls(link)
        if isinstance(link, Link):
            return link
        kind = type(link)
        if not (callable(link) and hasattr(link, "inverse") and hasattr(link, "inverse_deriv")):
            raise SemifuncError(f"A link must be like statsmodels' own, and not a {kind.__name__}.")
        if kind.__module__.startswith("statsmodels."):
            name = kind.__name__ if kind.__name__[0].isupper() else kind.__mro__[1].__name__
            if name in _PARAMETERS:
                return cls(name, [getattr(link, _PARAMETERS[name])])
            if name in _COMMON or (name in _NAMED and _same_values(link, cls(name))):
                return cls(name)
            if name == "CDFLink" and _same_values(link, cls("Probit")):
                return cls("Probit")
        return cls(kind.__name__, given=Function(kind.__name__, link))

    @cached_property
    def _functions(self) -> Any:
        if self.given is not None:
            link: Any = self.given.call() if isinstance(self.given.call, type) else self.given.call
        elif self.name in _COMMON:
            return SimpleNamespace(**dict(zip(("link", "inverse", "slope"), _COMMON[self.name])))
        else:
            from statsmodels.genmod.families import links

            check_choice("link", self.name, [*_NAMED, *_PARAMETERS])
            link = getattr(links, self.name)(*self.arguments)
        return SimpleNamespace(link=link, inverse=link.inverse, slope=link.inverse_deriv)

    @np.errstate(all="ignore")
    def __call__(self, mean: Any) -> Array:
        return self._functions.link(mean)

    @np.errstate(all="ignore")
    def inverse(self, predictor: Array) -> Array:
        return self._functions.inverse(predictor)

    @np.errstate(all="ignore")
    def slope(self, predictor: Array) -> Array:
        """The derivative of the mean in the linear predictor."""
        return self._functions.slope(predictor)

    def is_named(self, *names: str) -> bool:
        return self.given is None and self.name in names


def _same_values(link: Any, ours: Link) -> bool:
    probes = np.array([0.1, 0.3, 0.8])
    return np.allclose(link(probes), ours(probes))
