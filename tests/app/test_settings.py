import csv
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from femtolab.errors import InputError
from femtolab.settings import Settings, any_case, setting, with_paths_from
from femtolab.tables import write_csv


class Circle(Settings):
    kind: Literal["circle"] = "circle"
    radius: float = setting(1.0, help="", gt=0)


class Square(Settings):
    kind: Literal["square"] = "square"


class Drawing(Settings):
    title: str = setting("", help="")
    paper: Literal["A4", "letter"] | None = setting(None, help="")
    shapes: tuple[Annotated[Circle | Square, Field(discriminator="kind"), any_case("kind")], ...] = ()


def test_keys_and_choices_match_in_any_case_and_text_keeps_its_own():
    given = {"Title": "MiXed", "PAPER": "a4", "shapes": [{"Kind": "CIRCLE", "Radius": 2}]}
    assert Drawing.from_dict(given) == Drawing(title="MiXed", paper="A4", shapes=(Circle(radius=2),))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"titel": ""}, "unknown key 'titel'. Did you mean 'title'?"),
        ({"title": "", "TITLE": ""}, "'title' is given twice"),
        ({"shapes": [{"kind": "circel"}]}, "Did you mean 'circle'?"),
        (
            {"shapes": [{"kind": "square"}, {"kind": "circle", "radius": 0}]},
            "shapes[2].circle.radius: should be",
        ),
        ({"shapes": [{"kind": "circle", "radius": True}]}, "must be a number"),
    ],
)
def test_errors_name_the_place_and_the_cause(given, message):
    with pytest.raises(InputError) as error:
        Drawing.from_dict(given)
    assert message in str(error.value)


@given(title=st.text(), radius=st.floats(1e-300, 1e300))
def test_toml_keeps_any_text_and_number(tmp_path, title, radius):
    drawing = Drawing(title=title, shapes=(Circle(radius=radius), Square()))
    drawing.write_toml(tmp_path / "drawing.toml")
    assert Drawing.from_toml(tmp_path / "drawing.toml") == drawing


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"title = " + b"[" * 5000, "too deeply"),
        ("title = 'é'".encode("utf-16"), "UTF-8"),
        (b" " * 2**25, "too large"),
    ],
    ids=["deep", "utf-16", "large"],
)
def test_unreadable_files_are_refused_by_cause(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Drawing.from_toml(tmp_path / "bad.toml")


def test_a_file_states_its_version_and_a_newer_one_is_refused_before_its_keys_are_judged():
    class Plain(Settings):
        size: int = setting(1, help="Any number.")

    assert Plain(size=2).to_toml() == "version = 1\nsize = 2\n"
    assert Plain.from_dict({"Version": 1, "size": 2}) == Plain(size=2)
    with pytest.raises(InputError, match="newer femtolab"):
        Plain.from_dict({"novelty": True, "version": 2})
    with pytest.raises(InputError, match="must be a whole number"):
        Plain.from_dict({"version": "one"})


def test_csv_keeps_text_from_becoming_a_formula(tmp_path):
    write_csv(tmp_path / "table.csv", ["=name", "x"], [["@SUM(A1)", -1.5], ["a,b", 2]])
    with (tmp_path / "table.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=name", "x"], ["'@SUM(A1)", "-1.5"], ["a,b", "2"]]


def test_a_bad_entry_is_not_also_reported_as_a_list_that_is_too_short():
    class Plate(Settings):
        holes: tuple[Circle, ...] = setting(help="", min_length=1)

    with pytest.raises(InputError) as refusal:
        Plate.from_dict({"holes": [{"radius": -1}]})
    assert str(refusal.value) == "holes[1].radius: should be greater than 0 (got -1)"


def test_settings_are_not_written_over_a_file_that_they_name(tmp_path):
    class Reading(Settings):
        files: tuple[Path, ...] = setting((), help="What is read")

    (source := tmp_path / "table.txt").write_text("data")
    with pytest.raises(InputError, match="also the input"):
        Reading(files=[source]).write_toml(source)
    assert source.read_text() == "data"


def test_given_paths_move_at_any_depth_and_the_rest_stays_left_out(tmp_path):
    class Part(Settings):
        file: Path | None = None
        usual: Path = Path("usual")

    class Whole(Settings):
        parts: list[Part]
        named: dict[str, tuple[Path, ...]]

    whole = with_paths_from(Whole(parts=[{"file": "a"}, {}], named={"b": ["~/b"]}), tmp_path)
    assert whole.input_files() == [tmp_path / "a", Path("usual"), Path("usual"), Path.home() / "b"]
    assert [part.model_fields_set for part in whole.parts] == [{"file"}, set()]


class Cell(Settings):
    heat: float = setting(300.0, help="", unit="K", gt=0)
    pressure: float | None = setting(None, help="", unit="bar")
    length: float = setting(1.0, help="", unit="cm")
    cut: float = setting(1.0, help="", unit="cm⁻¹")
    share: float = setting(0.1, help="", unit="mol/mol", le=1)
    mass: float = setting(1.0, help="", unit="m")


@pytest.mark.parametrize(
    ("key", "text", "number"),
    [
        ("heat", "25 °C", 298.15),
        ("heat", "-40C", 233.15),
        ("heat", "\N{MINUS SIGN}40 \N{MASCULINE ORDINAL INDICATOR}C", 233.15),
        ("heat", "1e3", 1000),
        ("heat", "1.2e3 K", 1200),
        ("pressure", "760 torr", 1.01325),
        ("pressure", " 2 MPa ", 20),
        ("pressure", "1013.25hPa", 1.01325),
        ("length", "2 m", 200),
        ("length", "50 \N{GREEK SMALL LETTER MU}m", 0.005),
        ("length", "50 \N{MICRO SIGN}m", 0.005),
        ("cut", "25 cm-1", 25),
        ("cut", "25 1/cm", 25),
        ("cut", "251/cm", 251),
        ("cut", "29.9792458 GHz", 1),
        ("share", "400 ppm", 4e-4),
        ("share", "2%", 0.02),
    ],
)
def test_a_number_may_come_with_its_unit(key, text, number):
    assert Cell.from_dict({key: text}).to_dict()[key] == pytest.approx(number, rel=1e-9)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("pressure", "2 mPa", "'mPa' is not a known unit of pressure. Use bar, mbar, atm, Torr"),
        ("pressure", "3 cm", "'cm' is not a known unit of pressure"),
        ("pressure", "1,5 bar", "the comma of '1,5 bar' may mark decimals or thousands"),
        ("heat", "-300 °C", "should be greater than 0"),
        ("mass", "2 cm", "should be a valid number"),
    ],
)
def test_a_unit_that_does_not_fit_is_refused(key, text, message):
    with pytest.raises(InputError, match=f"{key}: {message}"):
        Cell.from_dict({key: text})
