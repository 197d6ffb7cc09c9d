"""From the plain data of format version 1, which held classes and fields by name, to version 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from semifunc.storage.values import Part

_CURVE = "label inputs grid description deriv"
# For each class: its tag, the fields that stay, and keys that it lacked. All dates were in UTC.
_CLASSES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "Grid": ("grid", "points holes axis period", {"zone": "UTC"}),
    "Reader": ("reader", "scalars curves", {}),
    "Expression": ("expression", "text columns outside learned", {}),
    "ScalarVariable": ("scalar", "expression role axis width levels", {"zone": "UTC"}),
    "CurveVariable": (
        "curve",
        "name grid gaps given_grid had_own_grid ragged interpolated",
        {"joins_all": True},
    ),
    "CurveModel": ("principal components", "mean axes variances noise", {"rows": 0}),
    "Gaussian": ("gaussian kernel", "bandwidth", {}),
    "Matern": ("matern kernel", "bandwidth order", {}),
    "Polynomial": ("polynomial kernel", "degree", {}),
    "ThinPlate": ("thin plate kernel", "", {}),
    "Custom": ("custom kernel", "function", {}),
    "Coordinates": ("coordinates", "centre spread period", {}),
    "LandmarkBasis": ("landmark basis", "kernel coordinates landmarks whitening", {}),
    "SplineBasis": ("spline basis", "origin length knots order periodic scales", {}),
    "SmoothAndRough": ("adaptive basis", "smooth nodes rough_scales", {}),
    "Trigonometric": ("trigonometric series", "origin length count cosines_only", {}),
    "Tabulated": ("tabulated series", "points table", {}),
    "Reduction": ("reduction", "free_scales overlap directions", {}),
    "Product": ("product", "label keys contrasts start stop", {}),
    "Parametric": ("parametric", "names products centres scales", {}),
    "FunctionalTerm": ("f", f"{_CURVE} offset weights basis reduction", {}),
    "ProjectionTerm": ("proj", f"{_CURVE} offset weights functions triangle", {}),
    "CurveSmoothTerm": ("s of a curve", f"{_CURVE} basis learned_deriv gradient", {}),
    "RandomTerm": ("re", "label inputs name levels", {}),
    "SmoothTerm": (
        "s",
        "label inputs basis description names axes ranges points middle period rank",
        {},
    ),
}
_LEARNED = {"_all_knots": "knots", "_degree": "degree"}


def migrate(content: list[Part]) -> dict[str, Part]:
    fit, digest = (part.keys for part in content)
    totals, family, posterior = (fit[key].keys for key in ("statistics", "family", "posterior"))
    variances, terms = posterior["level_variances"], [t.keys for t in fit["design"].keys["terms"]]
    covariance = {
        "root": posterior["root"],
        "rougher": posterior["rougher"],
        "slopes": posterior["level_slopes"],
        "levels": None if variances is None else np.array([variances, 0 * variances]),
    }
    df = 1e12 if totals["scale_is_known"] else max(totals["rows"] - totals["edf_total"], 0.5)
    estimates = []
    for term, edf, penalty, shift in zip(terms, fit["edf"], fit["penalties"], fit["shifts"]):
        lam = penalty / totals["rows"] if term["lam"] is None else term["lam"]
        own = {"edf": edf, "lam": [lam] * ("triangle" not in term), "shift": shift}
        estimates.append(Part("effect estimate", own | {"prior_variance": 1 / penalty}))
    link = Part("link", {"name": family["link"], "arguments": family["link_arguments"]})
    uncertainty = {"covariance": Part("covariance", covariance), "df": df, "noise": totals["scale"]}
    model = {
        **_pick(fit, "formula method algorithm coefficients unidentified notes"),
        **_pick(totals, "rows dropped edf_total scale scale_is_known converged"),
        "family": Part(f"{family['name'].lower()} family", {"link": link}),
        "design": _design(fit["design"].keys, [len(shift) for shift in fit["shifts"]]),
        "estimates": estimates,
        "uncertainty": Part("uncertainty", uncertainty),
    }
    statistics = _pick(digest, "tests concurvity llf") | _pick(totals, "ssr deviance null_deviance")
    statistics["parameter_cost"] = 1.0
    return {"model": Part("model", model), "statistics": Part("row statistics", statistics)}


def _design(design: dict[str, Any], widths: list[int]) -> Part:
    """Coefficients lay in the order of the labels, with the largest re() last if it was large."""
    terms, start = design["terms"], len(design["parametric"].keys["names"])
    levels = [width * (term.tag == "RandomTerm") for term, width in zip(terms, widths)]
    eliminated = int(np.argmax(levels)) if max(levels, default=0) > 200 else None
    effects = {}
    for n in sorted(range(len(terms)), key=lambda n: (n == eliminated, terms[n].keys["label"])):
        place = {"intercept": design["hosts"][n], "predictor": 0, "start": start}
        effects[n] = Part("effect", _pick(terms[n].keys, "label by level") | place)
        effects[n].keys["term"], start = _convert(terms[n]), start + widths[n]
    keys = _pick(design, "reader parametric offsets constant intercept_owner")
    keys["treatments"] = {key: _treatment(space.keys) for key, space in design["spaces"].items()}
    keys["effects"] = [effects[n] for n in range(len(terms))]
    return Part("design", keys | {"eliminated": eliminated})


def _treatment(space: dict[str, Any]) -> Part:
    own = {"fill": {"learned": _convert(space["filler"])}, "outside": {"lone_points": False}}
    gaps = Part(f"{space['gaps']} gaps", _pick(space, "grid") | own.get(space["gaps"], {}))
    derivative = Part("derivative", _pick(space, "grid") | {"order": space["deriv"]})
    novelty = Part("novelty", _pick(space, "typical usual_distance"))
    return Part(
        "treatment",
        {"gaps": gaps, "steps": [derivative] * bool(space["deriv"]), "novelty": novelty},
    )


def _pick(fields: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: _convert(fields[name]) for name in names.split()}


def _convert(value: Any) -> Any:
    if type(value) is list:
        return [_convert(item) for item in value]
    if type(value) is dict:
        return {key: _convert(item) for key, item in value.items()}
    if not isinstance(value, Part):
        return value
    tag, names, added = _CLASSES[value.tag]
    keys = _pick(value.keys, names) | added
    if tag == "s":
        keys |= {"zones": ["UTC"] * len(keys["names"]), "has_intercept": value.keys["absorbed"]}
    for slot, state in keys.get("learned", {}).items():  # bs() is now evaluated without patsy
        if "_degree" in state:
            keys["learned"][slot] = {new: state[old] for old, new in _LEARNED.items()}
    return Part(tag, keys)
