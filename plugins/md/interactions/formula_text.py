"""Checking the text of a typed potential. It needs no sympy, so a form can do it at every edit."""

import ast
import keyword
from collections.abc import Collection

from femtolab import expressions
from femtolab.errors import InputError

MAX_PARTS = 300
MAX_PARAMETERS = 32
#: With the number of arguments of each.
FUNCTIONS = {
    **dict.fromkeys(("exp", "log", "sqrt", "erf", "erfc", "sin", "cos", "atan", "sinh", "cosh", "tanh"), 1),
    "abs": 1,
    "min": 2,
    "max": 2,
}
_SYNTAX = expressions.ARITHMETIC | {ast.IfExp, ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE}


def parse_formula(text: str, parameters: Collection[str]) -> ast.expr:
    """The tree of a formula in r. Its only comparisons are single ones, in `a if r < b else c`."""
    for name in parameters:
        if not name.isidentifier() or keyword.iskeyword(name) or name in ("r", "pi", *FUNCTIONS):
            raise InputError(f"'{name}' cannot be the name of a parameter.")
    # Replaced in the text, since Python's own ^ binds less tightly than a product.
    powers = text.replace("^", "**").replace("−", "-")
    tree = expressions.parse(powers, {"r", "pi", *parameters}, FUNCTIONS, _SYNTAX)
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    if len(nodes) > MAX_PARTS:
        raise InputError(f"The formula has {len(nodes):,} parts, and the limit is {MAX_PARTS}.")
    conditions = [node.test for node in nodes if isinstance(node, ast.IfExp)]
    for node in nodes:
        is_condition = any(node is condition for condition in conditions)
        if is_condition != isinstance(node, ast.Compare) or len(getattr(node, "ops", ())) > 1:
            raise InputError("A choice in a formula takes one comparison, as in: a if r < b else c.")
        match node:
            case ast.Call(func=ast.Name(id=name), args=arguments) if len(arguments) != FUNCTIONS[name]:
                raise InputError(
                    f"{name} takes {'two arguments' if FUNCTIONS[name] > 1 else 'one argument'}."
                )
    if "r" not in expressions.variables(tree):
        raise InputError(f"{expressions.quoted(text)} does not depend on the distance r.")
    return tree
