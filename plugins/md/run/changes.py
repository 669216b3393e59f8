"""What a script or the window has asked to change, until a block ends."""

import logging
from collections.abc import Callable, Sequence

from femtolab.compute.workloads import Plan
from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.plan import ComputePlan
from femtolab.plugins.md.integrators.base import Integrator, Thermostat
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.schedules import Schedule
from femtolab.plugins.md.run.blocks import BlockRunner
from femtolab.plugins.md.run.completion import scales_for
from femtolab.plugins.md.run.protocol import with_temperature

log = logging.getLogger(__name__)


class LentConfiguration:
    """The script's own view of the particles. It is made at the first request, and then kept up to date."""

    def __init__(self, runner: BlockRunner) -> None:
        self._live = runner.live
        self._lent: Configuration | None = None
        self._as_lent: Configuration | None = None  # how it was when last updated
        self.is_lent = False

    def get(self) -> Configuration:
        if self._lent is None:
            self._lent, self.is_lent = self._live.setup.particles.copy(), True
            self.update()
        return self._lent

    def set(self, configuration: Configuration) -> None:
        if configuration is not self.get():
            self._lent = configuration.copy()

    @property
    def is_edited(self) -> bool:
        return self._lent is not None and self._as_lent is not None and not self._lent.equals(self._as_lent)

    def accept(self) -> None:
        self._as_lent = self.get().copy()

    def update(self) -> None:
        if self._lent is not None:
            self._as_lent = self._as_lent or self._lent.copy()
            self._live.write_into(self._as_lent)
            self._lent._refill(self._as_lent)


class PendingChanges:
    """`integrator` and `temperature` may be set from any thread."""

    def __init__(self, runner: BlockRunner) -> None:
        self._runner = runner
        self.configuration = LentConfiguration(runner)
        self.integrator: Integrator | None = None
        # Apart from the integrator, which a new stage may replace.
        self.temperature: float | Schedule | None = None
        self.plan: ComputePlan | None = None
        self.winner: Plan | None = None  #: the tuner's, which may also balance Ewald's sum
        self.actions: list[RuntimeAction] = []

    @property
    def _are_asked(self) -> bool:
        asked = self.integrator or self.temperature is not None or self.plan or self.winner is not None
        return bool(asked or self.actions)

    @property
    def are_possible(self) -> bool:
        """Whether one waits, or the script has a configuration that it can change at any time."""
        return self._are_asked or self.configuration.is_lent

    def coming_integrator(self) -> Integrator:
        integrator, temperature = self.integrator or self._runner.live.setup.integrator, self.temperature
        if temperature is None or not isinstance(integrator, Thermostat):
            return integrator
        return with_temperature(integrator, temperature)

    def apply(self) -> None:
        """One at a time, so that a refused change leaves the others waiting."""
        runner = self._runner
        if self.configuration.is_edited:
            runner.change(particles=self.configuration.get().copy())
            self.configuration.accept()
        integrator, self.integrator = self.integrator, None
        if integrator is not None:
            protocol = runner.live.protocol
            scales = scales_for(protocol, runner.live.setup.particles)
            runner.change(integrator=integrator.completed(scales, protocol.integrator))
            self.configuration.update()  # a thermostat may have drawn new velocities
        temperature, self.temperature = self.temperature, None
        if temperature is not None and not isinstance(runner.live.setup.integrator, Thermostat):
            log.warning("The new stage has no thermostat, so the temperature that was set is not used.")
        elif temperature is not None:
            runner.change(integrator=with_temperature(runner.live.setup.integrator, temperature))
        actions, self.actions = self.actions, []
        if actions:
            runner.add_actions(actions)
        winner, self.winner = self.winner, None
        if winner is not None:
            runner.take_winner(winner)
        plan, self.plan = self.plan, None
        if plan is not None:
            runner.change(plan=plan)

    def apply_before_closing(self) -> None:
        """So that the file has them, and a resumed run goes on as this one would have."""
        if self._runner.can_be_resumed:
            try:
                self.apply()
            except InputError as error:
                log.warning("The last change is refused, and is not in the file. %s", error)

    def duties_at_block_end(self, scripts: Sequence[Callable[[], None]]) -> list[Callable[[], None]]:
        """Changes come before the restart state is saved, so that a resumed run has them too."""
        apply = self.apply if scripts else self._apply_if_asked  # only a script can have edited the particles
        return [self.configuration.update, self._enter_stage, *scripts, apply]

    def _apply_if_asked(self) -> None:
        if self._are_asked:
            self.apply()

    def _enter_stage(self) -> None:
        if self._runner.enter_stage():  # which may have drawn new velocities
            self.configuration.update()
