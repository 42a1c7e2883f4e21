"""A controller plays what evaluation evaluates."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import refcvar
from refcvar import BestCVaR, Controller, InputError, from_outcomes, solve

STORED = Path(__file__).parents[2] / "stored"
MACHINE = refcvar.load(STORED / "machine.csv", discount=0.5)


def law_by_playing(model, policy, total):
    """Of a deterministic policy, from every path of outcomes."""
    controller, law = Controller(model, policy), {}
    amounts = model.costs(total, 1).fractions()

    def follow(path, chance):
        controller.reset()
        state = int(model.start_states[0])
        for before, amount, state in path:  # noqa: B007
            controller.act(model.states[before])
            controller.observe(float(amount))
        if model.ends[state] or len(path) == model.horizon:
            spent = sum(model.discount**step * amount for step, (_, amount, _) in enumerate(path))
            assert controller.spent == float(spent)
            law[spent] = law.get(spent, 0) + chance
            return
        action = model.action_index(controller.act(model.states[state]))
        for outcome, amount in zip(model.outcomes(), amounts, strict=True):
            if (outcome.state, outcome.action) == (state, action):
                follow([*path, (state, amount, outcome.next_state)], chance * outcome.probability)

    follow([], 1)
    return law


@pytest.mark.parametrize("total", ["cost", "reward", "fuel"])
@pytest.mark.parametrize("saved", [None, "table", "whole"])
@pytest.mark.parametrize(("route", "discount"), [("lattice", 1), ("bellman", 0.9), ("rounded", 0.9)])
def test_it_plays_the_law_of_the_optimum(route, discount, saved, total, tmp_path):
    paid = [("steady", 1, "1/3"), ("bold", 0.7, "0.1"), ("bold", 0.3, "0.7")]
    rows = [("s", a, "s", p, *((1, {"fuel": x}) if total == "fuel" else (x,))) for a, p, x in paid]
    model = from_outcomes(rows, horizon=4, discount=discount, objective="reward" if total == "reward" else "cost")
    policy = solve(model, BestCVaR(confidence=0.2, of=total), route=route).policy
    law = refcvar.evaluate(model, policy).law_of(total)
    if saved:
        refcvar.save_policy(model, policy, policy := tmp_path / "p.csv", whole=saved == "whole")
    played = law_by_playing(model, policy, total)
    assert sorted(played) == sorted(law.atoms.fractions())
    assert float(sum(spent * chance for spent, chance in played.items())) == pytest.approx(law.mean)


def test_a_rounded_policy_is_played_by_its_own_count():
    controller = Controller(MACHINE, STORED / "rounded_policy.csv")
    for amount, action in (0.87, "repair"), (0.88, "run"):  # The count is floor(4 * amount + 0.5), and 4 means run.
        controller.reset()
        controller.act("good")
        controller.observe(amount)
        assert (controller.act("worn"), controller.spent, controller.step) == (action, amount, 1)


def test_draws_follow_the_probabilities_and_the_seed():
    def draws(seed):
        controller = Controller(MACHINE, {"good": "run", "worn": {"run": 0.25, "repair": 0.75}}, seed=seed)
        return [(controller.act("worn"), controller.observe(1))[0] for _ in range(2000)]

    assert draws(1) == draws(1) != draws(2)
    assert abs(draws(1).count("run") - 500) < 5 * (2000 * 0.25 * 0.75) ** 0.5


def test_an_agent_is_reset_and_told_what_was_spent():
    class Noting:
        def reset(self):
            self.told = []

        def act(self, step, state, spent):
            self.told.append((step, state, spent))
            return state

    controller = Controller(MACHINE, agent := Noting())
    assert [(controller.act(state), controller.observe(4))[0] for state in ("good", "worn", "worn")][1] == "repair"
    assert agent.told == [(0, 0, 0), (1, 1, 4), (2, 1, 6)]


def test_misuse_is_named_and_changes_nothing(tmp_path):
    model = from_outcomes([("a", "go", "a", 0.5, 1), ("a", "go", "end", 0.5, 1)], horizon=2)
    (tmp_path / "p.csv").write_text("step,state,spent,action,probability\n0,a,0,go,1\n1,a,1,go,1")
    controller = Controller(model, tmp_path / "p.csv")

    def refused(call, argument, words):
        with pytest.raises(InputError, match=words):
            call(argument)

    refused(controller.observe, 1, "call act")
    refused(controller.act, "b", "no state 'b'")
    refused(controller.act, "end", "episode has ended")
    assert controller.act("a") == "go"
    refused(controller.act, "a", "step 0 has not been observed")
    for amount in float("nan"), None, "much", np.ones(2):
        refused(controller.observe, amount, "the amount is")
    controller.observe(1.001)
    refused(controller.act, "a", "step 1, state 'a', spent 1.001 but has no action")
    controller.reset()
    for _ in range(2):
        controller.act("a")
        controller.observe(np.float32(1))
    refused(controller.act, "a", "horizon of 2")


def test_an_environment_is_played_in_its_own_observations_and_actions():
    class Shifted(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(2, start=10)
        action_space = gymnasium.spaces.Discrete(2, start=5)

        def reset(self, *, seed=None, options=None):
            return 10, {}

        def step(self, action):
            return 11, 0.0, False, False, {"cost": 1.0}

    controller = Controller(Shifted(), np.array([[0.0, 1], [1 - 1e-12, 1e-12]]), discount=0.5)
    played = [(controller.act(*seen), controller.observe(2))[0] for seen in ([10], [11], [11, [False, True]])]
    assert (played, controller.spent) == ([6, 5, 6], 3.5)
    with pytest.raises(InputError, match="no state 12"):
        controller.act(12)
    with pytest.raises(InputError, match=r"some on an action that legal\(\) allows"):
        controller.act(10, legal=[True, False])
