"""A data frame reads as its CSV does."""

import pytest

from refcvar import InputError, from_frame, load

COLUMNS = {
    "State": [1, 1, 2],
    "action": ["a", "a", "b"],
    "next state": [2.0, 3.0, 3.0],
    "probability": [0.1, 0.9, 1],
    "reward": [0.7, 2, 3],
}


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "str"])
def test_a_frame_gives_the_model_of_its_file(tmp_path, dtype):
    frame = pytest.importorskip("pandas").DataFrame(COLUMNS).astype({"probability": dtype, "reward": dtype})
    path = tmp_path / "model.csv"
    path.write_text("state,action,next_state,probability,reward\n1,a,2,0.1,0.7\n1,a,3,0.9,2\n2,b,3,1,3\n")
    assert from_frame(frame.reindex([0, 9, 1, 2])).fingerprint == load(path).fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": [1, float("nan"), 1]}, "row 1: reward is NaN"),
        ({"action": ["a", "a", None]}, "row 2: action is NaN or missing"),
        ({"reward": [1, "ten", 1]}, "row 1: reward is 'ten'"),
        ({"reward": [1]}, "differ in shape"),
        ({"Reward": [1, 1, 1]}, "both give reward"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        from_frame(COLUMNS | change)


def test_something_without_columns_is_refused():
    with pytest.raises(InputError, match="has no column state"):
        from_frame([1, 2])
