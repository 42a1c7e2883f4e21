"""Finding the user's own learners, and giving them names."""

import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from dp.errors import InputError
from refcvar.gym.library import gymnasium
from refcvar.learners import ALGORITHMS

# `learner(env, goal, steps, seed)` yields policies, or returns one.
Learner = Callable[..., object]
Learners = Mapping[str, Learner | str]
_OPTIMA = [f"{how} {kind}" for how in ("exact", "bounded", "safest") for kind in ("neutral", "CVaR", "chance")]


def ours_and_theirs(
    algorithms: str | Sequence[str] | None, learners: Learners | None, *, paper: bool = False
) -> tuple[list[str] | None, dict[str, Learner]]:
    """The names of our learners, or None for all that fit, and the user's functions. Ours join theirs only if asked."""
    if not (learners is None or isinstance(learners, Mapping)):
        raise InputError(f"learners is a {type(learners).__name__}; give a dict of names and functions: {{'mine': f}}")
    names = [algorithms] if isinstance(algorithms, str) else list(algorithms or ())
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"algorithms holds {wrong[0]!r}; give names, and functions as learners={{'mine': f}}")
    given: dict[str, Learner | str] = dict(learners or {})
    theirs = {_checked_name(name): _checked(name, one) for name, one in given.items()}
    theirs |= {name: _checked(name, name) for name in names if ":" in name and name not in theirs}
    if theirs:
        gymnasium()
    everything = algorithms is None and (paper or not theirs)
    return None if everything else [name for name in names if name not in theirs], theirs


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f"a learner is named {name!r}; give it some text as a name")
    if name in ALGORITHMS or name in _OPTIMA:
        raise InputError(f"{name!r} is the name of one of refcvar's own rows; give your learner another")
    return name


def _checked(name: str, given: Learner | str) -> Learner:
    function = _imported(given) if isinstance(given, str) else given
    try:
        inspect.signature(function).bind("env", "goal", "steps", "seed")
    except TypeError as error:
        raise InputError(f"the learner {name!r} must be a function of (env, goal, steps, seed): {error}") from None
    except ValueError:  # Compiled code may have no signature.
        pass
    return function


def _imported(text: str) -> Learner:
    source, _, name = text.rpartition(":")
    if not (source and name):
        raise InputError(f"cannot read the learner {text!r}; write module:function or file.py:function")
    try:
        module = _from_file(Path(source)) if source.endswith(".py") else _from_folder(Path.cwd(), source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import the learner {text!r}: {cause(error)}") from error
    try:
        function: Learner = operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"{getattr(module, '__file__', source)} has no function {name!r}; check the name") from None
    return function


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError("there is no such file")
    module = _from_folder(path.resolve().parent, path.resolve().stem)
    if not path.samefile(module.__file__ or "."):
        raise InputError(f"another module is already named {path.stem!r}; rename the file")
    return module


def _from_folder(folder: Path, module: str) -> ModuleType:
    """The folder stays on the path, for the module's later imports and for the worker processes."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    return importlib.import_module(module)


def cause(error: BaseException) -> str:
    """One line."""
    text = " ".join(str(error).split())
    text = text if len(text) <= 400 else f"{text[:400]}..."
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}".removesuffix(": ")
