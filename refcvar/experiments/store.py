"""Finished runs as JSON files, each named by a hash of everything that decides its outcome."""

import dataclasses
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from dp.model import Model
from dp.numerics.exact import Multiples, exact
from refcvar.experiments.buying import Buying
from refcvar.experiments.trial import Finished, Point, RunSummary, Trial
from refcvar.files import check_writable, write_atomically
from refcvar.grading.measuring import Measurement
from refcvar.learners import ALGORITHMS
from refcvar.version import __version__

FORMAT = 3
# The solver is among them, since a learner may call it on its own estimate.
_LEARNING_CODE = tuple(Path(__file__).parents[2] / name for name in ("refcvar/learners", "refcvar/simulators", "dp"))


class Store:
    """The runs of one model in one folder. A run whose settings hold the user's own code is never kept or found."""

    def __init__(self, folder: str | Path, model: Model) -> None:
        self.folder = Path(folder)
        check_writable(self.folder)
        # The fingerprint has neither the observations nor the exact costs, which decide ties with a threshold.
        costs, level = model.constraint_cost.levels
        self._model = [model.ordered_fingerprint, _plain(model.observations), _exact_numbers(costs), _plain(level)]

    def find(self, trial: Trial) -> Finished | None:
        """None also for a damaged file, whose run is then made again."""
        if (key := self._key(trial)) is None:
            return None
        try:
            stored = json.loads(self._path(trial, key).read_bytes())
            sound = (stored["format"], stored["key"], stored["checksum"]) == (FORMAT, key, _hash(stored["record"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return _finished(stored["record"]) if sound else None

    def keep(self, trial: Trial, finished: Finished) -> None:
        if (key := self._key(trial)) is not None:
            record = _record(finished)
            stored = {"format": FORMAT, "key": key, "checksum": _hash(record), "record": record}
            write_atomically(self._path(trial, key), json.dumps(stored, allow_nan=False))

    def _path(self, trial: Trial, key: str) -> Path:
        return self.folder / f"{trial.algorithm}-seed{trial.seed}-{key[:16]}.json"

    def _key(self, trial: Trial) -> str | None:
        goals = [
            {name: str(exact(number)) for name, number in goal.given().items()} for goal in (trial.goal, *trial.goals)
        ]
        try:
            settings = _plain(ALGORITHMS[trial.algorithm].settings.changed(trial.settings))
        except _UnidentifiableError:
            return None
        run = [trial.algorithm, trial.seed, trial.steps, trial.effort, trial.brief, goals, settings]
        return _hash([__version__, _source_hash(_LEARNING_CODE), self._model, run])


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


def _record(finished: Finished) -> dict[str, Any]:
    buying = finished.buying
    return {
        "run": finished.run._asdict(),
        "measured": finished.measured.to_json(),
        "curve": [point._asdict() for point in finished.curve],
        "buying": buying and {"reach": buying.reach.tolist(), "buy": np.nan_to_num(buying.buy).tolist()},
    }


def _finished(record: dict[str, Any]) -> Finished:
    buying = record["buying"] and _buying(**record["buying"])
    curve = tuple(Point(**point) for point in record["curve"])
    measured = Measurement.from_json(record["measured"])
    return Finished(RunSummary(**record["run"]), measured, curve, buying)


def _buying(reach: list[float], buy: list[float]) -> Buying:
    return Buying(np.array(reach), np.where(np.array(reach) > 0, buy, np.nan))
