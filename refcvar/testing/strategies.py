"""Hypothesis strategies for small models, goals, policies and laws. They are rich in ties."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from hypothesis import strategies as st

from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR, Goal, Mean, MeanCVaR, Neutral
from dp.model import Model, Total
from dp.model.build import from_outcomes
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Column
from dp.policy import FunctionPolicy
from dp.unroll import unroll
from proofs_check.brute_force import Problem, Row

Fractions = st.SearchStrategy[Fraction]


def one_of_the_fractions(text: str) -> Fractions:
    return st.sampled_from([Fraction(word) for word in text.split()])


COSTS = one_of_the_fractions("0 1 2 -1 5 10 -3 0.1 0.7 0.8 -0.3 2.5 1/3")
WEIGHTS = one_of_the_fractions("1 2 3 4 9")
CONFIDENCES = one_of_the_fractions("0.5 0.8 0.75 0.9 0.25 2/3 0.95 0.1 0")
CHANCES = one_of_the_fractions("0.1 0.25 0.5 0 1")
DISCOUNTS = one_of_the_fractions("1 1 0.5 0.9 0.95")


@dataclass(frozen=True)
class Case:
    """`problem` holds costs. `model` is the same problem as a user writes it, in rewards if `sign` is -1."""

    problem: Problem
    sign: int = 1
    separate: bool = False

    @property
    def constraint_sign(self) -> int:
        return 1 if self.separate else self.sign

    @cached_property
    def model(self) -> Model:
        rows, start, discount, horizon = self.problem
        outcomes = [(*row[:4], self.sign * row.cost, row.constraint_cost)[: 5 + self.separate] for row in rows]
        objective = "cost" if self.sign > 0 else "reward"
        return from_outcomes(outcomes, start=start, horizon=horizon, discount=discount, objective=objective)


@st.composite
def distributions(draw: st.DrawFn, size: int, weights: Fractions = WEIGHTS) -> list[Fraction]:
    drawn = [draw(weights) for _ in range(size)]
    return [weight / sum(drawn) for weight in drawn]


@st.composite
def cases(draw: st.DrawFn, costs: Fractions = COSTS, weights: Fractions = WEIGHTS) -> Case:
    """States are 0, 1, ...; the last has no rows. Outcomes may share a next state."""
    size, cyclic, separate = draw(st.integers(1, 3)), draw(st.booleans()), draw(st.booleans())
    rows: list[Row] = []
    for state in range(size):
        # The start always has a choice, and a way out, so that it never counts as an end.
        for action in draw(st.sampled_from(["ab", "abc", "cb"] if state == 0 else ["ab", "ca", "b"])):
            for probability in draw(distributions(draw(st.sampled_from([2, 1, 2, 3])), weights)):
                successor = draw(st.integers(0 if cyclic and rows else state + 1, size))
                cost = draw(costs)
                rows.append(Row(state, action, successor, probability, cost, draw(costs) if separate else cost))
    reached: list[Any] = [row.next_state for row in rows]
    starts = sorted({0} | draw(st.sets(st.sampled_from(reached), max_size=2)))
    start = dict(zip(starts, draw(distributions(len(starts), weights)), strict=True))
    horizon = draw(st.sampled_from([2, 3, 1] if cyclic else [None, 2, 5]))
    return Case(Problem(tuple(rows), start, draw(DISCOUNTS), horizon), draw(st.sampled_from([1, -1])), separate)


def models(costs: Fractions = COSTS) -> st.SearchStrategy[Model]:
    """Small models that end: in costs or rewards, with or without cycles, a discount and a constraint cost.

    Args:
        costs: A strategy for the amounts, as fractions.

    Returns:
        A strategy for models.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import models
        >>> @settings(max_examples=1, deadline=None)
        ... @given(models())
        ... def test(model):
        ...     assert refcvar.solve(model).status == "optimal"
        >>> test()
    """
    return cases(costs).map(lambda case: case.model)


@st.composite
def models_with_totals(draw: st.DrawFn, names: tuple[str, ...] = ("fuel", "delay"), costs: Fractions = COSTS) -> Model:
    """The same as `models`, with further totals, of which more is worse.

    Args:
        names: Their names.
        costs: A strategy for the amounts, as fractions.

    Returns:
        A strategy for models.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import models_with_totals
        >>> @settings(max_examples=1, deadline=None)
        ... @given(models_with_totals())
        ... def test(model):
        ...     assert "fuel" in model.totals
        >>> test()
    """
    model = draw(models(costs))
    amounts = st.lists(costs, min_size=len(model.cost.floats), max_size=len(model.cost.floats))
    return replace(model, other_totals={name: Total(Column.of(draw(amounts), name)) for name in names})


def policies(model: Model) -> st.SearchStrategy[FunctionPolicy]:
    """Randomised policies that read the step, the state and what has been spent.

    Args:
        model: The model.

    Returns:
        A strategy for policies.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import policies
        >>> model = refcvar.load("two-arm")
        >>> @settings(max_examples=1, deadline=None)
        ... @given(policies(model))
        ... def test(policy):
        ...     assert refcvar.evaluate(model, policy).law.values[-1] <= 10
        >>> test()
    """
    return st.integers(0, 2**32).map(lambda seed: FunctionPolicy(scrambled(model, seed)))


def scrambled(model: Model, seed: int) -> Callable[[int, Ints, Floats], Floats]:
    """A batched function whose probabilities, zeros among them, jump with each of its arguments."""

    def row(step: int, state: int, spent: float) -> Floats:
        code = zlib.crc32(f"{seed} {step} {state} {spent + 0.0:.12g}".encode())
        weights = np.array([code >> 2 * action & 3 for action in range(len(model.actions))]) * model.legal[state]
        weights = weights if weights.any() else model.legal[state]
        return weights / max(weights.sum(), 1)  # An end state has no actions.

    return lambda step, state, spent: np.array([row(step, *pair) for pair in zip(state, spent, strict=True)])


@st.composite
def laws(draw: st.DrawFn) -> dict[Fraction, Fraction]:
    """Laws of up to six values.

    Returns:
        A strategy for dictionaries from values to their probabilities, in fractions.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import laws
        >>> @settings(max_examples=1, deadline=None)
        ... @given(laws())
        ... def test(law):
        ...     assert refcvar.Law(law, law.values()).values[-1] == float(max(law))
        >>> test()
    """
    values = draw(st.lists(COSTS, min_size=1, max_size=6, unique=True))
    return dict(zip(values, draw(distributions(len(values))), strict=True))


def _levels(model: Model, total: str) -> Fractions:
    """On and between the possible values of a total."""
    atoms = st.sampled_from(unroll(model.viewed(constraint=(total, 1))).totals.fractions())
    return atoms | st.tuples(atoms, atoms).map(lambda pair: (pair[0] + pair[1]) / 2)


def goals(model: Model) -> st.SearchStrategy[Goal]:
    """The paper's goals and the best CVaR, feasible or not, with bounds and thresholds on and between the totals.

    Args:
        model: A model whose episodes end.

    Returns:
        A strategy for goals.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import goals
        >>> model = refcvar.load("two-arm")
        >>> @settings(max_examples=1, deadline=None)
        ... @given(goals(model))
        ... def test(goal):
        ...     assert refcvar.solve(model, goal).exact
        >>> test()
    """
    levels = _levels(model, model.constraint_name)
    return st.one_of(
        st.builds(CVaR, confidence=CONFIDENCES, bound=levels),
        st.builds(Chance, threshold=levels, bound=CHANCES),
        st.builds(BestCVaR, confidence=CONFIDENCES),
        st.just(Neutral()),
    )


@st.composite
def goal_lists(draw: st.DrawFn, model: Model, most_constraints: int = 2) -> list[Goal]:
    """An objective of any kind and then constraints, feasible or not. The means are of any of the model's totals.

    Args:
        model: A model whose episodes end.
        most_constraints: The most constraints in a list.

    Returns:
        A strategy for lists of goals.

    Examples:
        >>> import refcvar
        >>> from hypothesis import given, settings
        >>> from refcvar.testing.strategies import goal_lists
        >>> model = refcvar.load("two-arm")
        >>> @settings(max_examples=1, deadline=None)
        ... @given(goal_lists(model))
        ... def test(goal):
        ...     assert refcvar.solve(model, goal).exact
        >>> test()
    """
    totals = st.sampled_from(model.totals)
    tracked = draw(totals)
    of, levels, either = st.just(tracked), _levels(model, tracked), st.booleans()
    objectives = st.one_of(
        st.builds(Neutral, of=totals),
        st.builds(BestCVaR, confidence=CONFIDENCES, of=of),
        st.builds(BestChance, threshold=levels, success=either, of=of),
        st.builds(BestVaR, confidence=CONFIDENCES.filter(bool), of=of),
        st.builds(MeanCVaR, weight=CHANCES, confidence=CONFIDENCES, of=totals, risk_of=of),
    )
    constraints = st.one_of(
        totals.flatmap(lambda name: st.builds(Mean, bound=_levels(model, name), of=st.just(name))),
        st.builds(CVaR, confidence=CONFIDENCES, bound=levels, of=of),
        st.builds(Chance, threshold=levels, bound=CHANCES, success=either, of=of),
    )
    return [draw(objectives), *draw(st.lists(constraints, max_size=most_constraints))]
