"""Values against a recursion over every episode, in fractions, and against closed forms."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refcvar
from dp.runs import RoundedPolicy
from refcvar import Chance, CVaR, InputError, Mean
from refcvar.testing import strategies

SOME = settings(max_examples=settings().max_examples // 4)
SPENT = strategies.one_of_the_fractions("0 0.8 1 -0.3 0.123 7.77")


def episodes(model, policy, tracked, step, state, spent, first=None):
    """Each as (probability, each total to come, final spent, [(step, state, spent, action)])."""
    if model.ends[state] or step == model.horizon:
        yield 1.0, dict.fromkeys(model.totals, Fraction(0)), spent, []
        return
    shares = policy(step, np.array([state]), np.array([float(spent)]))[0] if first is None else np.eye(9)[first]
    amounts = {name: model.costs(name, 1).fractions() for name in model.totals}
    for row, outcome in enumerate(model.outcomes()):
        if outcome.state == state and shares[outcome.action]:
            after = spent + model.discount**step * amounts[tracked][row]
            for p, rest, last, path in episodes(model, policy, tracked, step + 1, outcome.next_state, after):
                totals = {name: amounts[name][row] + model.discount * rest[name] for name in rest}
                chance = p * shares[outcome.action] * float(outcome.probability)
                yield chance, totals, last, [(step, state, spent, outcome.action), *path]


def situations(model):
    return st.tuples(st.integers(0, model.horizon or 3), st.integers(0, len(model.states) - 1), SPENT)


@SOME
@given(st.data())
def test_v_and_q_of_a_lagrangian_from_anywhere(data):
    model = data.draw(strategies.models_with_totals())
    policy, tracked = data.draw(strategies.policies(model)), data.draw(st.sampled_from(model.totals))
    nu, threshold, sign = data.draw(SPENT), data.draw(SPENT), model.total_sign(tracked)
    goal = [CVaR(confidence=0.75, bound=1, of=tracked), Chance(threshold=threshold, bound=0.1, of=tracked)]
    values = refcvar.values(model, policy, [*goal, Mean(bound=2, of="fuel")], nu=nu, lam=[0.5, 3, 2])

    def brute(step, state, spent, first=None):
        value = 0.0
        for p, rest, total, _ in episodes(model, policy, tracked, step, state, spent, first):
            penalty = 0.5 * max(sign * (total - nu), 0) / 0.25 + 3 * (sign * total >= sign * threshold)
            price = 2 * rest["fuel"] + penalty / model.discount**step
            value += p * (rest[model.objective_name] + model.objective_sign * price)
        return value

    for _ in range(2):  # The second batch meets what the first has left known.
        batch = data.draw(st.lists(situations(model), min_size=1, max_size=3))
        step, state, spent = map(np.array, zip(*batch, strict=True))
        assert values.v(step, state, spent.astype(float)) == pytest.approx([brute(*one) for one in batch], abs=1e-9)
        for (k, x, s), row in zip(batch, values.q(step, state, spent.astype(float)), strict=True):
            legal, worst = model.legal[x] & (k != model.horizon), model.objective_sign * np.inf
            assert row == pytest.approx([brute(k, x, s, a) if legal[a] else worst for a in range(len(row))], abs=1e-9)


@SOME
@given(st.data())
def test_the_mean_and_the_law_of_any_total(data):
    model = data.draw(strategies.models_with_totals())
    policy, total = data.draw(strategies.policies(model)), data.draw(st.sampled_from(model.totals))
    step, state, spent = data.draw(situations(model))
    action = data.draw(st.sampled_from([None, *np.flatnonzero(model.legal[state] & (step != model.horizon))]))
    law = Counter()
    for p, rest, _, _ in episodes(model, policy, model.constraint_name, step, state, spent, action):
        law[rest[total]] += p
    found = refcvar.values(model, policy).law(step, state, float(spent), of=total, action=action)
    assert dict(zip(found.atoms.fractions(), found.probabilities, strict=True)) == pytest.approx(dict(law))
    assert found.sign == model.total_sign(total)
    values = refcvar.values(model, policy, of=total)
    mean = values.v(step, state, spent) if action is None else values.q(step, state, spent)[action]
    assert mean == pytest.approx(sum(p * atom for atom, p in law.items()), abs=1e-9)


@SOME
@given(st.data())
def test_the_occupation_measure_and_the_quantiles_on_it(data):
    model = data.draw(strategies.models_with_totals())
    policy, total = data.draw(strategies.policies(model)), data.draw(st.sampled_from(model.totals))
    weights = Counter()
    for start, share in model.start.items():
        for p, _, _, path in episodes(model, policy, model.constraint_name, 0, start, Fraction(0)):
            for step, state, spent, action in path:
                weights[step, state, float(spent), action] += p * share * model.discount**step
    values = refcvar.values(model, policy)
    where = values.occupation()
    found = {(where.step[i], where.state[i], where.spent[i], a): w for (i, a), w in np.ndenumerate(where.weight) if w}
    assert found == pytest.approx(dict(weights))

    shape = data.draw(st.sampled_from([(2,), (len(model.actions), 2)]))
    check = refcvar.check_critic(
        model, policy, quantiles=lambda k, x, s: np.full((len(x), *shape), -1e6), of=total, every_action=True
    )
    for row in check.worst(3):
        law = values.law(row["step"], str(row["state"]), row["spent"], of=total, action=row.get("action"))
        assert row["exact"] == law.values[np.searchsorted(np.cumsum(law.probabilities), row["level"] - 1e-12)]


@SOME
@given(st.data())
def test_the_start_has_the_value_of_lagrangian_gradient(data):
    model = data.draw(strategies.models_with_totals())
    goal = data.draw(strategies.goal_lists(model).filter(lambda goals: not isinstance(goals[0], refcvar.BestVaR)))
    policy, point = data.draw(strategies.policies(model)), {"nu": data.draw(SPENT), "lam": 1.5}
    exact = refcvar.lagrangian_gradient(
        model, goal, policy, lambda k, x, s: np.zeros((len(x), 3))[:, : len(model.actions)], **point
    )
    values = refcvar.values(model, policy, goal=goal, **point)
    assert values.at_start + values.constant == pytest.approx(exact.value, abs=1e-9)


@pytest.mark.parametrize("name", ["two-arm", "stopping", "betting:horizon=4", "climb"])
def test_at_the_saddle_point_the_optimum_plays_only_the_best_actions(name):
    model = refcvar.load(name)
    goal = CVaR(confidence=0.8, bound=96) if "betting" in name else model.default_goal
    best = refcvar.solve(model, goal)
    values = refcvar.values(model, best.policy, goal, nu=best.nu, lam=best.lam)
    assert values.at_start + values.constant == pytest.approx(best.mean)
    where = values.occupation()
    often = where.weight.sum(axis=1) > 1e-6
    at = where.step[often], where.state[often], where.spent[often]
    assert values.q(*at).min(axis=1) == pytest.approx(values.v(*at))


def test_rounding_in_spent_does_not_cross_a_threshold():
    rows = [(0, "a", 1, 1, 0.7), (1, "a", 2, 1, 0.1), (2, "a", 3, 1, 0.2)]
    values = refcvar.values(refcvar.from_outcomes(rows), [0] * 4, Chance(threshold=1, bound=0), lam=10)
    assert values.v(2, 2, [0.7 + 0.1, 0.7999999]) == pytest.approx([10.2, 0.2])
    assert values.v(2, 2, np.float32(0.7) + np.float32(0.1)) == pytest.approx(10.2)


def test_a_float_finds_an_amount_with_more_digits_than_it_has():
    model = refcvar.from_outcomes([("x", "a", "x", 1, 1)], horizon=30, discount=0.97)
    total = sum(Fraction(97, 100) ** k for k in range(30))
    values = refcvar.values(model, [0], Chance(threshold=total, bound=0), lam=1)
    step, spent = np.arange(1, 30), np.cumsum(0.97 ** np.arange(29))
    assert values.v(step, 0, spent) == pytest.approx((1 - 0.97 ** (30 - step)) / 0.03 + 0.97**-step)


RETRY = [("x", "try", "x", 0.5, 1), ("x", "try", "end", 0.5, 1), ("x", "pay", "end", 1, 5), ("x", "jump", "pit", 1, 0)]
RETRY += [("pit", "try", "pit", 1, 1)]


def test_a_shortest_path():
    model, policy = refcvar.from_outcomes(RETRY), {"x": "try", "pit": "try"}
    values = refcvar.values(model, policy)
    assert values.q(7, "x", 3) == pytest.approx([2, 5, np.nan], nan_ok=True)
    assert values.occupation().weight.ravel() == pytest.approx([2, 0, 0])
    assert values.law(7, "x", 3).probabilities[:3] == pytest.approx([0.5, 0.25, 0.125])
    with pytest.raises(InputError, match="never ends"):
        values.v(0, "pit", 0)
    # The number of tries N is geometric, and E[(N - n)+] = 2 ** (1 - n).
    values = refcvar.values(model, policy, CVaR(confidence=0.5, bound=9), nu=4, lam=1)
    assert values.v(0, "x", [0, 1, 4, 6.5]) == pytest.approx([2.25, 2.5, 6, 11], rel=1e-13)
    assert values.q(0, "x", 1) == pytest.approx([2.5, 9, np.nan], nan_ok=True)
    assert refcvar.check_critic(model, policy, quantiles=np.tile([1, 2], (3, 1)), levels=[0.3, 0.7]).rmse == 0


def test_a_shortest_path_whose_policy_reads_spent():
    values = refcvar.values(refcvar.from_outcomes(RETRY), lambda step, state, spent: np.eye(3)[(spent >= 2) * 1])
    assert values.v(0, "x", [0, 1.5, 2]) == pytest.approx([2.75, 3.5, 5])
    assert values.law(0, "x", 1.5).values.tolist() == [1, 6]


@pytest.mark.parametrize(("discount", "lam", "reads"), [(1, 0, False), (1, 2, False), (1, 2, True), (0.5, 0, False)])
def test_an_endless_model_agrees_with_a_horizon_that_no_episode_reaches(discount, lam, reads):
    rng = np.random.default_rng(0)
    rows = [
        (x, a, y, p, rng.integers(3)) for x in range(4) for a in "ab" for y, p in ((rng.integers(4), 0.4), (4, 0.6))
    ]
    model = refcvar.from_outcomes(rows, discount=discount)
    policy = refcvar.FunctionPolicy(
        lambda step, state, spent: np.eye(2)[(state + reads * (spent > 2)) % 2], reads_step=False, reads_spent=reads
    )
    goal = CVaR(confidence=0.5, bound=1)
    endless, cut = (refcvar.values(m, policy, goal, nu=3, lam=lam) for m in (model, model.with_options(horizon=60)))
    for spent in (0, 0.5, 1, -2, 0.25, 2, 0):
        at = 3, np.arange(5), spent
        assert endless.v(*at) == pytest.approx(cut.v(*at), rel=1e-12)
        assert endless.q(*at) == pytest.approx(cut.q(*at), rel=1e-12)


def test_an_endless_discounted_model():
    model = refcvar.from_outcomes([("x", "a", "x", 1, 1), ("x", "b", "x", 1, 3)], discount=0.5, objective="reward")
    assert refcvar.values(model, {"x": "a"}).q(90, "x", 5) == pytest.approx([2, 4])
    turns = refcvar.FunctionPolicy(lambda step, state, spent: np.eye(2)[0 * state + step % 2], reads_spent=False)
    values = refcvar.values(model, turns)
    assert [values.v(step, "x", 0) for step in (0, 1, 52, 53)] == pytest.approx([10 / 3, 14 / 3] * 2, rel=1e-14)
    with pytest.raises(InputError, match="horizon="):
        values.law(0, "x", 0)
    with pytest.raises(InputError, match="horizon="):
        refcvar.values(model, turns, CVaR(confidence=0.5, bound=1), nu=1, lam=1).v(0, "x", 0)


def test_a_cycle_that_the_start_never_reaches():
    model = refcvar.from_outcomes([("s", "try", "end", 1, 1), *RETRY[:2]])
    for policy in ([0, 0, 0], lambda step, state, spent: np.ones((len(state), 1))):
        assert refcvar.values(model, policy).v(0, ["s", "x"], 0) == pytest.approx([1, 2])


def test_no_value_rests_on_states_that_were_not_explored():
    model = refcvar.from_function(lambda x: [("on", x + 1, 1, 1)], start=0, horizon=3)
    values = refcvar.values(model, np.zeros(len(model.states), int))
    assert values.v([0, 1, 3], ["0", "1", "3"], 0).tolist() == [3, 2, 0]
    for ask in (values.v, values.law):
        with pytest.raises(InputError, match="explored"):
            ask(0, "1", 0)


def test_a_policy_with_no_action_off_its_path():
    rows = [("x", "a", "end", 1, 1), ("x", "b", "y", 1, 1), ("y", "a", "end", 1, 1)]
    values = refcvar.values(refcvar.from_outcomes(rows), {"x": "a"})
    assert values.q(0, "x", 0) == pytest.approx([1, np.nan], nan_ok=True)
    with pytest.raises(InputError, match=r"state 'y'.* no action"):
        values.v(1, "y", 1)


def test_a_batch_asks_the_policy_once_a_step_and_a_repeat_not_at_all():
    model, asked = refcvar.from_outcomes(RETRY, horizon=6), []
    values = refcvar.values(model, lambda step, state, spent: asked.append(step) or np.eye(3)[0 * state])
    for _ in range(2):
        values.q(np.arange(600) % 6, "x", np.arange(600) / 8)
    assert asked == list(range(6))


def test_a_solver_s_policy_keeps_reading_its_own_total():
    rows = [("x", "a", "x", 0.5, 0, {"delay": 0}), ("x", "a", "x", 0.5, 0, {"delay": 2}), ("x", "b", "x", 1, 1)]
    model = refcvar.from_outcomes(rows, horizon=3)
    policy = refcvar.solve(model, Chance(threshold=3, bound=0, of="delay")).policy
    assert refcvar.values(model, policy).v(2, "x", [0, 2]).tolist() == [0, 1]
    with pytest.raises(InputError, match="'delay'"):
        refcvar.values(model, policy, CVaR(confidence=0.5, bound=1), nu=1, lam=1)


@pytest.mark.parametrize(
    ("situation", "cause"),
    [
        ((-1, 0, 0), "whole number"), ((0.5, 0, 0), "whole number"), ((3, 0, 0), "horizon, 2"), ((0, -1, 0), "indexes"),
        ((0, 0.0, 0), "float"), ((0, "y", 0), "no state 'y'"), ((0, 0, np.nan), "finite"),
        ((0, [0] * 2, [0] * 3), "shapes"),
    ],
)  # fmt: skip
def test_bad_situations_are_named(situation, cause):
    with pytest.raises(InputError, match=cause):
        refcvar.values(refcvar.from_outcomes(RETRY, horizon=2), [0, 0, 0]).v(*situation)


def test_refusals():
    model = refcvar.from_outcomes(RETRY, horizon=9)
    with pytest.raises(InputError, match="memory"):
        refcvar.values(model, RoundedPolicy(None, None))
    with pytest.raises(InputError, match="goal="):
        refcvar.values(model, [0, 0, 0], lam=1)
    with pytest.raises(InputError, match="lacks 'pay'"):
        refcvar.values(model, [0, 0, 0]).law(0, "pit", 0, action="pay")
    with pytest.raises(refcvar.TooLargeError, match="limit="):
        refcvar.values(model, [0, 0, 0], limit=10).v(0, 0, 0)
