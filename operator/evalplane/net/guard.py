"""Where evalplane may connect on a user's word: http(s), and never a link-local or cloud metadata address."""

import ipaddress
import socket
import time
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn
from urllib.request import getproxies_environment

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

CONNECT_SECONDS = 10
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
_RECHECK_SECONDS = 10
_REFUSED_NETWORKS = [
    ipaddress.ip_network(network)
    for network in (
        "169.254.0.0/16",
        "fe80::/10",
        "100.100.100.200/32",  # Alibaba Cloud
        "168.63.129.16/32",  # Azure's host agent
        "192.0.0.192/32",  # Oracle Cloud
        "fd00:ec2::/32",  # AWS: instance metadata and pod identity
        "fd20:ce::254/128",  # Google Cloud
        "fd00:c1::a9fe:a9fe/128",  # Oracle Cloud
        "fd00:a9fe:a9fe::1/128",  # Akamai
    )
]
_REFUSED_NAMES = {
    "metadata",
    "metadata.goog",
    "metadata.google.internal",
    "metadata.tencentyun.com",
    "instance-data",
    "instance-data.ec2.internal",
}
# IPv4-compatible, mapped and translated addresses, and NAT64, all of which end in an IPv4 address.
_IPV4_CARRIERS = [
    ipaddress.ip_network(network)
    for network in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
]


def check_url(url: str | URL) -> URL:
    """Refuse what the text alone shows to be out of bounds. This makes no network call."""
    try:
        parsed = URL(url)
        host = parsed.host
    except ValueError as error:
        raise InputError(redact(f"{str(url)!r} is not a valid URL. Write it as https://host:port/path.")) from error
    if parsed.scheme not in ("http", "https") or not host:
        message = f"{str(url).partition('?')[0]!r} must start with http:// or https:// and name a host."
        raise InputError(redact(message), Reason.ADDRESS_REFUSED)
    if parsed.user or parsed.password:
        raise InputError(f"The URL of {host} holds a credential, which would be stored. Use credentialsRef instead.")
    name = _normal(host)
    if name in _REFUSED_NAMES or ((address := _literal(name)) and _is_refused(address)):
        _refuse(host)
    return parsed


def guarded_session(
    *,
    headers: Mapping[str, str] | None = None,
    use_proxy: bool = True,
    resolver: AbstractResolver | None = None,
    follow_redirects: bool = False,
) -> aiohttp.ClientSession:
    """A session that raises Fault for a refused address or a redirect. It has no time limit but that for connecting.

    It trusts SSL_CERT_FILE, and goes through HTTP_PROXY or HTTPS_PROXY except to loopback and NO_PROXY.
    `follow_redirects` is for requests that carry no credential. Each address on the way is checked.
    """
    guard = AddressGuard(use_proxy=use_proxy, resolver=resolver)

    async def gate(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if proxy := await guard.proxy_for(request.url):
            request.update_proxy(proxy, None, None)
        response = await send(request)
        try:
            if not follow_redirects:
                refuse_redirect(request.url, response.status, response.headers)
        except Fault:
            response.close()
            raise
        return response

    return aiohttp.ClientSession(
        connector=guard.connector,
        headers=headers,
        middlewares=[gate],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=TIMEOUT,
        requote_redirect_url=False,  # It would break a signature.
    )


def refuse_redirect(url: URL, status: int, headers: Mapping[str, str]) -> None:
    if status in (301, 302, 303, 307, 308):
        target = headers.get("Location", "nowhere").partition("?")[0][:200]
        message = f"{url.with_query(None)} redirects to {target}, and redirects are not followed."
        raise Fault(Reason.ADDRESS_REFUSED, redact(f"{message} Give the final address, if you trust it."))


def _normal(host: str) -> str:
    return unicodedata.normalize("NFKC", host).lower().rstrip(".")


def _literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host.partition("%")[0])
    with suppress(OSError, ValueError):
        return ipaddress.IPv4Address(socket.inet_aton(host))  # the decimal, octal, hex and short spellings
    return None


def _is_refused(address: Address) -> bool:
    meanings = [address]
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in carrier for carrier in _IPV4_CARRIERS):
            meanings.append(ipaddress.IPv4Address(address.packed[-4:]))
        meanings += filter(None, (address.sixtofour, *(address.teredo or ())))
    return any(meaning in network for meaning in meanings for network in _REFUSED_NETWORKS)


def _refuse(what: str) -> NoReturn:
    message = f"{what} is a link-local or cloud metadata address, which is never called. Give the service's own."
    raise InputError(message, Reason.ADDRESS_REFUSED)


def _skips_proxy(url: URL, no_proxy: str) -> bool:
    host = _normal(url.host or "")
    address = _literal(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if entry == "*" or any(f".{form}".endswith(f".{name}") for form in (host, f"{host}:{url.port}")):
            return True
        with suppress(ValueError):
            if address and address in ipaddress.ip_network(entry, strict=False):
                return True
    return False


class _CheckedResolver(AbstractResolver):
    """aiohttp dials just the addresses that its resolver gives, so a name cannot change between check and use."""

    def __init__(self, inner: AbstractResolver) -> None:
        self._inner = inner

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await self._inner.resolve(host, port, family)
        for result in results:
            if (address := _literal(result["host"])) is None or _is_refused(address):
                _refuse(f"{host}, at {result['host']},")
        return results

    async def close(self) -> None:
        await self._inner.close()


class AddressGuard:
    """Ask `proxy_for` about a URL before connecting to it: `connector` checks only the addresses behind a name."""

    def __init__(self, *, use_proxy: bool, resolver: AbstractResolver | None) -> None:
        self._resolver = _CheckedResolver(resolver or aiohttp.ThreadedResolver())
        self._proxies = getproxies_environment() if use_proxy else {}
        # uvicorn closes a connection that has been idle for 5 s.
        self.connector = aiohttp.TCPConnector(resolver=self._resolver, limit=0, keepalive_timeout=4)
        self._checked: dict[tuple[str, str], tuple[URL | None, float]] = {}

    async def proxy_for(self, url: URL) -> URL | None:
        """Check a URL and pick its proxy, remembering both so that a request costs one look-up."""
        proxy, expiry = self._checked.get(server := (url.scheme, url.raw_authority), (None, 0.0))
        if expiry <= time.monotonic():
            proxy = await self._route(url)
            self._checked[server] = proxy, time.monotonic() + _RECHECK_SECONDS
        return proxy

    async def _route(self, url: URL) -> URL | None:
        check_url(url)
        setting = self._proxies.get(url.scheme)
        if not setting or _skips_proxy(url, self._proxies.get("no", "")):
            return None
        try:
            proxy = URL(setting if "://" in setting else f"http://{setting}")
            check_url(proxy.with_user(None))
        except (ValueError, InputError) as error:
            message = f"{url.scheme.upper()}_PROXY must be like http://host:port, and not a link-local address."
            raise InputError(message, Reason.ADDRESS_REFUSED) from error
        with suppress(OSError):  # behind a proxy, outside names often resolve only there
            await self._resolver.resolve(url.raw_host or "", url.port or 0, socket.AF_UNSPEC)
        return proxy
