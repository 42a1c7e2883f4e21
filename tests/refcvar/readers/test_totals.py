"""Named totals from every reader. One that no goal names causes no refusal."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import refcvar
from dp.errors import InputError, NoObjectiveError

HEAD = "state,action,next_state,probability"
ROWS = ["s,go,t,0.5", "t,go,end,1", "s,go,end,0.5"]  # The model puts the third row second.


def table(**columns):
    lines = [",".join([row, *(str(cells[n]) for cells in columns.values())]) for n, row in enumerate(ROWS)]
    return "\n".join([",".join([HEAD, *columns]), *lines]) + "\n"


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".csv", **options):
        path = (tmp_path / "m").with_suffix(suffix)
        path.write_text(text)
        return pickle.loads(pickle.dumps(refcvar.load(path, **options)))

    return load


def amounts(model, name):
    return model.costs(model.total_name(name), 1).fractions()


def test_every_numeric_column_is_a_total(load):
    model = load(table(reward=[1, 2, 3], Cost=[4, 5, 6], **{"Fuel used": [0.1, "1/3", "25%"]}, note=["a", "b", ""]))
    assert (model.objective_name, model.constraint_name) == ("reward", "cost")
    assert model.totals == ("reward", "cost", "Fuel used", "steps")
    assert [model.total_sign(name) for name in model.totals] == [-1, 1, 1, 1]
    assert amounts(model, "fuel_used") == [Fraction(1, 10), Fraction(1, 4), Fraction(1, 3)]
    assert (amounts(model, "reward"), amounts(model, "steps")) == ([1, 3, 2], [1, 1, 1])
    assert model.describe().endswith("separate cost; other totals 'Fuel used'; unusable as totals 'note'")


@pytest.mark.parametrize(
    ("cell", "reason"), [("", "is empty"), ("low", "is 'low'"), ("nan", "is 'nan'"), ('"1,250"', "is '1,250', which")]
)
def test_a_bad_cell_is_refused_only_when_its_total_is_named(load, cell, reason):
    model = load(table(cost=[1, 2, 3], fuel=[1, cell, 3]))
    assert model.fingerprint == load(table(cost=[1, 2, 3])).fingerprint
    with pytest.raises(InputError, match=f"row 3: fuel {reason}"):
        amounts(model, "fuel")


def test_a_total_takes_the_decimal_mark_of_the_table_and_leaves_it_alone(load):
    model = load("state;action;next_state;probability;cost;a;b\ns;go;end;1;0,5;1,250;1.250\n")
    assert amounts(model, "a") == [Fraction(5, 4)]
    with pytest.raises(InputError, match="decimal or thousands"):
        amounts(model, "b")
    assert amounts(load("state;action;next_state;probability;cost;a\ns;go;end;1;1.250;0,5\n"), "cost") == [1.25]


def test_two_columns_of_one_name_and_a_column_of_steps(load):
    model = load(f"{HEAD},cost,a,a,Steps\ns,go,end,1,1,2,3,7\n")
    assert (model.totals, amounts(model, "steps")) == (("cost", "Steps"), [7])
    with pytest.raises(InputError, match="two columns 'a'"):
        amounts(model, "a")


def test_a_total_that_an_end_would_go_on_paying_is_refused(load):
    text = f"{HEAD},cost,fuel,toll\ns,go,idle,1,1,1,1\nidle,stay,idle,1,0,2,0\n"
    model = load(text, horizon=3)
    assert amounts(model, "toll") == [1]
    with pytest.raises(InputError, match=r"state 'idle'.*adds to 'fuel'"):
        amounts(model, "fuel")
    assert refcvar.evaluate(load(text, horizon=3, constraint_cost="fuel"), {"s": "go", "idle": "stay"}).law.mean == 5


def test_columns_are_chosen_by_name(load):
    text = table(gold=[1, 2, 3], delay=[4, 5, 6])
    with pytest.raises(NoObjectiveError, match=r"\('gold', 'delay'\)"):
        load(text)
    with pytest.raises(InputError, match=r"no total 'time'.*'gold', 'delay'"):
        load(text, cost="time")
    model = load(text, reward="Gold", cost="delay")
    assert model.fingerprint == load(table(reward=[1, 2, 3], cost=[4, 5, 6])).fingerprint
    assert model.describe().endswith("maximise reward 'gold', risk on a separate cost 'delay'")
    replaced = load(table(reward=[1, 2, 3], costs=[4, 5, 6]), cost="costs")
    assert (replaced.objective_name, replaced.constraint_name, replaced.total_sign("reward")) == ("costs", "costs", -1)


def test_a_frame_has_the_totals_of_its_file(load):
    columns = dict(zip(HEAD.split(","), zip(*(row.split(",") for row in ROWS), strict=True), strict=True))
    fuel = np.array([0.1, 0.2, 0.3])
    frame = columns | {"toll": [1, 2, 3], "fuel": fuel, "cost": [1, np.nan, 1], "hook": [lambda: 0] * 3, "short": [1]}
    model = refcvar.from_frame(frame, cost="toll")
    fuel[:] = 0
    model, file = pickle.loads(pickle.dumps(model)), load(table(cost=[1, 2, 3], fuel=[0.1, 0.2, 0.3]))
    assert model.totals == ("toll", "fuel", "steps")
    assert model.totals_fingerprint(["fuel"]) == file.totals_fingerprint(["fuel"])
    with pytest.raises(InputError, match="row 1: cost is 'nan'"):
        amounts(model, "cost")


def test_outcomes_and_functions_end_in_a_dictionary_of_amounts():
    rows = [("s", "go", "t", 1, 1, 5, {"fuel": 0.1, "note": [1]}), ("t", "go", "end", 1, 2, 6)]
    explored = refcvar.from_function(lambda state: [row[1:] for row in rows if row[0] == state], "s")
    for model in (refcvar.from_outcomes(rows), explored):
        assert model.totals == ("cost", "constraint_cost", "fuel", "steps")
        assert (amounts(model, "fuel"), amounts(model, "constraint_cost")) == ([Fraction(1, 10), 0], [5, 6])
    with pytest.raises(InputError, match="a total is named 'cost'"):
        refcvar.from_outcomes([("s", "go", "end", 1, 1, {"cost": 2})])


def test_arrays_take_totals_in_any_shape_of_the_values():
    moves, rewards = [[[0.5, 0.5], [1, 0]], [[0, 1], [1, 0]]], [[1, -np.inf], [2, 3]]
    totals = {"fuel": [[1, np.nan], [2, 3]], "wear": [7, 8], "gap": [np.nan, 1]}
    model = refcvar.from_arrays(moves, rewards, layout="quantecon", totals=totals, horizon=2)
    assert (amounts(model, "fuel"), amounts(model, "wear")) == ([1, 1, 2, 3], [7, 7, 8, 8])
    with pytest.raises(InputError, match="a gap is nan"):
        amounts(pickle.loads(pickle.dumps(model)), "gap")


PRISM = """mdp
module m x : [0..2]; [go] x=0 -> 0.5:(x'=1) + 0.5:(x'=2); endmodule
label "done" = x=1;
rewards "time" [go] true : 2; endrewards
rewards "energy" [go] true : 1/3; endrewards
rewards "rent" x=2 : 1; endrewards
"""


def test_every_reward_structure_is_a_total(load):
    pytest.importorskip("stormpy")
    with pytest.raises(NoObjectiveError, match="'energy', 'rent', 'time'"):
        load(PRISM, ".nm")
    model = load(PRISM, ".nm", cost="time")
    assert (model.totals, amounts(model, "energy")) == (("time", "energy", "steps"), [Fraction(1, 3)] * 2)
    with pytest.raises(InputError, match=r"state 'x=2'.*adds to 'rent'"):
        amounts(model, "rent")
    with pytest.raises(InputError, match="steps cannot be counted"):
        amounts(load(PRISM, ".nm", cost="time", target="done", horizon=4), "steps")


def test_an_environment_has_its_reward_and_steps():
    pytest.importorskip("gymnasium")
    assert refcvar.load("gym:FrozenLake-v1").totals == ("reward", "steps")


def test_the_fingerprint_of_totals_covers_those_named_in_any_order(load):
    text = table(cost=[1, 2, 3], a=[1, 2, 3], b=[4, 5, 6])
    model, changed = load(text), load(table(cost=[1, 2, 3], a=[1, 2, 3], b=[6, 5, 4]))
    head, *rows = text.splitlines()
    assert load("\n".join([head, *rows[::-1]])).totals_fingerprint("ba") == model.totals_fingerprint("ab")
    assert changed.totals_fingerprint("a") == model.totals_fingerprint("a") != model.fingerprint
    assert changed.totals_fingerprint("ab") != model.totals_fingerprint("ab")
    assert model.totals_fingerprint([]) == model.fingerprint
