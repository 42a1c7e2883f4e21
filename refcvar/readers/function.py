"""A model from a Python function, explored from its start."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from dp.errors import InputError, TooLargeError
from dp.model import Model, Start
from dp.model.build import from_rows
from dp.numerics.exact import Number, exact, whole

MAX_STATES = 200_000
_OUTCOMES_PER_STATE = 25
_MOST_WAYS_TO_STAY = 100
_SHAPE = (
    "give (action, next_state, probability, value[, constraint_cost][, totals]) for each outcome, or none at an end"
)

Outcomes = Callable[[Any], Iterable[Sequence[Any]] | None]


def from_function(
    transitions: Outcomes,
    start: Start,
    *,
    horizon: int | None = None,
    discount: Number | None = None,
    objective: str = "cost",
    max_states: Number = MAX_STATES,
    name: str = "model",
) -> Model:
    """The model that a function spans from its start.

    Only states within `horizon` decisions are explored, so there may be infinitely many. At the horizon itself the
    function is asked only whether the state is an end, and an exception there means that it is not.

    Args:
        transitions: Called once for each state, which is any hashable value. It returns or yields `(action, next_state,
            probability, value[, constraint_cost][, totals])` for each outcome, as in `from_outcomes`, and nothing where
            the episode ends.
        start: A state, or a dictionary of states and probabilities.
        horizon: The most decisions in an episode. By default there is no limit.
        discount: Step `k` counts `discount ** k` in every total, from `k = 0`. By default, 1.
        objective: Whether `value` is a "cost" or a "reward".
        max_states: The most states to explore. There may be 25 times as many outcomes.
        name: What reports call the model.

    Returns:
        The model.

    Raises:
        InputError: An outcome is malformed, or the start has none.
        TooLargeError: The function reaches past `max_states`.

    Examples:
        >>> import refcvar
        >>> def queue(waiting):
        ...     yield "idle", waiting + 1, 1, waiting
        ...     yield "serve", max(waiting - 1, 0), 0.7, waiting + 2
        ...     yield "serve", waiting + 1, 0.3, waiting + 2
        >>> len(refcvar.from_function(queue, start=0, horizon=10).states)
        11
    """
    horizon = None if horizon is None else whole(horizon, "horizon")
    limit = whole(max_states, "max_states")
    layer = [_hashable(state) for state in (start if isinstance(start, Mapping) else [start])]
    seen, depth = set(layer), 0
    rows: list[tuple[Any, ...]] = []
    while layer and depth != horizon:
        layer, depth = _expand(transitions, layer, seen, rows, limit), depth + 1
    if not rows:
        raise InputError(f"the function gave no outcome at the start; {_SHAPE}")
    unexplored = {state for state in layer if not _is_end(transitions, state)}
    options: dict[str, Any] = {"start": start, "horizon": horizon, "discount": discount}
    return from_rows(rows, objective=objective, name=name, unexplored=unexplored, **options)


def _is_end(transitions: Outcomes, state: Hashable) -> bool:
    """Whether a state at the horizon has no outcomes, or only stays put for free."""
    try:
        rows = list(islice(_rows(transitions, [state]), _MOST_WAYS_TO_STAY))
        return len(rows) < _MOST_WAYS_TO_STAY and all(row[2] == state and not any(map(_pays, row[4:])) for row in rows)
    except Exception:  # No episode acts there, so the function need not be defined there.
        return False


def _pays(entry: Any) -> bool:
    return any(map(exact, entry.values() if isinstance(entry, Mapping) else [entry]))


def _expand(
    transitions: Outcomes, layer: list[Hashable], seen: set[Hashable], rows: list[tuple[Any, ...]], limit: int
) -> list[Hashable]:
    """Add the layer's outcomes to `rows`, and return the states that they reach for the first time."""
    reached = []
    for row in _rows(transitions, layer):
        rows.append(row)
        if _hashable(row[2]) not in seen and exact(row[3], f"a probability in state {row[0]!r}") > 0:
            seen.add(row[2])
            reached.append(row[2])
        if len(seen) > limit or len(rows) > _OUTCOMES_PER_STATE * limit:
            raise TooLargeError(
                f"the function reaches over {limit:,} states or {_OUTCOMES_PER_STATE * limit:,} outcomes; "
                "give a shorter `horizon=`, or raise `max_states=`"
            )
    return reached


def _rows(transitions: Outcomes, layer: list[Hashable]) -> Iterator[tuple[Any, ...]]:
    for state in layer:
        outcomes = transitions(state)
        for outcome in () if outcomes is None else outcomes:
            if not isinstance(outcome, tuple | list) or not (len(outcome) in (4, 5) or _has_totals(outcome)):
                raise InputError(f"the function gave {outcome!r} in state {state!r}; {_SHAPE}")
            yield (state, _hashable(outcome[0]), *outcome[1:])


def _has_totals(outcome: Sequence[Any]) -> bool:
    return len(outcome) == 6 and isinstance(outcome[-1], Mapping)


def _hashable(label: Any) -> Hashable:
    try:
        hash(label)
    except TypeError:
        raise InputError(f"a state or action is a {type(label).__name__}; give a tuple, a number or text") from None
    return label
