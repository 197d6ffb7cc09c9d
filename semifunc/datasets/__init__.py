"""Data to try the package on: real spectra, and a simulation whose truth is known."""

from semifunc.datasets.simulation import simulate, true_beta, true_g
from semifunc.datasets.tecator import load_tecator

__all__ = ["load_tecator", "simulate", "true_beta", "true_g"]
