"""A periodogram, which tells a smooth function in white noise from correlated errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.state import Array

TREND = 3
"""Fewer waves than this, over the whole series, are its trend."""
HIGH = 1.0
"""In radians a step. A smooth function has little power in waves of under six steps."""
INDEPENDENT = 0.9
"""The share of the frequencies that count, since the taper makes neighbouring ones alike."""


@dataclass
class Spectrum:
    frequencies: Array
    power: Array

    @classmethod
    def of(cls, values: Array) -> Spectrum:
        """For values at even steps."""
        from scipy import signal

        tapered = signal.detrend(values) * signal.windows.tukey(len(values), 0.25)
        frequencies = 2 * np.pi * np.fft.rfftfreq(len(values))
        return cls(frequencies[TREND:], np.abs(np.fft.rfft(tapered)[TREND:]) ** 2 + 1e-300)

    def redness(self) -> float:
        """By how many standard errors the power goes on falling at high frequencies.

        That is its rank correlation with the cosine of the frequency. White noise has none.
        """
        high = self.frequencies > HIGH
        ranks, cosines = self.power[high].argsort().argsort(), np.cos(self.frequencies[high])
        return float(np.corrcoef(ranks, cosines)[0, 1] * np.sqrt(INDEPENDENT * high.sum()))

    def evidence_of_smoothness(self) -> float:
        """Twice the log likelihood ratio of a Gaussian spectrum to that of AR(1), each in noise."""
        rho, width = 1 - np.geomspace(0.9, 0.01, 14), np.geomspace(0.05, 1.5 * HIGH, 14)
        serial = 1 / (1 + rho[:, None] ** 2 - 2 * np.outer(rho, np.cos(self.frequencies)))
        smooth = np.exp(-(np.outer(1 / width, self.frequencies) ** 2)) + 1e-300
        return INDEPENDENT * (self._least_deviance(serial) - self._least_deviance(smooth))

    def _least_deviance(self, shapes: Array) -> float:
        """Whittle's, over these shapes of a spectrum and their heights above white noise."""
        heights = np.geomspace(0.3, 1e5, 24)[:, None, None]
        spectra = 1 + heights * (shapes / shapes.max(axis=1, keepdims=True))
        scales = np.mean(self.power / spectra, axis=2)
        return float(2 * np.min(len(self.power) * np.log(scales) + np.log(spectra).sum(axis=2)))
