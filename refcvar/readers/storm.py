"""A model from a PRISM or DRN file, built by Storm in exact rationals."""

import dataclasses
import importlib.util
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.model import Model, Start
from dp.model.build import from_columns
from dp.model.totals import Source, Total
from dp.numerics.exact import Column
from refcvar.readers import storm_build
from refcvar.readers.model_csv import chosen_totals
from refcvar.readers.storm_build import Coded, Request, Tables

SUFFIXES = (".prism", ".nm", ".pm", ".drn")
OPTIONS = ("cost", "reward", "constraint_cost", "target", "constants")


def read_storm(
    path: Path,
    start: Start | None = None,
    target: str | None = None,
    constants: str | Mapping[str, Any] | None = None,
    **structures: str,
) -> tuple[Model, Start]:
    """The model and its start. `cost`, `reward` and `constraint_cost` name reward structures, and act as in a CSV."""
    roles = chosen_totals(structures)
    names = [structures[role] for role in roles]
    constants = dict(constants) if isinstance(constants, Mapping) else constants
    built = _run_storm(Request(path, constants, target, names))
    totals: dict[str, Source] = {
        name: paid if isinstance(paid, str) else partial(_column, paid, path.name)
        for name, paid in built.payments.items()
    }
    states, numbers = built.states, [_column(built.probability, path.name), *(Total(totals[n]).column for n in names)]
    others = {name: source for name, source in totals.items() if name not in names}
    indices = built.state, built.action.code, built.next_state
    model = from_columns(
        states, built.action.values, *indices, *numbers, objective=roles[0], name=path.name, names=names, totals=others
    )
    if target is not None:
        dead_ends = np.setdiff1d(np.flatnonzero(model.ends), built.targets)
        model = dataclasses.replace(model, dead_ends=tuple(dead_ends.tolist()))
    if start is None and len(built.initial) != 1:
        raise InputError(f"{path.name} has {len(built.initial)} initial states; give a `start=` such as {states[0]!r}")
    return model, states[built.initial[0]] if start is None else start


def _column(coded: Coded, source: str) -> Column:
    return Column.of(coded.values, f"a number in {source}").take(coded.code)


def _run_storm(request: Request) -> Tables:
    name = request.path.name
    if importlib.util.find_spec("stormpy") is None:
        raise InputError(f"reading {name} needs stormpy; run pip install 'refcvar[storm]'")
    command = [sys.executable, "-P", "-c", f"from {storm_build.__name__} import main; main()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    done = subprocess.run(command, input=pickle.dumps(request), capture_output=True, env=environment, check=False)
    if done.returncode == -signal.SIGFPE:
        raise InputError(f"{name} divides by zero, which Storm cannot do; guard the division, as in x=0 ? 1 : 2/x")
    if done.returncode < 0:
        cause = signal.Signals(-done.returncode).name
        if cause == "SIGKILL":
            raise TooLargeError(f"Storm was killed while building {name}, probably for lack of memory; make it smaller")
        raise InputError(f"Storm crashed on {name} ({cause}); look for a malformed line or an undefined expression")
    if done.returncode:
        raise RuntimeError(f"the process that runs Storm failed:\n{done.stderr.decode(errors='replace')}")
    answer = pickle.loads(done.stdout)
    if isinstance(answer, InputError):
        raise answer
    return answer
