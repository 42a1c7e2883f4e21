"""Every form of a policy, its file, and where it loses."""

import csv
import json
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

import refcvar
from dp.policy import has_budget
from refcvar import BestCVaR, Chance, CVaR, InputError, Neutral, from_outcomes, grade, load_policy, save_policy, solve
from refcvar.cli import main

ARMS = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
# Playing risky with probability p gives a mean of 2 - p and a CVaR of 2 + 4 p, up to p = 8/9. At p = 1 it is 5.
GOAL = CVaR(confidence=0.8, bound=4)
LOOP = [("a", "stay", "a", 1, 1), ("a", "go", "b", 1, 0), ("b", "stay", "b", 1, 3)]


def random_model(seed, objective="cost", **options):
    rng = np.random.default_rng(seed)
    rows = [
        (x, a, int(rng.integers(4)), p, Fraction(int(rng.integers(-3, 9)), 3))
        for x in range(3)
        for a in "uv"
        for p in (0.7, 0.2, 0.1)
    ]
    return from_outcomes(rows, objective=objective, **({"horizon": 4, "discount": 0.9} | options))


def binding_goals(model):
    loose, tight = solve(model, Neutral()).evaluation.law, solve(model, BestCVaR(confidence=0.8))
    threshold = loose.var(0.7)
    least = solve(model, Chance(threshold=threshold, bound=0)).risk
    return [
        CVaR(confidence=0.8, bound=(loose.cvar(0.8) + tight.risk) / 2 + model.constraint_sign * 1e-6),
        Chance(threshold=threshold, bound=(loose.tail_probability(threshold) + least) / 2 + 1e-6),
    ]


class Tensor:
    """Like a tensor with a gradient, it becomes an array only once detached."""

    def __init__(self, values):
        self.values = values

    def detach(self):
        return self

    def cpu(self):
        return self.values


@pytest.mark.parametrize(
    ("policy", "risky"),
    [
        ([[0.75, 0.25], [0, 0]], 0.25),
        (np.array([[[0.75, 0.25], [0, 0]]]), 0.25),
        (np.array([1, 0]), 1),
        (np.array([[1, 0]]), 1),
        ({"s": "risky"}, 1),
        ({"s": {"risky": "1/4", "safe": 0.75}}, 0.25),
        (lambda step, state, spent: np.tile([0.75, 0.25], (len(state), 1)), 0.25),
        (lambda step, state, spent: Tensor(np.full((len(state), 2), 0.4998, np.float16)), 0.5),
    ],
)
def test_every_form_has_the_closed_form_figures(policy, risky):
    marks = grade(from_outcomes(ARMS), GOAL, policy)
    assert (marks.mean, marks.risk, marks.optimum) == approx((2 - risky, 2 + 4 * risky if risky < 1 else 5, 1.5))
    assert (marks.method, marks.feasible) == ("exact", risky <= 0.5)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (np.eye(2, dtype=int), "may be probabilities"),
        (np.ones((3, 2)), "shape"),
        (np.full((2, 2, 2), 0.5), "has 2 steps"),
        ({"a": "go"}, "state 'b'"),
        (None, "NoneType"),
        (lambda step, state, spent: [0.5, 0.5], "a row for each state"),
        (lambda step, state, spent: {0: [1, 0]}[state], "check that it is batched"),
        (lambda step, state, spent: np.full((len(state), 2), 0.4, np.float32), "sum of 1"),
    ],
)
def test_bad_policies_are_refused(policy, words):
    with pytest.raises(InputError, match=words):
        grade(from_outcomes(LOOP, horizon=3), None, policy)


def test_a_function_is_called_once_a_layer():
    steps = []
    grade(random_model(0), GOAL, lambda step, state, spent: steps.append(step) or np.full((len(state), 2), 0.5))
    assert steps == [0, 1, 2, 3]


@pytest.mark.parametrize("objective", ["cost", "reward"])
@pytest.mark.parametrize("seed", range(4))
def test_losses_add_up_to_the_lagrangian_gap(seed, objective):
    def policy(step, state, spent):
        share = 1 / (1 + np.exp(spent - state + step))
        return np.column_stack([share, 1 - share])

    model = random_model(seed, objective, discount=0.9 if seed % 2 else 1)
    sign, (cvar, chance) = model.constraint_sign, binding_goals(model)
    for goal in cvar, chance, Neutral(), BestCVaR(confidence=0.8):
        best, marks = solve(model, goal), grade(model, goal, policy)
        if goal is cvar:
            gap = marks.gap + best.lam * (sign * (best.nu - goal.bound) + marks.law.excess(best.nu) / 0.2)
        elif goal is chance:
            gap = marks.gap + best.lam * (marks.risk - goal.bound)
        elif goal == Neutral():
            gap = marks.gap
        else:
            gap = sign * (best.nu - best.risk) + marks.law.excess(best.nu) / 0.2
        assert marks.losses.total == approx(gap, abs=1e-9)
        assert grade(model, goal, best.policy).losses.total == approx(0, abs=1e-9)


def test_losses_name_the_state_and_the_better_action():
    marks = grade(from_outcomes(LOOP, discount=0.5), Neutral(), {"a": "go", "b": "stay"})
    assert marks.losses.places == (("a", "go", approx(1), 1, 0, None, "stay"),)
    assert "'go' in state 'a'" in str(marks)
    assert grade(from_outcomes(LOOP, discount=0.5), GOAL, {"a": "go", "b": "stay"}).losses.total == approx(1)


class Alternating:
    """A coin picks its first arm, and its memory the other one next."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.arm = int(self.rng.integers(2))

    def act(self, step, state, spent):
        self.arm = 1 - self.arm
        return self.arm


def test_an_agents_intervals_cover_the_truth():
    # The total is 12 with probability 0.2, and otherwise 2.
    rows = [("s", "safe", "s", 1, 2), ("s", "risky", "s", 0.8, 0), ("s", "risky", "s", 0.2, 10)]
    model, goal = from_outcomes(rows, horizon=2), CVaR(confidence=0.6, bound=9)
    found = [refcvar.estimate(model, goal, Alternating(seed + 1), episodes=250, seed=seed) for seed in range(100)]
    # A coverage of 95% gives fewer than 88 of 100 with probability 0.0015.
    assert sum(one.mean.low <= 4 <= one.mean.high for one in found) >= 88
    assert sum(one.risk.low <= 7 <= one.risk.high for one in found) >= 88
    marks = grade(model, goal, Alternating(0))
    assert (marks.method, marks.feasible, marks.losses.total) == ("estimated", True, None)


@pytest.mark.parametrize("objective", ["cost", "reward"])
@pytest.mark.parametrize("route", ["auto", "rounded"])
@pytest.mark.parametrize("seed", range(3))
def test_a_saved_policy_grades_back(seed, route, objective, tmp_path):
    model, path = random_model(seed, objective, discount=0.9 if seed else 1), tmp_path / "policy.csv"
    for goal in binding_goals(model):
        best = solve(model, goal, route=route, tolerance=0.05, max_size=1e6)
        save_policy(model, best.policy, path)
        marks = grade(model, goal, path)
        assert (marks.mean, marks.risk) == approx((best.mean, goal.risk(best.evaluation.law)), rel=1e-12)
        assert marks.feasible or best.status == "undecided"
        listed = "step,state" + ",spent" * has_budget(best.policy)
        assert path.read_text().startswith(f"{listed},action,probability,format\n0,0,")


def test_labels_survive_and_are_no_formulas(tmp_path):
    labels = ["=1+1", "'=1+1", "-3", "-3+1", "'x", "x", " x", "x ", "007", "7", "a,b", 'q"', "", "@a", "a\nb", "end"]
    rows = [(x, a, y, 1, int(a != x)) for x, y in pairwise(labels) for a in labels]
    model, path = from_outcomes(rows), tmp_path / "policy.csv"
    save_policy(model, solve(model).policy, path)
    assert grade(model, None, path).mean == 0
    with path.open(newline="") as file:
        cells = {row[name] for row in csv.DictReader(file) for name in ("state", "action")}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-3"}


def test_an_endless_model_saves_a_policy_of_the_state(tmp_path):
    model, path = from_outcomes(LOOP, discount=0.5), tmp_path / "policy.csv"
    save_policy(model, solve(model).policy, path)
    assert grade(model, GOAL, path).mean == approx(2)
    with pytest.raises(InputError, match="no finite table"):
        save_policy(model, lambda step, state, spent: np.tile([1, 0], (len(state), 1)), path)
    assert path.read_text() == "state,action,probability,format\na,stay,1,1\n"


def test_past_the_row_limit_only_what_the_policy_reads_is_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("refcvar.policies.tables.MOST_ROWS", 12)
    model, path = random_model(0), tmp_path / "policy.csv"
    save_policy(model, solve(model).policy, path)
    assert "spent" not in path.read_text()
    assert grade(model, None, path).gap == approx(0)
    best = solve(model, GOAL).policy
    with pytest.raises(refcvar.TooLargeError, match="12 rows"):
        save_policy(model, lambda step, state, spent: best(step, state, spent), path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\nz,go,1", "row 2: the model has no state 'z'"),
        ("\na,stay,1\nb,go,1", "row 3: state 'b' has no action 'go'"),
        ("\na,stay,0.5\na,stay,0.5", "row 3: .* twice"),
        ("\na,stay,0.5\na,go,0.4", "row 2: .* sum to 0.9"),
        ("\na,stay,2\na,go,-1", "row 3: probability is '-1'"),
        ("\na,go,1", "reaches step 1, state 'b'"),
        (",step\na,stay,1,0.5", "row 2: step is '0.5'"),
        (",step\na,stay,1,0\na,stay,1,1e18", "reaches step 1, state 'a'"),
        (",spent\na,stay,1,0\na,stay,1,1.0000000000000000001", "state 'a', spent 1 "),
        (",format\na,stay,1,5", "format is '5'"),
        (",format\na,stay,1,2", "format 2 needs a column `total`"),
        (",spent,total,format\na,stay,1,0,fuel,2", "tracks the total 'fuel', which this model lacks"),
    ],
)
def test_bad_files_name_the_row_or_the_situation(text, words, tmp_path):
    (tmp_path / "policy.csv").write_text("state,action,probability" + text)
    with pytest.raises(InputError, match=words):
        load_policy(from_outcomes(LOOP, horizon=2), tmp_path / "policy.csv")


def test_the_commands_save_and_grade(tmp_path, capsys):
    def run(command, *more):
        return main([*command.split(), *more]), capsys.readouterr().out

    path, goal = str(tmp_path / "policy.csv"), "two-arm --confidence 0.8 --cvar"
    quote = f"refcvar {refcvar.__version__}, model {refcvar.load('two-arm').fingerprint}"
    assert quote in run(f"solve {goal} 4 --save", path)[1]
    assert quote in run(f"grade {goal} 4 --policy", path)[1]
    assert quote in str(solve(refcvar.load("two-arm")))
    for bound, status in (4, 0), (3.9, 1):
        code, out = run(f"grade {goal} {bound} --json --policy", path)
        assert (code, json.loads(out)["risk"], json.loads(out)["feasible"]) == (status, approx(4), not status)
    learned = json.loads(run(f"learn {goal} 4 --steps 1e4 --json --save", path)[1])
    assert json.loads(run(f"grade {goal} 4 --json --policy", path)[1])["mean"] == approx(learned["mean"])


def test_the_fingerprint_ignores_order_and_spelling_only():
    model, retyped = from_outcomes(ARMS), from_outcomes([("s", "risky", "end", "1/10", "1e1"), *ARMS[1::-1]])
    assert model.fingerprint == retyped.fingerprint
    assert model.ordered_fingerprint != retyped.ordered_fingerprint
    swapped = from_outcomes([ARMS[0], ("s", "risky", "end", 0.1, 0), ("s", "risky", "end", 0.9, 10)])
    others = swapped, model.with_options(discount=0.5), from_outcomes(ARMS, objective="reward")
    assert len({one.fingerprint for one in (model, *others)}) == 4
