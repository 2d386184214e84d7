"""What --provider and --judge-provider imply."""

from typing import Any

from evalplane.api.errors import InputError, suggest
from evalplane.api.providers import HOSTED_APIS


def add_default_address(holder: Any, field: str, flag: str, *, cluster: bool) -> None:
    """Complete an endpoint or a judge, whose address is its `field`. The maker's key goes to no other address."""
    if not isinstance(holder, dict):
        return
    provider = str(holder.get("provider"))
    api = HOSTED_APIS.get(provider)
    if api and api.url:
        is_the_makers = _root(str(holder.setdefault(field, api.url))) == _root(api.url)
        if is_the_makers and api.key_variable and not cluster:
            holder.setdefault("credentialsRef", f"env:{api.key_variable}")
    elif field not in holder and (api or field == "url"):  # A judge that is a plugin may need no address.
        hint = "" if api else suggest(provider, HOSTED_APIS)
        raise InputError(f"{flag}: give the address of the service, since {provider} has no default one.{hint}")


def _root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
