"""What the client is told about the model, and how long it keeps trying."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from evalplane.api.providers import RequestOptions
from evalplane.api.service import ServiceSpec


@dataclass(frozen=True)
class RetryPolicy:
    """Times are in seconds."""

    attempts: int = 12
    """For failures that may be the request's own doing. With 20% failing, one in 240 million uses them up."""
    losses: int = 50
    """For failures that look like the server's. They are counted only so that no request can go on for ever."""
    first_delay: float = 0.05
    longest_delay: float = 4
    probe_interval: float = 0.25
    """Between the requests that go to a server which is failing them all."""
    least_patience: float = 15
    unreachable: float = 2
    """How long an endpoint that was never reached is tried."""
    first_outage: float = 30
    """How long a model that has never answered may fail every request."""
    outage: float = 300
    throttled: float = 900
    grace: float = 3
    """How long requests may fail, with none answered, before the user is told."""
    silence: float = 60
    """The same for requests that neither fail nor are answered. It grows with the slowest reply."""


@dataclass(frozen=True)
class ClientConfig:
    model: str
    key: str | None = field(default=None, repr=False)
    api: Literal["auto", "chat", "completions"] = "auto"
    managed: bool = False
    """The servers are the run's own replicas, which are replaced when lost and never reached through a proxy."""
    requests_per_minute: float | None = None
    max_concurrency: int | None = None
    """At each server. Like the rate limit, it is split among the runners that share the model."""
    timeout: float | None = None
    """Seconds that a request may take once the server has started on it. By default it follows the latency."""
    retries: RetryPolicy = RetryPolicy()
    service: ServiceSpec | None = None
    """Set for a model whose API is not OpenAI's."""
    header_credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For the service or the options, by the header's name."""
    provider: str | None = None
    """The name of what translates requests for an endpoint. By default they are in OpenAI's format."""
    options: RequestOptions = field(default_factory=RequestOptions, repr=False)
    """The headers, query and fields of the body that the user adds."""
    reasoning_effort: str | None = None

    def with_extra_body(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return _merged(body, self.options.extra_body) if self.options.extra_body else dict(body)


def _merged(body: Any, patch: Mapping[str, Any]) -> dict[str, Any]:
    """As a JSON merge patch: objects are merged, a null removes a field, and any other value replaces it."""
    merged = dict(body) if isinstance(body, Mapping) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value) if isinstance(value, Mapping) else value
    return merged
