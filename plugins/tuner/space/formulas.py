"""Evaluating a formula for one configuration, with Python's meaning and bounded work."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from femtolab import expressions
from femtolab.errors import InputError

MAX_LIST = 100_000
_MAX_STEPS = 1_000_000
_MAX_BITS = 256

SYNTAX = expressions.ARITHMETIC | expressions.INTEGERS | expressions.LOGIC | expressions.CHOICES
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    if len(numbers) > MAX_LIST:
        raise ValueError(f"a list may have {MAX_LIST:,} values")
    return list(numbers)


def _powers_of_two(low: float, high: float) -> list[int]:
    return [2**power for power in range(63) if low <= 2**power <= high]


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    # `max(width)` asks for a parameter's largest value, and a parameter may have only one.
    return lambda *given: given[0] if len(given) == 1 and not isinstance(given[0], list) else choose(*given)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": _extreme(min),
    "max": _extreme(max),
    "int": int,
    "float": float,
    "round": lambda number: round(number),
    "len": len,
    "list": list,
    "range": _range,
    "powers_of_two": _powers_of_two,
    **{name: getattr(math, name) for name in ("ceil", "floor", "sqrt", "exp", "log", "log2", "sin", "cos")},
}


class Formula:
    """Checked on creation; calling it raises `InputError` where Python would raise."""

    def __init__(self, text: str | float, names: Collection[str]) -> None:
        self.text = str(text)
        self._tree = expressions.parse(self.text, names, _FUNCTIONS, SYNTAX | expressions.SEQUENCES)
        self.variables = expressions.variables(self._tree)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        try:
            return _Evaluation().of(self._tree, values)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{expressions.quoted(self.text)} cannot be evaluated: {error}.") from None

    def count(self, values: Mapping[str, Any]) -> int:
        """The value as a size."""
        result = self(values)
        if not isinstance(result, int | float) or not 1 <= result < 2**62 or result != int(result):
            raise InputError(
                f"{expressions.quoted(self.text)} must give a positive whole number, not {result!s:.40}."
            )
        return int(result)


class _Evaluation:
    def __init__(self) -> None:
        self._steps = 0

    def of(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        result = self._compute(node, values)
        self._spend(1 + (len(result) if isinstance(result, list) else 0))
        if isinstance(result, complex):
            raise ValueError("the result is not a real number")
        if isinstance(result, int) and result.bit_length() > _MAX_BITS:
            raise OverflowError("the number is too large")
        return result

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise ValueError(f"it takes more than {_MAX_STEPS:,} steps")

    def _compute(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return values[name]
            case ast.UnaryOp(op=op, operand=operand):
                return OPERATORS[type(op)](self.of(operand, values))
            case ast.BinOp(left=left, op=op, right=right):
                return _binary(op, self.of(left, values), self.of(right, values))
            case ast.BoolOp(op=op, values=parts):
                for part in parts:
                    result = self.of(part, values)
                    if bool(result) == isinstance(op, ast.Or):
                        break
                return result
            case ast.Compare(left=first, ops=ops, comparators=others):
                previous = self.of(first, values)
                for comparison, other in zip(ops, others, strict=True):
                    if not OPERATORS[type(comparison)](previous, previous := self.of(other, values)):
                        return False
                return True
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self.of(body if self.of(test, values) else orelse, values)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _FUNCTIONS[name](*(self.of(argument, values) for argument in arguments))
            case ast.Subscript(value=items, slice=index):
                return self.of(items, values)[self.of(index, values)]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.of(item, values) for item in items]
            case ast.ListComp(elt=item, generators=loops):
                return [self.of(item, scope) for scope in self._scopes(loops, values)]
        raise AssertionError(node)

    def _scopes(self, loops: list[ast.comprehension], outer: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        scopes = [outer]
        for loop in loops:
            name = ast.unparse(loop.target)
            scopes = [{**scope, name: item} for scope in scopes for item in self.of(loop.iter, scope)]
            scopes = [scope for scope in scopes if all(self.of(test, scope) for test in loop.ifs)]
        return scopes


def _binary(op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(left, list) and isinstance(right, list) and isinstance(op, ast.Add):
        return left + right
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        raise TypeError("arithmetic needs numbers")
    if isinstance(op, ast.Pow | ast.LShift) and isinstance(right, int) and right > 4 * _MAX_BITS:
        raise OverflowError("the number is too large")
    return OPERATORS[type(op)](left, right)
