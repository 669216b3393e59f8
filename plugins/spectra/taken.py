"""The values that a result rests on, in words."""

from collections.abc import Mapping

from femtolab.plugins.spectra.gas_settings import Gas
from femtolab.plugins.spectra.instrument_settings import Interferometer, MeasuredSlit, ResolvingPower, Slit
from femtolab.plugins.spectra.quantities import is_wavelength, unit_symbol
from femtolab.plugins.spectra.settings import Calculation, slabs_of

#: Optional numbers of a gas, with their units.
GAS_NUMBERS = {
    "vibrational_temperature": "K",
    "asymmetric_temperature": "K",
    "speed_dependence": "",
    "speed_dependent_shift": "",
    "narrowing": "cm⁻¹/atm",
    "correlation": "",
    "mixing_coefficient": "/atm",
}


def numbered(name: str, index: int) -> str:
    """For one of several gases or absorbers. The first has no number."""
    return name + f"_{index + 1}" * (index > 0)


def taken_in(calculation: Calculation, step: float) -> dict[str, str]:
    """What the calculation did not give. `step` is the one that was used, in cm⁻¹."""
    taken, window = conditions_in_words(calculation, only_defaults=True), calculation.window
    if not {"start", "stop"} <= window.model_fields_set:
        taken["window"] = f"{window.start:g} to {window.stop:g} {unit_symbol(window.unit)}"
    if window.step is None or window.unit != "cm-1":
        taken["step"] = f"{step:g} cm⁻¹"
    if is_wavelength(window.unit) and not window.unit.endswith("-air"):
        taken["wavelengths"] = "in vacuum"
    if "accuracy" not in calculation.model_fields_set:
        taken["accuracy"] = calculation.accuracy
    return taken


def conditions_in_words(calculation: Calculation, only_defaults: bool = False) -> dict[str, str]:
    """By the names that settings and a fit's estimates have."""
    cut, slit, source = calculation.wing_cut, calculation.slit, calculation.source
    words = {
        "temperature": f"{calculation.temperature:g} K",
        "pressure": f"{calculation.pressure:g} bar",
        "path_length": f"{calculation.path_length:g} cm",
        "diluent": calculation.diluent,
        "slit": slit_in_words(slit),
        "wing_cut": f"{cut:g} cm⁻¹" if cut else "none",
    }
    if calculation.vibrational_temperature:
        words["vibrational_temperature"] = f"{calculation.vibrational_temperature:g} K"
    if any(slab.vibrational_temperature for slab in slabs_of(calculation)) or any(
        gas.vibrational_temperature or gas.asymmetric_temperature for gas in calculation.gases
    ):
        words["populations"] = calculation.populations.capitalize()
    if calculation.layers and not only_defaults:
        words["further_layers"] = str(len(calculation.layers))
    given = calculation.model_fields_set if only_defaults else set()
    words = {name: text for name, text in words.items() if name not in given}
    for index, gas in enumerate(calculation.gases):
        given = gas.model_fields_set if only_defaults else set()
        words |= {numbered(key, index): text for key, text in _gas_in_words(gas).items() if key not in given}
    for index, absorber in enumerate(() if only_defaults else calculation.absorbers):
        if absorber.mole_fraction is not None:
            words[numbered("absorber_fraction", index)] = f"{absorber.mole_fraction:g}"
    if source:
        of_source = {"temperature": f"{source.temperature:g} K", "emissivity": f"{source.emissivity:g}"}
        given = source.model_fields_set if only_defaults else set()
        words |= {f"source_{key}": text for key, text in of_source.items() if key not in given}
    if only_defaults and isinstance(slit, Interferometer) and "apodization" not in slit.model_fields_set:
        words["apodization"] = slit.apodization
    for number, layer in enumerate(calculation.layers if only_defaults else (), start=2):
        for key, unit in (("temperature", "K"), ("pressure", "bar"), ("path_length", "cm")):
            if key not in layer.model_fields_set:
                words[f"layer_{number}_{key}"] = f"{getattr(layer, key):g} {unit}"
    return words


def _gas_in_words(gas: Gas) -> dict[str, str]:
    words = {"mole_fraction": f"{gas.mole_fraction:g}", "lines": gas.lines.name}
    words["isotopologues"] = " ".join(map(str, gas.isotopologues or ["all"]))
    numbers = {
        key: f"{v:g} {u}".strip() for key, u in GAS_NUMBERS.items() if (v := getattr(gas, key)) is not None
    }
    if gas.line_shape != "voigt" or all(key.endswith("temperature") for key in numbers):
        words["line_shape"] = gas.line_shape.title() + ", with line mixing" * gas.line_mixing
    if gas.abundances:
        words["abundances"] = " ".join(f"{share:g}" for share in gas.abundances)
    if gas.broadeners:
        words["broadeners"] = " ".join(own.name for own in gas.broadeners)
    return words | numbers


def slit_in_words(slit: Slit | None) -> str:
    if isinstance(slit, MeasuredSlit):
        return slit.file.name
    if isinstance(slit, ResolvingPower):
        return f"of resolving power {slit.power:g}"
    if isinstance(slit, Interferometer):
        return f"of an interferometer of {slit.path_difference:g} cm, {slit.apodization}"
    return f"{slit.shape} of {slit.width:g} {unit_symbol(slit.unit or 'cm-1')}" if slit else "none"


def listed(values: Mapping[str, str]) -> str:
    return "; ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())
