"""Small wrong versions of a source file. Messages, annotations, decorators and assertions are left alone."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

SWAPS: dict[type, type] = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult,
    ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd,
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In, ast.And: ast.Or, ast.Or: ast.And,
}  # fmt: skip
PAIRS = [("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("any", "all"), ("bisect_left", "bisect_right")]
OPPOSITES = dict(PAIRS) | {second: first for first, second in PAIRS}
SKIPPED_FIELDS = {"annotation", "returns", "decorator_list", "exc"}


class Mutant(NamedTuple):
    """`new` takes the place of the bytes from `start` to `end`. The `name` survives edits to other lines."""

    path: str
    line: int
    name: str
    start: int
    end: int
    new: str

    def applied_to(self, source: bytes) -> bytes:
        return source[: self.start] + self.new.encode() + source[self.end :]


def mutants_of(path: str, source: bytes) -> Iterator[Mutant]:
    lines, seen = source.splitlines(keepends=True), Counter[str]()
    for node, scope in _nodes(ast.parse(source), ""):
        for changed in _changes(node):
            start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
            end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
            old, new = ast.unparse(node), ast.unparse(changed)
            name = f"{scope}: {old} -> {new} @{node.col_offset} of {lines[node.lineno - 1].decode().strip()}"
            seen[name] += 1
            name += "'" * (seen[name] - 1)
            yield Mutant(path, node.lineno, name, start, end, new if isinstance(node, ast.stmt) else f"({new})")


def replacement(path: str, source: bytes, name: str, old: str, new: str) -> Mutant:
    start = source.index(old.encode())
    return Mutant(path, source.count(b"\n", 0, start) + 1, name, start, start + len(old.encode()), new)


def _nodes(node: ast.AST, scope: str) -> Iterator[tuple]:
    """Each node that may be changed, with the name of the function around it."""
    if isinstance(node, ast.JoinedStr | ast.Assert):
        return
    yield node, scope
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in SKIPPED_FIELDS:
                yield from _nodes(child, node.name if isinstance(node, ast.FunctionDef) else scope)


def _changes(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign) and type(node.op) in SWAPS:
        yield _with(node, op=SWAPS[type(node.op)]())
    match node:
        case ast.BinOp(op=ast.Mult()):
            yield from (node.left, node.right)
        case ast.BinOp(op=ast.Div()):
            yield node.left
        case ast.Compare(ops=ops):
            yield from (_with(node, ops=[*ops[:i], SWAPS[type(op)](), *ops[i + 1 :]]) for i, op in enumerate(ops))
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Name(id=name) if name in OPPOSITES:
            yield _with(node, id=OPPOSITES[name])
        case ast.Attribute(attr=name) if name in OPPOSITES:
            yield _with(node, attr=OPPOSITES[name])
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Raise() | ast.Assign(targets=[ast.Subscript()]):
            yield ast.Pass()


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
