"""From a calculation to its spectrum, recomputing only what has changed."""

import logging
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import TypeVar

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.compute.workloads import Tuning, Workload, autotune
from femtolab.errors import InputError, suggestion
from femtolab.jobs import Progress, finish, with_result
from femtolab.plugins.spectra.accuracy import AccuracyReport, check
from femtolab.plugins.spectra.gases import LineListCache
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.opacity import OpacityTable, tabulate
from femtolab.plugins.spectra.quantities import UNITS, Quantity
from femtolab.plugins.spectra.sections import Draft, SectionStore
from femtolab.plugins.spectra.settings import Calculation
from femtolab.plugins.spectra.spectrum import Spectrum

log = logging.getLogger(__name__)
T = TypeVar("T")


class Synthesizer:
    """Keeps line lists on a device, so that each further spectrum costs only its kernels.

    Any thread may call any method. Set `times_stages` to fill `Spectrum.stage_ms`.

    Args:
        device: A `Device`, its index or a part of its name. None takes the default one.
        lines: Lists in memory, under names that a gas's `lines` can use.

    Example:
        >>> from femtolab.plugins import spectra
        >>> synthesizer = Synthesizer()
        >>> short = spectra.Calculation(path_length=1, window=spectra.Window(start=2171, stop=2174))
        >>> first, second = synthesizer.compute(short), synthesizer.compute(short.replace(path_length=2))
        >>> round(float(second.absorbance.max() / first.absorbance.max()), 3)
        2.0
    """

    @checked
    def __init__(
        self, device: Device | str | int | None = None, lines: Mapping[str, LineList] | None = None
    ) -> None:
        self.device = find_device(device)
        #: Whether spectra get `stage_ms`. It costs a GPU some tenths of a millisecond.
        self.times_stages = False
        self._line_lists = LineListCache(lines or {})
        self._store = SectionStore(self.device)
        self._lock = threading.RLock()

    @property
    def device_bytes(self) -> int:
        """The device memory in use for lines and for working space, in bytes."""
        return self._store.device_bytes

    @checked
    def compute(self, calculation: Calculation, *, true_wings: bool = True) -> Spectrum:
        """The spectrum of a calculation. Its warnings are also logged.

        Args:
            calculation: The gases, the conditions and the window.
            true_wings: If False it is quicker, and values too faint to show on a linear axis may be wrong.
        """
        return self._compute_now([calculation], true_wings)[0]

    @checked
    def compute_many(self, calculations: Sequence[Calculation], *, true_wings: bool = True) -> list[Spectrum]:
        """What `compute` gives for each calculation. Those of one gas and window share the device's launches.

        Args:
            calculations: They may differ in anything.
            true_wings: As for `compute`.
        """
        return self._compute_now(list(calculations), true_wings)

    def _compute_now(self, calculations: list[Calculation], true_wings: bool) -> list[Spectrum]:
        with self._lock:
            lists = finish(self._line_lists.load([gas for each in calculations for gas in each.gases]))
            spectra = finish(self._compute(calculations, lists, true_wings))
        for warning in {warning: None for spectrum in spectra for warning in spectrum.warnings}:
            log.warning("%s", warning)
        return spectra

    @checked
    def steps(
        self, calculation: Calculation, *, true_wings: bool = True, wanted: tuple[float, float] | None = None
    ) -> Generator[Progress, None, Spectrum]:
        """`compute` as part of a job: yields progress, takes the device's lease, and returns the spectrum.

        Args:
            calculation: The gases, the conditions and the window.
            true_wings: As for `compute`.
            wanted: The range in cm⁻¹ that the lists must cover, if that is not the whole window.
        """
        return (yield from self.many_steps([calculation], true_wings=true_wings, wanted=wanted))[0]

    @checked
    def many_steps(
        self,
        calculations: Sequence[Calculation],
        *,
        true_wings: bool = True,
        wanted: tuple[float, float] | None = None,
    ) -> Generator[Progress, None, list[Spectrum]]:
        """`compute_many` as part of a job.

        Args:
            calculations: They may differ in anything.
            true_wings: As for `compute`.
            wanted: As for `steps`.
        """
        calculations = list(calculations)
        lists = yield from self._line_lists.load([gas for each in calculations for gas in each.gases])
        return (yield from self._in_turns(self._compute(calculations, lists, true_wings, wanted)))

    @checked
    def opacity_table(
        self, calculation: Calculation, temperatures: Sequence[float], pressures: Sequence[float]
    ) -> Generator[Progress, None, OpacityTable]:
        """A job that returns the cross-section of each gas at every pair of a temperature and a pressure.

        Args:
            calculation: The gases, the diluent, the window and the accuracy. Mole fractions set the widths.
            temperatures: In K.
            pressures: In bar.
        """
        lists = yield from self.line_lists(calculation)
        return (yield from self._in_turns(tabulate(self._store, calculation, lists, temperatures, pressures)))

    def line_lists(self, calculation: Calculation) -> Generator[Progress, None, tuple[LineList, ...]]:
        """As part of a job: yields progress while files are read, and returns the list of each gas.

        Args:
            calculation: It names the lists.
        """
        return self._line_lists.load(calculation.gases)

    @checked
    def check_accuracy(
        self, spectrum: Spectrum, quantity: Quantity | None = None, logarithmic: bool = False
    ) -> Iterator[Progress | AccuracyReport]:
        """A job that ends with an `AccuracyReport`: the real error, found by a direct sum.

        Args:
            spectrum: What `compute` gave.
            quantity: Such as "transmittance". None reports the worst one.
            logarithmic: Give the error as a share of each value, as a logarithmic axis shows it.
        """
        if quantity is not None and quantity not in UNITS:
            raise InputError(f"There is no quantity '{quantity}'. {suggestion(quantity, UNITS)}")
        steps = check(spectrum, quantity, logarithmic, self._store.absorber, self._store.launcher)
        return with_result(self._in_turns(steps))

    @checked
    def workload(self, calculation: Calculation) -> Workload:
        """The kernels of a calculation's longest list, for a tuner.

        Args:
            calculation: One of the size that is to be fast.
        """
        from femtolab.plugins.spectra.workload import SpectrumWorkload

        spectrum = finish(self.steps(calculation, true_wings=False))
        return SpectrumWorkload(
            self.device, calculation, spectrum.lines, self._line_lists.in_memory, spectrum.sampling
        )

    @checked
    def autotune(self, calculation: Calculation, seconds: float = 25.0) -> Tuning:
        """Find the fastest plan for calculations of this size. It is remembered, and used from now on.

        Args:
            calculation: One of the size that is to be fast.
            seconds: How long to search, in s.
        """
        tuning = autotune(self.workload(calculation), self.device, seconds)
        self.reload_plans()
        return tuning

    def reload_plans(self) -> None:
        """Look for tuned plans again at the next spectrum."""
        self._store.reload_plans()

    def _in_turns(self, steps: Generator[Progress, None, T]) -> Generator[Progress, None, T]:
        with closing(steps):
            while True:
                with self._lock, self.device.lease.shared():
                    try:
                        progress = next(steps)
                    except StopIteration as end:
                        return end.value
                yield progress

    def _compute(
        self,
        calculations: Sequence[Calculation],
        lists: Sequence[LineList],
        true_wings: bool,
        wanted: tuple[float, float] | None = None,
    ) -> Generator[Progress, None, list[Spectrum]]:
        """`lists` are those of all the calculations' gases in turn."""
        each = iter(lists)
        drafts = [Draft(c, tuple(islice(each, len(c.gases))), wanted) for c in calculations]
        self._store.launcher.set_timed(self.times_stages)
        return (yield from self._store.spectra(drafts, true_wings))


@checked
def compute_spectrum(calculation: Calculation, device: Device | str | int | None = None) -> Spectrum:
    """One spectrum. For several, keep a `Synthesizer`.

    Args:
        calculation: The gases, the conditions and the window.
        device: A `Device`, its index or a part of its name. None takes the default one.

    Example:
        >>> from femtolab.plugins import spectra
        >>> window = spectra.Window(start=2171, stop=2174)
        >>> spectrum = compute_spectrum(spectra.Calculation(temperature=296, window=window))
        >>> round(float(spectrum.wavenumber[spectrum.absorbance.argmax()]), 1)  # R(7) of CO
        2172.8
    """
    return Synthesizer(device).compute(calculation)
