"""True certificates and forgeries, none of which needs the solver."""

import json
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest

from proofs_check import checker
from proofs_check.checker import number
from tests.proofs_check.forging import (
    DOOR,
    MEAN,
    TINY,
    TWO_ARM,
    changed,
    claiming,
    door,
    for_ever,
    playing,
    policy,
    rejection,
    two_arm,
    verify,
    witness,
)

STORED = [json.loads(line) for line in Path(__file__).with_name("certificates.jsonl").read_text().splitlines()]
ARMS, TEN, HALF = "s cheap end 1 1, s dear end 1 2", "s go end 1 10", Fraction(1, 2)
PIT, DETOUR = "s dear end 1 2, s enter pit 1 0, pit stay pit 1 0", "s dear end 1 2, s cheap m 1 0"
CHAIN, CVAR, REACHES_1 = "s 0; m 0; end 0", "1 cvar cost 1/2", "1 >= cost 1"
COIN = "s toss end 1/2 0, s toss end 1/2 4"
SPREAD, TWO_CVARS = "s go end 1/2 0, s go end 1/4 4, s go end 1/4 8", "1 cvar cost 1/3, 1 cvar cost 2/3"
DEAR = {"policies": [playing("dear")]}


def infeasible(best_risk, bound, **parts):
    """No arm costs less than 1."""
    usual = {"status": "infeasible", "best_risk": str(best_risk), "conflict": [0], "policies": [playing("cheap")]}
    return claiming(0, ARMS, MEAN, f"mean cost 0 <= {bound}", **usual | parts) | {"optimum": None}


def tied(mean, action):
    """Both arms are sure to cost 1 or more."""
    parts = {"policies": [playing(action, 2)], "witnesses": [[witness()], [witness("1 0")]]}
    return claiming(1, ARMS, REACHES_1, ties=["minimise", "cost"], mean=str(mean), **parts)


def median(optimum, **parts):
    """Of a coin for 0 or 4, which is 0 from below and 4 from above."""
    return claiming(
        optimum, COIN, "1 quantile cost 1/2", policies=[policy(price=2)], witnesses=[[witness("2")]], **parts
    )


def two_cvars(optimum, *boxes):
    """They are 9/2 at a level of 0, and 7 at a level of 4."""
    parts = {"nu": ["0", "4"], "policies": [policy(price=8)], "witnesses": [[witness("8", box) for box in boxes]]}
    return claiming(optimum, SPREAD, TWO_CVARS, **parts)


def sure_ten(optimum, *witnesses, objective=CVAR, **parts):
    return claiming(optimum, TEN, objective, nu=["10"], witnesses=[list(witnesses)], **parts)


def steps_of_1(optimum, *witnesses, **parts):
    """Two steps that cost 1, stated as if episodes had no last step."""
    passes = ["s 0 -2, m 1 -2, end 2 -2", "s 0 -2, m 1 -1, end 2 0"]
    parts = {"least": "s 0, m 0, end 0", "nu": ["2"], "witnesses": [list(witnesses)]} | parts
    return for_ever(optimum, "s go m 1 1, m go end 1 1", CVAR, passes=passes, values="", cap=3, **parts)


OTHER_LEVELS = [f"{a} {a}, {b} {b}" for a in (0, 4, 8) for b in (0, 4, 8) if (a, b) != (0, 4)]
TRUE = {
    "two arms": two_arm(),
    "a door": door(),
    "infeasible": infeasible(1, 1 - TINY),
    "a tie": tied(1, "cheap"),
    "a median": median(0),
    "a median of rewards": median(4, side="maximise"),
    "twice a median": changed(median(8, side="maximise"), ["goal", "objective", 1, 0, 0], "2"),
    "two CVaRs": two_cvars("23/2", *OTHER_LEVELS, "0 0, 4 4"),
    "two CVaRs in open boxes": two_cvars("23/2", *map(", ".join, product(["* 0", "4 4", "8 *"], repeat=2))),
    "a shifted box": sure_ten(10, witness("1", "13 13", shifts="3")),
    "an open box that stands for all past the cap": sure_ten(10, witness("1", "0 *"), cap="5"),
    "a CVaR without a last step": steps_of_1(2, witness("1", "* *", cap=3, values="s 0 2, m 1 2, end 2 2")),
    "a CVaR of no weight": claiming(
        10, TEN, "1 mean cost 0, 0 cvar cost 1/2", nu=["0"], witnesses=[[witness("1", "* *")]]
    ),
    "a CVaR of no weight, alone": sure_ten(0, witness("1", "* *"), objective="0 cvar cost 1/2"),
    "a CVaR of no weight has the level of the lower side": claiming(
        10, TEN, f"{CVAR}, 0 cvar cost 1/2", nu=["10", "0"], witnesses=[[witness("1", "10 10, * *")]]
    ),
    "both sides at one confidence": claiming(
        8, "s go end 1/4 0, s go end 1/2 4, s go end 1/4 8", "1 cvar cost 3/4, -1 cvar cost 3/4", nu=["8", "0"],
        policies=[policy(price=4)], witnesses=[[witness("4", f"{a} {a}, {b} {b}") for a, b in product("048", "048")]],
    ),
    "a shift in halves, of half a CVaR": sure_ten(
        5, witness("4", "13 13", shifts="3"), objective="1/2 cvar cost 1/2", unit="1/2", policies=[policy(price=4)]
    ),
    "means alone spend nothing, whatever the cap": changed(door(), ["policies", 0, "cap"], "100"),
    "a trap": claiming(2, PIT, traps=[["pit", 0]], **DEAR),
    "a state that must risk a trap": claiming(
        2, f"{PIT}, s cheap m 1 0, m go pit 1/2 0, m go end 1/2 0", traps=[["pit", 0], ["m", 1]], **DEAR
    ),
    "an outcome with no probability": claiming(10, f"{TEN}, s go nowhere 0 1/3"),
    "an action with no probability": claiming(
        Fraction(3, 2), f"{ARMS}, s ruin end 1 99", MEAN, "mean cost 0 >= 3/2", witnesses=[[witness("1 1")]],
        policies=[policy("0 s 0 cheap 1/2 dear 1/2 ruin 0", ["", ""], price=2)],
    ),
    "a sure action beside one with no probability": claiming(1, ARMS, policies=[policy("0 s 0 cheap 1 dear 0")]),
    "late discounted costs": claiming(
        "40/27", "s go s 1 1", CVAR, horizon=4, discount="1/3", least="s 0;" * 4 + "s 0", nu=["40/27"],
        witnesses=[[witness("1", "40/27 40/27")]],
    ),
    "a floor on rewards": claiming(
        "-3/2", "s safe end 1 -2, s risky end 0.9 0, s risky end 0.1 -10", MEAN, "cvar cost 0.8 >= -4",
        side="maximise", unit="-1", cap="-100", nu=["-2"],
        policies=[policy("0 s 0 safe 1/2 risky 1/2", ["", ""], price=20, cap=-100)],
        witnesses=[[witness("40 10", "-2 -2", cap=-100), witness("0 10", "0 0", cap=-100)]],
    ),
    "a policy that bets only after winning": claiming(
        1, "s go m 1/2 1, s go m 1/2 0, m keep end 1 0, m bet end 1/2 3, m bet end 1/2 -1", MEAN, "<= cost -1 <= 0",
        side="maximise", least="s -1; m -1; end 0", witnesses=[[witness("4 8")]],
        policies=[policy("1 m 0 keep 1, 1 m 1 bet 1", ["", ""], price=4)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("certificate", [*TRUE.values(), *STORED], ids=[*TRUE, *map(str, range(len(STORED)))])
def test_a_true_claim_is_verified_and_none_beside_it(certificate):
    verify(certificate)
    for name in filter(certificate.get, checker.CLAIMS):
        for nudge in TINY, -TINY, 1, -1:
            assert rejection(certificate | {name: str(number(certificate[name]) + nudge)})


# By the check that stops them. Each claim is false, or is about no model or goal at all.
FORGERIES = {
    "too small to be whole": {
        "a price that is cut to 0": claiming(
            -1, "s cheap end 1 -2, s dear end 1 -1", witnesses=[[witness("1/2")]], **DEAR
        ),
        "an amount that is cut to 0": claiming(0, "s go end 1 1/2", "1 > cost 0"),
    },
    "the discount is not": {
        "a discount above 1": for_ever(
            -2, "s go s 1 1", passes=["s 0 2", "s 0 2"], values="s 0 -2", discount="3/2", least="s 0"
        ),
        "a discount of 0": for_ever(
            1, "s go s 1 1", passes=["s 0 -1", "s 0 -1"], values="s 0 1", discount="0", least="s 0"
        ),
    },
    "the horizon does not fit": {
        "no steps": claiming(0, TEN, horizon=0, least="s 0"),
        "a horizon that is ignored": changed(door(), ["model", "horizon"], 2),
    },
    "a discounted tail needs": {
        "a discount taken for a chance of ending": for_ever(
            HALF, TEN, REACHES_1, discount="1/2", price=2, cap=2,
            passes=["s 0 -1, end 2 -2", "s 0 -2, end 2 0"], values="s 0 1, end 2 2",
        ),
    },
    "leaves no traps": {
        "a pit that the horizon ends": claiming(2, PIT, traps=[["pit", 0]], horizon=2, **DEAR),
        "a pit that is discounted": claiming(2, PIT, traps=[["pit", 0]], discount="1/2", **DEAR),
    },
    "less can be spent": {
        "a hidden refund": claiming(
            0, "s go m 1 5, m go end 1 -3", REACHES_1, least=CHAIN, cap="2", policies=[policy(cap=2)]
        ),
        "an end that has one more to spend": claiming(
            0, TEN, "1 > cost 0", least="s 0; end 1", policies=[policy(cap=1)]
        ),
        "the dearer arm's least, at the start": claiming(
            0, "s cheap end 1 1, s dear end 1 9", "1 > cost 0", least="s 9; end 0", cap="1",
            policies=[playing("cheap", cap=1)],
        ),
        "an end that has more to spend": claiming(
            1, "s go end 1 0", "1 < cost 0", least="s 0; end 2", cap="1"
        ),
    },
    "do not sum to 1": {
        "outcomes that sum to more": claiming(10, f"s go end {1 + TINY} 10"),
        "a start that sums to less": claiming(10, TEN, start={"s": str(1 - TINY)}),
        "a negative start": claiming(20, TEN, start={"s": "2", "end": "-1"}, least="s 0, end 0; end 0"),
        "a negative share": claiming(0, ARMS, policies=[playing("cheap", share=2), playing("dear", share=-1)]),
        "a negative chance of an action": claiming(
            HALF, ARMS, policies=[policy("0 s 0 cheap 3/2 dear -1/2", price=2)]
        ),
    },
    "is no trap": {
        "a loop that may end": claiming(2, f"{DETOUR}, m go m 1/2 0, m go end 1/2 0", traps=[["m", 0]], **DEAR),
        "a way to a higher rank": claiming(
            2, f"{DETOUR}, m go n 1 0, n go m 1/2 0, n go end 1/2 0", traps=[["m", 0], ["n", 1]], **DEAR
        ),
    },
    "a trap is not listed, or is an end": {
        "an end as a trap": claiming(2, DETOUR, traps=[["m", 0]], **DEAR),
        "a trap as an end": claiming(
            0, f"{PIT}, s cheap m 1 0, m go pit 1 0", traps=[["pit", 0]], least="s 0; m 0, end 0",
            policies=[playing("cheap")],
        ),
    },
    "short of the cap": {
        "a threshold past the cap": claiming(0, TEN, "1 >= cost 5", policies=[policy(cap=2)]),
        "a threshold on the cap": claiming(5, TEN, "1 > cost 5", cap="5"),
        "a box that ends on the cap": sure_ten(15, witness("1", "5 5"), cap="5"),
        "a level past the policy's cap": claiming(
            6, TEN, CVAR, nu=["6"], policies=[policy(cap=2)], witnesses=[[witness("1", "* *")]]
        ),
    },
    "a value is too high": {
        "paying at the door": for_ever(
            3, DOOR, moves="0 s 0 pay 1", passes=["s 0 -3, end 0 0", "s 0 -1, end 0 0"], values="s 0 3, end 0 0"
        ),
        "a policy that waits for ever, for free": for_ever(
            0, DOOR, moves="0 s 0 wait 1", passes=["s 0 0, end 0 0", f"s 0 -{10**30}, end 0 0"], values="s 0 0, end 0 0"
        ),
        "one value of several": for_ever(
            11, TEN, passes=["s 0 -10, end 0 0", "s 0 -1, end 0 0"], values="s 0 11, s 1 10, end 0 0, end 1 0", cap=1
        ) | {"policies": [policy(passes=["s 0 -10, end 0 0", "s 0 -1, end 0 0"], cap=0)]},
        "an end that is worth something": for_ever(
            11, TEN, passes=["s 0 -10, end 0 0", "s 0 -1, end 0 0"], values="s 0 11, end 0 1"
        ),
    },
    "break a bound, or miss the claim": {
        "a little too much risk": two_arm(HALF + TINY),
        "a claim that is a little too good": two_arm() | {"optimum": str(Fraction(3, 2) - TINY)},
        "a tie's mean that is too good": tied(1 - TINY, "cheap"),
        "a least risk that is too good": infeasible(1 - TINY, 0),
        "a median that is too good": median(-TINY),
        "a policy that leaves the choice open": claiming(1, ARMS),
    },
    "a price or a shift is negative": {
        "a negative price": claiming(3, ARMS, witnesses=[[witness("-1")]]),
        "a box moved onto the cap": sure_ten(15, witness("1", "0 0", shifts="-5"), cap="5"),
    },
    "a threshold is shifted": {
        "a head start": claiming(1, "s go end 1 0", REACHES_1, witnesses=[[witness(shifts="1")]]),
        "one shift of two, beside a CVaR": claiming(
            1, "s free end 1 0, s dear end 1 1", f"{CVAR}, {REACHES_1}", nu=["0"], policies=[playing("free")],
            witnesses=[[witness("1", "1 1", shifts="0 1")]],
        ),
    },
    "rules nothing out": {
        "a little too little risk": two_arm(HALF - TINY),
        "the dearer arm": claiming(2, ARMS, **DEAR),
        "no prices": claiming(2, ARMS, witnesses=[[witness("0")]], **DEAR),
        "a bound that can just be met": claiming(
            2, ARMS, MEAN, "mean cost 0 <= 1", policies=[playing("cheap", 2)], witnesses=[[witness("0 1")]]
        ),
        "the dearer arm of a tie": tied(2, "dear"),
        "a least risk that is too high": infeasible(2, 1),
        "a median that can just be beaten": median(4),
        "a median of rewards that can just be beaten": median(0, side="maximise"),
        "a shift that is not paid back": sure_ten(11, witness("1", "13 13", shifts="3")),
    },
    "has no witness": {
        "no witnesses": claiming(2, ARMS, witnesses=[[]], **DEAR),
        "a level on the bound": two_arm(0, bound=2) | {"optimum": "3", "witnesses": [[witness("0 10", "0 0")]]},
        "a box just short of the level": sure_ten(11, witness("1", "9 9")),
        "a box just past the level": sure_ten(11, witness("1", "11 11")),
        "a box shifted off the level": sure_ten(11, witness("1", "10 10", shifts="1")),
        "an empty box": sure_ten(11, witness("1", "10 9")),
        "levels past the cap": sure_ten(11, witness("1", "0 4"), cap="5"),
        "one choice of two levels": two_cvars(Fraction(23, 2) + TINY, *OTHER_LEVELS),
        "another choice twice in its place": two_cvars(Fraction(23, 2) + TINY, *OTHER_LEVELS, OTHER_LEVELS[0]),
        "a bound on a sum, taken for one on its CVaR": sure_ten(5, objective=f"{CVAR}, -1 mean cost 0"),
        "a floor on a CVaR, taken for a ceiling": sure_ten(5, side="maximise"),
        "a level where episodes have no last step": steps_of_1(
            3, witness("1", "* 1", cap=3, values="s 0 3, m 1 3, end 2 3")
        ),
        "a level that only the cheaper start has": for_ever(
            2, "s go end 1 2", CVAR, start={"s": "1/4", "end": "3/4"}, least="s 2, end 0", nu=["2"], box="2 *", cap=3,
            passes=["s 0 -2, end 0 -2, end 2 -2", "s 0 -1, end 0 0, end 2 0"], values="s 0 2, end 0 2, end 2 2",
        ),
        "the cap where episodes have no last step": steps_of_1(
            3, witness("1", "* 1", cap=2, values="s 0 3, m 1 3, end 2 3")
        ) | {"cap": "2"},
    },
    "a confidence is not": {
        "a negative confidence": claiming(
            5, TEN, "1 cvar cost -1", nu=["0"], policies=[policy(price=2)], witnesses=[[witness("2", "* *")]]
        ),
        "a quantile at 1": changed(median(4), ["goal", "objective", 1, 0, 3], "1"),
    },
    "it must claim": {
        "a mean that nothing proves": two_arm() | {"mean": "0"},
        "a least risk that nothing proves": two_arm() | {"best_risk": "0"},
        "a conflict in a goal that is met": two_arm() | {"conflict": [0]},
        "an optimum of an infeasible goal": infeasible(1, 0) | {"optimum": "1"},
    },
    "the goal is feasible": {"a bound that can just be met": infeasible(1, 1)},
    "different totals": {
        "one total read for both": claiming(1, "s go end 1 0 1", "1 >= cost 1, 1 < fuel 1", totals=["cost", "fuel"]),
    },
    "a key is there twice": {
        "two totals of one name": claiming(1, "s go end 1 0 1", totals=["cost", "cost"]),
        "an action with two probabilities": claiming(1, ARMS, policies=[policy("0 s 0 cheap 1/2 cheap 1/2")]),
    },
}  # fmt: skip


@pytest.mark.parametrize(("check", "name"), [(check, name) for check, own in FORGERIES.items() for name in own])
def test_a_forgery_is_stopped_by_its_check_and_by_no_other(check, name):
    assert check in (rejection(FORGERIES[check][name]) or "verified")
    assert rejection(FORGERIES[check][name], waiving=check) is None


def test_a_value_short_of_the_cap_is_not_made_up_from_the_one_at_the_cap():
    """Nothing is ever spent, so the chance is 0."""
    passes, values = ["s 2 -1, end 2 -1", "s 2 -1, end 2 0"], "s 2 1, end 2 1"
    assert (
        rejection(for_ever(1, "s go end 1 0", REACHES_1, passes=passes, values=values, cap=2)) == "a pass lacks a value"
    )


WAITING = {"moves": "0 s 0 wait 1", "values": "s 0 0, end 0 0"}
MISFITS = {
    "no pass for the steps of a free loop": for_ever(0, DOOR, passes=["s 0 0, end 0 0"], **WAITING),
    "no price on the steps of a free loop": changed(
        for_ever(0, DOOR, passes=["s 0 0, end 0 0"] * 2, **WAITING), ["policies", 0, "passes", 1, 0], "0"
    ),
    "a negative price on the steps of a free loop": changed(
        for_ever(0, DOOR, passes=["s 0 0, end 0 0"] * 2, **WAITING), ["policies", 0, "passes", 1, 0], "-1"
    ),
    "a free loop cut off by the layers": claiming(0, DOOR, least="s 0; s 0, end 0", policies=[playing("wait")]),
    "no pass for a constraint": claiming(
        1, ARMS, MEAN, "mean cost 0 >= 2", policies=[playing("cheap")], witnesses=[[witness("1 0")]]
    ),
    "a price for a constraint that is dropped": changed(two_arm(), ["goal", "constraints"], []),
    "a price too many": claiming(10, TEN, witnesses=[[witness("1 0")]]),
    "a level too many": claiming(10, TEN, nu=["0"]),
    "a span too many": claiming(10, TEN, witnesses=[[witness("1", "0 0")]]),
    "no witnesses for the tie": tied(2, "dear") | {"witnesses": [[witness()]]},
    "no stages": claiming(2, ARMS, witnesses=[], **DEAR),
    "no policies": claiming(0, ARMS, policies=[]),
    "no shifts": claiming(2, ARMS, witnesses=[[witness(shifts="")]], **DEAR),
    "no layers": claiming(0, ARMS) | {"least": []},
    "no terms": claiming(0, ARMS, ""),
    "no start": claiming(0, ARMS, start={}),
    "no unit": claiming(10, TEN, unit="0"),
    "no conflict": infeasible(1, 0, conflict=[]),
    "a conflict counted from the end": infeasible(1, 0, conflict=[-1]),
    "an action that the state lacks": claiming(0, ARMS, policies=[playing("flee")]),
    "an action that risks a trap": claiming(0, PIT, traps=[["pit", 0]], policies=[playing("enter")]),
    "a trap with a way to the end": claiming(2, f"{DETOUR}, m go end 1 0", traps=[["m", 0]], **DEAR),
    "a start in a trap": claiming(0, "s stay s 1 0", traps=[["s", 0]]),
    "a state that the layers leave out": claiming(2, DETOUR, **DEAR),
    "a total that the model lacks": claiming(0, TEN, "1 mean fuel 0"),
    "a column too many": claiming(10, "s go end 1 10 0"),
    "a column too many in one row": claiming(10, "s go end 1/2 10, s go end 1/2 10 0"),
    "a quantile in a sum": claiming(10, TEN, f"{MEAN}, 0 quantile cost 1/2"),
    "a confidence of 1": changed(two_arm(), ["goal", "constraints", 0, 2], "1"),
    "no optimum": two_arm() | {"optimum": None},
    "an optimum called infeasible": two_arm() | {"status": "infeasible"},
    "a ceiling read as a floor": changed(TRUE["a floor on rewards"], ["goal", "constraints", 0, 4], "4"),
    "a cycle": claiming(1, TWO_ARM.replace("safe end", "safe s"), least="s 0; s 0, end 0"),
}  # fmt: skip


@pytest.mark.parametrize("name", MISFITS)
def test_a_part_that_is_missing_or_does_not_fit_is_rejected(name):
    assert rejection(MISFITS[name])
