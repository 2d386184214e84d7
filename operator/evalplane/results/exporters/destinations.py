"""Sending finished runs to their destinations. Whatever goes wrong becomes a status, and never reaches a verdict."""

import logging
import threading
from collections.abc import Callable, Sequence

from evalplane.api.destination import Destination, DestinationStatus, merged
from evalplane.api.errors import Fault, InputError
from evalplane.api.redaction import redact, register_secret
from evalplane.api.run import EvalRun
from evalplane.results.confidential import SharedSource
from evalplane.results.exporters.contract import Exporter
from evalplane.results.exporters.files import FileExporter
from evalplane.results.exporters.registry import checked_exporter
from evalplane.results.reader import ResultsSource

log = logging.getLogger(__name__)

CredentialOf = Callable[[Destination], str | None]
"""Gives the value of a destination's credentialsRef, and may raise InputError."""

_MAX_MESSAGE = 500
_ONE_AT_A_TIME = threading.Lock()
"""Checkpoints that end together would each start a curve."""


def check_destinations(run: EvalRun, credential_of: CredentialOf) -> None:
    """Refuse a destination that cannot work, before the model is asked. Nothing is called."""
    for index, destination in enumerate(run.spec.destinations or ()):
        try:
            make_exporter(destination, credential_of)
        except InputError as error:
            raise InputError(f"spec.destinations[{index}]: {error.message}", error.reason) from None


def check_a_file_each(run: EvalRun) -> None:
    """For a run that stands for all of a sweep's. A file that they shared would hold the last to end, not the best."""
    for destination in run.spec.destinations or ():
        kind = checked_exporter(destination)
        if issubclass(kind, FileExporter) and kind.overwrites:
            path = (destination.options or {}).get("path", kind.default_path)
            if "{run}" not in path:
                raise InputError(
                    f"{destination.label}: each checkpoint would overwrite {path}. Put {{run}} in the path, or export "
                    "the pick afterwards. --summary and --junit write one report of all."
                )


def pending_destinations(run: EvalRun) -> list[Destination]:
    """Those of a finished run that have not been tried, or have failed."""
    done = {each.name for each in run.status.destinations or () if each.state in ("Exported", "Skipped")}
    return [each for each in run.spec.destinations or () if run.status.finished and each.label not in done]


def export_run(
    run: EvalRun, credential_of: CredentialOf, source: ResultsSource | None = None, *, on_cluster: bool = False
) -> list[DestinationStatus]:
    """Send a run to its pending destinations, and return its next `status.destinations`. This blocks, and never raises.

    The run's results must be whole, as `ResultsReader.restore` makes them.
    """
    tried = (
        export_to(destination, [run], credential_of, source, on_cluster=on_cluster)[0]
        for destination in pending_destinations(run)
    )
    return merged(run.status.destinations, tried)


def export_to(
    destination: Destination,
    runs: Sequence[EvalRun],
    credential_of: CredentialOf,
    source: ResultsSource | None,
    *,
    on_cluster: bool = False,
) -> list[DestinationStatus]:
    """A status for each run."""
    name = destination.label
    try:
        exporter = make_exporter(destination, credential_of, on_cluster=on_cluster)
        taken = {index: run for index, run in enumerate(runs) if exporter.takes(run)}
        shared = source and SharedSource(source, runs)
        with _ONE_AT_A_TIME:
            places = dict(zip(taken, exporter.export(list(taken.values()), shared) if taken else (), strict=True))
        return [
            DestinationStatus(
                name=name,
                state="Exported" if index in places else "Skipped",
                location=places.get(index),
                message=_short(_omissions(exporter, run) or ("" if index in places else "The run has no scores.")),
            )
            for index, run in enumerate(runs)
        ]
    except Fault as fault:
        problem = fault.message
    except Exception as error:  # A plugin or a tracker's library may raise anything.
        log.debug("The exporter %s failed.", destination.type, exc_info=True)
        problem = f"{type(error).__name__}: {error}"
    return [DestinationStatus(name=name, state="Failed", message=_short(problem)) for _ in runs]


def make_exporter(destination: Destination, credential_of: CredentialOf, *, on_cluster: bool = False) -> Exporter:
    kind = checked_exporter(destination, on_cluster=on_cluster)
    if credential := credential_of(destination) if destination.credentials_ref else None:
        register_secret(credential)
    return kind(destination.options or {}, credential)


def _omissions(exporter: Exporter, run: EvalRun) -> str:
    return " ".join(f"{benchmark} is left out: {why}" for benchmark, why in exporter.left_out(run).items())


def _short(text: str) -> str | None:
    return redact(text)[:_MAX_MESSAGE] or None
