"""A sweep's index from the records of its points, each of which holds the sweep cut down to that point."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from femtolab.plugins.md.sweep.settings import SweepSettings


def origin_of(settings: SweepSettings) -> dict[str, Any]:
    """What each point's record keeps for `rebuilt_index`, beside its "number"."""
    stored = settings.to_dict()
    options = {key: value for key, value in stored["sweep"].items() if key not in (*settings.names, "table")}
    return {
        "unswept": stored | {"sweep": options},
        "table": [column.name for column in settings.table],
    }


def rebuilt_index(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of the sweep that made the last of `records`, with the points that it has finished."""
    newest = records[-1]
    alike = {
        json.dumps(record["values"]): record
        for record in records
        if record["unswept"] == newest["unswept"] and list(record["values"]) == list(newest["values"])
    }
    points = sorted(alike.values(), key=lambda record: record["number"])
    table = newest["table"]
    rows = _distinct([[point["values"][name] for name in table] for point in points])
    grid = {
        name: _distinct([point["values"][name] for point in points])
        for name in newest["values"]
        if name not in table
    }
    if len(rows) * math.prod(map(len, grid.values())) == len(points):
        order = [(rows, table), *(([[value] for value in values], [name]) for name, values in grid.items())]
        points.sort(
            key=lambda p: [axis.index([p["values"][name] for name in names]) for axis, names in order]
        )
    else:  # a grid with holes
        table, grid = list(newest["values"]), {}
        rows = [list(point["values"].values()) for point in points]
    columns = {"table": dict(zip(table, map(list, zip(*rows, strict=True)), strict=True))} if table else {}
    settings = newest["unswept"] | {"sweep": grid | newest["unswept"]["sweep"] | columns}
    return {"version": newest["version"], "settings": settings, "points": points}


def _distinct(values: Sequence[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())
