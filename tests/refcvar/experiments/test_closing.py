"""What a run says of its own policy."""

import json
import warnings

import pytest

import refcvar
from refcvar import BoundWarning, Chance, CVaR
from refcvar.cli import main
from refcvar.learners import ALGORITHMS


class Coin(refcvar.Simulator):
    """Whatever is played, the total is 10 a quarter of the time, and otherwise 2. Its CVaR at 0.5 is 6."""

    actions, horizon, states, taken = 2, 1, 1, 0

    def __init__(self, sign=1):
        self.constraint_sign = sign

    def reset(self, rng):
        self.rng = rng
        return 0

    def step(self, action):
        self.taken += 1
        return refcvar.Step(0, action, self.constraint_sign * (10 if self.rng.random() < 0.25 else 2), True)


@pytest.mark.parametrize("algorithm", [name for name, one in ALGORITHMS.items() if len(one.goals) > 1])
def test_every_learner_warns_of_a_policy_at_twice_its_bound(algorithm):
    model = refcvar.from_outcomes([("s", "a", "end", 0.25, 10), ("s", "a", "end", 0.75, 2)])
    has_cvar = CVaR in ALGORITHMS[algorithm].goals
    goal, truth = (CVaR(confidence=0.5, bound=3), 6) if has_cvar else (Chance(threshold=10, bound=0.125), 0.25)
    with pytest.warns(BoundWarning, match="seems broken: estimated"):
        run = refcvar.learn(model, goal, algorithm=algorithm, steps=1e5)
    (estimate,) = run.estimates
    assert (run.verdict, estimate.episodes) == ("broken", 5000)
    assert abs(estimate.value - truth) < estimate.high - estimate.low < 0.12 * truth
    assert str(estimate) in repr(run) and run.steps <= 1e5


@pytest.mark.parametrize("sign", [1, -1])
def test_the_verdict_follows_the_interval_and_the_steps_are_counted(sign):
    simulator = Coin(sign)
    with warnings.catch_warnings(action="error"):
        run = refcvar.learn(simulator, CVaR(confidence=0.5, bound=9 * sign), steps=10_000)
    (estimate,) = run.estimates
    assert run.verdict == "met" and abs(estimate.value - 6 * sign) < estimate.high - estimate.low
    assert simulator.taken == run.steps <= 10_000
    # The same seed plays the same episodes, so this bound lies within their interval.
    near = refcvar.learn(Coin(sign), CVaR(confidence=0.5, bound=estimate.value), steps=10_000)
    assert near.verdict == "undecided" and "too close to tell" in repr(near)


def test_a_run_without_a_bound_or_without_steps_to_spare_keeps_them_all():
    neutral, tiny = refcvar.learn(Coin(), steps=2000), refcvar.learn(Coin(), CVaR(confidence=0.5, bound=9), steps=100)
    assert (neutral.estimates, neutral.verdict, neutral.history[-1].steps) == ((), None, 2000)
    assert (tiny.verdict, tiny.estimates[0].value, tiny.history[-1].steps) == ("undecided", None, 100)
    assert "no estimate" in repr(tiny)


def test_a_first_batch_may_take_the_closing_steps():
    run = refcvar.learn(Coin(), CVaR(confidence=0.5, bound=9), algorithm="pg-cvar", steps=2000, batch=1960)
    assert (run.steps, run.estimates[0].episodes) == (2000, 0)


def test_wrong_constraint_bounds_do_not_cost_the_run():
    simulator = Coin()
    simulator.constraint_bounds = 0, 1
    assert refcvar.learn(simulator, CVaR(confidence=0.5, bound=9), steps=10_000).verdict == "met"


def test_the_check_of_assurance_serves_as_the_closing_episodes():
    run = refcvar.learn(refcvar.load("two-arm"), steps=1e5, assurance=0.9)
    assert run.estimates[0].episodes == run.assurance.episodes > 0


def test_the_command_reports_it_and_a_comparison_does_not_warn(capsys):
    with warnings.catch_warnings(action="error", category=BoundWarning):
        main(["learn", "two-arm", "--cvar", "1", "--confidence", "0.8", "--steps", "1e5", "--json"])
        refcvar.compare(refcvar.load("two-arm"), CVaR(confidence=0.8, bound=1), algorithms="plug-in", steps=1e4)
    record = json.loads(capsys.readouterr().out)
    (estimate,) = record["estimates"]
    assert (record["verdict"], estimate["method"], estimate["value"]) == ("broken", "estimated", 2)
