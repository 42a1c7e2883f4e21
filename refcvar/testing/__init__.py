"""Assertions and small certified problems for other people's tests. Only `strategies` needs Hypothesis."""

from refcvar.testing.assertions import (
    assert_answer,
    assert_feasible,
    assert_optimal,
    assert_risk_measure,
    assert_unbiased,
)
from refcvar.testing.corpus import CORPUS, Problem

__all__ = [
    "CORPUS", "Problem", "assert_answer", "assert_feasible", "assert_optimal", "assert_risk_measure", "assert_unbiased",
]  # fmt: skip
