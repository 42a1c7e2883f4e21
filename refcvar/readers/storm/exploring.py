"""Having Storm parse a file and explore its states."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stormpy

from dp.errors import InputError, NoObjectiveError, TooLargeError
from dp.numerics.arrays import Bools
from dp.progress import Tell
from refcvar.readers.storm import sources
from refcvar.readers.storm.denominators import UNKNOWN, Denominators, denominators_of
from refcvar.readers.storm.exporting import as_mask
from refcvar.readers.storm.messages import STEPS, Request
from refcvar.readers.storm.powers import check_powers
from refcvar.readers.storm.targets import listed, parse_target, satisfying

OVERLAP, _OUT_OF_BOUNDS = "overlap_guards", "out_of_bounds"
_BUILT_IN_LABELS = {"init", "deadlock"}
# Storm's words for mod, log or a root in rationals.
_NOT_RATIONAL = re.compile("any_cast|power operator must be|into a rational number|not supported|NotSupported")


class Explored(NamedTuple):
    """`hidden` are the variables that tell no states apart, and `set_by_outcome` those that Storm may have averaged."""

    built: Any
    target: Bools
    denominators: Denominators = UNKNOWN
    hidden: frozenset[str] = frozenset()
    set_by_outcome: frozenset[str] = frozenset()


def explore(request: Request, folder: Path, tell: Tell, idling: bool = False) -> Explored:
    """With `idling`, every state has one more choice, which stays put."""
    try:
        # Latin-1 passes on every byte, whatever the encoding of the comments.
        text = request.path.read_bytes().removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    except OSError as error:
        raise InputError(f"cannot read {request.path}: {error.strerror}") from None
    suffix = request.path.suffix.lower()
    tell("Storm is exploring the states")
    if suffix == ".drn":
        return _drn(request, text, folder)
    return (_jani if suffix == ".jani" else _prism)(request, text, folder, tell, idling)


def labelled(built: Any, label: str) -> Bools:
    if built.labeling.contains_label(label):
        return as_mask(built.labeling.get_states(label))
    return np.zeros(built.nr_states, np.bool_)


def _written(text: str, path: Path) -> Path:
    path.write_bytes(text.encode("latin-1"))
    return path


def _drn(request: Request, text: str, folder: Path) -> Explored:
    name = request.path.name
    if request.constants:
        raise InputError(f"{name} is a DRN file, which has no constants; leave out `constants=`")
    _check_size(sources.declared_states(text), request)
    options = stormpy.io.DirectEncodingParserOptions()
    options.build_choice_labeling = True
    path = _written(sources.drn_source(text, name), folder / "model.drn")
    built = stormpy.build_model_from_drn[stormpy.Rational](path, options=options)
    _check_structures(built.reward_models, request)
    labels = built.labeling.get_labels()
    if request.target in labels:  # It need not be a word that a formula can hold.
        return Explored(built, labelled(built, str(request.target)))
    targets = [] if request.target is None else [parse_target(request.target, labels, None, name)]
    return Explored(built, _target(built, targets))


def _prism(request: Request, text: str, folder: Path, tell: Tell, idling: bool) -> Explored:
    source = sources.prism_source(text, request.path.name)
    path = _written(sources.idling_prism(source) if idling else source, folder / "model.prism")
    program = stormpy.parse_prism_program(path, prism_compatibility=True, simplify=False)
    program, targets = _instantiated(program, {label.name for label in program.labels}, request)
    _check_structures([structure.name for structure in program.reward_models], request)
    denominators = denominators_of(program)
    built = _in_floats(program, targets, request)
    if labelled(built, OVERLAP).any():  # Storm divides by the number of commands, so the denominators do not hold.
        denominators = UNKNOWN
    if not denominators.complete or labelled(built, _OUT_OF_BOUNDS).any():
        built = _exactly(program, targets, built, request, tell)
    check_powers(program, built.is_exact, request.path.name)
    return Explored(built, _target(built, targets), denominators)


def _jani(request: Request, text: str, folder: Path, tell: Tell, idling: bool) -> Explored:
    document = sources.jani_document(text, request.path.name)
    path = _written(sources.idling_jani(document) if idling else text, folder / "model.jani")
    model = stormpy.parse_jani_model(path, property_filter=())[0]
    transient = [variable for variable in model.global_variables if variable.is_transient]
    labels = {variable.name for variable in transient if variable.expression_variable.has_boolean_type()}
    transient += [variable for automaton in model.automata for variable in automaton.variables if variable.is_transient]
    hidden = {variable.expression_variable.name for variable in transient}
    hidden |= {automaton.location_variable.name for automaton in model.automata if len(automaton.locations) == 1}
    model, targets = _instantiated(model, labels, request)
    built = _in_floats(model, targets, request)
    _check_structures(built.reward_models, request)
    built = _exactly(model, targets, built, request, tell)
    averaged = frozenset(sources.set_by_outcome(document))
    return Explored(built, _target(built, targets), UNKNOWN, frozenset(hidden), averaged)


def _instantiated(description: Any, labels: set[str], request: Request) -> tuple[Any, list[Any]]:
    """The description and the target, if there is one, with the constants put in."""
    name, constants = request.path.name, request.constants
    if isinstance(constants, Mapping):
        # As text, 0.1 is a tenth, and True is PRISM's true.
        constants = ",".join(f"{constant}={str(value).lower()}" for constant, value in constants.items())
    description = stormpy.instantiate_constants(description, constants or "")[0]
    if undefined := [constant.name for constant in description.constants if not constant.defined]:
        example = ",".join(f"{constant}=..." for constant in undefined)
        raise InputError(f"{name} leaves constants undefined; give `constants=` as {example}")
    if request.target is None:
        return description, []
    return description, [parse_target(request.target, labels | _BUILT_IN_LABELS, description, name)]


def _target(built: Any, targets: list[Any]) -> Bools:
    return satisfying(built, targets[0]) if targets else np.zeros(built.nr_states, np.bool_)


def _options(description: Any, targets: list[Any]) -> Any:
    options = stormpy.BuilderOptions(targets * 2)  # Given just one formula, Storm would not explore past it.
    options.set_build_all_reward_models()
    options.set_build_state_valuations()
    options.set_build_choice_labels()
    options.set_add_overlapping_guards_label(description.model_type.name == "DTMC")
    return options


def _in_floats(description: Any, targets: list[Any], request: Request) -> Any:
    """This comes first even where rationals follow, since stormpy can limit the number of states only here."""
    limits = stormpy.developer.ExplicitModelBuilderOptions[float]()
    limits.exploration_state_limit = min(request.max_states + 1, 2**32 - 1)
    options = _options(description, targets)
    options.set_add_out_of_bounds_state()  # Otherwise a variable that leaves its range can wrap around unnoticed.
    built = stormpy.developer.make_explicit_model_builder[float](description, options, None, limits).build()
    _check_size(built.nr_states, request)
    return built


def _exactly(description: Any, targets: list[Any], in_floats: Any, request: Request, tell: Tell) -> Any:
    """The model in rationals, unless it uses a function that Storm has only in floats."""
    tell(f"Storm is exploring {in_floats.nr_states:,} states again, in exact fractions")
    built, options = in_floats, _options(description, targets)
    # Storm's checks name the command at fault, but allow no rounding in a sum. Without them, the model's own decide.
    for checked in (True, False):
        options.set_exploration_checks(checked)
        try:
            built = stormpy.build_model[stormpy.Rational](description, options=options)
        except RuntimeError as error:
            if checked and "do not sum to one" in str(error):
                continue
            if not _NOT_RATIONAL.search(str(error)):
                raise
        break
    if not (checked and built.is_exact) and labelled(in_floats, _OUT_OF_BOUNDS).any():
        raise InputError(f"an update in {request.path.name} takes a variable out of its bounds; widen them or guard it")
    return built


def _check_size(states: int, request: Request) -> None:
    if states > request.max_states:
        raise TooLargeError(
            f"{request.path.name} has over {request.max_states:,} states; make it smaller, or raise `max_states=`"
        )


def _check_structures(present: Collection[str], request: Request) -> None:
    name, has_steps = request.path.name, any(structure.strip("_").lower() == STEPS for structure in present)
    known = set(present) if has_steps else {*present, STEPS}
    if not request.structures:
        raise NoObjectiveError(
            f"{name} does not say what to optimise; give a `cost=` to minimise or a `reward=` to maximise, "
            f"from its reward structures ({listed(present)}){'' if has_steps else f' or {STEPS!r}'}"
        )
    for structure in request.structures:
        if structure not in known:
            raise InputError(
                f"{name} has no reward structure {structure!r}; choose from "
                + ", ".join(map(repr, [*sorted(present), *known.difference(present)]))
            )
