"""What to write instead: for lags, and for functions of R whose nearest spelling would mislead."""

from __future__ import annotations

_SMOOTH = "Use s(), which chooses its own flexibility."
_RANDOM = "Write a random effect as re(id)."
_FACTOR = "Did you mean 'C'?"
_LAG = 'Compute it as a column first, as in data["lagged"] = data["y"].shift(1).'

FROM_R = {
    "cluster": 'For clustered errors, leave it out of the formula and give sflm groups="id".',
    "frailty": _RANDOM,
    "Error": _RANDOM,
    "factor": _FACTOR,
    "ordered": "Make the column an ordered pd.Categorical.",
    "relevel": 'Choose the reference level as in C(g, Treatment("b")).',
    "interaction": "Write a:b; in re(), write re((a, b)), and in strata(), strata(a, b).",
    "scale": "Did you mean 'standardize'?",
    "ifelse": "Did you mean 'np.where'?",
    "pmax": "Did you mean 'np.maximum'?",
    "pmin": "Did you mean 'np.minimum'?",
    "poly": 'Write z + I(z**2), or s(z, kernel="polynomial").',
    "ns": _SMOOTH,
    "rcs": _SMOOTH,
    "lo": _SMOOTH,
    "pspline": _SMOOTH,
    "t2": "Did you mean 'te'?",
    "lf": "Did you mean 'f'?",
    "fpc": 'Write proj(x, basis="pca").',
    "lag": _LAG,
    "diff": _LAG,
    "corAR1": "Write ar1(t, by=id).",
}


def other_rows(expression: str) -> str:
    return (
        f"{expression} depends on other rows, so a prediction would depend on its batch. {_LAG} "
        "To centre or to scale a column, use center() or standardize()."
    )
