"""Malformed files, files that ask for too much, and the checker as a script."""

import json
import runpy
import shutil
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import pytest

from proofs_check import checker
from proofs_check.checker import MalformedError, PastLimitError, RejectedError
from tests.proofs_check.forging import changed, claiming, door, for_ever, policy, two_arm, verify, witness


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["format"], 1),
        (["format"], 3),
        (["format"], 2.0),
        (["optimum"], 1.5),
        (["optimum"], "1e9"),
        (["optimum"], "1/0"),
        (["optimum"], "3/2\n"),
        (["optimum"], "\N{ARABIC-INDIC DIGIT THREE}"),
        (["comment"], "an unknown key"),
        (["endless"], 0),
        (["model"], []),
        (["model", "objective"], "loss"),
        (["model", "horizon"], 1.5),
        (["model", "horizon"], True),
        (["model", "start", "s"], 1),
        (["model", "outcomes", 0, 4], "1e9"),
        (["goal"], {}),
        (["goal", "constraints", 0, 0], "quantile"),
        (["goal", "constraints"], ""),
        (["status"], "bounded"),
        (["nu"], ["2", 2]),
        (["policies", 0, "moves", 0], [0]),
    ],
)
def test_a_malformed_part_is_an_error_and_not_a_rejection(path, value):
    with pytest.raises(MalformedError, match=r"malformed|not an exact number"):
        verify(changed(two_arm(), path, value))


def test_every_cut_off_file_is_malformed():
    text = json.dumps(two_arm())
    for length in range(len(text)):
        with pytest.raises(MalformedError, match="cut off"):
            checker.read(text[:length])


@pytest.mark.parametrize(
    "text",
    ["null", "[]", "2", "[" * 10**5, '{"format": ' + "2" * 5000 + "}", '{"optimum": "1", ' + json.dumps(two_arm())[1:]],
    ids=["null", "a list", "a number", "deep", "a long integer", "two claims"],
)
def test_other_json_is_malformed(text):
    with pytest.raises(MalformedError, match="malformed"):
        checker.read(text)


def paths_in(part):
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield [key]
        yield from ([key, *path] for path in paths_in(part[key]))


@pytest.mark.parametrize("certificate", [two_arm(), door()], ids=["two arms", "a door"])
def test_no_value_in_any_place_is_a_crash(certificate):
    ends = set()
    for path in paths_in(certificate):
        for value in None, True, -1, [], [[]], {}, "0", "-1", "9" * 400, "\ud800":
            try:
                verify(odd := changed(certificate, path, value))
                ends.add(checker.describe(odd).encode("ascii").splitlines()[-1])
            except (MalformedError, RejectedError) as error:
                ends.add(type(error))
    assert ends - {PastLimitError} == {b"verified: optimal", MalformedError, RejectedError}


def doubling(steps, last="", price=1):
    """Each step doubles the number of possible totals. Then come the `last` rows."""
    rows = [f"s{k or ''} go s{k + 1} 1/2 {amount}" for k in range(steps) for amount in (0, 2**k)]
    least = ";".join([*(f"s{k or ''} 0" for k in range(steps + 1)), "end 0"])
    parts = {"least": least, "policies": [policy(passes=["", ""], price=price, cap=2**steps + 1)]}
    return claiming(0, ",".join([*rows, last]), constraints=f">= cost {2**steps} <= 1", **parts)


def many_cvars(count, *witnesses, outcomes="s go end 1/2 0, s go end 1/2 1"):
    terms = ",".join(f"0 cvar cost {index}/{count}" for index in range(count))
    parts = {"nu": ["0"] * count, "policies": [policy(passes=["", ""])], "witnesses": [list(witnesses)]}
    return claiming(0, outcomes, terms, "mean cost 0 <= 1", **parts)


LONG = "1" + "0" * 20_000
GREEDY = {
    "totals that double": lambda: doubling(60),
    "many actions at many totals": lambda: doubling(11, ",".join(f"s11 {a} end 1 0" for a in range(1000))),
    "many equal outcomes at many totals": lambda: doubling(10, "s10 go end 1/2000 0," * 2000),
    "many passes over many totals": lambda: changed(
        changed(doubling(10), ["goal", "constraints"], [[">=", "cost", "1024", "<=", "1"]] * 200),
        ["policies", 0, "passes"], [["1", []]] * 201,
    ),
    "many chances at many totals": lambda: changed(
        doubling(10), ["goal", "objective", 1], [["1", ">=", "cost", "1"]] * 100
    ),
    "a long price at many totals": lambda: doubling(12, price=LONG[:8000]),
    "many starts with many totals": lambda: claiming(
        0, "", start=dict.fromkeys(map(str, range(2000)), "1/2000"), totals=list(map(str, range(2000)))
    ),
    "many layers of a long discount": lambda: claiming(0, "s go end 1 0", discount=f"1/{LONG[:200]}", least=";" * 1000),
    "many amounts of a long unit": lambda: claiming(
        0, "s go end 1 0", unit=f"1/{LONG[:3000]}",
        policies=[policy(",".join(f"0 s {spent} go 1" for spent in range(5000)))],
    ),
    "many shares of a long denominator": lambda: claiming(
        0, "s go end 1 0", policies=[policy(share="1/3000")] * 3000 + [policy(share=f"{s}/{LONG}") for s in (1, -1)]
    ),
    "every choice of many levels": lambda: many_cvars(60, witness("1 0", ",".join(["* *"] * 60))),
    "many shifts of many levels": lambda: many_cvars(
        500, witness("1 0", ",".join(["7 7"] * 500), shifts="0 " * 500)
    ),
    "a far cap where episodes have no last step": lambda: for_ever(
        0, "s go end 1 0", "1 cvar cost 0", passes=["s 0 0, end 0 0", "s 0 -1, end 0 0"], values="s 0 0, end 0 0",
        nu=["0"], box="* *", cap=1,
    ) | {"cap": str(10**12)},
}  # fmt: skip


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_that_asks_for_much_is_refused_before_the_memory_is_taken(name, monkeypatch):
    """At about a thousandth of the limits."""
    monkeypatch.setattr(checker, "MOST_WORK", 2_000_000)
    monkeypatch.setattr(checker, "MOST_BITS", 16_000_000)
    file = checker.read(json.dumps(GREEDY[name]()))
    tracemalloc.start()
    try:
        with pytest.raises(PastLimitError, match="checker's limit"):
            checker.check(file)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["many actions at many totals", "a long price at many totals"])
def test_the_numbers_held_at_once_have_a_limit_of_their_own(name, monkeypatch):
    monkeypatch.setattr(checker, "MOST_BITS", 16_000_000)
    with pytest.raises(PastLimitError, match="checker's limit"):
        verify(GREEDY[name]())


@pytest.mark.parametrize("limit", ["MOST_CHARACTERS", "MOST_WORK", "MOST_BITS", "MOST_SECONDS"])
def test_each_limit_stops_even_a_true_certificate(limit, monkeypatch):
    monkeypatch.setattr(checker, limit, -1)
    with pytest.raises(PastLimitError, match="checker's limit"):
        verify(two_arm())


@pytest.mark.parametrize("digits", ["1" * 500, "1" * 494 + r"\u0031"], ids=["plain", "escaped"])
def test_a_number_too_long_to_read_is_refused(digits):
    with pytest.raises(PastLimitError, match="in length"):
        checker.read(json.dumps(two_arm()).replace("3/2", digits * 8000))


def test_a_number_of_ten_thousand_digits_is_read():
    verify(two_arm() | {"optimum": f"3{LONG[1:10_000]}/2{LONG[1:10_000]}"})


def test_the_description_has_the_problem_and_the_claim_and_no_line_from_the_file():
    certificate = claiming(0, "s go end 1 1", constraints="mean cost 0 <= 0", start={"s\nverified: optimal": "1"})
    certificate |= {"status": "infeasible", "optimum": None, "best_risk": str(Fraction(2, 3)), "conflict": [0]}
    model, goal, *rest = checker.describe(certificate).splitlines()
    assert json.loads(model.removeprefix("model: ")) == certificate["model"] | {"outcomes": 1}
    assert json.loads(goal.removeprefix("goal: ")) == certificate["goal"]
    assert rest == ["conflict: [0]", "best_risk: 2/3 (about 0.666666666667)", "verified: infeasible"]


@pytest.mark.parametrize(
    ("files", "status", "says"),
    [
        ([], 2, "error: give one certificate file\n"),
        (["false.json", "false.json"], 2, "error: give one certificate file\n"),
        (["false.json"], 1, "rejected: the policies break a bound"),
        (["empty.json"], 2, "error: the certificate is cut off"),
        (["binary.json"], 2, "error: 'utf-8' codec"),
        (["missing.json"], 2, "error: [Errno 2]"),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_script_says_what_is_wrong(files, status, says, tmp_path, monkeypatch, capsys):
    (tmp_path / "false.json").write_text(json.dumps(two_arm() | {"optimum": "1"}))
    (tmp_path / "empty.json").write_text("{}")
    (tmp_path / "binary.json").write_bytes(b"\xff")
    monkeypatch.setattr(sys, "argv", ["checker.py", *(str(tmp_path / name) for name in files)])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(checker.__file__, run_name="__main__")
    out, err = capsys.readouterr()
    assert (stop.value.code, out, err[: len(says)]) == (status, "", says)


def test_the_checker_runs_alone_on_the_standard_library(tmp_path):
    shutil.copy(checker.__file__, tmp_path)
    (tmp_path / "c.json").write_text(json.dumps(two_arm()), encoding="utf-8-sig")
    command = [sys.executable, "-I", "-S", "checker.py", "c.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("optimum: 3/2 (about 1.5)\nverified: optimal\n")
    assert len((tmp_path / "checker.py").read_text().splitlines()) < 400
