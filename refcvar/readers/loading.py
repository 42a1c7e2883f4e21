"""One door for every kind of model."""

import os
from pathlib import Path
from typing import Any

from dp.errors import InputError
from dp.model import Model, Start
from dp.numerics.exact import Number
from dp.progress import Tell, progress_line
from refcvar import problems
from refcvar.gym.library import make
from refcvar.gym.tables import from_gym
from refcvar.readers.file_kinds import check_kind
from refcvar.readers.model_csv import ROLES, read_model
from refcvar.readers.storm import reading as storm


def load(
    source: str | os.PathLike[str],
    *,
    start: Start | None = None,
    horizon: int | None = None,
    discount: Number | None = None,
    progress: Tell | bool | None = None,
    **parameters: Any,
) -> Model:
    """A built-in problem by name, `gym:ID`, or a model file. `parameters` change a built-in.

    So does text after its name, as in `gridworld:size=12,slip=0.2`; an argument wins over the text.
    For a file, the start defaults to the first row's state and the discount to 1.
    `cost`, `reward` and `constraint_cost` choose the columns of a table or the reward structures of a PRISM, JANI or
    DRN file, which also takes `target`, `constants` and `max_states`. Reading one can take long: `progress` is a
    function that is told of each stage, or True to show them.
    """
    name, _, text = str(source).partition(":")
    if isinstance(source, str) and name in problems.PROBLEMS:
        given = problems.parse_parameters(text) | parameters | ({} if horizon is None else {"horizon": horizon})
        return problems.build(name, **given).with_options(start=start, discount=discount)
    if isinstance(source, str) and source.startswith("gym:"):
        return from_gym(make(text, **parameters), start=start, horizon=horizon, discount=discount)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{str(source)!r} is neither a file nor a built-in ({', '.join(problems.PROBLEMS)})")
    if path.suffix.lower() in storm.SUFFIXES:
        if unknown := sorted(parameters.keys() - storm.OPTIONS):
            raise InputError(f"{path.name} has no option {unknown[0]!r}; choose from {', '.join(storm.OPTIONS)}")
        with progress_line(f"Reading {path.name}", progress) as tell:
            model = storm.read_storm(path, start, tell or (lambda stage: None), **parameters)
            return model.with_options(start=start, horizon=horizon, discount=discount)
    try:
        return _read_table(path, parameters, start=start, horizon=horizon, discount=discount)
    except InputError:
        if path.is_file():  # A pipe cannot be read again.
            check_kind(path)
        raise


def _read_table(path: Path, parameters: dict[str, Any], **options: Any) -> Model:
    if unknown := [name for name in parameters if name not in ROLES]:
        raise InputError(f"a CSV file has no parameter {unknown[0]!r}; leave it out")
    chosen = {role: name for role, name in parameters.items() if name is not None}
    return read_model(path, chosen, **options)
