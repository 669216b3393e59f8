import ast

import pytest

from femtolab.errors import InputError
from femtolab.expressions import ARITHMETIC, LOGIC, SEQUENCES, parse, variables


def test_allowed_text_gives_its_tree():
    tree = parse(" 4 * eps *\r\n exp(-r**2) ", ["eps", "r"], ["exp"])
    assert ast.unparse(tree) == "4 * eps * exp(-r ** 2)"
    assert variables(tree) == {"eps", "r"}


def test_syntax_is_opted_into():
    text = "[i for i in range(3) if i > r]"
    assert isinstance(parse(text, ["r"], ["range"], ARITHMETIC | LOGIC | SEQUENCES), ast.ListComp)
    with pytest.raises(InputError, match="not allowed"):
        parse(text, ["r"], ["range"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("r.real", "'r.real' is not allowed"),
        ("open(r)", "unknown function 'open'"),
        ("exp(x=r)", "plain arguments"),
        ("(lambda: 1)()", "named function"),
        ("exp", "unknown name 'exp'"),
        ("R + 1", "Did you mean 'r'?"),
        ("r ^ 2", "write ** for a power"),
        ("'r'", "not allowed"),
        ("1j", "not allowed"),
        ("r +", "not an expression"),
        ("", "not an expression"),
        ("-" * 150 + "r", "nests more than 100"),
        ("-" * 19_000 + "r", "nests more than 100"),
        ("exp(" + "r," * 6000 + ")", "more than 5,000 parts"),
        ("r" * 30_000, "the limit is 20,000"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InputError) as refusal:
        parse(text, ["r"], ["exp"])
    assert cause in str(refusal.value)
