"""What measuring takes from a worker that has real work."""

import os
import random
import re
import time
from statistics import median

from rig import CPUS, CYCLES, INSTRUCTIONS, X86, Dataplane, Lab, wait_for
from verdicts import at_most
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


def slowdowns(dataplane, line, rounds=15, seconds=0.4):
    """Percent lost in each round, against the mean of the rates just before and after."""
    client, own_cpus = Raw(dataplane), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CPUS[0]})
    losses, off = [], rate(client, "rx", seconds)
    for _ in range(rounds):
        assert not client.cli(line)
        on = rate(client, "rx", seconds)
        client.cli("perfmon reset")
        before, off = off, rate(client, "rx", seconds)
        losses.append(100 - 200 * on / (before + off))
    os.sched_setaffinity(0, own_cpus)
    return losses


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
    losses = slowdowns(lab, "perfmon start bundle inst-and-clock budget 1")
    at_most("percent of the worker", median(losses), 1)
    at_most("percent of error", 100 * error, 2)
    lab.close()


def start_router(command, **options):
    router = Dataplane(command, **options)
    wait_for(lambda: "ip4_lookup" in router.ctl("show runtime"), what="packets")
    return router
