"""Results as plain records, for JSON and CSV. A figure that does not apply is None."""

import json
import math
from typing import TYPE_CHECKING, Any

from dp.model import Model
from dp.programme import describe
from dp.solution import Solution
from dp.version import __version__

if TYPE_CHECKING:
    from refcvar.grading.measuring import Measurement
    from refcvar.gym.simulator import GymSimulator

Record = dict[str, Any]


def json_text(record: Record) -> str:
    return json.dumps(_finite(record), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    """JSON has no infinity. The record of a policy with such figures says that it `may_never_end`."""
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and math.isinf(value) else value


def ending_record(measured: "Measurement") -> Record:
    """What a shortest path adds to a policy's figures."""
    return {
        "may_never_end": measured.unending is not None,
        "why_never_end": measured.unending,
        "assuming": measured.assumption,
    }


def record_of(source: Any, *names: str) -> Record:
    return {name: getattr(source, name) for name in names}


def finite_ends(bounds: tuple[float, float]) -> list[float | None]:
    """An open end is None, since JSON has no infinity."""
    return [end if math.isfinite(end) else None for end in bounds]


def _model_record(model: "Model | GymSimulator") -> Record:
    return {"model": model.describe(), "fingerprint": model.fingerprint, "version": __version__}


def _optimum_record(best: Solution) -> Record:
    figures = record_of(
        best, "status", "mean", "risk", "lower", "upper", "best_risk", "nu", "lam", "route", "end_probability"
    )
    return (
        figures
        | record_of(best, "exact", "stopped_short", "best_risk_bounds")
        | {"goal": describe(best.model, best.goal)}
    )


def solution_record(best: Solution) -> Record:
    constraints = {"constraints": list(map(str, best.programme.constraints)), "conflict": best.conflict or None}
    figures = record_of(best, "value", "risks", "multipliers", "next_step") | constraints
    return _optimum_record(best) | figures | _model_record(best.model) | {"totals_fingerprint": best.totals_fingerprint}
