"""A model from arrays, in the layouts of pymdptoolbox and QuantEcon."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dp.errors import InputError
from dp.model import Model, Start
from dp.model.build import from_columns
from dp.model.labels import value_text
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Column, Number

_LAYOUTS = "'pymdptoolbox' for transitions[action, state, next] or 'quantecon' for transitions[state, action, next]"


class _Table(NamedTuple):
    """An array as a matrix with a row for each index but the last, and the shape that it came in."""

    matrix: Any
    shape: tuple[int, ...]


class _Pairs(NamedTuple):
    """The state and action of each row of the transitions, and which row of a smaller array of values is theirs."""

    state: Ints
    action: Ints
    places: dict[tuple[int, ...], Ints]


def from_arrays(
    transitions: Any,
    values: Any = None,
    *,
    layout: str | None = None,
    objective: str = "reward",
    constraint_cost: Any = None,
    totals: Mapping[str, Any] | None = None,
    state_indices: ArrayLike | None = None,
    action_indices: ArrayLike | None = None,
    states: Sequence[Hashable] | None = None,
    actions: Sequence[Hashable] | None = None,
    start: Start | None = None,
    horizon: int | None = None,
    discount: Number | None = None,
    name: str = "model",
) -> Model:
    """A model from dense or sparse arrays, in the layout of pymdptoolbox or QuantEcon.

    There are S states, A actions and L state-action pairs. Sparse input is never made dense, and repeated entries add
    up. A float32 means the decimal that it prints as.

    A value for a pair is paid on each of its outcomes, and the tail is that of those payments. If it depends on the
    next state, give it in the shape of the transitions. If it is random even then, use `from_outcomes`.

    Args:
        transitions: For "pymdptoolbox", (A, S, S) or a list of A sparse matrices. For "quantecon", (S, A, S), or (L, S)
            with the indices. Or a `quantecon.markov.DiscreteDP`, which brings its values and discount.
        values: (S, A), (S,), (L,) for pairs, or like the transitions. For "pymdptoolbox", also a tuple of A vectors.
            For "quantecon", a reward of `-inf` or a cost of `inf` marks an infeasible action.
        layout: "pymdptoolbox" or "quantecon". It is required, since shapes cannot tell them apart when A equals S.
        objective: Whether the values are a "reward" or a "cost".
        constraint_cost: An array like `values`, for a separate constraint total.
        totals: More such arrays, under names that a goal can use.
        state_indices: The state of each pair. A `DiscreteDP` sorts its pairs, so arrays beside it need the indices that
            give their own order.
        action_indices: The action of each pair.
        states: Labels, by default 0, 1, ...
        actions: Labels, by default 0, 1, ...
        start: A state's label, or a dictionary of labels and probabilities. By default, the first state.
        horizon: The most decisions in an episode. By default there is no limit.
        discount: Step `k` counts `discount ** k` in every total, from `k = 0`. By default, 1.
        name: What reports call the model.

    Returns:
        The model.

    Raises:
        InputError: The layout is missing, a shape fits none of these or is ambiguous, or a row is no distribution.

    Examples:
        >>> import refcvar
        >>> P = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]]
        >>> refcvar.solve(refcvar.from_arrays(P, [[5, 10], [-1, 2]], layout="pymdptoolbox", horizon=2)).mean
        12.0
    """
    if not isinstance(totals := {} if totals is None else totals, Mapping):
        raise InputError(f"totals is a {type(totals).__name__}; give a dictionary of names and arrays")
    given = [] if constraint_cost is None else [(constraint_cost, "constraint_cost")]
    given += [(array, total) for total, array in totals.items()]
    if all(hasattr(transitions, part) for part in ("R", "Q", "beta")):
        if values is not None or layout == "pymdptoolbox":
            raise InputError("a DiscreteDP has its own rewards and layout; leave those out")
        ddp, layout = transitions, "quantecon"
        transitions, values, state_indices, action_indices = _parts(ddp, state_indices, action_indices, bool(given))
        discount = ddp.beta if discount is None else discount
    if layout not in ("pymdptoolbox", "quantecon"):
        raise InputError(f"layout is {layout!r}, and shapes cannot tell; give as `layout=` {_LAYOUTS}")
    if values is None:
        raise InputError(f"the {objective}s are missing; give them after the transitions")
    table = _table(transitions, "transitions")
    pairs = _pairs(table.shape, layout, state_indices, action_indices)
    row, next_state, probability = _entries(table.matrix)
    given = [(values, objective), *given]
    if layout == "pymdptoolbox":
        given = [(_by_state(array, total, *table.shape[:2]), total) for array, total in given]
    amounts = [_values(_table(*named), named[1], table.shape, pairs, row, next_state) for named in given]
    states, actions = _labels(states, table.shape[-1], "states"), _labels(actions, pairs.action.max() + 1, "actions")
    kept = np.ones(len(row), bool)
    if layout == "quantecon":
        infeasible = amounts[0] == (np.inf if objective == "cost" else -np.inf)
        # A pair is infeasible as a whole. One infinite outcome among finite ones stays, to be refused.
        kept = np.bincount(row, ~infeasible)[row] > 0
    state, action = pairs.state[row[kept]], pairs.action[row[kept]]
    if len(stuck := np.flatnonzero(np.bincount(state, minlength=len(states)) == 0)):
        raise InputError(f"state {str(states[stuck[0]])!r} has no feasible action; to end there, stay put for free")
    numbers, own = [column[kept] for column in (probability, *amounts)], 1 + len(amounts) - len(totals)
    others = {total: partial(Column.of, column, total) for total, column in zip(totals, numbers[own:], strict=True)}
    codes = state, action, next_state[kept]
    model = from_columns(states, actions, *codes, *numbers[:own], objective=objective, name=name, totals=others)
    return model.with_options(start=states[0] if start is None else start, horizon=horizon, discount=discount)


def _parts(ddp: Any, state: Any, action: Any, has_more: bool) -> tuple[Any, Any, Any, Any]:
    """A DiscreteDP's transitions, rewards and indices, with its pairs in the order of `state` and `action`."""
    if state is None and action is None:
        if ddp.s_indices is not None and has_more:
            raise InputError(
                "a DiscreteDP sorts its pairs and forgets their first order; "
                "give the `state_indices=` and `action_indices=` that the constraint costs and other totals follow"
            )
        return ddp.Q, ddp.R, ddp.s_indices, ddp.a_indices
    if ddp.s_indices is None:
        raise InputError("this DiscreteDP has no list of pairs; leave out `state_indices=` and `action_indices=`")
    pairs = _listed_pairs(ddp.Q.shape, np.asarray(state), np.asarray(action))
    order = np.lexsort((pairs.action, pairs.state))
    if (pairs.state[order] != ddp.s_indices).any() or (pairs.action[order] != ddp.a_indices).any():
        raise InputError("these are not the DiscreteDP's pairs; give its `state_indices=` and `action_indices=`")
    place = np.argsort(order)
    return ddp.Q[place], ddp.R[place], state, action


def _by_state(values: Any, name: str, actions: int, states: int) -> Any:
    """pymdptoolbox takes rewards as (S, A), but keeps them as a tuple with a vector for each action."""
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    if not listed or len(values) != actions or any(getattr(part, "shape", ()) != (states,) for part in values):
        return values
    table = np.column_stack([_decimals(np.asarray(part)) for part in values])
    if actions == states and not isinstance(values, tuple) and not np.array_equal(table, table.T):
        raise InputError(
            f"the {name} vectors may be one for each state or one for each action; "
            "give one (S, A) array, or a tuple with a vector for each action"
        )
    return table


def _table(array: Any, name: str) -> _Table:
    listed = isinstance(array, list | tuple) or (isinstance(array, np.ndarray) and array.dtype == object)
    try:
        if listed and any(sparse.issparse(part) or getattr(part, "ndim", 0) == 2 for part in array):
            parts = [_sparse(part) for part in array]
            (shape,) = {part.shape for part in parts}
            return _Table(sparse.vstack(parts, format="csr"), (len(parts), *shape))
        if sparse.issparse(array):
            return _Table(_sparse(array.reshape((-1, array.shape[-1]))), array.shape)
        dense = np.asarray(array)
        return _Table(dense.reshape(-1, dense.shape[-1]), dense.shape)
    except (ValueError, TypeError, IndexError):
        raise InputError(f"{name} is not an array of numbers; give one, or a list of matrices of one shape") from None


def _sparse(matrix: Any) -> Any:
    stored = sparse.csr_array(matrix, copy=True)
    stored.sum_duplicates()  # An entry may be stored in several parts, which add up.
    return sparse.csr_array((_decimals(stored.data), stored.indices, stored.indptr), shape=stored.shape)


def _decimals(numbers: Any) -> Floats:
    """As float64. A shorter float means the decimal that it prints as, so float32(0.1) is 0.1."""
    if numbers.dtype.kind == "f" and numbers.dtype.itemsize < 8:
        distinct, index = np.unique(numbers, return_inverse=True)
        return distinct.astype(str).astype(float)[index]
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"an array holds {numbers.dtype}; give floats or integers, or use from_outcomes for fractions")
    return np.asarray(numbers, float)


def _pairs(shape: tuple[int, ...], layout: str, state_indices: Any, action_indices: Any) -> _Pairs:
    if 0 in shape:
        raise InputError(f"transitions has the empty shape {shape}; give at least one state and action")
    if state_indices is not None or action_indices is not None:
        if layout != "quantecon" or len(shape) != 2:
            raise InputError("state_indices and action_indices need layout='quantecon' and transitions (L, S)")
        return _listed_pairs(shape, np.asarray(state_indices), np.asarray(action_indices))
    state_axis = 0 if layout == "quantecon" else 1
    if len(shape) != 3 or shape[state_axis] != shape[2]:
        wanted = "(A, S, S)" if state_axis else "(S, A, S), or (L, S) with state_indices and action_indices"
        raise InputError(f"transitions has shape {shape}; the {layout} layout needs {wanted}")
    axes = np.indices(shape[:2]).reshape(2, -1)
    state, action, width = axes[state_axis], axes[1 - state_axis], shape[1 - state_axis]
    return _Pairs(state, action, {(shape[2], width): state * width + action, (shape[2],): state})


def _listed_pairs(shape: tuple[int, ...], state: Any, action: Any) -> _Pairs:
    for name, indices, end in (("state_indices", state, shape[1]), ("action_indices", action, 10_000_000)):
        if indices.shape != shape[:1] or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= end:
            raise InputError(f"{name} must be {shape[0]} integers from 0 to {end - 1:,}, one for each row")
    return _Pairs(state.astype(np.int64), action.astype(np.int64), {shape[:1]: np.arange(shape[0])})


def _entries(matrix: Any) -> tuple[Ints, Ints, Floats]:
    """The non-zero entries, and a zero in each empty row, so that its sum is refused and the action is not lost."""
    row, column = matrix.nonzero()
    empty = np.flatnonzero(np.bincount(row, minlength=matrix.shape[0]) == 0)
    row, column = np.concatenate([row, empty]), np.concatenate([column, np.zeros_like(empty)])
    return row, column, _decimals(matrix[row, column])


def _values(table: _Table, name: str, shape: tuple[int, ...], pairs: _Pairs, row: Ints, next_state: Ints) -> Floats:
    if table.shape == shape:
        return _decimals(table.matrix[row, next_state])
    if table.shape not in pairs.places:
        wanted = " or ".join(map(str, [*pairs.places, shape]))
        raise InputError(f"the {name} array has shape {table.shape}; these transitions need {wanted}")
    return _decimals(table.matrix[np.divmod(pairs.places[table.shape][row], table.shape[-1])])


def _labels(labels: Sequence[Hashable] | None, count: int, kind: str) -> tuple[Hashable, ...]:
    if labels is not None and len(labels) != count:
        raise InputError(f"{kind} has {len(labels)} labels for the arrays' {count} {kind}; give one for each")
    values = [] if labels is None else [value_text(label) for label in labels if not isinstance(label, str)]
    if len(set(values)) < len(values):
        raise InputError(f"two {kind} have labels of one value, such as 1 and 1.0; give each its own")
    return tuple(range(count) if labels is None else labels)
