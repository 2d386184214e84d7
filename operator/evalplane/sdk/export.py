"""From --log-to to destinations, and sending them runs that have already ended."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from evalplane.api.base import user_path
from evalplane.api.destination import Destination, DestinationStatus
from evalplane.api.documents import validate
from evalplane.api.errors import InputError, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.local.inputs import destination_credential
from evalplane.results.exporters.destinations import export_to, make_exporter, pending_destinations
from evalplane.results.exporters.registry import checked_exporter, find_exporter, installed_exporters
from evalplane.results.reader import ResultsReader
from evalplane.sdk.backend import Backend

LogTo = str | Mapping[str, Any]
"""TYPE[:VALUE][,OPTION=VALUE]..., or a destination as a manifest has it."""


def with_destinations(run: EvalRun, log_to: Sequence[LogTo], folder: Path, *, cluster: bool) -> EvalRun:
    """The run with those of --log-to, which replace its own of the same name. `folder` is that of its manifest."""
    if not (log_to or run.spec.destinations):
        return run
    own = [_anchored(each, folder) for each in run.spec.destinations or ()]
    destinations = list({each.label: each for each in (*own, *read_destinations(log_to))}.values())
    for each in destinations:
        if cluster and each.type in installed_exporters():  # Any other may be a plugin in the cluster's image.
            checked_exporter(each, on_cluster=True)
    document = run.as_written() | {"metadata": run.metadata.document()}
    document["spec"]["destinations"] = [each.document() for each in destinations]
    return validate(EvalRun, document, "--log-to")


def read_destinations(log_to: Sequence[LogTo]) -> list[Destination]:
    """A second one of a type gets a name such as mlflow-2."""
    found: dict[str, Destination] = {}
    for each in log_to:
        destination = validate(Destination, _parse(each) if isinstance(each, str) else dict(each), "--log-to")
        if destination.label in found:
            count = sum(other.type == destination.type for other in found.values())
            destination = destination.model_copy(update={"name": f"{destination.label[:60]}-{count + 1}"})
        found[destination.label] = _anchored(destination, Path())
    return list(found.values())


def export_runs(
    backend: Backend, names: Sequence[str], log_to: Sequence[LogTo] = (), file: Path | None = None
) -> list[tuple[EvalRun, list[DestinationStatus]]]:
    """Send runs to these destinations or, with none, to those of their own that have not got them."""
    found = {run.metadata.uid: run for name in names for run in _named(backend, name)}
    runs = [ResultsReader(backend).restore(run) for run in found.values()]
    if unfinished := next((run for run in runs if not run.status.finished), None):
        raise InputError(f"{unfinished.metadata.name} is {unfinished.status.phase}. Export it once it has ended.")
    if file and (unfit := next((run for run in runs if not find_exporter("run-file")({}).takes(run)), None)):
        raise InputError(f"--file: {unfit.metadata.name} failed or was stopped early, so it cannot be a baseline.")
    asked = read_destinations([*log_to, *([{"type": "run-file", "options": {"path": str(file)}}] if file else ())])
    credential_of = partial(destination_credential, given=ManifestSet())
    for destination in asked:
        make_exporter(destination, credential_of)
    if not (asked or any(run.spec.destinations for run in runs)):
        raise InputError("Say where to, with --log-to or --file.")
    # Runs go together where they can, since a report holds them all.
    work = [(each, runs) for each in asked] or [(each, [run]) for run in runs for each in pending_destinations(run)]
    statuses: dict[int, list[DestinationStatus]] = {id(run): [] for run in runs}
    for destination, its in work:
        for run, status in zip(its, export_to(destination, its, credential_of, backend), strict=True):
            statuses[id(run)].append(status)
    for run in runs:
        own = {each.label for each in run.spec.destinations or ()}
        if news := [each for each in statuses[id(run)] if each.name in own]:
            backend.record_exports(run, news)
    return [(run, statuses[id(run)]) for run in runs]


def _named(backend: Backend, name: str) -> list[EvalRun]:
    """A wildcard stands for the newest run of each name that it matches, if that has ended."""
    if not re.search(r"[*?\[]", name):
        return [backend.get(name)]
    newest = {run.metadata.name: run for run in backend.runs() if fnmatchcase(run.metadata.name, name)}
    if not (ended := [run for run in newest.values() if run.status.finished]):
        raise InputError(f"No run that has ended matches {name!r}.", Reason.RUN_NOT_FOUND)
    return ended


def _parse(text: str) -> dict[str, Any]:
    """A comma ends a value only before OPTION=, so a path can hold one."""
    first, *settings = re.split(r",\s*(?=[A-Za-z][\w-]*=)", text.strip())
    kind, _, value = first.partition(":")
    options = dict(each.split("=", 1) for each in settings)
    if value:
        if kind in ("http", "https"):
            raise InputError("--log-to: put the type before the address, as in mlflow:https://host.")
        if not (names := find_exporter(kind).option_names):
            raise InputError(f"--log-to: {kind} takes nothing after a colon.")
        options = {names[0]: value} | options
    fields = {"type": kind, "name": options.pop("name", None), "credentialsRef": options.pop("credentials", None)}
    return {name: value for name, value in (fields | {"options": options}).items() if value}


def _anchored(destination: Destination, folder: Path) -> Destination:
    """An export may be repeated from another folder."""
    options = destination.options or {}
    if "path" in options and destination.type in installed_exporters() and find_exporter(destination.type).writes_files:
        path = (folder / user_path(options["path"])).absolute()
        return destination.model_copy(update={"options": options | {"path": str(path)}})
    return destination
