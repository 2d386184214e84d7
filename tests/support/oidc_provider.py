"""Glewlwyd, an OpenID Connect provider from Debian, over HTTPS with a certificate of its own."""

import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import httpx
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from evalplane.net.tls import trusting
from tests.support import needs
from tests.support.cluster.waiting import wait_until

CLIENT_ID, CLIENT_SECRET, PASSWORD = "evalplane", "the-pages-own-secret", "correct horse"
_ROOT = needs.TOOLS / "glewlwyd"
_CONFIGURATION = """
port={port}
bind_address="{host}"
external_url="https://{host}:{port}"
use_secure_connection=true
secure_connection_key_file="{folder}/tls.key"
secure_connection_pem_file="{folder}/tls.crt"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/webapp/"
static_files_mime_types=({{extension=".html" mime_type="text/html"}},
  {{extension=".json" mime_type="application/json"}},
  {{extension=".js" mime_type="application/javascript"}}, {{extension=".css" mime_type="text/css"}})
log_mode="console"
log_level="INFO"
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="{modules}/user"
client_module_path="{modules}/client"
user_auth_scheme_module_path="{modules}/scheme"
plugin_module_path="{modules}/plugin"
hash_algorithm="SHA512"
database={{type="sqlite3" path="{folder}/database"}}
"""


@contextmanager
def oidc_provider(folder, host, redirect_uris, users):
    """Gives the issuer and its certificate. `users` maps names to groups, and each has NAME@example.test."""
    program = _ROOT / "usr/bin/glewlwyd"
    if not program.exists():
        needs.missing("glewlwyd is not installed: run scripts/test full")
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    _prepare(folder, host, port)
    root, certificate = f"https://{host}:{port}/api", (folder / "tls.crt").read_text()
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([program, f"--config-file={folder}/conf"], stdout=log, stderr=log) as process,
        httpx.Client(base_url=root, verify=trusting(certificate), trust_env=False) as admin,
    ):

        def post(path, **body):
            reply = admin.post(path, json=body)
            assert reply.is_success, (path, reply.text, (folder / "log").read_text())
            return True

        def is_up():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                return post("/auth/", username="admin", password="password")

        try:
            wait_until(is_up, "the provider")
            post("/mod/plugin/", module="oidc", name="oidc", display_name="OIDC", parameters=_plugin(f"{root}/oidc"))
            post("/scope/", name="email", display_name="Email", password_required=True, password_max_age=0, scheme={})
            client = {"client_id": CLIENT_ID, "password": CLIENT_SECRET, "confidential": True, "scope": []}
            flow = {"authorization_type": ["code"], "token_endpoint_auth_method": ["client_secret_basic"]}
            post("/client/", name="evalplane", redirect_uri=redirect_uris, enabled=True, **client, **flow)
            for name, groups in users.items():
                about = {"email": f"{name}@example.test", "groups": groups, "scope": ["openid", "email"]}
                post("/user/", username=name, password=PASSWORD, enabled=True, **about)
            yield f"{root}/oidc", certificate
        finally:
            process.kill()


def sign_in(page, name):
    """Fill in the provider's form, which the browser is on its way to, and give consent. It asks a user only once."""
    page.fill("#username", name)
    page.fill("#password", PASSWORD)
    page.click("#loginbut")
    (grant := page.get_by_role("button", name="Grant access")).wait_for()
    for scope in page.locator("input[type=checkbox]:enabled").all():
        scope.check()
    with page.expect_response(lambda reply: reply.request.method == "PUT"):
        grant.click()
    page.get_by_role("button", name="Continue").click()


def _prepare(folder, host, port):
    request = f"""req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=login
        -addext subjectAltName=IP:{host}"""
    subprocess.run([needs.tool("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    shutil.copytree(_ROOT / "usr/share/glewlwyd/webapp", folder / "webapp", ignore=_dangling)
    shutil.copy(_ROOT / "usr/share/glewlwyd/templates/config.json", folder / "webapp")
    modules = _ROOT / "usr/lib/glewlwyd"
    (folder / "conf").write_text(_CONFIGURATION.format(host=host, port=port, folder=folder, modules=modules))
    schema = (_ROOT / "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3").read_text()
    groups = '"groups":{"multiple":true,"read":true,"write":true},'
    with closing(sqlite3.connect(folder / "database")) as database:
        database.executescript(schema.replace('"picture":', groups + '"picture":'))


def _dangling(folder, names):
    """Debian links the fonts and styles to other packages, which the form works without."""
    return [name for name in names if name == "config.json" or not (_ROOT / folder / name).exists()]


def _plugin(issuer):
    key = rsa.generate_private_key(65537, 2048)
    return {
        "iss": issuer,
        "jwt-type": "rsa",
        "jwt-key-size": "256",
        "key": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode(),
        "cert": key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
        "jwks-show": True,
        "subject-type": "public",
        "auth-type-code-enabled": True,
        "pkce-allowed": True,
        "pkce-required": True,
        "allowed-scope": ["openid", "email"],
        "email-claim": "mandatory",
        "claims": [{"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}],
        "scope": [],
    }
