"""Learning goals beyond the paper's, checked against closed forms and the solver."""

import functools
import json

import pytest
from pytest import approx

import refcvar
from refcvar import BestChance, BestCVaR, BestVaR, Chance, CVaR, InputError, Mean, MeanCVaR, Neutral, WeightedSum
from refcvar.cli import main
from refcvar.learners import ALGORITHMS
from tests.refcvar.learners.test_tabular import Hidden, on_the_model

# The fuel of `rail` is random, although its other totals and its next state are not.
ROUTES = """state,action,next_state,probability,cost,delay,fuel
s,road,s,0.8,1,0,3
s,road,s,0.2,1,5,3
s,rail,s,0.5,2,2,0
s,rail,s,0.5,2,2,2
s,air,s,1,5,0,4
"""
LATE, FUEL = CVaR(confidence=0.8, bound=5, of="delay"), Mean(bound=6, of="fuel")
PAPERS = [name for name, one in ALGORITHMS.items() if one.from_paper and Mean in one.goals]


@pytest.fixture
def routes(tmp_path):
    (path := tmp_path / "routes.csv").write_text(ROUTES)
    return path


@pytest.mark.parametrize(
    "goal",
    [
        [LATE, Mean(bound=8, of="fuel")],
        [LATE, Chance(threshold=4, bound=0.3, of="delay")],
        [FUEL, Mean(bound=4.25, of="delay")],
        [BestCVaR(confidence=0.8, of="delay"), Mean(bound=8, of="cost")],
        [Neutral(of="fuel"), Chance(threshold=4, bound=0.9, success=True, of="delay")],
        [BestChance(threshold=4, of="delay"), FUEL],
        Mean(bound=10, of="fuel", more_is_better=True),
        MeanCVaR(weight=0.5, confidence=0.8, risk_of="delay"),
        WeightedSum(parts=[(1, Neutral(of="fuel")), (9, BestChance(threshold=5, of="delay"))]),
    ],
    ids=str,
)
def test_plug_in_learns_what_the_solver_solves(routes, goal):
    model = refcvar.load(routes, horizon=3)
    run = refcvar.learn(model, goal, steps=1e6)
    grade = refcvar.grade(model, goal, run.policy)
    assert (run.attainable, grade.feasible) == (True, True)
    assert grade.objective.value == approx(refcvar.solve(model, goal).value, rel=0.03)
    for estimate, exact in zip(run.estimates, grade.constraints, strict=True):
        assert estimate.constraint == str(exact.constraint)
        assert estimate.value == approx(exact.figure.value, rel=0.05)


def test_the_best_quantile_keeps_a_margin_when_the_mean_breaks_ties(routes):
    """The cheapest policy with no delay in 90% of episodes takes the road half of the time, and no more."""
    model = refcvar.load(routes, horizon=1)
    for seed in range(5):
        run = refcvar.learn(model, BestVaR(confidence=0.9, of="delay"), steps=1e5, seed=seed)
        assert 0.09 < refcvar.evaluate(model, run.policy).law_of("delay").tail_probability(1) <= 0.1


def test_a_bound_that_is_just_met_leaves_the_others_their_margins(routes):
    """No policy could keep a margin on the chance of 0, or on the steps, but one can on the fuel."""
    model = refcvar.load(routes, horizon=1)
    goal = [Chance(threshold=9, bound=0, of="delay"), Mean(bound=2, of="fuel"), Mean(bound=1, of="steps")]
    aimed, kept = (refcvar.learn(model, goal, steps=1e5, margin=margin) for margin in (0, 4))
    fuels = [refcvar.evaluate(model, run.policy).mean_of("fuel") for run in (aimed, kept)]
    assert fuels[1] < min(fuels[0] - 0.005, 2)


def test_bounds_whose_margins_conflict_are_still_met(routes):
    """With `rail` a share x of the time and `road` otherwise, they need 0.5 <= x <= 0.55."""
    model, goal = refcvar.load(routes, horizon=1), [Mean(bound=2, of="fuel"), Mean(bound=1.55, of="cost")]
    run = refcvar.learn(model, goal, steps=1e5, margin=60)
    assert run.attainable and refcvar.grade(model, goal, run.policy).feasible


def test_bounds_that_conflict_are_not_attainable(routes):
    with pytest.warns(refcvar.BoundWarning):
        run = refcvar.learn(
            refcvar.load(routes, horizon=1), [Mean(bound=2, of="fuel"), Mean(bound=1, of="delay")], steps=1e5
        )
    assert run.attainable is False


def test_a_python_simulator_takes_a_list_on_its_two_costs():
    rows = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
    model = refcvar.from_outcomes(rows)
    run = refcvar.learn(Hidden(model), [CVaR(confidence=0.8, bound=4), Chance(threshold=10, bound=0.03)], steps=2e4)
    assert 0.02 < refcvar.evaluate(model, on_the_model(run.policy)).law.tail_probability(10) <= 0.03


def two_steps(offset):
    """At each step, `b` saves 1 of cost for 2 more of the other total. So the multiplier of a binding bound is 0.5."""
    rows = [("s", "a", "s", 1, 1, offset), ("s", "b", "s", 0.5, 0, offset + 1), ("s", "b", "s", 0.5, 0, offset + 3)]
    return refcvar.from_outcomes(rows, horizon=2)


@pytest.mark.parametrize("algorithm", ["plug-in", "q-learning"])
@pytest.mark.parametrize("offset", [2, -4])
def test_our_learners_take_a_bound_on_a_mean(algorithm, offset):
    model = two_steps(offset)
    run = refcvar.learn(model, Mean(bound=2 * offset + 1), algorithm=algorithm, steps=2e6)
    assert (run.policy.reads_spent, run.nu, run.lam) == (False, None, approx(0.5, rel=0.01))
    assert 1.5 <= refcvar.evaluate(model, run.policy).mean < 1.51


@pytest.mark.filterwarnings("ignore::refcvar.BoundWarning")
@pytest.mark.parametrize("algorithm", PAPERS)
@pytest.mark.parametrize("offset", [2, -4])
def test_the_papers_learners_price_a_mean(algorithm, offset):
    """Their iterates circle a randomised optimum, so the policy's update and the multiplier's are checked apart."""
    model, options = two_steps(offset), {"batch": 100} if algorithm.startswith("pg") else {"theta_step": 0.003}
    learn = functools.partial(refcvar.learn, model, algorithm=algorithm, steps=2e5, lam_max=2, **options)
    for lam, mean in (0.3, 0), (0.7, 2):
        run = learn(Mean(bound=2 * offset + 1), lam=lam, lam_step=1e-12)
        assert (run.policy.reads_spent, run.nu) == (False, None)
        assert refcvar.evaluate(model, run.policy).mean == approx(mean, abs=0.05)
    # No policy has a mean outside these two bounds.
    assert [learn(Mean(bound=2 * offset + room), lam=1).lam for room in (-1, 7)] == [2, 0]


def test_a_bound_on_a_mean_can_be_assured(routes):
    model = refcvar.load(routes, horizon=3)
    run = refcvar.learn(model, FUEL, steps=1e6, assurance=0.95)
    assert run.assurance.shown
    assert 5.9 < refcvar.evaluate(model, run.policy).mean_of("fuel") < run.assurance.risk_bound <= 6


@pytest.mark.parametrize("options", [{"algorithm": "q-learning"}, {"algorithm": "pg"}, {"assurance": 0.9}])
@pytest.mark.parametrize(("goal", "name"), [([LATE, FUEL], r"mean\(fuel\) <= 6"), (BestCVaR(confidence=0.5), "cvar")])
def test_the_others_refuse_the_rest_by_name(routes, options, goal, name):
    with pytest.raises(InputError, match=rf"{options.get('algorithm', 'assurance')} takes .*not: .*{name}"):
        refcvar.learn(refcvar.load(routes, horizon=3), goal, **options)


def test_the_command_learns_and_saves_a_list(routes, capsys):
    saved, goal = routes.with_name("policy.csv"), ["--require", "cvar(delay, 0.8) <= 5", "--require", "mean(fuel) <= 8"]
    common = [str(routes), "--horizon", "3", *goal]
    assert main(["learn", *common, "--steps", "1e5", "--save", str(saved), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert [one["constraint"] for one in record["estimates"]] == goal[1::2]
    model = refcvar.load(routes, horizon=3)
    assert refcvar.evaluate(model, saved).mean_of("fuel") == approx(record["risks"][1])
    assert main(["learn", *common, "--steps", "1e4"]) == 0
    text = capsys.readouterr().out
    assert text.count("own estimate") == 2 and "ignores" not in text
