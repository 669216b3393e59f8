"""The cross-sections that spectra need: each computed once, on a grid that suits, and kept for the next."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from femtolab.compute import Device
from femtolab.jobs import Progress
from femtolab.plugins.spectra.absorbers import amounts_of
from femtolab.plugins.spectra.completeness import judge_lists
from femtolab.plugins.spectra.engine.absorber import Absorber
from femtolab.plugins.spectra.engine.batch import Arrival
from femtolab.plugins.spectra.engine.conditions import Column, Conditions
from femtolab.plugins.spectra.engine.device_lines import DeviceLines
from femtolab.plugins.spectra.engine.faint import untrusted_blocks
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.plan import KernelPlan, best_plan, plan_key
from femtolab.plugins.spectra.engine.section import CrossSection, Request
from femtolab.plugins.spectra.gases import conditions_of
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.sampling import Sampling
from femtolab.plugins.spectra.settings import Calculation
from femtolab.plugins.spectra.slit import SlitFunction, check_slit_unit
from femtolab.plugins.spectra.spectrum import Spectrum, columns_of

#: Without true wings, faint values are summed again only if they may be off by this optical depth.
_STRAY_DEPTH = {"normal": 5e-4, "high": 1e-4}

#: A list at some conditions.
_Key = tuple[LineList, Request]


class Draft:
    """A spectrum whose grid may yet become finer. Its lists must cover `wanted`, or else the window."""

    def __init__(
        self, calculation: Calculation, lists: tuple[LineList, ...], wanted: tuple[float, float] | None = None
    ) -> None:
        window, slit = calculation.window, calculation.slit
        check_slit_unit(slit, window.unit)
        wanted = wanted or window.wavenumbers
        self.calculation, self.lists, self.layers = calculation, lists, conditions_of(calculation, lists)
        self.amounts = amounts_of(calculation, lists, *wanted) if calculation.absorbers else []
        self.warnings = judge_lists(calculation, lists, self.layers, wanted)
        for amount in self.amounts:
            if amount.warning:
                self.warnings += (amount.warning,)
        self._set_sampling(Sampling.first(window, SlitFunction(slit, window) if slit else None))

    def _set_sampling(self, sampling: Sampling) -> None:
        self.sampling, calculation = sampling, self.calculation
        rest = sampling.grid, calculation.accuracy, calculation.wing_cut, sampling.window.start
        #: For each gas of each layer: its absorption, and then its emission if that is a sum of its own.
        self.keys: list[tuple[_Key, ...]] = []
        for layer in self.layers:
            for lines, state in zip(self.lists, layer, strict=True):
                keys: tuple[_Key, ...] = ((lines, Request(state, *rest)),)
                if state.excitation:
                    keys += ((lines, Request(state._replace(counts_upper=True), *rest)),)
                self.keys.append(keys)
        #: What turns the window of its only cross-section into its absorption coefficient; else 0.
        self.weight = 0.0
        if len(self.keys) == 1 and not self.amounts and sampling.stride == 1:
            self.weight = 1 / calculation.path_length * columns_of(calculation)[0][0]

    def depth(self, sections: Mapping[_Key, CrossSection], value: Callable[[CrossSection], float]) -> float:
        """The optical depth, if each section had one value throughout."""
        columns = (column for layer in columns_of(self.calculation) for column in layer)
        return sum(
            column * max(sections[key].unit * value(sections[key]) for key in keys)
            for column, keys in zip(columns, self.keys, strict=True)
        )

    def refine(self, sections: Mapping[_Key, CrossSection]) -> bool:
        """Whether these lines need a finer grid, which it then takes."""
        sampling, narrowest, is_widened = self.sampling, 1e7, False
        for keys in self.keys:
            section = sections[keys[0]]
            narrowest, is_widened = min(narrowest, section.narrowest), is_widened or section.is_widened
        depth_matters = is_widened or sampling.slit or sampling.is_coarse
        depth = self.depth(sections, lambda section: float(section.values.max())) if depth_matters else 0.0
        for amount in self.amounts:
            bands = amount.table.bands_in(sampling.grid.start, sampling.grid.stop)
            sets = [each for band in bands for each in band.sets]
            # A table may have features two of its points wide.
            narrowest = min([narrowest, *(2 * each.spacing for each in sets)])
            depth += sum(amount.columns) * max((each.peak for each in sets), default=0.0)
        if finer := sampling.finer(self.calculation.window, narrowest, is_widened, depth):
            self._set_sampling(finer)
        return finer is not None


@dataclass
class _Work:
    """What one call has computed or reused."""

    rough: dict[_Key, CrossSection] = field(default_factory=dict)
    mended: dict[_Key, CrossSection] = field(default_factory=dict)  #: with the faint values summed again
    stage_ms: dict[str, float] = field(default_factory=dict)

    def count(self, stage_ms: Mapping[str, float]) -> None:
        for stage, spent in stage_ms.items():
            self.stage_ms[stage] = self.stage_ms.get(stage, 0.0) + spent


class SectionStore:
    """Use it from one thread at a time. Several of its generators may take turns."""

    def __init__(self, device: Device) -> None:
        self.launcher = Launcher(device)
        self.absorbers: dict[tuple[LineList, tuple[Column, ...]], Absorber] = {}
        self._plans: dict[tuple[int, int], KernelPlan] = {}
        self._newest = _Work()

    @property
    def device_bytes(self) -> int:
        return self.launcher.buffer_bytes + sum(each.lines.nbytes for each in self.absorbers.values())

    def reload_plans(self) -> None:
        self._plans, self._newest = {}, _Work()

    def absorber(self, lines: LineList, conditions: Conditions, points: int) -> Absorber:
        size, key, device = (len(lines), points), (lines, conditions.names), self.launcher.device
        plan = self._plans.get(size)
        if plan is None:
            plan = self._plans[size] = best_plan(device, plan_key(*size), len(lines))
        absorber = self.absorbers.get(key)
        if absorber is None or (absorber.plan is not plan and absorber.plan != plan):
            packed = absorber.lines if absorber else DeviceLines(device, *key)
            absorber = self.absorbers[key] = Absorber(self.launcher, packed, plan)
            absorber.tree(conditions)  # built with the first spectrum, and not in the middle of a drag
        return absorber

    def spectra(self, drafts: Sequence[Draft], true_wings: bool) -> Generator[Progress, None, list[Spectrum]]:
        needed = {(lines, c.names) for d in drafts for lines, c in zip(d.lists, d.layers[0], strict=True)}
        for key in self.absorbers.keys() - needed:
            del self.absorbers[key]
        work, unsettled, spectra = _Work(), drafts, []
        while unsettled:
            yield from self._from_matrices(unsettled, work)
            unsettled = [draft for draft in unsettled if draft.refine(work.rough)]
        for draft in drafts:
            spectra.append((yield from self._finished(draft, true_wings, work)))
        self._newest = work
        return spectra

    def _from_matrices(self, drafts: Iterable[Draft], work: _Work) -> Generator[Progress, None, None]:
        missing: dict[Absorber, dict[tuple[_Key, ...], float]] = defaultdict(dict)
        rough, newest = work.rough, self._newest.rough
        for draft in drafts:
            for keys in draft.keys:
                lines, request = first = keys[0]
                if first in newest:
                    rough |= {key: newest[key] for key in keys}
                elif first not in rough:
                    absorber = self.absorber(lines, request.conditions, draft.sampling.points.points)
                    missing[absorber][keys] = draft.weight
        done, total = 0, sum(map(len, missing.values()))
        for absorber, weights in missing.items():
            if len(weights) > 1:
                all_keys = [key for keys in weights for key in keys]
                yield from absorber.cross_sections(
                    [key[1] for key in all_keys], partial(_copy, rough, all_keys)
                )
            for keys, weight in weights.items():
                if keys[0] not in rough or keys[-1] not in rough:
                    if done:
                        yield Progress(done, total)
                    if sections := absorber.at_once([request for _, request in keys], weight):
                        rough.update(zip(keys, sections, strict=True))
                    for key in () if sections else keys:
                        rough[key] = yield from absorber.cross_section(key[1])
                work.count(self.launcher.take_stage_ms())
                done += 1

    def _finished(self, draft: Draft, true_wings: bool, work: _Work) -> Generator[Progress, None, Spectrum]:
        if not true_wings:
            error = draft.depth(
                work.rough, lambda s: max((patch.stray_error for patch in s.patches), default=0)
            )
            true_wings = error > _STRAY_DEPTH.get(draft.calculation.accuracy, -1)
        sections = []
        for first, *second in draft.keys:
            section = yield from self._mended(first, draft.sampling, true_wings, work)
            for key in second:
                emission = yield from self._mended(key, draft.sampling, true_wings, work)
                section = section._replace(emission=emission, widened=emission.widened and section.widened)
            sections.append(section)
        gases = len(draft.lists)
        spectrum = Spectrum(
            draft.calculation,
            draft.lists,
            self.launcher.device.name,
            work.stage_ms,
            true_wings,
            draft.warnings,
            draft.sampling,
            [sections[gases * number : gases * (number + 1)] for number in range(len(draft.layers))],
            draft.amounts,
        )
        if sections and (widened := sections[0].widened) and widened[0] == draft.weight:
            vars(spectrum)["absorption_coefficient"] = widened[1]  # to the bit what it would work out
        return spectrum

    def _mended(
        self, key: _Key, sampling: Sampling, true_wings: bool, work: _Work
    ) -> Generator[Progress, None, CrossSection]:
        (lines, request), section = key, work.rough[key]
        mended = work.mended.get(key) or self._newest.mended.get(key)
        if mended is None:
            step, parts = sampling.grid.step, (sampling.window, sampling.used)
            if not len(blocks := untrusted_blocks(section.values, section.patches, step, *parts, true_wings)):
                return section
            absorber = self.absorber(lines, request.conditions, sampling.points.points)
            values = yield from absorber.mended(section.values, blocks, request)
            mended = section._replace(values=values, patches=(), widened=None)
            work.count(self.launcher.take_stage_ms())
        return work.mended.setdefault(key, mended)


def _copy(kept: dict[_Key, CrossSection], keys: Sequence[_Key], arrival: Arrival) -> tuple[()]:
    for number, section in arrival.sections.items():
        kept[keys[number]] = section._replace(values=section.values.copy())
    return ()
