"""What published PRISM, JANI and DRN files hold."""

import json
import math
import random
from fractions import Fraction

import pytest

from refcvar import InputError, from_outcomes, load, solve

pytest.importorskip("stormpy")

WALK = """// An mdp? No ctmc; pta neither.
const int N;
const int LAST = N + 1;
formula far = x >= N;
module walk
  x : [0..LAST];
  [go] x<LAST -> (x'=x+1);
endmodule
label "odd" = x=1 | x=3;
rewards "c" [go] true : 2; endrewards
"""
FORK = """module fork
  x : [0..3];
  [go] x=0 -> {}:(x'=1) + {}:(x'=2) + {}:(x'=3);
endmodule
rewards "c" [go] true : 1; endrewards
"""
DRN = """@type: MDP
@parameters

@reward_models
c
@nr_states
3
@model
state 0 [1/7] init
\taction go [2]
\t\t1 : 0.3333333
\t\t2 : 0.6666666
\taction wait [5]
\t\t2 : 1
state 1 [0] won
\taction 0 [1]
\t\t1 : 1
state 2 [0] lost
\taction 0 [1]
\t\t2 : 1
"""


def paid(model):
    return [outcome.objective for outcome in model.outcomes()]


def chances(model):
    return [outcome.probability for outcome in model.outcomes()]


def test_the_model_type_is_optional_and_may_come_late(write_model):
    two_ways = "const int N=1;\n{}\nmodule m x:[0..2]; [] x=0 -> (x'=1); [] x=0 -> (x'=2); endmodule"
    assert chances(load(write_model(two_ways.format("")), cost="steps")) == [1, 1]
    assert chances(load(write_model(two_ways.format("probabilistic")), cost="steps")) == [Fraction(1, 2)] * 2


def test_a_file_from_windows_is_read(write_model):
    saved = b"\xef\xbb\xbf// caf\xe9\r\n" + WALK.replace("\n", "\r\n").encode()
    assert solve(load(write_model(saved), cost="c", constants="N=3")).mean == 8


@pytest.mark.parametrize(
    ("target", "steps"), [("odd", 1), ('"odd" & x>1', 3), ("x=LAST", 4), ("far", 3), ("x=N-1", 2), ("deadlock", 4)]
)
def test_a_target_is_a_label_or_a_condition(write_model, target, steps):
    model = load(write_model(WALK), cost="steps", target=target, constants="N=3")
    assert (solve(model).mean, len(model.states)) == (steps, 5)


def test_steps_stop_at_an_end_and_go_on_at_a_dead_end(write_model):
    path = write_model(FORK.format(0.5, 0.25, 0.25))
    assert solve(load(path, cost="steps", horizon=5)).mean == 1
    assert solve(load(path, cost="steps", target="x=1", horizon=5)).mean == 1 + 4 / 2
    own = write_model(WALK.replace('"c"', '"steps"'))
    assert solve(load(own, cost="steps", constants="N=3")).mean == 8


@pytest.mark.parametrize("third", ["0.3333333333333333", "0.333333", "0.333333+x"])
def test_rounded_probabilities_are_normalised(write_model, third):
    assert chances(load(write_model(FORK.format(*[f"({third})"] * 3)), cost="c")) == [Fraction(1, 3)] * 3


@pytest.mark.parametrize(
    ("reward", "values"),
    [
        ("mod(x-2,3)", [1, 2, 0]),
        ("0.1*mod(x,2)+0.2", [Fraction(1, 5), Fraction(3, 10), Fraction(1, 5)]),
        ("log(pow(10,x+1),10)", [1, 2, 3]),
        ("pow(x,0.5)", [0, 1, pytest.approx(math.sqrt(2), rel=1e-15)]),
        ("pow(0.1,7*x)", [1, Fraction(1, 10**7), Fraction(1, 10**14)]),
        ("pow(-2,x)", [1, -2, 4]),
        ("pow(0-x,2)+pow(-x,3)+mod(x,1)", [0, 0, -4]),
        ("(x=0 ? 1/3 : 1)", [Fraction(1, 3), 1, 1]),
        ("100000000000000001", [10**17 + 1] * 3),
        ("(x=0 ? 1/3 : 0.3333333333333333)", [Fraction(1, 3), *[Fraction("0.3333333333333333")] * 2]),
    ],
)
def test_rewards_mean_what_prism_means(write_model, reward, values):
    assert paid(load(write_model(WALK.replace("true : 2", f"true : {reward}")), cost="c", constants="N=2")) == values


@pytest.mark.parametrize("p", ["0.18", "0.123456789012345678"])
def test_products_of_probabilities_are_exact(write_model, p):
    text = f"""const double p = {p};
    module one a:[0..1]; [go] a=0 & b=0 -> p/3:(a'=1) + 1-p/3:true; endmodule
    module two = one[a=b, b=a] endmodule
    rewards [go] true : 0.1; a=0 : 0.2; endrewards rewards "default" true : 7; endrewards"""
    model, q = load(write_model(text), cost="", target="a+b>0", horizon=2), Fraction(p) / 3
    assert sorted(chances(model)) == [q * q, q * (1 - q), q * (1 - q), (1 - q) ** 2]
    assert set(paid(model)) == {Fraction(3, 10)}


def test_a_long_list_of_cells_keeps_its_meaning(write_model):
    cells = random.Random(0).sample([(x, y) for x in range(0, 20, 2) for y in range(20)], 120)
    text = f"""formula wall = {" | ".join(f"(x={x} & y={y})" for x, y in cells)};
    module m x:[0..19]; y:[0..19]; [] true -> 0.5:(x'=mod(x+1,20)) + 0.5:(y'=mod(y+1,20)); endmodule
    rewards wall : 1; endrewards"""
    model = load(write_model(text), cost="", horizon=1)
    assert {model.states[o.state] for o in model.outcomes() if o.objective} == {f"x={x},y={y}" for x, y in cells}


def test_a_drn_file_need_not_declare_its_choices(write_model):
    model = load(write_model(DRN, "game.drn"), cost="c", target='"won" | "lost"')
    assert (model.actions, chances(model)) == (("go", "wait"), [Fraction(1, 3), Fraction(2, 3), 1])
    assert paid(model) == [Fraction(15, 7), Fraction(15, 7), Fraction(36, 7)]


def jani(kind="mdp", tolls=(2, 2)):
    """From `road`, x becomes 1 with chance p, or else 2. Both are deadlocks in `lot`, where rent is 5."""
    destinations = [
        {
            "location": "lot",
            "probability": {"exp": chance},
            "assignments": [{"ref": "x", "value": x}, {"ref": "toll", "value": toll}],
        }
        for x, chance, toll in zip((1, 2), ("p", {"op": "-", "left": 1, "right": "p"}), tolls, strict=True)
    ]
    parked = [{"ref": "rent", "value": 5}, {"ref": "home", "value": {"op": "=", "left": "x", "right": 1}}]
    car = {
        "name": "car",
        "locations": [{"name": "road"}, {"name": "lot", "transient-values": parked}],
        "initial-locations": ["road"],
        "edges": [{"location": "road", "destinations": destinations}],
    }
    bounded = {"kind": "bounded", "base": "int", "lower-bound": 0, "upper-bound": 2}
    variables = [{"name": "x", "type": bounded, "initial-value": 0}]
    variables += [{"name": name, "type": "real", "transient": True, "initial-value": 0} for name in ("toll", "rent")]
    variables += [{"name": "home", "type": "bool", "transient": True, "initial-value": False}]
    parts = {"variables": variables, "automata": [car], "system": {"elements": [{"automaton": "car"}]}}
    constants = [{"name": "p", "type": "real"}]
    return json.dumps({"jani-version": 1, "name": "drive", "type": kind, "constants": constants} | parts)


@pytest.mark.parametrize("kind", ["mdp", "dtmc"])
@pytest.mark.parametrize("target", ["home", "x=1"])
def test_a_jani_model_is_read(write_model, kind, target):
    path = write_model(jani(kind), "drive.jani")
    model = load(path, cost="rent", constraint_cost="toll", target=target, constants="p=0.7", horizon=3)
    assert model.states == ("_loc_car=0,x=0", "_loc_car=1,x=1", "_loc_car=1,x=2")
    rows = [(o.probability, o.objective, o.constraint) for o in model.outcomes()]
    assert rows == [(Fraction(7, 10), 0, 2), (Fraction(3, 10), 0, 2), (1, 5, 0)]


def test_the_fingerprint_is_that_of_the_same_rows(write_model):
    text = """module m y:[-12..2] init -9; on:bool;
    [b] y=-9 -> 0.18:(y'=-12) + 0.82:(y'=2)&(on'=true); [] y=-9 -> (y'=2); [b] y=-9 -> (y'=-12); endmodule
    rewards [b] true : 1/3; endrewards"""
    here, third = "on=false,y=-9", Fraction(1, 3)
    rows = [(here, "b", "on=false,y=-12", "0.18", third), (here, "b", "on=true,y=2", "0.82", third)]
    rows += [(here, "[]", "on=false,y=2", 1, 0), (here, "b#2", "on=false,y=-12", 1, third)]
    assert load(write_model(text), cost="").fingerprint == from_outcomes(rows).fingerprint


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.nm", "pomdp observables x endobservables " + WALK, {}, "model type POMDP"),
        ("a.nm", "pta module m x:clock; endmodule", {}, "model type PTA"),
        ("a.prism", "ma " + WALK, {}, "model type Markov automaton"),
        ("a.pm", 'P=? [ F "done" ]', {}, "not a PRISM model"),
        ("a.jani", jani("ctmc"), {}, "model type CTMC"),
        ("a.jani", "{", {}, "not valid JSON"),
        ("a.jani", "[]", {}, "not a JANI model"),
        ("a.jani", jani(tolls=(0, 10)), {"cost": "toll", "constants": "p=0.5", "target": "x>0"}, "Storm averages"),
        ("a.drn", DRN.replace("MDP", "Markov Automaton"), {}, "model type Markov automaton"),
        ("a.drn", DRN.replace("0.3333333", "0.3"), {"target": "won"}, r"sums to 0\.96"),
        ("a.drn", DRN, {"target": "x=1"}, "no label 'x=1'"),
        ("a.drn", DRN, {"max_states": 2}, "over 2 states"),
        ("a.nm", WALK, {"constants": "N=3", "target": "y=1"}, "not a condition on its variables"),
        ("a.nm", WALK, {"constants": "N=3", "target": "x+1"}, "not a condition on its variables"),
        ("a.nm", WALK, {"constants": "N=3", "target": '"even" | far'}, "no label 'even'"),
        ("a.nm", WALK, {"constants": "N=3", "target": "P>0.5 [F far]"}, "is a property"),
        ("a.nm", WALK, {"constants": "N=3", "target": "true"}, "every state"),
        ("a.nm", WALK, {"target": 3}, "target is 3; give text"),
        ("a.nm", FORK.format(0.33, 0.33, 0.33), {}, r"sums to 0\.99"),
        ("a.nm", FORK.format(*[0.3333333] * 3).replace("x'=3", "x'=x+4"), {}, "bounds"),
        ("a.nm", FORK.format(0.5, 0.25, 0.25).replace("true : 1", "true : log(x,2)"), {}, "-inf"),
        ("a.nm", FORK.format(0.5, 0.25, 0.25).replace("true : 1", "true : pow(-2,x)+mod(x,2)"), {}, "wrong sign"),
        ("a.nm", FORK.format("0.5+x", 0.25, 0.25).replace("x=0", "pow(-x,2)=0"), {}, "wrong sign"),
        ("a.nm", FORK.format("0.5+x", 0.25, 0.25).replace("true : 1", "pow(-1,x)>0 : 1"), {}, "wrong sign"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_refusal_names_its_cause(write_model, name, text, options, message):
    with pytest.raises(InputError, match=message):
        load(write_model(text, name), **{"cost": "c", "horizon": 3} | options)
