"""What a workload may ask of a system, and the helpers that the drivers share."""

import http.client
import json
import select
import ssl
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sandbox import spawn

T = TypeVar("T")

NODE_CORES = 32
NODE_MEMORY_MIB = 128 * 1024
TASK_MEMORY_MIB = 64
REQUESTS_AT_ONCE = 8


class System(ABC):
    # What must be on PATH.
    programs: ClassVar[tuple[str, ...]]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def start_control_plane(self, *, patient: bool = False) -> None:
        """Returns once it serves. A patient one does not expire silent nodes."""

    @abstractmethod
    def start_agent(self, index: int, prefix: tuple[str, ...] = ()) -> subprocess.Popen[bytes]:
        """Returns once its node is ready."""

    @abstractmethod
    def add_paper_nodes(self, count: int) -> None:
        """Registers ready nodes that have no agent."""

    @abstractmethod
    def submit(self, name: str, count: int, command: list[str], millicores: int) -> None:
        """Creates a service."""

    @abstractmethod
    def placed(self) -> int:
        """How many instances have a node, found in the cheapest way."""

    @abstractmethod
    def placements(self) -> list[str]:
        """The node of each instance, read from the instances themselves."""


def until(what: str, check: Callable[[], T], seconds: float = 60, every: float = 0.01) -> T:
    """Polls until `check` returns something true, and returns that."""
    deadline, last_error = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if value := check():
                return value
        except (OSError, http.client.HTTPException) as error:
            last_error = f" (last error: {error})"
        time.sleep(every)
    raise SystemExit(f"timed out after {seconds:g} s waiting for {what}{last_error}")


def each(work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(work, items))


def start_etcd(folder: Path) -> str:
    """Its default flags have it listen on loopback."""
    spawn(folder / "etcd.log", "etcd", "--data-dir", folder / "etcd")
    until("etcd", lambda: Api(2379).call("GET", "/health"))
    return "http://127.0.0.1:2379"


class Api:
    """An HTTP client that keeps one connection for each thread."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, token: str = "", host: str = "127.0.0.1") -> None:
        self.host, self.port, self.tls, self.token, self.local = host, port, tls, token, threading.local()

    def connection(self) -> http.client.HTTPConnection:
        kept: http.client.HTTPConnection | None = getattr(self.local, "connection", None)
        # An idle connection with something to read has been closed by the server.
        if kept is None or kept.sock is None or select.select([kept.sock], [], [], 0)[0]:
            if self.tls:
                kept = http.client.HTTPSConnection(self.host, self.port, timeout=120, context=self.tls)
            else:
                kept = http.client.HTTPConnection(self.host, self.port, timeout=120)
            self.local.connection = kept
        return kept

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Returns the answer's JSON, or else its text."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        connection = self.connection()
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException):
            connection.close()
            raise
        if reply.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise http.client.HTTPException(f"{method} {path}: HTTP {reply.status}: {text[:300]}")
        return json.loads(text) if text.startswith(("{", "[")) else text
