"""The correctness oracle for CVaR- and chance-constrained reinforcement learning."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from refcvar.gym.registration import register_with_gymnasium as _register_with_gymnasium
from refcvar.version import __version__ as __version__


def _require_ours(package: str) -> None:
    """Python looks beside the user's script first, where `dp.py` is a likely name."""
    spec, home = importlib.util.find_spec(package), Path(__file__).resolve().parents[1]
    found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if found and Path(found).resolve() != home / package / "__init__.py":
        raise ImportError(f"{found} hides the package {package!r} that refcvar installs and needs; rename yours")


_require_ours("dp")
_require_ours("proofs_check")
_register_with_gymnasium()

# Names load on first use, so that the command line starts without numpy or numba.
_HOMES = {
    "dp.model.build": ("from_outcomes",),
    "dp.errors": ("InputError", "NoObjectiveError", "TooLargeError"),
    "dp.evaluate": ("Evaluation",),
    "refcvar.report.frontier": ("Frontier", "frontier"),
    "refcvar.report.policy_figure": ("plot_policy",),
    "dp.goals": ("BestChance", "BestCVaR", "BestVaR", "Chance", "CVaR", "Mean", "MeanCVaR", "Neutral", "WeightedSum"),
    "dp.gradients": ("Lagrangian", "lagrangian_gradient", "softmax_gradient", "softmax_policy"),
    "dp.law": ("Law",),
    "dp.model": ("Model",),
    "dp.policy": ("FunctionPolicy", "MemoryPolicy", "Policy", "StatePolicy"),
    "dp.solution": ("Solution",),
    "dp.solve": ("solve",),
    "proofs_check.checker": ("RejectedError",),
    "refcvar.simulators.agents": ("Agent",),
    "refcvar.averaging": ("averaged_policy",),
    "refcvar.certificates.writing": ("certify",),
    "refcvar.certificates.verification": ("verify",),
    "refcvar.experiments.comparison": ("compare",),
    "refcvar.report.comparison": ("Comparison",),
    "refcvar.grading.estimation": ("Estimate", "estimate"),
    "refcvar.grading.evaluation": ("evaluate",),
    "refcvar.grading.gradients.check": ("check_gradient",),
    "refcvar.grading.gradients.episodes": ("Episodes",),
    "refcvar.grading.gradients.result": ("GradientCheck",),
    "refcvar.grading.grade": ("Grade", "grade"),
    "refcvar.gym.exporting": ("to_gym",),
    "refcvar.gym.simulator": ("GymSimulator",),
    "refcvar.gym.tables": ("from_gym",),
    "refcvar.learners.features": ("Fourier", "RadialBasis"),
    "refcvar.learners.run": ("BoundWarning", "Run"),
    "refcvar.learners.schedules": ("Schedule",),
    "refcvar.experiments.learning": ("learn",),
    "refcvar.readers.loading": ("load",),
    "refcvar.readers.arrays": ("from_arrays",),
    "refcvar.readers.frame": ("from_frame",),
    "refcvar.readers.function": ("from_function",),
    "refcvar.policies.controller": ("Controller",),
    "refcvar.policies.loading": ("load_policy",),
    "refcvar.policies.rules": ("rules",),
    "refcvar.policies.saving": ("save_policy",),
    "refcvar.experiments.scoreboard": ("scores",),
    "refcvar.report.scoreboard": ("Scoreboard",),
    "refcvar.grading.scoring": ("Score", "Yardstick", "score"),
    "refcvar.simulators.observed": ("observed",),
    "refcvar.simulators.base": ("Simulator", "Step"),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'refcvar' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(_HOME_OF[name]), name)
    return found


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
