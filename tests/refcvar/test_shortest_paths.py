"""What follows from a model with no horizon and no discount: rollouts, reports, policy files and learners."""

import dataclasses
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar import Chance, CVaR, Neutral
from refcvar.cli import main
from refcvar.experiments import trial
from refcvar.learners import ALGORITHMS
from refcvar.problems import PROBLEMS
from refcvar.report.comparison_records import comparison_record
from refcvar.report.folder import write_report
from refcvar.report.records import json_text
from refcvar.report.score_folder import write_scores
from refcvar.report.score_records import scoreboard_record
from refcvar.testing import assert_feasible

CLIMB = refcvar.load("climb")
GOAL = CLIMB.default_goal
SCRAMBLE, ROPE, REST = (dict.fromkeys(range(8), action) for action in CLIMB.actions)
SCRAMBLING_MEAN = (0.9**-8 - 1) / 0.1  # The wait for eight successes in a row.
# Going costs 5. Idling is free, and the gamble is free but traps one episode in ten.
TEMPTING = [
    ("s", "idle", "s", 1, 0),
    ("s", "go", "end", 1, 5),
    ("s", "gamble", "end", 0.9, 0),
    ("s", "gamble", "trap", 0.1, 0),
]


def tempting(kind):
    if kind == "loop":
        return refcvar.from_outcomes(TEMPTING[:2])
    if kind == "trap":
        return refcvar.from_outcomes([*TEMPTING, ("trap", "idle", "pit", 1, 0), ("pit", "idle", "trap", 1, 0)])
    model = refcvar.from_outcomes(TEMPTING[1:])
    return dataclasses.replace(model, dead_ends=(model.state_index("trap"),))


class Tempting(refcvar.Simulator):
    """Action 0 idles for free, and action 1 ends at a cost of 5."""

    actions, states, constraint_bounds, episode_limit = 2, 1, (0, 5), 500

    def reset(self, rng):
        return 0

    def step(self, action):
        self.steps = getattr(self, "steps", 0) + 1
        return refcvar.Step(0, 5.0 * action, 5.0 * action, bool(action))


def test_the_climb_has_a_trade_off_and_its_goals_bind():
    neutral, safest = refcvar.solve(CLIMB, Neutral()), refcvar.solve(CLIMB, refcvar.BestCVaR(confidence=0.95))
    assert neutral.mean == approx(SCRAMBLING_MEAN, rel=1e-12)
    assert refcvar.evaluate(CLIMB, ROPE).law.values.tolist() == [24]
    for goal in GOAL, PROBLEMS["climb"].chance:
        best = refcvar.solve(CLIMB, goal)
        assert neutral.mean + 1 < best.mean < safest.mean - 1 and best.risk == approx(goal.bound, rel=1e-9)


@pytest.mark.parametrize("parameters", [{"height": 0}, {"height": 1001}, {"fall": 1.5}, {"rope_cost": 0}])
def test_a_bad_climb_is_refused(parameters):
    with pytest.raises(refcvar.InputError, match=next(iter(parameters))):
        refcvar.load("climb", **parameters)


def test_an_ordinary_policy_gets_a_narrow_interval_that_says_what_it_assumes():
    found = refcvar.estimate(CLIMB, GOAL, SCRAMBLE)
    assert SCRAMBLING_MEAN - 0.5 < found.mean.low < SCRAMBLING_MEAN < found.mean.high < SCRAMBLING_MEAN + 0.7
    assert found.risk.low < refcvar.evaluate(CLIMB, SCRAMBLE).law.cvar(0.95) < found.risk.high < 45
    assert found.mean.kind == "conditional" and "twice as long" in str(found) and found.cut_at is None


def test_an_interval_allows_for_a_huge_cost_that_was_never_drawn():
    rows = [("s", "go", "s", 0.5, 1), ("s", "go", "end", "0.499999", 1), ("s", "go", "end", "0.000001", 10**7)]
    found = refcvar.estimate(refcvar.from_outcomes(rows), None, {"s": "go"}, episodes=1000).mean
    assert found.value < 3 and found.high > 2 * (0.999999 + 10)


def test_cut_episodes_leave_the_intervals_open_and_true():
    # Half of the episodes end at once. The others take 100,000 steps on average, and so are mostly cut.
    rows = [("s", "go", "end", 0.5, 1), ("s", "go", "slow", 0.5, 1)]
    rows += [("slow", "go", "slow", "0.99999", 0), ("slow", "go", "end", "0.00001", 1)]
    model, policy = refcvar.from_outcomes(rows), {"s": "go", "slow": "go"}
    found = refcvar.estimate(model, Chance(threshold=3, bound=0.1), policy, episodes=500)
    assert 0.9 < found.mean.low < 1.5 and found.mean.high == math.inf
    assert found.risk.low == 0 and 0.4 < found.risk.high < 0.6
    assert 0.4 < found.end_probability.low < 0.6 and found.end_probability.high == 1
    assert found.feasible is None and found.cut_at == 10_000 and "may never end" in str(found)


@pytest.mark.parametrize("kind", ["trap", "dead end"])
def test_an_episode_in_a_trap_shows_that_the_policy_may_never_end(kind):
    found = refcvar.estimate(tempting(kind), Chance(threshold=1, bound=0.5), {"s": "gamble"})
    assert found.feasible is False and found.mean.bounds == (math.inf, math.inf) and "'trap'" in str(found)
    assert 0.88 < found.end_probability.low < 0.9 < found.end_probability.high < 0.92
    assert 0.08 < found.risk.low < 0.1 < found.risk.high < 0.12
    # Rollouts cannot show that a trap is always avoided.
    avoiding = refcvar.estimate(tempting(kind), None, {"s": "go"}).mean
    assert avoiding.low <= avoiding.value == 5 and avoiding.high == math.inf


def test_a_policy_that_all_but_never_ends_has_an_exact_mean_and_an_open_risk():
    model = refcvar.from_outcomes([("s", "wait", "s", 1, 1), ("s", "go", "end", 1, 1)])
    found = refcvar.grade(model, CVaR(confidence=0.5, bound=5), np.array([[1 - 2.0**-40, 2.0**-40], [0, 0]]))
    assert found.mean_bounds == approx((2**40, 2**40)) and found.measured.unending is None
    assert found.risk_bounds[1] == math.inf and found.feasible is False


def test_a_simulator_that_never_ends_is_soon_given_up():
    simulator = Tempting()
    found = refcvar.estimate(simulator, CVaR(confidence=0.5, bound=9), np.array([0]), episodes=200)
    assert simulator.steps < 2 * 500 + 10 * 200
    assert found.risk.bounds == (0, math.inf) and found.verdict == "undecided" and found.cut_at == 500
    assert refcvar.estimate(Tempting(), None, np.array([1]), episodes=200).measured.unending is None


def test_gymnasium_is_not_told_that_a_dead_end_ends():
    model = tempting("dead end")
    env, trap = refcvar.to_gym(model, observe_step=True), model.state_index("trap")
    env.reset(seed=0)
    while (last := env.step(model.action_index("gamble")))[0]["state"] != trap:
        env.reset()
    flags = [last[2:4], *(env.step(0)[2:4] for _ in range(9999))]
    assert flags == [(False, False)] * 9999 + [(False, True)]


@pytest.mark.parametrize("goal", [Neutral(), GOAL, PROBLEMS["climb"].chance])
def test_the_solvers_policy_is_saved_and_loaded_with_its_figures(goal, tmp_path):
    best = refcvar.solve(CLIMB, goal)
    for whole in False, True:
        refcvar.save_policy(CLIMB, best.policy, tmp_path / "policy.csv", whole=whole)
        found = refcvar.grade(CLIMB, goal, tmp_path / "policy.csv", optimum=best)
        assert found.method == "exact" and found.feasible
        assert (found.mean, *found.risks) == approx((best.mean, *best.risks), rel=1e-12)


def test_the_rules_of_a_policy_with_no_step_cover_all_that_it_can_spend():
    # Retrying is cheaper on average. A third try would reach the threshold, or leave no room to pay.
    rows = [("s", "retry", "end", 0.5, 1), ("s", "retry", "s", 0.5, 1), ("s", "pay", "end", 1, 3)]
    model = refcvar.from_outcomes(rows)
    policy = refcvar.solve(model, Chance(threshold=6, bound=0)).policy
    for step in None, 0, 7:
        assert refcvar.rules(model, policy, step).startswith("s: retry while spent < 1.5, ")
    controller, played = refcvar.Controller(model, policy), []
    for _ in range(3):
        played.append(controller.act("s"))
        controller.observe(Fraction(1))
    assert played == ["retry", "retry", "pay"]


def test_the_command_grades_a_policy_that_never_ends(tmp_path, capsys):
    refcvar.save_policy(CLIMB, REST, tmp_path / "rest.csv")
    assert main(["grade", "climb", "--neutral", "--policy", str(tmp_path / "rest.csv"), "--json"]) == 1
    record = json.loads(capsys.readouterr().out)
    assert (record["mean"], record["gap"], record["end_probability"], record["feasible"]) == (None, None, 0, False)
    assert record["may_never_end"] and "'0'" in record["why_never_end"]


def test_reports_and_stores_hold_a_learner_that_never_ends(tmp_path, monkeypatch):
    learn = trial.learn_without_warning

    def resting(*arguments, **options):
        run, policy = learn(*arguments, **options), refcvar.StatePolicy(np.tile([0, 0, 1.0], (9, 1)))
        return dataclasses.replace(run, policy=policy, history=[one._replace(policy=policy) for one in run.history])

    monkeypatch.setattr(trial, "learn_without_warning", resting)
    options = {"algorithms": ["ac", "ac-cvar"], "steps": 2000, "store": tmp_path / "runs", "seeds": 1}
    made, board = refcvar.compare(CLIMB, **options), refcvar.scores(CLIMB, **options)
    monkeypatch.setattr(trial, "learn_without_warning", None)
    kept = refcvar.compare(CLIMB, **options)
    assert str(kept) == str(made) and "ac, ac-cvar may never end" in " ".join(str(kept).split())
    assert kept["ac"].typical.curve == made["ac"].typical.curve and kept["ac"].typical.curve[0].mean == math.inf
    results = json.loads(json_text(comparison_record(kept)))["results"]
    assert [one["policy"] for one in results if one["may_never_end"] and one["mean"] is None] == ["ac", "ac-cvar"]
    assert len(write_report(kept, tmp_path)) == 10 and len(write_scores(board, tmp_path)) == 4
    run = json.loads(json_text(scoreboard_record(board)))["panels"][0]["scores"][0]["runs"][0]
    assert run["score"] is None and run["may_never_end"] and "score of inf" in " ".join(str(board).split())


@pytest.mark.parametrize("kind", ["loop", "trap", "dead end"])
def test_the_certified_optimum_is_over_the_policies_that_end(kind, tmp_path):
    refcvar.certify(tempting(kind), Neutral(), tmp_path / "c.json")
    assert refcvar.verify(tmp_path / "c.json", tempting(kind))["optimum"] == "5"


def test_a_dead_end_is_not_the_end_that_a_certificate_is_about(tmp_path):
    assert refcvar.certify(refcvar.from_outcomes(TEMPTING[1:]), Neutral(), tmp_path / "c.json")["optimum"] == "0"
    with pytest.raises(refcvar.RejectedError, match="'trap'"):
        refcvar.verify(tmp_path / "c.json", tempting("dead end"))


def test_what_needs_a_last_step_is_refused():
    with pytest.raises(AssertionError, match="may never end"):
        assert_feasible(CLIMB, Neutral(), REST)
    run = refcvar.learn(CLIMB, algorithm="ac", steps=1000)
    for model in CLIMB, tempting("dead end"):
        with pytest.raises(refcvar.InputError, match="`horizon=`"):
            refcvar.check_gradient(model, Neutral(), print)
    with pytest.raises(refcvar.InputError, match="`horizon=`"):
        refcvar.averaged_policy(CLIMB, run)
    with pytest.raises(refcvar.InputError, match="cut_after is for"):
        refcvar.learn(refcvar.load("two-arm"), algorithm="ac", cut_after=5)


@pytest.mark.parametrize("algorithm", ["plug-in", "q-learning"])
@pytest.mark.parametrize("kind", ["loop", "trap", "dead end"])
@pytest.mark.parametrize("goal", [Neutral(), Chance(threshold=5, bound=0.5)])
def test_our_learners_pay_to_end(algorithm, kind, goal):
    model = tempting(kind)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=20_000)
    assert refcvar.evaluate(model, run.policy).mean == approx(5, rel=1e-12)


@pytest.mark.parametrize("algorithm", [name for name, one in ALGORITHMS.items() if one.from_paper])
def test_the_papers_learners_leave_a_loop_that_they_start_in(algorithm):
    # The first policy leaves one time in 150, so that a quarter of its episodes are cut, and would cost nothing.
    goal = Chance(threshold=6, bound=0.01) if Chance in ALGORITHMS[algorithm].goals else CVaR(confidence=0.9, bound=6)
    run = refcvar.learn(tempting("loop"), goal, algorithm=algorithm, steps=2e6, theta=[[5], [0]])
    assert run.policy(0, np.array([0]), np.zeros(1))[0, 1] > 1.2 / 150


@pytest.mark.parametrize("algorithm", ["plug-in", "q-learning"])
def test_a_simulator_with_a_free_loop_is_learned(algorithm):
    run = refcvar.learn(Tempting(), algorithm=algorithm, steps=3000)
    assert refcvar.estimate(Tempting(), None, run.policy, episodes=20).mean.value == 5


@pytest.mark.parametrize("algorithm", ["plug-in", "q-learning"])
def test_a_long_cheap_way_is_found(algorithm):
    rows = [(0, "pay", "end", 1, 500), *((place, "walk", place + 1, 1, 1) for place in range(150))]
    model = refcvar.from_outcomes([*rows, (150, "walk", "end", 0.5, 1), (150, "walk", 150, 0.5, 1)])
    run = refcvar.learn(model, algorithm=algorithm, steps=100_000)
    assert refcvar.evaluate(model, run.policy).mean == approx(152, rel=1e-12)


@pytest.mark.parametrize("algorithm", ["plug-in", "q-learning"])
def test_a_slow_cheap_way_is_not_given_up_for_lack_of_steps(algorithm):
    rows = [("s", "pay", "end", 1, 10), ("s", "wait", "end", 0.02, 1), ("s", "wait", "s", 0.98, 0)]
    model = refcvar.from_outcomes(rows)
    run = refcvar.learn(model, algorithm=algorithm, steps=100_000)
    # Paying after 64 steps would lose 9 * 0.98^64 = 2.5.
    assert refcvar.evaluate(model, run.policy).mean < 1.05


def test_plug_in_returns_a_policy_with_no_step_that_is_near_the_optimum(tmp_path):
    run = refcvar.learn(CLIMB, steps=1e6)
    found = refcvar.score(CLIMB, GOAL, run.policy)
    assert not run.policy.reads_step and found < 0.05
    refcvar.save_policy(CLIMB, run.policy, tmp_path / "policy.json")
    assert refcvar.score(CLIMB, GOAL, tmp_path / "policy.json") == found
