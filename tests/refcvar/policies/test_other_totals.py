"""A policy is always played with its own `spent`, whichever total is measured."""

import pickle
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.evaluate import evaluate, mean_and_std
from dp.evaluate.chain import chain_of
from dp.evaluate.ending import end_probability
from dp.limits import Limits
from dp.relabel import fitted, labels_of
from refcvar import FunctionPolicy, InputError, MemoryPolicy
from refcvar.simulators.from_model import simulator_of

NAMES, HORIZON = ("cost", "delay", "fuel"), 3
LEADS = [("s", "a", "s"), ("s", "a", "end"), ("s", "b", "s"), ("s", "b", "s")]
TENTHS = st.integers(-3, 6).map(lambda tenths: Fraction(tenths, 10))
AMOUNTS = st.lists(st.tuples(TENTHS, TENTHS, TENTHS), min_size=4, max_size=4)
FIXED = [(1, 0, 2), (0, 0, 1), (2, 1, 0), (0, 0, 3)]


def build(amounts, discount=1):
    rows = [(*to, 0.5, c, {"delay": d, "fuel": f}) for to, (c, d, f) in zip(LEADS, amounts, strict=True)]
    return refcvar.from_outcomes(rows, horizon=HORIZON, discount=discount)


def share_of_a(spent):
    return np.where(np.asarray(spent, float) > 0.123, 0.75, 0.25)


def by_spent(step, state, spent):
    return np.column_stack([share_of_a(spent), 1 - share_of_a(spent)])


class Adding(MemoryPolicy):
    def __init__(self, discount=1):
        self.discount = float(discount)

    def __call__(self, step, state, memory):
        return by_spent(step, state, memory)

    def remember(self, step, memory, constraint):
        return memory + self.discount**step * constraint


def reading(model, total, policy=None, sign=1):
    return (policy or FunctionPolicy(by_spent)).labelled(labels_of(model.viewed(constraint=(total, sign))))


def enumerated(amounts, discount, reads):
    """The law of each total and the chance of ending, path by path."""
    laws, ending, paths = {name: defaultdict(float) for name in NAMES}, 0, [(0, (0, 0, 0), 1.0, False)]
    while paths:
        step, totals, mass, ended = paths.pop()
        if ended or step == HORIZON:
            ending += mass * ended
            for name, total in zip(NAMES, totals, strict=True):
                laws[name][total] += mass
            continue
        share = float(share_of_a(totals[NAMES.index(reads)]))
        for (_, action, after), paid in zip(LEADS, amounts, strict=True):
            added = tuple(total + discount**step * amount for total, amount in zip(totals, paid, strict=True))
            paths.append((step + 1, added, mass * (share if action == "a" else 1 - share) / 2, after == "end"))
    return laws, ending


def as_dict(law):
    return dict(zip(law.atoms.fractions(), law.probabilities, strict=True))


@given(
    amounts=AMOUNTS, discount=st.sampled_from([1, Fraction(1, 2)]), reads=st.sampled_from(NAMES),
    held=st.tuples(st.sampled_from(NAMES), st.sampled_from([1, -1])), sign=st.sampled_from([1, -1]), own=st.booleans(),
)  # fmt: skip
def test_every_law_agrees_with_the_paths_on_any_view(amounts, discount, reads, held, sign, own):
    model = build(amounts, discount)
    policy, view = reading(model, reads, Adding(discount) if own else None, sign), model.viewed(("fuel", -1), held)
    (laws, ending), found = enumerated(amounts, discount, reads), refcvar.evaluate(view, policy)
    for name, law in laws.items():
        assert found.mean_of(name) == approx(sum(float(total) * mass for total, mass in law.items()))
        assert as_dict(found.law_of(name)) == approx(law)
    assert (found.end_probability, *end_probability(view, policy)) == approx([ending] * 3)
    assert mean_and_std(view, policy) == approx((found.law_of("fuel").mean, found.law_of("fuel").std), abs=1e-9)


def test_a_bare_function_keeps_the_total_that_it_was_evaluated_with():
    found = pickle.loads(pickle.dumps(refcvar.evaluate(build(FIXED), by_spent)))
    assert as_dict(found.law_of("Delay")) == approx(enumerated(FIXED, 1, "cost")[0]["delay"])
    assert as_dict(found.law_of("steps")).keys() == {1, 2, 3}
    with pytest.raises(InputError, match="no total 'wear'"):
        found.mean_of("wear")


@pytest.mark.parametrize("own", [None, Adding()])
def test_rollouts_and_chains_keep_the_policys_total(own):
    model = build(FIXED)
    policy, law = reading(model, "delay", own), enumerated(FIXED, 1, "delay")[0]["cost"]
    mean, misread = (refcvar.evaluate(model, one).mean for one in (policy, by_spent))
    found = refcvar.estimate(model, refcvar.Neutral(), policy, episodes=50_000, confidence_level=0.9999).mean
    assert found.low <= mean <= found.high
    assert not found.low <= misread <= found.high
    chain = chain_of(model, fitted(policy, model), HORIZON, Limits())
    assert as_dict(evaluate(chain, refcvar.StatePolicy(chain.legal)).law) == approx(law)


def test_what_cannot_supply_the_total_refuses():
    model = build(FIXED)
    policy = reading(model, "delay")
    with pytest.raises(InputError, match="'delay', which a simulator does not report"):
        refcvar.estimate(simulator_of(model), refcvar.Neutral(), policy)
    with pytest.raises(InputError, match="'delay', which this model lacks"):
        refcvar.evaluate(refcvar.from_outcomes([(*to, 0.5, 1) for to in LEADS], horizon=2), policy)
    with pytest.raises(InputError, match="spent is the total 'delay'"):
        fitted(policy, model)(1, np.zeros(1, int), np.zeros(1))


@pytest.mark.parametrize(("reads", "last"), [("cost", ",1"), ("delay", ",delay,2")])
@pytest.mark.parametrize("own", [None, Adding()])
def test_a_file_says_which_total_it_lists(tmp_path, reads, last, own):
    model, path = build(FIXED), tmp_path / "policy.csv"
    view = model.viewed(constraint=("fuel", 1))
    refcvar.save_policy(view, reading(model, reads, own), path)
    header, *rows = path.read_text().splitlines()
    assert ("total" in header) == (reads != "cost")
    assert all(row.endswith(last) for row in rows)
    for one in (model, view):
        assert as_dict(refcvar.evaluate(one, path).law_of("fuel")) == approx(enumerated(FIXED, 1, reads)[0]["fuel"])


def test_a_chosen_column_stays_the_policys_total_when_another_is_chosen(tmp_path):
    rows = [",".join(map(str, (*to, 0.5, *paid))) for to, paid in zip(LEADS, FIXED, strict=True)]
    (table := tmp_path / "m.csv").write_text("\n".join(["state,action,next_state,probability,toll,delay,fuel", *rows]))
    first, second = (refcvar.load(table, cost=name, horizon=HORIZON) for name in ("delay", "fuel"))
    refcvar.save_policy(first, by_spent, path := tmp_path / "policy.csv")
    assert path.read_text().endswith(",delay,1\n")
    for policy in (reading(first, "delay"), path):
        assert as_dict(refcvar.evaluate(second, policy).law) == approx(enumerated(FIXED, 1, "delay")[0]["fuel"])


@pytest.mark.parametrize(
    ("table", "header"), [([[0.5, 0.5]] * 2, "state"), ([[[0.5, 0.5]] * 2, [[1, 0]] * 2], "step,state")]
)
def test_a_policy_is_listed_only_by_what_it_reads(tmp_path, table, header):
    model, policy, path = build(FIXED), refcvar.StatePolicy(table), tmp_path / "policy.csv"
    refcvar.save_policy(model, policy, path)
    assert path.read_text().startswith(f"{header},action,probability,format\n")
    assert as_dict(refcvar.evaluate(model, path).law) == approx(as_dict(refcvar.evaluate(model, policy).law))
