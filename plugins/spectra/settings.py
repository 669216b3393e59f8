"""What a spectrum, a fit and a download are computed from."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from femtolab.settings import Settings, any_case, setting

BUILT_IN_CO = "builtin:CO"
MAX_POINTS = 20_000_000

Quantity = Literal[
    "absorbance", "transmittance", "absorption_coefficient", "cross_section", "emissivity", "radiance"
]
AxisUnit = Literal["cm-1", "nm", "um"]
Fraction = Annotated[float, Field(ge=0, le=1)]
AnyCalculation = TypeVar("AnyCalculation", bound="Calculation")


def is_built_in(path: str | Path) -> bool:
    return str(path).lower() == BUILT_IN_CO.lower()


def _temperature() -> Any:
    return setting(1000.0, help="Of the gas", unit="K", slider=(100, 4000), gt=0, le=1e5)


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


class Gas(Settings):
    """One absorbing molecule."""

    lines: Path = setting(
        Path(BUILT_IN_CO),
        help=f"A HITRAN, HITEMP, HAPI, ExoMol or RADIS file, or {BUILT_IN_CO}",
        label="Line list",
    )
    mole_fraction: float = setting(
        0.1, help="Of all isotopologues together", slider=(1e-6, 1), logarithmic=True, ge=0, le=1
    )
    molecule: str | None = setting(None, help="Which one, if the file holds several", advanced=True)
    isotopologues: tuple[int, ...] | None = setting(
        None, help="HITRAN's numbers, such as 1, 2. Empty means all", advanced=True, min_length=1
    )


class Layer(Settings):
    """A further slab of gas along the line of sight."""

    temperature: float = _temperature()
    pressure: float = _pressure()
    path_length: float = _path_length()
    mole_fractions: tuple[Fraction, ...] | None = setting(
        None, help="One for each gas. Empty means the same as in the first layer"
    )


def _slit_width() -> Any:
    return setting(
        0.5, help="The full width at half maximum", unit="cm⁻¹", slider=(0.01, 6), logarithmic=True, gt=0
    )


class GaussianSlit(Settings):
    """A Gaussian instrument function."""

    model_config = ConfigDict(title="Gaussian")
    shape: Literal["gaussian"] = "gaussian"
    width: float = _slit_width()


class TriangularSlit(Settings):
    """The instrument function of a grating with equal slits."""

    shape: Literal["triangular"] = "triangular"
    width: float = _slit_width()


class MeasuredSlit(Settings):
    """The instrument's response to one narrow line."""

    shape: Literal["measured"] = "measured"
    file: Path = setting(help="Two columns: position and response. It is centred on its centroid")
    unit: AxisUnit | None = setting(
        None, help="Of the first column. Automatic takes it from the header, or cm-1"
    )


Slit = Annotated[
    GaussianSlit | TriangularSlit | MeasuredSlit, Field(discriminator="shape"), any_case("shape")
]


class Window(Settings):
    start: float = setting(2000.0, help="The first wavenumber", label="From", unit="cm⁻¹", ge=0, le=1e7)
    stop: float = setting(2300.0, help="The last wavenumber", label="To", unit="cm⁻¹", gt=0, le=1e7)
    step: float = setting(0.004, help="Between points", unit="cm⁻¹", ge=1e-9)

    @property
    def points(self) -> int:
        return math.floor((self.stop - self.start) / self.step * (1 + 1e-9) + 1e-6) + 1

    @model_validator(mode="after")
    def _has_points(self) -> Self:
        if self.stop <= self.start:
            raise ValueError(f"the window must end above its start, and is {self.start:g} to {self.stop:g}")
        if not 2 <= self.points <= MAX_POINTS:
            raise ValueError(f"the step gives {self.points:,} points; it must give 2 to {MAX_POINTS:,}")
        return self


class Calculation(Settings):
    """A spectrum. The temperature, pressure and path are those of the layer farthest from the observer."""

    temperature: float = _temperature()
    pressure: float = _pressure()
    path_length: float = _path_length()
    gases: tuple[Gas, ...] = setting((Gas(),), help="The absorbing molecules", min_length=1, max_length=32)
    window: Window = setting(Window(), help="The wavenumbers to compute")
    slit: Slit | None = setting(None, help="The instrument function", advanced=True)
    layers: tuple[Layer, ...] = setting(
        (), help="Further layers, in order towards the observer", advanced=True, max_length=1000
    )
    accuracy: Literal["normal", "high", "exact"] = setting(
        "normal",
        help="Normal is within 1e-3 of the peak, high within 1e-4. Exact sums every profile directly",
    )
    diluent: Annotated[str, BeforeValidator(_mixture_as_text)] = setting(
        "air",
        help="What the rest of the gas is: a broadener of the line list, or He 0.7, H2 0.3",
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

    @field_validator("diluent")
    @classmethod
    def _is_mixture(cls, text: str) -> str:
        parse_diluent(text)
        return text

    @model_validator(mode="after")
    def _fractions_fit(self) -> Self:
        for number, (*_, fractions) in enumerate(slabs_of(self), start=1):
            place = f" in layer {number}" if self.layers else ""
            if len(fractions) != len(self.gases):
                raise ValueError(
                    f"there are {len(self.gases)} gases and {len(fractions)} mole fractions{place}"
                )
            if sum(fractions) > 1 + 1e-9:
                raise ValueError(f"the mole fractions{place} add up to {sum(fractions):g}, more than 1")
        return self

    def files(self) -> list[Path]:
        """The line lists and the slit function that it reads."""
        slit = [self.slit.file] if isinstance(self.slit, MeasuredSlit) else []
        return [gas.lines for gas in self.gases if not is_built_in(gas.lines)] + slit

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        """Files that it names are relative to its own folder."""
        return anchored(super().from_toml(path), Path(path).parent)


class Slab(NamedTuple):
    temperature: float
    pressure: float
    path_length: float
    mole_fractions: tuple[float, ...]


def slabs_of(calculation: Calculation) -> list[Slab]:
    """Every layer, the first included."""
    own = tuple(gas.mole_fraction for gas in calculation.gases)
    first = Slab(calculation.temperature, calculation.pressure, calculation.path_length, own)
    return [
        first,
        *(
            Slab(s.temperature, s.pressure, s.path_length, s.mole_fractions or own)
            for s in calculation.layers
        ),
    ]


def anchored(calculation: AnyCalculation, folder: Path = Path()) -> AnyCalculation:
    """With absolute paths for the files that it names, which are looked for in this folder."""

    def located(file: Path) -> Path:
        return file if is_built_in(file) else (folder / file.expanduser()).absolute()

    slit = calculation.slit
    if isinstance(slit, MeasuredSlit):
        slit = slit.replace(file=located(slit.file))
    return calculation.replace(
        gases=[gas.replace(lines=located(gas.lines)) for gas in calculation.gases], slit=slit
    )


class FitSettings(Settings):
    """A measured spectrum, and what is varied to match it. The calculation gives the starting values."""

    file: Path | None = setting(None, help="Two columns: position and value", label="Measured file")
    quantity: Quantity | None = setting(
        None, help="Automatic takes it from the header, or absorbance, which is -ln T and not -log10 T"
    )
    unit: AxisUnit | None = setting(
        None, help="Of the first column. Automatic takes it from the header, or cm-1", label="Axis"
    )
    temperature: bool = setting(True, help="Vary the first layer's temperature", label="Fit temperature")
    mole_fraction: bool = setting(True, help="Vary the mole fraction of each gas", label="Fit mole fraction")
    pressure: bool = setting(False, help="Vary the first layer's pressure", label="Fit pressure")
    shift: bool = setting(True, help="Vary an offset of the measured wavenumbers", label="Fit shift")
    baseline: Literal["none", "constant", "linear", "quadratic", "cubic"] = setting(
        "constant", help="A polynomial that multiplies a transmittance, and is added to any other quantity"
    )


class HitranQuery(Settings):
    molecule: str = setting("CO", help="A formula such as CO2, or HITRAN's number", min_length=1)
    start: float = setting(2000.0, help="The lowest wavenumber", label="From", unit="cm⁻¹", ge=0)
    stop: float = setting(2300.0, help="The highest wavenumber", label="To", unit="cm⁻¹", gt=0)
    isotopologues: tuple[int, ...] | None = setting(
        None, help="HITRAN's numbers, such as 1, 2. Empty means all"
    )

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.stop <= self.start:
            raise ValueError(f"the range must end above its start, and is {self.start:g} to {self.stop:g}")
        return self
