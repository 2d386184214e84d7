"""A cluster's EvalSuites."""

import logging
import time
import uuid

from evalplane.api.documents import validate
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.suite import RUN_NOW, EvalSuite
from evalplane.kube.client import KubeClient, is_name, path_of
from evalplane.sdk.cluster.operator_check import OperatorCheck

log = logging.getLogger(__name__)

OPERATOR_SECONDS = 30
POLL_SECONDS = 1
OUTAGE_SECONDS = 120
"""How long the API server may be away in the course of a wait."""


class LiveSuite:
    def __init__(self, name: str, namespace: str | None) -> None:
        if not all(is_name(text) for text in (name, namespace or name)):
            raise InputError("A suite's name and its namespace are lower-case letters, digits, '-' and '.'.")
        self._api, self._name = KubeClient(), name
        self._namespace = namespace or self._api.context.namespace
        self._path = path_of("EvalSuite", self._namespace, name)
        self._check = OperatorCheck(self._api)

    def read(self) -> EvalSuite:
        """Raises InputError once it is clear that no operator will take it up."""
        if (document := self._api.find(self._path)) is None:
            raise InputError(
                f"The namespace {self._namespace} has no EvalSuite {self._name!r}. `kubectl get evalsuites` lists them."
            )
        suite = validate(EvalSuite, document, f"The EvalSuite {self._name}", ignore_unknown=True)
        self._check.see(suite)
        return suite

    @staticmethod
    def is_current(suite: EvalSuite) -> bool:
        """Whether its status answers its present spec, and the last request."""
        request, status = (suite.metadata.annotations or {}).get(RUN_NOW), suite.status
        return status.observed_generation == suite.metadata.generation and request in (None, status.last_request)

    def wait(self) -> EvalSuite:
        """The suite, once it is ready or stalled at its present spec."""
        suite, heard, shown = self.read(), time.monotonic(), None
        while True:
            true = {each.type for each in suite.status.conditions if each.status == "True"}
            ready = suite.status.ready if self.is_current(suite) else None
            if ready and true & {"Ready", "Stalled"}:
                return suite
            if (reason := ready.reason if ready else "the operator has not seen this spec") != shown:
                log.info("Waiting for %s: %s.", self._name, shown := reason)
            time.sleep(POLL_SECONDS)
            try:
                suite, heard = self.read(), time.monotonic()
            except Fault as fault:
                if isinstance(fault, InputError) or time.monotonic() > heard + OUTAGE_SECONDS:
                    raise

    def suspend(self) -> None:
        self._api.patch(self._path, "merge-patch+json", {"spec": {"suspend": True}})

    def trigger(self) -> EvalSuite:
        """Ask for a run. An annotation leaves the generation alone, so return only once the old verdict is gone."""
        if self.read().spec.suspend:
            raise InputError(f"The EvalSuite {self._name} is suspended. Unset its spec.suspend first.")
        request, deadline = str(uuid.uuid4()), time.monotonic() + OPERATOR_SECONDS
        self._api.patch(self._path, "merge-patch+json", {"metadata": {"annotations": {RUN_NOW: request}}})
        while (suite := self.read()).status.last_request != request:
            if time.monotonic() > deadline:
                message = "The request is on the suite, but no operator has seen it. `evalplane doctor` says why."
                raise Fault(Reason.CLUSTER_UNAVAILABLE, message)
            time.sleep(0.25)
        return suite
