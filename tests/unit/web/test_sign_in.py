"""What needs no provider. tests/cluster/test_shared_install.py signs in."""

import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request

from evalplane.api.errors import InputError
from evalplane.web.shared.app import SharedPage
from evalplane.web.shared.settings import OidcSettings, PageSettings
from evalplane.web.shared.sign_in import SignIn, Viewer, _Cookie, viewer_of

OIDC = OidcSettings(issuer="https://login.test", client_id="evalplane")
SECRET = "s" * 32


def settings(folder, cookie_secret=SECRET):
    (folder / "client-secret").write_text("secret")
    (folder / "cookie-secret").write_text(cookie_secret)
    return PageSettings(url="https://evals.test", oidc=OIDC, secrets_folder=folder)


def test_claims_become_the_names_that_role_bindings_use():
    prefixed = OIDC.model_copy(update={"username_prefix": "u:", "groups_prefix": "g:"})
    assert viewer_of({"email": "a@b.test", "groups": "one"}, prefixed) == Viewer("u:a@b.test", ["g:one"])
    assert viewer_of({"email": "a@b.test", "groups": ["system:masters", "one"]}, OIDC).groups == ["one"]


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"sub": "1"}, "no claim email"),
        ({"email": "a@b.test", "email_verified": False}, "not verified"),
        ({"email": "a@b.test", "email_verified": "false"}, "not verified"),
        ({"email": "a@b.test", "groups": [{"id": 1}]}, "not a list of names"),
        ({"email": "system:serviceaccount:ops:evalplane"}, "Kubernetes' own"),
    ],
)
def test_claims_that_name_nobody_safely_are_refused(claims, words):
    with pytest.raises(web.HTTPForbidden) as refusal:
        viewer_of(claims, OIDC)
    assert words in refusal.value.text


def test_a_cookie_is_good_only_under_its_name_and_secret_and_for_its_lifetime(monkeypatch):
    def read(name="a", secret=SECRET, value=None):
        request = make_mocked_request("GET", "/", {"Cookie": f"__Host-{name}={value or sent.value}"})
        return _Cookie(name, secret, 60, secure=True).read(request)

    _Cookie("a", SECRET, 60, secure=True).write(reply := web.Response(), ["ada"])
    sent = reply.cookies["__Host-a"]
    assert (sent["secure"], sent["httponly"], sent["samesite"]) == (True, True, "Lax")
    assert [read(), read(name="b"), read(secret="t" * 32), read(value="é")] == [["ada"], None, None, None]
    later = time.time() + 62
    monkeypatch.setattr(time, "time", lambda: later)
    assert read() is None


def test_a_weak_cookie_secret_stops_the_page(tmp_path):
    with pytest.raises(InputError, match="cookie-secret is too short"):
        SignIn(settings(tmp_path, "changeme"))


async def test_without_a_session_nothing_is_read_and_nothing_is_asked_of_the_cluster(tmp_path):
    app = SharedPage(settings(tmp_path), permissions=None, source_of=None).app()
    async with TestClient(TestServer(app)) as client:
        for path in "/", "/namespaces/a/", "/namespaces/a/api/matrix":
            assert (await client.get(path)).status == 401
        assert (await client.get("/signed-in?state=made-up&code=1")).status == 400
        assert (await client.post("/sign-out", headers={"Origin": "https://other.test"})).status == 403
        assert (await client.post("/sign-out", headers={"Origin": "https://evals.test"})).status == 200
