"""A finite model that learners see only through real features, while the solver and graders see its states."""

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError, TooLargeError
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.exact import Number, exact

# Exact grading asks a policy about every copy in every situation, so its time grows with this.
COPIES = 64
_MOST_NUMBERS = 200_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ObservedModel(Model):
    """Make one with `observed`. A visit to a state shows one of `points[state, copy, feature]`, at random."""

    points: Floats
    jitter: float

    @cached_property
    def look_alikes(self) -> int:
        """How many of the states in which a decision can fall have the features of another."""
        assert self.observations is not None
        counts = np.unique(self.observations[self.reachable & ~self.ends], axis=0, return_counts=True)[1]
        return int(counts[counts > 1].sum())

    def describe(self) -> str:
        count = self.points.shape[2]
        seen = f"seen through {count} feature{'s' * (count != 1)}"
        if self.jitter:
            seen += f" with jitter {self.jitter:g}"
        if self.look_alikes:
            seen += (
                f"; {self.look_alikes:,} states share their features, so a learner may be unable to reach the optimum"
            )
        return f"{super().describe()}; {seen}"


def observed(
    model: Model, features: ArrayLike | Callable[[Any], ArrayLike] | None = None, jitter: Number = 0
) -> ObservedModel:
    """The same model, which a learner sees only through real features. It is solved and graded as ever.

    The optimum is that of a policy that sees the state. Where two states share their features, or jitter blurs them
    together, it is only a bound on what a learner can reach. A learner still has the legal actions, the step and
    `spent`. `plug-in`, `q-learning` and features that read the state's number are refused.

    With jitter, the simulator runs in Python, with smaller default budgets. `run.policy` is then the learned policy's
    mean over the copies, so a grade has no sampling error, and `run.policy.on_features` takes the real vectors. On
    another observed model, such a policy sees that model's features.

    Args:
        model: The model.
        features: A matrix with a row for each of `model.states`, or a function of a state's label, which is not asked
            about end states. The default is `model.observations`.
        jitter: Normal noise, in standard deviations of each feature over the reachable states that have actions. Each
            state has 64 fixed noisy copies, `points[state, copy]`, and each visit shows one at random.

    Returns:
        A model with the same fingerprint, goals and optimum.

    Raises:
        InputError: There are no features, or they have the wrong shape or are not finite.
        TooLargeError: The copies would hold over 2e8 numbers.

    Examples:
        >>> import refcvar
        >>> refcvar.observed(refcvar.load("two-arm"), [[0.0], [1.0]], jitter=0.05).points.shape
        (2, 64, 1)
    """
    if not isinstance(model, Model):
        raise InputError(f"observed got a {type(model).__name__}; give a model, such as refcvar.load('gridworld')")
    if (size := float(exact(jitter, "jitter"))) < 0:
        raise InputError(f"jitter is {jitter}; give a number of standard deviations that is 0 or more, such as 0.05")
    table = _feature_table(model, features)
    points = _noisy_copies(model, table, size) if size else table[:, None]
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(Model)}
    fields["observations"] = table
    return ObservedModel(**fields, points=points, jitter=size)


def title(model: Model) -> str:
    """Its name and how it is seen, since neither the name nor the fingerprint tells the views apart."""
    if not isinstance(model, ObservedModel):
        return model.name
    return f"{model.name} (jitter {model.jitter:g})" if model.jitter else f"{model.name} (features only)"


def has_jitter(problem: object) -> bool:
    return isinstance(problem, ObservedModel) and problem.jitter > 0


def _feature_table(model: Model, features: ArrayLike | Callable[[Any], ArrayLike] | None) -> Floats:
    given = model.observations if features is None else features
    if given is None:
        raise InputError(
            f"the states of {model.name} have no features; give them in Python, as refcvar.observed(model, features)"
        )
    if hasattr(given, "columns"):  # Its rows need not be in the model's order.
        raise InputError("the features are a data frame; give a function of the state's label that looks up its row")
    table = _from_labels(model, given) if callable(given) else _numbers(given, "the features")
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or len(table) != len(model.states) or not table.size:
        raise InputError(
            f"the features have shape {table.shape}; give a row for each of the {len(model.states):,} states, "
            "end states included"
        )
    if not (finite := np.isfinite(table).all(axis=1)).all():
        raise InputError(f"a feature of {str(model.states[int(finite.argmin())])!r} is NaN or infinite; make it finite")
    return table


def _from_labels(model: Model, function: Callable[[Hashable], ArrayLike]) -> Floats:
    labels = {state: model.states[state] for state in np.flatnonzero(~model.true_ends).tolist()}
    rows = [_numbers(function(label), f"the features of {str(label)!r}").ravel() for label in labels.values()]
    table = np.zeros((len(model.states), len(rows[0])))
    for (state, label), row in zip(labels.items(), rows, strict=True):
        if len(row) != table.shape[1]:
            raise InputError(
                f"{str(label)!r} has {len(row)} features, and the first state {table.shape[1]}; give each as many"
            )
        table[state] = row
    return table


def _numbers(given: Any, name: str) -> Floats:
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} are not an array of numbers: {given!r:.60}; give real numbers") from None


def _noisy_copies(model: Model, table: Floats, jitter: float) -> Floats:
    if table.size * COPIES > _MOST_NUMBERS:
        raise TooLargeError(
            f"with jitter the features would hold {table.size * COPIES:,} numbers, past the limit of "
            f"{_MOST_NUMBERS:,}; use fewer features, or no jitter"
        )
    spread = table[model.reachable & ~model.ends].std(axis=0)
    # The copies belong to the problem, so every run and every grade has the same ones.
    noise = np.random.default_rng(0).standard_normal((len(table), COPIES, table.shape[1]))
    points = table[:, None] + jitter * spread * noise
    if not np.isfinite(points).all():
        raise InputError(f"a jitter of {jitter:g} makes the features overflow; lower it, or scale them down")
    return points
