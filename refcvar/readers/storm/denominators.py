"""Exact fractions from a model that Storm built in floats, which takes under half the time of rationals.

Where a program writes its probabilities and rewards as constants, each number of the model is a sum of their products.
So it is a multiple of 1/D for a known D, and while D is small the nearest multiple to its float is the number itself.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

# Floats then have 21 bits to spare, for the rounding of a million operations.
_MOST_MULTIPLES = 2**32
_ROUNDING = Fraction(1, 10**6)
_CONSTANT = re.compile(r"(-?\d+(?:\*\d+)*)(?:/([1-9]\d*))?")
_STRUCTURE = re.compile(r'^rewards(?: "([^"\n]*)")?\n(.*?)^endrewards', re.MULTILINE | re.DOTALL)


class Denominators(NamedTuple):
    """The D of the probabilities and of each reward structure, or None where there is no small one."""

    probability: int | None
    rewards: dict[str, int | None]

    @property
    def complete(self) -> bool:
        return None not in (self.probability, *self.rewards.values())


UNKNOWN = Denominators(None, {})


def denominators_of(program: Any) -> Denominators:
    """For a PRISM program whose constants are substituted."""
    # stormpy shows the items of a reward structure only in the program's text, one to a line, as `guard: value;`.
    items = {name: re.findall(r"^.*: (.*);$", body, re.MULTILINE) for name, body in _STRUCTURE.findall(str(program))}
    names = [structure.name for structure in program.reward_models]
    return Denominators(
        _of_probabilities(program), {name: _of_sums(items[name]) if name in items else None for name in names}
    )


def _of_probabilities(program: Any) -> int | None:
    """Commands that synchronise multiply their probabilities, one from each module."""
    by_action: defaultdict[str, int] = defaultdict(lambda: 1)
    common = 1
    for module in program.modules:
        own: defaultdict[str, int] = defaultdict(lambda: 1)
        for command in module.commands:
            values = _constants(str(update.probability_expression) for update in command.updates)
            if values is None or min(values) < 0 or abs(sum(values, Fraction(-1))) > _ROUNDING:
                return None
            own[command.action_name] = math.lcm(own[command.action_name], *(value.denominator for value in values))
        common = math.lcm(common, own.pop("", 1))
        for action, denominator in own.items():
            by_action[action] *= denominator
    common = math.lcm(common, *by_action.values())
    return common if common <= _MOST_MULTIPLES else None


def _of_sums(items: list[str]) -> int | None:
    if (values := _constants(items)) is None:
        return None
    common = math.lcm(*(value.denominator for value in values))
    return common if common * max(sum(map(abs, values)), 1) <= _MOST_MULTIPLES else None


def _constants(expressions: Iterable[str]) -> list[Fraction] | None:
    """None unless each is a product of whole numbers, perhaps over another."""
    values = []
    for text in expressions:
        match = _CONSTANT.fullmatch(re.sub(r"[() ]", "", text))
        if not match or text.count("(") != text.count(")"):  # Unbalanced, it is just the tail of (a ? b : c).
            return None
        values.append(Fraction(math.prod(map(int, match[1].split("*"))), int(match[2] or 1)))
    return values


def meant(value: float, denominator: int | None) -> Fraction | float:
    """The number that Storm's float stands for.

    With no denominator that is a guess: a simple fraction within a few roundings, so that 0.1 + 0.2 is 0.3.
    """
    if denominator is not None:
        return Fraction(round(value * denominator), denominator)
    if not math.isfinite(value):
        return value
    simple = Fraction(value).limit_denominator(1_000_000)
    return simple if math.isclose(simple, value, rel_tol=1e-15) else value
