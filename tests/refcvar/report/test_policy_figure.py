from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy.stats import binom

import refcvar
from refcvar.cli import main
from refcvar.problems import choice_map as mapping
from refcvar.problems.choice_map import ChoiceMap, choice_map


def coins(tmp_path, heading="cost", **options):
    file = tmp_path / "coins.csv"
    rows = "$s_$,toss,$s_$,0.7,0\n$s_$,toss,$s_$,0.3,1\n$s_$,rest,$s_$,1,0\n"
    file.write_text(f"state,action,next_state,probability,{heading}\n{rows}")
    return refcvar.load(file, **options)


def toss_until_two(step, state, spent):
    return np.column_stack([spent < 2, spent >= 2]).astype(float)


@pytest.mark.parametrize("heading", ["cost", "reward"])
@pytest.mark.parametrize("is_exact", [True, False])
def test_the_visits_at_a_step_are_binomial(heading, is_exact, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_EXACT_WORK", 10**6 * is_exact)
    found = choice_map(coins(tmp_path, heading, horizon=20), refcvar.FunctionPolicy(toss_until_two), 30, 40, step=15)
    assert found.is_exact == is_exact and found.plays.place.tolist() == [0, 1, 2]
    assert found.plays.action.tolist() == [0, 0, 1] and not found.plays.by_chance.any()
    expected = [*binom.pmf([0, 1], 15, 0.3), binom.sf(1, 15, 0.3)]
    assert found.plays.visits == approx(expected, abs=1e-12 if is_exact else 0.02)  # Four standard errors.
    assert ChoiceMap.unpacked(found.packed())[1:] == found[1:]


def test_discounting_for_ever_discounts_the_visits(tmp_path):
    model = coins(tmp_path, discount=0.5)
    found = choice_map(model, refcvar.StatePolicy([[1, 0]]), 30, 40, by="step")
    assert found.plays.visits[:5] == approx(0.5 ** np.arange(5)) and not found.is_cut


def test_only_a_random_choice_gets_a_dot(tmp_path):
    model = coins(tmp_path, horizon=2)
    by_step = refcvar.plot_policy(model, np.array([[[0.0, 1.0]], [[1.0, 0.0]]]), ax=Figure().subplots())
    random = refcvar.plot_policy(model, {"$s_$": {"toss": 0.25, "rest": 0.75}}, step=0, ax=Figure().subplots())
    widths = [[np.ptp(box.vertices[:, 0]) for box in one.collections[0].get_paths()] for one in (by_step, random)]
    assert widths == [approx([0.5, 0.5]), approx([0.25, 0.75])]
    assert [len(one.lines[0].get_xdata()) for one in (by_step, random)] == [0, 1]


def test_a_large_model_shows_its_most_visited_states_and_says_so():
    count = 3000
    chances = np.arange(1, count + 1) / (count * (count + 1) / 2)
    rows = [("start", "go", state, chance, 0) for state, chance in enumerate(chances)]
    model = refcvar.from_outcomes(rows + [(state, "go", "end", 1, 1) for state in range(count)], start="start")
    axes = refcvar.plot_policy(model, model.legal.astype(float), step=1, states=20, ax=Figure().subplots())
    assert [label.get_text() for label in axes.get_yticklabels()] == list(map(str, range(count - 20, count)))
    assert "20 most visited of 3,000 states reached: 1% of decisions" in axes.get_title("left")


@pytest.mark.parametrize("asked", [{"step": 1}, {"step": -1}, {"by": "time"}, {"states": 0}])
def test_bad_options_are_refused(asked):
    with pytest.raises(refcvar.InputError, match=next(iter(asked))):
        refcvar.plot_policy(refcvar.load("two-arm"), {"start": "safe"}, ax=Figure().subplots(), **asked)


def test_the_commands_draw_the_policy(tmp_path, monkeypatch, capsys):
    coins(tmp_path, horizon=2)
    monkeypatch.chdir(tmp_path)
    assert main(["solve", "coins.csv", "--horizon", "2", "--plot", "a.pdf"]) == 0
    assert main(["rules", "two-arm", "--step", "0", "--plot", "b.png"]) == 0
    assert Path("a.pdf").read_bytes().startswith(b"%PDF") and Path("b.png").read_bytes().startswith(b"\x89PNG")
    capsys.readouterr()
    assert main(["solve", "two-arm", "--plot", "c.txt"]) == 2 and not capsys.readouterr().out
