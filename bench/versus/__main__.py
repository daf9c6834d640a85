"""Gives orch, Nomad and Kubernetes the same work in turn, each in a sandbox of its own, and prints medians."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import ingress
import network
import sandbox
import workloads
from kubernetes import Kubernetes
from nomad import Nomad
from orch import Orch, OrchOnEtcd
from system import System
from workloads import PLACEMENTS_PER_NODE, Figures, Sizes

SYSTEMS: dict[str, type[System]] = {"orch": Orch, "orch-etcd": OrchOnEtcd, "nomad": Nomad, "kubernetes": Kubernetes}
WORKLOADS = workloads.WORKLOADS | network.WORKLOADS | {"ingress": ingress.ingress}
# The user's own settings would change what is measured.
SETTINGS = ("ORCH_", "ETCD_", "NOMAD_", "CONSUL_", "VAULT_", "DOCKER_", "KUBE")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="versus", description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("systems", nargs="+", choices=SYSTEMS)
    for flag, default, meaning in [
        ("--runs", 3, "how often to run each system"),
        ("--nodes", 1000, "for place"),
        ("--jobs", 100, "for place"),
        ("--count", 100, "the instances of each job, for place"),
        ("--tasks", 200, "for density"),
        ("--services", 10000, "for services"),
    ]:
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning} (default: {default})")
    parser.add_argument("--path", action="append", default=[], metavar="DIR", help="look for programs here first")
    parser.add_argument("--json", action="store_true", help="print the medians as JSON")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if "kubernetes" in options.systems and options.workload != "place":
        parser.error("kubernetes runs without a kubelet here, so only `place` applies to it")
    if options.jobs * options.count > options.nodes * PLACEMENTS_PER_NODE:
        parser.error(f"the jobs do not fit, as a node has room for {PLACEMENTS_PER_NODE} instances")
    return options


def measure(options: argparse.Namespace, name: str, folder: Path) -> None:
    """The part of a run that is inside the sandbox."""
    sandbox.furnish()
    sizes = Sizes(options.nodes, options.jobs, options.count, options.tasks, options.services)
    try:
        print(json.dumps(WORKLOADS[options.workload](SYSTEMS[name](folder), sizes)))
    finally:
        sandbox.note_cgroups(folder)


def run(name: str, environment: dict[str, str]) -> Figures:
    # Tasks write there, and orch gives each a /tmp of its own.
    folder = Path(tempfile.mkdtemp(prefix=f"versus-{name}-", dir=os.environ.get("TMPDIR", "/srv")))
    (folder / sandbox.CGROUP_LIST).touch(0o600)
    folder.chmod(0o1777)  # Tasks may run as other users.
    command = [*sandbox.SANDBOX, sys.executable, "-B", *sys.argv, "--inside", name, str(folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    sandbox.remove_cgroups(folder)
    if done.returncode:
        raise SystemExit(f"{name} failed; its logs are in {folder}")
    shutil.rmtree(folder)
    figures: Figures = json.loads(done.stdout)
    return figures


def compare(options: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        raise SystemExit("the sandboxes need root")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
    environment["PATH"] = os.pathsep.join([*map(os.path.abspath, options.path), *os.get_exec_path()])
    needed = {"ip", "mount", "setpriv", "unshare"}.union(*(SYSTEMS[name].programs for name in options.systems))
    if options.workload in network.WORKLOADS:
        needed.update(network.PROGRAMS)
    if options.workload == "ingress":
        needed.update(ingress.PROGRAMS)
    if missing := sorted(program for program in needed if not shutil.which(program, path=environment["PATH"])):
        raise SystemExit(f"cannot find {', '.join(missing)}; name their folder with --path")

    series: dict[str, dict[str, list[float]]] = {name: {} for name in options.systems}
    # In turns, so that a slow spell of the machine touches every system.
    for _ in range(options.runs):
        for name, figures in series.items():
            for figure, value in run(name, environment).items():
                figures.setdefault(figure, []).append(value)
    if options.json:
        medians = {name: {it: statistics.median(figures[it]) for it in figures} for name, figures in series.items()}
        print(json.dumps(medians))
        return
    for name, figures in series.items():
        for figure, values in figures.items():
            print(f"{name:11} {figure:27} {statistics.median(values):10.2f}  ({min(values):.2f} to {max(values):.2f})")


def main() -> None:
    options = parse()
    if options.inside:
        measure(options, options.inside[0], Path(options.inside[1]))
    else:
        compare(options)


if __name__ == "__main__":
    main()
