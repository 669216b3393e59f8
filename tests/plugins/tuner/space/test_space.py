import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from femtolab.errors import InputError
from femtolab.plugins.tuner.space import space as space_module
from femtolab.plugins.tuner.space.formulas import Formula
from femtolab.plugins.tuner.space.space import Space
from femtolab.plugins.tuner.space.values import parameter_values

PARAMETERS = {"a": [-3, 0, 1, 2, 8], "b": [0, 1, 4, 6], "c": [2], "d": [False, True]}

formulas = st.recursive(
    st.sampled_from([*PARAMETERS, "0", "1", "3", "2.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+ - * / // % < <= == != and or".split()), inner).map(  # noqa: SIM905
            lambda parts: f"({' '.join(parts)})"
        ),
        st.builds("({} < {} <= {})".format, inner, inner, inner),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("max({}, {})".format, inner, inner),
        st.builds("(not {})".format, inner),
        st.builds("({} not in (0, 4))".format, inner),
    ),
    max_leaves=8,
)


def python_says(text, configuration):
    try:
        return eval(text, {}, configuration)
    except ZeroDivisionError:
        return None


def configurations(space):
    return [space.configuration(row) for row in range(len(space))]


@settings(max_examples=150)
@given(formulas)
def test_both_evaluators_agree_with_python(text):
    everything = [dict(zip(PARAMETERS, c, strict=True)) for c in itertools.product(*PARAMETERS.values())]
    wanted = [c for c in everything if python_says(text, c)]
    if wanted:
        assert configurations(Space.restricted(PARAMETERS, [text])) == wanted
    else:
        with pytest.raises(InputError, match="No configuration is left"):
            Space.restricted(PARAMETERS, [text])
    formula = Formula(text, PARAMETERS)
    assert [formula(c) for c in wanted] == [python_says(text, c) for c in wanted]


def test_text_values_and_bit_tricks():
    space = Space.restricted(
        {"mode": ["slow", "fast"], "n": range(1, 7)}, ["mode == 'slow' or n & (n - 1) == 0"]
    )
    assert [c["n"] for c in configurations(space) if c["mode"] == "fast"] == [1, 2, 4]
    with pytest.raises(InputError, match="arithmetic needs numbers"):
        Space.restricted({"mode": ["slow", "fast"]}, ["mode * 2"])


def test_cutting_into_blocks_changes_nothing(monkeypatch):
    parameters, rule = {"a": range(7), "b": range(5), "c": range(9)}, ["(a + 2 * c) % 3 == 0", "a * b > c"]
    whole = configurations(Space.restricted(parameters, rule))
    monkeypatch.setattr(space_module, "_CHUNK", 4)
    assert configurations(Space.restricted(parameters, rule)) == whole


def test_ten_million_combinations_are_counted_exactly():
    space = Space.restricted(
        {name: range(10) for name in "abcdefg"}, ["(a + b + c + d + e + f + g) % 10 == 0"]
    )
    assert len(space) == 10**6


def test_rows_codes_and_neighbours():
    space = Space.restricted({"a": [4, 1, 2], "b": [1, 2, 3]}, ["a != b"])
    assert space.rows(space.codes(np.arange(len(space)))).tolist() == list(range(len(space)))
    assert space.row_of({"a": 2, "b": 2}) is None
    assert space.row_of({"a": 3, "b": 1}) is None
    near = [space.configuration(row) for row in space.neighbours(space.row_of({"a": 1, "b": 2}))]
    assert near == [{"a": 4, "b": 2}, {"a": 1, "b": 3}]


def test_spaces_past_the_limits_are_refused():
    with pytest.raises(InputError, match=r"10\^40 combinations; the limit is 100,000,000"):
        Space.restricted({f"p{i}": range(10) for i in range(40)})
    with pytest.raises(InputError, match="operations"):
        Space.restricted({name: range(100) for name in "abcd"}, ["a * b * c * d" + " + 1" * 50])


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("8, 16,32", (8, 16, 32)),
        ("8 16 8", (8, 16)),
        ("1..3", (1, 2, 3)),
        ("0..32 step 16", (0, 16, 32)),
        ("powers_of_two(3, 16)", (4, 8, 16)),
        ("Bool", (False, True)),
        ("fast; -O2; 0.5", ("fast", "-O2", 0.5)),
        ("[1, 2] + list(range(32, 64+1, 32))", (1, 2, 32, 64)),
        ("[2**i for i in range(4) if i != 1]", (1, 4, 8)),
        (512, (512,)),
    ],
)
def test_ways_of_writing_values(written, values):
    assert parameter_values(written) == values


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("[9**9**9]", "too large"),
        ("[1 << 10**9]", "too large"),
        ("list(range(10**12))", "100,000 values"),
        ("[0] * 10**9", "needs numbers"),
        ("[i for i in range(9999) for j in range(9999)]", "steps"),
        ("open('x')", "unknown function 'open'"),
        ("[().__class__]", "not allowed"),
        ("1, 4..8", "unclear"),
        (["a\n#include <x>"], "line break"),
        ([], "needs 1 to"),
    ],
)
def test_bad_values_are_refused(written, cause):
    with pytest.raises(InputError, match=cause):
        parameter_values(written)
