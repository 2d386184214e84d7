"""Both ends of TLS on evalplane's own ports."""

import ssl
import tempfile
from contextlib import suppress


def trusting(authority: str) -> ssl.SSLContext:
    """For a client that trusts this one certificate, which need not be a root."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=authority)
    return context


def presenting(chain: bytes, key: bytes) -> ssl.SSLContext:
    """For a server. Raises SSLError unless both are PEM, and belong together."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(chain + b"\n" + key)
        context.load_cert_chain(file.name, password="")  # Without one, OpenSSL would prompt for an encrypted key.
    return context


def rehearse(client: ssl.SSLContext, server: ssl.SSLContext, host: str) -> None:
    """A handshake in memory. It raises the SSLError that a real one would."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    caller, called = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, server_side=True)
    for end in (caller, called, caller, called):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    caller.do_handshake()


class ServerTls:
    """Listen with `context`. Each new connection gets whatever is `current`, and open ones go on."""

    def __init__(self, current: ssl.SSLContext) -> None:
        self.current = current
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self.current)
