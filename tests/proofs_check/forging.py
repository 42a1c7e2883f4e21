"""Certificates written or altered by hand, with no solver."""

import copy
import json
from fractions import Fraction
from unittest import mock

from proofs_check import checker

TINY = Fraction(1, 10**30)
MEAN = "1 mean cost 0"
TWO_ARM = "s safe end 1 2, s risky end 0.9 0, s risky end 0.1 10"
DOOR = "s knock s 1/2 1, s knock end 1/2 1, s pay end 1 3, s wait s 1 0"


def verify(certificate):
    checker.check(checker.read(json.dumps(certificate)))


def rejection(certificate, waiving=None):
    """Why it is rejected, if it is, by a checker that lacks the check whose message has the words `waiving`."""
    require = checker.require

    def lenient(holds, otherwise, *error):
        require(holds or (waiving and waiving in otherwise), otherwise, *error)

    try:
        with mock.patch.object(checker, "require", lenient):
            return verify(certificate)
    except checker.RejectedError as error:
        return str(error)


def changed(certificate, path, value):
    certificate = part = copy.deepcopy(certificate)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    return certificate


def table(text):
    """Commas part the rows, and spaces the cells. A `*` is null."""
    return [[None if cell == "*" else cell for cell in row.split()] for row in text.split(",") if row]


def witness(prices="1", box="", *, cap=100, shifts="0", values=""):
    parts = {"prices": prices.split(), "cap": str(cap), "box": table(box), "shifts": shifts.split()}
    return parts | {"values": table(values)}


def policy(moves="", passes=("",), *, share=1, price=1, cap=100):
    """A move is a step, a state, an amount spent, and then actions with their probabilities."""
    rows = [
        [int(step), state, spent, [play[i : i + 2] for i in range(0, len(play), 2)]]
        for step, state, spent, *play in table(moves)
    ]
    return {"share": str(share), "cap": str(cap), "moves": rows, "passes": [[str(price), table(own)] for own in passes]}


def playing(action, rows=1, **options):
    return policy(f"0 s 0 {action} 1", [""] * rows, **options)


def claiming(optimum, outcomes, objective=MEAN, constraints="", *, least="s 0; end 0", side="minimise", **parts):
    """That this is the optimum from the state `s`. The `parts` take the place of the model's or the proof's."""
    model = {"objective": "cost", "constraint": "cost", "totals": ["cost"], "discount": "1", "horizon": None}
    model |= {"start": {"s": "1"}, "outcomes": table(outcomes)}
    goal = {"objective": [side, table(objective)], "constraints": table(constraints), "ties": parts.pop("ties", None)}
    return {
        "format": 2, "goal": goal,
        "model": {name: parts.pop(name, usual) for name, usual in model.items()},
        "status": "optimal", "optimum": str(optimum), "conflict": [], "unit": "1", "cap": "100", "endless": False,
        "traps": [], "least": [table(layer) for layer in least.split(";")], "nu": [],
        "policies": [policy()], "witnesses": [[witness()]],
    } | parts  # fmt: skip


def for_ever(optimum, outcomes, objective=MEAN, *, moves="", passes, values, price=1, cap=0, box="", **parts):
    """The same where episodes have no last step, with one policy and one witness."""
    usual = {
        "least": "s 0, end 0", "endless": True, "policies": [policy(moves, passes, price=price, cap=cap)],
        "witnesses": [[witness(str(price), box, cap=cap, values=values)]],
    }  # fmt: skip
    return claiming(optimum, outcomes, objective, **usual | parts)


def two_arm(risky=Fraction(1, 2), bound=4):
    """Playing the risky arm with probability `q` has a mean of `2 - q` and a CVaR of `2 + 4 q`, at a level of 2."""
    mixed = policy(f"0 s 0 safe {1 - risky} risky {risky}", ["", ""], price=10 * Fraction(risky).denominator)
    witnesses = [[witness("40 10", "2 2"), witness("0 10", "0 0")]]
    parts = {"nu": ["2"], "policies": [mixed], "witnesses": witnesses}
    return claiming(2 - risky, TWO_ARM, MEAN, f"cvar cost 0.8 <= {bound}", **parts)


def door():
    """Knocking until the door opens takes 2 steps on average."""
    passes = ["s 0 -2, end 0 0", "s 0 -2, end 0 0"]
    return for_ever(2, DOOR, moves="0 s 0 knock 1", passes=passes, values="s 0 2, end 0 0")
