import runpy
from pathlib import Path

import pytest

pytest.importorskip("stable_baselines3")


def test_ppo_improves_the_mean_and_breaks_the_bound():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "sb3_agent.py"))
    before, after = example["before"], example["after"]
    assert after.method == "exact"
    assert after.gap < min(before.gap, 0)
    assert after.feasible is False
