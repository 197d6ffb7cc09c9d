"""Terms: frozen maps from rows to free and penalised columns."""

from semifunc.terms import curve_smooth, functional, projection, random, serial, smooth

__all__ = ["curve_smooth", "functional", "projection", "random", "serial", "smooth"]
