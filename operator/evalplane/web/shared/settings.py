"""The shared page's configuration file, which the chart renders."""

from pathlib import Path

from pydantic import Field

from evalplane.api.base import Duration, LongStr, Name, ShortStr, Spec, Url


class OidcSettings(Spec):
    issuer: Url
    client_id: LongStr
    scopes: list[ShortStr] = ["openid", "email"]
    username_claim: ShortStr = "email"
    username_prefix: str = ""
    groups_claim: str = "groups"
    groups_prefix: str = ""


class PageSettings(Spec):
    url: Url
    """Where people open the page."""
    oidc: OidcSettings
    secrets_folder: Path
    """Holds the files client-secret and cookie-secret."""
    session_lifetime: Duration = "8h"
    watch_namespaces: list[Name] = []
    """Those that are offered. If empty, all that have an EvalRun."""
    tls_folder: Path | None = None
    """Holds tls.crt and tls.key, which are read again as they are renewed."""
    port: int = Field(8080, ge=1, le=65535)
    listen_address: ShortStr | None = None
    """By default, every address."""
