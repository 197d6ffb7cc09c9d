"""The Tecator spectra, which ship inside the package."""

from __future__ import annotations

from importlib import resources

import pandas as pd

from semifunc.errors import checks_keywords


@checks_keywords
def load_tecator() -> pd.DataFrame:
    """Near-infrared spectra of 215 meat samples, with their fat, water and protein.

    Returns
    -------
    DataFrame
        ``fat``, ``water`` and ``protein`` in percent, then the curve ``absorbance`` as 100
        wide columns, ``absorbance_850.0`` to ``absorbance_1050.0`` (in nm, equally spaced).
        As in the source, 22 rows repeat an earlier one; drop them before cross-validating.

    Notes
    -----
    The data were recorded by Tecator AB on a Tecator Infratec Food and Feed Analyzer
    (Borggaard and Thodberg, 1992), and come here from the R package modeldata. They are in
    the public domain. A publication that uses them should name the instrument and the
    company, and a copy must keep the permission note in ``semifunc/datasets/tecator.txt``.

    Examples
    --------
    >>> load_tecator().shape
    (215, 103)
    """
    with resources.files("semifunc.datasets").joinpath("tecator.csv").open("rb") as file:
        table = pd.read_csv(file)
    # read_csv leaves one block for each column, and pandas warns on adding to such a frame.
    return table.copy()
