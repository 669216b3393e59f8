"""Evaluating a formula for many configurations at once."""

import ast
import math
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from femtolab import expressions
from femtolab.errors import InputError
from femtolab.plugins.tuner.space.formulas import OPERATORS, SYNTAX

_EXACT = 2.0**53
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *items: reduce(np.minimum, items),
    "max": lambda *items: reduce(np.maximum, items),
}
_UNARY_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "int": np.trunc,
    "float": np.positive,
    "round": np.rint,
    **{
        name: getattr(np, name)
        for name in ("abs", "ceil", "floor", "sqrt", "exp", "log", "log2", "sin", "cos")
    },
}


class Column(NamedTuple):
    values: Any
    #: Where Python would have raised, as for a division by zero.
    undefined: Any = np.False_

    @property
    def truth(self) -> Any:
        return np.asarray(self.values, dtype=bool)

    @property
    def numbers(self) -> Any:
        if np.asarray(self.values).dtype == object:
            raise TypeError("arithmetic needs numbers")
        return np.asarray(self.values, dtype=float)


def as_array(values: Any) -> Any:
    """A parameter's values as `ArrayFormula` takes them."""
    return np.array(values, dtype=object if any(isinstance(value, str) for value in values) else float)


class ArrayFormula:
    """Variables are arrays that broadcast, so a part that uses few parameters costs little."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        self.text = text
        self._tree = expressions.parse(text, names, [*_FUNCTIONS, *_UNARY_FUNCTIONS], SYNTAX)
        self.variables = expressions.variables(self._tree)

    def operations(self, sizes: Mapping[str, int]) -> int:
        """How many elements an evaluation computes, given the number of values of each variable."""
        total = 0
        for node in ast.walk(self._tree):
            if isinstance(node, ast.expr) and not isinstance(node, ast.Name | ast.Constant):
                parts = sum(1 for _ in ast.iter_child_nodes(node))
                listed = [c for c in getattr(node, "comparators", ()) if isinstance(c, ast.List | ast.Tuple)]
                parts += sum(len(items.elts) for items in listed)
                total += max(1, parts - 2) * math.prod(sizes[name] for name in expressions.variables(node))
        return total

    def __call__(self, values: Mapping[str, Any]) -> Column:
        try:
            with np.errstate(all="ignore"):
                return _evaluate(self._tree, values)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"{expressions.quoted(self.text)} cannot be evaluated: {error}.") from None


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Column:
    match node:
        case ast.Constant(value=value):
            return Column(as_array([value]).reshape(()))
        case ast.Name(id=name):
            return Column(values[name])
        case ast.UnaryOp(op=op, operand=operand):
            inner = _evaluate(operand, values)
            result = ~inner.truth if isinstance(op, ast.Not) else OPERATORS[type(op)](inner.numbers)
            return Column(result, inner.undefined)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _evaluate(left, values), _evaluate(right, values)
            return _finite(_binary(op, a.numbers, b.numbers), a, b)
        case ast.BoolOp(op=op, values=parts):
            join = _either if isinstance(op, ast.Or) else _both
            return reduce(join, (_evaluate(part, values) for part in parts))
        case ast.Compare(left=first, ops=ops, comparators=others):
            pairs = zip(ops, [first, *others], others, strict=False)
            return reduce(_both, (_compare(op, left, right, values) for op, left, right in pairs))
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return _choose(*(_evaluate(part, values) for part in (test, body, orelse)))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            if name in _UNARY_FUNCTIONS and len(arguments) != 1:
                raise TypeError(f"{name} takes one number")
            columns = [_evaluate(argument, values) for argument in arguments]
            function = _FUNCTIONS.get(name) or _UNARY_FUNCTIONS[name]
            return _finite(function(*(column.numbers for column in columns)), *columns)
    raise TypeError("a list can only follow 'in'")


def _binary(op: ast.operator, a: Any, b: Any) -> Any:
    if isinstance(op, ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow):
        return OPERATORS[type(op)](a, b)
    if any(np.max(np.abs(part), where=np.isfinite(part), initial=0) > _EXACT for part in (a, b)):
        raise OverflowError("whole numbers are exact only up to 2**53")
    if isinstance(op, ast.LShift | ast.RShift):
        return a * 2.0**b if isinstance(op, ast.LShift) else np.floor(a / 2.0**b)
    if isinstance(op, ast.BitAnd | ast.BitOr):
        return OPERATORS[type(op)](a.astype(np.int64), b.astype(np.int64))
    return OPERATORS[type(op)](a, b)


def _finite(result: Any, *sources: Column) -> Column:
    finite = np.isfinite(result)
    undefined = np.False_ if finite.all() else ~finite
    return Column(result, reduce(np.logical_or, (source.undefined for source in sources), undefined))


def _compare(op: ast.cmpop, left: ast.expr, right: ast.expr, values: Mapping[str, Any]) -> Column:
    if isinstance(op, ast.In | ast.NotIn):
        if not isinstance(right, ast.List | ast.Tuple):
            raise TypeError("'in' needs a list")
        matches = (_compare(ast.Eq(), left, item, values) for item in right.elts)
        found = reduce(_either, matches, Column(np.False_))
        return Column(found.truth ^ isinstance(op, ast.NotIn), found.undefined)
    a, b = _evaluate(left, values), _evaluate(right, values)
    return Column(OPERATORS[type(op)](a.values, b.values), a.undefined | b.undefined)


def _choose(test: Column, yes: Column, no: Column) -> Column:
    undefined = test.undefined
    if yes.undefined.any() or no.undefined.any():
        undefined = undefined | np.where(test.truth, yes.undefined, no.undefined)
    return Column(np.where(test.truth, yes.values, no.values), undefined)


def _either(first: Column, second: Column) -> Column:
    return _choose(first, first, second)


def _both(first: Column, second: Column) -> Column:
    return _choose(first, second, first)
