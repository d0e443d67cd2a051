"""What attaching to a running program takes from it."""

import json
import os
import time
from statistics import median

import stock
from rig import CPUS, Loop, wait_for
from verdicts import at_most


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
