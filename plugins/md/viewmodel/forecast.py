"""What pressing Run would lead to, worked out without a device."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from femtolab.errors import InputError, describe
from femtolab.plugins.md.model.units import UNITS, Units
from femtolab.plugins.md.rendering.scale import Scale
from femtolab.plugins.md.run.reports import as_lines
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.history import history_of_run
from femtolab.plugins.md.viewmodel.preview import Preview
from femtolab.plugins.md.viewmodel.recording import Recording
from femtolab.plugins.md.viewmodel.viewed_system import system_of_run
from femtolab.settings import Settings

MAX_PREVIEW_CELLS = 10**6
#: The settings that hold a value for each type, by its name.
BY_TYPE = ("composition", "masses", "charges", "atomic_numbers", "elements", "form_factors", "q", "distance")
_UNUSED_BLOCKS = "Timeblocks under Run is not used, since each of the Stages has its own."
#: A refusal is worded for run files and scripts. These patterns turn it to the form's words.
_IN_THE_FORM = {
    r" \(in Python: [^)]*\)": "",
    r"in \[system\]": "under System",
    r"in \[run\]": "under Run",
    r"in \[isoconfigurational\]": "under Isoconfigurational runs",
    r"Leave the run's units out": "Choose the units under Run ▸ More, and check the form's numbers",
    r"\[\[(pair|bond|angle|dihedral|improper)\]\]": r"\1 potential",
}


def can_preview(settings: RunSettings) -> bool:
    return math.prod(settings.system.cells or ()) <= MAX_PREVIEW_CELLS


@dataclass(frozen=True, eq=False)
class Forecast:
    settings: RunSettings  #: as they were given
    whole: RunSettings  #: with the units and defaults filled in, as far as they can be
    preview: Preview | None = None  #: None if the particles cannot be built, or are too many
    #: The `value` and `unit` of each key that was left out, by its dotted name.
    taken: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    refusal: str = ""  #: why the run would not start, if it would not

    @classmethod
    def of(cls, settings: RunSettings) -> "Forecast":
        """Builds the particles and completes the run, so call it on a worker. Bad input is a `refusal`."""
        from femtolab.plugins.md.run import stored_run
        from femtolab.plugins.md.run.completion import completed
        from femtolab.plugins.md.run.protocol import Protocol
        from femtolab.plugins.md.run.repeats import completed_for_repeats
        from femtolab.plugins.md.start.checks import check_moving

        whole, particles, taken, refusal = _in_units(settings, settings.units.name), None, {}, ""
        if not can_preview(settings):
            return cls(settings, whole)
        try:
            particles = settings.system.configuration(settings.run.units)
            whole = _in_units(settings, particles.units or "reduced")
            given, repeats = Protocol.from_settings(settings), settings.isoconfigurational
            protocol = (
                completed_for_repeats(given, particles, repeats)[0]
                if repeats.runs
                else completed(given, particles)
            )
            whole = RunSettings.from_dict(settings.to_dict() | stored_run.describe(protocol)["settings"])
            taken = dict(protocol.taken)
            check_moving(particles, protocol.resolved_stages[0].integrator)
        except (InputError, OSError) as error:
            refusal = _for_the_form(describe(error))
            taken.pop("system.temperature", None)  # a start from rest is refused, not taken
        if particles is None:
            return cls(settings, whole, refusal=refusal)
        system = system_of_run(particles.to_frame(), whole)
        if refusal and not taken:  # the potential's sigma may be what is wrong
            system = replace(system, scale=Scale.of(system.first))
        preview = Preview(particles, system, history_of_run(whole, len(particles), particles.dimensions))
        return cls(settings, whole, preview, taken, refusal)

    @property
    def units(self) -> Units:
        return UNITS[self.whole.run.units or "reduced"]

    @property
    def remark(self) -> str:
        """About a field that has been filled in to no effect."""
        stages, run = self.settings.stage, self.settings.run
        is_given = run.timeblocks != type(run).model_fields["timeblocks"].default
        return _UNUSED_BLOCKS * bool(is_given and stages and all(stage.timeblocks for stage in stages))

    def shape_for(self, settings: RunSettings) -> tuple[int, ...] | None:
        """That of the positions at the start of a run, if it has the particles that were built here."""
        is_same = settings.system == self.settings.system
        return self.preview.system.first.positions.shape if self.preview and is_same else None

    def recording(self, is_automatic: bool, on_gpu: bool = False) -> Recording | None:
        if self.refusal or not (shape := self.shape_for(self.settings)):
            return None
        if is_automatic:
            return Recording.suited_to(self.settings, shape, on_gpu)
        return Recording.of(self.settings, shape)

    def placeholders(self) -> dict[str, str]:
        """What to show in the form's empty fields, by paths such as "pair.0.cutoff"."""
        texts = dict.fromkeys(_automatic_fields(self.settings), "automatic") | {"system.centre": "no"}
        system = self.settings.system
        if self.preview and not (system.vacuum or any(region.delete for region in system.region)):
            texts["system.density"] = f"{self.preview.configuration.density:.4g}"
        if self.refusal:
            texts["system.temperature"] = ""  # it may be what is asked for
        elif self.preview and self.settings.system.file:
            texts["system.temperature"] = "the file's"  # unless one was taken
        for name, entry in self.taken.items():
            path = ".".join(str(int(part) - 1) if part.isdecimal() else part for part in name.split("."))
            texts[path] = as_lines({name: {**entry, "unit": ""}})[0].partition(" = ")[2]
        if self.settings.system.file:
            texts |= {"system.lattice": "none", "system.cells": f"from {self.settings.system.file.name}"}
        return texts | {"run.units": f"automatic ({self.units.name})"}


def _for_the_form(message: str) -> str:
    for pattern, words in _IN_THE_FORM.items():
        message = re.sub(pattern, words, message)
    return message


def _in_units(settings: RunSettings, name: str) -> RunSettings:
    return settings.replace(run=settings.run.replace(units=name))


def _automatic_fields(value: object, path: str = "") -> Iterator[str]:
    """The dotted paths of the fields whose help says what is taken "if empty". The others are then off."""
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _automatic_fields(item, f"{path}{index}.")
    elif isinstance(value, Settings):
        for name, info in type(value).model_fields.items():
            if "if empty" in (info.description or "").lower():
                yield path + name
            yield from _automatic_fields(getattr(value, name), f"{path}{name}.")
