"""PRISM and DRN files, against Storm's own values."""

import json
import sys
from fractions import Fraction

import pytest

from refcvar import InputError, load, solve
from refcvar.cli import main

stormpy = pytest.importorskip("stormpy")

JOB = """mdp
const int N;
module job
  x : [0..N] init 0;
  worn : bool init false;
  [slow] x<N -> (x'=x+1);
  [fast] x<N -> 0.1:(x'=x+1)&(worn'=true) + 0.9:(x'=min(N,x+2));
  [fast] x=1 -> 1/3:(x'=2) + 2/3:(x'=N);
  [] x=0 -> (x'=1)&(worn'=true);
endmodule
label "done" = x=N;
rewards "time" [slow] true : 2; [fast] true : 0.7; worn : 1/3; endrewards
rewards "energy" [fast] true : 5; endrewards
"""
CHAIN = """dtmc
module chain
  x : [0..1] init 0;
  [go] x=0 -> 0.5:(x'=0) + 0.5:(x'=1);
endmodule
rewards [go] true : 1; endrewards
"""
CRASH = """mdp
module drive
  s : [0..2];
  [] s=0 -> 0.9:(s'=1) + 0.1:(s'=2);
endmodule
label "done" = s=1;
rewards [] true : 2; s=1 : 7; s=2 : 100; endrewards
"""
OPTIONS = {"cost": "time", "target": "done", "constants": {"N": 4}}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "job.nm").write_text(text)
        return tmp_path / "job.nm"

    return write


@pytest.mark.parametrize("as_drn", [False, True])
@pytest.mark.parametrize(("kind", "best"), [("cost", "min"), ("reward", "max")])
def test_values_agree_with_storm(write, as_drn, kind, best):
    # Storm pays a deadlock nothing, so it is given the loop that PRISM adds.
    looped = write(JOB.replace("endmodule", "[] x=N -> true; endmodule"))
    program = stormpy.instantiate_constants(stormpy.parse_prism_program(looped), "N=4")[0]
    path, constants = write(JOB), {"constants": "N=4"}
    built = stormpy.build_model[stormpy.Rational](program, options=stormpy.BuilderOptions(build_full=True))
    if as_drn:
        path, constants = path.with_suffix(".drn"), {}
        stormpy.io.export_to_drn(built, str(path))
    for query, options in (('F "done"', {"target": "done"}), ("C<=6", {"horizon": 6})):
        result = stormpy.model_checking(built, stormpy.parse_property(f'R{{"time"}}{best}=? [{query}]'))
        value = Fraction(str(result.get_value(built.initial_states[0])))
        model = load(path, **{kind: "time"}, **options, **constants)
        assert solve(model).mean == pytest.approx(float(value), rel=1e-12)
        assert {"slow", "fast", "fast#2"} <= set(model.actions)
        assert Fraction(1, 3) in {outcome.probability for outcome in model.outcomes()}


def test_labels_and_exact_numbers_are_kept(write):
    model = load(write(JOB), constraint_cost="energy", **OPTIONS)
    worn, fast = model.state_index("worn=true,x=1"), model.action_index("fast")
    paid = {(o.objective, o.constraint) for o in model.outcomes() if (o.state, o.action) == (worn, fast)}
    assert paid == {(Fraction(7, 10) + Fraction(1, 3), 5)}


@pytest.mark.parametrize("kind", ["mdp", "dtmc"])
def test_a_deadlock_pays_its_state_reward_and_no_action_reward(write, kind):
    path = write(CRASH.replace("mdp", kind))
    assert solve(load(path, cost="", target="done", horizon=4)).mean == pytest.approx(2 + 0.1 * 3 * 100)
    assert solve(load(path, cost="", horizon=4)).mean == pytest.approx(2 + 0.1 * 3 * 100 + 0.9 * 3 * 7)


def test_a_dead_end_is_not_an_arrival(write):
    model = load(write(CRASH.replace("s=2 : 100;", "")), cost="", target="done", horizon=4)
    assert "ends in 's=1'," in model.describe()
    assert (model.ends.sum(), model.true_ends.sum()) == (2, 1)


def test_a_guarded_division_is_read(write):
    assert solve(load(write(CHAIN.replace("true : 1", "true : x=0 ? 1 : 2/x")), cost="", horizon=2)).mean == 1.5


def test_json_output_holds_nothing_from_storm(write, capfd):
    assert main(["solve", str(write(CHAIN)), "--cost", "", "--horizon", "3", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["mean"] == 1 + 1 / 2 + 1 / 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (JOB, {"constants": "N=4"}, r"`cost=` .* \('energy', 'time'\)"),
        (JOB, OPTIONS | {"cost": "money"}, "no reward structure 'money'; choose from 'energy', 'time'"),
        (JOB, OPTIONS | {"target": "over"}, "no label 'over'.*'done'"),
        (JOB, {"cost": "time"}, "give `constants=` as N="),
        (JOB, OPTIONS | {"constants": "M=1"}, "Storm cannot read.*M"),
        (JOB, OPTIONS | {"size": 1}, "no option 'size'"),
        (JOB.replace("min(N,x+2)", "x+2"), OPTIONS, "Storm cannot read.*bounds"),
        (CHAIN.replace("true : 1", "true : 1/x"), {"cost": ""}, "divides by zero"),
        (CHAIN.replace("0.5:", "1/x:"), {"cost": ""}, "divides by zero"),
        (CRASH.replace("s=2 : 100;", ""), {"cost": "", "target": "done"}, "'s=2' never reaches the target"),
        ("mdp module", {}, "Storm cannot read"),
        (CHAIN.replace("dtmc", "ctmc"), {"cost": ""}, "model type CTMC"),
        (CHAIN.replace("endmodule", "[] x=0 -> (x'=1); endmodule"), {"cost": ""}, "averages their rewards"),
        (CHAIN.replace(" init 0", "") + "init true endinit", {"cost": ""}, "2 initial states"),
    ],
)
def test_a_mistake_gets_one_line_and_no_log(write, capfd, text, options, message):
    with pytest.raises(InputError, match=message) as error:
        load(write(text), **options)
    assert "\n" not in str(error.value)
    assert capfd.readouterr().out == ""


def test_a_missing_stormpy_names_the_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "stormpy", None)
    with pytest.raises(InputError, match=r"refcvar\[storm\]"):
        load(write(JOB), **OPTIONS)


def test_a_certificate_is_checked_against_a_prism_file(write, tmp_path):
    model, proof = str(write(JOB)), str(tmp_path / "proof.json")
    chosen = ["--target", "done", "--constants", "N=4", "--cost"]
    assert main(["solve", model, *chosen, "time", "--certificate", proof]) == 0
    assert [main(["verify", proof, "--model", model, *chosen, cost]) for cost in ("time", "energy")] == [0, 1]
