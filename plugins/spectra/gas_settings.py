"""Settings of what absorbs: gases with line lists, and tables of cross-sections."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from femtolab.plugins.spectra.lines.built_in import BUILT_IN_CO
from femtolab.plugins.spectra.lines.line_shapes import Profile
from femtolab.settings import Settings, setting

Fraction = Annotated[float, Field(ge=0, le=1)]
MOST_SPEED_DEPENDENCE = 0.5


class Given(Settings):
    """Settings that still know, after `replace`, which values the user gave."""

    def replace(self, **changes: Any) -> Self:
        values = vars(self)
        return self.from_dict({name: values[name] for name in self.model_fields_set} | changes)


def temperature_of_vibration(help: str, label: str | None = None, advanced: bool = False) -> Any:
    return setting(
        None, help=help, label=label, unit="K", slider=(100, 6000), advanced=advanced, ge=10, le=1e5
    )


def _for_every_line(help: str, low: float, high: float, unit: str = "", **more: Any) -> Any:
    text = f"{help}, for every line. Empty takes the list's, if the line shape uses it"
    limits: dict[str, Any] = {"ge": low, "le": high} | more
    return setting(None, help=text, unit=unit, advanced=True, slider=(low, high), **limits)


class Broadener(Settings):
    """Your own widths for collisions with one gas. Empty values are the list's for it, or air's."""

    name: str = setting("N2", help="As the diluent names it; or air, or self", pattern=r"^[A-Za-z]\w*$")
    width: float | None = setting(
        None, help="The half width of every line at 296 K", unit="cm⁻¹/atm", slider=(0, 0.2), ge=0, le=100
    )
    scale: float = setting(
        1.0, help="A factor on the widths", slider=(0.2, 5), logarithmic=True, gt=0, le=1e3
    )
    exponent: float | None = setting(None, help="The n in (296 K / T)^n", slider=(0, 1), ge=-10, le=10)
    shift: float | None = setting(
        None, help="The shift of every line", unit="cm⁻¹/atm", slider=(-0.02, 0.02), ge=-100, le=100
    )


class Gas(Given):
    """One absorbing molecule."""

    lines: Path = setting(
        Path(BUILT_IN_CO),
        help=f"A HITRAN, HITEMP, HAPI, ExoMol or RADIS file, or {BUILT_IN_CO}",
        label="Line list",
    )
    mole_fraction: float = setting(
        0.1,
        help="Of all isotopologues together",
        unit="mol/mol",
        slider=(1e-6, 1),
        logarithmic=True,
        ge=0,
        le=1,
    )
    molecule: str | None = setting(None, help="Which one, if the file holds several")
    isotopologues: tuple[int, ...] | None = setting(
        None, help="HITRAN's numbers, such as 1, 2. Empty means all", advanced=True, min_length=1
    )
    abundances: tuple[Fraction, ...] | None = setting(
        None, help="The share of each of the isotopologues named above. Empty keeps the list's", advanced=True
    )
    vibrational_temperature: float | None = temperature_of_vibration(
        "That of this gas in the first layer, if it differs from the others'", advanced=True
    )
    asymmetric_temperature: float | None = temperature_of_vibration(
        "For CO2 in the first layer: that of the asymmetric stretch, if it differs from the other modes'",
        "Asymmetric stretch",
        advanced=True,
    )
    line_shape: Profile = setting("voigt", help="Which of the list's columns shape its lines", advanced=True)
    line_mixing: bool = setting(False, help="Use the list's first-order line mixing", advanced=True)
    speed_dependence: float | None = _for_every_line("Γ2/Γ0, usually about 0.1", 0, MOST_SPEED_DEPENDENCE)
    speed_dependent_shift: float | None = _for_every_line("Δ2/Δ0", -1, 1)
    narrowing: float | None = _for_every_line(
        "Dicke's rate of velocity changes at 296 K", 0, 0.1, "cm⁻¹/atm", le=10
    )
    correlation: float | None = _for_every_line("Hartmann and Tran's η", 0, 1)
    mixing_coefficient: float | None = _for_every_line("Rosenkranz's Y", -0.1, 0.1, "/atm", ge=-100, le=100)
    broadeners: tuple[Broadener, ...] = setting(
        (), help="Widths of your own, as for N2 or Ar", label="Own widths", advanced=True, max_length=4
    )

    def model_post_init(self, _: Any, /) -> None:
        """Check that the parts agree. A validator would run again for each calculation that holds the gas."""
        if self.abundances is not None:
            if len(self.abundances) != len(set(self.isotopologues or ())) or not self.abundances:
                raise ValueError("name the isotopologues, and give one abundance for each")
            if sum(self.abundances) > 1 + 1e-3:
                raise ValueError(f"the abundances add up to {sum(self.abundances):g}, more than 1")
        if len({own.name.lower() for own in self.broadeners}) < len(self.broadeners):
            raise ValueError("a broadener is given twice")


class Absorber(Settings):
    """A gas without lines, or a pair of colliding gases, from one of HITRAN's tables."""

    file: Annotated[Path, setting(help="A .xsc or .cia file, or a folder with the .xsc files of one gas")]
    mole_fraction: float | None = setting(
        None,
        help="Of the gas, or of the first of a pair. Empty takes it from the gases or the diluent",
        unit="mol/mol",
        slider=(1e-9, 1),
        logarithmic=True,
        ge=0,
        le=1,
    )
    partner_fraction: float | None = setting(
        None, help="Of the second gas of a pair. Empty takes it in the same way", unit="mol/mol", ge=0, le=1
    )
