"""The spec and the status of an object from the API server, which checks less than the models do."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from evalplane.api.base import Record
from evalplane.api.destination import Destination
from evalplane.api.documents import validate
from evalplane.api.errors import InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure

R = TypeVar("R", bound=Record)


def read_spec(
    kind: type[R], body: Mapping[str, Any], where: str = "spec", *, ignore_unknown: bool = False
) -> R | Failure:
    try:
        return validate(kind, body.get("spec"), where, ignore_unknown=ignore_unknown)
    except InputError as error:
        return Failure.of(error)


def read_status(kind: type[R], body: Mapping[str, Any]) -> R:
    """One that cannot be read is as good as none, and is written anew. The CRD's default condition is left out."""
    status = body.get("status", {})
    written = [each for each in status.get("conditions", ()) if each.get("reason") != Reason.WAITING_FOR_OPERATOR]
    try:
        return kind.model_validate({**status, "conditions": written})
    except ValidationError:
        return kind()


def unexported(run: EvalRun) -> list[Destination]:
    """The destinations of a finished run that the operator is not done with. It tries one that has failed no more."""
    ended = {each.name for each in run.status.destinations or () if each.state != "Pending"}
    return [each for each in run.spec.destinations or () if run.status.finished and each.label not in ended]
