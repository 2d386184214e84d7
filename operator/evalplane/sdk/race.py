"""A sweep on a laptop whose checkpoints race."""

from concurrent.futures import ThreadPoolExecutor

from evalplane.api.checkpoints import Checkpoint
from evalplane.api.race import RaceStatus
from evalplane.api.run import EvalRun
from evalplane.local.race import LocalRace
from evalplane.planning.checkpoints import training_has_ended
from evalplane.planning.plan import RunKey
from evalplane.planning.race import check_size, ending_of, rounds_for
from evalplane.sdk.baseline_model import compared_with
from evalplane.sdk.sweep import LocalSweep, OnStatus

LOADS_AT_ONCE = 2
"""Whole weights take turns at the server, and the next loads its harness meanwhile."""


class RacingSweep(LocalSweep):
    """All its runs are under way together, and the race says how far each goes."""

    _race: LocalRace | None = None

    def _first_look(self) -> list[Checkpoint]:
        found = super()._first_look()
        check_size(len(self._due(found)))
        return found

    def _score_checkpoints(self, on_status: OnStatus, on_end: OnStatus) -> None:
        """While watching, the race goes on from the answers that it has whenever checkpoints have come or gone."""
        raced: list[Checkpoint] = []
        while not self._switch.stopped:
            if (whole := self._due(self._found)) != raced:
                self._hold_race(raced := whole, on_status, on_end)
            elif not self._spec.watch or training_has_ended(self._found):
                return
            else:
                self._wait(on_end)

    def _hold_race(self, checkpoints: list[Checkpoint], on_status: OnStatus, on_end: OnStatus) -> None:
        assert self.suite.spec.race
        runs = {each.name: compared_with(self._run_of(each), self._baseline) for each in checkpoints}
        specs = [self.backend.plan(run, self._given).spec for run in runs.values()]
        race = self._race = LocalRace(self.suite.spec.race, list(runs), rounds_for(specs, LOADS_AT_ONCE))
        with ThreadPoolExecutor(max(1, len(runs)), "evalplane-race") as threads:
            try:
                while True:
                    for run in self._due_in(race, runs):
                        started = threads.submit(
                            self.backend.run, run, self._given, on_status, self._switch.on_stop, race
                        )
                        self._running[started] = run.metadata.name
                    if not self._running:
                        return
                    self._wait(on_end)
            except BaseException:
                self._switch.stop()
                raise

    def _due_in(self, race: LocalRace, runs: dict[str, EvalRun]) -> list[EvalRun]:
        """Tell the race which runs have ended. Returns those to start."""
        for model, run in runs.items():
            ended = self._ended.get(run.metadata.name)
            if ended and not race.has_ended(model) and (ending := ending_of(ended.status)):
                race.note(model, self.backend.store.standing(RunKey.of(ended)), ending)
        if self._switch.stopped:
            return []
        for model in race.decision.needed_again:
            dropped = self._ended.pop(runs[model].metadata.name)
            race.note(model, self.backend.store.standing(RunKey.of(dropped)), None)
        taken = {*self._ended, *self._running.values()}
        return [run for run in runs.values() if run.metadata.name not in taken]

    def _race_status(self) -> RaceStatus | None:
        return self._race.decision.status if self._race else None
