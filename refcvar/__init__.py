"""The correctness oracle for CVaR- and chance-constrained reinforcement learning."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from refcvar.version import __version__ as __version__


def _require_ours(package: str) -> None:
    """Python looks beside the user's script first, where `dp.py` is a likely name."""
    spec, home = importlib.util.find_spec(package), Path(__file__).resolve().parents[1]
    found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if found and Path(found).resolve() != home / package / "__init__.py":
        raise ImportError(f"{found} hides the package {package!r} that refcvar installs and needs; rename yours")


_require_ours("dp")
_require_ours("proofs_check")

# Names load on first use, so that the command line starts without numpy or numba.
_HOMES = {
    "dp.build": ("from_outcomes",),
    "dp.errors": ("InputError", "TooLargeError"),
    "dp.evaluate": ("Evaluation",),
    "dp.frontier": ("Frontier", "frontier"),
    "dp.goals": ("BestCVaR", "CVaR", "Chance", "Neutral"),
    "dp.gradients": ("Lagrangian", "lagrangian_gradient", "softmax_gradient", "softmax_policy"),
    "dp.law": ("Law",),
    "dp.model": ("Model",),
    "dp.policy": ("FunctionPolicy", "MemoryPolicy", "Policy", "StatePolicy"),
    "dp.solution": ("Solution",),
    "dp.solve": ("solve",),
    "proofs_check.checker": ("RejectedError",),
    "refcvar.agents": ("Agent",),
    "refcvar.averaging": ("averaged_policy",),
    "refcvar.certificates": ("certify",),
    "refcvar.verification": ("verify",),
    "refcvar.comparison": ("Comparison", "compare"),
    "refcvar.estimation": ("Estimate", "estimate"),
    "refcvar.evaluation": ("evaluate",),
    "refcvar.gradient_check.check": ("check_gradient",),
    "refcvar.gradient_check.episodes": ("Episodes",),
    "refcvar.gradient_check.result": ("GradientCheck",),
    "refcvar.grading": ("Grade", "grade"),
    "refcvar.gym.exporting": ("to_gym",),
    "refcvar.gym.simulator": ("GymSimulator",),
    "refcvar.gym.tables": ("from_gym",),
    "refcvar.learners.features": ("Fourier", "RadialBasis"),
    "refcvar.learners.run": ("Run",),
    "refcvar.learners.schedules": ("Schedule",),
    "refcvar.learning": ("learn",),
    "refcvar.loading": ("load",),
    "refcvar.readers.arrays": ("from_arrays",),
    "refcvar.readers.frame": ("from_frame",),
    "refcvar.readers.function": ("from_function",),
    "refcvar.readers.policy_csv": ("load_policy",),
    "refcvar.saving": ("save_policy",),
    "refcvar.scoreboard": ("Scoreboard", "scores"),
    "refcvar.scoring": ("Score", "Yardstick", "score"),
    "refcvar.simulators.base": ("Simulator", "Step"),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'refcvar' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
