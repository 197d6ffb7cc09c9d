"""The summary's tables, as text, HTML, LaTeX and Markdown."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from tabulate import tabulate

from semifunc.data.grid import show_range
from semifunc.errors import checks_keywords
from semifunc.families.base import Family
from semifunc.families.exponential import ExponentialFamily
from semifunc.results.numbers import Numbers
from semifunc.solver.criteria import Criterion
from semifunc.terms.specs import NOT_TERMS, parse_formula

_RATIOS = {
    ("binomial", "Logit"): "OR",
    ("ordinal", "Logit"): "OR",
    ("multinomial", "Logit"): "OR",
    ("binomial", "Log"): "RR",
    ("poisson", "Log"): "RR",
    ("negbin", "Log"): "RR",
}
"""By family and link: odds ratios, and ratios of risks or rates."""

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{char: f"$\\{name}$" for char, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split())},
    **{char: f"$\\{name}$" for char, name in zip("ΓΔΘΛΞΠΣΦΨΩ", _CAPITALS.split())},
    **{char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{"≤": r"$\le$", "≥": r"$\ge$", "\N{MINUS SIGN}": "$-$", "⁻": "$^-$"},
}


@dataclass
class Table:
    """Cells as text. `align` has "l" or "r" for each column."""

    headers: list[str]
    rows: list[list[str]]
    align: str

    def render(self, style: str, escape: Callable[[str], str]) -> str:
        def cells(row: list[str]) -> list[str]:
            return [escape(" ".join(cell.split())) for cell in row]

        headers = cells(self.headers) or [""] * len(self.align) * (style == "pipe")
        sides = [{"l": "left", "r": "right"}[side] for side in self.align]
        return str(
            tabulate(map(cells, self.rows), headers, style, disable_numparse=True, colalign=sides)
        )


@checks_keywords
@dataclass(repr=False)
class Summary:
    """A fit's tables. It prints as text and shows as HTML in a notebook."""

    formula: str
    tables: list[Table]
    notes: Sequence[str]

    def as_text(self) -> str:
        """Plain text."""
        header, *others = self.tables
        tables = [header.render("plain", str), *(table.render("simple", str) for table in others)]
        width = max(60, *(len(line) for table in tables for line in table.splitlines()))
        notes = "\n".join(
            textwrap.fill(f"Note: {note}", width, subsequent_indent="  ") for note in self.notes
        )
        title = f"{textwrap.fill(self.formula, width, break_long_words=False)}\n{'=' * width}\n"
        return title + "\n\n".join(tables + [notes] * bool(notes))

    def as_html(self) -> str:
        """An HTML fragment."""
        parts = self._parts(
            "unsafehtml", html.escape, "<p><strong>{}</strong></p>", "<p>Note: {}</p>"
        )
        return "\n".join(
            ['<div class="semifunc-summary tex2jax_ignore mathjax_ignore">', *parts, "</div>"]
        )

    def as_latex(self) -> str:
        """LaTeX `tabular` environments, which need no package."""
        parts = self._parts("latex_raw", _escape_latex, r"\textbf{{{}}}", "Note: {}")
        return "\n\n\\medskip\n".join(f"\\noindent\n{part}" for part in parts)

    def as_markdown(self) -> str:
        """Markdown with pipe tables."""
        return "\n\n".join(self._parts("pipe", _escape_markdown, "**{}**", "Note: {}"))

    def _parts(self, style: str, escape: Callable[[str], str], title: str, note: str) -> list[str]:
        tables = [table.render(style, escape) for table in self.tables]
        notes = [note.format(escape(" ".join(text.split()))) for text in self.notes]
        return [title.format(escape(self.formula)), *tables, *notes]

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(text, quote=False))


def show_number(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:#.4g}"


def _probability(value: float) -> str:
    return "-" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def summarise(results: Numbers, alpha: float, concordance: float | None) -> Summary:
    tables = [_header(results, concordance), _parametric(results, alpha), _terms(results)]
    return Summary(results.formula, [table for table in tables if table.rows], results.notes)


def _method(results: Numbers) -> str:
    """What chose the penalties. That of `re()` is a variance, which only REML can estimate."""
    terms = [effect.term for effect in results._fit.design.effects]
    calls = [call for call in parse_formula(results.formula).calls if call.name not in NOT_TERMS]
    kind = Criterion.kinds.get(results.method)  # a file may come without its own criterion
    title = kind().title(results.scale_is_known) if kind else results.method.upper()
    if not terms:
        return "no penalty"
    if all("lam" in call.options for call in calls) and not any(term.is_error for term in terms):
        title = "given penalties"
    elif all(term.is_random for term in terms):
        title = "REML"
    elif any(term.is_random for term in terms) and not (kind and kind.is_likelihood):
        title += "; REML for re()"
    return title + ", two-step" * (results.algorithm == "two-step")


def _measures_of_fit(results: Numbers, concordance: float | None) -> dict[str, str]:
    """Only those that mean something in this family."""
    family, shown = results.family, {}
    if concordance is not None:
        shown["Concordance"] = f"{concordance:.4f}"
    explained = "R-squared" if family.measures_spread else "Deviance explained"
    shown[explained] = f"{results.rsquared:.4f}"
    if family.risk_sets is None:
        shown["Adjusted"] = f"{results.rsquared_adj:.4f}"
    shown["Total edf"] = f"{results.edf_total:.2f}"
    if isinstance(family, ExponentialFamily):
        shown["Scale"] = show_number(results.scale) + " (fixed)" * results.scale_is_known
        shown["GCV"] = show_number(results.gcv)
    else:
        shown["Log likelihood"] = f"{results.llf:.1f}"
    shown["AIC"] = f"{results.aic:.1f}"
    return shown


def _header(results: Numbers, concordance: float | None) -> Table:
    left = {
        "Response": results.family.describe_response(
            results.response_name, results.response_levels
        ),
        "Family": results.family_name,
        "Method": _method(results),
        "Rows used": str(results.nobs),
        "Rows dropped": str(results.n_dropped),
        "Converged": "yes" if results.converged else "no",
    }
    sides = (
        [[f"{name}:", value] for name, value in side.items()]
        for side in (left, _measures_of_fit(results, concordance))
    )
    rows = [first + second for first, second in zip_longest(*sides, fillvalue=["", ""])]
    shape = results._fit.shape_values().items()
    shapes = [cell for name, value in shape for cell in (f"{name}:", show_number(value))]
    rows += [[*shapes[start : start + 4], "", ""][:4] for start in range(0, len(shapes), 4)]
    return Table([], rows, "lllr")


def _ratio_name(family: Family) -> str:
    """What the exponential of a coefficient is called, where it has a meaning."""
    name = getattr(family, "name", "")  # a family of the user's own may have none
    return family.ratio_name or _RATIOS.get((name, family.link.name), "")


def _parametric(results: Numbers, alpha: float) -> Table:
    params, limits = results.params, results.conf_int(alpha).to_numpy()
    letter, ends = "t" if results.use_t else "z", [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    headers = ["Parametric", "coef", "std err", letter, f"P>|{letter}|", *ends]
    columns = [params, results.bse, results.tvalues, results.pvalues, *limits.T]
    # An intercept's exponential is no ratio.
    is_effect = np.array([name.partition("[")[0] != "Intercept" for name in params.index])
    if (ratio := _ratio_name(results.family)) and is_effect.any():
        headers += [ratio, *ends]
        columns += list(np.where(is_effect, np.exp(np.minimum([params, *limits.T], 700)), np.nan))
    rows = [
        [name, *map(show_number, row[:3]), _probability(row[3]), *map(show_number, row[4:])]
        for name, *row in zip(params.index, *columns)
    ]
    return Table(headers, rows, "l" + "r" * (len(headers) - 1))


def _terms(results: Numbers) -> Table:
    rows, tests = [], results._source.tests
    is_f = results.use_t or tests.shape[1] < 3  # files of version 1 hold F alone, without its df
    for label, found, (statistic, pvalue, *df) in zip(
        results._fit.labels, results._fit.estimates, tests
    ):
        info, grid = results.term_info(label), ""
        if info.grid_size:
            end = info.ranges[0 if info.kind == "surface" else -1, 1]
            span = show_range(info.ranges[0, 0], end, info.axes[0])
            grid = f"{span}, {info.grid_size} points"
        shown_df = [] if is_f else ["-" if np.isnan(df[0]) else f"{df[0]:.2f}"]
        cells = [*shown_df, show_number(statistic), _probability(pvalue)]
        penalty = ", ".join(f"{lam:.3g}" for lam in found.lam) or "-"
        rows.append([label, f"{found.edf:.2f}", *cells, penalty, info.description, grid])
    test = ["F"] if is_f else ["df", "Chi2"]
    headers = ["Term", "edf", *test, "p-value", "lam", "Basis", "Grid"]
    return Table(headers, rows, "l" + "r" * (len(headers) - 3) + "ll")
