"""Reaching Gymnasium, and the environments that it makes by name."""

import ast
import sys
import warnings
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from dp.errors import InputError

if TYPE_CHECKING:
    from gymnasium import Env
    from typing_extensions import TypeIs


def gymnasium() -> Any:
    try:
        import gymnasium
    except ImportError:
        raise InputError("this needs Gymnasium; install it with: pip install 'refcvar[gym]'") from None
    return gymnasium


def is_environment(given: object) -> "TypeIs[Env]":
    """Whoever holds an environment has imported Gymnasium, so this never needs to."""
    library = sys.modules.get("gymnasium")
    return library is not None and isinstance(given, library.Env)


def check_environment(env: object) -> None:
    if not isinstance(env, gymnasium().Env):
        raise InputError(f"a {type(env).__name__} is not a Gymnasium environment; give one from gymnasium.make")
    if not isinstance(env.action_space, gymnasium().spaces.Discrete):
        kind = type(env.action_space).__name__
        raise InputError(f"{name_of(env)} has {kind} actions; only Discrete ones work, so wrap it to offer a few")


def make(text: str, **parameters: Any) -> "Env":
    """The environment `ID` or `ID:name=value,...`. An argument wins over the text."""
    from refcvar.problems import parse_parameters

    library = gymnasium()
    name, _, written = text.rpartition(":") if "=" in text else (text, "", "")
    given = {key: _value(value) for key, value in parse_parameters(written).items()} | parameters
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The error repeats the warning.
            return library.make(name, **given)
    except (library.error.Error, ImportError, TypeError, ValueError, LookupError, AssertionError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"Gymnasium cannot make {text!r} ({cause}); check the ID and its parameters") from None


def _value(written: Any) -> Any:
    """A Python literal or a fraction, and otherwise the text itself."""
    try:
        return float(Fraction(written)) if "/" in str(written) else ast.literal_eval(str(written))
    except (ValueError, SyntaxError, ZeroDivisionError):
        return written


def name_of(env: "Env") -> str:
    spec = env.unwrapped.spec
    return f"gym:{spec.id}" if spec else type(env.unwrapped).__name__


def wrappers_of(env: "Env") -> list[Any]:
    return [env, *wrappers_of(env.env)] if isinstance(env, gymnasium().Wrapper) else []


def time_limit(env: "Env") -> int | None:
    limits = (one for one in wrappers_of(env) if isinstance(one, gymnasium().wrappers.TimeLimit))
    return min((limit._max_episode_steps for limit in limits), default=None)
