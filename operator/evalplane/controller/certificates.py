"""The certificate of the operator's ports: read from a Secret, tried out, and followed as it is renewed."""

import asyncio
import base64
import logging
import re
import ssl
from collections.abc import Callable
from typing import NamedTuple

from yarl import URL

from evalplane.api.base import now, seconds
from evalplane.controller import authority, names
from evalplane.controller.authority import Pair
from evalplane.controller.kube_client import SECRETS, ApiError, AsyncKubeClient, Body
from evalplane.controller.settings import OperatorSettings, TlsSettings
from evalplane.net.tls import ServerTls, presenting, rehearse, trusting

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


class Certificate(NamedTuple):
    context: ssl.SSLContext
    authority: str
    """The one certificate of ca.crt that vouches for it, as PEM."""


def usable(pair: Pair, host: str) -> Certificate:
    """Raises ValueError, with the cause, unless a pod that calls `host` would accept the pair."""
    if missing := [key for key in ("tls.crt", "tls.key", "ca.crt") if not pair.get(key)]:
        raise ValueError(f"it has no {' and no '.join(missing)}")
    try:
        context = presenting(pair["tls.crt"], pair["tls.key"])
    except ssl.SSLError:
        raise ValueError("tls.crt and tls.key must be PEM, belong together, and need no password") from None
    causes = []
    for candidate in _PEM.findall(pair["ca.crt"].decode(errors="replace")):
        try:
            rehearse(trusting(candidate), context, host)
            return Certificate(context, candidate)
        except ssl.SSLError as error:
            causes.append(str(getattr(error, "verify_message", None) or error.reason).rstrip("."))
    cause = "; ".join(dict.fromkeys(causes)) or "ca.crt holds no PEM certificate"
    raise ValueError(f"a pod that trusts ca.crt and calls {host} would refuse it: {cause}")


class Certificates:
    def __init__(self, cluster: AsyncKubeClient, settings: OperatorSettings, tls: TlsSettings) -> None:
        self._cluster = cluster
        self._namespace = settings.namespace
        self._host = URL(settings.collector_url).host or ""
        self._tls = tls
        self._pair: Pair | None = None
        self._trouble = ""
        self.server: ServerTls
        self.authority: str
        self.listeners: list[Callable[[str], None]] = []
        """Each is given the authority whenever there is a new certificate."""

    async def load(self, stop: asyncio.Event) -> bool:
        """Wait for the first certificate, which cert-manager may have yet to issue. False if stopped before."""
        while not (found := await self._newer()):
            if stop.is_set():
                return False
            await asyncio.sleep(_RETRY_SECONDS)
        self.server, self.authority = ServerTls(found.context), found.authority
        return True

    async def follow(self) -> None:
        """A Secret that goes bad or missing leaves the last good certificate in use."""
        while True:
            await asyncio.sleep(seconds(self._tls.check_every))
            if found := await self._newer():
                self.server.current, self.authority = found
                log.info("The ports have a new certificate.")
                for listener in self.listeners:
                    listener(self.authority)

    async def _newer(self) -> Certificate | None:
        try:
            pair = await self._read()
            found = None if pair == self._pair else usable(pair, self._host)
        except (ApiError, ValueError) as error:
            if str(error) != self._trouble:
                log.error("Cannot use the Secret %s/%s for TLS: %s.", self._namespace, self._tls.secret, error)
            self._trouble = str(error)
            return None
        self._pair, self._trouble = pair, ""
        return found

    async def _read(self) -> Pair:
        tls = self._tls
        if tls.authority_secret is None:
            if secret := await self._cluster.get(SECRETS, self._namespace, tls.secret):
                return _pair_of(secret)
            raise ValueError("it does not exist yet")
        own = await self._keep(tls.authority_secret, lambda _: True, lambda: authority.new_authority(now()))
        if tls.page_secret:
            await self._keep_certificate(tls.page_secret, tls.page_hosts, own)
        return await self._keep_certificate(tls.secret, tls.hosts, own)

    async def _keep_certificate(self, name: str, hosts: list[str], issuer: Pair) -> Pair:
        return await self._keep(
            name,
            lambda pair: pair.get("ca.crt") == issuer["tls.crt"] and authority.hosts_of(pair) == hosts,
            lambda: authority.new_certificate(issuer, hosts, now()),
        )

    async def _keep(self, name: str, fits: Callable[[Pair], bool], make: Callable[[], Pair]) -> Pair:
        """A Secret's pair, made anew if need be. Of two pods that do so at once, one fails and reads the other's."""
        found = await self._cluster.get(SECRETS, self._namespace, name)
        if found and fits(pair := _pair_of(found)) and not authority.is_due(pair, now()):
            return pair
        metadata = {"name": name, "namespace": self._namespace, "labels": {names.MANAGED_BY: names.MANAGER}}
        pair = make()
        data = {key: base64.b64encode(value).decode() for key, value in pair.items()}
        if found:
            await self._cluster.call("PUT", SECRETS.path(self._namespace, name), json=found | {"data": data})
        else:
            body = {"metadata": metadata, "type": "kubernetes.io/tls", "data": data}
            await self._cluster.call("POST", SECRETS.path(self._namespace), json=body)
        return pair


def _pair_of(secret: Body) -> Pair:
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
