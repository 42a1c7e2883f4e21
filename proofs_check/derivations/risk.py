"""The Rockafellar-Uryasev form, on any law with four atoms."""

from itertools import accumulate

import sympy as sp

from proofs_check.derivations import formulas

ATOMS = 4


def rockafellar_uryasev() -> bool:
    return all(_least_at(atom) for atom in range(ATOMS))


def _least_at(var: int) -> bool:
    """The tail holds every atom above number `var`, and the part `inside` of that one, which may be none of it."""
    values = list(accumulate([sp.Symbol("z", real=True), *sp.symbols(f"gap1:{ATOMS}", positive=True)]))
    weights = list(sp.symbols(f"w:{ATOMS}", positive=True))
    inside, far = sp.Symbol("inside", nonnegative=True), sp.Symbol("far", positive=True)
    tail = [0] * var + [inside] + weights[var + 1 :]
    weights[var] += inside
    law = [(value, weight / sum(weights)) for value, weight in zip(values, weights, strict=True)]
    confidence = 1 - sum(tail) / sum(weights)
    tail_sum = sum(weight * value for weight, value in zip(tail, values, strict=True))

    def above_tail_mean(level: sp.Expr) -> sp.Expr:
        return sp.factor(formulas.cvar_bound(law, level, confidence) * sum(tail) - tail_sum)

    # H is linear between atoms, so the atoms and the two outer rays cover every nu.
    elsewhere = [values[0] - far, *values, values[-1] + far]
    return above_tail_mean(values[var]) == 0 and all(above_tail_mean(level).is_nonnegative for level in elsewhere)
