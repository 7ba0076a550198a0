"""Tries each way to send to an address, and prints those that the kernel takes. Usage: reach.py HOST PORT, or reach.py PATH."""
import sys
from socket import *


def connected(family, kind, protocol=0, option=None):
    s = socket(family, kind, protocol)
    if option:
        s.setsockopt(*option)
    s.connect(to)
    s.send(b"x")


def reconnected():
    own = create_server(("127.0.0.1", 0))
    s = create_connection(own.getsockname())
    import ctypes
    ctypes.CDLL(None).connect(s.fileno(), bytes(16), 16)  # AF_UNSPEC
    s.connect(to)


def renumbered():
    import os
    socket(fileno=os.dup2(socket().detach(), 1000)).sendto(b"x", MSG_FASTOPEN, to)


if len(sys.argv) == 3:
    to = sys.argv[1], int(sys.argv[2])
    ways = {
        "connect": lambda: connected(AF_INET, SOCK_STREAM),
        "mapped": lambda: socket(AF_INET6).connect(("::ffff:" + to[0], to[1])),
        "any-device": lambda: connected(AF_INET, SOCK_STREAM, option=(SOL_SOCKET, SO_BINDTODEVICE, b"")),
        "reconnect": reconnected,
        "sendto": lambda: socket().sendto(b"x", MSG_FASTOPEN, to),
        "sendmsg": lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, to),
        "renumbered": renumbered,
        "source-route": lambda: socket().setsockopt(IPPROTO_IP, IP_OPTIONS, b"\x01\x01\x01\x01"),
        "ping": lambda: socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP),
    }
else:
    to = sys.argv[1].replace("@", "\0")
    ways = {
        "stream": lambda: connected(AF_UNIX, SOCK_STREAM),
        "datagram": lambda: connected(AF_UNIX, SOCK_DGRAM),
        "sendto": lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", to),
        "sendmsg": lambda: socket(AF_UNIX, SOCK_RAW).sendmsg([b"x"], [], 0, to),
        "pair": lambda: (lambda ends: ends[0].sendmsg([b"x"], [], 0, to))(socketpair(AF_UNIX, SOCK_DGRAM)),
    }
for name, way in ways.items():
    try:
        way()
        print(name)
    except OSError:
        pass
