"""The program that runs Storm. In the folder that it is given, it answers a `Request` with `Tables` or an `InputError`.

It writes a line to standard output as each stage begins.
"""

import ctypes
import os
import pickle
import re
import signal
import sys
from pathlib import Path

import numpy as np
import stormpy

from dp.errors import InputError
from dp.numerics.arrays import Bools
from dp.progress import Tell
from refcvar.readers.storm import choices
from refcvar.readers.storm.exploring import OVERLAP, Explored, explore, labelled
from refcvar.readers.storm.exporting import Arrays, arrays_of
from refcvar.readers.storm.messages import ANSWER, REQUEST, Coded, Request, Tables

_PR_SET_PDEATHSIG = 1


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for Storm to return.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Do not outlive a parent that is killed.
    stages, folder = os.fdopen(os.dup(1), "w"), Path(sys.argv[1])
    os.dup2(2, 1)  # Storm writes to standard output.
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    request = pickle.loads((folder / REQUEST).read_bytes())
    answer: Tables | InputError
    try:
        answer = _tables(request, folder, lambda stage: print(stage, file=stages, flush=True))
    except InputError as error:
        answer = error
    except (RuntimeError, UnicodeDecodeError, stormpy.exceptions.StormError) as error:
        name = request.path.name
        cause = re.sub(re.escape(str(folder / "model.")) + r"\w+", lambda _: name, str(error))  # Storm reads a copy.
        answer = InputError(f"Storm cannot read {name}: {' '.join(cause.split())}")
    with (folder / ANSWER).open("wb") as file:
        pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)
    os._exit(0)  # Nothing is left to do but free memory, for which the parent need not wait.


def _tables(request: Request, folder: Path, tell: Tell) -> Tables:
    explored = explore(request, folder, tell)
    built, target = explored.built, explored.target
    if target.all():
        raise InputError(
            f"every state of {request.path.name} is a target, {request.target!r}; choose another `target=`"
        )
    tell(f"reading {built.nr_states:,} states from Storm")
    arrays = arrays_of(built, explored.denominators, folder)
    rewards = arrays.rewards | _with_deadlock_rewards(request, explored, arrays, folder, tell)
    state = np.repeat(np.arange(built.nr_states), np.diff(arrays.first_choice))
    choice, outcomes = np.flatnonzero(~target[state]), np.diff(arrays.first_outcome)
    kept, state = np.repeat(~target[state], outcomes), state[choice]
    payments: dict[str, Coded | str] = {
        name: _averaged(name, request, explored, arrays)
        or choices.payments(rewards.get((name, "states")), rewards.get((name, "choices")), state, choice)
        for name in sorted(built.reward_models)
    }
    hidden = explored.hidden | {"_OutOfBoundsBit"}
    return Tables(
        variables={name: values for name, values in arrays.variables.items() if name not in hidden},
        initial=labelled(built, "init"),
        target=target,
        state=state,
        action=choices.actions(choices.labels(built).take(choice), state),
        payments=payments,
        choice=np.repeat(np.arange(len(choice)), outcomes[choice]),
        next_state=arrays.next_state[kept],
        probability=arrays.probability.take(kept),
    )


def _short_of_target(explored: Explored, label: str) -> Bools:
    return labelled(explored.built, label) & ~explored.target


def _averaged(structure: str, request: Request, explored: Explored, arrays: Arrays) -> str | None:
    """Why a structure cannot be used, if Storm has put its mean in place of what the outcomes pay."""
    if explored.set_by_outcome.intersection(re.findall(r"\w+", structure)):
        return (
            f"{structure!r} differs between the destinations of an edge in {request.path.name}, and Storm averages "
            "it, which changes the tail; pay it in the next location instead"
        )
    if (structure, "choices") in arrays.rewards and _short_of_target(explored, OVERLAP).any():
        return (
            f"commands overlap in the DTMC {request.path.name}, and Storm averages their rewards, which changes the "
            "tail; make their guards exclusive"
        )
    return None


def _with_deadlock_rewards(
    request: Request, explored: Explored, arrays: Arrays, folder: Path, tell: Tell
) -> dict[tuple[str, str], Coded]:
    """PRISM's state rewards, where they are not Storm's, which gives a deadlock state none."""
    paying = [key for key in arrays.rewards if key[1] == "states"]
    if request.path.suffix.lower() == ".drn" or not (paying and _short_of_target(explored, "deadlock").any()):
        return {}
    again = explore(request, folder, tell, idling=True)
    idling = arrays_of(again.built, again.denominators, folder)
    shared = arrays.variables.keys() & idling.variables.keys()
    same = (np.array_equal(idling.variables[name], arrays.variables[name]) for name in shared)
    assert all(same), "idling finds no new state, so the order is the same"
    return {key: idling.rewards[key] for key in paying}
