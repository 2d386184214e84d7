"""A suite's ticks."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from evalplane.api.errors import InputError
from evalplane.api.suite import EvalSuiteSpec, EvalSuiteStatus

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def follow_schedule(spec: EvalSuiteSpec, status: EvalSuiteStatus, now: datetime) -> None:
    """Bring the status's ticks up to now. All that were missed count as one, and a new schedule has missed none."""
    zone = spec.time_zone or "UTC"
    upcoming = next_tick(spec.schedule, zone, now) if spec.schedule else None
    schedule = f"{spec.schedule} ({zone})" if spec.schedule and not spec.suspend else None
    if schedule == status.schedule and status.next_schedule_time:
        if now < status.next_schedule_time:
            return
        status.last_schedule_time = status.next_schedule_time
    if schedule != status.schedule:
        status.scheduled_since = now if schedule else None
    status.schedule, status.next_schedule_time = schedule, upcoming if schedule else None


def next_tick(schedule: str, zone: str, after: datetime) -> datetime:
    try:
        local = after.astimezone(ZoneInfo(zone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"spec.timeZone: there is no zone {zone!r}. Write one such as Europe/Paris.") from None
    try:
        ticks = (tick.astimezone(UTC) for tick in CronSim(_SHORTHANDS.get(schedule, schedule), local))
        # In the hour that repeats when clocks go back, the first may be one that has passed.
        return next(tick for tick in ticks if tick > after)
    except CronSimError as error:
        raise InputError(f"spec.schedule: {error}. Write minute, hour, day, month and weekday: 0 2 * * *.") from None
    except StopIteration:
        raise InputError("spec.schedule: that time never comes. Check the day and the month.") from None
