"""An MCP client on stdio that does as little as it can while the clock runs."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Failure(Exception):
    """A server failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Answer:
    text: str
    seconds: float


class Client:
    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path) -> None:
        self._log = log
        self._last_id = 0
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout

    def initialize(self) -> None:
        about = {"name": "bench", "version": "0"}
        self._request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about})
        self._input.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        self._request("tools/list", {})

    def call(self, tool: str, arguments: Mapping[str, str]) -> Answer:
        result, seconds = self._request("tools/call", {"name": tool, "arguments": arguments})
        text = "".join(block.get("text", "") for block in result["content"])
        if result.get("isError"):
            raise Failure(text)
        return Answer(text, seconds)

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()
        try:
            self.process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _request(self, method: str, params: Mapping[str, object]) -> tuple[Any, float]:
        self._last_id += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}).encode() + b"\n"
        began = time.perf_counter()
        with suppress(BrokenPipeError):
            self._input.write(line)
            self._input.flush()
        while reply := self._output.readline():
            seconds = time.perf_counter() - began
            message = json.loads(reply)
            if message.get("id") == self._last_id:
                if "error" in message:
                    raise Failure(message["error"]["message"])
                return message["result"], seconds
        raise Failure(f"the server ended: {self._log.read_text(errors='replace')[-500:]}")
