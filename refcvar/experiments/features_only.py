"""What a learner may not do where it sees only features: tell states apart by their numbers."""

from collections.abc import Mapping
from typing import Any

from dp.errors import InputError
from dp.model import Model
from refcvar.learners import ALGORITHMS
from refcvar.learners.features import Custom, Indicators, features_from
from refcvar.simulators.base import Simulator
from refcvar.simulators.observed import ObservedModel, has_jitter


def shows_features_only(problem: Model | Simulator | None) -> bool:
    return isinstance(problem, ObservedModel) or (isinstance(problem, Simulator) and problem.features_only)


def can_run(problem: Model | Simulator, algorithm: str) -> bool:
    return not (ALGORITHMS[algorithm].tabular and shows_features_only(problem))


def check_reads_no_states(problem: Model | Simulator, algorithm: str, settings: Mapping[str, Any]) -> None:
    if not can_run(problem, algorithm):
        raise InputError(
            f"{algorithm} keeps a table of states, and this problem shows only features; choose another algorithm"
        )
    if not shows_features_only(problem) or settings.get("features") is None:
        return
    features = features_from(settings["features"])
    # A function is given the observation, which on a model is the state's number unless there is jitter.
    numbered = not has_jitter(problem) and problem.states is not None
    if isinstance(features, Indicators) or (
        isinstance(features, Custom) and (numbered or not callable(features.source))
    ):
        raise InputError(
            f"{features} features read the state's number, and this problem shows only features; "
            "use radial or fourier features, or give your own to refcvar.observed"
        )
