"""RunRecord runs as JSON files, each named by a hash of everything that decides its outcome."""

import dataclasses
import functools
import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from dp.model import Model
from dp.numerics.exact import Multiples, exact
from dp.version import __version__
from refcvar.files import check_writable, write_atomically
from refcvar.grading.measuring import Measurement
from refcvar.learners import ALGORITHMS
from refcvar.report.runs import CurvePoint, RunRecord, RunSummary, Trial
from refcvar.simulators.observed import ObservedModel

FORMAT = 3
# The solver is among them, since a learner may call it on its own estimate.
_LEARNING_CODE = tuple(Path(__file__).parents[2] / name for name in ("refcvar/learners", "refcvar/simulators", "dp"))


class Store:
    """Runs in one folder. A run whose learner or settings are the user's own code is never kept or found."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self._model_key = Path(folder), functools.cache(_model_key)
        check_writable(self.folder)

    def find(self, trial: Trial) -> RunRecord | None:
        """None also for a damaged file, whose run is then made again."""
        if (key := self._key(trial)) is None:
            return None
        try:
            stored = json.loads(self._path(trial, key).read_bytes())
            sound = (stored["format"], stored["key"], stored["checksum"]) == (FORMAT, key, _hash(stored["record"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return _read_run(trial, stored["record"]) if sound else None

    def keep(self, finished: RunRecord) -> None:
        if (key := self._key(trial := finished.trial)) is not None:
            record = _written_run(finished)
            stored = {"format": FORMAT, "key": key, "checksum": _hash(record), "record": record}
            write_atomically(self._path(trial, key), json.dumps(stored, allow_nan=False))

    def _path(self, trial: Trial, key: str) -> Path:
        return self.folder / f"{trial.algorithm}-seed{trial.seed}-{key[:16]}.json"

    def _key(self, trial: Trial) -> str | None:
        if trial.learner:
            return None
        goals = [
            {name: str(exact(number)) for name, number in goal.given().items()} for goal in (trial.goal, *trial.goals)
        ]
        try:
            settings = _plain(ALGORITHMS[trial.algorithm].settings.changed(trial.settings))
        except _UnidentifiableError:
            return None
        run = [trial.algorithm, trial.seed, trial.steps, trial.effort, trial.brief, goals, settings]
        return _hash([__version__, _source_hash(_LEARNING_CODE), self._model_key(trial.model), run])


def _model_key(model: Model) -> list[Any]:
    """The fingerprint has neither the observations nor the exact costs, which decide ties with a threshold."""
    costs, level = model.constraint_cost.levels
    shown = model.points if isinstance(model, ObservedModel) else None
    return [model.ordered_fingerprint, _plain(model.observations), _plain(shown), _exact_numbers(costs), _plain(level)]


class _UnidentifiableError(Exception):
    """Two functions of one name, or of one source, need not do the same."""


def _plain(value: Any) -> Any:
    """A setting in full, since its text may round a number or leave out an array."""
    if value is None or isinstance(value, int | float | str):
        return value
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("refcvar."):
        return [type(value).__name__, {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}]
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.number):
        return [value.shape, hashlib.sha256(value.astype("<f8").tobytes()).hexdigest()]
    raise _UnidentifiableError


@functools.cache
def _source_hash(folders: tuple[Path, ...]) -> str:
    """In a working copy, a learner can change while the version stays."""
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _exact_numbers(numbers: Multiples) -> dict[str, Any]:
    # Python limits the length of decimal integers, but not of hexadecimal ones.
    return {"numerators": list(map(hex, numbers.numerators.tolist())), "denominator": hex(numbers.denominator)}


def _written_run(finished: RunRecord) -> dict[str, Any]:
    return {
        "run": finished.run._asdict(),
        "measured": finished.measured.to_json(),
        "curve": [_written_point(point) for point in finished.curve],
        "map": None if finished.map is None else finished.map.tolist(),
    }


def _written_point(point: CurvePoint) -> dict[str, Any]:
    """JSON has no infinity, so that goes as text."""
    return {name: str(x) if x in (-math.inf, math.inf) else x for name, x in point._asdict().items()}


def _read_point(record: dict[str, Any]) -> CurvePoint:
    return CurvePoint._make(float(x) if (x := record[name]) in ("-inf", "inf") else x for name in CurvePoint._fields)


def _read_run(trial: Trial, record: dict[str, Any]) -> RunRecord:
    curve, numbers = tuple(map(_read_point, record["curve"])), record["map"] and np.array(record["map"])
    return RunRecord(trial, RunSummary(**record["run"]), Measurement.from_json(record["measured"]), curve, numbers)
