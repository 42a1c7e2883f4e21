"""The built-in problems."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from dp.errors import InputError
from dp.goals import Chance
from dp.model import Model
from refcvar.problems.ads import ads
from refcvar.problems.climb import CHANCE_GOAL, climb
from refcvar.problems.gridworld import chance_goal, gridworld
from refcvar.problems.small import betting, two_arm
from refcvar.problems.stopping import stopping, stopping_capped, stopping_printed


class BuiltIn(NamedTuple):
    """`chance` is the goal that the chance-constrained learners get in a comparison."""

    build: Callable[..., Model]
    summary: str
    chance: Chance


PROBLEMS = {
    "stopping": BuiltIn(
        stopping, "The paper's stopping problem, with a trade-off: p = 0.35", Chance(threshold=1.5, bound=0.02)
    ),
    "stopping-printed": BuiltIn(
        stopping_printed, "As printed, with max(5, price): infeasible", Chance(threshold=3, bound=0.05)
    ),
    "stopping-capped": BuiltIn(
        stopping_capped, "With min(5, price): buy at once, at no risk", Chance(threshold=3, bound=0.05)
    ),
    "two-arm": BuiltIn(two_arm, "One decision, whose optimum must randomise", Chance(threshold=10, bound=0.05)),
    "betting": BuiltIn(betting, "Ten rounds of bets (Rigter et al. 2022)", Chance(threshold=96, bound=0.05)),
    "ads": BuiltIn(ads, "A synthetic stand-in for the paper's ad study", Chance(threshold=0.5, bound=0.04)),
    "gridworld": BuiltIn(gridworld, "A slippery grid whose short way is the risky way", chance_goal()),
    "climb": BuiltIn(climb, "A shortest path: no horizon, and a fall starts it again", CHANCE_GOAL),
}


def build(name: str, /, horizon: int | None = None, **parameters: Any) -> Model:
    """A built-in. `horizon` goes to the builder where that has its own meaning for it, such as a deadline."""
    builder = PROBLEMS[name].build
    known = inspect.signature(stopping if name.startswith("stopping") else builder).parameters
    for parameter in parameters.keys() - known.keys():
        raise InputError(f"{name} has no parameter {parameter!r}; it has {', '.join(known) or 'none'}")
    if horizon is not None and "horizon" in known:
        return builder(horizon=horizon, **parameters)
    return builder(**parameters).with_options(horizon=horizon)


def parse_parameters(text: str) -> dict[str, Any]:
    """Read `size=12,slip=0.2`. Numbers stay as text, which the builders read exactly."""
    parameters: dict[str, Any] = {}
    for item in text.split(",") if text else ():
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value or key in parameters:
            raise InputError(f"cannot read the parameter {item!r}; give each once, as in gridworld:size=12,slip=0.2")
        if key == "goal":
            raise InputError("a goal cannot be written after a problem's name; give it apart from the model")
        parameters[key] = {"true": True, "false": False}.get(value.lower(), value)
    return parameters
