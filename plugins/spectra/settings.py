"""What a spectrum, a fit and a download are computed from."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, field_validator, model_validator

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.plugins.spectra.gas_settings import Absorber, Fraction, Gas, Given, temperature_of_vibration
from femtolab.plugins.spectra.instrument_settings import MeasuredSlit, Slit, Source
from femtolab.plugins.spectra.lines.built_in import is_built_in
from femtolab.plugins.spectra.quantities import (
    LAST_IN_AIR,
    AxisUnit,
    axis_unit_spelled,
    is_wavelength,
    to_wavenumber,
)
from femtolab.settings import Settings, read_toml, setting, take_version, with_paths_moved

MAX_POINTS = 20_000_000
#: In cm⁻¹. An automatic step is this one, unless the lines need a finer one.
USUAL_STEP = 0.004
#: In cm⁻¹. It takes in the rest of a band, whose wings reach a gap between lines from much further than 25.
USUAL_MARGIN = 200.0

#: Stands for the value of the window's key `unit`. The form shows that value.
WINDOW_UNIT = "the window's unit"

_OUT_OF_EQUILIBRIUM = "For diatomic molecules and CO2 out of equilibrium. Empty means the temperature"
AnyCalculation = TypeVar("AnyCalculation", bound="Calculation")


def _temperature() -> Any:
    return setting(
        1000.0,
        help="Of the gas; out of equilibrium, that of rotation",
        unit="K",
        slider=(100, 4000),
        gt=0,
        le=1e5,
    )


def _pressure() -> Any:
    return setting(
        1.0, help="The total pressure", unit="bar", slider=(1e-4, 100), logarithmic=True, ge=0, le=1e5
    )


def _path_length() -> Any:
    return setting(
        1.0, help="Through the gas", unit="cm", slider=(0.01, 1e5), logarithmic=True, gt=0, le=1e20
    )


@lru_cache(64)
def parse_diluent(text: str) -> Mapping[str, float]:
    """Names in lower case with shares that add up to one, from "air" or "He 0.7, H2 0.3"."""
    shares: dict[str, float] = {}
    for part in re.split(r"[,;]", text.lower()):
        match = re.fullmatch(r"\s*([a-z]\w*)(?:[\s:=]+(\d*\.?\d+(?:e-?\d+)?))?\s*", part)
        if match is None or match[1] in shares:
            raise ValueError(
                f"'{text}' is no mixture. Write a name, or names with shares as in: He 0.7, H2 0.3"
            )
        shares[match[1]] = float(match[2] or 1)
    total = sum(shares.values())
    if abs(total - 1) > 1e-3:
        raise ValueError(f"the shares add up to {total:g}, not to 1")
    return {name: share / total for name, share in shares.items()}


def _mixture_as_text(value: Any) -> Any:
    return (
        ", ".join(f"{name} {share}" for name, share in value.items()) if isinstance(value, Mapping) else value
    )


class Layer(Settings):
    """A further slab of gas along the line of sight."""

    temperature: float = _temperature()
    pressure: float = _pressure()
    path_length: float = _path_length()
    mole_fractions: tuple[Fraction, ...] | None = setting(
        None, help="One for each gas. Empty means the same as in the first layer"
    )
    vibrational_temperature: float | None = temperature_of_vibration(_OUT_OF_EQUILIBRIUM, advanced=True)


class Window(Given):
    """The range to compute, and the distance between its points, which are evenly spaced in wavenumber."""

    start: float = setting(2000.0, help="Its lower end", label="From", unit=WINDOW_UNIT, ge=0, le=1e18)
    stop: float = setting(2300.0, help="Its upper end", label="To", unit=WINDOW_UNIT, gt=0, le=1e18)
    step: float | None = setting(
        None,
        help=f"The most between two points. Empty means {USUAL_STEP} cm⁻¹, or less where the lines need it",
        unit=WINDOW_UNIT,
        ge=1e-9,
    )
    unit: Annotated[AxisUnit, BeforeValidator(axis_unit_spelled)] = setting(
        "cm-1", help="Of the three numbers. Wavelengths are in vacuum unless it ends in -air"
    )

    @property
    def wavenumbers(self) -> tuple[float, float]:
        """The lowest and the highest, in cm⁻¹ in vacuum."""
        if self.unit == "cm-1":
            return self.start, self.stop
        low, high = sorted(to_wavenumber((self.start, self.stop), self.unit).tolist())
        return low, high

    @property
    def wavenumber_step(self) -> float | None:
        """The step in cm⁻¹. One in wavelength holds at the long end, and the points are closer elsewhere."""
        if self.step is None or self.unit == "cm-1":
            return self.step
        low, high = self.wavenumbers
        return (low if is_wavelength(self.unit) else high) * self.step / self.stop

    def points_at(self, step: float) -> int:
        """The number of points from one end to the other.

        Args:
            step: The distance between them, in cm⁻¹.
        """
        low, high = self.wavenumbers
        return math.floor((high - low) / step * (1 + 1e-9) + 1e-6) + 1

    def model_post_init(self, _: Any, /) -> None:
        """Check that it has points. A validator would run again for each calculation that holds it."""
        if self.stop <= self.start:
            raise ValueError(f"the window must end above its start, and is {self.start:g} to {self.stop:g}")
        if self.wavenumbers[1] > 1e7:
            raise ValueError("the window must stay below 1e7 cm⁻¹, which is above 1 nm")
        if self.unit.endswith("-air") and self.wavenumbers[1] > LAST_IN_AIR:
            raise ValueError("the window reaches below 200 nm, where there are no wavelengths in air")
        if (step := self.wavenumber_step) and not 2 <= (points := self.points_at(step)) <= MAX_POINTS:
            raise ValueError(f"the step gives {points:,} points; it must give 2 to {MAX_POINTS:,}")


class Calculation(Given):
    """A spectrum. The temperature, pressure and path are those of the layer farthest from the observer."""

    FORMAT_VERSION: ClassVar[int] = 2

    temperature: float = _temperature()
    vibrational_temperature: float | None = temperature_of_vibration(_OUT_OF_EQUILIBRIUM)
    pressure: float = _pressure()
    path_length: float = _path_length()
    gases: tuple[Gas, ...] = setting((Gas(),), help="The molecules that have line lists", max_length=32)
    window: Window = setting(Window(), help="The range to compute", label="Spectral range")
    slit: Slit | None = setting(None, help="The instrument function", label="Instrument", advanced=True)
    absorbers: tuple[Absorber, ...] = setting(
        (),
        help="Tables of cross-sections or of collision-induced absorption",
        label="Further absorbers",
        advanced=True,
        max_length=32,
    )
    source: Source | None = setting(None, help="A body behind the gas", label="Source behind", advanced=True)
    layers: tuple[Layer, ...] = setting(
        (), help="Further layers, in order towards the observer", advanced=True, max_length=1000
    )
    accuracy: Literal["normal", "high", "exact"] = setting(
        "normal",
        help="Normal keeps transmittance within 2e-3, and high within 5e-4. Exact sums every profile",
    )
    populations: Literal["boltzmann", "treanor"] = setting(
        "boltzmann", help="How the vibrational levels are filled at a vibrational temperature", advanced=True
    )
    diluent: Annotated[str, BeforeValidator(_mixture_as_text)] = setting(
        "air",
        help="What the rest of the gas is: a broadener of the line list or your own, or He 0.7, H2 0.3",
        advanced=True,
    )
    wing_cut: float | None = setting(
        None,
        help="Lines end this far from their centres. Empty keeps whole wings",
        unit="cm⁻¹",
        advanced=True,
        gt=0,
        le=1e7,
    )
    partial_lists: bool = setting(
        False, help="Use only the listed lines, even where the window goes beyond a list", advanced=True
    )

    nearest_temperature: bool = setting(
        False, help="Use a further absorber's table even beyond its temperatures", advanced=True
    )

    @model_validator(mode="before")
    @classmethod
    def _no_gas_unasked(cls, given: Any) -> Any:
        """Absorbers alone do not get the default gas."""
        if not isinstance(given, Mapping) or "gases" in given:
            return given
        keys = {str(key).lower(): value for key, value in given.items()}
        has_absorbers = isinstance(absorbers := keys.get("absorbers"), list | tuple) and absorbers
        return {**given, "gases": ()} if has_absorbers and "gases" not in keys else given

    @field_validator("diluent")
    @classmethod
    def _is_mixture(cls, text: str) -> str:
        parse_diluent(text)
        return text

    @model_validator(mode="after")
    def _fractions_fit(self) -> Self:
        if not (self.gases or self.absorbers):
            raise ValueError("gases: needs a value")
        own = [gas.mole_fraction for gas in self.gases]
        for number, fractions in enumerate([own, *[each.mole_fractions or own for each in self.layers]], 1):
            place = f" in layer {number}" if self.layers else ""
            if len(fractions) != len(self.gases):
                raise ValueError(
                    f"there are {len(self.gases)} gases and {len(fractions)} mole fractions{place}"
                )
            if sum(fractions) > 1 + 1e-9:
                raise ValueError(f"the mole fractions{place} add up to {sum(fractions):g}, more than 1")
        return self

    def files(self) -> list[Path]:
        """The line lists, the tables and the slit function that it reads."""
        slit = [self.slit.file] if isinstance(self.slit, MeasuredSlit) else []
        return (
            [gas.lines for gas in self.gases if not is_built_in(gas.lines)]
            + [a.file for a in self.absorbers]
            + slit
        )

    @classmethod
    @checked
    def from_toml(cls, path: str | Path) -> Self:
        """Read a settings file. The files that it names are relative to its own folder.

        Args:
            path: The TOML file.
        """
        values = read_toml(Path(path))
        calculation = anchored(cls.from_dict(values, str(path)), Path(path).parent)
        version, keys = take_version(values, cls.FORMAT_VERSION, str(path))
        if not {"gases", "absorbers"} & set(map(str.lower, keys)):
            raise InputError(f'{path} names no gas. Add a table [[gases]], with lines = "FILE".')
        return migrated_calculation(calculation) if version == 1 else calculation

    def input_files(self) -> list[Path]:
        """Every file that it reads, with the other members of a set of files."""
        from femtolab.plugins.spectra.lines.loading import source_of
        from femtolab.plugins.spectra.tabulated import files_of

        files = [path.expanduser() for path in self.files()]
        for gas in self.gases:
            with suppress(InputError, OSError):  # it is reported when the list is read
                files += () if is_built_in(gas.lines) else source_of(gas.lines.expanduser()).files
        return files + [file for each in self.absorbers for file in files_of(each.file.expanduser())]


class Slab(NamedTuple):
    temperature: float
    pressure: float
    path_length: float
    mole_fractions: tuple[float, ...]
    vibrational_temperature: float | None


def slabs_of(calculation: Calculation) -> list[Slab]:
    """Every layer, the first included."""
    own = tuple([gas.mole_fraction for gas in calculation.gases])
    slabs = [_slab(calculation, own)]
    for layer in calculation.layers:
        slabs.append(_slab(layer, layer.mole_fractions or own))
    return slabs


def _slab(layer: Calculation | Layer, fractions: tuple[float, ...]) -> Slab:
    return Slab(
        layer.temperature, layer.pressure, layer.path_length, fractions, layer.vibrational_temperature
    )


def anchored(calculation: AnyCalculation, folder: Path = Path()) -> AnyCalculation:
    """With absolute paths for the files that it names, which are looked for in this folder."""

    def located(file: Path) -> Path:
        return file if is_built_in(file) else (folder / file.expanduser()).absolute()

    return with_paths_moved(calculation, located)


def migrated_calculation(calculation: AnyCalculation) -> AnyCalculation:
    """From format version 1, whose step was 0.004 cm⁻¹."""
    if calculation.window.step is None:
        calculation = calculation.replace(window=calculation.window.replace(step=USUAL_STEP))
    return with_lists_as_they_are(with_slit_unit(calculation))


def with_lists_as_they_are(calculation: AnyCalculation) -> AnyCalculation:
    """Format version 1 used a file's lines for any window."""
    has_files = not all(is_built_in(gas.lines) for gas in calculation.gases)
    return calculation.replace(partial_lists=True) if has_files else calculation


def with_slit_unit(calculation: AnyCalculation) -> AnyCalculation:
    """With the unit of a measured slit written out, as format version 1 took it."""
    from femtolab.plugins.spectra.version_1 import migrated_slit

    slit = calculation.slit
    return calculation.replace(slit=migrated_slit(slit)) if isinstance(slit, MeasuredSlit) else calculation


class HitranQuery(Settings):
    """The lines that `download_lines` asks HITRAN for."""

    molecule: str = setting("CO", help="A formula such as CO2, or HITRAN's number", min_length=1)
    start: float = setting(2000.0, help="The lowest wavenumber", label="From", unit="cm⁻¹", ge=0)
    stop: float = setting(2300.0, help="The highest wavenumber", label="To", unit="cm⁻¹", gt=0)
    isotopologues: tuple[int, ...] | None = setting(
        None, help="HITRAN's numbers, such as 1, 2. Empty means all"
    )
    margin: float | None = setting(
        None,
        help=f"Lines this far outside are fetched too, for their wings. Empty means {USUAL_MARGIN:g}",
        unit="cm⁻¹",
        ge=0,
        le=1e7,
    )

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.stop <= self.start:
            raise ValueError(f"the range must end above its start, and is {self.start:g} to {self.stop:g}")
        return self
