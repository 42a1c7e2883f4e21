"""Exploring a transition function."""

import pickle
from itertools import count

import pytest

from refcvar import InputError, TooLargeError, from_function, solve


def walk(place):
    yield "step", place + 1, 0.5, place**2
    yield "step", place - 1, 0.5, place**2


def test_a_horizon_bounds_an_infinite_space():
    # After n steps of a fair walk, the mean square grows by n.
    assert solve(from_function(walk, 0, horizon=10)).mean == pytest.approx(sum(range(10)))
    assert solve(from_function(walk, {0: 0.5, 2: 0.5}, horizon=10)).mean == pytest.approx(sum(range(10)) + 20)


@pytest.mark.parametrize("options", [{"horizon": 4}, {"start": 1}])
def test_a_cut_off_model_refuses_to_look_further(options):
    with pytest.raises(InputError, match="explore it again"):
        from_function(walk, 0, horizon=3).with_options(**options)


def test_ends_and_impossible_states_are_not_expanded():
    table = {(0, 0): [("go", (0, 1), 1, 3, 5), ("go", "nowhere", 0, 0, 0)], (0, 1): None}
    (outcome,) = from_function(table.__getitem__, (0, 0), objective="reward").outcomes()
    assert (outcome.objective, outcome.constraint) == (3, 5)


@pytest.mark.parametrize("function", [walk, lambda state: ((n, state, 1, 1) for n in count())])
def test_an_endless_function_is_refused(function):
    with pytest.raises(TooLargeError, match="over 100 states or 2,500 outcomes"):
        from_function(function, 0, discount=0.9, max_states=100)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [([], "no outcome at the start"), ([("a", 1, 1)], "in state 0"), ([("a", [1], 1, 1)], "is a list")],
)
def test_a_mistake_is_named(outcomes, message):
    with pytest.raises(InputError, match=message):
        from_function(lambda state: outcomes, 0)


def test_a_state_at_the_horizon_is_an_end_only_if_the_function_says_so():
    table = {0: [("go", after, 0.25, 1) for after in range(1, 5)], 1: [], 2: [("stay", 2, 1, 0)], 3: [("go", 1, 1, 1)]}
    model = from_function(table.__getitem__, 0, horizon=1)
    assert model.true_ends.tolist() == [False, True, True, False, False]


def test_a_cut_off_model_is_still_one_after_pickling():
    model = from_function(walk, 0, horizon=3)
    assert model.state_index(1.0) == 1
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.fingerprint, solve(copy).mean) == (model.fingerprint, pytest.approx(3))
    with pytest.raises(InputError, match="explore it again"):
        copy.with_options(horizon=4)
