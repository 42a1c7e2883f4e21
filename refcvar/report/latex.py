"""Text and tables as LaTeX, which needs no package but booktabs."""

import re
import unicodedata

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho - sigma tau upsilon phi chi psi "
    "omega"
)
_SPELLED = (
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    # A line that begins with one of these would be read as part of the line break above it.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"$\sim$", '"': r'\texttt{"}', "`": r"\`{}"}
    | {"<=": r"$\le$", ">=": r"$\ge$"}
    | {chr(0x3B1 + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split()) if name != "-"}
)
# Beyond ASCII, these are the letters that LaTeX's default font encoding can set.
_LETTERS = re.compile(r"[ -~]|(?![ÐÞðþ])[À-ÿ]")
_NUMBER = re.compile(r"([*~]?)(-?(?:inf|\d[\d.]*))(?:e([-+]\d+))?(?![a-z])")
_MARKS = {"": "", "*": "{}^{*}", "~": r"{\sim}"}


def text(words: str) -> str:
    """A character that LaTeX cannot set is written as Python's escape for it."""
    words = " ".join(unicodedata.normalize("NFC", words).split())
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, re.findall(r"[<>]=|.", words))))


def _character(character: str) -> str:
    if character in _SPELLED:
        return _SPELLED[character]
    return character if _LETTERS.match(character) else text(character.encode("unicode_escape").decode())


def figures(cell: str) -> str:
    """The same for a cell of ours, whose numbers get true minus signs and powers of ten."""
    if cell == "-":
        return "--"
    parts = _NUMBER.split(cell)
    written = text(parts[0]) + " " * parts[0].endswith(" ")
    for mark, digits, power, after in zip(*(parts[first::4] for first in (1, 2, 3, 4)), strict=True):
        number = digits.replace("inf", r"\infty").replace("-", "{-}" if mark else "-") + (
            rf"{{\cdot}}10^{{{int(power)}}}" if power else ""
        )
        written += f"${_MARKS[mark]}{number}$" + "".join(map(_character, after))
    return written


def table(caption: str, headings: list[str], blocks: list[list[list[str]]], notes: list[str], *, is_wide: bool) -> str:
    """A float. Everything given is LaTeX already."""
    body = "\\midrule\n".join("".join(" & ".join(row) + " \\\\\n" for row in block) for block in [[headings], *blocks])
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\setlength{\tabcolsep}{2.5pt}" + (r"\scriptsize" if is_wide else r"\small"),
        rf"\caption{{{caption}}}\smallskip",
        rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}",
        r"\toprule",
        body + r"\bottomrule",
        r"\end{tabular}",
        *(rf"\par\smallskip\parbox{{\linewidth}}{{{note}}}" for note in notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
