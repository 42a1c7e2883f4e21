"""The sizes of the paper's two case studies (section 6)."""

from typing import Any

from dp.errors import InputError
from refcvar.learners import ALGORITHMS

BATCH = {"stopping": 500_000, "ads": 1_000_000}
THETA_MAX = {"stopping": 20, "ads": 60}
LAM_MAX = 5000
_STEPS_PER_BATCH_EPISODE = 2000


def paper_sizes(problem_name: str, algorithm: str) -> dict[str, Any]:
    """Keyword arguments for `learn`, `steps` included."""
    if problem_name not in BATCH:
        raise InputError(f"the paper has no sizes for {problem_name!r}; use {' or '.join(BATCH)}, or leave out --paper")
    chosen, batch = ALGORITHMS[algorithm], BATCH[problem_name]
    sizes = {"steps": chosen.steps, "theta_max": THETA_MAX[problem_name], "lam_max": LAM_MAX}
    if hasattr(chosen.settings, "batch"):
        sizes |= {"batch": batch, "steps": _STEPS_PER_BATCH_EPISODE * batch}
    return sizes
