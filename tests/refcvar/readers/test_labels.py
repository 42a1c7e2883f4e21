"""Labels of equal value are one, a slip of the pen is refused, and honest names load."""

import pickle
from datetime import date, datetime, timedelta
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dp.model.labels import are_own_values, value_text
from refcvar import InputError, from_arrays, from_frame, from_function, from_outcomes, load, solve
from refcvar.problems import PROBLEMS

EQUAL = [
    ("100000", "1e+05"),
    ("1", "1.0"),
    ("0.00001", "1E-05"),
    ("é", "e\u0301"),
    (0, -0.0),
    (0.1, np.float32(0.1)),
    ((1, "a"), (np.int64(1), np.str_("a"))),
    ((2, 0.1, True), (2.0, np.float32(0.1), np.True_)),
    ("(1, 0)", "(np.int64(1), np.float64(0.0))"),
    (date(2024, 3, 1), datetime(2024, 3, 1)),
    ((date(2024, 3, 1), 1), (np.datetime64("2024-03-01T00:00:00.000000000"), 1)),
    ("2024-03-01T12:00:00Z", "2024-03-01 13:00:00+01:00"),
    (timedelta(hours=1), np.timedelta64(60, "m")),
]


def as_frame(rows):
    columns = zip(("state", "action", "next_state", "probability", "cost"), zip(*rows, strict=True), strict=True)
    return from_frame(dict(columns))


def path(*states):
    return [(state, "go", after, 1, 1) for state, after in pairwise(states)]


@pytest.mark.parametrize("read", [from_outcomes, as_frame])
@pytest.mark.parametrize(("one", "other"), EQUAL + [pair[::-1] for pair in EQUAL])
def test_equal_values_are_one_state(read, one, other):
    model = read(path("s", one) + path(other, "end"))
    assert (model.longest_episode, model.unreachable_states) == (2, ())


@pytest.mark.parametrize(("one", "other"), EQUAL + [pair[::-1] for pair in EQUAL])
def test_a_label_is_found_by_its_value(one, other):
    model = from_arrays([[[0, 1], [1, 0]]], [1, 2], layout="pymdptoolbox", states=["s", one], actions=[one], horizon=1)
    assert (model.state_index(other), model.action_index(other)) == (1, 0)
    assert model.with_options(start=other).start == {1: 1}


def test_timestamps_meet_dates_in_a_frame():
    pandas = pytest.importorskip("pandas")
    days = pandas.date_range("2024-03-01", periods=4)
    frame = pandas.DataFrame({"state": days[:3], "next_state": days[1:].date}).assign(
        action="go", probability=1, cost=1
    )
    assert from_frame(frame).longest_episode == 3
    assert from_frame(frame, start=days[1]).longest_episode == 2


def test_rows_under_two_spellings_are_one_states():
    rows = [("100000", "1", "end", 0.5, 2), ("1e+05", "1.0", "end", 0.5, 4), ("1e+05", "2", "end", 1, 5)]
    assert solve(from_outcomes(rows)).mean == 3


@pytest.mark.parametrize(("one", "other"), [("1", "01"), ("1", "1.0"), ("1.1", "1.10"), ("a", "A"), ("left", "lift")])
def test_labels_that_each_have_their_rows_stay_apart(one, other):
    assert from_outcomes(path(one, other, "end")).longest_episode == 2


def test_arrays_refuse_two_labels_of_one_value():
    with pytest.raises(InputError, match="one value"):
        from_arrays([np.eye(2)], [1, 2], layout="pymdptoolbox", states=[1, 1.0], horizon=1)


SLIPS = [
    *(("broken", typed) for typed in ("brokn", "borken", "brokken", "brokan", "roken", "Broken", "broken\u200b")),
    *(("high", typed) for typed in ("hihg", "hig", "hogh", "'high'")),
    *(("in_repair", typed) for typed in ("in repair", "InRepair", "in-repair", "in_repar")),
    ("low", "lwo"),
    ("state3", "stat3"),
    ("state3", "state_3"),
    ("s1", "s01"),
    ("café", "cafe"),
    ("2.5", "2.50"),
    ("0.5", "0,5"),
    ("1000", "1 000"),
    ("2024-03-01", "2024/3/1"),
    (0.3, 0.1 + 0.2),
    ((0, 1), (1 - 0.8 - 0.2, 1)),
    (("broken", 2), ("brokn", 2)),
]


@pytest.mark.parametrize("also_right", [False, True])
@pytest.mark.parametrize(("state", "typed"), SLIPS)
def test_a_slip_is_refused_and_the_advice_works(state, typed, also_right):
    rows = path("s", typed) + path(state, "end") + [("s", "other", state, 1, 1)] * also_right
    with pytest.raises(InputError, match="looks like") as refusal:
        from_outcomes(rows)
    assert repr(str(typed)) in str(refusal.value)
    assert solve(from_outcomes([*rows, (typed, "go", typed, 1, 0)])).mean == 1


@pytest.mark.parametrize(
    "names",
    [
        "s1 s11", "state3 state4", "s1 s-1", "1,1 1,10", "1,0 10", "1_11 11_1", "roomA roomB", "room_a room_b",
        "nodea nodeb", "s s'", "A A-", "win won", "worn won", "send end", "hold sold", "lose lost", "broken broke",
        "close closed", "safe unsafe", "hired fired", "done=false done=true", "I II III IIII", "AB ABC ABCD",
        "a A b B", "1 01 001", "sick sink", "0.5 0.25", "1e-20 0",
    ],
)  # fmt: skip
def test_an_honest_end_loads(names):
    assert from_outcomes(path("start", *names.split())).longest_episode == len(names.split())


@pytest.mark.parametrize("letters", ["HT", "xo_", "abc", "01", "NESW", "xo "])
def test_a_tree_of_codes_loads(letters):
    histories = ["".join(word) for length in range(4) for word in product(letters, repeat=length)]
    rows = [
        (f"<{past}>", "go", f"<{past}{new}>", Fraction(1, len(letters)), 1) for past in histories for new in letters
    ]
    assert from_outcomes(rows).longest_episode == 4


def test_a_slip_that_would_hide_an_action_is_refused():
    with pytest.raises(InputError, match="nothing leads to the state 'runing', which looks like 'running'"):
        from_outcomes([("running", "push", "end", 1, 5), ("runing", "stop", "end", 1, 1)])


@pytest.mark.parametrize(
    ("one", "other", "action"), [("left", "lift", "stop"), ("a", "A", "stop"), ("waiting", "wanting", "go")]
)
def test_another_start_is_only_listed(one, other, action):
    assert from_outcomes([(one, "go", "end", 1, 5), (other, action, "end", 1, 1)]).unreachable_states == (other,)


def test_objects_that_print_alike_are_not_merged():
    class Job:
        def __str__(self):
            return "job"

    first, second = Job(), Job()
    assert from_outcomes(path((first,), (second,))).longest_episode == 1
    for states in ((first, second), (1, "1")):
        with pytest.raises(InputError, match="print alike"):
            from_outcomes(path(*states))


def test_a_function_is_checked_too_but_not_at_its_horizon():
    table = {"new": [("push", "brokn", 1, 1), ("wait", "broken", 1, 1)], "broken": [("mend", "brokken", 1, 9)]}
    with pytest.raises(InputError, match="'brokn'"):
        from_function(table.get, "new")
    table["brokn"] = table["brokken"] = table["broken"]
    assert from_function(table.get, "new", horizon=2).longest_episode == 2


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.7, 0.3), (1 / 3, 1 / 3, 1 / 3), (0.9, 0.09, 0.01)])
def test_what_rounding_leaves_of_a_probability_is_no_outcome(shares):
    left = 1
    for share in shares:
        left -= share
    assert left != 0
    model = from_outcomes([*(("s", "a", "end", share, 1) for share in shares), ("s", "a", "s", left, 1e30)])
    assert solve(model).mean == pytest.approx(1)


@pytest.mark.parametrize(
    "shares", [(0.7, 0.3, 1e-17), (1 - 2**-54, 2**-54), (*(2.0**-k for k in range(1, 56)), 2**-55)]
)
def test_a_rare_outcome_is_kept(shares):
    assert len(list(from_outcomes([("s", "a", "end", share, 1) for share in shares]).outcomes())) == len(shares)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_built_in_survives_pickling(name):
    model = load(name)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.fingerprint, copy.describe()) == (model.fingerprint, model.describe())


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("Low 1", "low1"),
        ("1", "01"),
        ("1000", "1,000"),
        ("café", "cafe"),
        ("0.3", "0.30000000000000004"),
        ("a_b", "a-b"),
    ],
)
def test_a_respelled_state_is_found_among_many(meant, typed):
    chain = [(f"s{n}", "go", f"s{n + 1}", 1, 1) for n in range(100)]
    last = [("s100", "go", meant, 1, 1), (meant, "go", "s1000", 1, 1)]
    assert len(from_outcomes(chain + last).states) == 103
    with pytest.raises(InputError, match=f"next_state '{typed}' has no rows but looks like the state '{meant}'"):
        from_outcomes([*chain, *last, ("s0", "jump", typed, 1, 1)])


@given(
    st.lists(
        st.lists(st.sampled_from([*"01-+.e(),[] \na\u0301", "np.int64(1)", "2024-03-01"])).map("".join), min_size=1
    )
)
def test_labels_that_skip_the_search_for_equal_values_are_their_own(labels):
    assert not are_own_values(labels) or list(map(value_text, labels)) == labels
