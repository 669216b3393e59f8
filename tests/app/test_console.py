import json
import math

from femtolab.console import print_json


def test_numbers_that_json_cannot_hold_become_null(capsys):
    print_json({"means": {"a": math.nan, "b": 1.5}, "rows": [(math.inf, "NaN")]})
    assert json.loads(capsys.readouterr().out) == {"means": {"a": None, "b": 1.5}, "rows": [[None, "NaN"]]}
