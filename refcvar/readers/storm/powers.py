"""A fault of Storm's: in floats it takes pow(-x, 2) for -pow(x, 2). It evaluates every condition and update so."""

import re
from typing import Any

from dp.errors import InputError

_ODD_EXPONENT = re.compile(r" \d*[13579]\)")


def check_powers(program: Any, is_exact: bool, name: str) -> None:
    """Refuse a PRISM program in which that could change a value."""
    if "^" not in (printed := str(program)):
        return
    if any(map(_raises_a_negation, _always_in_floats(program, printed) if is_exact else [printed])):
        raise InputError(
            f"{name} has a power of a negated number, such as pow(-x, 2), to which Storm gives the wrong sign; "
            "take the sign out of the power"
        )


def _always_in_floats(program: Any, printed: str) -> list[str]:
    commands = [command for module in program.modules for command in module.commands]
    updates = [assignment for command in commands for update in command.updates for assignment in update.assignments]
    reward_guards = re.findall(r"^(.*): .*;$", printed.partition("\nrewards")[2], re.MULTILINE)
    guards = [command.guard_expression for command in commands]
    return [*map(str, [*guards, *(part.expression for part in (*updates, *program.labels))]), *reward_guards]


def _raises_a_negation(expression: str) -> bool:
    """Storm prints it as `(-(x) ^ 2)`."""
    opened = []
    for mark in re.finditer(r"[()^]", expression):
        if mark[0] == "(":
            opened.append(mark.end())
        elif opened and mark[0] == ")":
            opened.pop()
        elif opened and expression[opened[-1]] == "-" and not _ODD_EXPONENT.match(expression, mark.end()):
            return True
    return False
