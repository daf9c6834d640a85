"""Drives orch as it ships, with TLS and authorization on."""

import base64
import re
import ssl
import subprocess
from typing import Any, ClassVar

from sandbox import spawn
from system import NODE_CORES, NODE_MEMORY_MIB, TASK_MEMORY_MIB, Api, System, each, start_etcd, until

PORT = 7443
NODES = "/apis/orch.dev/v1/nodes"
NAMESPACE = "/apis/orch.dev/v1/namespaces/default"


def connect(address: str, kubeconfig: str) -> Api:
    settings = dict(re.findall(r"^ *(certificate-authority-data|token): (\S+)$", kubeconfig, re.MULTILINE))
    authority = base64.b64decode(settings["certificate-authority-data"]).decode()
    return Api(PORT, ssl.create_default_context(cadata=authority), settings["token"], address)


def is_ready(node: dict[str, Any]) -> bool:
    return bool(node["status"]["phase"] == "Ready")


class Orch(System):
    """On the embedded store."""

    programs: ClassVar[tuple[str, ...]] = ("orch",)
    address = "127.0.0.1"
    api: Api

    def store_flags(self) -> list[str]:
        return []

    def start_control_plane(self, *, patient: bool = False) -> None:
        data = self.folder / "server"
        flags = [f"--data-dir={data}", f"--listen={self.address}:{PORT}", *self.store_flags()]
        spawn(self.folder / "server.log", "orch", "server", *flags, *(["--heartbeat-ttl=24h"] if patient else []))
        self.api = connect(self.address, until("admin.kubeconfig", (data / "admin.kubeconfig").read_text))
        until("orch server", lambda: self.api.call("GET", "/readyz"))

    def start_agent(self, index: int, prefix: tuple[str, ...] = ()) -> subprocess.Popen[bytes]:
        name = f"agent-{index}"
        flags = [f"--name={name}", f"--data-dir={self.folder / name}", f"--server=https://{self.address}:{PORT}"]
        flags += [f"--token-file={self.folder}/server/join-token", f"--cpu={NODE_CORES}"]
        agent = spawn(self.folder / f"{name}.log", *prefix, "orch", "agent", *flags, f"--memory={NODE_MEMORY_MIB}Mi")
        until(name, lambda: is_ready(self.api.call("GET", f"{NODES}/{name}")))
        return agent

    def add_paper_nodes(self, count: int) -> None:
        status = {"capacity": {"cpu": NODE_CORES, "memory": f"{NODE_MEMORY_MIB}Mi"}, "drivers": ["process"]}

        def register(index: int) -> None:
            name = f"node-{index}"
            self.api.call("POST", NODES, {"apiVersion": "orch.dev/v1", "kind": "Node", "metadata": {"name": name}})
            self.api.call("PATCH", f"{NODES}/{name}/status", {"status": status})
            self.api.call("POST", f"{NODES}/{name}/heartbeat", {})

        each(register, range(count))
        until("ready nodes", lambda: all(map(is_ready, self.api.call("GET", NODES)["items"])), every=0.5)

    def submit(self, name: str, count: int, command: list[str], millicores: int) -> None:
        resources = {"cpu": f"{millicores}m", "memory": f"{TASK_MEMORY_MIB}Mi"}
        task = {"name": "main", "command": command, "resources": resources}
        spec = {"groups": [{"name": "main", "count": count, "tasks": [task]}]}
        job = {"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        self.api.call("POST", f"{NAMESPACE}/jobs", job)

    def placed(self) -> int:
        return sum(job["status"]["placed"] for job in self.api.call("GET", f"{NAMESPACE}/jobs")["items"])

    def placements(self) -> list[str]:
        return [one["spec"]["nodeName"] for one in self.api.call("GET", f"{NAMESPACE}/allocations")["items"]]


class OrchOnEtcd(Orch):
    programs = ("orch", "etcd")

    def store_flags(self) -> list[str]:
        return ["--etcd", start_etcd(self.folder)]
