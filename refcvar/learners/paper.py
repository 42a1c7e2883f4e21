"""The sizes of the paper's two case studies (section 6). The default features already have its counts."""

from typing import Any, NamedTuple

from dp.errors import InputError
from refcvar.learners import ALGORITHMS


class Study(NamedTuple):
    """`batch` and `theta_max` are the paper's. It gives no budgets or step sizes, so those of Algorithm 1 are ours."""

    batch: int
    theta_max: int
    steps: int
    theta_step: float


STUDIES = {
    "stopping": Study(batch=500_000, theta_max=20, steps=2_000_000_000, theta_step=0.6),
    "ads": Study(batch=1_000_000, theta_max=60, steps=4_000_000_000, theta_step=1.0),
}


def paper_sizes(problem_name: str, algorithm: str) -> dict[str, Any]:
    """Keyword arguments for `learn`, `steps` included."""
    if problem_name not in STUDIES:
        raise InputError(
            f"the paper has no sizes for {problem_name!r}; use {' or '.join(STUDIES)}, or leave out `paper=`"
        )
    chosen, study = ALGORITHMS[algorithm], STUDIES[problem_name]
    if hasattr(chosen.settings, "batch"):
        return study._asdict() | {"patience": study.steps // 20}
    return {"steps": chosen.steps, "theta_max": study.theta_max}
