"""Assertions and small solved problems for other people's tests. Only `strategies` needs Hypothesis."""

from refcvar.testing.assertions import (
    assert_answer,
    assert_feasible,
    assert_optimal,
    assert_risk_measure,
    assert_unbiased,
)
from refcvar.testing.corpus import CORPUS, CorpusProblem
from refcvar.testing.critics import assert_critic

__all__ = [
    "CORPUS", "CorpusProblem", "assert_answer", "assert_critic", "assert_feasible", "assert_optimal",
    "assert_risk_measure", "assert_unbiased",
]  # fmt: skip
