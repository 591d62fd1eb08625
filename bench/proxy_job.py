"""Runs as a job, and times requests from inside: `small HOST COUNT` or `large HOST MEGABYTES`.

It uses `http_proxy` even for loopback, and plain sockets, whose own cost is small.
"""

import json
import os
import socket
import statistics
import sys
import time
from base64 import b64encode
from urllib.parse import unquote, urlsplit

kind, host, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
proxy = os.environ.get("http_proxy") or os.environ.get("HTTP_PROXY")
peer = urlsplit(proxy or f"http://{host}")
credentials = b64encode(unquote(f"{peer.username}:{peer.password}").encode()).decode()
signature = f"Proxy-Authorization: Basic {credentials}\r\n" if peer.username else ""
buffer = bytearray(1 << 20)


def connect() -> socket.socket:
    connection = socket.socket()
    connection.connect(("127.0.0.1", peer.port))
    return connection


def get(connection: socket.socket, path: str, length: int) -> None:
    target = f"http://{host}{path}" if proxy else path
    connection.sendall(f"GET {target} HTTP/1.1\r\nHost: {host}\r\n{signature}\r\n".encode())
    received = b""
    while b"\r\n\r\n" not in received:
        received += connection.recv(4096) or sys.exit("the connection was closed")
    head, _, body = received.partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200") or b"length: %d" % length not in head.lower():
        sys.exit(f"unexpected answer: {received!r}")
    length -= len(body)
    while length > 0:
        length -= connection.recv_into(buffer) or sys.exit("the body was cut short")


def seconds_for(path: str, length: int, kept: socket.socket | None = None) -> float:
    began = time.perf_counter()
    connection = kept or connect()
    get(connection, path, length)
    took = time.perf_counter() - began
    if not kept:
        connection.close()
    return took


if kind == "large":
    print(json.dumps({"download": seconds_for(f"/{count}", count * 1_000_000)}))
else:
    new = statistics.median(seconds_for("/", 5) for _ in range(count))
    with connect() as one:
        print(json.dumps({"new": new, "kept": statistics.median(seconds_for("/", 5, one) for _ in range(count))}))
