"""Trials that look up a recording."""

from concurrent.futures import Future
from operator import itemgetter

from femtolab.plugins.tuner.results import Results, Trial
from femtolab.plugins.tuner.trials.runner import Request


class ReplayRunner:
    width = 1

    def __init__(self, recording: Results) -> None:
        self._key = itemgetter(*recording.setup.parameters)
        self._trials = {self._key(trial.configuration): trial for trial in recording.trials}

    def submit(self, request: Request) -> Future[Trial]:
        future: Future[Trial] = Future()
        future.set_result(self._trials[self._key(request.configuration)])
        return future

    def abandon(self) -> None:
        pass

    def close(self) -> None:
        pass
