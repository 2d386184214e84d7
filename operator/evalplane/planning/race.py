"""From the standings of a race's runs to what each does next. Both executors decide through this."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

from evalplane.api.errors import InputError
from evalplane.api.race import MAX_ENTRANTS, Race, RaceEntry, RaceStatus
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import EvalRunStatus, Phase
from evalplane.planning.protocol import RaceStanding
from evalplane.planning.race_entry import DROP, FINISH, REST, RaceDirection, was_dropped
from evalplane.scoring.race import RaceProgress, alpha_after, judge_race
from evalplane.scoring.score_table import mean
from evalplane.scoring.usage import measures_latency
from evalplane.scoring.verdicts import ALPHA

Ending = Literal["Passed", "Dropped", "Blocked", "Failed"]
_NO_END_KNOWN = 2**31


class Rounds(NamedTuple):
    doubling: bool = False
    """For runs that each load a model: their rounds are long, and they hold nothing in between."""
    at_once: int | None = None
    """How many runs take a round at a time, if not all."""


@dataclass(frozen=True)
class Entrant:
    model: str
    standing: RaceStanding | None = None
    ending: Ending | None = None
    """None while its run has not ended."""


@dataclass(frozen=True)
class RaceDecision:
    status: RaceStatus
    directions: dict[str, RaceDirection]
    """By model, for the runs that have not ended."""
    needed_again: list[str]
    """Models whose runs were dropped from a race of other entrants, and lack the scores that this one needs."""


def ending_of(status: EvalRunStatus) -> Ending | None:
    if not status.finished:
        return None
    if status.phase == Phase.FAILED:
        return "Failed"
    if was_dropped(status):
        return "Dropped"
    return "Blocked" if status.gate and status.gate.blocked else "Passed"


def check_size(entrants: int) -> None:
    if entrants > MAX_ENTRANTS:
        raise InputError(f"spec.race: {entrants} checkpoints match, and a race takes {MAX_ENTRANTS}. Match fewer.")


def rounds_for(specs: Sequence[EvalRunSpec], loads_at_once: int) -> Rounds:
    """By what it costs to go from one of these runs to the next."""
    models = [spec.model for spec in specs]
    share_a_server = all(model.adapter and model.pool and model.source == models[0].source for model in models)
    loads = any(model.source for model in models) and not share_a_server
    # A rate limit holds for one run, and a latency for a server that is asked nothing else.
    alone = any(
        measures_latency(spec.gate) or any(each and each.requests_per_minute for each in (spec.model.live, spec.judge))
        for spec in specs
    )
    batches = any(model.endpoint and model.endpoint.batch for model in models)
    return Rounds(doubling=loads or batches, at_once=1 if alone else loads_at_once if loads else None)


def decide_race(race: Race, entrants: Sequence[Entrant], rounds: Rounds) -> RaceDecision:
    """What each run does next. Given the same standings and endings, it is always the same.

    A run that fails, or that its gate blocks, is taken out, and the race is judged again as if it had never entered.
    So a dropped run only rests until the winner has passed, since it may have been dropped for one that does not.
    A run that was scored outside the race takes no part. The pick weighs its whole score against the winner's.
    """
    check_size(len(entrants))
    entrants = [each for each in entrants if each.ending != "Passed" or _has_raced_to_the_end(each)]
    doubling, at_once = rounds
    standings = [each.standing for each in entrants if each.standing]
    if len({(each.order, each.metric, each.lower) for each in standings}) > 1:
        raise InputError("spec.race: the runs do not have the same problems and metric. Start the race afresh.")
    total = standings[0].total if standings else _NO_END_KNOWN
    progress, lacking = _judge(entrants, total, race.tolerance, doubling)
    endings = {each.model: each.ending for each in entrants}
    winner = next((each for each in progress.survivors if not progress.up_to and endings[each] == "Passed"), None)
    directions = dict.fromkeys(progress.drops, DROP if winner else REST)
    onward = RaceDirection(progress.up_to, stand_by=not doubling) if progress.up_to else FINISH
    directions |= dict.fromkeys(progress.survivors, onward)
    directions |= dict.fromkeys(lacking[at_once:] if at_once else (), RaceDirection(stand_by=not doubling))
    status = RaceStatus(winner=winner, entries=[_entry(each, progress, winner) for each in entrants])
    if standings:
        status.benchmark, status.metric, status.problems = standings[0].benchmark, standings[0].metric, total
    return RaceDecision(
        status,
        {model: direction for model, direction in directions.items() if endings[model] is None},
        [model for model in lacking if endings[model] and model != winner],
    )


def _has_raced_to_the_end(entrant: Entrant) -> bool:
    return entrant.standing is not None and len(entrant.standing.scores) == entrant.standing.total


def _judge(entrants: Sequence[Entrant], total: int, tolerance: float, doubling: bool) -> tuple[RaceProgress, list[str]]:
    """Also returns the survivors that the race waits for. One that has ended is taken out only if it is among those."""
    out = {each.model for each in entrants if each.ending in ("Blocked", "Failed")}
    started = (each for each in entrants if each.standing or each.model not in out)
    scores = {each.model: _higher_is_better(each.standing) for each in started}
    for removals in count():
        progress = judge_race(scores, total, tolerance, alpha_after(removals, ALPHA), doubling=doubling)
        lacking = [each for each in progress.survivors if not progress.up_to or len(scores[each]) < progress.up_to]
        if not (stuck := [each for each in lacking if each in out]):
            break
        del scores[stuck[0]]
    return progress, lacking


def _higher_is_better(standing: RaceStanding | None) -> list[float | None]:
    if standing is None:
        return []
    return [1 - score if standing.lower and score is not None else score for score in standing.scores]


def _entry(entrant: Entrant, progress: RaceProgress, winner: str | None) -> RaceEntry:
    scores = entrant.standing.scores if entrant.standing else []
    known = [score for score in scores if score is not None]
    entry = RaceEntry(model=entrant.model, state="Racing", problems=len(scores), score=mean(known) if known else None)
    if entrant.ending in ("Blocked", "Failed"):
        entry.state = entrant.ending
    elif drop := progress.drops.get(entrant.model):
        entry.state, entry.dropped_after, entry.dropped_for = "Dropped", drop.after, drop.rival
    elif not progress.up_to:
        entry.state = "Won" if winner else "Finishing"
    return entry
