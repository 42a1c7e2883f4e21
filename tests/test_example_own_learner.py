import joblib
import pytest

pytest.importorskip("torch")
pytest.importorskip("gymnasium")
from examples import own_learner as example


def test_the_learner_improves_beside_the_papers_and_the_files_are_written(tmp_path):
    with joblib.parallel_config(n_jobs=1):
        comparison = example.main(steps=40_000, folder=tmp_path)
    assert [len(comparison[name].results) for name in ("reinforce", "pg-cvar", "ac-cvar")] == [3, 3, 3]
    for result in comparison["reinforce"].results:
        assert result.curve[-1].risk < result.curve[0].risk
    assert any(file.read_bytes().startswith(b"%PDF") for file in tmp_path.glob("*.pdf"))
    assert any("reinforce" in file.read_text() for file in tmp_path.glob("*.tex"))
