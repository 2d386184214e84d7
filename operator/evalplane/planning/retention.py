"""Which runs are old enough to prune, and are not needed by anything that stays."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from evalplane.api.base import seconds
from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.planning.baseline import standing_baselines
from evalplane.planning.plan import RunKey
from evalplane.planning.slo_events import in_window


def cutoff(retention: str, now: datetime) -> datetime:
    return now - timedelta(seconds=min(seconds(retention), now.timestamp()))


def expired(
    ledger: Sequence[EvalRun], before: datetime, keep: Collection[RunKey], slos: Collection[EvalSLO], now: float
) -> dict[RunKey, EvalRun]:
    """Those that ended, or if unfinished began, before a time, and are no suite's baseline and in no SLO's window."""
    needed = {*keep, *map(RunKey.of, standing_baselines(ledger))}
    return {
        RunKey.of(run): run
        for run in ledger
        if RunKey.of(run) not in needed
        and _is_before(run.status.finished_at or run.metadata.creation_timestamp, before)
        and not any(in_window(slo, run, now) for slo in slos)
    }


def _is_before(moment: datetime | None, limit: datetime) -> bool:
    return moment is None or moment.timestamp() < limit.timestamp()
