"""One typed description of a job: the Python argument, the TOML file, the form and the stored record."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticUndefined

from femtolab.arguments import checked
from femtolab.documents import parse_toml, read_text
from femtolab.errors import InputError, refuse_newer, suggestion
from femtolab.folders import replacing
from femtolab.quantities import in_unit, is_convertible

__all__ = [
    "Settings",
    "any_case",
    "explain",
    "presentation_of",
    "read_toml",
    "setting",
    "take_version",
    "with_paths_from",
    "with_paths_moved",
    "workspace_named_in",
]

T = TypeVar("T")

MAX_TOML_BYTES = 16 * 2**20
#: Heads a file that the window saves, so that it finds its way back to any plugin's workspace.
WORKSPACE_COMMENT = "# femtolab workspace: "


@dataclass(frozen=True)
class Presentation:
    """How the form shows a field."""

    unit: str = ""
    advanced: bool = False
    slider: tuple[float, float] | None = None
    logarithmic: bool = False


def setting(
    default: Any = PydanticUndefined,
    *,
    help: str,
    label: str | None = None,
    unit: str = "",
    advanced: bool = False,
    slider: tuple[float, float] | None = None,
    logarithmic: bool = False,
    **bounds: Any,
) -> Any:
    """A field of a `Settings` model, with what its form and its docstring say about it.

    Write `steps: int = setting(100, help=...)`. For a required field write `steps: Annotated[int,
    setting(help=...)]`, since type checkers take any assignment for a default.

    Args:
        default: The value when none is given. Without it, the field is required.
        help: What the field means, in a few words.
        label: Its title in the form. None makes one from its name.
        unit: The unit of its numbers. With a common one, such as "bar", text such as "100 Torr" is converted.
        advanced: Fold it away in the form.
        slider: The range of a slider beside the number.
        logarithmic: Whether that slider is logarithmic.
        **bounds: pydantic's gt, ge, lt, le, min_length and max_length.
    """
    field = Field(default, description=help, title=label, **bounds)
    field.metadata.append(Presentation(unit, advanced, slider, logarithmic))
    if is_convertible(unit):
        field.metadata.append(BeforeValidator(functools.partial(_converted, unit)))
    return field


def _converted(unit: str, value: Any) -> Any:
    number = in_unit(value, unit) if isinstance(value, str) else None
    return value if number is None else number


def presentation_of(field: FieldInfo) -> Presentation:
    """The `unit`, `advanced`, `slider` and `logarithmic` that `setting` was given for a field.

    Args:
        field: An entry of a model's `model_fields`.
    """
    return next((item for item in field.metadata if isinstance(item, Presentation)), Presentation())


def any_case(tag: str) -> BeforeValidator:
    """For `Annotated[A | B, Field(discriminator=tag), any_case(tag)]`: the tag may be in any letter case.

    Args:
        tag: The name of the field that tells the models apart, in lower case.
    """

    def lower_tag(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return dict(
            (tag, str(v).lower()) if str(key).lower() == tag else (key, v) for key, v in value.items()
        )

    return BeforeValidator(lower_tag)


class Settings(BaseModel):
    """Immutable, validated settings. Keys and choices match in any letter case; unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    #: Heads a TOML file as `version`, which may be left out. A higher one is refused.
    FORMAT_VERSION: ClassVar[int] = 1

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Add the fields to the docstring, so that `help` shows what the form does."""
        super().__pydantic_init_subclass__(**options)
        if cls.__doc__ and (fields := cls.model_fields):
            text, heading, example = inspect.cleandoc(cls.__doc__).partition("\n\nExample:")
            rows = "".join(f"\n    {_described(name, field)}" for name, field in fields.items())
            cls.__doc__ = f"{text}\n\nArgs:{rows}{heading}{example}"

    # `wraps` copies pydantic's mark that validation need not call this, so nested errors keep their keys.
    @functools.wraps(BaseModel.__init__)  # type: ignore[misc]
    def __init__(self, /, *unnamed: Any, **values: Any) -> None:
        if unnamed:
            names = [name for name, field in type(self).model_fields.items() if field.description]
            raise InputError(f"{type(self).__name__} takes its settings by name: {', '.join(names)}.")
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _match_spelling(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        matched = dict(given) if given.keys() <= _field_names(cls) else _with_keys_matched(cls, given)
        for name, value in matched.items():
            if isinstance(value, str):
                matched[name] = _spellings(cls, name).get(value.lower(), value)
            elif isinstance(value, bool) and cls.model_fields[name].annotation in (int, float):
                raise ValueError(f"'{name}' must be a number, not {str(value).lower()}")
        return matched

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Validate `values`, raising an `InputError` that names each bad key.

        Args:
            values: The settings by name. Nested ones may be dictionaries.
            source: Where they come from, to head an error message.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            prefix = f"{source}: " if source else ""
            raise InputError(prefix + explain(error)) from None

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Read what `to_dict` gave in this or an earlier release. With no version, it is of the first.

        Args:
            values: The stored dictionary.
            source: Where it comes from, to head an error message.
        """
        is_versioned = cls.FORMAT_VERSION > 1 and isinstance(values, Mapping)
        return cls.from_dict({"version": 1, **values} if is_versioned else values, source)

    @classmethod
    @checked
    def from_toml(cls, path: str | Path) -> Self:
        """Read the settings in a file.

        Args:
            path: The TOML file.
        """
        return cls.from_dict(read_toml(Path(path)), str(path))

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON and TOML can hold."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        """The text of a TOML file that `from_toml` reads, headed by the format's version."""
        return tomli_w.dumps({"version": self.FORMAT_VERSION} | self.to_dict())

    def input_files(self) -> list[Path]:
        """The files that the job reads: by default, every path in the settings."""
        return _paths_in(self)

    @checked
    def write_toml(self, path: str | Path) -> None:
        """Write the settings as a TOML file.

        Args:
            path: The file to write. One of that name is replaced, unless the settings name it as an input.
        """
        with replacing(Path(path), inputs=[file.expanduser() for file in self.input_files()]) as draft:
            draft.write_text(self.to_toml(), encoding="utf-8")

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed.

        Args:
            **changes: The new values, by name.
        """
        return self.from_dict(dict(self) | changes)


def take_version(
    values: Mapping[str, Any], newest: int, what: str, default: int | None = None
) -> tuple[int, dict[str, Any]]:
    """Split the format version off some settings, and refuse one that is too new.

    Args:
        values: The settings, which may have the key `version`.
        newest: The highest version that this release reads.
        what: What an error message calls the settings.
        default: The version if they state none. None means `newest`.

    Returns:
        The version, and the other values.
    """
    version = next(
        (value for key, value in values.items() if str(key).lower() == "version"), default or newest
    )
    refuse_newer(version, newest, what)
    return version, {key: value for key, value in values.items() if str(key).lower() != "version"}


def _described(name: str, field: FieldInfo) -> str:
    """A field's entry in its model's docstring: unit, help, choices and default."""
    unit, choices, default = presentation_of(field).unit, _choices(field.annotation), field.default
    head = f"{name} ({unit}):" if unit else f"{name}:"
    if choices == [default]:
        return f"{head} Always {default!r}, which names this kind in a file."
    sentences = [field.description.rstrip(".")] if field.description else []
    if len(choices) > 1:
        sentences.append(f"Choices: {', '.join(map(repr, choices))}")
    if field.is_required():
        sentences.append("Required")
    elif isinstance(default, BaseModel):
        sentences.append(f"Default: {type(default).__name__}()")
    elif default is not PydanticUndefined:
        sentences.append(f"Default: {default!r}")
    return f"{head} {'. '.join(sentences)}."


@functools.cache
def _field_names(kind: type[BaseModel]) -> frozenset[str]:
    return frozenset(kind.model_fields)


def _with_keys_matched(kind: type[Settings], given: Mapping[str, Any]) -> dict[str, Any]:
    names = {name.lower(): name for name in kind.model_fields}
    matched: dict[str, Any] = {}
    if "version" not in names:
        _, given = take_version(given, kind.FORMAT_VERSION, "these settings")
    for key, value in given.items():
        name = names.get(str(key).lower())
        if name is None:
            raise ValueError(f"unknown key '{key}'. {suggestion(str(key), names.values())}")
        if name in matched:
            raise ValueError(f"'{name}' is given twice")
        matched[name] = value
    return matched


@functools.cache  # a slider's every step validates its settings
def _spellings(kind: type[BaseModel], name: str) -> dict[str, Any]:
    return {str(choice).lower(): choice for choice in _choices(kind.model_fields[name].annotation)}


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def with_paths_moved(value: T, move: Callable[[Path], Path]) -> T:
    """A copy of settings, or of a tuple of them, with `move` applied to each given path, at any depth.

    Args:
        value: The settings.
        move: A function from the old path to the new one.
    """
    moved: Any = value
    if value is None or isinstance(value, str | int | float):  # most are, and these tests are the quickest
        return value
    if isinstance(value, Path):
        moved = move(value)
    elif isinstance(value, BaseModel):
        given = filter(value.model_fields_set.__contains__, vars(value))  # what was left out stays so
        moved = value.model_copy(update={name: with_paths_moved(vars(value)[name], move) for name in given})
    elif isinstance(value, dict):
        moved = {key: with_paths_moved(item, move) for key, item in value.items()}
    elif type(value) in (tuple, list):
        moved = type(moved)(with_paths_moved(item, move) for item in moved)
    return moved


def with_paths_from(value: T, folder: Path) -> T:
    """A copy of settings whose relative paths start from `folder`, and whose ~ is the home folder.

    Args:
        value: The settings, or a tuple of them.
        folder: Usually that of the file which they were read from.
    """
    return with_paths_moved(value, lambda path: folder / path.expanduser())


def _paths_in(value: Any) -> list[Path]:
    if value is None or isinstance(value, str | int | float):
        return []
    if isinstance(value, BaseModel | Mapping):
        value = tuple(dict(value).values())
    if isinstance(value, tuple | list):
        return [path for item in value for path in _paths_in(item)]
    return [value] if isinstance(value, Path) else []


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a UTF-8 TOML file of up to 16 MiB; otherwise an `InputError` that names it.

    Args:
        path: The file.
    """
    return parse_toml(read_text(path, MAX_TOML_BYTES), str(path))


def workspace_named_in(path: Path) -> str | None:
    """The workspace that the window named in this settings file's first line, or None.

    Args:
        path: The file.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        found = re.fullmatch(f"{WORKSPACE_COMMENT}(.+)", file.readline(200).strip())
    return found[1] if found else None


def reason(problem: ErrorDetails) -> str:
    """One validation problem in the user's terms."""
    context = problem.get("ctx", {})
    if problem["type"] == "value_error":
        return str(context["error"])
    if problem["type"] == "missing":
        return "is required"
    if problem["type"] == "union_tag_invalid":
        known = context["expected_tags"].replace("'", "").split(", ")
        return f"{context['discriminator']} cannot be '{context['tag']}'. {suggestion(context['tag'], known)}"
    if problem["type"] == "union_tag_not_found":
        return f"{context['discriminator']} is required"
    if problem["input"] is None or (problem["type"].endswith("too_short") and not problem["input"]):
        return "needs a value"
    given = repr(problem["input"])
    message = problem["msg"].replace("Input should", "should").partition(", unable to parse")[0]
    if problem["type"] == "dict_type":
        message = "should be a table of names and values, such as {A = 0.8, B = 0.2}"
    if problem["type"] in ("tuple_type", "list_type"):
        message = "should be a list, in square brackets"
    return f"{message} (got {given if len(given) <= 60 else given[:57] + '...'})"


def explain(error: ValidationError) -> str:
    """A line for each of pydantic's first few problems, with its key, in the user's terms.

    Args:
        error: What pydantic's `model_validate` raised.
    """
    lines: dict[str, str] = {}
    problems = error.errors()
    holders = {problem["loc"][:depth] for problem in problems for depth in range(len(problem["loc"]))}
    for problem in problems:
        if problem["type"] == "too_short" and problem["loc"] in holders:
            continue  # the list is short only of the entries that were refused
        # Parts such as "list[float]" name the branch of a union that was tried, and mean nothing to users.
        parts = [p for p in problem["loc"] if isinstance(p, int) or p.isidentifier()]
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts)
        lines.setdefault(place.lstrip("."), reason(problem))
    return "\n".join(f"{place}: {text}" if place else text for place, text in list(lines.items())[:8])
