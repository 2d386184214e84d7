"""Keeping the addresses of endpoints and judges out of a report, where messages, logs and samples quote them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

from evalplane.api.base import Record
from evalplane.api.errors import Fault
from evalplane.api.run import EvalRun
from evalplane.api.status import Phase
from evalplane.results.confidential import WITHHELD
from evalplane.results.reader import ResultsSource

R = TypeVar("R", bound=Record)

_URL = re.compile(r"""https?://[^\s"'\\<>]*[^\s"'\\<>.,:;)]""")
_ANY_ADDRESS = re.compile(_URL.pattern + r"|\b\d{1,3}(\.\d{1,3}){3}:\d+\b")
_THIS_MACHINE = {"127.0.0.1", "0.0.0.0"}
"""With no port they tell nothing, and an answer about code may well have them."""


def service_addresses(source: ResultsSource, runs: Sequence[EvalRun]) -> set[str]:
    """Whole, as verdicts quote them, and their hosts, as messages do. A host of one word could be any text."""
    addresses = {address.rstrip("/") for run in runs for address in _addresses_of(source, run) if address}
    hosts = {host for parts in map(urlsplit, addresses) for host in (parts.netloc, parts.hostname or "")}
    return addresses | {host for host in hosts - _THIS_MACHINE if "." in host or ":" in host.strip(":")}


def _addresses_of(source: ResultsSource, run: EvalRun) -> Iterator[str | None]:
    judge, identities = run.spec.judge, [each.judge.identity for each in run.status.results if each.judge]
    if not judge and (identities or run.status.phase != Phase.SUCCEEDED):
        with suppress(Fault):  # Only its plan has the default judge, or that of an earlier run.
            judge = plan.spec.judge if (plan := source.frozen_plan(run)) else None
    if judge:
        yield from (judge.endpoint, judge.embeddings.endpoint if judge.embeddings else None)
    if run.spec.model.endpoint:
        yield run.spec.model.endpoint.url
    yield from _URL.findall(" ".join(identities).replace(",", " "))


def with_numbered_endpoints(runs: Sequence[EvalRun], withheld: set[str]) -> Iterator[EvalRun]:
    """A row's name may tell a model from its namesakes by its host, and must still do so without it."""
    aliases: dict[str, str] = {}
    for run in runs:
        endpoint = run.spec.model.endpoint
        if endpoint and (host := urlsplit(endpoint.url).netloc) in withheld:
            url = endpoint.url.replace(host, aliases.setdefault(host, f"endpoint-{len(aliases) + 1}"), 1)
            model = run.spec.model.model_copy(update={"endpoint": endpoint.model_copy(update={"url": url})})
            yield run.model_copy(update={"spec": run.spec.model_copy(update={"model": model})})
        else:
            yield run


def without_addresses(record: R) -> R:
    """Without any URL, or any IP address that has a port. Samples need theirs, so this is for statuses and logs."""
    return record.model_validate(_masked(record.model_dump(mode="json")))


def _masked(value: object) -> object:
    if isinstance(value, dict):
        return {key: _masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return _ANY_ADDRESS.sub(WITHHELD, value) if isinstance(value, str) else value
