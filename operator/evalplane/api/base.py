"""What all resources and records are built from."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from evalplane.api.descriptions import describe_fields

GROUP = "evalplane.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
BUILT_IN_LABEL = f"{GROUP}/built-in"
SUITE_LABEL = f"{GROUP}/suite"
SWEEP_LABEL = f"{GROUP}/sweep"
"""On the runs of a laptop's sweep: a hash of the sweep's name and of all that its scores depend on."""
RESTORING_ANNOTATION = f"{GROUP}/restoring"
"""On a run or a suite that `evalplane restore` has made, until it has its status. The operator passes over it."""
FILE_ANNOTATION = f"{GROUP}/file"
"""On a run whose model has no name but that of an uploaded file: the end of the file's path."""
SUITE_MODEL_LABEL = f"{GROUP}/suite-model"

NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
DURATION_PATTERN = r"^([0-9]+[dhms])*0*[1-9][0-9]*[dhms]([0-9]+[dhms])*$"
URL_PATTERN = r"^https?://[^/@?#\s]+(/[^?#\s]*)?$"
CREDENTIALS_PATTERN = r"^(env:[A-Za-z_][A-Za-z0-9_]*|secret:[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/[-._a-zA-Z0-9]+)?)$"

Name = Annotated[str, Field(max_length=253, pattern=NAME_PATTERN)]
ShortStr = Annotated[str, Field(min_length=1, max_length=253)]
LongStr = Annotated[str, Field(min_length=1, max_length=2048)]
Duration = Annotated[str, Field(max_length=16, pattern=DURATION_PATTERN)]
Url = Annotated[str, Field(max_length=2048, pattern=URL_PATTERN)]
CredentialsRef = Annotated[str, Field(max_length=512, pattern=CREDENTIALS_PATTERN)]

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Record(BaseModel):
    """Something that evalplane writes. Unknown fields are ignored, so that a newer writer does not stop a reader."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_extra=describe_fields,
        allow_inf_nan=False,
        protected_namespaces=(),
        defer_build=True,
    )

    def document(self) -> dict[str, Any]:
        """The JSON form, as Kubernetes and the store hold it."""
        return self.model_dump(mode="json", exclude_none=True)

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()

    @classmethod
    def decode(cls, content: bytes | str) -> Self:
        """Read JSON that evalplane wrote. Unknown fields are ignored, in the Specs that it holds too."""
        return cls.model_validate_json(content, extra="ignore")

    def encode_over(self, stored: bytes | None) -> bytes:
        """The JSON to write in place of an earlier state of this record. Fields that a newer version wrote stay."""
        try:
            known = self.decode(stored or b"").document()
        except ValidationError:
            return self.encode()
        return to_json(_patched(json.loads(stored or b""), known, self.document()))


def _patched(stored: Any, before: Any, after: Any) -> Any:
    """`stored`, of which a reader saw only `before`, with the changes that lead to `after`."""
    if not all(isinstance(each, dict) for each in (stored, before, after)):
        return stored if stored is not None and before == after else after
    unknown = {key: value for key, value in stored.items() if key not in before and key not in after}
    return {key: _patched(stored.get(key), before.get(key), value) for key, value in after.items()} | unknown


@dataclass(frozen=True)
class ValidationRule:
    """A constraint across fields, in CEL for the API server and in Python for a laptop."""

    message: str
    cel: str
    holds: Callable[[Any], object]
    culprit: Callable[[Any], tuple[str | int, ...]] = lambda _: ()
    """The field to blame, where one can be named."""


class RuleError(ValueError):
    def __init__(self, message: str, field: tuple[str | int, ...]) -> None:
        super().__init__(message)
        self.field = field


class Spec(Record):
    """Something that a user writes. An unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    rules: ClassVar[tuple[ValidationRule, ...]] = ()
    one_of: ClassVar[tuple[str, ...]] = ()
    """Fields of which the API server must see exactly one, and that CEL cannot see since they have no one type."""

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise RuleError(rule.message, rule.culprit(self))
        return self

    def overridden_by(self, other: Self | None) -> Self:
        """A copy with the fields that the other names."""
        return self if other is None else self.model_copy(update={k: v for k, v in other if v is not None})


class ObjectMeta(Record):
    name: Name
    namespace: Name | None = None
    uid: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Resource(Spec):
    def as_written(self) -> dict[str, Any]:
        """A manifest with only the fields that its author set."""
        whole = self.document()
        spec = self.model_dump(mode="json", include={"spec"}, exclude_none=True, exclude_unset=True)
        metadata = {key: value for key, value in whole["metadata"].items() if key in ("name", "namespace", "labels")}
        return {"apiVersion": whole["apiVersion"], "kind": whole["kind"], "metadata": metadata} | spec


def exactly_one(*fields: str) -> ValidationRule:
    names = [to_camel(field) for field in fields]
    return ValidationRule(
        f"set exactly one of {', '.join(names)}",
        f"[{', '.join(f'has(self.{name})' for name in names)}].exists_one(given, given)",
        lambda spec: sum(getattr(spec, field) is not None for field in fields) == 1,
    )


def only_with(field: str, needed: str) -> ValidationRule:
    return ValidationRule(
        f"{to_camel(field)} applies only with {to_camel(needed)}",
        f"!has(self.{to_camel(field)}) || has(self.{to_camel(needed)})",
        lambda spec: getattr(spec, field) is None or getattr(spec, needed) is not None,
    )


def seconds(duration: str) -> int:
    """The length of a Duration such as 1h30m."""
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)([dhms])", duration))


def now() -> datetime:
    """The time, to the second, as Kubernetes keeps it."""
    return datetime.now(UTC).replace(microsecond=0)


def digest(value: object, length: int = 32) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:length]


def user_path(text: str) -> Path:
    """With ~ expanded as a shell does it: one that names nobody stays, where Path.expanduser would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def resource_name(text: str) -> str:
    """The Kubernetes name for a pack or model: Acme/response_quality becomes acme.response-quality."""
    parts = (re.sub(r"[^a-z0-9]+", "-", part).strip("-") for part in re.split(r"[./]", text.lower()))
    return ".".join(part for part in parts if part)
