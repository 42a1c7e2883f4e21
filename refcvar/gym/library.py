"""Reaching Gymnasium, and the environments that it makes by name."""

import ast
import inspect
import sys
import warnings
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from dp.errors import InputError
from dp.numerics.exact import as_float

if TYPE_CHECKING:
    from gymnasium import Env
    from typing_extensions import TypeIs

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)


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

    name, _, written = text.rpartition(":") if "=" in text else (text, "", "")
    given = {key: _value(value) for key, value in parse_parameters(written).items()} | parameters
    env = _make(name, given, text)
    flags = _flags(env, given)
    return _make(name, given | flags, text) if flags else env


def _flags(env: "Env", given: dict[str, Any]) -> dict[str, bool]:
    """The parameters that are text but mean true or false. Python would take any text, 'no' included, as true."""
    defaults = {name: part.default for name, part in inspect.signature(type(env.unwrapped)).parameters.items()}
    flags = {}
    for name, value in given.items():
        if not isinstance(value, str) or isinstance(defaults.get(name), str):
            continue
        is_flag = isinstance(defaults.get(name), bool)
        if value.lower() in _FLAGS and (is_flag or len(value) > 1):
            flags[name] = _FLAGS[value.lower()]
        elif is_flag:
            raise InputError(f"{name} is {value!r}; give true or false")
    return flags


def _make(name: str, given: dict[str, Any], text: str) -> "Env":
    library = gymnasium()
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


def take_step(env: "Env", action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """Gymnasium's five values. Safety-Gymnasium gives the cost third of six, and it becomes `info["cost"]`."""
    result: Any = env.step(action)
    if len(result) == 6:
        result = *result[:2], *result[3:5], {**result[5], "cost": result[2]}
    if len(result) != 5:
        raise InputError(
            f"step() of {name_of(env)} gave {len(result)} values; "
            "return (observation, reward, terminated, truncated, info)"
        )
    observation, reward, terminated, truncated, info = result
    return observation, one_number(reward, "reward"), bool(terminated), bool(truncated), info


def one_number(value: Any, name: str) -> float:
    try:
        return as_float(value)
    except (TypeError, ValueError):
        shown = " ".join(repr(value).split())
        raise InputError(f"the environment gave the {name} {shown}; wrap it to give one number") from None


def name_of(env: "Env") -> str:
    spec = env.unwrapped.spec
    return f"gym:{spec.id}" if spec else type(env.unwrapped).__name__


def wrappers_of(env: "Env") -> list[Any]:
    return [env, *wrappers_of(env.env)] if isinstance(env, gymnasium().Wrapper) else []


def time_limit(env: "Env") -> int | None:
    limits = (one for one in wrappers_of(env) if isinstance(one, gymnasium().wrappers.TimeLimit))
    return min((limit._max_episode_steps for limit in limits), default=None)
