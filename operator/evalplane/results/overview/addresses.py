"""Keeping the addresses of endpoints and judges out of a report, where failures and logs quote them."""

import re
from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import urlsplit

from evalplane.api.base import Record
from evalplane.api.run import EvalRun
from evalplane.results.confidential import WITHHELD

R = TypeVar("R", bound=Record)

_URL = r"""https?://[^\s"'\\<>]*[^\s"'\\<>.,:;)]"""
_IP_ADDRESS = r"\b\d{1,3}(\.\d{1,3}){3}:\d+\b"


def address_pattern(runs: Iterable[EvalRun]) -> re.Pattern[str]:
    """Any URL, and the hosts that these runs name, which a library's message may give alone."""
    hosts: set[str] = set()
    for run in runs:
        named = [run.spec.model, run.spec.judge, *(result.judge for result in run.status.results)]
        for url in re.findall(_URL, " ".join(each.encode().decode() for each in named if each)):
            hosts.add(urlsplit(url.replace("[", "").replace("]", "")).netloc)
    hosts |= {host.partition(":")[0] for host in hosts}
    # One plain word may as well be a model's name.
    known = sorted((host for host in hosts if re.search(r"\w[.:]\w", host)), key=len, reverse=True)
    return re.compile("|".join([_URL, _IP_ADDRESS, *map(re.escape, known)]))


def without_addresses(record: R, pattern: re.Pattern[str]) -> R:
    return record.model_validate(_masked(record.model_dump(mode="json"), pattern))


def _masked(value: object, pattern: re.Pattern[str]) -> object:
    if isinstance(value, dict):
        return {key: _masked(each, pattern) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, pattern) for each in value]
    return pattern.sub(WITHHELD, value) if isinstance(value, str) else value
