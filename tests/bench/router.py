"""What measuring takes from a worker that has real work."""

import shutil
import subprocess
import time
from statistics import median

from rig import CYCLES, DEMO, INSTRUCTIONS, X86, Dataplane, Lab, wait_for
from verdicts import at_most, spread


def rate(dataplane, node, seconds):
    """Packets a second by rte_graph's own counts."""

    def look():
        before = time.monotonic()
        rows = dataplane.json("show runtime")["rows"]
        return next(r["vectors"] for r in rows if r["node"] == node), (
            before + time.monotonic()
        ) / 2

    packets, start = look()
    time.sleep(seconds)
    more, end = look()
    return (more - packets) / (end - start)


def slowdowns(dataplane, node, ways, rounds, seconds):
    """Percent lost in each round, against the mean of the rates just before and after."""
    losses, off = {name: [] for name in ways}, rate(dataplane, node, seconds)
    for _ in range(rounds):
        for name, begin in ways.items():
            tool = begin()
            time.sleep(0.4 if tool else 0.02)
            on = rate(dataplane, node, seconds)
            if tool:
                tool.terminate()
                tool.wait()
            dataplane.ctl("perfmon reset")
            before, off = off, rate(dataplane, node, seconds)
            losses[name].append(100 - 200 * on / (before + off))
    for name, samples in losses.items():
        print(f"  {name:18} {spread(samples)}%")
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
    ways = {"budget 1": lambda: lab.start("inst-and-clock budget 1")}
    at_most("percent of the worker", slowdowns(lab, "rx", ways, 15, 0.4)["budget 1"], 1)
    at_most("percent of error", 100 * error, 2)
    lab.close()


def packet_rate():
    """the demo router's packet rate, percent lost"""
    router = Dataplane([DEMO, "--flows", 1000])
    wait_for(lambda: "forwarding" in router.log())
    print(f"  off: {rate(router, 'ip4_lookup', 1) / 1e6:.2f} million packets a second")
    perf = ["perf", "record", "-qg", "-F1000", "-ecpu-clock", f"-o{router.folder}/perf.data"]
    ways = {
        "clocks": lambda: router.start("clocks"),
        "noise": lambda: router.start("noise"),
        "profile, 1 kHz": lambda: router.ctl("perfmon profile start frequency 1000") or None,
    }
    if shutil.which("perf"):
        ways["perf record -g"] = lambda: subprocess.Popen([*perf, f"-t{router.worker_tid(1)}"])
    loss = slowdowns(router, "ip4_lookup", ways, 15, 0.25)
    if "perf record -g" in loss:
        at_most("the profile against perf", loss["profile, 1 kHz"], loss["perf record -g"])
    router.close()
