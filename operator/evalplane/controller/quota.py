"""What the API server says when a ResourceQuota is full, and what a pod takes of one."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple, Self

Amounts = Mapping[str, Decimal]
"""By the name that a quota has for each, such as requests.cpu."""

JOBS = "count/jobs.batch"
NETWORK_POLICIES = "count/networkpolicies.networking.k8s.io"
SECRETS = "secrets"

_REFUSAL = re.compile(r"exceeded quota: ([^\s,]+), requested: (\S+), used: (\S+), limited: (\S+)")
_UNITS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}
_ALIASES = {
    **{f"count/{name}": name for name in ("pods", SECRETS)},
    **{name: f"requests.{name}" for name in ("cpu", "memory", "ephemeral-storage")},
}


class QuotaRefusal(NamedTuple):
    """It lists only the resources that were exceeded."""

    quota: str
    requested: Amounts
    used: Amounts
    limited: Amounts

    @classmethod
    def parse(cls, message: str) -> Self | None:
        found = _REFUSAL.search(message)
        try:
            return cls(found[1], *map(_amounts, found.groups()[1:])) if found else None
        except (ArithmeticError, LookupError, ValueError):  # An admission webhook can say anything.
            return None

    def can_clear(self, beside: Amounts | None = None) -> bool:
        """Whether the request fits once all else has ended, but for a pod that takes `beside`."""
        kept = {name: amount for name, amount in (beside or {}).items() if amount <= self.used.get(name, 0)}
        return all(amount + kept.get(name, 0) <= self.limited.get(name, 0) for name, amount in self.requested.items())

    @property
    def is_for_devices(self) -> bool:
        """Whether it lacks only what has a vendor's name, such as requests.nvidia.com/gpu."""
        return all(name.startswith("requests.") and "/" in name for name in self.requested)

    @property
    def is_for_objects(self) -> bool:
        """Whether it only counts objects, so that a smaller pod would not help."""
        return all(name in ("pods", SECRETS) or name.startswith("count/") for name in self.requested)

    @property
    def summary(self) -> str:
        """Without the amounts or the pod's name, which differ at each try."""
        return f"{', '.join(self.requested)} in the ResourceQuota {self.quota}"


def taken_by(container: Mapping[str, Any]) -> Amounts:
    """The least that a Job whose pod has this container takes."""
    resources = container.get("resources", {})
    amounts = {f"{b}.{name}": text for b in ("requests", "limits") for name, text in resources.get(b, {}).items()}
    return {JOBS: Decimal(1), "pods": Decimal(1)} | {name: _quantity(text) for name, text in amounts.items()}


def _amounts(text: str) -> Amounts:
    pairs = (part.split("=") for part in text.split(","))
    return {_ALIASES.get(name, name): _quantity(amount) for name, amount in pairs}


def _quantity(text: str) -> Decimal:
    number = text.rstrip("numkKMGTPEi")
    return Decimal(number) * _UNITS[text[len(number) :]]
