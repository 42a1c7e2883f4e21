"""The least and greatest mean to a target, against Storm's in rationals."""

import random
from fractions import Fraction

import pytest

from refcvar import InputError, load, solve

stormpy = pytest.importorskip("stormpy")

SPLITS = [["1"], ["p", "1-p"], ["1/3", "2/3"], ["0.1", "0.2", "0.7"], ["1/(x+2)", "1-1/(x+2)"]]
GOAL = 6


def maze(seed, always_ends):
    """Random commands, with free loops and a trap unless every one has a chance to go further."""
    rng, commands, rewards = random.Random(seed), [], []
    for x in range(GOAL):
        for action in "abc"[: rng.randint(2, 3)]:
            split = rng.choice(SPLITS)
            onward = [rng.randint(x + 1, GOAL)] if always_ends or action == "a" else []
            places = onward + [rng.randint(0, GOAL + (not onward)) for _ in split[len(onward) :]]
            updates = " + ".join(f"({p}):(x'={place})" for p, place in zip(split, places, strict=True))
            commands.append(f"[{action}] x={x} -> {updates};")
            rewards.append(f"[{action}] x={x} : {rng.choice(['0', '0', '1', '2.5', '1/7', 'x'])};")
    return f"""mdp const double p = 0.18;
    module maze x : [0..{GOAL + 1}]; {" ".join(commands)} endmodule
    rewards "c" {" ".join(rewards)} x=1 : 0.3; endrewards"""


def storms(path, query):
    program = stormpy.parse_prism_program(path)
    formula = stormpy.parse_property(query, program)
    built = stormpy.build_model[stormpy.Rational](program, formula)
    return Fraction(str(stormpy.model_checking(built, formula).get_value(built.initial_states[0])))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("role", "best", "always_ends"), [("cost", "min", False), ("cost", "min", True), ("reward", "max", True)]
)
def test_the_mean_is_storms(write_model, seed, role, best, always_ends):
    path = write_model(maze(seed, always_ends))
    mean = solve(load(path, target=f"x={GOAL}", **{role: "c"})).mean
    assert mean == pytest.approx(float(storms(path, f'R{{"c"}}{best}=? [F x={GOAL}]')), rel=1e-12)


def test_steps_are_a_structure_that_pays_one(write_model):
    counted = write_model(maze(1, False) + ' rewards "one" true : 1; endrewards')
    mean = solve(load(counted, cost="steps", target=f"x={GOAL}")).mean
    assert mean == pytest.approx(float(storms(counted, f'R{{"one"}}min=? [F x={GOAL}]')), rel=1e-12)


def test_a_start_that_cannot_avoid_a_trap_is_refused(write_model):
    path = write_model("module m x:[0..2]; [] x=0 -> 0.9:(x'=1) + 0.1:(x'=2); endmodule")
    with pytest.raises(InputError, match="'x=2' never reaches the target"):
        load(path, cost="steps", target="x=1")
