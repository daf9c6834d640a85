"""The service network between two hosts, beside the bare link and plain WireGuard. bench/README.md has the figures."""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orch import NAMESPACE, Orch
from sandbox import spawn
from system import System, each, until
from workloads import SLEEP, Figures, Sizes

PROGRAMS = ("busybox", "iperf3", "nft", "nsenter", "orchctl", "wg")
SWITCH, BULK_PORT, ECHO_PORT = "10.0.0.254", 5201, 7007
HOSTS = (Path("/run/netns/host-0"), Path("/run/netns/host-1"))
SERVICES_PER_JOB, SAMPLES = 50, 20
LISTEN = ["/bin/sh", "-c", "exec busybox httpd -f -p $ORCH_PORT_http"]


def shell(script: str, *prefix: str) -> str:
    return subprocess.run([*prefix, "sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def into(network: Path) -> tuple[str, ...]:
    return ("nsenter", f"--net={network}")


@contextlib.contextmanager
def inside(network: Path) -> Iterator[None]:
    """Sockets that are made meanwhile belong to that network namespace."""

    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None).setns(descriptor, 0):
            raise SystemExit(f"cannot enter or leave {network}")

    with open("/proc/self/ns/net") as own, network.open() as other:
        enter(other.fileno())
        try:
            yield
        finally:
            enter(own.fileno())


def lay_out_hosts() -> None:
    shell(f"ip link add switch up type bridge; ip address add {SWITCH}/24 dev switch")
    for index, host in enumerate(HOSTS):
        shell(
            f"ip netns add {host.name}; ip link add {host.name} up master switch type veth peer eth0 netns {host.name}"
        )
        shell(f"ip address add 10.0.0.{index + 1}/24 dev eth0; ip link set eth0 up; ip link set lo up", *into(host))


def add_plain_wireguard(folder: Path) -> None:
    """The kernel's where it has one, as orch chooses."""
    keys = [shell(f"umask 77; wg genkey | tee {folder}/key-{index} | wg pubkey") for index in (0, 1)]
    for index, host in enumerate(HOSTS):
        link, other = f"plain{index}", 1 - index
        if subprocess.run(
            [*into(host), "ip", "link", "add", link, "type", "wireguard"], capture_output=True
        ).returncode:
            if not shutil.which("wireguard-go"):
                raise SystemExit("this kernel has no WireGuard, and wireguard-go is not installed")
            shell(f"wireguard-go {link} >> {folder}/wireguard.log 2>&1", *into(host))
        peer = f"peer {keys[other]} endpoint 10.0.0.{other + 1}:51820 allowed-ips 10.0.1.{other + 1}"
        shell(f"wg set {link} listen-port 51820 private-key {folder}/key-{index} {peer}", *into(host))
        shell(f"ip address add 10.0.1.{index + 1}/24 dev {link}; ip link set {link} up", *into(host))


def gigabits(client: Path, address: str) -> float:
    report = json.loads(shell(f"iperf3 --json --client {address} --time 5 --omit 1", *into(client)))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def round_trip_microseconds(client: Path, address: str) -> float:
    with inside(client), socket.create_connection((address, ECHO_PORT)) as connection:
        times = []
        for _ in range(5000):
            began = time.perf_counter()
            connection.send(b".")
            if not connection.recv(1):
                raise SystemExit(f"{address} has closed the connection")
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def accepts(network: Path, address: str, port: int) -> bool:
    with inside(network), socket.socket() as connection:
        return connection.connect_ex((address, port)) == 0


class Lab:
    """A server, and an agent on each host."""

    def __init__(self, system: System) -> None:
        if not isinstance(system, Orch):
            raise SystemExit("only orch has a service network")
        lay_out_hosts()
        self.orch, self.folder = system, system.folder
        system.address = SWITCH
        system.start_control_plane()
        for index, host in enumerate(HOSTS):
            system.start_agent(index, into(host))

    def submit(self, name: str, host: int, command: list[str], **group: Any) -> None:
        task = {"name": "main", "command": command, "resources": {"cpu": "10m", "memory": "64Mi"}}
        group |= {
            "name": "main",
            "tasks": [task],
            "constraints": [{"attribute": "node.name", "value": f"agent-{host}"}],
        }
        job = {"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"groups": [group]}}
        self.orch.api.call("POST", f"{NAMESPACE}/jobs", job)

    def start(self, name: str, host: int, **group: Any) -> tuple[Path, float]:
        """The folder in /proc of an idle task, and the time from its submission to its first instruction."""
        stamp, began = self.folder / f"{name}.started", time.time()
        self.submit(name, host, ["/bin/sh", "-c", f"echo $$ $(date +%s.%N) > {stamp}; exec {' '.join(SLEEP)}"], **group)
        pid, started = until(name, lambda: stamp.read_text().split())
        return Path("/proc", pid), float(started) - began

    def reach(self, task: Path, service: str, port: int) -> str:
        """The service's address, once it takes the task's connections."""
        lookup = ["nsenter", f"--target={task.name}", "--net", "--mount", "getent", "ahostsv4", service]
        address = until(service, lambda: subprocess.run(lookup, capture_output=True, text=True).stdout.split())[0]
        until(service, lambda: accepts(task / "ns/net", address, port))
        return address

    def serve(self, job: str, services: list[str]) -> None:
        declared = [{"name": name, "port": "http"} for name in services]
        self.submit(job, 1, LISTEN, network={"mode": "cluster"}, ports=[{"name": "http"}], services=declared)


def serve_tests(network: Path, log: Path) -> None:
    spawn(log, *into(network), "iperf3", "--server")
    spawn(log, *into(network), "busybox", "nc", "-ll", "-p", str(ECHO_PORT), "-e", "cat")


def tunnel(system: System, _: Sizes) -> Figures:
    lab = Lab(system)
    add_plain_wireguard(lab.folder)
    numbers = {"bulk": BULK_PORT, "echo": ECHO_PORT}
    ports = [{"name": name, "containerPort": number, "publish": False} for name, number in numbers.items()]
    services = [{"name": name, "port": name} for name in numbers]
    server = lab.start("server", 1, network={"mode": "cluster"}, ports=ports, services=services)[0]
    client = lab.start("client", 0, network={"mode": "cluster"})[0]
    for network in (HOSTS[1], server / "ns/net"):
        serve_tests(network, lab.folder / "servers.log")

    figures = {}

    def measure(name: str, network: Path, bulk: str, echo: str) -> None:
        figures[f"{name} round trip us"] = round_trip_microseconds(network, echo)
        figures[f"{name} Gbit/s"] = gigabits(network, bulk)

    bulk, echo = (lab.reach(client, name, number) for name, number in numbers.items())
    measure("bare link", HOSTS[0], "10.0.0.2", "10.0.0.2")
    measure("WireGuard", HOSTS[0], "10.0.1.2", "10.0.1.2")
    measure("orch", client / "ns/net", bulk, echo)
    environment = {**os.environ, "ORCH_KUBECONFIG": str(lab.folder / "server/admin.kubeconfig")}
    subprocess.run(["orchctl", "cluster", "network", "--encryption=off"], env=environment, check=True, stdout=2)
    time.sleep(3)  # Both nodes change their tunnels.
    measure("unencrypted", client / "ns/net", bulk, echo)
    return {**figures, "orch of WireGuard %": figures["orch Gbit/s"] / figures["WireGuard Gbit/s"] * 100}


def time_changes(lab: Lab, client: Path, prefix: str) -> float:
    """From a request to delete a service's job until the other node refuses connections to it."""
    times = []
    for index in range(SAMPLES):
        name = f"{prefix}-{index}"
        lab.serve(name, [name])
        address = lab.reach(client, name, 80)
        time.sleep(0.3)  # Each change meets a cluster at rest.
        began = time.monotonic()
        lab.orch.api.call("DELETE", f"{NAMESPACE}/jobs/{name}")
        until("the change", lambda: not accepts(client / "ns/net", address, 80), every=0.002)  # noqa: B023
        times.append(time.monotonic() - began)
    return statistics.median(times) * 1000


def services(system: System, sizes: Sizes) -> Figures:
    lab = Lab(system)
    client = lab.start("client", 0, network={"mode": "cluster"})[0]
    lab.serve("lasting", ["lasting"])
    figures = {"change among 1 ms": time_changes(lab, client, "few")}

    starts: dict[str, list[float]] = {"node": [], "cluster": []}
    for index in range(SAMPLES):
        for mode, times in starts.items():
            time.sleep(0.3)
            times.append(lab.start(f"{mode}-{index}", 0, **({"network": {"mode": mode}} if mode != "node" else {}))[1])
    figures["plain start ms"], figures["networked start ms"] = (statistics.median(it) * 1000 for it in starts.values())

    names = [f"service-{index}" for index in range(sizes.services)]
    batches = [names[first : first + SERVICES_PER_JOB] for first in range(0, len(names), SERVICES_PER_JOB)]
    each(lambda batch: lab.serve(batch[0], batch), batches)
    for batch in batches:
        lab.reach(client, batch[-1], 80)
    time.sleep(15)  # They turn healthy, which is not to be timed.
    return {**figures, f"change among {sizes.services} ms": time_changes(lab, client, "many")}


WORKLOADS = {"tunnel": tunnel, "services": services}
