"""Finding out why no operator takes up a run or a suite that a command waits for."""

import logging
import time

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.suite import EvalSuite
from evalplane.kube.client import KubeClient
from evalplane.sdk.cluster.store import RemoteStore

log = logging.getLogger(__name__)

OPERATOR_SECONDS = 15
HOW_TO_HANDLE = "Add it to watchNamespaces, give it the labels of watchNamespaceSelector, or choose another with -n."


class OperatorCheck:
    """It asks only after a silence, since another release than the one that it finds may handle the namespace."""

    def __init__(self, api: KubeClient) -> None:
        self._store = RemoteStore(api)
        self._since = time.monotonic()
        self._said = ""

    def see(self, resource: EvalRun | EvalSuite) -> None:
        """Raises InputError if waiting cannot help. An operator that is away may come back, so that only warns."""
        metadata = resource.metadata
        if resource.status.observed_generation == metadata.generation:
            self._since = time.monotonic()
        if time.monotonic() - self._since < OPERATOR_SECONDS:
            return
        namespace, self._since = metadata.namespace or "", time.monotonic()
        silence, cause = f"No operator has taken up the {resource.kind} {metadata.name}.", ""
        try:
            is_refused = not (self._store.exposes_own_token or self._store.handles(namespace))
        except Fault as fault:
            is_refused, cause = False, f" {fault.message}"
        if is_refused:
            raise InputError(
                f"{silence} The one in {self._store.operator.namespace} does not handle the namespace {namespace}. "
                f"{HOW_TO_HANDLE} The {resource.kind} stays, and starts once it is handled.",
                Reason.WAITING_FOR_OPERATOR,
            )
        if (warning := f"{silence}{cause} `evalplane doctor -n {namespace}` checks the install.") != self._said:
            log.warning("%s", warning)
        self._said = warning
