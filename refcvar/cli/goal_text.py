"""Goals written as text, such as `cvar(delay, 0.9) <= 9`. The syntax is Python's, and nothing is ever evaluated."""

import ast
import keyword
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple

from dp.errors import InputError
from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR, Goal, Mean, Neutral, SimpleGoal, WeightedSum
from dp.numerics.exact import as_text, exact


class Function(NamedTuple):
    usage: str
    objective: type[SimpleGoal]
    requirement: type[SimpleGoal] | None


FUNCTIONS = {
    "mean": Function("mean(NAME)", Neutral, Mean),
    "cvar": Function("cvar(NAME, CONFIDENCE)", BestCVaR, CVaR),
    "prob": Function("prob(NAME >= T)", BestChance, Chance),
    "quantile": Function("quantile(NAME, CONFIDENCE)", BestVaR, None),
}
_TERMS = ", ".join(function.usage for function in FUNCTIONS.values())


def parse_objective(text: str, *, maximise: bool) -> Goal:
    with _reading(text) as source:
        parts: list[tuple[Fraction, SimpleGoal]] = []
        for weight, call in source.summands(source.tree):
            function, fields = source.term(call, more=maximise)
            if weight < 0 and function.objective is not Neutral:  # A sum subtracts what is good the other way.
                weight, (function, fields) = -weight, source.term(call, more=not maximise)
                if not parts:  # Its first part gives its direction.
                    parts.append((Fraction(0), Neutral(of=fields["of"], more_is_better=maximise)))
            parts.append((weight, function.objective(**fields)))
        if len(parts) == 1 and parts[0][0] == 1:
            return parts[0][1]
        if any(isinstance(part, BestVaR) for _, part in parts):
            raise InputError("a quantile stands alone; give it no weight and no other term")
        return WeightedSum(parts=parts)


def parse_requirement(text: str) -> Goal:
    with _reading(text) as source:
        call, at_least, bound = source.comparison(source.tree, "mean(fuel) <= 7")
        if not isinstance(call, ast.Call):
            raise InputError(f"a requirement bounds one term, with no weight or sum; the terms are {_TERMS}")
        function, fields = source.term(call, more=at_least)
        if function.requirement is None:
            event = f"{ast.unparse(call.args[0])} {'>=' if at_least else '<='} {bound}"
            raise InputError(f"a quantile is only an objective; prob({event}) >= {fields['confidence']} says the same")
        fields["bound"] = bound
        return function.requirement(**fields)


def leading_total(objective: Goal) -> Goal:
    """The part of an objective that says best what the model is about: its first mean, or else its first term."""
    parts = objective.parts if isinstance(objective, WeightedSum) else [(1, objective)]
    return min(parts, key=lambda part: (exact(part[0]) <= 0, not isinstance(part[1], Neutral)))[1]


class GoalText:
    """Numbers and names are read from the text itself, so that they are exactly what was typed."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"""'[^']*'|"[^"]*"|\w+""", _quote_keyword, text.strip())
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(self.text, mode="eval").body

    def written(self, node: ast.expr) -> str:
        return ast.get_source_segment(self.text, node) or ""

    def summands(self, node: ast.expr, weight: Fraction = Fraction(1)) -> list[tuple[Fraction, ast.Call]]:
        match node:
            case ast.Call():
                return [(weight, node)]
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return self.summands(operand, _signed(sign, weight))
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return self.summands(left, weight) + self.summands(right, _signed(sign, weight))
            case ast.BinOp(left, ast.Mult(), right):
                factor, rest = (left, right) if _is_number(left) else (right, left)
                return self.summands(rest, weight * self.number(factor))
            case ast.BinOp(left, ast.Div(), right):
                return self.summands(left, weight / self.number(right))
            case ast.Compare():
                raise InputError("an objective has no bound; give that to --require")
        raise InputError(f"{self.written(node)} is not a term; the terms are {_TERMS}")

    def term(self, call: ast.Call, *, more: bool) -> tuple[Function, dict[str, Any]]:
        """With the fields of its goal, where `more` of the term is wanted, or less."""
        name = self.written(call.func)
        if not (function := FUNCTIONS.get(name.lower())):
            raise InputError(f"there is no function {name!r}; the terms are {_TERMS}")
        if call.keywords or len(call.args) != 1 + function.usage.count(","):
            raise InputError(f"write {function.usage}")
        total, *rest = call.args
        fields: dict[str, Any] = {"confidence": as_text(self.number(rest[0]))} if rest else {}
        if function.requirement is Chance:
            total, at_least, threshold = self.comparison(total, function.usage)
            fields, more = {"threshold": threshold, "success": more}, more == at_least
        return function, fields | {"of": self.name(total), "more_is_better": more}

    def comparison(self, node: ast.expr, example: str) -> tuple[ast.expr, bool, str]:
        """What is compared, whether it is to be at least the number, and the number."""
        match node:
            case ast.Compare(left, [ast.GtE() | ast.LtE() as relation], [right]):
                subject, number = (right, left) if _is_number(left) else (left, right)
                return subject, isinstance(relation, ast.GtE) == (subject is left), as_text(self.number(number))
        raise InputError(f"{self.written(node)} needs one <= or >=, as in {example}")

    def name(self, node: ast.expr) -> str:
        match node:
            case ast.Name():
                return self.written(node)
            case ast.Constant(str(name)):
                return name
        raise InputError(f"{self.written(node)} is not the name of a total; put an unusual name in quotes")

    def number(self, node: ast.expr) -> Fraction:
        match node:
            case ast.Constant(int() | float()):
                return exact(self.written(node))
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return _signed(sign, self.number(operand))
            case ast.BinOp(left, ast.Div(), right):
                return self.number(left) / self.number(right)
        raise InputError(f"{self.written(node)} is not a number; give a decimal or a fraction")


@contextmanager
def _reading(text: str) -> Iterator[GoalText]:
    try:
        yield GoalText(text)
    except InputError as error:
        raise InputError(f"in the goal {text!r}: {error}") from None
    except ZeroDivisionError:
        raise InputError(f"the goal {text!r} divides by 0") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the goal {text!r}; the terms are {_TERMS}, and a name with spaces goes in quotes"
        ) from None


def _quote_keyword(word: re.Match[str]) -> str:
    """`return` and `yield` are likely names for a total."""
    return repr(word[0]) if keyword.iskeyword(word[0]) else word[0]


def _is_number(node: ast.expr) -> bool:
    return not any(
        isinstance(getattr(part, "value", None), str) or isinstance(part, ast.Name) for part in ast.walk(node)
    )


def _signed(sign: ast.AST, number: Fraction) -> Fraction:
    return -number if isinstance(sign, ast.USub | ast.Sub) else number
