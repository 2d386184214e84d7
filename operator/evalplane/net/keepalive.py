"""Sockets that notice a lost peer. A node that is switched off or cut off closes none of its connections."""

import socket

from aiohttp import AddrInfoType

SILENCE_SECONDS = 20
_OPTIONS = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": SILENCE_SECONDS * 1000}


def probing_socket(address: AddrInfoType) -> socket.socket:
    """For aiohttp's `socket_factory`. The peer's kernel answers the probes, so a slow reply is still waited for."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _OPTIONS.items():
        if hasattr(socket, name):  # Linux has them all.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
