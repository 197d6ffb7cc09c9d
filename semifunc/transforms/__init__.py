"""From curves as they were observed to curves as terms see them.

A new transform is a `Transform` in a file of its own, which is imported here.
"""

from semifunc.transforms import derivative, elementwise, savgol, sparse, spectra

__all__ = ["derivative", "elementwise", "savgol", "sparse", "spectra"]
