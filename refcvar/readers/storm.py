"""A model from a PRISM or DRN file, built by Storm in exact rationals."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dp.build import encode, from_columns
from dp.errors import InputError
from dp.model import Model, Start
from refcvar.readers.model_csv import chosen_totals

SUFFIXES = (".prism", ".nm", ".pm", ".drn")
OPTIONS = ("cost", "reward", "constraint_cost", "target", "constants")
_OVERLAP = "overlap_guards"


def read_storm(
    path: Path,
    start: Start | None = None,
    target: str | None = None,
    constants: str | Mapping[str, Any] | None = None,
    **structures: str,
) -> tuple[Model, Start]:
    """The model and its start. `cost`, `reward` and `constraint_cost` name reward structures, and act as in a CSV."""
    with _storm(path) as stormpy:
        built = _build(stormpy, path, constants)
    totals = chosen_totals(structures)
    if not totals:
        raise InputError(
            f"{path.name} does not say what to optimise; give --cost NAME to minimise or --reward NAME to maximise "
            f"one of its reward structures ({_listed(built.reward_models)})"
        )
    states, ends = _state_labels(built), _targets(built, target, path.name)
    if len(ends) == len(states):
        raise InputError(f"every state of {path.name} has the label {target!r}; choose another --target")
    state, action, choice, next_state, probability = zip(*_outcomes(built, ends), strict=True)
    paid = [_payments(built, structures[total], state, choice, path.name) for total in totals]
    actions, codes = encode(action)
    indices = np.array(state), codes, np.array(next_state)
    model = from_columns(states, actions, *indices, probability, *paid, objective=totals[0], name=path.name)
    if start is None and len(built.initial_states) != 1:
        raise InputError(
            f"{path.name} has {len(built.initial_states)} initial states; give a --start, as {states[0]!r}"
        )
    return model, states[built.initial_states[0]] if start is None else start


@contextmanager
def _storm(path: Path) -> Iterator[Any]:
    """stormpy, with its errors as ours and its log, which goes to standard output, turned off."""
    try:
        import stormpy
    except ImportError:
        raise InputError(f"reading {path.name} needs stormpy; run pip install 'refcvar[storm]'") from None
    level = stormpy.developer.get_log_level()
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    try:
        yield stormpy
    except (RuntimeError, stormpy.exceptions.StormError) as error:
        raise InputError(f"Storm cannot read {path.name}: {' '.join(str(error).split())}") from None
    finally:
        stormpy.developer.set_log_level(level)


def _build(stormpy: Any, path: Path, constants: str | Mapping[str, Any] | None) -> Any:
    if path.suffix.lower() != ".drn":
        return _build_prism(stormpy, path, constants)
    if constants:
        raise InputError(f"{path.name} is a DRN file, which has no constants; leave out --constants")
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
        raise InputError(f"{path.name} leaves constants undefined; give --constants {example}")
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
        raise InputError(f"{name} has no label {target!r}; choose a --target from {_listed(labels)}")
    return set() if target is None else set(built.labeling.get_states(target))


def _outcomes(built: Any, ends: set[int]) -> Iterator[tuple[int, str, int, int, str]]:
    """Rows of state, action, choice, next state and probability."""
    matrix = built.transition_matrix
    for state in sorted(set(range(built.nr_states)) - ends):
        for choice, action in _choices(built, matrix, state):
            for entry in matrix.get_row(choice):
                yield state, action, choice, entry.column, str(entry.value)


def _choices(built: Any, matrix: Any, state: int) -> Iterator[tuple[int, str]]:
    """A state's choices with their labels. A label that comes again is numbered: 'go', 'go#2'."""
    count: Counter[str] = Counter()
    for choice in range(matrix.get_row_group_start(state), matrix.get_row_group_end(state)):
        labels = built.choice_labeling.get_labels_of_choice(choice) if built.has_choice_labeling() else ()
        label = "+".join(sorted(labels)) or "[]"
        count[label] += 1
        yield choice, label if count[label] == 1 else f"{label}#{count[label]}"


def _payments(built: Any, structure: str, state: Sequence[int], choice: Sequence[int], name: str) -> list[Fraction]:
    """What each outcome pays: the reward of the state that it leaves, and that of its choice."""
    if structure not in built.reward_models:
        raise InputError(f"{name} has no reward structure {structure!r}; choose from {_listed(built.reward_models)}")
    rewards = built.reward_models[structure]
    mixed = built.labeling.contains_label(_OVERLAP) and not set(built.labeling.get_states(_OVERLAP)).isdisjoint(state)
    if mixed and rewards.has_state_action_rewards:
        raise InputError(
            f"commands overlap in the DTMC {name}, and Storm averages their rewards, which changes the tail; "
            "make their guards exclusive"
        )
    of_state = list(map(str, rewards.state_rewards)) if rewards.has_state_rewards else ["0"] * built.nr_states
    of_choice = ["0"] * built.nr_choices
    if rewards.has_state_action_rewards:
        of_choice = list(map(str, rewards.state_action_rewards))
    total = cache(lambda first, second: Fraction(first) + Fraction(second))
    return [total(of_state[x], of_choice[c]) for x, c in zip(state, choice, strict=True)]
