"""What a run is waiting for, and since when."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalplane.api.errors import Reason
from evalplane.api.redaction import redact
from evalplane.controller.names import Role
from evalplane.controller.observed import PendingReason
from evalplane.controller.quota import Amounts, QuotaRefusal
from evalplane.controller.runs.slots import Slot

_FOR_ROOM = {Reason.UNSCHEDULABLE, Reason.POD_REFUSED}
_HINTS = {
    Reason.SECRET_NOT_FOUND: "Create the Secret, with that key, in the run's namespace.",
    Reason.CONFIG_MAP_NOT_FOUND: "Create the ConfigMap, with that key, in the run's namespace.",
    Reason.VOLUME_NOT_READY: (
        "Check the PersistentVolumeClaim in the run's namespace. Each namespace needs its own, also of a data mirror."
    ),
    Reason.IMAGE_NOT_PULLED: "Check the image's name and the pull secrets.",
}
# A ResourceQuota that needs a figure, and a LimitRange's default, bounds and ratio.
_BAD_RESOURCES = re.compile(
    r"failed quota: \S+ must specify|is invalid: .*\.resources\."
    r"|imum \S+ usage per (Container|Pod)|limit to request ratio"
)
# As containerd, CRI-O and Docker Hub say it.
_NO_SUCH_IMAGE = re.compile(r"code = NotFound|: not found\b|(manifest|name) unknown|repository does not exist")


class Wait(NamedTuple):
    reason: Reason
    message: str
    since: float | None
    """None while the time does not count, as in a queue."""
    patience: float | None = None
    """Seconds, in place of the run's waitTimeout."""
    overdue: PendingReason | None = None
    """What the run fails with, if that is not what it shows meanwhile."""
    quota: QuotaRefusal | None = None
    """Set if the wait is for room in a ResourceQuota."""
    refused_job: Role | None = None
    """Set if a quota refused a Job, or what a server needs first. Each slot of this role with no Job waits for it."""


def for_runners(slots: Sequence[Slot], troubles: Mapping[str, PendingReason]) -> list[Wait]:
    """`troubles` are by the UID of a Job or a pod, or by the role whose Jobs cannot be made.

    A runner may be waiting for the room that another one has.
    """
    waits = [wait for slot in slots if (wait := _wait(slot, troubles))]
    if not any(slot.running for slot in slots):
        return waits
    return [
        wait._replace(since=None) if wait.reason in _FOR_ROOM and wait.patience is None else wait
        for wait in waits
        if not wait.quota
    ]


def for_servers(
    slots: Sequence[Slot], troubles: Mapping[str, PendingReason], runner: Amounts | None = None
) -> list[Wait]:
    """One replica is enough to go on with, so the clock runs only while there is none.

    A server is of use only beside a runner, which takes `runner` of a quota.
    """
    if any(slot.running for slot in slots):
        return []
    return [wait for slot in slots if (wait := _wait(slot, troubles, runner))]


def for_quota(title: str, refusal: QuotaRefusal) -> Wait:
    return Wait(Reason.QUEUED, f"{title} is waiting for {refusal.summary}.", None, quota=refusal)


def _wait(slot: Slot, troubles: Mapping[str, PendingReason], beside: Amounts | None = None) -> Wait | None:
    job, pod = slot.job, slot.pod
    if job is None:
        return _refused(slot, troubles[slot.role], 0, beside) if slot.role in troubles else None
    if slot.running:
        return None
    if job.suspended:
        queue = f"the queue {job.queue}" if job.queue else "a queue"
        return Wait(Reason.QUEUED, f"{slot.title} is waiting in {queue}.", None)
    if pod is None:
        refused = troubles.get(job.uid)
        return _refused(slot, refused, job.since, beside) if refused else _starting(slot, job.since)
    told = troubles.get(pod.uid)
    # Once a container has started, what events said of volumes and the sandbox is over.
    current = told if told and (pod.container is None or told.reason == Reason.IMAGE_NOT_PULLED) else None
    causes = [cause for cause in (pod.trouble, current) if cause]
    if not causes:
        return _starting(slot, pod.created)
    for cause in causes if slot.role == Role.SERVER else ():  # It would hold its GPUs while it waited.
        if cause.reason == Reason.IMAGE_NOT_PULLED and _NO_SUCH_IMAGE.search(cause.message):
            return _troubled(slot, cause, pod.created)._replace(patience=0)
    return _troubled(slot, causes[0], pod.created)


def _starting(slot: Slot, since: float) -> Wait:
    wait = Wait(Reason.STARTING, f"{slot.title} has not started yet.", since)
    if slot.pod is None or slot.pod.placed is None:
        return wait._replace(overdue=PendingReason(Reason.UNSCHEDULABLE, wait.message))
    message = f"{slot.title} has a node, but has not started. The node is most likely still pulling its image."
    return wait._replace(overdue=PendingReason(Reason.IMAGE_NOT_PULLED, message))


def _refused(slot: Slot, trouble: PendingReason, since: float, beside: Amounts | None) -> Wait:
    """For a Job that cannot be made, or cannot make its pod."""
    role = Role.SERVER if slot.role == Role.SERVER else Role.RUNNER
    fields = f"spec.pods.{role}.resources or the chart's runs.resources.{role}"
    if refusal := QuotaRefusal.parse(trouble.message):
        if refusal.can_clear(beside):
            return for_quota(slot.title, refusal)
        what = "it beside one runner" if refusal.can_clear() else "it"
        less = "" if refusal.is_for_objects else f", or ask for less: see {fields}"
        hint = f"The whole quota is too small for {what}. Raise the quota{less}."
        return _troubled(slot, trouble, since, hint)
    if _BAD_RESOURCES.search(trouble.message):
        hint = f"Set what the namespace's ResourceQuota or LimitRange asks for in {fields}."
        return _troubled(slot, trouble, since, hint)._replace(patience=0)
    return _troubled(slot, trouble, since)


def _troubled(slot: Slot, trouble: PendingReason, since: float, hint: str | None = None) -> Wait:
    # The scheduler ends its message on a missing claim with the same words twice.
    cause = redact(trouble.message)[:1000].replace("not found. not found", "not found").rstrip(". ")
    message = f"{slot.title} cannot start: {cause}. {hint or _HINTS.get(trouble.reason, '')}"
    return Wait(trouble.reason, message.rstrip(), since, 0 if trouble.reason == Reason.INVALID_SPEC else None)
