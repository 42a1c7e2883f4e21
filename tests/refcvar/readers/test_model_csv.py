"""The model CSV: what each spelling means, and what each mistake is told."""

import re
from fractions import Fraction

import pytest

from dp.errors import InputError, TooLargeError
from refcvar.readers import sheet
from refcvar.readers.loading import load

HEADER = "state,action,next_state,probability,cost\n"
PLAIN = HEADER + "s,safe,end,1,2.5\ns,risky,end,0.9,-1\ns,risky,end,0.1,10\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "model.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " | "),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("2.5", '"2,5"').replace("0.9", "90%").replace("0.1", "1/10").replace("-", "\N{MINUS SIGN}"),
        "My model\n\n" + PLAIN.replace("\n", "\n,,,,\n\n"),
        PLAIN.replace(HEADER, "State,ACTION,Next State,Probability,Cost,Notes\n"),
        PLAIN.replace(HEADER, "idstatefrom,idaction,idstateto,probability,cost\n"),
        PLAIN + "s,risky,end,0,99\nend,stay,end,1,0\n",
    ],
)
def test_every_spelling_gives_the_same_model(read, text):
    model = read(text)
    rows = [
        (model.states[o.state], model.actions[o.action], model.states[o.next_state], o.probability, o.objective)
        for o in model.outcomes()
    ]
    assert rows == [
        ("s", "safe", "end", 1, Fraction(5, 2)),
        ("s", "risky", "end", Fraction(9, 10), -1),
        ("s", "risky", "end", Fraction(1, 10), 10),
    ]


@pytest.mark.parametrize(
    ("columns", "cells", "objective", "constraint"),
    [
        ("cost", "1", (1, 1), (1, 1)),
        ("reward", "1", (-1, 1), (-1, 1)),
        ("cost,reward", "1,2", (-1, 2), (1, 1)),
        ("cost,constraint_cost", "1,2", (1, 1), (1, 2)),
        ("reward,cost,constraint_cost", "1,2,3", (-1, 1), (1, 3)),
    ],
)
def test_the_columns_choose_the_objective_and_the_constraint(read, columns, cells, objective, constraint):
    model = read(f"state,action,next_state,probability,{columns}\ns,a,end,1,{cells}\n")
    (outcome,) = model.outcomes()
    assert (model.objective_sign, outcome.objective) == objective
    assert (model.constraint_sign, outcome.constraint) == constraint


def test_rounded_probabilities_are_normalised(read):
    model = read(HEADER + "s,a,end,0.333333,1\n" * 3)
    assert [outcome.probability for outcome in model.outcomes()] == [Fraction(1, 3)] * 3


def test_labels_stay_text(read):
    assert read(HEADER + '01,a,1,1,1\n1,a,NA,1,1\nNA,a,"é, b",1,1\n').states == ("01", "1", "NA", "é, b")


def test_an_absorbing_state_that_pays_does_not_end_the_episode(read):
    assert read(HEADER + "s,a,t,1,1\nt,a,t,1,1\n", horizon=7).longest_episode == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no column state, action, next_state, probability"),
        (HEADER, "a header but no rows"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN.replace("probability", "p"), "has no column probability;"),
        (PLAIN.replace("cost", "price"), "no cost or reward column"),
        (PLAIN.replace("cost", "cost,Cost"), "'cost' and 'Cost' both give cost"),
        (HEADER.replace("cost", "cost,idoutcome") + "s,a,t,1,1,0\ns,a,t,1,1,1\n", "idoutcome"),
        (HEADER.replace("cost", "cost,notes") + 's,a,t,1,1,"open\ns,b,t,1,0,\n', "unclosed quote"),
        (HEADER.replace("cost", "cost,notes") + "s,b,t,1,0,\ns,a,t,1,1,5,\n", "row 3: 7 cells under 6 headings"),
        (HEADER + "s,a,t,1,1,5\n", "row 2: 6 cells under 5 headings"),
        (HEADER + "\ns,,t,1,1\n", "row 3: action is empty"),
        (HEADER + "s,a,t,1\n", "row 2: cost is empty"),
        (HEADER + "s,a,t,1,ten\n", "row 2: cost is 'ten'"),
        (HEADER + "s,a,t,1,nan\n", "row 2: cost is 'nan'"),
        (HEADER + "s,a,t,1,1e999999999\n", "row 2: cost is '1e999999999'"),
        (HEADER + "s,a,t,1,1/0\n", "row 2: cost is '1/0'"),
        (HEADER + 's,a,t,1,"1,250"\n', "a decimal or thousands"),
        (HEADER.replace(",", ";") + "s;a;t;0,5;1.250\ns;a;t;0,5;1\n", "a decimal or thousands"),
        (HEADER + "s,a,t,0.9,1\n", "state 's', action 'a': the probability column sums to 0.9"),
        (HEADER + "s,a,t,-0.5,1\ns,a,t,1.5,1\n", "a probability is -0.5"),
        (HEADER + "s,a,s,1,1\n", "has a cycle"),
        (HEADER + "s,a,s,1,0\n", "ends the episode at once"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(read, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(text)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "x"}, "no state 'x'"),
        ({"start": {"s": 0.5}}, "start probabilities sum to 0.5"),
        ({"horizon": 1.5}, "horizon is 1.5"),
        ({"discount": 0}, "discount is 0"),
        ({"up_factor": 2}, "a CSV file has no parameter"),
    ],
)
def test_a_bad_option_is_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read(PLAIN, **options)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        load(tmp_path)


def test_a_file_past_the_size_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", 10)
    with pytest.raises(TooLargeError, match="size limit"):
        read(PLAIN)


@pytest.mark.parametrize(
    ("state", "typed"), [("low", "Low"), ("bay 1", "bay1"), ("1", "01"), ("on", "on."), ("é", "e")]
)
def test_a_next_state_that_is_nearly_a_state_is_refused(read, state, typed):
    with pytest.raises(InputError, match=f"row 2: next_state '{typed}' has no rows but looks like the state '{state}'"):
        read(HEADER + f"s,a,{typed},1,1\n{state},a,end,1,1\n")


def test_labels_that_look_alike_stay_apart_when_both_have_rows(read):
    assert read(HEADER + "a,go,A,1,1\nA,go,end,1,1\n").longest_episode == 2


def test_the_description_names_the_end_states(read):
    assert "ends in 'end', 'edn'," in read(HEADER + "s,a,end,1,1\ns,b,edn,1,1\n").describe()
    assert "'2' and 2 more," in read(HEADER + "".join(f"s,{n},{n},1,1\n" for n in range(5))).describe()


@pytest.mark.parametrize(("odd_one", "unit"), [("0.5", Fraction(1, 2)), ("1e-20", None)])
def test_one_row_of_a_long_column_can_decide_its_unit(read, odd_one, unit):
    costs = [1, odd_one, *range(5000)]
    counted = read(HEADER + "".join(f"s,{n},end,1,{cost}\n" for n, cost in enumerate(costs))).cost.units
    assert (counted and counted.unit) == unit


@pytest.mark.parametrize(
    ("objective", "heading", "meant"),
    [
        *(("cost", heading, "constraint_cost") for heading in ("Constraint costs", "contraint_cost", "constraint")),
        *(("reward", heading, "cost") for heading in ("costs", "cots", "cst", "Cost (EUR)")),
        *(("cost", heading, "reward") for heading in ("rewards", "rewrad", "reword")),
    ],
)
def test_a_heading_that_is_nearly_a_missing_one_is_refused(read, objective, heading, meant):
    with pytest.raises(InputError, match=re.escape(f"no column {meant}, but has '{heading}'")):
        read(f"state,action,next_state,probability,{objective},{heading}\ns,a,end,1,1,2\n")


def test_a_mistyped_required_heading_is_named(read):
    with pytest.raises(InputError, match="no column probability, but has 'probabilty'"):
        read(PLAIN.replace("probability", "probabilty"))


@pytest.mark.parametrize(
    "heading", ["fuel_cost", "cost2", "lost", "host", "const", "count", "contract_cost", "constraint_note", "rewards"]
)
def test_another_column_is_only_listed(read, heading):
    model = read(f",state,action,next_state,probability,reward,{heading}\n1,s,a,end,1,1,2\n")
    assert model.unused_columns == (heading,)
    assert model.describe().endswith(f"; other totals '{heading}'")


def test_a_cost_that_plays_no_part_is_listed(read):
    assert read(HEADER.replace("cost", "reward,Cost,constraint_cost") + "s,a,t,1,1,2,3\n").unused_columns == ("Cost",)


def test_states_that_cannot_be_reached_are_listed(read):
    text = HEADER + "s,a,end,1,1\nt,a,u,1,1\n"
    assert read(text).unreachable_states == ("t", "u")
    assert read(text, start="t").describe().endswith("; cannot reach 's', 'end'")
