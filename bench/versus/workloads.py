"""The work that every system is given. bench/README.md explains the figures."""

import shlex
import statistics
import time
from collections import Counter
from dataclasses import dataclass

from sandbox import OWN_HOST, note_cgroups, overhead_mib, sleepers
from system import NODE_CORES, System, each, until

SLEEP = ["/bin/sleep", "3600"]
PLACED_MILLICORES, RUN_MILLICORES = 100, 10
PLACEMENTS_PER_NODE = NODE_CORES * 1000 // PLACED_MILLICORES

Figures = dict[str, float]


@dataclass(frozen=True)
class Sizes:
    nodes: int
    jobs: int
    count: int
    tasks: int
    services: int


def place(system: System, sizes: Sizes) -> Figures:
    system.start_control_plane(patient=True)
    system.add_paper_nodes(sizes.nodes)
    time.sleep(2)  # The work that the nodes caused is not to be timed.
    total, began = sizes.jobs * sizes.count, time.monotonic()
    each(lambda index: system.submit(f"job-{index}", sizes.count, SLEEP, PLACED_MILLICORES), range(sizes.jobs))

    def is_done() -> bool:
        if system.placed() >= total:
            return True
        # Looking costs the system something, so it gets rarer as the run gets longer.
        time.sleep((time.monotonic() - began) / 40)
        return False

    until("every placement", is_done, seconds=1800)
    seconds, memory = time.monotonic() - began, overhead_mib()
    load = Counter(system.placements())
    most = max(load.values(), default=0)
    if load.total() != total or most > PLACEMENTS_PER_NODE:
        raise SystemExit(f"wrong result: {load.total()} of {total} placed, and {most} on one node")
    return {"placements per s": total / seconds, "control plane MiB": memory}


def time_first_instruction(system: System, name: str) -> float:
    stamp, began = system.folder / f"{name}.started", time.time()
    script = f"date +%s.%N > {shlex.quote(str(stamp))}; exec {shlex.join(SLEEP)}"
    system.submit(name, 1, ["/bin/sh", "-c", script], RUN_MILLICORES)
    return float(until("the task", lambda: stamp.read_text().strip())) - began


def start(system: System, _: Sizes) -> Figures:
    began = time.monotonic()
    system.start_control_plane()
    system.start_agent(0)
    time_first_instruction(system, "first")
    figures = {"cold start s": time.monotonic() - began, "one-node cluster MiB": overhead_mib()}
    times = []
    for index in range(20):
        time.sleep(0.5)  # Each job meets a cluster at rest.
        times.append(time_first_instruction(system, f"job-{index}"))
    return {**figures, "submit to running ms": statistics.median(times) * 1000}


def density(system: System, sizes: Sizes) -> Figures:
    system.start_control_plane()
    system.start_agent(0)
    idle, began = overhead_mib(), time.monotonic()
    system.submit("many", sizes.tasks, SLEEP, RUN_MILLICORES)
    until("every task", lambda: len(sleepers()) >= sizes.tasks, seconds=300, every=0.05)
    seconds = time.monotonic() - began
    time.sleep(5)  # Helpers that only start a task are not to be weighed.
    return {"task starts per s": sizes.tasks / seconds, "MiB per task": (overhead_mib() - idle) / sizes.tasks}


def failover(system: System, _: Sizes) -> Figures:
    system.start_control_plane()
    doomed = system.start_agent(0, prefix=OWN_HOST)
    system.submit("one", 1, SLEEP, RUN_MILLICORES)
    until("the task", sleepers)
    system.start_agent(1)
    time.sleep(15)  # A new node may have a longer grace.
    note_cgroups(system.folder)
    old, began = sleepers(), time.monotonic()
    doomed.kill()
    until("the replacement", lambda: sleepers() - old, seconds=400, every=0.05)
    return {"node loss to replacement s": time.monotonic() - began}


WORKLOADS = {"place": place, "start": start, "density": density, "failover": failover}
