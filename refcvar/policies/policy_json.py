"""Format 4: a policy's parameters as JSON. Only the parts that are listed here are ever built from a file."""

import base64
import hashlib
import inspect
import json
import math
import re
import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.methods.lattice.policy import LatticePolicy
from dp.methods.paths.policy import PathPolicy
from dp.methods.rational import ClampedPolicy
from dp.model import Model
from dp.numerics.exact import Multiples
from dp.policy import ChoicePolicy, Labels, Policy, Situations, StatePolicy, Table, TablePolicy
from dp.relabel import labels_of, places
from dp.runs import RoundedPolicy, Rounding, Runs
from dp.thresholds import ThresholdPolicy, from_cells
from dp.version import __version__
from refcvar.gym.wrapping import labelling_model
from refcvar.learners.basis import Basis, Cube, FourierRows, FunctionRows, IndicatorRows, MatrixRows, RadialRows
from refcvar.learners.boltzmann import BoltzmannPolicy, Hats
from refcvar.learners.cells.budgets import Budgets
from refcvar.learners.cells.partition import Partition
from refcvar.learners.cells.policy import CellPolicy
from refcvar.learners.tabular.grid import Grid
from refcvar.learners.tabular.policy import GridPolicy, SolvedMemoryPolicy, SolvedPolicy
from refcvar.learners.tabular.samples import States
from refcvar.policies.observed import ObservedMemoryPolicy, ObservedPolicy
from refcvar.simulators.base import Simulator

FORMAT = 4
MOST_ARRAY_BYTES = 4_000_000_000
# A part is stored as the arguments of its constructor, so their names are part of the format.
_PARTS: dict[str, type] = {
    "boltzmann": BoltzmannPolicy, "hats": Hats, "basis": Basis, "cube": Cube, "indicators": IndicatorRows,
    "radial": RadialRows, "fourier": FourierRows, "matrix": MatrixRows, "function": FunctionRows,
    "q-learning": GridPolicy, "grid": Grid, "states": States,
    "plug-in": SolvedPolicy, "rounded plug-in": SolvedMemoryPolicy,
    "probabilities": StatePolicy, "choices": ChoicePolicy, "tables": TablePolicy, "clamped tables": ClampedPolicy,
    "table": Table, "situations": Situations, "multiples": Multiples,
    "thresholds": ThresholdPolicy, "rounded": RoundedPolicy, "runs": Runs, "rounding": Rounding,
    "fitted-q": CellPolicy, "partition": Partition, "budgets": Budgets,
    "observed": ObservedPolicy, "observed with a memory": ObservedMemoryPolicy,
}  # fmt: skip
_NAMES = {kind: name for name, kind in _PARTS.items()}
_LARGEST_PLAIN = 2**63
_DAMAGE = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error


def has_parameters(policy: Policy) -> bool:
    if isinstance(policy, ObservedPolicy):
        return has_parameters(policy.on_features)
    return type(policy) in _NAMES or isinstance(policy, LatticePolicy | PathPolicy)


def json_text(problem: Model | Simulator, policy: Policy) -> str:
    model = labelling_model(problem)
    labels = policy.labels or (model and labels_of(model))
    if isinstance(policy, LatticePolicy | PathPolicy):
        policy = from_cells(policy)
    states, actions = (len(labels.states), len(labels.actions)) if labels else _counts(problem)
    record = {"format": FORMAT, "refcvar": __version__, "states": states, "actions": actions, "labels": None}
    if labels:
        record["labels"] = labels._asdict() | {
            "states": [*map(str, labels.states)],
            "actions": [*map(str, labels.actions)],
        }
    record["policy"] = _written(policy)
    record["sha256"] = _checksum(record)
    return "{\n" + ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in record.items()) + "\n}\n"


def _counts(problem: Model | Simulator) -> tuple[int | None, int]:
    if isinstance(problem, Model):
        return len(problem.states), len(problem.actions)
    return problem.states and int(problem.states), int(problem.actions)


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _written(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if name := _NAMES.get(type(value)):
        fields = [field for field in inspect.signature(type(value)).parameters if field != "function"]
        return {"part": name} | {field: _written(getattr(value, field)) for field in fields}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufU":
            return {"part": "objects", "shape": value.shape, "items": _written(value.ravel().tolist())}
        order: Literal["C", "F"] = "F" if np.isfortran(value) else "C"  # It decides how a product is rounded.
        data = base64.b64encode(zlib.compress(value.tobytes(order), 1)).decode()
        return {"part": "array", "type": value.dtype.str, "shape": value.shape, "order": order, "data": data}
    if isinstance(value, dict):
        return {"part": "pairs", "items": _written(list(value.items()))}
    if isinstance(value, list | tuple):
        return list(map(_written, value))
    if isinstance(value, int) and abs(value) >= _LARGEST_PLAIN:  # Python limits decimal digits, but not these.
        return {"part": "integer", "hexadecimal": hex(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    raise InputError(
        f"the policy holds a {type(value).__name__}, which no file can; make the observations numbers or text"
    )


def read_json(problem: Model | Simulator, name: str, text: str, features: Callable[..., Any] | None) -> Policy:
    try:
        record = json.loads(text)
        if not {"format", "policy", "sha256"} <= record.keys():
            raise InputError("it is JSON, but no policy; give a file that save_policy wrote")
        if str(record["format"]) != str(FORMAT):
            raise InputError(f"the format is {record['format']!r:.20}, and this refcvar reads up to 4; upgrade refcvar")
        if record.pop("sha256") != _checksum(record):
            raise ValueError
        policy = _Reader(features).read(record["policy"])
        if not isinstance(policy, Policy):
            raise TypeError
        return policy.labelled(_labels(problem, record))
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__
    except _DAMAGE:
        raise InputError(f"{name} was cut short, damaged or edited; save the policy again") from None


def _labels(problem: Model | Simulator, record: dict[str, Any]) -> Labels | None:
    """A policy goes by labels where both it and the problem have them, and otherwise by numbers."""
    model, own = labelling_model(problem), record["labels"] and Labels(**record["labels"])
    own = own and own._replace(states=tuple(own.states), actions=tuple(own.actions))
    if not (model and own):
        if (theirs := _counts(problem)) != (ours := (record["states"], record["actions"])):
            made, given = (
                f"{states or 'unnumbered'} states and {actions} actions" for states, actions in (ours, theirs)
            )
            raise InputError(
                f"the policy was made for {made}, and here there are {given}; use one made for this problem"
            )
        return labels_of(model) if model else own
    if (own.states, own.actions) == (tuple(map(str, model.states)), tuple(map(str, model.actions))):
        return own._replace(states=model.states, actions=model.actions)
    starts = model.start_states[~model.ends[model.start_states]]
    if len(lacking := np.setdiff1d(starts, places(model.state_index, own.states))):
        raise InputError(
            f"the policy's model has no state {str(model.states[lacking[0]])!r}; use one made for this model"
        )
    return own


class _Reader:
    def __init__(self, features: Callable[..., Any] | None) -> None:
        self.features, self.bytes_left = features, MOST_ARRAY_BYTES

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self.read, value))
        if not isinstance(value, dict):
            return value
        name, fields = value["part"], {field: self.read(part) for field, part in value.items() if field != "part"}
        match name:
            case "array":
                return self._array(fields["type"], fields["shape"], fields["order"], fields["data"])
            case "objects":
                return np.fromiter(fields["items"], object).reshape(fields["shape"])
            case "pairs":
                return dict(fields["items"])
            case "integer":
                return int(fields["hexadecimal"], 16)
            case "function":
                return self._function(fields["step"], fields["observation"], fields["values"])
        if not _is_sound(part := _PARTS[name](**fields)):
            raise ValueError
        return part

    def _array(self, kind: str, shape: tuple[int, ...], order: Literal["C", "F"], data: str) -> np.ndarray:
        if not re.fullmatch(r"[<>|][biufU]\d+", kind) or min(shape, default=0) < 0:
            raise ValueError
        size = np.dtype(kind).itemsize * math.prod(shape)
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise TooLargeError(f"its arrays are past the limit of {MOST_ARRAY_BYTES:,} bytes; learn a smaller policy")
        content = zlib.decompressobj().decompress(base64.b64decode(data), size + 1)
        return np.frombuffer(content, kind).reshape(shape, order=order).astype(np.dtype(kind).newbyteorder("="))

    def _function(self, step: np.ndarray, observation: np.ndarray, values: np.ndarray) -> FunctionRows:
        if not callable(self.features):
            raise InputError(
                "its features are a function of yours, which no file holds; "
                "give the same function again, in Python: `load_policy(model, path, features=)`"
            )
        remedy = "give the function that it was learned with as `features=`"
        try:
            rows = FunctionRows.probed(self.features, step, observation)
        except Exception as error:
            raise InputError(f"the features raised {error!r}; {remedy}") from error
        # Another machine may round otherwise, even in single precision.
        if rows.values.shape != values.shape or not np.allclose(rows.values, values, 0, 1e-5 * np.abs(values).max()):
            raise InputError(f"these features differ from the policy's own; {remedy}")
        return rows


def _is_sound(part: Any) -> bool:
    """Compiled code does not check its indices, so the parts that it reads are checked here."""
    match part:
        case BoltzmannPolicy(theta=theta, basis=basis, legal=legal):
            knots, actions, size = theta.shape
            fits = legal is None or legal.shape[1:] == (actions,)
            return fits and isinstance(basis, Basis) and (knots, size) == (part.hats.knots, basis.size) and knots > 0
        case Basis(plain_rows=rows, gain=gain):
            return (part.size, part.width) == _extent(rows) and (gain is None or gain.shape == (part.size,))
        case Grid(points=points, run=run, used=used):
            index, (steps, bins) = np.arange(points.shape[1]), points.shape
            fits = run.shape == points.shape and used.shape == part.origin.shape == (steps,)
            within = (index >= used[:, None]) | ((run > 0) & (run <= used[:, None] - index))
            return fits and bool(((used > 0) & (used <= bins)).all() and within.all())
        case GridPolicy(grid=grid):
            return isinstance(grid, Grid) and len(grid.used) >= len(part.row_of) > 0
        case Partition(centre=centre, normals=normals, levels=levels, children=children):
            nodes = len(levels)
            fits = (normals.shape, children.shape) == ((nodes, len(centre)), (nodes, 2)) and nodes > 0
            return fits and bool(
                ((children < 0) | (children > np.arange(nodes)[:, None])).all() and children.max() < nodes
            )
        case CellPolicy(cells=cells, safe=safe, budgets=budgets):
            by_tree = isinstance(cells, Partition)
            cell = ~cells.children[cells.children < 0] if isinstance(cells, Partition) else cells
            fits = safe.shape == part.risky.shape and len(part.legal) == (1 if by_tree else len(cell))
            has_bins = len(budgets.bins) == len(safe) and 0 < budgets.bins.min() <= budgets.bins.max() <= safe.shape[2]
            return bool(fits and has_bins and 0 <= cell.min() <= cell.max() < safe.shape[1])
        case ObservedPolicy(points=points, legal=legal):
            return (points.ndim, legal.ndim) == (3, 2) and len(points) == len(legal) and points.size > 0
        case Runs(row=row, action=action):
            fits = row.shape == part.start.shape == action.shape == part.probability.shape == (len(row),)
            return fits and bool(((action >= 0) & (action < part.actions)).all() and (np.diff(row) >= 0).all())
    return True


def _extent(rows: Any) -> tuple[int, int]:
    """The size and the width of these features."""
    match rows:
        case IndicatorRows(steps=steps, states=states) if steps > 0:
            return steps * states, 1
        case RadialRows(sides=sides) if min(sides) > 0:
            return math.prod(sides), math.prod(sides)
        case FourierRows(angles=columns) | MatrixRows(matrix=columns) | FunctionRows(values=columns):
            return columns.shape[1], columns.shape[1]
    raise TypeError
