"""What the operator keeps of an EvalSLO."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from evalplane.api.base import ObjectMeta
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.slo import EvalSLO, EvalSLOSpec, EvalSLOStatus
from evalplane.api.status import Failure


@dataclass(frozen=True, slots=True)
class Slo:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: EvalSLOSpec | Failure
    status: EvalSLOStatus

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> Self:
        metadata = body["metadata"]
        spec: EvalSLOSpec | Failure
        try:
            spec = validate(EvalSLOSpec, body.get("spec"), "spec")
        except InputError as error:
            spec = Failure.of(error)
        try:
            status = EvalSLOStatus.model_validate(body.get("status", {}))
        except ValidationError:
            status = EvalSLOStatus()
        return cls(metadata["namespace"], metadata["name"], metadata["uid"], metadata["generation"], spec, status)

    @property
    def whole(self) -> EvalSLO | None:
        """None if its spec cannot be read."""
        if isinstance(self.spec, Failure):
            return None
        metadata = ObjectMeta(name=self.name, namespace=self.namespace, uid=self.uid, generation=self.generation)
        return EvalSLO(metadata=metadata, spec=self.spec, status=self.status)
