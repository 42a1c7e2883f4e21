"""Format 3: a policy as runs gives the answers of the policy that was saved."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.evaluate import Walk
from dp.methods.rational import ClampedPolicy
from dp.numerics.exact import Multiples
from dp.policy import Situations, Table, TablePolicy
from dp.relabel import labels_of
from dp.runs import LOWEST, RoundedPolicy, Rounding, Runs
from refcvar import BestCVaR, CVaR, InputError, from_outcomes, load_policy, save_policy, solve
from refcvar.testing.strategies import models

STORED = Path(__file__).parents[2] / "stored"
LOOP = refcvar.load(STORED / "machine.csv", discount=0.5)


def random_model(seed, objective="cost", states=4, **options):
    rng = np.random.default_rng(seed)
    rows = [
        (f"={x}", a, f"={rng.integers(states + 1)}", p, int(rng.integers(-2, 4 + 4 * a)) - a, int(rng.integers(6)) / 4)
        for x in range(states)
        for a in range(3)
        for p in (0.6, 0.3, 0.1)
    ]
    return from_outcomes([*rows, (f"={states}", 0, f"={states}", 1, 0, 0)], objective=objective, **options)


def random_rounded(model, seed, steps, sign=1):
    """Some steps repeat the one before."""
    rng, entries, plays = np.random.default_rng(seed), [], {}
    for step in range(steps + model.endless):
        for state in np.flatnonzero(~model.ends):
            if state not in plays or rng.random() < 0.6:
                starts = [LOWEST, *np.unique(rng.integers(-5, 60, rng.integers(4)))]
                shares = [(start, rng.choice([1, 1, rng.random()]), rng.integers(2)) for start in starts]
                plays[state] = [(at, a + k, p) for at, one, a in shares for k, p in enumerate([one, 1 - one]) if p]
            entries += [(step * len(model.states) + state, *play) for play in plays[state]]
    runs = Runs(len(model.states), len(model.actions), *map(np.array, zip(*entries, strict=True)))
    rounding = Rounding(0.1 / 3, 0.9, sign, rng.integers(-9, 0, steps), rng.integers(40, 70, steps))
    return RoundedPolicy(runs, rounding).labelled(labels_of(model))


def assert_same_where_it_goes(model, policy, loaded):
    for step, here, *_ in Walk(model, policy):
        np.testing.assert_array_equal(loaded.at(step, here), policy.at(step, here))
        np.testing.assert_array_equal(loaded(step, here.state, here.spent + 1e-12), policy.at(step, here))


@pytest.mark.parametrize("more_is_better", [False, True])
@pytest.mark.parametrize(("route", "discount"), [("lattice", 1), ("bellman", 0.9), ("lp", 1)])
@pytest.mark.parametrize("seed", range(4))
def test_an_exact_optimum_comes_back_as_runs(seed, route, discount, more_is_better, tmp_path):
    model, path = random_model(seed, horizon=5, discount=discount), tmp_path / "policy"
    tail = {"confidence": 0.7, "more_is_better": more_is_better}
    safest = solve(model, BestCVaR(**tail), route=route)
    boldest = solve(model, CVaR(**tail, bound=-99 if more_is_better else 99))
    for best in safest, solve(model, CVaR(**tail, bound=(safest.risk + boldest.risk) / 2), route=route):
        save_policy(model, best.policy, path, whole=True)
        assert path.read_text().startswith("step,state,from,")
        assert_same_where_it_goes(model, best.policy, load_policy(model, path))


@given(model=models(), confidence=st.sampled_from([0.5, 0.9]))
def test_any_optimum_comes_back_as_runs(tmp_path_factory, model, confidence):
    path, best = tmp_path_factory.getbasetemp() / "runs.csv", solve(model, BestCVaR(confidence=confidence))
    save_policy(model, best.policy, path, whole=True)
    before, after = (refcvar.evaluate(model, policy) for policy in (best.policy, path))
    assert after.law.atoms.fractions() == before.law.atoms.fractions()
    assert (after.mean, *after.law.probabilities) == (before.mean, *before.law.probabilities)


def test_totals_that_floats_cannot_tell_apart_keep_their_own_runs(tmp_path):
    tiny, path = Fraction(1, 10**300), tmp_path / "policy.csv"
    rows = [("a", "go", "b", 0.5, 1), ("a", "go", "b", 0.5, 1 + tiny), ("b", "go", "e", 1, 0), ("b", "pay", "e", 1, 8)]
    first = Table(Situations(np.array([0]), np.array([0]), Multiples.of([Fraction(0)])), np.array([[1.0, 0]]))
    second = Table(Situations(np.array([1, 1]), np.arange(2), Multiples.of([Fraction(1), 1 + tiny])), np.eye(2))
    for kind in TablePolicy, ClampedPolicy:
        save_policy(from_outcomes(rows), kind([first, second], 2), path, whole=True)
        assert refcvar.evaluate(from_outcomes(rows), path).law.atoms.fractions() == [1, 9 + tiny]


def test_past_the_row_limit_an_optimum_is_saved_as_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("refcvar.policies.tables.MOST_ROWS", 12)
    model, path = random_model(0, horizon=8), tmp_path / "policy.csv"
    policy = solve(model, BestCVaR(confidence=0.7)).policy
    save_policy(model, policy, path)
    assert path.read_text().startswith("step,state,from,")
    assert_same_where_it_goes(model, policy, load_policy(model, path))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("horizon", [None, 12])
@pytest.mark.parametrize("seed", range(3))
def test_a_rounded_policy_keeps_its_answers_and_its_count(seed, horizon, sign, tmp_path):
    model, path = random_model(seed, discount=0.9, horizon=horizon), tmp_path / "policy.json"
    policy = random_rounded(model, seed, 12, sign)
    save_policy(model, policy, path, whole=bool(horizon))
    loaded, rng = load_policy(model, path), np.random.default_rng(seed)
    state, count = np.repeat(np.arange(5), 90), np.tile(np.arange(-15.0, 75), 5)
    for step in range(15):
        paid = rng.normal(size=len(count))
        np.testing.assert_array_equal(loaded.recall(step, state, count), policy.recall(step, state, count))
        np.testing.assert_array_equal(loaded.remember(step, count, paid), policy.remember(step, count, paid))


def test_runs_go_by_label_and_by_total(tmp_path):
    rows = [(x, a, y, 0.5, a + x, {"fuel": (x + a + y) % 3}) for x in range(2) for a in range(3) for y in range(2)]
    model, other = (from_outcomes(one, start=0, horizon=4) for one in (rows, rows[::-1]))
    policy, path = random_rounded(model.viewed(constraint=("fuel", 1)), 0, 4), tmp_path / "policy.csv"
    for saved_for, loaded_for in (model, other), (other, model):
        save_policy(saved_for, policy, path, whole=True)
        assert refcvar.evaluate(loaded_for, path).mean == approx(refcvar.evaluate(model, policy).mean, rel=1e-12)
    with pytest.raises(InputError, match=r"policy\.csv: .*'fuel', which this model lacks"):
        load_policy(from_outcomes([row[:5] for row in rows], horizon=4), path)


def test_a_last_step_repeats_and_is_written_once(tmp_path):
    run, repair, path = [[1, 0], [1, 0]], [[1, 0], [0, 1]], tmp_path / "policy.csv"
    save_policy(LOOP, refcvar.StatePolicy([run, run, repair, repair]), path)
    assert path.read_text().splitlines()[2:] == ["0,good,,run,1", "0,worn,,run,1", "2,worn,,repair,1"]
    assert [load_policy(LOOP, path)(step, [1], [0.0])[0, 1] for step in (0, 1, 2, 10**6)] == [0, 0, 1, 1]


@pytest.mark.parametrize("respell", [str, str.upper, lambda text: text.replace(",", ";").replace(".", ",")])
def test_the_stored_files_open(respell, tmp_path):
    def opened(name):
        header, rest = (STORED / name).read_text().split("\n", 1)
        text = f"My policy\n\n{respell(header)}\n{respell(rest).lower()}\n"
        (tmp_path / name).write_text(text)
        return load_policy(LOOP, tmp_path / name)

    exact, rounded = opened("runs_policy.csv"), opened("rounded_policy.csv")
    assert exact(7, [1, 1, 1], [1.49, 1.5, 4]).tolist() == [[0, 1], [0.25, 0.75], [1, 0]]
    assert rounded.recall(1, [1, 1], [3, 4]).tolist() == [[0, 1], [1, 0]]
    # floor(1.1 / 0.25 + 0.5), and then the limit.
    assert rounded.remember(0, np.zeros(2), np.array([1.1, 9])).tolist() == [4, 8]


@pytest.mark.parametrize("name", ["runs_policy.csv", "rounded_policy.csv"])
def test_a_file_that_was_cut_anywhere_is_refused(name, tmp_path):
    text = (STORED / name).read_text().rstrip()
    for end in range(len(text)):
        (tmp_path / name).write_text(text[:end])
        with pytest.raises(InputError, match=name):
            load_policy(LOOP, tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1,worn,4,run", "1,worn,4,fly", "row 8: the model has no action 'fly'"),
        ("0,good,,run", "0,good,,repair", "row 5: state 'good' has no action 'repair'"),
        ("0,good,,run,1", "0,good,,run,0.9", "row 5: .* sum to 0.9"),
        ("0,good,,run,1", "0,good,,,1", "row 5: action is empty"),
        ("0,good,,run,1", "0,,,run,1", "row 5: state is empty"),
        ("0,good,,run,1", "0,good,,,0", "step 0, state 'good' but has no action"),
        ("2,worn,,run,1", "2,worn,,,0", "step 2, state 'worn' but has no action"),
        ("1,worn,4,run,1", "1,worn,4,run,0", "row 8: .* a run with no action"),
        ("1,worn,,repair", "1,worn,2,repair", "row 7: .* no first run"),
        ("1,worn,4,", "1,worn,4.5,", "row 8: from is '4.5'"),
        ("1,worn,4,", "1,worn,1e30,", "row 8: from is '1e30'"),
        ("2,worn", "3,worn", "row 9: step is '3'"),
        ("1,,,,,0,12", "0,,,,,0,12", "row 4: .* once for each step"),
        ("1,,,,,0,12", "1,,,,,13,12", "row 4: low is '13'"),
        (",0.25,0.5", ",0,0.5", "row 2: unit is '0'"),
        (",0.25,0.5", ",,0.5", "row 2: unit is empty"),
        (",0.25,0.5", ",0.25,2", "row 2: discount is '2'"),
        (",1,0.25", ",2,0.25", "row 2: sign is '2'"),
        (",3,8,", ",3,9,", "has 8 rows and says that it has 9"),
    ],
)
def test_a_damaged_file_names_the_row(old, new, words, tmp_path):
    (tmp_path / "p.csv").write_text((STORED / "rounded_policy.csv").read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        load_policy(LOOP, tmp_path / "p.csv")


def test_a_small_file_cannot_ask_for_all_memory(tmp_path):
    (tmp_path / "p.csv").write_text((STORED / "runs_policy.csv").read_text().replace("2,worn", "99000000,worn"))
    with pytest.raises(refcvar.TooLargeError, match="check its column step"):
        load_policy(LOOP, tmp_path / "p.csv")


def test_an_older_table_may_have_notes_under_the_new_headings(tmp_path):
    (tmp_path / "p.csv").write_text("state,action,probability,from,From,unit\ngood,run,1,me,x,kg\nworn,run,1,you,y,kg")
    assert load_policy(LOOP, tmp_path / "p.csv")(3, [1], [0.0]).tolist() == [[1, 0]]
