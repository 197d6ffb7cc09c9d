"""Response distributions. Each is a class in a file of its own, which is imported here."""

from semifunc.families.base import Family
from semifunc.families.beta import Beta
from semifunc.families.binomial import Binomial
from semifunc.families.cox import Cox
from semifunc.families.gamma import Gamma
from semifunc.families.gaussian import Gaussian
from semifunc.families.multinomial import Multinomial
from semifunc.families.negbin import NegativeBinomial
from semifunc.families.ordinal import Ordinal
from semifunc.families.poisson import Poisson
from semifunc.families.quantile import Quantile
from semifunc.families.student import StudentT
from semifunc.families.tweedie import Tweedie

__all__ = [
    "Beta",
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quantile",
    "StudentT",
    "Tweedie",
]
