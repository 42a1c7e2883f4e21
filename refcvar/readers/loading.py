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
    """A built-in problem, a Gymnasium environment's table, or a model file.

    Args:
        source: The name of a built-in, with any parameters after it, as in "gridworld:size=12,slip=0.2". Or "gym:ID".
            Or the path of a CSV, PRISM, JANI or DRN file; the last three need `refcvar[storm]`.
        start: A state's label, or a dictionary of labels and probabilities. For a CSV, the default is the first row's
            state.
        horizon: The most decisions in an episode. A file has no limit of its own.
        discount: Step `k` counts `discount ** k`. For a file, the default is 1.
        progress: For the files that Storm reads: a function that is told of each stage, or True to show them.
        **parameters: Those of a built-in, which win over the text, or of `gymnasium.make`. For a file:

            - `cost` or `reward`: the column or reward structure to minimise or maximise.
            - `constraint_cost`: the one that is the default total for risk.
            - `target` (Storm): the states that end the episode, as a label or a condition such as `s1=12 & s2=12`.
            - `constants` (Storm): values for undefined constants, as "N=3,p=0.1" or a dictionary.
            - `max_states` (Storm): the most states to explore, by default 3,000,000.

    Returns:
        The model.

    Raises:
        InputError: There is no such source or parameter, or the file is malformed. The message names the row.
        NoObjectiveError: The file does not say which total to optimise.
        TooLargeError: The file is past 1 GB, or past `max_states`.

    Examples:
        >>> import refcvar
        >>> refcvar.load("two-arm")
        <Model two-arm: 2 states, 3 outcomes, start 'start', one decision, ...>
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
