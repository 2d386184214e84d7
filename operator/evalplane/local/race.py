"""A race among runs on this machine, each of which is on a thread of its own."""

import threading
from collections.abc import Callable, Sequence

from evalplane.api.race import Race
from evalplane.planning.protocol import RaceStanding
from evalplane.planning.race import Ending, Entrant, RaceDecision, Rounds, decide_race
from evalplane.planning.race_entry import REST, RaceDirection


class LocalRace:
    def __init__(self, race: Race, models: Sequence[str], rounds: Rounds) -> None:
        self._race = race
        self._rounds = rounds
        self._entrants = {model: Entrant(model) for model in models}
        self._wakes: dict[str, Callable[[], object]] = {}
        self._lock = threading.Lock()
        self.decision = self._decide()

    def report(self, model: str, standing: RaceStanding | None, wake: Callable[[], object]) -> RaceDirection:
        """For a run that is under way. `wake` is called, from any thread, when it should ask again."""
        with self._lock:
            self._wakes[model] = wake
            known = self._entrants[model]
            if known.standing is not standing or known.ending:
                self._update(Entrant(model, standing))
            return self.decision.directions.get(model, REST)

    def leave(self, model: str) -> None:
        """Call it before a run's event loop closes."""
        with self._lock:
            self._wakes.pop(model, None)

    def has_ended(self, model: str) -> bool:
        return self._entrants[model].ending is not None

    def note(self, model: str, standing: RaceStanding | None, ending: Ending | None) -> None:
        """For a run that has ended or, with no ending, is about to start again."""
        with self._lock:
            self._update(Entrant(model, standing, ending))

    def _update(self, entrant: Entrant) -> None:
        self._entrants[entrant.model] = entrant
        before, self.decision = self.decision, self._decide()
        for model, wake in self._wakes.items():
            if self.decision.directions.get(model) != before.directions.get(model):
                wake()

    def _decide(self) -> RaceDecision:
        return decide_race(self._race, list(self._entrants.values()), self._rounds)
