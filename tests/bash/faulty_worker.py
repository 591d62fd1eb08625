"""Stands between the supervisor and a real worker, and spoils the frame after an output that names a fault."""

import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

worker, folder = sys.argv[1:]
supervisor = socket.socket(fileno=0)
ours, theirs = socket.socketpair()
subprocess.Popen([worker, "--serve"], stdin=theirs)
theirs.close()


def frame(body):
    return struct.pack("<I", len(body)) + body


def pass_requests_on():
    while data := supervisor.recv(65536):
        ours.sendall(data)
    os._exit(1)


FAULTS = {
    b"garbage": frame(b"\xf0garbage"),
    b"huge": b"\xff\xff\xff\xff",
    b"cut": frame(bytes(100))[:50],
    b"turn": frame(b"\x00\x01\x00"),
    b"silence": b"",
}

threading.Thread(target=pass_requests_on, daemon=True).start()
version = Path(folder, "version")
answers = ours.makefile("rb")
while header := answers.read(4):
    body = answers.read(*struct.unpack("<I", header))
    if version.exists():
        body = b"".join(bytes([len(text)]) + text for text in (b"heimdall-worker-bash", version.read_bytes()))
    supervisor.sendall(frame(body))
    if b"FAULT:" in body:
        fault = body.split(b"FAULT:")[1].strip()
        supervisor.sendall(FAULTS[fault])
        if fault == b"silence":
            threading.Event().wait()
        break
os._exit(1)
