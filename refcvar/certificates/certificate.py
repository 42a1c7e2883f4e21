"""A certificate as Python sees it."""

from typing import Any

from dp.display import html_facts

_CLAIMS = "status", "optimum", "mean", "best_risk"
_LONGEST = 60


class Certificate(dict[str, Any]):
    """What `certify` and `verify` return: the file's JSON object as a dictionary, with a short repr.

    The claim is under "status", "optimum", "mean", "conflict" and "best_risk", and what it is about under "model" and
    "goal". Its figures are fractions as text.

    Examples:
        >>> import refcvar
        >>> from fractions import Fraction
        >>> Fraction(refcvar.certify(refcvar.load("two-arm"))["optimum"])
        Fraction(3, 2)
    """

    def _claims(self) -> list[tuple[str, str]]:
        """A fraction can have thousands of digits."""
        texts = [(name, str(self[name])) for name in _CLAIMS if self.get(name) is not None]
        return [(name, x if len(x) <= _LONGEST else f"a fraction of {len(x):,} characters") for name, x in texts]

    def __repr__(self) -> str:
        return f"<Certificate: {', '.join(' '.join(claim) for claim in self._claims())}>"

    def _repr_html_(self) -> str:
        return html_facts("Certificate (exact)", self._claims())
