"""Signing in by OpenID Connect, which Authlib speaks. The session is an encrypted cookie, so any replica knows it."""

import base64
import hmac
import json
import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from aiohttp import web
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from cryptography.fernet import Fernet, InvalidToken

from evalplane.api.base import seconds
from evalplane.api.errors import InputError
from evalplane.web.shared.settings import OidcSettings, PageSettings

log = logging.getLogger(__name__)

START, CALLBACK, END = "/sign-in", "/signed-in", "/sign-out"
_SHORTEST_SECRET = 32
_ATTEMPT_SECONDS = 600
_LONGEST_COOKIE, _LONGEST_ADDRESS = 4000, 2000
_RESERVED = "system:"
"""Kubernetes' own users and groups, such as system:masters. No provider may speak for them."""


class Viewer(NamedTuple):
    """As a RoleBinding names them."""

    name: str
    groups: list[str]


def viewer_of(claims: Mapping[str, Any], oidc: OidcSettings) -> Viewer:
    """By the rules of an API server that trusts the same provider."""
    name, groups = claims.get(oidc.username_claim), claims.get(oidc.groups_claim) or []
    groups = [groups] if isinstance(groups, str) else groups
    if not (name and isinstance(name, str)):
        problem = f"The provider's ID token has no claim {oidc.username_claim}. Check ui.oidc.scopes and usernameClaim."
    elif oidc.username_claim == "email" and claims.get("email_verified", True) is not True:
        problem = "The provider has not verified your email address."
    elif not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        problem = f"The provider's claim {oidc.groups_claim} is not a list of names. Check ui.oidc.groupsClaim."
    elif (name := oidc.username_prefix + name).startswith(_RESERVED):
        problem = f"A name that starts with {_RESERVED} is Kubernetes' own."
    else:
        prefixed = (oidc.groups_prefix + group for group in groups)
        return Viewer(name, [group for group in prefixed if not group.startswith(_RESERVED)])
    raise web.HTTPForbidden(text=problem)


class _Cookie:
    """Each name has a key of its own, so that one cookie cannot stand in for another."""

    def __init__(self, name: str, secret: str, lifetime: int, *, secure: bool) -> None:
        self._name = "__Host-" * secure + name
        self._cipher = Fernet(base64.urlsafe_b64encode(hmac.digest(secret.encode(), name.encode(), "sha256")))
        self._lifetime = lifetime
        self._secure = secure

    def read(self, request: web.Request, suffix: str = "") -> Any:
        try:
            sealed = request.cookies.get(self._name + suffix, "")
            return json.loads(zlib.decompress(self._cipher.decrypt(sealed, self._lifetime)))
        except (InvalidToken, ValueError):
            return None

    def write(self, reply: web.Response, content: object, suffix: str = "") -> None:
        sealed = self._cipher.encrypt(zlib.compress(json.dumps(content).encode())).decode()
        if len(sealed) > _LONGEST_COOKIE:  # A browser would drop it without a word.
            raise web.HTTPForbidden(text="You are in more groups than a cookie holds. Have the provider send fewer.")
        self._set(reply, suffix, sealed, self._lifetime)

    def clear(self, reply: web.Response, suffix: str = "") -> None:
        self._set(reply, suffix, "", 0)

    def _set(self, reply: web.Response, suffix: str, value: str, age: int) -> None:
        reply.set_cookie(self._name + suffix, value, max_age=age, httponly=True, samesite="Lax", secure=self._secure)


class _Provider(AsyncOAuth2Mixin[httpx2.Response], AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client


class SignIn:
    def __init__(self, settings: PageSettings) -> None:
        self._url, self._oidc = settings.url.rstrip("/"), settings.oidc
        secret, secure = _secret(settings, "cookie-secret"), self._url.startswith("https:")
        if len(secret) < _SHORTEST_SECRET:
            raise InputError("ui.oidc.secretName: cookie-secret is too short. Make it with `openssl rand -hex 32`.")
        self._session = _Cookie("evalplane-session", secret, seconds(settings.session_lifetime), secure=secure)
        self._attempt = _Cookie("evalplane-attempt-", secret, _ATTEMPT_SECONDS, secure=secure)
        self._provider = _Provider(
            FrameworkIntegration("evalplane"),
            client_id=self._oidc.client_id,
            client_secret=_secret(settings, "client-secret"),
            server_metadata_url=f"{self._oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *self._oidc.scopes])),
                "code_challenge_method": "S256",
                "timeout": 20,
            },
        )

    def add_to(self, app: web.Application) -> None:
        app.router.add_get(START, self._start)
        app.router.add_get(CALLBACK, self._finish)
        app.router.add_post(END, self._end)

    def viewer(self, request: web.Request) -> Viewer | None:
        found = self._session.read(request)
        return Viewer(*found) if found else None

    async def _start(self, request: web.Request) -> web.Response:
        with self._asking_provider():
            attempt = await self._provider.create_authorization_url(self._url + CALLBACK)
        wanted = request.query.get("next", "")
        is_own = wanted.startswith("/") and wanted.isascii() and wanted.isprintable() and len(wanted) < _LONGEST_ADDRESS
        reply = _redirect(attempt.pop("url"))
        # A cookie for each attempt, since several tabs may sign in at once.
        self._attempt.write(reply, attempt | {"next": wanted if is_own else "/"}, attempt["state"])
        return reply

    async def _finish(self, request: web.Request) -> web.Response:
        state = request.query.get("state", "")
        attempt = self._attempt.read(request, state)
        if not attempt or attempt["state"] != state:
            raise web.HTTPBadRequest(text=f"This sign-in has lapsed, or began in another browser. Open {self._url}.")
        if "code" not in request.query:
            raise web.HTTPForbidden(text=f"The provider refused: {request.query.get('error', 'it sent no code')}.")
        with self._asking_provider():
            token = await self._provider.fetch_access_token(
                self._url + CALLBACK, code=request.query["code"], code_verifier=attempt["code_verifier"]
            )
            claims = await self._provider.parse_id_token(token, attempt["nonce"])
        reply = _redirect(self._url + attempt["next"])
        self._session.write(reply, viewer_of(claims or {}, self._oidc))
        self._attempt.clear(reply, state)
        return reply

    async def _end(self, _: web.Request) -> web.Response:
        reply = web.Response(text="You are signed out of this page. Your provider may still know you.")
        self._session.clear(reply)
        return reply

    @contextmanager
    def _asking_provider(self) -> Iterator[None]:
        try:
            yield
        except (AuthlibBaseError, httpx2.HTTPError, json.JSONDecodeError) as error:
            log.warning("A sign-in at %s failed: %s: %s", self._oidc.issuer, type(error).__name__, error)
            raise web.HTTPBadGateway(
                text=f"The sign-in at {self._oidc.issuer} failed. The page's log says why."
            ) from None


def _redirect(address: str) -> web.Response:
    return web.Response(status=web.HTTPFound.status_code, headers={"Location": address})


def _secret(settings: PageSettings, key: str) -> str:
    try:
        return (settings.secrets_folder / key).read_text().strip()
    except (FileNotFoundError, UnicodeDecodeError):
        raise InputError(f"ui.oidc.secretName: the Secret needs a key {key}, which holds text.") from None
