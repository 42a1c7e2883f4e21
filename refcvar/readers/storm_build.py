"""The program that runs Storm. It reads a pickled `Request`, and writes pickled `Tables` or an `InputError`.

It has a process of its own because Storm aborts on some input, such as a division by zero.
"""

import os
import pickle
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError, NoObjectiveError
from dp.numerics.arrays import Ints

_OVERLAP = "overlap_guards"
_IDLE_MODULE = b"\nmodule refcvar_idler [refcvar_idle] true -> true; endmodule\n"


class Request(NamedTuple):
    """`structures` names the reward structures that must be there."""

    path: Path
    constants: str | Mapping[str, Any] | None
    target: str | None
    structures: list[str]


class Coded(NamedTuple):
    """The column `values[code]`."""

    values: list[Any]
    code: Ints


class Tables(NamedTuple):
    """The labels of the states, and columns with an entry for each outcome.

    `payments` has every reward structure, or the reason why it cannot be used.
    """

    states: list[str]
    initial: list[int]
    targets: list[int]
    state: Ints
    action: Coded
    next_state: Ints
    probability: Coded
    payments: dict[str, Coded | str]


def main() -> None:
    import stormpy

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Storm writes to standard output.
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    request = pickle.load(sys.stdin.buffer)
    answer: Tables | InputError
    try:
        answer = _tables(stormpy, request)
    except InputError as error:
        answer = error
    except (RuntimeError, UnicodeDecodeError, stormpy.exceptions.StormError) as error:
        answer = InputError(f"Storm cannot read {request.path.name}: {' '.join(str(error).split())}")
    with answers:
        pickle.dump(answer, answers)


def _tables(stormpy: Any, request: Request) -> Tables:
    built, name = _build(stormpy, request.path, request.constants), request.path.name
    _check_structures(built, request.structures, name)
    states, targets = _state_labels(built), _targets(built, request.target, name)
    if len(targets) == len(states):
        raise InputError(f"every state of {name} has the label {request.target!r}; choose another `target=`")
    actions, probabilities, (state, action, choice, next_state, probability) = _outcomes(built, targets)
    of_states = _with_deadlock_rewards(stormpy, request, built, targets)
    overlapping = bool(_labelled(built, _OVERLAP) - targets)
    payments = {
        structure: f"commands overlap in the DTMC {name}, and Storm averages their rewards, which changes the tail; "
        "make their guards exclusive"
        if overlapping and built.reward_models[structure].has_state_action_rewards
        else _payments(of_states.reward_models[structure], built.reward_models[structure], state, choice)
        for structure in sorted(built.reward_models)
    }
    columns = state, Coded(actions, action), next_state, Coded(list(map(Fraction, probabilities)), probability)
    return Tables(states, list(built.initial_states), sorted(targets), *columns, payments)


def _build(stormpy: Any, path: Path, constants: str | Mapping[str, Any] | None) -> Any:
    if path.suffix.lower() != ".drn":
        return _build_prism(stormpy, path, constants)
    if constants:
        raise InputError(f"{path.name} is a DRN file, which has no constants; leave out `constants=`")
    options = stormpy.io.DirectEncodingParserOptions()
    options.build_choice_labeling = True
    built = stormpy.build_model_from_drn[stormpy.Rational](path, options=options)
    _check_kind(built, path.name)
    return built


def _build_prism(stormpy: Any, path: Path, constants: str | Mapping[str, Any] | None) -> Any:
    program = stormpy.parse_prism_program(path, prism_compatibility=True, simplify=False)
    _check_kind(program, path.name)
    if isinstance(constants, Mapping):
        # As text, 0.1 is a tenth, and True is PRISM's true.
        constants = ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())
    program = stormpy.instantiate_constants(program, constants or "")[0]
    if undefined := [constant.name for constant in program.get_undefined_constants()]:
        example = ",".join(f"{name}=..." for name in undefined)
        raise InputError(f"{path.name} leaves constants undefined; give `constants=` as {example}")
    options = stormpy.BuilderOptions(build_full=True)
    options.set_build_choice_origins(False)
    options.set_exploration_checks()  # Otherwise a variable that leaves its range can wrap around unnoticed.
    options.set_add_overlapping_guards_label(program.is_deterministic_model)
    return stormpy.build_model[stormpy.Rational](program, options=options)


def _check_kind(model: Any, name: str) -> None:
    if model.model_type.name not in ("MDP", "DTMC"):
        raise InputError(f"{name} has the model type {model.model_type.name}; give an MDP or a DTMC")


def _listed(names: Any) -> str:
    return ", ".join(map(repr, sorted(names))) or "it has none"


def _state_labels(built: Any) -> list[str]:
    """Such as 'done=false,x=0', or the state's number where the file has no variables."""
    if not built.has_state_valuations():
        return list(map(str, range(built.nr_states)))
    valuations = built.state_valuations
    variables = sorted(valuations.get_all_variables(), key=lambda variable: variable.name)
    columns = [[f"{v.name}={str(value).lower()}" for value in valuations.get_values_states(v)] for v in variables]
    return list(map(",".join, zip(*columns, strict=True)))


def _targets(built: Any, target: str | None, name: str) -> set[int]:
    labels = built.labeling.get_labels() - {_OVERLAP}
    if target is not None and target not in labels:
        raise InputError(f"{name} has no label {target!r}; choose a `target=` from {_listed(labels)}")
    return set() if target is None else _labelled(built, target)


def _check_structures(built: Any, structures: list[str], name: str) -> None:
    if not structures:
        raise NoObjectiveError(
            f"{name} does not say what to optimise; give a `cost=` to minimise or a `reward=` to maximise, "
            f"from its reward structures ({_listed(built.reward_models)})"
        )
    for structure in structures:
        if structure not in built.reward_models:
            raise InputError(
                f"{name} has no reward structure {structure!r}; choose from {_listed(built.reward_models)}"
            )


def _labelled(built: Any, label: str) -> set[int]:
    return set(built.labeling.get_states(label)) if built.labeling.contains_label(label) else set()


def _outcomes(built: Any, targets: set[int]) -> tuple[list[str], list[str], Ints]:
    """The distinct actions and probabilities, and the columns state, action, choice, next state and probability."""
    matrix, rows = built.transition_matrix, array("q")
    actions: dict[str, int] = {}
    probabilities: dict[str, int] = {}
    for state in sorted(set(range(built.nr_states)) - targets):
        for choice, label in _choices(built, matrix, state):
            action = actions.setdefault(label, len(actions))
            for entry in matrix.get_row(choice):
                probability = probabilities.setdefault(str(entry.value), len(probabilities))
                rows.extend((state, action, choice, entry.column, probability))
    return list(actions), list(probabilities), np.array(rows, np.int64).reshape(-1, 5).T


def _choices(built: Any, matrix: Any, state: int) -> Iterator[tuple[int, str]]:
    """A state's choices with their labels. A label that comes again is numbered: 'go', 'go#2'."""
    count: Counter[str] = Counter()
    for choice in range(matrix.get_row_group_start(state), matrix.get_row_group_end(state)):
        labels = built.choice_labeling.get_labels_of_choice(choice) if built.has_choice_labeling() else ()
        label = "+".join(sorted(labels)) or "[]"
        count[label] += 1
        yield choice, label if count[label] == 1 else f"{label}#{count[label]}"


def _with_deadlock_rewards(stormpy: Any, request: Request, built: Any, targets: set[int]) -> Any:
    """The same states, with PRISM's state rewards.

    Storm gives a deadlock state none. With one more module that can always idle, no state is a deadlock.
    """
    paying = any(built.reward_models[structure].has_state_rewards for structure in built.reward_models)
    if request.path.suffix.lower() == ".drn" or not (paying and _labelled(built, "deadlock") - targets):
        return built
    with TemporaryDirectory() as folder:
        path = Path(folder, request.path.name)
        path.write_bytes(request.path.read_bytes() + _IDLE_MODULE)
        idling = _build_prism(stormpy, path, request.constants)
    assert _state_labels(idling) == _state_labels(built), "idling finds no new state, so the order is the same"
    return idling


def _payments(of_states: Any, of_choices: Any, state: Ints, choice: Ints) -> Coded:
    """What each outcome pays: the reward of the state that it leaves, and that of its choice."""
    first = _rewards(of_states.state_rewards if of_states.has_state_rewards else None, state)
    second = _rewards(of_choices.state_action_rewards if of_choices.has_state_action_rewards else None, choice)
    pairs, index = np.unique(first.code * len(second.values) + second.code, return_inverse=True)
    parts = (divmod(pair, len(second.values)) for pair in pairs.tolist())
    return Coded([first.values[i] + second.values[j] for i, j in parts], index)


def _rewards(rewards: Any, rows: Ints) -> Coded:
    if rewards is None:
        return Coded([Fraction(0)], np.zeros_like(rows))
    codes: dict[str, int] = {}
    index = np.array([codes.setdefault(str(reward), len(codes)) for reward in rewards])
    return Coded(list(map(Fraction, codes)), index[rows])
