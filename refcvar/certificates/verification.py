"""Checking a certificate file. Without a model to compare it with, this loads no solver and no numpy."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dp.errors import InputError, TooLargeError
from proofs_check import checker
from refcvar.certificates import format_1
from refcvar.certificates.certificate import Certificate

if TYPE_CHECKING:
    from dp.model import Model

EPISODE_OPTIONS = ("start", "horizon", "discount")


class Verified(NamedTuple):
    """`horizon_assumed` says that the model's file had no limit on its episodes, and got the certificate's."""

    certificate: dict[str, Any]
    horizon_assumed: bool


def verify(
    path: str | os.PathLike[str], model: "Model | str | os.PathLike[str] | None" = None, **parameters: object
) -> Certificate:
    """Check a certificate's proof in exact arithmetic.

    Args:
        path: The certificate's file.
        model: A model, or what `load` takes. If given, the certificate must have the same totals, outcomes in any
            order, signs, start, horizon and discount. A horizon that no episode can outlast is the same as none. A file
            with a cycle, no discount and no horizon takes the certificate's horizon.
        **parameters: The keywords of `load` that the model was solved with.

    Returns:
        The certificate, if it proves its claim.

    Raises:
        RejectedError: It does not, or it is about another model.
        InputError: The file is missing, cut off or malformed.
        TooLargeError: It is past the checker's limits: 200 million characters, 2e9 operations, 2 GB or an hour.

    Examples:
        >>> import refcvar
        >>> certificate = refcvar.certify(refcvar.load("two-arm"), path="proof.json")
        >>> refcvar.verify("proof.json", "two-arm")["optimum"]
        '3/2'
    """
    return Certificate(verified(path, model, parameters).certificate)


def verified(
    path: str | os.PathLike[str], model: "Model | str | os.PathLike[str] | None", parameters: dict[str, Any]
) -> Verified:
    if model is None and parameters:
        raise InputError(f"`{next(iter(parameters))}=` describes a model to compare with; give a `model=` too")
    try:
        certificate, assumed = checker.read(_text(path), _shape), False
        _check_model_form(certificate["model"])
        if model is not None:
            mine, assumed = _loaded(model, certificate["model"]["horizon"], parameters)
            if difference := model_difference(certificate["model"], mine):
                raise checker.RejectedError(f"the certificate does not fit your model: {difference}")
        checker.check(certificate if certificate["format"] == checker.FORMAT else format_1.upgraded(certificate))
    except checker.MalformedError as error:
        kind = TooLargeError if isinstance(error, checker.PastLimitError) else InputError
        raise kind(f"cannot use {str(path)!r}: {error}") from None
    return Verified(certificate, assumed)


def _check_model_form(model: dict[str, Any]) -> None:
    """The checker's shapes cannot say this, and the model is compared before the proof is read."""
    width = 4 + len(model.get("totals", ("objective", "constraint")))
    is_sound = all(len(row) == width for row in model["outcomes"]) and all(
        type(p) is str for p in model["start"].values()
    )
    checker.require(is_sound, "its start or one of its outcomes is malformed; write it again", checker.MalformedError)


def _shape(file: Any) -> Any:
    return format_1.shape(file) if file["format"] == 1 else checker.SHAPE if file["format"] == checker.FORMAT else None


def _text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(checker.MOST_CHARACTERS + 1)
    except (UnicodeDecodeError, OSError) as error:
        raise InputError(f"cannot use {str(path)!r}: {error}") from None


def _loaded(
    model: "Model | str | os.PathLike[str]", certified_horizon: int | None, parameters: dict[str, Any]
) -> "tuple[Model, bool]":
    from dp.model import Model
    from refcvar.readers.loading import load

    if isinstance(model, Model):
        if unknown := sorted(parameters.keys() - EPISODE_OPTIONS):
            raise InputError(f"`{unknown[0]}=` is for reading a file, and this model is already read; leave it out")
        return model.with_options(**parameters), False
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"the model is a {type(model).__name__}; give a Model, a file or the name of a built-in")
    may_assume = parameters.get("horizon") is None and certified_horizon is not None
    try:
        loaded = load(model, **parameters)
    except InputError:
        if not may_assume:
            raise
        # This raises again unless a horizon was all that the file lacked.
        return load(model, **{**parameters, "horizon": certified_horizon}), True
    if may_assume and loaded.is_shortest_path:
        return loaded.with_options(horizon=certified_horizon), True
    return loaded, False


def model_difference(certified: dict[str, Any], model: "Model") -> str | None:
    """How a model differs from the one in a certificate, whatever the order of their rows. None if it does not."""
    from refcvar.certificates.writing import model_part

    named = [name for name in certified.get("totals", []) if name in model.totals]
    given, depth = model_part(model, named), model.successors_first[1]
    for part in ("objective", "constraint"):
        if certified[part] != given[part]:
            return f"your {part} is a {given[part]}, not a {certified[part]}"
    if "totals" not in certified:  # Format 1 has the objective and the constraint total, even if they are one.
        given["outcomes"] = [[*row[:5], row[-1]] for row in given["outcomes"]]
    elif certified["totals"] != given["totals"]:
        return f"its totals are {json.dumps(certified['totals']):.200}, and yours {json.dumps(given['totals'])}"

    def meaning(part: dict[str, Any]) -> dict[str, Any]:
        return {
            "start": {state: share for state, p in part["start"].items() if (share := checker.number(p))},
            # A horizon that no episode can outlast changes nothing.
            "horizon": None if 0 <= depth <= (part["horizon"] or 0) else part["horizon"],
            "discount": checker.number(part["discount"]),
        }

    theirs, mine = meaning(certified), meaning(given)
    for name in EPISODE_OPTIONS:
        if theirs[name] != mine[name]:
            shown = f"its {name} is {json.dumps(certified[name]):.200} and yours is {json.dumps(given[name]):.200}"
            return f"{shown}; give the `{name}=` that it was solved with"
    if differing := _by_outcome(certified["outcomes"]).items() ^ _by_outcome(given["outcomes"]).items():
        state, action = min(key[:2] for key, _ in differing)
        return f"state {state!r}, action {action!r} has other outcomes"
    return None


def _by_outcome(rows: Iterable[list[str]]) -> dict[tuple[Any, ...], Fraction]:
    probability: dict[tuple[Any, ...], Fraction] = defaultdict(Fraction)
    for state, action, after, p, *totals in rows:
        probability[state, action, after, *map(checker.number, totals)] += checker.number(p)
    return probability
