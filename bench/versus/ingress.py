"""`orch ingress` beside Traefik and nginx, over TLS, in turn on one core. bench/README.md has the figures."""

import json
import os
import re
import subprocess
from pathlib import Path

from orch import NAMESPACE, Orch
from sandbox import spawn
from system import System, until
from workloads import Figures, Sizes

PROGRAMS = ("curl", "h2load", "nginx", "openssl", "orchctl", "taskset", "traefik", "wrk")
BACKEND_PORT = 8000
PORT = 8443
URL = f"https://localhost:{PORT}/"
CONNECTIONS = 64
SECONDS = 10
UNITS_MS = {"us": 0.001, "ms": 1, "s": 1000}


def nginx(folder: Path, name: str, http: str) -> list[str]:
    settings = "daemon off; master_process off; events { worker_connections 1024; }"
    http = f"access_log off; keepalive_requests 1000000000; {http}"
    (folder / f"{name}.conf").write_text(f"{settings} pid {folder}/{name}.pid; http {{ {http} }}")
    return ["nginx", "-e", "stderr", "-c", f"{folder}/{name}.conf"]


def nginx_proxy(folder: Path) -> list[str]:
    """It sets the headers that the others do."""
    upstream = f"upstream shop {{ server 127.0.0.1:{BACKEND_PORT}; keepalive 256; keepalive_requests 1000000000; }}"
    tls = f"ssl_protocols TLSv1.3; ssl_certificate {folder}/tls.crt; ssl_certificate_key {folder}/tls.key;"
    headers = {"Connection": '""', "Host": "$http_host", "X-Forwarded-Host": "$http_host"}
    headers |= {"X-Forwarded-For": "$remote_addr", "X-Real-IP": "$remote_addr", "X-Forwarded-Proto": "$scheme"}
    location = "proxy_pass http://shop; proxy_http_version 1.1; "
    location += " ".join(f"proxy_set_header {name} {value};" for name, value in headers.items())
    server = f"server {{ listen 127.0.0.1:{PORT} ssl http2; {tls} location / {{ {location} }} }}"
    return nginx(folder, "nginx", f"{upstream} {server}")


def traefik(folder: Path) -> list[str]:
    router = {"rule": "Host(`localhost`)", "service": "shop", "tls": {}}
    service = {"loadBalancer": {"servers": [{"url": f"http://127.0.0.1:{BACKEND_PORT}"}]}}
    tls = {"certificates": [{"certFile": f"{folder}/tls.crt", "keyFile": f"{folder}/tls.key"}]}
    routes = {"http": {"routers": {"shop": router}, "services": {"shop": service}}, "tls": tls}
    (folder / "traefik.yaml").write_text(json.dumps(routes))
    flags = [f"--entryPoints.web.address=127.0.0.1:{PORT}", f"--providers.file.filename={folder}/traefik.yaml"]
    return ["traefik", *flags, "--global.checkNewVersion=false"]


def orch_proxy(orch: Orch) -> list[str]:
    """Its job only stands for the backend, which all three share."""
    folder = orch.folder
    pair = {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": pair}
    orch.api.call("POST", "/api/v1/namespaces/default/secrets", secret)
    service = {"name": "shop", "port": "http", "routes": [{"host": "localhost", "tls": {"secret": "tls"}}]}
    group = {"name": "main", "ports": [{"name": "http", "static": BACKEND_PORT}], "services": [service]}
    spec = {"groups": [{**group, "tasks": [{"name": "main", "command": ["sleep", "900"]}]}]}
    job = {"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": {"name": "shop"}, "spec": spec}
    orch.api.call("POST", f"{NAMESPACE}/jobs", job)
    token = ["token", "create", "proxy", "--role=ingress", "-A", f"--output-file={folder}/proxy.kubeconfig"]
    output("orchctl", f"--kubeconfig={folder}/server/admin.kubeconfig", *token)
    flags = [f"--kubeconfig={folder}/proxy.kubeconfig", f"--data-dir={folder}/proxy", f"--https=127.0.0.1:{PORT}"]
    return ["orch", "ingress", *flags]


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def find(pattern: str, text: str) -> re.Match[str]:
    if found := re.search(pattern, text):
        return found
    raise SystemExit(f"expected {pattern!r} in:\n{text}")


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def answers() -> bool:
    return subprocess.run(["curl", "-ksf", "--noproxy", "*", URL], capture_output=True, check=False).returncode == 0


def measure(pid: int) -> Figures:
    until("the proxy", answers, every=0.1)
    wrk = ["wrk", "--threads=1", f"--connections={CONNECTIONS}", "--latency", URL]
    output(*wrk, "--duration=2s")
    before = processor_seconds(pid)
    report = output(*wrk, f"--duration={SECONDS}s")
    used = processor_seconds(pid) - before
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests failed:\n{report}")
    slowest = find(r"99%\s+([\d.]+)(\w+)", report)
    second = output("h2load", f"--clients={CONNECTIONS // 8}", "-m8", f"--duration={SECONDS}", URL)
    find(r"protocol: h2[\s\S]* 0 failed, 0 errored", second)
    return {
        "requests per s": float(find(r"Requests/sec:\s+([\d.]+)", report)[1]),
        "p99 ms": float(slowest[1]) * UNITS_MS[slowest[2]],
        "us per request": used * 1e6 / int(find(r"(\d+) requests in", report)[1]),
        "HTTP/2 per s": float(find(r"([\d.]+) req/s", second)[1]),
    }


def ingress(system: System, _: Sizes) -> Figures:
    *others, own = sorted(os.sched_getaffinity(0))
    if not isinstance(system, Orch) or not others:
        raise SystemExit("this workload is for orch, on two cores or more")
    os.sched_setaffinity(0, others)
    folder = system.folder
    system.start_control_plane()
    system.start_agent(0)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{folder}/tls.key"]
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    output("openssl", "req", "-x509", *key, *subject, "-out", f"{folder}/tls.crt")
    page = f'server {{ listen 127.0.0.1:{BACKEND_PORT}; return 200 "{"x" * 1024}"; }}'
    spawn(folder / "backend.log", *nginx(folder, "backend", page))
    figures: Figures = {}
    for name, command in {"orch": orch_proxy(system), "nginx": nginx_proxy(folder), "Traefik": traefik(folder)}.items():
        proxy = spawn(folder / f"{name}.log", "taskset", "--cpu-list", str(own), *command)
        figures |= {f"{name} {figure}": value for figure, value in measure(proxy.pid).items()}
        proxy.kill()
        proxy.wait()
    return figures
