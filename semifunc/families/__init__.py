"""Response distributions. Each is a class in a file of its own, which is imported here."""

from semifunc.families.base import Family
from semifunc.families.binomial import Binomial
from semifunc.families.gamma import Gamma
from semifunc.families.gaussian import Gaussian
from semifunc.families.poisson import Poisson

__all__ = ["Binomial", "Family", "Gamma", "Gaussian", "Poisson"]
