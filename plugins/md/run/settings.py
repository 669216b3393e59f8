"""The one description of a run: the run file, the panel's form and the record in the trajectory."""

import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, NonNegativeFloat, model_validator

from femtolab.arguments import checked
from femtolab.plugins.md.actions.catalogue import AnyAction
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.integrators.catalogue import AnyIntegrator
from femtolab.plugins.md.integrators.nve import NVE
from femtolab.plugins.md.interactions.base import Interaction
from femtolab.plugins.md.interactions.catalogue import (
    AnyAngle,
    AnyBond,
    AnyDihedral,
    AnyExternal,
    AnyImproper,
    AnyPair,
)
from femtolab.plugins.md.model.components import ByComponent, Pressure, VaryingByComponent
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.schedules import PositiveVarying, Varying
from femtolab.plugins.md.model.units import UNITS, Units, UnitsName
from femtolab.plugins.md.run.defaults import complete_particles
from femtolab.plugins.md.run.migration import from_version_1
from femtolab.plugins.md.start.files import files_behind, stated_in
from femtolab.plugins.md.start.settings import Start
from femtolab.settings import Settings, setting, take_version, with_paths_from

log = logging.getLogger(__name__)

_MAX_BLOCKS = 10**9
_MAX_STEPS_PER_BLOCK = 2**33
_MAX_ENTRIES = 16
_Table = Literal["pair", "bond", "angle", "dihedral", "improper", "external"]


class Run(Settings):
    """The length of a run, its precision and its units."""

    timeblocks: int = setting(
        10, help="How many blocks to run; with stages, in each that does not say", ge=1, le=_MAX_BLOCKS
    )
    steps_per_timeblock: int = setting(
        1000,
        label="Steps per block",
        help="A block's end is where a run can be changed and resumed",
        ge=1,
        le=_MAX_STEPS_PER_BLOCK,
    )
    precision: Literal["single", "double"] = setting("single", help="Of forces and velocities", advanced=True)
    units: UnitsName | None = setting(
        None,
        help="Metal: eV, Å, ps, K, bar, u. Real: kcal/mol, Å, fs, K, atm, u. Empty: the file's, or reduced",
        advanced=True,
    )


def _in_a_stage(label: str) -> Any:
    help = "If there are any, they replace the run's own in this stage"
    return setting(None, label=label, help=help, advanced=True, max_length=_MAX_ENTRIES)


def _as_words(given: Any) -> Any:
    words = [given] if isinstance(given, str) else given
    return [str(word).lower() for word in words] if isinstance(words, list | tuple) else given


class Stage(Settings):
    """A part of a run. What is left empty is as in the run's own settings."""

    name: str = setting("", help="Shown in the progress and in the file's log", max_length=200)
    timeblocks: int | None = setting(None, help="How many blocks this stage lasts", ge=1, le=_MAX_BLOCKS)
    temperature: PositiveVarying | None = setting(
        None, help="The thermostat's target: a number, {start = 2, end = 0.4} or a formula in t", unit="ε/k"
    )
    density: float | None = setting(None, help="Go to this density, a little at every step", unit="σ⁻³", gt=0)
    strain_rate: VaryingByComponent | None = setting(
        None, help="Strain the box at these rates, as {xx = 0.001} or {xy = 0.001}", unit="1/τ"
    )
    strain: ByComponent | None = setting(
        None,
        help="Strain the box by this much over the stage, as {xy = 0.2}. A minimiser does it quasistatically",
    )
    true_strain: bool = setting(
        False, help="Strains of lengths are ln(L / L0), and not L / L0 - 1", advanced=True
    )
    probe_strain: float | None = setting(
        None,
        help="For elastic constants: strain each component in turn by plus and minus this, a block each",
        gt=0,
        le=0.05,
        advanced=True,
    )
    pressure: Pressure | None = setting(
        None, help="The target of a barostat, or of a minimiser's box", unit="ε/σ³", advanced=True
    )
    shear_rate: Varying | None = setting(None, help="For the SLLOD integrator", unit="1/τ", advanced=True)
    steps_per_timeblock: int | None = setting(
        None, label="Steps per block", help="For this stage", ge=1, le=_MAX_STEPS_PER_BLOCK, advanced=True
    )
    initial_temperature: NonNegativeFloat | Literal["keep"] | None = setting(
        None,
        help="New velocities are drawn at this. If empty, only after a minimiser; with the word keep, never",
        unit="ε/k",
        advanced=True,
    )
    integrator: AnyIntegrator | None = setting(None, help="Another integrator for this stage", advanced=True)
    pair: tuple[AnyPair, ...] | None = _in_a_stage("Pair potentials")
    bond: tuple[AnyBond, ...] | None = _in_a_stage("Bonds")
    angle: tuple[AnyAngle, ...] | None = _in_a_stage("Angles")
    dihedral: tuple[AnyDihedral, ...] | None = _in_a_stage("Dihedrals")
    improper: tuple[AnyImproper, ...] | None = _in_a_stage("Impropers")
    external: tuple[AnyExternal, ...] | None = _in_a_stage("External forces")
    without: Annotated[tuple[_Table, ...], BeforeValidator(_as_words)] = setting(
        (), help="The run's tables that this stage does without, such as external", advanced=True
    )
    action: tuple[AnyAction, ...] = setting(
        (), label="Actions", help="Besides the run's own", advanced=True, max_length=_MAX_ENTRIES
    )

    @model_validator(mode="before")
    @classmethod
    def _note_empty_tables(cls, given: Any) -> Any:
        """`external = []` means none. The form cannot tell that from a table that is left out."""
        if not isinstance(given, Mapping):
            return given
        keys = {str(key).lower(): key for key in given}
        empty = [name for name in get_args(_Table) if name in keys and given[keys[name]] in ([], ())]
        without = _as_words(given.get(keys.get("without"), []))
        if not (empty and isinstance(without, list)):
            return given
        return {
            **given,
            **dict.fromkeys(map(keys.get, empty)),
            keys.get("without", "without"): without + empty,
        }

    @model_validator(mode="after")
    def _check_box_has_one_master(self) -> Self:
        given = [name for name in ("density", "strain_rate", "strain", "probe_strain") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"give either {given[0]} or {given[1]}, not both")
        if self.true_strain and not (self.strain or self.strain_rate):
            raise ValueError("true_strain needs a strain or a strain_rate")
        return self

    @property
    def interactions(self) -> tuple[Interaction, ...]:
        """The stage's own potentials and external forces."""
        return tuple(entry for name in get_args(_Table) for entry in getattr(self, name) or ())

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().to_dict().items() if value != [] and value is not False
        }


#: That of a run with no stages. Validating it would build a schema, which takes a tenth of a second.
PLAIN_STAGE = Stage.model_construct()


class Save(Settings):
    """What goes into the trajectory. Step 0 and the run's end always do, and by default every block's end."""

    schedule: Literal["linear", "logarithmic"] = setting(
        "linear", help="How frames are spaced inside a block"
    )
    every: int | None = setting(
        None, help="Linear: steps between frames; if empty, a block", unit="steps", ge=1
    )
    blocks_per_frame: int = setting(
        1, help="For frames further apart than a block: only every so many blocks end with one", ge=1
    )
    base: float = setting(2.0, help="Logarithmic: the ratio of successive steps", ge=1.001, advanced=True)
    scalars_every: int = setting(16, help="Steps between rows of observables", unit="steps", ge=1, le=2**33)
    velocities: bool = setting(False, help="Store velocities with each frame")
    forces: bool = setting(False, help="Store forces with each frame")
    energies: bool = setting(False, help="Store each particle's potential energy with each frame")
    stresses: bool = setting(False, help="Store each particle's stress with each frame")
    properties: tuple[str, ...] = setting(
        (), help="Store these properties with each frame, so that a script can change them", advanced=True
    )

    @model_validator(mode="after")
    def _check_one_spacing(self) -> Self:
        if self.blocks_per_frame > 1 and (self.every or self.schedule != "linear"):
            raise ValueError("blocks_per_frame needs the linear schedule, with every left empty")
        return self

    def elements(self) -> tuple[str, ...]:
        """H5MD's names for what a frame holds."""
        optional = {
            "velocity": self.velocities,
            "force": self.forces,
            "potential_energy": self.energies,
            "stress": self.stresses,
        }
        return "position", "image", *(name for name, wanted in optional.items() if wanted)

    def offsets(self, low: int, high: int) -> NDArray[np.int64]:
        """The steps into a block at which frames are stored.

        Args:
            low: The first step to consider, counted from the block's start.
            high: The step after the last one to consider.
        """
        if self.schedule == "logarithmic":
            powers = self.base ** np.arange(math.ceil(math.log(max(high, 1), self.base)) + 1)
            steps = np.unique(np.rint(powers[powers < high])).astype(np.int64)
            return steps[(low <= steps) & (steps < high)]
        if self.every is None or self.every >= high:
            return np.empty(0, np.int64)
        return np.arange(-(-low // self.every) * self.every, high, self.every, dtype=np.int64)


class Repeats(Settings):
    """Isoconfigurational runs: the last stage many times over, from one start with new velocities."""

    runs: int | None = setting(
        None, help="Run the last stage this many times, for each particle's propensity", ge=2, le=10_000
    )
    temperature: float | None = setting(
        None, help="Of their velocities; if empty, the thermostat's or else the start's", unit="ε/k", gt=0
    )

    @model_validator(mode="after")
    def _check_runs(self) -> Self:
        if self.temperature and not self.runs:
            raise ValueError("say how many runs there are to be, as runs = 100")
        return self


class RunSettings(Settings):
    """A whole run, as a run file describes it. Pass it to `Simulation.from_settings`."""

    FORMAT_VERSION: ClassVar[int] = 2
    #: The fields that list interactions, in the order in which their forces are added.
    INTERACTIONS: ClassVar[tuple[str, ...]] = get_args(_Table)

    system: Annotated[Start, setting(help="The particles at the start")]
    integrator: AnyIntegrator = setting(NVE(), help="How they move")
    run: Run = setting(Run(), help="How long")
    pair: tuple[AnyPair, ...] = setting(
        (), label="Pair potentials", help="They add up", advanced=True, max_length=_MAX_ENTRIES
    )
    bond: tuple[AnyBond, ...] = setting(
        (), label="Bonds", help="Potentials of the bonds", advanced=True, max_length=_MAX_ENTRIES
    )
    angle: tuple[AnyAngle, ...] = setting(
        (), label="Angles", help="Potentials of the angles", advanced=True, max_length=_MAX_ENTRIES
    )
    dihedral: tuple[AnyDihedral, ...] = setting(
        (), label="Dihedrals", help="Potentials of the dihedrals", advanced=True, max_length=_MAX_ENTRIES
    )
    improper: tuple[AnyImproper, ...] = setting(
        (), label="Impropers", help="Potentials of the impropers", advanced=True, max_length=_MAX_ENTRIES
    )
    external: tuple[AnyExternal, ...] = setting(
        (), label="External forces", help="Walls, tethers and fields", advanced=True, max_length=_MAX_ENTRIES
    )
    stage: tuple[Stage, ...] = setting(
        (), label="Stages", help="If there are any, the run is these in turn", advanced=True, max_length=1000
    )
    action: tuple[AnyAction, ...] = setting(
        (), label="Actions", help="Measurements and corrections", advanced=True, max_length=_MAX_ENTRIES
    )
    isoconfigurational: Repeats = setting(
        Repeats(), label="Isoconfigurational runs", help="One start, many velocities", advanced=True
    )
    save: Save = setting(Save(), label="Saving", help="What goes into the trajectory", advanced=True)
    plan: ComputePlan = setting(
        ComputePlan(), label="Compute plan", help="How the work is laid on the device", advanced=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_today(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        version, tables = take_version(given, cls.FORMAT_VERSION, "these settings")
        return _with_nve_temperature_moved(from_version_1(tables) if version == 1 else given)

    @model_validator(mode="after")
    def _check_sizes_matter(self) -> Self:
        sized = [getattr(p, "diameters", False) for p in self._all_interactions() if p.LISTED_AS == "pair"]
        if self.system.polydispersity and sized and not any(sized):
            raise ValueError("the polydispersity has no effect until a pair potential has diameters = true")
        return self

    @classmethod
    @checked
    def from_toml(cls, path: str | Path) -> Self:
        """Read a run file. The paths in it are relative to that file.

        Args:
            path: The TOML file.
        """
        return with_paths_from(super().from_toml(path), Path(path).resolve().parent)

    @property
    def units(self) -> Units:
        """The units that the run will have. If it states none, its start file is looked at."""
        start = self.system
        files = filter(None, (start.file, start.molecule, *(component.file for component in start.mixture)))
        stated = (start.file_units or stated_in(file).units for file in files)
        name: str | None = self.run.units or next((units for units in stated if units), None)
        return UNITS[name or "reduced"]

    @property
    def dimensions(self) -> int:
        """2 or 3: those of the lattice, or of the start file, which is looked at."""
        start = self.system
        return stated_in(start.file).dimensions if start.file else len(start.cells or "xyz")

    @property
    def interactions(self) -> tuple[Interaction, ...]:
        """All potentials and external forces, in the order in which their forces are added."""
        return tuple(entry for name in self.INTERACTIONS for entry in getattr(self, name))

    def input_files(self) -> list[Path]:
        """The files that the run reads, with each of a series that it starts from."""
        return [
            file
            for path in super().input_files()
            for file in (files_behind(path) if path == self.system.file else [path])
        ]

    def _all_interactions(self) -> list[Interaction]:
        return [*self.interactions, *(part for stage in self.stage for part in stage.interactions)]

    def configuration(self) -> Configuration:
        """The particles at the start. With no velocities, they get the first thermostat's temperature."""
        particles, integrators = self.system.configuration(self.run.units), []
        for stage in self.stage or [PLAIN_STAGE]:
            integrator = stage.integrator or self.integrator
            target = {"temperature": stage.temperature} if stage.temperature else {}
            integrators.append(integrator.model_copy(update=target))
        complete_particles(particles, self._all_interactions(), integrators, self.run.units, self.system.seed)
        return particles

    def to_dict(self) -> dict[str, Any]:
        stored = {"version": self.FORMAT_VERSION} | super().to_dict() | {"system": self.system.to_dict()}
        stored["stage"] = [stage.to_dict() for stage in self.stage]
        return {name: value for name, value in stored.items() if value not in ([], {})}


def _members(annotation: Any) -> Iterator[type]:
    """The classes in a union, a list or an annotated type."""
    if isinstance(annotation, type):
        yield annotation
    for part in get_args(annotation):
        yield from _members(part)


_BUILT_IN = {kind for field in RunSettings.model_fields.values() for kind in _members(field.annotation)}


def is_built_in(part: object) -> bool:
    """Whether a run file can name it, so that it comes back from the stored settings alone."""
    return type(part) in _BUILT_IN


def file_order(interaction: Interaction) -> int:
    order = RunSettings.INTERACTIONS
    return order.index(interaction.LISTED_AS) if is_built_in(interaction) else len(order)


def _with_nve_temperature_moved(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Users get to NVE by changing only the kind of a thermostat. A lattice starts at that temperature."""

    def lowered(table: Any) -> dict[str, Any]:
        return {str(key).lower(): value for key, value in table.items()} if isinstance(table, Mapping) else {}

    run = lowered(given)
    integrator, system = lowered(run.get("integrator")), lowered(run.get("system"))
    if (
        len(run) < len(given)
        or str(integrator.get("kind")).lower() != "nve"
        or "temperature" not in integrator
    ):
        return given
    temperature = integrator.pop("temperature")
    if (
        system
        and system.get("temperature") is None
        and not system.get("file")
        and isinstance(temperature, int | float)
    ):
        return run | {"integrator": integrator, "system": system | {"temperature": temperature}}
    log.warning("NVE has no thermostat, so its temperature is not used. [system] sets the initial one.")
    return run | {"integrator": integrator}
