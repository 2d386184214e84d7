"""What crosses a test cluster's own network, which has no link to any other."""

import socket
import struct
import threading
from collections import defaultdict
from contextlib import contextmanager

_ALL, _IPV4, _SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS = 3, 0x0800, 33, 263, 6


@contextmanager
def captured(cluster):
    """Gives a mapping that, once the context has ended, holds for each TCP port the streams to and from it."""
    with cluster.network():
        # One for IPv4 alone would miss what the bridge passes from pod to pod.
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ALL))
    tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**27)
    tap.settimeout(0.05)
    streams, ports, stop = defaultdict(dict), defaultdict(bytearray), threading.Event()

    def listen():
        while True:
            try:
                packet, (_, protocol, *_) = tap.recvfrom(2**17)
            except TimeoutError:
                if stop.is_set():
                    return
                continue
            if protocol == _IPV4 and packet[9] == socket.IPPROTO_TCP:
                segment = packet[4 * (packet[0] & 15) :]
                source, target, sequence = struct.unpack("!HHI", segment[:8])
                # A segment is seen on each interface that it crosses.
                if content := segment[4 * (segment[12] >> 4) :]:
                    streams[packet[12:20], source, target][sequence] = content

    with tap:
        (thread := threading.Thread(target=listen)).start()
        try:
            yield ports
        finally:
            stop.set()
            thread.join()
        _, dropped = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
    assert not dropped
    for (_, *ends), segments in streams.items():
        for port in ends:
            ports[port] += b"".join(segments.values())
