"""Whether a run goes on from an earlier one of its name."""

from typing import Any

from evalplane.planning.plan import Plan, features
from evalplane.serving.identity import server_facts

# How fast, how patiently and with which key a run asks makes no difference to what it measures.
_HEADER_KEYS = {"headers": {"__all__": {"credentials_ref", "prefix"}}}
_MAY_CHANGE: Any = {
    **dict.fromkeys(("benchmarks", "generation", "max_error_rate", "deadline", "wait_timeout", "queue", "pods"), True),
    "budget": True,
    "destinations": True,
    "allow_unanswered": True,
    "judge": {
        **dict.fromkeys(("credentials_ref", "max_concurrency", "requests_per_minute", "request_timeout"), True),
        **dict.fromkeys(("max_tokens", "prices"), True),
        **_HEADER_KEYS,
        "embeddings": {"credentials_ref": True, **_HEADER_KEYS},
    },
    "model": {
        **dict.fromkeys(("gpus", "replicas", "max_concurrency", "request_timeout", "credentials_ref", "server"), True),
        "pool": True,
        "endpoint": {**dict.fromkeys(("credentials_ref", "requests_per_minute", "batch"), True), **_HEADER_KEYS},
        "service": {"requests_per_minute": True, **_HEADER_KEYS},
    },
}


def differences(before: Plan, after: Plan) -> list[str]:
    """The parts that make two plans different measurements."""
    old, new = _measurement(before), _measurement(after)
    return [part for part in old | new if old.get(part) != new.get(part)]


def _measurement(plan: Plan) -> dict[str, object]:
    parts = {f"spec.{name}": value for name, value in plan.spec.model_dump(exclude=_MAY_CHANGE).items()}
    return (
        parts
        | {"the server": server_facts(plan), "the baseline": plan.baseline}
        | {"settings of a newer evalplane": set(plan.requires or ()) - features()}
        | {f"the rubric {name}": rubric for b in plan.benchmarks for name, rubric in (b.rubrics or {}).items()}
        | {f"the benchmark {b.name}": b.spec.without_governance().document() for b in plan.benchmarks}
    )
