"""A file that is not a model is refused as what it is."""

import pytest

from refcvar import InputError, load, solve

TABLE = "state,action,next_state,probability,cost\nstart,go,end,1,2\n"


@pytest.mark.parametrize("options", [{}, {"cost": "time", "target": "done"}])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("job.pctl", 'Rmin=? [ F "done" ]', "file of properties"),
        ("job.PROPS", 'Rmin=? [ F "done" ]', "file of properties"),
        ("queue.sm", "ctmc module m endmodule", "model type CTMC"),
        ("queue.ma", "ma module m endmodule", "Markov automaton"),
        ("tiger.pomdp", "discount: 0.95", "a POMDP"),
        ("job.tra", "2 2\n0 1 1\n1 1 1\n", "explicit PRISM export"),
        ("book.xlsx", b"PK\x03\x04\xff\x00", "a spreadsheet"),
        ("model.json", '{"states": [1, 2], "actions": []}', "a JSON file"),
        ("job.txt", "mdp module m x:[0..1]; endmodule", r"looks like a PRISM model; end its name in \.prism"),
        ("job.xyz", "hello", r"unknown extension \.xyz"),
    ],
)
def test_it_is_named(write_model, name, content, message, options):
    with pytest.raises(InputError, match=message):
        load(write_model(content, name), **options)


@pytest.mark.parametrize("name", ["table", "table.txt", "table.xls", "table.json", "table.v2"])
def test_a_table_is_a_table_under_any_name(write_model, name):
    assert solve(load(write_model(TABLE, name))).mean == 2
    with pytest.raises(InputError, match=r"sums to 0\.5"):
        load(write_model(TABLE.replace(",1,", ",0.5,"), name))
