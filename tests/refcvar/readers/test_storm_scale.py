"""Large files: labels on demand, the limit, progress and Ctrl-C."""

import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dp.model.valuations import Valuations
from refcvar import BestCVaR, InputError, TooLargeError, evaluate, load, load_policy, save_policy, solve
from refcvar.report.records import solution_record

pytest.importorskip("stormpy")

GRID = """const int N;
module m
  x : [-5..N] init -5; y : [0..N];
  [east] x<N -> 0.9:(x'=x+1) + 0.1:(y'=min(y+1,N));
  [north] y<N -> (y'=y+1);
endmodule
rewards [east] true : 1; [north] true : 2; endrewards
"""
ENDLESS = "module m x:int init 0; [] true -> (x'=x+1); endmodule"


@pytest.fixture
def grid(write_model):
    return load(write_model(GRID), cost="", constants="N=140", target="x=N | y=N", horizon=4)


values = st.sampled_from([-(2**63), -11, -1, 0, 1, 2, 10, 100, 2**63 - 1])


@settings(deadline=None)
@given(st.lists(st.tuples(values, st.booleans(), values), min_size=1, unique=True), st.sampled_from(["x", "é", "x'"]))
def test_valuations_act_as_the_tuple_of_their_labels(rows, name):
    lazy = Valuations(dict(zip((name, "B", "a1"), map(np.array, zip(*rows, strict=True)), strict=True)))
    labels = tuple(f"B={str(b).lower()},a1={a},{name}={x}" for x, b, a in rows)
    assert lazy == labels and labels == lazy and hash(lazy) == hash(labels) and lazy != (*labels[:-1], "other")
    assert (lazy[-1], lazy[1::2], lazy.index(labels[-1])) == (labels[-1], labels[1::2], len(rows) - 1)
    assert f"B=true,a1=3,{name}=0" not in lazy
    assert b"".join(lazy.listed(lazy.sorted_order)).decode() == ascii(sorted(labels))[1:-1]


def test_many_variables_sort_as_their_labels():
    table = np.random.default_rng(0).integers(0, 12, (40, 300))
    table[:30] = table[:30, np.arange(300) % 20]  # Ties, for the last variables to break.
    lazy = Valuations({f"v{place:02}": values for place, values in enumerate(table)})
    assert [lazy[state] for state in lazy.sorted_order] == sorted(lazy)


def test_lazy_labels_change_no_fingerprint(grid):
    plain = dataclasses.replace(grid, states=tuple(grid.states))
    assert isinstance(grid.states, Valuations)
    assert set(plain.states) == {f"x={x},y={y}" for x in range(-5, 141) for y in range(141)}
    for shown in (lambda m: m.fingerprint, lambda m: m.ordered_fingerprint, lambda m: m.describe()):
        assert shown(grid) == shown(plain)


def test_an_answer_does_not_list_the_labels(grid, monkeypatch):
    monkeypatch.setattr(Valuations, "__iter__", lambda self: pytest.fail("every label was made"))
    solution, copy = solve(grid.with_options(start="x=0,y=3")), pickle.loads(pickle.dumps(grid))
    assert solution_record(solution)["mean"] == pytest.approx(4)
    assert evaluate(copy, solution.policy).mean == pytest.approx(4)
    with pytest.raises(InputError, match="no state 'x=0'"):
        grid.state_index("x=0")


def test_a_policy_is_saved_by_its_labels(grid, tmp_path):
    save_policy(grid, solve(grid, BestCVaR(confidence=0.5)).policy, tmp_path / "policy.csv")
    assert '"x=-5,y=0"' in (tmp_path / "policy.csv").read_text()
    assert evaluate(grid, load_policy(grid, tmp_path / "policy.csv")).mean == pytest.approx(4)


def test_a_large_model_keeps_its_rationals(write_model):
    text = """module m x:[0..60000]; [go] x<60000 -> 1/(x+2):(x'=x+1) + 1-1/(x+2):true; endmodule
    rewards true : x/7; endrewards"""
    model = load(write_model(text), cost="", target="x=60000", horizon=2)
    onward = [(o.probability, o.objective) for o in model.outcomes() if o.next_state != o.state]
    assert onward == [(Fraction(1, x + 2), Fraction(x, 7)) for x in range(60000)]


def test_exploring_stops_at_the_limit(write_model):
    with pytest.raises(TooLargeError, match=r"over 1,000 states.*`max_states=`"):
        load(write_model(ENDLESS), cost="steps", horizon=3, max_states=1000)
    path = write_model(ENDLESS.replace("true", "x<999"))
    assert len(load(path, cost="steps", max_states=1000).states) == 1000


def test_the_stages_are_told(write_model):
    told = []
    load(write_model(GRID), cost="", constants="N=4", horizon=2, progress=told.append)
    assert "exploring" in told[0] and "50 states" in told[-1]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the child in /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_storm_ends_with_its_parent(write_model, tmp_path, stop):
    script = (
        "import refcvar, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "refcvar.load(sys.argv[1], cost='steps', max_states=1e8, progress=lambda stage: print(stage, flush=True))"
    )
    command, environment = [sys.executable, "-c", script, write_model(ENDLESS)], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as parent:
        assert b"exploring" in parent.stdout.readline()
        (storm,) = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        parent.send_signal(stop)
        assert parent.wait(5) == -stop
    deadline = time.monotonic() + 5
    while is_running(storm):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert stop == signal.SIGKILL or not list(tmp_path.glob("refcvar-*"))
