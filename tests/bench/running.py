"""What attaching to a running program and measuring its poll loop take from it."""

import json
import os
import random
import time
from statistics import median

import stock
from rig import CPUS, Loop, wait_for
from verdicts import at_most, median_with_error
from wire import Raw


def rate(program, seconds=0.07):
    """Packets a second by the driver's counts."""

    def look():
        before = time.monotonic()
        return program.own_count(ports=[0]), (before + time.monotonic()) / 2

    time.sleep(random.uniform(0.02, 0.04))
    packets, start = look()
    time.sleep(seconds)
    more, end = look()
    return (more - packets) / (end - start)


def testpmd():
    """testpmd's packet rate on null ports, percent lost"""
    ways = {
        "nothing": "perfmon reset",
        "clocks": "perfmon start bundle clocks",
        "monitor": "perfmon monitor start",
    }
    losses, rates, own_cpus = {name: [] for name in ways}, [], os.sched_getaffinity(0)
    for _ in range(10):
        program = stock.testpmd()
        wait_for(program.own_count)
        os.sched_setaffinity(0, {CPUS[0]})
        program.attach()
        client, off = Raw(program), rate(program)
        for name, way in list(ways.items()) * 20:
            client.cli(way)
            on = rate(program)
            client.cli("perfmon monitor stop" if name == "monitor" else "perfmon reset")
            before, off = off, rate(program)
            losses[name].append(100 - 200 * on / (before + off))
            rates.append(2 * off)
        os.sched_setaffinity(0, own_cpus)
        program.close()
    print(f"  without perfmon: {median(rates) / 1e6:.1f} million packets a second")
    for name, samples in losses.items():
        print(f"  {name:18} {median_with_error(samples)}%")
    at_most("clocks", median(losses["clocks"]), 0.5)
    at_most("monitor", median(losses["monitor"]), 0.5)


def rounds():
    """1,000 rounds of attach, measure and detach on testpmd"""
    program = stock.testpmd()
    wait_for(program.own_count)
    seconds, footprints = [], []
    for _ in range(1000):
        seconds.append(program.attach())
        lines = "perfmon start bundle clocks\nwait 0.015\nshow perfmon statistics\n"
        assert json.loads(program.ctl("--format", "json", input=lines).splitlines()[-1])["rows"]
        program.ctl("detach", program.process.pid)
        footprints.append(program.footprint())
    print(f"  descriptors, threads, mappings: {footprints[0]} at first, {footprints[-1]} at last")
    print(f"  the first attach took {seconds[0]:.3f} s, and the median {median(seconds):.3f} s")
    at_most("growth", sum(footprints[-1]) - sum(footprints[0]), 0)
    at_most("seconds of the longest attach", max(seconds), 1)
    program.close()


def attach_pauses():
    """a worker's longest pause in microseconds, over 15 starts, with perfmonctl on another CPU"""
    steps = {
        "nothing": "--version",
        "attach": "attach {}",
        "start": "perfmon start bundle clocks",
        "detach": "detach {}",
    }
    pauses, own_cpus = {name: [] for name in steps}, os.sched_getaffinity(0)
    for _ in range(15):
        loop = Loop("run", attach=False)
        os.sched_setaffinity(0, {CPUS[0]})
        for name, words in steps.items():
            loop.do("pause 0")
            loop.ctl(*words.format(loop.process.pid).split())
            time.sleep(0.05 if name == "nothing" else 0)
            pauses[name].append(loop.do("pause"))
        os.sched_setaffinity(0, own_cpus)
        loop.close()
    for name, samples in pauses.items():
        print(f"  {name:8} median {median(samples)}, longest {max(samples)}")
