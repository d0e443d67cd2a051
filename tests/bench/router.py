"""What measuring takes from a worker that has real work."""

import os
import random
import re
import shutil
import subprocess
import time
from statistics import median

import stock
from rig import CPUS, CYCLES, DEMO, INSTRUCTIONS, X86, Dataplane, Lab, wait_for
from verdicts import at_most, median_with_error
from wire import Raw


def rate(client, node, seconds):
    """Packets a second by rte_graph's own counts."""

    def look():
        before = time.monotonic()
        table = client.cli("show runtime")
        now = (before + time.monotonic()) / 2
        return int(re.search(rf"^ *{node} +\w+ +\d+ +(\d+)", table, re.M)[1]), now

    # A random pause lets a change settle, and keeps the rounds out of step with any timer.
    time.sleep(random.uniform(0.02, 0.04))
    packets, start = look()
    time.sleep(seconds)
    more, end = look()
    return (more - packets) / (end - start)


def slowdowns(dataplane, node, way, rounds, seconds):
    """Percent lost in each round, against the mean of the rates just before and after.

    A way is a command of the plugin, or the command line of another tool.
    """
    client, own_cpus = Raw(dataplane), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CPUS[0]})
    losses, off = [], rate(client, node, seconds)
    for _ in range(rounds):
        tool = subprocess.Popen(way) if isinstance(way, list) else None
        assert tool or not client.cli(way)
        time.sleep(0.4 if tool else 0)
        on = rate(client, node, seconds)
        if tool:
            tool.terminate()
            tool.wait()
        client.cli("perfmon monitor stop" if "monitor" in way else "perfmon reset")
        before, off = off, rate(client, node, seconds)
        losses.append(100 - 200 * on / (before + off))
    os.sched_setaffinity(0, own_cpus)
    return losses


def medians(losses):
    for name, samples in losses.items():
        print(f"  {name:18} {median_with_error(samples)}%")
    return {name: median(samples) for name, samples in losses.items()}


def budget():
    """`budget 1` on the x86 model, where a read is a fault and a signal"""
    if not X86:
        print("  not measured: the model is for x86")
        return
    work = f"spin=20000 {CYCLES}=3200 {INSTRUCTIONS}=4800"
    lab = Lab({"rx": "", "a": work, "b": work, "tx": ""}, model="")
    lab.do("run")
    lab.timed("inst-and-clock budget 1", 2)
    print(*(line for line in lab.ctl("show perfmon health").splitlines() if "reading" in line))
    error = abs(lab.metric("instructions_per_packet")["a"] / 150 - 1)
    losses = slowdowns(lab, "rx", "perfmon start bundle inst-and-clock budget 1", 15, 0.4)
    at_most("percent of the worker", median(losses), 1)
    at_most("percent of error", 100 * error, 2)
    lab.close()


def start_router(command, **options):
    router = Dataplane(command, **options)
    wait_for(lambda: "ip4_lookup" in router.ctl("show runtime"), what="packets")
    return router


def left_on(command, rounds):
    """Processes differ by more than rounds do, so the rounds are spread over five starts."""
    ways = {
        "nothing": "perfmon reset",
        "clocks": "perfmon start bundle clocks",
        "noise": "perfmon start bundle noise",
        "monitor": "perfmon monitor start",
    }
    losses = {name: [] for name in ways}
    for _ in range(5):
        router = start_router(command)
        for name, way in ways.items():
            losses[name] += slowdowns(router, "ip4_lookup", way, rounds // 5, 0.07)
        router.close()
    loss = medians(losses)
    at_most("clocks", loss["clocks"], 0.5)
    at_most("monitor", loss["monitor"], 0.25)


def demo():
    """the demo router's packet rate, percent lost"""
    left_on([DEMO, "--flows", 1000], 200)


def l3fwd():
    """the same for DPDK's l3fwd-graph"""
    left_on(stock.l3fwd(), 200)


def profile():
    """the demo router's packet rate under a 1 kHz profile, percent lost"""
    router = start_router([DEMO, "--flows", 1000])
    perf = ["perf", "record", "-q", "-F1000", "-ecpu-clock", f"-o{router.folder}/perf.data"]
    ways = {"nothing": "perfmon reset", "profile": "perfmon profile start frequency 1000"}
    if shutil.which("perf"):
        ways["perf record"] = [*perf, "--call-graph=dwarf", f"-t{router.worker_tid(1)}"]
    losses = {name: [] for name in ways}
    for _ in range(4):
        for name, way in ways.items():
            losses[name] += slowdowns(router, "ip4_lookup", way, 8, 0.1)
    loss = medians(losses)
    if "perf record" in loss:
        at_most("the profile against perf", loss["profile"], loss["perf record"])
    router.close()
